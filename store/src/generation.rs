//! One sled database, which says where each entry is and when it was last used, and holds the attachments.
//!
//! sled never gives space back, so the index is compacted by writing its next generation into a new folder. The
//! oldest generation on disk is the valid one: removing it is what puts the next in force.

use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::{fs, io};

use parking_lot::RwLock;

use crate::disk;
use crate::entry::Entry;
use crate::record::Key;

pub struct Generation {
    pub number: u64,
    places: sled::Db,
    /// Small records that go with entries, under the same keys.
    attachments: sled::Tree,
}

/// Where a corrupt index is kept, until space is needed.
pub const ASIDE: &str = "index.corrupt";

/// sled panics on some kinds of damage.
fn guarded<T>(action: impl FnOnce() -> sled::Result<T>) -> io::Result<T> {
    match catch_unwind(AssertUnwindSafe(action)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(sled::Error::Io(error))) => Err(error),
        Ok(Err(other)) => Err(io::Error::new(io::ErrorKind::InvalidData, other)),
        Err(_) => Err(io::Error::new(io::ErrorKind::InvalidData, "the index is corrupt")),
    }
}

/// Whether an error means that the index makes no sense, and not that the disk or a lock is in the way.
pub fn is_corruption(error: &io::Error) -> bool {
    match error.kind() {
        io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof => true,
        // No error of the system has this kind.
        io::ErrorKind::Other => !error.to_string().contains("could not acquire lock"),
        _ => false,
    }
}

pub fn folder(root: &Path, generation: u64) -> PathBuf {
    root.join(if generation == 0 { "index".into() } else { format!("index-{generation}") })
}

/// The generations on disk, oldest first.
fn generations(root: &Path) -> io::Result<Vec<u64>> {
    let number = |entry: fs::DirEntry| match entry.file_name().to_str()? {
        "index" => Some(0),
        name => name.strip_prefix("index-")?.parse().ok().filter(|&number| number < u64::MAX / 2),
    };
    let entries = fs::read_dir(root)?.collect::<io::Result<Vec<_>>>()?;
    let mut numbers: Vec<u64> = entries.into_iter().filter_map(number).collect();
    numbers.sort_unstable();
    Ok(numbers)
}

/// Takes a generation out of force in one step.
pub fn set_aside(root: &Path, generation: u64) -> io::Result<()> {
    disk::remove(&root.join(ASIDE))?;
    disk::or_absent(fs::rename(folder(root, generation), root.join(ASIDE)))
}

/// While it opens, sled takes a file that it cannot open for damage or for the end of its log.
fn check_descriptors(root: &Path) -> io::Result<()> {
    (0..8).map(|_| fs::File::open(root)).collect::<io::Result<Vec<_>>>().map(drop)
}

/// sled starts its threads once, says nothing if it gets none, and then waits for them for ever.
fn check_threads() -> io::Result<()> {
    static PASSED: AtomicBool = AtomicBool::new(false);
    if !PASSED.load(Relaxed) {
        let gate = RwLock::new(());
        std::thread::scope(|scope| {
            let closed = gate.write();
            let start = |_| std::thread::Builder::new().spawn_scoped(scope, || drop(gate.read()));
            let threads = (0..8).map(start).collect::<io::Result<Vec<_>>>()?;
            drop(closed);
            // The end of a scope does not wait until they have made room for sled's.
            for thread in threads {
                _ = thread.join();
            }
            io::Result::Ok(())
        })?;
        PASSED.store(true, Relaxed);
    }
    Ok(())
}

impl Generation {
    fn open(root: &Path, number: u64) -> io::Result<Self> {
        check_descriptors(root)?;
        check_threads()?;
        let folder = folder(root, number);
        // A full disk can leave one of these empty, which sled then takes for corruption.
        for entry in fs::read_dir(&folder).into_iter().flatten().flatten() {
            if entry.path().extension().is_some_and(|extension| extension == "generating") {
                fs::remove_file(entry.path())?;
            }
        }
        // sled's own flusher would wake an idle daemon twice a second; the store is flushed after each build.
        let config = sled::Config::new().path(folder).cache_capacity(16 << 20).flush_every_ms(None);
        let places = guarded(|| config.open())?;
        let attachments = guarded(|| places.open_tree("attachments"))?;
        guarded(|| places.first())?;
        Ok(Self { number, places, attachments })
    }

