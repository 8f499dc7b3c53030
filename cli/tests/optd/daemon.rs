//! The daemon's life: signals, systemd, and faults in it, its workers and its cache.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixDatagram, UnixStream};
use std::process::Stdio;
use std::time::Duration;

use rustix::process::Signal;

use crate::support::*;

#[test]
fn signals_stop_it_cleanly_and_a_restart_is_warm() {
    let sandbox = sandbox();
    for (number, signal) in [(1, "INT"), (2, "TERM")] {
        let mut daemon = sandbox.daemon();
        assert_fails(sandbox.try_optd(&["daemon"]), 1, &["already running"]);
        sandbox.write("a.ll", printing(number));
        assert!(sandbox.build("a.ll", "a.o", &[]).rebuilt("number"));
        let workers = daemon.workers();
        sandbox.shell(&format!("kill -{signal} {}", daemon.process.id()));
        assert!(daemon.process.wait().unwrap().success());
        assert!(!workers.is_empty() && workers.iter().all(|pid| fs::metadata(format!("/proc/{pid}")).is_err()));
        assert!(!sandbox.path("instance/optd.sock").exists());

        sandbox.write("copy.ll", printing(number));
        assert!(sandbox.build("copy.ll", "a.o", &[]).rebuilt.is_empty());
        assert_eq!(sandbox.json(&["status"])["builds"], number * 2);
        sandbox.optd(&["stop"]);
    }
}

#[test]
fn the_units_pass_verification() {
    let sandbox = sandbox();
    for unit in ["optd.service", "optd.socket"] {
        let text = fs::read_to_string(fixture("../../systemd").join(unit)).unwrap();
        sandbox.write(unit, text.replace("/usr/bin/optd", sandbox.binary("optd").to_str().unwrap()));
    }
    assert_eq!(
        sandbox.shell("XDG_RUNTIME_DIR=$PWD systemd-analyze --user verify ./optd.service ./optd.socket 2>&1"),
        ""
    );
}

#[test]
fn socket_activation_readiness_and_the_watchdog_work() {
    let sandbox = sandbox();
    let manager = UnixDatagram::bind(sandbox.path("notify")).unwrap();
    manager.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
    let expect = |state: &str| {
        let mut message = [0; 256];
        while !manager
            .recv(&mut message)
            .map(|length| String::from_utf8_lossy(&message[..length]).contains(state))
            .unwrap()
        {}
    };
    fs::create_dir(sandbox.path("instance")).unwrap();
    let socket = sandbox.path("instance/optd.sock");
    let mut activator = sandbox.command("systemd-socket-activate");
    activator.arg("--listen").arg(&socket).args([
        "-E",
        "OPTD_DIR",
        "-E",
        "NOTIFY_SOCKET",
        "-E",
        "WATCHDOG_USEC=200000",
    ]);
    // systemd names the process that it expects to hear from.
    activator.args(["/bin/sh", "-c", "WATCHDOG_PID=$$ exec \"$0\" daemon"]).arg(sandbox.binary("optd"));
    let mut activated = activator.env("NOTIFY_SOCKET", sandbox.path("notify")).stderr(Stdio::piped()).spawn().unwrap();
    std::io::Read::read_exact(activated.stderr.as_mut().unwrap(), &mut [0; "Listening".len()]).unwrap();

    sandbox.write("a.ll", printing(3));
    sandbox.build("a.ll", "a.o", &[]);
    assert_eq!(sandbox.json(&["status"])["pid"], activated.id());
    expect("READY=1");
    expect("WATCHDOG=1");
    sandbox.optd(&["reload"]);
    std::thread::scope(|scope| {
        scope.spawn(|| sandbox.optd(&["stop"]));
        expect("STOPPING=1");
    });
    assert!(activated.wait().unwrap().success());
    assert!(socket.exists(), "the socket is systemd's");
    assert_eq!(output_of(&sandbox, "a.o"), "3\n");
}

