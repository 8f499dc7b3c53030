//! Seeded fuzzing of what optd parses itself: socket frames, stored records, compiler arguments and its own files.
//! The store's own tests damage its files.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;

use fastrand::Rng;
use optd_daemon::config::Config;
use optd_daemon::protocol::{Request, Response};
use optd_harness::effort;
use optd_jobs::{Answer, Blob, Optimized, Piece, wire};

use crate::support::*;

/// Makes a few changes. `words` are what the format gives a meaning to.
fn mutate(random: &mut Rng, original: &[u8], words: &[&[u8]]) -> Vec<u8> {
    let mut bytes = original.to_vec();
    for _ in 0..random.usize(1..4) {
        let start = random.usize(..=bytes.len());
        let end = (start + random.usize(..6)).min(bytes.len());
        let new: Vec<u8> = match random.u32(..5) {
            0 => Vec::new(),
            1 => words[random.usize(..words.len())].into(),
            2 => original.iter().skip(random.usize(..original.len())).take(random.usize(..40)).copied().collect(),
            _ => bytes[start..end].iter().map(|byte| byte ^ (u8::from(random.bool()) << random.u32(..8))).collect(),
        };
        bytes.splice(start..end, new);
    }
    bytes
}

/// Lengths as bincode writes them.
const LENGTHS: [&[u8]; 5] =
    [&[0], &[250], &[251, 255, 255], &[252, 0, 0, 0, 1], &[253, 255, 255, 255, 255, 255, 255, 255, 255]];

/// What `optd` sends for a command, as a listener of our own hears it.
fn overhear(arguments: &[&str]) -> Vec<u8> {
    let sandbox = sandbox();
    sandbox.write("a.ll", printing(1));
    sandbox.write("instance/config.toml", "");
    let listener = std::os::unix::net::UnixListener::bind(sandbox.path("instance/optd.sock")).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| sandbox.try_optd(arguments));
        let (mut socket, _) = listener.accept().unwrap();
        wire::send(&mut socket, &optd_daemon::protocol::Hello { source: optd_jobs::SOURCE, pid: 0 }).unwrap();
        let request: Request = wire::receive(&mut socket).unwrap();
        wire::send(&mut socket, &Response::Done).unwrap();
        wire::encode(&request).unwrap()
    })
}

#[test]
fn the_daemon_survives_damaged_requests() {
    let requests =
        [&["build", "a.ll", "-o", "a.o"][..], &["analyze", "a.ll"], &["explain", "a.ll", "main"], &["wait", "a.ll"]];
    let requests = requests.map(overhear);
    let sandbox = sandbox();
    sandbox.optd(&["start"]);
    let (mut random, count, mut answered) = (Rng::with_seed(1), effort(400, 20_000), 0);
    for _ in 0..count {
        // The kind of request stays, or one might come to watch some folder of this machine.
        let (kind, fields) = requests[random.usize(..requests.len())].split_at(1);
        let request = [kind, &mutate(&mut random, fields, &LENGTHS)].concat();
        let mut socket = UnixStream::connect(sandbox.path("instance/optd.sock")).unwrap();
        socket.write_all(&[&(request.len() as u32).to_le_bytes()[..], &request].concat()).unwrap();
        let mut answer = Vec::new();
        socket.read_to_end(&mut answer).unwrap();
        answered += u64::from(answer.len() > 32);
    }
    println!("{count} requests were sent, and {answered} of them decoded");
    assert!(answered * 10 > count);
    sandbox.write("a.ll", printing(2));
    sandbox.build("a.ll", "a.o", &["--strict"]);
    assert_eq!(output_of(&sandbox, "a.o"), "2\n");
    let log = sandbox.shell("cat instance/state/optd.log");
    assert!(!log.contains("panicked"), "{}", &log[log.find("panicked").unwrap()..][..300]);
}

#[test]
fn damaged_results_and_answers_are_errors() {
    let sandbox = sandbox();
    emit_ir(&sandbox, fixture("edits/invented-table.c"), &["-DV=0"], "a.bc");
    sandbox.build("a.bc", "a.o", &[]);
    let mut samples: Vec<Vec<u8>> =
        records(&sandbox.read("instance/cache/v1/packs/00000000.pack")).into_iter().map(|(_, value)| value).collect();
    for request in [
        Request::Status { zero: false },
        Request::Explain { file: sandbox.path("a.bc").display().to_string(), function: None },
    ] {
        let mut socket = UnixStream::connect(sandbox.path("instance/optd.sock")).unwrap();
        wire::receive::<optd_daemon::protocol::Hello>(&mut socket).unwrap();
        wire::send(&mut socket, &request).unwrap();
        samples.push(wire::encode(&wire::receive::<Response>(&mut socket).unwrap()).unwrap());
    }
    let (mut random, count, mut decoded) = (Rng::with_seed(2), effort(10_000, 1_000_000), 0);
    for _ in 0..count {
        let sample = &samples[random.usize(..samples.len())];
        let bytes = mutate(&mut random, sample, &LENGTHS);
        let mut blobs: Vec<Blob> = Vec::new();
        if let Ok((answer, ..)) = wire::decode::<(Answer, u64, bool)>(&bytes) {
            blobs.extend(answer.open().map(|piece: Piece| piece.object));
            let subjects = answer.open().into_iter().flat_map(|result: Optimized| result.subjects);
            blobs.extend(subjects.map(|(_, code)| code.body));
        }
        for blob in &blobs {
            assert!(blob.bytes().map_or(0, |expanded| expanded.len()) <= bytes.len() * 300);
        }
        decoded += u64::from(!blobs.is_empty() || wire::decode::<Response>(&bytes).is_ok());
    }
    println!("{count} records were damaged, and {decoded} of them still decoded");
    assert!(decoded * 10 > count && decoded < count);
}

