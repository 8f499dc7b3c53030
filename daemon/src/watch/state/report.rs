//! What `optd status` says about the watches. It must not wait for a scan of many thousand files.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;

use super::{Artifact, State, WatchKey};
use crate::protocol::{Failed, WatchStatus};
use crate::text::PathText;
use crate::watch::folder::Folder;

pub type Report = (Vec<WatchStatus>, Vec<Failed>);

/// Holds the state as it was when the watcher's thread began something long, until that has ended.
pub type Notice = Arc<Mutex<Option<Report>>>;

impl State {
    pub(super) fn at_length<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        *self.notice.lock() = Some(self.status());
        let result = work(self);
        *self.notice.lock() = None;
        result
    }

    pub fn status(&self) -> Report {
        let summarize = |folder: &Folder| {
            let missing = || (!folder.watch.dir.is_dir()).then(|| "the folder does not exist at present".to_owned());
            let problem = folder.unreadable.clone().or_else(|| folder.unobserved.clone()).or_else(missing);
            WatchStatus { watch: folder.watch.clone(), files: 0, current: 0, pending: 0, failed: 0, problem }
        };
        let mut watches: BTreeMap<&WatchKey, WatchStatus> =
            self.folders.iter().map(|(key, folder)| (key, summarize(folder))).collect();
        for artifact in self.artifacts.values() {
            for (input, key) in &artifact.sources {
                let Some(status) = watches.get_mut(key) else { continue };
                status.files += 1;
                *match artifact.failure {
                    _ if artifact.stale || artifact.run.is_some() || self.touched.contains_key(input) => {
                        &mut status.pending
                    }
                    Some(_) => &mut status.failed,
                    None => &mut status.current,
                } += 1;
            }
        }
        let failures = self.artifacts.iter().filter_map(|(output, artifact)| artifact.failed(output));
        (watches.into_values().collect(), failures.collect())
    }
}

impl Artifact {
    pub(super) fn failed(&self, output: &Path) -> Option<Failed> {
        let error = self.failure.as_ref()?.0.clone();
        let [input, output] = [&*self.sources.first()?.0, output].map(|path| path.spelled());
        Some(Failed { input, output, error })
    }
}
