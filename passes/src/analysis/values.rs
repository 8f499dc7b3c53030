//! The flow expression of each value, at its definition and under the predicates of each use.

use super::predicates::Point;
use super::walk::{OpenPhi, Walk};
use crate::expr::{Expr, Recurrence};
use crate::ids::{ExprId, PredicateId};
use crate::ir::{BlockId, Comparison, Instruction, Op, Operand, Type};
use crate::record::{InputKind, Term, Test};
use crate::{Int, ValueId};

impl<'a> Walk<'a> {
    pub(super) fn define_parameters(&mut self) {
        let function = self.body.function;
        for (index, parameter) in function.parameters.iter().enumerate() {
            let Some(width) = parameter.ty.width() else { continue };
            let flow = if parameter.opaque || function.opaque {
                self.table.any(width)
            } else {
                self.table.input(InputKind::Argument(index as u32), width)
            };
            self.flows[index] = Some(flow);
            self.evolutions.define(&mut self.table, ValueId::new(index), None, flow);
        }
    }

    pub(super) fn define(&mut self, value: ValueId, instruction: &'a Instruction, block: BlockId, point: Point) {
        let Some(width) = instruction.ty.width().filter(|_| !self.body.function.opaque) else { return };
        let (mut flow, evolution) = match &instruction.op {
            Op::Phi(incoming) => self.phi(value, width, block, incoming),
            _ => {
                let flow = self.flow_of(instruction, width, point).unwrap_or_else(|| self.table.any(width));
                (flow, self.evolutions.of_instruction(&mut self.table, value))
            }
        };
        // Algebra may show that an integer is constant. For a pointer it would lose track of the object.
        if let (Type::Int(_), Some(evolution)) = (instruction.ty, evolution)
            && self.table.as_constant(evolution).is_some()
        {
            flow = evolution;
        }
        self.flows[value.index()] = Some(flow);
        self.evolutions.define(&mut self.table, value, evolution, flow);
    }

    fn flow_of(&mut self, instruction: &Instruction, width: u32, point: Point) -> Option<ExprId> {
        let mut flow = |operand, width| self.flow_at(operand, width, point);
        let expr = match &instruction.op {
            Op::Binary(op, flags, a, b) => Expr::Binary(*op, *flags, [flow(a, width), flow(b, width)]),
            Op::Compare(comparison, ty, a, b) => {
                Expr::Compare(*comparison, [flow(a, ty.width()?), flow(b, ty.width()?)])
            }
            Op::Cast(cast, from, operand) => Expr::Cast(*cast, flow(operand, from.width()?)),
            Op::Select(condition, a, b) => Expr::Select([flow(condition, 1), flow(a, width), flow(b, width)]),
            Op::Offset(offset) if offset.in_bounds => {
                let base = flow(&offset.base, width);
                if matches!(self.table.expr(base), Expr::InBounds(_) | Expr::NonNull) {
                    return Some(base);
                }
                Expr::InBounds(base)
            }
            Op::NonNull(_) => Expr::NonNull,
            Op::LoadGlobal(slot) => return Some(self.table.input(InputKind::Global(*slot, instruction.ty), width)),
            Op::Call(call) if call.matches_callee && !call.pinned => {
                return Some(self.table.input(InputKind::Result(call.callee, instruction.ty), width));
            }
            _ => return None,
        };
        Some(self.table.intern(width, expr))
    }

    /// The flow expression and the evolution of a phi.
    fn phi(
        &mut self,
        value: ValueId,
        width: u32,
        block: BlockId,
        incoming: &'a [(BlockId, Operand)],
    ) -> (ExprId, Option<ExprId>) {
        let tree = &self.body.tree;
        let is_behind = |from: BlockId| tree.rank(from) < tree.rank(block);
        let arms = self.arms(width, block, incoming.iter().filter(|(from, _)| is_behind(*from)));
        if tree.predecessors(block).last().is_none_or(|&latest| is_behind(latest)) {
            return (self.join(width, arms), self.evolutions.of_instruction(&mut self.table, value));
        }
        let mut evolution = None;
        if let Some(id) = self.loops.headed_by(block)
            && let Some(recurrence) = self.evolutions.of_loop_phi(&mut self.table, id, value, incoming)
        {
            let node = self.table.recurrence(recurrence);
            self.inductions.push((id, value, node));
            evolution = Some(node);
            if self.body.type_of(value) == Type::Int(width) {
                // An entry that is still to come lies on an irreducible cycle. Nothing is known yet of the tests on
                // the way there, so those before the other entries must not narrow the start either.
                let is_entered_later = |&from: &BlockId| !is_behind(from) && !self.loops.contains(id, from);
                let is_entered_later = tree.predecessors(block).iter().any(is_entered_later);
                let start = if is_entered_later { recurrence.start } else { self.join(width, arms) };
                return (self.table.recurrence(Recurrence { start, ..recurrence }), evolution);
            }
        }
        if arms.iter().any(|&[place, value]| Some(place) == self.reached[block.index()] && self.table.is_any(value)) {
            return (self.table.any(width), evolution);
        }
        let open = self.table.reserve(width, Expr::Join(Box::default()), 0);
        self.open_phis.push(OpenPhi { node: open, block, incoming });
        (open, evolution)
    }

