//! A debug section while it is being written.

use gimli::SectionId;
use gimli::leb128::write::Leb128;
use object::elf;

use super::error::{Result, unexpected};
use super::load::{Kinds, SECTIONS};
use super::tree::{Address, BASE_TYPE_WIDTH, Expression, Hole};
use crate::model::{Identity, Object, Place, Relocation, Section, Symbol};

#[derive(Clone, Copy)]
enum Target {
    Offset(SectionId, u32),
    Address(Address),
    /// With the kind of relocation that LLVM chose.
    Operand(Address, u32),
}

#[derive(Default)]
pub struct Buffer {
    pub bytes: Vec<u8>,
    relocations: Vec<(usize, Target)>,
}

impl Buffer {
    pub fn put(&mut self, bytes: &[u8]) {
        self.bytes.extend_from_slice(bytes);
    }

    pub fn byte(&mut self, byte: u8) {
        self.bytes.push(byte);
    }

    pub fn text(&mut self, text: &[u8]) {
        self.put(text);
        self.byte(0);
    }

    pub fn fixed(&mut self, number: u64, width: usize) {
        self.put(&number.to_le_bytes()[..width]);
    }

    pub fn unsigned(&mut self, number: u64) {
        self.put(Leb128::unsigned(number).bytes());
    }

    pub fn signed(&mut self, number: i64) {
        self.put(Leb128::signed(number).bytes());
    }

    pub fn address(&mut self, address: Address) {
        self.relocations.push((self.bytes.len(), Target::Address(address)));
        self.fixed(0, 8);
    }

    /// With the kind of relocation that LLVM chose.
    pub fn operand(&mut self, address: Address, kind: u32) {
        self.relocations.push((self.bytes.len(), Target::Operand(address, kind)));
        self.fixed(0, 8);
    }

    pub fn offset(&mut self, section: SectionId, offset: u32) {
        self.fixed(0, 4);
        self.point(self.bytes.len() - 4, section, offset);
    }

    /// Makes four bytes that are written already an offset into another section.
    pub fn point(&mut self, place: usize, section: SectionId, offset: u32) {
        self.relocations.push((place, Target::Offset(section, offset)));
        self.patch(place, 0);
    }

    pub fn patch(&mut self, place: usize, number: u32) {
        self.bytes[place..place + 4].copy_from_slice(&number.to_le_bytes());
    }

    /// Writes an expression without its length. `offsets` says where each entry is in its unit.
    pub fn expression(&mut self, expression: &Expression, offsets: &[u32]) {
        let start = self.bytes.len();
        self.put(&expression.bytes);
        for &(place, hole) in &expression.holes {
            match hole {
                Hole::Address(address, kind) => self.relocations.push((start + place, Target::Operand(address, kind))),
                Hole::BaseType(id) => {
                    pad_number(&mut self.bytes[start + place..][..BASE_TYPE_WIDTH], offsets[id.index()].into())
                }
            }
        }
    }

    pub fn append(&mut self, other: &Self) {
        let start = self.bytes.len();
        self.put(&other.bytes);
        self.relocations.extend(other.relocations.iter().map(|&(place, target)| (start + place, target)));
    }

    /// Starts a section that opens with its own length, which [`Self::closed`] fills in, and its version.
    pub fn opened(version: u16) -> Self {
        let mut buffer = Self::default();
        buffer.fixed(0, 4);
        buffer.fixed(version.into(), 2);
        buffer
    }

    pub fn closed(mut self) -> Self {
        self.patch(0, (self.bytes.len() - 4) as u32);
        self
    }
}

/// Fills `field` with a number in LEB128.
pub fn pad_number(field: &mut [u8], number: u64) {
    let width = field.len();
    for (index, byte) in field.iter_mut().enumerate() {
        *byte = (number >> (7 * index)) as u8 & 0x7f | u8::from(index + 1 < width) << 7;
    }
}

fn section(id: SectionId, name: &str, flags: u32, bytes: Vec<u8>) -> Section {
    let has_strings = matches!(id, SectionId::DebugStr | SectionId::DebugLineStr);
    let flags = if has_strings { flags | elf::SHF_MERGE | elf::SHF_STRINGS } else { flags };
    Section::new(Identity { entry_size: has_strings.into(), ..Identity::plain(name.as_bytes(), flags) }, bytes)
}

/// Those of the sections that are not empty. No linker moves them, so their offsets are final.
pub fn dwo_sections(sections: Vec<(SectionId, Buffer)>) -> Result<Vec<Section>> {
    let finish = |(id, mut buffer): (SectionId, Buffer)| {
        for (place, target) in std::mem::take(&mut buffer.relocations) {
            let Target::Offset(_, offset) = target else { return Err(unexpected("an address in a split unit")) };
            buffer.patch(place, offset);
        }
        Ok(section(id, id.dwo_name().ok_or_else(|| unexpected(id.name()))?, elf::SHF_EXCLUDE, buffer.bytes))
    };
    sections.into_iter().filter(|(_, buffer)| !buffer.bytes.is_empty()).map(finish).collect()
}

/// Adds those of the sections that are not empty to the object.
pub fn add_sections(object: &mut Object, mut sections: Vec<(SectionId, Buffer)>) {
    sections.retain(|(_, buffer)| !buffer.bytes.is_empty());
    sections.sort_by_key(|(id, _)| SECTIONS.iter().position(|other| other == id));
    let (kinds, first_symbol) = (Kinds::of(object.machine), object.symbols.len());
    let ids: Vec<SectionId> = sections.iter().map(|(id, _)| *id).collect();
    let symbol_of = |id| first_symbol + ids.iter().take_while(|&&other| other != id).count();
    for (id, Buffer { bytes, relocations }) in sections {
        let relocations = relocations.into_iter().map(|(place, target)| {
            let (kind, symbol, addend) = match target {
                Target::Offset(section, offset) => (kinds.offset, symbol_of(section), offset.into()),
                Target::Address(address) => (kinds.address, address.symbol, address.offset),
                Target::Operand(address, kind) => (kind, address.symbol, address.offset),
            };
            Relocation { offset: place as u64, kind, symbol, addend }
        });
        let place = Place::Section(object.sections.len());
        object.symbols.push(Symbol { kind: elf::STT_SECTION, place, ..Symbol::default() });
        let (relocations, symbol) = (relocations.collect(), Some(symbol_of(id)));
        object.sections.push(Section { relocations, symbol, ..section(id, id.name(), 0, bytes) });
    }
}
