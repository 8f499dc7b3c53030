//! A worker outlives its jobs. Nothing that one module leaves in it may show in the next.

use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::support::*;

/// Builds each variant of a C source in turn, forwards and backwards, in one worker, and each in a new one.
fn assert_order_does_not_matter(source: &str, variants: &[&[&str]], level: &str) {
    let build = |sandbox: &optd_harness::Sandbox, flags: &[&str]| {
        sandbox.write("unit.c", source);
        emit_ir(sandbox, "unit.c", &[flags, &[level, "-fdebug-compilation-dir=."]].concat(), "unit.bc");
        sandbox.build("unit.bc", "unit.o", &["--strict", level]);
        sandbox.read("unit.o")
    };
    let one_worker = || sandbox().with("OPTD_JOBS", "1");
    let mut cases: Vec<_> = variants.iter().map(|flags| (flags, build(&one_worker(), flags))).collect();
    assert!(cases[0].1 != cases[1].1, "the first two variants give the same code");
    for _ in 0..2 {
        let used = one_worker();
        for (flags, cold) in &cases {
            assert!(build(&used, flags) == *cold, "{flags:?} at {level} differs from its cold build");
        }
        cases.reverse();
    }
}

#[test]
fn a_stack_alignment_stays_with_its_module() {
    let source = "void use(char *); void f(void) { char bytes[24]; use(bytes); use(bytes); }";
    let target = "--target=x86_64-linux-gnu";
    let variants: [&[&str]; 3] = [&[target], &[target, "-mstack-alignment=64"], &[target, "-mstack-alignment=8"]];
    assert_order_does_not_matter(source, &variants, "-O2");
}

#[test]
fn code_generation_flags_stay_with_their_module() {
    let source = "void use(void *); _Thread_local int slot; static long table[9000];\n\
        float sum(float *x, int n) { float s = 0; while (n--) s += x[n] < s ? -(x[n] - s) : x[n] / 3; return s; }\n\
        long pick(int n, long (*next)(int)) { char bytes[5000]; use(bytes); use(table); return next(slot) + table[n]; }\n\
        int turn(int n) { switch (n) { case 0: use(0); case 1: use(&n); case 2: use(\"a\"); case 3: slot++; } return n; }";
    let any_target = "-fno-stack-protector -fstack-protector-all -ffast-math -fno-pic -fPIC -fno-plt -g -ftls-model=initial-exec \
        -fpatchable-function-entry=3 -fstack-clash-protection -fno-omit-frame-pointer -fno-jump-tables -ffp-model=strict";
    let x86 = "-march=skylake-avx512 -mtune=znver4 -mretpoline -fcf-protection -mno-red-zone -mcmodel=medium \
        -mcmodel=large -mstackrealign -mfunction-return=thunk-extern -mharden-sls=all -mskip-rax-setup";
    let arm = "-mcpu=neoverse-v2 -mbranch-protection=standard -ffixed-x18 -mstrict-align -mcmodel=tiny -moutline";
    let cases = [("--target=x86_64-linux-gnu", x86), ("--target=aarch64-linux-gnu", arm)];
    each(&cases, |&(target, own)| {
        let flags = any_target.split_whitespace().chain(own.split_whitespace());
        let variants: Vec<[&str; 2]> = flags.map(|flag| [target, flag]).collect();
        let variants: Vec<&[&str]> = variants.iter().map(|flags| &flags[..]).collect();
        for level in ["-O0", "-O2"] {
            assert_order_does_not_matter(source, &variants, level);
        }
    });
}

/// LLVM remembers retained symbols by their addresses, which the symbols of later jobs come to have.
#[test]
fn retention_stays_with_its_symbols() {
    let symbols = (0..60).map(|n| format!("KEPT int v{n} = {n}; KEPT const char *f{n}(void) {{ return \"{n}\"; }}\n"));
    let variants: [&[&str]; 2] = [&["-DKEPT=__attribute__((used, retain))"], &["-DKEPT="]];
    assert_order_does_not_matter(&symbols.collect::<String>(), &variants, "-O2");
}

/// They use targets and corners of LLVM that no source of ours does.
#[test]
fn llvms_own_tests_come_out_the_same_in_either_order() {
    let Some(folder) = outside_data("llvm-tests") else { return };
    let outputs = |files: &[PathBuf]| {
        let sandbox = sandbox().with("OPTD_JOBS", "1");
        let build = |file: &PathBuf| {
            let built = sandbox.try_optd(&["build", file.to_str().unwrap(), "-o", "a.o"]).status.success();
            (file.clone(), built.then(|| sandbox.read("a.o")))
        };
        files.iter().map(build).collect::<BTreeMap<_, _>>()
    };
    let mut files = files(&folder, &["ll"]);
    let forwards = outputs(&files);
    files.reverse();
    let backwards = outputs(&files);
    let differing: Vec<_> = files.iter().filter(|&file| forwards[file] != backwards[file]).collect();
    assert!(differing.is_empty(), "{differing:#?}");
    assert!(forwards.values().flatten().count() * 2 > files.len());
}
