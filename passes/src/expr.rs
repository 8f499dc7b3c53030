//! The nodes of a record, and the rule by which each gets its fact from those of its operands.
//!
//! Two kinds of expression share these nodes. A *scalar evolution* has only leaves that name one value, so it obeys
//! algebra. A *flow* expression mirrors the instructions and stands for a set: two calls of one function share a
//! node though their results differ. Flow expressions see predicates and dead edges, and are never rearranged.

use bincode::{Decode, Encode};
use dashu_int::IBig;

use crate::ids::{ExprId, InputId};
use crate::ir::{BinaryOp, Cast, Comparison, NoWrap};
use crate::{Fact, Int, Label, Range, ValueId};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub(crate) struct Node {
    pub width: u32,
    pub expr: Expr,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub(crate) enum Expr {
    Constant(Int),
    Any,
    NonNull,
    Input(InputId),
    /// A value that scalar evolution does not look into, and the flow expression that bounds it.
    Unknown {
        value: ValueId,
        flow: ExprId,
    },
    Cast(Cast, ExprId),
    /// A sum, product, minimum or maximum in canonical form.
    Chain(BinaryOp, Box<[ExprId]>),
    /// The flags are part of a node's identity, so they never reach an instruction that lacks them.
    Binary(BinaryOp, NoWrap, [ExprId; 2]),
    Recurrence(Recurrence),
    /// How often the loop with this header goes round: at most the greatest value of `limit`.
    Iterations {
        header: Label,
        limit: Option<ExprId>,
    },
    Compare(Comparison, [ExprId; 2]),
    /// The first operand, where it is known to compare so with the second.
    Narrowed(Comparison, [ExprId; 2]),
    /// The condition, then the two arms.
    Select([ExprId; 3]),
    /// A pointer into the same object as the operand.
    InBounds(ExprId),
    /// Any of some values, each given after the place that it comes from.
    Join(Box<[[ExprId; 2]]>),
    /// A place reached from the first operand if the second is one of `values`, or with `default` if it is none.
    Edge {
        operands: [ExprId; 2],
        values: Box<[Int]>,
        default: bool,
    },
    /// A place reached from any of these.
    Either(Box<[ExprId]>),
}

/// `{start,+,step}`. With a flag, the value is poison from the first step that overflows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub(crate) struct Recurrence {
    pub start: ExprId,
    pub step: ExprId,
    pub iterations: ExprId,
    pub flags: NoWrap,
}

/// Expands to the same walk over shared and over mutable operands.
macro_rules! visit_operands {
    ($expr:expr, $visit:ident, $iter:ident) => {
        match $expr {
            Expr::Constant(_) | Expr::Any | Expr::NonNull | Expr::Input(_) => {}
            Expr::Unknown { flow: operand, .. } | Expr::Cast(_, operand) | Expr::InBounds(operand) => $visit(operand),
            Expr::Chain(_, operands) | Expr::Either(operands) => operands.$iter().for_each($visit),
            Expr::Binary(_, _, operands)
            | Expr::Compare(_, operands)
            | Expr::Narrowed(_, operands)
            | Expr::Edge { operands, .. } => operands.$iter().for_each($visit),
            Expr::Recurrence(Recurrence { start, step, iterations, .. }) => {
                [start, step, iterations].into_iter().for_each($visit)
            }
            Expr::Iterations { limit, .. } => limit.$iter().for_each($visit),
            Expr::Select(operands) => operands.$iter().for_each($visit),
            Expr::Join(arms) => arms.$iter().flatten().for_each($visit),
        }
    };
}

impl Expr {
    pub fn for_each_operand(&self, mut visit: impl FnMut(ExprId)) {
        let mut visit = |operand: &ExprId| visit(*operand);
        visit_operands!(self, visit, iter)
    }

    pub fn for_each_operand_mut(&mut self, mut visit: impl FnMut(&mut ExprId)) {
        visit_operands!(self, visit, iter_mut)
    }

