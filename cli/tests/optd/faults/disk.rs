//! A cache that is damaged under a live daemon, and a disk that is full or read-only.

use optd_harness::Sandbox;

use crate::support::*;

#[test]
fn damage_under_a_live_daemon_is_counted_and_mended() {
    let sandbox = sandbox().with("OPTD_LOG_LEVEL", "off");
    sandbox.write("a.ll", chain(6));
    sandbox.build("a.ll", "first.o", &[]);
    let mut programs = (0..).map(|number| format!("{number}.ll"));
    for (damage, counted) in [
        ("for f in packs/*; do printf X | dd of=$f conv=notrunc bs=1 seek=$(($(stat -c %s $f) - 30)); done", true),
        ("truncate -s 500 packs/*", true),
        ("truncate -s 50 sheets/*", false),
        ("rm -r sheets", false),
        ("rm -r index*", false),
        ("rm -r ../../cache", false),
    ] {
        let damaged = || sandbox.json(&["status"])["cache"]["damaged_entries"].as_u64().unwrap();
        let before = damaged();
        sandbox.shell(&format!("cd instance/cache/v1; {damage}"));
        // The graph of a.ll is in memory, so only a program of another name reads what is damaged.
        for input in ["a.ll".into()].into_iter().chain(programs.by_ref().take(2)) {
            sandbox.write(&input, chain(6));
            sandbox.build(&input, "a.o", &["--strict"]);
            assert!(sandbox.read("a.o") == sandbox.read("first.o"), "{damage}");
        }
        assert_eq!(damaged() > before, counted, "{damage}");
        sandbox.optd(&["gc"]);
        eventually("the cache hits again", || sandbox.build("a.ll", "a.o", &[]).rebuilt.is_empty());
    }
    assert_eq!(sandbox.shell("stat -c %a instance/cache"), "700\n");
}

#[test]
fn a_ruined_index_is_set_aside_and_the_watches_stay() {
    let sandbox = sandbox().with("OPTD_LOG_LEVEL", "off");
    sandbox.write("ir/a.ll", chain(1));
    sandbox.shell("optd watch ir --out obj; optd wait; optd stop; echo nonsense > instance/cache/v1/index/conf");
    sandbox.write("ir/a.ll", chain(2));
    sandbox.optd(&["wait", "ir"]);
    assert_eq!(output_of(&sandbox, "obj/a.o"), "2\n");
    assert_contains(&fault(&sandbox, "index"), &["corrupt"]);
    assert!(sandbox.json(&["status"])["steps"]["finish"]["hits"].as_u64() > Some(0), "the packs were not used");
    assert_eq!(sandbox.read("instance/cache/v1/index.corrupt/conf"), b"nonsense\n");
    assert_eq!(sandbox.read("instance/state/optd.log"), b"");
    sandbox.optd(&["gc"]);
    assert!(!sandbox.path("instance/cache/v1/index.corrupt").exists());
}

/// Each build prints how many functions it rebuilt and whether `status` complains.
const ON_A_SMALL_DISK: &str = r#"
    set -euo pipefail
    trap 'optd stop' EXIT
    mkdir -p instance/cache out
    mount -t tmpfs -o size=40m disk instance/cache
    mount -t tmpfs -o size=64k disk out
    build() {
        optd build $1.ll -o a.o --strict --json | grep -c '"rebuilt":\["' | tr '\n' ' ' || true
        cmp a.o $1.cold
        optd status | grep -c 'keeping nothing' || true
    }
    fill() { cat /dev/zero > $1/filler 2> /dev/null || true; }
    exec 3>&1 > log
    { build 1; fill instance/cache; build 2; build 2; build 1; } >&3
    optd stop
    optd build 2.ll -o a.o --strict; cmp a.o 2.cold
    rm instance/cache/filler
    { build 3; build 3; build 1; } >&3
    optd stop
    mount -o remount,ro instance/cache
    { build 4; mount -o remount,rw instance/cache; build 4; build 4; } >&3

    mkdir ir; cp 1.ll ir/a.ll; optd watch ir --out out; optd wait
    fill out; cp 2.ll ir/a.ll
    optd wait 2> complaint && exit 1
    cmp out/a.o 1.cold; test "$(ls -A out | xargs)" = 'a.o filler'
    rm out/filler; optd wait; cmp out/a.o 2.cold
"#;

