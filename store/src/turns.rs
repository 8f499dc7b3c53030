//! Taking turns at evicting. Writers go on beside an eviction, unless they are about to pass the limit.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

/// How long one eviction may hold writers up. After that they go on, and the store outgrows its limit for a while.
const PATIENCE: Duration = Duration::from_secs(3);

/// What must be left of the limit for a writer to go on at once.
const HEADROOM: u64 = 1 << 20;

#[derive(Default)]
pub struct Turns {
    state: Mutex<State>,
    freed: Condvar,
}

#[derive(Default)]
struct State {
    running: Option<Running>,
    /// Of an eviction in the background. The next writer gets it.
    error: Option<io::Error>,
    is_closed: bool,
}

struct Running {
    /// The store's size at the start, and what writers have added since. The eviction's own copies are not in it.
    bytes: u64,
    /// Set when the first writer has to wait.
    overdue: Option<Instant>,
}

/// Unlike a lock's guard, it can be handed to another thread.
pub struct Turn(Arc<Turns>);

fn closed() -> io::Error {
    io::Error::new(io::ErrorKind::Interrupted, "the cache has been closed")
}

impl Turns {
    fn take(self: &Arc<Self>, state: &mut State, bytes: u64) -> io::Result<Turn> {
        if state.is_closed {
            return Err(closed());
        }
        state.running = Some(Running { bytes, overdue: None });
        Ok(Turn(self.clone()))
    }

    pub fn wait(self: &Arc<Self>, bytes: u64) -> io::Result<Turn> {
        let mut state = self.state.lock();
        self.freed.wait_while(&mut state, |state| state.running.is_some());
        self.take(&mut state, bytes)
    }

    /// A turn, if none is running and `due` gives the store's size.
    pub fn take_if(self: &Arc<Self>, due: impl FnOnce() -> Option<u64>) -> io::Result<Option<Turn>> {
        let mut state = self.state.lock();
        state.error.take().map_or(Ok(()), Err)?;
        let bytes = if state.running.is_none() { due() } else { None };
        bytes.map(|bytes| self.take(&mut state, bytes)).transpose()
    }

    pub fn is_taken(&self) -> bool {
        self.state.lock().running.is_some()
    }

    /// For a writer that has just `added` so many bytes.
    pub fn hold_back(&self, added: u64, limit: u64) -> io::Result<()> {
        let mut state = self.state.lock();
        if let Some(running) = &mut state.running {
            running.bytes += added;
            if running.bytes + HEADROOM > limit {
                let overdue = *running.overdue.get_or_insert_with(|| Instant::now() + PATIENCE);
                self.freed.wait_until(&mut state, overdue);
            }
        }
        state.error.take().map_or(Ok(()), Err)
    }

    /// Returns once no eviction will touch the folder again, which may be about to be opened anew.
    pub fn close(&self) {
        let mut state = self.state.lock();
        state.is_closed = true;
        self.freed.wait_while(&mut state, |state| state.running.is_some());
    }
}

impl Turn {
    pub fn may_go_on(&self) -> io::Result<()> {
        if self.0.state.lock().is_closed { Err(closed()) } else { Ok(()) }
    }

    pub fn end(self, outcome: io::Result<()>) {
        self.0.state.lock().error = outcome.err();
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.0.state.lock().running = None;
        self.0.freed.notify_all();
    }
}
