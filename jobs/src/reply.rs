//! What a worker sends back.

use bincode::{Decode, Encode};
use optd_passes::{Polyhedral, Uniformity};

use crate::wire::{self, WireError};
use crate::{
    Blob, Body, Caption, Content, Definition, Digest, Effort, Immediate, Inlinable, Member, Module, Parameters, Patch,
    Reference, Settings, Symbol, Unit, Unused,
};

/// The reply to some kind of job.
pub trait Reply: Encode + Decode<()> {
    /// The part that is stored apart from the rest.
    fn analysis(&mut self) -> Option<&mut Option<Analysis>> {
        None
    }
}

impl Reply for () {}
impl Reply for Reading {}
impl Reply for Option<Patch> {}
impl Reply for Settings {}
impl Reply for Extracted {}
impl Reply for Piece {}
impl Reply for Compiled {}
impl Reply for Polyhedral {}
impl Reply for Foreseen {}

impl Reply for Optimized {
    fn analysis(&mut self) -> Option<&mut Option<Analysis>> {
        Some(&mut self.analysis)
    }
}

/// Any reply, as it travels and is stored. Only whoever knows its job can open it.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Answer {
    pub reply: Vec<u8>,
    pub analysis: Option<Analysis>,
    pub effort: Effort,
}

impl Answer {
    pub fn new(mut reply: impl Reply) -> Result<Self, WireError> {
        let analysis = reply.analysis().and_then(Option::take);
        Ok(Self { reply: wire::encode(&reply)?, analysis, effort: Effort::default() })
    }

    pub fn open<R: Reply>(&self) -> Result<R, WireError> {
        let mut reply: R = wire::decode(&self.reply)?;
        if let Some(analysis) = reply.analysis() {
            analysis.clone_from(&self.analysis);
        }
        Ok(reply)
    }
}

/// The answers to jobs that the daemon has yet to plan, by their keys.
pub type Foreseen = Vec<(Digest, Answer)>;

#[derive(Clone, Debug, Encode, Decode)]
pub enum Reading {
    Whole(Module),
    /// A module that has only the symbols of one share.
    Share(Module),
    /// Another share has read it all.
    Nothing,
}

/// The IR of an unsplit group.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Extracted {
    pub bitcode: Blob,
    /// The symbols of the input that it defines or refers to.
    pub members: Vec<u32>,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Optimized {
    /// The new header and definition of each subject.
    pub subjects: Vec<(Blob, Definition)>,
    /// What passes added and the subjects need: library declarations, strings, the parts of a coroutine.
    pub created: Vec<Symbol>,
    pub warnings: Vec<String>,
    /// Present after [`crate::Step::Analyze`].
    pub analysis: Option<Analysis>,
    /// Of the first subject, after [`crate::Step::Simplify`].
    pub inlinable: Inlinable,
    /// Likewise: the parameters for which it takes poison.
    pub ignored: Parameters,
    /// That of the first subject, on a GPU. Present after [`crate::Step::Analyze`] and [`crate::Step::Finish`].
    pub uniformity: Option<Uniformity>,
    /// The encoded unit of the job without its bodies. Present after [`crate::Step::Analyze`] if the function has a loop,
    /// so that Polly can be shown the function later, even when the input has changed.
    pub surroundings: Option<Blob>,
}

impl Optimized {
    /// The job's unit as the job left it, given its [`Self::surroundings`].
    pub fn into_unit(self, mut unit: Unit) -> Unit {
        let content = |definition: Definition| {
            let references = definition.references.iter().map(|reference| reference.symbol).collect();
            let immediates = definition.immediates.into_iter().map(Immediate::Hole).collect();
            Content::Body(Body { bytes: definition.body, references, origins: definition.origins, immediates })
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
            unused: Unused::default(),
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
    pub captions: Vec<Caption>,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Compiled {
    pub output: Blob,
    pub warnings: Vec<String>,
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
    /// The paths of its loader and then of all its libraries, for running it elsewhere.
    pub shared_objects: Vec<Vec<u8>>,
}
