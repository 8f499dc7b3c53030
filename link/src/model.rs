//! The object while it is being put together. Sections, symbols and groups refer to each other by index.

use object::Endianness;

#[derive(Default)]
pub struct Object {
    pub endian: Endianness,
    pub machine: u16,
    pub flags: u32,
    pub os_abi: u8,
    pub sections: Vec<Section>,
    pub symbols: Vec<Symbol>,
    pub groups: Vec<Group>,
}

/// Sections of two pieces become one if they agree in all of this.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Identity {
    pub name: Vec<u8>,
    pub kind: u32,
    pub flags: u64,
    pub entry_size: u64,
    pub group: Option<usize>,
    /// The section that this one is ordered and discarded with.
    pub link: Option<usize>,
    /// Tells apart the sections that must not become one.
    pub unique: Option<usize>,
}

pub struct Section {
    pub identity: Identity,
    pub align: u64,
    /// Empty for a section that takes no room in the file.
    pub data: Vec<u8>,
    pub size: u64,
    pub relocations: Vec<Relocation>,
    /// Its section symbol, once a relocation needs one.
    pub symbol: Option<usize>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Relocation {
    pub offset: u64,
    pub kind: u32,
    pub symbol: usize,
    pub addend: i64,
}

#[derive(Clone, Default)]
pub struct Symbol {
    pub name: Vec<u8>,
    pub binding: u8,
    pub kind: u8,
    pub other: u8,
    pub place: Place,
    pub value: u64,
    pub size: u64,
    /// Whether it goes into the table even while undefined.
    pub needed: bool,
    pub address_significant: bool,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Place {
    #[default]
    Undefined,
    Section(usize),
    /// `SHN_ABS` or `SHN_COMMON`.
    Special(u16),
    /// A signature that is no symbol of its own is defined in its group's section.
    Group(usize),
}

pub struct Group {
    pub name: Vec<u8>,
    pub flags: u32,
    pub signature: usize,
}
