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

    let dependencies = "-O2 -MMD -c a.c -o a.o";
    assert_eq!([starts(&project, dependencies), starts(&project, dependencies)], [2, 1]);
}

#[test]
fn diagnostics_and_dependency_files_stay_clangs() {
    let project = Project::new();
    project.write("warns.c", "#include <stddef.h>\nint f(int unused) { return 1; }");
    project.write("fails.c", "#include <stddef.h>\nint f( {");
    project.shell("mkdir 'out $dir'");
    for dependencies in ["-MMD -MP", "-MD -MT other", "-MD -MF 'out $dir/w.x.d'", "-Wp,-MD,'out $dir/w.x.d'"] {
        let arguments = |source| format!("-O2 -Wextra -Lunused {dependencies} -c {source} -o 'out $dir/w.x.o'");
        project.rebuilt(&arguments("a.c"));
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
    assert_eq!([starts(&project, arguments), starts(&project, arguments)], [2, 2]);
    project.write("flags.cfg", "-ffunction-sections");
    project.rebuilt(arguments);
    assert!(project.text("a.o").contains(".text.main"));
    project.write("flags.cfg", "-fstack-usage");
    assert_eq!(project.like_clang(arguments, &["a.o", "a.su"]), "side-file");
}

#[test]
fn a_config_file_that_appears_beside_the_compiler_counts_at_once() {
    let project = Project::new();
    project.shell("mkdir bin; cp -L $(command -v clang-22) bin/clang");
    let compile = |variables: &str| {
        project.shell(&format!("rm -f *.d; {variables} optd-cc bin/clang -O2 -MD -c a.c -o a.o; echo *.d"))
    };
    assert_eq!([compile(""), compile("")], ["a.d\n"; 2]);
    project.write("bin/clang.cfg", "-MF named.d");
    assert_eq!([compile(""), compile("CLANG_NO_DEFAULT_CONFIG=1"), compile("")], ["named.d\n", "a.d\n", "named.d\n"]);
    assert_eq!(project.outcomes(), ["per-function"; 5]);
}

#[test]
fn a_pipe_in_the_place_of_a_file_is_left_for_the_real_compiler() {
    let project = Project::new();
    project.rebuilt("-O2 -MMD -MF a.d -c a.c -o a.o");
    project.shell(
        "mkfifo piped.c piped.d; timeout 60 cp a.c piped.c &
         timeout 60 optd-cc clang-22 -O2 -MMD -MF a.d -c piped.c -o a.o; timeout 60 cat piped.d > copy.d &
         timeout 60 optd-cc clang-22 -O2 -MMD -MF piped.d -c a.c -o a.o; wait",
    );
    assert_eq!(project.outcomes(), ["per-function", "stream", "stream"]);
    assert_eq!((project.text("copy.d").as_str(), project.exit_status("a.o")), ("a.o: a.c\n", 42));
}
