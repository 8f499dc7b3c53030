//! A program's graph with what every phase has made of it. A build goes through the phases once, from first to last.

use std::sync::Arc;

use optd_jobs::{DebugInfo, Digest, Settings};

use crate::graph::{Graph, SymbolId};
use crate::phases::analyze::{Analyzed, Records};
use crate::phases::conclude::Concluded;
use crate::phases::data::Data;
use crate::phases::devirtualize::Devirtualized;
use crate::phases::finish::Finished;
use crate::phases::jobs::{Jobs, Task};
use crate::phases::join::join;
use crate::phases::link::{Linked, Sources};
use crate::phases::live::Live;
use crate::phases::mode::Mode;
use crate::phases::order::Order;
use crate::phases::resolve::{Changes, Resolver};
use crate::phases::results::{Bodies, Pieces};
use crate::phases::simplify::{Scope, Simplified};
use crate::phases::solve::Solution;
use crate::phases::structurize::Structurized;
use crate::phases::unsplit::Unsplit;
use crate::request::{Input, bytes_of};
use crate::run::batch::Executor;
use crate::run::cancel::{Stop, split_failed};
use crate::statistics::Stage;
use crate::summary::Parts;

/// It is only a cache: whatever builds it has been through, its keys and its output are those of a new one. After an
/// error it is halfway between two builds, and must be dropped.
pub struct Program {
    pub mode: Mode,
    pub graph: Graph,
    /// Tells this graph, as this build left it, from any other.
    pub serial: u128,
    resolver: Resolver,
    analyzed: Analyzed,
    pub solution: Solution,
    concluded: Concluded,
    order: Order,
    simplified: Simplified,
    devirtualized: Devirtualized,
    finished: Finished,
    live: Live,
    structurized: Structurized,
    data: Data,
    pub unsplit: Unsplit,
    linked: Linked,
    joined: Option<Digest>,
}

pub struct Output {
    /// One, or in a link one for each input.
    pub files: Vec<Vec<u8>>,
    pub warnings: Vec<String>,
}

/// Fails, before anything has changed, if the joined module is going to need bytes that are not there.
pub fn check_bytes(inputs: &[Input], parts: &[Arc<Parts>]) -> Result<(), Stop> {
    let positions =
        (0..parts.len() as u32).filter(|&it| matches!(parts[it as usize].split.debug, DebugInfo::LeftInInput));
    bytes_of(inputs, positions).map(drop).map_err(Stop::Unread)
}

impl Program {
    pub fn new(mode: Mode, settings: Settings) -> Self {
        let (analyzed, solution, concluded, order, simplified, devirtualized) = Default::default();
        let (finished, live, structurized, data, unsplit, linked, joined) = Default::default();
        Self {
            graph: Graph::new(settings, mode.withholds()),
            serial: fastrand::u128(..),
            resolver: Resolver::new(&mode),
            mode,
            analyzed,
            solution,
            concluded,
            order,
            simplified,
            devirtualized,
            finished,
            live,
            structurized,
            data,
            unsplit,
            linked,
            joined,
        }
    }

    pub fn build(
        &mut self,
        inputs: &[Input],
        parts: &[Arc<Parts>],
        executor: &mut Executor<'_>,
    ) -> Result<Output, Stop> {
        let (changes, records) = self.analyze(inputs, parts, executor)?;
        self.optimize(records, executor)?;
        let Self { mode, graph, finished, live, data, unsplit, .. } = self;
        let mut warnings = Vec::new();
        let files = if mode.is_piecewise() {
            if mode.options.merge_functions {
                live.fold(graph, &changes, finished);
            }
            let mut recompiled = unsplit.update(graph, &changes, mode, executor)?;
            recompiled.extend(data.update(graph, (&changes, live), mode, executor)?);
            executor.timeline.end_phase("data");
            self.linked.update(graph, (&changes, recompiled), Sources { finished, live, data, unsplit }, mode)?;
            self.linked.write(graph, mode)?
        } else {
            let joined = join(graph, live, (inputs, mode), executor)?;
            self.joined = (!mode.options.emit.is_ir()).then_some(joined.key);
            warnings = joined.reply.warnings;
            vec![joined.reply.output.bytes().map_err(split_failed)?.into_owned()]
        };
        executor.timeline.end_phase("assemble");
        warnings.extend(self.warnings());
        warnings.sort();
        warnings.dedup();
        Ok(Output { files, warnings })
    }

    /// Goes no further than solving, except on a GPU: what diverges there shows only once callees are inlined.
    pub fn build_for_analysis(
        &mut self,
        inputs: &[Input],
        parts: &[Arc<Parts>],
        executor: &mut Executor<'_>,
    ) -> Result<(), Stop> {
        let (_, records) = self.analyze(inputs, parts, executor)?;
        if self.mode.is_gpu && self.mode.has_default_pipeline() {
            self.optimize(records, executor)
        } else {
            Ok(self.solution.update(&mut self.graph, records, executor)?)
        }
    }

