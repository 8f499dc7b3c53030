//! A cold build's jobs, what each waits for, and what the daemon spent on them. Times are in microseconds.

use std::collections::{BTreeMap, HashMap};

use optd_farm::{Function, Size};

use crate::trace::{self, Details, Event, Planning};

pub struct Job {
    pub size: Option<Size>,
    pub planning: Planning,
    pub length: u64,
    pub needed_in: u32,
}

/// What it takes to simplify a function. Jobs and functions are given by their positions.
#[derive(Default)]
pub struct Steps {
    pub callers: Vec<usize>,
    pub callees: usize,
    /// One after the other.
    pub jobs: Vec<usize>,
    /// The daemon's time beyond planning those.
    pub lap: u64,
    /// The jobs that are started early, as soon as it is simplified.
    pub then: Vec<usize>,
}

#[derive(Default)]
pub struct Recording {
    pub jobs: Vec<Job>,
    /// Callees first. Their ids are their positions.
    pub functions: Vec<Function>,
    pub steps: Vec<Steps>,
    /// The wave in which they are simplified.
    pub simplifying: u32,
    /// By wave: what the daemon does before it can plan the first job.
    pub preludes: BTreeMap<u32, u64>,
    /// What it does after the last.
    pub ending: u64,
    /// The daemon's time for regions, and how many functions they had.
    pub packing: (u64, usize),
    pub seconds: f64,
}

impl Recording {
    pub fn new(trace: &[u8]) -> Self {
        let events = trace::events(trace);
        let of = |category: &'static str| events.iter().filter(move |event| event.cat == category);
        let is_ending = |event: &&Event| ["assemble", "record"].contains(&&*event.name);
        let mut recording = Self {
            simplifying: of("simplify").filter_map(|event| Some(event.args.planning?.wave)).min().unwrap_or(0),
            ending: of("phase").filter(is_ending).map(|event| event.dur).sum(),
            packing: of("region").fold((0, 0), |(time, count), it| (time + it.args.lap, count + it.args.functions)),
            seconds: events.iter().map(|event| event.ts + event.dur).max().unwrap_or(0) as f64 / 1e6,
            ..Self::default()
        };
        recording.preludes.insert(recording.simplifying, of("order").map(|event| event.args.lap).sum());

        let jobs = events.iter().filter_map(|event| Some((event.args.planning?.number, event)));
        let (mut positions, mut early, mut kinds) = (HashMap::new(), HashMap::<_, Vec<usize>>::new(), HashMap::new());
        for (number, event) in BTreeMap::from_iter(jobs) {
            let (mut planning, position) = (event.args.planning.expect("a job"), recording.jobs.len());
            recording.preludes.entry(planning.wave).or_insert_with(|| std::mem::take(&mut planning.lap));
            if planning.wave == recording.simplifying && event.cat == "finish" {
                early.entry(event.args.function).or_default().push(position);
            }
            let kind = kinds.len();
            let kind = *kinds.entry(&event.cat).or_insert(kind);
            let size = planning.size.map(|bytes| Size { kind, bytes });
            positions.insert(number, position);
            recording.jobs.push(Job { size, planning, length: event.dur, needed_in: event.args.needed_in });
        }

        let mut ids = HashMap::new();
        for (event, id) in of("simplified").zip(0..) {
            let Details { function, ref callees, urgency, bytes, likeness, ref jobs, lap, .. } = event.args;
            let callees: Vec<u32> = callees.iter().filter_map(|&callee| ids.get(&Some(callee)).copied()).collect();
            callees.iter().for_each(|&callee| recording.steps[callee as usize].callers.push(id as usize));
            let jobs = jobs.iter().map(|number| positions[number]).collect();
            let then = early.remove(&function).unwrap_or_default();
            recording.steps.push(Steps { callers: Vec::new(), callees: callees.len(), jobs, lap, then });
            recording.functions.push(Function { id, callees, urgency, bytes, likeness });
            ids.insert(function, id);
        }
        recording
    }

    pub fn job_seconds(&self) -> f64 {
        self.jobs.iter().map(|job| job.length).sum::<u64>() as f64 / 1e6
    }

    pub fn daemon_seconds(&self) -> f64 {
        let laps = self.jobs.iter().map(|job| job.planning.lap).chain(self.steps.iter().map(|steps| steps.lap));
        (laps.chain(self.preludes.values().copied()).sum::<u64>() + self.packing.0 + self.ending) as f64 / 1e6
    }
}
