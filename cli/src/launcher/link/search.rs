//! Finds the files with bitcode among those that a command names, or that its `-l` options could mean.

use std::collections::{BTreeSet, HashSet};
use std::ffi::OsStr;
use std::fs::File;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use object::ReadCache;
use object::read::archive::ArchiveFile;
use optd_engine::Stamp;
use optd_jobs::{Digest, is_bitcode};

use super::command::{Argument, Command};
use crate::launcher::memory::Memory;

const QUESTION: &str = "archives without bitcode";
const MAX_REMEMBERED: usize = 500;

pub struct Found {
    /// The position of the argument that names the file, or the folder that it is in.
    pub argument: usize,
    pub path: PathBuf,
}

pub fn search(command: &Command, memory: &Memory) -> Vec<Found> {
    // Every link would otherwise look at each member of libc.a.
    let mut native: HashSet<String> = memory.recall(&QUESTION).unwrap_or_default();
    let known = native.len();
    let libraries: BTreeSet<_> = command.libraries.iter().collect();
    let mut found = Vec::new();
    for (argument, word) in command.arguments.iter().enumerate() {
        let paths = match word {
            Argument::Path(path) => vec![path.clone()],
            Argument::Folder(folder) => libraries.iter().map(|library| folder.join(library)).collect(),
            Argument::Other(_) => continue,
        };
        let paths = paths.into_iter().filter(|path| has_bitcode(path, &mut native));
        found.extend(paths.map(|path| Found { argument, path }));
    }
    if native.len() > known {
        memory.remember(&QUESTION, &if native.len() > MAX_REMEMBERED { HashSet::new() } else { native });
    }
    found
}

/// Where a member of a thin archive is.
pub fn beside(archive: &Path, member: &[u8]) -> PathBuf {
    archive.with_file_name("").join(OsStr::from_bytes(member))
}

fn open(path: &Path) -> Option<File> {
    path.is_file().then(|| File::open(path).ok()).flatten()
}

fn is_bitcode_at(file: &File, offset: u64) -> bool {
    let mut magic = [0; 4];
    file.read_exact_at(&mut magic, offset).is_ok() && is_bitcode(&magic)
}

/// What cannot be read is left for the linker to complain about.
fn has_bitcode(path: &Path, native: &mut HashSet<String>) -> bool {
    let Some(file) = open(path) else { return false };
    let stamp = Stamp::of(path).filter(Stamp::is_settled).map(|stamp| Digest::of(&stamp).to_string());
    if stamp.as_ref().is_some_and(|stamp| native.contains(stamp)) {
        return false;
    }
    let cache = ReadCache::new(&file);
    let Ok(archive) = ArchiveFile::parse(&cache) else { return is_bitcode_at(&file, 0) };
    let has_some = archive.members().map_while(Result::ok).any(|member| match member.is_thin() {
        true => open(&beside(path, member.name())).is_some_and(|member| is_bitcode_at(&member, 0)),
        false => is_bitcode_at(&file, member.file_range().0),
    });
    native.extend(stamp.filter(|_| !has_some && !archive.is_thin()));
    has_some
}
