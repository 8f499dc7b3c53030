//! The watcher's thread. It owns the parts that decide, feeds them events, and does what they say.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use crossbeam::channel::{Receiver, Sender};
use optd_engine::Engine;
use parking_lot::Mutex;

use super::debounce::{Cause, Debounce};
use super::kernel::{Hint, Kernel};
use super::key::{Scope, Source, WatchKey};
use super::refresh::Refresh;
use super::registry::{Changes, Registry};
use super::report::{Report, report};
use super::runs::Runs;
use super::saved::WatchFile;
use super::schedule::{Effect, Outcome, Schedule, Sighting};
use super::{scan, validate};
use crate::activity::Activity;
use crate::protocol::{Failed, Waited, Watch};
use crate::text::PathText;
use crate::{Error, Result, files};

/// More than can be scanned in a few milliseconds.
const MANY_FILES: usize = 200;
/// So that a flood of events does not keep builds from starting.
const MAX_EVENTS_AT_ONCE: usize = 4096;

/// All that can wake the thread.
pub enum Event {
    Files(Hint),
    Refreshed(Box<Refresh>, Outcome),
    Call(Box<dyn FnOnce(&mut MainLoop) + Send>),
}

/// The report from when the thread began something long, until that has ended. `optd status` must not wait for it.
pub type Snapshot = Arc<Mutex<Option<Report>>>;

struct Waiter {
    answer: Sender<Waited>,
    /// What its scans could not look at.
    problems: Vec<Failed>,
}

pub struct MainLoop {
    registry: Registry,
    scans: Debounce<Scope>,
    schedule: Schedule<Waiter>,
    kernel: Kernel,
    runs: Runs,
    file: WatchFile,
    engine: Arc<Engine>,
    events: Sender<Event>,
    snapshot: Snapshot,
    started: Instant,
    is_stopped: bool,
}

impl MainLoop {
    pub fn new(
        engine: Arc<Engine>,
        activity: Activity,
        file: WatchFile,
        events: Sender<Event>,
        snapshot: Snapshot,
    ) -> Result<Self> {
        let (saved, hints) = (file.load()?, events.clone());
        let mut this = Self {
            registry: Registry::default(),
            scans: Debounce::new(),
            schedule: Schedule::new(),
            kernel: Kernel::new(move |hint| _ = hints.send(Event::Files(hint))),
            runs: Runs::new(engine.clone(), activity),
            file,
            engine,
            events,
            snapshot,
            started: Instant::now(),
            is_stopped: false,
        };
        let restored = this.registry.restore(saved);
        this.apply(restored);
        this.file.is_outdated = false;
        Ok(this)
    }

    pub fn run(mut self, events: &Receiver<Event>) {
        loop {
            let first = match self.scans.next_due() {
                Some(due) => events.recv_deadline(self.started + due).ok(),
                None => events.recv().ok(),
            };
            for event in first.into_iter().chain(events.try_iter().take(MAX_EVENTS_AT_ONCE)) {
                match event {
                    Event::Files(hint) => self.take_hint(hint),
                    Event::Refreshed(refresh, outcome) => self.refreshed(*refresh, outcome),
                    Event::Call(action) => action(&mut self),
                }
                if self.is_stopped {
                    return;
                }
                self.carry_out_effects();
            }
            self.scan_what_is_due();
            self.carry_out_effects();
            self.start_builds();
            if self.file.is_due(self.schedule.is_building()) {
                self.at_length(Self::save_or_warn);
            }
            for (Waiter { answer, mut problems }, waited) in self.schedule.take_answers() {
                problems.extend(waited.failures);
                _ = answer.send(Waited { failures: problems, ..waited });
            }
        }
    }

    pub fn stop(&mut self) {
        self.is_stopped = true;
        self.runs.cancel_all();
        if self.file.is_outdated {
            self.save_or_warn();
        }
    }

    fn save_or_warn(&mut self) {
        if let Err(error) = self.file.save(&self.registry) {
            tracing::warn!("{error}");
        }
    }

    pub fn status(&self) -> Report {
        report(&self.registry, &self.schedule, &self.scans)
    }

