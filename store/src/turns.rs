//! Taking turns at changing the store. An eviction's turn can last a minute, and builds do not wait that long.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

/// How long an eviction holds up the builds. After that they go on and keep nothing until it is over.
pub const PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Turns {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    Free,
    Writing,
    Evicting {
        overdue: Instant,
    },
}

/// Unlike a lock's guard, it can be handed to another thread.
pub struct Turn(Arc<Turns>);

impl Turns {
    fn take(self: &Arc<Self>, mut state: MutexGuard<'_, State>) -> Turn {
        *state = State::Writing;
        Turn(self.clone())
    }

    pub fn wait(self: &Arc<Self>) -> Turn {
        let mut state = self.state.lock();
        self.changed.wait_while(&mut state, |state| !matches!(state, State::Free));
        self.take(state)
    }

    /// `None` once an eviction is overdue.
    pub fn wait_briefly(self: &Arc<Self>) -> Option<Turn> {
        let mut state = self.state.lock();
        loop {
            match *state {
                State::Free => return Some(self.take(state)),
                State::Writing => self.changed.wait(&mut state),
                State::Evicting { overdue } if Instant::now() >= overdue => return None,
                State::Evicting { overdue } => _ = self.changed.wait_until(&mut state, overdue),
            }
        }
    }

    pub fn is_overdue(&self) -> bool {
        matches!(*self.state.lock(), State::Evicting { overdue } if Instant::now() >= overdue)
    }

    fn set(&self, state: State) {
        *self.state.lock() = state;
        self.changed.notify_all();
    }
}

impl Turn {
    pub fn begin_evicting(&self) {
        self.0.set(State::Evicting { overdue: Instant::now() + PATIENCE });
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.0.set(State::Free);
    }
}
