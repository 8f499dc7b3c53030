//! Counts the work under way, and tells the main thread whenever some ends.

use std::sync::Arc;

use crossbeam::channel::{Receiver, Sender, bounded};
use parking_lot::Mutex;

#[derive(Clone)]
pub struct Activity {
    state: Arc<Mutex<State>>,
    ended: Sender<()>,
}

#[derive(Default)]
struct State {
    running: usize,
    stopping: bool,
}

pub struct Busy(Activity);

impl Activity {
    pub fn new() -> (Self, Receiver<()>) {
        let (ended, listener) = bounded(1);
        (Self { state: Arc::default(), ended }, listener)
    }

    /// If the daemon is not stopping by now, it will not do so for being idle before this is dropped.
    pub fn begin(&self) -> Busy {
        self.state.lock().running += 1;
        Busy(self.clone())
    }

    pub fn is_idle(&self) -> bool {
        self.state.lock().running == 0
    }

    pub fn is_stopping(&self) -> bool {
        self.state.lock().stopping
    }

    pub fn stop(&self) {
        self.state.lock().stopping = true;
    }

    /// In one step, so that no client is greeted and then left.
    pub fn stop_if_idle(&self) -> bool {
        let mut state = self.state.lock();
        state.stopping |= state.running == 0;
        state.stopping
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.state.lock().running -= 1;
        _ = self.0.ended.try_send(());
    }
}
