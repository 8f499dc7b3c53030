//! Decides which output to build next, which build to cancel, and when a `wait` is over.
//!
//! It is told what scans saw and how builds ended, and answers with values. It touches no file, thread or clock.

#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::{Path, PathBuf};

use optd_jobs::Digest;

use super::barrier::{Arrivals, Barrier};
use super::key::Source;
use crate::protocol::{Failed, Waited};
use crate::text::PathText;

/// The digests of the stamps of an output's files.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Stamps {
    pub inputs: Digest,
    pub output: Digest,
}

/// What a scan saw of one output, without reading a file.
#[derive(Clone, Copy)]
pub struct Sighting {
    pub stamps: Stamps,
    /// `None` if LLVM may have been upgraded.
    pub toolchain: Option<Digest>,
}

/// An output that was right for its inputs when last looked at.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Current {
    pub inputs: Digest,
    pub output: Digest,
    pub toolchain: Digest,
    /// Taken before the contents were read. `None` if a later write might have left them the same.
    pub stamps: Option<Stamps>,
}

pub enum Outcome {
    /// Without a `Current` if the output depends on more than the inputs, and so must be built every time.
    Done(Option<Current>, Vec<String>),
    Failed(String),
    Cancelled,
}

/// A build to start. [`Schedule::finished`] or [`Schedule::not_started`] must follow.
#[derive(Debug)]
pub struct Start {
    pub output: PathBuf,
    pub source: Source,
    pub current: Option<Current>,
}

/// What else the caller must do.
#[derive(Debug, PartialEq)]
pub enum Effect {
    Cancel(PathBuf),
    Delete(PathBuf),
    Scan(Source),
    /// Remember that optd wrote this source's output, and so may delete it.
    Wrote(Source),
    Log(String),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Current,
    Pending,
    Failed,
}

#[derive(Default)]
struct Output {
    /// More than one is an error.
    sources: BTreeSet<Source>,
    /// The inputs' stamps at the last scan.
    seen: Digest,
    current: Option<Current>,
    failure: Option<Failure>,
    /// Those that no `wait` has reported.
    warnings: Vec<String>,
    /// It must be looked at again, after the run that may be under way.
    is_stale: bool,
    run: Option<Run>,
}

struct Failure {
    error: String,
    /// While the inputs have these stamps, only a `wait` tries again.
    seen: Option<Digest>,
}

struct Run {
    source: Source,
    seen: Digest,
    arrivals: Arrivals,
    is_cancelled: bool,
}

/// `W` is whatever the caller needs to answer a `wait`.
pub struct Schedule<W> {
    outputs: BTreeMap<PathBuf, Output>,
    /// The stale outputs that have no run.
    queue: VecDeque<PathBuf>,
    running: usize,
    max_running: usize,
    /// Each with all the outputs that it asked about.
    barrier: Barrier<(W, Vec<PathBuf>)>,
    effects: VecDeque<Effect>,
}

impl Output {
    fn failed(&self, path: &Path) -> Option<Failed> {
        let error = self.failure.as_ref()?.error.clone();
        Some(Failed { input: self.sources.first()?.input.spelled(), output: path.spelled(), error })
    }
}

impl<W> Schedule<W> {
    pub fn new() -> Self {
        let (outputs, queue, effects) = Default::default();
        Self { outputs, queue, running: 0, max_running: 1, barrier: Barrier::new(), effects }
    }

    pub fn set_workers(&mut self, workers: usize) {
        // One more, so that the workers stay busy while a build is planning or linking.
        self.max_running = workers + 1;
    }

    pub fn is_building(&self) -> bool {
        self.running > 0
    }

    /// A scan found `source`. Unless it `retries`, a failure stands while the inputs are as they were.
    pub fn saw(&mut self, path: &Path, source: Source, Sighting { stamps, toolchain }: Sighting, retries: bool) {
        let output = self.outputs.entry(path.into()).or_default();
        let is_new = output.sources.insert(source);
        output.seen = stamps.inputs;
        let is_settled = match (&output.run, &output.failure, output.current) {
            (Some(_), ..) | (None, None, None) => false,
            (None, Some(failure), _) => !retries && failure.seen == Some(stamps.inputs),
            (None, None, Some(current)) => (Some(current.toolchain), current.stamps) == (toolchain, Some(stamps)),
        };
        // Its result would be out of date, but a waiter is better served by letting it end.
        if output.run.as_ref().is_some_and(|run| run.seen != stamps.inputs) && self.barrier.is_empty() {
            self.cancel(path);
        }
        if is_new || !is_settled {
            self.mark_stale(path);
        }
    }

    /// `source` is gone, or is no longer watched.
    pub fn lost(&mut self, path: &Path, source: &Source) {
        if let Some(output) = self.outputs.get_mut(path) {
            output.sources.remove(source);
            self.rebuild(path);
        }
    }

    /// Builds an output again although nothing may have changed.
    pub fn rebuild(&mut self, path: &Path) {
        if let Some(output) = self.outputs.get_mut(path) {
            output.current = None;
            self.cancel(path);
            self.mark_stale(path);
        }
    }

    /// Builds again what another toolchain has built.
    pub fn follow_toolchain(&mut self, toolchain: Option<Digest>) {
        let is_outdated = |output: &Output| output.current.is_some_and(|current| Some(current.toolchain) != toolchain);
        let outdated = self.outputs.iter().filter(|(_, output)| is_outdated(output));
        for path in outdated.map(|(path, _)| path.clone()).collect::<Vec<_>>() {
            self.mark_stale(&path);
        }
    }

