//! The way in: builds, and the questions and commands that are about past ones.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use optd_farm::Fault;
use optd_jobs::{Digest, Failure, Job, Options, job};
use optd_remote::Remote;
use optd_store::Store;
use parking_lot::{Mutex, MutexGuard};

use crate::build::Build;
use crate::history::invalidate::{self, Invalidation, Target};
use crate::history::kept::{Kept, alias};
use crate::history::rebuild::Explanation;
use crate::history::record::History;
use crate::request::{BuildError, Built, QueryError, Request};
use crate::resident::{Residency, Residents};
use crate::run::batch::Executor;
use crate::run::cancel::Cancel;
use crate::run::farm::session::Session;
use crate::run::farm::standing::FarmStatus;
use crate::run::pool::{Load, Loan, Pool};
use crate::run::runner::Runner;
use crate::run::seats::Seats;
use crate::run::toolchain::Toolchain;
use crate::run::verify::Verifier;
use crate::run::worker::{Limits, Worker, retry};
use crate::statistics::{Counters, Progress};
use crate::timeline::Timeline;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Resources {
    pub cache_bytes: u64,
    /// The most that the graphs may take which stay between builds.
    pub graph_memory: u64,
    pub workers: usize,
    pub limits: Limits,
    /// The share of hits that are computed again and compared, from 0 to 1.
    pub verify: f64,
}

pub struct Engine {
    store: Arc<Store>,
    remote: Remote,
    pool: Arc<Pool>,
    counters: Mutex<Counters>,
    residents: Residents,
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
            store,
            pool,
            counters: Mutex::new(counters),
            residents: Residents::new(resources.graph_memory),
            verify: Mutex::new(resources.verify),
            seats: Seats::new(resources.workers),
        }
    }

    pub fn reconfigure(&self, resources: Resources) {
        *self.verify.lock() = resources.verify;
        self.store.set_limit(resources.cache_bytes);
        self.residents.set_limit(&self.store, resources.graph_memory);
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

    /// Runs `work`, which has `bytes` of input to read, with a seat and an executor.
    pub(crate) fn with_executor<T>(
        &self,
        bytes: usize,
        cancel: &Cancel,
        report: &dyn Fn(Progress),
        mut work: impl FnMut(&mut Executor<'_>) -> Result<T, BuildError>,
    ) -> Result<T, BuildError> {
        let _seat = self.seats.take(bytes, cancel).ok_or(BuildError::Cancelled)?;
        self.store.recover();
        let mut toolchain = self.toolchain()?;
        loop {
            let mut executor = Executor::new(Runner::new(&self.store, &self.pool, toolchain, cancel), report);
            let (begun, result) = (optd_jobs::thread_microseconds(), work(&mut executor));
            self.store.commit();
            executor.counters.charge(optd_jobs::thread_microseconds().saturating_sub(begun));
            if !matches!(result, Err(BuildError::Unread(_))) {
                self.counters.lock().add(&executor.counters);
            }
            // A build that an upgrade of LLVM has overtaken has either failed or used the old one.
            match (!cancel.is_cancelled()).then(|| self.toolchain()) {
                Some(Ok(upgraded)) if upgraded != toolchain => toolchain = upgraded,
                _ => return result,
            }
        }
    }

    pub fn build(&self, request: &Request, cancel: &Cancel, report: &dyn Fn(Progress)) -> Result<Built, BuildError> {
        if request.inputs.is_empty() {
            return Err(BuildError::Failed(Failure::Usage("there is nothing to build; name an input".into())));
        }
        let begun = Instant::now();
        let bytes = request.inputs.iter().filter_map(|input| input.bytes.as_ref()).map(|it| it.footprint()).sum();
        let result = self.with_executor(bytes, cancel, report, |executor| self.build_in(executor, request));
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
                let reasons: std::collections::BTreeSet<&String> = built.unsplit.iter().map(|it| &it.reason).collect();
                for reason in reasons {
                    *counters.unsplit.entry(reason.clone()).or_default() += 1;
                }
            }
            Err(BuildError::Cancelled | BuildError::Unread(_)) => {}
            Err(_) => counters.failed_builds += 1,
        }
        result
    }

    fn build_in(&self, executor: &mut Executor<'_>, request: &Request) -> Result<Built, BuildError> {
        executor.runner.verifier = Verifier::new(if request.verify { 1.0 } else { *self.verify.lock() });
        executor.timeline = if request.trace { Timeline::begin() } else { Timeline::default() };
        let mut resident = self.residents.take(&request.file);
        let result = Build { request, remote: &self.remote, residents: &self.residents }.run(&mut resident, executor);
        let health = match &result {
            Ok(built) => built.health.clone(),
            Err(_) => executor.runner.verifier.conclude(&self.store, |_| None),
        };
        for difference in &health.differences {
            tracing::error!(fault = "verify", "{}: {difference}", request.file);
            self.residents.drop_graphs();
        }
        executor.counters.verified += health.verified;
        executor.counters.differences += health.differences.len() as u64;
        self.residents.keep(&self.store, &request.file, resident);
        result
    }

    /// For what only the store can do. A build can do without it, but these would answer as if it were empty.
    pub fn with_store<T>(&self, action: impl FnOnce(&Store) -> T) -> Result<T, QueryError> {
        self.store.recover();
        let value = action(&self.store);
        self.store.outage().map_or(Ok(value), |problem| Err(QueryError::Outage(problem)))
    }

    /// Runs `action` on the history of the program that `path` is the input or the output of, if there is one.
    pub(crate) fn with_history<T>(&self, path: &str, action: impl FnOnce(&mut Kept, &str) -> T) -> Option<T> {
        let look = |file: &str, wanted: fn(&History) -> bool| {
            self.residents.with_history(file, |kept| wanted(kept.get(&self.store, file)))
        };
        let is_input = look(path, |history| history.builds > 0 && !history.is_named_by_output);
        let file = (!is_input).then(|| alias(&self.store, path)).flatten().unwrap_or_else(|| path.into());
        let found = look(&file, |history| history.builds > 0);
        let result = found.then(|| self.residents.with_history(&file, |kept| action(kept, &file)));
        self.residents.evict(&self.store);
        result
    }

    /// Why one function was last rebuilt, or why each was.
    pub fn explain(&self, file: &str, function: Option<&str>) -> Result<Explanation, QueryError> {
        let explained =
            self.with_store(|store| self.with_history(file, |kept, file| kept.get(store, file).explain(function)));
        explained?.ok_or_else(|| QueryError::NeverBuilt(file.into()))?
    }

    pub fn invalidate(&self, file: &str, target: &Target, dry_run: bool) -> Result<Invalidation, QueryError> {
        let store = &*self.store;
        let invalidate = |kept: &mut Kept, file: &str| {
            let history = kept.get(store, file);
            let (mut functions, mut keys) = invalidate::reach(store, history, target)?;
            functions.sort_by(|a, b| a.name.cmp(&b.name));
            keys.sort_unstable();
            keys.dedup();
            keys.retain(|key| if dry_run { store.contains(&key.0) } else { store.remove(&key.0) });
            if !dry_run {
                history.invalidated.extend(functions.iter().map(|function| function.name.clone()));
                kept.note_change();
                kept.save(store);
                store.commit();
            }
            Ok(Invalidation { file: Some(file.into()), functions, results: keys.len() })
        };
        self.with_store(|_| self.with_history(file, invalidate))?.ok_or_else(|| QueryError::NeverBuilt(file.into()))?
    }

    pub fn invalidate_all(&self, dry_run: bool) -> Result<Invalidation, QueryError> {
        let results = self.with_store(|store| if dry_run { store.count() } else { store.clear() })?;
        Ok(Invalidation { results, ..Invalidation::default() })
    }

    pub fn set_farm(&self, settings: Option<&optd_farm::Settings>) {
        self.pool.set_farm(settings);
    }

    pub fn farm_status(&self) -> Option<FarmStatus> {
        self.pool.with_farm(|farm| farm.status())
    }

    pub fn zero_farm_counters(&self) {
        self.pool.with_farm(|farm| farm.zero_counters());
    }

    pub fn store(&self) -> &Store {
        &self.store
    }

    pub fn remote(&self) -> &Remote {
        &self.remote
    }

    pub fn counters(&self) -> MutexGuard<'_, Counters> {
        self.counters.lock()
    }

    pub fn residency(&self) -> Residency {
        self.residents.residency()
    }

    /// Writes what `explain` needs after a restart, where that has waited long enough to be worth it.
    pub fn save_records(&self) {
        self.residents.for_each_history(|history| history.save_if_overdue(&self.store));
    }

    /// Ends the workers, and writes all that `explain` needs after a restart. Builds must have been cancelled first.
    pub fn stop(&self, patience: Duration) {
        self.pool.dismiss(patience);
        self.residents.for_each_history(|history| history.save(&self.store));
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
    retry(&|| true, || Worker::start(program, limits)).map(|worker| worker.greeting.llvm_version.clone())
}

