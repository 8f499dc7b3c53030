//! Reads the skeletons into the tree: all of the partition's own, and of the others what inlined code needs.

use gimli::DwTag;
use optd_jobs::SourceMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::error::{Result, unexpected};
use super::load::{Loaded, Unit};
use super::outline::{MARKER, Outline};
use super::read::{self, EntryReader, Offsets};
use super::tree::{Address, FileId, Id, Tree, Value, decimal, is_open};
use crate::plan::{DescribedInput, Partition};

#[derive(Default)]
pub struct Skeletons {
    /// The highest of theirs.
    pub version: u16,
    pub units: Vec<CompileUnit>,
    /// By entry of [`Partition::debug`].
    pub numbers: Vec<Numbers>,
    /// Tells a function's variables from its statics.
    pub numbered_locals: FxHashSet<Id>,
    /// What is written for its own sake. Only the partition's own input has any.
    pub roots: Vec<Id>,
    /// Variables with static storage, and the types that the front end wants kept even if nothing uses them.
    statics_and_retained: Vec<Id>,
    /// As they were read.
    pub parents: Vec<Option<Id>>,
}

pub struct CompileUnit {
    pub root: Id,
    pub file: FileId,
    pub is_own: bool,
}

/// What one input's source maps mean by their numbers.
#[derive(Default)]
pub struct Numbers {
    subprograms: FxHashMap<u32, Id>,
    /// Variables and labels.
    locals: FxHashMap<u32, Id>,
    files: FxHashMap<u32, FileId>,
}

impl Numbers {
    pub fn subprogram(&self, number: u32) -> Result<Id> {
        self.subprograms.get(&number).copied().ok_or_else(|| unexpected("an unmarked subprogram"))
    }

    pub fn local(&self, number: u32) -> Result<Id> {
        self.locals.get(&number).copied().ok_or_else(|| unexpected("an unmarked variable"))
    }

    pub fn file(&self, number: u32) -> Result<FileId> {
        self.files.get(&number).copied().ok_or_else(|| unexpected("an unmarked file"))
    }
}

fn is_class(tag: DwTag) -> bool {
    matches!(tag, gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type)
}

fn is_import(tag: DwTag) -> bool {
    matches!(tag, gimli::DW_TAG_imported_declaration | gimli::DW_TAG_imported_module | gimli::DW_TAG_imported_unit)
}

impl Skeletons {
    pub fn read(tree: &mut Tree, partition: &Partition) -> Result<Self> {
        let mut used = vec![Vec::new(); partition.debug.len()];
        let mut seen = FxHashSet::default();
        for &(input, origin) in partition.pieces.iter().flat_map(|piece| &piece.origins) {
            let maps = partition.debug.get(input as usize).map(|input| &input.description.source_maps);
            let map = maps.and_then(|maps| maps.get(origin as usize));
            let map = map.ok_or_else(|| unexpected("an origin that no input has"))?;
            used[input as usize].extend(seen.insert((input, origin)).then_some(map));
        }
        let mut skeletons = Self::default();
        for (input, used) in partition.debug.iter().zip(used) {
            let numbers =
                if input.is_own || !used.is_empty() { skeletons.add(tree, input, &used)? } else { Numbers::default() };
            skeletons.numbers.push(numbers);
        }
        Ok(skeletons)
    }

    fn add(&mut self, tree: &mut Tree, input: &DescribedInput, used: &[&SourceMap]) -> Result<Numbers> {
        let object = input.description.skeleton.bytes().map_err(unexpected)?;
        let loaded = Loaded::new(&object, |_, name| {
            let (_, symbol, _) = str::from_utf8(name).ok().and_then(optd_jobs::split_placeholder)?;
            Some(Address { symbol: (*input.addresses.get(symbol)?)? as usize, offset: 0 })
        })?;
        let dwarf = loaded.dwarf();
        let (mut headers, mut units) = (dwarf.units(), Vec::new());
        while let Some(header) = headers.next()? {
            self.version = self.version.max(header.version());
            units.push(dwarf.unit(header)?);
        }
        let units: Vec<_> = units.iter().map(|unit| unit.unit_ref(&dwarf)).collect();
        let outline = Outline::new(&units)?;

        let wanted = if input.is_own {
            (0..outline.parts.len()).rev().collect()
        } else {
            let offsets = used.iter().filter_map(|map| outline.subprograms.get(&map.subprogram));
            offsets.map(|&offset| outline.part_at(offset)).collect::<Result<_>>()?
        };
        let first = tree.entries.len();
        let mut files = Files { units: &units, known: FxHashMap::default() };
        let (offsets, roots) = read_parts(tree, &loaded, &outline, &mut files, wanted)?;

        let mut numbers = Numbers::default();
        let subprograms = outline.subprograms.iter();
        numbers.subprograms.extend(subprograms.filter_map(|(&number, &offset)| Some((number, offsets.entry(offset)?))));
        for number in used.iter().flat_map(|map| map.lines.iter().map(|line| line.file).chain([map.file])) {
            if let Some(&(unit, index)) = outline.files.get(&number) {
                numbers.files.insert(number, files.get(tree, unit, index)?);
            }
        }
        for (unit, root) in roots {
            tree[root].remove(&[gimli::DW_AT_low_pc, gimli::DW_AT_high_pc, gimli::DW_AT_ranges]);
            tree.note_parents(root, &mut self.parents);
            self.units.push(CompileUnit { root, file: files.get(tree, unit, 0)?, is_own: input.is_own });
        }
        for id in (first as u32..tree.entries.len() as u32).map(Id) {
            if let Some(number) = unmark_local(tree, id) {
                numbers.locals.insert(number, id);
                self.numbered_locals.insert(id);
            } else {
                self.classify(tree, id, input.is_own);
            }
        }
        for id in outline.retained.iter().filter_map(|&offset| offsets.entry(offset)) {
            self.statics_and_retained.push(id);
            self.roots.extend(input.is_own.then_some(id));
        }
        Ok(numbers)
    }