const CONFIG: &str = "cache_size = \"20GiB\"\njobs = 8\nlog_level = \"info\"\njob_timeout = \"30m\"\nverify = \"5%\"\n\
    worker_memory = 4000000000\nidle_timeout = 1.5\n[[watch]]\ndir = \"~/ir\"\nout = \"../obj\"\nignore = [\"a/**\", \"[a-z]\"]\nlevel = 3\n";

#[test]
fn a_damaged_config_loads_or_is_named() {
    let words = [
        "\"",
        "[",
        "]]",
        "\n",
        "=",
        "-",
        "e400",
        "nan",
        "inf",
        "99999999999999999999",
        "EiB",
        "years",
        "\0",
        "\u{feff}",
        "é",
        "{",
        "\\",
    ];
    let (sandbox, mut random, count, mut loaded) = (sandbox(), Rng::with_seed(3), effort(3000, 200_000), 0);
    for _ in 0..count {
        let text = mutate(&mut random, CONFIG.as_bytes(), &words.map(str::as_bytes));
        _ = std::fs::remove_file(sandbox.path("fuzzed.toml"));
        sandbox.write("fuzzed.toml", &text);
        match Config::load(&sandbox.path("fuzzed.toml")) {
            Ok(config) => loaded += u64::from((1..=1024).contains(&config.resources.workers)),
            Err(error) => assert!(error.0.contains("fuzzed.toml"), "{error}"),
        }
    }
    println!("{count} configs were damaged, and {loaded} of them loaded");
    assert!(loaded > 0 && loaded < count);
}

/// Whatever the launcher makes of a command line, the outcome is clang's.
#[test]
fn any_compiler_arguments_end_as_they_do_for_clang() {
    let words = [
        "-O1",
        "-Os",
        "-O0",
        "-O",
        "-O9",
        "-c",
        "-E",
        "-S",
        "-o",
        "b.o",
        "-oc.o",
        "-x",
        "c",
        "c++",
        "none",
        "--",
        "-",
        "",
        " ",
        "-MD",
        "-MF",
        "-MT",
        "-D",
        "-DN=\"a b\"",
        "-DN='",
        "-I",
        "-g",
        "-fPIC",
        "-fno-lto",
        "-Werror",
        "-Wall",
        "-Xclang",
        "-mllvm",
        "-std=c99",
        "-march=x",
        "a.c",
        "absent.c",
        "@",
        "@absent",
        "@quoted",
        "@broken",
        "@itself",
        "@empty",
        "\n",
        "\\",
        "é",
        "-f",
        "-include",
        "-Wp,",
        "-ffunction-sections",
    ];
    let (both, mut random) = ([sandbox(), sandbox()], Rng::with_seed(4));
    let count = effort(40, 1500);
    for _ in 0..count {
        let mut arguments = vec!["-O2", "-c", "a.c"];
        for _ in 0..random.usize(1..4) {
            arguments.insert(random.usize(..=arguments.len()), words[random.usize(..words.len())]);
        }
        let [ours, theirs] =
            [(&both[0], &["optd-cc", "clang-22"][..]), (&both[1], &["clang-22"])].map(|(sandbox, compiler)| {
                let folder = tempfile::tempdir_in(sandbox.path("")).unwrap();
                let files = [
                    ("a.c", "int f(void) { return 1; }"),
                    ("quoted", "\"-DA=b c\" '-O3'\r\n"),
                    ("broken", "\"-O1 \\"),
                    ("itself", "@itself"),
                    ("empty", ""),
                ];
                files.iter().for_each(|(name, text)| std::fs::write(folder.path().join(name), text).unwrap());
                let mut command = sandbox.command(compiler[0]);
                command.args(&compiler[1..]).args(&arguments).current_dir(&folder).stdin(std::process::Stdio::null());
                let output = command.env("TMPDIR", folder.path()).output().unwrap();
                let mut left: Vec<_> =
                    std::fs::read_dir(&folder).unwrap().map(|entry| entry.unwrap().file_name()).collect();
                left.sort();
                (
                    output.status.code(),
                    output.stdout.is_empty(),
                    output.stderr.iter().filter(|&&byte| byte == b'\n').count(),
                    left,
                )
            });
        assert_eq!(ours, theirs, "{arguments:?}");
        // The real compiler ends as clang does, too. It may get a command for its arguments, not for a fault.
        let outcome = both[0].outcomes().pop().unwrap();
        let faults = ["daemon", "daemon-version", "no-cache", "llvm-version", "split-failed", "back-end-diagnostic"];
        assert!(!faults.contains(&outcome.as_str()), "{arguments:?}: {outcome}");
    }
    let split = both[0].json(&["status"])["launcher"]["per_function"].as_u64().unwrap();
    println!("{count} command lines were tried, and {split} of them went function by function");
    assert!(split * 8 > count);
}
