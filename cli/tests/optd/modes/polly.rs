//! `--polly` and `analyze --scops`.

use optd_harness::{effort, seeds};

use super::*;

fn contexts_by_optd(sandbox: &Sandbox, input: &str) -> Vec<String> {
    let report = sandbox.optd(&["analyze", input, "--scops"]);
    report.lines().filter_map(|line| Some(line.split_once("context: ")?.1.to_owned())).collect()
}

fn contexts_by_polly(sandbox: &Sandbox, input: &str, before: &str) -> Vec<String> {
    let printed = sandbox.shell(&format!(
        "opt-22 -passes='{before}polly-custom<scops>' -polly-print-scops -polly-process-unprofitable -disable-output '{input}'"
    ));
    let is_title = |line: &str| ["Context:", "Assumed Context:", "Invalid Context:"].contains(&line.trim());
    let pairs = printed.lines().zip(printed.lines().skip(1));
    pairs.filter(|(title, _)| is_title(title)).map(|(_, set)| set.trim().to_owned()).collect()
}

#[test]
fn the_contexts_of_pollys_own_tests_are_pollys() {
    let Some(folder) = outside_data("llvm-tests") else { return };
    let sandbox = sandbox();
    each(&files(&folder.join("polly-assumptions"), &["ll"]), |file| {
        let expected = contexts_by_polly(&sandbox, file.to_str().unwrap(), "");
        assert_eq!(expected.len(), 3);
        assert_eq!(contexts_by_optd(&sandbox, file.to_str().unwrap()), expected);
    });
}

#[test]
fn the_contexts_of_kernels_are_pollys() {
    let sandbox = sandbox();
    compile(&sandbox, "unit.c", kernels::loop_nests(5, None).split("void (*kernels").next().unwrap(), &[]);
    let expected = contexts_by_polly(&sandbox, "unit.bc", "lower-expect,simplifycfg,sroa,early-cse,");
    assert!(expected.len() == 15 && expected[0].contains("p_0 <= 80"), "{expected:?}");
    assert_eq!(contexts_by_optd(&sandbox, "unit.bc"), expected);
}

#[test]
fn each_assumption_is_used_or_ignored_for_a_reason() {
    let sandbox = sandbox();
    let source = "void opaque(void); static int table[4]; int *escapes = table;
        void f(int n, int m, float x, float a[restrict][64], int *order) {
          __builtin_assume(!(n < 8 || n > 100));
          __builtin_assume(x > 1);
          for (int i = 0; i < n; i++) for (int j = 0; j < m; j++) { __builtin_assume(j < 64); a[i][j] += x; }
          opaque();
          __builtin_assume(m > 2);
          for (int i = 0; i < m; i++) a[0][order[i]]++;
        }
        void none(int *p) { __builtin_assume(p != table); while (*p) opaque(); }
        __attribute__((optnone)) void left(int n, int *p) { for (int i = 0; i < n; i++) p[i] = 0; }
        int straight(int x) { return x; }";
    compile(&sandbox, "unit.c", source, &[]);
    sandbox.build("unit.bc", "unit.o", &["--strict"]);
    let report = sandbox.optd(&["analyze", "unit.o", "--scops"]);
    assert_contains(
        &report,
        &[
            "3 functions analyzed just now",
            "loop depth 2",
            "parameter p_0 = %0",
            "context: [p_0, p_1] -> {  : 8 <= p_0 <= 100 and -2147483648 <= p_1 <= 64 }",
            "assumption %0 sge 8 and %0 sle 100 in %5 is used: [p_0] -> {  : 8 <= p_0 <= 100 }",
            "is ignored: not affine",
            "is ignored: not dominating",
            "is in no static control part: Non affine access function",
            "assumption %0 ne @table in %1 is ignored: no static control part",
            "the function is marked optnone",
            "function @straight\n  no loops",
        ],
    );
    let json = sandbox.json(&["analyze", "unit.bc", "--scops", "--function=f"]);
    let treatments = &json["functions"][0]["scops"]["parts"][0]["assumptions"];
    assert!(
        json["cached"] == true && treatments[0]["used"].is_string() && treatments[2]["ignored"] == "not-dominating"
    );
}

