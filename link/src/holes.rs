//! Gives a piece's holes their values. The object is then as if the code had been generated with those.

use object::{SymbolIndex, elf};
use optd_jobs::{Fallback, HOLE_MARK, HOLE_PREFIX};

use crate::error::refuse;
use crate::input::Input;
use crate::model::Section;

/// The number of the hole that a symbol stands for.
pub fn number(name: &[u8]) -> Option<usize> {
    str::from_utf8(name.strip_prefix(HOLE_PREFIX.as_bytes())?).ok()?.parse().ok()
}

/// The value of a piece's symbol, if that is one of its holes.
pub fn value(input: &Input<'_>, symbol: usize, holes: &[u32]) -> Option<u32> {
    let symbol = input.symbols.symbol(SymbolIndex(symbol)).ok()?;
    holes.get(number(input.symbols.symbol_name(input.endian, symbol).ok()?)?).copied()
}

/// The value of a constant in a piece's debug info, if that stands for one of its holes.
pub fn marked(constant: u64, holes: &[u32]) -> Option<u64> {
    holes.get(usize::try_from(constant.checked_sub(HOLE_MARK)?).ok()?).map(|&value| value.into())
}

/// Applies a relocation. Only code for x86-64 has holes.
pub fn fill(section: &mut Section, (offset, kind): (u64, u32), value: i64) -> Result<(), Fallback> {
    let width = match kind {
        elf::R_X86_64_32 if u32::try_from(value).is_ok() => Some(4),
        elf::R_X86_64_32S if i32::try_from(value).is_ok() => Some(4),
        elf::R_X86_64_64 => Some(8),
        _ => None,
    };
    let field = width.and_then(|width| section.data.get_mut(offset as usize..)?.get_mut(..width));
    let field = field.ok_or_else(|| refuse(&section.identity.name, "has a hole that cannot be filled"))?;
    field.copy_from_slice(&value.to_le_bytes()[..field.len()]);
    Ok(())
}
