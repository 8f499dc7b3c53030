//! What the engine remembers about each input path: its last build, and why each function was last rebuilt.
//!
//! Losing a ledger loses explanations and one shortcut, never a result.

use std::collections::BTreeMap;

use bincode::{Decode, Encode};
use optd_jobs::{Digest, Fallback, Name, Options, wire};
use optd_store::{Key, Store};

use crate::build::{Facts, Request};
use crate::explain::Rebuild;
use crate::findings::Version;
use crate::ripple::Spared;
use crate::statistics::Counters;
use crate::trace::Trace;

#[derive(Clone, Encode, Decode)]
pub struct Ledger {
    pub file: String,
    pub builds: u64,
    pub toolchain: Digest,
    pub input: Digest,
    pub options: Options,
    pub facts: Facts,
    pub fallback: Option<Fallback>,
    pub trace: Trace,
    pub previous: Previous,
    pub shortcut: Option<Shortcut>,
    pub rebuilds: BTreeMap<Name, Rebuild>,
    /// Where the last build's changes stopped.
    pub spared: Vec<Spared>,
    /// The functions that `optd invalidate` has dropped since the last build.
    pub invalidated: Vec<Name>,
}

/// The version of the file that was built before the last one.
#[derive(Clone, Encode, Decode)]
pub enum Previous {
    None,
    /// It has no analyses.
    Whole,
    /// The functions that the last build changed, as they were.
    Superseded(Vec<Version>),
}

/// How to make the last output again without reading the input.
#[derive(Clone, Encode, Decode)]
pub struct Shortcut {
    /// Covers the input's bytes, the options and the toolchain.
    pub key: Digest,
    pub recipe: Recipe,
    pub warnings: Vec<String>,
    pub counters: Counters,
}

#[derive(Clone, Encode, Decode)]
pub enum Recipe {
    Whole(Digest),
}

/// The source digest is in the key because bincode's bytes carry no schema.
fn key(kind: &str, path: &str) -> Key {
    Digest::of(&(optd_jobs::SOURCE, kind, path)).0
}

impl Ledger {
    pub fn load(store: &Store, file: &str) -> Option<Self> {
        wire::decode(&store.get_replaceable(&key("ledger", file))?).ok()
    }

    /// The ledger of an input, or of the input that `path` was last an alias of.
    pub fn find(store: &Store, path: &str) -> Option<Self> {
        Self::load(store, path)
            .or_else(|| Self::load(store, str::from_utf8(&store.get_replaceable(&key("alias", path))?).ok()?))
    }

    /// What the next ledger keeps of this one. Building the same version again does not make it its own past.
    pub fn as_previous(&self, next: &Request, trace: &Trace) -> Previous {
        if (self.input, &self.options, self.facts) == (next.input().digest(), &next.options, next.facts) {
            self.previous.clone()
        } else if self.fallback.is_some() {
            Previous::Whole
        } else {
            Previous::Superseded(Version::superseded(&self.trace, trace))
        }
    }

    pub fn save(&self, store: &Store) {
        if let Ok(bytes) = wire::encode(self) {
            store.put_replaceable(&key("ledger", &self.file), &bytes);
        }
    }
}

pub fn add_alias(store: &Store, alias: &str, file: &str) {
    let key = key("alias", alias);
    if store.get_replaceable(&key).is_none_or(|known| known != file.as_bytes()) {
        store.put_replaceable(&key, file.as_bytes());
    }
}
