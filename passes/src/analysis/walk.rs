//! What the walk over a function's blocks has found so far.

use rustc_hash::FxHashMap;

use super::predicates::PredicateMap;
use crate::cfg::{Body, Loops};
use crate::expr::Expr;
use crate::ids::{ExprId, LoopId};
use crate::ir::{BlockId, Operand, Type};
use crate::scev::Evolutions;
use crate::table::Table;
use crate::{Slot, ValueId};

/// The state of the walk. None of it outlives the analysis.
pub(super) struct Walk<'a> {
    pub body: &'a Body<'a>,
    pub loops: &'a Loops,
    pub predicates: PredicateMap,
    pub evolutions: Evolutions<'a>,
    pub table: Table,
    pub called: ExprId,
    /// The flow expression of each value at its definition.
    pub flows: Vec<Option<ExprId>>,
    /// For each predicate met so far, the flow expression of its subject.
    pub narrowed: Vec<Option<ExprId>>,
    pub reached: Vec<Option<ExprId>>,
    pub edges: FxHashMap<(BlockId, BlockId), ExprId>,
    /// Phis that wait for values from blocks not yet visited.
    pub open_phis: Vec<OpenPhi<'a>>,
    pub inductions: Vec<(LoopId, ValueId, ExprId)>,
    pub calls: Vec<CallSite>,
    /// Where the function returns, and what.
    pub returns: Vec<[ExprId; 2]>,
}

pub(super) struct OpenPhi<'a> {
    pub node: ExprId,
    pub block: BlockId,
    pub incoming: &'a [(BlockId, Operand)],
}

pub(super) struct CallSite {
    pub slot: Slot,
    pub types: Vec<Type>,
    pub reached: ExprId,
    pub arguments: Vec<Option<ExprId>>,
}

impl Walk<'_> {
    pub fn either(&mut self, mut places: Vec<ExprId>) -> ExprId {
        places.sort_unstable();
        places.dedup();
        if let [only] = places[..] { only } else { self.table.intern(1, Expr::Either(places.into())) }
    }

    /// A value that comes from one of several places. It is only used where one of them was reached.
    pub fn join(&mut self, width: u32, mut arms: Vec<[ExprId; 2]>) -> ExprId {
        arms.sort_unstable();
        arms.dedup();
        match arms[..] {
            [[_, first], ..] if arms.iter().all(|arm| arm[1] == first) => first,
            _ if arms.iter().any(|&[place, value]| place == self.called && self.table.is_any(value)) => {
                self.table.any(width)
            }
            _ => self.table.intern(width, Expr::Join(arms.into())),
        }
    }
}
