//! What is known of the farm: whether it can be used now, how fast it answers, and what it has done.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use bincode::{Decode, Encode};
use optd_farm::{Conditions, Paces, Settings, Size, Traffic};
use serde::Serialize;

use super::session::Session;
use crate::run::outcome::Outcome;

/// Seconds, until one has been measured.
const USUAL_ROUND_TRIP: f64 = 0.2;
/// A farm that was found slow gets nothing, and so could never be found fast again.
const ROUND_TRIP_LIFE: Duration = Duration::from_secs(60);
/// One batch that has waited in the farm's queue says little.
const MOST_GROWTH: f64 = 1.5;
/// The first pause after a fault, and the longest that further faults double it to.
const PAUSES: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(300)];

#[derive(Clone, Debug, Default, Encode, Decode, Serialize)]
pub struct FarmCounters {
    pub batches: u64,
    pub jobs: u64,
    /// The CPU time of those jobs, and of the ones that local workers ran.
    pub seconds: f64,
    pub local_seconds: f64,
    /// Jobs that were sent and then ran here.
    pub jobs_taken_back: u64,
    /// Jobs that ran in a region, and that the daemon then did not ask for.
    pub jobs_unused: u64,
    pub errors: u64,
    pub last_error: Option<String>,
}

#[derive(Clone, Debug, Encode, Decode, Serialize)]
pub struct FarmStatus {
    pub url: String,
    pub mode: String,
    pub running: usize,
    pub max_running: usize,
    pub round_trip_seconds: Option<f64>,
    pub paused_seconds: u64,
    pub bytes_uploaded: u64,
    pub bytes_downloaded: u64,
    #[serde(flatten)]
    pub counters: FarmCounters,
}

pub enum Link {
    Closed,
    Opening,
    Open(Arc<Session>),
}

pub struct Standing {
    pub settings: Arc<Settings>,
    pub traffic: Arc<Traffic>,
    pub link: Link,
    /// How many batches are away.
    pub away: usize,
    counters: FarmCounters,
    /// When a batch last came back.
    pub last_return: Option<Instant>,
    round_trip: Option<(f64, Instant)>,
    /// When the last pause began, and its length.
    pause: Option<(Instant, Duration)>,
    paces: Paces,
}

impl Standing {
    pub fn new(settings: Settings) -> Self {
        let (traffic, counters, last_return, round_trip, pause, paces) = Default::default();
        Self {
            settings: settings.into(),
            traffic,
            link: Link::Closed,
            away: 0,
            counters,
            last_return,
            round_trip,
            pause,
            paces,
        }
    }

    fn paused(&self) -> Duration {
        self.pause.map_or(Duration::ZERO, |(begun, length)| length.saturating_sub(begun.elapsed()))
    }

    pub fn resume(&mut self) {
        self.pause = None;
    }

    pub fn round_trip(&self) -> f64 {
        self.round_trip
            .filter(|(_, time)| time.elapsed() < ROUND_TRIP_LIFE)
            .map_or(USUAL_ROUND_TRIP, |(seconds, _)| seconds)
    }

    /// `None` during a pause.
    pub fn conditions(&self, local_workers: usize) -> Option<Conditions> {
        let Settings { mode, jobs: slots, .. } = *self.settings;
        self.paused().is_zero().then(|| Conditions {
            mode,
            round_trip: self.round_trip(),
            local_workers,
            slots,
            paces: self.paces,
        })
    }

    /// For a task that has come back. A region has many `jobs`.
    pub fn count<'o>(&mut self, size: Option<Size>, task: &Outcome, jobs: impl IntoIterator<Item = &'o Outcome>) {
        size.inspect(|&size| self.paces.learn(size, task.microseconds as f64 / 1e6));
        for job in jobs {
            self.counters.jobs += 1;
            self.counters.seconds += job.microseconds as f64 / 1e6;
        }
    }

    pub fn count_taken_back(&mut self) {
        self.counters.jobs_taken_back += 1;
    }

    pub fn count_unused(&mut self, jobs: usize) {
        self.counters.jobs_unused += jobs as u64;
    }

    pub fn count_local(&mut self, size: Option<Size>, seconds: f64) {
        self.counters.local_seconds += seconds;
        size.inspect(|&size| self.paces.learn(size, seconds));
    }

    /// `seconds` are what a batch took beyond its jobs, or at least took.
    pub fn note_round_trip(&mut self, seconds: f64) {
        let known = self.round_trip();
        self.round_trip = Some((known.midpoint(seconds.max(0.0)).min(known * MOST_GROWTH), Instant::now()));
    }

    pub fn note_batch(&mut self) {
        self.counters.batches += 1;
        self.last_return = Some(Instant::now());
        self.pause = self.pause.filter(|_| !self.paused().is_zero());
    }

    /// The batches that were away together all meet the same fault, which counts once.
    pub fn note_fault(&mut self, cause: &str) {
        self.link = Link::Closed;
        if self.paused().is_zero() {
            tracing::warn!(fault = "farm", "{}: {cause}", self.settings.address);
            self.counters.errors += 1;
            self.counters.last_error = Some(cause.into());
            self.pause = Some((Instant::now(), self.pause.map_or(PAUSES[0], |(_, last)| PAUSES[1].min(2 * last))));
        }
    }

    pub fn zero_counters(&mut self) {
        self.counters = FarmCounters::default();
        [&self.traffic.uploaded, &self.traffic.downloaded].into_iter().for_each(|bytes| bytes.store(0, Relaxed));
    }

    pub fn status(&self) -> FarmStatus {
        FarmStatus {
            url: self.settings.address.to_string(),
            mode: self.settings.mode.name().into(),
            running: self.away,
            max_running: self.settings.jobs,
            round_trip_seconds: self.round_trip.map(|(seconds, _)| seconds),
            paused_seconds: self.paused().as_secs_f64().ceil() as u64,
            bytes_uploaded: self.traffic.uploaded.load(Relaxed),
            bytes_downloaded: self.traffic.downloaded.load(Relaxed),
            counters: self.counters.clone(),
        }
    }
}
