//! Which LLVM the workers run. It is part of every key, and it can be upgraded under a live daemon.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use optd_jobs::{Digest, Greeting};

use crate::stamp::Stamp;

#[derive(Clone, Debug)]
pub struct Toolchain {
    pub digest: Digest,
    files: [(PathBuf, Option<Stamp>); 2],
    shared_objects: Vec<PathBuf>,
}

impl Toolchain {
    pub fn digest_of(greeting: &Greeting) -> Digest {
        Digest::of(&(greeting.source, greeting.llvm_build, &greeting.llvm_version))
    }

    pub fn new(worker: &Path, greeting: &Greeting) -> Self {
        let library = Path::new(OsStr::from_bytes(&greeting.llvm_library));
        Self {
            digest: Self::digest_of(greeting),
            files: [worker, library].map(|path| (path.to_owned(), Stamp::of(path))),
            shared_objects: greeting.shared_objects.iter().map(|path| OsStr::from_bytes(path).into()).collect(),
        }
    }

    /// The worker, its loader, and its libraries.
    pub fn files_to_run(&self) -> impl Iterator<Item = &Path> {
        [&self.files[0].0].into_iter().chain(&self.shared_objects).map(PathBuf::as_path)
    }

    /// Whether a worker started now would still be the same.
    pub fn is_installed(&self) -> bool {
        self.files.iter().all(|(path, then)| Stamp::of(path) == *then)
    }
}
