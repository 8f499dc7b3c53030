//! The tables that entries point into: strings, addresses, and lists of ranges and locations.
//!
//! The strings themselves are shared. Each unit has its own part of the rest, or binutils could not read them.

use gimli::SectionId;
use rustc_hash::FxHashMap;

use super::buffer::Buffer;
use super::tree::{Address, Expression, Range};

/// Where DWARF 5's tables start, after their headers.
pub const TABLE_START: u32 = 8;
pub const LISTS_START: u32 = 12;

/// Where a list has been put. DWARF 4 refers to it by offset, and DWARF 5 by index.
#[derive(Clone, Copy)]
pub struct Slot {
    pub offset: u32,
    pub index: u32,
}

#[derive(Default)]
pub struct Strings<'a> {
    known: FxHashMap<&'a [u8], u32>,
    bytes: Buffer,
}

impl<'a> Strings<'a> {
    /// Returns its offset.
    pub fn add(&mut self, text: &'a [u8]) -> u32 {
        *self.known.entry(text).or_insert_with(|| {
            let offset = self.bytes.bytes.len() as u32;
            self.bytes.text(text);
            offset
        })
    }

    pub fn bytes(&self) -> &[u8] {
        &self.bytes.bytes
    }

    pub fn finish(self) -> Buffer {
        self.bytes
    }
}

/// DWARF 5 only.
#[derive(Default)]
pub struct StringOffsets {
    known: FxHashMap<u32, u64>,
    table: Buffer,
}

impl StringOffsets {
    pub fn add(&mut self, offset: u32) -> u64 {
        let next = self.known.len() as u64;
        *self.known.entry(offset).or_insert_with(|| {
            self.table.offset(SectionId::DebugStr, offset);
            next
        })
    }

    pub fn finish(self) -> (SectionId, Buffer) {
        if self.known.is_empty() {
            return (SectionId::DebugStrOffsets, self.table);
        }
        let mut section = Buffer::opened(5);
        section.fixed(0, 2);
        section.append(&self.table);
        (SectionId::DebugStrOffsets, section.closed())
    }
}

/// DWARF 5 only.
#[derive(Default)]
pub struct Addresses {
    /// With the kind of relocation, for an operand.
    known: FxHashMap<(Address, Option<u32>), u64>,
    table: Buffer,
}

impl Addresses {
    pub fn add(&mut self, address: Address) -> u64 {
        let next = self.known.len() as u64;
        *self.known.entry((address, None)).or_insert_with(|| {
            self.table.address(address);
            next
        })
    }

    pub fn add_operand(&mut self, address: Address, kind: u32) -> u64 {
        let next = self.known.len() as u64;
        *self.known.entry((address, Some(kind))).or_insert_with(|| {
            self.table.operand(address, kind);
            next
        })
    }

    pub fn is_empty(&self) -> bool {
        self.known.is_empty()
    }

    pub fn finish(self) -> (SectionId, Buffer) {
        if self.known.is_empty() {
            return (SectionId::DebugAddr, self.table);
        }
        let mut section = opened_with_address_size();
        section.append(&self.table);
        (SectionId::DebugAddr, section.closed())
    }
}

fn opened_with_address_size() -> Buffer {
    let mut section = Buffer::opened(5);
    section.put(&[8, 0]);
    section
}

/// Lists of ranges, or of locations. They differ only in whether a range has an expression.
pub struct Lists {
    pub section: SectionId,
    /// The unit's own base address, if it has one.
    base: Option<Address>,
    lists: Buffer,
    starts: Vec<u32>,
}

impl Lists {
    pub fn new(section: SectionId, base: Option<Address>) -> Self {
        Self { section, base, lists: Buffer::default(), starts: Vec::new() }
    }

    fn is_indexed(&self) -> bool {
        matches!(self.section, SectionId::DebugRngLists | SectionId::DebugLocLists)
    }

    pub fn add<'e>(
        &mut self,
        items: impl Iterator<Item = (Range, Option<&'e Expression>)>,
        addresses: &mut Addresses,
        offsets: &[u32],
    ) -> Slot {
        let slot = Slot { offset: self.lists.bytes.len() as u32, index: self.starts.len() as u32 };
        self.starts.push(slot.offset);
        let mut base = self.base;
        for (range, expression) in items {
            if self.is_indexed() {
                self.indexed_range(range, &mut base, addresses);
            } else {
                self.plain_range(range, &mut base);
            }
            if let Some(expression) = expression {
                let length = expression.bytes.len() as u64;
                if self.is_indexed() {
                    self.lists.unsigned(length)
                } else {
                    self.lists.fixed(length, 2)
                }
                self.lists.expression(expression, offsets);
            }
        }
        self.lists.put(if self.is_indexed() { &[0] } else { &[0; 16] });
        slot
    }

    /// Both kinds of list give these entries the same codes.
    fn indexed_range(&mut self, Range { start, length }: Range, base: &mut Option<Address>, addresses: &mut Addresses) {
        let base = match *base {
            Some(base) if base.symbol == start.symbol && base.offset <= start.offset => base,
            _ => {
                let section = *base.insert(Address { offset: 0, ..start });
                self.lists.byte(gimli::DW_RLE_base_addressx.0);
                self.lists.unsigned(addresses.add(section));
                section
            }
        };
        let offset = start.offset.abs_diff(base.offset);
        self.lists.byte(gimli::DW_RLE_offset_pair.0);
        self.lists.unsigned(offset);
        self.lists.unsigned(offset + length);
    }

    /// As LLVM has it, a list of locations names a base: GNU ld puts zeros for discarded code, and two would end the
    /// list early. A list of ranges does not, or discarded code would claim the lowest addresses.
    fn plain_range(&mut self, Range { start, length }: Range, base: &mut Option<Address>) {
        if self.section == SectionId::DebugLoc && base.is_none_or(|base| base.symbol != start.symbol) {
            self.lists.fixed(u64::MAX, 8);
            self.lists.address(*base.insert(Address { offset: 0, ..start }));
        }
        for offset in [start.offset, start.offset + length as i64] {
            match *base {
                Some(base) => self.lists.fixed(offset.abs_diff(base.offset), 8),
                None => self.lists.address(Address { offset, ..start }),
            }
        }
    }

    pub fn finish(self) -> (SectionId, Buffer) {
        if !self.is_indexed() || self.starts.is_empty() {
            return (self.section, self.lists);
        }
        let mut section = opened_with_address_size();
        let count = self.starts.len() as u64;
        section.fixed(count, 4);
        for &start in &self.starts {
            section.fixed(4 * count + u64::from(start), 4);
        }
        section.append(&self.lists);
        (self.section, section.closed())
    }
}
