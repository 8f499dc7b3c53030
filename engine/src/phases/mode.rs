//! What a build's options mean for its phases.

use optd_jobs::{Emit, Level, Name, Options};

use crate::request::Facts;

/// All that a graph is made for. With anything else it is made anew.
#[derive(Clone, PartialEq, Eq)]
pub struct Mode {
    pub options: Options,
    pub facts: Facts,
    pub exports: Option<Vec<Name>>,
    /// Whether a linker has resolved the symbols, and wants an object for each input.
    pub is_link: bool,
    pub is_gpu: bool,
}

impl Mode {
    /// Whether each function gets its own machine code. Otherwise the output is made from the joined module.
    pub fn is_piecewise(&self) -> bool {
        self.options.emit == Emit::Object && !self.is_gpu
    }

    /// Whether LLVM's default pipeline runs, and not one of the user's.
    pub fn has_default_pipeline(&self) -> bool {
        self.options.passes.is_none()
    }

    /// Whether anything may be concluded from how the program uses a symbol.
    pub fn optimizes(&self) -> bool {
        self.has_default_pipeline() && self.options.level != Level::O0
    }

    /// Whether a job is shown only what it can reach.
    pub fn withholds(&self) -> bool {
        self.has_default_pipeline() && self.facts != Facts::Ignored
    }

    pub fn solves(&self) -> bool {
        self.optimizes() && self.facts != Facts::Ignored
    }
}
