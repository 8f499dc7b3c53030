//! Cold builds on a real `buildbox-casd`. Whatever becomes of it, the output has the bytes of a local build.

use std::collections::BTreeSet;
use std::process::{Child, Stdio};
use std::sync::LazyLock;
use std::time::Duration;

use optd_harness::Sandbox;
use optd_harness::servers::{PASSWORD, Server};
use rustix::process::Signal;
use serde_json::Value;

use crate::support::*;

const BUILD: [&str; 5] = ["build", "unit.bc", "-o", "unit.o", "--strict"];
/// The worker with its libraries is far larger than this, and the jobs are far smaller.
const MIB: usize = 1 << 20;

/// Functions in a few layers, each with a loop that gives LLVM something to do.
fn source(edit: u32) -> String {
    let function = |n: u32| {
        let call = if n < 60 { "x".into() } else { format!("f{}(x + i, data)", n - 60) };
        let factor = 2 * n + if n == 299 { edit } else { 0 } + 3;
        format!(
            "__attribute__((noinline)) unsigned f{n}(unsigned x, unsigned *data) {{
               for (unsigned i = 0; i < (x & 3); i++) x += {call};
               for (unsigned i = 0; i < (x & 31); i++) data[i] = data[i] * {factor} + (x >> i % 7);
               return x + data[x & 31]; }}\n"
        )
    };
    let functions: String = (0..300).map(function).collect();
    format!(
        "int printf(const char *, ...);\n{functions}int main() {{ unsigned d[32] = {{1}}; printf(\"%u\", f299(7, d)); }}"
    )
}

fn with_program(sandbox: Sandbox) -> Sandbox {
    sandbox.write("unit.c", source(0));
    emit_ir(&sandbox, "unit.c", &[], "unit.bc");
    sandbox
}

static LOCAL_OBJECT: LazyLock<Vec<u8>> = LazyLock::new(|| {
    let sandbox = with_program(sandbox());
    sandbox.optd(&BUILD);
    sandbox.read("unit.o")
});

/// An instance with an empty cache, whose local workers are held back. The timeout is long enough for a busy machine.
fn client(url: &str) -> Sandbox {
    let settings = [("", url), ("_MODE", "remote"), ("_JOBS", "2"), ("_TIMEOUT", "120s")];
    let set = |sandbox: Sandbox, (key, value)| sandbox.with(&format!("OPTD_EXECUTOR{key}"), value);
    with_program(settings.into_iter().fold(sandbox(), set))
}

fn farm(client: &Sandbox) -> Value {
    client.json(&["status"])["farm"].take()
}

fn figure(farm: &Value, name: &str) -> f64 {
    farm[name].as_f64().unwrap_or_else(|| panic!("{name}: {farm}"))
}

fn has_done_most(farm: &Value) -> bool {
    figure(farm, "jobs") > 300.0 && figure(farm, "seconds") > figure(farm, "local_seconds")
}

fn start_build(client: &Sandbox) -> Child {
    client.command("optd").args(BUILD).stdout(Stdio::null()).spawn().unwrap()
}

/// Returns the farm's status.
#[track_caller]
fn finish_build(client: &Sandbox, mut build: Child) -> Value {
    assert!(build.wait().unwrap().success());
    assert!(client.read("unit.o") == *LOCAL_OBJECT, "the object differs from a local build's");
    farm(client)
}

#[track_caller]
fn build(client: &Sandbox) -> Value {
    finish_build(client, start_build(client))
}

/// A server that has the worker already, as `optd doctor` leaves it.
fn prepared_server() -> Option<Server> {
    let server = Server::farm()?;
    assert_contains(&sandbox().with("OPTD_EXECUTOR", &server.url).optd(&["doctor"]), &["runs this machine's worker"]);
    Some(server)
}

