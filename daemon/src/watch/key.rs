//! How the parts of the watcher refer to watches and their inputs.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::protocol::{Sources, Watch};

/// What makes a watch the same one when it is asked for again.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct WatchKey {
    /// `None` for a program.
    pub dir: Option<Arc<Path>>,
    pub out: Arc<Path>,
}

impl WatchKey {
    pub fn of(watch: &Watch) -> Self {
        let dir = match &watch.sources {
            Sources::Folder { dir, .. } => Some(dir.as_path().into()),
            Sources::Program { .. } => None,
        };
        Self { dir, out: watch.out.as_path().into() }
    }

    pub fn is_program(&self) -> bool {
        self.dir.is_none()
    }
}

/// What an output is built from. A program's first input stands for all of them.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Source {
    pub input: PathBuf,
    pub watch: WatchKey,
}

/// What a scan looks at.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Scope {
    pub watch: WatchKey,
    /// A file or a folder inside a watched folder. `None` for the whole watch.
    pub part: Option<PathBuf>,
}

impl Scope {
    pub fn whole(watch: &WatchKey) -> Self {
        Self { watch: watch.clone(), part: None }
    }

    pub fn of(source: &Source) -> Self {
        Self { watch: source.watch.clone(), part: (!source.watch.is_program()).then(|| source.input.clone()) }
    }
}
