//! The sled database that says where each entry is and when it was last used, and holds the attachments.
//!
//! sled never gives space back, so the index is compacted by writing its next generation into a new folder. The
//! oldest generation on disk is the valid one: removing it is what puts the next in force.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::{fs, io};

use parking_lot::RwLock;

use crate::pack::Place;
use crate::{Key, disk};

/// Stored as little-endian pack, offset and length (4 bytes each), then microseconds since 1970 (8 bytes).
#[derive(Clone, Copy)]
pub struct Entry {
    pub place: Place,
    pub last_used: u64,
}

impl Entry {
    fn to_bytes(self) -> Vec<u8> {
        let Place { pack, offset, length } = self.place;
        [[pack, offset, length].map(u32::to_le_bytes).as_flattened(), &self.last_used.to_le_bytes()].concat()
    }

    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        let (place, time) = bytes.split_last_chunk()?;
        let [pack, offset, length] = <[[u8; 4]; 3]>::try_from(place.as_chunks().0).ok()?.map(u32::from_le_bytes);
        Some(Self { place: Place { pack, offset, length }, last_used: u64::from_le_bytes(*time) })
    }
}

pub struct Index {
    /// The store's folder.
    root: PathBuf,
    current: RwLock<Generation>,
    /// As of the last flush.
    bytes: AtomicU64,
}

struct Generation {
    number: u64,
    places: sled::Db,
    /// Small records that go with entries, under the same keys.
    attachments: sled::Tree,
}

/// Where a corrupt index is kept, until space is needed.
const ASIDE: &str = "index.corrupt";

/// sled panics on some kinds of damage.
fn guarded<T>(action: impl FnOnce() -> sled::Result<T>) -> io::Result<T> {
    match catch_unwind(AssertUnwindSafe(action)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(sled::Error::Io(error))) => Err(error),
        Ok(Err(other)) => Err(io::Error::new(io::ErrorKind::InvalidData, other)),
        Err(_) => Err(io::Error::new(io::ErrorKind::InvalidData, "the index is corrupt")),
    }
}

fn folder(root: &Path, generation: u64) -> PathBuf {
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
fn set_aside(root: &Path, generation: u64) -> io::Result<()> {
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

impl Index {
    /// An index that is corrupt, or was `condemned` for an error in use, is set aside for an empty one.
    pub fn open(root: &Path, condemned: bool) -> io::Result<Self> {
        let generations = generations(root)?;
        let (&oldest, unfinished) = generations.split_first().unwrap_or((&0, &[]));
        unfinished.iter().try_for_each(|&number| disk::remove(&folder(root, number)))?;
        let opened = if condemned { Err(io::ErrorKind::InvalidData.into()) } else { Generation::open(root, oldest) };
        let current = match opened {
            Err(error) if is_corruption(&error) => {
                tracing::warn!(fault = "index", "the cache's index was corrupt, and is rebuilt from the packs");
                set_aside(root, oldest)?;
                Generation::open(root, oldest + 1)?
            }
            other => other?,
        };
        let index = Self { root: root.into(), current: RwLock::new(current), bytes: AtomicU64::default() };
        index.measure();
        Ok(index)
    }

    fn with<T>(&self, action: impl FnOnce(&Generation) -> sled::Result<T>) -> io::Result<T> {
        guarded(|| action(&self.current.read()))
    }

    pub fn is_empty(&self) -> io::Result<bool> {
        Ok(self.with(|db| db.places.first())?.is_none())
    }

    pub fn get(&self, key: &Key) -> io::Result<Option<Entry>> {
        Ok(self.with(|db| db.places.get(key))?.and_then(|bytes| Entry::from_bytes(&bytes)))
    }

    /// Returns the entry that was there.
    pub fn insert(&self, key: &Key, entry: Entry) -> io::Result<Option<Entry>> {
        Ok(self.with(|db| db.places.insert(key, entry.to_bytes()))?.and_then(|bytes| Entry::from_bytes(&bytes)))
    }

    pub fn attachment(&self, key: &Key) -> io::Result<Option<Vec<u8>>> {
        Ok(self.with(|db| db.attachments.get(key))?.map(|bytes| bytes.to_vec()))
    }

    /// Sets or removes an attachment.
    pub fn attach(&self, key: &Key, record: Option<&[u8]>) -> io::Result<()> {
        self.with(|db| record.map_or_else(|| db.attachments.remove(key), |record| db.attachments.insert(key, record)))
            .map(drop)
    }

    pub fn remove(&self, key: &Key) -> io::Result<Option<Entry>> {
        self.attach(key, None)?;
        Ok(self.with(|db| db.places.remove(key))?.and_then(|bytes| Entry::from_bytes(&bytes)))
    }

    pub fn entries(&self) -> io::Result<Vec<(Key, Entry)>> {
        let parse =
            |(key, value): (sled::IVec, sled::IVec)| Some((Key::try_from(&*key).ok()?, Entry::from_bytes(&value)?));
        self.with(|db| db.places.iter().filter_map(|pair| pair.map(parse).transpose()).collect())
    }

    /// Replaces the index by one that has only `entries` and their attachments. No other writer may be at work.
    pub fn rewrite(&self, entries: &[(Key, Entry)]) -> io::Result<()> {
        let old = self.current.read().number;
        disk::remove(&self.root.join(ASIDE))?;
        disk::remove(&folder(&self.root, old + 1))?;
        let next = Generation::open(&self.root, old + 1)?;
        for (key, entry) in entries {
            self.with(|db| {
                db.attachments.get(key)?.map(|attachment| next.attachments.insert(key, attachment)).transpose()?;
                next.places.insert(key, entry.to_bytes())
            })?;
        }
        guarded(|| next.places.flush())?;
        let previous = std::mem::replace(&mut *self.current.write(), next);
        guarded(|| {
            drop(previous);
            Ok(())
        })?;
        set_aside(&self.root, old)?;
        disk::remove(&self.root.join(ASIDE))?;
        self.measure();
        Ok(())
    }

    pub fn flush(&self) -> io::Result<()> {
        self.with(|db| db.places.flush())?;
        self.measure();
        Ok(())
    }

    fn measure(&self) {
        let folders = [folder(&self.root, self.current.read().number), self.root.join(ASIDE)];
        self.bytes.store(folders.iter().map(|folder| disk::size(folder)).sum(), Relaxed);
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }
}
