//! The store with a million entries against one with ten thousand, by itself and under a daemon.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, Instant};

use fastrand::Rng;
use optd_harness::{Sandbox, eventually, run};
use optd_store::{Key, Store};

use crate::kept::Kept;
use crate::load::{call_chain, emit};
use crate::measure::{MIB, Report, quantile};
use crate::warm::Warm;

const SIZES: [u64; 2] = [1_000_000, 10_000];
const LIMIT: u64 = 5 << 30;

/// The entries that a build uses.
const IN_USE: Range<u64> = 0..10_000;
const ROUNDS: u64 = 9;

/// About what an edit stores before it commits.
const PUTS_PER_BUILD: u64 = 50;

fn key(number: u64) -> Key {
    let mut key = Key::default();
    Rng::with_seed(number).fill(&mut key);
    key
}

/// Sized like the results of small functions, a quarter of which have an analysis record.
fn put(store: &Store, number: u64) {
    let (mut random, bytes) = (Rng::with_seed(!number), [number as u8; 1000]);
    let attachment = number.is_multiple_of(4).then(|| &bytes[..random.usize(50..400)]);
    store.put(&key(number), &bytes[..random.usize(50..1000)], attachment);
}

/// sled's lock can outlive its last user by a moment.
fn open(folder: &Path) -> Store {
    let store = Store::open(folder, LIMIT);
    eventually("the store opens", || {
        store.recover();
        store.outage().is_none()
    });
    store
}

fn filled(kept: &Kept, size: u64) -> PathBuf {
    kept.made(&format!("store-{size}"), |folder| {
        let store = open(folder);
        for number in 0..size {
            put(&store, number);
        }
        store.flush();
        drop(store);
        // This opening replays sled's log, so that those which are timed do not.
        assert_eq!(open(folder).count() as u64, size);
    })
}

pub fn prepare(kept: &Kept) {
    for size in SIZES {
        filled(kept, size);
    }
}

fn microseconds(action: impl FnOnce()) -> f64 {
    let begun = Instant::now();
    action();
    begun.elapsed().as_secs_f64() * 1e6
}

fn mean_microseconds(numbers: Range<u64>, action: impl Fn(u64)) -> f64 {
    let count = (numbers.end - numbers.start) as f64;
    microseconds(|| {
        for number in numbers {
            action(number);
        }
    }) / count
}

pub fn measure(optd: &Path, kept: &Kept, report: &mut Report) {
    let folders = SIZES.map(|size| filled(kept, size));
    alone(&folders, report);
    under_a_daemon(optd, &folders, report);
}

fn alone(folders: &[PathBuf; 2], report: &mut Report) {
    let copies = folders.each_ref().map(|folder| {
        let copy = tempfile::tempdir().expect("a folder");
        run(Command::new("cp").arg("-aT").arg(folder).arg(copy.path()));
        run(Command::new("sync").arg("-f").arg(copy.path()));
        copy
    });
    let stores = copies.each_ref().map(|copy| open(copy.path()));
    let get = |store: &Store, _| mean_microseconds(IN_USE, |number| assert!(store.get(&key(number)).is_some()));
    let new = |round: u64| SIZES[0] + round * PUTS_PER_BUILD..SIZES[0] + (round + 1) * PUTS_PER_BUILD;
    let mut compare = |name: &str, rounds: u64, measure: &dyn Fn(&Store, u64) -> f64| {
        let samples: Vec<_> = (0..rounds).map(|round| stores.each_ref().map(|store| measure(store, round))).collect();
        let [large, small] = [0, 1].map(|side| quantile(&Vec::from_iter(samples.iter().map(|pair| pair[side])), 0.5));
        report.compare(format!("a million entries against ten thousand: {name}"), "µs", large, small);
    };
    compare("first get", 1, &get);
    compare("get", ROUNDS, &get);
    compare("touch", ROUNDS, &|store, _| mean_microseconds(IN_USE, |number| assert!(store.touch(&key(number)))));
    compare("get_attachment", ROUNDS, &|store, _| {
        mean_microseconds(0..IN_USE.end / 4, |number| assert!(store.get_attachment(&key(number * 4)).is_some()))
    });
    compare("a miss", ROUNDS, &|store, round| {
        mean_microseconds(new(round), |number| assert!(store.get(&key(number)).is_none()))
    });
    compare("put", ROUNDS, &|store, round| mean_microseconds(new(round), |number| put(store, number)));
    compare("commit", ROUNDS, &|store, round| {
        mean_microseconds(new(ROUNDS + round), |number| put(store, number));
        microseconds(|| store.commit())
    });
    compare("recover", ROUNDS, &|store, _| mean_microseconds(0..100, |_| store.recover()));
    compare("usage", ROUNDS, &|store, _| mean_microseconds(0..10_000, |_| assert!(store.usage().bytes > 0)));
    eviction(&stores[0], report);
}

