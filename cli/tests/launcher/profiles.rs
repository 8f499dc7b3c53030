//! `-fprofile-use`, with the profiles of both kinds of instrumentation.

use crate::Project;

/// `heavy` is too large to be inlined at a call that is not hot. The argument decides which of its callers runs.
const SOURCE: &str = "#include <stdio.h>\n#include <stdlib.h>
    #define STEP x = x * 31 + (x >> 7);
    #define STEPS STEP STEP STEP STEP STEP STEP STEP STEP
    unsigned heavy(unsigned x) { if (x > 4000000000) { STEPS STEPS STEPS STEPS } return x * x + 1; }
    __attribute__((noinline)) unsigned left(unsigned x) { for (int i = 0; i < 9999; i++) x += heavy(x) & 7; return x; }
    __attribute__((noinline)) unsigned right(unsigned x) { for (int i = 0; i < 9999; i++) x ^= heavy(x) & 3; return x; }
    __attribute__((noinline)) void report(unsigned x) { printf(\"%u\\n\", x + 100); }
    int main(int argc, char **argv) { for (volatile int i = 0; i < 999; i++) {} report(atoi(argv[1]) ? right(argc) : left(argc)); }";

const KINDS: [&str; 2] = ["-fprofile-generate", "-fprofile-instr-generate"];
const COMPILE: &str = "-O2 -fprofile-use=p.profdata -c s.c";

fn profiled(kind: &str) -> Project {
    let project = Project::new();
    project.write("s.c", SOURCE);
    project.shell(&format!("clang-22 -O2 {kind} s.c -o instrumented"));
    train(&project, 0);
    project
}

fn train(project: &Project, argument: u32) {
    project.shell(&format!("rm -f p.profraw; LLVM_PROFILE_FILE=p.profraw ./instrumented {argument}"));
    project.shell("llvm-profdata-22 merge p.profraw -o p.profdata");
}

/// Each function with its section and its calls of `heavy`, and what the program prints.
fn shape(project: &Project, object: &str) -> String {
    let functions = r#"/^Disassembly/ { section = $4 } />:$/ { name = $2; print name, section } /PLT32.heavy/ { print name, "calls" }"#;
    project
        .shell(&format!("llvm-objdump-22 -dr {object} | awk '{functions}' | sort; cc {object}; ./a.out 0; ./a.out 1"))
}

#[test]
fn the_profile_decides_what_it_does_for_clang_and_a_new_one_is_no_stale_hit() {
    for kind in KINDS {
        let project = profiled(kind);
        for (argument, cold, hot) in [(0, "right", "left"), (1, "left", "right")] {
            train(&project, argument);
            project.rebuilt(COMPILE);
            project.shell(&format!("clang-22 {COMPILE} -o theirs.o"));
            let expected = shape(&project, "theirs.o");
            let calls = |function| expected.contains(&format!("<{function}>: calls"));
            assert!(calls(cold) && !calls(hot) && expected.contains(".text.unlikely"), "{kind}: {expected}");
            let without_heavy = |shape: &str| shape.lines().filter(|it| !it.starts_with("<heavy>")).collect::<String>();
            assert_eq!(without_heavy(&shape(&project, "s.o")), without_heavy(&expected), "{kind}");
            project.assert_cold_build_is_the_same(COMPILE, &["s.c", "p.profdata"], &["s.o"]);
        }
    }
}

#[test]
fn an_unsplit_group_that_calls_out_leaves_the_rest_to_go_by_function() {
    let project = Project::new();
    project.write("s.c", include_str!("../programs/asm-label.c"));
    project.shell("clang-22 -O2 -fprofile-generate s.c -o instrumented");
    train(&project, 0);
    project.rebuilt(COMPILE);
    assert_eq!(project.last()["unsplit"][0], "inline-asm");
    assert_eq!(project.shell("cc s.o; ./a.out"), "99\n");
}

#[test]
fn an_edit_rebuilds_its_function_with_clangs_warnings() {
    for kind in KINDS {
        let project = profiled(kind);
        project.rebuilt(COMPILE);
        project.write("s.c", SOURCE.replace("x + 100", "x + 101"));
        assert_eq!(project.rebuilt(COMPILE), ["report"]);

        project.write("s.c", SOURCE.replace("{ printf", "{ int unused; if (x > 5) puts(\"large\"); printf"));
        for flags in
            ["", "-Wall -fcolor-diagnostics", "-w", "-Wno-backend-plugin", "-Werror -Wno-error=backend-plugin -w"]
        {
            assert_eq!(project.like_clang(&format!("{COMPILE} {flags}"), &[]), "per-function", "{kind} {flags}");
        }
        assert!(!project.attempt(&format!("optd-cc clang-22 {COMPILE}")).stderr.is_empty());
        assert_ne!(project.like_clang(&format!("{COMPILE} -Werror"), &[]), "per-function");
    }
}

#[test]
fn a_profile_that_cannot_be_read_gets_clangs_error() {
    let project = profiled(KINDS[0]);
    for damage in ["truncate -s 100 p.profdata", "rm p.profdata"] {
        project.shell(damage);
        assert_ne!(project.like_clang(COMPILE, &[]), "per-function");
    }
}
