//! Joins pieces of machine code, and their DWARF, into relocatable ELF objects.
//!
//! `ld -r` will not do. Statics must become local again under their own names, a comdat group that several pieces
//! contribute to must come out as one group, and `.llvm_addrsig` must be valid.
//!
//! [`merge`] joins the pieces of one partition, and does all the work that does not depend on the others. [`write`]
//! resolves symbols across partitions, and otherwise does little more than copy.
//!
//! Pure functions over plain data. May depend on `optd-jobs`; knows nothing of the engine.

mod captions;
mod compress;
mod conventions;
mod dwarf;
mod error;
mod frames;
mod groups;
mod holes;
mod input;
mod layout;
mod merge;
mod merged;
mod model;
mod names;
mod output;
mod pack;
mod placeholders;
mod plan;
mod strings;

use optd_jobs::{Fallback, SplitDwarf};

use self::error::malformed;
use self::input::Input;
pub use self::merged::Merged;
use self::model::Object;
use self::placeholders::Statics;
pub use self::plan::{DescribedInput, Home, Partition, PlannedPiece, PlannedSymbol, Role, Scope};

pub fn merge(plan: &Partition) -> Result<Merged, Fallback> {
    let mut merger = merge::Merger::new(plan);
    let mut dwarf = (!plan.debug.is_empty()).then(|| dwarf::Joiner::new(plan)).transpose().map_err(malformed)?;
    for (index, piece) in plan.pieces.iter().enumerate() {
        let object = piece.object.bytes().map_err(malformed)?;
        let statics = Statics { symbols: &plan.symbols, members: &piece.statics };
        let input = Input::parse(index, piece.role, statics, &object).map_err(malformed)?;
        let symbols = merger.add(&input, piece)?;
        if let Some(dwarf) = dwarf.as_mut().filter(|_| piece.role != Role::Unsplit) {
            dwarf.add(piece, &object, &symbols).map_err(malformed)?;
        }
    }
    let mut object = merger.finish()?;
    let dwo_sections = dwarf.map(|dwarf| dwarf.finish(&mut object)).transpose().map_err(malformed)?.unwrap_or_default();
    let mut dwo = Object { endian: object.endian, machine: object.machine, flags: object.flags, ..Object::default() };
    let is_apart = plan.split_dwarf == Some(SplitDwarf::Apart);
    if is_apart { &mut dwo } else { &mut object }.sections.extend(dwo_sections);
    if plan.compresses_debug_sections {
        [&mut object, &mut dwo].into_iter().for_each(compress::debug_sections);
    }
    let dwo = if is_apart { write_apart(&[&[&pack::pack(dwo)?]], false)?.pop() } else { None };
    Ok(Merged { dwo, ..pack::pack(object)? })
}

/// One object with all the partitions, in this order.
pub fn write(partitions: &[&Merged]) -> Result<Vec<u8>, Fallback> {
    Ok(write_apart(&[partitions], true)?.swap_remove(0))
}

/// One object for each list of partitions. Linked in this order, they do what the one object of [`write`] does.
///
/// A local symbol that another object refers to becomes a hidden global, with a suffix that makes its name unique
/// unless it is [internalized](Scope::Internalized).
pub fn write_apart(objects: &[&[&Merged]], has_address_table: bool) -> Result<Vec<Vec<u8>>, Fallback> {
    output::write(objects, has_address_table)
}
