//! What LLVM looks up in a module by name, size, linkage or use, and would not find in a job's part of it.

use optd_harness::Sandbox;

use crate::support::*;

const PRINTF: &str = "int printf(const char *, ...);";

#[test]
fn no_pass_calls_a_library_function_whose_name_the_program_has_taken() {
    let sandbox = sandbox();
    let differ = "int memcmp(const void *, const void *, unsigned long);\n\
                  char *volatile a = \"abc\", *volatile b = \"abd\"; volatile int n = 3;\n\
                  int main(void) { printf(\"%d\", memcmp(a, b, n) != 0); }";
    let greet = "int main(void) { printf(\"1\\n\"); }";
    let measure = "char *volatile text = \"x\";\n\
                   int main(void) { char *s = text; long n = 0; while (s[n]) n++; printf(\"%ld\", n); }";
    let cases = [
        ("double bcmp(double x) { return 0; }", differ),
        ("__attribute__((used)) static int bcmp(void) { return 0; }", differ),
        ("int none(void) { return 0; } int bcmp(void) __attribute__((alias(\"none\")));", differ),
        (
            "__attribute__((ms_abi)) int own(const char *s) __asm__(\"puts\"); int own(const char *s) { return 0; }",
            greet,
        ),
        ("__attribute__((used)) static int puts(const char *s) { return 0; }", greet),
        ("int own __asm__(\"puts\") = 4;", greet),
        ("int strlen(void) { return 9; }", measure),
    ];
    for (own, main) in cases {
        build_c(&sandbox, &format!("{PRINTF}\n{own}\n{main}"));
        assert_eq!(output_of(&sandbox, "unit.o").trim(), "1", "{own}");
        sandbox.build("unit.bc", "unit.s", &["--strict", "--emit=asm"]);
        assert_eq!(output_of(&sandbox, "unit.s").trim(), "1", "{own}");
    }
    build_c(&sandbox, &format!("{PRINTF}\n{differ}"));
    assert_contains(&sandbox.shell("llvm-nm-22 unit.o"), &["U bcmp"]);
}

#[test]
fn a_static_that_a_pass_would_call_by_name_is_called() {
    let sandbox = sandbox();
    sandbox.write(
        "unit.c",
        "int printf(const char *, ...); static int depth;\n\
         #define HOOK __attribute__((used, no_instrument_function)) static void\n\
         HOOK __cyg_profile_func_enter(void *f, void *from) { depth++; }\n\
         HOOK __cyg_profile_func_exit(void *f, void *from) {}\n\
         int main(void) { printf(\"%d\", depth); }",
    );
    emit_ir(&sandbox, "unit.c", &["-finstrument-functions"], "unit.bc");
    for (output, emit) in [("unit.o", "--emit=obj"), ("unit.s", "--emit=asm")] {
        assert_eq!(sandbox.build("unit.bc", output, &[emit]).fallback.as_deref(), Some("name-clash"));
        assert_eq!(output_of(&sandbox, output), "1");
    }
}

#[test]
fn fortified_code_knows_the_size_of_each_variable_that_has_one() {
    let sandbox = sandbox();
    sandbox.write(
        "unit.c",
        "int printf(const char *, ...);\n\
         static inline __attribute__((always_inline)) \
         long room(const void *p) { return __builtin_object_size(p, 0); }\n\
         __attribute__((section(\"own\"))) char placed[11];\n\
         __attribute__((section(\"texts\"))) const char fixed[12] = \"abc\";\n\
         const char huge[400000] = {[0 ... 399999] = 1};\n\
         char real[14]; extern char named[2] __attribute__((alias(\"real\")));\n\
         __attribute__((weak)) char replaceable[15];\n\
         #pragma clang section bss = \"zeros\"\n\
         char by_pragma[16];\n\
         int main(void) {\n\
           printf(\"%ld %ld %ld %ld %ld %ld \", room(placed), room(fixed), room(huge), room(named),\n\
                  room(replaceable), room(by_pragma));\n\
           printf(\"%d %d\", fixed[1], huge[7]);\n\
         }",
    );
    emit_ir(&sandbox, "unit.c", &["-fPIC"], "unit.bc");
    sandbox.build("unit.bc", "unit.o", &["--strict"]);
    assert_eq!(output_of(&sandbox, "unit.o"), "11 12 400000 14 -1 16 98 1");
}

const STATICS: &str = "#define STATIC __attribute__((noinline)) static int\n\
    STATIC called(int n) { return n * n + 3; }\n\
    STATIC stored(int n) { return n * n + 4; }\n\
    STATIC passed_to_an_inlined_function(int n) { return n * n + 5; }\n\
    __attribute__((used)) STATIC used(int n) { return n * n + 6; }\n\
    STATIC with_labels(int n) \
      { static void *to[] = {&&a, &&b}; goto *to[n & 1]; a: return n * 7; b: return called(n); }\n\
    static inline int apply(int (*f)(int), int n) { return f(n); }\n\
    int (*table[])(int) = {stored};\n\
    int entry(int n) { return called(n) + stored(n) + used(n) + with_labels(n) + \
      apply(passed_to_an_inlined_function, n) + apply(stored, 2); }\n";

