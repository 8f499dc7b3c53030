//! Writes expressions, predicates and facts the way LLVM's own printers do.

use crate::evaluation::Evaluation;
use crate::expr::{Expr, Recurrence};
use crate::ids::ExprId;
use crate::ir::{Cast, NoWrap};
use crate::name::global_name;
use crate::record::{Choice, Exactness, InputKind, Loop, Origin, Predicate, Record, Term, Test};
use crate::{Fact, Slot, ValueId};

/// Gives the name of the symbol in a slot, without `@`.
pub type Names<'a> = &'a dyn Fn(Slot) -> String;

impl Choice {
    pub(super) fn noun(self) -> &'static str {
        match self {
            Choice::Branch => "branch",
            Choice::Switch => "switch",
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Notation<'a> {
    pub record: &'a Record,
    pub names: Names<'a>,
}

impl Notation<'_> {
    pub fn symbol(self, slot: Slot) -> String {
        global_name(&(self.names)(slot))
    }

    pub fn input(self, kind: InputKind) -> String {
        match kind {
            InputKind::Called => "entry".into(),
            InputKind::Argument(index) => format!("argument {}", ValueId(index)),
            InputKind::Result(slot, _) => format!("result of {}", self.symbol(slot)),
            InputKind::Global(slot, _) => self.symbol(slot),
            InputKind::Address(slot) => format!("address of {}", self.symbol(slot)),
            InputKind::Immediate(index, _) => format!("immediate {index}"),
        }
    }

    pub fn expression(self, id: ExprId) -> String {
        // Enough for every scalar evolution. Flow expressions share nodes freely and may be cyclic.
        self.write(id, &mut 400)
    }

    /// An expression cut off after a few nodes.
    pub fn sketch(self, id: ExprId) -> String {
        self.write(id, &mut 12)
    }

    fn write(self, id: ExprId, budget: &mut u32) -> String {
        let Some(left) = budget.checked_sub(1) else { return "...".into() };
        *budget = left;
        let node = &self.record.nodes[id.index()];
        let mut list = |parts: &[ExprId], separator: &str| {
            let shown = parts.len().min(*budget as usize + 1);
            parts[..shown].iter().map(|&part| self.write(part, budget)).collect::<Vec<_>>().join(separator)
        };
        match &node.expr {
            Expr::Constant(value) => value.to_string(),
            Expr::Any => "unknown".into(),
            Expr::NonNull => "nonnull".into(),
            Expr::Input(input) => match self.record.inputs[input.index()].kind {
                InputKind::Called => "entry".into(),
                InputKind::Argument(index) => ValueId(index).to_string(),
                InputKind::Result(slot, _) => format!("(call {})", self.symbol(slot)),
                InputKind::Global(slot, _) => format!("(load {})", self.symbol(slot)),
                InputKind::Address(slot) => self.symbol(slot),
                InputKind::Immediate(index, _) => format!("(immediate {index})"),
            },
            Expr::Unknown { value, .. } => value.to_string(),
            Expr::Cast(cast, operand) => {
                let from = self.record.nodes[operand.index()].width;
                let prefix = match cast {
                    Cast::Truncate => format!("trunc i{from}"),
                    Cast::ZeroExtend => format!("zext i{from}"),
                    Cast::SignExtend => format!("sext i{from}"),
                    Cast::PointerToInt => "ptrtoint ptr".into(),
                };
                format!("({prefix} {} to i{})", list(&[*operand], ""), node.width)
            }
            Expr::Chain(op, parts) => format!("({})", list(parts, &operator(*op))),
            Expr::Binary(op, no_wrap, parts) => format!("({}){}", list(parts, &operator(*op)), flags(*no_wrap)),
            Expr::Recurrence(Recurrence { start, step, iterations, flags: no_wrap }) => {
                let header = match self.record.nodes[iterations.index()].expr {
                    Expr::Iterations { header, .. } => format!("<{header}>"),
                    _ => String::new(),
                };
                format!("{{{}}}{}{header}", list(&[*start, *step], ",+,"), flags(*no_wrap))
            }
            Expr::Iterations { header, .. } => format!("(iterations of {header})"),
            Expr::Compare(comparison, parts) => format!("({})", list(parts, &format!(" {} ", mnemonic(comparison)))),
            Expr::Narrowed(comparison, parts) => {
                format!("({})", list(parts, &format!(" where {} ", mnemonic(comparison))))
            }
            Expr::Select(parts) => format!("(select {})", list(parts, ", ")),
            Expr::InBounds(base) => format!("(inbounds {})", list(&[*base], "")),
            Expr::Join(arms) => format!("(phi {})", list(&arms.iter().map(|arm| arm[1]).collect::<Vec<_>>(), ", ")),
            Expr::Edge { operands: [_, selector], .. } => format!("(edge on {})", list(&[*selector], "")),
            Expr::Either(places) => format!("({})", list(places, " or ")),
        }
    }

