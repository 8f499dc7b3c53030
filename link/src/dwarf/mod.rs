//! Makes a partition's compile units out of the inputs' skeletons and its pieces' DWARF.
//!
//! A skeleton, from today's input, has every name, type and file. A piece says where its code and its variables are,
//! in terms of numbered stand-ins, and the source maps say what those numbers mean today. Code that was inlined from
//! another input gets copies of that input's units, cut down to what it needs, so no partition refers to another.
//!
//! gimli reads the DWARF. Writing is done here: gimli's writer has no indexed forms, and no way to put a thread-local
//! variable's relocation into an expression.

mod buffer;
mod error;
mod files;
mod graft;
mod index;
mod lines;
mod load;
mod outline;
mod piece;
mod prune;
mod read;
mod skeleton;
mod split;
mod tables;
mod tree;
mod write;

use rustc_hash::FxHashSet;

use self::error::{Result, unexpected};
use self::files::FileTable;
use self::graft::Grafts;
use self::lines::LineTable;
use self::load::Loaded;
pub use self::load::is_rewritten;
use self::piece::Piece;
use self::read::EntryReader;
use self::skeleton::Skeletons;
use self::tree::{Address, Range, Tree};
use crate::model::{Object, Place, Section};
use crate::plan::{Home, Partition, PlannedPiece};

pub struct Joiner<'a> {
    partition: &'a Partition,
    imported: FxHashSet<&'a [u8]>,
    tree: Tree,
    skeletons: Skeletons,
    grafts: Grafts,
    /// By unit.
    lines: Vec<LineTable>,
    /// The code that is described, and by which unit.
    code: Vec<(Range, usize)>,
}

impl<'a> Joiner<'a> {
    pub fn new(partition: &'a Partition) -> Result<Self> {
        let mut tree = Tree::default();
        let skeletons = Skeletons::read(&mut tree, partition)?;
        let imported = partition.symbols.iter().filter(|symbol| symbol.home == Home::OtherPartition);
        let imported = imported.map(|symbol| symbol.name.as_bytes()).collect();
        Ok(Self {
            partition,
            imported,
            tree,
            skeletons,
            grafts: Grafts::default(),
            lines: Vec::new(),
            code: Vec::new(),
        })
    }

    /// `symbols` says what each symbol of the piece has become in the object.
    pub fn add(&mut self, planned: &PlannedPiece, object: &[u8], symbols: &[Option<(usize, i64)>]) -> Result<()> {
        let loaded = Loaded::new(object, |index, _| {
            symbols.get(index).copied().flatten().map(|(symbol, offset)| Address { symbol, offset })
        })?;
        if !loaded.has_every_address() {
            return Err(unexpected("an address in code that was left out"));
        }
        let dwarf = loaded.dwarf();
        let Some(header) = dwarf.units().next()? else { return Ok(()) };
        self.settle_version(header.version());
        let source = dwarf.unit(header)?;
        let source = source.unit_ref(&dwarf);
        let piece = Piece { partition: self.partition, planned, skeletons: &self.skeletons, imported: &self.imported };
        let unit = piece.unit()?;

        let mut ranges = source.unit_ranges()?;
        while let Some(range) = ranges.next()? {
            self.code.extend(loaded.range(range).map(|range| (range, unit)));
        }
        self.lines[unit].add(&self.tree.files, &loaded, source, &piece)?;
        let mut reader = EntryReader::new(&loaded, &planned.holes);
        let root = reader.read(&mut self.tree, source, source.header.root_offset(), true)?;
        reader.finish(&mut self.tree)?;
        self.grafts.add(&mut self.tree, root, unit, &piece)
    }

    /// As after `llvm-link`, code is described in the highest version that the program has. Every piece is in that.
    fn settle_version(&mut self, version: u16) {
        if self.lines.is_empty() {
            self.skeletons.version = self.skeletons.version.max(version);
            let files = |file| FileTable::new(&self.tree.files, file, self.skeletons.version);
            self.lines = self.skeletons.units.iter().map(|unit| LineTable::new(files(unit.file))).collect();
        }
    }

    /// Returns the `.dwo` sections, and adds all others to the object.
    pub fn finish(mut self, object: &mut Object) -> Result<Vec<Section>> {
        self.settle_version(0);
        let Self { partition, mut tree, skeletons, grafts, lines, code, .. } = self;
        let functions = grafts.finish(&mut tree, &skeletons)?;
        let has_entries = prune::prune(&mut tree, &skeletons, functions);
        let units = skeletons.units.iter().zip(lines);
        let mut units: Vec<_> =
            units.map(|(unit, lines)| write::Unit { root: unit.root, code: Vec::new(), lines }).collect();
        for (range, unit) in coalesce(code, object) {
            units[unit].code.push(range);
        }
        // LLVM writes no unit that would say nothing.
        let units =
            units.into_iter().zip(has_entries).filter(|(unit, has_entries)| *has_entries || !unit.code.is_empty());
        let own = partition.debug.iter().find(|input| input.is_own && partition.split_dwarf.is_some());
        let split_file = own.map(|input| &*input.description.split_file);
        write::write(tree, units.map(|(unit, _)| unit).collect(), (skeletons.version, split_file), object)
    }
}

/// Joins the ranges of one unit that only padding separates.
fn coalesce(mut code: Vec<(Range, usize)>, object: &Object) -> Vec<(Range, usize)> {
    code.sort_by_key(|(range, _)| (range.start.symbol, range.start.offset));
    code.dedup_by(|(next, next_unit), (last, last_unit)| {
        let Place::Section(section) = object.symbols[last.start.symbol].place else { return false };
        let distance = next.start.offset.abs_diff(last.start.offset);
        let adjacent = (next.start.symbol, next_unit) == (last.start.symbol, last_unit)
            && distance < last.length + object.sections[section].align;
        if adjacent {
            last.length = distance + next.length;
        }
        adjacent
    });
    code
}
