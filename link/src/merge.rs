//! Adds the pieces of a partition to an [`Object`], one after another.

use object::read::elf::{FileHeader, Rela, SectionHeader, Sym};
use object::{SectionIndex, SymbolIndex, elf};
use optd_jobs::Fallback;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::captions::{self, Captions};
use crate::error::{malformed, refuse};
use crate::frames::{self, DEBUG_FRAME, Frames};
use crate::holes;
use crate::input::Input;
use crate::layout::{Layout, Placed};
use crate::model::{Object, Place, Relocation, Symbol};
use crate::names::Names;
use crate::plan::{Partition, PlannedPiece, Role};

/// The merged symbol that a piece's symbol has become, and what to add to the addends that go with it.
pub type Target = (usize, i64);

pub struct Merger<'a> {
    /// Its first symbols are the plan's, in the same order.
    object: Object,
    layout: Layout<'a>,
    names: Names<'a>,
    captions: Captions<'a>,
    /// By section.
    frames: FxHashMap<usize, Frames>,
    /// The mapping symbols so far. Pieces share some sections, and each brings its own.
    mapped: FxHashSet<(Placed, Vec<u8>)>,
}

impl<'a> Merger<'a> {
    pub fn new(plan: &'a Partition) -> Self {
        let mut object = Object::default();
        let names = Names::new(plan, &mut object);
        let (captions, frames, mapped) = Default::default();
        Self { object, layout: Layout::new(plan), names, captions, frames, mapped }
    }

    /// Returns what each of the piece's symbols has become, or `None` if it was left out.
    pub fn add(&mut self, input: &Input<'_>, piece: &'a PlannedPiece) -> Result<Vec<Option<Target>>, Fallback> {
        let &Input { endian, header, .. } = input;
        (self.object.endian, self.object.machine) = (endian, header.e_machine(endian));
        self.object.flags |= header.e_flags(endian);
        self.object.os_abi = self.object.os_abi.max(header.e_ident.os_abi);

        let placed = self.layout.add(&mut self.object, input)?;
        let targets = (0..input.symbols.len())
            .map(|index| self.add_symbol(input, (&placed, &piece.captions), SymbolIndex(index)));
        let targets = targets.collect::<Result<Vec<_>, _>>()?;
        self.add_relocations(input, &placed, (&targets, &piece.holes))?;
        Ok(targets)
    }

