//! Writes a build's timeline in Chrome's trace format, which Perfetto and `chrome://tracing` read.

use std::time::Duration;

use optd_engine::{Activity, Span};
use serde_json::{Value, json};

/// The daemon's phases are on the first track. Jobs are on as many more as ran at once.
pub fn chrome_trace(spans: &[Span]) -> serde_json::Result<String> {
    let mut spans: Vec<&Span> = spans.iter().collect();
    spans.sort_by_key(|span| span.start);
    let mut busy_until: Vec<Duration> = Vec::new();
    let mut events = Vec::new();
    for span in spans {
        let (name, category, track) = match &span.what {
            Activity::Phase(name) => (name.clone(), "phase".to_owned(), 0),
            Activity::Job { stage, function } => {
                let free = busy_until.iter().position(|&end| end <= span.start).unwrap_or(busy_until.len());
                busy_until.resize(busy_until.len().max(free + 1), Duration::ZERO);
                busy_until[free] = span.start + span.length;
                (
                    function.as_deref().map_or_else(|| stage.to_string(), |name| optd_engine::demangle(name).into()),
                    stage.to_string(),
                    free + 1,
                )
            }
        };
        let [start, length] = [span.start, span.length].map(|time| time.as_micros() as u64);
        events.push(
            json!({"name": name, "cat": category, "ph": "X", "ts": start, "dur": length, "pid": 1, "tid": track}),
        );
    }
    events.extend((0..=busy_until.len()).map(track_name));
    optd_daemon::text::json(&json!({"traceEvents": events}))
}

fn track_name(track: usize) -> Value {
    let name = if track == 0 { "daemon".to_owned() } else { format!("worker {track}") };
    json!({"name": "thread_name", "ph": "M", "pid": 1, "tid": track, "args": {"name": name}})
}
