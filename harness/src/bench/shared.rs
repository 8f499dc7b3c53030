//! One instance builds SQLite. Others, each with an empty cache, no daemon yet and a folder of its own, build it with
//! one function edited.

use std::path::Path;
use std::time::Duration;

use optd_harness::programs::Program;
use optd_harness::servers::{self, Server};
use optd_harness::{Sandbox, UNOPTIMIZED, run};

use crate::edits::{Editor, KINDS, Language};
use crate::measure::{Report, quantile, timed};

/// Each is also built from nothing, to compare the bytes.
const MAX_EDITS: usize = 5;
const ROUND_TRIPS_MS: [u64; 2] = [0, 20];

#[derive(Clone, Copy)]
enum Route {
    Bitcode,
    Source,
}

struct Version {
    source: String,
    bitcode: Vec<u8>,
}

impl Route {
    /// Returns the time and the object.
    fn build(self, sandbox: &Sandbox, version: &Version, by_clang: bool) -> (f64, Vec<u8>) {
        sandbox.write("sqlite3.c", &version.source);
        sandbox.write("sqlite3.bc", &version.bitcode);
        let command = match (self, by_clang) {
            (Self::Bitcode, false) => "optd build sqlite3.bc -o sqlite3.o --strict",
            (Self::Bitcode, true) => "clang-22 -O2 -c sqlite3.bc",
            (Self::Source, false) => "optd-cc clang-22 -O2 -c sqlite3.c",
            (Self::Source, true) => "clang-22 -O2 -c sqlite3.c",
        };
        let seconds = timed(|| sandbox.shell(command)).1.wall;
        if let (Self::Source, false) = (self, by_clang) {
            assert_eq!(sandbox.outcomes().pop().as_deref(), Some("per-function"));
        }
        (seconds, sandbox.read("sqlite3.o"))
    }
}

/// The original, and then the edits.
fn versions(sandbox: &Sandbox, edits: usize) -> Vec<Version> {
    let emit = |source: String| {
        sandbox.write("sqlite3.c", &source);
        let compiled = sandbox.command("clang-22").args(UNOPTIMIZED).arg("sqlite3.c").output().expect("clang");
        compiled.status.success().then(|| Version { source, bitcode: sandbox.read("sqlite3.bc") })
    };
    let source = std::fs::read_to_string(&Program::sqlite().sources[0]).expect("the source");
    let mut versions = vec![emit(source.clone()).expect("SQLite to compile")];
    let names = sandbox.shell("llvm-nm-22 --defined-only --just-symbol-name sqlite3.bc");
    let mut editor =
        Editor::new(Language::C, vec![("sqlite3.c".into(), source)], &names.lines().map(String::from).collect());
    while versions.len() <= edits {
        let edited = emit(editor.next(KINDS[versions.len() % KINDS.len()]).text);
        versions.extend(edited.filter(|edited| edited.bitcode != versions[0].bitcode));
    }
    versions
}

fn counter(sandbox: &Sandbox, name: &str) -> f64 {
    sandbox.json(&["status"])["remote"][name].as_f64().expect("a counter")
}

pub fn measure(optd: &Path, edits: usize, report: &mut Report) {
    let instance = || Sandbox::new(optd).with("NO_PROXY", "*");
    let first = instance();
    let versions = versions(&first, edits.clamp(1, MAX_EDITS));
    let mut servers = vec![("Redis", Server::redis()), ("WebDAV", Server::webdav())];
    servers.extend(servers::weed().map(|weed| ("S3", Server::s3(&weed))));

    for (route, label, edits) in
        [(Route::Bitcode, "bitcode", &versions[1..]), (Route::Source, "source", &versions[1..2])]
    {
        for (_, server) in &servers {
            server.proxy.set_round_trip(Duration::ZERO);
            first.write("instance/config.toml", format!("remote = \"{}\"", server.url));
            first.optd(&["reload"]);
            route.build(&first, &versions[0], false);
            assert!(run(first.command("optd").args(["wait", "--uploads"])).stderr.is_empty(), "the upload failed");
        }
        let cold: Vec<Vec<u8>> = edits.iter().map(|edit| route.build(&instance(), edit, false).1).collect();
        let (clang, _) = route.build(&first, &edits[0], true);

        for (name, server) in &servers {
            for round_trip in ROUND_TRIPS_MS {
                server.proxy.set_round_trip(Duration::from_millis(round_trip));
                let build = |(edit, cold): (&Version, &Vec<u8>)| {
                    // Read-only, so that each edit is new to every instance that builds it.
                    let other = instance().with("OPTD_REMOTE", &server.url).with("OPTD_REMOTE_MODE", "read-only");
                    let (seconds, object) = route.build(&other, edit, false);
                    assert!(object == *cold, "the shared cache changed the output");
                    assert!(counter(&other, "misses") > 0.0 && counter(&other, "errors") == 0.0);
                    [
                        seconds,
                        counter(&other, "seconds_waited"),
                        counter(&other, "requests"),
                        counter(&other, "bytes_downloaded"),
                    ]
                };
                let samples: Vec<[f64; 4]> = edits.iter().zip(&cold).map(build).collect();
                let of = |figure: usize, fraction| {
                    quantile(&samples.iter().map(|all| all[figure]).collect::<Vec<_>>(), fraction)
                };
                let title = format!("Shared, {name} +{round_trip} ms, from {label}");
                report.compare(format!("{title}: median of {}", edits.len()), "s", of(0, 0.5), clang);
                if let Route::Bitcode = route {
                    report.compare(format!("{title}: worst"), "s", of(0, 1.0), clang);
                    report.state(format!("{title}: waiting for it"), "s", of(1, 0.5));
                    report.state(format!("{title}: requests"), "", of(2, 0.5));
                    report.state(format!("{title}: download"), "MiB", of(3, 0.5) / f64::from(1 << 20));
                }
            }
        }
    }
}
