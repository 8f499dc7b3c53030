//! Popular crates and the programs of the benchmark pass their own tests and doctests under `optd cargo test --release`.

use optd_harness::crates::RUST_PROGRAMS;
use optd_harness::programs::fetch;

use crate::Project;

/// Every link must go function by function, and at least `tests` tests must pass.
fn check(name: &str, version: &str, lto: &str, tests: usize) {
    let project = Project::new().with("CARGO_PROFILE_RELEASE_LTO", lto);
    let program = RUST_PROGRAMS.iter().find(|program| (program.package, program.version) == (name, version));
    let sources = program.map_or_else(|| fetch(name, version), |program| program.original());
    let copy = format!("cp -rT '{}' crate; cd crate", sources.display());
    let (printed, mut log) = project.logged(&format!("{copy}; optd cargo test --release"));
    let counts = printed.lines().filter_map(|line| line.strip_prefix("test result: ok. ")?.split(' ').next());
    let passed: usize = counts.map(|count| count.parse::<usize>().unwrap()).sum();
    println!("{name} {version}, lto = {lto}: {passed} tests passed in {} links", log.len());
    log.retain(|line| line["outcome"] != "per-function");
    assert!(passed >= tests && log.is_empty(), "{log:#?}");
}

macro_rules! suites {
    ($($name:ident $version:literal, $lto:literal, $tests:literal;)+) => {$(
        #[test]
        #[ignore = "downloads and builds a crate; ./dev soak runs it"]
        fn $name() {
            check(stringify!($name), $version, $lto, $tests);
        }
    )+};
}

suites! {
    arrayvec "0.7.9", "false", 99;
    bytes "1.12.2", "false", 1327;
    dufs "0.47.0", "fat", 224;
    either "1.19.0", "thin", 69;
    indexmap "2.15.0", "false", 232;
    inventory "0.3.29", "fat", 11;
    jaq "3.1.2", "fat", 21;
    linkme "0.3.40", "false", 23;
    memchr "2.8.4", "false", 166;
    parking_lot "0.13.0", "false", 116;
    ripgrep "15.2.0", "fat", 446;
    semver "1.0.28", "fat", 38;
    thread_local "1.1.10", "fat", 11;
}
