//! `kill -9` at random moments, under builds and a watch, with a cache so small that it evicts all the time.

use std::process::Stdio;
use std::time::{Duration, Instant};

use fastrand::Rng;
use optd_harness::{effort, seeds};
use rustix::process::Signal;

use super::suspend_worker;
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
            let mut client =
                client.args(["build", "a.ll", "-o", "a.o", "--strict"]).stdout(Stdio::null()).spawn().unwrap();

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
            if target < 2 {
                drop(daemon);
                in_eviction += u32::from(indexes().len() > 1);
                assert!([&before, &objects[built]].contains(&&sandbox.read("a.o")));
                assert!(objects.contains(&sandbox.read("obj/w.o")));
                collector.iter_mut().for_each(|collector| _ = collector.wait());
                assert!(client.wait().unwrap().success());
                interrupted += u32::from(sandbox.try_optd(&["status"]).status.success());
                sandbox.optd(&["start"]);
                assert_contains(&fault(&sandbox, "daemon"), &["killed"]);
                sandbox.optd(&["stop"]);
                daemon = sandbox.daemon();
                daemons += 1;
            } else {
                workers += u64::from(random.choice(daemon.workers()).is_some_and(|pid| signal(pid, Signal::KILL)));
                assert!(client.wait().unwrap().success());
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

#[test]
fn a_build_and_a_wait_go_on_in_a_new_daemon() {
    let sandbox = sandbox().with("OPTD_JOBS", "1");
    let daemon = sandbox.daemon();
    suspend_worker(&sandbox, &daemon);
    sandbox.write("ir/a.ll", printing(7));
    sandbox.optd(&["watch", "ir", "--out", "obj"]);
    std::thread::scope(|scope| {
        scope.spawn(|| sandbox.optd(&["wait"]));
        scope.spawn(|| sandbox.build("ir/a.ll", "a.o", &["--strict"]));
        eventually("both builds are under way", || sandbox.json(&["status"])["queue"]["files"] == 2);
        drop(daemon);
    });
    assert_eq!([output_of(&sandbox, "a.o"), output_of(&sandbox, "obj/a.o")], ["7\n", "7\n"]);
}
