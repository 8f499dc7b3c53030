//! The predicate map: for each use of a value, the branch, switch and `llvm.assume` conditions known there.
//!
//! It is a side table, and the function is not changed. Points are ordered along a preorder walk of the dominator
//! tree, so the points that a condition dominates form one run, and a query is a binary search.

use rustc_hash::FxHashMap;

use crate::ValueId;
use crate::cfg::Body;
use crate::ids::PredicateId;
use crate::ir::{BlockId, Comparison, Op, Operand, Terminator, Type};
use crate::record::{self, Origin, Term, Test};

/// The place just before an instruction or a terminator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Point {
    block: u32,
    instruction: u32,
}

impl Point {
    pub fn before(body: &Body, block: BlockId, instruction: usize) -> Self {
        Self { block: body.tree.subtree(block).start, instruction: instruction as u32 }
    }

    pub fn end_of(body: &Body, block: BlockId) -> Self {
        Self::before(body, block, body.block(block).instructions.len())
    }

    /// The first point after all that `block` dominates.
    fn beyond(body: &Body, block: BlockId) -> Self {
        Self { block: body.tree.subtree(block).end, instruction: 0 }
    }
}

pub(crate) struct Predicate {
    pub what: record::Predicate,
    /// Where the condition is tested.
    pub point: Point,
    /// The next predicate on the same subject that holds wherever this one does.
    pub outer: Option<PredicateId>,
}

#[derive(Default)]
pub(crate) struct PredicateMap {
    /// In the order in which a walk of the blocks in reverse postorder meets their tests.
    pub predicates: Vec<Predicate>,
    /// The innermost predicate on a value from each point on. Sorted.
    changes: Vec<(ValueId, Point, Option<PredicateId>)>,
    /// Predicates on an edge that does not dominate its target. Only phis see them.
    on_edges: FxHashMap<(BlockId, BlockId, ValueId), PredicateId>,
}

impl PredicateMap {
    pub fn new(body: &Body) -> Self {
        let mut builder = Builder { body, map: Self::default(), scopes: Vec::new(), edge_only: Vec::new() };
        for &block in body.tree.order() {
            builder.collect(block);
        }
        builder.finish()
    }

    /// The innermost predicate on `value` at `point`.
    pub fn at(&self, value: ValueId, point: Point) -> Option<PredicateId> {
        let after = self.changes.partition_point(|change| (change.0, change.1) <= (value, point));
        // The last change of every value is to `None`, so landing on another value does no harm.
        self.changes[..after].last()?.2
    }

    /// The innermost predicate on `value` as a phi in `to` receives it.
    pub fn on_edge(&self, body: &Body, value: ValueId, from: BlockId, to: BlockId) -> Option<PredicateId> {
        let point =
            if body.tree.predecessors(to).len() == 1 { Point::before(body, to, 0) } else { Point::end_of(body, from) };
        self.on_edges.get(&(from, to, value)).copied().or_else(|| self.at(value, point))
    }
}

#[derive(Clone, Copy)]
enum Scope {
    Points { first: Point, beyond: Point },
    Edge { from: BlockId, to: BlockId },
}

struct Builder<'a> {
    body: &'a Body<'a>,
    map: PredicateMap,
    /// The subject, the first point, the predicate, and the point beyond the last.
    scopes: Vec<(ValueId, Point, PredicateId, Point)>,
    edge_only: Vec<(BlockId, BlockId, PredicateId)>,
}

/// What all the predicates of one test share.
#[derive(Clone, Copy)]
struct Site {
    origin: Origin,
    point: Point,
    scope: Scope,
}

