//! How far from its base an access can lie, by scalar evolution, trip counts and the predicates that hold there.

use bincode::{Decode, Encode};

use super::predicates::Point;
use super::walk::Walk;
use crate::expr::Expr;
use crate::ids::ExprId;
use crate::ir::{BlockId, Op, Operand};
use crate::{Fact, Range, ValueId};

/// How deep an expression is searched, and a chain of casts followed.
const DEPTH: u32 = 6;

/// The part of an offset that is not constant.
#[derive(Clone, Debug)]
pub struct Access {
    pub block: BlockId,
    /// A pointer that has come through a phi or a select, and the base from which its distance counts.
    pub distance: Option<(ValueId, Operand)>,
    /// Each signed index with its scale.
    pub indices: Vec<(ValueId, i64)>,
}

/// What limits an offset, the most telling last.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub enum Evidence {
    Constant,
    /// A predicate, a mask or a narrow type.
    Range,
    TripCount,
}

/// The least and the greatest offset.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bound {
    pub low: i128,
    pub high: i128,
    pub evidence: Evidence,
}

/// The terms of one access, each with its scale and with what may limit it.
pub(super) type Terms = Vec<(ExprId, i64, Evidence)>;

impl Walk<'_> {
    pub(super) fn terms(&mut self, access: &Access) -> Option<Terms> {
        let is_reached = self.body.tree.is_reachable(access.block) && !self.body.function.opaque;
        let point = is_reached.then(|| Point::before(self.body, access.block, 0))?;
        let mut terms = Vec::new();
        for &(index, scale) in &access.indices {
            terms.push((self.narrowed_at(index, point, DEPTH)?, scale));
        }
        if let Some((pointer, base)) = &access.distance {
            let width = self.body.type_of(*pointer).width()?;
            let [pointer, base] =
                [&Operand::Value(*pointer), base].map(|it| self.evolutions.operand(&mut self.table, it, width, 0));
            terms.push((self.table.subtract(pointer?, base?), 1));
        }
        let evidence = |node| if self.recurs(node, DEPTH) { Evidence::TripCount } else { Evidence::Range };
        Some(terms.into_iter().map(|(node, scale)| (node, scale, evidence(node))).collect())
    }

    /// A cast may have been hoisted above the test of its operand.
    fn narrowed_at(&mut self, value: ValueId, point: Point, depth: u32) -> Option<ExprId> {
        let width = self.body.type_of(value).width()?;
        match (self.body.op(value), self.predicates.at(value, point)) {
            (Some(&Op::Cast(cast, _, Operand::Value(operand))), None) if depth > 0 => {
                let operand = self.narrowed_at(operand, point, depth - 1)?;
                Some(self.table.intern(width, Expr::Cast(cast, operand)))
            }
            _ => Some(self.flow_at(&Operand::Value(value), width, point)),
        }
    }

    fn recurs(&self, node: ExprId, depth: u32) -> bool {
        let mut found = matches!(self.table.expr(node), Expr::Recurrence(_));
        if depth > 0 && !matches!(self.table.expr(node), Expr::Join(_)) {
            self.table.expr(node).for_each_operand(|operand| found = found || self.recurs(operand, depth - 1));
        }
        found
    }
}

/// `terms` are those of one access, each with its fact. `None` if one of them is unknown.
pub(super) fn sum<'f>(terms: impl Iterator<Item = (&'f Fact, i64, Evidence)>) -> Option<Bound> {
    let mut total = Bound { low: 0, high: 0, evidence: Evidence::Constant };
    for (fact, scale, evidence) in terms {
        let Fact::Range(range) = fact else { return None };
        let [a, b] = Range::ends(range)?.map(|end| i128::from(end) * i128::from(scale));
        total.low = total.low.checked_add(a.min(b))?;
        total.high = total.high.checked_add(a.max(b))?;
        total.evidence = total.evidence.max(evidence);
    }
    Some(total)
}
