//! Running other programs, and what they cost.

use std::ops::Range;
use std::process::{Command, Output};

/// Runs a command that must succeed.
pub fn run(command: &mut Command) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    let [out, err] = [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(output.status.success(), "{command:?} ended with {}\n{out}{err}", output.status);
    output
}

/// What a command that must succeed prints.
pub fn stdout(command: &mut Command) -> String {
    String::from_utf8_lossy(&run(command).stdout).into_owned()
}

/// Adds up some of the times in a `/proc/PID/stat`: user, system, and the same for children that have been reaped.
pub fn cpu_seconds(stat: &str, which: Range<usize>) -> f64 {
    let times = stat.rsplit(')').next().unwrap_or("").split_whitespace().skip(11 + which.start).take(which.len());
    times.filter_map(|ticks| ticks.parse::<f64>().ok()).sum::<f64>() / rustix::param::clock_ticks_per_second() as f64
}
