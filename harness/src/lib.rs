//! What the tests and the benchmark share: a private optd instance to run commands in, and real programs to build.
//!
//! It drives the installed binaries from outside and depends on no optd crate. It is never shipped, so it panics,
//! with the command and its output, where the product would return an error.

pub mod programs;
mod sandbox;

pub use sandbox::{Built, Daemon, Sandbox, UNOPTIMIZED, run, stdout};

/// Adds up some of the times in a `/proc/PID/stat`: user, system, and the same for children that have been reaped.
pub fn cpu_seconds(stat: &str, which: std::ops::Range<usize>) -> f64 {
    let times = stat.rsplit(')').next().unwrap_or("").split_whitespace().skip(11 + which.start).take(which.len());
    times.filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>() / rustix::param::clock_ticks_per_second() as f64
}

/// `quick` in the test suite, and `long` under `./dev soak`.
pub fn effort(quick: u64, long: u64) -> u64 {
    if std::env::var_os("OPTD_SOAK").is_some() { long } else { quick }
}
