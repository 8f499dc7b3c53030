//! Keeps the outputs of watched folders and programs current.
//!
//! File events are only hints about where to look: what is built follows from a scan and from contents. One thread
//! (`main_loop`) owns all the state, and [`Watcher`] is how others ask things of it.
//!
//! | decides, without files, threads or a clock | acts |
//! |---|---|
//! | `registry`, `watched`, `cycles`: which watches there are, and their files | `saved`: keeps them across restarts |
//! | `debounce`: when to scan | `kernel`, `scan`: get events, and look at files |
//! | `schedule`, `barrier`: what to build, and when a `wait` ends | `runs`, `refresh`: build one output |

mod barrier;
mod cycles;
mod debounce;
mod kernel;
mod key;
mod main_loop;
mod refresh;
mod registry;
mod report;
mod runs;
mod saved;
mod scan;
mod schedule;
mod validate;
mod watched;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crossbeam::channel::{Receiver, RecvTimeoutError, Sender, bounded, unbounded};
use optd_engine::{Cancel, Engine};

use self::main_loop::{Event, MainLoop, Snapshot};
use self::report::Report;
pub use self::saved::WatchFile;
pub use self::validate::validate;
use crate::activity::Activity;
use crate::protocol::{Waited, Watch};
use crate::{Error, Result, threads};

pub struct Watcher {
    events: Sender<Event>,
    snapshot: Snapshot,
}

fn gone() -> Error {
    Error("the daemon has stopped watching; run `optd stop`, then try again".into())
}

impl Watcher {
    /// Takes up the watches in `file` and the `configured` ones. Their first scan happens in the background.
    pub fn start(
        engine: Arc<Engine>,
        activity: Activity,
        file: WatchFile,
        configured: Vec<Watch>,
        workers: usize,
    ) -> Result<Self> {
        let (sender, events) = unbounded();
        let snapshot = Snapshot::default();
        let mut main_loop = MainLoop::new(engine, activity, file, sender.clone(), snapshot.clone())?;
        main_loop.configure(configured, workers)?;
        threads::spawn(move || main_loop.run(&events))?;
        Ok(Self { events: sender, snapshot })
    }

    fn post<T: Send + 'static>(&self, action: impl FnOnce(&mut MainLoop) -> T + Send + 'static) -> Result<Receiver<T>> {
        let (answer, answered) = bounded(1);
        self.events
            .send(Event::Call(Box::new(move |main_loop| _ = answer.send(action(main_loop)))))
            .map_err(|_| gone())?;
        Ok(answered)
    }

    fn call<T: Send + 'static>(&self, action: impl FnOnce(&mut MainLoop) -> T + Send + 'static) -> Result<T> {
        self.post(action)?.recv().map_err(|_| gone())
    }

    pub fn watch(&self, watch: Watch) -> Result<()> {
        self.call(|main_loop| main_loop.watch(watch))?
    }

    pub fn unwatch(&self, path: PathBuf, out: Option<PathBuf>) -> Result<()> {
        self.call(move |main_loop| main_loop.unwatch(&path, out.as_deref()))?
    }

    pub fn reconfigure(&self, watches: Vec<Watch>, workers: usize) -> Result<()> {
        self.call(move |main_loop| main_loop.configure(watches, workers))?
    }

    /// Builds one input or program again although it has not changed, or all of them.
    pub fn rebuild(&self, name: Option<String>) -> Result<()> {
        self.call(move |main_loop| main_loop.rebuild(name.as_deref()))
    }

    pub fn follow_toolchain(&self) {
        _ = self.post(MainLoop::follow_toolchain);
    }

    pub fn status(&self) -> Result<Report> {
        let mut answered = None;
        loop {
            if let Some(report) = self.snapshot.lock().clone() {
                return Ok(report);
            }
            let answered = match &answered {
                Some(answered) => answered,
                None => answered.insert(self.post(|main_loop| main_loop.status())?),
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
        self.call(move |main_loop| main_loop.wait(&paths, answer))??;
        loop {
            match answered.recv_timeout(Duration::from_millis(100)) {
                Ok(waited) => return Ok(waited),
                Err(RecvTimeoutError::Timeout) if !cancel.is_cancelled() => {}
                Err(_) => return Err(Error("the daemon was stopped before everything was built".into())),
            }
        }
    }

    pub fn stop(&self) {
        _ = self.call(MainLoop::stop);
    }
}
