//! An open store. Unlike [`crate::Store`], it reports its errors.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::epoch::Epoch;
use crate::index::{Entry, Index};
use crate::pack::Packs;
use crate::replaceable::Replaceables;
use crate::turns::{PATIENCE, Turn, Turns};
use crate::{Key, disk, evict};

pub struct Parts {
    /// Held open, so that no later folder gets its number.
    folder: File,
    pub index: Index,
    pub packs: Packs,
    pub replaceables: Replaceables,
    pub pending_uses: Mutex<FxHashMap<Key, u64>>,
    /// It takes a turn to change the index, so that eviction sees every entry and moves none from under a writer.
    pub turns: Arc<Turns>,
    /// How much may be added before the next look at the disk.
    pub allowance: AtomicU64,
    epoch: Arc<Epoch>,
}

/// What a key leads to.
pub enum Found {
    Nothing,
    Value(Vec<u8>),
    /// The index has the key, and the pack does not have its value.
    Damage,
    /// It may well be there, as when the process is out of file descriptors.
    Unreadable(io::Error),
}

/// Exists while the index is being filled from the packs, so that what an error or a kill cuts short is taken up again.
const REBUILDING: &str = "rebuilding";

impl Parts {
    pub fn open(directory: &Path, condemned: bool, epoch: Arc<Epoch>) -> io::Result<Self> {
        disk::create_private(directory)?;
        let folder = File::open(directory)?;
        // It has the lock, so it comes first: until then another process may be writing.
        let index = Index::open(directory, condemned)?;
        let packs = Packs::open(directory.join("packs"))?;
        let replaceables = Replaceables::open(directory.join("sheets"))?;
        let mark = directory.join(REBUILDING);
        if index.is_empty()? || mark.exists() {
            File::create(&mark)?;
            packs.scan(|key, place| index.insert(key, Entry { place, last_used: 0 }).map(drop))?;
            index.flush()?;
            disk::remove(&mark)?;
        }
        let (pending_uses, turns, allowance) = Default::default();
        Ok(Self { folder, index, packs, replaceables, pending_uses, turns, allowance, epoch })
    }

    /// False once the folder has been deleted, even if another process has made a new one.
    pub fn is_in(&self, directory: &Path) -> bool {
        let identity = |folder: io::Result<Metadata>| folder.ok().map(|folder| (folder.dev(), folder.ino()));
        identity(self.folder.metadata()) == identity(directory.metadata()) && directory.join("packs").is_dir()
    }

    pub fn bytes(&self) -> u64 {
        self.packs.bytes() + self.replaceables.bytes() + self.index.bytes()
    }

    /// Evicts if need be, on a thread of its own, so that the caller too waits only so long.
    pub fn keep_to(self: &Arc<Self>, limit: u64, turn: Turn) -> io::Result<()> {
        // Even an empty index takes some room, which no eviction can free.
        let holds_anything = self.packs.bytes() + self.replaceables.bytes() > 0;
        if self.bytes() <= limit || !holds_anything {
            return Ok(());
        }
        let (parts, (report, outcome)) = (self.clone(), mpsc::channel());
        std::thread::Builder::new().spawn(move || {
            let evicted = evict::shrink(&parts, &turn, limit);
            parts.epoch.advance();
            drop((parts, turn));
            if let Err(mpsc::SendError(Err(error))) = report.send(evicted) {
                tracing::warn!(fault = "cache", "cannot evict from the cache: {error}");
            }
        })?;
        outcome.recv_timeout(PATIENCE).unwrap_or(Ok(()))
    }

    pub fn read(&self, key: &Key) -> io::Result<Found> {
        Ok(match self.index.get(key)?.map(|entry| self.packs.read(key, entry.place)) {
            None => Found::Nothing,
            Some(Ok(Some(value))) => Found::Value(value),
            Some(Ok(None)) => Found::Damage,
            Some(Err(error)) => Found::Unreadable(error),
        })
    }

    /// For an entry that has left the index. It is gone even if this fails, unless the index is lost too.
    pub fn void(&self, key: &Key, entry: Option<Entry>) {
        if let Some(entry) = entry {
            _ = self.packs.void(key, entry.place);
        }
    }

    pub fn record_uses(&self, _: Turn) -> io::Result<()> {
        let uses = std::mem::take(&mut *self.pending_uses.lock());
        uses.into_iter().try_for_each(|(key, last_used)| match self.index.get(&key)? {
            Some(entry) => self.index.insert(&key, Entry { last_used, ..entry }).map(drop),
            None => Ok(()),
        })
    }
}
