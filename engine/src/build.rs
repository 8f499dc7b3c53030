//! One build: function by function if it can be, and otherwise in one piece.

use std::time::{Duration, Instant};

use optd_jobs::{Compiled, Digest, Failure, Fallback, Kind, Name, Reason, job};
use optd_remote::Remote;
use rustc_hash::FxHashSet;

use crate::graph::Graph;
use crate::history::kept::{Kept, add_alias};
use crate::history::record::Route;
use crate::names::demangle;
use crate::phases::mode::Mode;
use crate::phases::read::{self, Known, Reader};
use crate::program::{self, Output, Program};
use crate::request::{BuildError, Built, Input, Request, Unsplit, bytes_of};
use crate::resident::{Resident, Residents};
use crate::run::batch::{Done, Executor};
use crate::run::cancel::{Stop, split_failed};
use crate::run::shared::{Sharing, anchors};
use crate::statistics::Stage;

/// About how long it takes to bring one function into a new graph from the store.
const COST_OF_FUNCTION: Duration = Duration::from_micros(100);
const MAX_GRACE: Duration = Duration::from_secs(2);

pub struct Build<'b> {
    pub request: &'b Request,
    pub remote: &'b Remote,
    pub residents: &'b Residents,
}

/// An output, and how it came about.
struct Product {
    output: Output,
    /// The key of the job that merged the settings, or of the one that compiled the whole program.
    key: Option<Digest>,
    fallback: Option<Fallback>,
}

/// Says which inputs a failure is about.
pub fn build_error(stop: Stop, inputs: &[Input]) -> BuildError {
    let name = |position: u32| inputs.get(position as usize).map_or("", |input| &input.name);
    match stop {
        Stop::Cancelled => BuildError::Cancelled,
        Stop::Unread(positions) => BuildError::Unread(positions),
        Stop::Failed(Failure::Conflict { inputs: both, message }) => {
            let message = format!("{} and {}: {message}", name(both[0]), name(both[1]));
            BuildError::Failed(Failure::Conflict { inputs: both, message })
        }
        Stop::Failed(failure @ Failure::Invalid { input, .. }) => {
            BuildError::Input { name: name(input).into(), failure }
        }
        Stop::Failed(failure) => BuildError::Failed(failure),
    }
}