#[test]
fn a_cold_build_runs_on_the_farm_and_an_edit_stays_here() {
    let Some(server) = Server::farm() else { return };
    let cache = Server::redis();
    let first = client(&server.socket_url()).with("OPTD_REMOTE", &cache.url);
    first.optd(&[&BUILD[..], &["--trace=trace.json"]].concat());
    assert!(first.read("unit.o") == *LOCAL_OBJECT);
    let cold = farm(&first);
    assert!(has_done_most(&cold) && figure(&cold, "errors") + figure(&cold, "jobs_taken_back") == 0.0, "{cold}");
    assert_contains(&first.optd(&["status"]), &["farm ", "remote, 0 of 2 actions under way", "0 taken back"]);
    assert_contains(&String::from_utf8(first.read("trace.json")).unwrap(), &["\"farm 1\"", "\"worker 1\""]);

    first.write("unit.c", source(1));
    emit_ir(&first, "unit.c", &[], "unit.bc");
    assert_eq!(first.build("unit.bc", "unit.o", &["--strict"]).rebuilt, ["f299"]);
    assert_eq!(farm(&first)["bytes_uploaded"], cold["bytes_uploaded"]);

    let second = build(&client(&server.url));
    assert!(has_done_most(&second), "{second}");
    assert!(figure(&second, "bytes_uploaded") * 10.0 < figure(&cold, "bytes_uploaded"), "{second} after {cold}");

    first.optd(&["wait", "--uploads"]);
    let reader = with_program(sandbox().with("OPTD_REMOTE", &cache.url).with("OPTD_REMOTE_TIMEOUT", "60s"));
    assert_eq!(reader.build("unit.bc", "unit.o", &["--strict"]).rebuilt, [""; 0]);
}

/// Builds the inputs on the farm, and checks the object against a local build's. Returns the batch of each job in the first round
/// of simplifying, and how many regions there were.
fn simplified_in(client: &Sandbox, inputs: &[&str]) -> (BTreeSet<Option<u64>>, usize) {
    let local = client.fresh().with("OPTD_EXECUTOR", "off");
    for sandbox in [client, &local] {
        let inputs: Vec<String> = inputs.iter().map(|input| client.path(input).display().to_string()).collect();
        let inputs = inputs.iter().map(String::as_str);
        sandbox.optd(
            &["build", "-o", "unit.o", "--strict", "--trace=trace.json"].into_iter().chain(inputs).collect::<Vec<_>>(),
        );
    }
    assert!(client.read("unit.o") == local.read("unit.o"), "the object differs from a local build's");
    assert_eq!(farm(client)["jobs_unused"], 0);

    let trace: Value = serde_json::from_slice(&client.read("trace.json")).unwrap();
    let of = |kinds: &'static [&str]| {
        trace["traceEvents"].as_array().unwrap().iter().filter(|event| kinds.iter().any(|&kind| event["cat"] == kind))
    };
    let wave = |job: &Value| job["args"]["planning"]["wave"].as_u64();
    let first = of(&["simplify"]).map(wave).min().unwrap();
    let jobs = of(&["narrow", "simplify"]).filter(|job| wave(job) == first);
    (jobs.map(|job| job["args"]["batch"].as_u64()).collect(), of(&["region"]).count())
}

/// So many functions. `operand` is given the name of the one before.
fn filler(count: u32, operand: impl Fn(&str) -> String) -> String {
    let function = |n: u32| {
        let operand = operand(&format!("filler{}", n - 1));
        format!("int filler{n}(int x) {{ return x > {n} ? {operand} ^ x / {} : 1; }}\n", n + 2)
    };
    ["int filler0(int);\n".into()].into_iter().chain((1..=count).map(function)).collect()
}

#[test]
fn a_long_call_chain_travels_whole_in_a_cold_build_and_in_a_large_edit() {
    let Some(server) = prepared_server() else { return };
    let client = client(&server.socket_url());
    for argument in ["x", "-x"] {
        client.write("chain.c", filler(800, |callee| format!("{callee}({argument})")));
        emit_ir(&client, "chain.c", &[], "chain.bc");
        let (batches, regions) = simplified_in(&client, &["chain.bc"]);
        assert!(regions > 0 && batches.len() <= 10, "{regions} regions, {batches:?}");
    }
}

#[test]
fn a_region_has_all_that_its_jobs_read() {
    let Some(server) = prepared_server() else { return };
    let cases = ["inlining", "programs"].map(|folder| files(&fixture(folder), &["c", "cpp"])).concat();
    each(&cases, |case| {
        let (client, source) = (client(&server.socket_url()), std::fs::read_to_string(case).unwrap());
        let (client, flags) = (client.with("OPTD_EXECUTOR_JOBS", "16"), directive(&source, "flags"));
        emit_ir(&client, case, &[&flags[..], &["-DPART=0", "-g"]].concat(), "case.bc");
        // The case alone would be a small edit.
        let name = format!("filler.{}", case.extension().unwrap().display());
        client.write(&name, filler(250, |_| "x".into()));
        emit_ir(&client, &name, &flags, "filler.bc");
        let (batches, regions) = simplified_in(&client, &["case.bc", "filler.bc"]);
        assert!(!batches.contains(&None) && batches.len() == regions, "{regions} regions, {batches:?}");
    });
}

