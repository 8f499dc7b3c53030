//! Reading and writing the user's files.

use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use rustix::io::Errno;

use crate::text::PathText;
use crate::{Context, Error, Result};

/// SQLite's amalgamation is 3 MiB as bitcode and 25 MiB as text.
pub(crate) const MAX_INPUT: u64 = 1 << 30;

/// An absolute path that is the same however the file was spelled. The file need not exist, and if it is a
/// symbolic link it keeps its own name.
pub fn resolve(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    match (path.is_dir().then(|| path.canonicalize()), path.parent(), path.components().next_back()) {
        (Some(Ok(folder)), ..) => folder,
        (_, Some(parent), Some(Component::Normal(name))) => resolve(parent).join(name),
        (_, Some(parent), Some(Component::ParentDir)) => resolve(parent).parent().unwrap_or(Path::new("/")).into(),
        _ => path,
    }
}

/// How a path is known to `explain` and `invalidate`.
pub fn identify(path: &Path) -> String {
    resolve(path).spelled()
}

/// Fails if writing `output`, which is [resolved](resolve), would destroy one of `inputs`.
pub fn check_distinct(inputs: &[PathBuf], output: &Path) -> Result<()> {
    match inputs.iter().find(|input| input.file_name() == output.file_name() && resolve(input) == output) {
        Some(input) => Err(Error(format!("{} is both the input and the output; choose another -o", input.shown()))),
        None => Ok(()),
    }
}

/// The device and the inode. No other file gets those of one that is open or bound.
pub(crate) type FileId = (u64, u64);

pub(crate) fn identity(file: Metadata) -> FileId {
    (file.dev(), file.ino())
}

pub fn is_named_ir(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "ll" || extension == "bc")
}

/// Whether an error shows that there is no such file. Any other says nothing about that.
pub(crate) fn is_absence(error: &io::Error) -> bool {
    matches!(Errno::from_io_error(error), Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP))
}

/// Whether there is certainly no regular file at `path`.
pub(crate) fn is_gone(path: &Path) -> bool {
    path.metadata().map_or_else(|error| is_absence(&error), |found| !found.is_file())
}

pub fn read_input(path: &Path) -> Result<Vec<u8>> {
    let (file, mut bytes) = (File::open(path).context(|| format!("cannot read {}", path.shown()))?, Vec::new());
    read_input_into(&file, path, &mut bytes).map(|()| bytes)
}

/// Replaces what is in `bytes`.
pub(crate) fn read_input_into(file: &File, path: &Path, bytes: &mut Vec<u8>) -> Result<()> {
    let too_large = || Error(format!("{} is larger than the limit of 1 GiB; split the module", path.shown()));
    let attempt = || format!("cannot read {}", path.shown());
    let size = file.metadata().context(attempt)?.len();
    if size > MAX_INPUT {
        return Err(too_large());
    }
    bytes.clear();
    bytes.reserve(size as usize + 1);
    file.take(MAX_INPUT + 1).read_to_end(bytes).context(attempt)?;
    if bytes.len() as u64 > MAX_INPUT { Err(too_large()) } else { Ok(()) }
}

/// Whether `path` is something like `/dev/null` or a pipe, which must stay what it is.
pub(crate) fn is_stream(path: &Path) -> bool {
    fs::metadata(path).is_ok_and(|existing| !existing.is_file()) || path.starts_with("/dev") && path.is_symlink()
}

/// Puts `bytes` at `path` in one step, so that nobody sees part of them. A stream is just written to.
pub fn replace(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if is_stream(path) {
        return File::options().write(true).open(path)?.write_all(bytes);
    }
    let mut scratch = scratch_beside(path)?;
    scratch.write_all(bytes)?;
    scratch.persist(path).map(drop).map_err(|failure| failure.error)
}

/// A file that can be renamed to `path`, and that is deleted if it is not.
pub(crate) fn scratch_beside(path: &Path) -> io::Result<tempfile::NamedTempFile> {
    let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."));
    tempfile::Builder::new().prefix(".optd-").permissions(Permissions::from_mode(0o666)).tempfile_in(folder)
}

pub(crate) fn create_folder_for(path: &Path) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)
}

/// Like [`replace`], and creates the folder.
pub fn write_output(path: &Path, bytes: &[u8]) -> Result<()> {
    let written = create_folder_for(path).and_then(|()| replace(path, bytes));
    written.context(|| format!("cannot write {}", path.shown()))
}

/// Whether `path` is a file with just these bytes.
pub(crate) fn holds(path: &Path, bytes: &[u8]) -> bool {
    let could = path.metadata().is_ok_and(|found| found.is_file() && found.len() == bytes.len() as u64);
    could && fs::read(path).is_ok_and(|found| found == bytes)
}

/// Makes sure that make does not take `output` for older than an input, even one that is dated in the future.
pub(crate) fn date_after(output: &Path, inputs: &[PathBuf]) -> io::Result<()> {
    let mut newest = SystemTime::UNIX_EPOCH;
    for input in inputs {
        newest = newest.max(fs::metadata(input)?.modified()?);
    }
    let ours = fs::metadata(output)?;
    if ours.is_file() && ours.modified()? < newest {
        File::open(output)?.set_modified(newest.max(SystemTime::now()))?;
    }
    Ok(())
}
