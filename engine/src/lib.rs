//! Builds one module at a time from cached results, and can say afterwards what it did and why.
//!
//! [`Engine`] is the way in. `build` picks the route, `split` is the function-by-function one, `assemble` writes
//! the object, and `pool` talks to the workers.
//!
//! May depend on `optd-jobs`, `optd-passes`, `optd-remote` and `optd-store`. Never on `optd-llvm`: the daemon does not
//! load LLVM.

mod analysis;
mod build;
mod explain;
mod findings;
mod invalidate;
mod ledger;
mod memo;
mod names;
mod outcome;
mod pool;
mod read;
mod remarks;
mod ripple;
mod runner;
mod seats;
mod shared;
mod split;
mod stamp;
mod statistics;
mod timeline;
mod toolchain;
mod trace;
mod verify;
mod worker;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bincode::{Decode, Encode};
use optd_jobs::{Digest, Failure, Name};
use optd_remote::Remote;
pub use optd_store::Store;
use parking_lot::Mutex;
use serde::Serialize;

pub use crate::analysis::{Analyses, Question, Topic};
pub use crate::build::{BuildError, Built, Facts, Input, Request, Unsplit};
pub use crate::explain::{Cause, Link, Rebuild};
pub use crate::invalidate::{Dependent, Invalidation, Target};
use crate::ledger::Ledger;
use crate::memo::Memos;
pub use crate::names::demangle;
use crate::pool::Pool;
pub use crate::pool::{Cancel, Loan};
pub use crate::ripple::Spared;
pub use crate::runner::Progress;
use crate::runner::Runner;
use crate::seats::Seats;
pub use crate::stamp::Stamp;
pub use crate::statistics::{Counters, SolverCounters, Stage, StageCounters};
pub use crate::timeline::{Activity, Span};
pub use crate::verify::Health;
use crate::verify::Verifier;
pub use crate::worker::{Limits, RAISE_LIMITS};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resources {
    pub cache_bytes: u64,
    pub graph_memory: u64,
    pub workers: usize,
    pub limits: Limits,
    /// The share of hits that are computed again and compared, from 0 to 1.
    pub verify: f64,
}

#[derive(Debug, thiserror::Error)]
pub enum QueryError {
    #[error("the cache has no build of {0}; compile it with optd-cc first, or if it is IR, run `optd build` on it")]
    NeverBuilt(String),
    #[error("the last build of {file} has no {kind} named {name}; give its IR name or its demangled name")]
    NoSuchSymbol { file: String, kind: &'static str, name: String },
    #[error("{0} has no analyses, because {1}")]
    NotAnalyzed(String, String),
    #[error("{0}; mend that and try again")]
    Outage(String),
    #[error("{0}")]
    Failed(String),
}

#[derive(Clone, Debug, Encode, Decode, Serialize)]
pub struct Explanation {
    pub file: String,
    /// How many versions of the file have been built.
    pub builds: u64,
    pub functions: usize,
    /// Newest first.
    pub rebuilds: Vec<Rebuild>,
    /// Functions that were asked about and whose results have always come from the cache.
    pub never_rebuilt: Vec<Name>,
    /// Functions that the last build's changes reached but did not alter.
    pub spared: Vec<Spared>,
}

#[derive(Clone, Debug, Encode, Decode, Serialize)]
pub struct Load {
    pub workers: usize,
    pub max_workers: usize,
    pub running: usize,
    pub queued: usize,
}

/// The graphs that are kept between builds.
#[derive(Clone, Debug, Encode, Decode, Serialize)]
pub struct Residency {
    pub programs: usize,
    pub bytes: u64,
    pub limit: u64,
}

pub struct Engine {
    graph_memory: Mutex<u64>,
    store: Arc<Store>,
    remote: Remote,
    pool: Arc<Pool>,
    counters: Mutex<Counters>,
    memos: Memos,
    verify: Mutex<f64>,
    seats: Seats,
}

impl Engine {
    /// `worker` is the path of the `optd-worker` program.
    pub fn new(cache: &Path, worker: PathBuf, resources: Resources, counters: Counters) -> Self {
        let store = Arc::new(Store::open(cache, resources.cache_bytes));
        let pool = Pool::new(store.clone(), worker, resources.workers, resources.limits);
        Self {
            remote: Remote::new(store.clone()),
            graph_memory: Mutex::new(resources.graph_memory),
            store,
            pool,
            counters: Mutex::new(counters),
            memos: Memos::default(),
            verify: Mutex::new(resources.verify),
            seats: Seats::new(resources.workers),
        }
    }

