//! A partition while its pieces are being merged. Sections, symbols and groups refer to each other by index.

use object::{Endianness, elf};
use optd_jobs::Digest;

#[derive(Default)]
pub struct Object {
    pub endian: Endianness,
    pub machine: u16,
    pub flags: u32,
    pub os_abi: u8,
    pub sections: Vec<Section>,
    pub symbols: Vec<Symbol>,
    pub groups: Vec<Group>,
    /// Whether there is a function that does not split its stack.
    pub has_plain_function: bool,
}

impl Object {
    pub fn add_symbol(&mut self, symbol: Symbol) -> usize {
        self.symbols.push(symbol);
        self.symbols.len() - 1
    }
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

impl Identity {
    /// That of a section which the linker makes by itself.
    pub fn plain(name: &[u8], flags: u32) -> Self {
        let (name, kind, flags) = (name.into(), elf::SHT_PROGBITS, flags.into());
        Self { name, kind, flags, entry_size: 0, group: None, link: None, unique: None }
    }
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

impl Section {
    pub fn new(identity: Identity, data: Vec<u8>) -> Self {
        Self { identity, align: 1, size: data.len() as u64, data, relocations: Vec::new(), symbol: None }
    }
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
    pub reach: Reach,
    /// A global of the inputs that is written as a local.
    pub is_localized: bool,
    pub expected: Expected,
    /// The local symbol that code refers to in its place.
    pub twin: Option<usize>,
}

/// How other partitions know a symbol.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Reach {
    #[default]
    Private,
    /// By its id.
    Static(u32),
    /// By the id of the static that code generation has named it after, and by which of the prefixes it has.
    Companion(u32, u8),
    Name(NameDigest),
    /// A local symbol of top-level assembly. By its name, since that is all that IR can declare.
    Label,
    /// Only as the twin of a global. It is written if code refers to it.
    Twin,
}

impl Reach {
    pub fn is_by_name(self) -> bool {
        matches!(self, Self::Name(_))
    }
}

/// Stands for a global's name. Comparing the names themselves would miss the processor's cache at every reference.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct NameDigest([u8; 16]);

impl NameDigest {
    pub fn of(name: &[u8]) -> Self {
        let Digest([start @ .., _, _, _, _]) = Digest::of_bytes(name);
        Self(start)
    }

    pub fn abbreviated(self) -> u64 {
        u128::from_le_bytes(self.0) as u64
    }
}

/// What a partition takes a symbol for that it does not define.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Expected {
    #[default]
    Anything,
    /// It is not in the plan, and the partition has a local symbol of the same name that may be meant.
    Shadowed,
    /// A global of the plan's, which may be outside the program.
    Declared,
    /// The object must not leave it undefined.
    Defined,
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
    /// Whether the plan has it. Any other comes from code generation or from assembly.
    pub is_own: bool,
}
