//! Files of records, which are appended and at most voided later.
//!
//! Large values in sled itself would take nearly twice the space and never shrink.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::sync::Arc;

use parking_lot::Mutex;

use crate::disk;
use crate::record::{self, Key};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub pack: u32,
    pub offset: u32,
    pub length: u32,
}

pub struct Packs {
    directory: PathBuf,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    packs: BTreeMap<u32, Pack>,
    /// The pack that appends go to.
    current: Option<u32>,
    next: u32,
    bytes: u64,
}

impl State {
    fn sizes(&self) -> BTreeMap<u32, u64> {
        self.packs.iter().map(|(&number, pack)| (number, pack.size)).collect()
    }
}

struct Pack {
    size: u64,
    /// Opened on first use.
    file: Option<Arc<File>>,
}

impl Packs {
    pub fn open(directory: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&directory)?;
        let mut state = State::default();
        for entry in fs::read_dir(&directory)? {
            let entry = entry?;
            if let Some(number) = entry.file_name().to_str().and_then(|name| name.strip_suffix(".pack")?.parse().ok()) {
                let size = entry.metadata()?.len();
                state.packs.insert(number, Pack { size, file: None });
                state.bytes += size;
            }
        }
        state.current = state.packs.keys().next_back().copied();
        state.next = state.current.map_or(0, |last| last.wrapping_add(1));
        Ok(Self { directory, state: Mutex::new(state) })
    }

    fn path(&self, pack: u32) -> PathBuf {
        self.directory.join(format!("{pack:08}.pack"))
    }

    fn file(&self, number: u32, pack: &mut Pack) -> io::Result<Arc<File>> {
        if let Some(file) = &pack.file {
            return Ok(file.clone());
        }
        let file = File::options().read(true).write(true).create(true).truncate(false).open(self.path(number))?;
        Ok(pack.file.insert(Arc::new(file)).clone())
    }

    pub fn bytes(&self) -> u64 {
        self.state.lock().bytes
    }

    pub fn has(&self, pack: u32) -> bool {
        self.state.lock().packs.contains_key(&pack)
    }

    /// `None` if no pack reaches that far.
    fn file_with(&self, place: Place) -> io::Result<Option<Arc<File>>> {
        let mut state = self.state.lock();
        let end = u64::from(place.offset) + u64::from(place.length);
        let pack = state.packs.get_mut(&place.pack).filter(|pack| end <= pack.size);
        pack.map(|pack| self.file(place.pack, pack)).transpose()
    }

    /// The whole record, not yet checked. `None` means that it is gone; an error says nothing about it.
    pub fn read_record(&self, place: Place) -> io::Result<Option<Vec<u8>>> {
        let read = |file: Arc<File>| {
            let mut record = vec![0; place.length as usize];
            file.read_exact_at(&mut record, place.offset.into()).map(|()| record)
        };
        match self.file_with(place).and_then(|file| file.map(read).transpose()) {
            Err(error) if matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::NotFound) => Ok(None),
            outcome => outcome,
        }
    }

    pub fn read(&self, key: &Key, place: Place) -> io::Result<Option<Vec<u8>>> {
        Ok(self.read_record(place)?.and_then(|record| record::open(key, record)))
    }

    /// Keeps a record from coming back when the index is rebuilt.
    pub fn void(&self, key: &Key, place: Place) -> io::Result<()> {
        match (self.read(key, place)?, self.file_with(place)?) {
            (Some(_), Some(file)) => file.write_all_at(record::VOID, place.offset.into()),
            _ => Ok(()),
        }
    }

    /// Packs are small next to the cache's `limit`, so that eviction copies little at a time.
    pub fn append(&self, record: &[u8], limit: u64) -> io::Result<Place> {
        let capacity = (limit / 16).clamp(16 << 10, 256 << 20);
        let state = &mut *self.state.lock();
        let with_room = state.current.filter(|number| state.packs.get(number).is_some_and(|pack| pack.size < capacity));
        let number = with_room.unwrap_or_else(|| {
            state.next = state.next.wrapping_add(1);
            state.next.wrapping_sub(1)
        });
        state.current = Some(number);
        let pack = state.packs.entry(number).or_insert(Pack { size: 0, file: None });
        self.file(number, pack)?.write_all_at(record, pack.size)?;
        let place = Place { pack: number, offset: pack.size as u32, length: record.len() as u32 };
        pack.size += record.len() as u64;
        state.bytes += record.len() as u64;
        Ok(place)
    }

    /// Makes the next append start a new pack. Returns the sizes of those so far, which will not grow.
    pub fn seal(&self) -> BTreeMap<u32, u64> {
        let mut state = self.state.lock();
        state.current = None;
        state.sizes()
    }

    pub fn delete(&self, number: u32) -> io::Result<()> {
        let mut state = self.state.lock();
        let pack = state.packs.remove(&number);
        state.bytes -= pack.as_ref().map_or(0, |pack| pack.size);
        // Freeing a large file takes long enough to hold up readers.
        drop(state);
        disk::remove(&self.path(number))
    }

    /// Visits every intact record, oldest first, stepping over damage.
    pub fn scan(&self, mut visit: impl FnMut(&Key, Place) -> io::Result<()>) -> io::Result<()> {
        let sizes = self.state.lock().sizes();
        for pack in sizes.into_keys() {
            let bytes = fs::read(self.path(pack))?;
            let mut offset = 0;
            while offset < bytes.len() {
                let Some((key, length)) = record::check(&bytes[offset..]) else {
                    offset += record::void_length(&bytes[offset..]).unwrap_or(1);
                    continue;
                };
                visit(&key, Place { pack, offset: offset as u32, length: length as u32 })?;
                offset += length;
            }
        }
        Ok(())
    }
}
