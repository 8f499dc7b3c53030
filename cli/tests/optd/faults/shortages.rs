//! A system that has no thread or descriptor to give for a while, and errors that say nothing about a file.

use std::process::Output;

use optd_harness::Sandbox;

use crate::support::*;

/// While the file `threads` exists, its size is how many threads a process may have. While the link `unreadable`
/// exists, paths that hold its text cannot be opened, and with `opaque` they cannot be looked at either.
const SHORTAGES: &str = r#"#define _GNU_SOURCE
    #include <dlfcn.h>
    #include <errno.h>
    #include <string.h>
    #include <sys/stat.h>
    #include <sys/syscall.h>
    #include <unistd.h>
    int pthread_create(void *thread, void *attributes, void *start, void *argument) {
        struct stat limit, tasks;
        if (!stat(ROOT "/threads", &limit) && !stat("/proc/self/task", &tasks) && tasks.st_nlink - 2 >= limit.st_size)
            return EAGAIN;
        int (*real)(void *, void *, void *, void *) = dlsym(RTLD_NEXT, "pthread_create");
        return real(thread, attributes, start, argument);
    }
    static int is_named(const char *link, const char *path) {
        char text[256] = "";
        return path && readlink(link, text, sizeof text - 1) > 0 && strstr(path, text);
    }
    int open64(const char *path, int flags, int mode) {
        return is_named(ROOT "/unreadable", path) ? errno = EMFILE, -1 : syscall(SYS_openat, -100, path, flags, mode);
    }
    int statx(int folder, const char *path, int flags, unsigned mask, struct statx *found) {
        return is_named(ROOT "/opaque", path) ? errno = EIO, -1 : syscall(SYS_statx, folder, path, flags, mask, found);
    }"#;

const START: &str = "LD_PRELOAD=$PWD/shortages.so timeout 100 optd start";

