//! The examples, as a user would run them. One build after an edit must give the new program.

use optd_harness::servers::Server;
use optd_harness::{Sandbox, run};

use crate::support::*;

fn checkout(example: &str) -> Sandbox {
    let sandbox = sandbox().with("NO_PROXY", "*");
    for file in std::fs::read_dir(fixture("../../examples").join(example)).unwrap().flatten() {
        std::fs::read(file.path()).into_iter().for_each(|bytes| sandbox.write(file.file_name(), bytes));
    }
    sandbox
}

fn check_edits(sandbox: &Sandbox, build: &str, series: &str) {
    let output_after = |edit: &str| sandbox.shell(&format!("{edit}; {build} >&2; build/program"));
    assert_eq!(output_after("true"), "385\n");
    assert_eq!(output_after("sed -i 's/n [*] n/n * n * n/' series.c"), "3025\n");
    let rebuilds = sandbox.json(&["explain", series])["rebuilds"].take();
    let edited = rebuilds.as_array().unwrap().iter().filter(|rebuild| rebuild["build"] == 2);
    assert_eq!(edited.map(|rebuild| &rebuild["function"]).collect::<Vec<_>>(), ["term", "series"]);
    assert_eq!(output_after("sed -i 's/TERMS 10/TERMS 3/' series.h"), "36\n");
}

#[test]
fn make_with_watch_and_wait() {
    let sandbox = checkout("make");
    check_edits(&sandbox, "make -j2", "build/ir/series.bc");
    assert!(!sandbox.shell("make").contains("clang"));
    assert_eq!(sandbox.shell("make clean >&2; make >&2; build/program"), "36\n");
}

#[test]
fn cmake_with_the_launcher() {
    let sandbox = checkout("cmake");
    sandbox.shell("CC=clang-22 cmake -B build -DCMAKE_BUILD_TYPE=Release");
    check_edits(&sandbox, "cmake --build build", "series.c");
}

#[test]
fn make_with_lto() {
    let sandbox = checkout("lto");
    let output_after = |edit: &str| sandbox.shell(&format!("{edit}; make >&2; build/program"));
    assert_eq!(output_after("true"), "385\n");
    assert_eq!(output_after("sed -i 's/n [*] n/n * n * n/' series.c"), "3025\n");
    assert_contains(&sandbox.optd(&["explain", "build/program", "main"]), &["series was edited"]);
    assert_eq!(output_after("sed -i 's/TERMS 10/TERMS 3/' series.h"), "36\n");
    assert_eq!(sandbox.outcomes(), ["per-function"; 8]);
}

#[test]
fn a_second_ci_job_reuses_the_firsts_functions() {
    let (server, files) = (Server::redis(), sandbox());
    let file = files.path("cache.optd");
    for (variable, value) in [("OPTD_REMOTE", server.url.as_str()), ("CACHE_FILE", file.to_str().unwrap())] {
        for reused in [0, 4] {
            let job = checkout("cmake").with(variable, value);
            let log = run(&mut job.command(fixture("../../examples/ci/build.sh"))).stdout;
            assert_contains(&String::from_utf8_lossy(&log), &[&format!("with {reused} of 4 functions reused")]);
            assert_eq!(job.shell("build/program"), "385\n");
        }
    }
}
