//! The sled database that says where each entry is and when it was last used, and holds the attachments.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{fs, io};

use crate::Key;
use crate::pack::Place;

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
    places: sled::Db,
    /// Small records that go with entries, under the same keys.
    attachments: sled::Tree,
    attached_bytes: AtomicU64,
}

/// Shorter than any entry's key. Keeping the total saves reading every attachment on opening.
const ATTACHED_BYTES: &str = "bytes";

/// sled panics on some kinds of damage.
fn guarded<T>(action: impl FnOnce() -> sled::Result<T>) -> io::Result<T> {
    match catch_unwind(AssertUnwindSafe(action)) {
        Ok(Ok(value)) => Ok(value),
        Ok(Err(sled::Error::Io(error))) => Err(error),
        Ok(Err(other)) => Err(io::Error::new(io::ErrorKind::InvalidData, other)),
        Err(_) => Err(io::Error::new(io::ErrorKind::InvalidData, "the index is corrupt")),
    }
}

impl Index {
    /// A corrupt index is set aside, and an empty one takes its place.
    pub fn open(directory: &Path) -> io::Result<Self> {
        // A full disk can leave one of these empty, which sled then takes for corruption.
        for entry in fs::read_dir(directory).into_iter().flatten().flatten() {
            if entry.path().extension().is_some_and(|extension| extension == "generating") {
                fs::remove_file(entry.path())?;
            }
        }
        // sled's own flusher would wake an idle daemon twice a second; the store is flushed after each build.
        let open = || {
            let config = sled::Config::new().path(directory).cache_capacity(16 << 20).flush_every_ms(None);
            let places = guarded(|| config.open())?;
            let attachments = guarded(|| places.open_tree("attachments"))?;
            let total = guarded(|| attachments.get(ATTACHED_BYTES))?
                .and_then(|bytes| Some(u64::from_le_bytes(*bytes.first_chunk()?)));
            let index = Self { places, attachments, attached_bytes: total.unwrap_or(0).into() };
            index.is_empty().map(|_| index)
        };
        open().or_else(|error| {
            if !matches!(error.kind(), io::ErrorKind::InvalidData | io::ErrorKind::UnexpectedEof) {
                return Err(error);
            }
            tracing::warn!(%error, "rebuilding the cache's index from its packs");
            let aside = directory.with_extension("corrupt");
            _ = fs::remove_dir_all(&aside);
            fs::rename(directory, aside)?;
            open()
        })
    }

    pub fn is_empty(&self) -> io::Result<bool> {
        Ok(guarded(|| self.places.first())?.is_none())
    }

    pub fn get(&self, key: &Key) -> io::Result<Option<Entry>> {
        Ok(guarded(|| self.places.get(key))?.and_then(|bytes| Entry::from_bytes(&bytes)))
    }

    pub fn insert(&self, key: &Key, entry: Entry) -> io::Result<()> {
        guarded(|| self.places.insert(key, entry.to_bytes())).map(drop)
    }

    pub fn attachment(&self, key: &Key) -> io::Result<Option<Vec<u8>>> {
        Ok(guarded(|| self.attachments.get(key))?.map(|bytes| bytes.to_vec()))
    }

    /// Sets or removes an attachment. Writers take turns.
    pub fn attach(&self, key: &Key, record: Option<&[u8]>) -> io::Result<()> {
        let old = guarded(|| {
            record.map_or_else(|| self.attachments.remove(key), |record| self.attachments.insert(key, record))
        })?;
        let [added, removed] = [record, old.as_deref()].map(|bytes| bytes.map_or(0, <[u8]>::len) as u64);
        if added != removed {
            let total = (self.attached_bytes() + added).saturating_sub(removed);
            self.attached_bytes.store(total, Relaxed);
            guarded(|| self.attachments.insert(ATTACHED_BYTES, &total.to_le_bytes()))?;
        }
        Ok(())
    }

    pub fn attached_bytes(&self) -> u64 {
        self.attached_bytes.load(Relaxed)
    }

    pub fn remove(&self, key: &Key) -> io::Result<bool> {
        self.attach(key, None)?;
        Ok(guarded(|| self.places.remove(key))?.is_some())
    }

    pub fn entries(&self) -> io::Result<Vec<(Key, Entry)>> {
        let parse =
            |(key, value): (sled::IVec, sled::IVec)| Some((Key::try_from(&*key).ok()?, Entry::from_bytes(&value)?));
        guarded(|| self.places.iter().filter_map(|pair| pair.map(parse).transpose()).collect())
    }

    pub fn flush(&self) -> io::Result<()> {
        guarded(|| self.places.flush()).map(drop)
    }
}
