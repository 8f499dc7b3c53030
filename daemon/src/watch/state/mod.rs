//! The watcher's thread: turns file events, scans and finished builds into the next builds.

mod barrier;
mod report;
mod runs;

use std::collections::{BTreeMap, BTreeSet, HashMap, VecDeque};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, RecvTimeoutError, Sender};
use notify::event::{EventKind, ModifyKind};
use notify::{EventKindMask, RecommendedWatcher, Watcher as _};
use optd_engine::{Engine, Stamp};

use self::barrier::Waiter;
pub use self::report::{Notice, Report};
use self::runs::Run;
use super::artifact::{Current, Refreshed};
use super::cycles;
use super::folder::{self, Folder, under};
use super::saved::{self, Saved, WatchFile};
use crate::activity::Activity;
use crate::config::Config;
use crate::protocol::Watch;
use crate::text::PathText;
use crate::{Error, Result, files, text};

/// After a write has ended. Long enough for a tool that deletes a file and writes it anew.
const SETTLE: Duration = Duration::from_millis(25);
/// After a write that may go on, and after an overflow of events.
const SETTLE_LONG: Duration = Duration::from_millis(500);
/// More than can be scanned in a few milliseconds.
const MANY_FILES: usize = 200;
/// While builds are under way.
const SAVE_INTERVAL: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_secs(2);

/// All that can wake the thread.
pub enum Event {
    Files(notify::Result<notify::Event>),
    Refreshed(PathBuf, Refreshed),
    Call(Box<dyn FnOnce(&mut State) + Send>),
}

/// A watch is its folder and its output folder.
type WatchKey = (PathBuf, PathBuf);

/// One output.
#[derive(Default)]
struct Artifact {
    /// More than one is an error.
    sources: BTreeSet<(PathBuf, WatchKey)>,
    current: Option<Current>,
    /// With the input as it was then, so that only a change or a `wait` tries again.
    failure: Option<(String, Option<Stamp>)>,
    warnings: Vec<String>,
    /// It must be looked at again, after the run that may be under way.
    stale: bool,
    run: Option<Run>,
}

pub struct State {
    engine: Arc<Engine>,
    activity: Activity,
    events: Sender<Event>,
    saved: WatchFile,
    unsaved: bool,
    last_save: Instant,
    kernel: Option<RecommendedWatcher>,
    folders: BTreeMap<WatchKey, Folder>,
    artifacts: BTreeMap<PathBuf, Artifact>,
    /// Paths to scan, and when.
    touched: HashMap<PathBuf, Instant>,
    queue: VecDeque<PathBuf>,
    running: usize,
    max_running: usize,
    waits: u64,
    waiters: Vec<Waiter>,
    stopped: bool,
    pub notice: Notice,
}

fn key(watch: &Watch) -> WatchKey {
    (watch.dir.clone(), watch.out.clone())
}

fn listen_to_kernel(events: &Sender<Event>) -> Option<RecommendedWatcher> {
    let events = events.clone();
    // The default mask has opens, so that reading an input would report it again.
    let kinds = notify::Config::default().with_event_kinds(EventKindMask::CORE | EventKindMask::ACCESS_CLOSE);
    RecommendedWatcher::new(move |event| _ = events.send(Event::Files(event)), kinds).ok()
}

impl State {
    pub fn new(
        engine: Arc<Engine>,
        activity: Activity,
        events: Sender<Event>,
        saved: WatchFile,
        config: &Config,
    ) -> Result<Self> {
        let kernel = listen_to_kernel(&events);
        let restored = saved::load(&saved)?;
        let (folders, artifacts, touched, queue, running, max_running, waits, waiters, unsaved, stopped) =
            Default::default();
        let mut state = Self {
            engine,
            activity,
            events,
            saved,
            unsaved,
            last_save: Instant::now(),
            kernel,
            folders,
            artifacts,
            touched,
            queue,
            running,
            max_running,
            waits,
            waiters,
            stopped,
            notice: Notice::default(),
        };
        for Saved { watch, commanded, built } in restored {
            let built = built.iter().map(|input| watch.dir.join(text::to_path(input))).collect();
            state.touched.insert(watch.dir.clone(), Instant::now());
            state.folders.insert(key(&watch), Folder::new(watch, commanded, built)?);
        }
        state.configure(config.watches.clone(), config.resources.workers)?;
        Ok(state)
    }

