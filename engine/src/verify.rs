//! Checking the cache: a sample of the hits is computed again, and compared with what was stored.

use bincode::{Decode, Encode};
use optd_jobs::{Digest, Optimized, Reply, wire};
use optd_store::Store;
use rustc_hash::FxHashMap;

use crate::outcome::Outcome;
use crate::statistics::Stage;
use crate::trace::Trace;

/// What one build found out about the cache.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Health {
    /// Why it keeps nothing.
    pub problem: Option<String>,
    /// How many hits were computed again.
    pub verified: u64,
    /// The cached results that were not what LLVM gives now. The build has used the new ones.
    pub differences: Vec<String>,
}

#[derive(Default)]
pub struct Verifier {
    /// The share of hits to check, from 0 to 1.
    pub rate: f64,
    /// What the store said, for the jobs that are being run again.
    doubted: FxHashMap<Digest, (Stage, Option<Digest>)>,
    verified: u64,
    differing: Vec<(Stage, Digest)>,
}

/// Covers all of a reply but how long it took.
fn fingerprint(reply: &Reply) -> Option<Digest> {
    let mut reply = reply.clone();
    if let Reply::Optimized(Optimized { analysis: Some(analysis), .. }) = &mut reply {
        analysis.microseconds = 0;
    }
    wire::encode(&reply).ok().map(|bytes| Digest::of_bytes(&bytes))
}

impl Verifier {
    pub fn new(rate: f64) -> Self {
        Self { rate, ..Self::default() }
    }

    /// Whether this hit is in the sample. If so, its job must run without the store.
    pub fn doubts(&mut self, stage: Stage, key: Digest, stored: &Outcome) -> bool {
        let chosen = fastrand::f64() < self.rate;
        self.doubted.extend(chosen.then(|| (key, (stage, fingerprint(&stored.reply)))));
        chosen
    }

    /// Whether a job was run only to check a hit, and agreed with it. If it disagreed, it replaces the hit.
    pub fn confirms(&mut self, store: &Store, key: Digest, fresh: &Outcome) -> bool {
        let Some((stage, stored)) = self.doubted.remove(&key) else { return false };
        self.verified += 1;
        let agrees = stored == fingerprint(&fresh.reply);
        if !agrees {
            self.differing.push((stage, key));
            fresh.save(store, key);
        }
        agrees
    }

    /// `trace` gives the build's trace, which knows whose each key is.
    pub fn conclude(&self, store: &Store, trace: impl FnOnce() -> Option<Trace>) -> Health {
        let trace = (!self.differing.is_empty()).then(trace).flatten().unwrap_or_default();
        let describe = |job: &(Stage, Digest)| {
            let owner = trace.symbols.iter().find(|symbol| symbol.keys.contains(job));
            let owner = owner.map_or("the module".into(), |symbol| crate::demangle(&symbol.name));
            format!("the cached result of {} for {owner} (key {}) was not what LLVM gives now", job.0, job.1)
        };
        Health {
            problem: store.usage().problem,
            verified: self.verified,
            differences: self.differing.iter().map(describe).collect(),
        }
    }
}
