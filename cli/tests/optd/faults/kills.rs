//! `kill -9` at random moments, under builds and a watch, with a cache so small that it evicts all the time.

use std::process::Stdio;
use std::time::{Duration, Instant};

use fastrand::Rng;
use optd_harness::{effort, seeds};
use rustix::process::Signal;

use crate::support::*;

const VERSIONS: usize = 6;

/// The versions share some functions, and a few of them fill the cache.
fn version(number: usize) -> String {
    let table: String = (0..8000).map(|index| char::from(b'a' + ((index * index + number) % 26) as u8)).collect();
    format!("{}@table = constant [8000 x i8] c\"{table}\"\n", chain(8 + number * 2))
}

#[test]
fn no_kill_leaves_a_wrong_or_partial_output() {
    let objects: Vec<Vec<u8>> = (0..VERSIONS).map(|number| cold_object(version(number))).collect();
    each(&seeds(2, 10), |&seed| {
        let (mut random, sandbox) = (Rng::with_seed(seed), sandbox().with("OPTD_CACHE_SIZE", "150KB"));
        let mut daemon = sandbox.daemon();
        sandbox.write("ir/w.ll", version(0));
        sandbox.write("a.ll", version(0));
        let begun = Instant::now();
        sandbox.shell("optd watch ir --out obj; optd build a.ll -o a.o; optd wait");
        let build_time = begun.elapsed();

        let (mut daemons, mut workers, mut interrupted, mut in_eviction) = (0, 0, 0, 0);
        let indexes = || -> Vec<_> {
            let entries = std::fs::read_dir(sandbox.path("instance/cache/v1")).unwrap().flatten();
            entries.map(|entry| entry.file_name()).filter(|name| name.to_string_lossy().starts_with("index")).collect()
        };
        while daemons + workers < effort(8, 24) {
            let [built, watched] = [(); 2].map(|()| random.usize(..VERSIONS));
            let before = sandbox.read("a.o");
            sandbox.write("a.ll", version(built));
            sandbox.write("next", version(watched));
            std::fs::rename(sandbox.path("next"), sandbox.path("ir/w.ll")).unwrap();
            let mut client = sandbox.command("optd");
            let client = client.args(["build", "a.ll", "-o", "a.o"]).stderr(Stdio::piped()).spawn().unwrap();

            let target = random.u32(..4);
            let mut collector = None;
            if target == 0 {
                let mut command = sandbox.command("optd");
                command.args(["gc", "--size=90KB"]).stdout(Stdio::null()).stderr(Stdio::null());
                let collector = collector.insert(command.spawn().unwrap());
                // An eviction shows as a second index.
                while indexes().len() < 2 && collector.try_wait().unwrap().is_none() {
                    std::thread::sleep(Duration::from_micros(100));
                }
            } else {
                std::thread::sleep(build_time.mul_f64(random.f64().powi(2) / 2.0));
            }
            let kills_daemon = target < 2;
            if kills_daemon {
                drop(daemon);
                in_eviction += u32::from(indexes().len() > 1);
                collector.iter_mut().for_each(|collector| _ = collector.wait());
                let outcome = client.wait_with_output().unwrap();
                let expected = if outcome.status.success() { &objects[built] } else { &before };
                assert!(sandbox.read("a.o") == *expected && objects.contains(&sandbox.read("obj/w.o")));
                if !outcome.status.success() {
                    interrupted += 1;
                    assert_fails(outcome, 1, &["daemon"]);
                }
                // A client that came too late has started a daemon of its own.
                let replaced = sandbox.try_optd(&["status"]).status.success();
                sandbox.optd(&["stop"]);
                daemon = sandbox.daemon();
                assert!(replaced || fault(&sandbox, "daemon").contains("killed"));
                sandbox.build("a.ll", "a.o", &["--strict"]);
                daemons += 1;
            } else {
                workers += u64::from(random.choice(daemon.workers()).is_some_and(|pid| signal(pid, Signal::KILL)));
                let outcome = client.wait_with_output().unwrap();
                assert!(outcome.status.success(), "{outcome:?}");
            }
            sandbox.optd(&["wait"]);
            assert!(sandbox.read("a.o") == objects[built] && sandbox.read("obj/w.o") == objects[watched]);
        }
        sandbox.build("a.ll", "a.o", &["--verify"]);
        assert!(indexes() != ["index"], "nothing was evicted");
        println!(
            "seed {seed} passed: {workers} workers and {daemons} daemons killed, \
             {interrupted} under a client, {in_eviction} in an eviction"
        );
    });
}
