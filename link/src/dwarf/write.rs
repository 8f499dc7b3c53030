//! Writes the joined unit into the object.

use gimli::{DwForm, SectionId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::buffer::{Buffer, add_sections};
use super::lines::LineTable;
use super::skeleton::Skeleton;
use super::tables::{Addresses, LISTS_START, Lists, Slot, Strings, TABLE_START};
use super::tree::{Address, Entry, Id, Range, Tree, Value};
use super::{Result, unexpected};
use crate::model::Object;

struct Writer<'t> {
    tree: &'t Tree,
    /// DWARF 5 refers to strings, addresses and lists by index.
    indexed: bool,
    info: Buffer,
    abbreviations: Buffer,
    codes: FxHashMap<Vec<u8>, u64>,
    /// The abbreviation of the entry at hand.
    shape: Buffer,
    strings: Strings<'t>,
    addresses: Addresses,
    ranges: Lists,
    locations: Lists,
    /// Where each entry is, once it has been written.
    offsets: Vec<u32>,
    references: Vec<(usize, Id)>,
}

/// `code` is everything that the unit describes.
pub fn write(
    mut tree: Tree,
    skeleton: &Skeleton,
    code: Vec<Range>,
    lines: LineTable,
    object: &mut Object,
) -> Result<()> {
    let (root, version) = (skeleton.root, skeleton.version);
    let indexed = version >= 5;
    let base = describe_code(&mut tree[root], code);
    let tables = if indexed { tables_in_use(&tree, root) } else { FxHashSet::default() };
    point_at_tables(&mut tree[root], &tables);
    // Expressions are written with these entries' offsets.
    let base_types = tree.base_types.clone();
    tree[root].children.splice(..0, base_types);

    let mut info = Buffer::opened(version);
    info.put(if indexed { &[gimli::DW_UT_compile.0, 8] } else { &[] });
    info.offset(SectionId::DebugAbbrev, 0);
    info.put(if indexed { &[] } else { &[8] });
    let mut writer = Writer {
        tree: &tree,
        indexed,
        info,
        abbreviations: Buffer::default(),
        codes: FxHashMap::default(),
        shape: Buffer::default(),
        strings: Strings::default(),
        addresses: Addresses::default(),
        ranges: Lists::new(if indexed { SectionId::DebugRngLists } else { SectionId::DebugRanges }, base),
        locations: Lists::new(if indexed { SectionId::DebugLocLists } else { SectionId::DebugLoc }, base),
        offsets: vec![0; tree.entries.len()],
        references: Vec::new(),
    };
    writer.entry(root)?;

    let Writer { mut info, mut abbreviations, strings, addresses, ranges, locations, offsets, references, .. } = writer;
    for (place, target) in references {
        let offset = Some(offsets[target.index()]).filter(|&offset| offset != 0);
        info.patch(place, offset.ok_or_else(|| unexpected("a reference to an entry that was left out"))?);
    }
    abbreviations.byte(0);
    let mut sections = vec![(SectionId::DebugInfo, info.closed()), (SectionId::DebugAbbrev, abbreviations)];
    sections.extend([ranges.finish(), locations.finish()]);
    sections.extend(strings.finish(version));
    sections.push(addresses.finish());
    sections.extend(lines.finish());
    if sections.iter().any(|(_, buffer)| buffer.bytes.len() > i32::MAX as usize) {
        return Err(unexpected("a section too large for 32-bit offsets"));
    }
    add_sections(object, sections);
    Ok(())
}

/// The tables of DWARF 5 that will have entries. Readers reject a unit that points at the end of an empty one.
fn tables_in_use(tree: &Tree, root: Id) -> FxHashSet<SectionId> {
    let (mut tables, mut stack) = (FxHashSet::default(), vec![root]);
    while let Some(id) = stack.pop() {
        stack.extend(&tree[id].children);
        for (_, value) in &tree[id].attributes {
            // A list counts from an address of its own or from the unit's.
            let (table, has_address) = match value {
                Value::Text(_) => (SectionId::DebugStrOffsets, false),
                Value::Address(_) => (SectionId::DebugAddr, true),
                Value::Ranges(ranges) => (SectionId::DebugRngLists, !ranges.is_empty()),
                Value::Locations(locations) => (SectionId::DebugLocLists, !locations.is_empty()),
                _ => continue,
            };
            tables.insert(table);
            tables.extend(has_address.then_some(SectionId::DebugAddr));
        }
    }
    tables
}

fn point_at_tables(unit: &mut Entry, tables: &FxHashSet<SectionId>) {
    unit.set(gimli::DW_AT_stmt_list, Value::Offset(SectionId::DebugLine, 0));
    let bases = [
        (gimli::DW_AT_str_offsets_base, SectionId::DebugStrOffsets, TABLE_START),
        (gimli::DW_AT_addr_base, SectionId::DebugAddr, TABLE_START),
        (gimli::DW_AT_rnglists_base, SectionId::DebugRngLists, LISTS_START),
        (gimli::DW_AT_loclists_base, SectionId::DebugLocLists, LISTS_START),
    ];
    let bases = bases.into_iter().filter(|(_, table, _)| tables.contains(table));
    // Some readers need a base before the attributes that depend on it.
    unit.attributes.splice(..0, bases.map(|(name, table, start)| (name, Value::Offset(table, start))));
}

