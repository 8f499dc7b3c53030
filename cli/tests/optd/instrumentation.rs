//! IR that a front end has marked for instrumentation gets it, or is refused.

use optd_harness::Sandbox;

use crate::support::*;

const OVERFLOW: &str = "void *malloc(unsigned long); volatile int at = 4;\n\
                        int main(void) { volatile char *p = malloc(4); p[at] = 1; }";

fn mark(sandbox: &Sandbox, source: &str, flags: &[&str]) {
    sandbox.write("unit.c", source);
    emit_ir(sandbox, "unit.c", flags, "unit.bc");
}

fn instrument(sandbox: &Sandbox) {
    assert_eq!(sandbox.build("unit.bc", "unit.o", &[]).fallback.as_deref(), Some("instrumentation"));
}

#[test]
fn addresssanitizer_finds_an_overflow() {
    let sandbox = sandbox();
    mark(&sandbox, OVERFLOW, &["-fsanitize=address"]);
    assert_fails(sandbox.try_optd(&["build", "unit.bc", "-o", "unit.o", "--strict"]), 1, &["AddressSanitizer"]);
    instrument(&sandbox);
    let report = sandbox.shell("clang-22 -fsanitize=address unit.o -o program; ! ./program 2>&1");
    assert_contains(&report, &["heap-buffer-overflow"]);
}

/// Their runtimes do not start under every kernel, so this looks at what the code calls.
#[test]
fn the_other_sanitizers_add_the_calls_that_clang_adds() {
    let sandbox = sandbox();
    let source = "int shared; void use(double);\n\
                  void update(int *p, double *d) [[clang::nonblocking]] \
                  { int n; if (*p) n = shared++; use(*p ? n : *d); }";
    let calls = [
        ("thread", "__tsan_write4"),
        ("memory", "__msan_warning"),
        ("hwaddress", "__hwasan_init"),
        ("type", "__tysan_"),
        ("numerical", "__nsan_"),
        ("realtime", "__rtsan_realtime_enter"),
    ];
    for (sanitizer, call) in calls {
        let flag = &*format!("-fsanitize={sanitizer}");
        mark(&sandbox, source, &[flag]);
        instrument(&sandbox);
        sandbox.shell(&format!("clang-22 -O2 -w {flag} -c unit.c -o clang.o"));
        let [ours, theirs] = ["unit.o", "clang.o"].map(|object| sandbox.shell(&format!("llvm-nm-22 -u {object}")));
        assert_contains(&ours, &[call]);
        assert_eq!(ours, theirs);
    }
}

#[test]
fn profile_counters_count_and_coverage_is_mapped() {
    let sandbox = sandbox();
    let source = "static int twice(int n) {\n  return n * 2;\n}\n\
                  int main(void) { int n = 0; for (int i = 0; i < 7; i++) n += twice(i); return n - 42; }";
    mark(&sandbox, source, &["-fprofile-instr-generate", "-fcoverage-mapping"]);
    instrument(&sandbox);
    let report = sandbox.shell(
        "clang-22 -fprofile-instr-generate unit.o -o program; LLVM_PROFILE_FILE=raw ./program\n\
         llvm-profdata-22 merge raw -o merged; llvm-cov-22 show program -instr-profile=merged",
    );
    assert_contains(&report, &["7|  return n * 2;"]);
}

#[test]
fn what_optd_cannot_add_is_an_error_unless_the_output_is_ir() {
    let sandbox = sandbox();
    let source = "int call(int (*f)(int *), int *p) { return f(p) + *p; }";
    let cases: [(&[&str], &str); 3] = [
        (&["--coverage"], "gcov"),
        (&["-fsanitize=fuzzer-no-link"], "fuzzer"),
        (&["-fsanitize=cfi-icall", "-flto", "-fno-sanitize-ignorelist"], "control-flow integrity"),
    ];
    for (flags, name) in cases {
        mark(&sandbox, source, flags);
        assert_fails(sandbox.try_optd(&["build", "unit.bc", "-o", "unit.o"]), 1, &[name, "compile it with clang"]);
        assert!(!sandbox.path("unit.o").exists());
        assert_contains(&sandbox.build("unit.bc", "out.bc", &["--emit=bc"]).warnings.concat(), &[name]);
    }
}

#[test]
fn a_given_pipeline_is_all_that_runs() {
    let sandbox = sandbox();
    mark(&sandbox, OVERFLOW, &["-fsanitize=address"]);
    assert_contains(&sandbox.build("unit.bc", "unit.o", &["--passes=sroa"]).warnings.concat(), &["AddressSanitizer"]);
    assert_eq!(sandbox.build("unit.bc", "unit.o", &["--passes=asan"]).warnings, [""; 0]);
    assert_contains(&sandbox.shell("llvm-nm-22 unit.o"), &["__asan_report_store1"]);
}

#[test]
fn nothing_is_instrumented_twice() {
    let sandbox = sandbox();
    sandbox.write("unit.c", OVERFLOW);
    for flag in ["-fsanitize=address", "-fsanitize=thread", "-fprofile-instr-generate", "--coverage"] {
        sandbox.shell(&format!("clang-22 -O2 {flag} -emit-llvm -c unit.c -o unit.bc"));
        let built = sandbox.build("unit.bc", "unit.o", &[]);
        assert!(built.fallback.as_deref() != Some("instrumentation") && built.warnings.is_empty(), "{flag}: {built:?}");
    }
}
