//! The passes over the call graph.
//!
//! They alternate. One goes from callers to callees and finds arguments, taking results as they stand. The next goes
//! back and finds results, taking arguments as they stand. Each pass starts from true facts and ends with true facts,
//! so their number can be fixed.

/// How many times facts go down the call graph and up again.
pub(super) const ROUND_TRIPS: usize = 2;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Pass(usize);

impl Pass {
    pub const COUNT: usize = 2 * ROUND_TRIPS;
    pub const LAST: Self = Self(Self::COUNT - 1);

    pub fn all() -> impl Iterator<Item = Self> {
        (0..Self::COUNT).map(Self)
    }

    pub fn index(self) -> usize {
        self.0
    }

    pub fn trip(self) -> usize {
        self.0 / 2
    }

    pub fn finds_arguments(self) -> bool {
        self.0.is_multiple_of(2)
    }

    pub fn next(self) -> Option<Self> {
        (self != Self::LAST).then_some(Self(self.0 + 1))
    }

    /// The trip whose results it reads. The first pass knows none.
    pub fn results_read(self) -> Option<usize> {
        Some(self.0.checked_sub(1)? / 2)
    }
}
