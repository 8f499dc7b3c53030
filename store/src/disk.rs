//! What the store asks of the file system, besides reading and writing.

use std::fs::{self, DirBuilder};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

/// What even the smallest file takes on most file systems.
const BLOCK: u64 = 4096;

pub fn in_blocks(length: u64) -> u64 {
    length.next_multiple_of(BLOCK)
}

/// The lengths of all files below a folder.
pub fn size(folder: &Path) -> u64 {
    let of_entry = |entry: fs::DirEntry| {
        entry.metadata().map_or(0, |metadata| if metadata.is_dir() { size(&entry.path()) } else { metadata.len() })
    };
    fs::read_dir(folder).into_iter().flatten().flatten().map(of_entry).sum()
}

pub fn free_bytes(folder: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(folder)?;
    Ok(disk.f_bavail.saturating_mul(disk.f_frsize))
}

/// Whoever can write the cache can choose the code that gets linked, and a deleted folder can come back as anyone's.
pub fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    for folder in folder.ancestors().take(2) {
        if folder.metadata()?.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::Error::other(format!("{} belongs to another user", folder.display())));
        }
    }
    Ok(())
}

/// For getting rid of something, which may be gone already.
pub fn or_absent(outcome: io::Result<()>) -> io::Result<()> {
    outcome.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Removes a file or a whole folder.
pub fn remove(path: &Path) -> io::Result<()> {
    or_absent(if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) })
}
