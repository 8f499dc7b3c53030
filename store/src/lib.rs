//! The cache on disk: values under 20-byte keys, with the least recently used evicted first.
//!
//! ```text
//! v1/index[-N]/  sled: key -> place in a pack, and time of last use; key -> attachment
//! v1/packs/      append-only files of checksummed records, from which a lost index is rebuilt
//! v1/sheets/     one checksummed record per file, for values that are replaced often
//! ```
//!
//! Nothing here fails its caller. A damaged entry is a miss, and a store that cannot be written carries on without
//! keeping things and says why in [`Store::usage`]. One process opens a store at a time.
//!
//! Knows nothing of what it holds, and depends on no other optd crate. Only `generation` names sled.

mod disk;
mod entry;
mod epoch;
mod evict;
mod generation;
mod index;
mod pack;
mod parts;
mod record;
mod replaceable;
mod shard;
mod turns;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use parking_lot::{Mutex, RwLock};

use crate::epoch::Epoch;
use crate::parts::{Found, Parts};
pub use crate::record::Key;

/// sled rewrites a whole leaf of values at a time, so they must be small.
pub const MAX_ATTACHMENT: usize = 8 << 10;

const FORMAT: &str = "v1";

/// Below this, not even a small build fits beside the index.
const MIN_LIMIT: u64 = 16 << 10;

/// sled does not recover from a full disk, so writing stops short of one.
const FREE_SPACE_FLOOR: u64 = 32 << 20;

/// The free space and the size of the index are looked at once for each build, and after this many bytes at most.
const MAX_UNSURVEYED: u64 = 4 << 20;

/// While no eviction is near, a saved time of use may be this far behind. That spares most writes for hits.
const SLACK_IN_TIMES: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    /// Of all its files, the index included.
    pub bytes: u64,
    pub limit: u64,
    /// Entries that were missing or failed their checksum since the store was opened.
    pub damaged: u64,
    /// Why nothing is being stored.
    pub problem: Option<String>,
}

pub struct Store {
    directory: PathBuf,
    limit: AtomicU64,
    parts: RwLock<Option<Arc<Parts>>>,
    /// Held while the store is being opened, which can take long and must not hold up [`Store::usage`].
    opening: Mutex<()>,
    /// Whether the index has turned out to be corrupt in a part that opening does not read.
    condemned: AtomicBool,
    problem: Mutex<Option<String>>,
    damaged: AtomicU64,
    epoch: Arc<Epoch>,
}

impl Store {
    pub fn open(directory: &Path, limit: u64) -> Self {
        let store = Self {
            directory: directory.join(FORMAT),
            limit: limit.into(),
            parts: RwLock::default(),
            opening: Mutex::default(),
            condemned: AtomicBool::default(),
            problem: Mutex::default(),
            damaged: AtomicU64::default(),
            epoch: Arc::default(),
        };
        store.recover();
        store
    }

    /// Opens the store again if an error closed it, or if its folder has been deleted.
    pub fn recover(&self) {
        let _opening = self.opening.lock();
        if let Some(parts) = self.parts.read().as_ref().filter(|parts| parts.is_in(&self.directory)) {
            return parts.allowance.store(0, Relaxed);
        }
        self.close();
        let opened = Parts::open(&self.directory, self.condemned.swap(false, Relaxed), self.epoch.clone());
        *self.problem.lock() = opened.as_ref().err().map(|error| self.describe(error));
        if let Ok(parts) = opened {
            *self.parts.write() = Some(Arc::new(parts));
            self.epoch.advance();
        }
    }

    /// Why the store is closed, if it is. Until it recovers it has nothing and changes nothing.
    pub fn outage(&self) -> Option<String> {
        let is_closed = self.parts.read().is_none();
        is_closed.then(|| self.problem.lock().clone()).flatten()
    }

