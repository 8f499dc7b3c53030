//! Chooses and numbers the symbols of one object.
//!
//! ELF wants the local ones first. Otherwise they are in the order of the partitions and of their own symbols.

use object::elf;

use super::resolve::{Resolution, Resolved};
use super::sections::{Placed, Sections};
use crate::conventions::VISIBILITY;
use crate::merged::{Place, Reach, Symbol};

pub struct SymbolTable<'a> {
    pub resolution: &'a Resolution<'a>,
    /// For each entry of the resolution that the object mentions, its number. 0 if it is not written.
    numbers: &'a [u32],
    /// The entries of the resolution, by number less one.
    pub written: Vec<u32>,
    pub locals: usize,
    /// For each symbol of each partition of the object, whether it is the one that is written.
    pub writes: Vec<Vec<bool>>,
    /// The twins in other objects, which no partition of this one has a symbol for.
    pub foreign_twins: Vec<u32>,
    /// The first and the last partition of the object.
    extent: (usize, usize),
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

impl<'a> SymbolTable<'a> {
    /// `numbers` has room for each entry of the resolution, and may be left over from another object.
    pub fn new(sections: &Sections<'_>, resolution: &'a Resolution<'a>, numbers: &'a mut [u32]) -> Self {
        let partitions = &sections.partitions;
        let number = |placed: Option<&Placed<'_>>| placed.map_or(0, |placed| placed.number);
        let extent = (number(partitions.first()), number(partitions.last()));
        if extent.0 != 0 {
            for &entry in partitions.iter().flat_map(|placed| resolution.meanings(placed.number)) {
                numbers[entry as usize] = 0;
                if let Some(twin) = resolution.twin(entry) {
                    numbers[twin as usize] = 0;
                }
            }
        }

        // Until the locals have been counted, a global's number only says that it is taken.
        let (mut written, mut globals, mut foreign_twins) = (Vec::new(), Vec::new(), Vec::new());
        let mut section_symbols = vec![0; sections.joined.len()];
        let mut writes = Vec::with_capacity(partitions.len());
        for placed in partitions {
            let symbols = placed.merged.symbols.iter().zip(resolution.meanings(placed.number));
            let of_partition = symbols.map(|(symbol, &entry)| {
                let resolved = &resolution.symbols[entry as usize];
                if !is_defined_in(resolved, extent) {
                    if let Some(twin) = resolution.twin(entry).filter(|&twin| numbers[twin as usize] == 0)
                        && symbol.is_used_by_code
                    {
                        numbers[twin as usize] = 1;
                        foreign_twins.push(twin);
                    }
                    let is_wanted = if resolved.is_defined { symbol.is_used } else { symbol.needed && resolved.needed };
                    if !is_wanted || std::mem::replace(&mut numbers[entry as usize], 1) != 0 {
                        return false;
                    }
                } else if !std::ptr::eq(resolved.chosen, symbol) || !is_present(placed, symbol, resolved) {
                    return false;
                } else if resolved.is_local() && !resolved.is_promoted {
                    let next = written.len() as u32 + 1;
                    let number = match section_of(placed, symbol).filter(|_| symbol.kind == elf::STT_SECTION) {
                        Some((section, _)) => {
                            let shared = &mut section_symbols[section as usize];
                            *shared = if *shared == 0 { next } else { *shared };
                            *shared
                        }
                        None => next,
                    };
                    numbers[entry as usize] = number;
                    written.extend((number == next).then_some(entry));
                    return number == next;
                }
                globals.push(entry);
                true
            });
            writes.push(of_partition.collect());
        }
        let locals = written.len();
        for &entry in globals.iter().chain(&foreign_twins) {
            written.push(entry);
            numbers[entry as usize] = written.len() as u32;
        }
        Self { resolution, numbers, written, locals, writes, foreign_twins, extent }
    }

    pub fn number(&self, entry: u32) -> u32 {
        self.numbers[entry as usize]
    }

    /// For each symbol of a partition.
    pub fn referents(&self, placed: &Placed<'_>) -> impl Iterator<Item = Referent> {
        placed.merged.symbols.iter().zip(self.resolution.meanings(placed.number)).map(|(symbol, &entry)| {
            let start = if symbol.kind == elf::STT_SECTION { section_of(placed, symbol) } else { None };
            Referent {
                number: self.number(entry),
                number_in_code: self.number(self.resolution.twin(entry).unwrap_or(entry)),
                shift: start.map_or(0, |(_, offset)| offset),
            }
        })
    }

    pub fn entry(&self, sections: &Sections<'_>, entry: u32) -> Entry {
        let resolved = &self.resolution.symbols[entry as usize];
        let (symbol, is_here) = (resolved.chosen, is_defined_in(resolved, self.extent));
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
        let placed = &sections.partitions[resolved.partition as usize - self.extent.0];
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

fn is_defined_in(resolved: &Resolved<'_>, (first, last): (usize, usize)) -> bool {
    resolved.is_defined && (first..=last).contains(&(resolved.partition as usize))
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
