//! After one accepted command, the driver runs the front end itself. Nothing but the time may show it.

use super::*;

/// How many times clang starts for a compile, by the dynamic linker's count.
fn starts(project: &Project, arguments: &str) -> usize {
    project.shell(&format!("rm -f loaded.*; LD_DEBUG=libs LD_DEBUG_OUTPUT=loaded optd-cc clang-22 {arguments}"));
    assert_eq!(project.outcome(), "per-function");
    project.shell("grep -l 'calling init.*libclang-cpp' loaded.* | wc -l").trim().parse().unwrap()
}

#[test]
fn clang_starts_once_and_the_object_is_the_same() {
    let project = Project::new();
    let arguments = "-O2 -g '-DTEXT=\"a \\\" $b\n\"' -c a.c -o a.o";
    assert_eq!(starts(&project, arguments), 2);
    let asked = project.read("a.o");
    assert_eq!(starts(&project, arguments), 1);
    assert!(project.read("a.o") == asked);

    let recorded = "-O2 -g -grecord-command-line -c a.c -o a.o";
    assert_eq!([starts(&project, recorded), starts(&project, recorded)], [2, 2]);
    assert!(!project.text("a.o").contains("disable-llvm-passes"));
}

#[test]
fn diagnostics_and_dependency_files_stay_clangs() {
    let project = Project::new();
    project.write("warns.c", "#include <stddef.h>\nint f(int unused) { return 1; }");
    project.write("fails.c", "#include <stddef.h>\nint f( {");
    project.shell("mkdir 'out $dir'");
    for dependencies in ["-MMD -MP", "-MD -MT other", "-MD -MF 'out $dir/w.x.d'", "-Wp,-MD,'out $dir/w.x.d'"] {
        let arguments = |source| format!("-O2 -Wextra -Lunused {dependencies} -c {source} -o 'out $dir/w.x.o'");
        project.cc(&arguments("a.c"));
        assert_eq!(project.like_clang(&arguments("warns.c"), &["out $dir/w.x.d"]), "per-function", "{dependencies}");
        assert_eq!(project.like_clang(&arguments("fails.c"), &[]), "source-error");
        assert_eq!(project.like_clang(&arguments("missing.c"), &[]), "driver");
        assert!(!project.path("-.d").exists());
    }
}

#[test]
fn an_option_that_arrives_behind_the_arguments_still_counts() {
    let project = Project::new();
    let arguments = "--config=./flags.cfg -O2 -c a.c -o a.o";
    project.write("flags.cfg", "");
    assert_eq!([starts(&project, arguments), starts(&project, arguments)], [2, 1]);
    project.write("flags.cfg", "-ffunction-sections");
    assert_eq!(starts(&project, arguments), 1);
    assert!(project.text("a.o").contains(".text.main"));
    project.write("flags.cfg", "-fstack-usage");
    assert_eq!(project.like_clang(arguments, &["a.o", "a.su"]), "side-file");
}
