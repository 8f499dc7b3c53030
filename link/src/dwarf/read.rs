//! Reads a unit's entries into the [`Tree`].

use gimli::{AttributeValue as Raw, Operation, UnitOffset};

use super::load::{Loaded, Reader, Unit};
use super::tree::{BASE_TYPE_WIDTH, Entry, Expression, Hole, Id, Tree, Value};
use super::{Result, unexpected};

/// What walks the tree later does so by recursion.
const MAX_DEPTH: usize = 1000;

struct UnitReader<'t, 'a> {
    tree: &'t mut Tree,
    loaded: &'a Loaded<'a>,
    unit: Unit<'a>,
}

/// Returns the unit's root. An attribute is left out if it needs an address that the merged object lacks.
pub fn read<'a>(tree: &mut Tree, loaded: &'a Loaded<'a>, unit: Unit<'a>) -> Result<Id> {
    let mut reader = UnitReader { tree, loaded, unit };
    let mut entries = unit.unit.entries_raw(None)?;
    let mut ancestors: Vec<Id> = Vec::new();
    let mut read = Vec::new();
    while !entries.is_empty() {
        let offset = entries.next_offset();
        let Some(abbreviation) = entries.read_abbreviation()? else {
            ancestors.pop();
            continue;
        };
        let mut attributes = Vec::with_capacity(abbreviation.attributes().len());
        for &specification in abbreviation.attributes() {
            let attribute = entries.read_attribute(specification)?;
            attributes.extend(reader.value(&attribute)?.map(|value| (attribute.name(), value)));
        }
        let id = reader.tree.add(Entry { tag: abbreviation.tag(), attributes, children: Vec::new() });
        read.push((offset.0 as u32, id));
        ancestors.last().inspect(|&&parent| reader.tree[parent].children.push(id));
        ancestors.extend(abbreviation.has_children().then_some(id));
        if ancestors.len() > MAX_DEPTH {
            return Err(unexpected("scopes nested too deeply"));
        }
    }

    // References hold offsets so far.
    for &(_, id) in &read {
        for (_, value) in &mut reader.tree[id].attributes {
            if let Value::Reference(target) = value {
                let found = read.binary_search_by_key(&target.0, |&(offset, _)| offset);
                *target = read[found.map_err(|_| unexpected("a reference to no entry"))?].1;
            }
        }
    }
    read.first().map(|&(_, root)| root).ok_or_else(|| unexpected("an empty unit"))
}

impl<'a> UnitReader<'_, 'a> {
    fn value(&mut self, attribute: &gimli::Attribute<Reader<'a>>) -> Result<Option<Value>> {
        let form = attribute.form();
        let constant = |number: u64| Some(Value::Constant(form, number));
        Ok(match attribute.raw_value() {
            Raw::Data1(number) => constant(number.into()),
            Raw::Data2(number) => constant(number.into()),
            Raw::Data4(number) => constant(number.into()),
            Raw::Data8(number) | Raw::Udata(number) => constant(number),
            Raw::Flag(flag) => constant(flag.into()),
            Raw::Sdata(number @ 0..) if form == gimli::DW_FORM_implicit_const => Some(Value::unsigned(number as u64)),
            Raw::Sdata(number) => Some(Value::Constant(gimli::DW_FORM_sdata, number as u64)),
            Raw::Block(bytes) => Some(Value::Block(bytes.slice().into())),
            Raw::Data16(number) => Some(Value::Block(number.to_le_bytes().into())),
            Raw::UnitRef(offset) => Some(Value::Reference(Id(offset.0 as u32))),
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
