//! An open store. Unlike [`crate::Store`], it reports its errors.

use std::io;
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, mpsc};

use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::index::{Entry, Index};
use crate::pack::Packs;
use crate::sheets::Sheets;
use crate::turns::{PATIENCE, Turn, Turns};
use crate::{Key, disk, evict};

pub struct Parts {
    pub index: Index,
    pub packs: Packs,
    pub sheets: Sheets,
    pub pending_uses: Mutex<FxHashMap<Key, u64>>,
    /// It takes a turn to change the index, so that eviction sees every entry and moves none from under a writer.
    pub turns: Arc<Turns>,
    /// How much may be added before the next look at the disk.
    pub allowance: AtomicU64,
}

impl Parts {
    pub fn open(directory: &Path, condemned: bool) -> io::Result<Self> {
        disk::create_private(directory)?;
        let packs = Packs::open(directory.join("packs"))?;
        let sheets = Sheets::open(directory.join("sheets"))?;
        let index = Index::open(directory, condemned)?;
        if index.is_empty()? {
            packs.scan(|key, place| index.insert(key, Entry { place, last_used: 0 }))?;
            index.flush()?;
        }
        let (pending_uses, turns, allowance) = Default::default();
        Ok(Self { index, packs, sheets, pending_uses, turns, allowance })
    }

    pub fn bytes(&self) -> u64 {
        self.packs.bytes() + self.sheets.bytes() + self.index.bytes()
    }

    /// Evicts if need be, on a thread of its own, so that the caller too waits only so long.
    pub fn keep_to(self: &Arc<Self>, limit: u64, turn: Turn) -> io::Result<()> {
        // Even an empty index takes some room, which no eviction can free.
        let holds_anything = self.packs.bytes() + self.sheets.bytes() > 0;
        if self.bytes() <= limit || !holds_anything {
            return Ok(());
        }
        let (parts, (report, outcome)) = (self.clone(), mpsc::channel());
        std::thread::Builder::new().spawn(move || {
            let evicted = evict::shrink(&parts, &turn, limit);
            drop((parts, turn));
            if let Err(mpsc::SendError(Err(error))) = report.send(evicted) {
                tracing::warn!(fault = "cache", "cannot evict from the cache: {error}");
            }
        })?;
        outcome.recv_timeout(PATIENCE).unwrap_or(Ok(()))
    }

    /// `Err` if the index has the key and the pack does not have its value.
    pub fn read(&self, key: &Key) -> io::Result<Result<Option<Vec<u8>>, ()>> {
        Ok(self.index.get(key)?.map(|entry| self.packs.read(key, entry.place).ok_or(())).transpose())
    }

    pub fn record_uses(&self, _: Turn) -> io::Result<()> {
        let uses = std::mem::take(&mut *self.pending_uses.lock());
        uses.into_iter().try_for_each(|(key, last_used)| match self.index.get(&key)? {
            Some(entry) => self.index.insert(&key, Entry { last_used, ..entry }),
            None => Ok(()),
        })
    }
}
