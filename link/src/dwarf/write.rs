//! Writes the joined units into the object.

use std::collections::BTreeMap;

use gimli::{DwForm, SectionId};
use rustc_hash::{FxHashMap, FxHashSet};

use super::buffer::{Buffer, add_sections};
use super::error::{Result, unexpected};
use super::lines::LineTable;
use super::tables::{Addresses, LISTS_START, Lists, Slot, StringOffsets, Strings, TABLE_START};
use super::tree::{Address, Entry, Expression, Hole, Id, Range, Tree, Value};
use crate::model::Object;

pub struct Unit {
    pub root: Id,
    /// Everything that it describes.
    pub code: Vec<Range>,
    pub lines: LineTable,
}

/// What the units so far have written.
#[derive(Default)]
struct Output<'t> {
    sections: BTreeMap<SectionId, Buffer>,
    strings: Strings<'t>,
    line_strings: Strings<'t>,
    abbreviations: Buffer,
    codes: FxHashMap<Vec<u8>, u64>,
    /// Where each unit starts, by its root.
    starts: FxHashMap<Id, u32>,
    /// Where each entry is in its unit.
    offsets: Vec<u32>,
    /// The places that refer to an entry: a unit's root, an offset in that unit, and the entry.
    references: Vec<(Id, usize, Id)>,
}

/// Writes one unit.
struct Writer<'t, 'o> {
    tree: &'t Tree,
    /// By entry: the root of its unit, if it is in one.
    roots: &'t [Option<Id>],
    output: &'o mut Output<'t>,
    root: Id,
    /// DWARF 5 refers to strings, addresses and lists by index.
    indexed: bool,
    info: Buffer,
    /// The abbreviation of the entry at hand.
    shape: Buffer,
    string_offsets: StringOffsets,
    addresses: Addresses,
    ranges: Lists,
    locations: Lists,
}

pub fn write(mut tree: Tree, mut units: Vec<Unit>, version: u16, object: &mut Object) -> Result<()> {
    if units.is_empty() {
        return Ok(());
    }
    let (mut roots, mut bases) = (vec![None; tree.entries.len()], Vec::new());
    for unit in &mut units {
        bases.push(describe_code(&mut tree[unit.root], std::mem::take(&mut unit.code)));
        prepare(&mut tree, unit, version >= 5, &mut roots);
    }
    let mut output = Output { offsets: vec![0; tree.entries.len()], ..Output::default() };
    for (unit, base) in units.iter().zip(bases) {
        output.add(&tree, &roots, unit, base, version)?;
    }
    add_sections(object, output.finish(&roots)?);
    Ok(())
}

impl<'t> Output<'t> {
    /// Where the next unit's part of a section starts.
    fn end_of(&self, section: SectionId) -> u32 {
        self.sections.get(&section).map_or(0, |buffer| buffer.bytes.len() as u32)
    }

    fn add(
        &mut self,
        tree: &'t Tree,
        roots: &'t [Option<Id>],
        unit: &'t Unit,
        base: Option<Address>,
        version: u16,
    ) -> Result<()> {
        let indexed = version >= 5;
        let mut info = Buffer::opened(version);
        info.put(if indexed { &[gimli::DW_UT_compile.0, 8] } else { &[] });
        info.offset(SectionId::DebugAbbrev, 0);
        info.put(if indexed { &[] } else { &[8] });
        let mut writer = Writer {
            tree,
            roots,
            output: self,
            root: unit.root,
            indexed,
            info,
            shape: Buffer::default(),
            string_offsets: StringOffsets::default(),
            addresses: Addresses::default(),
            ranges: Lists::new(if indexed { SectionId::DebugRngLists } else { SectionId::DebugRanges }, base),
            locations: Lists::new(if indexed { SectionId::DebugLocLists } else { SectionId::DebugLoc }, base),
        };
        writer.entry(unit.root)?;

        let Writer { info, string_offsets, addresses, ranges, locations, .. } = writer;
        self.starts.insert(unit.root, self.end_of(SectionId::DebugInfo));
        let lines = unit.lines.write(&tree.files, version, &mut self.line_strings);
        let tables = [string_offsets.finish(), addresses.finish(), ranges.finish(), locations.finish()];
        for (id, part) in
            tables.into_iter().chain([(SectionId::DebugInfo, info.closed()), (SectionId::DebugLine, lines)])
        {
            self.sections.entry(id).or_default().append(&part);
        }
        Ok(())
    }

    fn finish(self, roots: &[Option<Id>]) -> Result<Vec<(SectionId, Buffer)>> {
        let Self { mut sections, strings, line_strings, mut abbreviations, starts, offsets, references, .. } = self;
        abbreviations.byte(0);
        sections.insert(SectionId::DebugAbbrev, abbreviations);
        sections.extend([(SectionId::DebugStr, strings.finish()), (SectionId::DebugLineStr, line_strings.finish())]);
        if sections.values().any(|buffer| buffer.bytes.len() > i32::MAX as usize) {
            return Err(unexpected("a section too large for 32-bit offsets"));
        }
        let info = sections.entry(SectionId::DebugInfo).or_default();
        for (from, place, target) in references {
            let root = roots[target.index()].ok_or_else(|| unexpected("a reference to an entry that was left out"))?;
            let (place, offset) = (starts[&from] as usize + place, offsets[target.index()]);
            if root == from {
                info.patch(place, offset);
            } else {
                info.point(place, SectionId::DebugInfo, starts[&root] + offset);
            }
        }
        Ok(sections.into_iter().collect())
    }
}