    /// The condition alone, such as `%3 slt 100`.
    pub fn condition(self, predicate: &Predicate) -> String {
        let subject = predicate.subject;
        match &predicate.test {
            Test::Case(value) => format!("{subject} eq {value}"),
            Test::Condition { condition, holds, relation: None } => format!("{condition} is {holds}"),
            Test::Condition { relation: Some((comparison, other)), .. } => {
                let other = match other {
                    Term::Value(value) => value.to_string(),
                    Term::Int(value) => value.to_string(),
                    Term::Null => "null".into(),
                    Term::Address(slot) => self.symbol(*slot),
                };
                format!("{subject} {} {other}", mnemonic(comparison))
            }
        }
    }

    pub fn predicate(self, predicate: &Predicate) -> String {
        match predicate.origin {
            Origin::Edge { from, to } => format!("{} on the edge {from} -> {to}", self.condition(predicate)),
            Origin::Assume { block } => format!("{} assumed in {block}", self.condition(predicate)),
        }
    }
}

/// How often a loop goes round under some inputs.
#[derive(PartialEq)]
pub(super) struct Count {
    pub exact: Option<String>,
    pub max: Option<String>,
}

impl Count {
    pub fn of(record: &Record, facts: &Evaluation, natural: &Loop) -> Self {
        let node = &record.nodes[natural.iterations.index()];
        let Expr::Iterations { limit: Some(limit), .. } = node.expr else { return Self { exact: None, max: None } };
        // The limit's own fact, since the loop's may have been widened.
        let fact = facts.fact(limit);
        let exact = fact.as_int().filter(|_| natural.exactness != Exactness::UpperBound);
        let max = fact.range(node.width).hull(false).map(|hull| hull.high.to_string());
        Self { exact: exact.map(|count| count.unsigned().to_string()), max }
    }

    pub fn describe(&self) -> String {
        match (&self.exact, &self.max) {
            (Some(exact), _) => exact.clone(),
            (None, Some(max)) => format!("at most {max}"),
            (None, None) => "unknown".into(),
        }
    }
}

pub(super) fn describe(fact: &Fact, is_pointer: bool) -> String {
    match fact {
        Fact::Range(_) if is_pointer && fact.as_int().is_some_and(|value| value.is_zero()) => "null".into(),
        Fact::Range(range) if is_pointer && !range.contains(&crate::Int::new(range.width(), 0)) => "not null".into(),
        _ => fact.to_string(),
    }
}

fn mnemonic(name: impl std::fmt::Debug) -> String {
    format!("{name:?}").to_lowercase()
}

fn operator(op: crate::ir::BinaryOp) -> String {
    use crate::ir::BinaryOp::{Add, Mul, Sub, UDiv};
    match op {
        Add => " + ".into(),
        Sub => " - ".into(),
        Mul => " * ".into(),
        UDiv => " /u ".into(),
        _ => format!(" {} ", mnemonic(op)),
    }
}

fn flags(flags: NoWrap) -> String {
    [(flags.unsigned, "<nuw>"), (flags.signed, "<nsw>")].into_iter().filter(|flag| flag.0).map(|flag| flag.1).collect()
}
