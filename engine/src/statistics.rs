//! The counters behind `optd status`.

use std::collections::BTreeMap;
use std::fmt;

use bincode::{Decode, Encode};
use optd_jobs::{Effort, Step};
use serde::{Deserialize, Serialize};

/// What a job is counted under.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    Read,
    /// Reading only those bodies of an input that differ from its last version's.
    Reread,
    /// Taking an unsplit group out of its input.
    Extract,
    /// Merging the inputs' targets and module flags.
    Settings,
    Analyze,
    /// Putting the solver's conclusions into a body.
    Solve,
    /// Cutting callees down to what one function's calls can reach.
    Narrow,
    Simplify,
    Finish,
    Structurize,
    /// Polly's look at a function, for `optd analyze`.
    Scops,
    /// Compiling a module's variables.
    Data,
    /// Compiling an unsplit group.
    Unsplit,
    /// Writing an output that is not assembled from pieces.
    Join,
    Whole,
}

/// How far a build has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Progress {
    pub stage: Stage,
    /// Functions that have been through `simplify`, or through `analyze` while that is the stage.
    pub done: u32,
    pub total: u32,
}

impl Stage {
    /// The step whose running makes a function count as rebuilt.
    pub fn step(self) -> Option<Step> {
        match self {
            Self::Analyze => Some(Step::Analyze),
            Self::Simplify => Some(Step::Simplify),
            Self::Finish => Some(Step::Finish),
            Self::Structurize => Some(Step::Structurize),
            _ => None,
        }
    }
}

impl fmt::Display for Stage {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode, Serialize, Deserialize)]
#[serde(default)]
pub struct StageCounters {
    pub hits: u64,
    pub misses: u64,
    /// Workers' time spent on the misses.
    pub seconds: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Encode, Decode, Serialize, Deserialize)]
#[serde(default)]
pub struct Counters {
    pub builds: u64,
    pub failed_builds: u64,
    pub steps: BTreeMap<Stage, StageCounters>,
    /// Builds done in one piece, by reason.
    pub fallbacks: BTreeMap<String, u64>,
    /// Builds with a group of functions that is compiled in one piece, by reason.
    pub unsplit: BTreeMap<String, u64>,
    /// The CPU time that LLVM's passes took for the hits, less what optd has spent on other things than those passes.
    pub seconds_saved: f64,
    /// The same for the builds in which that came to less than nothing, as it does in a cold one.
    pub seconds_lost: f64,
    pub solver: SolverCounters,
    /// Hits that were computed again to check them, and how many of those came out differently.
    pub verified: u64,
    pub differences: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Encode, Decode, Serialize, Deserialize)]
#[serde(default)]
pub struct SolverCounters {
    pub records_reused: u64,
    /// Of the functions that an earlier solve had evaluated.
    pub expressions_forgotten: u64,
    pub expressions_kept: u64,
    /// Functions whose inputs changed while their conclusions did not, and those of the next three.
    pub rebuilds_avoided: u64,
    /// A constant changed where they cannot read it.
    pub spared_by_constants: u64,
    /// A callee changed where their calls cannot reach.
    pub spared_by_callees: u64,
    /// An integer changed that they only pass on.
    pub spared_by_holes: u64,
    /// Workers' time in optd's own analyses.
    pub analysis_seconds: f64,
    /// The daemon's time in the solver.
    pub solve_seconds: f64,
}

impl Counters {
    pub(crate) fn count_hits(&mut self, stage: Stage, jobs: u64, microseconds_saved: u64) {
        self.steps.entry(stage).or_default().hits += jobs;
        self.seconds_saved += microseconds_saved as f64 / 1e6;
    }

    pub(crate) fn count_miss(&mut self, stage: Stage, microseconds: u64, effort: Effort) {
        let counters = self.steps.entry(stage).or_default();
        counters.misses += 1;
        counters.seconds += microseconds as f64 / 1e6;
        self.charge(effort.all.saturating_sub(effort.in_passes));
    }

    /// For CPU time that a plain compiler would not have spent.
    pub(crate) fn charge(&mut self, microseconds: u64) {
        self.seconds_saved -= microseconds as f64 / 1e6;
    }

    pub fn add(&mut self, other: &Self) {
        self.builds += other.builds;
        self.failed_builds += other.failed_builds;
        self.seconds_saved += other.seconds_saved.max(0.0);
        self.seconds_lost += other.seconds_lost - other.seconds_saved.min(0.0);
        self.verified += other.verified;
        self.differences += other.differences;
        self.solver.records_reused += other.solver.records_reused;
        self.solver.expressions_forgotten += other.solver.expressions_forgotten;
        self.solver.expressions_kept += other.solver.expressions_kept;
        self.solver.rebuilds_avoided += other.solver.rebuilds_avoided;
        self.solver.spared_by_constants += other.solver.spared_by_constants;
        self.solver.spared_by_callees += other.solver.spared_by_callees;
        self.solver.spared_by_holes += other.solver.spared_by_holes;
        self.solver.analysis_seconds += other.solver.analysis_seconds;
        self.solver.solve_seconds += other.solver.solve_seconds;
        for (&stage, counters) in &other.steps {
            let total = self.steps.entry(stage).or_default();
            total.hits += counters.hits;
            total.misses += counters.misses;
            total.seconds += counters.seconds;
        }
        for (reason, count) in &other.fallbacks {
            *self.fallbacks.entry(reason.clone()).or_default() += count;
        }
    }
}
