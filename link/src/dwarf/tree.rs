//! Debug entries in a form that can be rearranged: no offsets, and no tables of strings or addresses.

use std::ops::{Index, IndexMut};

use gimli::{DwAt, DwForm, DwTag};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub u32);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct FileId(pub u32);

/// Holds the entries of every unit that has been read. Those that a root leads to are written.
#[derive(Default)]
pub struct Tree {
    pub entries: Vec<Entry>,
    /// The types that expressions convert to. They have no parent until they are written.
    pub base_types: Vec<Id>,
    pub files: Vec<File>,
}

pub struct File {
    /// Where its unit was compiled.
    pub base: Box<[u8]>,
    /// May be relative to the base, or empty.
    pub directory: Box<[u8]>,
    pub name: Box<[u8]>,
    pub md5: Option<[u8; 16]>,
    pub source: Option<Box<[u8]>>,
}

#[derive(PartialEq)]
pub struct Entry {
    pub tag: DwTag,
    pub attributes: Vec<(DwAt, Value)>,
    pub children: Vec<Id>,
}

#[derive(PartialEq)]
pub enum Value {
    /// A number or a flag. The form says whether it has a sign.
    Constant(DwForm, u64),
    Block(Box<[u8]>),
    Text(Box<[u8]>),
    Reference(Id),
    /// Its index depends on the unit that it is written in.
    File(FileId),
    Address(Address),
    Expression(Expression),
    Ranges(Vec<Range>),
    Locations(Vec<(Range, Expression)>),
    /// A place in the unit's part of another debug section.
    Offset(gimli::SectionId, u32),
}

/// Relative to a symbol of the merged object.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Address {
    pub symbol: usize,
    pub offset: i64,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Range {
    pub start: Address,
    pub length: u64,
}

#[derive(PartialEq)]
pub struct Expression {
    pub bytes: Box<[u8]>,
    /// The operands that are only known once the object is laid out, by their place in the bytes.
    pub holes: Box<[(usize, Hole)]>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Hole {
    /// Eight bytes, with the kind of their relocation.
    Address(Address, u32),
    /// [`BASE_TYPE_WIDTH`] bytes of padded LEB128.
    BaseType(Id),
}

pub const BASE_TYPE_WIDTH: usize = 4;

impl Value {
    pub const PRESENT: Self = Self::Constant(gimli::DW_FORM_flag_present, 1);

    pub fn unsigned(number: u64) -> Self {
        let form = match number {
            ..0x100 => gimli::DW_FORM_data1,
            0x100..0x1_0000 => gimli::DW_FORM_data2,
            _ => gimli::DW_FORM_udata,
        };
        Self::Constant(form, number)
    }
}

impl Entry {
    pub fn get(&self, name: DwAt) -> Option<&Value> {
        self.attributes.iter().find(|(other, _)| *other == name).map(|(_, value)| value)
    }

    pub fn set(&mut self, name: DwAt, value: Value) {
        match self.attributes.iter_mut().find(|(other, _)| *other == name) {
            Some((_, old)) => *old = value,
            None => self.attributes.push((name, value)),
        }
    }

    pub fn remove(&mut self, names: &[DwAt]) {
        self.attributes.retain(|(name, _)| !names.contains(name));
    }

    pub fn name(&self) -> Option<&[u8]> {
        self.text(gimli::DW_AT_name)
    }

    pub fn text(&self, name: DwAt) -> Option<&[u8]> {
        if let Value::Text(text) = self.get(name)? { Some(text) } else { None }
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        if let Value::Constant(_, number) = self.get(name)? { Some(*number) } else { None }
    }

    pub fn reference(&self, name: DwAt) -> Option<Id> {
        if let Value::Reference(id) = self.get(name)? { Some(*id) } else { None }
    }

    pub fn references(&self) -> impl Iterator<Item = Id> {
        self.attributes.iter().filter_map(|(_, value)| if let Value::Reference(id) = value { Some(*id) } else { None })
    }

    pub fn is_local(&self) -> bool {
        matches!(self.tag, gimli::DW_TAG_variable | gimli::DW_TAG_formal_parameter | gimli::DW_TAG_label)
    }
}

impl Tree {
    pub fn add(&mut self, entry: Entry) -> Id {
        self.entries.push(entry);
        Id(self.entries.len() as u32 - 1)
    }

    /// Notes the parent of each entry below `root`, by index.
    pub fn note_parents(&self, root: Id, parents: &mut Vec<Option<Id>>) {
        parents.resize(self.entries.len(), None);
        let mut stack = vec![root];
        while let Some(parent) = stack.pop() {
            for &child in &self[parent].children {
                parents[child.index()] = Some(parent);
                stack.push(child);
            }
        }
    }
}

impl Id {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl FileId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

impl Index<Id> for Tree {
    type Output = Entry;

    fn index(&self, id: Id) -> &Entry {
        &self.entries[id.index()]
    }
}

impl IndexMut<Id> for Tree {
    fn index_mut(&mut self, id: Id) -> &mut Entry {
        &mut self.entries[id.index()]
    }
}

/// Whether its children are read and kept one by one. Any other entry comes with all of them or not at all.
pub fn is_open(tag: DwTag) -> bool {
    matches!(tag, gimli::DW_TAG_compile_unit | gimli::DW_TAG_namespace | gimli::DW_TAG_module)
}

/// Stand-ins and markers have numbers for names.
pub fn decimal<Number: std::str::FromStr>(text: &[u8]) -> Option<Number> {
    str::from_utf8(text).ok()?.parse().ok()
}
