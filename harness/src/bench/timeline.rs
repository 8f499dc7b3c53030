//! Where the time of an edit went, from `optd build --trace`.

use std::ops::Range;

use crate::measure::{MEDIAN_AND_WORST, Report, quantile};
use crate::trace;

pub struct Timeline {
    /// From the client's start to its exit.
    pub seconds: f64,
    pub rebuilt: usize,
    phases: Vec<(String, Range<f64>)>,
    jobs: Vec<Range<f64>>,
}

/// The length of the spans' union.
fn covered(spans: impl Iterator<Item = Range<f64>>) -> f64 {
    let mut spans: Vec<_> = spans.collect();
    spans.sort_by(|a, b| a.start.total_cmp(&b.start));
    let (mut length, mut end) = (0.0, f64::NEG_INFINITY);
    for span in spans {
        length += (span.end - span.start.max(end)).max(0.0);
        end = end.max(span.end);
    }
    length
}

impl Timeline {
    pub fn new(trace: &[u8], seconds: f64, rebuilt: usize) -> Self {
        let (mut phases, mut jobs) = (Vec::new(), Vec::new());
        for event in trace::events(trace).into_iter().filter(|event| event.ph == "X") {
            let span = event.ts as f64 / 1e6..(event.ts + event.dur) as f64 / 1e6;
            if event.cat == "phase" { phases.push((event.name, span)) } else { jobs.push(span) }
        }
        Self { seconds, rebuilt, phases, jobs }
    }

    fn in_jobs(&self) -> f64 {
        covered(self.jobs.iter().cloned())
    }

    fn in_jobs_or(&self, is_wanted: impl Fn(&str) -> bool) -> f64 {
        let phases = self.phases.iter().filter(|(name, _)| is_wanted(name)).map(|(_, span)| span);
        covered(phases.chain(&self.jobs).cloned())
    }

    /// The seconds that are neither `read` nor a worker's job. The client's are among them.
    pub fn overhead(&self) -> f64 {
        self.seconds - self.in_jobs_or(|name| name == "read")
    }
}

pub fn seconds(edits: &[Timeline]) -> Vec<f64> {
    edits.iter().map(|edit| edit.seconds).collect()
}

/// How much the edits rebuilt, and the median time of each part.
pub fn describe(name: &str, edits: &[Timeline], report: &mut Report) {
    let times: Vec<String> = edits.iter().map(|edit| format!("{:.0}", edit.seconds * 1e3)).collect();
    println!("{name}: each edit, ms: {}", times.join(" "));
    let rebuilt: Vec<f64> = edits.iter().map(|edit| edit.rebuilt as f64).collect();
    for (point, fraction) in MEDIAN_AND_WORST {
        report.state(format!("{name}: rebuilt by an edit, {point}"), "functions", quantile(&rebuilt, fraction));
    }
    let mut state = |part: &str, seconds: &dyn Fn(&Timeline) -> f64| {
        let samples: Vec<f64> = edits.iter().map(seconds).collect();
        report.state(format!("{name}: median time {part}"), "ms", quantile(&samples, 0.5) * 1e3);
    };
    state("with a job running", &Timeline::in_jobs);
    let mut described = Vec::new();
    for (phase, _) in edits.iter().flat_map(|edit| &edit.phases) {
        if !described.contains(&phase) {
            described.push(phase);
            state(&format!("in {phase}, with none"), &|edit| edit.in_jobs_or(|name| name == phase) - edit.in_jobs());
        }
    }
    state("in the client", &|edit| edit.seconds - edit.in_jobs_or(|_| true));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_jobs_count_once_and_the_client_counts() {
        let spans = [("phase", "read", 0, 3), ("read", "read", 1, 1), ("phase", "optimize", 3, 7)];
        let jobs = [("finish", "f", 4, 4), ("finish", "g", 5, 1), ("finish", "h", 7, 2)];
        let event = |(cat, name, start, length): (&str, &str, u32, u32)| serde_json::json!({"cat": cat, "name": name, "ph": "X", "ts": start * 1_000_000, "dur": length * 1_000_000});
        let events: Vec<_> = spans.into_iter().chain(jobs).map(event).collect();
        let timeline = Timeline::new(serde_json::json!({"traceEvents": events}).to_string().as_bytes(), 12.0, 3);
        assert_eq!((timeline.in_jobs(), timeline.overhead()), (6.0, 4.0));
    }
}
