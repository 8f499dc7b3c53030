//! The folder that holds one link's stubs and objects, for as long as it lasts.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use optd_daemon::instance::Instance;
use tempfile::TempDir;

use crate::launcher::refusal::{Reason, Refusal};

/// A folder cannot be made and locked in one step.
const TIME_TO_LOCK: Duration = Duration::from_secs(10);

pub struct Workspace {
    folder: TempDir,
    _lock: File,
}

pub fn scratch_failed(error: io::Error) -> Refusal {
    Reason::NoCache.because(format!("cannot write a link's temporary files: {error}"))
}

impl Workspace {
    pub fn new(instance: &Instance) -> io::Result<Self> {
        let all = instance.state.join("links");
        fs::create_dir_all(&all)?;
        for other in fs::read_dir(&all)?.flatten() {
            _ = remove_if_abandoned(&other.path());
        }
        let folder = tempfile::Builder::new().prefix("").tempdir_in(all.canonicalize()?)?;
        let lock = File::open(&folder)?;
        // Where that fails, nothing is taken for abandoned either.
        _ = lock.try_lock();
        Ok(Self { folder, _lock: lock })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// The stubs.
    pub fn inputs(&self) -> PathBuf {
        self.path().join("in")
    }
}

/// A link that is interrupted leaves its folder behind.
fn remove_if_abandoned(folder: &Path) -> io::Result<()> {
    let lock = File::open(folder)?;
    if lock.metadata()?.modified()?.elapsed().is_ok_and(|age| age > TIME_TO_LOCK) {
        lock.try_lock()?;
        fs::remove_dir_all(folder)?;
    }
    Ok(())
}
