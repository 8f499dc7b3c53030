//! Telling that a file has changed without reading it.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// File times are coarse, so a write this soon after another can leave them as they were.
const TIME_GRANULARITY: Duration = Duration::from_secs(2);

/// What the file system says about a file. No program can write or replace a file and keep its change time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stamp {
    device: u64,
    inode: u64,
    size: u64,
    modified: SystemTime,
    changed: SystemTime,
}

impl Stamp {
    /// Follows links.
    pub fn of(path: &Path) -> Option<Self> {
        let file = path.metadata().ok()?;
        let changed =
            SystemTime::UNIX_EPOCH + Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
        Some(Self {
            device: file.dev(),
            inode: file.ino(),
            size: file.size(),
            modified: file.modified().ok()?,
            changed,
        })
    }

    /// A stamp that is old enough for any later write to show.
    pub fn settled(path: &Path) -> Option<Self> {
        Self::of(path).filter(|stamp| stamp.changed.elapsed().is_ok_and(|age| age > TIME_GRANULARITY))
    }
}
