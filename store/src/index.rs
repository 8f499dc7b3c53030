//! From keys to entries. It is rewritten one shard at a time, while the others are read and changed.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use parking_lot::{Mutex, MutexGuard, RwLock};

use crate::disk;
use crate::entry::Entry;
use crate::generation::{self, ASIDE, Generation};
use crate::record::Key;
use crate::shard::{self, SHARDS, Shard};

pub struct Index {
    /// The store's folder.
    root: PathBuf,
    /// The generation that a restart would open.
    valid: RwLock<Arc<Generation>>,
    shards: Vec<Mutex<Shard>>,
    /// As of the last flush.
    bytes: AtomicU64,
}

impl Index {
    /// An index that is corrupt, or was `condemned` for an error in use, is set aside for an empty one.
    pub fn open(root: &Path, condemned: bool) -> io::Result<Self> {
        let valid = Arc::new(Generation::open_valid(root, condemned)?);
        let shards = (0..SHARDS).map(|number| Mutex::new(Shard::new(number, valid.clone()))).collect();
        let index = Self { root: root.into(), valid: RwLock::new(valid), shards, bytes: AtomicU64::default() };
        index.measure(&index.valid.read());
        Ok(index)
    }

    pub fn is_empty(&self) -> io::Result<bool> {
        self.valid.read().is_empty()
    }

    pub fn shard(&self, key: &Key) -> MutexGuard<'_, Shard> {
        self.shards[shard::number_of(key)].lock()
    }

    /// Locks each in turn.
    pub fn shards(&self) -> impl Iterator<Item = MutexGuard<'_, Shard>> {
        self.shards.iter().map(Mutex::lock)
    }

    /// Replaces the index by one with only the entries that `keeps` accepts. After an error, even one of `may_go_on`,
    /// the old one stays, with every change made meanwhile. Only one rewrite may run at a time.
    pub fn rewrite(&self, keeps: impl Fn(Entry) -> bool, may_go_on: impl Fn() -> io::Result<()>) -> io::Result<()> {
        let old = self.valid.read().clone();
        let next = Arc::new(old.create_next(&self.root)?);
        let outcome = (self.shards().try_for_each(|mut shard| may_go_on().and_then(|()| shard.move_to(&next, &keeps))))
            .and_then(|()| self.put_in_force(&next));
        let (unused, folder) = match outcome {
            Ok(()) => (old, self.root.join(ASIDE)),
            Err(_) => {
                self.settle_on(&old);
                let folder = generation::folder(&self.root, next.number);
                (next, folder)
            }
        };
        generation::close(unused);
        let removed = disk::remove(&folder);
        self.measure(&self.valid.read());
        outcome.and(removed)
    }

    fn put_in_force(&self, next: &Arc<Generation>) -> io::Result<()> {
        // Most of the writing is done before flushes are held up.
        next.flush()?;
        let mut valid = self.valid.write();
        next.flush()?;
        // sled writes large pages by path, so nobody may write the old generation while its folder is renamed.
        let mut shards: Vec<_> = self.shards().collect();
        generation::set_aside(&self.root, valid.number)?;
        for shard in &mut shards {
            shard.settle_on(next);
        }
        *valid = next.clone();
        Ok(())
    }

    fn settle_on(&self, generation: &Arc<Generation>) {
        for mut shard in self.shards() {
            shard.settle_on(generation);
        }
    }

    pub fn flush(&self) -> io::Result<()> {
        let valid = self.valid.read();
        valid.flush()?;
        self.measure(&valid);
        Ok(())
    }

    fn measure(&self, valid: &Generation) {
        let folders = [valid.number, valid.number + 1].map(|number| generation::folder(&self.root, number));
        let bytes = folders.into_iter().chain([self.root.join(ASIDE)]).map(|folder| disk::size(&folder)).sum();
        self.bytes.store(bytes, Relaxed);
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }
}
