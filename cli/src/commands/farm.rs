//! The build farm's part of `optd status`.

use optd_engine::{FarmCounters, FarmStatus};

use crate::terminal::{self, WARY, count, harmless};

pub fn status_lines(status: &FarmStatus) -> Vec<String> {
    let FarmStatus { url, mode, running, max_running, paused_seconds, .. } = status;
    let FarmCounters { batches, jobs, seconds, local_seconds, jobs_taken_back, errors, last_error, .. } =
        &status.counters;
    let round_trip = status.round_trip_seconds.map(|it| format!(", a round trip takes {}", terminal::seconds(it)));
    let [there, here] = [*seconds, *local_seconds].map(terminal::seconds);
    let [down, up] = [status.bytes_downloaded, status.bytes_uploaded].map(terminal::size);
    let mut lines = vec![
        format!(
            "{}, {mode}, {running} of {} under way{}",
            harmless(url),
            count(max_running, "action"),
            round_trip.unwrap_or_default()
        ),
        format!(
            "{} in {}, {jobs_taken_back} taken back, {}",
            count(jobs, "job"),
            count(batches, "action"),
            count(errors, "error")
        ),
        format!("LLVM ran for {there} there and {here} here; {down} down, {up} up"),
    ];
    lines.extend(last_error.iter().map(|error| format!("{WARY}last error:{WARY:#} {}", harmless(error))));
    if *paused_seconds > 0 {
        lines.push(format!("{WARY}not used for the next {paused_seconds} s{WARY:#}; `optd reload` tries at once"));
    }
    lines
}