    /// One that is corrupt, or was `condemned` for an error in use, is set aside for an empty one.
    pub fn open_valid(root: &Path, condemned: bool) -> io::Result<Self> {
        let generations = generations(root)?;
        let (&oldest, unfinished) = generations.split_first().unwrap_or((&0, &[]));
        for &number in unfinished {
            disk::remove(&folder(root, number))?;
        }
        let opened = if condemned { Err(io::ErrorKind::InvalidData.into()) } else { Self::open(root, oldest) };
        match opened {
            Err(error) if is_corruption(&error) => {
                tracing::warn!(fault = "index", "the cache's index was corrupt, and is rebuilt from the packs");
                set_aside(root, oldest)?;
                Self::open(root, oldest + 1)
            }
            other => other,
        }
    }

    pub fn create_next(&self, root: &Path) -> io::Result<Self> {
        disk::remove(&root.join(ASIDE))?;
        disk::remove(&folder(root, self.number + 1))?;
        Self::open(root, self.number + 1)
    }

    pub fn is_empty(&self) -> io::Result<bool> {
        Ok(guarded(|| self.places.first())?.is_none())
    }

    pub fn get(&self, key: &Key) -> io::Result<Option<Entry>> {
        Ok(guarded(|| self.places.get(key))?.and_then(|bytes| Entry::from_bytes(&bytes)))
    }

    /// Sets or removes an entry, and returns the one that was there.
    pub fn set(&self, key: &Key, entry: Option<Entry>) -> io::Result<Option<Entry>> {
        let earlier = set(&self.places, key, entry.map(Entry::to_bytes).as_deref())?;
        Ok(earlier.and_then(|bytes| Entry::from_bytes(&bytes)))
    }

    pub fn attachment(&self, key: &Key) -> io::Result<Option<Vec<u8>>> {
        Ok(guarded(|| self.attachments.get(key))?.map(|bytes| bytes.to_vec()))
    }

    /// Sets or removes an attachment.
    pub fn attach(&self, key: &Key, record: Option<&[u8]>) -> io::Result<()> {
        set(&self.attachments, key, record).map(drop)
    }

    /// In the order of their keys.
    pub fn entries(&self, keys: RangeInclusive<Key>) -> io::Result<Vec<(Key, Entry)>> {
        list(&self.places, keys, Entry::from_bytes)
    }

    pub fn attachments(&self, keys: RangeInclusive<Key>) -> io::Result<Vec<(Key, Vec<u8>)>> {
        list(&self.attachments, keys, |record| Some(record.into()))
    }

    pub fn flush(&self) -> io::Result<()> {
        guarded(|| self.places.flush()).map(drop)
    }
}

fn set(tree: &sled::Tree, key: &Key, value: Option<&[u8]>) -> io::Result<Option<sled::IVec>> {
    guarded(|| value.map_or_else(|| tree.remove(key), |value| tree.insert(key, value)))
}

fn list<T>(tree: &sled::Tree, keys: RangeInclusive<Key>, parse: fn(&[u8]) -> Option<T>) -> io::Result<Vec<(Key, T)>> {
    let parse = |(key, value): (sled::IVec, sled::IVec)| Some((Key::try_from(&*key).ok()?, parse(&value)?));
    guarded(|| tree.range(keys).filter_map(|pair| pair.map(parse).transpose()).collect())
}

/// Drops something that holds a generation. sled unwraps an fsync then.
pub fn close<T>(holder: T) {
    _ = catch_unwind(AssertUnwindSafe(|| drop(holder)));
}
