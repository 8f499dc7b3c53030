//! What `optd status` says about the shared cache.

use bincode::{Decode, Encode};
use serde::Serialize;

use crate::settings::Mode;

#[derive(Clone, Debug, Default, Encode, Decode, Serialize)]
pub struct Counters {
    /// Entries that the local store lacked and the remote had.
    pub hits: u64,
    pub misses: u64,
    pub requests: u64,
    /// Batches of requests that a build had to wait for.
    pub round_trips: u64,
    pub seconds_waited: f64,
    pub bytes_downloaded: u64,
    pub bytes_uploaded: u64,
    pub entries_uploaded: u64,
    pub errors: u64,
    pub last_error: Option<String>,
}

#[derive(Clone, Debug, Encode, Decode, Serialize)]
pub struct Status {
    /// Without credentials.
    pub url: String,
    pub mode: Mode,
    /// Whether there is a shared secret.
    pub authenticated: bool,
    #[serde(flatten)]
    pub counters: Counters,
    /// Builds whose results are still to be uploaded.
    pub pending_uploads: usize,
    pub failed_uploads: usize,
    /// For how much longer builds will do without the remote, after a fault.
    pub paused_seconds: u64,
}
