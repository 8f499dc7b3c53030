//! The cache on disk: values under 20-byte keys, with the least recently used evicted first.
//!
//! ```text
//! v1/index/    sled: key -> place in a pack, and time of last use; key -> attachment
//! v1/packs/    append-only files of checksummed records, from which a lost index is rebuilt
//! v1/sheets/   one checksummed record per file, for values that are replaced often
//! ```
//!
//! Nothing here fails its caller. A damaged entry is a miss, and a store that cannot be written carries on without
//! keeping things and says why in [`Store::usage`]. One process opens a store at a time.
//!
//! Knows nothing of what it holds, and depends on no other optd crate. Only `index` names sled.

mod evict;
mod index;
mod pack;
mod record;
mod sheets;

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use parking_lot::{Mutex, RwLock};
use rustc_hash::FxHashMap;

use crate::index::{Entry, Index};
use crate::pack::Packs;
use crate::sheets::Sheets;

pub type Key = [u8; 20];

/// sled rewrites a whole leaf of values at a time, so they must be small.
pub const MAX_ATTACHMENT: usize = 8 << 10;

const FORMAT: &str = "v1";

/// sled does not recover from a full disk, so writing stops short of one.
const FREE_SPACE_FLOOR: u64 = 32 << 20;

/// Times of use wait in memory, since a warm build has thousands of hits and should write nothing for them.
const MAX_PENDING_USES: usize = 100_000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub bytes: u64,
    pub limit: u64,
    /// Entries that failed their checksum since the store was opened.
    pub damaged: u64,
    /// Why nothing is being stored.
    pub problem: Option<String>,
}

pub struct Store {
    directory: PathBuf,
    limit: AtomicU64,
    parts: RwLock<Option<Arc<Parts>>>,
    problem: Mutex<Option<String>>,
    damaged: AtomicU64,
}

/// An open store.
struct Parts {
    index: Index,
    packs: Packs,
    sheets: Sheets,
    pending_uses: Mutex<FxHashMap<Key, u64>>,
    /// Held to change the index, so that eviction sees every entry and moves none from under a writer.
    writing: Mutex<()>,
}

fn microseconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_micros() as u64)
}

impl Parts {
    fn open(directory: &Path) -> io::Result<Self> {
        let packs = Packs::open(directory.join("packs"))?;
        let sheets = Sheets::open(directory.join("sheets"))?;
        let index = Index::open(&directory.join("index"))?;
        if index.is_empty()? {
            packs.scan(|key, place| index.insert(key, Entry { place, last_used: 0 }))?;
        }
        Ok(Self { index, packs, sheets, pending_uses: Mutex::default(), writing: Mutex::default() })
    }

    fn bytes(&self) -> u64 {
        self.packs.bytes() + self.sheets.bytes() + self.index.attached_bytes()
    }

    /// The caller holds `writing`.
    fn record_uses(&self) -> io::Result<()> {
        let uses = std::mem::take(&mut *self.pending_uses.lock());
        uses.into_iter().try_for_each(|(key, last_used)| match self.index.get(&key)? {
            Some(entry) => self.index.insert(&key, Entry { last_used, ..entry }),
            None => Ok(()),
        })
    }
}

impl Store {
    pub fn open(directory: &Path, limit: u64) -> Self {
        let store = Self {
            directory: directory.join(FORMAT),
            limit: limit.into(),
            parts: RwLock::default(),
            problem: Mutex::default(),
            damaged: AtomicU64::default(),
        };
        store.recover();
        store
    }

    /// Opens the store again if an error closed it, or if its folder has been deleted.
    pub fn recover(&self) {
        if self.parts.read().is_some() && self.directory.join("packs").is_dir() {
            return;
        }
        let mut parts = self.parts.write();
        *parts = None;
        let opened = Parts::open(&self.directory);
        *self.problem.lock() = opened.as_ref().err().map(|error| self.describe(error));
        *parts = opened.ok().map(Arc::new);
    }

    fn describe(&self, error: &io::Error) -> String {
        tracing::warn!(%error, "the cache is unavailable");
        format!("cannot use {}: {error}", self.directory.display())
    }

    /// After an I/O error sled stays broken until it is reopened, so any error closes the store.
    fn attempt<T>(&self, action: impl FnOnce(&Parts) -> io::Result<T>) -> Option<T> {
        let parts = self.parts.read().clone()?;
        let outcome = action(&parts);
        if let Err(error) = &outcome {
            *self.problem.lock() = Some(self.describe(error));
            *self.parts.write() = None;
        }
        outcome.ok()
    }

