//! A program's history, and how a build is entered in it.

use std::sync::Arc;
use std::time::SystemTime;

use bincode::{Decode, Encode};
use optd_jobs::{Digest, Fallback, Name, Options, Step};
use rustc_hash::{FxHashMap, FxHashSet};

use super::explain::Explainer;
use super::findings::Analyzed;
use super::rebuild::{Cause, Explanation, Occasion, Rebuild, Spared};
use super::revision::Revision;
use super::ripple::Ripple;
use super::trace::{Trace, Traced};
use super::tracing;
use crate::graph::{SymbolId, fingerprint};
use crate::program::Program;
use crate::request::{Facts, QueryError, Request};
use crate::run::batch::Executor;
use crate::statistics::Stage;

const ALL_STEPS: [Step; 3] = [Step::Analyze, Step::Simplify, Step::Finish];

/// Losing it loses explanations, never a result.
#[derive(Default, Encode, Decode)]
pub struct History {
    pub file: String,
    /// Whether `file` is the output's path, which a later build of a single input may take for an alias.
    pub is_named_by_output: bool,
    pub builds: u64,
    pub built_with: Configuration,
    /// See [`Request::contents`].
    pub contents: Digest,
    pub fallback: Option<Fallback>,
    pub trace: Trace,
    pub previous: Previous,
    /// Where the last build's changes stopped.
    pub spared: Vec<Spared>,
    /// The functions that `optd invalidate` has dropped since the last build.
    pub invalidated: Vec<Name>,
    /// How many symbols the trace has, and about how much memory they take.
    pub symbols: usize,
    pub footprint: usize,
}

#[derive(Clone, Default, PartialEq, Eq, Encode, Decode)]
pub struct Configuration {
    pub toolchain: Digest,
    pub options: Options,
    pub facts: Facts,
    pub exports: Option<Vec<Name>>,
}

/// The version of the program that was built before the last one.
#[derive(Clone, Default, Encode, Decode)]
pub enum Previous {
    #[default]
    None,
    /// It has no analyses.
    Whole,
    /// The functions that the last build changed, as they were.
    Superseded(Vec<Analyzed>),
}

/// How a build has come by its output.
#[derive(Clone, Copy)]
pub enum Route<'r> {
    Split(&'r Program),
    Whole { functions: &'r [Name], key: Digest, fallback: &'r Fallback },
}

/// The trace of a program that is only analyzed, and the functions of `earlier` that differ in it.
pub fn compare(mut earlier: Trace, program: &Program) -> (Trace, Vec<Analyzed>) {
    let revision = tracing::follow(&mut earlier, program);
    let superseded = Analyzed::superseded(&earlier, &revision);
    (earlier, superseded)
}

/// The steps for which LLVM has run.
fn steps_run(function: &Traced, executor: &Executor<'_>) -> Vec<Step> {
    let stages = function.jobs.iter().filter(|job| executor.ran(job.key)).map(|job| job.stage);
    let mut steps: Vec<Step> = stages.clone().filter_map(Stage::step).collect();
    steps.extend(stages.filter(|&stage| stage == Stage::Unsplit).flat_map(|_| ALL_STEPS));
    steps.dedup();
    steps
}

