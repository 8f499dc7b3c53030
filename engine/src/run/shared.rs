//! A build's dealings with the shared cache: how it finds similar builds, and what it offers afterwards.
//!
//! Keys hold no path, and neither do anchors, so a program is found in another folder, under another name and with some
//! of its functions edited.

use std::cmp::Reverse;

use optd_jobs::{Digest, Kind, Linkage, Options, Split, Symbol};
use optd_remote::{Fetcher, Offer, Remote};
use optd_store::{Key, Store};

use super::cancel::Cancel;
use super::outcome::Outcome;

/// With the one for the exact inputs, these fill a single wave of requests.
const BODY_ANCHORS: usize = 12;
const NAME_ANCHORS: usize = 2;

/// A sample of the program's functions. Each is drawn by its own hash, so programs that share many functions draw some
/// of the same ones. `contents` covers all the inputs.
pub fn anchors<'s>(
    toolchain: Digest,
    options: &Options,
    contents: Digest,
    inputs: impl Iterator<Item = &'s Split>,
) -> Vec<Key> {
    let scope = Digest::of(&(toolchain, options));
    let exported_name = |symbol: &Symbol| (!symbol.binding.linkage.is_local()).then(|| symbol.name.clone());
    let (mut bodies, mut names) = (Vec::new(), Vec::new());
    for split in inputs {
        let functions = split.symbols.iter().filter(|symbol| symbol.kind == Kind::Function);
        for (symbol, definition) in functions.filter_map(|symbol| Some((symbol, symbol.definition.as_ref()?))) {
            let anchor = Digest::of(&(scope, &split.settings, exported_name(symbol), &definition.body));
            // Large functions are the ones worth finding. An inline function is in too many files to point at any one.
            let is_own = symbol.binding.linkage.is_local() || !symbol.binding.linkage.is_discardable();
            bodies.push((Reverse(is_own), anchor.abbreviated() / definition.size.max(1), anchor.0));
            if symbol.binding.linkage == Linkage::External {
                // These survive a change to every large function at once.
                names.push(Digest::of(&(scope, &split.settings, &symbol.name)).0);
            }
        }
    }
    bodies.sort_unstable();
    bodies.dedup();
    names.sort_unstable();
    let bodies = bodies.into_iter().map(|(.., anchor)| anchor).take(BODY_ANCHORS);
    [Digest::of(&(scope, contents)).0].into_iter().chain(bodies).chain(names.into_iter().take(NAME_ANCHORS)).collect()
}

pub struct Sharing {
    pub fetcher: Fetcher,
    /// False after `optd invalidate`, whose results are meant to be computed again.
    pub fetches: bool,
}

impl Sharing {
    /// What the remote supplies is kept in the store too.
    pub fn load(&mut self, store: &Store, key: Digest, cancel: &Cancel) -> Option<Outcome> {
        Outcome::load(store, key).or_else(|| {
            let entry = self.fetches.then(|| self.fetcher.get(&key.0, &|| cancel.is_cancelled()))??;
            let outcome = Outcome::decode(&entry.value, || entry.attachment.clone())?;
            entry.save(store, &key.0);
            Some(outcome)
        })
    }

    /// Offers all of a build's results, in case the remote has lost some or never got them.
    pub fn offer(self, remote: &Remote, keys: impl Iterator<Item = Digest>) {
        if remote.takes_uploads() {
            remote.offer(Offer { anchors: self.fetcher.anchors().into(), keys: keys.map(|key| key.0).collect() });
        }
    }
}
