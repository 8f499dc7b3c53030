//! Why a job, or a way of building, comes to nothing.

use std::fmt;

use bincode::{Decode, Encode};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, thiserror::Error)]
pub enum Failure {
    /// The input at this position in the job's list is not IR that can be compiled. Only text has a line and a column.
    #[error("{message}")]
    Invalid { input: u32, message: String, line: Option<u32>, column: Option<u32> },
    /// The inputs at these positions in the job's list cannot be in one program. Their names go before the message.
    #[error("{message}")]
    Conflict { inputs: [u32; 2], message: String },
    /// This LLVM would give the input another ABI than the one that wrote it.
    #[error("{0}")]
    OtherAbi(String),
    /// The options are wrong.
    #[error("{0}")]
    Usage(String),
    /// The job cannot be done in this form.
    #[error("{0}")]
    Refused(Fallback),
    /// LLVM reported an error.
    #[error("{0}")]
    Llvm(String),
    /// The worker is gone.
    #[error("{0}")]
    Crashed(String),
}

/// Why a module is compiled in one piece.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Fallback {
    pub reason: Reason,
    pub detail: String,
}

impl Fallback {
    pub fn new(reason: Reason, detail: impl Into<String>) -> Self {
        Self { reason, detail: detail.into() }
    }
}

impl fmt::Display for Fallback {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}: {}", self.reason.name(), self.detail)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Reason {
    Target,
    DebugInfo,
    Profile,
    Instrumentation,
    TypeTests,
    ModuleAsm,
    InlineAsm,
    AsmInclude,
    BlockAddress,
    AliasedVariable,
    NameClash,
    UnknownIr,
    UnknownPass,
    ModulePass,
    SplitFailed,
}

impl Reason {
    /// The name in `--json` and `optd status`. Scripts rely on it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Target => "target",
            Self::DebugInfo => "debug-info",
            Self::Profile => "profile",
            Self::Instrumentation => "instrumentation",
            Self::TypeTests => "type-tests",
            Self::ModuleAsm => "module-asm",
            Self::InlineAsm => "inline-asm",
            Self::AsmInclude => "asm-include",
            Self::BlockAddress => "block-address",
            Self::AliasedVariable => "aliased-variable",
            Self::NameClash => "name-clash",
            Self::UnknownIr => "unknown-ir",
            Self::UnknownPass => "unknown-pass",
            Self::ModulePass => "module-pass",
            Self::SplitFailed => "split-failed",
        }
    }
}
