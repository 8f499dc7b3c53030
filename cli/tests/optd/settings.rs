//! A setting works or is refused with its name, and the commands say when the daemon's are not this shell's.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use crate::support::*;

#[test]
fn the_least_values_work_or_are_named() {
    let sandbox = sandbox();
    sandbox.write("a.ll", printing(1));
    for (setting, code, fragment) in [
        ("idle_timeout = 0", 0, ""),
        ("cache_size = 0", 0, "raise cache_size"),
        ("job_timeout = 0", 1, "config.toml:1: job_timeout"),
        ("worker_memory = \"300MB\"", 1, "worker_memory is only 286 MiB"),
        ("worker_memory = 0", 1, "worker_memory is only 0 MiB"),
    ] {
        sandbox.write("instance/config.toml", setting);
        for _ in 0..3 {
            assert_fails(sandbox.try_optd(&["build", "a.ll", "-o", "a.o"]), code, &[fragment]);
        }
        sandbox.optd(&["stop"]);
    }
    assert_eq!(output_of(&sandbox, "a.o"), "1\n");
}

#[test]
fn a_value_that_is_not_utf8_is_refused_and_a_comment_is_not() {
    let sandbox = sandbox();
    sandbox.write("instance/config.toml", b"# caf\xe9\njobs = 3\n");
    assert_eq!(sandbox.json(&["config"])["jobs"]["value"], "3");
    let secret = sandbox.command("optd").arg("config").env("OPTD_REMOTE_SECRET", OsStr::from_bytes(b"\xe9")).output();
    assert_fails(secret.unwrap(), 1, &["OPTD_REMOTE_SECRET", "UTF-8"]);
    sandbox.write("instance/config.toml", b"[[watch]]\ndir = \"caf\xe9\"\nout = \"obj\"\n");
    assert_fails(sandbox.try_optd(&["config"]), 1, &["config.toml", "save the file as UTF-8"]);
}

#[test]
fn config_and_doctor_say_where_the_daemon_differs() {
    let sandbox = sandbox();
    assert_eq!(sandbox.shell("optd start > log; optd config 2>&1 > log"), "");
    for command in ["config", "doctor"] {
        let said = sandbox.shell(&format!("OPTD_CACHE_SIZE=1GiB optd {command} 2>&1"));
        assert_contains(&said, &["daemon has cache_size = \"5GiB\" (default), not \"1GiB\"", "optd stop"]);
    }
    sandbox.write("instance/config.toml", "verify = true");
    assert_contains(&sandbox.shell("optd config 2>&1"), &["daemon has verify = \"false\"", "optd reload"]);
    assert_eq!(sandbox.shell("optd reload > log; optd config 2>&1 > log"), "");
}

#[test]
fn status_names_the_typo_that_keeps_optd_out_of_a_build() {
    let sandbox = sandbox();
    sandbox.write("instance/config.toml", "job = 2\n");
    sandbox.shell("echo 'int one(void) { return 1; }' > a.c; optd-cc clang-22 -O2 -c a.c");
    assert_fails(sandbox.try_optd(&["status"]), 3, &["config.toml", "unknown field `job`"]);
}

#[test]
fn a_daemon_sheds_the_limits_of_the_build_that_starts_it_or_doctor_says_so() {
    let sandbox = sandbox();
    sandbox.write("a.ll", printing(1));
    let confined = "cpu=$(taskset -pc $$ | grep -o '[0-9]*$'); ulimit -St 1000; nice taskset -c $cpu";
    sandbox.shell(&format!("{confined} optd build a.ll -o a.o"));
    let daemon = sandbox.json(&["status"])["pid"].clone();
    let cpus = |process: &str| sandbox.shell(&format!("taskset -p {process} | sed 's/.*: //; s/,//g'"));
    let mask = |process: &str| u128::from_str_radix(cpus(process).trim(), 16).unwrap_or(u128::MAX);
    assert_eq!(mask(&daemon.to_string()) & mask("$$"), mask("$$"));
    assert_eq!(
        sandbox.shell(&format!("prlimit --pid {daemon} --cpu --raw --noheadings -o SOFT")),
        sandbox.shell("ulimit -Ht")
    );

    assert!(!sandbox.shell("optd stop; optd start; optd doctor").contains("priority"));
    // Where there is no lower priority to take, there is no difference to report.
    let is_lowest = sandbox.shell("nice") == "19\n";
    assert_eq!(sandbox.shell("optd stop; nice -n 40 optd start; optd doctor").contains("run at nice 19"), !is_lowest);
}

#[test]
fn more_jobs_after_a_reload_run_more_builds_at_once() {
    let sandbox = sandbox();
    sandbox.write("instance/config.toml", "jobs = 1");
    sandbox.shell("optd start; echo 'jobs = 5' > instance/config.toml; optd reload; mkfifo gate");
    let start = |number| {
        let input = format!("{number}.ll");
        sandbox.write(&input, format!("module asm \".include \\22gate\\22\"\n{}", printing(number)));
        sandbox.command("optd").args(["build", &input, "-o", "a.o"]).spawn().unwrap()
    };
    let clients: Vec<_> = (0..5).map(start).collect();
    eventually("five jobs run", || sandbox.json(&["status"])["queue"]["running"] == 5);
    for mut client in clients {
        client.kill().unwrap();
        client.wait().unwrap();
    }
}
