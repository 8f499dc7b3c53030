//! Builds programs from cached results, keeps their graphs between builds, and can say afterwards what it did and why.
//!
//! [`Engine`] is the way in, and [`simplify_region`] is all that a worker on a farm uses. From the bottom up:
//!
//! - `run` gets jobs done, by the store or by a worker, and `summary` is an input once it has been read.
//! - `graph` holds a program's symbols, logs what changes in them and knows who has read what.
//! - `plan` and `unsplit` decide what a job sees and when it may run. They need no LLVM, file system or clock.
//! - `phases` has a module for each phase of a build, and `program` takes a graph through them.
//! - `history` is what `explain`, `invalidate` and `analyze` work from.
//! - `build` is one build with its fallback, and `resident` is what stays in memory after it.
//!
//! May depend on `optd-farm`, `optd-jobs`, `optd-link`, `optd-passes`, `optd-remote` and `optd-store`. Never on `optd-llvm`: the
//! daemon does not load LLVM.

mod analysis;
mod build;
mod engine;
mod graph;
mod history;
mod limits;
mod names;
mod phases;
mod plan;
mod program;
mod request;
mod resident;
mod run;
mod stamp;
mod statistics;
mod summary;
mod timeline;
mod unsplit;
mod verdicts;

pub use optd_store::Store;

pub use crate::analysis::{Analyses, Question, Topic};
pub use crate::engine::{Engine, Resources, check_options, probe_farm, probe_worker, run_alone};
pub use crate::history::invalidate::{Dependent, Invalidation, Target};
pub use crate::history::rebuild::{Cause, Explanation, Link, Rebuild, Spared, SparedBy};
pub use crate::names::demangle;
pub use crate::phases::simplify::simplify_region;
pub use crate::request::{BuildError, Built, Facts, Health, Input, QueryError, Request, Unsplit};
pub use crate::resident::Residency;
pub use crate::run::cancel::Cancel;
pub use crate::run::farm::standing::{FarmCounters, FarmStatus};
pub use crate::run::pool::{Load, Loan};
pub use crate::run::worker::{Limits, RAISE_LIMITS};
pub use crate::stamp::Stamp;
pub use crate::statistics::{Counters, Progress, SolverCounters, Stage, StageCounters};
pub use crate::timeline::{Activity, Span};
pub use crate::verdicts::{Verdict, Verdicts};