#[test]
fn nothing_is_contacted_until_a_build_is_worth_it() {
    let server = Server::redis();
    let client = client(&format!("grpc://127.0.0.1:{}", server.proxy.port));
    build_c(&client, "int main(void) { return 0; }");
    assert_eq!((server.proxy.connections(), figure(&farm(&client), "errors")), (0, 0.0));

    // What answers there does not speak gRPC.
    let client = with_program(client.with("OPTD_EXECUTOR_TIMEOUT", "1s"));
    client.optd(&["stop"]);
    assert_eq!(figure(&build(&client), "jobs"), 0.0);
    assert_contains(&fault(&client, "farm"), &["grpc://127.0.0.1"]);
    assert_contains(&String::from_utf8(client.try_optd(&["doctor"]).stdout).unwrap(), &["FAIL  the farm grpc://"]);
}

#[test]
fn a_farm_that_is_distant_or_loses_its_line_or_its_store_still_does_the_work() {
    let Some(mut server) = prepared_server() else { return };
    server.proxy.set_round_trip(Duration::from_millis(50));
    let client = client(&server.url);
    server.proxy.hold_after(MIB / 8);
    let running = start_build(&client);
    server.proxy.wait_until_holding();
    server.proxy.sever();
    let status = finish_build(&client, running);
    assert!(has_done_most(&status) && figure(&status, "errors") == 0.0, "{status}");

    // The daemon still believes that the worker is there.
    server.proxy.set_round_trip(Duration::ZERO);
    server.kill();
    std::fs::remove_dir_all(server.path("store")).unwrap();
    server.start();
    client.shell("optd clear; optd status --zero");
    let status = build(&client);
    assert!(has_done_most(&status) && figure(&status, "bytes_uploaded") > (50 * MIB) as f64, "{status}");
}

#[test]
fn a_farm_that_is_killed_or_paused_costs_only_time() {
    let Some(mut server) = prepared_server() else { return };
    for (mode, is_killed) in [("remote", false), ("hybrid", false), ("remote", true)] {
        // In hybrid mode idle workers take the jobs back long before the timeout.
        let timeout = if mode == "remote" { "1s" } else { "1h" };
        // On a busy machine a build can time out, or end, before it has sent anything.
        let held_build = |_| {
            let client = client(&server.url).with("OPTD_EXECUTOR_MODE", mode).with("OPTD_EXECUTOR_TIMEOUT", timeout);
            let client = client.with("OPTD_JOBS", "1");
            server.proxy.hold_after(MIB / 32);
            let mut running = start_build(&client);
            let mut has_ended = || running.try_wait().unwrap().is_some();
            eventually("the build to be held up or to end", || server.proxy.is_holding() || has_ended());
            (!has_ended()).then_some((client, running))
        };
        let (client, running) = (0..5).find_map(held_build).expect("a build that reaches the farm");
        let pid = server.pid();
        if is_killed {
            server.kill()
        } else {
            assert!(signal(pid, Signal::STOP))
        }
        server.proxy.release();
        let status = finish_build(&client, running);
        assert!(figure(&status, "jobs_taken_back") > 0.0, "{mode}: {status}");
        assert_eq!(figure(&status, "errors") > 0.0, mode == "remote", "{status}");
        signal(pid, Signal::CONT);
    }
}

#[test]
fn local_workers_do_not_wait_for_the_first_upload() {
    let Some(server) = Server::farm() else { return };
    let client = client(&server.url).with("OPTD_EXECUTOR_MODE", "hybrid").with("OPTD_EXECUTOR_TIMEOUT", "1h");
    let client = client.with("OPTD_JOBS", "1");
    server.proxy.hold_after(MIB);
    let status = build(&client);
    server.proxy.wait_until_holding();
    assert_eq!(figure(&status, "jobs") + figure(&status, "errors"), 0.0, "{status}");
}

#[test]
fn an_interrupt_recalls_what_is_under_way() {
    let Some(server) = prepared_server() else { return };
    let client = client(&server.url);
    server.proxy.hold_after(MIB / 32);
    let mut running = start_build(&client);
    server.proxy.wait_until_holding();
    assert!(figure(&farm(&client), "running") > 0.0 && signal(running.id(), Signal::INT));
    running.wait().unwrap();
    eventually("the batches to be given up", || figure(&farm(&client), "running") == 0.0);
    server.proxy.release();
    assert_eq!(figure(&build(&client), "errors"), 0.0);
}