    fn cancel(&mut self, path: &Path) {
        if let Some(run) = self.outputs.get_mut(path).and_then(|output| output.run.as_mut())
            && !std::mem::replace(&mut run.is_cancelled, true)
        {
            self.effects.push_back(Effect::Cancel(path.into()));
        }
    }

    fn mark_stale(&mut self, path: &Path) {
        if let Some(output) = self.outputs.get_mut(path)
            && !std::mem::replace(&mut output.is_stale, true)
            && output.run.is_none()
        {
            self.queue.push_back(path.into());
        }
    }

    /// The effects must be carried out before the next build is started.
    pub fn next_effect(&mut self) -> Option<Effect> {
        self.effects.pop_front()
    }

    pub fn next_start(&mut self) -> Option<Start> {
        while self.running < self.max_running {
            let path = self.queue.pop_front()?;
            let Some(output) = self.outputs.get_mut(&path) else { continue };
            output.is_stale = false;
            let mut sources = output.sources.iter();
            match (sources.next(), sources.next()) {
                (Some(source), None) => {
                    let (seen, arrivals) = (output.seen, self.barrier.arrivals());
                    output.run = Some(Run { source: source.clone(), seen, arrivals, is_cancelled: false });
                    self.running += 1;
                    return Some(Start { output: path, source: source.clone(), current: output.current });
                }
                (Some(first), Some(second)) => {
                    let [first, second, both] = [&first.input, &second.input, &path].map(|path| path.shown());
                    let error =
                        format!("{first} and {second} would both be built to {both}; remove or ignore one of them");
                    self.fail(&path, error);
                }
                (None, _) => {
                    self.outputs.remove(&path);
                    self.barrier.settle(&path, self.barrier.arrivals());
                }
            }
        }
        None
    }

    /// There was no thread for a build. It waits for one that is under way, or fails if there is none.
    pub fn not_started(&mut self, path: &Path, error: String) {
        if self.outputs.get_mut(path).and_then(|output| output.run.take()).is_some() {
            self.running -= 1;
            if self.is_building() { self.mark_stale(path) } else { self.fail(path, error) }
        }
    }

    /// For an output that no build has run for. Any later scan tries again.
    fn fail(&mut self, path: &Path, error: String) {
        if let Some(output) = self.outputs.get_mut(path) {
            (output.current, output.failure) = (None, Some(Failure { error, seen: None }));
        }
        self.barrier.settle(path, self.barrier.arrivals());
    }

    pub fn finished(&mut self, path: &Path, outcome: Outcome, input_is_gone: bool) {
        let Some(output) = self.outputs.get_mut(path) else { return };
        let Some(run) = output.run.take() else { return };
        self.running -= 1;
        if output.is_stale {
            self.queue.push_back(path.into());
        }
        let is_watched = output.sources.contains(&run.source);
        match outcome {
            Outcome::Done(current, warnings) if is_watched => {
                self.effects.push_back(Effect::Wrote(run.source));
                if !run.is_cancelled {
                    if !warnings.is_empty() {
                        self.effects.extend(warnings.iter().cloned().map(Effect::Log));
                        output.warnings = warnings;
                    }
                    (output.current, output.failure) = (current, None);
                    self.barrier.settle(path, run.arrivals);
                }
            }
            // The input went away while its output was being written.
            Outcome::Done(..) if input_is_gone => self.effects.push_back(Effect::Delete(path.into())),
            // The scan will find that the input is gone, which is no failure.
            Outcome::Failed(_) if is_watched && input_is_gone => self.effects.push_back(Effect::Scan(run.source)),
            Outcome::Failed(error) if is_watched && !run.is_cancelled => {
                self.effects.push_back(Effect::Log(error.clone()));
                output.failure = Some(Failure { error, seen: Some(run.seen) });
                self.barrier.settle(path, run.arrivals);
            }
            _ => {}
        }
    }

    /// Has `waiter` wait for the outputs that are `wanted`. A scan of them must have come just before.
    pub fn wait(&mut self, waiter: W, wanted: impl Fn(&Path, &Source) -> bool) {
        // An output without a source is on its way out, and must be gone before anyone links.
        let covered = self.outputs.iter().filter(|(path, output)| {
            output.sources.is_empty() || output.sources.iter().any(|source| wanted(path, source))
        });
        let pending = covered.clone().filter(|(_, output)| output.is_stale).map(|(path, _)| path.clone()).collect();
        self.barrier.add((waiter, covered.map(|(path, _)| path.clone()).collect()), pending);
    }

    /// The waiters that have nothing left to wait for.
    pub fn take_answers(&mut self) -> Vec<(W, Waited)> {
        let mut answers = Vec::new();
        for (waiter, paths) in self.barrier.take_released() {
            let mut waited = Waited::default();
            for path in &paths {
                if let Some(output) = self.outputs.get_mut(path) {
                    waited.failures.extend(output.failed(path));
                    waited.warnings.append(&mut output.warnings);
                }
            }
            answers.push((waiter, waited));
        }
        answers
    }

    /// Every source, with its output.
    pub fn standings(&self) -> impl Iterator<Item = (&Path, &Source, Standing)> {
        self.outputs.iter().flat_map(|(path, output)| {
            let standing = match output.failure {
                _ if output.is_stale || output.run.is_some() => Standing::Pending,
                Some(_) => Standing::Failed,
                None => Standing::Current,
            };
            output.sources.iter().map(move |source| (path.as_path(), source, standing))
        })
    }

    pub fn failures(&self) -> Vec<Failed> {
        self.outputs.iter().filter_map(|(path, output)| output.failed(path)).collect()
    }
}
