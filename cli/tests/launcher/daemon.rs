//! The daemon starting, failing and leaving under a build.

use std::io::Read;
use std::os::unix::net::UnixListener;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::Child;
use std::time::Duration;

use optd_harness::eventually;
use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::Project;

fn pid(number: u32) -> Pid {
    Pid::from_raw(number.try_into().unwrap()).unwrap()
}

/// Starts a compile and returns once its job is stuck in the daemon's only worker, which has been suspended.
fn stalled_compile(project: &Project) -> (Pid, Pid, Child) {
    project.write("warm-up.c", "int f(void) { return 1; }");
    project.shell("OPTD_JOBS=1 optd-cc clang-22 -O2 -c warm-up.c");
    let daemon = project.status()["pid"].as_u64().unwrap() as u32;
    let worker = pid(project.shell(&format!("cat /proc/{daemon}/task/*/children")).trim().parse().unwrap());
    kill_process(worker, Signal::STOP).unwrap();
    // A shell has its background jobs ignore SIGINT, and the tests may be one of those.
    let command = ["--default-signal=INT", "optd-cc", "clang-22", "-O2", "-c", "a.c"];
    let compile = project.command("env").args(command).process_group(0).spawn().unwrap();
    eventually("the job runs", || project.status()["queue"]["running"] == 1);
    (pid(daemon), worker, compile)
}

#[test]
fn racing_clients_start_one_daemon_and_share_its_workers() {
    let project = Project::new().with("OPTD_JOBS", "2");
    project.shell("seq 64 | xargs -P64 -I{} optd-cc clang-22 -O2 -Dmain=f{} -c a.c -o {}.o");
    let status = project.status();
    assert_eq!(status["launcher"]["per_function"], 64);
    assert_eq!(project.text("instance/state/optd.log").matches(" ready ").count(), 1);
    let workers = project.shell(&format!("cat /proc/{}/task/*/children", status["pid"]));
    assert!((1..=2).contains(&workers.split_whitespace().count()), "{workers}");
}

#[test]
fn a_running_front_end_takes_the_place_of_a_worker() {
    let project = Project::new().with("OPTD_JOBS", "2");
    let function = |n| format!("void f{n}(int *a, int n) {{ while (n--) a[n] = a[n] * {n} + n; }}\n");
    project.write("many.c", (0..150).map(function).collect::<String>());
    project.write("slow.c", "#include \"gate\"\n");
    project.shell("mkfifo gate");
    let compile = |source| project.command("optd-cc").args(["clang-22", "-O2", "-c", source]).spawn().unwrap();
    let mut slow = compile("slow.c");
    // Opening returns once the front end reads the other end, where it stays until this is closed.
    let gate = std::fs::File::create(project.path("gate")).unwrap();

    let (mut many, mut most) = (compile("many.c"), 0);
    eventually("the other compile ends", || {
        most = most.max(project.status()["queue"]["running"].as_u64().unwrap());
        many.try_wait().unwrap().is_some()
    });
    drop(gate);
    assert!(slow.wait().unwrap().success() && many.wait().unwrap().success());
    assert_eq!(most, 1);
}

#[test]
fn the_daemon_inherits_nothing_from_the_build() {
    let project = Project::new();
    project.write("Makefile", "all:\n\t+optd-cc clang-22 -O2 -c a.c\n");
    project.shell("mkdir tmp; mkfifo tokens; TMPDIR=$PWD/tmp flock lock make -j2 9<>tokens 2>&1 | tee log; rmdir tmp");
    project.shell("flock --nonblock lock true");

    let process = format!("/proc/{}", project.status()["pid"]);
    let held = project.shell(&format!("readlink {process}/cwd {process}/fd/* || true"));
    assert!(held.starts_with("/\n") && !held.contains("pipe:") && !held.contains("tokens"), "{held}");
    let environment = project.text(&format!("{process}/environ"));
    assert!(!environment.contains("MAKEFLAGS=") && !environment.contains("TMPDIR="));
    assert_eq!(project.rebuilt("-O2 -Dmain=other -c a.c"), ["other"]);
}