    pub fn reconfigure(&self, resources: Resources) {
        *self.graph_memory.lock() = resources.graph_memory;
        *self.verify.lock() = resources.verify;
        self.store.set_limit(resources.cache_bytes);
        self.seats.resize(resources.workers);
        self.pool.resize(resources.workers, resources.limits);
    }

    /// Identifies the LLVM and the workers that a build would use now.
    pub fn toolchain(&self) -> Result<Digest, BuildError> {
        self.pool.toolchain().map_err(|cause| BuildError::Failed(Failure::Crashed(cause)))
    }

    /// The same without waiting: `None` if their files have changed since it was last found out.
    pub fn known_toolchain(&self) -> Option<Digest> {
        self.pool.known_toolchain()
    }

    /// Runs `work` with a seat, a runner and the solver that last saw `file`.
    fn run<T>(
        &self,
        file: &str,
        cancel: &Cancel,
        report: &dyn Fn(Progress),
        mut work: impl FnMut(&mut Runner<'_>, &mut memo::Memo) -> Result<T, BuildError>,
    ) -> Result<T, BuildError> {
        let _seat = self.seats.take();
        self.store.recover();
        let mut toolchain = self.toolchain()?;
        loop {
            let mut runner = Runner::new(&self.store, &self.pool, toolchain, cancel, report);
            let mut memo = self.memos.take(file);
            let result = work(&mut runner, &mut memo);
            self.memos.keep(file, memo);
            self.store.commit();
            self.counters.lock().add(&runner.counters);
            // A build that an upgrade of LLVM has overtaken has either failed or used the old one.
            match (!cancel.is_cancelled()).then(|| self.toolchain()) {
                Some(Ok(upgraded)) if upgraded != toolchain => toolchain = upgraded,
                _ => return result,
            }
        }
    }

    fn build_and_verify(
        &self,
        runner: &mut Runner<'_>,
        memo: &mut memo::Memo,
        request: &Request,
    ) -> Result<Built, BuildError> {
        runner.verifier = Verifier::new(if request.verify { 1.0 } else { *self.verify.lock() });
        let result = build::build(runner, memo, &self.remote, request);
        let health = runner.verifier.conclude(&self.store, || Some(Ledger::load(&self.store, &request.file)?.trace));
        for difference in &health.differences {
            tracing::error!(fault = "verify", "{}: {difference}", request.file);
        }
        runner.counters.verified += health.verified;
        runner.counters.differences += health.differences.len() as u64;
        result.map(|built| Built { health, ..built })
    }

    pub fn build(&self, request: &Request, cancel: &Cancel, report: &dyn Fn(Progress)) -> Result<Built, BuildError> {
        request.check()?;
        let begun = std::time::Instant::now();
        let result =
            self.run(&request.file, cancel, report, |runner, memo| self.build_and_verify(runner, memo, request));
        if let Ok(built) = &result {
            let (rebuilt, fallback) = (built.rebuilt.len(), built.fallback.as_ref().map(ToString::to_string));
            tracing::info!(file = request.file, functions = built.functions, rebuilt, fallback, time = ?begun.elapsed(), "built");
        }

        let mut counters = self.counters.lock();
        match &result {
            Ok(built) => {
                counters.builds += 1;
                if let Some(fallback) = &built.fallback {
                    *counters.fallbacks.entry(fallback.reason.name().into()).or_default() += 1;
                }
            }
            Err(BuildError::Cancelled) => {}
            Err(_) => counters.failed_builds += 1,
        }
        result
    }

    /// For what only the store can do. A build can do without it, but these would answer as if it were empty.
    pub fn with_store<T>(&self, action: impl FnOnce(&Store) -> T) -> Result<T, QueryError> {
        self.store.recover();
        let value = action(&self.store);
        self.store.outage().map_or(Ok(value), |problem| Err(QueryError::Outage(problem)))
    }

    fn ledger(&self, file: &str) -> Result<Ledger, QueryError> {
        self.with_store(|store| Ledger::find(store, file))?.ok_or_else(|| QueryError::NeverBuilt(file.into()))
    }

    /// Why one function was last rebuilt, or why each was.
    pub fn explain(&self, file: &str, function: Option<&str>) -> Result<Explanation, QueryError> {
        let Ledger { file, builds, trace, mut rebuilds, mut spared, .. } = self.ledger(file)?;
        let mut never_rebuilt = Vec::new();
        if let Some(name) = function {
            let found = trace.find(name, |symbol| symbol.is_function());
            if found.is_empty() {
                return Err(QueryError::NoSuchSymbol { file, kind: "function", name: name.into() });
            }
            never_rebuilt.extend(found.into_iter().map(|index| trace.symbols[index].name.clone()));
            rebuilds.retain(|name, _| never_rebuilt.contains(name));
            spared.retain(|spared| never_rebuilt.contains(&spared.function));
            never_rebuilt.retain(|name| !rebuilds.contains_key(name));
        }
        let mut rebuilds: Vec<Rebuild> = rebuilds.into_values().collect();
        rebuilds.sort_by_key(|rebuild| (std::cmp::Reverse(rebuild.build), rebuild.chain.len()));
        Ok(Explanation { file, builds, functions: trace.functions().count(), rebuilds, never_rebuilt, spared })
    }

    pub fn invalidate(&self, file: &str, target: &Target, dry_run: bool) -> Result<Invalidation, QueryError> {
        let mut ledger = self.ledger(file)?;
        let (mut functions, mut keys) = invalidate::reach(&self.store, &ledger, target)?;
        functions.sort_by(|a, b| a.name.cmp(&b.name));
        keys.sort_unstable();
        keys.dedup();
        self.with_store(|store| {
            keys.retain(|key| if dry_run { store.contains(&key.0) } else { store.remove(&key.0) })
        })?;
        if !dry_run {
            let mut memo = self.memos.take(&ledger.file);
            let names: rustc_hash::FxHashSet<&str> = functions.iter().map(|function| &*function.name).collect();
            for (index, _) in memo.symbols.iter().enumerate().filter(|(_, name)| names.contains(&***name)) {
                memo.solver.forget(optd_passes::SymbolId::new(index));
            }
            self.memos.keep(&ledger.file, memo);
            ledger.shortcut = None;
            ledger.invalidated.extend(functions.iter().map(|function| function.name.clone()));
            ledger.save(&self.store);
            self.store.commit();
        }
        Ok(Invalidation { file: Some(ledger.file), functions, results: keys.len() })
    }

    pub fn invalidate_all(&self, dry_run: bool) -> Result<Invalidation, QueryError> {
        let results = self.with_store(|store| if dry_run { store.count() } else { store.clear() })?;
        Ok(Invalidation { results, ..Invalidation::default() })
    }

    pub fn residency(&self) -> Residency {
        Residency { programs: 0, bytes: 0, limit: *self.graph_memory.lock() }
    }

    /// Writes what `explain` needs after a restart. Each build has done that already.
    pub fn save_records(&self) {}

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn remote(&self) -> &Remote {
        &self.remote
    }

    pub fn counters(&self) -> parking_lot::MutexGuard<'_, Counters> {
        self.counters.lock()
    }

    /// Ends the workers. Builds must have been cancelled first.
    pub fn stop(&self, patience: std::time::Duration) {
        self.pool.dismiss(patience);
    }

    pub fn lend_core(&self) -> Loan<'_> {
        self.pool.lend_core()
    }

    pub fn load(&self) -> Load {
        self.pool.load()
    }
}

/// Starts a worker and returns the version of the LLVM that it loads.
pub fn probe_worker(program: &Path, limits: Limits) -> Result<String, String> {
    worker::persevere(&|| true, || worker::Worker::start(program, limits))
        .map(|worker| worker.greeting.llvm_version.clone())
}

/// Has a worker look at the options that only LLVM can judge. [`Failure::Usage`] means that they are wrong.
pub fn check_options(program: &Path, limits: Limits, options: optd_jobs::Options) -> Result<(), Failure> {
    let job = optd_jobs::Job::Check { options };
    let answer = worker::persevere(&|| true, || worker::Worker::start(program, limits)?.run(&job, &|| true));
    answer.map_err(Failure::Crashed)?.map(drop)
}
