//! Chooses and numbers the symbols of one object.
//!
//! ELF wants the local ones first. Otherwise they are in the order of the partitions and of their own symbols.

use std::ops::Range;

use object::elf;

use super::resolve::{Resolution, Resolved};
use super::sections::{Placed, Sections};
use crate::conventions::VISIBILITY;
use crate::merged::{Place, Symbol};
use crate::model::Reach;
use crate::strings::Sorted;

pub struct SymbolTable<'a> {
    pub resolution: &'a Resolution<'a>,
    /// For each entry of the resolution that the object mentions, its number. 0 if it is not written.
    numbers: &'a [u32],
    /// The entries of the resolution, by number less one.
    pub written: Vec<u32>,
    pub locals: usize,
    /// The size of their names if they share nothing.
    pub name_bytes: usize,
    /// For each symbol of each partition of the object, whether it is the one that is written.
    writes: Vec<Vec<bool>>,
    /// The twins in other objects, which no partition of this one has a symbol for.
    foreign_twins: Vec<u32>,
}

/// What a relocation against a symbol of a partition becomes.
#[derive(Clone, Copy)]
pub struct Referent {
    pub number: u32,
    pub number_in_code: u32,
    /// What is added to the addend.
    pub shift: u64,
}

/// A symbol as it is written, but for its name.
pub struct Entry {
    pub info: u8,
    pub other: u8,
    /// Its section and group are entries of [`Sections`].
    pub place: Place,
    pub value: u64,
    pub size: u64,
}

/// The table while symbols are being chosen for it.
struct Chooser<'a> {
    resolution: &'a Resolution<'a>,
    /// Until the locals have been counted, a global's number only says that it is taken.
    numbers: &'a mut [u32],
    locals: Vec<u32>,
    globals: Vec<u32>,
    foreign_twins: Vec<u32>,
    /// The number of each joined section's symbol.
    section_symbols: Vec<Option<u32>>,
}

impl Chooser<'_> {
    /// Returns whether this is the symbol that is written for the entry.
    fn add_own(&mut self, placed: &Placed<'_>, symbol: &Symbol, entry: u32) -> bool {
        let resolved = &self.resolution.symbols[entry as usize];
        if !std::ptr::eq(resolved.chosen, symbol) || !is_present(placed, symbol, resolved) {
            return false;
        }
        if !resolved.is_local() || resolved.is_promoted {
            self.globals.push(entry);
            return true;
        }
        let next = self.locals.len() as u32 + 1;
        let number = match section_of(placed, symbol).filter(|_| symbol.kind == elf::STT_SECTION) {
            Some((section, _)) => *self.section_symbols[section as usize].get_or_insert(next),
            None => next,
        };
        self.numbers[entry as usize] = number;
        self.locals.extend((number == next).then_some(entry));
        number == next
    }

    /// The same for an entry that the object does not define.
    fn add_foreign(&mut self, symbol: &Symbol, entry: u32) -> bool {
        let mut take = |entry: u32| std::mem::replace(&mut self.numbers[entry as usize], 1) == 0;
        self.foreign_twins.extend(self.resolution.twin(entry).filter(|&twin| symbol.is_used_by_code && take(twin)));
        let resolved = &self.resolution.symbols[entry as usize];
        let is_wanted = if resolved.is_defined { symbol.is_used } else { symbol.needed && resolved.needed };
        let is_new = is_wanted && take(entry);
        self.globals.extend(is_new.then_some(entry));
        is_new
    }
}

impl<'a> SymbolTable<'a> {
    /// `numbers` has room for each entry of the resolution, and may be left over from an earlier object.
    pub fn new(sections: &Sections<'_>, resolution: &'a Resolution<'a>, numbers: &'a mut [u32]) -> Self {
        if sections.range.start != 0 {
            for &entry in sections.range.clone().flat_map(|partition| resolution.meanings(partition)) {
                numbers[entry as usize] = 0;
                numbers[resolution.twin(entry).unwrap_or(entry) as usize] = 0;
            }
        }
        let (locals, globals, foreign_twins) = Default::default();
        let section_symbols = vec![None; sections.joined.len()];
        let mut chooser = Chooser { resolution, numbers, locals, globals, foreign_twins, section_symbols };
        let mut writes = Vec::with_capacity(sections.partitions.len());
        let mut name_bytes = 0;
        for placed in &sections.partitions {
            let (merged, meanings) = (placed.merged, resolution.meanings(placed.number));
            let mut of_partition = vec![false; merged.symbols.len()];
            for index in merged.symbol_order.iter().map(|&index| index as usize) {
                let (symbol, entry) = (&merged.symbols[index], meanings[index]);
                of_partition[index] = match is_defined_in(resolution, entry, &sections.range) {
                    true => index < merged.definitions && chooser.add_own(placed, symbol, entry),
                    false => chooser.add_foreign(symbol, entry),
                };
                if of_partition[index] {
                    name_bytes += resolution.promoted_name(entry).unwrap_or(merged.bytes(symbol.name)).len() + 1;
                }
            }
            writes.push(of_partition);
        }

        let Chooser { numbers, locals: mut written, globals, foreign_twins, .. } = chooser;
        name_bytes += foreign_twins.iter().map(|&twin| resolution.name(twin).len() + 1).sum::<usize>();
        let locals = written.len();
        for &entry in globals.iter().chain(&foreign_twins) {
            written.push(entry);
            numbers[entry as usize] = written.len() as u32;
        }
        Self { resolution, numbers, written, locals, name_bytes, writes, foreign_twins }
    }

