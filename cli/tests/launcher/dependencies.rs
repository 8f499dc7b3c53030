//! Dependency files, however their options are spelled and wherever they come from.

use crate::{ANSWER, Project};

fn project() -> Project {
    let project = Project::new();
    project.write("src/h.h", "#include <stddef.h>\n");
    project.write("src/a.c", format!("#include \"h.h\"\n{ANSWER}"));
    project.shell("cp src/a.c src/twin.c; mkdir out");
    project
}

/// Runs the commands in turn, with `$CC` as the compiler, and compares all files that each leaves with clang's.
fn assert_like_clang(project: &Project, commands: &[&str]) {
    let observe = |compiler: &str, command: &str| {
        project.shell(&format!(
            "rm -rf work; mkdir -p work/out; cd work; CC='{compiler} -O2 -c ../src/a.c'; {command} 2>&1
             find . -type f | sort; grep -rIH '' . | sort"
        ))
    };
    for command in commands {
        assert_eq!(observe("optd-cc clang-22", command), observe("clang-22", command), "{command}");
        assert_eq!(project.outcome(), "per-function", "{command}");
    }
}

#[test]
fn dependency_files_are_clangs() {
    let project = project();
    for (arguments, file) in [
        ("-MD -c src/a.c -o out/a.o", "out/a.d"),
        ("-MMD -MP -c src/a.c", "a.d"),
        ("-MD -MF p.d -c src/a.c -o p.o", "p.d"),
        ("-MD -MF q.d -c src/twin.c -o q.o", "q.d"),
        ("-MD -MT one -MQ 't$o' -MF 'with space.d' -c $PWD/src/a.c -o $PWD/out/a.o", "with space.d"),
        ("-Wp,-MD,kernel.d -c src/a.c", "kernel.d"),
    ] {
        assert_eq!(project.like_clang(&format!("-O2 {arguments}"), &[file]), "per-function", "{arguments}");
    }
    assert_eq!(project.like_clang("-O2 -MD -MF - -c src/a.c", &[]), "stream");
}

/// The first names are the defaults, so that only the second compile can show whether they were taken for such.
#[test]
fn every_spelling_holds_for_the_next_compile_too() {
    let project = project();
    project.write("names.cfg", "-MF a.d -MT a.o");
    project.write("nested.cfg", "@names.cfg");
    // A shell would take the rest for a comment.
    project.write("names.rsp", "-I # -MF a.d");
    for command in [
        "$CC -MMD",
        "$CC --write-user-dependencies -MFa.d -MTa.o",
        "$CC -MMD --config=../nested.cfg",
        "$CC -MMD @../names.rsp",
        "CCC_OVERRIDE_OPTIONS=^-MFa.d $CC -MMD",
        "CCC_OVERRIDE_OPTIONS='# +-MTa.o' $CC -MMD",
        "$CC -Wp,-MMD,a.d",
        "$CC -MMD -Xpreprocessor -MT -Xpreprocessor a.o",
        "$CC -Xclang -dependency-file -Xclang a.d -Xclang -MT -Xclang a.o",
    ] {
        assert_like_clang(&project, &[&format!("{command} -o a.o"), &format!("{command} -o 'out/b $#.x.o'")]);
    }
    assert_like_clang(&project, &["$CC -MMD -o a.o --output=a.o", "$CC -MMD -o b.o --output=a.o"]);
}

#[test]
fn options_that_arrive_between_two_compiles_count() {
    assert_like_clang(
        &project(),
        &[
            "$CC -MMD -o a.o",
            "CCC_OVERRIDE_OPTIONS='# ^-MFlate.d' $CC -MMD -o a.o",
            "echo > ../late.cfg; $CC -MMD --config=../late.cfg -o a.o",
            "echo -MF late.d -MT goal > ../late.cfg; $CC -MMD --config=../late.cfg -o a.o",
        ],
    );
}
