//! One build's downloads.
//!
//! Nothing is asked until the local store first misses. A bundle is downloaded when the build first wants an entry of
//! it, and then with all else in it that the store lacks, since the build will soon want most of that too.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use optd_store::Key;
use rustc_hash::FxHashMap;

use crate::bundle::{Bundle, PART, parts_of};
use crate::catalog;
use crate::connection::{Fault, Patience};
use crate::entry::Entry;
use crate::tier::Tier;

/// Anchors are tiny, so a server that takes this fraction of the timeout over them is not worth the rest.
const ANCHORS_SHARE: u32 = 3;

pub struct Fetcher {
    tier: Arc<Tier>,
    anchors: Vec<Key>,
    /// `None` until the first miss.
    sources: Option<Vec<Source>>,
    /// Zero after a fault.
    time_left: Duration,
}

struct Source {
    bundle: Arc<Bundle>,
    /// `None` until they have been asked for.
    parts: Option<FxHashMap<usize, Vec<u8>>>,
}

impl Fetcher {
    pub(crate) fn new(tier: Arc<Tier>, anchors: Vec<Key>) -> Self {
        Self { time_left: tier.timeout, tier, anchors, sources: None }
    }

    pub fn anchors(&self) -> &[Key] {
        &self.anchors
    }

    /// Blocks for at most the timeout, over all calls.
    pub fn get(&mut self, key: &Key, cancelled: &dyn Fn() -> bool) -> Option<Entry> {
        let mut sources = self.sources.take().unwrap_or_else(|| self.find_sources(cancelled));
        let entry = loop {
            if let Some(entry) = sources.iter().find_map(|source| source.bundle.entry(key, source.parts.as_ref()?)) {
                break Some(entry);
            }
            let is_untried = |source: &Source| source.parts.is_none() && source.bundle.places.contains_key(key);
            let Some(holder) = sources.iter().position(is_untried) else { break None };
            self.download(&mut sources, holder, key, cancelled);
        };
        self.sources = Some(sources);
        let mut counters = self.tier.counters.lock();
        *(if entry.is_some() { &mut counters.hits } else { &mut counters.misses }) += 1;
        entry
    }

    fn attempt<T>(
        &mut self,
        limit: Duration,
        cancelled: &dyn Fn() -> bool,
        requests: impl FnOnce(&Tier, &Patience<'_>) -> Result<T, Fault>,
    ) -> Option<T> {
        if self.time_left.is_zero() || self.tier.is_paused() {
            self.time_left = Duration::ZERO;
            return None;
        }
        let begun = Instant::now();
        let outcome = requests(&self.tier, &Patience { deadline: Some(begun + limit), silence: limit, cancelled });
        self.tier.counters.lock().seconds_waited += begun.elapsed().as_secs_f64();
        self.time_left = if outcome.is_ok() { self.time_left.saturating_sub(begun.elapsed()) } else { Duration::ZERO };
        outcome.inspect_err(|fault| self.tier.pause_after(fault)).ok()
    }

    fn find_sources(&mut self, cancelled: &dyn Fn() -> bool) -> Vec<Source> {
        let anchors = self.anchors.clone();
        let listings = self.attempt(self.time_left / ANCHORS_SHARE, cancelled, |tier, patience| {
            catalog::listings(tier, &anchors, patience)
        });
        let bundles = listings.and_then(|listings| {
            self.attempt(self.time_left, cancelled, |tier, patience| catalog::bundles(tier, &listings, patience))
        });
        bundles.into_iter().flatten().map(|bundle| Source { bundle, parts: None }).collect()
    }

    /// Small bundles come along, since each would cost a round trip of its own later.
    fn download(&mut self, sources: &mut [Source], holder: usize, key: &Key, cancelled: &dyn Fn() -> bool) {
        let mut wanted = Vec::new();
        for (index, Source { bundle, parts }) in sources.iter_mut().enumerate() {
            if parts.is_none() && (index == holder || bundle.length <= PART) {
                *parts = Some(FxHashMap::default());
                let mut lacking = BTreeSet::new();
                for (other, place) in &bundle.places {
                    let is_coming = parts_of(place).all(|part| lacking.contains(&part));
                    if !is_coming && (other == key || !self.tier.store.contains(other)) {
                        lacking.extend(parts_of(place));
                    }
                }
                wanted.extend(lacking.into_iter().map(|part| (index, part)));
            }
        }
        let names: Vec<String> = wanted.iter().map(|&(index, part)| sources[index].bundle.part_name(part)).collect();
        self.attempt(self.time_left, cancelled, |tier, patience| {
            tier.read(&names, patience, |position, body| {
                let (index, part) = wanted[position];
                match body.filter(|body| body.len() <= PART) {
                    Some(body) => _ = sources[index].parts.get_or_insert_default().insert(part, body),
                    None => sources[index].bundle.is_broken.store(true, Relaxed),
                }
            })
        });
    }
}

impl Drop for Fetcher {
    fn drop(&mut self) {
        if self.sources.is_some() && !self.time_left.is_zero() {
            self.tier.note_success();
        }
    }
}
