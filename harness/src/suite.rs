//! How hard a test tries, how it waits, and how it says that it left something out.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

/// `quick` in the test suite, and `long` under `./dev soak`.
pub fn effort(quick: u64, long: u64) -> u64 {
    if std::env::var_os("OPTD_SOAK").is_some() { long } else { quick }
}

/// The first [`effort`] seeds, or those that `OPTD_SEEDS=FROM..TO` names, to repeat a failure or resume a long run.
pub fn seeds(quick: u64, long: u64) -> Vec<u64> {
    let parse = |text: String| {
        let range = text.split_once("..").and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?));
        range.expect("OPTD_SEEDS to be a range such as 100..200")
    };
    std::env::var("OPTD_SEEDS").map_or(0..effort(quick, long), parse).collect()
}

/// Says that the running test, or a part of it, cannot run here. The test runner will count it as passed, so `./dev`
/// also collects these lines in the file `OPTD_SKIPS`, and repeats them at the end.
pub fn skip(reason: &str) {
    let line = format!("skipped in {}: {reason}\n", std::thread::current().name().unwrap_or("a test"));
    // The test runner would swallow `eprint!`.
    _ = std::io::stderr().write_all(line.as_bytes());
    if let Some(path) = std::env::var_os("OPTD_SKIPS") {
        let file = File::options().create(true).append(true).open(path);
        file.and_then(|mut file| file.write_all(line.as_bytes())).expect("the list of skips");
    }
}

/// For a state that nothing announces, where `optd wait` would bring it about and so hide what is tested.
#[track_caller]
pub fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    let begun = Instant::now();
    while !holds() {
        assert!(begun.elapsed() < Duration::from_secs(120), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
