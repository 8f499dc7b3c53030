//! LLVM's inliner and simplification passes, callees first.

use optd_jobs::{Fallback, Step, job};

use super::jobs::{Jobs, Planned};
use super::mode::Mode;
use super::order::Order;
use super::results::Bodies;
use crate::graph::{Facets, Form, Graph, SymbolId, View};
use crate::plan::callees::import_callees;
use crate::plan::compose::{Composer, Manifest, Purpose};
use crate::plan::imports::{Rule, is_pasted};
use crate::plan::schedule::{Layers, Schedule};
use crate::run::batch::{Batch, Executor};
use crate::run::cancel::Stop;
use crate::statistics::{Progress, Stage};

pub struct Simplified(pub Jobs<Bodies>);

impl Default for Simplified {
    fn default() -> Self {
        Self(Jobs::new(Stage::Simplify, Bodies::new(Form::Simplified)))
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

fn plan(
    view: &View<'_>,
    order: &Order,
    mode: &Mode,
    function: SymbolId,
    urgency: u64,
) -> Result<Option<Planned<job::Optimize>>, Fallback> {
    view.read(function, Facets::ORDER);
    if !order.has(function) || mode.optimizes() && is_only_pasted(view, order, function) {
        return Ok(None);
    }
    let mut composer = Composer::new(view, Purpose::Optimization, Form::Solved, &view.with_labels(function));
    let rule = Rule { view, options: &mode.options, importer: function };
    let is_in_cycle = |callee| order.in_one_cycle(function, callee);
    import_callees(&mut composer, rule, Form::Solved, order.callees(function), order, is_in_cycle);
    let (unit, manifest) = composer.finish()?;
    let job = job::Optimize { options: mode.options.clone(), step: Step::Simplify, unit };
    Ok(Some(Planned { job, manifest, urgency }))
}

impl Simplified {
    /// `on_result` hears of each function for which LLVM has run, so that idle workers can be given what comes next.
    pub fn update(
        &mut self,
        graph: &mut Graph,
        order: &Order,
        mode: &Mode,
        executor: &mut Executor<'_>,
        on_result: impl Fn(&Graph, &mut Executor<'_>, &Manifest),
    ) -> Result<(), Stop> {
        let jobs = &mut self.0;
        let (mut schedule, mut running) = (Schedule::new(order), Batch::new(Stage::Simplify));
        // Adds the functions that have read something that was logged since it last did so.
        let mut seen = 0;
        let mut catch_up = |schedule: &mut Schedule<'_, Order>, jobs: &Jobs<Bodies>, graph: &Graph| {
            for id in jobs.readers.of(&graph.log()[seen..]) {
                if order.has(id) || jobs.task(id).is_some() || seen == 0 && graph.declaration(id).is_function() {
                    schedule.add(id);
                }
            }
            seen = graph.log().len();
        };
        catch_up(&mut schedule, jobs, graph);
        let size = |graph: &Graph, id| graph.at(id, Form::Solved).map_or(0, |version| u64::from(version.size)) + 1;
        let urgencies = schedule.urgencies(|id| size(graph, id));
        loop {
            while !running.is_full()
                && let Some(function) = schedule.next()
            {
                // Code generation for the function at the head of the chain takes about as long again.
                let urgency = 2 * urgencies.get(&function).copied().unwrap_or_else(|| size(graph, function));
                let plan = |view: &View<'_>, function| plan(view, order, mode, function, urgency);
                if !jobs.begin(graph, order.trusted_census(mode), executor, &mut running, function, plan)? {
                    catch_up(&mut schedule, jobs, graph);
                    schedule.finish(function);
                }
            }
            let Some(function) = jobs.collect(graph, executor, &mut running)? else { break };
            catch_up(&mut schedule, jobs, graph);
            schedule.finish(function);
            let (done, total) = schedule.progress();
            (executor.report)(Progress { stage: Stage::Simplify, done, total });
            if let Some(task) = jobs.task(function).filter(|task| executor.ran(task.key)) {
                on_result(graph, executor, &task.manifest);
            }
        }
        jobs.end(executor);
        Ok(())
    }
}
