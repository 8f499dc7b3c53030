//! What optd cannot do, or fails at, is still built.

use super::support::SMALL_PRINTS;
use crate::Project;

const NEWER_RUSTC: &str = r#"test "$1" = -vV || exec rustc "$@"; rustc -vV | sed 's/^LLVM.*/LLVM version: 99.1.0/'"#;

#[test]
fn unoptimized_profiles_are_plain_cargos() {
    let project = Project::workspace("small");
    let script = "export CARGO_PROFILE_RELEASE_OPT_LEVEL=0; optd cargo check; optd cargo run; optd cargo run --release";
    assert_eq!(project.linked(0, script).0, SMALL_PRINTS.repeat(2));
    assert!(!project.path("target/optd").exists());
}

#[test]
fn a_newer_llvm_or_another_target_gets_one_line_and_a_plain_build() {
    let project = Project::workspace("small");
    project.script("newer", NEWER_RUSTC);
    let (printed, log) = project.logged("RUSTC=$PWD/newer optd cargo run -qr 2>&1");
    let lines: Vec<_> = printed.lines().filter(|line| line.contains("optd")).collect();
    assert!(printed.ends_with(SMALL_PRINTS) && lines.len() == 1 && lines[0].contains("LLVM 99.1.0"), "{printed}");
    assert!(log[0]["reason"] == "cargo" && !project.path("target/optd").exists());

    let errors = project.attempt("optd cargo build -r --target wasm32-unknown-unknown").stderr;
    assert!(String::from_utf8_lossy(&errors).lines().next().unwrap().contains("not for wasm32-unknown-unknown"));
}

#[test]
fn a_rustc_that_is_replaced_is_asked_again() {
    let project = Project::workspace("small");
    let build = "RUSTC=./my-rustc optd cargo build --release 2>&1";
    project.script("my-rustc", r#"exec rustc "$@""#);
    project.linked(1, build);
    project.script("my-rustc", NEWER_RUSTC);
    assert!(project.shell(build).contains("LLVM 99.1.0"));
}

#[test]
fn an_option_for_llvm_leaves_the_crates_to_rustc() {
    let project = Project::workspace("small").profile("lto = true").with("RUSTFLAGS", "-Cllvm-args=-unroll-count=2");
    let (printed, log) = project.logged("optd cargo run --release");
    assert_eq!(printed, SMALL_PRINTS);
    assert!(log.len() == 2 && log.iter().all(|line| line["detail"] == "rustc's -C llvm-args"), "{log:?}");
}

#[test]
fn losing_the_daemon_for_good_costs_only_time() {
    let project = Project::workspace("features").profile("lto = true");
    // The build script runs after optd has found its daemon, and before any link.
    let sabotage = r#"let script = "optd stop; echo nonsense > $OPTD_DIR/config.toml; cc"#;
    project.replace("native/build.rs", r#"let script = "cc"#, sabotage);
    let script = "optd cargo build --release --workspace; target/release/features
        cc user.c target/release/libexported.a -o static; ./static";
    let (printed, log) = project.logged(script);
    assert!(printed.contains("registry 42\n") && printed.ends_with("caught true\n4\n"), "{printed}");
    assert!(log.len() == 4 && log.iter().all(|line| line["reason"] == "daemon"), "{log:#?}");
}

#[test]
fn optd_cc_as_rustcs_wrapper_points_to_optd_cargo() {
    let project = Project::workspace("small").with("RUSTC_WRAPPER", "optd-cc");
    let (printed, log) = project.logged("cargo run --release");
    assert!(printed == SMALL_PRINTS && log.iter().all(|line| line["reason"] == "rustc" && line["link"].is_null()));
    assert!(project.doctor().contains("`optd cargo build --release`"));
    project.linked(1, "optd cargo build --release");
}
