//! Many clients, files, functions and builds. How fast they go is for the benchmark to say.

use std::fs;
use std::time::Duration;

use optd_harness::{Daemon, effort};

use crate::support::*;

fn descriptors(daemon: &Daemon) -> usize {
    fs::read_dir(format!("/proc/{}/fd", daemon.process.id())).unwrap().count()
}

#[test]
fn sixty_four_clients_share_a_cache_that_is_evicting() {
    let sandbox = sandbox().with("OPTD_CACHE_SIZE", "120KB");
    let objects: Vec<Vec<u8>> = (0..4).map(|number| cold_object(chain(3 + number))).collect();
    let own = |number: usize| format!("define internal i32 @unused() {{\n  ret i32 {number}\n}}\n");
    (0..64).for_each(|number| sandbox.write(format!("{number}.ll"), chain(3 + number % 4) + &own(number)));
    sandbox.shell("seq 0 63 | xargs -P 64 -I N optd build --strict N.ll -o N.o");
    assert!((0..64).all(|number| sandbox.read(format!("{number}.o")) == objects[number % 4]));
    let status = sandbox.json(&["status"]);
    assert_eq!((&status["builds"], &status["cache"]["damaged_entries"]), (&64.into(), &0.into()));
    assert!(status["faults"] == serde_json::json!({}) && !sandbox.path("instance/cache/v1/index").exists(), "{status}");
}

#[test]
fn a_watch_holds_many_files() {
    let (sandbox, count) = (sandbox(), effort(300, 10_000) as u32);
    let objects: Vec<Vec<u8>> = (0..4).map(|number| cold_object(printing(number))).collect();
    let name = |root: &str, number: u32, extension: &str| format!("{root}/{}/{number}.{extension}", number / 50);
    sandbox.shell("mkdir ir; optd watch ir --out obj");
    (0..count).for_each(|number| sandbox.write(name("ir", number, "ll"), printing(number % 3)));
    sandbox.optd(&["wait"]);
    assert!((0..count).all(|number| sandbox.read(name("obj", number, "o")) == objects[number as usize % 3]));
    assert_eq!(sandbox.json(&["status", "--zero"])["watches"][0]["files"], count);

    sandbox.write(name("ir", 77, "ll"), printing(3));
    sandbox.shell("rm -r ir/2; optd wait");
    assert!(sandbox.read(name("obj", 77, "o")) == objects[3] && !sandbox.path(name("obj", 100, "o")).exists());
    let status = sandbox.json(&["status"]);
    assert_eq!((&status["builds"], &status["watches"][0]["files"]), (&1.into(), &(count - 50).into()));
    println!("{count} files were watched");
}

#[test]
fn a_module_holds_many_functions() {
    let (sandbox, count) = (sandbox(), effort(500, 30_000) as usize);
    sandbox.write("a.ll", chain(count));
    assert_eq!(sandbox.build("a.ll", "a.o", &["--strict"]).rebuilt.len(), count + 3);
    assert_eq!(output_of(&sandbox, "a.o"), format!("{count}\n"));
    sandbox.write("a.ll", chain(count).replace("sub i32 100, ", "sub i32 107, "));
    assert_eq!(sandbox.build("a.ll", "a.o", &["--strict"]).rebuilt, ["f99"]);
    assert_eq!(output_of(&sandbox, "a.o"), format!("{}\n", count + 7));
    println!("a chain of {count} functions was built and edited");
}

/// Dead statics that are all alike make the file large and cost one job.
#[test]
fn workers_that_share_a_large_file_read_what_one_does() {
    let steps: String = (0..300).map(|n| format!("  %x{} = mul i64 %x{n}, {}\n", n + 1, (1u64 << 60) + n)).collect();
    let ballast = |n| format!("define internal i64 @dead{n}(i64 %x0) {{\n{steps}  ret i64 %x300\n}}\n");
    let text = chain(20) + &(0..800).map(ballast).collect::<String>();
    let [one, three] = ["1", "3"].map(|workers| sandbox().with("OPTD_JOBS", workers));
    for (last, fallback) in [("", None), ("@odd = global i8 0, partition \"apart\"\n", Some("unknown-ir"))] {
        one.write("a.ll", text.clone() + last);
        one.shell("llvm-as-22 a.ll");
        let input = one.path("a.bc").display().to_string();
        for (sandbox, shares) in [(&one, 1), (&three, 3)] {
            assert_eq!(sandbox.build(&input, "a.o", &[]).fallback.as_deref(), fallback);
            assert_eq!(sandbox.json(&["status"])["steps"]["read"]["misses"], shares);
            sandbox.optd(&["status", "--zero"]);
        }
        assert!(one.read("a.o") == three.read("a.o"));
        assert_eq!(output_of(&three, "a.o"), "20\n");
    }
}