impl Builder<'_> {
    fn collect(&mut self, block: BlockId) {
        let body = self.body;
        for (index, instruction) in body.block(block).instructions.iter().enumerate() {
            if let Op::Assume(condition) = &instruction.op {
                let site = Site {
                    origin: Origin::Assume { block: body.label(block) },
                    point: Point::before(body, block, index),
                    scope: Scope::Points {
                        first: Point::before(body, block, index + 1),
                        beyond: Point::beyond(body, block),
                    },
                };
                self.add_condition(site, condition, true);
            }
        }
        match &body.block(block).terminator {
            Terminator::Branch { condition, if_true, if_false } if if_true != if_false => {
                self.add_condition(self.edge(block, *if_true), condition, true);
                self.add_condition(self.edge(block, *if_false), condition, false);
            }
            Terminator::Switch { selector: Operand::Value(selector), cases, .. } => {
                let mut edges = FxHashMap::<BlockId, u32>::default();
                for &to in body.tree.successors(block) {
                    *edges.entry(to).or_default() += 1;
                }
                for (value, to) in cases.iter().filter(|(_, to)| edges[to] == 1) {
                    self.add(self.edge(block, *to), *selector, Test::Case(value.clone()));
                }
            }
            _ => {}
        }
    }

    fn edge(&self, from: BlockId, to: BlockId) -> Site {
        let body = self.body;
        let scope = match body.tree.predecessors(to) {
            [_] => Scope::Points { first: Point::before(body, to, 0), beyond: Point::beyond(body, to) },
            _ => Scope::Edge { from, to },
        };
        Site {
            origin: Origin::Edge { from: body.label(from), to: body.label(to) },
            point: Point::end_of(body, from),
            scope,
        }
    }

    fn add_condition(&mut self, site: Site, condition: &Operand, holds: bool) {
        for outcome in self.body.implied(condition, holds) {
            let (condition, holds) = (outcome.condition, outcome.holds);
            self.add(site, condition, Test::Condition { condition, holds, relation: None });
            let (compared, a, b) = match self.body.op(condition) {
                Some(Op::Compare(test, ty, a, b)) => (Some((if holds { *test } else { test.negated() }, *ty)), a, b),
                Some(Op::FloatCompare(a, b)) => (None, a, b),
                _ => continue,
            };
            for (subject, other, swap) in [(a, b, false), (b, a, true)] {
                let Some(subject) = subject.value().filter(|_| a != b) else { continue };
                let relation = compared.and_then(|(test, ty): (Comparison, Type)| {
                    Some((if swap { test.swapped() } else { test }, term(other, ty)?))
                });
                self.add(site, subject, Test::Condition { condition, holds, relation });
            }
        }
    }

    fn add(&mut self, site: Site, subject: ValueId, test: Test) {
        let id = PredicateId::new(self.map.predicates.len());
        let what = record::Predicate { subject, origin: site.origin, test, narrowed: None };
        self.map.predicates.push(Predicate { what, point: site.point, outer: None });
        match site.scope {
            Scope::Points { first, beyond } => self.scopes.push((subject, first, id, beyond)),
            Scope::Edge { from, to } => self.edge_only.push((from, to, id)),
        }
    }

    /// Nests the scopes of each value, and flattens them into a list of changes.
    fn finish(mut self) -> PredicateMap {
        let mut map = self.map;
        self.scopes.sort_unstable();
        for scopes in self.scopes.chunk_by(|a, b| a.0 == b.0) {
            let subject = scopes[0].0;
            let mut open: Vec<(PredicateId, Point)> = Vec::new();
            for scope in scopes.iter().map(Some).chain([None]) {
                while let Some((_, end)) = open.pop_if(|(_, end)| scope.is_none_or(|scope| *end <= scope.1)) {
                    map.changes.push((subject, end, open.last().map(|outer| outer.0)));
                }
                if let Some(&(_, first, id, beyond)) = scope {
                    map.predicates[id.index()].outer = open.last().map(|outer| outer.0);
                    map.changes.push((subject, first, Some(id)));
                    open.push((id, beyond));
                }
            }
        }
        for (from, to, id) in self.edge_only {
            let (subject, point) = (map.predicates[id.index()].what.subject, map.predicates[id.index()].point);
            let earlier = map.on_edges.insert((from, to, subject), id);
            map.predicates[id.index()].outer = earlier.or_else(|| map.at(subject, point));
        }
        map
    }
}

fn term(operand: &Operand, ty: Type) -> Option<Term> {
    match operand {
        Operand::Value(value) => Some(Term::Value(*value)),
        Operand::Int(value) if matches!(ty, Type::Int(_)) => Some(Term::Int(value.clone())),
        Operand::Int(_) => Some(Term::Null),
        Operand::Address(slot) => Some(Term::Address(*slot)),
        Operand::Within(..) | Operand::Immediate(_) | Operand::Unknown => None,
    }
}
