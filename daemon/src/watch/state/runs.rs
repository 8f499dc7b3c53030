//! Starts a thread for each stale output, a few at a time, and takes in what they report.

use std::fs;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::time::Instant;

use optd_engine::{Cancel, Stamp};

use super::{Event, POLL, State, WatchKey};
use crate::protocol::Watch;
use crate::text::PathText;
use crate::watch::artifact::{Refresh, Refreshed};
use crate::{Result, files, threads};

pub struct Run {
    pub cancel: Cancel,
    input: PathBuf,
    pub stamp: Option<Stamp>,
    /// How many waits had arrived when it began. It answers those, and no later one.
    waits_seen: u64,
}

impl State {
    pub(super) fn start_runs(&mut self) {
        while self.running < self.max_running
            && let Some(output) = self.queue.pop_front()
        {
            let Some(artifact) = self.artifacts.get_mut(&output) else { continue };
            artifact.stale = false;
            match &artifact.sources.iter().cloned().collect::<Vec<_>>()[..] {
                [(input, key)] => match self.start_run(output.clone(), input.clone(), key) {
                    Ok(()) => {}
                    // The end of a run frees a thread.
                    Err(_) if self.running > 0 => return self.mark_stale(&output),
                    Err(error) => {
                        self.fail(&output, format!("{}: {error}", input.shown()));
                        self.touched.insert(input.clone(), Instant::now() + POLL);
                    }
                },
                [] => {
                    self.artifacts.remove(&output);
                    self.settle(&output, self.waits);
                }
                [(first, _), (second, _), ..] => {
                    let [first, second, both] = [first, second, &output].map(|path| path.shown());
                    let error =
                        format!("{first} and {second} would both be built to {both}; remove or ignore one of them");
                    self.fail(&output, error);
                }
            }
        }
    }

    /// For an output that no run has been started for. Any later scan tries again.
    fn fail(&mut self, output: &Path, error: String) {
        if let Some(artifact) = self.artifacts.get_mut(output) {
            (artifact.current, artifact.failure) = (None, Some((error, None)));
        }
        self.settle(output, self.waits);
    }

    fn start_run(&mut self, output: PathBuf, input: PathBuf, key: &WatchKey) -> Result<()> {
        let (Some(artifact), Some(folder)) = (self.artifacts.get_mut(&output), self.folders.get(key)) else {
            return Ok(());
        };
        let cancel = Cancel::default();
        let run =
            Run { cancel: cancel.clone(), input: input.clone(), stamp: Stamp::of(&input), waits_seen: self.waits };
        let Watch { dir: directory, options, strict, .. } = folder.watch.clone();
        let refresh = Refresh { input, output, directory, options, strict, known: artifact.current.clone(), cancel };
        let (engine, events, busy) = (self.engine.clone(), self.events.clone(), self.activity.begin());
        threads::spawn(move || {
            let bug = |_| Refreshed::Failed(format!("{}: the daemon hit a bug; see its log", refresh.input.shown()));
            let outcome = catch_unwind(AssertUnwindSafe(|| refresh.run(&engine))).unwrap_or_else(bug);
            _ = events.send(Event::Refreshed(refresh.output, outcome));
            drop(busy);
        })?;
        artifact.run = Some(run);
        self.running += 1;
        Ok(())
    }

    pub(super) fn refreshed(&mut self, output: &Path, outcome: Refreshed) {
        self.running -= 1;
        let Some(artifact) = self.artifacts.get_mut(output) else { return };
        let Some(run) = artifact.run.take() else { return };
        if artifact.stale {
            self.queue.push_back(output.into());
        }
        let source = artifact.sources.iter().find(|(input, _)| *input == run.input).cloned();
        match (outcome, source) {
            // The input went away while its output was being written.
            (Refreshed::Done(..), None) if files::is_gone(&run.input) => _ = fs::remove_file(output),
            (Refreshed::Done(current, warnings), Some((input, key))) => {
                if let Some(folder) = self.folders.get_mut(&key) {
                    self.unsaved |= folder.built.insert(input);
                }
                if !run.cancel.is_cancelled() {
                    warnings.iter().for_each(|warning| tracing::warn!("{warning}"));
                    artifact.warnings.retain(|_| warnings.is_empty());
                    artifact.warnings.extend(warnings);
                    (artifact.current, artifact.failure) = (current, None);
                    self.settle(output, run.waits_seen);
                }
            }
            // A scan will find that the input is gone, which is no failure.
            (Refreshed::Failed(_), Some((input, key))) if files::is_gone(&input) => self.scan(&key, &input, false),
            (Refreshed::Failed(error), Some(_)) if !run.cancel.is_cancelled() => {
                tracing::warn!("{error}");
                artifact.failure = Some((error, run.stamp));
                self.settle(output, run.waits_seen);
            }
            _ => {}
        }
    }
}
