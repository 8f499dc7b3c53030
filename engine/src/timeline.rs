//! When a build did what, for `optd build --trace`.

use std::time::{Duration, Instant};

use bincode::{Decode, Encode};
use optd_jobs::{Digest, Name, thread_microseconds};
use rustc_hash::FxHashMap;
use serde::Serialize;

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
        /// Its number in this build, and its name.
        function: Option<(u32, Name)>,
        /// That of the farm in which it ran.
        batch: Option<u64>,
        planning: Planning,
        /// The wave that could not end without it.
        needed_in: u32,
    },
    /// A function may be simplified, since these callees are.
    Ready { function: u32, callees: Vec<u32> },
}

/// How a job came to be asked for, which is enough to replay a build on other workers.
#[derive(Clone, Copy, Debug, Default, Encode, Decode, Serialize)]
pub struct Planning {
    /// A *wave* is all that a build does until it next has every result that it waits for.
    pub wave: u32,
    /// Its place among the build's jobs.
    pub number: u32,
    pub urgency: u64,
    /// See [`optd_jobs::AnyJob::travelling_size`].
    pub size: Option<usize>,
    /// The CPU time that the build's own thread has had since it planned the job before.
    pub microseconds: u64,
}

pub struct Timeline {
    begun: Instant,
    phase_begun: Instant,
    spans: Vec<Span>,
    /// The jobs that ran and that nobody has named yet.
    unnamed: FxHashMap<Digest, usize>,
    planned: FxHashMap<Digest, Planning>,
    wave: u32,
    /// How many jobs have been planned, and the thread's CPU time when the last was.
    last_planned: (u32, u64),
}

impl Default for Timeline {
    fn default() -> Self {
        let now = Instant::now();
        let (spans, unnamed, planned) = Default::default();
        Self {
            begun: now,
            phase_begun: now,
            spans,
            unnamed,
            planned,
            wave: 0,
            last_planned: (0, thread_microseconds()),
        }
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

    pub fn end_wave(&mut self) {
        self.wave += 1;
    }

    pub fn note_planned(&mut self, key: Digest, urgency: u64, size: Option<usize>) {
        self.planned.entry(key).or_insert_with(|| {
            let ((number, then), now) = (self.last_planned, thread_microseconds());
            self.last_planned = (number + 1, now);
            Planning { wave: self.wave, number, urgency, size, microseconds: now.saturating_sub(then) }
        });
    }

    /// A build that only has hits so far leaves these out.
    pub fn note_ready(&mut self, function: u32, callees: impl Iterator<Item = u32>) {
        if self.last_planned.0 > 0 {
            let what = Activity::Ready { function, callees: callees.collect() };
            self.spans.push(Span { what, start: self.begun.elapsed(), length: Duration::ZERO });
        }
    }

    pub fn add_job(&mut self, (key, stage): (Digest, Stage), batch: Option<u64>, ended: Instant, length: Duration) {
        self.unnamed.insert(key, self.spans.len());
        let (start, planning) =
            ((ended - self.begun).saturating_sub(length), self.planned.remove(&key).unwrap_or_default());
        let what = Activity::Job { stage, function: None, batch, planning, needed_in: self.wave };
        self.spans.push(Span { what, start, length });
    }

    pub fn name_job(&mut self, key: Digest, number: u32, name: &Name) {
        if let Some(Activity::Job { function, .. }) = self.unnamed.remove(&key).map(|index| &mut self.spans[index].what)
        {
            *function = Some((number, name.clone()));
        }
    }

    pub fn take(&mut self) -> Vec<Span> {
        self.unnamed.clear();
        std::mem::take(&mut self.spans)
    }
}
