//! Requests to a worker, and its replies.

use std::fmt;

use bincode::{Decode, Encode};
use optd_passes::{Claims, Conclusions, Polyhedral, Uniformity};
use serde::{Deserialize, Serialize};

use crate::{Blob, Content, DebugSource, Definition, Digest, Member, Module, Options, Reference, Symbol, Unit};
use crate::{Blocks, Name, Patch, Settings};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Job {
    /// Parses IR and takes it apart. Replies [`Reply::Module`], [`Reply::Share`] or [`Reply::Nothing`].
    /// For analysis alone any target will do, and debug info is dropped.
    Read { options: Options, input: Blob, for_analysis: bool, share: Share },
    /// Reads an input that [`Job::Read`] has seen in an earlier version, under the same options, without parsing the
    /// bodies that are still the same. Replies [`Reply::Patch`], which is `None` if it must be read in full.
    Reread { options: Options, input: Blob, earlier: Blocks },
    /// Merges the distinct settings of a program's inputs as `llvm-link` would. Replies [`Reply::Settings`].
    MergeSettings { options: Options, settings: Vec<Settings> },
    /// Runs one step's passes on the subjects. Replies [`Reply::Optimized`].
    Optimize { options: Options, step: Step, unit: Unit },
    /// Puts what the solver found into the first subject. The symbols that `change` mentions are the members
    /// listed in `addresses`. Replies [`Reply::Optimized`].
    Conclude { unit: Unit, change: Change, addresses: Vec<u32> },
    /// Runs the late passes and generates code for the subjects. Replies [`Reply::Piece`].
    Compile { options: Options, unit: Unit },
    /// Writes a unit of finished bodies as the output, generating its code if that is asked for.
    /// Replies [`Reply::Compiled`].
    Join { options: Options, unit: Unit, debug: Option<DebugSource> },
    /// Links the inputs and does what clang would, in one piece. With `exports`, all else is internalized.
    /// `directory` is where assembly looks for files, and is given only to a program that includes some.
    /// Replies [`Reply::Compiled`].
    Whole { options: Options, inputs: Vec<Blob>, exports: Option<Vec<Name>>, directory: Option<Vec<u8>> },
    /// Has Polly look at the first subject. Replies [`Reply::Scops`].
    Scops { options: Options, unit: Unit },
    /// Fails with [`Failure::Usage`] if the options are wrong for every target. Replies [`Reply::Nothing`].
    Check { options: Options },
}

impl Job {
    pub fn options(&self) -> Option<&Options> {
        match self {
            Self::Read { options, .. }
            | Self::Reread { options, .. }
            | Self::MergeSettings { options, .. }
            | Self::Optimize { options, .. }
            | Self::Compile { options, .. }
            | Self::Join { options, .. }
            | Self::Whole { options, .. }
            | Self::Scops { options, .. }
            | Self::Check { options } => Some(options),
            Self::Conclude { .. } => None,
        }
    }

    /// What reading yields, and joined IR, is as large as the input and is needed only when that is new.
    pub fn is_cacheable(&self) -> bool {
        match self {
            Self::Read { .. } | Self::Reread { .. } | Self::Check { .. } | Self::Whole { directory: Some(_), .. } => {
                false
            }
            Self::Join { options, .. } => !options.emit.is_ir(),
            _ => true,
        }
    }
}

/// The symbols that one of several workers reads: those whose number leaves `index` when divided by `count`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Share {
    pub index: u32,
    pub count: u32,
}

impl Share {
    pub const ALL: Self = Self { index: 0, count: 1 };
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Change {
    /// Relies on the conclusions, and removes the code that they leave dead.
    Apply(Conclusions),
    /// Adds a check for each claim.
    Assert(Claims),
}

/// The stretches of LLVM's pipeline that a function goes through, each cached by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Step {
    Analyze,
    Simplify,
    Finish,
    /// Only for a function with a divergent branch.
    Structurize,
}

impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Analyze => "analyze",
            Self::Simplify => "simplify",
            Self::Finish => "finish",
            Self::Structurize => "structurize",
        })
    }
}

#[derive(Clone, Debug, Encode, Decode)]
pub enum Reply {
    Module(Module),
    /// A module that has only the symbols of one share.
    Share(Module),
    Patch(Option<Patch>),
    Settings(Settings),
    Optimized(Optimized),
    Piece(Piece),
    Compiled(Compiled),
    Scops(Polyhedral),
    Nothing,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Optimized {
    /// The new header and definition of each subject.
    pub subjects: Vec<(Blob, Definition)>,
    /// What passes added and the subjects need: library declarations, strings, the parts of a coroutine.
    pub created: Vec<Symbol>,
    pub warnings: Vec<String>,
    /// Present after [`Step::Analyze`].
    pub analysis: Option<Analysis>,
    /// That of the first subject, on a GPU. Present after [`Step::Analyze`] and [`Step::Finish`].
    pub uniformity: Option<Uniformity>,
    /// The encoded unit of the job without its bodies. Present after [`Step::Analyze`] if the function has a loop,
    /// so that Polly can be shown the function later, even when the input has changed.
    pub surroundings: Option<Blob>,
}

impl Optimized {
    /// The job's unit as the job left it, given its [`Self::surroundings`].
    pub fn into_unit(self, mut unit: Unit) -> Unit {
        let content = |definition: Definition| {
            let references = definition.references.iter().map(|reference| reference.symbol).collect();
            Content::Body(definition.body, references, definition.origins)
        };
        for (member, (header, definition)) in unit.members.iter_mut().zip(self.subjects) {
            (member.header, member.content) = (header, content(definition));
        }
        unit.members.extend(self.created.into_iter().map(|symbol| Member {
            name: (!symbol.binding.linkage.is_local()).then_some(symbol.name),
            kind: symbol.kind,
            header: symbol.header,
            binding: symbol.binding,
            comdat: None,
            retained: false,
            only_called: false,
            content: symbol.definition.map_or(Content::Foreign, content),
        }));
        unit
    }
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Analysis {
    /// The encoded [`optd_passes::Record`] of the first subject. Its slots are that subject's references.
    pub record: Blob,
    /// How long optd's own analyses took.
    pub microseconds: u64,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Piece {
    /// A relocatable ELF object.
    pub object: Blob,
    /// The members that its code and data still use.
    pub references: Vec<Reference>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Compiled {
    pub output: Blob,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode, thiserror::Error)]
pub enum Failure {
    /// The input at this position in the job's list is not IR that can be compiled. Only text has a line and a column.
    #[error("{message}")]
    Invalid { input: u32, message: String, line: Option<u32>, column: Option<u32> },
    /// The inputs at these positions in the job's list cannot be in one program. Their names go before the message.
    #[error("{message}")]
    Conflict { inputs: [u32; 2], message: String },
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

/// The first thing a worker says.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Greeting {
    /// The worker's [`crate::RESULTS`]. Comes first, so that any version can read it.
    pub source: Digest,
    pub llvm_version: String,
    /// Identifies the very build of LLVM that is loaded.
    pub llvm_build: Digest,
    /// The path of that library, so that an upgrade can be noticed without asking again.
    pub llvm_library: Vec<u8>,
}
