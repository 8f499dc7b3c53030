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
    clients: usize,
    stopping: bool,
}

/// Work that a daemon which is stopping gives a moment to end.
pub struct Busy(Activity);

/// A client, which may never ask for anything. It keeps the daemon from being idle, and holds up no other stop.
pub struct Connected(Activity);

impl Activity {
    pub fn new() -> (Self, Receiver<()>) {
        let (ended, listener) = bounded(1);
        (Self { state: Arc::default(), ended }, listener)
    }

    /// `None` if the daemon is stopping.
    pub fn admit(&self) -> Option<Connected> {
        let mut state = self.state.lock();
        (!state.stopping).then(|| {
            state.clients += 1;
            Connected(self.clone())
        })
    }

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
        state.stopping |= state.running + state.clients == 0;
        state.stopping
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        self.0.state.lock().running -= 1;
        _ = self.0.ended.try_send(());
    }
}

impl Drop for Connected {
    fn drop(&mut self) {
        self.0.state.lock().clients -= 1;
        _ = self.0.ended.try_send(());
    }
}