    fn analyze(
        &mut self,
        inputs: &[Input],
        parts: &[Arc<Parts>],
        executor: &mut Executor<'_>,
    ) -> Result<(Changes, Records), Stop> {
        let changes = self.resolver.update(&mut self.graph, inputs, parts, &self.mode)?;
        executor.timeline.end_phase("resolve");
        let records = self.analyzed.update(&mut self.graph, &self.mode, executor)?;
        executor.timeline.end_phase("analyze");
        Ok((changes, records))
    }

    fn optimize(&mut self, records: Records, executor: &mut Executor<'_>) -> Result<(), Stop> {
        let Self { mode, graph, solution, order, simplified, finished, live, .. } = self;
        if mode.solves() {
            solution.update(graph, records, executor)?;
            self.concluded.update(graph, solution, mode, executor)?;
        }
        if mode.has_default_pipeline() {
            executor.timeline.end_phase("solve");
            order.update(graph, mode);
            simplified.update(
                graph,
                (Scope { order, solution, mode }, &self.analyzed),
                executor,
                |graph, executor, unit| {
                    finished.prefetch(graph, order, mode, executor, unit);
                },
            )?;
            self.devirtualized.update(graph, (order, simplified), mode, executor)?;
        }
        finished.update(graph, order, mode, executor)?;
        live.update(graph, (order, finished), mode, executor)?;
        if mode.options.structurize && mode.is_gpu {
            self.structurized.update(graph, live, mode, executor)?;
        }
        executor.timeline.end_phase("optimize");
        Ok(())
    }

    /// Whoever wanted to know what this build changed has looked.
    pub fn end_build(&mut self) {
        self.graph.end_build();
        self.serial = self.serial.wrapping_add(1);
    }

    fn body_jobs(&self) -> [&Jobs<Bodies>; 6] {
        let Self { analyzed, concluded, simplified, devirtualized, finished, structurized, .. } = self;
        [&analyzed.0, &concluded.0, &simplified.jobs, &devirtualized.0, &finished.bodies, &structurized.0]
    }

    fn code_jobs(&self) -> [&Jobs<Pieces>; 2] {
        [&self.finished.code, &self.live.without_landing_pads]
    }

    /// A function's jobs, in the order of the phases, and then that for its callees.
    pub fn tasks(&self, function: SymbolId) -> impl Iterator<Item = (Stage, &Task)> {
        let bodies = self.body_jobs().into_iter().filter_map(move |jobs| Some((jobs.stage, jobs.task(function)?)));
        let code = self.code_jobs().into_iter().filter_map(move |jobs| Some((jobs.stage, jobs.task(function)?)));
        bodies.chain(code).chain(self.simplified.narrowed.task(function).map(|task| (Stage::Narrow, task)))
    }

    /// The keys of the jobs that belong to no one function.
    pub fn module_keys(&self) -> impl Iterator<Item = Digest> {
        self.data.0.keys().chain(self.unsplit.0.keys()).chain(self.joined)
    }

    pub fn keys(&self) -> impl Iterator<Item = Digest> {
        self.graph.ids().flat_map(|id| self.tasks(id)).map(|(_, task)| task.key).chain(self.module_keys())
    }

    fn warnings(&self) -> impl Iterator<Item = String> {
        let of_bodies = self.body_jobs().into_iter().flat_map(|jobs| jobs.warnings());
        let of_code = self.code_jobs().into_iter().flat_map(|jobs| jobs.warnings());
        let of_inputs = [&self.data.0, &self.unsplit.0].into_iter().flat_map(|jobs| jobs.warnings(&self.graph));
        let exports = self.mode.exports.iter().flatten();
        let unknown =
            exports.filter(|name| self.graph.global(name).is_none_or(|id| !self.graph.declaration(id).is_defined()));
        let unknown = unknown.map(|name| format!("--export {name} names nothing that the inputs' IR defines"));
        of_bodies.chain(of_code).cloned().chain(of_inputs).chain(unknown)
    }

    /// About how many bytes of memory it holds, without the inputs' summaries.
    pub fn footprint(&self) -> usize {
        let jobs =
            self.body_jobs().map(|jobs| jobs.footprint()).into_iter().chain(self.code_jobs().map(|it| it.footprint()));
        let Self { graph, resolver, solution, order, finished, live, data, unsplit, linked, .. } = self;
        let symbols = [
            graph.footprint(),
            resolver.footprint(),
            self.simplified.narrowed.footprint(),
            solution.footprint(),
            order.footprint(),
        ];
        let reach = [finished.wanted.footprint(), live.census.footprint(), live.folded.footprint()];
        jobs.chain(symbols).chain(reach).chain([data.0.footprint(), unsplit.0.footprint(), linked.footprint()]).sum()
    }
}
