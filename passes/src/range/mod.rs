//! Sets of integers, as one interval of negative values and one of the others.
//!
//! This says as much as a signed and an unsigned range together. Unlike a range that may wrap around, it forms a
//! lattice, so a union does not depend on the order of its operands. The solver relies on that.

mod rules;
#[cfg(test)]
mod tests;

use std::fmt;

use bincode::de::Decoder;
use bincode::enc::Encoder;
use bincode::error::{DecodeError, EncodeError};
use bincode::{Decode, Encode};
use dashu_int::IBig;

use crate::int::{Int, power_of_two, wrap};

/// Both ends are included.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Interval {
    pub low: IBig,
    pub high: IBig,
}

impl Interval {
    fn new(low: IBig, high: IBig) -> Option<Self> {
        (low <= high).then_some(Self { low, high })
    }

    fn intersect(&self, other: &Self) -> Option<Self> {
        Self::new((&self.low).max(&other.low).clone(), (&self.high).min(&other.high).clone())
    }

    /// All that a `width`-bit integer can hold.
    pub fn limits(width: u32, signed: bool) -> Self {
        let low = if signed { -power_of_two(width - 1) } else { IBig::ZERO };
        Self { high: power_of_two(width - u32::from(signed)) - IBig::ONE, low }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Range {
    width: u32,
    /// The negative members, then the others, both by their signed values.
    halves: [Option<Interval>; 2],
}

impl Range {
    pub(crate) fn empty(width: u32) -> Self {
        Self { width, halves: [None, None] }
    }

    pub(crate) fn full(width: u32) -> Self {
        let Interval { low, high } = Interval::limits(width, true);
        Self { width, halves: [Some(Interval { low, high: IBig::NEG_ONE }), Some(Interval { low: IBig::ZERO, high })] }
    }

    pub(crate) fn single(value: &Int) -> Self {
        let mut range = Self::empty(value.width());
        range.insert_signed(value.signed().clone(), value.signed().clone());
        range
    }

    pub(crate) fn non_zero(width: u32) -> Self {
        Self::between(width, IBig::ONE, power_of_two(width) - IBig::ONE)
    }

    /// Covers the low `width` bits of every number from `low` to `high`.
    pub(crate) fn between(width: u32, low: IBig, high: IBig) -> Self {
        let mut range = Self::empty(width);
        range.insert(Interval::new(low, high));
        range
    }

    pub fn width(&self) -> u32 {
        self.width
    }

    /// The first and last member of each of the at most two intervals, in signed order.
    pub fn intervals(&self) -> impl Iterator<Item = (Int, Int)> {
        let int = |value: &IBig| Int::wrapping(self.width, value.clone());
        self.halves.iter().flatten().map(move |half| (int(&half.low), int(&half.high)))
    }

    pub fn contains(&self, value: &Int) -> bool {
        self.halves.iter().flatten().any(|half| (&half.low..=&half.high).contains(&value.signed()))
    }

    /// The only member, if there is just one.
    pub fn as_single(&self) -> Option<Int> {
        match &self.halves {
            [Some(half), None] | [None, Some(half)] if half.low == half.high => {
                Some(Int::wrapping(self.width, half.low.clone()))
            }
            _ => None,
        }
    }

    /// Whether some member lies in `from..to`, which wraps around as LLVM's ranges do and is full if they are equal.
    pub fn overlaps(&self, from: &Int, to: &Int) -> bool {
        let length = Int::wrapping(self.width, to.signed() - from.signed() - IBig::ONE).unsigned();
        !self.intersect(&Self::between(self.width, from.signed().clone(), from.signed() + length)).is_empty()
    }

    pub(crate) fn covers(&self, other: &Self) -> bool {
        self.halves.iter().zip(&other.halves).all(|halves| match halves {
            (Some(outer), Some(inner)) => outer.low <= inner.low && inner.high <= outer.high,
            (_, inner) => inner.is_none(),
        })
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.halves.iter().all(Option::is_none)
    }

    pub(crate) fn is_full(&self) -> bool {
        matches!(&self.halves, [Some(_), Some(upper)] if upper.low.is_zero()) && *self == Self::full(self.width)
    }

    pub(crate) fn is_non_zero(&self) -> bool {
        matches!(&self.halves, [Some(_), Some(upper)] if upper.low.is_one()) && *self == Self::non_zero(self.width)
    }

    pub(crate) fn len(&self) -> IBig {
        self.halves.iter().flatten().map(|half| &half.high - &half.low + IBig::ONE).sum()
    }

    /// The members by their signed or unsigned values. No piece holds both negative numbers and others.
    pub(crate) fn pieces(&self, signed: bool) -> impl Iterator<Item = Interval> {
        self.halves.iter().flatten().map(move |half| {
            if signed || half.low >= IBig::ZERO {
                return half.clone();
            }
            let modulus = power_of_two(self.width);
            Interval { low: &half.low + &modulus, high: &half.high + modulus }
        })
    }

    /// The least and the greatest member.
    pub(crate) fn hull(&self, signed: bool) -> Option<Interval> {
        self.pieces(signed).reduce(|a, b| Interval { low: a.low.min(b.low), high: a.high.max(b.high) })
    }

    /// The least and the greatest value as signed numbers, if it has any and they fit.
    pub(crate) fn ends(&self) -> Option<[i64; 2]> {
        let hull = self.hull(true)?;
        Some([hull.low.try_into().ok()?, hull.high.try_into().ok()?])
    }

    pub(crate) fn union(&self, other: &Self) -> Self {
        let mut union = self.clone();
        for piece in other.pieces(true) {
            union.insert_signed(piece.low, piece.high);
        }
        union
    }

    pub(crate) fn intersect(&self, other: &Self) -> Self {
        let half = |side: usize| self.halves[side].as_ref()?.intersect(other.halves[side].as_ref()?);
        Self { width: self.width, halves: [half(0), half(1)] }
    }

    /// Like `union`, but a bound that moves goes all the way, so that repeating it soon changes nothing.
    pub(crate) fn widen(&self, next: &Self) -> Self {
        let mut wide = self.union(next);
        for ((wide, old), limits) in wide.halves.iter_mut().zip(&self.halves).zip(Self::full(self.width).halves) {
            let (Some(wide), Some(old), Some(limits)) = (wide, old, limits) else { continue };
            if wide.low < old.low {
                // Stopping short of zero keeps the most useful fact of all.
                wide.low = if wide.low > IBig::ZERO { IBig::ONE } else { limits.low };
            }
            if wide.high > old.high {
                wide.high = limits.high;
            }
        }
        wide
    }

    /// Adds the low bits of every number in `numbers`.
    fn insert(&mut self, numbers: Option<Interval>) {
        let Some(Interval { low, high }) = numbers else { return };
        let (span, modulus) = (high - &low, power_of_two(self.width));
        if span >= modulus {
            *self = Self::full(self.width);
            return;
        }
        let low = wrap(self.width, low);
        let high = &low + span;
        let limits = Interval::limits(self.width, true);
        if high > limits.high {
            self.insert_signed(limits.low, high - modulus);
            self.insert_signed(low, limits.high);
        } else {
            self.insert_signed(low, high);
        }
    }

    fn insert_signed(&mut self, low: IBig, high: IBig) {
        let negative = Interval::new(low.clone(), high.clone().min(IBig::NEG_ONE));
        let others = Interval::new(low.max(IBig::ZERO), high);
        for (half, added) in self.halves.iter_mut().zip([negative, others]) {
            *half = match (half.take(), added) {
                (Some(a), Some(b)) => Some(Interval { low: a.low.min(b.low), high: a.high.max(b.high) }),
                (a, b) => a.or(b),
            };
        }
    }

    /// The unsigned or signed hull as LLVM prints it: half-open, with bounds in two's complement.
    pub(crate) fn notation(&self, signed: bool) -> String {
        match self.hull(signed) {
            None => "empty-set".into(),
            Some(hull) if hull == Interval::limits(self.width, signed) => "full-set".into(),
            Some(hull) => format!("[{},{})", wrap(self.width, hull.low), wrap(self.width, hull.high + IBig::ONE)),
        }
    }
}

impl fmt::Display for Range {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(value) = self.as_single() {
            return write!(f, "{value}");
        }
        if *self == Self::non_zero(self.width) {
            return write!(f, "not zero");
        }
        match &self.halves {
            [None, None] => write!(f, "empty-set"),
            [Some(only), None] | [None, Some(only)] => write!(f, "[{},{})", only.low, &only.high + IBig::ONE),
            [Some(a), Some(b)] if &a.high + IBig::ONE == b.low => write!(f, "[{},{})", a.low, &b.high + IBig::ONE),
            [Some(a), Some(b)] => {
                write!(f, "[{},{}) or [{},{})", a.low, &a.high + IBig::ONE, b.low, &b.high + IBig::ONE)
            }
        }
    }
}

impl Encode for Range {
    fn encode<E: Encoder>(&self, encoder: &mut E) -> Result<(), EncodeError> {
        (self.width, self.intervals().collect::<Vec<_>>()).encode(encoder)
    }
}

impl<Context> Decode<Context> for Range {
    fn decode<D: Decoder<Context = Context>>(decoder: &mut D) -> Result<Self, DecodeError> {
        let (width, intervals) = <(u32, Vec<(Int, Int)>)>::decode(decoder)?;
        let mut range = Self::empty(width);
        for (low, high) in intervals {
            if low.width() != width || high.width() != width {
                return Err(DecodeError::Other("a range's bounds do not have its width"));
            }
            range.insert_signed(low.signed().clone(), high.signed().clone());
        }
        Ok(range)
    }
}

bincode::impl_borrow_decode!(Range);
