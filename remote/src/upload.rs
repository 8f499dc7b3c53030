//! Uploads, in the background.
//!
//! A build's entries go up as one bundle, less those that a listed bundle already has. Parts go first, then the table,
//! then the anchors, so that a reader finds nothing before it is complete.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use optd_store::Key;
use parking_lot::MutexGuard;
use rustc_hash::FxHashSet;

use crate::bundle::{Bundle, PART, Packed, table_name};
use crate::catalog::{self, MAX_LISTED, anchor_name};
use crate::connection::{Fault, Patience};
use crate::entry;
use crate::queue::{Offer, State};
use crate::tier::Tier;

const MAX_THREADS: usize = 4;

/// A build relies on at most this many earlier bundles. What it needs from others is uploaded again, which keeps a long
/// run of edits from scattering it.
const MAX_RELIED_ON: usize = 7;

/// Nor does it rely on a large bundle of which it needs less than one part in this many.
const MAX_WASTE: usize = 4;

pub fn enqueue(tier: &Arc<Tier>, offer: Offer) {
    let mut state = tier.uploads.state.lock();
    state.add(Arc::new(offer));
    staff(tier, &mut state);
}

pub fn retry(tier: &Arc<Tier>) {
    let mut state = tier.uploads.state.lock();
    if !state.failed.is_empty() || !state.queued.is_empty() {
        tier.resume();
    }
    let failed = std::mem::take(&mut state.failed);
    state.queued.extend(failed);
    staff(tier, &mut state);
}

fn staff(tier: &Arc<Tier>, state: &mut State) {
    while state.threads < MAX_THREADS.min(state.queued.len() + state.running.len()) {
        let shared = tier.clone();
        match std::thread::Builder::new().name("upload".into()).spawn(move || serve(&shared)) {
            Ok(_) => state.threads += 1,
            Err(_) if state.threads > 0 => return,
            Err(error) => {
                tier.note_error(format!("cannot write: cannot start a thread: {error}"));
                return state.give_up();
            }
        }
    }
}

fn serve(tier: &Arc<Tier>) {
    let mut state = tier.uploads.state.lock();
    while let Some((number, offer)) = state.take() {
        let attempt = || catch_unwind(AssertUnwindSafe(|| upload(tier, &offer))).unwrap_or(false);
        let succeeded = !tier.is_paused() && !tier.is_retired() && MutexGuard::unlocked(&mut state, attempt);
        state.running.remove(&number);
        if succeeded {
            // One at a time, so that an offer which can never succeed costs at most as much as those that do.
            let again = state.failed.pop_first();
            state.queued.extend(again);
        } else if !state.failed.values().any(|failed| *failed == offer) {
            state.failed.insert(number, offer);
        }
        tier.uploads.progress.notify_all();
    }
    state.threads -= 1;
}

/// Whether it worked.
fn upload(tier: &Tier, offer: &Offer) -> bool {
    let patience = &Patience { deadline: None, silence: tier.timeout, cancelled: &|| tier.is_retired() };
    let survey = catalog::listings(tier, &offer.anchors, patience).and_then(|listings| {
        let bundles = catalog::bundles(tier, &listings, patience)?;
        Ok((listings, choose(tier, &offer.keys, bundles, patience)?))
    });
    let Ok((listings, choice)) = survey.inspect_err(|fault| tier.pause_after(fault)) else { return false };
    match publish(tier, offer, listings, choice, patience) {
        Ok(()) => true,
        Err(Fault::Cancelled) => false,
        Err(fault) => {
            // A server that refuses writes can still serve builds, but a silent or busy one would hold up every offer.
            if matches!(fault, Fault::Slow(_) | Fault::Busy(_)) {
                tier.uploads.state.lock().give_up();
            }
            tier.note_error(format!("cannot write: {fault}"));
            false
        }
    }
}

struct Choice {
    relied_on: Vec<Key>,
    broken: Vec<Key>,
    /// What none of the bundles that are relied on has.
    lacking: FxHashSet<Key>,
}

fn choose(tier: &Tier, keys: &[Key], mut bundles: Vec<Arc<Bundle>>, patience: &Patience<'_>) -> Result<Choice, Fault> {
    let mut choice = Choice { relied_on: Vec::new(), broken: Vec::new(), lacking: keys.iter().copied().collect() };
    let useful_bytes = |bundle: &Bundle, lacking: &FxHashSet<Key>| -> usize {
        lacking.iter().filter_map(|key| bundle.places.get(key)).map(ExactSizeIterator::len).sum()
    };
    bundles.sort_by_cached_key(|bundle| std::cmp::Reverse(useful_bytes(bundle, &choice.lacking)));
    for bundle in bundles {
        let useful = useful_bytes(&bundle, &choice.lacking);
        if useful == 0 || bundle.length > PART.max(useful * MAX_WASTE) || choice.relied_on.len() == MAX_RELIED_ON {
            continue;
        }
        let is_whole = !bundle.is_broken.load(Relaxed)
            && (bundle.is_confirmed.load(Relaxed) || tier.has_all(bundle.part_names(), patience)?);
        if is_whole {
            bundle.is_confirmed.store(true, Relaxed);
            choice.lacking.retain(|key| !bundle.places.contains_key(key));
            choice.relied_on.push(bundle.id);
        } else {
            choice.broken.push(bundle.id);
        }
    }
    Ok(choice)
}

fn publish(
    tier: &Tier,
    offer: &Offer,
    mut listings: Vec<Vec<Key>>,
    Choice { mut relied_on, broken, mut lacking }: Choice,
    patience: &Patience<'_>,
) -> Result<(), Fault> {
    let keys = offer.keys.iter().copied().filter(|key| lacking.remove(key));
    if let Some(Packed { bundle, table, entries }) = Bundle::pack(&tier.store, &tier.seal, keys) {
        tier.write(bundle.part_names().zip(entries.chunks(PART)), patience)?;
        tier.write([(table_name(&bundle.id), table)], patience)?;
        tier.counters.lock().entries_uploaded += bundle.places.len() as u64;
        bundle.is_confirmed.store(true, Relaxed);
        relied_on.push(tier.tables.remember(bundle).id);
        // Others may have written meanwhile.
        listings = catalog::listings(tier, &offer.anchors, patience)?;
    }
    let relist = |(anchor, listing): (&Key, Vec<Key>)| {
        let others = listing.iter().filter(|id| !relied_on.contains(id) && !broken.contains(id));
        let updated: Vec<Key> = relied_on.iter().chain(others).copied().take(MAX_LISTED).collect();
        let is_current = updated.len() == listing.len() && updated.iter().all(|id| listing.contains(id));
        (!is_current).then(|| (anchor_name(anchor), entry::encode(&updated)))
    };
    tier.write(offer.anchors.iter().zip(listings).filter_map(relist), patience)
}
