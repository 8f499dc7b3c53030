//! Everything that determines a partition's bytes.

use std::sync::Arc;

use optd_jobs::{Blob, Comdat, Description, Name, SplitDwarf};

/// The pieces of one input. They are merged together, and again only when one of them changes.
#[derive(Clone, Debug, Default)]
pub struct Partition {
    /// Its own definitions in their order, and then what its pieces use from elsewhere. A global need not be listed,
    /// unless its address is significant or one of the partition's own statics has the same name.
    pub symbols: Vec<PlannedSymbol>,
    /// The groups of its own definitions. Any other comes from code generation or from assembly.
    pub comdats: Vec<Comdat>,
    /// In the order of their roles.
    pub pieces: Vec<PlannedPiece>,
    /// The debug info of the partition's own input, and of those whose code was inlined into it.
    pub debug: Vec<DescribedInput>,
    /// This and the next are for an object of one partition.
    pub split_dwarf: Option<SplitDwarf>,
    pub compresses_debug_sections: bool,
}

#[derive(Clone, Debug)]
pub struct PlannedSymbol {
    /// The same in every partition. Numbers are small enough to index a table, and never show in an object.
    pub id: u32,
    pub name: Name,
    pub scope: Scope,
    pub home: Home,
    /// The partition must define it even if nothing refers to it.
    pub required: bool,
    /// In the object it is so if any partition says so.
    pub address_significant: bool,
    /// Exported, but code in this object must reach this definition: `-fno-semantic-interposition`.
    pub bind_locally: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// Local. Pieces know it by a placeholder, and several statics may have one name.
    Static,
    /// A static that was a global, so that no other global has its name.
    Internalized,
    /// A static that the assembly of its own input also spells by name.
    SpelledStatic,
    /// Pieces know it by name as if it were global, and it becomes local in the object if the partition that defines
    /// it says so.
    Localized,
    Global,
}

/// Where a symbol is defined.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Home {
    /// In this partition, unless it is dead. The object must not leave it undefined.
    Here,
    OtherPartition,
    /// Not in the program.
    Outside,
}

#[derive(Clone, Debug)]
pub struct PlannedPiece {
    /// A relocatable ELF object.
    pub object: Blob,
    pub role: Role,
    /// For each member of the piece's unit, the entry of [`Partition::symbols`] that its placeholder means.
    pub statics: Vec<Option<u32>>,
    /// For each origin of the piece's unit, an entry of [`Partition::debug`] and one of its source maps.
    pub origins: Vec<(u32, u32)>,
    /// The subprogram that each member has in the skeleton of the partition's own input.
    pub callees: Vec<Option<u32>>,
    /// The value of each of its holes.
    pub holes: Vec<u32>,
    /// The text of each of its captions.
    pub captions: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// What could not be split: any functions, variables and module assembly, with real DWARF of their own.
    Unsplit,
    /// A function, which may have inline assembly.
    Code,
    /// The input's notes, and the variables that name their section. A partition has one.
    Notes,
    Data,
}

#[derive(Clone, Debug)]
pub struct DescribedInput {
    pub description: Arc<Description>,
    /// Whether it is the partition's own input. Of another, only what inlined code needs is written.
    pub is_own: bool,
    /// For each symbol of that input, its entry of [`Partition::symbols`] if the object defines it. Empty unless the
    /// input is the partition's own.
    pub addresses: Vec<Option<u32>>,
}

impl Scope {
    pub fn is_static(self) -> bool {
        matches!(self, Self::Static | Self::Internalized | Self::SpelledStatic)
    }
}