/// The milliseconds that each call took.
#[derive(Default)]
struct Delays {
    puts: Vec<f64>,
    commits: Vec<f64>,
}

/// Puts new entries at the pace of a cold build, from number `first` on.
fn put_while(store: &Store, first: u64, goes_on: impl Fn(u64) -> bool) -> Delays {
    let mut delays = Delays::default();
    for count in (0..).take_while(|&count| goes_on(count)) {
        delays.puts.push(microseconds(|| put(store, first + count)) / 1e3);
        if count.is_multiple_of(PUTS_PER_BUILD) {
            delays.commits.push(microseconds(|| store.commit()) / 1e3);
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    delays
}

fn eviction(store: &Store, report: &mut Report) {
    let at_rest = put_while(store, 2 * SIZES[0], |count| count < 3000);
    let (before, first, begun) = (store.usage().bytes, 3 * SIZES[0], Instant::now());
    store.set_limit(before / 91 * 100);
    assert!(store.is_evicting());
    let evicting = put_while(store, first, |_| store.is_evicting());
    report.state("an eviction from a million entries", "s", begun.elapsed().as_secs_f64());
    report.compare("the store after it, against before", "MiB", store.usage().bytes as f64 / MIB, before as f64 / MIB);
    for (name, ours, peer) in [("put", &evicting.puts, &at_rest.puts), ("commit", &evicting.commits, &at_rest.commits)]
    {
        for (point, fraction) in [("median", 0.5), ("p99", 0.99), ("slowest", 1.0)] {
            let [ours, peer] = [ours, peer].map(|samples| quantile(samples, fraction));
            report.compare(format!("{name} during it, against at rest: {point}"), "ms", ours, peer);
        }
    }
    let lost = (first..).take(evicting.puts.len()).filter(|&number| store.get(&key(number)).is_none()).count();
    report.compare("puts during it that were not kept, against all", "", lost as f64, evicting.puts.len() as f64);
    assert!(IN_USE.into_iter().all(|number| store.touch(&key(number))), "an entry in use was evicted");
}

fn under_a_daemon(optd: &Path, folders: &[PathBuf; 2], report: &mut Report) {
    let source = |round: u64| call_chain(1000).replace("x ^ 500)", &format!("x ^ {})", 10_000 + round));
    let daemons = folders.each_ref().map(|folder| {
        let sandbox = Sandbox::new(optd);
        emit(&sandbox, source(0));
        Warm::new(sandbox, folder, &["unit.bc", "-o", "unit.o"])
    });
    let mut times = [Vec::new(), Vec::new()];
    for round in 1..=ROUNDS {
        for (warm, times) in daemons.iter().zip(&mut times) {
            emit(&warm.sandbox, source(round));
            times.push(warm.build().seconds);
        }
    }
    let ([large, small], name) = (&daemons, "a million entries against ten thousand");
    report.compare(format!("{name}: an edit"), "s", quantile(&times[0], 0.5), quantile(&times[1], 0.5));
    report.compare(format!("{name}: a daemon's start"), "s", large.seconds_to_start, small.seconds_to_start);
    let (ours, peer) = (large.seconds_after_restart, small.seconds_after_restart);
    report.compare(format!("{name}: its first build"), "s", ours, peer);
    report.compare(format!("{name}: its peak memory"), "MiB", large.peak_mib(), small.peak_mib());
    large.sandbox.optd(&["gc", "--size=500MB"]);
    report.judge("its peak memory with an eviction, against 1 GiB", "MiB", large.peak_mib(), 1024.0, 1.0);
}
