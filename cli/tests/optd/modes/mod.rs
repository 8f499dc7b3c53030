//! NewGVN, GPUs, Polly, given pipelines and `analyze --changes`.

mod changes;
mod gpu;
mod gvn;
mod listing;
mod passes;
mod polly;

use optd_harness::{Sandbox, UNOPTIMIZED, kernels, run};

use crate::support::*;

/// Writes C or OpenCL source as `file`, and its IR as `unit.bc`.
fn compile(sandbox: &Sandbox, file: &str, source: &str, flags: &[&str]) {
    sandbox.write(file, source);
    run(sandbox.command("clang-22").args(UNOPTIMIZED).args(flags).args([file, "-w", "-o", "unit.bc"]));
}

fn text(sandbox: &Sandbox, file: &str) -> String {
    String::from_utf8(sandbox.read(file)).unwrap()
}

/// Asserts that `output` is what an empty cache makes of `unit.bc`.
#[track_caller]
fn assert_as_if_cold(sandbox: &Sandbox, output: &str, options: &[&str]) {
    let cold = sandbox.fresh();
    cold.write("unit.bc", sandbox.read("unit.bc"));
    cold.build("unit.bc", output, options);
    assert!(cold.read(output) == sandbox.read(output), "warm differs from cold with {options:?}");
}

/// Builds seeded csmith programs, as `SEED.bc` into `SEED.o`, and compares what they print with clang's `-O0`.
fn check_random_programs(sandbox: &Sandbox, seeds: &[u64], build: impl Fn(u64) + Sync) {
    let ran = std::sync::atomic::AtomicUsize::new(0);
    each(seeds, |&seed| {
        // csmith writes a file of its own into its working folder, so no two may share one.
        let shape = "--max-funcs 6 --max-block-depth 4 --max-array-dim 2";
        sandbox.shell(&format!("mkdir {seed}.d && cd {seed}.d && csmith --seed {seed} {shape} -o ../{seed}.c"));
        emit_ir(sandbox, format!("{seed}.c"), &["-I/usr/include/csmith"], &format!("{seed}.bc"));
        let run = |input: &str, seconds: u32| {
            sandbox.shell(&format!("clang-22 {input} -o {seed} && (timeout {seconds} ./{seed} || echo status $?)"))
        };
        let expected = run(&format!("{seed}.bc"), 1);
        // csmith does not promise that a program ends.
        if expected.contains("status 124") {
            return;
        }
        assert!(expected.starts_with("checksum"));
        build(seed);
        assert_eq!(run(&format!("{seed}.o"), 60), expected);
        ran.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    });
    let ran = ran.into_inner();
    println!("{ran} of {} programs ran to their end", seeds.len());
    assert!(ran * 2 > seeds.len());
}

#[test]
fn a_mode_that_the_level_has_no_place_for_is_reported() {
    let sandbox = sandbox();
    sandbox.write("unit.ll", printing(1));
    let warnings = |level| sandbox.build("unit.ll", "unit.o", &["--polly", "--gvn=new", level]).warnings.concat();
    assert_eq!(warnings("-O2"), "");
    assert!(warnings("-Os").starts_with("--polly changes nothing") && warnings("-O1").starts_with("--gvn new changes"));
}

#[test]
fn a_watch_keeps_its_modes_across_a_restart() {
    let sandbox = sandbox();
    compile(&sandbox, "unit.c", &kernels::loop_nests(1, None), &[]);
    let options = ["--gvn=new", "--polly", "--polly-option=default-tile-size=16", "--emit=asm"];
    sandbox.shell("mkdir ir");
    sandbox.optd(&[&["watch", "ir", "--out", "out"], &options[..]].concat());
    sandbox.shell("optd stop && cp unit.bc ir && optd wait && cp out/unit.s .");
    assert_as_if_cold(&sandbox, "unit.s", &options);
}

#[test]
fn debug_info_survives_each_mode_and_moving_lines_rebuilds_nothing() {
    let (host, gpu) = (kernels::loop_nests(3, None), kernels::opencl(2, None));
    let cases = [
        ("unit.c", &host, &[][..], &["--gvn=new", "--polly"][..]),
        ("unit.c", &host, &[], &["--polly", "--polly-option=parallel"]),
        ("unit.c", &host, &[], &["--passes=sroa,loop-mssa(licm),newgvn"]),
        ("unit.cl", &gpu, &kernels::AMDGCN, &["--structurize"]),
    ];
    each(&cases, |&(file, source, target, options)| {
        let sandbox = sandbox();
        let [_, moved] = ["", "\n\n"].map(|blank| {
            compile(&sandbox, file, &format!("{blank}{source}"), &[target, &["-g"]].concat());
            sandbox.build("unit.bc", "unit.o", &[options, &["--strict"]].concat())
        });
        assert!(moved.rebuilt.is_empty() && moved.warnings.is_empty(), "{moved:?}");
        let line = source.lines().position(|line| line.contains("void k1(")).unwrap() + 3;
        let described =
            sandbox.shell("llvm-dwarfdump-22 --verify --quiet unit.o && llvm-dwarfdump-22 --name=k1 unit.o");
        assert_contains(&described, &[&format!("DW_AT_decl_line\t({line})")]);
        if target.is_empty() {
            assert_eq!(output_of(&sandbox, "unit.o -lgomp"), output_of(&sandbox, "unit.bc"));
            assert_contains(&sandbox.optd(&["analyze", "unit.bc", "--scops"]), &["is used", "p_0 <= 80"]);
        }
        assert_contains(&sandbox.optd(&["analyze", "unit.bc", "--changes", "--check"]), &["no changes"]);
    });
}