    fn classify(&mut self, tree: &mut Tree, id: Id, is_own: bool) {
        let Some(parent) = self.parent(id).map(|parent| tree[parent].tag) else { return };
        let entry = &mut tree[id];
        let is_static = entry.tag == gimli::DW_TAG_variable && !is_class(parent);
        self.statics_and_retained.extend(is_static.then_some(id));
        if is_own {
            self.roots.extend((is_static || is_import(entry.tag) && is_open(parent)).then_some(id));
        } else if is_static && entry.get(gimli::DW_AT_const_value).is_none() {
            // Its own partition says where it is. A definition here would say that it has been optimized out.
            entry.set(gimli::DW_AT_declaration, Value::PRESENT);
        }
    }

    pub fn parent(&self, id: Id) -> Option<Id> {
        self.parents.get(id.index()).copied().flatten()
    }

    /// The index of the unit that an entry of a skeleton is in.
    pub fn unit_of(&self, id: Id) -> Result<usize> {
        let root = std::iter::successors(Some(id), |&id| self.parent(id)).last().unwrap_or(id);
        self.units.binary_search_by_key(&root, |unit| unit.root).map_err(|_| unexpected("an entry outside the units"))
    }

    /// What LLVM describes before any function: statics, retained types, and the types that those are made of.
    pub fn described_first(&self, tree: &Tree) -> FxHashSet<Id> {
        let (mut stack, mut found) = (self.statics_and_retained.clone(), FxHashSet::default());
        while let Some(id) = stack.pop() {
            let entry = &tree[id];
            if entry.tag == gimli::DW_TAG_subprogram || self.numbered_locals.contains(&id) || !found.insert(id) {
                continue;
            }
            stack.extend(entry.references().chain(entry.children.iter().copied()));
            stack.extend(self.parent(id).filter(|&parent| is_class(tree[parent].tag)));
        }
        found
    }
}

/// Reads the `wanted` parts, what they are in and what they refer to. Also returns the roots of their units, whose
/// ids ascend.
fn read_parts<'a>(
    tree: &mut Tree,
    loaded: &'a Loaded<'a>,
    outline: &Outline,
    files: &mut Files<'a>,
    mut wanted: Vec<usize>,
) -> Result<(Offsets, Vec<(usize, Id)>)> {
    let mut reader = EntryReader::new(loaded, &[]);
    let (mut ids, mut order) = (vec![None; outline.parts.len()], Vec::new());
    while let Some(index) = wanted.pop() {
        if ids[index].is_some() {
            continue;
        }
        let (part, first) = (outline.parts[index], tree.entries.len());
        ids[index] = Some(reader.read(tree, files.units[part.unit], part.offset_in_unit, !part.is_open)?);
        order.push(index);
        wanted.extend(part.parent);
        for id in (first as u32..tree.entries.len() as u32).map(Id) {
            if let Some(file) = tree[id].number(gimli::DW_AT_decl_file) {
                let file = files.get(tree, part.unit, file)?;
                tree[id].set(gimli::DW_AT_decl_file, Value::File(file));
            }
            for Id(offset) in tree[id].references() {
                wanted.push(outline.part_at(offset)?);
            }
        }
    }

    order.sort_unstable();
    let mut roots = Vec::new();
    for (part, id) in order.into_iter().filter_map(|index| Some((outline.parts[index], ids[index]?))) {
        match part.parent.and_then(|parent| ids[parent]) {
            Some(parent) => tree[parent].children.push(id),
            None => roots.push((part.unit, id)),
        }
    }
    roots.sort_unstable_by_key(|&(_, root)| root);
    Ok((reader.finish(tree)?, roots))
}

/// The files of one skeleton that are in the tree so far.
struct Files<'a> {
    units: &'a [Unit<'a>],
    known: FxHashMap<(usize, u64), FileId>,
}

impl Files<'_> {
    fn get(&mut self, tree: &mut Tree, unit: usize, index: u64) -> Result<FileId> {
        if let Some(&file) = self.known.get(&(unit, index)) {
            return Ok(file);
        }
        let file = FileId(tree.files.len() as u32);
        tree.files.push(read::file(self.units[unit], index)?);
        self.known.insert((unit, index), file);
        Ok(file)
    }
}

/// Takes its number off the name of a function's variable or label.
fn unmark_local(tree: &mut Tree, id: Id) -> Option<u32> {
    let entry = Some(&mut tree[id]).filter(|entry| entry.is_local())?;
    let mut parts = entry.name()?.strip_prefix(&[MARKER])?.splitn(2, |&byte| byte == b' ');
    let number = decimal(parts.next()?)?;
    match parts.next()? {
        [] => entry.remove(&[gimli::DW_AT_name]),
        name => entry.set(gimli::DW_AT_name, Value::Text(name.into())),
    }
    Some(number)
}
