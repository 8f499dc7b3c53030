//! A partition as it is kept between builds: a few flat tables that are ready to be copied into an object.

use object::Endianness;

use crate::model::{Expected, Reach};
use crate::strings::Sorted;

/// A partition whose pieces have been merged.
pub struct Merged {
    /// The file that goes with it under split DWARF.
    pub dwo: Option<Vec<u8>>,
    /// `None` if it has no piece.
    pub(crate) target: Option<Target>,
    pub(crate) has_plain_function: bool,
    /// Names and contents.
    pub(crate) bytes: Box<[u8]>,
    pub(crate) sections: Box<[Section]>,
    pub(crate) relocations: Box<[Relocation]>,
    pub(crate) symbols: Box<[Symbol]>,
    /// How many of the symbols are defined. They come first.
    pub(crate) definitions: usize,
    pub(crate) defined_globals: usize,
    /// The symbols in the order of an object's table, but for locals coming before globals there.
    pub(crate) symbol_order: Box<[u32]>,
    pub(crate) groups: Box<[Group]>,
    /// Each global that has a local twin, and the twin.
    pub(crate) twins: Box<[(u32, u32)]>,
    pub(crate) symbol_names: Box<[Sorted<Span, u32>]>,
    pub(crate) section_names: Box<[Sorted<Span, SectionName>]>,
}

impl Merged {
    /// How many bytes of memory it holds.
    pub fn footprint(&self) -> usize {
        let Self {
            bytes,
            sections,
            relocations,
            symbols,
            symbol_order,
            groups,
            twins,
            symbol_names,
            section_names,
            ..
        } = self;
        size_of::<Self>()
            + self.dwo.as_ref().map_or(0, Vec::len)
            + size_of_val(&**bytes)
            + size_of_val(&**sections)
            + size_of_val(&**relocations)
            + size_of_val(&**symbols)
            + size_of_val(&**symbol_order)
            + size_of_val(&**groups)
            + size_of_val(&**twins)
            + size_of_val(&**symbol_names)
            + size_of_val(&**section_names)
    }

    pub(crate) fn bytes(&self, span: Span) -> &[u8] {
        span.of(&self.bytes)
    }
}

#[derive(Clone, Copy)]
pub struct Target {
    pub endian: Endianness,
    pub machine: u16,
    pub flags: u32,
    pub os_abi: u8,
}

/// A part of one of the tables.
#[derive(Clone, Copy, Default)]
pub struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    pub fn of<T>(self, table: &[T]) -> &[T] {
        &table[self.start as usize..self.end as usize]
    }
}

/// A name's hash, in half the bits.
#[derive(Clone, Copy)]
pub struct NameHash(pub u32);

impl NameHash {
    /// A hash table wants both its highest bits and its lowest.
    pub fn widened(self) -> u64 {
        u64::from(self.0).wrapping_mul(0x9e37_79b9_7f4a_7c15)
    }
}

pub struct Section {
    pub name: Span,
    pub hash: NameHash,
    pub kind: u32,
    pub flags: u64,
    pub entry_size: u64,
    pub align: u64,
    pub size: u64,
    /// Empty for a section that takes no room in the file.
    pub data: Span,
    pub relocations: Span,
    pub group: Option<u32>,
    /// The section that this one is ordered and discarded with. It is an earlier one.
    pub link: Option<u32>,
    pub joining: Joining,
    /// The group that takes this section along if it turns out to be a repetition.
    pub repeats_with: Option<u32>,
    /// Whether it has a relocation against a local symbol in such a section.
    pub refers_to_repeatable: bool,
}

/// What becomes of a section if an earlier partition has one like it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Joining {
    Appended,
    Apart,
    /// Appended without padding, which would end the table.
    Frames,
    /// Appended unless the same bytes are there already.
    Once,
    /// Says whether the stack must be executable.
    StackNote,
    /// Says what all the code of an object has in common.
    Properties,
    /// The same in AArch64's own form.
    Attributes,
}

#[derive(Clone, Copy)]
pub struct Relocation {
    pub offset: u64,
    pub addend: i64,
    pub kind: u32,
    pub symbol: u32,
}

pub struct Symbol {
    pub name: Span,
    pub reach: Reach,
    pub place: Place,
    pub value: u64,
    pub size: u64,
    pub binding: u8,
    pub kind: u8,
    pub other: u8,
    pub expected: Expected,
    pub is_localized: bool,
    pub address_significant: bool,
    /// Whether it goes into the table even while undefined.
    pub needed: bool,
    /// Whether a relocation names it. One in debug info does not make it needed.
    pub is_used: bool,
    pub is_used_by_code: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Place {
    Undefined,
    Section(u32),
    /// `SHN_ABS` or `SHN_COMMON`.
    Special(u16),
    Group(u32),
}

pub struct Group {
    pub name: Span,
    pub hash: NameHash,
    pub flags: u32,
    pub signature: u32,
    pub is_own: bool,
    /// Every partition that needs it has it all, as with a thunk. Other groups get members from each.
    pub is_repeatable: bool,
}

#[derive(Clone, Copy)]
pub enum SectionName {
    Of(u32),
    OfRelocations(u32),
    Table(Table),
}

/// The sections that are made anew for each object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Table {
    Group,
    SignificantAddresses,
    Symbols,
    SectionIndices,
    Strings,
    SectionNames,
}

impl Table {
    pub const ALL: [Self; 6] = [
        Self::Group,
        Self::SignificantAddresses,
        Self::Symbols,
        Self::SectionIndices,
        Self::Strings,
        Self::SectionNames,
    ];

    pub fn name(self) -> &'static [u8] {
        match self {
            Self::Group => b".group",
            Self::SignificantAddresses => b".llvm_addrsig",
            Self::Symbols => b".symtab",
            Self::SectionIndices => b".symtab_shndx",
            Self::Strings => b".strtab",
            Self::SectionNames => b".shstrtab",
        }
    }
}
