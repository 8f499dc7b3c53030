//! A history in memory, and when it is written to the store.
//!
//! Writing one costs as much as its program is large, which an edit must not. So that of a large program waits for a
//! build that took long anyway, or for a pause. A daemon that is killed loses the explanations since then.

use std::time::{Duration, Instant};

use optd_jobs::{Digest, wire};
use optd_store::{Key, Store};

use super::record::History;

/// About how long it takes to write one symbol.
const COST_OF_SYMBOL: Duration = Duration::from_micros(3);
/// Writing may take this long at any time, and otherwise this fraction of the time that it is set against.
const NEGLIGIBLE: Duration = Duration::from_millis(3);
const SHARE: u32 = 30;

#[derive(Default)]
pub struct Kept {
    /// `None` until it has been looked for in the store.
    history: Option<History>,
    /// Since when the store's copy has been out of date.
    unsaved: Option<Instant>,
}

/// The source digest is in the key because bincode's bytes carry no schema.
fn key(kind: &str, path: &str) -> Key {
    Digest::of(&(optd_jobs::SOURCE, kind, path)).0
}

impl Kept {
    /// Its count of builds is 0 if there has been none.
    pub fn get(&mut self, store: &Store, file: &str) -> &mut History {
        let stored = || wire::decode(&store.get_replaceable(&key("history", file))?).ok();
        let known = self.history.take().filter(|history| history.builds > 0);
        self.history.insert(known.or_else(stored).unwrap_or_default())
    }

    pub fn footprint(&self) -> usize {
        self.history.as_ref().map_or(0, |history| history.footprint)
    }

    pub fn note_change(&mut self) {
        self.unsaved.get_or_insert_with(Instant::now);
    }

    /// Saves it if that adds little to `time`.
    pub fn save_within(&mut self, store: &Store, time: Duration) {
        let symbols = self.history.as_ref().map_or(0, |history| history.symbols);
        if COST_OF_SYMBOL * u32::try_from(symbols).unwrap_or(u32::MAX) <= NEGLIGIBLE.max(time / SHARE) {
            self.save(store);
        }
    }

    pub fn save_if_overdue(&mut self, store: &Store) {
        self.save_within(store, self.unsaved.map_or(Duration::ZERO, |since| since.elapsed()));
    }

    pub fn save(&mut self, store: &Store) {
        if let Some((history, _)) = self.history.as_ref().zip(self.unsaved.take())
            && let Ok(bytes) = wire::encode(history)
        {
            store.put_replaceable(&key("history", &history.file), &bytes);
        }
    }
}

/// The program that `path` was last the output of.
pub fn alias(store: &Store, path: &str) -> Option<String> {
    String::from_utf8(store.get_replaceable(&key("alias", path))?).ok()
}

pub fn add_alias(store: &Store, path: &str, file: &str) {
    if alias(store, path).is_none_or(|known| known != file) {
        store.put_replaceable(&key("alias", path), file.as_bytes());
    }
}
