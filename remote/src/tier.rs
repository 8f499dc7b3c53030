//! One configured remote: its connection, its health and its counters, shared by builds and uploads.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use optd_store::Store;
use parking_lot::Mutex;

use crate::connection::{Call, Connection, Fault, Patience};
use crate::queue::Uploads;
use crate::tables::Tables;
use crate::{Address, Counters, Mode, Seal, Settings, Status};

/// How long builds do without a remote that failed. Each further failure doubles it.
const FIRST_PAUSE: Duration = Duration::from_secs(30);
const MAX_DOUBLINGS: u32 = 4;

pub struct Tier {
    address: Address,
    pub mode: Mode,
    pub seal: Seal,
    pub timeout: Duration,
    pub store: Arc<Store>,
    pub tables: Tables,
    pub uploads: Uploads,
    pub counters: Mutex<Counters>,
    connection: Mutex<Option<Arc<Connection>>>,
    health: Mutex<Health>,
    retired: AtomicBool,
}

#[derive(Default)]
struct Health {
    failures: u32,
    paused_until: Option<Instant>,
}

impl Health {
    fn pause_left(&self) -> Duration {
        self.paused_until.map_or(Duration::ZERO, |end| end.saturating_duration_since(Instant::now()))
    }
}

impl Tier {
    pub fn new(address: Address, settings: &Settings, store: Arc<Store>) -> Self {
        let Settings { mode, seal, timeout, .. } = settings.clone();
        let (tables, uploads, counters, connection, health, retired) = Default::default();
        Self { address, mode, seal, timeout, store, tables, uploads, counters, connection, health, retired }
    }

    fn wave(
        &self,
        calls: Vec<Call>,
        patience: &Patience<'_>,
        receive: impl FnMut(usize, Option<Vec<u8>>),
    ) -> Result<(), Fault> {
        if calls.is_empty() {
            return Ok(());
        }
        let connection = match &mut *self.connection.lock() {
            Some(connection) => connection.clone(),
            vacant => vacant.insert(Arc::new(Connection::new(&self.address)?)).clone(),
        };
        let mut counters = self.counters.lock();
        counters.requests += calls.len() as u64;
        // Only builds have a deadline.
        counters.round_trips += u64::from(patience.deadline.is_some());
        drop(counters);
        connection.wave(calls, patience, receive).inspect_err(|fault| {
            if !matches!(fault, Fault::Cancelled) {
                *self.connection.lock() = None;
            }
        })
    }

    /// Hands over each object with its position in `names`. One that is missing or fails its check is `None`.
    pub fn read(
        &self,
        names: &[String],
        patience: &Patience<'_>,
        mut receive: impl FnMut(usize, Option<Vec<u8>>),
    ) -> Result<(), Fault> {
        let mut rejected = 0;
        let outcome = self.wave(names.iter().cloned().map(Call::Read).collect(), patience, |index, sealed| {
            self.counters.lock().bytes_downloaded += sealed.as_ref().map_or(0, Vec::len) as u64;
            let body = sealed.map(|sealed| self.seal.open(&names[index], sealed));
            rejected += usize::from(matches!(body, Some(None)));
            receive(index, body.flatten());
        });
        if rejected > 0 {
            self.note_error(format!(
                "{rejected} of {} objects failed their check; they are damaged or have another remote_secret",
                names.len()
            ));
        }
        outcome
    }

    pub fn has_all(&self, names: impl Iterator<Item = String>, patience: &Patience<'_>) -> Result<bool, Fault> {
        let mut all = true;
        self.wave(names.map(Call::Probe).collect(), patience, |_, found| all &= found.is_some())?;
        Ok(all)
    }

    pub fn write<B: AsRef<[u8]>>(
        &self,
        objects: impl IntoIterator<Item = (String, B)>,
        patience: &Patience<'_>,
    ) -> Result<(), Fault> {
        let mut sizes = Vec::new();
        let seal = |(name, body): (String, B)| {
            let sealed = self.seal.close(&name, body.as_ref());
            sizes.push(sealed.len() as u64);
            Call::Write(name, sealed.into())
        };
        let calls = objects.into_iter().map(seal).collect();
        self.wave(calls, patience, |index, _| self.counters.lock().bytes_uploaded += sizes[index])
    }

    pub fn note_error(&self, error: String) {
        tracing::warn!(remote = %self.address, error, "the shared cache has a fault");
        let mut counters = self.counters.lock();
        counters.errors += 1;
        counters.last_error = Some(error);
    }

    /// Spares the next builds the wait that this fault has cost.
    pub fn pause_after(&self, fault: &Fault) {
        if matches!(fault, Fault::Cancelled) {
            return;
        }
        self.note_error(format!("cannot read: {fault}"));
        let mut health = self.health.lock();
        // Builds that ran side by side have met the same fault.
        if health.pause_left().is_zero() {
            health.paused_until = Some(Instant::now() + FIRST_PAUSE * (1 << health.failures.min(MAX_DOUBLINGS)));
            health.failures += 1;
        }
    }

    pub fn is_paused(&self) -> bool {
        !self.health.lock().pause_left().is_zero()
    }

    pub fn note_success(&self) {
        self.health.lock().failures = 0;
    }

    pub fn resume(&self) {
        *self.health.lock() = Health::default();
    }

    pub fn retire(&self) {
        self.retired.store(true, Relaxed);
    }

    pub fn is_retired(&self) -> bool {
        self.retired.load(Relaxed)
    }

    pub fn status(&self) -> Status {
        let (pending_uploads, failed_uploads) = self.uploads.counts();
        let paused_seconds = self.health.lock().pause_left().as_secs_f64().ceil() as u64;
        Status {
            url: self.address.to_string(),
            mode: self.mode,
            authenticated: self.seal.has_secret(),
            counters: self.counters.lock().clone(),
            pending_uploads,
            failed_uploads,
            paused_seconds,
        }
    }
}
