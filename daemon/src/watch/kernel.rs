//! inotify: which folders it reports on, for which watch.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use notify::event::{AccessKind, AccessMode, CreateKind, EventKind, ModifyKind};
use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};

use super::debounce::Cause;
use super::key::WatchKey;

/// Where to look, or why events were lost.
pub type Hint = Result<(Cause, Vec<PathBuf>), String>;

pub struct Kernel {
    deliver: Arc<dyn Fn(Hint) + Send + Sync>,
    inotify: Option<RecommendedWatcher>,
    observed: BTreeMap<WatchKey, BTreeSet<PathBuf>>,
}

fn hint(event: notify::Result<notify::Event>) -> Option<Hint> {
    let event = match event {
        Ok(event) if event.need_rescan() => return Some(Err("the kernel's queue overflowed".into())),
        Ok(event) => event,
        Err(error) => return Some(Err(error.to_string())),
    };
    let cause = match event.kind {
        EventKind::Access(AccessKind::Close(AccessMode::Write)) => Cause::Changed,
        EventKind::Access(_) => return None,
        EventKind::Modify(ModifyKind::Data(_)) | EventKind::Create(CreateKind::File) => Cause::Writing,
        _ => Cause::Changed,
    };
    Some(Ok((cause, event.paths)))
}

impl Kernel {
    pub fn new(deliver: impl Fn(Hint) + Send + Sync + 'static) -> Self {
        let mut kernel = Self { deliver: Arc::new(deliver), inotify: None, observed: BTreeMap::new() };
        kernel.connect();
        kernel
    }

    /// Tries again if the system has refused so far.
    pub fn connect(&mut self) {
        if self.inotify.is_some() {
            return;
        }
        let deliver = self.deliver.clone();
        let handler = move |event| {
            if let Some(hint) = hint(event) {
                deliver(hint);
            }
        };
        // The default mask has opens, so that reading an input would report it again.
        let kinds = notify::Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
        self.inotify = RecommendedWatcher::new(handler, kinds).ok();
    }

    /// An error says why `folder` must be polled.
    pub fn observe(&mut self, watch: &WatchKey, folder: &Path) -> Result<(), String> {
        self.observed.entry(watch.clone()).or_default().insert(folder.into());
        match self.inotify.as_mut().map(|inotify| inotify.watch(folder, RecursiveMode::NonRecursive)) {
            Some(Ok(())) => Ok(()),
            Some(Err(_)) if !folder.is_dir() => Ok(()),
            Some(Err(error)) if matches!(error.kind, notify::ErrorKind::MaxFilesWatch) => {
                Err("the kernel has no more watches (raise fs.inotify.max_user_watches)".into())
            }
            Some(Err(error)) => Err(error.to_string()),
            None => Err("inotify is unavailable (raise fs.inotify.max_user_instances)".into()),
        }
    }

    /// Leaves `watch` with the folders that `observe` asks for. Those that it keeps are never without events.
    pub fn replace<T>(&mut self, watch: &WatchKey, observe: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.observed.remove(watch).unwrap_or_default();
        let result = observe(self);
        if let Some(inotify) = &mut self.inotify {
            for folder in before.iter().filter(|folder| !self.observed.values().any(|used| used.contains(*folder))) {
                _ = inotify.unwatch(folder);
            }
        }
        result
    }
}
