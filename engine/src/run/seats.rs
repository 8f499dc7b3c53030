//! A build holds its inputs in memory, so only a few large ones run at once. It waits only for builds of its own order of
//! size, and a small one for none.

use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashMap;

use super::cancel::{CANCEL_CHECK, Cancel};

const SMALL: usize = 256 << 10;
/// Builds share their seats with those that are up to this many times as large or as small.
const SPREAD: usize = 8;

pub struct Seats {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    /// By order of size.
    taken: FxHashMap<u32, usize>,
    workers: usize,
}

pub struct Seat<'a> {
    seats: &'a Seats,
    order: Option<u32>,
}

impl Seats {
    pub fn new(workers: usize) -> Self {
        Self { state: Mutex::new(State { taken: FxHashMap::default(), workers }), changed: Condvar::new() }
    }

    pub fn resize(&self, workers: usize) {
        self.state.lock().workers = workers;
        self.changed.notify_all();
    }

    /// A seat for a build that has `bytes` to read. `None` if it is cancelled first.
    pub fn take(&self, bytes: usize, cancel: &Cancel) -> Option<Seat<'_>> {
        let order = (bytes / SMALL).checked_ilog(SPREAD);
        if let Some(order) = order {
            let mut state = self.state.lock();
            while state.taken.get(&order).is_some_and(|&taken| taken >= state.workers * 2 + 2) {
                if cancel.is_cancelled() {
                    return None;
                }
                self.changed.wait_for(&mut state, CANCEL_CHECK);
            }
            *state.taken.entry(order).or_default() += 1;
        }
        Some(Seat { seats: self, order })
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        if let Some(order) = self.order {
            self.seats.state.lock().taken.entry(order).and_modify(|taken| *taken -= 1);
            self.seats.changed.notify_all();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_build_of_the_same_order_of_size_waits() {
        let (seats, cancelled) = (Seats::new(1), Cancel::default());
        cancelled.cancel();
        let large = SMALL * SPREAD * SPREAD;
        let mut held: Vec<_> = (0..4).flat_map(|_| seats.take(large, &cancelled)).collect();
        assert_eq!(held.len(), 4);
        assert!(seats.take(large * 2, &cancelled).is_none());
        assert!(seats.take(SMALL, &cancelled).is_some());
        held.extend((0..20).flat_map(|_| seats.take(SMALL - 1, &cancelled)));
        assert_eq!(held.len(), 24);
        seats.resize(2);
        assert!(seats.take(large, &cancelled).is_some());
    }
}
