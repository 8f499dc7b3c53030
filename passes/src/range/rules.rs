//! What each operation does to ranges. A result covers every outcome that is not poison or undefined behaviour.

use dashu_int::IBig;
use dashu_int::ops::{Abs, BitTest};

use super::{Interval, Range};
use crate::int::{Int, power_of_two};
use crate::ir::{BinaryOp, Cast, Comparison, NoWrap};

impl Range {
    pub(crate) fn binary(&self, op: BinaryOp, flags: NoWrap, other: &Self) -> Self {
        use BinaryOp::*;
        let width = self.width;
        match op {
            Add => self.overflowing(other, flags, |a, b| Interval::new(&a.low + &b.low, &a.high + &b.high)),
            Sub => self.overflowing(other, flags, |a, b| Interval::new(&a.low - &b.high, &a.high - &b.low)),
            Mul => self.overflowing(other, flags, |a, b| corners(a, b, |a, b| a * b)),
            Shl => self.overflowing(other, flags, |a, b| corners(a, &amounts(b, width)?, |a, b| a << shift(b))),
            LShr | AShr => {
                self.pairwise(other, op == AShr, |a, b| corners(a, &amounts(b, width)?, |a, b| a >> shift(b)))
            }
            UDiv | SDiv => self.pairwise(other, op == SDiv, |a, b| corners(a, &divisors(b)?, |a, b| a / b)),
            URem | SRem => self.pairwise(other, op == SRem, |a, b| remainders(a, &divisors(b)?)),
            UMin | SMin => self.pairwise(other, op == SMin, |a, b| corners(a, b, |a, b| a.min(b).clone())),
            UMax | SMax => self.pairwise(other, op == SMax, |a, b| corners(a, b, |a, b| a.max(b).clone())),
            And | Or | Xor => self.pairwise(other, false, |a, b| bitwise(op, a, b)),
        }
    }

    pub(crate) fn cast(&self, cast: Cast, width: u32) -> Self {
        let mut result = Self::empty(width);
        for piece in self.pieces(cast == Cast::SignExtend) {
            result.insert(Some(piece));
        }
        result
    }

    /// The members for which `comparison` holds against some member of `other`.
    pub(crate) fn satisfying(&self, comparison: Comparison, other: &Self) -> Self {
        let signed = comparison.is_signed();
        let Some(hull) = other.hull(signed) else { return Self::empty(self.width) };
        let gap = IBig::from(u8::from(!comparison.holds_for_equals()));
        let limits = Interval::limits(self.width, signed);
        match comparison {
            Comparison::Eq => self.intersect(other),
            Comparison::Ne => other.as_single().map_or_else(|| self.clone(), |value| self.without(&value)),
            _ if comparison.is_less() => self.intersect(&Self::between(self.width, limits.low, hull.high - gap)),
            _ => self.intersect(&Self::between(self.width, hull.low + gap, limits.high)),
        }
    }

    /// The outcomes of a comparison, as a range of one bit.
    pub(crate) fn compare(&self, comparison: Comparison, other: &Self) -> Self {
        let mut outcomes = Self::empty(1);
        for (test, outcome) in [(comparison, IBig::NEG_ONE), (comparison.negated(), IBig::ZERO)] {
            if !self.satisfying(test, other).is_empty() {
                outcomes.insert_signed(outcome.clone(), outcome);
            }
        }
        outcomes
    }

    /// The values of `{self,+,step}` while it takes at most `steps` steps.
    pub(crate) fn recurrence(&self, step: &Self, flags: NoWrap, steps: Option<IBig>) -> Self {
        // This many steps of any size but zero sweep every value.
        let steps = steps.unwrap_or_else(|| power_of_two(self.width));
        let swept = self.overflowing(step, flags, |start, step| {
            let (down, up) = ((&step.low * &steps).min(IBig::ZERO), (&step.high * &steps).max(IBig::ZERO));
            Interval::new(&start.low + down, &start.high + up)
        });
        // The first value does not depend on the step, which may be poison.
        swept.union(self)
    }

