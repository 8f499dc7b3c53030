//! One build's way to results: from the store or the shared cache if they are there, else from the pool.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use optd_farm::Size;
use optd_jobs::{AnyJob, Digest};
use optd_store::Store;
use rustc_hash::FxHashMap;

use super::cancel::{CANCEL_CHECK, Cancel, Stop};
use super::outcome::Outcome;
use super::pool::Pool;
use super::queue::{Finished, Task};
use super::shared::Sharing;
use super::verify::Verifier;
use crate::statistics::Stage;

pub struct Runner<'a> {
    pub store: &'a Store,
    pool: &'a Arc<Pool>,
    pub toolchain: Digest,
    cancel: &'a Cancel,
    /// How long it goes on after it has been cancelled, and since when it has been.
    pub grace: Duration,
    cancelled: Option<Instant>,
    /// See [`Task::is_cold`].
    pub is_cold: bool,
    pub verifier: Verifier,
    pub sharing: Option<Sharing>,
    /// Names the build to the pool, which lets builds take turns.
    build: u64,
    /// The jobs that the pool has been given and that nobody has collected, with the results of those that have ended.
    submitted: FxHashMap<Digest, Option<Finished>>,
    /// Unlike crossbeam's, this one does not spin before it waits, which would take a core from a worker.
    channel: (Sender<Finished>, Receiver<Finished>),
    abandoned: Cancel,
}

/// What there is for a job that has been asked for.
pub enum Found {
    Stored(Outcome),
    Finished(Finished),
    /// [`Runner::receive`] is going to have it.
    Pending,
}

fn next_build() -> u64 {
    static BUILDS: AtomicU64 = AtomicU64::new(0);
    BUILDS.fetch_add(1, Relaxed)
}

impl<'a> Runner<'a> {
    pub fn new(store: &'a Store, pool: &'a Arc<Pool>, toolchain: Digest, cancel: &'a Cancel) -> Self {
        let (grace, cancelled, verifier, sharing, submitted, abandoned) = Default::default();
        let (build, channel) = (next_build(), channel());
        Self {
            store,
            pool,
            toolchain,
            cancel,
            grace,
            cancelled,
            is_cold: false,
            verifier,
            sharing,
            build,
            submitted,
            channel,
            abandoned,
        }
    }

    pub fn has_farm(&self) -> bool {
        self.pool.has_farm()
    }

    pub fn max_workers(&self) -> usize {
        self.pool.load().max_workers
    }

    fn check_cancel(&mut self) -> Result<(), Stop> {
        let is_over =
            self.cancel.is_cancelled() && self.cancelled.get_or_insert_with(Instant::now).elapsed() >= self.grace;
        if is_over { Err(Stop::Cancelled) } else { Ok(()) }
    }

    /// Gives up on the jobs under way, so that another way of building can start afresh.
    pub fn abandon(&mut self) {
        std::mem::take(&mut self.abandoned).cancel();
        self.submitted.clear();
        self.channel = channel();
        self.build = next_build();
    }

    /// Finds a job's result, or sees to it that the job runs.
    pub fn request(&mut self, stage: Stage, urgency: u64, key: Digest, job: AnyJob) -> Found {
        if let Some(submitted) = self.submitted.get_mut(&key) {
            let Some(finished) = submitted.take() else { return Found::Pending };
            self.submitted.remove(&key);
            return Found::Finished(finished);
        }
        let mut cacheable = job.is_cacheable();
        let mut size = job.travelling_size().map(|bytes| Size { kind: stage as usize, bytes });
        if cacheable && let Some(outcome) = self.load(key) {
            if !self.verifier.doubts(stage, key, &outcome) {
                return Found::Stored(outcome);
            }
            (cacheable, size) = (false, None);
        }
        self.submitted.insert(key, None);
        let (results, abandoned) = (self.channel.0.clone(), self.abandoned.clone());
        let Self { toolchain, build, is_cold, .. } = *self;
        self.pool.submit(Task {
            key,
            job,
            stage,
            urgency,
            toolchain,
            cacheable,
            size,
            build,
            is_cold,
            results,
            abandoned,
        });
        Found::Pending
    }

    /// Starts a job that a later phase will probably ask for. If none does, its result or failure goes unseen.
    /// Returns whether it has to run.
    pub fn prefetch(&mut self, stage: Stage, urgency: u64, key: Digest, job: AnyJob) -> bool {
        !self.submitted.contains_key(&key) && matches!(self.request(stage, urgency, key, job), Found::Pending)
    }

    fn load(&mut self, key: Digest) -> Option<Outcome> {
        match &mut self.sharing {
            Some(sharing) => sharing.load(self.store, key, self.cancel),
            None => Outcome::load(self.store, key),
        }
    }

    /// The next result that `is_awaited`. Unless `wait` is set, it is `None` if there is none yet.
    pub fn receive(&mut self, wait: bool, is_awaited: impl Fn(Digest) -> bool) -> Result<Option<Finished>, Stop> {
        loop {
            self.check_cancel()?;
            let received =
                if wait { self.channel.1.recv_timeout(CANCEL_CHECK).ok() } else { self.channel.1.try_recv().ok() };
            let Some(mut finished) = received else {
                if wait {
                    continue;
                }
                return Ok(None);
            };
            if let Ok(outcome) = &finished.result {
                let doubts =
                    |(_, task): &mut (u64, Box<Task>)| self.verifier.doubts_farm(task.stage, task.key, outcome);
                if let Some((_, task)) = finished.farmed.take_if(doubts) {
                    self.pool.submit(Task { cacheable: false, size: None, ..*task });
                    continue;
                }
                finished.ran &= !self.verifier.confirms(self.store, finished.key, outcome);
            }
            if is_awaited(finished.key) {
                self.submitted.remove(&finished.key);
                return Ok(Some(finished));
            }
            self.submitted.insert(finished.key, Some(finished));
        }
    }
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        self.abandoned.cancel();
    }
}
