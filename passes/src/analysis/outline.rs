//! Gathers from a finished walk what its record keeps.

use super::poison::never_poison;
use super::predicates::Point;
use super::walk::{CallSite, Walk};
use crate::ValueId;
use crate::expr::Expr;
use crate::ids::{ExprId, PredicateId, TrackedId};
use crate::ir::{BlockId, Op, Terminator, Type};
use crate::record::{Block, Callee, Choice, Loop, Outline, Predicate, Tracked, Use, User};

impl Walk<'_> {
    pub(super) fn outline(&mut self) -> Outline {
        let callees = self.callees();
        if self.body.function.opaque {
            return Outline { callees, ..Outline::default() };
        }
        let returns = std::mem::take(&mut self.returns);
        let result = self.body.function.result.width().map(|width| self.join(width, returns));
        let values = self.values();
        let (uses, predicates) = self.uses(&values);
        let (blocks, loops) = (self.blocks(), self.counted_loops());
        Outline { result, callees, blocks, values, uses, predicates, loops, terms: Box::default() }
    }

    fn callees(&mut self) -> Box<[Callee]> {
        let mut calls = std::mem::take(&mut self.calls);
        calls.sort_by(|a, b| (a.slot, &a.types).cmp(&(b.slot, &b.types)));
        let merge = |sites: &[CallSite]| {
            let reached = self.either(sites.iter().map(|site| site.reached).collect());
            let argument = |(index, &ty): (usize, &Type)| {
                let arms = sites.iter().filter_map(|site| Some([site.reached, site.arguments[index]?]));
                (ty, ty.width().map(|width| self.join(width, arms.collect())))
            };
            Callee {
                slot: sites[0].slot,
                reached,
                arguments: sites[0].types.iter().enumerate().map(argument).collect(),
            }
        };
        calls.chunk_by(|a, b| (a.slot, &a.types) == (b.slot, &b.types)).map(merge).collect()
    }

    fn reachable_blocks(&self) -> impl Iterator<Item = (BlockId, ExprId)> {
        self.reached.iter().enumerate().filter_map(|(index, reached)| Some((BlockId::new(index), (*reached)?)))
    }

    fn blocks(&self) -> Box<[Block]> {
        let body = self.body;
        let describe = |(block, reached)| {
            let successors = body.tree.successors(block).iter();
            let mut edges: Vec<_> = successors.map(|&to| (body.label(to), self.edges[&(block, to)])).collect();
            edges.sort_unstable();
            edges.dedup();
            let choice = match body.block(block).terminator {
                Terminator::Branch { .. } if edges.len() > 1 => Some(Choice::Branch),
                Terminator::Switch { .. } if edges.len() > 1 => Some(Choice::Switch),
                _ => None,
            };
            Block { label: body.label(block), reached, edges: edges.into(), choice }
        };
        self.reachable_blocks().map(describe).collect()
    }

    fn values(&self) -> Box<[Tracked]> {
        let safe = never_poison(self.body);
        let track = |(index, flow): (usize, &Option<ExprId>)| {
            let (value, node) = (ValueId::new(index), (*flow)?);
            let definition = self.body.definition(value);
            // An offset is never constant, and that it is not null shows in the values that use it.
            let is_offset = definition.is_some_and(|(_, instruction)| matches!(instruction.op, Op::Offset(_)));
            if is_offset || matches!(self.table.expr(node), Expr::Any | Expr::NonNull) {
                return None;
            }
            let reached = definition.map_or(Some(self.called), |(block, _)| self.reached[block.index()])?;
            let is_pointer = matches!(self.body.type_of(value), Type::Pointer(_));
            // Something is known of a load only if its global holds a constant, and then it is not poison.
            let never_poison = safe[index] || matches!(self.body.op(value), Some(Op::LoadGlobal(_)));
            Some(Tracked { value, node, reached, is_pointer, never_poison })
        };
        self.flows.iter().enumerate().filter_map(track).collect()
    }

    /// The uses of tracked values, and the predicates that hold at some use of their subject.
    fn uses(&self, values: &[Tracked]) -> (Box<[Use]>, Box<[Predicate]>) {
        let (body, map) = (self.body, &self.predicates);
        let mut tracked = vec![None; body.value_count()];
        for (index, it) in values.iter().enumerate() {
            tracked[it.value.index()] = Some(TrackedId::new(index));
        }
        let mut uses = Vec::new();
        let mut is_seen = vec![false; map.predicates.len()];
        let mut note = |value: ValueId, user, reached, mut predicate: Option<PredicateId>| {
            uses.extend(tracked[value.index()].map(|value| Use { user, value, reached }));
            while let Some(id) = predicate.filter(|id| !std::mem::replace(&mut is_seen[id.index()], true)) {
                predicate = map.predicates[id.index()].outer;
            }
        };
        for (block, reached) in self.reachable_blocks() {
            for (index, (result, instruction)) in body.instructions(block).enumerate() {
                let pure = result.filter(|_| instruction.op.is_pure()).and_then(|result| tracked[result.index()]);
                let user = pure.map_or(User::Lasting, User::Pure);
                let Op::Phi(incoming) = &instruction.op else {
                    let point = Point::before(body, block, index);
                    instruction.op.for_each_use(|value| note(value, user, reached, map.at(value, point)));
                    continue;
                };
                for (from, operand) in incoming {
                    if let (Some(value), Some(&edge)) = (operand.value(), self.edges.get(&(*from, block))) {
                        note(value, user, edge, map.on_edge(body, value, *from, block));
                    }
                }
            }
            let (operand, user) = match &body.block(block).terminator {
                Terminator::Return(result) => (result.as_ref(), User::Lasting),
                other => (other.condition(), User::Choice(body.label(block))),
            };
            if let Some(value) = operand.and_then(|operand| operand.value()) {
                note(value, user, reached, map.at(value, Point::end_of(body, block)));
            }
        }
        uses.sort_unstable();
        uses.dedup();
        let seen = map.predicates.iter().zip(&self.narrowed).zip(is_seen).filter(|(_, is_seen)| *is_seen);
        (
            uses.into(),
            seen.map(|((predicate, &narrowed), _)| Predicate { narrowed, ..predicate.what.clone() }).collect(),
        )
    }

    /// Outer loops first.
    pub(super) fn counted_loops(&mut self) -> Box<[Loop]> {
        let (body, forest) = (self.body, self.loops);
        let mut loops = Vec::new();
        for (id, natural) in forest.iter() {
            let (iterations, exactness) = self.evolutions.count(&mut self.table, id);
            loops.push(Loop {
                header: body.label(natural.header),
                parent: natural.parent.map(|parent| body.label(forest.get(parent).header)),
                depth: natural.depth,
                exiting: natural.exiting.iter().map(|&block| body.label(block)).collect(),
                iterations,
                exactness,
                inductions: Vec::new(),
            });
        }
        for &(id, value, node) in &self.inductions {
            loops[id.index()].inductions.push((value, node));
        }
        loops.reverse();
        loops.into()
    }
}