/// Gives a unit what its entries need of it: files in its line table, base types, and the tables of DWARF 5.
fn prepare(tree: &mut Tree, unit: &mut Unit, indexed: bool, roots: &mut [Option<Id>]) {
    let (mut tables, mut base_types, mut stack) = (FxHashSet::default(), Vec::new(), vec![unit.root]);
    while let Some(id) = stack.pop() {
        roots[id.index()] = Some(unit.root);
        let entry = &mut tree.entries[id.index()];
        stack.extend(entry.children.iter().rev());
        for (_, value) in &mut entry.attributes {
            // A list counts from an address of its own or from the unit's.
            let (table, has_address) = match value {
                Value::Text(_) => (SectionId::DebugStrOffsets, false),
                Value::Address(_) => (SectionId::DebugAddr, true),
                Value::Ranges(ranges) => (SectionId::DebugRngLists, !ranges.is_empty()),
                Value::Locations(locations) => {
                    base_types.extend(locations.iter().flat_map(|(_, expression)| conversions(expression)));
                    (SectionId::DebugLocLists, !locations.is_empty())
                }
                Value::Expression(expression) => {
                    base_types.extend(conversions(expression));
                    continue;
                }
                Value::File(file) => {
                    *value = Value::unsigned(unit.lines.files.index(&tree.files, *file));
                    continue;
                }
                _ => continue,
            };
            tables.insert(table);
            tables.extend(has_address.then_some(SectionId::DebugAddr));
        }
    }
    base_types.sort_unstable();
    base_types.dedup();
    tables.extend((!base_types.is_empty()).then_some(SectionId::DebugStrOffsets));
    // They go first, and into each unit that needs them: an expression is written with their offsets in its own.
    tree[unit.root].children.splice(..0, base_types);
    tree[unit.root].set(gimli::DW_AT_stmt_list, Value::Offset(SectionId::DebugLine, 0));
    if indexed {
        point_at_tables(&mut tree[unit.root], &tables);
    }
}

fn conversions(expression: &Expression) -> impl Iterator<Item = Id> {
    expression.holes.iter().filter_map(|&(_, hole)| if let Hole::BaseType(id) = hole { Some(id) } else { None })
}

/// Only at those that the unit uses. Readers reject one that points at the end of an empty table.
fn point_at_tables(unit: &mut Entry, tables: &FxHashSet<SectionId>) {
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

impl<'t> Writer<'t, '_> {
    fn entry(&mut self, id: Id) -> Result<()> {
        let entry = &self.tree[id];
        self.output.offsets[id.index()] = self.info.bytes.len() as u32;
        let code = self.abbreviation(entry);
        self.info.unsigned(code);
        for (_, value) in &entry.attributes {
            self.value(value)?;
        }
        if !entry.children.is_empty() {
            for &child in &entry.children {
                self.entry(child)?;
            }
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
            self.shape.unsigned(self.form(value).0.into());
        }
        let Output { codes, abbreviations, .. } = self.output;
        codes.get(&self.shape.bytes).copied().unwrap_or_else(|| {
            let code = codes.len() as u64 + 1;
            codes.insert(self.shape.bytes.clone(), code);
            abbreviations.unsigned(code);
            abbreviations.put(&self.shape.bytes);
            abbreviations.put(&[0, 0]);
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
                let offset = self.output.strings.add(text);
                if self.indexed {
                    self.info.unsigned(self.string_offsets.add(offset));
                } else {
                    self.info.offset(SectionId::DebugStr, offset);
                }
            }
            &Value::Reference(target) => {
                self.output.references.push((self.root, self.info.bytes.len(), target));
                self.info.fixed(0, 4);
            }
            Value::File(_) => return Err(unexpected("a file that is in no line table")),
            &Value::Address(address) if self.indexed => self.info.unsigned(self.addresses.add(address)),
            &Value::Address(address) => self.info.address(address),
            Value::Expression(expression) => {
                self.info.unsigned(expression.bytes.len() as u64);
                self.info.expression(expression, &self.output.offsets);
            }
            Value::Ranges(ranges) => {
                let slot = self.ranges.add(
                    ranges.iter().map(|&range| (range, None)),
                    &mut self.addresses,
                    &self.output.offsets,
                );
                self.slot(self.ranges.section, slot);
            }
            Value::Locations(locations) => {
                let items = locations.iter().map(|(range, expression)| (*range, Some(expression)));
                let slot = self.locations.add(items, &mut self.addresses, &self.output.offsets);
                self.slot(self.locations.section, slot);
            }
            &Value::Offset(section, offset) => self.offset(section, offset),
        }
        Ok(())
    }

    fn slot(&mut self, section: SectionId, slot: Slot) {
        if self.indexed { self.info.unsigned(slot.index.into()) } else { self.offset(section, slot.offset) }
    }

    fn offset(&mut self, section: SectionId, in_this_unit: u32) {
        self.info.offset(section, self.output.end_of(section).wrapping_add(in_this_unit));
    }

    fn form(&self, value: &Value) -> DwForm {
        match (value, self.indexed) {
            (Value::Constant(form, _), _) => *form,
            (Value::Block(_), _) => gimli::DW_FORM_block,
            (Value::Reference(target), _) if self.roots[target.index()] == Some(self.root) => gimli::DW_FORM_ref4,
            (Value::Reference(_), _) => gimli::DW_FORM_ref_addr,
            (Value::File(_), _) => gimli::DW_FORM_udata,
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
}
