//! From a build's anchors to the bundles that may serve it.

use std::cmp::Reverse;
use std::sync::Arc;

use optd_store::Key;
use rustc_hash::FxHashMap;

use crate::bundle::{Bundle, table_name};
use crate::connection::{Fault, Patience};
use crate::entry;
use crate::name::object_name;
use crate::tier::Tier;

/// How many bundles an anchor lists, and how many of all those listed a build considers.
pub const MAX_LISTED: usize = 16;
const MAX_CONSIDERED: usize = 32;

pub fn anchor_name(anchor: &Key) -> String {
    object_name(anchor, "anchor")
}

/// The bundles that each anchor lists, latest first.
pub fn listings(tier: &Tier, anchors: &[Key], patience: &Patience<'_>) -> Result<Vec<Vec<Key>>, Fault> {
    let mut listings = vec![Vec::new(); anchors.len()];
    tier.read(&anchors.iter().map(anchor_name).collect::<Vec<_>>(), patience, |index, body| {
        listings[index] = body.and_then(|body| entry::decode(&body)).unwrap_or_default();
        listings[index].truncate(MAX_LISTED);
    })?;
    Ok(listings)
}

/// The most promising first: those of the first anchor, then those that most anchors list, then the latest.
fn shortlist(listings: &[Vec<Key>]) -> Vec<Key> {
    let mut merits: FxHashMap<Key, (bool, usize, Reverse<usize>)> = FxHashMap::default();
    for (anchor, listing) in listings.iter().enumerate() {
        for (age, id) in listing.iter().enumerate() {
            merits.entry(*id).or_insert((anchor == 0, 0, Reverse(age))).1 += 1;
        }
    }
    let mut ids: Vec<Key> = merits.keys().copied().collect();
    ids.sort_by_key(|id| Reverse((merits[id], *id)));
    ids.truncate(MAX_CONSIDERED);
    ids
}

/// The most promising of the listed bundles, without those whose table is gone.
pub fn bundles(tier: &Tier, listings: &[Vec<Key>], patience: &Patience<'_>) -> Result<Vec<Arc<Bundle>>, Fault> {
    let ids = shortlist(listings);
    let mut bundles: Vec<_> = ids.iter().map(|id| tier.tables.recall(id)).collect();
    let unknown: Vec<usize> = (0..ids.len()).filter(|&index| bundles[index].is_none()).collect();
    let names: Vec<String> = unknown.iter().map(|&index| table_name(&ids[index])).collect();
    tier.read(&names, patience, |position, table| {
        let index = unknown[position];
        let bundle = table.and_then(|table| Bundle::from_table(ids[index], &table));
        bundles[index] = bundle.map(|bundle| tier.tables.remember(bundle));
    })?;
    Ok(bundles.into_iter().flatten().collect())
}