    fn close(&self) {
        let Some(parts) = self.parts.write().take() else { return };
        self.epoch.advance();
        parts.turns.close();
        generation::close(parts);
    }

    fn describe(&self, error: &io::Error) -> String {
        let problem = format!("cannot use {}: {error}", self.directory.display());
        tracing::warn!(fault = "cache", "{problem}");
        problem
    }

    /// After an I/O error sled stays broken until it is reopened, so any error closes the store.
    fn attempt<T>(&self, action: impl FnOnce(&Arc<Parts>) -> io::Result<T>) -> Option<T> {
        let parts = self.parts.read().clone()?;
        let outcome = action(&parts);
        let is_current = || self.parts.read().as_ref().is_some_and(|current| Arc::ptr_eq(current, &parts));
        if let Err(error) = &outcome
            && is_current()
        {
            drop(parts);
            self.condemned.store(generation::is_corruption(error), Relaxed);
            *self.problem.lock() = Some(self.describe(error));
            self.close();
        }
        outcome.ok()
    }

    /// Additions must fit the disk and then the limit. `action` returns how many bytes it has added.
    fn add(&self, length: usize, action: impl FnOnce(&Parts, u64) -> io::Result<u64>) {
        let (limit, length) = (self.limit.load(Relaxed), length as u64);
        let added = self.attempt(|parts| {
            let fits = length <= limit / 2 && self.has_room(parts, length, limit)?;
            let added = fits.then(|| action(parts, limit)).transpose()?;
            evict::keep_to(parts, limit, added.unwrap_or(0)).map(|()| added)
        });
        match added.flatten() {
            Some(bytes) => self.epoch.count_written(bytes, limit),
            None => self.epoch.advance(),
        }
    }