    pub fn number(&self, entry: u32) -> u32 {
        self.numbers[entry as usize]
    }

    /// The entries that are written, in the order of the string table.
    pub fn names(&self, sections: &'a Sections<'_>) -> impl Iterator<Item = Sorted<&[u8], u32>> {
        let of_partitions = sections.partitions.iter().zip(&self.writes).flat_map(move |(placed, writes)| {
            let meanings = self.resolution.meanings(placed.number);
            let written = placed.merged.symbol_names.iter().filter(|sorted| writes[sorted.owner as usize]);
            written.map(move |&Sorted { name, owner, is_suffix }| {
                let entry = meanings[owner as usize];
                let name = self.resolution.promoted_name(entry).unwrap_or(placed.merged.bytes(name));
                Sorted { name, owner: entry, is_suffix }
            })
        });
        let twins = self.foreign_twins.iter();
        of_partitions.chain(twins.map(|&owner| Sorted { name: self.resolution.name(owner), owner, is_suffix: false }))
    }

    /// For each symbol of a partition.
    pub fn referents(&self, placed: &Placed<'_>) -> impl Iterator<Item = Referent> {
        let definitions = &placed.merged.symbols[..placed.merged.definitions];
        self.resolution.meanings(placed.number).iter().enumerate().map(|(index, &entry)| {
            let section_symbol = definitions.get(index).filter(|symbol| symbol.kind == elf::STT_SECTION);
            let start = section_symbol.and_then(|symbol| section_of(placed, symbol));
            Referent {
                number: self.number(entry),
                number_in_code: self.number(self.resolution.twin(entry).unwrap_or(entry)),
                shift: start.map_or(0, |(_, offset)| offset),
            }
        })
    }

    pub fn entry(&self, sections: &Sections<'_>, entry: u32) -> Entry {
        let resolved = &self.resolution.symbols[entry as usize];
        let (symbol, is_here) = (resolved.chosen, is_defined_in(self.resolution, entry, &sections.range));
        let (binding, other) = if resolved.is_promoted {
            (elf::STB_GLOBAL, resolved.other & !VISIBILITY | elf::STV_HIDDEN)
        } else if resolved.is_local() {
            (elf::STB_LOCAL, if symbol.is_localized { resolved.other & !VISIBILITY } else { symbol.other })
        } else if is_here {
            (symbol.binding, resolved.other)
        } else if resolved.is_defined || resolved.strongly_needed {
            (elf::STB_GLOBAL, resolved.other)
        } else {
            (elf::STB_WEAK, resolved.other)
        };
        if !is_here {
            let kind =
                if resolved.is_defined && resolved.kind != elf::STT_TLS { elf::STT_NOTYPE } else { resolved.kind };
            return Entry { info: binding << 4 | kind, other, place: Place::Undefined, value: 0, size: 0 };
        }
        let placed = &sections.partitions[resolved.partition as usize - sections.range.start];
        let (place, value) = match (symbol.place, section_of(placed, symbol)) {
            (_, Some((section, _))) if symbol.kind == elf::STT_SECTION => (Place::Section(section), 0),
            (_, Some((section, offset))) => (Place::Section(section), symbol.value.wrapping_add(offset)),
            (Place::Group(group), _) => (placed.new_groups[group as usize].map_or(Place::Undefined, Place::Group), 0),
            (place @ Place::Special(elf::SHN_COMMON), _) => (place, 1 << resolved.common_alignment),
            (place, _) => (place, symbol.value),
        };
        Entry { info: binding << 4 | symbol.kind, other, place, value, size: symbol.size }
    }
}

fn is_defined_in(resolution: &Resolution<'_>, entry: u32, partitions: &Range<usize>) -> bool {
    resolution.home(entry).is_some_and(|home| partitions.contains(&home))
}

/// The section of the object that a symbol is in, and where in that its partition's part starts.
fn section_of(placed: &Placed<'_>, symbol: &Symbol) -> Option<(u32, u64)> {
    let Place::Section(section) = symbol.place else { return None };
    placed.parts[section as usize].as_ref().map(|part| (part.joined, part.offset))
}

/// Whether a definition has a place and a purpose in the object.
fn is_present(placed: &Placed<'_>, symbol: &Symbol, resolved: &Resolved<'_>) -> bool {
    match symbol.place {
        _ if symbol.reach == Reach::Twin && !resolved.needed => false,
        Place::Section(section) => placed.parts[section as usize].is_some(),
        Place::Group(group) => placed.new_groups[group as usize].is_some(),
        Place::Undefined | Place::Special(_) => true,
    }
}
