use super::*;

fn assert_equals_cold(sandbox: &Sandbox) {
    let cold = sandbox.fresh().with("OPTD_JOBS", "1");
    cold.write("other.bc", sandbox.read("unit.bc"));
    cold.build("other.bc", "ours.o", &[]);
    assert!(cold.read("ours.o") == sandbox.read("ours.o"), "warm differs from cold");
}

#[test]
fn moving_and_renaming_rebuild_nothing() {
    let cases = [("tour.c", "-g"), ("tour.cpp", "-g"), ("tour.c", "-gdwarf-4"), ("tour.cpp", "-gline-tables-only")];
    each(&cases, |&(source, flags)| {
        let sandbox = with_tours();
        assert!(build(&sandbox, source, flags, &[]).rebuilt("main"));
        for (what, change) in HARMLESS_EDITS {
            let before = sandbox.read("ours.o");
            edit(&sandbox, source, change);
            assert_eq!(build(&sandbox, source, flags, &[]).rebuilt, [""; 0], "after {what}");
            assert!(sandbox.read("ours.o") != before || flags.contains("line-tables"), "{what} does not show");
        }
        assert_equals_cold(&sandbox);

        let warm = sandbox.read("ours.o");
        assert_eq!(build(&sandbox, source, flags, &[]).rebuilt, [""; 0]);
        assert!(sandbox.read("ours.o") == warm, "an unchanged input gives another object");
    });
}

#[test]
fn an_edit_rebuilds_only_the_code_that_it_changes() {
    let sandbox = with_tours();
    edit(&sandbox, "tour.c", |source| source.replace("observe(0);", "observe(first * __LINE__);"));
    build(&sandbox, "tour.c", "-g", &[]);
    let check = |file: &str, from: &str, to: &str, rebuilt: &[&str]| {
        edit(&sandbox, file, |source| source.replacen(from, to, 1));
        assert_eq!(build(&sandbox, "tour.c", "-g", &[]).rebuilt, rebuilt, "{from} to {to}");
    };
    check("tour.c", "#include", "\n#include", &["forgetful"]);
    check("tour.c", "enum colour { RED,", "enum colour { BLUE = 9, RED = 0,", &[]);
    check("tour.c", "below * 3", "below * 5", &["recursive"]);
    check("tour.h", "#include", "\n\n#include", &[]);
    check("tour.h", "half * 2", "half * 3", &["leaf", "twice"]);
    assert_contains(&sandbox.shell("llvm-dwarfdump-22 ours.o"), &["BLUE"]);
    assert_equals_cold(&sandbox);
}

#[test]
fn another_folder_shares_every_function() {
    let sandbox = with_tours();
    build(&sandbox, "tour.c", "-g", &[]);
    let mapping = format!("-g -ffile-prefix-map={}=/elsewhere", sandbox.path("").canonicalize().unwrap().display());
    assert_eq!(build(&sandbox, "tour.c", &mapping, &[]).rebuilt, [""; 0]);
    let strings = sandbox.shell("strings ours.o");
    assert!(strings.contains("/elsewhere") && !strings.contains("/optd-"), "{strings}");
}

#[test]
fn rust_panics_and_backtraces_follow_a_shift_that_rebuilds_nothing() {
    each(&["-C debuginfo=0", "-C debuginfo=2"], |&flags| {
        let sandbox = with_tours();
        emit_rust(&sandbox, flags);
        sandbox.build("unit.bc", "ours.o", &["--strict"]);
        edit(&sandbox, "tour.rs", |source| format!("// One.\n// Two.\n{source}"));
        emit_rust(&sandbox, flags);
        assert_eq!(sandbox.build("unit.bc", "ours.o", &["--strict"]).rebuilt, [""; 0]);
        assert_equals_cold(&sandbox);

        sandbox.shell(&format!("cc ours.o {} -o program", optd_harness::programs::rust_libraries()));
        let output = sandbox.shell("RUST_BACKTRACE=1 ./program 2>&1 || true");
        let [(_, weigh), (_, main)] = stops(&sandbox, "tour.rs")[..] else { panic!() };
        assert_contains(&output, &["7\n2\n", &format!("panicked at tour.rs:{weigh}:12")]);
        assert_eq!(output.contains(&format!("./tour.rs:{main}:")), flags.ends_with('2'), "{output}");
    });
}
