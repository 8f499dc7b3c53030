//! The uploads that are waiting, running or have failed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use bincode::{Decode, Encode};
use optd_store::Key;
use parking_lot::{Condvar, Mutex};
use rustc_hash::FxHashSet;

const CANCEL_CHECK: Duration = Duration::from_millis(100);

/// A queue that outgrows this many keys loses its oldest offers.
const MAX_QUEUED_KEYS: usize = 2_000_000;

/// What one build used.
#[derive(PartialEq, Encode, Decode)]
pub struct Offer {
    pub anchors: Vec<Key>,
    pub keys: Vec<Key>,
}

#[derive(Default)]
pub struct Uploads {
    pub state: Mutex<State>,
    pub progress: Condvar,
}

#[derive(Default)]
pub struct State {
    /// By arrival.
    pub queued: BTreeMap<u64, Arc<Offer>>,
    pub running: BTreeMap<u64, Arc<Offer>>,
    pub failed: BTreeMap<u64, Arc<Offer>>,
    arrivals: u64,
    pub threads: usize,
}

impl State {
    pub fn add(&mut self, offer: Arc<Offer>) {
        self.failed.retain(|_, failed| *failed != offer);
        if !self.queued.values().any(|queued| *queued == offer) {
            self.arrivals += 1;
            self.queued.insert(self.arrivals, offer);
        }
        let mut keys: usize = self.queued.values().chain(self.failed.values()).map(|offer| offer.keys.len()).sum();
        while keys > MAX_QUEUED_KEYS
            && let Some((_, oldest)) = self.failed.pop_first().or_else(|| self.queued.pop_first())
        {
            tracing::warn!("too many uploads are waiting; dropping the oldest");
            keys -= oldest.keys.len();
        }
    }

    pub fn give_up(&mut self) {
        self.failed.append(&mut self.queued);
    }

    /// Offers that share an anchor take turns, so that the second finds what the first has uploaded.
    pub fn take(&mut self) -> Option<(u64, Arc<Offer>)> {
        let taken: FxHashSet<&Key> = self.running.values().flat_map(|offer| &offer.anchors).collect();
        let (&number, _) =
            self.queued.iter().find(|(_, offer)| !offer.anchors.iter().any(|key| taken.contains(key)))?;
        let offer = self.queued.remove(&number)?;
        self.running.insert(number, offer.clone());
        Some((number, offer))
    }
}

impl Uploads {
    /// How many offers are pending, and how many have failed.
    pub fn counts(&self) -> (usize, usize) {
        let state = self.state.lock();
        (state.queued.len() + state.running.len(), state.failed.len())
    }

    pub fn wait(&self, cancelled: &dyn Fn() -> bool) {
        let mut state = self.state.lock();
        let last = state.arrivals;
        while state.queued.range(..=last).chain(state.running.range(..=last)).next().is_some() && !cancelled() {
            self.progress.wait_for(&mut state, CANCEL_CHECK);
        }
    }
}
