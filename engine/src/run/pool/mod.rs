//! The workers that all builds share, here and on the farm.

mod dispatch;

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use bincode::{Decode, Encode};
use optd_farm::Conditions;
use optd_jobs::{Digest, Failure};
use optd_store::Store;
use parking_lot::{Condvar, Mutex, MutexGuard};
use serde::Serialize;

use super::farm::standing::Standing;
use super::outcome::Outcome;
use super::queue::{Finished, Queue, Task};
use super::toolchain::Toolchain;
use super::worker::{Limits, RAISE_LIMITS, Worker, retry};

/// How long the pool makes do with the workers that it has, once the system has denied it another.
const SHORTAGE_PAUSE: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, Encode, Decode, Serialize)]
pub struct Load {
    pub workers: usize,
    pub max_workers: usize,
    pub running: usize,
    pub queued: usize,
}

pub struct Pool {
    store: Arc<Store>,
    program: PathBuf,
    state: Mutex<State>,
    work: Condvar,
    toolchain: Mutex<Option<Toolchain>>,
    /// Held while a worker is asked for the toolchain, so that one answers for all builds.
    probing: Mutex<()>,
}

/// A core that a client uses. Until this is dropped, one job fewer runs at a time.
pub struct Loan<'a>(&'a Pool);

impl Drop for Loan<'_> {
    fn drop(&mut self) {
        self.0.state.lock().lent -= 1;
        self.0.work.notify_all();
    }
}

struct State {
    queue: Queue,
    /// How many local workers have a job.
    busy: usize,
    threads: usize,
    size: usize,
    /// Cores that clients are using for work of their own.
    lent: usize,
    last_shortage: Option<Instant>,
    limits: Limits,
    farm: Option<Standing>,
    /// How many there have been.
    batches: u64,
    /// Whether idle workers are about to get the jobs of an overdue batch.
    is_recalling: bool,
}

impl State {
    fn may_grow(&self) -> bool {
        let is_pausing = self.threads > 0 && self.last_shortage.is_some_and(|time| time.elapsed() < SHORTAGE_PAUSE);
        self.threads < self.size && !is_pausing
    }

    fn note_shortage(&mut self, cause: &str) {
        tracing::warn!(fault = "worker", "{cause}");
        self.last_shortage = Some(Instant::now());
    }

    /// One job may always run, or a wide `make -j` would starve the builds that it waits for.
    fn local_workers(&self) -> usize {
        self.size.saturating_sub(self.lent).max(1)
    }

    fn conditions(&self) -> Option<Conditions> {
        self.farm.as_ref()?.conditions(self.local_workers())
    }

    fn take(&mut self) -> Option<Task> {
        (self.busy < self.local_workers()).then_some(())?;
        self.queue.take_local(self.conditions().as_ref()).inspect(|_| self.busy += 1)
    }
}

impl Pool {
    pub fn new(store: Arc<Store>, program: PathBuf, size: usize, limits: Limits) -> Arc<Self> {
        let (queue, busy, threads, lent, last_shortage, farm, batches, is_recalling, toolchain, probing) =
            Default::default();
        let state = State { queue, busy, threads, size, lent, last_shortage, limits, farm, batches, is_recalling };
        Arc::new(Self { store, program, state: Mutex::new(state), work: Condvar::new(), toolchain, probing })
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

    pub fn lend_core(&self) -> Loan<'_> {
        self.state.lock().lent += 1;
        Loan(self)
    }

    pub fn load(&self) -> Load {
        let state = self.state.lock();
        Load { workers: state.threads, max_workers: state.size, running: state.busy, queued: state.queue.waiting() }
    }

    pub fn has_farm(&self) -> bool {
        self.state.lock().farm.is_some()
    }

    /// `None` unless a farm can be used now.
    pub fn farm(&self) -> Option<Conditions> {
        self.state.lock().conditions()
    }

    /// Identifies what a worker that started now would run, unless it takes a worker to find out.
    pub fn known_toolchain(&self) -> Option<Digest> {
        self.toolchain.lock().as_ref().filter(|toolchain| toolchain.is_installed()).map(|toolchain| toolchain.digest)
    }

    pub fn toolchain(&self) -> Result<Digest, String> {
        let _probing = self.probing.lock();
        if let Some(digest) = self.known_toolchain() {
            return Ok(digest);
        }
        let limits = self.state.lock().limits;
        let worker = retry(&|| true, || Worker::start(&self.program, limits))?;
        Ok(self.adopt(&worker))
    }

