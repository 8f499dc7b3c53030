//! One job for each function, as a phase keeps them between builds.

use std::collections::BTreeMap;

use optd_jobs::{Digest, Failure, Fallback, Job, Kind, Reply, replace_placeholders};

use crate::graph::{Census, Facets, Graph, Place, SymbolId, SymbolReaders, Table, View};
use crate::plan::manifest::Manifest;
use crate::run::batch::{Batch, Done, Executor};
use crate::run::cancel::Stop;
use crate::statistics::{Progress, Stage};

pub struct Planned<J> {
    pub job: J,
    pub manifest: Manifest,
    pub urgency: u64,
}

/// What becomes of a phase's replies. A job is given as the function that it was planned for, and its manifest.
pub trait Results {
    type Reply: Reply;

    fn warnings(reply: &Self::Reply) -> &[String];

    /// Returns the global names, by their ids, that it had to look up.
    fn keep(
        &mut self,
        graph: &mut Graph,
        job: (SymbolId, &Manifest),
        reply: Self::Reply,
    ) -> Result<Vec<SymbolId>, Fallback>;

    fn discard(&mut self, graph: &mut Graph, job: (SymbolId, &Manifest));

    fn footprint(&self) -> usize;
}

/// A job whose result the graph holds.
pub struct Task {
    pub key: Digest,
    pub manifest: Manifest,
    microseconds: u32,
    /// The names that were looked up for its result, and what was found.
    lookups: Box<[(SymbolId, Found)]>,
}

/// A number of jobs, and the CPU time that they save as hits.
#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub jobs: u64,
    pub microseconds: u64,
}

impl Tally {
    pub fn add(&mut self, microseconds: u64) {
        (self.jobs, self.microseconds) = (self.jobs + 1, self.microseconds + microseconds);
    }

    pub fn remove(&mut self, microseconds: u64) {
        (self.jobs, self.microseconds) = (self.jobs - 1, self.microseconds - microseconds);
    }

    /// Counts those that are not among `fetched` as hits, which they would have been had anyone asked the store.
    pub fn count_kept(self, fetched: Self, stage: Stage, executor: &mut Executor<'_>) {
        if self.jobs > fetched.jobs {
            let microseconds = self.microseconds.saturating_sub(fetched.microseconds);
            executor.counters.count_hits(stage, self.jobs - fetched.jobs, microseconds);
        }
    }
}

pub struct Jobs<R> {
    pub stage: Stage,
    pub results: R,
    tasks: Table<Option<Box<Task>>>,
    pub readers: SymbolReaders,
    warnings: BTreeMap<SymbolId, Vec<String>>,
    all: Tally,
    /// Those of this build that came from the store or a worker.
    fetched: Tally,
    task_bytes: usize,
}

/// The jobs of a phase that are under way.
pub type Running<R> = Batch<Started, <R as Results>::Reply>;

pub struct Started {
    pub stage: Stage,
    function: SymbolId,
    manifest: Manifest,
}

/// The kind of the symbol that has a global name, if there is one, and whether it has been internalized.
type Found = Option<(Kind, bool)>;

fn look_up(graph: &Graph, name: SymbolId) -> Found {
    let declaration = graph.declaration(name);
    (graph.place(name) != Place::Nowhere).then(|| (declaration.kind, declaration.is_local()))
}

/// Puts the names of a unit's statics into a text that came from its job.
pub fn with_names(text: &str, graph: &Graph, manifest: &Manifest) -> String {
    replace_placeholders(text, |member| Some(graph.steady_name(manifest.symbol(member)?)))
}

pub fn named_failure(mut failure: Failure, graph: &Graph, manifest: &Manifest) -> Failure {
    if let Failure::Refused(Fallback { detail: text, .. }) | Failure::Llvm(text) | Failure::Crashed(text) = &mut failure
    {
        *text = with_names(text, graph, manifest);
    }
    failure
}

impl Task {
    fn footprint(&self) -> usize {
        size_of::<Self>() + self.manifest.footprint() + size_of_val(&*self.lookups)
    }
}

impl<R: Results> Jobs<R> {
    pub fn new(stage: Stage, results: R) -> Self {
        let (tasks, readers, warnings, all, fetched, task_bytes) = Default::default();
        Self { stage, results, tasks, readers, warnings, all, fetched, task_bytes }
    }

    pub fn task(&self, function: SymbolId) -> Option<&Task> {
        self.tasks[function].as_deref()
    }

    pub fn warnings(&self) -> impl Iterator<Item = &String> {
        self.warnings.values().flatten()
    }

