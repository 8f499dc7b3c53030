//! Those who have run `optd wait`, and the outputs that each still waits for.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

/// How many waiters had arrived at some moment. A build answers those that came before it began, and no later one.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub struct Arrivals(u64);

struct Waiter<T> {
    arrival: Arrivals,
    pending: HashSet<PathBuf>,
    value: T,
}

pub struct Barrier<T> {
    arrivals: Arrivals,
    waiters: Vec<Waiter<T>>,
}

impl<T> Barrier<T> {
    pub fn new() -> Self {
        Self { arrivals: Arrivals::default(), waiters: Vec::new() }
    }

    pub fn arrivals(&self) -> Arrivals {
        self.arrivals
    }

    pub fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    pub fn add(&mut self, value: T, pending: HashSet<PathBuf>) {
        self.arrivals.0 += 1;
        self.waiters.push(Waiter { arrival: self.arrivals, pending, value });
    }

    /// `output` has been built, has failed or is gone, as its inputs were at the moment `seen`.
    pub fn settle(&mut self, output: &Path, seen: Arrivals) {
        for waiter in self.waiters.iter_mut().filter(|waiter| waiter.arrival <= seen) {
            waiter.pending.remove(output);
        }
    }

    pub fn take_released(&mut self) -> Vec<T> {
        self.waiters.extract_if(.., |waiter| waiter.pending.is_empty()).map(|waiter| waiter.value).collect()
    }
}
