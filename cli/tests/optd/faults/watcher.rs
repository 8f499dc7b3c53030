//! File events that are lost, refused or early. Nothing here calls `optd wait`, whose own scan would hide them.

use std::fs::{self, File};
use std::io::Write;

use optd_harness::Sandbox;
use rustix::process::Signal;

use crate::support::*;

#[track_caller]
fn until_built(sandbox: &Sandbox, output: &str, input: &str) {
    let expected = cold_object(input);
    eventually(&format!("{output} is current"), || fs::read(sandbox.path(output)).is_ok_and(|found| found == expected));
}

#[test]
fn writes_during_an_overflow_are_found_by_few_scans() {
    let queue: u32 = fs::read_to_string("/proc/sys/fs/inotify/max_queued_events").unwrap().trim().parse().unwrap();
    if queue > 1 << 20 {
        return skip("this machine's queue of file events is too long to fill");
    }
    let sandbox = sandbox();
    let daemon = sandbox.daemon();
    sandbox.write("ir/a.ll", printing(0));
    sandbox.shell("optd watch ir --out obj; optd wait");
    // The kernel merges equal events that follow each other.
    let mut noise = ["ir/one", "ir/two"].map(|name| File::create(sandbox.path(name)).unwrap());
    for round in 1..=3 {
        signal(daemon.process.id(), Signal::STOP);
        (0..queue).for_each(|_| noise.iter_mut().for_each(|file| file.write_all(b".").unwrap()));
        sandbox.write("ir/a.ll", printing(round));
        sandbox.write(format!("ir/{round}/b.ll"), printing(round));
        signal(daemon.process.id(), Signal::CONT);
        until_built(&sandbox, "obj/a.o", &printing(round));
        until_built(&sandbox, &format!("obj/{round}/b.o"), &printing(round));
    }
    assert_contains(&fault(&sandbox, "watcher"), &["overflowed"]);
    assert_eq!(sandbox.json(&["status"])["builds"], 7);
}

#[test]
fn at_the_limit_of_watches_it_polls_and_says_so() {
    let sandbox = sandbox();
    sandbox.write(
        "limit.c",
        r#"#include <errno.h>
        #include <stdlib.h>
        #include <string.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int inotify_add_watch(int queue, const char *path, unsigned mask) {
            if (strstr(path, "/deep") && !access(getenv("LIMIT_WHILE"), F_OK)) return errno = ENOSPC, -1;
            return syscall(SYS_inotify_add_watch, queue, path, mask);
        }"#,
    );
    sandbox.write("ir/deep/a.ll", printing(1));
    sandbox.shell(
        "cc -shared -fPIC limit.c -o limit.so; touch limit; LIMIT_WHILE=$PWD/limit LD_PRELOAD=$PWD/limit.so optd start",
    );
    sandbox.optd(&["watch", "ir", "--out", "obj"]);
    until_built(&sandbox, "obj/deep/a.o", &printing(1));
    assert_contains(&sandbox.optd(&["status"]), &["polling", "max_user_watches"]);
    sandbox.write("ir/deep/a.ll", printing(2));
    until_built(&sandbox, "obj/deep/a.o", &printing(2));

    fs::remove_file(sandbox.path("limit")).unwrap();
    eventually("events are back", || sandbox.json(&["status"])["watches"][0]["problem"].is_null());
    sandbox.write("ir/deep/a.ll", printing(3));
    until_built(&sandbox, "obj/deep/a.o", &printing(3));
}

#[test]
fn a_file_that_is_written_in_parts_ends_up_whole() {
    let sandbox = sandbox();
    sandbox.shell("mkdir ir; optd watch ir --out obj");
    let (mut file, mut written) = (File::create(sandbox.path("ir/a.ll")).unwrap(), String::new());
    for part in ["define void @early() {\n  ret void\n}\n", &printing(5)] {
        file.write_all(part.as_bytes()).unwrap();
        written += part;
        until_built(&sandbox, "obj/a.o", &written);
    }
    assert_eq!(output_of(&sandbox, "obj/a.o"), "5\n");
}

#[test]
fn a_watch_outlives_the_state_folder() {
    let sandbox = sandbox();
    sandbox.write("ir/a.ll", printing(1));
    sandbox.shell("optd watch ir --out obj; optd wait; rm -r instance/state");
    sandbox.write("ir/b.ll", printing(2));
    sandbox.shell("optd wait ir; optd stop");
    sandbox.write("ir/b.ll", printing(3));
    sandbox.optd(&["wait", "ir"]);
    assert_eq!(output_of(&sandbox, "obj/b.o"), "3\n");
}