    pub fn serve(mut self, events: &Receiver<Event>) {
        while !self.stopped {
            let first = match self.touched.values().min() {
                Some(&due) => events.recv_deadline(due),
                None => events.recv().map_err(|_| RecvTimeoutError::Disconnected),
            };
            for event in first.into_iter().chain(events.try_iter().take(4096)) {
                match event {
                    Event::Files(event) => self.hint(event),
                    Event::Refreshed(output, outcome) => self.refreshed(&output, outcome),
                    Event::Call(action) => action(&mut self),
                }
            }
            let now = Instant::now();
            let due: Vec<PathBuf> = self.touched.extract_if(|_, due| *due <= now).map(|(path, _)| path).collect();
            let scan = |state: &mut Self| due.iter().for_each(|path| state.scan_everywhere(path));
            let is_long =
                due.len() > MANY_FILES || due.iter().any(|path| self.folders.keys().any(|key| key.0.starts_with(path)));
            if is_long {
                self.at_length(scan)
            } else {
                scan(&mut self)
            }
            self.start_runs();
            if self.unsaved && (self.running == 0 || self.last_save.elapsed() > SAVE_INTERVAL) {
                self.at_length(Self::save).unwrap_or_else(|error| tracing::warn!("{error}"));
            }
            self.answer_waiters();
        }
    }

    pub fn stop(&mut self) {
        self.stopped = true;
        self.queue.clear();
        self.artifacts.values().flat_map(|artifact| &artifact.run).for_each(|run| run.cancel.cancel());
        self.waiters.clear();
        if self.unsaved {
            self.save().unwrap_or_else(|error| tracing::warn!("{error}"));
        }
    }

    fn save(&mut self) -> Result<()> {
        self.last_save = Instant::now();
        let describe = |folder: &Folder| {
            let built = folder.built.iter().filter_map(|input| input.strip_prefix(&folder.watch.dir).ok());
            Saved {
                watch: folder.watch.clone(),
                commanded: folder.commanded,
                built: built.map(Path::spelled).collect(),
            }
        };
        saved::save(&self.saved, self.folders.values().map(describe).collect())?;
        self.unsaved = false;
        Ok(())
    }

    pub fn watch(&mut self, watch: Watch) -> Result<()> {
        folder::validate(&watch)?;
        if !watch.dir.is_dir() && !self.folders.contains_key(&key(&watch)) {
            return Err(Error(format!("cannot watch {}: it is not a folder; create it first", watch.dir.shown())));
        }
        let added = Folder::new(watch.clone(), true, BTreeSet::new())?;
        let others = self.folders.values().filter(|folder| key(&folder.watch) != key(&watch));
        let all: Vec<&Folder> = others.chain([&added]).collect();
        // An older cycle is not this watch's fault.
        for folder in all.iter().filter(|folder| folder::check_feedback(&folder.watch, &folder.feedback).is_ok()) {
            folder::check_feedback(&folder.watch, &cycles::feedback(folder, &all))?;
        }
        self.add(watch, true)?;
        self.break_cycles();
        self.save()
    }

    fn break_cycles(&mut self) {
        let all: Vec<&Folder> = self.folders.values().collect();
        let feedback: Vec<_> = all.iter().map(|folder| cycles::feedback(folder, &all)).collect();
        for (folder, feedback) in self.folders.values_mut().zip(feedback) {
            if folder.feedback != feedback {
                folder.feedback = feedback;
                self.touched.insert(folder.watch.dir.clone(), Instant::now());
            }
        }
    }

