//! Constructors that keep scalar evolutions in canonical form, so that equal sums and products are the same node.
//!
//! Every rule is an identity of wrapping arithmetic, except the two that extend a recurrence by its flags. They
//! recurse over their operands, whose size the caller limits.

use std::collections::BTreeMap;

use dashu_int::IBig;

use crate::Int;
use crate::expr::{Expr, Recurrence};
use crate::ids::ExprId;
use crate::ir::{BinaryOp, Cast, Comparison, NoWrap};
use crate::table::Table;

impl Table {
    pub fn as_recurrence(&self, id: ExprId) -> Option<Recurrence> {
        if let Expr::Recurrence(recurrence) = self.expr(id) { Some(*recurrence) } else { None }
    }

    /// Whether `id` is complete before the loop of `iterations` starts.
    ///
    /// The parts of an expression all dominate its use, so their ranks tell their order.
    pub fn is_invariant(&self, id: ExprId, iterations: ExprId) -> bool {
        self.shape(id).birth < self.shape(iterations).birth
    }

    pub fn recurrence(&mut self, recurrence: Recurrence) -> ExprId {
        if self.as_constant(recurrence.step).is_some_and(Int::is_zero) {
            return recurrence.start;
        }
        self.intern(self.width(recurrence.start), Expr::Recurrence(recurrence))
    }

    pub fn add(&mut self, a: ExprId, b: ExprId) -> ExprId {
        self.sum(self.width(a), vec![(IBig::ONE, a), (IBig::ONE, b)])
    }

    pub fn subtract(&mut self, a: ExprId, b: ExprId) -> ExprId {
        self.sum(self.width(a), vec![(IBig::ONE, a), (IBig::NEG_ONE, b)])
    }

    pub fn scale(&mut self, factor: IBig, a: ExprId) -> ExprId {
        self.sum(self.width(a), vec![(factor, a)])
    }

    /// A sum of multiples. Like terms are gathered, and the innermost recurrence absorbs all that it can.
    fn sum(&mut self, width: u32, mut pending: Vec<(IBig, ExprId)>) -> ExprId {
        let mut constant = IBig::ZERO;
        let mut terms = BTreeMap::<ExprId, IBig>::new();
        while let Some((factor, term)) = pending.pop() {
            match self.expr(term) {
                Expr::Constant(value) => constant += factor * value.signed(),
                Expr::Chain(BinaryOp::Add, parts) => pending.extend(parts.iter().map(|&part| (factor.clone(), part))),
                Expr::Chain(BinaryOp::Mul, parts) => match self.as_constant(parts[0]) {
                    Some(value) => {
                        pending.push((factor * value.signed(), self.chain(BinaryOp::Mul, parts[1..].to_vec())))
                    }
                    None => *terms.entry(term).or_default() += factor,
                },
                _ => *terms.entry(term).or_default() += factor,
            }
        }
        let wrapped = terms.into_iter().map(|(term, factor)| (Int::wrapping(width, factor), term));
        let mut terms: Vec<_> = wrapped.filter(|(factor, _)| !factor.is_zero()).collect();
        let mut constant = Int::wrapping(width, constant);

        let loops = terms.iter().filter_map(|&(_, term)| Some(self.as_recurrence(term)?.iterations));
        let innermost = loops.max_by_key(|&iterations| self.shape(iterations).birth);
        let is_lone = constant.is_zero() && matches!(&terms[..], [(factor, _)] if factor.unsigned().is_one());
        let mut parts = Vec::new();
        if let Some(iterations) = innermost.filter(|_| !is_lone) {
            let offset = self.constant(std::mem::replace(&mut constant, Int::new(width, 0)));
            let (mut starts, mut steps) = (vec![(IBig::ONE, offset)], Vec::new());
            terms.retain(|(factor, term)| {
                match self.as_recurrence(*term).filter(|recurrence| recurrence.iterations == iterations) {
                    Some(recurrence) => {
                        starts.push((factor.signed().clone(), recurrence.start));
                        steps.push((factor.signed().clone(), recurrence.step));
                    }
                    None if self.is_invariant(*term, iterations) => starts.push((factor.signed().clone(), *term)),
                    None => return true,
                }
                false
            });
            let (start, step) = (self.sum(width, starts), self.sum(width, steps));
            let merged = self.recurrence(Recurrence { start, step, iterations, flags: NoWrap::NONE });
            if self.as_recurrence(merged).is_none_or(|merged| merged.iterations != iterations) {
                // The steps cancelled, and what is left may combine with the other terms.
                let rest = terms.into_iter().map(|(factor, term)| (factor.signed().clone(), term));
                return self.sum(width, rest.chain([(IBig::ONE, merged)]).collect());
            }
            parts.push(merged);
        }
        for (factor, term) in terms {
            let mut factors = self.parts_of(BinaryOp::Mul, term);
            if !factor.unsigned().is_one() {
                factors.push(self.constant(factor));
            }
            parts.push(self.chain(BinaryOp::Mul, factors));
        }
        if !constant.is_zero() || parts.is_empty() {
            parts.push(self.constant(constant));
        }
        self.chain(BinaryOp::Add, parts)
    }

