//! Writes a build's timeline in Chrome's trace format, which Perfetto and `chrome://tracing` read.

use std::collections::BTreeMap;
use std::time::Duration;

use optd_engine::{Activity, Span};
use serde_json::{Value, json};

const HERE: u32 = 1;
const FARM: u32 = 2;

/// When each track is free again.
#[derive(Default)]
struct Tracks(Vec<Duration>);

impl Tracks {
    /// Counted from 1.
    fn take(&mut self, start: Duration, end: Duration) -> usize {
        let free = self.0.iter().position(|&busy_until| busy_until <= start).unwrap_or(self.0.len());
        self.0.resize(self.0.len().max(free + 1), Duration::ZERO);
        self.0[free] = end;
        free + 1
    }
}

/// The daemon's phases are on the first track. Jobs are on as many more as ran at once. The farm is a second process, in which a
/// batch keeps to one track.
pub fn chrome_trace(spans: &[Span]) -> serde_json::Result<String> {
    let mut spans: Vec<&Span> = spans.iter().collect();
    spans.sort_by_key(|span| span.start);
    // Where each batch ends, and its track once it has one.
    let mut batches = BTreeMap::new();
    for span in &spans {
        if let Activity::Job { batch: Some(batch), .. } = span.what {
            batches.insert(batch, (span.start + span.length, None));
        }
    }
    let (mut workers, mut farm, mut events) = (Tracks::default(), Tracks::default(), Vec::new());
    for span in spans {
        let [start, length] = [span.start, span.length].map(|time| time.as_micros() as u64);
        events.push(match &span.what {
            Activity::Phase(name) => json!({"name": name, "cat": "phase", "ph": "X", "ts": start, "dur": length, "pid": HERE, "tid": 0}),
            Activity::Simplified(function) => instant("simplified", start, json!(function)),
            Activity::Lap { name, functions, lap } => instant(name, start, json!({"functions": functions, "lap": lap})),
            Activity::Job { stage, function, batch, planning, needed_in } => {
                let (process, track) = match batch.and_then(|batch| batches.get_mut(&batch)) {
                    Some((end, track)) => (FARM, *track.get_or_insert_with(|| farm.take(span.start, *end))),
                    None => (HERE, workers.take(span.start, span.start + span.length)),
                };
                let name = function.as_ref().map_or_else(|| stage.to_string(), |(_, name)| optd_engine::demangle(name).into());
                let function = function.as_ref().map(|(number, _)| number);
                let args = json!({"function": function, "batch": batch, "planning": planning, "needed_in": needed_in});
                json!({"name": name, "cat": stage, "ph": "X", "ts": start, "dur": length, "pid": process, "tid": track, "args": args})
            }
        });
    }
    events.push(track_name(HERE, 0, "daemon".into()));
    events.extend((1..=workers.0.len()).map(|track| track_name(HERE, track, format!("worker {track}"))));
    events.extend((1..=farm.0.len()).map(|track| track_name(FARM, track, format!("farm {track}"))));
    optd_daemon::text::json(&json!({"traceEvents": events}))
}

fn instant(name: &str, time: u64, args: Value) -> Value {
    json!({"name": name, "cat": name, "ph": "i", "ts": time, "pid": HERE, "tid": 0, "args": args})
}

fn track_name(process: u32, track: usize, name: String) -> Value {
    json!({"name": "thread_name", "ph": "M", "pid": process, "tid": track, "args": {"name": name}})
}
