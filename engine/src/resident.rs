//! What the daemon keeps of recent programs between their builds, within a limit.

use std::collections::VecDeque;
use std::sync::Arc;

use bincode::{Decode, Encode};
use optd_jobs::{Digest, Options};
use optd_store::Store;
use parking_lot::Mutex;
use serde::Serialize;

use crate::history::kept::Kept;
use crate::phases::read::Known;
use crate::program::Program;

/// A compiler launcher brings thousands of small programs. They gain little from staying, so only the latest few do, and
/// in the room that the others leave.
const SMALL_BYTES: usize = 8 << 20;
const MAX_SMALL: usize = 32;
/// Nothing counts the allocator's own overhead, or the many small strings. This much is added for them, in percent.
const UNCOUNTED: usize = 15;

/// The graphs that are kept between builds.
#[derive(Clone, Debug, Encode, Decode, Serialize)]
pub struct Residency {
    pub programs: usize,
    pub bytes: u64,
    pub limit: u64,
}

/// One program's share. A build takes it out while it runs, so a second build of the program starts from nothing.
#[derive(Default)]
pub struct Resident {
    /// The toolchain and the options that it is for.
    scope: Option<(Digest, Options)>,
    /// The store's, when it was last known to have all that is here.
    epoch: u64,
    pub inputs: Vec<Known>,
    pub program: Option<Box<Program>>,
}

impl Resident {
    /// Drops what is for another scope, and what the store has lost: memory must not undo `optd invalidate` or
    /// `optd gc`. What stays counts as used, although no build reads it from the store.
    pub fn revalidate(&mut self, store: &Store, toolchain: Digest, options: &Options) {
        if self.scope.as_ref().is_none_or(|scope| (scope.0, &scope.1) != (toolchain, options)) {
            *self = Self { scope: Some((toolchain, options.clone())), ..Self::default() };
        }
        // A summary without keys stands for an input that crashed the workers, and that deserves another try.
        self.inputs.retain(|input| !input.summary.keys.is_empty());
        let epoch = store.epoch();
        if std::mem::replace(&mut self.epoch, epoch) != epoch {
            self.inputs.retain(|input| input.summary.keys.iter().all(|key| store.touch(&key.0)));
            self.program.take_if(|program| !program.keys().all(|key| store.touch(&key.0)));
        }
    }

    fn footprint(&self) -> usize {
        let summaries: usize = self.inputs.iter().map(|input| input.summary.footprint).sum();
        summaries + self.program.as_ref().map_or(0, |program| program.footprint())
    }
}

struct Entry {
    file: String,
    resident: Option<Resident>,
    history: Arc<Mutex<Kept>>,
    bytes: usize,
}

pub struct Residents(Mutex<State>);

struct State {
    /// The most recently built first.
    entries: VecDeque<Entry>,
    limit: u64,
}

impl State {
    fn entry(&mut self, file: &str) -> &mut Entry {
        let position = self.entries.iter().position(|entry| entry.file == file).unwrap_or_else(|| {
            self.entries.push_back(Entry { file: file.into(), resident: None, history: Arc::default(), bytes: 0 });
            self.entries.len() - 1
        });
        &mut self.entries[position]
    }

    /// Takes out what is over the limit. A program that is too large by itself does not push out the others.
    fn overflow(&mut self) -> Vec<Entry> {
        let (mut room, mut places, mut stays) = (self.limit, MAX_SMALL, vec![false; self.entries.len()]);
        for is_small in [false, true] {
            for (entry, stays) in
                self.entries.iter().zip(&mut stays).filter(|(it, _)| (it.bytes < SMALL_BYTES) == is_small)
            {
                *stays = places > 0 && (1..=room).contains(&(entry.bytes as u64));
                if *stays {
                    (room, places) = (room - entry.bytes as u64, places - usize::from(is_small));
                }
            }
        }
        let mut evicted = Vec::new();
        for (mut entry, stays) in std::mem::take(&mut self.entries).into_iter().zip(stays) {
            if stays {
                self.entries.push_back(entry);
            } else if Arc::strong_count(&entry.history) > 1 {
                // Someone is about to write to this history, so it has to stay the only one.
                evicted.push(Entry {
                    file: String::new(),
                    resident: entry.resident.take(),
                    history: Arc::default(),
                    bytes: 0,
                });
                self.entries.push_back(Entry { bytes: 0, ..entry });
            } else {
                evicted.push(entry);
            }
        }
        evicted
    }
}

