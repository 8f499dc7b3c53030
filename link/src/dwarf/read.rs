//! Reads entries and files into the [`Tree`].

use gimli::leb128::write::Leb128;
use gimli::{AttributeValue as Raw, Operation, UnitOffset};

use super::error::{Result, unexpected};
use super::load::{Loaded, Reader, Unit, reference, section_offset};
use super::tree::{BASE_TYPE_WIDTH, Entry, Expression, File, Hole, Id, Tree, Value};
use crate::holes::marked;

/// What walks the tree later does so by recursion.
const MAX_DEPTH: usize = 1000;

/// Reads entries of one object. Until it has finished, their references hold offsets in the section.
pub struct EntryReader<'a> {
    loaded: &'a Loaded<'a>,
    /// The values of the piece's holes.
    values: &'a [u32],
    read: Vec<(u32, Id)>,
}

/// The entries that have been read, by their offsets in the section.
pub struct Offsets(Vec<(u32, Id)>);

impl Offsets {
    pub fn entry(&self, offset: u32) -> Option<Id> {
        self.0.binary_search_by_key(&offset, |&(offset, _)| offset).ok().map(|index| self.0[index].1)
    }
}

impl<'a> EntryReader<'a> {
    pub fn new(loaded: &'a Loaded<'a>, values: &'a [u32]) -> Self {
        Self { loaded, values, read: Vec::new() }
    }

    /// An attribute is left out if it needs an address that the merged object lacks.
    pub fn read(&mut self, tree: &mut Tree, unit: Unit<'a>, start: UnitOffset, with_children: bool) -> Result<Id> {
        let mut values = ValueReader { tree, loaded: self.loaded, values: self.values, unit };
        let mut entries = unit.unit.entries_raw(Some(start))?;
        let mut ancestors: Vec<Id> = Vec::new();
        loop {
            let offset = section_offset(unit, entries.next_offset());
            let Some(abbreviation) = entries.read_abbreviation()? else {
                let closed = ancestors.pop().ok_or_else(|| unexpected("an empty unit"))?;
                if ancestors.is_empty() {
                    return Ok(closed);
                }
                continue;
            };
            let mut attributes = Vec::with_capacity(abbreviation.attributes().len());
            for &specification in abbreviation.attributes() {
                let attribute = entries.read_attribute(specification)?;
                attributes.extend(values.value(&attribute)?.map(|value| (attribute.name(), value)));
            }
            let id = values.tree.add(Entry { tag: abbreviation.tag(), attributes, children: Vec::new() });
            self.read.push((offset, id));
            if let Some(&parent) = ancestors.last() {
                values.tree[parent].children.push(id);
            }
            ancestors.extend((with_children && abbreviation.has_children()).then_some(id));
            match ancestors.len() {
                0 => return Ok(id),
                MAX_DEPTH => return Err(unexpected("scopes nested too deeply")),
                _ => {}
            }
        }
    }

    pub fn finish(mut self, tree: &mut Tree) -> Result<Offsets> {
        self.read.sort_unstable();
        let offsets = Offsets(self.read);
        for &(_, id) in &offsets.0 {
            for (_, value) in &mut tree[id].attributes {
                if let Value::Reference(target) = value {
                    *target = offsets.entry(target.0).ok_or_else(|| unexpected("a reference to no entry"))?;
                }
            }
        }
        Ok(offsets)
    }
}

/// In every version, file 0 is the unit's own.
pub fn file(unit: Unit<'_>, index: u64) -> Result<File> {
    let header = unit.line_program.as_ref().ok_or_else(|| unexpected("no line table"))?.header();
    let file = header.file(index).ok_or_else(|| unexpected("a file that its line table lacks"))?;
    let text = |value| unit.attr_string(value).map(|text| Box::from(text.slice()));
    let directory = file.directory(header).filter(|_| file.directory_index() != 0);
    Ok(File {
        base: unit.comp_dir.map(|base| base.slice().into()).unwrap_or_default(),
        directory: directory.map(text).transpose()?.unwrap_or_default(),
        name: text(file.path_name())?,
        md5: header.file_has_md5().then(|| *file.md5()),
        source: file.source().map(text).transpose()?,
    })
}

