//! What the parts of a unit are in the program, and what the unit leaves out. None of it is in the job's key.

use std::sync::Arc;

use bincode::de::Decoder;
use bincode::enc::Encoder;
use bincode::error::{DecodeError, EncodeError};
use bincode::{Decode, Encode};
use optd_jobs::{Extent, Image};
use optd_passes::Guard;

use super::imports::Import;
use crate::graph::{Origin, SymbolId};

/// How a unit shows a symbol, the most of it first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub enum Role {
    Subject,
    Imported(Import),
    /// A constant with its initializer, or with a slice of it.
    Constant,
    /// Declared with the attributes that simplifying it inferred.
    Settled,
    /// A constant of which nothing can be read.
    Withheld,
    /// Declared as the input has it.
    Declared,
}

/// What a unit's member stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Shown {
    pub symbol: SymbolId,
    pub role: Role,
    /// A fingerprint of the member itself, with the symbols that it mentions in place of their positions. Where two keys
    /// differ, these say in which member. It also covers a withheld value, and the immediates of a body that is analyzed.
    pub print: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Omitted {
    /// The value of each hole.
    pub holes: Box<[u32]>,
    pub excerpts: Box<[Excerpt]>,
}

/// A definition of which only a part is shown.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Excerpt {
    pub symbol: SymbolId,
    /// A fingerprint of all of it.
    pub whole: u32,
    pub part: Part,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Part {
    Bytes { extents: Box<[Extent]>, stride: u32, of: UnsavedImage },
    Blocks(Box<[Guard]>),
}

/// It says which entry has changed, which is not worth a copy in the stored history for every user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct UnsavedImage(pub Option<Arc<Image>>);

impl Encode for UnsavedImage {
    fn encode<E: Encoder>(&self, _: &mut E) -> Result<(), EncodeError> {
        Ok(())
    }
}

impl<Context> Decode<Context> for UnsavedImage {
    fn decode<D: Decoder<Context = Context>>(_: &mut D) -> Result<Self, DecodeError> {
        Ok(Self(None))
    }
}

bincode::impl_borrow_decode!(UnsavedImage);

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Manifest {
    pub members: Arc<[Shown]>,
    pub origins: Box<[Origin]>,
    pub omitted: Option<Arc<Omitted>>,
}

impl Manifest {
    /// That of a unit without debug info which shows all that it mentions.
    pub fn plain(members: Arc<[Shown]>) -> Self {
        Self { members, origins: Box::default(), omitted: None }
    }

    pub fn symbol(&self, member: usize) -> Option<SymbolId> {
        self.members.get(member).map(|shown| shown.symbol)
    }

    pub fn holes(&self) -> &[u32] {
        self.omitted.as_ref().map_or(&[], |omitted| &omitted.holes)
    }

    /// The functions shown as simplified, sorted.
    pub fn settled(&self) -> Box<[SymbolId]> {
        let shown = self.members.iter().filter(|shown| matches!(shown.role, Role::Settled | Role::Imported(_)));
        let mut settled: Box<[SymbolId]> = shown.map(|shown| shown.symbol).collect();
        settled.sort_unstable();
        settled
    }

    pub fn sliced(&self) -> Box<[(SymbolId, Extent)]> {
        let mut sliced = Vec::new();
        for Excerpt { symbol, part, .. } in self.omitted.iter().flat_map(|omitted| &omitted.excerpts) {
            if let Part::Bytes { extents, .. } = part {
                sliced.extend(extents.iter().map(|&extent| (*symbol, extent)));
            }
        }
        sliced.into()
    }

    pub fn footprint(&self) -> usize {
        let omitted = |it: &Arc<Omitted>| size_of::<Omitted>() + size_of_val(&*it.holes) + size_of_val(&*it.excerpts);
        let lists = size_of_val(&*self.members) + size_of_val(&*self.origins) + 2 * size_of::<usize>();
        lists + self.omitted.as_ref().map_or(0, omitted)
    }
}