    fn add_symbol(
        &mut self,
        input: &Input<'_>,
        (placed, captions): (&[Option<Placed>], &'a [String]),
        index: SymbolIndex,
    ) -> Result<Option<Target>, Fallback> {
        let endian = input.endian;
        // The first entry of a symbol table is no symbol.
        let Ok(raw) = input.symbols.symbol(index) else { return Ok(None) };
        let home = input.symbols.symbol_section(endian, raw, index).map_err(malformed)?;
        let (place, base) = match home.map(|SectionIndex(section)| placed.get(section).copied().flatten()) {
            Some(Some((section, base))) => (Place::Section(section), base),
            None if !raw.is_undefined(endian) => (Place::Special(raw.st_shndx(endian)), 0),
            _ => (Place::Undefined, 0),
        };
        let value = raw.st_value(endian).wrapping_add(base);
        let given = input.symbols.symbol_name(endian, raw).map_err(malformed)?;
        if place == Place::Undefined && holes::number(given).is_some() {
            return Ok(None);
        }
        if let Some(text) = captions::number(given).and_then(|number| captions.get(number)) {
            return Ok(Some(self.captions.add(&mut self.object, text)));
        }
        if let Place::Section(section) = place {
            let merged = &self.object.sections[section];
            let (name, is_section) = (&merged.identity.name, raw.st_type() == elf::STT_SECTION);
            if input.is_mapping_symbol(raw) {
                // One at the end of a piece would speak for the next piece.
                let is_idle = value >= merged.size && !frames::is_table(name);
                if is_idle || !self.mapped.insert(((section, value), given.to_vec())) {
                    return Ok(None);
                }
            } else if frames::is_table(name) && !(is_section && name == DEBUG_FRAME) {
                return Err(refuse(name, "has a symbol among records that move"));
            } else if is_section {
                let new = Symbol { kind: elf::STT_SECTION, place, ..Symbol::default() };
                let symbol = merged.symbol.unwrap_or_else(|| self.object.add_symbol(new));
                self.object.sections[section].symbol = Some(symbol);
                return Ok(Some((symbol, base as i64)));
            }
        }
        let (is_local, is_file) = (raw.st_bind() == elf::STB_LOCAL, raw.st_type() == elf::STT_FILE);
        if is_local && (place == Place::Undefined || is_file && input.role != Role::Notes) {
            return Ok(None);
        }

        let (binding, kind, other, size) = (raw.st_bind(), raw.st_type(), raw.st_other(), raw.st_size(endian));
        let seen = Symbol { binding, kind, other, place, value, size, ..Symbol::default() };
        if is_file || input.is_mapping_symbol(raw) {
            return Ok(Some((self.object.add_symbol(Symbol { name: given.to_vec(), ..seen }), 0)));
        }
        let Some(merged) = self.names.add(&mut self.object, input, given, seen)? else { return Ok(None) };
        // The plan cannot say what assembly does with an address.
        self.object.symbols[merged].address_significant |= input.role == Role::Unsplit;
        Ok(Some((merged, 0)))
    }

    fn add_relocations(
        &mut self,
        input: &Input<'_>,
        placed: &[Option<Placed>],
        (targets, holes): (&[Option<Target>], &[u32]),
    ) -> Result<(), Fallback> {
        let endian = input.endian;
        let mut by_section = FxHashMap::default();
        for header in input.sections.iter() {
            if let Some((entries, _)) = header.rela(endian, input.data).map_err(malformed)? {
                by_section.insert(header.sh_info(endian) as usize, entries);
            }
        }
        for (SectionIndex(index), header) in input.sections.enumerate() {
            let Some((merged, base)) = placed[index] else { continue };
            let (mut relocations, mut orphans) = (Vec::new(), Vec::new());
            for entry in by_section.get(&index).copied().unwrap_or_default() {
                let offset = entry.r_offset(endian) + base;
                let index = entry.r_sym(endian, false) as usize;
                let (symbol, shift) = if let Some(&Some((symbol, shift))) = targets.get(index) {
                    self.object.symbols[symbol].needed = true;
                    (symbol, shift)
                } else if index == 0 {
                    // As `.reloc` can ask for. A symbol that is neither defined nor needed is written as none.
                    (self.object.add_symbol(Symbol::default()), 0)
                } else if let Some(value) = holes::value(input, index, holes) {
                    let (kind, addend) = (entry.r_type(endian, false), entry.r_addend(endian));
                    holes::fill(&mut self.object.sections[merged], (offset, kind), addend.wrapping_add(value.into()))?;
                    continue;
                } else {
                    orphans.push(offset);
                    continue;
                };
                let (kind, addend) = (entry.r_type(endian, false), entry.r_addend(endian).wrapping_add(shift));
                relocations.push(Relocation { offset, kind, symbol, addend });
            }
            let section = &mut self.object.sections[merged];
            if frames::is_table(&section.identity.name) {
                let data = header.data(endian, input.data).map_err(malformed)?;
                let frames = self.frames.entry(merged).or_default();
                let joined = frames.append(endian, section, data, &mut relocations, &mut orphans);
                joined.ok_or_else(|| refuse(&section.identity.name, "has an unknown form"))?;
            } else if orphans.is_empty() {
                section.relocations.extend(relocations);
            } else {
                return Err(refuse(&section.identity.name, "has a relocation without a symbol"));
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Object, Fallback> {
        for (&section, frames) in &self.frames {
            frames.finish(self.object.endian, &mut self.object.sections[section]);
        }
        self.names.finish(&mut self.object)?;
        Ok(self.object)
    }
}