/// Has the farm run one small job with this machine's worker, and returns how long that took once the worker was there.
pub fn probe_farm(program: &Path, limits: Limits, settings: &optd_farm::Settings) -> Result<Duration, String> {
    let toolchain = Toolchain::new(program, &retry(&|| true, || Worker::start(program, limits))?.greeting);
    let session = Session::open(settings, Arc::default(), &toolchain).map_err(|fault| fault.to_string())?;
    let (job, begun) = (job::Check { options: Options::default() }.into(), Instant::now());
    match session.run(&[&job], limits.time, &|| begun.elapsed() < settings.timeout).as_deref() {
        Ok([Some(_)]) => Ok(begun.elapsed()),
        Ok(_) => Err("the worker starts there, but its job fails".into()),
        Err(Fault::Unwanted) => {
            Err(format!("no worker ran an action in {:?}; check executor_properties", settings.timeout))
        }
        Err(fault) => Err(fault.to_string()),
    }
}

/// Has a worker look at the options that only LLVM can judge. [`Failure::Usage`] means that they are wrong.
pub fn check_options(program: &Path, limits: Limits, options: Options) -> Result<(), Failure> {
    run_alone(program, limits, job::Check { options })
}

/// Runs one job in a worker of its own, with no cache.
pub fn run_alone<J: Job>(program: &Path, limits: Limits, job: J) -> Result<J::Reply, Failure> {
    let job = job.into();
    let answer =
        retry(&|| true, || Worker::start(program, limits)?.run(&job, &|| true)).map_err(Failure::Crashed)??;
    answer.open().map_err(|error| Failure::Crashed(error.to_string()))
}
