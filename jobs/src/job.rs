//! Requests to a worker. Each kind of job is a type, which fixes the type of its reply.

use std::fmt;

use bincode::{Decode, Encode};
use optd_passes::{Claims, Conclusions, Guard, Polyhedral};
use serde::{Deserialize, Serialize};

use crate::reply::{Compiled, Extracted, Foreseen, Optimized, Piece, Reading, Reply};
use crate::{Binding, Blob, Blocks, Comdat, Content, DebugSource, Member, Name, Options, Patch, Settings, Unit};

pub trait Job: Into<AnyJob> {
    type Reply: Reply;
}

macro_rules! jobs {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty),+ } -> $reply:ty;)+) => {
        $(
            $(#[$doc])*
            #[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
            pub struct $name {
                $(pub $field: $type),+
            }

            impl Job for $name {
                type Reply = $reply;
            }

            impl From<$name> for AnyJob {
                fn from(job: $name) -> Self {
                    Self::$name(job)
                }
            }
        )+
    };
}

jobs! {
    /// Parses IR and takes it apart. For analysis alone any target will do, and debug info is dropped.
    Read { options: Options, input: Blob, for_analysis: bool, share: Share } -> Reading;

    /// Reads an input that [`Read`] has seen in an earlier version, under the same options, without parsing the bodies
    /// that are still the same. The reply is `None` if it must be read in full.
    Reread { options: Options, input: Blob, earlier: Blocks } -> Option<Patch>;

    /// Takes the `definitions` of an unsplit group out of their input.
    Extract { options: Options, input: Blob, definitions: Vec<u32>, spelled: Vec<u32> } -> Extracted;

    /// Merges the distinct settings of a program's inputs as `llvm-link` would.
    MergeSettings { options: Options, settings: Vec<Settings> } -> Settings;

    /// Runs one step's passes on the subjects.
    Optimize { options: Options, step: Step, unit: Unit } -> Optimized;

    /// Puts what the solver found into the first subject. The symbols that `change` mentions are the members listed in
    /// `addresses`.
    Conclude { unit: Unit, change: Change, addresses: Vec<u32> } -> Optimized;

    /// Cuts each subject down to what it can run under its `guards`. For other arguments it then calls the whole function.
    Narrow { unit: Unit, guards: Vec<Vec<Guard>> } -> Optimized;

    /// Plans and runs the jobs that simplify some functions, callees first. Only a worker on a farm takes it, and only the
    /// engine knows what `cutout` holds.
    Region { cutout: Blob } -> Foreseen;

    /// Runs the late passes and generates code for the subjects.
    Compile { options: Options, unit: Unit } -> Piece;

    /// Runs LLVM's whole pipeline and its code generator on an unsplit group.
    CompileUnsplit { options: Options, settings: Settings, bitcode: Blob, members: Vec<UnsplitMember> } -> Piece;

    /// Writes a unit of finished bodies as the output, generating its code if that is asked for.
    Join { options: Options, unit: Unit, debug: Option<DebugSource> } -> Compiled;

    /// Links the inputs and does what clang would, in one piece. With `exports`, all else is internalized.
    /// `directory` is where assembly looks for files, and is given only to a program that includes some.
    Whole { options: Options, inputs: Vec<Blob>, exports: Option<Vec<Name>>, directory: Option<Vec<u8>> } -> Compiled;

    /// Runs LLVM's pipeline on the whole input until that has read the profile at `path`, and returns the bitcode. The
    /// counters belong to the blocks that are left at that point, so it cannot be done by function.
    ApplyProfile { options: Options, input: Blob, path: String } -> Compiled;

    /// Has Polly look at the first subject.
    Scops { options: Options, unit: Unit } -> Polyhedral;

    /// Fails with [`crate::Failure::Usage`] if the options are wrong for every target.
    Check { options: Options } -> ();
}

/// A job as it is keyed and sent.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum AnyJob {
    Read(Read),
    Reread(Reread),
    Extract(Extract),
    MergeSettings(MergeSettings),
    Optimize(Optimize),
    Conclude(Conclude),
    Narrow(Narrow),
    Region(Region),
    Compile(Compile),
    CompileUnsplit(CompileUnsplit),
    Join(Join),
    Whole(Whole),
    ApplyProfile(ApplyProfile),
    Scops(Scops),
    Check(Check),
}

impl AnyJob {
    pub fn options(&self) -> Option<&Options> {
        match self {
            Self::Read(Read { options, .. })
            | Self::Reread(Reread { options, .. })
            | Self::Extract(Extract { options, .. })
            | Self::MergeSettings(MergeSettings { options, .. })
            | Self::Optimize(Optimize { options, .. })
            | Self::Compile(Compile { options, .. })
            | Self::CompileUnsplit(CompileUnsplit { options, .. })
            | Self::Join(Join { options, .. })
            | Self::Whole(Whole { options, .. })
            | Self::ApplyProfile(ApplyProfile { options, .. })
            | Self::Scops(Scops { options, .. })
            | Self::Check(Check { options }) => Some(options),
            Self::Conclude(_) | Self::Narrow(_) | Self::Region(_) => None,
        }
    }

    /// The bytes of IR that it works on, as a measure of its time. `None` for a job that is never worth sending to another
    /// machine, or that reads this one's files.
    pub fn travelling_size(&self) -> Option<usize> {
        let body = |member: &Member| if let Content::Body(body) = &member.content { body.bytes.footprint() } else { 0 };
        match self {
            // Reading a byte takes far less time than optimizing it.
            Self::Read(Read { input, .. }) => Some(input.footprint() / 16),
            Self::CompileUnsplit(CompileUnsplit { bitcode, .. }) => Some(bitcode.footprint()),
            Self::Optimize(Optimize { unit, .. })
            | Self::Conclude(Conclude { unit, .. })
            | Self::Narrow(Narrow { unit, .. })
            | Self::Compile(Compile { unit, .. }) => Some(unit.members.iter().map(body).sum()),
            _ => None,
        }
    }

    /// What reading yields is kept in the input's summary. Joined IR is as large as the input, and is needed only when
    /// that is new. A region's results are stored one by one.
    pub fn is_cacheable(&self) -> bool {
        match self {
            Self::Read(_) | Self::Reread(_) | Self::Extract(_) | Self::ApplyProfile(_) | Self::Check(_) => false,
            Self::Region(_) => false,
            Self::Whole(whole) => whole.directory.is_none(),
            Self::Join(join) => !join.options.emit.is_ir(),
            _ => true,
        }
    }
}

/// What one of [`Extracted::members`] is in the program.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct UnsplitMember {
    /// `None` for a static that no assembly spells.
    pub name: Option<Name>,
    pub binding: Binding,
    pub comdat: Option<Comdat>,
    /// False for a declaration, a copy, and a definition that has lost to another input's.
    pub is_subject: bool,
    pub retained: bool,
    /// See [`crate::Unused::address`].
    pub only_called: bool,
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
    /// The same passes on a simplified body, which they leave alone unless the inliner changes it.
    Resimplify,
    Finish,
    /// Only for a function with a divergent branch.
    Structurize,
}

impl fmt::Display for Step {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(match self {
            Self::Analyze => "analyze",
            Self::Simplify | Self::Resimplify => "simplify",
            Self::Finish => "finish",
            Self::Structurize => "structurize",
        })
    }
}
