//! Sends batches to the farm, each on a thread of its own, and gives what does not come back to the local workers.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use optd_farm::{Fault, Mode, Settings};
use optd_jobs::{Answer, Digest, Foreseen};

use super::{Pool, State};
use crate::run::farm::session::Session;
use crate::run::farm::standing::{Link, Standing};
use crate::run::outcome::Outcome;
use crate::run::queue::{Finished, Shipment, Task};

/// Idle local workers take a batch back once it has been away for this many times its estimate.
const OVERDUE: f64 = 3.0;
/// After this many times, and the timeout, the farm is at fault.
const LATE: f64 = 5.0;

/// A task's outcome, and for a region those of the jobs in it, by their keys.
type Kept = (Outcome, Option<Vec<(Digest, Outcome)>>);

/// Why a batch is given up.
#[derive(Clone, Copy, PartialEq)]
enum Recall {
    Cancelled,
    Overdue,
    Late,
}

/// Tasks wait for what these threads do, so each must get to its end.
fn surviving<T>(work: impl FnOnce() -> Result<T, Fault>) -> Result<T, Fault> {
    let bug = |_| Err(Fault::Failed("the daemon hit a bug; see its log".into()));
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(bug)
}

impl State {
    /// `None` if the config has been changed since those settings were read.
    fn farm_with(&mut self, settings: &Arc<Settings>) -> Option<&mut Standing> {
        self.farm.as_mut().filter(|farm| Arc::ptr_eq(&farm.settings, settings))
    }

    fn recall(&mut self, settings: &Arc<Settings>, shipment: &Shipment, begun: Instant) -> Option<Recall> {
        let is_wanted = shipment.tasks.iter().any(|task| self.queue.is_wanted(task));
        let is_idle = self.busy < self.local_workers() && self.queue.waiting() == 0 && !self.is_recalling;
        let Some(farm) = self.farm_with(settings).filter(|_| is_wanted) else { return Some(Recall::Cancelled) };
        let expected = Duration::from_secs_f64(farm.round_trip() + shipment.estimate);
        // While others come back, it is only waiting for its turn.
        if farm.last_return.map_or(begun, |last| last.max(begun)).elapsed() > expected.mul_f64(LATE) + settings.timeout
        {
            return Some(Recall::Late);
        }
        let is_due = settings.mode == Mode::Hybrid && is_idle && begun.elapsed() > expected.mul_f64(OVERDUE);
        self.is_recalling |= is_due;
        is_due.then_some(Recall::Overdue)
    }
}

impl Pool {
    /// With the same settings as before, it only ends a pause.
    pub fn set_farm(self: &Arc<Self>, settings: Option<&Settings>) {
        let mut state = self.state.lock();
        match state.farm.as_mut().filter(|farm| Some(&*farm.settings) == settings) {
            Some(farm) => farm.resume(),
            None => state.farm = settings.cloned().map(Standing::new),
        }
        self.stir(&mut state);
    }

    pub fn with_farm<T>(&self, action: impl FnOnce(&mut Standing) -> T) -> Option<T> {
        self.state.lock().farm.as_mut().map(action)
    }

    /// The build has submitted all that it can for now.
    pub fn note_wait(self: &Arc<Self>, build: u64) {
        let mut state = self.state.lock();
        if state.queue.note_wait(build) && state.farm.is_some() {
            self.stir(&mut state);
        }
    }

    /// After anything that may have let a waiting job go.
    fn stir(self: &Arc<Self>, state: &mut State) {
        self.dispatch(state);
        if state.queue.waiting() > 0 {
            self.work.notify_all();
            (0..state.size).for_each(|_| _ = state.may_grow().then(|| self.grow(state)));
        }
    }

    /// Nothing is contacted until a build has a batch.
    pub(super) fn dispatch(self: &Arc<Self>, state: &mut State) {
        while let Some(conditions) = state.conditions()
            && let Some(farm) = state.farm.as_mut().filter(|farm| farm.away < conditions.slots)
            && state.queue.has_batch(&conditions)
        {
            let (pool, settings) = (self.clone(), farm.settings.clone());
            let toolchain = self.toolchain.lock().as_ref().map(|toolchain| toolchain.digest);
            let spawned = match &farm.link {
                Link::Opening => return,
                Link::Open(session) if Some(session.toolchain) == toolchain => {
                    let session = session.clone();
                    // The tasks are handed over only once there is a thread to take them.
                    let (sender, shipment) = std::sync::mpsc::channel();
                    let spawned = spawn(move || _ = shipment.recv().map(|it| pool.ship(&settings, &session, it)));
                    if let Some(shipment) = spawned.as_ref().ok().and_then(|()| state.queue.take_batch(&conditions)) {
                        farm.away += 1;
                        _ = sender.send(shipment);
                    }
                    spawned
                }
                Link::Open(_) | Link::Closed => {
                    farm.link = Link::Opening;
                    spawn(move || pool.open_session(&settings))
                }
            };
            if let Err(error) = spawned {
                farm.note_fault(&format!("cannot start a thread: {error}"));
            }
        }
    }

