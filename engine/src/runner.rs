//! One build's way to get jobs done: from the store or the shared cache if they are there, else from the pool.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use crossbeam::channel::{Receiver, Sender, unbounded};
use optd_jobs::{Digest, Failure, Fallback, Job, Reason, Reply};
use optd_store::Store;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::outcome::Outcome;
use crate::pool::{Answer, Cancel, Pool, Task};
use crate::shared::Sharing;
use crate::statistics::{Counters, Stage};
use crate::timeline::Timeline;
use crate::verify::Verifier;

const CANCEL_CHECK: Duration = Duration::from_millis(50);

/// Why a way of building came to nothing.
#[derive(Debug)]
pub enum Stop {
    Cancelled,
    Failed(Failure),
}

impl From<Fallback> for Stop {
    fn from(fallback: Fallback) -> Self {
        Self::Failed(Failure::Refused(fallback))
    }
}

pub fn split_failed(detail: impl Into<String>) -> Fallback {
    Fallback::new(Reason::SplitFailed, detail)
}

/// How far a build has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, bincode::Encode, bincode::Decode)]
pub struct Progress {
    pub stage: Stage,
    /// Functions that have been through `simplify`, or through `analyze` while that is the stage.
    pub done: u32,
    pub total: u32,
}

pub struct Done {
    /// What the job was started with.
    pub tag: u32,
    pub stage: Stage,
    pub key: Digest,
    pub reply: Reply,
    /// Whether LLVM ran for this key during this build.
    pub ran: bool,
}

pub struct Runner<'a> {
    pub store: &'a Store,
    pool: &'a Arc<Pool>,
    pub toolchain: Digest,
    cancel: &'a Cancel,
    pub report: &'a dyn Fn(Progress),
    pub counters: Counters,
    pub verifier: Verifier,
    pub sharing: Option<Sharing>,
    pub timeline: Timeline,
    build: u64,
    ready: VecDeque<Done>,
    waiting: FxHashMap<Digest, Vec<(Stage, u32)>>,
    ran: FxHashSet<Digest>,
    answers: (Sender<Answer>, Receiver<Answer>),
    abandoned: Cancel,
}

fn next_build() -> u64 {
    static BUILDS: AtomicU64 = AtomicU64::new(0);
    BUILDS.fetch_add(1, Relaxed)
}

impl<'a> Runner<'a> {
    pub fn new(
        store: &'a Store,
        pool: &'a Arc<Pool>,
        toolchain: Digest,
        cancel: &'a Cancel,
        report: &'a dyn Fn(Progress),
    ) -> Self {
        Self {
            store,
            pool,
            toolchain,
            cancel,
            report,
            counters: Counters::default(),
            verifier: Verifier::default(),
            sharing: None,
            timeline: Timeline::default(),
            build: next_build(),
            ready: VecDeque::new(),
            waiting: FxHashMap::default(),
            ran: FxHashSet::default(),
            answers: unbounded(),
            abandoned: Cancel::default(),
        }
    }

    pub fn max_workers(&self) -> usize {
        self.pool.load().max_workers
    }

    /// Gives up on the jobs under way, so that another way of building can start afresh.
    pub fn abandon(&mut self) {
        std::mem::take(&mut self.abandoned).cancel();
        self.ready.clear();
        self.waiting.clear();
        self.ran.clear();
        self.answers = unbounded();
        self.build = next_build();
    }

    pub fn start(&mut self, stage: Stage, tag: u32, urgency: u64, job: Job) {
        let key = Digest::of(&(self.toolchain, &job));
        if let Some(tags) = self.waiting.get_mut(&key) {
            return tags.push((stage, tag));
        }
        let mut cacheable = job.is_cacheable();
        if cacheable && let Some(outcome) = self.load(key) {
            if !self.verifier.doubts(stage, key, &outcome) {
                return self.deliver(stage, tag, key, outcome, false);
            }
            cacheable = false;
        }
        self.waiting.insert(key, vec![(stage, tag)]);
        let (answers, abandoned) = (self.answers.0.clone(), self.abandoned.clone());
        self.pool.submit(
            self.build,
            urgency,
            Task { key, job, toolchain: self.toolchain, cacheable, answers, abandoned },
        );
    }

    fn load(&mut self, key: Digest) -> Option<Outcome> {
        match &mut self.sharing {
            Some(sharing) => sharing.load(self.store, key, self.cancel),
            None => Outcome::load(self.store, key),
        }
    }

    fn deliver(&mut self, stage: Stage, tag: u32, key: Digest, outcome: Outcome, missed: bool) {
        self.counters.count(stage, missed, outcome.microseconds);
        self.ready.push_back(Done { tag, stage, key, reply: outcome.reply, ran: self.ran.contains(&key) });
    }

    /// The next job to finish, in no fixed order. `None` once all have.
    pub fn next(&mut self) -> Result<Option<Done>, Stop> {
        loop {
            if self.cancel.is_cancelled() {
                return Err(Stop::Cancelled);
            }
            // Answers go first: whatever waits on one is the build's critical path, and hits can be seen to later.
            let answer = match self.answers.1.try_recv() {
                Ok(answer) => answer,
                Err(_) if !self.ready.is_empty() || self.waiting.is_empty() => return Ok(self.ready.pop_front()),
                Err(_) => match self.answers.1.recv_timeout(CANCEL_CHECK) {
                    Ok(answer) => answer,
                    Err(_) => continue,
                },
            };
            let outcome = answer.result.map_err(Stop::Failed)?;
            let ran = !self.verifier.confirms(self.store, answer.key, &outcome) && answer.ran;
            if ran {
                self.ran.insert(answer.key);
            }
            if let Some(&(stage, _)) = self.waiting.get(&answer.key).and_then(|tags| tags.first()) {
                self.timeline.add_job(answer.key, stage, answer.ended, Duration::from_micros(outcome.microseconds));
            }
            for (index, (stage, tag)) in self.waiting.remove(&answer.key).into_iter().flatten().enumerate() {
                self.deliver(stage, tag, answer.key, outcome.clone(), ran && index == 0);
                self.ready.rotate_right(1);
            }
        }
    }

    /// Runs one job while no other is under way.
    pub fn run(&mut self, stage: Stage, job: Job) -> Result<Done, Stop> {
        (self.report)(Progress { stage, done: 0, total: 0 });
        self.start(stage, 0, u64::MAX, job);
        self.next()?.ok_or_else(mismatched_reply)
    }
}

pub fn mismatched_reply() -> Stop {
    Stop::Failed(Failure::Crashed("a worker's reply does not fit its job".into()))
}

impl Drop for Runner<'_> {
    fn drop(&mut self) {
        self.abandoned.cancel();
    }
}
