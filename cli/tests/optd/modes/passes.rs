//! `--passes`.

use super::*;

const LOOPS: &str = "sroa,instcombine<no-verify-fixpoint>,simplifycfg,loop-mssa(loop-rotate,licm),loop(indvars),gvn";

#[test]
fn a_function_pipeline_gives_what_opt_gives_and_is_cached_per_function() {
    let sandbox = sandbox();
    let [_, built] = [None, Some(3)].map(|edited| {
        compile(&sandbox, "unit.c", &kernels::loop_nests(5, edited), &[]);
        let (ours, fallback) = listing::by_optd(&sandbox, "unit.bc", &["--passes", LOOPS]);
        assert_eq!(fallback, None);
        listing::assert_same(&ours, &listing::by_opt(&sandbox, "unit.bc", LOOPS));
        sandbox.build("unit.bc", "unit.o", &["--passes", LOOPS, "--strict"])
    });
    assert_eq!(built.rebuilt, ["k3"]);
    assert_eq!(output_of(&sandbox, "unit.o"), sandbox.shell("clang-22 unit.c -o plain && ./plain"));
    assert_as_if_cold(&sandbox, "unit.o", &["--passes", LOOPS]);
    assert_eq!(sandbox.build("unit.bc", "unit.o", &["--passes", "sroa"]).rebuilt.len(), 6);
    assert_eq!(sandbox.build("unit.bc", "unit.o", &["--passes", "loop(indvars)"]).fallback, None);
}

/// InstCombine concludes more from a definition than from the declaration that a job shows.
const SHOWN_LESS: [&str; 4] = [
    // A variable that states no alignment will get its preferred one.
    "globals-memset.ll",
    "newgvn-rle.ll",
    // A call with the wrong calling convention is unreachable.
    "inline-inline_stats.ll",
    "inline-nested-inline.ll",
];

#[test]
fn llvms_own_tests_come_out_as_from_opt() {
    let Some(folder) = outside_data("llvm-tests") else { return };
    let sandbox = sandbox();
    let sample: Vec<_> = files(&folder, &["ll"]).into_iter().step_by(optd_harness::effort(16, 1) as usize).collect();
    each(&sample, |file| {
        let name = file.strip_prefix(&folder).unwrap().to_string_lossy().replace('/', "-");
        sandbox.write(&name, std::fs::read(file).unwrap());
        let expected = listing::by_opt(&sandbox, &name, LOOPS);
        if !expected.is_empty() && !SHOWN_LESS.contains(&&*name) {
            listing::assert_same(&listing::by_optd(&sandbox, &name, &["--passes", LOOPS]).0, &expected);
        }
    });
    println!("{} files were sampled", sample.len());
}

#[test]
fn nothing_runs_but_the_passes_and_a_constant_is_in_its_readers_keys() {
    let sandbox = sandbox();
    let module = |limit: u32| {
        format!(
            "target datalayout = \"E-p:32:32\"\n@limit = constant i16 {limit}\n@quiet = internal global i32 5\n\
             @other = internal alias i32 (), ptr @unused\ndeclare i32 @strlen(ptr)\n\
             define internal i32 @unused() {{\n  %v = load i32, ptr @quiet\n  ret i32 %v\n}}\n\
             define available_externally i32 @borrowed(ptr %s) {{\n  %a = call i32 @other()\n  %b = call i32 @strlen(ptr %s)\n  ret i32 %a\n}}\n\
             define i8 @low() {{\n  %v = load i8, ptr getelementptr (i8, ptr @limit, i32 1)\n  ret i8 %v\n}}\n"
        )
    };
    for (limit, rebuilt) in [(7, &["borrowed", "low", "unused"][..]), (9, &["low"])] {
        sandbox.write("unit.ll", module(limit));
        assert_eq!(sandbox.build("unit.ll", "out.bc", &["--passes=early-cse", "--emit=bc"]).rebuilt, rebuilt);
        let ours = listing::functions(&sandbox, "out.bc");
        listing::assert_same(&ours, &listing::by_opt(&sandbox, "unit.ll", "early-cse"));
        assert_contains(&ours["low"], &[&format!("ret i8 {limit}")]);
    }
}

