//! One 32-bit type for each kind of index.

use std::fmt;

use bincode::{Decode, Encode};
use serde::{Serialize, Serializer};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
        pub struct $name(pub u32);

        impl $name {
            pub fn new(index: usize) -> Self {
                Self(index as u32)
            }

            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// An argument or an instruction's result, by the number that LLVM's printer would give it if nothing had a name.
    ValueId;
    /// A block, by the number that LLVM's printer would give it. Labels and values share one sequence.
    Label;
    /// A block, by its position in the function.
    BlockId;
    /// A position in one function's list of references to other symbols.
    Slot;
    /// A symbol of the program that a [`Solver`](crate::Solver) holds.
    SymbolId;
    ExprId;
    InputId;
    LoopId;
    PredicateId;
    /// A position in a record's list of values about which something can be known.
    TrackedId;
}

impl fmt::Display for ValueId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.0)
    }
}

impl Serialize for ValueId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl Serialize for Label {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "%{}", self.0)
    }
}
