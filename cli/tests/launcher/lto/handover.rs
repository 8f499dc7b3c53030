//! A link that optd cannot do goes to the real one under a named reason, and gives the right program.

use super::support::{LINKERS, two_files};
use crate::Project;

const VIRTUAL_CALL: &str = r#"
    extern "C" int printf(const char *, ...);
    struct Shape { virtual int sides() = 0; };
    struct Square : Shape { int sides() override { return 4; } };
    struct Other { virtual int sides() { return 0; } };
    int main(int count, char **) {
        Shape *volatile shape = count == 1 ? new Square : (Shape *)new Other;
        printf("%d", shape->sides());
    }"#;

/// The program must have the bytes of clang's.
#[track_caller]
fn assert_handed_over(project: &Project, arguments: &str, reason: &str, prints: &str) {
    let outcome = project.like_clang(&format!("{arguments} -o program"), &["program"]);
    assert_eq!(outcome, reason, "{arguments}: {}", project.last());
    assert_eq!(project.shell("./program"), prints, "{arguments}");
}

#[test]
fn a_link_without_bitcode_or_without_optimization_is_the_real_one() {
    let project = two_files("");
    assert_handed_over(&project, "-O2 -flto -fuse-ld=lld main.o util.o", "link", "19");
    project.shell("clang-22 -O2 -flto -c main.c util.c");
    assert_handed_over(&project, "-O0 -flto -fuse-ld=lld main.o util.o", "unoptimized", "19");
    assert_handed_over(&project, "-O2 -flto -fuse-ld=lld -Wl,-mllvm,-inline-threshold=0 main.o util.o", "option", "19");
    assert_handed_over(&project.with("OPTD_DISABLE", "1"), "-O2 -flto -fuse-ld=lld main.o util.o", "disabled", "19");
}

#[test]
fn control_flow_integrity_still_stops_a_bad_call() {
    let project = Project::new();
    project.write("v.cpp", VIRTUAL_CALL);
    project.shell("clang-22 -O2 -flto -fvisibility=hidden -fsanitize=cfi -c v.cpp");
    // The bitcode asks for it, whether or not the link's command does.
    for flags in ["-fvisibility=hidden -fsanitize=cfi", ""] {
        assert_handed_over(&project, &format!("-O2 -flto -fuse-ld=lld {flags} v.o -lstdc++"), "sanitizer", "4");
        assert!(!project.attempt("./program bad").status.success());
    }
}

#[test]
fn whole_program_devirtualization_is_left_to_the_linker() {
    let project = Project::new();
    project.write("v.cpp", VIRTUAL_CALL);
    for flavour in ["-flto", "-flto=thin"] {
        project.shell(&format!("clang-22 -O2 {flavour} -fvisibility=hidden -fwhole-program-vtables -c v.cpp"));
        for flags in ["-fwhole-program-vtables", ""] {
            assert_handed_over(&project, &format!("-O2 {flavour} -fuse-ld=lld {flags} v.o -lstdc++"), "lto", "4");
        }
    }
}

#[test]
fn a_file_that_assembly_includes_is_read_by_each_link() {
    let project = Project::new();
    project.write(
        "m.c",
        r#"__asm__(".data; .globl text; text: .incbin \"text\"; .byte 0; .text");
        extern char text[]; int printf(const char *, ...); int main(void) { printf("%s", text); }"#,
    );
    project.write("text", "");
    project.shell("clang-22 -O2 -flto -c m.c");
    for text in ["one", "two"] {
        project.write("text", text);
        assert_handed_over(&project, "-O2 -flto -fuse-ld=lld m.o", "unsplittable", text);
    }
}

#[test]
fn bitcode_that_only_a_script_names_is_left_to_the_linker() {
    let project = two_files("-flto");
    project.write("inputs.ld", "INPUT(util.o)");
    for linker in LINKERS {
        let outcome = project.cc(&format!("-O2 -flto -fuse-ld={linker} main.o inputs.ld -o program"));
        assert_eq!((outcome.as_str(), project.shell("./program").as_str()), ("linker", "19"), "{linker}");
    }
}

#[test]
fn a_daemon_that_cannot_start_costs_no_link() {
    let project = two_files("-flto");
    project.write("instance/config.toml", "nonsense");
    assert_handed_over(&project, "-O2 -flto -fuse-ld=lld main.o util.o", "daemon", "19");
    project.shell("rm instance/config.toml");
    assert_eq!(project.cc("-O2 -flto -fuse-ld=lld main.o util.o"), "per-function");
}

#[test]
fn damaged_bitcode_gets_the_linkers_error() {
    let project = two_files("-flto");
    project.shell("truncate -s 1000 util.o");
    assert_ne!(project.like_clang("-O2 -flto -fuse-ld=lld main.o util.o -o program", &[]), "per-function");
    assert!(!project.path("program").exists());
}

#[test]
fn one_command_may_compile_and_link() {
    let project = two_files("-flto");
    for linker in LINKERS {
        for inputs in ["main.c util.c", "main.c util.o"] {
            let script = format!("optd-cc clang-22 -O2 -flto -fuse-ld={linker} {inputs} -o p 2>&1; ./p; rm p");
            assert_eq!(project.shell(&script), "19", "{linker} {inputs}");
        }
    }
}
