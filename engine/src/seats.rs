//! Each build holds its module in memory, so only a few run at once.

use parking_lot::{Condvar, Mutex};

pub struct Seats {
    state: Mutex<State>,
    changed: Condvar,
}

struct State {
    taken: usize,
    workers: usize,
}

pub struct Seat<'a>(&'a Seats);

impl Seats {
    pub fn new(workers: usize) -> Self {
        Self { state: Mutex::new(State { taken: 0, workers }), changed: Condvar::new() }
    }

    pub fn resize(&self, workers: usize) {
        self.state.lock().workers = workers;
        self.changed.notify_all();
    }

    pub fn take(&self) -> Seat<'_> {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| state.taken >= state.workers * 2 + 2);
        state.taken += 1;
        Seat(self)
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.0.state.lock().taken -= 1;
        self.0.changed.notify_one();
    }
}
