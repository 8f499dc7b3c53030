//! The workers, and the queue that all builds share.
//!
//! Builds take turns, so that a small edit does not wait behind a cold build. Within a build the most urgent job
//! goes first. A job that two builds want at once runs once.

use std::collections::{BTreeMap, VecDeque};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use crossbeam::channel::Sender;
use optd_jobs::{Digest, Failure, Job};
use optd_store::Store;
use parking_lot::{Condvar, Mutex, MutexGuard};
use rustc_hash::FxHashMap;

use crate::Load;
use crate::outcome::Outcome;
use crate::toolchain::Toolchain;
use crate::worker::{Limits, Worker, persevere};

/// Set to abandon a build. Its queued jobs are dropped, and a running one is killed unless another build wants it.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.load(Relaxed)
    }
}

pub struct Task {
    pub key: Digest,
    pub job: Job,
    pub toolchain: Digest,
    pub cacheable: bool,
    /// Where the answer goes.
    pub answers: Sender<Answer>,
    /// Set once the build has ended, for whatever reason.
    pub abandoned: Cancel,
}

pub struct Answer {
    pub key: Digest,
    pub result: Result<Outcome, Failure>,
    /// Whether LLVM ran for this very task.
    pub ran: bool,
    pub ended: Instant,
}

pub struct Pool {
    store: Arc<Store>,
    program: PathBuf,
    state: Mutex<State>,
    work: Condvar,
    toolchain: Mutex<Option<Toolchain>>,
}

/// One build's tasks, by urgency and then by arrival.
type Queue = BTreeMap<(u64, i64), Task>;

struct State {
    queues: VecDeque<(u64, Queue)>,
    arrivals: i64,
    /// The jobs that are running, each with the later tasks that asked for the same.
    running: FxHashMap<Digest, Vec<Task>>,
    threads: usize,
    size: usize,
    /// Cores that clients are using for work of their own.
    lent: usize,
    limits: Limits,
}

impl State {
    fn take(&mut self) -> Option<Task> {
        // One job may always run, or a wide `make -j` would starve the builds that it waits for.
        if self.running.len() >= self.size.saturating_sub(self.lent).max(1) {
            return None;
        }
        loop {
            let (build, mut queue) = self.queues.pop_front()?;
            let Some((_, task)) = queue.pop_last().filter(|(_, task)| !task.abandoned.is_cancelled()) else { continue };
            if !queue.is_empty() {
                self.queues.push_back((build, queue));
            }
            match self.running.get_mut(&task.key) {
                Some(followers) => followers.push(task),
                None => {
                    self.running.insert(task.key, Vec::new());
                    return Some(task);
                }
            }
        }
    }
}

impl Pool {
    pub fn new(store: Arc<Store>, program: PathBuf, size: usize, limits: Limits) -> Arc<Self> {
        let (queues, running) = Default::default();
        let state = State { queues, arrivals: 0, running, threads: 0, size, lent: 0, limits };
        Arc::new(Self { store, program, state: Mutex::new(state), work: Condvar::new(), toolchain: Mutex::default() })
    }

    pub fn resize(&self, size: usize, limits: Limits) {
        let mut state = self.state.lock();
        (state.size, state.limits) = (size, limits);
        self.work.notify_all();
    }

    /// Ends the workers for good, and waits until they are gone or `patience` has run out.
    pub fn dismiss(&self, patience: Duration) {
        let mut state = self.state.lock();
        state.size = 0;
        self.work.notify_all();
        self.work.wait_while_for(&mut state, |state| state.threads > 0, patience);
    }

    pub fn lend_core<T>(&self, during: impl FnOnce() -> T) -> T {
        self.state.lock().lent += 1;
        let result = during();
        self.state.lock().lent -= 1;
        self.work.notify_all();
        result
    }

    pub fn load(&self) -> Load {
        let state = self.state.lock();
        let queued = state.queues.iter().map(|(_, queue)| queue.len()).sum();
        Load { workers: state.threads, max_workers: state.size, running: state.running.len(), queued }
    }

    /// Identifies what a worker that started now would run.
    pub fn toolchain(&self) -> Result<Digest, String> {
        let mut known = self.toolchain.lock();
        if let Some(toolchain) = known.as_ref().filter(|toolchain| toolchain.is_installed()) {
            return Ok(toolchain.digest);
        }
        let limits = self.state.lock().limits;
        let worker = persevere(&|| true, || Worker::start(&self.program, limits))?;
        Ok(self.adopt(&mut known, &worker))
    }