#[test]
fn a_full_or_read_only_disk_costs_only_time_and_is_recovered_from() {
    let sandbox = sandbox();
    let private = |script: &str| sandbox.command("unshare").args(["-Urm", "bash", "-c", script]).output().unwrap();
    if !private("mkdir probe && mount -t tmpfs probe probe").status.success() {
        return skip("this machine lets no process mount a file system of its own");
    }
    for number in 1..=4 {
        sandbox.write(format!("{number}.ll"), printing(number));
        sandbox.write(format!("{number}.cold"), cold_object(printing(number)));
    }
    let outcome = private(ON_A_SMALL_DISK);
    assert!(outcome.status.success(), "{outcome:?}");
    let printed = String::from_utf8_lossy(&outcome.stdout);
    let lines: Vec<&str> = printed.lines().collect();
    assert_eq!(lines[..3], ["1 0", "1 1", "1 1"], "full");
    assert_eq!(lines[4..7], ["1 0", "0 0", "0 0"], "with room again");
    assert_eq!(lines[7..], ["1 1", "1 0", "0 0"], "read-only, and then not");
    assert_contains(&String::from_utf8_lossy(&sandbox.read("complaint")), &["out/a.o", "No space left"]);
}

#[test]
fn a_cache_on_a_file_system_without_locks_is_warned_of_and_done_without() {
    let sandbox = sandbox();
    sandbox.write(
        "nfs.c",
        r#"#include <errno.h>
        #include <stdio.h>
        #include <string.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int flock(int file, int how) {
            char link[64], path[4096] = "";
            sprintf(link, "/proc/self/fd/%d", file);
            readlink(link, path, sizeof path - 1);
            return strstr(path, "/instance/cache/") ? errno = ERROR, -1 : syscall(SYS_flock, file, how);
        }"#,
    );
    sandbox.write("a.ll", printing(6));
    sandbox.build("a.ll", "first.o", &[]);
    for error in ["ENOLCK", "ESTALE"] {
        sandbox.shell(&format!(
            "optd stop; cc -w -shared -fPIC -DERROR={error} nfs.c -o nfs.so; LD_PRELOAD=$PWD/nfs.so optd start"
        ));
        assert_contains(
            &sandbox.shell("optd build a.ll -o a.o --strict 2>&1"),
            &["warning", "keeping nothing", "lock"],
        );
        assert!(sandbox.read("a.o") == sandbox.read("first.o"));
    }
    sandbox.optd(&["stop"]);
    assert!(sandbox.build("a.ll", "a.o", &[]).rebuilt.is_empty(), "the index was taken for corrupt");
}

#[test]
fn an_eviction_that_takes_long_holds_up_no_build_and_loses_none() {
    let sandbox = sandbox().with("OPTD_CACHE_SIZE", "150KB");
    sandbox.write(
        "slow.c",
        r#"#include <string.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int mkdir(const char *path, unsigned mode) {
            int result = syscall(SYS_mkdirat, -100, path, mode);
            while (!result && strstr(path, "/v1/index-1")) pause();
            return result;
        }"#,
    );
    sandbox.shell("cc -shared -fPIC slow.c -o slow.so");
    let library = sandbox.path("slow.so").display().to_string();
    let sandbox = sandbox.with("LD_PRELOAD", &library);
    let daemon = sandbox.daemon();
    let build = |sandbox: &Sandbox, name: &str, number: usize| {
        sandbox.write(name, chain(6).replace("sub i32 ", &format!("sub i32 {number}00")));
        sandbox.build(name, "a.o", &["--strict"]).rebuilt.len()
    };
    let is_evicting = || sandbox.path("instance/cache/v1/index-1").exists();
    let stuck = (1..80).find(|&number| build(&sandbox, "a.ll", number) > 0 && is_evicting()).expect("an eviction");
    assert!(build(&sandbox, "a.ll", stuck + 1) >= 6);
    assert!(sandbox.read("a.o") == cold_object(sandbox.read("a.ll")));
    assert!(sandbox.json(&["status"])["cache"]["problem"].is_null());

    // The results are in the store, and in the index that a restart finds.
    drop(daemon);
    let sandbox = sandbox.with("LD_PRELOAD", "").with("OPTD_CACHE_SIZE", "1MB");
    assert_eq!(build(&sandbox, "b.ll", stuck + 1), 0);
    assert_eq!(sandbox.json(&["status"])["cache"]["damaged_entries"], 0);
}
