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
//! Knows nothing of what it holds, and depends on no other optd crate. Only `index` names sled.

mod disk;
mod epoch;
mod evict;
mod index;
mod pack;
mod parts;
mod record;
mod replaceable;
mod turns;

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use parking_lot::{Mutex, RwLock};

use crate::epoch::Epoch;
use crate::index::Entry;
use crate::parts::{Found, Parts};
use crate::turns::Turn;

pub type Key = [u8; 20];

/// sled rewrites a whole leaf of values at a time, so they must be small.
pub const MAX_ATTACHMENT: usize = 8 << 10;

const FORMAT: &str = "v1";

/// Below this, not even a small build fits beside the index.
const MIN_LIMIT: u64 = 16 << 10;

/// sled does not recover from a full disk, so writing stops short of one.
const FREE_SPACE_FLOOR: u64 = 32 << 20;

/// The free space and the size of the index are looked at once for each build, and after this many bytes at most.
const MAX_UNSURVEYED: u64 = 4 << 20;

/// Times of use wait in memory, since a warm build has thousands of hits and should write nothing for them.
const MAX_PENDING_USES: usize = 100_000;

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

fn microseconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_micros() as u64)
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
        *self.parts.write() = opened.ok().map(Arc::new);
        self.epoch.advance();
    }

    /// Why the store is closed, if it is. Until it recovers it has nothing and changes nothing.
    pub fn outage(&self) -> Option<String> {
        let is_closed = self.parts.read().is_none();
        is_closed.then(|| self.problem.lock().clone()).flatten()
    }

    fn close(&self) {
        let parts = self.parts.write().take();
        self.epoch.advance();
        // sled unwraps an fsync when it is dropped.
        _ = catch_unwind(AssertUnwindSafe(|| drop(parts)));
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
            self.condemned.store(index::is_corruption(error), Relaxed);
            *self.problem.lock() = Some(self.describe(error));
            self.close();
        }
        outcome.ok()
    }

    /// Like `attempt`, for changes.
    fn change<T>(&self, action: impl FnOnce(&Arc<Parts>, Turn) -> io::Result<T>) -> Option<T> {
        self.attempt(|parts| action(parts, parts.turns.wait()))
    }

    /// Like `change`, for those that a build can do without.
    fn change_unless_evicting(&self, action: impl FnOnce(&Arc<Parts>, Turn) -> io::Result<()>) {
        self.attempt(|parts| parts.turns.wait_briefly().map_or(Ok(()), |turn| action(parts, turn)));
    }

    /// Additions must fit the disk and then the limit.
    fn add(&self, length: usize, action: impl FnOnce(&Parts, u64) -> io::Result<()>) {
        let (limit, length) = (self.limit.load(Relaxed), length as u64);
        let mut is_kept = false;
        self.change_unless_evicting(|parts, turn| {
            if length <= limit / 2 && self.has_room(parts, length, limit)? {
                action(parts, limit)?;
                is_kept = true;
            }
            parts.keep_to(limit, turn)
        });
        if is_kept { self.epoch.count_written(length, limit) } else { self.epoch.advance() }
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
        let value = self.attempt(|parts| {
            let found = match parts.read(key)? {
                Found::Damage => self.read_again(parts, key)?,
                found => found,
            };
            Ok(match found {
                Found::Value(value) => Some(value),
                Found::Nothing | Found::Damage => None,
                Found::Unreadable(error) => self.miss(&error),
            })
        })??;
        self.note_use(key);
        Some(value)
    }

    /// Whether there is such an entry. It counts as a use, but the value is not read.
    pub fn touch(&self, key: &Key) -> bool {
        let exists = self.contains(key);
        if exists {
            self.note_use(key);
        }
        exists
    }

    fn note_use(&self, key: &Key) {
        let pending = self.attempt(|parts| {
            let mut uses = parts.pending_uses.lock();
            uses.insert(*key, microseconds(SystemTime::now()));
            Ok(uses.len())
        });
        if pending > Some(MAX_PENDING_USES) {
            self.change_unless_evicting(|parts, turn| parts.record_uses(turn));
        }
    }

    /// For those who keep values in memory and do not read them again: when this number has changed, they should
    /// [touch](Self::touch) their keys and put back what is missing. Read it before doing so.
    ///
    /// It changes after an entry may have gone, after a value was not kept, and each time an eighth of the limit has
    /// been written. It takes [`Self::recover`] to notice a deleted folder.
    pub fn epoch(&self) -> u64 {
        self.epoch.get()
    }

    /// What cannot be read at the moment is a miss, and stays where it is.
    fn miss(&self, error: &io::Error) -> Option<Vec<u8>> {
        tracing::warn!(fault = "cache", "cannot read a result in {}: {error}", self.directory.display());
        None
    }

    /// An entry that is not where it should be is either being moved by an eviction, or damaged.
    fn read_again(&self, parts: &Parts, key: &Key) -> io::Result<Found> {
        let Some(_turn) = parts.turns.wait_briefly() else { return Ok(Found::Nothing) };
        let found = parts.read(key)?;
        if matches!(found, Found::Damage) {
            self.damaged.fetch_add(1, Relaxed);
            parts.index.remove(key)?;
            self.epoch.advance();
        }
        Ok(found)
    }

    pub fn get_attachment(&self, key: &Key) -> Option<Vec<u8>> {
        record::open(key, self.attempt(|parts| parts.index.attachment(key))??)
    }

    /// An attachment, of at most [`MAX_ATTACHMENT`] bytes, lives in sled and is evicted with its entry. It does not
    /// survive the loss of the index.
    pub fn put(&self, key: &Key, value: &[u8], attachment: Option<&[u8]>) {
        self.add(value.len() + attachment.map_or(0, <[u8]>::len), |parts, limit| {
            parts.index.attach(key, attachment.map(|attachment| record::seal(key, attachment)).as_deref())?;
            let place = parts.packs.append(&record::seal(key, value), limit)?;
            let replaced = parts.index.insert(key, Entry { place, last_used: microseconds(SystemTime::now()) })?;
            // A stale index can name the very place that has just been written.
            parts.void(key, replaced.filter(|replaced| replaced.place != place));
            Ok(())
        });
    }

    /// Whether there was such an entry.
    pub fn remove(&self, key: &Key) -> bool {
        let removed = self.change(|parts, _turn| parts.index.remove(key).inspect(|&entry| parts.void(key, entry)));
        removed.flatten().inspect(|_| self.epoch.advance()).is_some()
    }

    pub fn get_replaceable(&self, key: &Key) -> Option<Vec<u8>> {
        self.attempt(|parts| Ok(parts.replaceables.read(key)))?.unwrap_or_else(|error| self.miss(&error))
    }

    /// Like [`Self::put`], but the space of the value that it replaces is free at once.
    pub fn put_replaceable(&self, key: &Key, value: &[u8]) {
        self.add(value.len(), |parts, _| parts.replaceables.write(key, value));
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.attempt(|parts| parts.index.get(key)).flatten().is_some()
    }

    /// How many entries there are. Reads the whole index.
    pub fn count(&self) -> usize {
        self.attempt(|parts| parts.index.entries()).map_or(0, |entries| entries.len())
    }

    /// Every entry's key, the least recently used first.
    pub fn keys(&self) -> Vec<Key> {
        self.flush();
        let mut entries = self.attempt(|parts| parts.index.entries()).unwrap_or_default();
        entries.sort_by_key(|(_, entry)| entry.last_used);
        entries.into_iter().map(|(key, _)| key).collect()
    }

    pub fn set_limit(&self, limit: u64) {
        self.limit.store(limit, Relaxed);
        self.change(|parts, turn| parts.keep_to(limit, turn));
    }

    /// Evicts down to `size` and gives back the space of everything removed or replaced.
    pub fn collect(&self, size: u64) {
        self.change(|parts, turn| evict::retain(parts, &turn, size, 0, self.limit.load(Relaxed)));
        self.epoch.advance();
    }

    /// Removes every entry, but no replaceable value. Returns how many there were.
    pub fn clear(&self) -> usize {
        let cleared = self.change(|parts, turn| {
            turn.begin_evicting();
            let entries = parts.index.entries()?.len();
            evict::keep_only(parts, Vec::new(), 0, self.limit.load(Relaxed)).map(|()| entries)
        });
        self.epoch.advance();
        cleared.unwrap_or(0)
    }

    /// Makes what has been stored survive the death of this process, though not a loss of power.
    pub fn commit(&self) {
        self.attempt(|parts| parts.index.flush());
        self.change_unless_evicting(|parts, turn| parts.keep_to(self.limit.load(Relaxed), turn));
    }

    /// Like [`Self::commit`], and also saves when each entry was last used.
    pub fn flush(&self) {
        self.change_unless_evicting(|parts, turn| parts.record_uses(turn));
        self.commit();
    }

    /// An eviction that is cut short loses the entries that it has moved.
    pub fn wait_for_eviction(&self) {
        self.change(|_, _| Ok(()));
    }

    pub fn usage(&self) -> Usage {
        let parts = self.parts.read();
        let is_evicting = parts.as_ref().is_some_and(|parts| parts.turns.is_overdue());
        let limit = self.limit.load(Relaxed);
        let obstacle = match is_evicting {
            true => Some("it is busy evicting old results".into()),
            false => (limit < MIN_LIMIT).then(|| format!("it is limited to {limit} bytes; raise cache_size")),
        };
        Usage {
            bytes: parts.as_ref().map_or(0, |parts| parts.bytes()),
            limit,
            damaged: self.damaged.load(Relaxed),
            problem: self.problem.lock().clone().or(obstacle),
        }
    }
}