/// Changes the server's copy of a file in place, wherever it has `text`.
fn tamper(server: &Server, text: &[u8]) {
    let mut changed = false;
    for path in
        Sandbox::shell(&sandbox(), &format!("find '{}' -type f -size +1M", server.path("store/cas").display())).lines()
    {
        let mut bytes = std::fs::read(path).unwrap();
        let places: Vec<_> =
            bytes.windows(text.len()).enumerate().filter(|(_, it)| *it == text).map(|(at, _)| at).collect();
        if !places.is_empty() {
            places.into_iter().for_each(|at| bytes[at + text.len() - 1] ^= 1);
            optd_harness::run(std::process::Command::new("chmod").args(["u+w", path]));
            std::fs::write(path, bytes).unwrap();
            changed = true;
        }
    }
    assert!(changed);
}

#[test]
fn wrong_results_are_noticed() {
    let Some(server) = prepared_server() else { return };
    server.proxy.damage_replies(true);
    let status = build(&client(&server.url));
    assert_contains(status["last_error"].as_str().unwrap(), &["does not match its digest"]);
    server.proxy.damage_replies(false);

    // With its build id as it was, such an LLVM gives itself away only by its results.
    tamper(&server, b".note.GNU-stack");
    let checking = client(&server.url);
    assert_fails(checking.try_optd(&[&BUILD[..], &["--verify"]].concat()), 1, &["the farm's result of finish"]);
    assert!(checking.read("unit.o") == *LOCAL_OBJECT);
    let status = checking.json(&["status"]);
    assert!(figure(&status, "verified") >= figure(&status["farm"], "jobs"), "{status}");

    tamper(&server, &optd_jobs::RESULTS.0[..16]);
    let status = build(&client(&server.url));
    assert_eq!(figure(&status, "jobs"), 0.0);
    assert_contains(status["last_error"].as_str().unwrap(), &["another worker or another LLVM"]);
}

#[test]
fn tls_and_headers_reach_the_server_and_credentials_no_log() {
    let Some(server) = Server::farm() else { return };
    let gate = Server::gate(&server);
    let client = with_program(sandbox().with("OPTD_LOG_LEVEL", "trace"));
    let configure = |token: &str, has_key: bool| {
        let (certificate, key) = (gate.path("cert.pem"), gate.path("key.pem"));
        let identity = format!("executor_tls_client_certificate = {certificate:?}\nexecutor_tls_client_key = {key:?}");
        client.write(
            "instance/config.toml",
            format!(
                "executor = {:?}\nexecutor_mode = 'remote'\nexecutor_timeout = 120\nexecutor_tls_certificate = {certificate:?}\n{}\n\
                 executor_properties = {{ OSFamily = 'linux' }}\n[executor_headers]\nAuthorization = 'Bearer {token}'",
                gate.url,
                if has_key { &identity } else { "" }
            ),
        );
        client.shell("chmod 700 instance");
    };
    let mut said = String::new();
    for (token, has_key, cause) in
        [("wrong-token", true, "check executor_headers"), (PASSWORD, false, "FAIL  the farm")]
    {
        configure(token, has_key);
        said += &String::from_utf8(client.try_optd(&["doctor"]).stdout).unwrap();
        assert_contains(said.lines().rfind(|line| line.contains("the farm")).unwrap(), &[cause]);
    }
    configure(PASSWORD, true);
    let status = build(&client);
    assert!(figure(&status, "jobs") > 0.0 && figure(&status, "errors") == 0.0, "{status}");
    said += &client.shell("optd status; optd config; optd config --json; cat instance/state/*.log");
    assert!(said.contains("authorization=(hidden)") && !said.contains(PASSWORD) && !said.contains("wrong-token"));
}

#[test]
fn a_bad_setting_is_named_without_its_secret() {
    for (key, value, cause) in [
        ("EXECUTOR", "grpc://team:sesame@farm", "put credentials into executor_headers"),
        ("EXECUTOR", "farm:8980", "expected grpc://"),
        ("EXECUTOR_HEADERS", "authorization: sesame", "expected NAME=VALUE"),
        ("EXECUTOR_HEADERS", "key=sésame", "not printable ASCII"),
        ("EXECUTOR_MODE", "local", "expected hybrid or remote"),
    ] {
        let output = sandbox().with(&format!("OPTD_{key}"), value).try_optd(&["config"]);
        let errors = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && errors.contains(cause) && !errors.contains("same"), "{errors}");
    }
}
