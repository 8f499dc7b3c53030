//! The tables of bundles that have been read lately.

use std::sync::Arc;
use std::time::{Duration, Instant};

use optd_store::Key;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::bundle::Bundle;

/// The server may expire a bundle, so what is known of it is asked again after a while.
const MEMORY: Duration = Duration::from_secs(600);
const MAX_REMEMBERED_ENTRIES: usize = 500_000;

#[derive(Default)]
pub struct Tables(Mutex<Remembered>);

#[derive(Default)]
struct Remembered {
    bundles: FxHashMap<Key, Arc<Bundle>>,
    entries: usize,
    since: Option<Instant>,
}

impl Tables {
    pub fn recall(&self, id: &Key) -> Option<Arc<Bundle>> {
        let mut remembered = self.0.lock();
        if remembered.entries > MAX_REMEMBERED_ENTRIES || remembered.since.is_some_and(|time| time.elapsed() > MEMORY) {
            *remembered = Remembered::default();
        }
        remembered.bundles.get(id).cloned()
    }

    pub fn remember(&self, bundle: Bundle) -> Arc<Bundle> {
        let (bundle, mut remembered) = (Arc::new(bundle), self.0.lock());
        remembered.since.get_or_insert_with(Instant::now);
        remembered.entries += bundle.places.len();
        remembered.bundles.insert(bundle.id, bundle.clone());
        bundle
    }
}
