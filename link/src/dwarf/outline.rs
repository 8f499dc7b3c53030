//! Skims a skeleton, so that any part of it can be read without the rest.
//!
//! It also takes note of the markers that `llvm/shim/catalog.cpp` put there.

use gimli::{Abbreviation, AttributeValue as Raw, EntriesRaw, UnitOffset};
use rustc_hash::FxHashMap;

use super::error::{Result, unexpected};
use super::load::{Reader, Unit, reference, section_offset};
use super::tree::{decimal, is_open};

/// What a marker's name starts with.
pub const MARKER: u8 = 1;

/// A unit or a namespace by itself, or one of their children with all that is below it.
#[derive(Clone, Copy)]
pub struct Part {
    /// In the section.
    pub offset: u32,
    pub unit: usize,
    pub offset_in_unit: UnitOffset,
    pub parent: Option<usize>,
    pub is_open: bool,
}

#[derive(Default)]
pub struct Outline {
    /// In the order of their offsets.
    pub parts: Vec<Part>,
    /// By number: a subprogram's offset.
    pub subprograms: FxHashMap<u32, u32>,
    /// By number: a unit, and the file's index in its line table.
    pub files: FxHashMap<u32, (usize, u64)>,
    /// The offsets of the types that the front end wants kept even if nothing uses them.
    pub retained: Vec<u32>,
}

impl Outline {
    pub fn new(units: &[Unit<'_>]) -> Result<Self> {
        let mut outline = Self::default();
        for (number, &unit) in units.iter().enumerate() {
            outline.skim(number, unit)?;
        }
        Ok(outline)
    }

    /// The part that the entry at `offset` is in.
    pub fn part_at(&self, offset: u32) -> Result<usize> {
        let after = self.parts.partition_point(|part| part.offset <= offset);
        after.checked_sub(1).ok_or_else(|| unexpected("a reference to no entry"))
    }

    fn skim(&mut self, number: usize, unit: Unit<'_>) -> Result<()> {
        let mut entries = unit.unit.entries_raw(None)?;
        let mut ancestors = Vec::new();
        while !entries.is_empty() {
            let (offset_in_unit, depth) = (entries.next_offset(), entries.next_depth().unsigned_abs());
            let Some(abbreviation) = entries.read_abbreviation()? else { continue };
            let tag = abbreviation.tag();
            if depth != 1 || tag != gimli::DW_TAG_imported_declaration {
                entries.skip_attributes(abbreviation.attributes())?;
            } else if self.note_marker(number, unit, &mut entries, abbreviation)? {
                continue;
            }
            ancestors.truncate(depth);
            if depth != ancestors.len() || is_host(abbreviation) {
                continue;
            }
            let (offset, parent) = (section_offset(unit, offset_in_unit), ancestors.last().copied());
            ancestors.extend(is_open(tag).then_some(self.parts.len()));
            self.parts.push(Part { offset, unit: number, offset_in_unit, parent, is_open: is_open(tag) });
        }
        Ok(())
    }

    /// Reads an imported declaration. False if it is the program's own.
    fn note_marker<'a>(
        &mut self,
        unit_number: usize,
        unit: Unit<'a>,
        entries: &mut EntriesRaw<'_, Reader<'a>>,
        abbreviation: &Abbreviation,
    ) -> Result<bool> {
        let (mut name, mut target, mut file) = (&[][..], None, None);
        for &specification in abbreviation.attributes() {
            let attribute = entries.read_attribute(specification)?;
            match (attribute.name(), attribute.value()) {
                (gimli::DW_AT_name, value) => name = unit.attr_string(value)?.slice(),
                (gimli::DW_AT_import, value) => target = reference(unit, value),
                (gimli::DW_AT_decl_file, Raw::FileIndex(index)) => file = Some(index),
                _ => {}
            }
        }
        let [MARKER, kind, number @ ..] = name else { return Ok(false) };
        match (kind, decimal(number), target, file) {
            (b's', Some(number), Some(target), _) => _ = self.subprograms.insert(number, target),
            (b'f', Some(number), _, Some(index)) => _ = self.files.insert(number, (unit_number, index)),
            (b'k', _, Some(target), _) => self.retained.push(target),
            _ => return Err(unexpected("an unknown marker")),
        }
        Ok(true)
    }
}

/// The one function with code is only there to have the others inlined into it.
fn is_host(abbreviation: &Abbreviation) -> bool {
    abbreviation.tag() == gimli::DW_TAG_subprogram
        && abbreviation.attributes().iter().any(|attribute| attribute.name() == gimli::DW_AT_high_pc)
}