    fn without(&self, value: &Int) -> Self {
        let trim = |half: &Option<Interval>| {
            let Interval { low, high } = half.as_ref()?;
            Interval::new(low + u8::from(low == value.signed()), high - u8::from(high == value.signed()))
        };
        Self { width: self.width, halves: [trim(&self.halves[0]), trim(&self.halves[1])] }
    }

    /// Applies a rule that computes without bounds, and wraps what it yields.
    fn pairwise(&self, other: &Self, signed: bool, rule: impl Fn(&Interval, &Interval) -> Option<Interval>) -> Self {
        let mut result = Self::empty(self.width);
        for a in self.pieces(signed) {
            for b in other.pieces(signed) {
                result.insert(rule(&a, &b));
            }
        }
        result
    }

    /// Like `pairwise`, but drops the results that `flags` make poison.
    fn overflowing(
        &self,
        other: &Self,
        flags: NoWrap,
        rule: impl Fn(&Interval, &Interval) -> Option<Interval>,
    ) -> Self {
        let in_bounds = |signed| {
            let limits = Interval::limits(self.width, signed);
            self.pairwise(other, signed, |a, b| rule(a, b)?.intersect(&limits))
        };
        let result = if flags.signed { in_bounds(true) } else { self.pairwise(other, true, &rule) };
        if flags.unsigned { result.intersect(&in_bounds(false)) } else { result }
    }
}

/// The extremes of a function that is monotonic in each operand while no sign changes.
fn corners(a: &Interval, b: &Interval, f: impl Fn(&IBig, &IBig) -> IBig) -> Option<Interval> {
    let values = [f(&a.low, &b.low), f(&a.low, &b.high), f(&a.high, &b.low), f(&a.high, &b.high)];
    Interval::new(values.iter().min()?.clone(), values.iter().max()?.clone())
}

/// The shift amounts that do not yield poison.
fn amounts(piece: &Interval, width: u32) -> Option<Interval> {
    piece.intersect(&Interval { low: IBig::ZERO, high: IBig::from(width - 1) })
}

fn shift(amount: &IBig) -> usize {
    usize::try_from(amount).expect("`amounts` keeps a shift below the width")
}

fn divisors(piece: &Interval) -> Option<Interval> {
    Interval::new(&piece.low + u8::from(piece.low.is_zero()), piece.high.clone())
}

fn remainders(a: &Interval, b: &Interval) -> Option<Interval> {
    let quotients = corners(a, b, |a, b| a / b)?;
    if quotients.low == quotients.high && (quotients.low.is_zero() || b.low == b.high) {
        return Interval::new(&a.low % &b.low, &a.high % &b.low);
    }
    let greatest = (&b.low).abs().max((&b.high).abs()) - IBig::ONE;
    if a.low < IBig::ZERO {
        Interval::new(a.low.clone().max(-greatest), IBig::ZERO)
    } else {
        Interval::new(IBig::ZERO, a.high.clone().min(greatest))
    }
}

/// Works on the leading bits that all members of an unsigned interval share.
fn bitwise(op: BinaryOp, a: &Interval, b: &Interval) -> Option<Interval> {
    let must_and_may = |piece: &Interval| {
        let varying = power_of_two((&piece.low ^ &piece.high).bit_len() as u32) - IBig::ONE;
        (&piece.low & !&varying, &piece.low | varying)
    };
    let ((a_must, a_may), (b_must, b_may)) = (must_and_may(a), must_and_may(b));
    match op {
        BinaryOp::And => Interval::new(a_must & b_must, (a_may & b_may).min((&a.high).min(&b.high).clone())),
        BinaryOp::Or => Interval::new((a_must | b_must).max((&a.low).max(&b.low).clone()), a_may | b_may),
        _ => {
            let varying = (&a_must ^ a_may) | (&b_must ^ b_may);
            let known = a_must ^ b_must;
            Interval::new(&known & !&varying, known | varying)
        }
    }
}
