//! `optd wait`: scans for itself, and answers once every output that the scan found stale has been seen to.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crossbeam::channel::Sender;

use super::{Artifact, State, WatchKey};
use crate::protocol::{Failed, Waited};
use crate::text::PathText;
use crate::{Error, Result};

pub struct Waiter {
    number: u64,
    outputs: Vec<PathBuf>,
    pending: HashSet<PathBuf>,
    problems: Vec<Failed>,
    answer: Sender<Waited>,
}

impl State {
    /// Tells the first `waits` waiters that they need not wait for `output` any more.
    pub(super) fn settle(&mut self, output: &Path, waits: u64) {
        for waiter in self.waiters.iter_mut().filter(|waiter| waiter.number <= waits) {
            waiter.pending.remove(output);
        }
    }

    pub fn wait(&mut self, paths: &[PathBuf], answer: Sender<Waited>) -> Result<()> {
        self.at_length(|state| state.add_waiter(paths, answer))
    }

    fn add_waiter(&mut self, paths: &[PathBuf], answer: Sender<Waited>) -> Result<()> {
        let overlaps = |a: &Path, b: &Path| a.starts_with(b) || b.starts_with(a);
        let concerns = |key: &WatchKey, path: &PathBuf| overlaps(&key.0, path) || overlaps(&key.1, path);
        let unwatched =
            |path: &PathBuf| Error(format!("nothing watches {}; run `optd watch` on its folder first", path.shown()));
        if let Some(path) = paths.iter().find(|path| !self.folders.keys().any(|key| concerns(key, path))) {
            return Err(unwatched(path));
        }

        self.waits += 1;
        let mut problems = Vec::new();
        let meant = self.folders.keys().filter(|key| paths.is_empty() || paths.iter().any(|path| concerns(key, path)));
        for key in meant.cloned().collect::<Vec<_>>() {
            self.scan(&key, &key.0, true);
            let [input, output] = [&key.0, &key.1].map(|path| path.spelled());
            problems.extend(self.folders[&key].unreadable.clone().map(|error| Failed { input, output, error }));
        }

        let covers = |path: &PathBuf, output: &PathBuf, artifact: &Artifact| {
            // An artifact without a source is on its way out, and its output must be gone before anyone links.
            output.starts_with(path)
                || artifact.sources.is_empty()
                || artifact.sources.iter().any(|(input, _)| input.starts_with(path))
        };
        let is_covered =
            |path: &&PathBuf| self.artifacts.iter().any(|(output, artifact)| covers(path, output, artifact));
        if let Some(path) = paths.iter().filter(|path| path.is_file()).find(|path| !is_covered(path)) {
            return Err(unwatched(path));
        }
        let covered = self
            .artifacts
            .iter()
            .filter(|(output, artifact)| paths.is_empty() || paths.iter().any(|path| covers(path, output, artifact)));
        let pending =
            covered.clone().filter(|(_, artifact)| artifact.stale).map(|(output, _)| output.clone()).collect();
        let outputs = covered.map(|(output, _)| output.clone()).collect();
        self.waiters.push(Waiter { number: self.waits, outputs, pending, problems, answer });
        Ok(())
    }

    pub(super) fn answer_waiters(&mut self) {
        let served: Vec<Waiter> = self.waiters.extract_if(.., |waiter| waiter.pending.is_empty()).collect();
        for waiter in served {
            self.at_length(|state| state.answer(waiter));
        }
    }

    fn answer(&mut self, waiter: Waiter) {
        let mut waited = Waited { failures: waiter.problems, warnings: Vec::new() };
        for output in &waiter.outputs {
            if let Some(artifact) = self.artifacts.get_mut(output) {
                waited.failures.extend(artifact.failed(output));
                waited.warnings.append(&mut artifact.warnings);
            }
        }
        _ = waiter.answer.send(waited);
    }
}
