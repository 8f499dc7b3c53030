//! Writes the joined units into the object.

use std::collections::BTreeMap;

use gimli::{DwForm, SectionId};
use optd_jobs::Digest;
use rustc_hash::{FxHashMap, FxHashSet};

use super::buffer::{Buffer, add_sections, dwo_sections};
use super::error::{Result, unexpected};
use super::index::Index;
use super::lines::LineTable;
use super::split;
use super::tables::{Addresses, LISTS_START, Lists, Slot, StringOffsets, Strings, TABLE_START};
use super::tree::{Address, Entry, Expression, Hole, Id, Range, Tree, Value};
use crate::model::{Object, Section};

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
    addresses: &'o mut Addresses,
    ranges: Lists,
    locations: Lists,
}

/// What a unit is written as.
#[derive(Clone, Copy)]
enum Header {
    Plain {
        version: u16,
    },
    /// The two halves of a split unit have one id.
    Half {
        kind: gimli::DwUt,
        id: u64,
    },
}

/// A unit that is ready to be written.
struct Prepared {
    unit: Unit,
    /// The root that stays in the object: the unit's own, unless that is split.
    outer: Id,
    base: Option<Address>,
    addresses: Addresses,
}

/// Returns the `.dwo` sections, which there are only with a `split_file`.
pub fn write(
    mut tree: Tree,
    units: Vec<Unit>,
    (version, split_file): (u16, Option<&[u8]>),
    object: &mut Object,
) -> Result<Vec<Section>> {
    if units.is_empty() {
        return Ok(Vec::new());
    }
    if split_file.is_some() && version < 5 {
        return Err(unexpected("split units before DWARF 5"));
    }
    let mut roots = vec![None; tree.entries.len() + units.len()];
    let mut units: Vec<_> =
        units.into_iter().map(|unit| prepare(&mut tree, unit, (version, split_file), &mut roots)).collect();
    let new_output = || Output { offsets: vec![0; tree.entries.len()], ..Output::default() };
    let (mut output, mut dwo) = (new_output(), split_file.map(|file| (file, new_output())));
    for Prepared { unit, outer, base, addresses } in &mut units {
        let mut header = Header::Plain { version };
        if let Some((file, dwo)) = &mut dwo {
            let id = dwo.add_split(&tree, &roots, unit.root, file, addresses)?;
            header = Header::Half { kind: gimli::DW_UT_skeleton, id };
        }
        let start = output.end_of(SectionId::DebugInfo);
        output.add(&tree, &roots, (*outer, header), *base, addresses)?;
        let lines = unit.lines.write(&tree.files, version, &mut output.line_strings);
        output.extend([std::mem::take(addresses).finish(), (SectionId::DebugLine, lines)]);
        if tree[*outer].get(gimli::DW_AT_GNU_pubnames).is_some() {
            let offsets = &dwo.as_ref().map_or(&output, |(_, dwo)| dwo).offsets;
            output.extend(Index::of(&tree, unit.root).write(start..output.end_of(SectionId::DebugInfo), offsets));
        }
    }
    add_sections(object, output.finish(&roots)?);
    dwo.map_or(Ok(Vec::new()), |(_, dwo)| dwo_sections(dwo.finish(&roots)?))
}

impl<'t> Output<'t> {
    /// Where the next unit's part of a section starts.
    fn end_of(&self, section: SectionId) -> u32 {
        self.sections.get(&section).map_or(0, |buffer| buffer.bytes.len() as u32)
    }

    fn extend(&mut self, parts: impl IntoIterator<Item = (SectionId, Buffer)>) {
        for (id, part) in parts {
            self.sections.entry(id).or_default().append(&part);
        }
    }

    /// Returns its id, which changes with its entries, so that a debugger notices a `.dwo` file of another build.
    fn add_split(
        &mut self,
        tree: &'t Tree,
        roots: &'t [Option<Id>],
        root: Id,
        file: &[u8],
        addresses: &mut Addresses,
    ) -> Result<u64> {
        const ID: std::ops::Range<usize> = 12..20;
        let start = self.end_of(SectionId::DebugInfo) as usize;
        self.add(tree, roots, (root, Header::Half { kind: gimli::DW_UT_split_compile, id: 0 }), None, addresses)?;
        let contents: Vec<_> = self.sections.values().map(|section| &section.bytes).collect();
        let Digest([id @ .., _, _, _, _]) = Digest::of(&(file, contents, self.strings.bytes()));
        let id = u128::from_le_bytes(id) as u64;
        self.sections.entry(SectionId::DebugInfo).or_default().bytes[start..][ID].copy_from_slice(&id.to_le_bytes());
        Ok(id)
    }