    fn adopt(&self, known: &mut Option<Toolchain>, worker: &Worker) -> Digest {
        let found = Toolchain::new(&self.program, &worker.greeting);
        if known.as_ref().is_some_and(|earlier| earlier.digest != found.digest) {
            let version = &worker.greeting.llvm_version;
            tracing::warn!(
                fault = "upgrade",
                "LLVM was replaced by a build of {version}; earlier results are not used"
            );
        }
        known.insert(found).digest
    }

    pub fn submit(self: &Arc<Self>, build: u64, urgency: u64, task: Task) {
        let mut state = self.state.lock();
        state.arrivals += 1;
        let rank = (urgency, -state.arrivals);
        match state.queues.iter_mut().find(|(owner, _)| *owner == build) {
            Some((_, queue)) => _ = queue.insert(rank, task),
            None => state.queues.push_back((build, BTreeMap::from([(rank, task)]))),
        }
        // While a core is lent, a thread that waits may be one that has to go on waiting.
        if (!self.work.notify_one() || state.lent > 0) && state.threads < state.size {
            state.threads += 1;
            let pool = self.clone();
            std::thread::spawn(move || pool.serve());
        }
    }

    /// Feeds one worker until there has been nothing to do for a while.
    fn serve(&self) {
        let mut worker = None;
        let mut state = self.state.lock();
        while state.threads <= state.size {
            let limits = state.limits;
            if let Some(task) = state.take() {
                MutexGuard::unlocked(&mut state, || self.answer(&mut worker, task, limits));
            } else if self.work.wait_for(&mut state, limits.idle).timed_out() && state.queues.is_empty() {
                break;
            }
        }
        // Ending the worker before this thread stops counting lets `dismiss` wait for it.
        drop(worker);
        state.threads -= 1;
        self.work.notify_all();
    }

    fn answer(&self, worker: &mut Option<Worker>, task: Task, limits: Limits) {
        // Another build may have finished the same job while this one waited.
        let stored = task.cacheable.then(|| Outcome::load(&self.store, task.key)).flatten();
        let ran = stored.is_none();
        let result = stored.map_or_else(|| self.run(worker, &task, limits), Ok);
        let ended = Instant::now();
        let mut state = self.state.lock();
        let mut followers = state.running.remove(&task.key).unwrap_or_default();
        if result.is_err() && task.abandoned.is_cancelled() {
            // They may have arrived just after the job was killed for want of takers.
            let alone = |follower| (u64::MAX, BTreeMap::from([((0, 0), follower)]));
            state.queues.extend(followers.drain(..).map(alone));
        }
        drop(state);
        for follower in followers {
            _ = follower.answers.send(Answer { key: task.key, result: result.clone(), ran: false, ended });
        }
        _ = task.answers.send(Answer { key: task.key, result, ran, ended });
    }

    fn run(&self, worker: &mut Option<Worker>, task: &Task, limits: Limits) -> Result<Outcome, Failure> {
        let wanted = || {
            let state = self.state.lock();
            let followers = state.running.get(&task.key).into_iter().flatten();
            followers.chain([task]).any(|task| !task.abandoned.is_cancelled())
        };
        let attempt = || {
            let fits = |worker: &Worker| Toolchain::digest_of(&worker.greeting) == task.toolchain;
            let mut current = match worker.take().filter(|worker| fits(worker) && worker.limits == limits) {
                Some(current) => current,
                None => Worker::start(&self.program, limits)?,
            };
            if !fits(&current) {
                // No stamp shows an upgrade that only points a link at another file.
                self.adopt(&mut self.toolchain.lock(), &current);
                return Ok(Err(Failure::Crashed("LLVM was replaced during the build; build again".into())));
            }
            let start = Instant::now();
            let reply = current.run(&task.job, &wanted)?;
            *worker = Some(current);
            Ok(reply.map(|reply| Outcome { reply, microseconds: start.elapsed().as_micros() as u64 }))
        };
        let outcome = persevere(&wanted, attempt).map_err(Failure::Crashed)??;
        if task.cacheable {
            outcome.save(&self.store, task.key);
        }
        Ok(outcome)
    }
}
