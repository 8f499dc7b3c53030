//! Keeps the outputs of watched folders current.
//!
//! One thread owns all the state (`state`), and [`Watcher`] is how others ask things of it. File events are only
//! hints about where to look: what is built follows from a scan (`folder`) and from contents (`artifact`).

mod artifact;
mod cycles;
mod folder;
mod saved;
mod state;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::{Receiver, RecvTimeoutError, Sender, bounded, unbounded};
use optd_engine::{Cancel, Engine};

pub use self::folder::{check_spelling, validate};
pub use self::saved::WatchFile;
use self::state::{Event, Notice, Report, State};
use crate::activity::Activity;
use crate::config::Config;
use crate::protocol::{Waited, Watch};
use crate::{Error, Result, threads};

pub struct Watcher {
    events: Sender<Event>,
    notice: Notice,
}

fn gone() -> Error {
    Error("the daemon has stopped watching; run `optd stop`, then try again".into())
}

impl Watcher {
    /// Takes up the watches saved at `saved` and those in the config. Their first scan happens in the background.
    pub fn start(engine: Arc<Engine>, activity: Activity, saved: WatchFile, config: &Config) -> Result<Self> {
        let (sender, events) = unbounded();
        let state = State::new(engine, activity, sender.clone(), saved, config)?;
        let notice = state.notice.clone();
        threads::spawn(move || state.serve(&events))?;
        Ok(Self { events: sender, notice })
    }

    fn post<T: Send + 'static>(&self, action: impl FnOnce(&mut State) -> T + Send + 'static) -> Result<Receiver<T>> {
        let (answer, answered) = bounded(1);
        self.events.send(Event::Call(Box::new(move |state| _ = answer.send(action(state))))).map_err(|_| gone())?;
        Ok(answered)
    }

    fn call<T: Send + 'static>(&self, action: impl FnOnce(&mut State) -> T + Send + 'static) -> Result<T> {
        self.post(action)?.recv().map_err(|_| gone())
    }

    pub fn watch(&self, watch: Watch) -> Result<()> {
        self.call(|state| state.watch(watch))?
    }

    pub fn unwatch(&self, dir: PathBuf, out: Option<PathBuf>) -> Result<()> {
        self.call(move |state| state.unwatch(&dir, out.as_deref()))?
    }

    pub fn reconfigure(&self, config: &Config) -> Result<()> {
        let (watches, workers) = (config.watches.clone(), config.resources.workers);
        self.call(move |state| state.configure(watches, workers))?
    }

    /// Builds one input again although it has not changed, or all of them.
    pub fn rebuild(&self, input: Option<String>) -> Result<()> {
        self.call(move |state| state.rebuild(input.as_deref()))
    }

    pub fn follow_toolchain(&self) {
        _ = self.post(State::follow_toolchain);
    }

    pub fn status(&self) -> Result<Report> {
        let mut answered = None;
        loop {
            if let Some(report) = self.notice.lock().clone() {
                return Ok(report);
            }
            let answered = match &answered {
                Some(answered) => answered,
                None => answered.insert(self.post(|state| state.status())?),
            };
            match answered.recv_timeout(Duration::from_millis(5)) {
                Err(RecvTimeoutError::Timeout) => {}
                answer => return answer.map_err(|_| gone()),
            }
        }
    }

    /// Returns once everything that was written under `paths` before the call has been built or has failed.
    pub fn wait(&self, paths: Vec<PathBuf>, cancel: &Cancel) -> Result<Waited> {
        let (answer, answered) = bounded(1);
        self.call(move |state| state.wait(&paths, answer))??;
        loop {
            match answered.recv_timeout(Duration::from_millis(100)) {
                Ok(waited) => return Ok(waited),
                Err(RecvTimeoutError::Timeout) if !cancel.is_cancelled() => {}
                Err(_) => return Err(Error("the daemon was stopped before everything was built".into())),
            }
        }
    }

    pub fn stop(&self) {
        _ = self.call(State::stop);
    }
}