    fn at_length<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        *self.snapshot.lock() = Some(self.status());
        let result = work(self);
        *self.snapshot.lock() = None;
        result
    }

    pub fn watch(&mut self, watch: Watch) -> Result<()> {
        validate::validate(&watch)?;
        let known = self.registry.get(&WatchKey::of(&watch));
        if known.is_none_or(|known| known.key.is_program() && known.watch.sources != watch.sources) {
            validate::check_presence(&watch)?;
        }
        let changes = self.registry.command(watch)?;
        self.apply(changes);
        self.file.save(&self.registry)
    }

    pub fn unwatch(&mut self, path: &Path, out: Option<&Path>) -> Result<()> {
        let changes = self.registry.end(path, out)?;
        self.apply(changes);
        self.file.save(&self.registry)
    }

    pub fn configure(&mut self, watches: Vec<Watch>, workers: usize) -> Result<()> {
        self.schedule.set_workers(workers);
        self.registry.configure(watches).map(|changes| self.apply(changes))
    }

    /// A watch that ends leaves its outputs where they are.
    fn apply(&mut self, Changes { ended, to_scan }: Changes) {
        self.file.is_outdated |= !ended.is_empty() || !to_scan.is_empty();
        for watched in ended {
            for (output, source) in watched.outputs() {
                self.schedule.lost(&output, &source);
            }
            self.kernel.replace(&watched.key, |_| {});
        }
        for key in &to_scan {
            self.scans.request(Scope::whole(key), Cause::NewWatch, self.started.elapsed());
        }
    }

    /// `name` is that of a build: a folder's input or a program's output. Without one, everything is built again.
    pub fn rebuild(&mut self, name: Option<&str>) {
        let is_meant = |output: &Path, source: &Source| {
            name.is_none_or(|name| name == if source.watch.is_program() { output } else { &source.input }.spelled())
        };
        let meant = self.schedule.standings().filter(|(output, source, _)| is_meant(output, source));
        for output in meant.map(|(output, ..)| output.to_owned()).collect::<Vec<_>>() {
            self.schedule.rebuild(&output);
        }
    }

    pub fn follow_toolchain(&mut self) {
        self.schedule.follow_toolchain(self.engine.known_toolchain());
    }

    /// Scans for itself, and answers once every output that the scan found stale has been seen to.
    pub fn wait(&mut self, paths: &[PathBuf], answer: Sender<Waited>) -> Result<()> {
        let unwatched =
            |path: &PathBuf| Error(format!("nothing watches {}; run `optd watch` on its folder first", path.shown()));
        if let Some(path) = paths.iter().find(|path| !self.registry.iter().any(|watched| watched.concerns(path))) {
            return Err(unwatched(path));
        }
        let meant = self.registry.iter().filter(|it| paths.is_empty() || paths.iter().any(|path| it.concerns(path)));
        let meant: Vec<WatchKey> = meant.map(|watched| watched.key.clone()).collect();
        self.at_length(|this| {
            let mut problems = Vec::new();
            for key in &meant {
                this.scan(&Scope::whole(key), true);
                let error = this.registry.get(key).and_then(|watched| watched.unreadable.clone());
                let [input, output] = [key.dir.as_ref().unwrap_or(&key.out), &key.out].map(|path| path.spelled());
                problems.extend(error.map(|error| Failed { input, output, error }));
            }

            let covers = |path: &Path, output: &Path, source: &Source| match this.registry.get(&source.watch) {
                Some(program) if program.key.is_program() => program.concerns(path),
                _ => output.starts_with(path) || source.input.starts_with(path),
            };
            let is_covered = |path| this.schedule.standings().any(|(output, source, _)| covers(path, output, source));
            if let Some(path) = paths.iter().find(|path| path.is_file() && !is_covered(path)) {
                return Err(unwatched(path));
            }
            this.schedule.wait(Waiter { answer, problems }, |output, source| {
                paths.is_empty() || paths.iter().any(|path| covers(path, output, source))
            });
            Ok(())
        })
    }

    fn take_hint(&mut self, hint: Hint) {
        let now = self.started.elapsed();
        match hint {
            Ok((cause, paths)) => {
                for scope in paths.iter().flat_map(|path| self.registry.iter().filter_map(|it| it.scope_of(path))) {
                    self.scans.request(scope, cause, now);
                }
            }
            Err(cause) => {
                tracing::warn!(fault = "watcher", "file events were lost, so the folders are scanned: {cause}");
                for watched in self.registry.iter() {
                    self.scans.request(Scope::whole(&watched.key), Cause::EventsLost, now);
                }
            }
        }
    }

    fn scan_what_is_due(&mut self) {
        let due = self.scans.take_due(self.started.elapsed());
        let scan_all = |this: &mut Self| {
            for scope in &due {
                this.scan(scope, false);
            }
        };
        let is_long = due.len() > MANY_FILES || due.iter().any(|scope| scope.part.is_none());
        if is_long { self.at_length(scan_all) } else { scan_all(self) }
    }

    fn scan(&mut self, scope: &Scope, retries: bool) {
        let Some(watched) = self.registry.get_mut(&scope.watch) else { return };
        let found = scan::scan(watched, scope.part.as_deref(), &mut self.kernel);
        let (inputs, lost) = watched.update(scope.part.as_deref(), found);
        if watched.unobserved.is_some() || watched.unreadable.is_some() {
            self.scans.request(Scope::whole(&scope.watch), Cause::Poll, self.started.elapsed());
        }
        for (input, was_built) in lost {
            let (output, source) = watched.output_of(&input);
            self.schedule.lost(&output, &source);
            self.file.is_outdated |= was_built;
            // An input that is merely ignored now keeps its output.
            if was_built && files::is_gone(&input) {
                _ = fs::remove_file(&output);
            }
        }
        let toolchain = self.engine.known_toolchain();
        for input in inputs {
            let (output, source) = watched.output_of(&input);
            let (stamps, _) = scan::stamps(&scan::files_of(watched, &input), &output);
            self.schedule.saw(&output, source, Sighting { stamps, toolchain }, retries);
        }
    }

    fn start_builds(&mut self) {
        while let Some(start) = self.schedule.next_start() {
            let (output, scope, events) = (start.output.clone(), Scope::of(&start.source), self.events.clone());
            let Some(watched) = self.registry.get(&scope.watch) else {
                self.schedule.finished(&output, Outcome::Cancelled, false);
                continue;
            };
            let refresh = Refresh::new(watched, start);
            let subject = refresh.subject();
            let report = move |refresh, outcome| _ = events.send(Event::Refreshed(Box::new(refresh), outcome));
            if let Err(error) = self.runs.start(refresh, report) {
                self.schedule.not_started(&output, format!("{subject}: {error}"));
                // The end of a build frees a thread.
                if self.schedule.is_building() {
                    return;
                }
                self.scans.request(scope, Cause::Poll, self.started.elapsed());
            }
        }
    }

    fn refreshed(&mut self, refresh: Refresh, outcome: Outcome) {
        let (output, source) = (&refresh.start.output, &refresh.start.source);
        self.runs.ended(output);
        // A program that lacks an input has failed, and keeps its output.
        self.schedule.finished(output, outcome, !source.watch.is_program() && files::is_gone(&source.input));
        if self.registry.get_mut(&source.watch).is_some_and(|watched| watched.set_files(refresh.files)) {
            self.scans.request(Scope::whole(&source.watch), Cause::NewWatch, self.started.elapsed());
        }
    }

    fn carry_out_effects(&mut self) {
        while let Some(effect) = self.schedule.next_effect() {
            match effect {
                Effect::Cancel(output) => self.runs.cancel(&output),
                Effect::Delete(output) => _ = fs::remove_file(output),
                Effect::Scan(source) => self.scan(&Scope::of(&source), false),
                Effect::Wrote(Source { input, watch }) => {
                    if let Some(folder) = self.registry.get_mut(&watch).filter(|_| !watch.is_program()) {
                        self.file.is_outdated |= folder.built.insert(input);
                    }
                }
                Effect::Log(message) => tracing::warn!("{message}"),
            }
        }
    }
}
