//! An open store. Unlike [`crate::Store`], it reports its errors.

use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use crate::disk;
use crate::entry::{self, Entry};
use crate::epoch::Epoch;
use crate::index::Index;
use crate::pack::Packs;
use crate::record::{self, Key};
use crate::replaceable::Replaceables;
use crate::shard::Shard;
use crate::turns::Turns;

pub struct Parts {
    /// Held open, so that no later folder gets its number.
    folder: File,
    pub index: Index,
    pub packs: Packs,
    pub replaceables: Replaceables,
    pub turns: Arc<Turns>,
    /// How much may be added before the next look at the disk.
    pub allowance: AtomicU64,
    pub epoch: Arc<Epoch>,
}

/// What a key leads to.
pub enum Found {
    Nothing,
    Value(Vec<u8>),
    /// The index had the key, and the pack does not have its value. The entry has been removed.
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
            packs.scan(|key, place| index.shard(key).update(key, Entry { place, last_used: 0 }))?;
            index.flush()?;
            disk::remove(&mark)?;
        }
        let (turns, allowance) = Default::default();
        Ok(Self { folder, index, packs, replaceables, turns, allowance, epoch })
    }

    /// False once the folder has been deleted, even if another process has made a new one.
    pub fn is_in(&self, directory: &Path) -> bool {
        let identity = |folder: io::Result<Metadata>| folder.ok().map(|folder| (folder.dev(), folder.ino()));
        identity(self.folder.metadata()) == identity(directory.metadata()) && directory.join("packs").is_dir()
    }

    pub fn bytes(&self) -> u64 {
        self.packs.bytes() + self.replaceables.bytes() + self.index.bytes()
    }

    /// An eviction deletes packs before it rewrites the index, so until then the index has entries that are gone.
    pub fn holds(&self, entry: Entry) -> bool {
        self.packs.has(entry.place.pack)
    }

    pub fn find(&self, shard: &mut Shard, key: &Key) -> io::Result<Option<Entry>> {
        Ok(shard.get(key)?.filter(|&entry| self.holds(entry)))
    }

    /// Finds an entry, and notes that it is used.
    pub fn touch(&self, key: &Key) -> io::Result<Option<Entry>> {
        let mut shard = self.index.shard(key);
        let entry = self.find(&mut shard, key)?;
        if entry.is_some() {
            shard.note_use(key);
        }
        Ok(entry)
    }

    pub fn read(&self, key: &Key) -> io::Result<Found> {
        let Some(entry) = self.touch(key)? else { return Ok(Found::Nothing) };
        match self.packs.read(key, entry.place) {
            Ok(Some(value)) => Ok(Found::Value(value)),
            Ok(None) => self.read_again(key),
            Err(error) => Ok(Found::Unreadable(error)),
        }
    }

    /// An entry that is not where it was has been moved, replaced or damaged. Under the lock, it can only be evicted.
    fn read_again(&self, key: &Key) -> io::Result<Found> {
        let mut shard = self.index.shard(key);
        let Some(entry) = shard.get(key)? else { return Ok(Found::Nothing) };
        Ok(match self.packs.read(key, entry.place) {
            Ok(Some(value)) => Found::Value(value),
            Ok(None) if self.holds(entry) => shard.remove(key).map(|_| Found::Damage)?,
            Ok(None) => Found::Nothing,
            Err(error) => Found::Unreadable(error),
        })
    }

    pub fn write(&self, key: &Key, value: &[u8], attachment: Option<&[u8]>, limit: u64) -> io::Result<()> {
        let (record, attachment) = (record::seal(key, value), attachment.map(|bytes| record::seal(key, bytes)));
        // Appending under the lock lets an eviction find every record of a sealed pack in the index.
        let mut shard = self.index.shard(key);
        let place = self.packs.append(&record, limit)?;
        let replaced = shard.insert(key, Entry { place, last_used: entry::now() }, attachment.as_deref())?;
        // A stale index can name the very place that has just been written.
        self.void(key, replaced.filter(|replaced| replaced.place != place));
        Ok(())
    }

    /// Whether there was such an entry.
    pub fn remove(&self, key: &Key) -> io::Result<bool> {
        let removed = self.index.shard(key).remove(key)?.filter(|&entry| self.holds(entry));
        self.void(key, removed);
        Ok(removed.is_some())
    }

    /// For an entry that has left the index. It is gone even if this fails, unless the index is lost too.
    fn void(&self, key: &Key, entry: Option<Entry>) {
        if let Some(entry) = entry {
            _ = self.packs.void(key, entry.place);
        }
    }

    pub fn visit_entries(&self, mut visit: impl FnMut(Key, Entry)) -> io::Result<()> {
        for shard in self.index.shards() {
            for (key, entry) in shard.entries()?.into_iter().filter(|&(_, entry)| self.holds(entry)) {
                visit(key, entry);
            }
        }
        Ok(())
    }

    pub fn count(&self) -> io::Result<usize> {
        let mut count = 0;
        self.visit_entries(|_, _| count += 1).map(|()| count)
    }
}