#[test]
fn optimized_loop_nests_compute_the_same() {
    let sandbox = sandbox();
    compile(&sandbox, "unit.c", &kernels::loop_nests(5, None), &[]);
    let expected = output_of(&sandbox, "unit.bc");
    let [(with, _), (without, _)] =
        [&["--polly"][..], &[]].map(|options| listing::by_optd(&sandbox, "unit.bc", options));
    assert!((0..5).map(|index| format!("k{index}")).all(|name| with[&name].len() > without[&name].len()));
    for options in [
        &[][..],
        &["-O3", "--gvn=new", "--polly-option=vectorizer=stripmine"],
        &["--polly-option=position=early", "--polly-option=tile-sizes=7,5"],
        &["--polly-option=parallel"],
        &["--polly-option=parallel", "--emit=asm"],
        &["--polly-option=parallel", "--passes=sroa,simplifycfg,loop(loop-rotate),polly"],
    ] {
        let output = if options.contains(&"--emit=asm") { "unit.s" } else { "unit.o" };
        sandbox.build("unit.bc", output, &[options, &["--polly", "--strict"]].concat());
        assert_eq!(output_of(&sandbox, &format!("{output} -lgomp")), expected, "{options:?}");
        let calls_openmp = sandbox.shell("llvm-nm-22 program").contains("GOMP_parallel");
        assert_eq!(calls_openmp, options.contains(&"--polly-option=parallel"), "{options:?}");
    }
}

/// Polly takes about ten seconds to rewrite this nest by its pattern, so only the long run lets it.
#[test]
fn a_matrix_product_computes_the_same() {
    let sandbox = sandbox();
    let source = kernels::loop_nests(1, None).replace("c[j][k] + c[i][k] * b[j][k] * 3", "c[k][j]");
    assert!(source.contains("b[i][k] * c[k][j];"));
    compile(&sandbox, "unit.c", &source, &[]);
    let patterns = format!("--polly-option=matmul-opt={}", effort(0, 1));
    sandbox.build("unit.bc", "unit.o", &["--polly", &patterns, "--strict"]);
    assert_eq!(output_of(&sandbox, "unit.o"), output_of(&sandbox, "unit.bc"));
}

#[test]
fn editing_an_assumption_rebuilds_the_function_and_its_dependents() {
    let sandbox = sandbox();
    let source = |limit: u32| {
        format!(
            "#define NEST(body) for (int i = 0; i < n; i++) for (int j = 0; j < n; j++) body\n\
             typedef float (*restrict Matrix)[512];\n\
             void edited(int n, Matrix a) {{ __builtin_assume(n <= {limit}); NEST(a[j][i] += 1;) }}\n\
             void caller(int n, Matrix a) {{ edited(n - 1, a); }}\n\
             void apart(int n, Matrix a) {{ __builtin_assume(n <= 99); NEST(a[j][i] *= 2;) }}\n"
        )
    };
    let [(_, before), (built, after)] = [500, 20].map(|limit| {
        compile(&sandbox, "unit.c", &source(limit), &[]);
        (sandbox.build("unit.bc", "unit.o", &["--polly", "--strict"]), sandbox.read("unit.o"))
    });
    assert_eq!(built.rebuilt, ["caller", "edited"]);
    assert!(before != after);
    assert_as_if_cold(&sandbox, "unit.o", &["--polly"]);
}

#[test]
fn pollys_options_are_in_the_keys_and_reach_no_other_job() {
    let sandbox = sandbox();
    sandbox.write("instance/config.toml", "jobs = 1");
    compile(&sandbox, "unit.c", kernels::loop_nests(1, None).split("void (*kernels").next().unwrap(), &[]);
    let mut outputs = Vec::new();
    // A refused job has set an option before it meets the wrong one.
    let wrong = [
        "build",
        "unit.bc",
        "-o",
        "unit.o",
        "--polly",
        "--polly-option=tiling=false",
        "--polly-option=vectorizer=fast",
    ];
    for options in [
        &["--polly", "--polly-option=-polly-tile-sizes=8,4", "--polly-option=vectorizer=stripmine"][..],
        &["--polly", "--polly-option=tile-sizes=16"],
        &["--polly"],
        &[],
    ] {
        assert_fails(sandbox.try_optd(&wrong), 2, &["-polly-vectorizer=fast"]);
        assert_eq!(sandbox.build("unit.bc", "unit.o", options).rebuilt, ["k0"]);
        assert_as_if_cold(&sandbox, "unit.o", options);
        assert!(!outputs.contains(&sandbox.read("unit.o")), "{options:?} changed nothing");
        outputs.push(sandbox.read("unit.o"));
        sandbox.optd(&["analyze", "unit.bc", "--scops"]);
    }
    let watch = |options: &[&str]| sandbox.try_optd(&[&["watch", ".", "-o", "out"], options].concat());
    assert_fails(watch(&["--polly", "--polly-option=export"]), 2, &["-polly-export"]);
    assert_fails(watch(&["--polly-option=tiling=false"]), 2, &["--polly|"]);
    assert_fails(watch(&["--polly", "--polly-option=tiling=some"]), 2, &["-polly-tiling"]);
}

#[test]
fn random_programs_compute_what_clangs_do() {
    let sandbox = sandbox();
    check_random_programs(&sandbox, &seeds(2, 40), |seed| {
        let options = ["--polly", "--polly-option=process-unprofitable", "--strict"];
        sandbox.build(&format!("{seed}.bc"), &format!("{seed}.o"), &options);
        sandbox.optd(&["analyze", &format!("{seed}.bc"), "--scops"]);
    });
}
