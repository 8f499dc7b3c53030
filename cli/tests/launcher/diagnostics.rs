//! What the launcher prints, and how it exits.

use crate::Project;

const UNUSED: &str = "int main(void) { int unused; return 0; }";

#[test]
fn warnings_are_clangs_on_a_miss_and_on_a_hit() {
    let project = Project::new();
    project.write("w.c", UNUSED);
    for flags in ["-fdiagnostics-color=always", "-fdiagnostics-color=always", "", "-Lunused -Wno-such-warning"] {
        assert_eq!(project.like_clang(&format!("-O2 -Wall {flags} -c w.c"), &[]), "per-function");
    }
}

#[test]
fn a_terminal_gets_clangs_colours() {
    let project = Project::new().with("TERM", "xterm").with("NO_COLOR", "");
    project.write("w.c", UNUSED);
    let shown = |compiler| {
        project.shell(&format!("script -qec 'stty cols 40; {compiler} -O2 -Wall -Lunused -c w.c' /dev/null"))
    };
    let expected = shown("clang-22");
    assert!(expected.contains('\x1b'), "{expected}");
    assert_eq!(shown("optd-cc clang-22"), expected);
    assert_eq!(project.outcome(), "per-function");
}

#[test]
fn failures_are_clangs_and_leave_no_object() {
    let project = Project::new();
    project.write("bad.c", "int main(void) { return missing; }");
    project.write("w.c", UNUSED);
    for (arguments, outcome) in [
        ("-c bad.c", "source-error"),
        ("-Wall -Werror -c w.c", "source-error"),
        ("-c absent.c", "driver"),
        ("-fno-such-option -c a.c", "driver"),
        ("-Werror -Lunused -c a.c", "driver"),
        ("-c a.c -o absent/a.o", "output"),
    ] {
        assert_eq!(project.like_clang(&format!("-O2 {arguments}"), &[]), outcome, "{arguments}");
    }
    project.write("bad.o", "stale");
    assert_eq!(project.attempt("optd-cc clang-22 -O2 -c bad.c").status.code(), Some(1));
    assert!(!project.path("bad.o").exists());
}

#[test]
fn back_end_diagnostics_are_clangs_cold_and_warm() {
    let project = Project::new();
    for (source, flags) in [
        ("void g(void); void f(int n) {\n#pragma clang loop vectorize(enable)\nwhile (n--) g(); }", ""),
        ("void f(void) { int unused; __asm__(\"no_such_instruction\"); }", "-Wall"),
        ("__attribute__((warning(\"no\"))) void g(void); void f(void) { int unused; g(); }", "-Wall"),
        ("__attribute__((warning(\"no\"))) void g(void); void f(void) { g(); }", "-Werror"),
        ("__attribute__((error(\"never\"))) void g(void); void f(void) { g(); }", "-g"),
        ("void g(char *); void f(void) { char big[4096]; g(big); }", "-Wframe-larger-than=100"),
    ] {
        project.write("b.c", source);
        for _ in 0..2 {
            assert_eq!(project.like_clang(&format!("-O2 {flags} -c b.c"), &[]), "back-end-diagnostic", "{source}");
        }
    }
}

#[test]
fn wrong_usage_says_what_is_wanted() {
    let project = Project::new();
    for (command, status) in [("optd-cc", 2), ("optd cc -c a.c", 2), ("optd-cc no-such-compiler -O2 -c a.c", 127)] {
        let output = project.attempt(command);
        assert_eq!(output.status.code(), Some(status), "{command}");
        assert!(String::from_utf8_lossy(&output.stderr).contains("must be the compiler"), "{command}");
    }
    assert!(project.shell("optd-cc --help").contains("CMAKE_C_COMPILER_LAUNCHER"));
}

#[test]
fn status_and_doctor_explain_a_build_that_never_hits() {
    let project = Project::new();
    assert!(project.doctor().contains("optd-cc has counted no command"));
    assert_eq!(
        ["", "-O2 -flto -funified-lto", "-O2 -flto -funified-lto"].map(|flags| project.cc(&format!("{flags} -c a.c"))),
        ["unoptimized", "lto", "lto"]
    );
    let status = project.status();
    assert_eq!(status["running"], false);
    assert_eq!(status["launcher"]["real_compiler"], serde_json::json!({ "unoptimized": 1, "lto": 2 }));
    assert!(project.shell("optd status || true").contains("2  to the real compiler: lto"));
    let doctor = project.doctor();
    assert!(doctor.contains("none of 3 commands") && doctor.contains("because of lto (-funified-lto)"), "{doctor}");

    project.try_optd(&["status", "--zero"]);
    assert_eq!(project.status()["launcher"]["real_compiler"], serde_json::json!({}));
}

#[test]
fn the_log_is_bounded_and_damaged_counters_start_again() {
    let project = Project::new();
    assert_eq!(project.cc("-c a.c"), "unoptimized");
    project.write("instance/state/launcher.log", vec![b'\n'; 3 << 20]);
    project.write("instance/state/launcher.json", vec![b'{'; 1000]);
    assert_eq!(project.cc("-c a.c"), "unoptimized");
    assert_eq!(project.log().len(), 1);
    assert_eq!(project.status()["launcher"]["real_compiler"]["unoptimized"], 1);
}

#[test]
fn racing_launchers_move_the_log_aside_once_and_lose_no_line() {
    let project = Project::new();
    let nearly_full = (2 << 20) - 2000;
    project.write("instance/state/launcher.log", vec![b' '; nearly_full]);
    project.shell("seq 64 | xargs -P16 -I{} optd-cc true -c {}.c");
    let (old, new) = (project.text("instance/state/launcher.log.old"), project.log().len());
    assert!(old.len() > 2 << 20 && new > 0);
    assert_eq!(old.lines().count() + new, 64);
}

#[test]
fn the_launcher_does_not_load_llvm() {
    let project = Project::new();
    let needs_llvm = |name| project.shell(&format!("ldd $(command -v {name})")).contains("libLLVM");
    assert!(needs_llvm("optd-worker") && !needs_llvm("optd-cc"));
}