    pub fn multiply(&mut self, a: ExprId, b: ExprId) -> ExprId {
        for (a, b) in [(a, b), (b, a)] {
            if let Some(factor) = self.as_constant(a) {
                return self.scale(factor.signed().clone(), b);
            }
            if let Some(recurrence) = self.as_recurrence(a).filter(|a| self.is_invariant(b, a.iterations)) {
                let (start, step) = (self.multiply(recurrence.start, b), self.multiply(recurrence.step, b));
                return self.recurrence(Recurrence { start, step, flags: NoWrap::NONE, ..recurrence });
            }
        }
        let mut factors = [self.parts_of(BinaryOp::Mul, a), self.parts_of(BinaryOp::Mul, b)].concat();
        let mut constant = IBig::ONE;
        factors.retain(|&factor| self.as_constant(factor).map(|value| constant *= value.signed()).is_none());
        let product = self.chain(BinaryOp::Mul, factors);
        self.scale(constant, product)
    }

    pub fn unsigned_divide(&mut self, a: ExprId, b: ExprId) -> ExprId {
        if self.as_constant(b).is_some_and(|divisor| divisor.unsigned().is_one()) {
            return a;
        }
        self.intern(self.width(a), Expr::Binary(BinaryOp::UDiv, NoWrap::NONE, [a, b]))
    }

    /// A minimum or a maximum, without the operands that their ranges rule out.
    pub fn extreme(&mut self, op: BinaryOp, a: ExprId, b: ExprId) -> ExprId {
        let beats = match op {
            BinaryOp::UMin => Comparison::Ult,
            BinaryOp::UMax => Comparison::Ugt,
            BinaryOp::SMin => Comparison::Slt,
            _ => Comparison::Sgt,
        };
        let can_beat = |a, b| a != b && !self.range(a).satisfying(beats, &self.range(b)).is_empty();
        let mut kept: Vec<ExprId> = Vec::new();
        for part in [self.parts_of(op, a), self.parts_of(op, b)].concat() {
            if kept.iter().all(|&other| can_beat(part, other)) {
                kept.retain(|&other| can_beat(other, part));
                kept.push(part);
            }
        }
        self.chain(op, kept)
    }

    /// Truncates or extends to `width`.
    pub fn resize(&mut self, id: ExprId, width: u32, signed: bool) -> ExprId {
        match width.cmp(&self.width(id)) {
            std::cmp::Ordering::Less => self.truncate(id, width),
            std::cmp::Ordering::Equal => id,
            std::cmp::Ordering::Greater => self.extend(id, width, signed),
        }
    }

    fn truncate(&mut self, id: ExprId, width: u32) -> ExprId {
        match self.expr(id).clone() {
            Expr::Cast(cast, inner) if cast != Cast::PointerToInt => {
                self.resize(inner, width, cast == Cast::SignExtend)
            }
            Expr::Chain(op @ (BinaryOp::Add | BinaryOp::Mul), parts) => {
                let first = self.truncate(parts[0], width);
                parts[1..].iter().fold(first, |total, &part| {
                    let part = self.truncate(part, width);
                    if op == BinaryOp::Add { self.add(total, part) } else { self.multiply(total, part) }
                })
            }
            Expr::Recurrence(recurrence) => {
                let (start, step) = (self.truncate(recurrence.start, width), self.truncate(recurrence.step, width));
                self.recurrence(Recurrence { start, step, flags: NoWrap::NONE, ..recurrence })
            }
            _ => self.intern(width, Expr::Cast(Cast::Truncate, id)),
        }
    }

    fn extend(&mut self, id: ExprId, width: u32, signed: bool) -> ExprId {
        match *self.expr(id) {
            Expr::Cast(Cast::ZeroExtend, inner) => self.extend(inner, width, false),
            Expr::Cast(Cast::SignExtend, inner) if signed => self.extend(inner, width, true),
            Expr::Recurrence(narrow) if (signed && narrow.flags.signed) || (!signed && narrow.flags.unsigned) => {
                let (start, step) = (self.extend(narrow.start, width, signed), self.extend(narrow.step, width, signed));
                self.recurrence(Recurrence { start, step, flags: NoWrap { signed: true, unsigned: !signed }, ..narrow })
            }
            _ => self.intern(width, Expr::Cast(if signed { Cast::SignExtend } else { Cast::ZeroExtend }, id)),
        }
    }

    /// A number of low bits that are zero in every value of `id`.
    pub fn trailing_zeros(&self, id: ExprId) -> u32 {
        let zeros = |part: &ExprId| self.trailing_zeros(*part);
        let found = match self.expr(id) {
            Expr::Constant(value) => value.signed().trailing_zeros().map_or(u32::MAX, |zeros| zeros as u32),
            Expr::Cast(_, inner) => zeros(inner),
            Expr::Chain(BinaryOp::Mul, parts) => parts.iter().map(zeros).fold(0, u32::saturating_add),
            Expr::Chain(_, parts) => parts.iter().map(zeros).min().unwrap_or(0),
            Expr::Recurrence(recurrence) => zeros(&recurrence.start).min(zeros(&recurrence.step)),
            _ => 0,
        };
        found.min(self.width(id))
    }

    fn parts_of(&self, op: BinaryOp, id: ExprId) -> Vec<ExprId> {
        match self.expr(id) {
            Expr::Chain(found, parts) if *found == op => parts.to_vec(),
            _ => vec![id],
        }
    }

    /// Orders at least one part: the constant first, then by age.
    fn chain(&mut self, op: BinaryOp, mut parts: Vec<ExprId>) -> ExprId {
        if let [only] = parts[..] {
            return only;
        }
        parts.sort_unstable_by_key(|&part| (self.as_constant(part).is_none(), part));
        self.intern(self.width(parts[0]), Expr::Chain(op, parts.into()))
    }
}
