//! The options that write the command line down must record the user's, and nothing of the launcher's.

use crate::Project;

#[test]
fn debug_info_records_the_command_that_clang_would() {
    let project = Project::new();
    project.write("on.cfg", "-grecord-gcc-switches");
    project.write("off.cfg", "-gno-record-command-line");
    project.script("cc", r#"exec clang-22 -DFIRST "$@" -grecord-command-line"#);
    for (command, is_recorded) in [
        (r"$VIA clang-22 -grecord-command-line '-DA=b c\' -I ''", true),
        ("$VIA clang++-22 -x c -gno-record-gcc-switches -grecord-gcc-switches", true),
        ("$VIA clang-22 --config=./on.cfg", true),
        ("CCC_OVERRIDE_OPTIONS='# ^-grecord-command-line' $VIA clang-22", true),
        ("$VIA ./cc", true),
        ("$VIA clang-22 --config=./on.cfg --config=./off.cfg", false),
        ("$VIA clang-22", false),
    ] {
        let producer = |via: &str| {
            let compile = format!("VIA={via}; {command} -O2 -g -c a.c -o a.o");
            project.shell(&format!("{compile}; llvm-dwarfdump-22 a.o | grep DW_AT_producer"))
        };
        let expected = producer("");
        assert_eq!(expected.contains(" -O2 "), is_recorded, "{expected}");
        for _ in 0..2 {
            assert_eq!((producer("optd-cc"), project.outcome()), (expected.clone(), "per-function".into()));
        }
    }
}

#[test]
fn a_section_records_it_too() {
    let project = Project::new();
    let record = |via: &str| {
        project.shell(&format!(
            "{via} clang-22 -O2 '-DA=b c' -frecord-gcc-switches -c a.c -o a.o; readelf -p .GCC.command.line a.o"
        ))
    };
    let expected = record("");
    assert!(expected.contains(" -O2 "), "{expected}");
    for _ in 0..2 {
        assert_eq!((record("optd-cc"), project.outcome()), (expected.clone(), "per-function".into()));
    }
}

#[test]
fn every_other_record_is_the_real_compilers_wherever_it_is_asked_for() {
    let project = Project::new();
    project.rebuilt("-O2 -c a.c -o a.o");
    for (option, file, reason) in [("-fembed-bitcode=marker", "a.o", "option"), ("-MJa.json", "a.json", "side-file")] {
        project.write("x.cfg", option);
        assert_eq!(project.like_clang("--config=./x.cfg -O2 -c a.c -o a.o", &[file]), reason, "{option}");
        project.shell("rm -r instance/state/answers");
    }
    assert_eq!(project.like_clang("-g -gno-record-command-line -O2 -c a.c", &["a.o"]), "option");

    for variables in [
        "CCC_OVERRIDE_OPTIONS='# +-MJreport'",
        "CCC_OVERRIDE_OPTIONS='# +-fproc-stat-report=report'",
        "CC_PRINT_OPTIONS=1 CC_PRINT_OPTIONS_FILE=report",
        "CC_PRINT_PROC_STAT=1 CC_PRINT_PROC_STAT_FILE=report",
    ] {
        project.shell(&format!("rm -f report; {variables} optd-cc clang-22 -O2 -c a.c -o a.o"));
        assert_eq!((project.outcome().as_str(), project.text("report").contains("a.o")), ("side-file", true));
    }
    project.rebuilt("-O2 -c a.c -o a.o");
}