/// Memory levels off after a few evictions, when sled's buffers have all been touched. That takes some 330 builds, which
/// the first half of a run has.
#[test]
fn rebuilds_leave_nothing_behind() {
    let (limit, count) = (effort(400_000, 4_000_000), effort(1000, 10_000));
    let sandbox = sandbox().with("OPTD_CACHE_SIZE", &limit.to_string());
    let daemon = sandbox.daemon();
    let (mut samples, mut largest) = (Vec::new(), 0);
    for number in 0..count {
        sandbox.write("a.ll", chain(4).replace("sub i32 2, ", &format!("sub i32 {}, ", number + 2)));
        let rebuilt = sandbox.build("a.ll", "a.o", &["--strict"]).rebuilt;
        assert!(number == 0 || rebuilt == ["f1"], "build {number}: {rebuilt:?}");
        if number % 10 == 9 {
            let blocks = sandbox.shell("du -s --block-size=1 instance/cache | cut -f1");
            largest = largest.max(blocks.trim().parse().unwrap());
            samples.push((daemon.resident_bytes(), descriptors(&daemon)));
        }
    }
    assert_eq!(output_of(&sandbox, "a.o"), format!("{}\n", count + 3));
    let most = |samples: &[(u64, usize)]| samples.iter().fold((0, 0), |(a, b), &(x, y)| (a.max(x), b.max(y)));
    let (early, late) = samples.split_at(samples.len() / 2);
    let (early, late) = (most(early), most(late));
    println!(
        "{count} rebuilds: at most {largest} bytes on disk; (bytes resident, descriptors) {early:?}, then {late:?}"
    );
    assert!(largest > limit / 2 && largest <= limit / 10 * 12, "{largest} bytes for a limit of {limit}");
    // A pack is open until it is evicted, and there are about 16.
    assert!(late.1 <= early.1 + 16 && late.1 < 50, "{early:?} became {late:?}");
    assert!(late.0 < early.0 + (8 << 20), "{early:?} became {late:?}");
}

#[test]
fn an_idle_daemon_lets_its_workers_go_and_sleeps() {
    let sandbox = sandbox().with("OPTD_IDLE_TIMEOUT", "1s");
    let daemon = sandbox.daemon();
    sandbox.write("ir/a.ll", printing(1));
    sandbox.shell("optd watch ir --out obj; optd wait");
    eventually("the workers are gone", || daemon.workers().is_empty());
    eventually("the counters are saved", || sandbox.path("instance/state/counters.json").exists());
    // sled keeps threads that look for work once a second.
    let others =
        format!("grep -L sled-io /proc/{}/task/*/status | xargs cat | grep ctxt_switches || true", daemon.process.id());
    let wakeups = || sandbox.shell(&others);
    eventually("no other thread wakes for two seconds", || {
        let before = wakeups();
        std::thread::sleep(Duration::from_secs(2));
        before.contains("voluntary") && wakeups() == before
    });
    sandbox.write("ir/a.ll", printing(2));
    sandbox.optd(&["wait"]);
    assert_eq!(output_of(&sandbox, "obj/a.o"), "2\n");
}

#[test]
fn a_daemon_that_never_rests_rotates_its_log_and_saves_its_counters() {
    const LIMIT: usize = 8 << 20;
    let sandbox = sandbox();
    // Each failure logs the undefined name, so that a few builds fill the log.
    sandbox.write("ir/a.ll", format!("@a = global ptr @{}\n", "x".repeat(LIMIT / 10)));
    sandbox.write("b.ll", printing(1));
    sandbox.optd(&["watch", "ir", "--out", "obj"]);
    let log = |name: &str| std::fs::read(sandbox.path("instance/state").join(name)).unwrap_or_default();
    for _ in 0..25 {
        assert!(!sandbox.try_optd(&["wait"]).status.success());
        assert!(log("optd.log").len() <= LIMIT && log("optd.log.old").len() <= LIMIT);
    }
    assert!(log("optd.log.old").len() > LIMIT / 10 * 9 && log("optd.log.old").ends_with(b"\n"));

    sandbox.optd(&["unwatch", "ir"]);
    eventually("a build is counted on disk", || {
        sandbox.build("b.ll", "b.o", &[]);
        std::thread::sleep(Duration::from_millis(100));
        serde_json::from_slice(&log("counters.json")).is_ok_and(|saved: serde_json::Value| saved["builds"] != 0)
    });
    assert_contains(&String::from_utf8_lossy(&log("optd.log")), &["b.ll"]);
}
