//! Real programs build with no fallback, and compute what clang's builds compute.

use optd_harness::Sandbox;
use optd_harness::programs::Program;

use crate::support::*;

fn check(sandbox: &Sandbox, program: &Program, modes: &[&str]) {
    let units = program.emit_bitcode(sandbox);
    let objects = |suffix: &str| units.iter().map(|unit| format!("{unit}.{suffix}.o")).collect::<Vec<_>>();
    for unit in &units {
        sandbox.shell(&format!("clang-22 -O2 -c {unit}.bc -o {unit}.clang.o"));
    }
    let expected = program.results(sandbox, &objects("clang"));
    assert!(expected.lines().count() > 4);
    for mode in modes {
        for unit in &units {
            let object = format!("{unit}.{mode}.o");
            sandbox.build(&format!("{unit}.bc"), &object, &["--strict", "--solver", mode]);
            assert_eq!(strong_symbols(sandbox, &object), strong_symbols(sandbox, &format!("{unit}.clang.o")));
        }
        assert_eq!(program.results(sandbox, &objects(mode)), expected, "with --solver {mode}");
    }
}

#[test]
fn sqlite() {
    let modes = ["on", "check"];
    check(&sandbox(), &Program::sqlite(), &modes[..optd_harness::effort(1, 2) as usize]);
}

#[test]
fn lua() {
    let sandbox = sandbox();
    check(&sandbox, &Program::lua(&sandbox), &["on", "check"]);
    assert!(sandbox.shell("llvm-dis-22 onelua.bc -o -").contains("indirectbr"));
}

#[test]
fn leveldb() {
    check(&sandbox(), &Program::leveldb(), &["on"]);
}
