//! What `optd status` says about the watches.

use std::collections::BTreeMap;

use super::debounce::Debounce;
use super::key::Scope;
use super::registry::Registry;
use super::schedule::{Schedule, Standing};
use super::watched::Watched;
use crate::protocol::{Failed, WatchStatus};

pub type Report = (Vec<WatchStatus>, Vec<Failed>);

pub fn report<W>(registry: &Registry, schedule: &Schedule<W>, scans: &Debounce<Scope>) -> Report {
    let summarize = |watched: &Watched| {
        let missing = || watched.key.dir.as_ref().is_some_and(|dir| !dir.is_dir());
        let problem = watched.unreadable.clone().or_else(|| watched.unobserved.clone());
        let problem = problem.or_else(|| missing().then(|| "the folder does not exist at present".into()));
        WatchStatus { watch: watched.watch.clone(), files: 0, current: 0, pending: 0, failed: 0, problem }
    };
    let mut watches: BTreeMap<_, _> = registry.iter().map(|watched| (&watched.key, summarize(watched))).collect();
    for (_, source, standing) in schedule.standings() {
        let Some(status) = watches.get_mut(&source.watch) else { continue };
        // A program that is polled always has a scan ahead of it.
        let is_polled = source.watch.is_program() && status.problem.is_some();
        status.files += 1;
        match standing {
            _ if !is_polled && scans.contains(&Scope::of(source)) => status.pending += 1,
            Standing::Pending => status.pending += 1,
            Standing::Failed => status.failed += 1,
            Standing::Current => status.current += 1,
        }
    }
    (watches.into_values().collect(), schedule.failures())
}
