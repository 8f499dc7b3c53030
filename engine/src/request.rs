//! What a build is asked for, and what it gives.

use bincode::{Decode, Encode};
use optd_jobs::{Blob, Digest, Failure, Fallback, Name, Options};

use crate::timeline::Span;
use crate::verdicts::Verdicts;

#[derive(Clone, Debug, Encode, Decode)]
pub struct Input {
    /// For messages, and to match it with the last build's. It is in no key.
    pub name: String,
    pub digest: Digest,
    /// Needed only if nothing with this digest has been read yet. See [`BuildError::Unread`].
    pub bytes: Option<Blob>,
    /// In a link, all inputs have them. They take the place of `llvm-link`'s rules and of [`Request::exports`].
    pub verdicts: Option<Verdicts>,
}

impl Input {
    pub fn new(name: String, bytes: Blob) -> Self {
        Self { name, digest: bytes.digest(), bytes: Some(bytes), verdicts: None }
    }

    pub fn unread(name: String, digest: Digest) -> Self {
        Self { name, digest, bytes: None, verdicts: None }
    }
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Request {
    /// The absolute path under which `explain` and `invalidate` find this build. It is in no key.
    pub file: String,
    /// Other paths that find it too.
    pub aliases: Vec<String>,
    /// Where assembly looks for the files that it includes.
    pub directory: Vec<u8>,
    pub inputs: Vec<Input>,
    /// If given, only these symbols and those in `llvm.used` stay visible.
    pub exports: Option<Vec<Name>>,
    pub options: Options,
    /// Fail instead of falling back.
    pub strict: bool,
    pub facts: Facts,
    /// Compute every hit again, whatever share of them the config asks for.
    pub verify: bool,
    /// Whether to fill in [`Built::timeline`].
    pub trace: bool,
}

/// What becomes of the solver's conclusions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Facts {
    #[default]
    Applied,
    /// Nor are jobs shown only what they can reach.
    Ignored,
    /// Each is compiled into a check that traps, and none is relied on.
    Checked,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Built {
    pub timeline: Vec<Span>,
    pub output: Vec<u8>,
    /// The output of a link is one object for each input, end to end, and these are their sizes. Under split DWARF
    /// it is the object and its `.dwo` file.
    pub object_sizes: Vec<usize>,
    /// How many functions the program defines.
    pub functions: usize,
    /// Those for which LLVM ran, sorted.
    pub rebuilt: Vec<Name>,
    pub fallback: Option<Fallback>,
    pub unsplit: Vec<Unsplit>,
    /// Whether assembly may have included files, so that the same inputs can give another output.
    pub includes_files: bool,
    pub warnings: Vec<String>,
    pub health: Health,
}

/// Functions that are compiled in one piece, while the rest of the program is not.
#[derive(Clone, Debug, Encode, Decode, serde::Serialize)]
pub struct Unsplit {
    pub input: String,
    pub reason: String,
    pub detail: String,
    pub functions: Vec<Name>,
}

/// What one build found out about the cache.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Health {
    /// Why it keeps nothing.
    pub problem: Option<String>,
    /// How many hits were computed again.
    pub verified: u64,
    /// The cached results that were not what LLVM gives now. The build has used the new ones.
    pub differences: Vec<String>,
}

#[derive(Clone, Debug, Encode, Decode, thiserror::Error)]
pub enum BuildError {
    #[error("the build was cancelled")]
    Cancelled,
    #[error("cannot be built function by function ({0}); without --strict it is compiled in one piece")]
    Strict(Fallback),
    #[error(transparent)]
    Failed(Failure),
    #[error("{failure}")]
    Input { name: String, failure: Failure },
    /// The request must be sent again with the bytes of these inputs.
    #[error("the contents of some inputs are needed")]
    Unread(Vec<u32>),
}

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error("the cache has no build of {0}; compile it with optd-cc first, or if it is IR, run `optd build` on it")]
    NeverBuilt(String),
    #[error("the last build of {file} has no {kind} named {name}; give its IR name or its demangled name")]
    NoSuchSymbol { file: String, kind: &'static str, name: String },
    #[error("{0} has no analyses, because {1}")]
    NotAnalyzed(String, String),
    #[error("{0}; mend that and try again")]
    Outage(String),
    #[error("{0}")]
    Failed(String),
}

impl Request {
    /// Covers the bytes of all inputs, and the verdicts on them. For a single file it is that file's digest.
    pub(crate) fn contents(&self) -> Digest {
        match &self.inputs[..] {
            [Input { digest, verdicts: None, .. }] => *digest,
            all => Digest::of(&all.iter().map(|input| (input.digest, &input.verdicts)).collect::<Vec<_>>()),
        }
    }

    /// A link is never compiled whole, since the linker's own LTO does that.
    pub(crate) fn is_link(&self) -> bool {
        self.inputs.iter().any(|input| input.verdicts.is_some())
    }
}

/// The bytes of the inputs at these positions, or else the positions of all those that have none.
pub fn bytes_of(inputs: &[Input], positions: impl Iterator<Item = u32> + Clone) -> Result<Vec<Blob>, Vec<u32>> {
    let bytes = |position: u32| inputs[position as usize].bytes.clone();
    let all: Option<Vec<Blob>> = positions.clone().map(bytes).collect();
    all.ok_or_else(|| positions.filter(|&position| bytes(position).is_none()).collect())
}

impl BuildError {
    /// The message in a compiler's form, `file:line:column: cause`.
    pub fn located(&self, file: impl std::fmt::Display) -> String {
        let position = match self {
            Self::Failed(Failure::Invalid { line, column, .. })
            | Self::Input { failure: Failure::Invalid { line, column, .. }, .. } => [*line, *column],
            _ => [None; 2],
        };
        let position: String = position.iter().flatten().map(|number| format!(":{number}")).collect();
        match self {
            Self::Input { name, .. } => format!("{name}{position}: {self}"),
            _ => format!("{file}{position}: {self}"),
        }
    }
}
