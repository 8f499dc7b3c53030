//! Each file in `tests/inlining` has symbols that are `gone:` from clang's object, because their calls are inlined or evaluated
//! or their uses deleted, and perhaps some that are `kept:`. The same must hold for optd's.

use crate::support::*;

#[test]
fn what_clang_optimizes_away_is_gone() {
    each(&files(&fixture("inlining"), &["c", "cpp"]), |case| {
        let (sandbox, source) = (sandbox(), std::fs::read_to_string(case).unwrap());
        emit_ir(&sandbox, case, &[], "unit.bc");
        sandbox.build("unit.bc", "optd.o", &["--strict"]);
        sandbox.shell("clang-22 -O2 -c unit.bc -o clang.o");
        for object in ["clang.o", "optd.o"] {
            let symbols = sandbox.shell(&format!("llvm-nm-22 --demangle {object}"));
            let has = |name| symbols.split(|it: char| !it.is_alphanumeric() && it != '_').any(|word| word == name);
            assert!(!directive(&source, "gone").into_iter().any(has), "{object}:\n{symbols}");
            assert!(directive(&source, "kept").into_iter().all(has), "{object}:\n{symbols}");
        }
        assert_eq!(output_of(&sandbox, "optd.o"), output_of(&sandbox, "clang.o"));
    });
}

#[test]
fn a_switch_that_picks_a_string_needs_no_relocation_at_run_time() {
    let sandbox = sandbox();
    let arms: String = (0..6).map(|arm| format!("case {arm}: return \"word {arm}\" + {};", arm % 2)).collect();
    sandbox.write(
        "unit.c",
        format!(
            "int puts(const char *);
             __attribute__((noinline)) const char *name(int n) {{ switch (n) {{ {arms} }} return \"none\"; }}
             int main(int count, char **words) {{ while (count < 8) puts(name(count++ - 1)); }}"
        ),
    );
    emit_ir(&sandbox, "unit.c", &[], "unit.bc");
    sandbox.build("unit.bc", "optd.o", &["--strict"]);
    sandbox.shell("clang-22 -O2 -c unit.bc -o clang.o");
    for object in ["clang.o", "optd.o"] {
        assert!(!sandbox.shell(&format!("llvm-readelf-22 -r {object}")).contains("R_X86_64_64"), "{object}");
        assert_eq!(output_of(&sandbox, object), "word 0\nord 1\nword 2\nord 3\nword 4\nord 5\nnone\n");
    }
}

#[test]
fn restrict_holds_in_what_a_template_has_pasted() {
    let sandbox = sandbox();
    sandbox.write(
        "unit.c",
        "#define TEMPLATE static inline __attribute__((always_inline))
         TEMPLATE int peek(const int *place) { return *place; }
         TEMPLATE int twice(const int *restrict from, int *to) { int n = peek(from); *to = 1; return n + peek(from); }
         int both(const int *from, int *to) { return twice(from, to); }",
    );
    emit_ir(&sandbox, "unit.c", &[], "unit.bc");
    sandbox.build("unit.bc", "unit.ll", &["--strict", "--emit=ll"]);
    assert_eq!(sandbox.shell("grep -c ' = load ' unit.ll"), "1\n");
}

#[test]
fn a_fortified_call_in_a_large_callee_learns_its_size() {
    let sandbox = sandbox();
    let arms: String =
        (1..40).map(|arm| format!("case {arm}: port[{arm}] = port[length & {arm}] * {arm}; break;\n")).collect();
    sandbox.write(
        "unit.c",
        format!(
            "#include <stdlib.h>\n#include <string.h>\nvolatile unsigned port[64]; char source[64], *volatile kept;\n\
             static void copy(int how, char *to, size_t length) {{ switch (how) {{\n\
             case 0: memcpy(to, source, length); break;\n{arms} }} }}\n\
             void other(int how, char *to, size_t length) {{ copy(how, to, length); }}\n\
             int main(int count, char **words) {{ char *to = malloc(8); copy(0, to, 8 + count); kept = to; }}"
        ),
    );
    emit_ir(&sandbox, "unit.c", &["-D_FORTIFY_SOURCE=2"], "unit.bc");
    sandbox.build("unit.bc", "unit.o", &["--strict"]);
    let printed = sandbox.shell("clang-22 unit.o -o program; ulimit -c 0; ./program 2>&1 || true");
    assert_contains(&printed, &["buffer overflow detected"]);
}