impl History {
    /// Returns the functions for which LLVM has run, sorted, and whether there is anything new to save.
    pub fn enter(&mut self, request: &Request, route: Route<'_>, executor: &mut Executor<'_>) -> (Vec<Name>, bool) {
        let (options, facts, exports) = (request.options.clone(), request.facts, request.exports.clone());
        let built_with = Configuration { toolchain: executor.runner.toolchain, options, facts, exports };
        let overall = self.overall_cause(&built_with, route);
        let is_same_version = self.builds > 0 && (self.contents, &self.built_with) == (request.contents(), &built_with);
        let (revision, fallback, solver) = match route {
            Route::Split(program) => (tracing::follow(&mut self.trace, program), None, Some(&program.solution.solver)),
            Route::Whole { functions, key, fallback } => {
                (tracing::follow_whole(&mut self.trace, functions, key), Some(fallback.clone()), None)
            }
        };
        self.account(&revision);

        let trace = &self.trace;
        let steps = |function| match route {
            Route::Split(_) => steps_run(function, executor),
            Route::Whole { key, .. } => ALL_STEPS.into_iter().filter(|_| executor.ran(key)).collect(),
        };
        let ran = revision.functions(trace).map(|(id, function)| (id, steps(function)));
        let ran: FxHashMap<SymbolId, Vec<Step>> = ran.filter(|(_, steps)| !steps.is_empty()).collect();
        let is_repeat = is_same_version && ran.is_empty() && self.invalidated.is_empty();
        if is_repeat && self.fallback.is_some() == fallback.is_some() {
            revision.hand_down(&mut self.trace);
            return (Vec::new(), false);
        }

        if !is_same_version {
            self.previous = match (self.builds, &self.fallback) {
                (0, _) => Previous::None,
                (_, Some(_)) => Previous::Whole,
                (_, None) => Previous::Superseded(Analyzed::superseded(trace, &revision)),
            };
        }
        self.builds += 1;
        let ripple = Ripple::new(trace, &revision, solver);
        self.spared = ripple.spared(|id| ran.contains_key(&id), &mut executor.counters.solver);

        let time = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_secs());
        let (invalidated, leads) = (self.invalidated.iter().collect(), FxHashMap::default());
        let mut explainer = Explainer { trace, revision: &revision, ripple: &ripple, invalidated, overall, leads };
        let (mut occasions, mut rebuilds) = (FxHashSet::<Arc<Occasion>>::default(), Vec::new());
        for (id, steps) in ran {
            let (cause, rest) = explainer.chain(id);
            let occasion = Arc::new(Occasion { build: self.builds, time, steps, cause, rest });
            let occasion = occasions.get(&occasion).cloned().unwrap_or(occasion);
            occasions.insert(occasion.clone());
            rebuilds.push((id, occasion));
        }
        let mut rebuilt: Vec<Name> = rebuilds.iter().map(|&(id, _)| trace.name(id)).collect();
        rebuilt.sort_unstable();
        for (id, rebuild) in rebuilds {
            if let Some(function) = &mut self.trace.symbols[id] {
                function.rebuild = Some(rebuild);
            }
        }
        revision.hand_down(&mut self.trace);
        self.invalidated.clear();
        (self.built_with, self.contents, self.fallback) = (built_with, request.contents(), fallback);
        (self.file, self.is_named_by_output) = (request.file.clone(), request.aliases.is_empty());
        (rebuilt, true)
    }

    fn account(&mut self, revision: &Revision) {
        for symbol in revision.written.iter().filter_map(|&id| self.trace.get(id)) {
            (self.symbols, self.footprint) = (self.symbols + 1, self.footprint + symbol.footprint());
        }
        for symbol in revision.displaced.values() {
            self.symbols = self.symbols.saturating_sub(1);
            self.footprint = self.footprint.saturating_sub(symbol.footprint());
        }
    }

    fn overall_cause(&self, now: &Configuration, route: Route<'_>) -> Option<Cause> {
        match route {
            Route::Whole { fallback, .. } => Some(Cause::Whole { reason: fallback.to_string() }),
            _ if self.builds == 0 => Some(Cause::FirstBuild),
            _ if self.built_with.toolchain != now.toolchain => Some(Cause::ToolchainChanged),
            _ if self.built_with != *now => Some(Cause::OptionsChanged),
            _ if self.fallback.is_some() => Some(Cause::WasWhole),
            Route::Split(program) => {
                (self.trace.settings != fingerprint(&program.graph.settings)).then_some(Cause::SettingsChanged)
            }
        }
    }

    /// Why one function was last rebuilt, or why each was.
    pub fn explain(&self, function: Option<&str>) -> Result<Explanation, QueryError> {
        let (file, trace, mut spared) = (self.file.clone(), &self.trace, self.spared.clone());
        let mut never_rebuilt = Vec::new();
        let asked: Vec<&Traced> = match function {
            None => trace.functions().collect(),
            Some(name) => trace.find(name, Traced::is_function).into_iter().map(|(_, found)| found).collect(),
        };
        if let Some(name) = function {
            if asked.is_empty() {
                return Err(QueryError::NoSuchSymbol { file, kind: "function", name: name.into() });
            }
            spared.retain(|spared| asked.iter().any(|function| function.name == spared.function));
            never_rebuilt.extend(asked.iter().filter(|it| it.rebuild.is_none()).map(|it| it.name.clone()));
        }
        let mut rebuilds: Vec<Rebuild> =
            asked.iter().filter_map(|it| Some(it.rebuild.as_ref()?.of(&it.name))).collect();
        rebuilds.sort_by(|a, b| (b.build, a.chain.len(), &a.function).cmp(&(a.build, b.chain.len(), &b.function)));
        let (functions, keys) = (trace.functions().count(), Digest::of(&trace.keys()).to_string());
        Ok(Explanation { file, builds: self.builds, functions, keys, rebuilds, never_rebuilt, spared })
    }
}
