//! A build's dealings with the shared cache: how it finds similar builds, and what it offers afterwards.
//!
//! Keys hold no path, and neither do anchors, so a file is found in another folder, under another name and with some
//! of its functions edited.

use std::cmp::Reverse;

use optd_jobs::{Digest, Kind, Linkage, Module, Symbol, wire};
use optd_remote::{Fetcher, Offer, Remote};
use optd_store::{Key, Store};

use crate::build::Request;
use crate::outcome::Outcome;
use crate::pool::Cancel;

/// With the one for the exact input, these fill a single wave of requests.
const BODY_ANCHORS: usize = 12;
const NAME_ANCHORS: usize = 2;

/// A sample of the module's functions. Each is drawn by its own hash, so modules that share many functions draw some
/// of the same ones.
fn anchors(toolchain: Digest, request: &Request, module: &Module) -> Vec<Key> {
    let scope = Digest::of(&(toolchain, &request.options));
    let mut anchors = vec![Digest::of(&(scope, request.input())).0];
    let Ok(split) = &module.split else { return anchors };

    let functions = split.symbols.iter().filter(|symbol| symbol.kind == Kind::Function);
    let functions = functions.filter_map(|symbol| Some((symbol, symbol.definition.as_ref()?)));
    let exported_name = |symbol: &Symbol| (!symbol.binding.linkage.is_local()).then(|| symbol.name.clone());
    let (mut bodies, mut names) = (Vec::new(), Vec::new());
    for (symbol, definition) in functions {
        let anchor = Digest::of(&(scope, &split.settings, exported_name(symbol), &definition.body));
        // Large functions are the ones worth finding. An inline function is in too many files to point at any one.
        let is_own = symbol.binding.linkage.is_local() || !symbol.binding.linkage.is_discardable();
        bodies.push((Reverse(is_own), anchor.abbreviated() / definition.size.max(1), anchor.0));
        if symbol.binding.linkage == Linkage::External {
            // These survive a change to every large function at once.
            names.push(Digest::of(&(scope, &split.settings, &symbol.name)).0);
        }
    }
    bodies.sort_unstable();
    bodies.dedup();
    names.sort_unstable();
    anchors.extend(bodies.into_iter().map(|(.., anchor)| anchor).take(BODY_ANCHORS));
    anchors.extend(names.into_iter().take(NAME_ANCHORS));
    anchors
}

/// Where a file's last offer is kept, for builds that take the shortcut and so never see the module.
fn offer_key(file: &str) -> Key {
    Digest::of(&(optd_jobs::SOURCE, "offer", file)).0
}

/// Offers the last build of an unchanged file again, in case the remote has lost it or never got it. Returns false if
/// that takes a full build, because the last one was made without a remote.
pub fn offer_again(remote: &Remote, store: &Store, file: &str, build: Digest) -> bool {
    if !remote.takes_uploads() {
        return true;
    }
    let last = store.get_replaceable(&offer_key(file)).and_then(|bytes| wire::decode::<(Digest, Offer)>(&bytes).ok());
    last.filter(|(offered, _)| *offered == build).map(|(_, offer)| remote.offer(offer)).is_some()
}

pub struct Sharing {
    fetcher: Fetcher,
    /// False after `optd invalidate`, whose results are meant to be computed again.
    fetches: bool,
    used: Vec<Key>,
}

impl Sharing {
    /// `None` without a remote.
    pub fn begin(
        remote: &Remote,
        toolchain: Digest,
        request: &Request,
        module: &Module,
        fetches: bool,
    ) -> Option<Self> {
        Some(Self { fetcher: remote.fetcher(|| anchors(toolchain, request, module))?, fetches, used: Vec::new() })
    }

    /// Sees every cacheable job of the build. What the remote supplies is kept in the store too.
    pub fn load(&mut self, store: &Store, key: Digest, cancel: &Cancel) -> Option<Outcome> {
        self.used.push(key.0);
        Outcome::load(store, key).or_else(|| {
            let entry = self.fetches.then(|| self.fetcher.get(&key.0, &|| cancel.is_cancelled()))??;
            let outcome = Outcome::decode(&entry.value, || entry.attachment.clone())?;
            entry.save(store, &key.0);
            Some(outcome)
        })
    }

    pub fn offer(self, remote: &Remote, store: &Store, file: &str, build: Digest) {
        if remote.takes_uploads() {
            let offer = Offer { anchors: self.fetcher.anchors().into(), keys: self.used };
            if let Ok(bytes) = wire::encode(&(build, &offer)) {
                store.put_replaceable(&offer_key(file), &bytes);
            }
            remote.offer(offer);
        }
    }
}