    pub(super) fn close_phis(&mut self) {
        for OpenPhi { node: open, block, incoming } in std::mem::take(&mut self.open_phis) {
            let width = self.table.width(open);
            let mut arms = self.arms(width, block, incoming.iter());
            arms.sort_unstable();
            arms.dedup();
            self.table.redefine(open, width, Expr::Join(arms.into()));
        }
    }

    fn arms(
        &mut self,
        width: u32,
        to: BlockId,
        incoming: impl Iterator<Item = &'a (BlockId, Operand)>,
    ) -> Vec<[ExprId; 2]> {
        let arm = |(from, operand): &(BlockId, Operand)| {
            let edge = *self.edges.get(&(*from, to))?;
            let predicate = operand.value().and_then(|value| self.predicates.on_edge(self.body, value, *from, to));
            Some([edge, self.flow_under(operand, width, predicate)])
        };
        incoming.filter_map(arm).collect()
    }

    pub(super) fn flow_at(&mut self, operand: &Operand, width: u32, point: Point) -> ExprId {
        self.flow_under(operand, width, operand.value().and_then(|value| self.predicates.at(value, point)))
    }

    fn flow_under(&mut self, operand: &Operand, width: u32, predicate: Option<PredicateId>) -> ExprId {
        let known = match operand {
            Operand::Value(value) => predicate.and_then(|id| self.narrowed[id.index()]).or(self.flows[value.index()]),
            Operand::Int(value) => Some(self.table.constant(value.clone())),
            Operand::Address(slot) => Some(self.table.input(InputKind::Address(*slot), width)),
            Operand::Immediate(index) => Some(self.table.input(InputKind::Immediate(*index, Type::Int(width)), width)),
            Operand::Within(..) | Operand::Unknown => None,
        };
        known.unwrap_or_else(|| self.table.any(width))
    }

    /// Gives an expression to each predicate that is tested at `point`.
    pub(super) fn narrow_by_tests_at(&mut self, point: Point) {
        while let Some(predicate) = self.predicates.predicates.get(self.narrowed.len()).filter(|it| it.point == point) {
            let (subject, outer) = (predicate.what.subject, predicate.outer);
            let relation = relation(subject, self.body.type_of(subject), &predicate.what.test);
            let narrowed = self.body.type_of(subject).width().map(|width| {
                let before = self.flow_under(&Operand::Value(subject), width, outer);
                let Some((comparison, other)) = relation else { return before };
                let other = self.flow_at(&other, width, point);
                self.table.intern(width, Expr::Narrowed(comparison, [before, other]))
            });
            self.narrowed.push(narrowed);
        }
    }
}

/// How `test` constrains its subject, if in a way that may be used.
fn relation(subject: ValueId, ty: Type, test: &Test) -> Option<(Comparison, Operand)> {
    match test {
        Test::Case(value) => Some((Comparison::Eq, Operand::Int(value.clone()))),
        Test::Condition { condition, holds, .. } if *condition == subject => {
            Some((Comparison::Eq, Operand::Int(Int::new(1, (*holds).into()))))
        }
        Test::Condition { relation, .. } => match (ty, relation.clone()?) {
            (Type::Int(_), (comparison, Term::Int(value))) => Some((comparison, Operand::Int(value))),
            (Type::Int(_), (comparison, Term::Value(value))) => Some((comparison, Operand::Value(value))),
            // Equal pointers may still belong to different objects, so only null is learned from.
            (Type::Pointer(width), (comparison, Term::Null)) => Some((comparison, Operand::Int(Int::new(width, 0)))),
            _ => None,
        },
    }
}
