//! Looks up what the stand-ins of one piece stand for. `llvm/shim/debug.h` says how they are numbered.

use optd_jobs::SourceMap;
use rustc_hash::FxHashSet;

use super::error::{Error, Result, unexpected};
use super::skeleton::{Numbers, Skeletons};
use super::tree::{FileId, Id, decimal};
use crate::plan::{Partition, PlannedPiece};

pub struct Piece<'a> {
    pub partition: &'a Partition,
    pub planned: &'a PlannedPiece,
    pub skeletons: &'a Skeletons,
    /// The symbols that the partition takes from others.
    pub imported: &'a FxHashSet<&'a [u8]>,
}

/// A subprogram as one function of one input sees it.
#[derive(Clone, Copy)]
pub struct Origin<'a> {
    map: &'a SourceMap,
    numbers: &'a Numbers,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Position {
    pub file: FileId,
    pub line: u64,
    pub column: u64,
}

fn unlisted() -> Error {
    unexpected("a stand-in that no source map has")
}

impl Origin<'_> {
    pub fn subprogram(self) -> Result<Id> {
        self.numbers.subprogram(self.map.subprogram)
    }

    pub fn file(self) -> Result<FileId> {
        self.numbers.file(self.map.file)
    }

    pub fn local(self, number: Option<u64>) -> Result<Id> {
        let local = number.and_then(|number| self.map.locals.get(number.checked_sub(1)? as usize));
        self.numbers.local(*local.ok_or_else(unlisted)?)
    }
}

impl<'a> Piece<'a> {
    fn origin_at(&self, index: usize) -> Result<Origin<'a>> {
        // The skeletons have been read by these pairs, so each is in range.
        let &(input, origin) = self.planned.origins.get(index).ok_or_else(unlisted)?;
        let map = &self.partition.debug[input as usize].description.source_maps[origin as usize];
        Ok(Origin { map, numbers: &self.skeletons.numbers[input as usize] })
    }

    /// The origin of the subprogram or file that has this name.
    pub fn origin(&self, name: &[u8]) -> Result<Origin<'a>> {
        self.origin_at(decimal(name).ok_or_else(unlisted)?)
    }

    /// The unit that describes the piece's code. A function mentions its own subprogram first.
    pub fn unit(&self) -> Result<usize> {
        self.skeletons.unit_of(self.origin_at(0)?.subprogram()?)
    }

    /// Whether another input may have the subprogram of a callee: it defines that, or its code calls it from here.
    pub fn may_be_described_elsewhere(&self, symbol: &[u8]) -> bool {
        self.imported.contains(symbol)
            || self.planned.origins.iter().any(|&(input, _)| !self.partition.debug[input as usize].is_own)
    }

    /// The subprogram that a member has in the partition's own input, if any.
    pub fn callee(&self, member: usize) -> Result<Option<Id>> {
        let own = self.partition.debug.iter().position(|input| input.is_own);
        let number = self.planned.callees.get(member).copied().flatten();
        own.zip(number).map(|(own, number)| self.skeletons.numbers[own].subprogram(number)).transpose()
    }

    /// What a member is called in the object, if the piece knows it by a placeholder.
    pub fn static_name(&self, member: usize) -> Option<&'a [u8]> {
        let symbol = (*self.planned.statics.get(member)?)?;
        Some(self.partition.symbols.get(symbol as usize)?.name.as_bytes())
    }

    /// `line` is not 0.
    pub fn position(&self, line: u64, column: u64) -> Result<Position> {
        let origins = self.planned.origins.len() as u64;
        let Origin { map, numbers } = self.origin_at(line.checked_rem(origins).ok_or_else(unlisted)? as usize)?;
        let line = (line / origins).checked_sub(1).and_then(|index| map.lines.get(index as usize));
        let line = line.ok_or_else(unlisted)?;
        let column = match column.checked_sub(1) {
            Some(index) => *map.columns.get(line.first_column as usize + index as usize).ok_or_else(unlisted)?,
            None => 0,
        };
        Ok(Position { file: numbers.file(line.file)?, line: line.number.into(), column: column.into() })
    }
}