    fn has_room(&self, parts: &Parts, length: u64, limit: u64) -> io::Result<bool> {
        if parts.allowance.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(length + 1)).is_ok() {
            return Ok(true);
        }
        let has_room = disk::free_bytes(&self.directory)? >= FREE_SPACE_FLOOR + length;
        let problem = (!has_room).then(|| format!("the disk that holds {} is full", self.directory.display()));
        let earlier = std::mem::replace(&mut *self.problem.lock(), problem.clone());
        match problem {
            Some(problem) if earlier.is_none() => tracing::warn!(fault = "cache", "{problem}"),
            Some(_) => {}
            None => {
                parts.index.flush()?;
                parts.allowance.store((limit / 64).min(MAX_UNSURVEYED), Relaxed);
            }
        }
        Ok(has_room)
    }

    pub fn get(&self, key: &Key) -> Option<Vec<u8>> {
        match self.attempt(|parts| parts.read(key))? {
            Found::Value(value) => Some(value),
            Found::Nothing => None,
            Found::Damage => {
                self.damaged.fetch_add(1, Relaxed);
                self.epoch.advance();
                None
            }
            Found::Unreadable(error) => self.miss(&error),
        }
    }

    /// Whether there is such an entry. It counts as a use, but the value is not read.
    pub fn touch(&self, key: &Key) -> bool {
        self.attempt(|parts| parts.touch(key)).flatten().is_some()
    }

    /// For those who keep values in memory and do not read them again: when this number has changed, they should
    /// [touch](Self::touch) their keys and put back what is missing. Read it before doing so.
    ///
    /// It changes after an entry may have gone, after a value was not kept, and each time an eighth of the limit has
    /// been added. An eviction changes it once, at its end. It takes [`Self::recover`] to notice a deleted folder.
    pub fn epoch(&self) -> u64 {
        self.epoch.get()
    }

    /// What cannot be read at the moment is a miss, and stays where it is.
    fn miss(&self, error: &io::Error) -> Option<Vec<u8>> {
        tracing::warn!(fault = "cache", "cannot read a result in {}: {error}", self.directory.display());
        None
    }

    pub fn get_attachment(&self, key: &Key) -> Option<Vec<u8>> {
        record::open(key, self.attempt(|parts| parts.index.shard(key).attachment(key))??)
    }

    /// An attachment, of at most [`MAX_ATTACHMENT`] bytes, lives in sled and is evicted with its entry. It does not
    /// survive the loss of the index.
    pub fn put(&self, key: &Key, value: &[u8], attachment: Option<&[u8]>) {
        let length = value.len() + attachment.map_or(0, <[u8]>::len);
        self.add(length, |parts, limit| parts.write(key, value, attachment, limit).map(|()| length as u64));
    }

    /// Whether there was such an entry.
    pub fn remove(&self, key: &Key) -> bool {
        let existed = self.attempt(|parts| parts.remove(key)) == Some(true);
        if existed {
            self.epoch.advance();
        }
        existed
    }

    pub fn get_replaceable(&self, key: &Key) -> Option<Vec<u8>> {
        self.attempt(|parts| Ok(parts.replaceables.read(key)))?.unwrap_or_else(|error| self.miss(&error))
    }

    /// Like [`Self::put`], but the space of the value that it replaces is free at once.
    pub fn put_replaceable(&self, key: &Key, value: &[u8]) {
        self.add(value.len(), |parts, _| parts.replaceables.write(key, value));
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.attempt(|parts| parts.find(&mut parts.index.shard(key), key)).flatten().is_some()
    }

    /// How many entries there are. Reads the whole index.
    pub fn count(&self) -> usize {
        self.attempt(|parts| parts.count()).unwrap_or(0)
    }

    /// Every entry's key, the least recently used first.
    pub fn keys(&self) -> Vec<Key> {
        let mut entries = Vec::new();
        self.attempt(|parts| parts.visit_entries(|key, entry| entries.push((entry.last_used, key))));
        entries.sort_unstable();
        entries.into_iter().map(|(_, key)| key).collect()
    }

    pub fn set_limit(&self, limit: u64) {
        self.limit.store(limit, Relaxed);
        self.attempt(|parts| evict::keep_to(parts, limit, 0));
    }

    /// Evicts down to `size` and gives back the space of everything removed or replaced.
    pub fn collect(&self, size: u64) {
        self.attempt(|parts| evict::collect(parts, size, self.limit.load(Relaxed)));
    }

    /// Removes every entry, but no replaceable value. Returns how many there were.
    pub fn clear(&self) -> usize {
        self.attempt(|parts| evict::clear(parts)).unwrap_or(0)
    }

    /// Makes what has been stored survive the death of this process, though not a loss of power.
    pub fn commit(&self) {
        self.attempt(|parts| parts.index.flush().and_then(|()| evict::keep_to(parts, self.limit.load(Relaxed), 0)));
    }

    /// Like [`Self::commit`], and also saves when each entry was last used.
    pub fn flush(&self) {
        self.attempt(|parts| {
            let slack = if parts.bytes() < self.limit.load(Relaxed) / 2 { SLACK_IN_TIMES } else { Duration::ZERO };
            parts.index.shards().try_for_each(|mut shard| shard.save_uses(slack))
        });
        self.commit();
    }

    pub fn is_evicting(&self) -> bool {
        self.parts.read().as_ref().is_some_and(|parts| parts.turns.is_taken())
    }

    /// An eviction that is cut short has to write the index from its start again.
    pub fn wait_for_eviction(&self) {
        self.attempt(|parts| parts.turns.wait(parts.bytes()).map(drop));
    }

    pub fn usage(&self) -> Usage {
        let limit = self.limit.load(Relaxed);
        let obstacle = (limit < MIN_LIMIT).then(|| format!("it is limited to {limit} bytes; raise cache_size"));
        let bytes = self.parts.read().as_ref().map_or(0, |parts| parts.bytes());
        Usage { bytes, limit, damaged: self.damaged.load(Relaxed), problem: self.problem.lock().clone().or(obstacle) }
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        self.close();
    }
}