#[test]
fn an_interrupt_stops_the_worker_and_leaves_no_output() {
    let project = Project::new();
    let (_, worker, mut compile) = stalled_compile(&project);
    let before = project.shell("ls -A");
    kill_process_group(pid(compile.id()), Signal::INT).unwrap();
    assert_eq!(compile.wait().unwrap().signal(), Some(Signal::INT.as_raw()));
    eventually("the worker is gone", || rustix::process::test_kill_process(worker).is_err());
    assert_eq!(project.shell("ls -A"), before);
    assert_eq!(project.rebuilt("-O2 -c a.c"), ["main"]);
}

#[test]
fn the_real_compiler_finishes_when_the_daemon_dies() {
    let project = Project::new();
    let (daemon, worker, mut compile) = stalled_compile(&project);
    kill_process(daemon, Signal::KILL).unwrap();
    _ = kill_process(worker, Signal::KILL);
    assert!(compile.wait().unwrap().success());
    assert_eq!((project.outcome().as_str(), project.exit_status("a.o")), ("daemon", 42));
    assert_eq!(project.cc("-O2 -c a.c"), "per-function");
}

#[test]
fn a_hung_daemon_is_waited_for_only_once() {
    let project = Project::new();
    project.shell("mkdir instance");
    let silent = UnixListener::bind(project.path("instance/optd.sock")).unwrap();
    for _ in 0..2 {
        assert_eq!(project.like_clang("-O2 -c a.c", &["a.o"]), "daemon");
    }
    silent.set_nonblocking(true).unwrap();
    assert_eq!(silent.incoming().map_while(Result::ok).count(), 1);
    drop(silent);
    project.optd(&["start"]);
    assert_eq!(project.cc("-O2 -c a.c"), "per-function");
}

#[test]
fn a_daemon_of_another_version_is_asked_nothing() {
    let project = Project::new();
    project.shell("mkdir instance");
    let listener = UnixListener::bind(project.path("instance/optd.sock")).unwrap();
    let other = std::thread::spawn(move || {
        let hello = optd_daemon::protocol::Hello { source: optd_jobs::Digest([9; 20]), pid: std::process::id() };
        let (mut socket, _) = listener.accept().unwrap();
        optd_jobs::wire::send(&mut socket, &hello).unwrap();
        socket.read_to_end(&mut Vec::new()).unwrap()
    });
    assert_eq!(project.like_clang("-O2 -c a.c", &["a.o"]), "daemon-version");
    assert_eq!(other.join().unwrap(), 0);
}

#[test]
fn the_daemon_leaves_when_idle_but_not_during_a_compile() {
    let project = Project::new().with("OPTD_IDLE_TIMEOUT", "2s");
    let (daemon, worker, mut compile) = stalled_compile(&project);
    // Asking for the status would count as activity, so this can only let the time pass.
    std::thread::sleep(Duration::from_secs(3));
    kill_process(worker, Signal::CONT).unwrap();
    assert!(compile.wait().unwrap().success());
    assert_eq!(project.outcome(), "per-function");
    eventually(&format!("{daemon:?} stops"), || project.text("instance/state/optd.log").contains("stopped"));
}

#[test]
fn an_unusable_instance_costs_no_build_and_is_tried_again() {
    let project = Project::new();
    project.shell("OPTD_DIR=$PWD/a.c/instance optd-cc clang-22 -O2 -c a.c");
    assert_eq!(project.exit_status("a.o"), 42);

    for (obstacle, removal, outcome) in [
        ("mkdir instance; touch instance/cache", "rm instance/cache", "no-cache"),
        ("echo nonsense > instance/config.toml", "rm instance/config.toml", "daemon"),
    ] {
        project.shell(obstacle);
        assert_eq!(project.like_clang("-O2 -c a.c", &["a.o"]), outcome, "{obstacle}");
        assert!(project.doctor().contains(&format!("because of {outcome}")));
        project.shell(removal);
    }
    assert_eq!(project.cc("-O2 -c a.c"), "per-function");
}