#[test]
fn many_clients_start_one_daemon_at_a_long_path() {
    let sandbox = sandbox();
    let instance = sandbox.path("long-".repeat(30));
    let sandbox = sandbox.with("OPTD_DIR", instance.to_str().unwrap());
    (0..32).for_each(|number| sandbox.write(format!("{number}.ll"), printing(number % 8)));
    sandbox.shell("seq 0 31 | xargs -P 32 -I N optd build N.ll -o N.o");
    let status = sandbox.json(&["status"]);
    assert_eq!((&status["builds"], &status["steps"]["analyze"]["misses"]), (&32.into(), &9.into()));
    assert_eq!(output_of(&sandbox, "31.o"), "7\n");
    let mode = |name: &str| fs::metadata(instance.join(name)).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode("optd.sock"), mode("cache"), mode("state")], [0o600, 0o700, 0o700]);
}

#[test]
fn garbage_on_the_socket_is_ignored() {
    let sandbox = sandbox();
    let _daemon = sandbox.daemon();
    let mut random = fastrand::Rng::with_seed(1);
    for length in 0..200u32 {
        let mut socket = UnixStream::connect(sandbox.path("instance/optd.sock")).unwrap();
        let claimed = if length % 10 == 0 { u32::MAX >> (length % 7) } else { length };
        let body: Vec<u8> = (0..length).map(|index| if index == 0 { random.u8(..10) } else { random.u8(..) }).collect();
        _ = socket.write_all(&[&claimed.to_le_bytes()[..], &body].concat());
    }
    assert_eq!(sandbox.json(&["status"])["running"], true);
}

#[test]
fn a_killed_worker_costs_only_time() {
    let sandbox = sandbox().with("OPTD_JOBS", "1");
    let daemon = sandbox.daemon();
    sandbox.write("a.ll", printing(1));
    sandbox.build("a.ll", "a.o", &[]);
    sandbox.shell(&format!("kill -KILL {}", daemon.workers()[0]));
    sandbox.write("a.ll", printing(2));
    sandbox.build("a.ll", "a.o", &["--strict"]);
    assert_eq!(output_of(&sandbox, "a.o"), "2\n");
}

#[test]
fn a_client_that_goes_away_cancels_its_build() {
    let sandbox = sandbox().with("OPTD_JOBS", "1");
    let daemon = sandbox.daemon();
    sandbox.write("a.ll", printing(1));
    sandbox.build("a.ll", "a.o", &[]);
    // A stopped worker never finishes by itself.
    let worker = daemon.workers()[0];
    sandbox.shell(&format!("kill -STOP {worker}"));
    sandbox.write("ir/b.ll", printing(2));
    let mut client = sandbox.command("optd").args(["build", "ir/b.ll", "-o", "b.o"]).spawn().unwrap();
    eventually("the job runs", || sandbox.json(&["status"])["queue"]["running"] == 1);
    client.kill().unwrap();
    client.wait().unwrap();
    eventually("the worker is ended", || !daemon.workers().contains(&worker));
    assert!(!sandbox.path("b.o").exists());

    sandbox.build("a.ll", "a.o", &["-O1"]);
    sandbox.shell(&format!("kill -STOP {}", daemon.workers()[0]));
    sandbox.optd(&["watch", "ir", "--out", "obj"]);
    assert_fails(sandbox.try_optd(&["wait", "--timeout", "0.2"]), 1, &["timed out"]);

    // Behind that job a build takes long, so on a terminal it shows progress.
    let mut terminal = sandbox.command("script");
    terminal.args(["-qec", "stty cols 100 rows 30; optd build a.ll -o a.o -O3", "/dev/null"]).env("TERM", "xterm");
    let mut terminal = terminal.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(terminal.stdout.take().unwrap()).split(b'\r').map(Result::unwrap);
    assert!(lines.any(|line| String::from_utf8_lossy(&line).contains("a.ll: read")));
    sandbox.optd(&["unwatch", "ir"]);
    lines.for_each(drop);
    assert!(terminal.wait().unwrap().success());
}