impl Build<'_> {
    pub fn run(&self, resident: &mut Resident, executor: &mut Executor<'_>) -> Result<Built, BuildError> {
        let (request, store, begun) = (self.request, executor.runner.store, Instant::now());
        let failed = |stop| build_error(stop, &request.inputs);
        if executor.runner.verifier.rate > 0.0 {
            *resident = Resident::default();
        }
        resident.revalidate(store, executor.runner.toolchain, &request.options);
        let digests = request.inputs.iter().map(|input| input.digest);
        let is_unchanged = resident.program.is_some() && resident.inputs.iter().map(|input| input.digest).eq(digests);
        executor.timeline.end_phase("recall");

        let reader = Reader { options: &request.options, for_analysis: false };
        let inputs = reader.read(&request.inputs, &resident.inputs, executor).map_err(failed)?;
        resident.inputs = inputs;
        executor.timeline.end_phase("read");
        executor.runner.sharing = self.begin_sharing(&resident.inputs, executor);
        let product = match self.split(resident, executor) {
            Ok(product) => product,
            Err(Stop::Failed(Failure::Refused(fallback))) => self.fall_back(fallback, &resident.inputs, executor)?,
            Err(stop @ (Stop::Cancelled | Stop::Unread(_) | Stop::Failed(Failure::Conflict { .. }))) => {
                return Err(failed(stop));
            }
            // A job can fail because an input is at fault, which only the whole program can show.
            Err(Stop::Failed(failure)) => self.fall_back(split_failed(failure), &resident.inputs, executor)?,
        };
        resident.program.take_if(|_| product.fallback.is_some());

        if let Some(sharing) = executor.runner.sharing.take() {
            sharing.offer(self.remote, resident.program.iter().flat_map(|program| program.keys()).chain(product.key));
        }
        let mut built = self.residents.with_history(&request.file, |kept| {
            let built = self.record(kept, resident, product, executor);
            kept.save_within(store, begun.elapsed());
            built
        });
        for alias in request.aliases.iter().chain(request.aliases.is_empty().then_some(&request.file)) {
            add_alias(store, alias, &request.file);
        }
        if let Some(program) = &mut resident.program {
            program.end_build();
        }
        executor.timeline.end_phase("record");
        if is_unchanged && built.rebuilt.is_empty() {
            executor.timeline.keep_phases(&["recall", "assemble", "record"]);
        }
        built.timeline = executor.timeline.take();
        match built.fallback {
            Some(fallback) if request.strict => Err(BuildError::Strict(fallback)),
            _ => Ok(built),
        }
    }

    fn begin_sharing(&self, inputs: &[Known], executor: &Executor<'_>) -> Option<Sharing> {
        let (request, runner) = (self.request, &executor.runner);
        let splits = inputs.iter().filter_map(|input| Some(&input.summary.parts.as_ref().ok()?.split));
        let fetcher =
            self.remote.fetcher(|| anchors(runner.toolchain, &request.options, request.contents(), splits))?;
        let fetches =
            self.residents.with_history(&request.file, |it| it.get(runner.store, &request.file).invalidated.is_empty());
        Some(Sharing { fetcher, fetches })
    }

    fn split(&self, resident: &mut Resident, executor: &mut Executor<'_>) -> Result<Product, Stop> {
        let Request { inputs, options, facts, exports, .. } = self.request;
        let parts = read::parts(&resident.inputs)?;
        let (settings, key) = read::settings(&parts, options, executor)?;
        program::check_bytes(inputs, &parts)?;
        let (options, exports, is_link) = (options.clone(), exports.clone(), self.request.is_link());
        let mode = Mode { options, facts: *facts, exports, is_link, is_gpu: settings.gpu };
        let kept = resident.program.take().filter(|kept| (&kept.mode, &kept.graph.settings) == (&mode, &settings));
        let mut program = kept.unwrap_or_else(|| Box::new(Program::new(mode, settings)));
        // Giving up halfway loses the graph, so an edit that another has overtaken gets as long as that would cost.
        let functions: usize = program.graph.slots.values().map(|slot| slot.functions).sum();
        executor.runner.grace = MAX_GRACE.min(COST_OF_FUNCTION * u32::try_from(functions).unwrap_or(u32::MAX));
        let output = program.build(inputs, &parts, executor);
        executor.runner.grace = Duration::ZERO;
        let output = output?;
        resident.program = Some(program);
        Ok(Product { output, key, fallback: None })
    }

    fn fall_back(
        &self,
        fallback: Fallback,
        inputs: &[Known],
        executor: &mut Executor<'_>,
    ) -> Result<Product, BuildError> {
        let request = self.request;
        // Only the pieces can be written as split DWARF.
        let needs_pieces = request.is_link() || request.options.split_dwarf.is_some();
        if needs_pieces || request.strict && fallback.reason != Reason::SplitFailed {
            return Err(BuildError::Strict(fallback));
        }
        executor.runner.abandon();
        let mut compile = || {
            let job = job::Whole {
                options: request.options.clone(),
                inputs: bytes_of(&request.inputs, 0..inputs.len() as u32).map_err(Stop::Unread)?,
                exports: request.exports.clone(),
                directory: inputs.iter().any(|input| input.summary.includes_files).then(|| request.directory.clone()),
            };
            let Done { key, reply: Compiled { output, warnings }, .. } = executor.run(Stage::Whole, job)?;
            executor.timeline.end_phase("whole");
            Ok((key, Output { files: vec![output.bytes().map_err(split_failed)?.into_owned()], warnings }))
        };
        let (key, output) = compile().map_err(|stop| build_error(stop, &request.inputs))?;
        Ok(Product { output, key: Some(key), fallback: Some(fallback) })
    }

    fn record(&self, kept: &mut Kept, resident: &Resident, product: Product, executor: &mut Executor<'_>) -> Built {
        let (request, store) = (self.request, executor.runner.store);
        let Product { output: Output { mut files, warnings: of_jobs }, key, fallback } = product;
        let summaries = || resident.inputs.iter().map(|input| &input.summary);
        let (mut seen, mut names) = (FxHashSet::default(), Vec::new());
        let route = match (&resident.program, fallback.as_ref().zip(key)) {
            (Some(program), _) => Some(Route::Split(program)),
            (None, whole) => {
                let all = summaries().flat_map(|summary| &summary.functions);
                names.extend(all.filter(|&name| name.is_empty() || seen.insert(name)).cloned());
                whole.map(|(fallback, key)| Route::Whole { functions: &names, key, fallback })
            }
        };
        let history = kept.get(store, &request.file);
        let (rebuilt, is_new) = route.map(|route| history.enter(request, route, executor)).unwrap_or_default();
        let of_settings = key.filter(|_| fallback.is_none());
        history.trace.summary_keys =
            summaries().flat_map(|summary| summary.keys.iter().copied()).chain(of_settings).collect();
        let health = executor.runner.verifier.conclude(store, |key| {
            let owner = history.trace.all().find(|(_, symbol)| symbol.jobs.iter().any(|job| job.key == key));
            owner.map(|(_, symbol)| demangle(&symbol.name).into())
        });
        if is_new {
            kept.note_change();
        }

        let mut seen = FxHashSet::default();
        // Those of reading are advice on how to write IR for `optd build`.
        let of_reading = summaries().flat_map(|summary| &summary.warnings).filter(|_| !request.is_link());
        let warnings = of_reading.chain(&of_jobs).filter(|&it| seen.insert(it));
        let graph = resident.program.as_ref().map(|program| &program.graph);
        Built {
            timeline: Vec::new(),
            object_sizes: files.iter().map(Vec::len).collect(),
            output: if files.len() == 1 { files.swap_remove(0) } else { files.concat() },
            functions: graph.map_or(names.len(), |graph| graph.slots.values().map(|slot| slot.functions).sum()),
            rebuilt,
            unsplit: graph.map(unsplit_groups).unwrap_or_default(),
            fallback,
            includes_files: summaries().any(|summary| summary.includes_files),
            warnings: warnings.cloned().collect(),
            health,
        }
    }
}

fn unsplit_groups(graph: &Graph) -> Vec<Unsplit> {
    let mut groups = Vec::new();
    for slot in graph.order.iter().map(|input| &graph.slots[input]) {
        for (fallback, symbols) in slot.parts.division.group.iter().flat_map(|group| &group.causes) {
            let symbols = symbols.iter().filter_map(|&index| slot.parts.split.symbols.get(index as usize));
            let functions: Vec<Name> =
                symbols.filter(|it| it.kind == Kind::Function).map(|it| it.name.clone()).collect();
            let (reason, detail) = (fallback.reason.name().into(), fallback.detail.clone());
            groups.push(Unsplit { input: slot.name.clone(), reason, detail, functions });
        }
    }
    groups
}
