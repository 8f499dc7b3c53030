//! The `assemble` step: joins pieces into one relocatable ELF object.
//!
//! `ld -r` will not do. Statics must become local again under their own names, a comdat group that several pieces
//! contribute to must come out as one group, and `.llvm_addrsig` must be valid.

mod dwarf;
mod frames;
mod groups;
mod input;
mod layout;
mod merge;
mod model;
mod placeholders;
mod write;

use std::cmp::Ordering;

use bincode::{Decode, Encode};
use optd_jobs::{Blob, Digest, Fallback, Name};

pub use self::dwarf::{DebugPlan, DescribedPiece};
use self::input::{Input, Role};
use self::placeholders::Statics;
use crate::runner::split_failed;

/// Everything besides the pieces themselves that determines the object.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Plan {
    pub symbols: Vec<PlannedSymbol>,
    /// The module's own groups. Any other comes from code generation or from assembly.
    pub comdats: Vec<Name>,
    pub pieces: Vec<PlannedPiece>,
    /// Which piece carries the module's notes. Functions come before it, and only variables from it on.
    pub with_notes: usize,
    pub debug: Option<DebugPlan>,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct PlannedSymbol {
    pub name: Name,
    pub local: bool,
    pub named_in_assembly: bool,
    /// The module defines it, so the object must not leave it undefined.
    pub defined: bool,
    /// The object must define it even if nothing refers to it.
    pub required: bool,
    pub address_significant: bool,
    /// Exported, but code in this object must reach this definition: `-fno-semantic-interposition`.
    pub bind_locally: bool,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct PlannedPiece {
    pub key: Digest,
    /// For each member of the piece's unit, the entry of [`Plan::symbols`] that its placeholder means.
    pub statics: Vec<Option<u32>>,
}

pub fn assemble(plan: &Plan, objects: &[Blob]) -> Result<Vec<u8>, Fallback> {
    let mut merger = merge::Merger::new(plan);
    let mut dwarf = plan.debug.as_ref().map(dwarf::Joiner::new).transpose().map_err(malformed)?;
    for (index, (piece, object)) in plan.pieces.iter().zip(objects).enumerate() {
        let object = object.bytes().map_err(malformed)?;
        let statics = Statics { symbols: &plan.symbols, members: &piece.statics };
        let role = match index.cmp(&plan.with_notes) {
            Ordering::Less => Role::Code,
            Ordering::Equal => Role::Notes,
            Ordering::Greater => Role::Data,
        };
        let input = Input::parse(index, role, statics, &object).map_err(malformed)?;
        let symbols = merger.add(&input)?;
        if let Some(dwarf) = &mut dwarf {
            dwarf.add(index, &object, &symbols).map_err(malformed)?;
        }
    }
    let mut object = merger.finish()?;
    if let Some(dwarf) = dwarf {
        dwarf.finish(&mut object).map_err(malformed)?;
    }
    write::write(&object).map_err(malformed)
}

fn malformed(error: impl std::fmt::Display) -> Fallback {
    split_failed(format!("cannot assemble the object: {error}"))
}