#[test]
fn the_ways_to_split_wrongly_hold_under_a_given_pipeline() {
    let sandbox = sandbox();
    let mut compared = 0;
    for case in files(&fixture("programs"), &["c", "cpp"]) {
        let source = std::fs::read_to_string(&case).unwrap();
        if !directive(&source, "parts").is_empty() {
            continue;
        }
        emit_ir(&sandbox, &case, &directive(&source, "flags"), "unit.bc");
        // Some cannot be linked unless a module pass has run.
        let plain = format!(
            "opt-22 -passes='{LOOPS}' unit.bc | llc-22 -relocation-model=pic -filetype=obj -o plain.o && clang++-22 plain.o"
        );
        if sandbox.command("bash").args(["-c", &plain]).output().unwrap().status.success() {
            let built = sandbox.build("unit.bc", "unit.o", &["--passes", LOOPS]);
            assert_eq!(built.fallback_detail, None, "{case:?}");
            assert_eq!(built.unsplit_reasons(), directive(&source, "unsplit"), "{case:?}");
            assert_eq!(strong_symbols(&sandbox, "unit.o"), strong_symbols(&sandbox, "plain.o"), "{case:?}");
            assert_eq!(output_of(&sandbox, "unit.o"), output_of(&sandbox, "unit.bc"), "{case:?}");
            compared += 1;
        }
    }
    assert!(compared > 10, "{compared}");
}

#[test]
fn any_other_pipeline_runs_whole() {
    let sandbox = sandbox();
    let source = "static int twice(int x) { return x * 2; } int f(int x) { return twice(x) + 1; }";
    compile(&sandbox, "unit.c", source, &[]);
    for (passes, culprit) in [("function(sroa),globalopt", "globalopt"), ("inline", "cgscc"), ("default<O2>", "pass")] {
        let (ours, fallback) = listing::by_optd(&sandbox, "unit.bc", &["--passes", passes]);
        assert_contains(&fallback.unwrap(), &[culprit]);
        listing::assert_same(&ours, &listing::by_opt(&sandbox, "unit.bc", passes));
        let again = sandbox.build("unit.bc", "again.bc", &["--passes", passes, "--emit=bc"]);
        assert_eq!((again.fallback.as_deref(), again.rebuilt.len()), (Some("module-pass"), 0));
    }
    let strict = sandbox.try_optd(&["build", "unit.bc", "-o", "unit.o", "--passes=ipsccp", "--strict"]);
    assert_fails(strict, 1, &["module-pass", "ipsccp"]);
}

#[test]
fn a_wrong_pipeline_is_wrong_usage() {
    let sandbox = sandbox();
    sandbox.write("ir/unit.ll", printing(1));
    for (passes, message) in [
        ("sroa,nonsense", "unknown function pass 'nonsense'"),
        ("function(sroa", "invalid pipeline 'function(sroa'"),
        ("gvn<sideways>", "invalid GVN pass parameter 'sideways'"),
        ("loop(globalopt)", "unknown loop pass 'globalopt'"),
        ("sroa,print<loops>", "print<loops> prints"),
        ("polly-custom<export-jscop>", "uses files"),
        ("", "--passes"),
    ] {
        for command in
            [&["build", "ir/unit.ll", "-o", "unit.o"][..], &["watch", "ir", "-o", "out"], &["analyze", "ir/unit.ll"]]
        {
            assert_fails(sandbox.try_optd(&[command, &["--passes", passes]].concat()), 2, &[message]);
        }
    }
    assert!(!sandbox.path("unit.o").exists() && sandbox.json(&["status"])["watches"] == serde_json::json!([]));
    // A pass of one target is right for a watch, whose files may be for any.
    sandbox.optd(&["watch", "ir", "-o", "out", "--passes=amdgpu-simplifylib"]);
    assert_fails(sandbox.try_optd(&["wait"]), 1, &["unit.ll", "unknown pass name 'amdgpu-simplifylib'"]);
}

#[test]
fn a_bare_structurizecfg_does_not_meet_a_switch_in_silence() {
    let sandbox = sandbox();
    let source =
        "void g(int); static void f(int x) { switch (x) { case 1: g(5); break; case 2: g(9); } g(0); } void *p = f;";
    compile(&sandbox, "unit.c", source, &[]);
    let warnings = |passes| sandbox.build("unit.bc", "unit.ll", &["--passes", passes, "--emit=ll"]).warnings;
    assert_contains(&warnings("structurizecfg").concat(), &["switch in @f", "lower-switch"]);
    assert_eq!(warnings("lower-switch,structurizecfg"), [""; 0]);
}
