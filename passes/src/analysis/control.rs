//! The expressions that say whether a block is reached and whether an edge is taken.

use std::collections::BTreeMap;

use super::predicates::Point;
use super::walk::Walk;
use crate::Int;
use crate::expr::Expr;
use crate::ids::ExprId;
use crate::ir::{BlockId, Terminator};

impl Walk<'_> {
    pub(super) fn enter(&mut self, block: BlockId) -> ExprId {
        let tree = &self.body.tree;
        // A back edge is taken only after its header was reached in another way.
        let ways_in = tree.predecessors(block).iter().filter(|&&from| !tree.dominates(block, from));
        let edges: Option<Vec<ExprId>> = ways_in.map(|&from| self.edges.get(&(from, block)).copied()).collect();
        let reached = match edges {
            Some(edges) if !edges.is_empty() => self.either(edges),
            // The entry, or a way into an irreducible cycle: assume that it is reached whenever it could be.
            _ => self.reached[tree.parent(block).index()].unwrap_or(self.called),
        };
        self.reached[block.index()] = Some(reached);
        reached
    }

    pub(super) fn leave(&mut self, block: BlockId, reached: ExprId) {
        for &to in self.body.tree.successors(block) {
            self.edges.insert((block, to), reached);
        }
        let (selector, cases, default) = match &self.body.block(block).terminator {
            _ if self.body.function.opaque => return,
            Terminator::Branch { condition, if_true, if_false } => {
                (condition, &vec![(Int::new(1, 1), *if_true)], if_false)
            }
            Terminator::Switch { selector, cases, default } => (selector, cases, default),
            Terminator::Return(_) | Terminator::Jump(_) => return,
        };
        let Some((first, _)) = cases.first() else { return };
        let selector = self.flow_at(selector, first.width(), Point::end_of(self.body, block));
        if self.table.is_any(selector) {
            return;
        }
        let mut values = BTreeMap::<BlockId, Vec<Int>>::from([(*default, Vec::new())]);
        for (value, to) in cases.iter().filter(|(_, to)| to != default) {
            for to in [*to, *default] {
                values.entry(to).or_default().push(value.clone());
            }
        }
        for (to, values) in values {
            let edge = Expr::Edge { operands: [reached, selector], values: values.into(), default: to == *default };
            self.edges.insert((block, to), self.table.intern(1, edge));
        }
    }
}
