//! Makes one compile unit out of a module's skeleton and its pieces' DWARF.
//!
//! The skeleton, from today's input, has every name, type and file. A piece says where its code and its variables
//! are, in terms of numbered stand-ins, and the legends say what those numbers mean today.
//!
//! gimli reads the DWARF. Writing is done here: gimli's writer has no indexed forms, and no way to put a thread-local
//! variable's relocation into an expression.

mod buffer;
mod graft;
mod lines;
mod load;
mod piece;
mod prune;
mod read;
mod skeleton;
mod tables;
mod tree;
mod write;

use self::graft::Grafts;
use self::lines::LineTable;
use self::load::Loaded;
pub use self::load::is_rewritten;
use self::piece::Piece;
use self::skeleton::Skeleton;
use self::tree::{Address, Range, Tree};
use crate::model::{Object, Place};
use crate::plan::{DescribedInput, Partition, PlannedPiece};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("its DWARF cannot be read: {0}")]
    Dwarf(#[from] gimli::Error),
    #[error(transparent)]
    Elf(#[from] object::Error),
    #[error("its DWARF has {0}")]
    Unexpected(String),
}

type Result<T> = std::result::Result<T, Error>;

fn unexpected(what: impl std::fmt::Display) -> Error {
    Error::Unexpected(what.to_string())
}

pub struct Joiner<'a> {
    plan: &'a DescribedInput,
    tree: Tree,
    skeleton: Skeleton,
    grafts: Grafts,
    lines: LineTable,
    /// The code that is described.
    ranges: Vec<Range>,
}

impl<'a> Joiner<'a> {
    pub fn new(partition: &'a Partition) -> Result<Self> {
        let [plan] = &partition.debug[..] else { return Err(unexpected("other than one input")) };
        let object = plan.description.skeleton.bytes().map_err(unexpected)?;
        let loaded = Loaded::new(&object, |_, name| {
            let (_, symbol, _) = str::from_utf8(name).ok().and_then(optd_jobs::split_placeholder)?;
            Some(Address { symbol: (*plan.addresses.get(symbol)?)? as usize, offset: 0 })
        })?;
        let dwarf = loaded.dwarf();
        let unit = dwarf.unit(dwarf.units().next()?.ok_or_else(|| unexpected("no unit"))?)?;
        let unit = unit.unit_ref(&dwarf);
        let mut tree = Tree::default();
        let root = read::read(&mut tree, &loaded, unit)?;
        let skeleton = Skeleton::new(&mut tree, root, unit.encoding().version)?;
        let lines = LineTable::new(&loaded, unit)?;
        Ok(Self { plan, tree, skeleton, grafts: Grafts::default(), lines, ranges: Vec::new() })
    }

    /// `symbols` says what each symbol of the piece has become in the object.
    pub fn add(&mut self, described: &PlannedPiece, object: &[u8], symbols: &[Option<(usize, i64)>]) -> Result<()> {
        let loaded = Loaded::new(object, |index, _| {
            symbols.get(index).copied().flatten().map(|(symbol, offset)| Address { symbol, offset })
        })?;
        if !loaded.has_every_address() {
            return Err(unexpected("an address in code that was left out"));
        }
        let dwarf = loaded.dwarf();
        let Some(header) = dwarf.units().next()? else { return Ok(()) };
        let unit = dwarf.unit(header)?;
        let unit = unit.unit_ref(&dwarf);
        let piece = Piece { described, legends: &self.plan.description.source_maps, skeleton: &self.skeleton };

        let mut ranges = unit.unit_ranges()?;
        while let Some(range) = ranges.next()? {
            self.ranges.extend(loaded.range(range));
        }
        self.lines.add(&loaded, unit, &piece)?;
        let root = read::read(&mut self.tree, &loaded, unit)?;
        self.grafts.add(&mut self.tree, root, &piece)
    }

    pub fn finish(self, object: &mut Object) -> Result<()> {
        let Self { mut tree, skeleton, grafts, lines, ranges, .. } = self;
        let functions = grafts.finish(&mut tree, &skeleton)?;
        prune::prune(&mut tree, &skeleton, functions);
        // LLVM writes no unit that would say nothing.
        if ranges.is_empty() && tree[skeleton.root].children.is_empty() {
            return Ok(());
        }
        let ranges = coalesce(ranges, object);
        write::write(tree, &skeleton, ranges, lines, object)
    }
}

/// Joins ranges that only padding separates.
fn coalesce(mut ranges: Vec<Range>, object: &Object) -> Vec<Range> {
    ranges.sort_by_key(|range| (range.start.symbol, range.start.offset));
    ranges.dedup_by(|next, last| {
        let Place::Section(section) = object.symbols[last.start.symbol].place else { return false };
        let distance = next.start.offset.abs_diff(last.start.offset);
        let adjacent =
            next.start.symbol == last.start.symbol && distance < last.length + object.sections[section].align;
        if adjacent {
            last.length = distance + next.length;
        }
        adjacent
    });
    ranges
}
