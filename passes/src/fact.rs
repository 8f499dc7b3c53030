//! What is known about one value.

use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, OnceLock};

use bincode::{Decode, Encode};

use crate::name::global_name;
use crate::{Int, Range};

/// A set that holds a value whenever it is not poison. Equal sets are equal facts. Cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Fact {
    /// The value is never computed, or is always poison.
    Never,
    /// Neither empty nor full. A pointer counts as its address.
    Range(Arc<Range>),
    Address(Arc<Address>),
    Any,
}

/// The address of a symbol. It goes by name, which outlives a build; positions do not.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Address {
    pub name: Arc<str>,
    pub non_null: bool,
}

impl Fact {
    pub(crate) fn int(value: &Int) -> Self {
        Range::single(value).into()
    }

    /// Whether a place is reached is a fact too: `Never` or `Any`.
    pub(crate) fn reached(reached: bool) -> Self {
        if reached { Fact::Any } else { Fact::Never }
    }

    pub(crate) fn is_possible(&self) -> bool {
        !matches!(self, Fact::Never)
    }

    pub fn as_int(&self) -> Option<Int> {
        if let Fact::Range(range) = self { range.as_single() } else { None }
    }

    pub(crate) fn range(&self, width: u32) -> Cow<'_, Range> {
        match self {
            Fact::Range(range) => Cow::Borrowed(range),
            Fact::Never => Cow::Owned(Range::empty(width)),
            Fact::Address(address) if address.non_null => Cow::Owned(Range::non_zero(width)),
            Fact::Address(_) | Fact::Any => Cow::Owned(Range::full(width)),
        }
    }

    pub(crate) fn may_be(&self, value: &Int) -> bool {
        matches!(self, Fact::Any) || self.range(value.width()).contains(value)
    }

    /// Its own bytes, and its share of a range's.
    pub(crate) fn footprint(&self) -> usize {
        let Fact::Range(range) = self else { return size_of::<Self>() };
        size_of::<Self>() + size_of::<([usize; 2], Range)>() / Arc::strong_count(range)
    }

    /// The least fact that covers both. It is associative and commutative.
    pub(crate) fn join(&self, other: &Self, width: u32) -> Self {
        self.merge(other, width, Range::union)
    }

    /// One step of an iteration towards a fixed point, for a fact that has already changed `changes` times.
    pub(crate) fn grow(&self, next: &Self, width: u32, changes: u8) -> Self {
        const EXACT_STEPS: u8 = 2;
        self.merge(next, width, if changes < EXACT_STEPS { Range::union } else { Range::widen })
    }

    fn merge(&self, other: &Self, width: u32, ranges: fn(&Range, &Range) -> Range) -> Self {
        match (self, other) {
            (Fact::Any, _) | (_, Fact::Any) => Fact::Any,
            (Fact::Never, only) | (only, Fact::Never) => only.clone(),
            (Fact::Range(range), Fact::Range(other)) if range.covers(other) => self.clone(),
            (Fact::Address(a), Fact::Address(b)) if a == b => self.clone(),
            _ => ranges(&self.range(width), &other.range(width)).into(),
        }
    }
}

impl From<Range> for Fact {
    fn from(range: Range) -> Self {
        if range.is_empty() {
            Fact::Never
        } else if range.is_full() {
            Fact::Any
        } else {
            Fact::Range(shared(range))
        }
    }
}

/// Most facts are small numbers or say that a pointer is not null. Each of those is allocated only once.
fn shared(range: Range) -> Arc<Range> {
    const WIDTHS: [u32; 5] = [1, 8, 16, 32, 64];
    const NUMBERS: usize = 257;
    /// For each width, the numbers from -1 up, and then all but zero.
    static COMMON: [[OnceLock<Arc<Range>>; NUMBERS + 1]; WIDTHS.len()] =
        [const { [const { OnceLock::new() }; NUMBERS + 1] }; WIDTHS.len()];

    let cell = WIDTHS.iter().position(|&width| width == range.width()).and_then(|row| {
        let column = match range.as_single() {
            Some(number) => usize::try_from(number.to_i128()? + 1).ok().filter(|&column| column < NUMBERS)?,
            None => range.is_non_zero().then_some(NUMBERS)?,
        };
        Some(&COMMON[row][column])
    });
    match cell {
        Some(cell) => cell.get_or_init(|| Arc::new(range)).clone(),
        None => Arc::new(range),
    }
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Fact::Never => f.write_str("no value"),
            Fact::Range(range) => range.fmt(f),
            Fact::Address(address) => f.write_str(&global_name(&address.name)),
            Fact::Any => f.write_str("unknown"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sharing_changes_no_range() {
        for width in [1, 7, 8, 16, 32, 64] {
            let singles = (-300..300).map(|number| Range::single(&Int::new(width, number)));
            let almost_non_zero = [(1, -2), (2, -1)]
                .map(|(low, high): (i8, i8)| Range::between(width, low.into(), crate::int::power_of_two(width) + high));
            for range in singles.chain([Range::non_zero(width)]).chain(almost_non_zero) {
                assert_eq!(*Fact::from(range.clone()).range(width), range);
            }
        }
    }
}
