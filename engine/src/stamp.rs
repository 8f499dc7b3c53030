//! Telling that a file has changed without reading it.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use bincode::{Decode, Encode};
use rustix::fs::{AtFlags, CWD, StatxFlags, makedev, statx};

/// File times are coarse, so a write this soon after another can leave them as they were.
const TIME_GRANULARITY: Duration = Duration::from_secs(2);

/// What the file system says about a file. No program can write or replace a file and keep its change time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Stamp {
    device: u64,
    inode: u64,
    size: u64,
    /// A program can set this to any time, even one before 1970.
    modified: (i64, i64),
    changed: SystemTime,
}

impl Stamp {
    /// Follows links.
    pub fn of(path: &Path) -> Option<Self> {
        Self::of_file(&path.metadata().ok()?)
    }

    /// Like [`Self::of`], but a network file system must ask its server, as it does when a file is opened.
    pub fn revalidated(path: &Path) -> Option<Self> {
        let file = statx(CWD, path, AtFlags::STATX_FORCE_SYNC, StatxFlags::BASIC_STATS).ok()?;
        let changed = Duration::new(file.stx_ctime.tv_sec.try_into().ok()?, file.stx_ctime.tv_nsec);
        Some(Self {
            device: makedev(file.stx_dev_major, file.stx_dev_minor),
            inode: file.stx_ino,
            size: file.stx_size,
            modified: (file.stx_mtime.tv_sec, file.stx_mtime.tv_nsec.into()),
            changed: SystemTime::UNIX_EPOCH + changed,
        })
    }

    pub fn of_file(file: &Metadata) -> Option<Self> {
        let changed =
            SystemTime::UNIX_EPOCH + Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
        Some(Self {
            device: file.dev(),
            inode: file.ino(),
            size: file.size(),
            modified: (file.mtime(), file.mtime_nsec()),
            changed,
        })
    }

    /// Whether it is old enough for any later write to show.
    pub fn is_settled(&self) -> bool {
        self.changed.elapsed().is_ok_and(|age| age > TIME_GRANULARITY)
    }

    pub fn settled(path: &Path) -> Option<Self> {
        Self::of(path).filter(Self::is_settled)
    }
}