#[test]
fn a_damaged_cache_is_a_miss() {
    let sandbox = sandbox();
    sandbox.write("a.ll", printing(5));
    sandbox.build("a.ll", "first.o", &[]);
    for damage in [
        "for f in packs/*; do printf XXXX | dd of=$f conv=notrunc bs=1 seek=$(($(stat -c %s $f) - 900)); done",
        "truncate -s 500 packs/* sheets/*",
        "rm packs/*",
        "for f in index*/*; do test -d $f || head -c 9000 /dev/urandom > $f; done",
        "rm -r index*",
        "rm -r ../../cache",
    ] {
        sandbox.shell(&format!("optd stop; cd instance/cache/v1; {damage}"));
        sandbox.build("a.ll", "a.o", &["--strict"]);
        assert!(sandbox.read("a.o") == sandbox.read("first.o"), "{damage}");
        assert!(sandbox.build("a.ll", "a.o", &[]).rebuilt.is_empty(), "{damage}");
    }
}

#[test]
fn a_cache_that_cannot_be_written_costs_only_time() {
    let sandbox = sandbox();
    sandbox.write("instance/cache", "a file in the way");
    sandbox.write("a.ll", printing(8));
    for _ in 0..2 {
        assert!(sandbox.build("a.ll", "a.o", &["--strict"]).rebuilt("main"));
    }
    assert_eq!(output_of(&sandbox, "a.o"), "8\n");
    assert_contains(&sandbox.optd(&["status"]), &["keeping nothing"]);
    fs::remove_file(sandbox.path("instance/cache")).unwrap();
    sandbox.build("a.ll", "a.o", &[]);
    assert!(sandbox.build("a.ll", "a.o", &[]).rebuilt.is_empty());
}

#[test]
fn a_daemon_whose_folder_is_deleted_leaves_its_successor_alone() {
    let sandbox = sandbox();
    sandbox.write("ir/a.ll", printing(1));
    let mut old = sandbox.daemon();
    sandbox.shell("optd watch ir --out old; optd wait; optd build ir/a.ll -o a.o");
    signal(old.process.id(), Signal::STOP);
    sandbox.shell("rm -r instance; optd watch ir --out new; optd wait; optd stop; optd start; optd wait");
    let state = || sandbox.shell("cat instance/state/watches.json; optd status --json | grep -o '\"pid\":[0-9]*'");
    let before = state();
    signal(old.process.id(), Signal::CONT);
    eventually("the old daemon leaves", || old.process.try_wait().unwrap().is_some());
    assert_eq!(state(), before);

    // Here the old one still has the lock, which the next needs.
    sandbox.write("ir/a.ll", printing(2));
    sandbox.shell("rm instance/optd.sock; optd wait");
    assert_eq!(output_of(&sandbox, "new/a.o"), "2\n");
}

#[test]
fn a_suspended_client_holds_neither_a_core_nor_the_turn_to_start() {
    let sandbox = sandbox().with("OPTD_JOBS", "2");
    sandbox
        .shell("mkdir -p instance/state; mkfifo gate header; flock instance/state/start.lock timeout 100 optd start");
    sandbox.write("a.c", "#include \"header\"\n");
    let mut compile = sandbox.command("optd-cc").args(["clang-22", "-O2", "-c", "a.c"]).spawn().unwrap();
    // Opening returns once the front end has the other end, and so the launcher has its core.
    let header = fs::File::create(sandbox.path("header")).unwrap();
    signal(compile.id(), Signal::STOP);
    for number in 0..2 {
        sandbox
            .write(format!("ir/{number}.ll"), format!("module asm \".include \\22../gate\\22\"\n{}", printing(number)));
    }
    sandbox.optd(&["watch", "ir", "--out", "obj"]);
    eventually("two jobs run", || sandbox.json(&["status"])["queue"]["running"] == 2);
    sandbox.optd(&["unwatch", "ir"]);
    signal(compile.id(), Signal::CONT);
    drop(header);
    assert!(compile.wait().unwrap().success());
}
