//! Joins pieces of machine code, and their DWARF, into relocatable ELF objects.
//!
//! `ld -r` will not do. Statics must become local again under their own names, a comdat group that several pieces
//! contribute to must come out as one group, and `.llvm_addrsig` must be valid.
//!
//! Pure functions over plain data. May depend on `optd-jobs`; knows nothing of the engine.

mod dwarf;
mod frames;
mod groups;
mod input;
mod layout;
mod merge;
mod model;
mod placeholders;
mod plan;
mod write;

use optd_jobs::{Fallback, Reason};

use self::input::Input;
use self::placeholders::Statics;
pub use self::plan::{DescribedInput, Home, Partition, PlannedPiece, PlannedSymbol, Role, Scope};

/// A partition whose pieces have been merged.
pub struct Merged(model::Object);

impl Merged {
    /// About how many bytes of memory it holds.
    pub fn footprint(&self) -> usize {
        self.0.sections.iter().map(|section| section.data.len()).sum()
    }
}

pub fn merge(plan: &Partition) -> Result<Merged, Fallback> {
    let mut merger = merge::Merger::new(plan);
    let mut dwarf = (!plan.debug.is_empty()).then(|| dwarf::Joiner::new(plan)).transpose().map_err(malformed)?;
    for (index, piece) in plan.pieces.iter().enumerate() {
        let object = piece.object.bytes().map_err(malformed)?;
        let statics = Statics { symbols: &plan.symbols, members: &piece.statics };
        let input = Input::parse(index, piece.role, statics, &object).map_err(malformed)?;
        let symbols = merger.add(&input)?;
        if let Some(dwarf) = dwarf.as_mut().filter(|_| piece.role != Role::Unsplit) {
            dwarf.add(piece, &object, &symbols).map_err(malformed)?;
        }
    }
    let mut object = merger.finish()?;
    if let Some(dwarf) = dwarf {
        dwarf.finish(&mut object).map_err(malformed)?;
    }
    Ok(Merged(object))
}

/// One object with all the partitions, in this order.
pub fn write(partitions: &[&Merged]) -> Result<Vec<u8>, Fallback> {
    let [only] = partitions else { return Err(malformed("it has other than one partition")) };
    write::write(&only.0).map_err(malformed)
}

fn malformed(error: impl std::fmt::Display) -> Fallback {
    Fallback::new(Reason::SplitFailed, format!("cannot assemble the object: {error}"))
}
