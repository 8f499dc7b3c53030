//! Looks up what the stand-ins of one piece stand for. `llvm/shim/debug.h` says how they are numbered.

use optd_jobs::SourceMap;

use super::skeleton::Skeleton;
use super::tree::{Id, decimal};
use super::{Error, Result, unexpected};
use crate::plan::PlannedPiece;

pub struct Piece<'a> {
    pub described: &'a PlannedPiece,
    pub legends: &'a [SourceMap],
    pub skeleton: &'a Skeleton,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Position {
    /// An index into the line table's files.
    pub file: u64,
    pub line: u64,
    pub column: u64,
}

fn unlisted() -> Error {
    unexpected("a stand-in that no legend has")
}

impl<'a> Piece<'a> {
    fn legend(&self, origin: usize) -> Result<&'a SourceMap> {
        self.described.origins.get(origin).and_then(|&(_, index)| self.legends.get(index as usize)).ok_or_else(unlisted)
    }

    /// The legend of the subprogram or file that has this name.
    pub fn origin(&self, name: &[u8]) -> Result<&'a SourceMap> {
        self.legend(decimal(name).ok_or_else(unlisted)?)
    }

    /// The subprogram that a call's target has in the skeleton. `None` if the input describes none.
    pub fn callee(&self, name: &[u8]) -> Result<Option<Id>> {
        let number = match name.strip_prefix(b"@") {
            Some(member) => {
                *decimal(member).and_then(|member| self.described.callees.get(member)).ok_or_else(unlisted)?
            }
            None => Some(self.origin(name)?.subprogram),
        };
        number.map(|number| self.skeleton.subprogram(number)).transpose()
    }

    pub fn local(&self, legend: &SourceMap, number: Option<u64>) -> Result<Id> {
        let local = number.and_then(|number| legend.locals.get(number.checked_sub(1)? as usize));
        self.skeleton.local(*local.ok_or_else(unlisted)?)
    }

    /// `line` is not 0.
    pub fn position(&self, line: u64, column: u64) -> Result<Position> {
        let origins = self.described.origins.len() as u64;
        let legend = self.legend(line.checked_rem(origins).ok_or_else(unlisted)? as usize)?;
        let line = (line / origins).checked_sub(1).and_then(|index| legend.lines.get(index as usize));
        let line = line.ok_or_else(unlisted)?;
        let column = match column.checked_sub(1) {
            Some(index) => *legend.columns.get(line.first_column as usize + index as usize).ok_or_else(unlisted)?,
            None => 0,
        };
        Ok(Position { file: self.skeleton.file(line.file)?, line: line.number.into(), column: column.into() })
    }
}