    fn open_session(self: &Arc<Self>, settings: &Arc<Settings>) {
        let traffic = self.state.lock().farm_with(settings).map(|farm| farm.traffic.clone());
        let toolchain = self.toolchain.lock().clone();
        let opened = surviving(|| {
            let (traffic, toolchain) = traffic.zip(toolchain).ok_or(Fault::Unwanted)?;
            Session::open(settings, traffic, &toolchain)
        });
        let mut state = self.state.lock();
        match (state.farm_with(settings), opened) {
            (Some(farm), Ok(session)) => farm.link = Link::Open(session.into()),
            (Some(farm), Err(fault)) => farm.note_fault(&fault.to_string()),
            (None, _) => {}
        }
        self.stir(&mut state);
    }

    fn ship(self: &Arc<Self>, settings: &Arc<Settings>, session: &Session, shipment: Shipment) {
        let (begun, recall, limit) = (Instant::now(), Cell::new(None), self.state.lock().limits.time);
        let is_wanted = || {
            recall.set(self.state.lock().recall(settings, &shipment, begun));
            recall.get().is_none()
        };
        let jobs: Vec<_> = shipment.tasks.iter().map(|task| &task.job).collect();
        let fits = |task: &Task| task.toolchain == session.toolchain;
        let is_sent = !jobs.is_empty() && shipment.tasks.iter().all(fits);
        let answers = if is_sent { surviving(|| session.run(&jobs, limit, &is_wanted)) } else { Err(Fault::Unwanted) };
        let (back, away) = (Instant::now(), begun.elapsed().as_secs_f64());
        let (answers, fault) = answers.map_or_else(|fault| (vec![None; jobs.len()], Some(fault)), |all| (all, None));

        let outcomes: Vec<_> = shipment.tasks.iter().zip(answers).map(|(task, it)| self.keep(task, it?)).collect();
        let worked: u64 = outcomes.iter().flatten().map(|(outcome, _)| outcome.microseconds).sum();
        let mut state = self.state.lock();
        state.is_recalling &= recall.get() != Some(Recall::Overdue);
        state.queue.note_return(shipment.build);
        if let Some(farm) = state.farm_with(settings) {
            farm.away -= 1;
            match (fault, recall.get()) {
                (None, _) => {
                    farm.note_batch();
                    farm.note_round_trip(away - worked as f64 / 1e6);
                }
                (Some(Fault::Failed(cause)), _) => farm.note_fault(&cause),
                (_, Some(Recall::Late)) => farm.note_fault(&format!(
                    "a batch was not back after {away:.0} s; if the farm is only busy, raise executor_timeout"
                )),
                (_, Some(Recall::Overdue)) => farm.note_round_trip(away - shipment.estimate),
                (_, Some(Recall::Cancelled) | None) => {}
            }
        }
        // For a trace, the jobs are taken to have run one after another, up to when they came back.
        let mut ended = back.checked_sub(Duration::from_micros(worked)).map_or(begun, |start| start.max(begun));
        state.batches += 1;
        let batch = Some(state.batches);
        let mut finished = |key, outcome: Outcome| {
            ended = back.min(ended + Duration::from_micros(outcome.microseconds));
            Finished { key, result: Ok(outcome), ran: true, ended, batch, task: None }
        };
        for (task, outcomes) in shipment.tasks.into_iter().zip(outcomes) {
            if let Some(farm) = state.farm_with(settings).filter(|_| !task.abandoned.is_cancelled()) {
                match &outcomes {
                    Some((outcome, Some(foreseen))) => farm.count(task.size, outcome, foreseen.iter().map(|it| &it.1)),
                    Some((outcome, None)) => farm.count(task.size, outcome, [outcome]),
                    None => farm.count_taken_back(),
                }
            }
            let Some((outcome, foreseen)) = outcomes else {
                state.queue.put_back(task);
                continue;
            };
            let microseconds = if foreseen.is_some() { 0 } else { outcome.microseconds };
            for (key, outcome) in foreseen.into_iter().flatten() {
                _ = task.results.send(finished(key, outcome));
            }
            let (followers, finished) =
                (state.queue.end(&task), finished(task.key, Outcome { microseconds, ..outcome }));
            task.finish(followers, finished);
        }
        self.stir(&mut state);
    }

    /// Stores a task's outcome, or for a region those that it has brought.
    fn keep(&self, task: &Task, answer: Answer) -> Option<Kept> {
        let outcome = |answer: Answer| Outcome { microseconds: answer.effort.all.min(u32::MAX.into()), answer };
        let foreseen: Option<Foreseen> = task.is_region().then(|| answer.open()).transpose().ok()?;
        let foreseen: Option<Vec<_>> =
            foreseen.map(|all| all.into_iter().map(|(key, it)| (key, outcome(it))).collect());
        foreseen.iter().flatten().for_each(|(key, outcome)| outcome.save(&self.store, *key));
        let outcome = outcome(answer);
        task.cacheable.then(|| outcome.save(&self.store, task.key));
        Some((outcome, foreseen))
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().name("farm".into()).spawn(work).map(drop)
}