    /// Like `attempt`, for changes.
    fn change<T>(&self, action: impl FnOnce(&Parts) -> io::Result<T>) -> Option<T> {
        self.attempt(|parts| {
            let _writing = parts.writing.lock();
            action(parts)
        })
    }

    /// Like `change`, for additions, which must fit the disk and then the limit.
    fn add(&self, length: usize, action: impl FnOnce(&Parts, u64) -> io::Result<()>) {
        let limit = self.limit.load(Relaxed);
        self.change(|parts| {
            let disk = rustix::fs::statvfs(&self.directory)?;
            let full = disk.f_bavail.saturating_mul(disk.f_frsize) < FREE_SPACE_FLOOR + length as u64;
            *self.problem.lock() = full.then(|| format!("the disk that holds {} is full", self.directory.display()));
            if !full && length as u64 <= limit / 2 {
                action(parts, limit)?;
            }
            if parts.bytes() > limit { evict::shrink(parts, limit) } else { Ok(()) }
        });
    }

    pub fn get(&self, key: &Key) -> Option<Vec<u8>> {
        let (value, many_uses) = self.attempt(|parts| {
            let Some(entry) = parts.index.get(key)? else { return Ok((None, false)) };
            let value = parts.packs.read(key, entry.place);
            self.damaged.fetch_add(value.is_none().into(), Relaxed);
            let mut uses = parts.pending_uses.lock();
            uses.insert(*key, microseconds(SystemTime::now()));
            Ok((value, uses.len() > MAX_PENDING_USES))
        })?;
        if many_uses {
            self.change(Parts::record_uses);
        }
        value
    }

    pub fn get_attachment(&self, key: &Key) -> Option<Vec<u8>> {
        record::open(key, self.attempt(|parts| parts.index.attachment(key))??)
    }

    /// An attachment, of at most [`MAX_ATTACHMENT`] bytes, lives in sled and is evicted with its entry. It does not
    /// survive the loss of the index.
    pub fn put(&self, key: &Key, value: &[u8], attachment: Option<&[u8]>) {
        self.add(value.len(), |parts, limit| {
            parts.index.attach(key, attachment.map(|attachment| record::seal(key, attachment)).as_deref())?;
            let place = parts.packs.append(&record::seal(key, value), limit)?;
            parts.index.insert(key, Entry { place, last_used: microseconds(SystemTime::now()) })
        });
    }

    /// Whether there was such an entry.
    pub fn remove(&self, key: &Key) -> bool {
        self.change(|parts| parts.index.remove(key)).unwrap_or(false)
    }

    pub fn get_sheet(&self, key: &Key) -> Option<Vec<u8>> {
        self.attempt(|parts| Ok(parts.sheets.read(key)))?
    }

    /// Like [`Self::put`], but the space of the value that it replaces is free at once.
    pub fn put_sheet(&self, key: &Key, value: &[u8]) {
        self.add(value.len(), |parts, _| parts.sheets.write(key, value));
    }

    pub fn contains(&self, key: &Key) -> bool {
        self.attempt(|parts| parts.index.get(key)).flatten().is_some()
    }

    /// How many entries there are. Reads the whole index.
    pub fn count(&self) -> usize {
        self.attempt(|parts| parts.index.entries()).map_or(0, |entries| entries.len())
    }

    pub fn set_limit(&self, limit: u64) {
        self.limit.store(limit, Relaxed);
        self.add(0, |_, _| Ok(()));
    }

    /// Evicts down to `size` and gives back the space of everything removed or replaced.
    pub fn collect(&self, size: u64) {
        self.change(|parts| evict::retain(parts, size, 0, self.limit.load(Relaxed)));
    }

    /// Removes every entry, but no sheet. Returns how many there were.
    pub fn clear(&self) -> usize {
        let cleared = self.change(|parts| {
            let entries = parts.index.entries()?;
            entries.iter().try_for_each(|(key, _)| parts.index.remove(key).map(drop))?;
            evict::retain(parts, u64::MAX, 0, self.limit.load(Relaxed)).map(|()| entries.len())
        });
        cleared.unwrap_or(0)
    }

    /// Makes what has been stored survive the death of this process, though not a loss of power.
    pub fn commit(&self) {
        self.attempt(|parts| parts.index.flush());
    }

    /// Like [`Self::commit`], and also saves when each entry was last used.
    pub fn flush(&self) {
        self.change(|parts| parts.record_uses().and_then(|()| parts.index.flush()));
    }

    pub fn usage(&self) -> Usage {
        Usage {
            bytes: self.parts.read().as_ref().map_or(0, |parts| parts.bytes()),
            limit: self.limit.load(Relaxed),
            damaged: self.damaged.load(Relaxed),
            problem: self.problem.lock().clone(),
        }
    }
}