    /// Asking for a watch again changes nothing, and asking with other options replaces it.
    fn add(&mut self, watch: Watch, commanded: bool) -> Result<()> {
        let key = key(&watch);
        match self.folders.get_mut(&key) {
            Some(folder) if folder.watch == watch => folder.commanded |= commanded,
            _ => {
                let mut folder = Folder::new(watch, commanded, BTreeSet::new())?;
                if let Some(old) = self.remove(&key) {
                    folder.commanded |= old.commanded;
                    folder.built =
                        if old.watch.options.emit == folder.watch.options.emit { old.built } else { BTreeSet::new() };
                }
                self.touched.insert(key.0.clone(), Instant::now());
                self.folders.insert(key, folder);
                self.unsaved = true;
            }
        }
        Ok(())
    }

    /// Ends a watch and leaves its outputs where they are.
    fn remove(&mut self, key: &WatchKey) -> Option<Folder> {
        let folder = self.folders.remove(key)?;
        for input in &folder.inputs {
            self.drop_source(&folder.output_of(input), input, key);
        }
        self.stop_observing(&folder.observed);
        self.unsaved = true;
        Some(folder)
    }

    fn stop_observing(&mut self, paths: &BTreeSet<PathBuf>) {
        let unused = paths.iter().filter(|path| !self.folders.values().any(|folder| folder.observed.contains(*path)));
        if let Some(kernel) = &mut self.kernel {
            unused.for_each(|path| _ = kernel.unwatch(path));
        }
    }

    pub fn unwatch(&mut self, dir: &Path, out: Option<&Path>) -> Result<()> {
        let matching = self.folders.keys().filter(|key| key.0 == dir && out.is_none_or(|out| key.1 == out));
        let keys: Vec<WatchKey> = matching.cloned().collect();
        if keys.is_empty() {
            return Err(Error(format!("nothing watches {}; `optd status` lists the watches", dir.shown())));
        }
        if keys.iter().any(|key| !self.folders[key].commanded) {
            return Err(Error(format!("the config watches {}; remove it there and run `optd reload`", dir.shown())));
        }
        for key in &keys {
            self.remove(key);
        }
        self.break_cycles();
        self.save()
    }

    pub fn configure(&mut self, watches: Vec<Watch>, workers: usize) -> Result<()> {
        // One more than there are workers, so that they stay busy while a build is planning or assembling.
        self.max_running = workers + 1;
        let dropped = self
            .folders
            .iter()
            .filter(|(known, folder)| !folder.commanded && !watches.iter().any(|watch| key(watch) == **known));
        for key in dropped.map(|(key, _)| key.clone()).collect::<Vec<_>>() {
            self.remove(&key);
        }
        let added = watches.into_iter().try_for_each(|watch| self.add(watch, false));
        self.break_cycles();
        added
    }

    fn hint(&mut self, event: notify::Result<notify::Event>) {
        let now = Instant::now();
        match event {
            Ok(event) if !event.need_rescan() => {
                let delay = match event.kind {
                    EventKind::Access(notify::event::AccessKind::Close(notify::event::AccessMode::Write)) => SETTLE,
                    EventKind::Access(_) => return,
                    EventKind::Modify(ModifyKind::Data(_)) | EventKind::Create(notify::event::CreateKind::File) => {
                        SETTLE_LONG
                    }
                    _ => SETTLE,
                };
                let matters =
                    |path: &PathBuf| self.folders.keys().any(|(dir, _)| path.starts_with(dir) || dir.starts_with(path));
                let paths: Vec<PathBuf> = event.paths.into_iter().filter(matters).collect();
                self.touched.extend(paths.into_iter().map(|path| (path, now + delay)));
            }
            // Events were lost. An earlier deadline stands, so a flood of these costs one scan per delay.
            lost => {
                let cause = lost.map_or_else(|error| error.to_string(), |_| "the kernel's queue overflowed".into());
                tracing::warn!(fault = "watcher", "file events were lost, so the folders are scanned: {cause}");
                for (dir, _) in self.folders.keys() {
                    self.touched.entry(dir.clone()).or_insert(now + SETTLE_LONG);
                }
            }
        }
    }

    fn scan_everywhere(&mut self, path: &Path) {
        for key in self.folders.keys().cloned().collect::<Vec<_>>() {
            if key.0.starts_with(path) {
                self.scan(&key, &key.0, false);
            } else if path.starts_with(&key.0) {
                self.scan(&key, path, false);
            }
        }
    }

