//! What a body does with the addresses of variables, with its parameters and with its immediates.
//!
//! The engine follows these from body to body to decide what a job is shown. Nothing is ever concluded from one, so a trail
//! that misses a use costs an optimization and no more.

use bincode::{Decode, Encode};

use crate::Extent;

/// Where a trail starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub enum Root {
    /// By its position in the definition's references.
    Reference(u32),
    Parameter(u32),
    Immediate(u32),
}

/// Where a trail ends, as far as one body shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub enum Sink {
    Read(Extent),
    /// An argument of a direct call, of which LLVM understands nothing unless it has the callee's body.
    Passed {
        /// A position in the definition's references.
        callee: u32,
        parameter: u16,
        /// What has been added to a pointer, if that is constant.
        offset: Option<i32>,
        /// Whether the call looks like a logger's or an assertion's, as those do that take a file's name or a format.
        is_report: bool,
    },
    /// It goes through a phi or a select.
    Merged,
    /// It is compared, or a value is that has been computed from it.
    Tested,
    Returned,
    /// Any other use.
    Escaped,
}

/// Sorted. A root that is not listed has no use, or is a function.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Trails(Box<[(Root, Sink)]>);

impl Trails {
    pub fn new(mut sinks: Vec<(Root, Sink)>) -> Self {
        sinks.sort_unstable();
        sinks.dedup_by(|later, first| match (later, first) {
            ((root, Sink::Read(later)), (same, Sink::Read(first))) => root == same && first.absorb(*later),
            (later, first) => later == first,
        });
        Self(sinks.into())
    }

    pub fn of(&self, root: Root) -> impl Iterator<Item = Sink> {
        let rest = &self.0[self.0.partition_point(|&(other, _)| other < root)..];
        rest.iter().take_while(move |&&(other, _)| other == root).map(|&(_, sink)| sink)
    }

    /// Each parameter that is passed on to a callee, with the parameter that it becomes.
    pub fn passed_to(&self, reference: usize) -> impl Iterator<Item = (u32, u32)> {
        self.0.iter().filter_map(move |sink| match *sink {
            (Root::Parameter(from), Sink::Passed { callee, parameter, .. }) if callee as usize == reference => {
                Some((from, parameter.into()))
            }
            _ => None,
        })
    }

    /// The parameters that are tested.
    pub fn tested(&self) -> impl Iterator<Item = u32> {
        self.0.iter().filter_map(|sink| if let (Root::Parameter(at), Sink::Tested) = *sink { Some(at) } else { None })
    }

    pub fn footprint(&self) -> usize {
        size_of::<Self>() + size_of_val(&*self.0)
    }
}
