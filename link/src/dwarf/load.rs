//! Gets the debug sections out of a relocatable object, in a state in which gimli can read them.
//!
//! Relocations are applied with made-up addresses: the high half of one says which symbol it is relative to.

use std::borrow::Cow;

use gimli::{AttributeValue, EndianSlice, LittleEndian, SectionId, UnitOffset};
use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, Rela, SectionHeader, Sym};
use object::{LittleEndian as Endian, SectionIndex, SymbolIndex};

use super::error::{Result, unexpected};
use super::tree::{Address, Range};

pub type Reader<'a> = EndianSlice<'a, LittleEndian>;
pub type Unit<'a> = gimli::UnitRef<'a, Reader<'a>>;

/// `.debug_frame` is not among them: it describes code alone, so it is joined as `.eh_frame` is.
pub const SECTIONS: [SectionId; 11] = [
    SectionId::DebugAbbrev,
    SectionId::DebugInfo,
    SectionId::DebugStrOffsets,
    SectionId::DebugStr,
    SectionId::DebugAddr,
    SectionId::DebugLoc,
    SectionId::DebugLocLists,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
];

fn identify(name: &[u8]) -> Option<SectionId> {
    SECTIONS.into_iter().find(|id| id.name().as_bytes() == name)
}

pub fn is_rewritten(name: &[u8]) -> bool {
    name.starts_with(b".debug_") && identify(name).is_some()
}

#[derive(Default)]
pub struct Loaded<'a> {
    sections: Vec<(SectionId, Cow<'a, [u8]>)>,
    /// By the high half of a made-up address, less one: its base and the kind of relocation that it came from.
    bases: Vec<(Option<Address>, u32)>,
}

impl<'a> Loaded<'a> {
    /// `resolve` is given the index and the name of a symbol of this object.
    pub fn new(data: &'a [u8], resolve: impl Fn(usize, &[u8]) -> Option<Address>) -> Result<Self> {
        let header = FileHeader64::<Endian>::parse(data)?;
        let table = header.sections(Endian, data)?;
        let symbols = table.symbols(Endian, data, elf::SHT_SYMTAB)?;
        let id_of = |index| -> Result<_> { Ok(identify(table.section_name(Endian, table.section(index)?)?)) };
        let mut loaded = Self::default();
        for (index, section) in table.enumerate() {
            if let Some(id) = id_of(index).ok().flatten() {
                loaded.sections.push((id, section.data(Endian, data)?.into()));
            }
        }

        let mut numbers = rustc_hash::FxHashMap::default();
        for section in table.iter() {
            let Some((entries, _)) = section.rela(Endian, data)? else { continue };
            let id = id_of(SectionIndex(section.sh_info(Endian) as usize))?;
            let Some((_, bytes)) = loaded.sections.iter_mut().find(|(other, _)| Some(*other) == id) else { continue };
            for entry in entries {
                let (index, kind) = (SymbolIndex(entry.r_sym(Endian, false) as usize), entry.r_type(Endian, false));
                let (symbol, place) = (symbols.symbol(index)?, entry.r_offset(Endian) as usize);
                let addend = entry.r_addend(Endian) as u64;
                let (value, width) = if kind == Kinds::of(header.e_machine(Endian)).offset {
                    (symbol.st_value(Endian).wrapping_add(addend), 4)
                } else {
                    let name = symbols.symbol_name(Endian, symbol)?;
                    let number = *numbers.entry((index, kind)).or_insert_with(|| {
                        loaded.bases.push((resolve(index.0, name), kind));
                        loaded.bases.len() as u64
                    });
                    let offset = u32::try_from(addend).map_err(|_| unexpected("an address far from its symbol"))?;
                    (number << 32 | u64::from(offset), 8)
                };
                let target = bytes.to_mut().get_mut(place..place + width);
                target.ok_or_else(|| unexpected("a stray relocation"))?.copy_from_slice(&value.to_le_bytes()[..width]);
            }
        }
        Ok(loaded)
    }

    fn section(&self, id: SectionId) -> &[u8] {
        self.sections.iter().find(|(other, _)| *other == id).map_or(&[], |(_, bytes)| bytes)
    }

    pub fn dwarf(&self) -> gimli::Dwarf<Reader<'_>> {
        let Ok(dwarf) =
            gimli::Dwarf::load(|id| Ok::<_, std::convert::Infallible>(Reader::new(self.section(id), LittleEndian)));
        dwarf
    }

    pub fn has_every_address(&self) -> bool {
        self.bases.iter().all(|(base, _)| base.is_some())
    }

    /// What a made-up address means, and its kind of relocation. `None` if the merged object lacks its symbol.
    pub fn relocated(&self, made_up: u64) -> Option<(Address, u32)> {
        let (base, kind) = *self.bases.get(((made_up >> 32) as usize).checked_sub(1)?)?;
        base.map(|base| (Address { offset: base.offset + i64::from(made_up as u32), ..base }, kind))
    }

    pub fn address(&self, made_up: u64) -> Option<Address> {
        self.relocated(made_up).map(|(address, _)| address)
    }

    /// `None` also for an empty range, which in DWARF 4 could be taken for the end of its list.
    pub fn range(&self, range: gimli::Range) -> Option<Range> {
        let length = range.end.checked_sub(range.begin).filter(|&length| length > 0)?;
        Some(Range { start: self.address(range.begin)?, length })
    }
}

pub fn section_offset(unit: Unit<'_>, offset: UnitOffset) -> u32 {
    offset.to_unit_section_offset(&unit.header).0 as u32
}

/// The offset in the section of the entry that a value refers to, in its own unit or another.
pub fn reference(unit: Unit<'_>, value: AttributeValue<Reader<'_>>) -> Option<u32> {
    match value {
        AttributeValue::UnitRef(offset) => Some(section_offset(unit, offset)),
        AttributeValue::DebugInfoRef(offset) => Some(offset.0 as u32),
        _ => None,
    }
}

/// The kinds of relocation that debug sections need.
#[derive(Clone, Copy)]
pub struct Kinds {
    pub offset: u32,
    pub address: u32,
}

impl Kinds {
    pub fn of(machine: u16) -> Self {
        match machine {
            elf::EM_AARCH64 => Self { offset: elf::R_AARCH64_ABS32, address: elf::R_AARCH64_ABS64 },
            _ => Self { offset: elf::R_X86_64_32, address: elf::R_X86_64_64 },
        }
    }
}
