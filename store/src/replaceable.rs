//! Values that are rewritten by every build. In a pack, each old version would take room until the next eviction.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::SystemTime;

use parking_lot::Mutex;

use crate::disk;
use crate::entry::microseconds;
use crate::record::{self, Key};

pub struct Replaceables {
    directory: PathBuf,
    bytes: AtomicU64,
    /// Writers take turns, so one scratch name is enough and a crash leaves at most one file behind.
    writing: Mutex<()>,
}

pub struct Listed {
    pub key: Key,
    pub size: u64,
    pub last_used: u64,
}

impl Replaceables {
    pub fn open(directory: PathBuf) -> io::Result<Self> {
        fs::create_dir_all(&directory)?;
        let replaceables = Self { directory, bytes: AtomicU64::default(), writing: Mutex::default() };
        replaceables.list()?;
        Ok(replaceables)
    }

    fn path(&self, key: &Key) -> PathBuf {
        self.directory.join(hex::encode(key))
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.load(Relaxed)
    }

    /// Also counts the bytes afresh, in case files were changed by hand.
    pub fn list(&self) -> io::Result<Vec<Listed>> {
        let describe = |entry: fs::DirEntry| {
            let key = hex::FromHex::from_hex(entry.file_name().as_encoded_bytes()).ok()?;
            let metadata = entry.metadata().ok()?;
            Some(Listed {
                key,
                size: disk::in_blocks(metadata.len()),
                last_used: microseconds(metadata.modified().ok()?),
            })
        };
        let _writing = self.writing.lock();
        let replaceables: Vec<Listed> = fs::read_dir(&self.directory)?.flatten().filter_map(describe).collect();
        self.bytes.store(replaceables.iter().map(|file| file.size).sum(), Relaxed);
        Ok(replaceables)
    }

    /// `None` if it is missing or damaged.
    pub fn read(&self, key: &Key) -> io::Result<Option<Vec<u8>>> {
        let record = match fs::read(self.path(key)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        _ = File::open(self.path(key)).and_then(|file| file.set_modified(SystemTime::now()));
        Ok(record::open(key, record))
    }

    /// Returns how many bytes more the files take.
    pub fn write(&self, key: &Key, value: &[u8]) -> io::Result<u64> {
        let (record, scratch) = (record::seal(key, value), self.directory.join("next"));
        let _writing = self.writing.lock();
        let before = self.bytes();
        File::create(&scratch)?.write_all(&record)?;
        // Renaming over a file makes ext4 write the new one out at once.
        self.delete(key);
        fs::rename(scratch, self.path(key))?;
        self.bytes.fetch_add(disk::in_blocks(record.len() as u64), Relaxed);
        Ok(self.bytes().saturating_sub(before))
    }

    /// Spares a value that has been used since it was listed.
    pub fn evict(&self, listed: &Listed) {
        let _writing = self.writing.lock();
        let modified = fs::metadata(self.path(&listed.key)).and_then(|metadata| metadata.modified());
        if modified.is_ok_and(|time| microseconds(time) == listed.last_used) {
            self.delete(&listed.key);
        }
    }

    fn delete(&self, key: &Key) {
        let path = self.path(key);
        if let Ok(metadata) = fs::metadata(&path)
            && fs::remove_file(path).is_ok()
        {
            self.bytes.store(self.bytes().saturating_sub(disk::in_blocks(metadata.len())), Relaxed);
        }
    }
}
