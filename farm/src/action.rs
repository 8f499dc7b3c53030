//! What the farm is asked to run, and what comes of it.

use std::path::PathBuf;
use std::sync::atomic::AtomicU64;

/// A command with all the files that it needs, since an action sees nothing else.
pub struct Program {
    /// Each goes into the folder [`Self::FILES`], under that name.
    pub files: Vec<(String, PathBuf)>,
    /// It runs in the folder above that one. It finds its inputs in [`Self::INPUTS`], and writes [`Self::OUTPUT`].
    pub arguments: Vec<String>,
}

impl Program {
    pub const FILES: &str = "bin";
    pub const INPUTS: &str = "in";
    pub const OUTPUT: &str = "out";
}

pub struct Ended {
    /// Empty if the program wrote none.
    pub output: Vec<u8>,
    /// Why the program did not end well.
    pub complaint: Option<String>,
}

/// Bytes of messages, over all connections.
#[derive(Default)]
pub struct Traffic {
    pub uploaded: AtomicU64,
    pub downloaded: AtomicU64,
}

/// No text in it holds a header's value.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Fault {
    #[error("it is no longer wanted")]
    Unwanted,
    #[error("{0}")]
    Failed(String),
}
