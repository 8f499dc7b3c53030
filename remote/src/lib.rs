//! The shared cache: a tier behind the local store, in Redis, S3 or WebDAV, and archives of the store in one file.
//!
//! A build wants thousands of small entries and learns most of their keys only from earlier results, so it cannot ask
//! for them by key. Entries travel in *bundles* instead, which are found by *anchors*: a few keys that similar builds
//! have in common. Three waves of requests fetch them, however many entries there are:
//!
//! ```text
//! ANCHOR.anchor    the bundles that recent builds with this anchor used       `catalog`
//! BUNDLE.table     the key and length of each entry in a bundle               `bundle`
//! BUNDLE.N         the entries, end to end, cut into parts                    `fetch`, `upload`
//! ```
//!
//! Anchors are hints. One that is lost, stale or overwritten in a race costs hits, so nothing needs a lock, and the
//! server may expire any object at any time. Nothing here fails a build.
//!
//! Knows nothing of what entries hold. May depend on `optd-store`. Only `connection` names OpenDAL and tokio.

mod address;
mod archive;
mod bundle;
mod catalog;
mod check;
mod connection;
mod entry;
mod fetch;
mod name;
mod queue;
mod seal;
mod settings;
mod status;
mod tables;
mod tier;
mod upload;

use std::io::{Read, Write};
use std::sync::Arc;

use optd_store::{Key, Store};
use parking_lot::Mutex;

pub use crate::address::Address;
pub use crate::archive::{ArchiveError, Archived};
pub use crate::check::{Checked, check};
pub use crate::connection::Runtime;
pub use crate::entry::Entry;
pub use crate::fetch::Fetcher;
pub use crate::queue::Offer;
pub use crate::seal::Seal;
pub use crate::settings::{Mode, Settings};
pub use crate::status::{Counters, Status};
use crate::tier::Tier;

pub struct Remote {
    store: Arc<Store>,
    current: Mutex<(Settings, Option<Arc<Tier>>)>,
}

impl Remote {
    pub fn new(store: Arc<Store>) -> Self {
        Self { store, current: Mutex::default() }
    }

    /// Other settings abandon the uploads under way. The same ones end a pause.
    pub fn configure(&self, settings: &Settings) {
        let (known, tier) = &mut *self.current.lock();
        if known == settings {
            return tier.iter().for_each(|tier| tier.resume());
        }
        tier.iter().for_each(|tier| tier.retire());
        *tier = settings.address.clone().map(|address| Arc::new(Tier::new(address, settings, self.store.clone())));
        *known = settings.clone();
    }

    fn tier(&self) -> Option<Arc<Tier>> {
        self.current.lock().1.clone()
    }

    /// One build's way to the remote's entries. `anchors` is asked only if there is a remote. Its first key should be
    /// the most specific.
    pub fn fetcher(&self, anchors: impl FnOnce() -> Vec<Key>) -> Option<Fetcher> {
        self.tier().map(|tier| Fetcher::new(tier, anchors()))
    }

    pub fn takes_uploads(&self) -> bool {
        self.tier().is_some_and(|tier| tier.mode == Mode::ReadWrite)
    }

    /// Uploads, in the background, those of a build's entries that the remote lacks.
    pub fn offer(&self, offer: Offer) {
        self.tier().filter(|tier| tier.mode == Mode::ReadWrite).inspect(|tier| upload::enqueue(tier, offer));
    }

    /// Gives the uploads that failed one more try.
    pub fn retry_uploads(&self) {
        self.tier().inspect(upload::retry);
    }

    /// Returns once every earlier offer has been uploaded or has failed.
    pub fn wait_for_uploads(&self, cancelled: &dyn Fn() -> bool) {
        self.tier().inspect(|tier| tier.uploads.wait(cancelled));
    }

    pub fn status(&self) -> Option<Status> {
        self.tier().map(|tier| tier.status())
    }

    pub fn zero_counters(&self) {
        self.tier().inspect(|tier| *tier.counters.lock() = Counters::default());
    }

    /// Writes every entry of the store.
    pub fn export(&self, out: impl Write, cancelled: &dyn Fn() -> bool) -> Result<Archived, ArchiveError> {
        let seal = self.current.lock().0.seal.clone();
        archive::export(&self.store, &seal, out, cancelled)
    }

    /// Adds the entries that [`Self::export`] wrote. Those before a damaged place are kept.
    pub fn import(&self, input: impl Read, cancelled: &dyn Fn() -> bool) -> Result<Archived, ArchiveError> {
        let seal = self.current.lock().0.seal.clone();
        archive::import(&self.store, &seal, input, cancelled)
    }
}