    fn add(
        &mut self,
        tree: &'t Tree,
        roots: &'t [Option<Id>],
        (root, header): (Id, Header),
        base: Option<Address>,
        addresses: &mut Addresses,
    ) -> Result<()> {
        let (version, kind, id) = match header {
            Header::Plain { version } => (version, gimli::DW_UT_compile, None),
            Header::Half { kind, id } => (5, kind, Some(id)),
        };
        let (indexed, mut info) = (version >= 5, Buffer::opened(version));
        info.put(&[kind.0, 8][..if indexed { 2 } else { 0 }]);
        info.offset(SectionId::DebugAbbrev, 0);
        info.put(if indexed { &[] } else { &[8] });
        id.into_iter().for_each(|id| info.fixed(id, 8));
        let mut writer = Writer {
            tree,
            roots,
            output: self,
            root,
            indexed,
            info,
            shape: Buffer::default(),
            string_offsets: StringOffsets::default(),
            addresses,
            ranges: Lists::new(if indexed { SectionId::DebugRngLists } else { SectionId::DebugRanges }, base),
            locations: Lists::new(if indexed { SectionId::DebugLocLists } else { SectionId::DebugLoc }, base),
        };
        writer.entry(root)?;

        let Writer { info, string_offsets, ranges, locations, .. } = writer;
        self.starts.insert(root, self.end_of(SectionId::DebugInfo));
        self.extend([
            string_offsets.finish(),
            ranges.finish(),
            locations.finish(),
            (SectionId::DebugInfo, info.closed()),
        ]);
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

fn prepare(
    tree: &mut Tree,
    mut unit: Unit,
    (version, split_file): (u16, Option<&[u8]>),
    roots: &mut [Option<Id>],
) -> Prepared {
    let outer = split_file.map_or(unit.root, |file| split::take_skeleton_unit(tree, unit.root, file));
    let (base, mut addresses) = (describe_code(&mut tree[outer], std::mem::take(&mut unit.code)), Addresses::default());
    let mut tables = survey(tree, outer, &mut unit.lines, roots);
    if outer != unit.root {
        split::index_addresses(tree, unit.root, &mut addresses);
        // The only table of the object's that a split unit uses.
        let has_addresses = survey(tree, unit.root, &mut unit.lines, roots).contains(&SectionId::DebugAddr);
        tables.extend((has_addresses || !addresses.is_empty()).then_some(SectionId::DebugAddr));
    }
    tree[outer].set(gimli::DW_AT_stmt_list, Value::Offset(SectionId::DebugLine, 0));
    if version >= 5 {
        point_at_tables(&mut tree[outer], &tables);
    }
    Prepared { unit, outer, base, addresses }
}

/// Gives the entries below `root` their files in the line table and their base types. Returns the tables of DWARF 5 that
/// they need.
fn survey(tree: &mut Tree, root: Id, lines: &mut LineTable, roots: &mut [Option<Id>]) -> FxHashSet<SectionId> {
    let (mut tables, mut base_types, mut stack) = (FxHashSet::default(), Vec::new(), vec![root]);
    while let Some(id) = stack.pop() {
        roots[id.index()] = Some(root);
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
                    *value = Value::unsigned(lines.files.index(&tree.files, *file));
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
    tree[root].children.splice(..0, base_types);
    tables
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
                let slot =
                    self.ranges.add(ranges.iter().map(|&range| (range, None)), self.addresses, &self.output.offsets);
                self.slot(self.ranges.section, slot);
            }
            Value::Locations(locations) => {
                let items = locations.iter().map(|(range, expression)| (*range, Some(expression)));
                let slot = self.locations.add(items, self.addresses, &self.output.offsets);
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