fn needy() -> Sandbox {
    let sandbox = sandbox().with("OPTD_JOBS", "2");
    sandbox.write("shortages.c", SHORTAGES);
    sandbox
        .shell(r#"cc -w -shared -fPIC -fno-delete-null-pointer-checks -DROOT="\"$PWD\"" shortages.c -o shortages.so"#);
    sandbox
}

/// Starts a daemon that may have `spare` threads more than it has at rest.
fn start_with_spare_threads(sandbox: &Sandbox, spare: usize) {
    let started = sandbox.shell(START);
    let tasks = format!("/proc/{}/task", started.split_whitespace().last().unwrap());
    let names = || sandbox.shell(&format!("cat {tasks}/*/comm 2> /dev/null || true"));
    // The main thread, the watcher's and the one that accepts; and the two of inotify, of which one starts last.
    let count = |name: &str| names().lines().filter(|line| line.starts_with(name)).count();
    eventually("the daemon is at rest", || count("optd") == 3 && count("notify") == 2);
    sandbox.write("threads", vec![0; names().lines().count() + spare]);
}

fn attempt(sandbox: &Sandbox, command: &str) -> Output {
    sandbox.command("bash").args(["-c", command]).output().unwrap()
}

#[test]
fn a_build_without_threads_fails_with_the_cause_and_the_next_one_works() {
    let (sandbox, expected) = (needy(), cold_object(chain(4)));
    sandbox.write("a.ll", chain(4));
    // One thread talks to the client, one builds, and each worker takes one.
    for spare in 0..4 {
        start_with_spare_threads(&sandbox, spare);
        let outcome = attempt(&sandbox, "timeout 100 optd build a.ll -o a.o --verify");
        if spare < 3 {
            assert_fails(outcome, 1, &["cannot start a thread", "ulimit"]);
        } else {
            assert!(outcome.status.success() && sandbox.read("a.o") == expected, "{outcome:?}");
        }
        sandbox.shell("rm -f threads a.o; timeout 100 optd build a.ll -o a.o --strict --verify; optd stop");
        assert!(sandbox.read("a.o") == expected);
    }
}

#[test]
fn a_watch_without_threads_catches_up_by_itself() {
    let sandbox = needy();
    sandbox.shell("mkdir ir; optd watch ir --out obj; optd stop");
    start_with_spare_threads(&sandbox, 0);
    sandbox.write("ir/a.ll", printing(1));
    let log = || String::from_utf8(sandbox.read("instance/state/optd.log")).unwrap();
    eventually("the thread is refused", || log().contains("cannot start a thread"));
    sandbox.shell("rm threads");
    eventually("the input is built", || sandbox.path("obj/a.o").exists());
    assert_eq!(output_of(&sandbox, "obj/a.o"), "1\n");
    assert_contains(&fault(&sandbox, "thread"), &["ulimit"]);
}

#[test]
fn a_daemon_that_starts_without_threads_says_so_or_recovers() {
    let sandbox = needy();
    sandbox.write("a.ll", printing(1));
    sandbox.shell("optd build a.ll -o a.o; optd stop");
    let mut started = 0;
    for limit in 1..16 {
        sandbox.write("threads", vec![0; limit]);
        let mut daemon = sandbox.command(sandbox.binary("optd"));
        daemon.arg("daemon").env("LD_PRELOAD", sandbox.path("shortages.so"));
        let mut daemon = daemon.stderr(std::fs::File::create(sandbox.path("log")).unwrap()).spawn().unwrap();
        let log = || String::from_utf8(sandbox.read("log")).unwrap();
        eventually("it is ready or gone", || log().contains(" ready ") || daemon.try_wait().unwrap().is_some());
        if log().contains(" ready ") {
            sandbox.shell("rm threads");
            assert_eq!(sandbox.build("a.ll", "a.o", &[]).rebuilt, [""; 0], "{limit} threads");
            sandbox.optd(&["stop"]);
            started += 1;
        }
        assert!(matches!(daemon.wait().unwrap().code(), Some(0 | 1)) && !log().contains("panicked"), "{}", log());
    }
    assert!((1..15).contains(&started));
}

#[test]
fn what_cannot_be_opened_is_not_taken_for_damaged_or_absent() {
    let sandbox = needy();
    sandbox.write("a.ll", chain(4));
    sandbox.shell("optd build a.ll -o first.o; optd stop");
    for part in ["/packs/", "/sheets/", "/index"] {
        sandbox.shell(&format!("ln -s {part} unreadable; {START}; optd build a.ll -o a.o --strict; cmp a.o first.o"));
        assert_contains(&fault(&sandbox, "cache"), &["Too many open files"]);
        if part == "/index" {
            for command in ["invalidate --all", "invalidate a.ll", "explain a.ll", "gc", "export archive"] {
                assert_fails(attempt(&sandbox, &format!("optd {command}")), 1, &["Too many open files"]);
            }
        }
        sandbox.shell("rm unreadable");
        // sled lets go of its lock a moment after it is closed.
        eventually("the cache opens again", || sandbox.try_optd(&["explain", "a.ll"]).status.success());
        assert_eq!(sandbox.build("a.ll", "a.o", &[]).rebuilt, [""; 0], "{part}");
        assert_eq!(sandbox.json(&["status"])["cache"]["damaged_entries"], 0);
        assert_eq!(fault(&sandbox, "index"), "");
        sandbox.optd(&["stop"]);
    }
}

#[test]
fn an_input_that_cannot_be_seen_keeps_its_output() {
    let sandbox = needy();
    sandbox.write("ir/deep/a.ll", printing(1));
    sandbox.shell("optd watch ir --out obj; optd wait");
    for hidden in ["/a.ll", "/ir/deep", "/ir"] {
        sandbox.shell(&format!("optd stop; ln -s {hidden} opaque; {START}"));
        assert_fails(sandbox.try_optd(&["wait"]), 1, &[hidden, "Input/output error"]);
        assert!(sandbox.path("obj/deep/a.o").exists(), "{hidden}");
        sandbox.shell("rm opaque; optd wait");
    }
    assert_eq!(sandbox.shell("rm ir/deep/a.ll; optd wait; ls obj/deep"), "");
}
