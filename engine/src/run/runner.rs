//! One build's way to results: from the store or the shared cache if they are there, else from the pool.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::time::{Duration, Instant};

use optd_farm::{Conditions, Size};
use optd_jobs::{AnyJob, Digest, job};
use optd_store::Store;
use rustc_hash::{FxHashMap, FxHashSet};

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
    /// The regions that are away, and those that have come back since [`Self::take_returned`].
    regions: FxHashSet<Digest>,
    returned: Vec<Digest>,
    /// The results that they have brought, until their jobs are asked for.
    foreseen: FxHashMap<Digest, Finished>,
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
        let (regions, returned, foreseen) = Default::default();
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
            regions,
            returned,
            foreseen,
            channel,
            abandoned,
        }
    }

    pub fn has_farm(&self) -> bool {
        self.pool.has_farm()
    }

    /// `None` unless one can be used now.
    pub fn farm(&self) -> Option<Conditions> {
        self.pool.farm()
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
        (self.submitted, self.regions, self.returned, self.foreseen) = Default::default();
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
        let is_doubted = if let Some(finished) = self.foreseen.remove(&key) {
            if !finished.result.as_ref().is_ok_and(|outcome| self.verifier.doubts_farm(stage, key, outcome)) {
                return Found::Finished(finished);
            }
            true
        } else if let Some(outcome) = job.is_cacheable().then(|| self.load(key)).flatten() {
            if !self.verifier.doubts(stage, key, &outcome) {
                return Found::Stored(outcome);
            }
            true
        } else {
            false
        };
        self.submitted.insert(key, None);
        let size = job.travelling_size().map(|bytes| Size { kind: stage as usize, bytes });
        let task = self.task((stage, urgency), key, job, size);
        self.pool.submit(if is_doubted { task.for_checking() } else { task });
        Found::Pending
    }

    fn task(&self, (stage, urgency): (Stage, u64), key: Digest, job: AnyJob, size: Option<Size>) -> Task {
        let (cacheable, results, abandoned) = (job.is_cacheable(), self.channel.0.clone(), self.abandoned.clone());
        let Self { toolchain, build, is_cold, .. } = *self;
        Task { key, job, stage, urgency, toolchain, cacheable, size, build, is_cold, results, abandoned }
    }

    /// Returns the key under which [`Self::take_returned`] is going to list it, whatever becomes of it.
    pub fn send_region(&mut self, region: job::Region, size: Size) -> Digest {
        let key = region.cutout.digest();
        self.regions.insert(key);
        self.pool.submit(self.task((Stage::Simplify, u64::MAX), key, region.into(), Some(size)));
        key
    }

    pub fn has_regions_away(&self) -> bool {
        !self.regions.is_empty()
    }

    pub fn take_returned(&mut self) -> Vec<Digest> {
        std::mem::take(&mut self.returned)
    }

    /// Nobody is going to ask for the results that regions have brought and that are left.
    pub fn drop_foreseen(&mut self, has_run: impl Fn(Digest) -> bool) {
        let unused = std::mem::take(&mut self.foreseen).into_keys().filter(|&key| !has_run(key)).count();
        if unused > 0 {
            self.pool.with_farm(|farm| farm.count_unused(unused));
        }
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

    /// The next result that `is_awaited`. It is `None` if a region comes back first or, unless `wait` is set, there is none yet.
    pub fn receive(&mut self, wait: bool, is_awaited: impl Fn(Digest) -> bool) -> Result<Option<Finished>, Stop> {
        loop {
            self.check_cancel()?;
            let mut received = self.channel.1.try_recv().ok();
            if wait && received.is_none() {
                self.pool.note_wait(self.build);
                received = self.channel.1.recv_timeout(CANCEL_CHECK).ok();
            }
            let Some(mut finished) = received else {
                if wait {
                    continue;
                }
                return Ok(None);
            };
            if self.regions.remove(&finished.key) {
                self.returned.push(finished.key);
                return Ok(None);
            }
            if finished.batch.is_some() && finished.task.is_none() {
                self.foreseen.insert(finished.key, finished);
                continue;
            }
            if let Ok(outcome) = &finished.result {
                let doubts = |task: &mut Box<Task>| self.verifier.doubts_farm(task.stage, task.key, outcome);
                if let Some(task) = finished.task.take_if(doubts) {
                    self.pool.submit(task.for_checking());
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