/// Returns the unit's base address, unless that is 0.
fn describe_code(unit: &mut Entry, code: Vec<Range>) -> Option<Address> {
    match code[..] {
        [] => None,
        [Range { start, length }] => {
            unit.set(gimli::DW_AT_low_pc, Value::Address(start));
            unit.set(gimli::DW_AT_high_pc, Value::Constant(gimli::DW_FORM_data4, length));
            Some(start)
        }
        _ => {
            unit.set(gimli::DW_AT_low_pc, Value::Constant(gimli::DW_FORM_addr, 0));
            unit.set(gimli::DW_AT_ranges, Value::Ranges(code));
            None
        }
    }
}

impl<'t> Writer<'t> {
    fn entry(&mut self, id: Id) -> Result<()> {
        let entry = &self.tree[id];
        self.offsets[id.index()] = self.info.bytes.len() as u32;
        let code = self.abbreviation(entry);
        self.info.unsigned(code);
        entry.attributes.iter().try_for_each(|(_, value)| self.value(value))?;
        if !entry.children.is_empty() {
            entry.children.iter().try_for_each(|&child| self.entry(child))?;
            self.info.byte(0);
        }
        Ok(())
    }

    fn abbreviation(&mut self, entry: &Entry) -> u64 {
        self.shape.bytes.clear();
        self.shape.unsigned(entry.tag.0.into());
        self.shape.byte((!entry.children.is_empty()).into());
        for (name, value) in &entry.attributes {
            self.shape.unsigned(name.0.into());
            self.shape.unsigned(form(value, self.indexed).0.into());
        }
        self.codes.get(&self.shape.bytes).copied().unwrap_or_else(|| {
            let code = self.codes.len() as u64 + 1;
            self.codes.insert(self.shape.bytes.clone(), code);
            self.abbreviations.unsigned(code);
            self.abbreviations.put(&self.shape.bytes);
            self.abbreviations.put(&[0, 0]);
            code
        })
    }

    fn value(&mut self, value: &'t Value) -> Result<()> {
        match value {
            &Value::Constant(form, number) => match form {
                gimli::DW_FORM_flag_present => {}
                gimli::DW_FORM_data1 | gimli::DW_FORM_flag => self.info.fixed(number, 1),
                gimli::DW_FORM_data2 => self.info.fixed(number, 2),
                gimli::DW_FORM_data4 => self.info.fixed(number, 4),
                gimli::DW_FORM_data8 | gimli::DW_FORM_addr => self.info.fixed(number, 8),
                gimli::DW_FORM_udata => self.info.unsigned(number),
                gimli::DW_FORM_sdata => self.info.signed(number as i64),
                other => return Err(unexpected(other)),
            },
            Value::Block(bytes) => {
                self.info.unsigned(bytes.len() as u64);
                self.info.put(bytes);
            }
            Value::Text(text) => {
                let slot = self.strings.add(text);
                self.slot(SectionId::DebugStr, slot);
            }
            &Value::Reference(target) => {
                self.references.push((self.info.bytes.len(), target));
                self.info.fixed(0, 4);
            }
            &Value::Address(address) if self.indexed => self.info.unsigned(self.addresses.add(address)),
            &Value::Address(address) => self.info.address(address),
            Value::Expression(expression) => {
                self.info.unsigned(expression.bytes.len() as u64);
                self.info.expression(expression, &self.offsets);
            }
            Value::Ranges(ranges) => {
                let slot =
                    self.ranges.add(ranges.iter().map(|&range| (range, None)), &mut self.addresses, &self.offsets);
                self.slot(self.ranges.section, slot);
            }
            Value::Locations(locations) => {
                let items = locations.iter().map(|(range, expression)| (*range, Some(expression)));
                let slot = self.locations.add(items, &mut self.addresses, &self.offsets);
                self.slot(self.locations.section, slot);
            }
            &Value::Offset(section, offset) => self.info.offset(section, offset),
        }
        Ok(())
    }

    fn slot(&mut self, section: SectionId, slot: Slot) {
        if self.indexed { self.info.unsigned(slot.index.into()) } else { self.info.offset(section, slot.offset) }
    }
}

fn form(value: &Value, indexed: bool) -> DwForm {
    match (value, indexed) {
        (Value::Constant(form, _), _) => *form,
        (Value::Block(_), _) => gimli::DW_FORM_block,
        (Value::Reference(_), _) => gimli::DW_FORM_ref4,
        (Value::Expression(_), _) => gimli::DW_FORM_exprloc,
        (Value::Text(_), true) => gimli::DW_FORM_strx,
        (Value::Text(_), false) => gimli::DW_FORM_strp,
        (Value::Address(_), true) => gimli::DW_FORM_addrx,
        (Value::Address(_), false) => gimli::DW_FORM_addr,
        (Value::Ranges(_), true) => gimli::DW_FORM_rnglistx,
        (Value::Locations(_), true) => gimli::DW_FORM_loclistx,
        (Value::Ranges(_) | Value::Locations(_), false) | (Value::Offset(..), _) => gimli::DW_FORM_sec_offset,
    }
}
