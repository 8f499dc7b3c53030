//! When a build did what, for `optd build --trace`.

use std::time::{Duration, Instant};

use bincode::{Decode, Encode};
use optd_jobs::{Digest, Name};
use rustc_hash::FxHashMap;

use crate::statistics::Stage;

#[derive(Clone, Debug, Encode, Decode)]
pub struct Span {
    pub what: Activity,
    /// Since the build began.
    pub start: Duration,
    pub length: Duration,
}

#[derive(Clone, Debug, Encode, Decode)]
pub enum Activity {
    /// A part of the build, from the daemon's side. It includes waiting for workers.
    Phase(String),
    Job {
        stage: Stage,
        function: Option<Name>,
    },
}

pub struct Timeline {
    begun: Instant,
    phase_begun: Instant,
    spans: Vec<Span>,
    /// The jobs that ran and that nobody has named yet.
    unnamed: FxHashMap<Digest, usize>,
}

impl Default for Timeline {
    fn default() -> Self {
        let now = Instant::now();
        Self { begun: now, phase_begun: now, spans: Vec::new(), unnamed: FxHashMap::default() }
    }
}

impl Timeline {
    /// Names all the time since the last phase ended.
    pub fn end_phase(&mut self, name: &str) {
        let start = std::mem::replace(&mut self.phase_begun, Instant::now());
        let (start, length) = (start - self.begun, self.phase_begun - start);
        self.spans.push(Span { what: Activity::Phase(name.into()), start, length });
    }

    /// Leaves out all phases but these, for a build in which the others had nothing to do.
    pub fn keep_phases(&mut self, names: &[&str]) {
        self.spans.retain(|span| !matches!(&span.what, Activity::Phase(name) if !names.contains(&&**name)));
    }

    pub fn add_job(&mut self, key: Digest, stage: Stage, ended: Instant, length: Duration) {
        self.unnamed.insert(key, self.spans.len());
        let start = (ended - self.begun).saturating_sub(length);
        self.spans.push(Span { what: Activity::Job { stage, function: None }, start, length });
    }

    pub fn name_job(&mut self, key: Digest, name: &Name) {
        if let Some(Activity::Job { function, .. }) = self.unnamed.remove(&key).map(|index| &mut self.spans[index].what)
        {
            *function = Some(name.clone());
        }
    }

    pub fn take(&mut self) -> Vec<Span> {
        self.unnamed.clear();
        std::mem::take(&mut self.spans)
    }
}
