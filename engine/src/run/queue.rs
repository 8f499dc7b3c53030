//! The jobs of all builds that wait or run.
//!
//! Builds take turns, so that a small edit does not wait behind a cold build. Within a build the most urgent job
//! goes first. A job that two builds want at once runs once.

use std::collections::VecDeque;
use std::sync::mpsc::Sender;
use std::time::Instant;

use optd_farm::{Backlog, Conditions, Size};
use optd_jobs::{AnyJob, Digest, Failure};
use rustc_hash::FxHashMap;

use super::cancel::Cancel;
use super::outcome::Outcome;
use crate::statistics::Stage;

pub struct Task {
    pub key: Digest,
    pub job: AnyJob,
    pub stage: Stage,
    pub urgency: u64,
    pub toolchain: Digest,
    pub cacheable: bool,
    /// `None` if it must run here.
    pub size: Option<Size>,
    pub build: u64,
    /// Whether that build starts from nothing, with many inputs.
    pub is_cold: bool,
    pub results: Sender<Finished>,
    /// Set once the build has ended, for whatever reason.
    pub abandoned: Cancel,
}

pub struct Finished {
    pub key: Digest,
    pub result: Result<Outcome, Failure>,
    /// Whether LLVM ran for this very task.
    pub ran: bool,
    pub ended: Instant,
    /// The number of the farm's batch in which that was.
    pub batch: Option<u64>,
    /// Then also the task, in case the result is to be checked. One that a region has brought has none yet.
    pub task: Option<Box<Task>>,
}

impl Finished {
    pub fn here(key: Digest, result: Result<Outcome, Failure>, ran: bool) -> Self {
        Self { key, result, ran, ended: Instant::now(), batch: None, task: None }
    }
}

impl Task {
    /// The later tasks for the same job are its `followers`.
    pub fn finish(self, followers: Vec<Self>, finished: Finished) {
        for follower in followers {
            let result = finished.result.clone();
            _ = follower.results.send(Finished { result, ran: false, batch: None, task: None, ..finished });
        }
        _ = self.results.clone().send(Finished { task: finished.batch.map(|_| self.into()), ..finished });
    }

    /// The same, to run here and without the store.
    pub fn for_checking(self) -> Self {
        Self { cacheable: false, size: None, ..self }
    }

    pub fn is_region(&self) -> bool {
        matches!(self.job, AnyJob::Region(_))
    }
}

/// One build's tasks. It stays until that has ended, since the backlog knows how large the build is.
struct Line {
    build: u64,
    abandoned: Cancel,
    backlog: Backlog<Task>,
}

/// Tasks of one build that go to the farm together.
pub struct Shipment {
    pub build: u64,
    pub tasks: Vec<Task>,
    /// Seconds.
    pub estimate: f64,
}

#[derive(Default)]
pub struct Queue {
    lines: VecDeque<Line>,
    /// The jobs that are running, here or on the farm, each with its followers.
    running: FxHashMap<Digest, Vec<Task>>,
}

impl Queue {
    pub fn push(&mut self, task: Task) {
        let index = self.lines.iter().position(|line| line.build == task.build).unwrap_or_else(|| {
            self.lines.push_back(Line {
                build: task.build,
                abandoned: task.abandoned.clone(),
                backlog: Backlog::default(),
            });
            self.lines.len() - 1
        });
        let backlog = &mut self.lines[index].backlog;
        task.is_cold.then(|| backlog.note_large());
        match task.size {
            Some(size) if task.is_region() => backlog.push_region(task, size),
            size => backlog.push(task.urgency, task, size),
        }
    }

    pub fn waiting(&self) -> usize {
        self.lines.iter().filter(|line| !line.abandoned.is_cancelled()).map(|line| line.backlog.waiting()).sum()
    }

    pub fn drain(&mut self) -> impl Iterator<Item = Task> {
        self.lines.iter_mut().flat_map(|line| line.backlog.drain())
    }

    /// Lets the builds take turns until `take` gets something from one.
    fn in_turn<T>(&mut self, mut take: impl FnMut(&mut Line) -> Option<T>) -> Option<T> {
        self.lines.retain(|line| !line.abandoned.is_cancelled());
        let (index, taken) = self.lines.iter_mut().enumerate().find_map(|(index, line)| Some((index, take(line)?)))?;
        self.lines.rotate_left(index + 1);
        Some(taken)
    }

    /// `None` if the job is running already, and the task now follows that.
    fn start(&mut self, task: Task) -> Option<Task> {
        if let Some(followers) = self.running.get_mut(&task.key) {
            followers.push(task);
            return None;
        }
        self.running.insert(task.key, Vec::new());
        Some(task)
    }

    pub fn take_local(&mut self, farm: Option<&Conditions>) -> Option<Task> {
        loop {
            let task = self.in_turn(|line| line.backlog.take_local(farm))?;
            if let Some(task) = self.start(task) {
                return Some(task);
            }
        }
    }

    pub fn has_batch(&self, farm: &Conditions) -> bool {
        self.lines.iter().any(|line| !line.abandoned.is_cancelled() && line.backlog.has_batch(farm))
    }

    /// It has no tasks if all of them follow others.
    pub fn take_batch(&mut self, farm: &Conditions) -> Option<Shipment> {
        let (build, (tasks, estimate)) = self.in_turn(|line| Some((line.build, line.backlog.take_batch(farm)?)))?;
        Some(Shipment { build, tasks: tasks.into_iter().filter_map(|task| self.start(task)).collect(), estimate })
    }

    /// See [`Backlog::note_wait`].
    pub fn note_wait(&mut self, build: u64) -> bool {
        self.lines.iter_mut().find(|line| line.build == build).is_some_and(|line| line.backlog.note_wait())
    }

    pub fn note_return(&mut self, build: u64) {
        self.lines.iter_mut().filter(|line| line.build == build).for_each(|line| line.backlog.note_return());
    }

    pub fn is_wanted(&self, task: &Task) -> bool {
        let followers = self.running.get(&task.key).into_iter().flatten();
        [task].into_iter().chain(followers).any(|task| !task.abandoned.is_cancelled())
    }

    /// Returns its followers.
    pub fn end(&mut self, task: &Task) -> Vec<Task> {
        self.running.remove(&task.key).unwrap_or_default()
    }

    /// For a task that has been taken and has not run. It and its followers wait again, for a local worker.
    pub fn put_back(&mut self, task: Task) {
        for task in self.end(&task).into_iter().chain([task]).filter(|task| !task.abandoned.is_cancelled()) {
            self.push(Task { size: None, ..task });
        }
    }
}