    fn adopt(&self, worker: &Worker) -> Digest {
        let mut known = self.toolchain.lock();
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

    pub fn submit(self: &Arc<Self>, task: Task) {
        let mut state = self.state.lock();
        state.queue.push(task);
        self.dispatch(&mut state);
        // While a core is lent, a thread that waits may be one that has to go on waiting.
        if (!self.work.notify_one() || state.lent > 0) && state.may_grow() {
            self.grow(&mut state);
        }
    }

    fn grow(self: &Arc<Self>, state: &mut State) {
        let pool = self.clone();
        let Err(error) = std::thread::Builder::new().spawn(move || pool.serve()) else {
            state.threads += 1;
            return;
        };
        let cause = format!("cannot start a thread for a worker: {error}; {RAISE_LIMITS}");
        state.note_shortage(&cause);
        if state.threads == 0 {
            // Nobody else would ever answer them.
            for task in state.queue.drain() {
                let result = Err(Failure::Crashed(cause.clone()));
                _ = task.results.send(Finished::here(task.key, result, false));
            }
        }
    }

    /// Feeds one worker until there has been nothing to do for a while.
    fn serve(self: &Arc<Self>) {
        let mut worker = None;
        let mut state = self.state.lock();
        while state.threads <= state.size {
            let limits = state.limits;
            // The farm's pause may be over, and nobody else is told.
            self.dispatch(&mut state);
            if let Some(task) = state.take() {
                if worker.is_none() && state.threads > 1 {
                    match MutexGuard::unlocked(&mut state, || Worker::start(&self.program, limits)) {
                        // The workers that there are can do the job.
                        Err(loss) if loss.is_shortage && state.threads > 1 => {
                            state.note_shortage(&loss.cause);
                            state.busy -= 1;
                            state.queue.put_back(task);
                            break;
                        }
                        Err(loss) => tracing::warn!(fault = "worker", "{}", loss.cause),
                        Ok(started) => worker = Some(started),
                    }
                }
                MutexGuard::unlocked(&mut state, || self.answer(&mut worker, task, limits));
            } else if self.work.wait_for(&mut state, limits.idle).timed_out() && state.queue.waiting() == 0 {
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
        // Builds wait for this answer, so there must be one whatever happens.
        let bug = |_| Err(Failure::Crashed("the daemon hit a bug; see its log".into()));
        let run = || catch_unwind(AssertUnwindSafe(|| self.run(worker, &task, limits))).unwrap_or_else(bug);
        let finished = Finished::here(task.key, stored.map_or_else(run, Ok), ran);
        let mut state = self.state.lock();
        state.busy -= 1;
        if let (Some(farm), Ok(outcome), true) = (&mut state.farm, &finished.result, ran) {
            farm.count_local(task.size, outcome.answer.effort.all as f64 / 1e6);
        }
        if finished.result.is_err() && task.abandoned.is_cancelled() {
            // Followers may have arrived just after the job was killed for want of takers.
            return state.queue.put_back(task);
        }
        let followers = state.queue.end(&task);
        drop(state);
        task.finish(followers, finished);
    }

    fn run(&self, worker: &mut Option<Worker>, task: &Task, limits: Limits) -> Result<Outcome, Failure> {
        let wanted = || self.state.lock().queue.is_wanted(task);
        let attempt = || {
            let fits = |worker: &Worker| Toolchain::digest_of(&worker.greeting) == task.toolchain;
            let mut current = match worker.take().filter(|worker| fits(worker) && worker.limits == limits) {
                Some(current) => current,
                None => Worker::start(&self.program, limits)?,
            };
            if !fits(&current) {
                // No stamp shows a library that has appeared earlier in the loader's path.
                self.adopt(&current);
                return Ok(Err(Failure::Crashed("LLVM was replaced during the build; build again".into())));
            }
            let start = Instant::now();
            let answer = current.run(&task.job, &wanted)?;
            *worker = Some(current);
            Ok(answer.map(|answer| Outcome { answer, microseconds: start.elapsed().as_micros() as u64 }))
        };
        let outcome = retry(&wanted, attempt).map_err(Failure::Crashed)??;
        if task.cacheable {
            outcome.save(&self.store, task.key);
        }
        Ok(outcome)
    }
}
