//! LLVM's inliner and simplification passes, callees first.

use optd_jobs::{Fallback, Step, job};

use super::jobs::{Jobs, Planned};
use super::mode::Mode;
use super::narrow::{self, Narrowings};
use super::order::Order;
use super::results::Bodies;
use super::solve::Solution;
use crate::graph::{Facets, Form, Graph, SymbolId, View};
use crate::plan::callees::import_callees;
use crate::plan::compose::{Composer, Narrowed, Purpose};
use crate::plan::imports::{Rule, is_pasted};
use crate::plan::manifest::Manifest;
use crate::plan::schedule::{Layers, Schedule};
use crate::run::batch::{Batch, Executor};
use crate::run::cancel::Stop;
use crate::statistics::{Progress, Stage};

/// About as many instructions as can be simplified while a batch goes to a farm and back. With a farm, the longest chains
/// are therefore the most urgent, and not the heaviest.
const ROUND_TRIP: u64 = 5000;

pub struct Simplified {
    pub jobs: Jobs<Bodies>,
    /// A function that has one of these is simplified once it has ended.
    pub narrowed: Jobs<Narrowings>,
}

impl Default for Simplified {
    fn default() -> Self {
        let jobs = Jobs::new(Stage::Simplify, Bodies::new(Form::Simplified));
        Self { jobs, narrowed: Jobs::new(Stage::Narrow, Narrowings::default()) }
    }
}

/// Whether nothing is going to be left of a function once its calls are inlined, for which it need not be simplified.
fn is_only_pasted(view: &View<'_>, order: &Order, function: SymbolId) -> bool {
    is_pasted(view, function) && {
        let declaration = view.read(function, Facets::USAGE | Facets::DECLARATION).declaration(function);
        let is_needed = declaration.is_root || declaration.pinned || declaration.companions().next().is_some();
        !is_needed && order.census.usage(function).only_called && !order.in_one_cycle(function, function)
    }
}

#[derive(Clone, Copy)]
struct Planner<'p> {
    order: &'p Order,
    solution: &'p Solution,
    mode: &'p Mode,
}

impl Planner<'_> {
    fn is_due(self, view: &View<'_>, function: SymbolId) -> bool {
        view.read(function, Facets::ORDER);
        self.order.has(function) && !(self.mode.optimizes() && is_only_pasted(view, self.order, function))
    }

    fn import<'v>(self, rule: Rule<'v>, narrowed: &'v [Narrowed]) -> Composer<'v>
    where
        Self: 'v,
    {
        let subjects = rule.view.with_labels(rule.importer);
        let mut composer = Composer::new(rule.view, Purpose::Optimization, Form::Solved, &subjects);
        composer.narrowed = narrowed;
        import_callees(&mut composer, rule, Form::Solved, self.order.callees(rule.importer), self.order);
        composer
    }

    fn narrow(self, view: &View<'_>, function: SymbolId) -> Result<Option<Planned<job::Narrow>>, Fallback> {
        // `simplify` is planned right after this, and notes the same.
        if !self.mode.solves() || self.mode.is_gpu || !self.is_due(&View::new(view.unnoted(), None), function) {
            return Ok(None);
        }
        let rule = Rule { view, options: &self.mode.options, importer: function };
        narrow::plan(rule, (self.solution, self.order.callees(function)), || self.import(rule, &[]))
    }

    fn simplify(
        self,
        view: &View<'_>,
        (function, narrowed): (SymbolId, &[Narrowed]),
        urgency: u64,
    ) -> Result<Option<Planned<job::Optimize>>, Fallback> {
        if !self.is_due(view, function) {
            return Ok(None);
        }
        let (unit, manifest) =
            self.import(Rule { view, options: &self.mode.options, importer: function }, narrowed).finish()?;
        let job = job::Optimize { options: self.mode.options.clone(), step: Step::Simplify, unit };
        Ok(Some(Planned { job, manifest, urgency }))
    }
}

impl Simplified {
    /// Adds the functions that have read something that was logged since `seen`, which it moves to the log's end.
    fn catch_up(&self, schedule: &mut Schedule<'_, Order>, (graph, order): (&Graph, &Order), seen: &mut usize) {
        let log = &graph.log()[*seen..];
        for id in self.jobs.readers.of(log).into_iter().chain(self.narrowed.readers.of(log)) {
            if order.has(id) || self.jobs.task(id).is_some() || *seen == 0 && graph.declaration(id).is_function() {
                schedule.add(id);
            }
        }
        *seen = graph.log().len();
    }

    /// `on_result` hears of each function for which LLVM has run, so that idle workers can be given what comes next.
    pub fn update(
        &mut self,
        graph: &mut Graph,
        (order, solution): (&Order, &Solution),
        mode: &Mode,
        executor: &mut Executor<'_>,
        on_result: impl Fn(&Graph, &mut Executor<'_>, &Manifest),
    ) -> Result<(), Stop> {
        let (planner, census) = (Planner { order, solution, mode }, order.trusted_census(mode));
        let (mut schedule, mut running, mut seen) = (Schedule::new(order), Batch::new(Stage::Simplify), 0);
        self.catch_up(&mut schedule, (graph, order), &mut seen);
        let size = |graph: &Graph, id| graph.at(id, Form::Solved).map_or(0, |version| u64::from(version.size)) + 1;
        let trip = if executor.has_farm { ROUND_TRIP } else { 0 };
        let urgencies = schedule.urgencies(|id| size(graph, id) + trip);
        // A function whose callees have been narrowed, or need not be.
        let mut ready = None;
        loop {
            if let Some(function) = ready.take() {
                // Code generation for the function at the head of the chain takes about as long again.
                let urgency = 2 * urgencies.get(&function).copied().unwrap_or_else(|| size(graph, function));
                let narrowed = self.narrowed.results.of(function);
                let plan = |view: &View<'_>, function| planner.simplify(view, (function, narrowed), urgency);
                if !self.jobs.begin(graph, census, executor, &mut running, function, plan)? {
                    self.catch_up(&mut schedule, (graph, order), &mut seen);
                    schedule.finish(function);
                }
            } else if !running.is_full(executor)
                && let Some(function) = schedule.next()
            {
                executor.timeline.note_ready(function.0, order.callees(function).iter().map(|callee| callee.0));
                let plan = |view: &View<'_>, function| planner.narrow(view, function);
                let waits = self.narrowed.begin(graph, census, executor, &mut running, function, plan)?;
                ready = (!waits).then_some(function);
            } else if let Some(ended) = running.next(executor)? {
                if ended.0.stage == Stage::Narrow {
                    ready = Some(self.narrowed.accept(graph, executor, ended)?);
                    continue;
                }
                let function = self.jobs.accept(graph, executor, ended)?;
                self.catch_up(&mut schedule, (graph, order), &mut seen);
                schedule.finish(function);
                let (done, total) = schedule.progress();
                (executor.report)(Progress { stage: Stage::Simplify, done, total });
                if let Some(task) = self.jobs.task(function).filter(|task| executor.ran(task.key)) {
                    on_result(graph, executor, &task.manifest);
                }
            } else {
                self.narrowed.end(executor);
                self.jobs.end(executor);
                return Ok(());
            }
        }
    }
}