    pub fn footprint(&self) -> usize {
        self.tasks.footprint() + self.task_bytes + self.readers.footprint() + self.results.footprint()
    }

    /// Plans again the jobs that the log may have changed, in any order, and runs those that it has.
    pub fn update<J: Job<Reply = R::Reply>>(
        &mut self,
        graph: &mut Graph,
        census: Option<&Census>,
        executor: &mut Executor<'_>,
        plan: impl Fn(&View<'_>, SymbolId) -> Result<Option<Planned<J>>, Fallback>,
    ) -> Result<(), Stop> {
        let mut stale = self.readers.of(graph.log());
        stale.retain(|&id| graph.declaration(id).is_function() || self.task(id).is_some() || self.readers.has(id));
        let mut running = Batch::new(self.stage);
        let mut progress = Progress { stage: self.stage, done: 0, total: stale.len() as u32 };
        let mut stale = stale.into_iter();
        loop {
            while !running.is_full(executor)
                && let Some(id) = stale.next()
            {
                progress.done += u32::from(!self.begin(graph, census, executor, &mut running, id, &plan)?);
            }
            let Some(ended) = running.next(executor)? else {
                self.end(executor);
                return Ok(());
            };
            self.accept(graph, executor, ended)?;
            progress.done += 1;
            if self.stage == Stage::Analyze {
                (executor.report)(progress);
            }
        }
    }

    /// Plans a symbol's job. Returns whether there is a result to wait for.
    pub fn begin<J: Job<Reply = R::Reply>>(
        &mut self,
        graph: &mut Graph,
        census: Option<&Census>,
        executor: &mut Executor<'_>,
        running: &mut Running<R>,
        id: SymbolId,
        plan: impl Fn(&View<'_>, SymbolId) -> Result<Option<Planned<J>>, Fallback>,
    ) -> Result<bool, Stop> {
        let view = View::new(graph, census);
        let planned = if view.declaration(id).is_function() { plan(&view, id)? } else { None };
        let Some(Planned { job, manifest, urgency }) = planned else {
            self.readers.set(id, view.into_reads());
            if let Some(task) = self.forget(id) {
                self.results.discard(graph, (id, &task.manifest));
                graph.note(id, Facets::JOBS);
            }
            return Ok(false);
        };
        let keyed = executor.keyed(job);
        let is_current = self.task(id).is_some_and(|task| {
            let mut lookups = task.lookups.iter();
            (task.key, &task.manifest) == (keyed.key, &manifest)
                && lookups.all(|&(name, found)| look_up(view.read(name, Facets::DECLARATION), name) == found)
        });
        self.readers.set(id, view.into_reads());
        if !is_current {
            running.start_as(
                self.stage,
                executor,
                urgency,
                Started { stage: self.stage, function: id, manifest },
                keyed,
            );
        }
        Ok(!is_current)
    }

    /// Keeps the result of one of its jobs, and returns that job's function.
    pub fn accept(
        &mut self,
        graph: &mut Graph,
        executor: &mut Executor<'_>,
        (Started { function, manifest, .. }, done): (Started, Result<Done<R::Reply>, Failure>),
    ) -> Result<SymbolId, Stop> {
        let Done { key, reply, microseconds } = done.map_err(|failure| named_failure(failure, graph, &manifest))?;
        executor.timeline.name_job(key, function.0, graph.name(function));
        self.forget(function);
        if let warnings @ [_, ..] = R::warnings(&reply) {
            self.warnings.insert(function, warnings.iter().map(|text| with_names(text, graph, &manifest)).collect());
        }
        let names = self.results.keep(graph, (function, &manifest), reply)?;
        let lookups = names.iter().map(|&name| (name, look_up(graph, name))).collect();
        if !names.is_empty() {
            self.readers.add(function, names, Facets::DECLARATION);
        }
        let task = Task { key, manifest, microseconds: u32::try_from(microseconds).unwrap_or(u32::MAX), lookups };
        self.all.add(task.microseconds.into());
        self.fetched.add(task.microseconds.into());
        self.task_bytes += task.footprint();
        self.tasks[function] = Some(Box::new(task));
        graph.note(function, Facets::JOBS);
        Ok(function)
    }

    /// The phase is over.
    pub fn end(&mut self, executor: &mut Executor<'_>) {
        self.all.count_kept(std::mem::take(&mut self.fetched), self.stage, executor);
    }

    fn forget(&mut self, function: SymbolId) -> Option<Box<Task>> {
        self.task(function)?;
        let task = self.tasks[function].take()?;
        self.warnings.remove(&function);
        self.all.remove(task.microseconds.into());
        self.task_bytes -= task.footprint();
        Some(task)
    }
}
