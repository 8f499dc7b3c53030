//! Reads what `optd build --trace` writes. Times are in microseconds.

use serde::Deserialize;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Trace {
    trace_events: Vec<Event>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Event {
    pub name: String,
    pub cat: String,
    pub ph: String,
    pub ts: u64,
    pub dur: u64,
    pub args: Details,
}

/// Each kind of event has some of these. `engine/src/timeline.rs` says what they mean.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Details {
    pub function: Option<u32>,
    pub planning: Option<Planning>,
    pub needed_in: u32,
    pub callees: Vec<u32>,
    pub urgency: u64,
    pub bytes: Option<usize>,
    pub likeness: u64,
    pub jobs: Vec<u32>,
    pub functions: usize,
    pub lap: u64,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Planning {
    pub wave: u32,
    pub number: u32,
    pub urgency: u64,
    pub size: Option<usize>,
    pub lap: u64,
}

pub fn events(trace: &[u8]) -> Vec<Event> {
    serde_json::from_slice::<Trace>(trace).expect("a trace").trace_events
}