/// The functions that begin with a landing pad, sorted.
fn with_landing_pad(sandbox: &Sandbox, object: &str) -> Vec<String> {
    let listing = sandbox.shell(&format!("llvm-objdump-22 -d --no-show-raw-insn {object}"));
    let lines: Vec<&str> = listing.lines().collect();
    let name = |pair: &[&str]| Some(pair[0].strip_suffix(">:")?.split_once('<')?.1.to_owned());
    let padded = lines.windows(2).filter(|pair| pair[1].contains("endbr64") || pair[1].contains("bti\tc"));
    let mut names: Vec<String> = padded.filter_map(name).collect();
    names.sort();
    names
}

#[test]
fn a_static_that_is_only_called_has_no_landing_pad() {
    let sandbox = sandbox();
    sandbox.write("unit.c", STATICS);
    for flags in
        [["--target=x86_64-linux-gnu", "-fcf-protection"], ["--target=aarch64-linux-gnu", "-mbranch-protection=bti"]]
    {
        emit_ir(&sandbox, "unit.c", &flags, "unit.bc");
        sandbox.shell(&format!("clang-22 -O2 {} -c unit.bc -o clang.o", flags[0]));
        assert_eq!(with_landing_pad(&sandbox, "clang.o"), ["entry", "stored", "used"]);
        for options in [&["--strict"][..], &["--strict", "--function-sections"]] {
            sandbox.build("unit.bc", "unit.o", options);
            assert_eq!(with_landing_pad(&sandbox, "unit.o"), ["entry", "stored", "used"], "{flags:?}");
        }
        sandbox.build("unit.bc", "unit.o", &["--strict", "--passes=sroa"]);
        assert_eq!(with_landing_pad(&sandbox, "unit.o"), ["entry", "passed_to_an_inlined_function", "stored", "used"]);
    }
}

#[test]
fn taking_a_statics_address_elsewhere_gives_it_a_landing_pad() {
    let sandbox = sandbox();
    let build = |source: &str| {
        sandbox.write("unit.c", source);
        emit_ir(&sandbox, "unit.c", &["-fcf-protection"], "unit.bc");
        sandbox.build("unit.bc", "unit.o", &["--strict"])
    };
    build(STATICS);
    assert_eq!(build(&format!("{STATICS} int (*later)(int) = called;")).rebuilt, ["called"]);
    assert_eq!(with_landing_pad(&sandbox, "unit.o"), ["called", "entry", "stored", "used"]);
    let explained = sandbox.json(&["explain", "unit.bc", "called"]);
    assert_eq!(explained["rebuilds"][0]["chain"][0]["cause"], "view-changed");
}

#[test]
fn a_weak_declaration_stays_weak_where_the_code_generator_calls_it() {
    let sandbox = sandbox();
    build_c(
        &sandbox,
        "__attribute__((weak)) void *memcpy(void *, const void *, unsigned long);\n\
         void copy(char *to, char *from, unsigned long n) { __builtin_memcpy(to, from, n); }\n\
         void *address(void) { return memcpy; }",
    );
    assert_contains(&sandbox.shell("llvm-nm-22 unit.o"), &["w memcpy"]);
}

#[test]
fn an_exported_thread_local_variable_is_emulated_once() {
    let sandbox = sandbox();
    sandbox.write("unit.c", "__thread int n = 3; int up(void) { return n++; } int down(void) { return n--; }");
    emit_ir(&sandbox, "unit.c", &["--target=aarch64-linux-android21"], "unit.bc");
    sandbox.build("unit.bc", "unit.o", &[]);
    assert_eq!(sandbox.shell("llvm-nm-22 unit.o").matches("D __emutls_v.n\n").count(), 1);
}

#[test]
fn a_warning_names_a_static_whatever_it_is_called() {
    let sandbox = sandbox();
    for name in ["plain", "__optd.0_", "__op__optd.td.0_", "__optd.x"] {
        sandbox.write(
            "unit.ll",
            format!(
                "declare void @keep(ptr)\n@root = global ptr @{name}\n\
                 define internal void @{name}() \"warn-stack-size\"=\"16\" {{\n  \
                 %frame = alloca [99 x i64]\n  call void @keep(ptr %frame)\n  ret void\n}}\n"
            ),
        );
        let built = sandbox.build("unit.ll", "unit.o", &["--strict"]);
        assert_contains(&built.warnings.concat(), &[&format!("in function '{name}'")]);
        assert_contains(&sandbox.shell("llvm-nm-22 unit.o"), &[&format!("t {name}\n")]);
    }
}
