//! Workers that die, hang or run out of memory, and an input that changes under them.

use rustix::process::Signal;

use super::{suspend_worker, until_a_job_runs};
use crate::support::*;

#[test]
fn a_hung_worker_is_replaced_and_the_bytes_are_the_same() {
    let sandbox = sandbox().with("OPTD_JOBS", "1").with("OPTD_JOB_TIMEOUT", "6s");
    let daemon = sandbox.daemon();
    let worker = suspend_worker(&sandbox, &daemon);
    // More than a socket holds, so that it is the sending that hangs.
    let input = format!("{}; {}\n", printing(4), "x".repeat(1 << 20));
    sandbox.write("a.ll", &input);
    sandbox.build("a.ll", "a.o", &["--strict"]);
    assert!(sandbox.read("a.o") == cold_object(input) && !daemon.workers().contains(&worker));
    assert_contains(&sandbox.optd(&["status"]), &["fault", "worker", "hung"]);
    assert_eq!(sandbox.json(&["status", "--zero"])["faults"], serde_json::json!({}));
}

#[test]
fn a_job_outlives_several_killed_workers() {
    let sandbox = sandbox().with("OPTD_JOBS", "1");
    let daemon = sandbox.daemon();
    sandbox.shell("mkfifo gate");
    sandbox.write("a.ll", format!("module asm \".include \\22gate\\22\"\n{}", printing(4)));
    let mut client = sandbox.command("optd").args(["build", "a.ll", "-o", "a.o"]).spawn().unwrap();
    for round in 1..=4 {
        // Opening returns once a worker has the other end.
        let gate = std::fs::File::create(sandbox.path("gate")).unwrap();
        let [worker] = daemon.workers()[..] else { panic!("there is not one worker") };
        if round == 4 {
            sandbox.shell("echo nop > file; mv file gate");
        }
        signal(worker, Signal::KILL);
        eventually("it is gone", || !daemon.workers().contains(&worker));
        drop(gate);
    }
    assert!(client.wait().unwrap().success());
    assert_eq!(output_of(&sandbox, "a.o"), "4\n");
    assert_contains(&fault(&sandbox, "worker"), &["SIGKILL"]);
}

#[test]
fn a_job_without_end_is_stopped_by_the_limits() {
    for (setting, repeated, remedy) in [
        (("OPTD_WORKER_MEMORY", "1200MiB"), ".rept 2000000000\\0A.ascii \\22@\\22\\0A.endr", "worker_memory"),
        (
            ("OPTD_JOB_TIMEOUT", "2s"),
            ".rept 9999\\0A.rept 9999\\0A.rept 99\\0A.set x, 1\\0A.endr\\0A.endr\\0A.endr",
            "job_timeout",
        ),
    ] {
        let sandbox = sandbox().with(setting.0, setting.1);
        sandbox.write("a.ll", printing(1));
        sandbox.build("a.ll", "a.o", &[]);
        sandbox.write("a.ll", format!("module asm \"{}\"\n{}", repeated.replace('@', &"x".repeat(4000)), printing(2)));
        assert_fails(sandbox.try_optd(&["build", "a.ll", "-o", "a.o"]), 1, &["a.ll", remedy]);
        assert_eq!(output_of(&sandbox, "a.o"), "1\n");
        assert_contains(&fault(&sandbox, "worker"), &[remedy]);
        sandbox.write("a.ll", printing(3));
        sandbox.build("a.ll", "a.o", &["--strict"]);
    }
}

#[test]
fn an_input_that_is_swapped_in_mid_build_poisons_nothing() {
    let sandbox = sandbox().with("OPTD_JOBS", "1");
    let daemon = sandbox.daemon();
    let [first, second] = [1, 2].map(printing);
    let worker = suspend_worker(&sandbox, &daemon);
    sandbox.write("a.ll", &first);
    let mut client = sandbox.command("optd").args(["build", "a.ll", "-o", "a.o"]).spawn().unwrap();
    until_a_job_runs(&sandbox);
    sandbox.write("a.ll", &second);
    signal(worker, Signal::CONT);
    assert!(client.wait().unwrap().success());
    assert_eq!(output_of(&sandbox, "a.o"), "1\n");
    sandbox.build("a.ll", "a.o", &[]);
    assert_eq!(output_of(&sandbox, "a.o"), "2\n");

    // In a watch the swap keeps the file's size and time too.
    let worker = suspend_worker(&sandbox, &daemon);
    sandbox.write("ir/a.ll", printing(3));
    sandbox.optd(&["watch", "ir", "--out", "obj"]);
    until_a_job_runs(&sandbox);
    sandbox.shell("cp -p ir/a.ll third; cat a.ll > ir/a.ll; touch -r third ir/a.ll");
    signal(worker, Signal::CONT);
    sandbox.optd(&["wait"]);
    assert_eq!(output_of(&sandbox, "obj/a.o"), "2\n");
    sandbox.shell("cp -p third ir/a.ll; optd wait");
    assert_eq!(output_of(&sandbox, "obj/a.o"), "3\n");
}

#[test]
fn a_module_that_no_worker_survives_reading_is_compiled_whole() {
    let sandbox = sandbox().with("OPTD_JOBS", "1");
    // Each worker that is sent the marked input uses up a byte of the file `crashes`, and aborts.
    sandbox.write(
        "crash.c",
        r#"#define _GNU_SOURCE
        #include <stdlib.h>
        #include <string.h>
        #include <sys/stat.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        ssize_t read(int file, void *bytes, size_t room) {
            ssize_t length = syscall(SYS_read, file, bytes, room);
            struct stat left;
            if (length > 0 && memmem(bytes, length, "; marked", 8) && !stat(CRASHES, &left) && left.st_size > 0) {
                truncate(CRASHES, left.st_size - 1);
                abort();
            }
            return length;
        }"#,
    );
    sandbox.write("a.ll", printing(4) + "; marked\n");
    sandbox.shell(
        r#"cc -w -shared -fPIC -DCRASHES="\"$PWD/crashes\"" crash.c -o crash.so
        ulimit -c 0; LD_PRELOAD=$PWD/crash.so optd start"#,
    );
    sandbox.write("crashes", "....");
    assert_fails(sandbox.try_optd(&["build", "a.ll", "-o", "a.o"]), 1, &["a.ll", "SIGABRT"]);
    sandbox.write("crashes", "..");
    assert_eq!(sandbox.build("a.ll", "a.o", &[]).fallback.as_deref(), Some("split-failed"));
    assert_eq!(output_of(&sandbox, "a.o"), "4\n");
    sandbox.build("a.ll", "a.o", &["--strict"]);
    assert!(sandbox.read("a.o") == cold_object(printing(4)));
}
