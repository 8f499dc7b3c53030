//! Jobs with one kind of reply, and the account that a build keeps of them.

use std::collections::VecDeque;
use std::marker::PhantomData;
use std::time::Duration;

use optd_jobs::{AnyJob, Digest, Failure, Job, Reply};
use rustc_hash::{FxHashMap, FxHashSet};

use super::cancel::{Stop, split_failed};
use super::outcome::Outcome;
use super::queue::Finished;
use super::runner::{Found, Runner};
use crate::statistics::{Counters, Progress, Stage};
use crate::timeline::Timeline;

/// So many jobs keep the workers busy. Planning more at once would only take memory.
const WINDOW: usize = 1 << 12;
const FARM_WINDOW: usize = 1 << 16;

/// What a phase needs in order to run jobs and to say what it did.
pub struct Executor<'a> {
    pub runner: Runner<'a>,
    pub report: &'a dyn Fn(Progress),
    pub counters: Counters,
    pub timeline: Timeline,
    /// The keys for which LLVM has run in this build.
    ran: FxHashSet<Digest>,
    pub has_farm: bool,
}

/// A job with its key.
pub struct Keyed<R> {
    pub key: Digest,
    job: AnyJob,
    reply: PhantomData<R>,
}

pub struct Done<R> {
    pub key: Digest,
    pub reply: R,
    /// What a hit saves.
    pub microseconds: u64,
}

pub fn key_of(toolchain: Digest, job: &AnyJob) -> Digest {
    Digest::of(&(toolchain, job))
}

impl<'a> Executor<'a> {
    pub fn new(runner: Runner<'a>, report: &'a dyn Fn(Progress)) -> Self {
        let (counters, timeline, ran) = Default::default();
        Self { has_farm: runner.has_farm(), runner, report, counters, timeline, ran }
    }

    pub fn keyed<J: Job>(&self, job: J) -> Keyed<J::Reply> {
        let job = job.into();
        Keyed { key: key_of(self.runner.toolchain, &job), job, reply: PhantomData }
    }

    pub fn ran(&self, key: Digest) -> bool {
        self.ran.contains(&key)
    }

    /// See [`Runner::prefetch`].
    pub fn prefetch<J: Job>(&mut self, stage: Stage, urgency: u64, job: J) {
        let Keyed { key, job, .. } = self.keyed(job);
        let size = self.size_for_trace(&job);
        if self.runner.prefetch(stage, urgency, key, job) {
            self.timeline.note_planned(key, urgency, size);
        }
    }

    /// See [`Runner::drop_foreseen`].
    pub fn drop_foreseen(&mut self) {
        self.runner.drop_foreseen(|key| self.ran.contains(&key));
    }

    fn size_for_trace(&self, job: &AnyJob) -> Option<usize> {
        self.timeline.is_on().then(|| job.travelling_size())?
    }

    /// Runs one job and waits for it.
    pub fn run<J: Job>(&mut self, stage: Stage, job: J) -> Result<Done<J::Reply>, Stop> {
        (self.report)(Progress { stage, done: 0, total: 0 });
        let mut batch = Batch::new(stage);
        batch.start(self, u64::MAX, (), self.keyed(job));
        let ((), done) = batch.next(self)?.ok_or_else(|| split_failed("a job was lost"))?;
        Ok(done?)
    }
}

/// `T` is what the caller wants to have back with a job's reply.
pub struct Batch<T, R> {
    stage: Stage,
    ready: VecDeque<(T, Result<Done<R>, Failure>)>,
    waiting: FxHashMap<Digest, (Stage, Vec<T>)>,
}

impl<T, R: Reply> Batch<T, R> {
    pub fn new(stage: Stage) -> Self {
        Self { stage, ready: VecDeque::new(), waiting: FxHashMap::default() }
    }

    pub fn is_full(&self, executor: &Executor<'_>) -> bool {
        self.ready.len() + self.waiting.len() >= if executor.has_farm { FARM_WINDOW } else { WINDOW }
    }

    /// Whether [`Self::next`] has something without waiting.
    pub fn has_result(&self) -> bool {
        !self.ready.is_empty()
    }

    pub fn start(&mut self, executor: &mut Executor<'_>, urgency: u64, tag: T, keyed: Keyed<R>) {
        self.start_as(self.stage, executor, urgency, tag, keyed);
    }

    /// For a job that is counted under another stage than the batch's.
    pub fn start_as(&mut self, stage: Stage, executor: &mut Executor<'_>, urgency: u64, tag: T, keyed: Keyed<R>) {
        let Keyed { key, job, .. } = keyed;
        if let Some((_, tags)) = self.waiting.get_mut(&key) {
            return tags.push(tag);
        }
        let size = executor.size_for_trace(&job);
        match executor.runner.request(stage, urgency, key, job) {
            Found::Stored(outcome) => self.ready.push_back((tag, Self::open(stage, executor, key, &outcome, false))),
            Found::Finished(finished) => {
                executor.timeline.note_planned(key, urgency, size);
                self.deliver(executor, finished, (stage, vec![tag]));
            }
            Found::Pending => {
                executor.timeline.note_planned(key, urgency, size);
                self.waiting.insert(key, (stage, vec![tag]));
            }
        }
    }

    fn open(
        stage: Stage,
        executor: &mut Executor<'_>,
        key: Digest,
        outcome: &Outcome,
        missed: bool,
    ) -> Result<Done<R>, Failure> {
        let effort = outcome.answer.effort;
        if missed {
            executor.counters.count_miss(stage, outcome.microseconds, effort);
        } else {
            executor.counters.count_hits(stage, 1, effort.in_passes);
        }
        let reply = outcome.answer.open().map_err(|error| {
            executor.runner.store.remove(&key.0);
            Failure::Crashed(format!("the result of a job cannot be read: {error}"))
        })?;
        Ok(Done { key, reply, microseconds: effort.in_passes })
    }

    /// Results go before hits: whatever waits on one is the build's critical path.
    fn deliver(&mut self, executor: &mut Executor<'_>, finished: Finished, (stage, tags): (Stage, Vec<T>)) {
        let Finished { key, result, ran, ended, batch, .. } = finished;
        if let Ok(outcome) = &result {
            executor.ran.extend(ran.then_some(key));
            executor.timeline.add_job((key, stage), batch, ended, Duration::from_micros(outcome.microseconds));
        }
        for (index, tag) in tags.into_iter().enumerate() {
            let done = result
                .as_ref()
                .map_err(Failure::clone)
                .and_then(|it| Self::open(stage, executor, key, it, ran && index == 0));
            self.ready.push_front((tag, done));
        }
    }

    /// The next job to end, in no fixed order. `None` once all have, or when a region has come back.
    #[allow(clippy::type_complexity, reason = "the inner result is the job's, the outer one the build's")]
    pub fn next(&mut self, executor: &mut Executor<'_>) -> Result<Option<(T, Result<Done<R>, Failure>)>, Stop> {
        let is_under_way = !self.waiting.is_empty() || executor.runner.has_regions_away();
        let wait = self.ready.is_empty() && is_under_way;
        if let Some(finished) = executor.runner.receive(wait, |key| self.waiting.contains_key(&key))? {
            let tags = self.waiting.remove(&finished.key).unwrap_or((self.stage, Vec::new()));
            self.deliver(executor, finished, tags);
        }
        if self.ready.is_empty() && !is_under_way {
            executor.timeline.end_wave();
        }
        Ok(self.ready.pop_front())
    }
}