struct ValueReader<'t, 'a> {
    tree: &'t mut Tree,
    loaded: &'a Loaded<'a>,
    values: &'a [u32],
    unit: Unit<'a>,
}

impl<'a> ValueReader<'_, 'a> {
    fn value(&mut self, attribute: &gimli::Attribute<Reader<'a>>) -> Result<Option<Value>> {
        let form = attribute.form();
        let filled = |number: u64| marked(number, self.values).unwrap_or(number);
        let constant = |number: u64| Some(Value::Constant(form, filled(number)));
        Ok(match attribute.raw_value() {
            Raw::Data1(number) => constant(number.into()),
            Raw::Data2(number) => constant(number.into()),
            Raw::Data4(number) => constant(number.into()),
            Raw::Data8(number) | Raw::Udata(number) => constant(number),
            Raw::Flag(flag) => constant(flag.into()),
            Raw::Sdata(number @ 0..) if form == gimli::DW_FORM_implicit_const => Some(Value::unsigned(number as u64)),
            Raw::Sdata(number) => Some(Value::Constant(gimli::DW_FORM_sdata, filled(number as u64))),
            Raw::Block(bytes) => Some(Value::Block(bytes.slice().into())),
            Raw::Data16(number) => Some(Value::Block(number.to_le_bytes().into())),
            target @ (Raw::UnitRef(_) | Raw::DebugInfoRef(_)) => {
                reference(self.unit, target).map(|offset| Value::Reference(Id(offset)))
            }
            Raw::Exprloc(expression) => self.expression(expression.0)?.map(Value::Expression),
            text @ (Raw::String(_) | Raw::DebugStrRef(_) | Raw::DebugStrOffsetsIndex(_)) => {
                Some(Value::Text(self.unit.attr_string(text)?.slice().into()))
            }
            address @ (Raw::Addr(_) | Raw::DebugAddrIndex(_)) => {
                self.unit.attr_address(address)?.and_then(|address| self.loaded.address(address)).map(Value::Address)
            }
            _ => self.list(attribute)?,
        })
    }

    fn list(&mut self, attribute: &gimli::Attribute<Reader<'a>>) -> Result<Option<Value>> {
        let value = attribute.value();
        if let Some(mut ranges) = self.unit.attr_ranges(value)? {
            let mut all = Vec::new();
            while let Some(range) = ranges.next()? {
                all.extend(self.loaded.range(range));
            }
            return Ok(Some(Value::Ranges(all)));
        }
        if let Some(mut locations) = self.unit.attr_locations(value)? {
            let mut all = Vec::new();
            while let Some(location) = locations.next()? {
                all.extend(self.loaded.range(location.range).zip(self.expression(location.data.0)?));
            }
            return Ok(Some(Value::Locations(all)));
        }
        match value {
            // The writer has tables of its own.
            Raw::DebugLineRef(_)
            | Raw::DebugAddrBase(_)
            | Raw::DebugStrOffsetsBase(_)
            | Raw::DebugLocListsBase(_)
            | Raw::DebugRngListsBase(_) => Ok(None),
            _ => Err(unexpected(format!("{} in {}", attribute.name(), attribute.form()))),
        }
    }

    fn expression(&mut self, mut rest: Reader<'a>) -> Result<Option<Expression>> {
        let (mut bytes, mut holes) = (Vec::with_capacity(rest.len()), Vec::new());
        let (length, mut branches) = (rest.len(), false);
        while !rest.is_empty() {
            let before = rest.slice();
            let operation = Operation::parse(&mut rest, self.unit.encoding())?;
            let raw = &before[..before.len() - rest.len()];
            let is_thread_local = matches!(
                rest.first().copied().map(gimli::DwOp),
                Some(gimli::DW_OP_GNU_push_tls_address | gimli::DW_OP_form_tls_address)
            );
            if let Some(filled) = self.filled(&operation) {
                bytes.extend(filled);
                continue;
            }
            let (opcode, made_up) = match operation {
                Operation::Address { address } => (gimli::DW_OP_addr, address),
                Operation::AddressIndex { index } => (gimli::DW_OP_addr, self.unit.address(index)?),
                Operation::UnsignedConstant { value } if is_thread_local => (gimli::DW_OP_const8u, value),
                Operation::Convert { base_type } if base_type.0 != 0 => {
                    holes.push((bytes.len() + 1, Hole::BaseType(self.base_type(base_type)?)));
                    bytes.push(raw[0]);
                    bytes.extend([0; BASE_TYPE_WIDTH]);
                    continue;
                }
                _ if refers_elsewhere(&operation) => return Err(unexpected(gimli::DwOp(raw[0]))),
                _ => {
                    branches |= matches!(operation, Operation::Bra { .. } | Operation::Skip { .. });
                    bytes.extend(raw);
                    continue;
                }
            };
            let Some((address, kind)) = self.loaded.relocated(made_up) else { return Ok(None) };
            holes.push((bytes.len() + 1, Hole::Address(address, kind)));
            bytes.push(opcode.0);
            bytes.extend([0; 8]);
        }
        if branches && bytes.len() != length {
            return Err(unexpected("a branch across an operand that changes size"));
        }
        Ok(Some(Expression { bytes: bytes.into(), holes: holes.into() }))
    }

    /// What LLVM would have written for a hole's value, if the operation pushes its mark.
    fn filled(&self, operation: &Operation<Reader<'a>>) -> Option<Vec<u8>> {
        let mut bytes = Vec::new();
        match *operation {
            Operation::UnsignedConstant { value } => match marked(value, self.values)? {
                small @ ..32 => bytes.push(gimli::DW_OP_lit0.0 + small as u8),
                value => bytes.extend([gimli::DW_OP_constu.0].iter().chain(Leb128::unsigned(value).bytes())),
            },
            Operation::SignedConstant { value } => {
                let value = Leb128::signed(marked(value as u64, self.values)? as i64);
                bytes.extend([gimli::DW_OP_consts.0].iter().chain(value.bytes()));
            }
            _ => return None,
        }
        Some(bytes)
    }

    fn base_type(&mut self, offset: UnitOffset) -> Result<Id> {
        let raw = self.unit.unit.entry(offset)?;
        let mut entry = Entry { tag: raw.tag(), attributes: Vec::new(), children: Vec::new() };
        for attribute in raw.attrs() {
            match self.value(attribute)? {
                Some(value @ (Value::Constant(..) | Value::Text(_))) => entry.set(attribute.name(), value),
                _ => return Err(unexpected("a conversion to something other than a base type")),
            }
        }
        let known = self.tree.base_types.iter().copied().find(|&id| self.tree[id] == entry);
        Ok(known.unwrap_or_else(|| {
            let id = self.tree.add(entry);
            self.tree.base_types.push(id);
            id
        }))
    }
}

/// LLVM writes none of these, and their operands could not be copied.
fn refers_elsewhere(operation: &Operation<Reader<'_>>) -> bool {
    match operation {
        Operation::Deref { base_type, .. }
        | Operation::RegisterOffset { base_type, .. }
        | Operation::TypedLiteral { base_type, .. }
        | Operation::Reinterpret { base_type } => base_type.0 != 0,
        Operation::Call { .. }
        | Operation::VariableValue { .. }
        | Operation::ImplicitPointer { .. }
        | Operation::ParameterRef { .. }
        | Operation::ConstantIndex { .. } => true,
        _ => false,
    }
}