impl Residents {
    pub fn new(limit: u64) -> Self {
        Self(Mutex::new(State { entries: VecDeque::new(), limit }))
    }

    pub fn set_limit(&self, store: &Store, limit: u64) {
        self.0.lock().limit = limit;
        self.evict(store);
    }

    pub fn residency(&self) -> Residency {
        let state = self.0.lock();
        let sizes = state.entries.iter().map(|entry| entry.bytes as u64).filter(|&bytes| bytes > 0);
        Residency { programs: sizes.clone().count(), bytes: sizes.sum(), limit: state.limit }
    }

    pub fn take(&self, file: &str) -> Resident {
        self.0.lock().entry(file).resident.take().unwrap_or_default()
    }

    /// Runs `action` on a program's history, which is locked meanwhile.
    pub fn with_history<T>(&self, file: &str, action: impl FnOnce(&mut Kept) -> T) -> T {
        let history = self.0.lock().entry(file).history.clone();
        action(&mut history.lock())
    }

    pub fn keep(&self, store: &Store, file: &str, resident: Resident) {
        let bytes = resident.footprint() + self.with_history(file, |history| history.footprint());
        let bytes = bytes + bytes / 100 * UNCOUNTED;
        let mut state = self.0.lock();
        if bytes >= SMALL_BYTES && (1..bytes as u64).contains(&state.limit) {
            let needed = bytes.div_ceil(1 << 20);
            tracing::warn!(
                fault = "graph",
                "{file}: each build starts anew, since its graph takes {needed} MiB; raise graph_memory"
            );
        }
        let entry = state.entry(file);
        let replaced = entry.resident.replace(resident);
        entry.bytes = bytes;
        let position = state.entries.iter().position(|entry| entry.file == file).unwrap_or_default();
        state.entries.make_contiguous()[..=position].rotate_right(1);
        drop(state);
        drop(replaced);
        self.evict(store);
    }

    /// Saving and freeing take time, so they happen outside the lock.
    pub fn evict(&self, store: &Store) {
        let evicted = self.0.lock().overflow();
        for entry in evicted {
            entry.history.lock().save(store);
        }
    }

    /// For when a result that the graphs may hold has turned out to be wrong.
    pub fn drop_graphs(&self) {
        for entry in &mut self.0.lock().entries {
            (entry.resident, entry.bytes) = (None, 0);
        }
    }

    pub fn for_each_history(&self, action: impl Fn(&mut Kept)) {
        let histories: Vec<_> = self.0.lock().entries.iter().map(|entry| entry.history.clone()).collect();
        for history in histories {
            action(&mut history.lock());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The sizes of the programs that stay, given the most recent first.
    fn staying(limit: usize, sizes: &[usize]) -> Vec<usize> {
        let entry = |&bytes| Entry { file: String::new(), resident: None, history: Arc::default(), bytes };
        let mut state = State { entries: sizes.iter().map(entry).collect(), limit: limit as u64 };
        state.overflow();
        state.entries.iter().map(|entry| entry.bytes).collect()
    }

    #[test]
    fn the_least_recent_go_but_not_for_small_programs_or_for_one_that_cannot_stay() {
        let large = SMALL_BYTES;
        assert_eq!(staying(5 * large, &[2 * large, 3 * large, large]), [2 * large, 3 * large]);
        assert_eq!(staying(5 * large, &[6 * large, 3 * large]), [3 * large]);
        assert_eq!(staying(large + 150, &[100, 100, large]), [100, large]);
        assert_eq!(staying(2 * large, &[&[1; 100][..], &[large]].concat()), [&[1; MAX_SMALL][..], &[large]].concat());
    }
}