    /// Compares what is at or below `root` with what is known, and queues what needs a closer look.
    fn scan(&mut self, key: &WatchKey, root: &Path, retry_failures: bool) {
        let Some(folder) = self.folders.get_mut(key) else { return };
        let observed = if root == key.0 { folder.observed.clone() } else { BTreeSet::new() };
        if self.kernel.is_none() {
            self.kernel = listen_to_kernel(&self.events);
        }
        let found = folder.scan(root, self.kernel.as_mut());
        if folder.unobserved.is_some() || folder.unreadable.is_some() {
            self.touched.entry(key.0.clone()).or_insert(Instant::now() + POLL);
        }

        let known = under(&folder.inputs, root).chain(under(&folder.built, root));
        let lost: BTreeSet<PathBuf> = known.filter(|input| !found.contains(*input)).cloned().collect();
        let lost: Vec<_> =
            lost.into_iter().map(|input| (folder.output_of(&input), folder.built.remove(&input), input)).collect();
        lost.iter().for_each(|(_, _, input)| _ = folder.inputs.remove(input));
        let found: Vec<_> = found.into_iter().map(|input| (folder.output_of(&input), input)).collect();
        folder.inputs.extend(found.iter().map(|(_, input)| input.clone()));

        for (output, was_built, input) in lost {
            self.drop_source(&output, &input, key);
            self.unsaved |= was_built;
            // An input that is merely ignored now keeps its output.
            if was_built && files::is_gone(&input) {
                _ = fs::remove_file(&output);
            }
        }
        let toolchain = self.engine.known_toolchain();
        for (output, input) in found {
            let artifact = self.artifacts.entry(output.clone()).or_default();
            let is_new = artifact.sources.insert((input.clone(), key.clone()));
            let stamp = Stamp::of(&input);
            let settled = match (&artifact.run, &artifact.failure, &artifact.current) {
                (Some(run), ..) => {
                    // Its result would be out of date, but a waiter is better served by letting it end.
                    if run.stamp != stamp && self.waiters.is_empty() {
                        run.cancel.cancel();
                    }
                    false
                }
                (None, Some((_, then)), _) => !retry_failures && *then == stamp,
                (None, None, current) => {
                    current.as_ref().is_some_and(|current| current.is_unchanged(toolchain, &input, &output))
                }
            };
            if is_new || !settled {
                self.mark_stale(&output);
            }
        }
        self.stop_observing(&observed);
    }

    fn drop_source(&mut self, output: &Path, input: &Path, key: &WatchKey) {
        let Some(artifact) = self.artifacts.get_mut(output) else { return };
        artifact.sources.remove(&(input.into(), key.clone()));
        artifact.current = None;
        artifact.run.iter().for_each(|run| run.cancel.cancel());
        self.mark_stale(output);
    }

    fn mark_stale(&mut self, output: &Path) {
        if let Some(artifact) = self.artifacts.get_mut(output)
            && !std::mem::replace(&mut artifact.stale, true)
            && artifact.run.is_none()
        {
            self.queue.push_back(output.into());
        }
    }

    pub fn follow_toolchain(&mut self) {
        let toolchain = self.engine.known_toolchain();
        let is_outdated = |current: &Current| Some(current.toolchain) != toolchain;
        let outdated = self.artifacts.iter().filter(|(_, artifact)| artifact.current.as_ref().is_some_and(is_outdated));
        for output in outdated.map(|(output, _)| output.clone()).collect::<Vec<_>>() {
            self.mark_stale(&output);
        }
    }

    pub fn rebuild(&mut self, input: Option<&str>) {
        let is_meant = |(source, _): &(PathBuf, WatchKey)| input.is_none_or(|input| source.spelled() == input);
        let mut outputs = Vec::new();
        for (output, artifact) in
            self.artifacts.iter_mut().filter(|(_, artifact)| artifact.sources.iter().any(is_meant))
        {
            artifact.current = None;
            artifact.run.iter().for_each(|run| run.cancel.cancel());
            outputs.push(output.clone());
        }
        outputs.iter().for_each(|output| self.mark_stale(output));
    }
}
