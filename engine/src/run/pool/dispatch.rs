//! Sends batches to the farm, each on a thread of its own, and gives what does not come back to the local workers.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use optd_farm::{Fault, Mode, Settings};
use optd_jobs::Answer;

use super::{Pool, State};
use crate::run::farm::session::Session;
use crate::run::farm::standing::{FarmStatus, Link, Standing};
use crate::run::outcome::Outcome;
use crate::run::queue::{Finished, Shipment, Task};

/// Idle local workers take a batch back once it has been away for this many times its estimate.
const OVERDUE: f64 = 3.0;
/// After this many times, and the timeout, the farm is at fault.
const LATE: f64 = 5.0;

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

    pub fn farm_status(&self, zero: bool) -> Option<FarmStatus> {
        let mut state = self.state.lock();
        let farm = state.farm.as_mut()?;
        zero.then(|| farm.zero_counters());
        Some(farm.status())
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

        let outcomes = self.keep(&shipment.tasks, answers);
        let worked: u64 = outcomes.iter().flatten().map(|outcome| outcome.microseconds).sum();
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
        for (task, outcome) in shipment.tasks.into_iter().zip(outcomes) {
            let seconds = outcome.as_ref().map(|outcome| outcome.microseconds as f64 / 1e6);
            if let Some(farm) = state.farm_with(settings).filter(|_| !task.abandoned.is_cancelled()) {
                farm.count(task.size, seconds);
            }
            let Some(outcome) = outcome else {
                state.queue.put_back(task);
                continue;
            };
            ended = back.min(ended + Duration::from_micros(outcome.microseconds));
            let followers = state.queue.end(&task);
            let finished = Finished { key: task.key, result: Ok(outcome), ran: true, ended, farmed: None };
            task.finish(followers, finished, Some(state.batches));
        }
        self.stir(&mut state);
    }

    fn keep(&self, tasks: &[Task], answers: Vec<Option<Answer>>) -> Vec<Option<Outcome>> {
        let keep = |(task, answer): (&Task, Option<Answer>)| {
            let outcome =
                answer.map(|answer| Outcome { microseconds: answer.effort.all.min(u32::MAX.into()), answer })?;
            task.cacheable.then(|| outcome.save(&self.store, task.key));
            Some(outcome)
        };
        tasks.iter().zip(answers).map(keep).collect()
    }
}

fn spawn(work: impl FnOnce() + Send + 'static) -> std::io::Result<()> {
    std::thread::Builder::new().name("farm".into()).spawn(work).map(drop)
}