    /// The bytes that it owns.
    pub fn footprint(&self) -> usize {
        match self {
            Expr::Chain(_, operands) | Expr::Either(operands) => size_of_val(&**operands),
            Expr::Join(arms) => size_of_val(&**arms),
            Expr::Edge { values, .. } => size_of_val(&**values),
            _ => 0,
        }
    }

    /// Whether its fact is the same under all inputs, so that it needs no list of users.
    pub fn is_constant(&self) -> bool {
        matches!(self, Expr::Constant(_) | Expr::Any | Expr::NonNull)
    }
}

impl Node {
    /// Derives this node's fact from those of `nodes`. An input that is not given is unknown.
    pub fn derive(&self, nodes: &[Node], facts: &[Fact], inputs: &[Fact]) -> Fact {
        let fact = |id: &ExprId| &facts[id.index()];
        let range = |id: &ExprId| fact(id).range(nodes[id.index()].width);
        match &self.expr {
            Expr::Constant(value) => Fact::int(value),
            Expr::Any | Expr::Iterations { limit: None, .. } => Fact::Any,
            Expr::NonNull => Range::non_zero(self.width).into(),
            Expr::Input(input) => inputs.get(input.index()).cloned().unwrap_or(Fact::Any),
            Expr::Unknown { flow: same, .. } | Expr::Iterations { limit: Some(same), .. } => fact(same).clone(),
            Expr::Cast(cast, operand) => range(operand).cast(*cast, self.width).into(),
            Expr::Chain(op, operands) => {
                let mut ranges = operands.iter().map(range);
                let first = ranges.next().map_or_else(|| Range::full(self.width), |first| first.into_owned());
                ranges.fold(first, |total, next| total.binary(*op, NoWrap::NONE, &next)).into()
            }
            Expr::Binary(op, flags, [a, b]) => range(a).binary(*op, *flags, &range(b)).into(),
            Expr::Recurrence(Recurrence { start, step, iterations, flags }) => {
                // A limit without a value is poison, and a loop that tests poison never goes round.
                let steps = match nodes[iterations.index()].expr {
                    Expr::Iterations { limit: None, .. } => None,
                    _ => Some(range(iterations).hull(false).map_or(IBig::ZERO, |hull| hull.high)),
                };
                range(start).recurrence(&range(step), *flags, steps).into()
            }
            Expr::Compare(comparison, [a, b]) => match (fact(a), fact(b)) {
                // Different names prove nothing: they may be aliases, or constants that get merged.
                (Fact::Address(a), Fact::Address(b)) if a == b => {
                    Fact::int(&Int::new(1, comparison.holds_for_equals().into()))
                }
                _ => range(a).compare(*comparison, &range(b)).into(),
            },
            Expr::Narrowed(comparison, [subject, other]) => {
                let narrowed = range(subject).satisfying(*comparison, &range(other));
                let is_address = matches!(fact(subject), Fact::Address(_));
                if is_address && !narrowed.is_empty() { fact(subject).clone() } else { narrowed.into() }
            }
            Expr::Select([condition, if_true, if_false]) => {
                let arm =
                    |outcome, arm| if fact(condition).may_be(&Int::new(1, outcome)) { fact(arm) } else { &Fact::Never };
                arm(1, if_true).join(arm(0, if_false), self.width)
            }
            Expr::InBounds(base) if !fact(base).is_possible() => Fact::Never,
            Expr::InBounds(base) if fact(base).may_be(&Int::new(self.width, 0)) => Fact::Any,
            Expr::InBounds(_) => Range::non_zero(self.width).into(),
            Expr::Join(arms) => arms
                .iter()
                .filter(|[place, _]| fact(place).is_possible())
                .fold(Fact::Never, |joined, [_, value]| joined.join(fact(value), self.width)),
            Expr::Edge { operands: [from, selector], values, default } => {
                let taken = || {
                    let range = range(selector);
                    let matched = values.iter().filter(|value| range.contains(value)).count();
                    if *default { range.len() > IBig::from(matched) } else { matched > 0 }
                };
                Fact::reached(fact(from).is_possible() && taken())
            }
            Expr::Either(places) => Fact::reached(places.iter().any(|place| fact(place).is_possible())),
        }
    }
}
