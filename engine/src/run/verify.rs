//! Checking the cache: a sample of the hits is computed again, and compared with what was stored.

use optd_jobs::{Answer, Digest};
use optd_store::Store;
use rustc_hash::FxHashMap;

use super::outcome::Outcome;
use crate::request::Health;
use crate::statistics::Stage;

#[derive(Default)]
pub struct Verifier {
    /// The share of hits to check, from 0 to 1.
    pub rate: f64,
    /// What the store said, for the jobs that are being run again.
    doubted: FxHashMap<Digest, (Stage, Digest)>,
    verified: u64,
    differing: Vec<(Stage, Digest)>,
}

/// Covers all of a reply but how long it took.
fn fingerprint(answer: &Answer) -> Digest {
    Digest::of(&(&answer.reply, answer.analysis.as_ref().map(|analysis| &analysis.record)))
}

impl Verifier {
    pub fn new(rate: f64) -> Self {
        Self { rate, ..Self::default() }
    }

    /// Whether this hit is in the sample. If so, its job must run without the store.
    pub fn doubts(&mut self, stage: Stage, key: Digest, stored: &Outcome) -> bool {
        let chosen = fastrand::f64() < self.rate;
        self.doubted.extend(chosen.then(|| (key, (stage, fingerprint(&stored.answer)))));
        chosen
    }

    /// Whether a job was run only to check a hit, and agreed with it. If it disagreed, it replaces the hit.
    pub fn confirms(&mut self, store: &Store, key: Digest, fresh: &Outcome) -> bool {
        let Some((stage, stored)) = self.doubted.remove(&key) else { return false };
        self.verified += 1;
        let agrees = stored == fingerprint(&fresh.answer);
        if !agrees {
            self.differing.push((stage, key));
            fresh.save(store, key);
        }
        agrees
    }

    /// `owner` names the function whose job has a key.
    pub fn conclude(&self, store: &Store, owner: impl Fn(Digest) -> Option<String>) -> Health {
        let describe = |&(stage, key): &(Stage, Digest)| {
            let owner = owner(key).unwrap_or_else(|| "the module".into());
            format!("the cached result of {stage} for {owner} (key {key}) was not what LLVM gives now")
        };
        Health {
            problem: store.usage().problem,
            verified: self.verified,
            differences: self.differing.iter().map(describe).collect(),
        }
    }
}
