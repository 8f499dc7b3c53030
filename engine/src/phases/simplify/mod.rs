//! LLVM's inliner and simplification passes, callees first.

mod cutout;
mod narrow;
mod planner;
mod regions;
mod remote;
mod scope;

use optd_farm::Frontier;

use self::narrow::Narrowings;
use self::planner::Planner;
use self::regions::Regions;
pub use self::remote::simplify_region;
pub use self::scope::Scope;
use super::analyze::Analyzed;
use super::jobs::Jobs;
use super::order::Order;
use super::results::Bodies;
use crate::graph::{Form, Graph, View};
use crate::plan::manifest::Manifest;
use crate::plan::schedule::Schedule;
use crate::run::batch::{Batch, Executor};
use crate::run::cancel::{Stop, split_failed};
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
        (scope, analyzed): (Scope<'_>, &Analyzed),
        executor: &mut Executor<'_>,
        on_result: impl Fn(&Graph, &mut Executor<'_>, &Manifest),
    ) -> Result<(), Stop> {
        let Scope { order, mode, .. } = scope;
        let (planner, census) = (Planner { calls: order, options: &mode.options }, order.trusted_census(mode));
        let (mut schedule, mut running, mut seen) = (Schedule::new(order), Batch::new(Stage::Simplify), 0);
        self.catch_up(&mut schedule, (graph, order), &mut seen);
        let size = |graph: &Graph, id| graph.at(id, Form::Solved).map_or(0, |version| u64::from(version.size)) + 1;
        let trip = if executor.has_farm { ROUND_TRIP } else { 0 };
        let urgencies = schedule.urgencies(|id| size(graph, id) + trip);
        let mut frontier = None;
        if executor.has_farm || executor.timeline.is_on() {
            let is_new = |id| analyzed.0.task(id).is_some_and(|task| executor.ran(task.key));
            let functions = regions::describe((graph, scope), &schedule, &urgencies, is_new);
            executor.timeline.note_unsimplified(&functions);
            frontier = executor.has_farm.then(|| Frontier::new(&functions)).flatten();
        }
        let mut regions = Regions::new((graph, scope), frontier);
        executor.timeline.note_lap("order", urgencies.len());
        // A function whose callees have been narrowed, or need not be.
        let mut ready = None;
        loop {
            let simplified = if let Some(function) = ready.take() {
                // Code generation for the function at the head of the chain takes about as long again.
                let urgency = 2 * urgencies.get(&function).copied().unwrap_or_else(|| size(graph, function));
                let narrowed = self.narrowed.results.of(function);
                let plan = |view: &View<'_>, function| {
                    let plan = || planner.simplify(view, (function, narrowed), urgency);
                    scope.is_due(view, function).then(plan).transpose()
                };
                if self.jobs.begin(graph, census, executor, &mut running, function, plan)? {
                    continue;
                }
                function
            } else if !running.is_full(executor)
                && let Some(function) = regions.next(&mut schedule, (graph, running.has_result()), executor)
            {
                // `simplify` is planned right after this, and notes whether it is due.
                let record = scope.record(function).filter(|_| scope.is_due(&View::new(graph, None), function));
                let plan = |view: &View<'_>, function| record.map_or(Ok(None), |it| planner.narrow(view, function, it));
                let waits = self.narrowed.begin(graph, census, executor, &mut running, function, plan)?;
                ready = (!waits).then_some(function);
                continue;
            } else if let Some(ended) = running.next(executor)? {
                if ended.0.stage == Stage::Narrow {
                    ready = Some(self.narrowed.accept(graph, executor, ended)?);
                    continue;
                }
                let function = self.jobs.accept(graph, executor, ended)?;
                if let Some(task) = self.jobs.task(function).filter(|task| executor.ran(task.key)) {
                    on_result(graph, executor, &task.manifest);
                }
                let (done, total) = schedule.progress();
                (executor.report)(Progress { stage: Stage::Simplify, done: done + 1, total });
                function
            } else if regions.are_away() {
                continue;
            } else if let Some(lost) = schedule.pending().next() {
                return Err(split_failed(format!("@{} was never simplified", graph.steady_name(lost))).into());
            } else {
                executor.drop_foreseen();
                self.narrowed.end(executor);
                self.jobs.end(executor);
                return Ok(());
            };
            self.catch_up(&mut schedule, (graph, order), &mut seen);
            schedule.finish(simplified);
            regions.note_simplified(simplified);
            let tasks = self.narrowed.task(simplified).into_iter().chain(self.jobs.task(simplified));
            executor.timeline.note_simplified(simplified.0, tasks.map(|task| task.key));
        }
    }
}