#[test]
fn a_file_system_without_locks_costs_no_build() {
    let project = Project::new();
    project.write("nfs.c", "#include <errno.h>\nint flock(int file, int how) { errno = ENOLCK; return -1; }");
    project.shell("clang-22 -shared -fPIC nfs.c -o nfs.so; cp a.c conftest.c");
    let without_locks = |script: &str| project.shell(&format!("export LD_PRELOAD=$PWD/nfs.so; {script} 2>&1"));
    assert_eq!(without_locks("seq 8 | xargs -P8 -I{} optd-cc clang-22 -O2 -c conftest.c -o {}.o"), "");
    assert!(project.log().iter().all(|entry| entry["outcome"] == "per-function"), "{:?}", project.log());
    assert_eq!(project.text("instance/state/optd.log").matches(" ready ").count(), 1);

    let warning = without_locks("optd-cc clang-22 -O2 -c a.c");
    assert!(warning.starts_with("optd-cc: warning: the cache is keeping nothing") && warning.contains("lock"));
    assert_eq!((without_locks("optd-cc clang-22 -O2 -c a.c").as_str(), project.exit_status("a.o")), ("", 42));

    kill_process(pid(project.status()["pid"].as_u64().unwrap() as u32), Signal::KILL).unwrap();
    eventually("it is gone", || project.status()["running"] == false);
    without_locks("clang-22 -S -emit-llvm a.c; optd build a.ll -o b.o");
    assert_eq!(project.exit_status("b.o"), 42);
}

#[test]
fn a_full_disk_costs_no_build_and_is_not_held_against_the_next() {
    let project = Project::new();
    project.write(
        "full.c",
        r#"#define _GNU_SOURCE
        #include <errno.h>
        #include <stdio.h>
        #include <stdlib.h>
        #include <string.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        static int full(int file) {
            char link[64], path[4096] = "";
            sprintf(link, "/proc/self/fd/%d", file);
            readlink(link, path, sizeof path - 1);
            return strstr(path, "/instance/cache/") && !access(getenv("FULL_WHILE"), F_OK) && (errno = ENOSPC);
        }
        ssize_t write(int f, const void *b, size_t n) { return full(f) ? -1 : syscall(SYS_write, f, b, n); }
        ssize_t pwrite64(int f, const void *b, size_t n, off_t at) {
            return full(f) ? -1 : syscall(SYS_pwrite64, f, b, n, at);
        }"#,
    );
    project.shell("clang-22 -shared -fPIC full.c -o full.so; FULL_WHILE=$PWD/full LD_PRELOAD=$PWD/full.so optd start");
    project.write("full", "");
    for _ in 0..2 {
        assert_eq!(project.rebuilt("-O2 -c a.c"), ["main"]);
        assert_eq!(project.exit_status("a.o"), 42);
    }
    project.shell("rm full");
    project.rebuilt("-O2 -c a.c");
    assert!(project.rebuilt("-O2 -c a.c").is_empty());
}

#[test]
fn a_damaged_or_vanishing_cache_costs_no_build() {
    let project = Project::new();
    project.rebuilt("-O2 -c a.c");
    let object = project.read("a.o");
    for damage in ["-exec truncate -s 9 {} +", "-delete"] {
        project.shell(&format!("optd stop; find instance/cache -type f {damage}"));
        assert_eq!(project.rebuilt("-O2 -c a.c"), ["main"]);
        assert!(project.read("a.o") == object);
    }
    project.shell(
        "optd stop; export OPTD_CACHE_SIZE=1KB
         seq 8 | xargs -P4 -I{} sh -c 'optd-cc clang-22 -O2 -Dmain=f{} -c a.c -o {}.o &&
             { find instance/cache -type f -delete || true; }'",
    );
    assert_eq!(project.outcomes(), ["per-function"; 11]);
    assert_eq!(project.exit_status("a.o [1-8].o"), 42);
}
