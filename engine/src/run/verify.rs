//! Checking the cache: a sample of the hits and of the farm's results is computed again here, and compared.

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
    /// What the store or the farm said, for the jobs that are being run again.
    doubted: FxHashMap<Digest, (Doubt, Digest)>,
    verified: u64,
    differing: Vec<(Doubt, Digest)>,
}

#[derive(Clone, Copy)]
struct Doubt {
    stage: Stage,
    is_from_farm: bool,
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
        self.draw(Doubt { stage, is_from_farm: false }, key, stored)
    }

    /// The same for a result that the farm has just given.
    pub fn doubts_farm(&mut self, stage: Stage, key: Digest, given: &Outcome) -> bool {
        self.draw(Doubt { stage, is_from_farm: true }, key, given)
    }

    fn draw(&mut self, doubt: Doubt, key: Digest, outcome: &Outcome) -> bool {
        let chosen = fastrand::f64() < self.rate;
        self.doubted.extend(chosen.then(|| (key, (doubt, fingerprint(&outcome.answer)))));
        chosen
    }

    /// Whether a job was run only to check a hit, and agreed with it. If it disagreed, it replaces the hit.
    pub fn confirms(&mut self, store: &Store, key: Digest, fresh: &Outcome) -> bool {
        let Some((doubt, stored)) = self.doubted.remove(&key) else { return false };
        self.verified += 1;
        let agrees = stored == fingerprint(&fresh.answer);
        if !agrees {
            self.differing.push((doubt, key));
            fresh.save(store, key);
        }
        agrees && !doubt.is_from_farm
    }

    /// `owner` names the function whose job has a key.
    pub fn conclude(&self, store: &Store, owner: impl Fn(Digest) -> Option<String>) -> Health {
        let describe = |&(Doubt { stage, is_from_farm }, key): &(Doubt, Digest)| {
            let owner = owner(key).unwrap_or_else(|| "the module".into());
            let source = if is_from_farm { "farm's" } else { "cached" };
            format!("the {source} result of {stage} for {owner} (key {key}) was not what LLVM gives now")
        };
        Health {
            problem: store.usage().problem,
            verified: self.verified,
            differences: self.differing.iter().map(describe).collect(),
        }
    }
}
