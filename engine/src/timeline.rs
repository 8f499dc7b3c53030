//! When a build did what, for `optd build --trace`. It holds enough to replay the build on other workers.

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

/// A *lap* is the CPU time that the build's own thread has had since the last one, in microseconds.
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
    Simplified(Simplified),
    /// Something has been done for so many functions: they have been put in `order`, or into a `region`.
    Lap {
        name: String,
        functions: usize,
        lap: u64,
    },
}

/// How a job came to be asked for.
#[derive(Clone, Copy, Debug, Default, Encode, Decode, Serialize)]
pub struct Planning {
    /// A *wave* is all that a build does until it next has every result that it waits for.
    pub wave: u32,
    /// Its place among the build's jobs.
    pub number: u32,
    pub urgency: u64,
    /// See [`optd_jobs::AnyJob::travelling_size`].
    pub size: Option<usize>,
    pub lap: u64,
}

/// An [`optd_farm::Function`], and what simplifying it took.
#[derive(Clone, Debug, Encode, Decode, Serialize)]
pub struct Simplified {
    pub function: u32,
    pub callees: Vec<u32>,
    pub urgency: u64,
    pub bytes: Option<usize>,
    /// Cut to what a JSON number holds.
    pub likeness: u64,
    /// The numbers of its jobs, if they were no hits. Other functions may have the same.
    pub jobs: Vec<u32>,
    pub lap: u64,
}

/// It notes nothing unless a trace has been asked for.
#[derive(Default)]
pub struct Timeline(Option<Box<Notes>>);

struct Notes {
    begun: Instant,
    phase_begun: Instant,
    spans: Vec<Span>,
    /// The jobs that ran and that nobody has named yet.
    unnamed: FxHashMap<Digest, usize>,
    planned: FxHashMap<Digest, Planning>,
    unsimplified: FxHashMap<u32, Simplified>,
    wave: u32,
    /// The thread's CPU time at the end of the last lap.
    lapped: u64,
}

impl Notes {
    fn lap(&mut self) -> u64 {
        let now = thread_microseconds();
        now.saturating_sub(std::mem::replace(&mut self.lapped, now))
    }

    fn add_instant(&mut self, what: Activity) {
        self.spans.push(Span { what, start: self.begun.elapsed(), length: Duration::ZERO });
    }
}

impl Timeline {
    pub fn begin() -> Self {
        let (begun, lapped) = (Instant::now(), thread_microseconds());
        let (spans, unnamed, planned, unsimplified, wave) = Default::default();
        Self(Some(Box::new(Notes { begun, phase_begun: begun, spans, unnamed, planned, unsimplified, wave, lapped })))
    }

    pub fn is_on(&self) -> bool {
        self.0.is_some()
    }

    /// Names all the time since the last phase ended.
    pub fn end_phase(&mut self, name: &str) {
        let Some(notes) = &mut self.0 else { return };
        let start = std::mem::replace(&mut notes.phase_begun, Instant::now());
        let (start, length) = (start - notes.begun, notes.phase_begun - start);
        notes.spans.push(Span { what: Activity::Phase(name.into()), start, length });
    }

    /// Leaves out all phases but these, for a build in which the others had nothing to do.
    pub fn keep_phases(&mut self, names: &[&str]) {
        let Some(notes) = &mut self.0 else { return };
        notes.spans.retain(|span| !matches!(&span.what, Activity::Phase(name) if !names.contains(&&**name)));
    }

    pub fn end_wave(&mut self) {
        self.0.iter_mut().for_each(|notes| notes.wave += 1);
    }

    pub fn note_planned(&mut self, key: Digest, urgency: u64, size: Option<usize>) {
        let Some(notes) = self.0.as_mut().filter(|notes| !notes.planned.contains_key(&key)) else { return };
        let planning =
            Planning { wave: notes.wave, number: notes.planned.len() as u32, urgency, size, lap: notes.lap() };
        notes.planned.insert(key, planning);
    }

    pub fn note_unsimplified(&mut self, functions: &[optd_farm::Function]) {
        let Some(notes) = &mut self.0 else { return };
        for &optd_farm::Function { id: function, ref callees, urgency, bytes, likeness } in functions {
            let (callees, likeness) = (callees.clone(), likeness >> (u64::BITS - f64::MANTISSA_DIGITS));
            let simplified = Simplified { function, callees, urgency, bytes, likeness, jobs: Vec::new(), lap: 0 };
            notes.unsimplified.insert(function, simplified);
        }
    }

    /// A build that only has hits so far leaves these out.
    pub fn note_simplified(&mut self, function: u32, keys: impl Iterator<Item = Digest>) {
        let Some(notes) = self.0.as_mut().filter(|notes| !notes.planned.is_empty()) else { return };
        let Some(simplified) = notes.unsimplified.remove(&function) else { return };
        let jobs = keys.filter_map(|key| Some(notes.planned.get(&key)?.number)).collect();
        let simplified = Simplified { jobs, lap: notes.lap(), ..simplified };
        notes.add_instant(Activity::Simplified(simplified));
    }

    pub fn note_lap(&mut self, name: &str, functions: usize) {
        let Some(notes) = &mut self.0 else { return };
        let lap = Activity::Lap { name: name.into(), functions, lap: notes.lap() };
        notes.add_instant(lap);
    }

    pub fn add_job(&mut self, (key, stage): (Digest, Stage), batch: Option<u64>, ended: Instant, length: Duration) {
        let Some(notes) = &mut self.0 else { return };
        notes.unnamed.insert(key, notes.spans.len());
        let planning = notes.planned.get(&key).copied().unwrap_or_default();
        let what = Activity::Job { stage, function: None, batch, planning, needed_in: notes.wave };
        notes.spans.push(Span { what, start: (ended - notes.begun).saturating_sub(length), length });
    }

    pub fn name_job(&mut self, key: Digest, number: u32, name: &Name) {
        let Some(notes) = &mut self.0 else { return };
        if let Some(Activity::Job { function, .. }) = notes.unnamed.remove(&key).map(|at| &mut notes.spans[at].what) {
            *function = Some((number, name.clone()));
        }
    }

    pub fn take(&mut self) -> Vec<Span> {
        self.0.take().map(|notes| notes.spans).unwrap_or_default()
    }
}
