//! Inline assembly is split only where it does not depend on that of other functions.

use optd_harness::{Built, Sandbox};

use crate::support::*;

fn build(sandbox: &Sandbox, source: &str) -> Built {
    sandbox.write("unit.c", format!("int printf(const char *, ...);\n{source}"));
    emit_ir(sandbox, "unit.c", &[], "unit.bc");
    sandbox.build("unit.bc", "unit.o", &[])
}

#[track_caller]
fn assert_entangled(built: &Built, is_entangled: bool) {
    let expected = Vec::from_iter(is_entangled.then_some("inline-asm"));
    assert_eq!((built.fallback.as_deref(), built.unsplit_reasons()), (None, expected), "{built:?}");
}

/// A program in which each of `rows` is a function's addition to a section, and which prints that section's bytes.
fn table(rows: &[&str], variables: &str) -> String {
    let function = |(row, number): (&&str, u32)| {
        format!(
            "void add{number}(void) {{ __asm__ volatile(\".pushsection {}; .popsection\" :); }}\n",
            row.replace('\'', "\\\"")
        )
    };
    let functions: String = rows.iter().zip(0..).map(function).collect();
    format!(
        "{variables}\n{functions}extern const char __start_rows[], __stop_rows[];\n\
         int main(void) {{ for (const char *p = __start_rows; p < __stop_rows; p++) printf(\"%d\", *p); }}"
    )
}

#[test]
fn a_table_has_the_rows_that_one_assembler_would_give_it() {
    let narrow = "__attribute__((section(\"rows\"))) char narrow = 8;";
    let mixed = &*format!("{narrow} __attribute__((section(\"rows\"))) int wide = 9;");
    let cases: [(&[&str], &str, &str, bool); 12] = [
        (&["rows,'a'; .byte 1", "rows,'a'; .byte 2"], "", "12", true),
        (&["rows,'aR'; .balign 2; .byte 1", "rows,'aR'; .p2align 1; .byte 2"], "", "102", true),
        (&["rows,'aw'; .byte 1", "rows,'aw'; .byte 2"], narrow, "128", true),
        (&["rows,'a'; .byte 1", "rows; .byte 2"], "", "12", false),
        (&["rows,'a'; .byte 1", "rows,'a'; .byte 2; .balign 4; .byte 3"], "", "12003", false),
        (&["rows,'a'; .byte 1", "rows,'a'; .balign 2; .byte 2; .balign 4; .byte 3"], "", "10203", false),
        (&["rows,'aw'; .byte 1"], mixed, "18009000", false),
        (&["rows,5,'a'; .byte 1", "rows,4,'a'; .byte 2"], "", "21", false),
        (&["rows,'aG',@progbits,g,comdat; .byte 1", "rows,'aG',@progbits,g,comdat; .byte 2"], "", "12", false),
        (&["rows,'aG',@progbits,g%=,comdat; .byte 1", "rows,'aG',@progbits,g%=,comdat; .byte 2"], "", "12", false),
        (&["rows,'a'; .byte 1", "rows,'a'; .byte . - rows"], "", "11", false),
        (&["rows,'a'; /* ! */ .set one, 1; .byte one", "rows,'a'; .byte one + 1"], "", "12", false),
    ];
    each(&cases, |&(rows, variables, expected, is_split)| {
        let sandbox = sandbox();
        let built = build(&sandbox, &table(rows, variables));
        assert_entangled(&built, !is_split);
        assert_eq!(output_of(&sandbox, "unit.o"), expected);
    });
}

#[test]
fn jump_labels_and_their_keys_are_rebuilt_one_function_at_a_time() {
    let sandbox = sandbox();
    let source = |step: u32| {
        format!(
            "static int key;\n\
             static inline __attribute__((always_inline)) int enabled(void) {{\n\
               __asm__ goto(\"1: nop\\n.pushsection jumps,\\\"aw\\\"\\n.balign 8\\n.long 1b - ., %l[yes] - .\\n\"\n\
                            \".quad %c0 - .\\n.popsection\" : : \"i\"(&key) : : yes);\n\
               return 0; yes: return 1;\n\
             }}\n\
             #define SPIN(n) __asm__(\"spin%=: decl %0; jnz spin%=\" : \"+r\"(n))\n\
             __attribute__((noinline)) int left(int n) {{ SPIN(n); return enabled() ? 9 : n + 1; }}\n\
             int right(int n) {{ SPIN(n); return enabled() ? 9 : n + {step}; }}\n\
             extern const struct {{ int from, to; long key; }} __start_jumps[], __stop_jumps[];\n\
             int main(void) {{\n\
               const long *last = &__stop_jumps[-1].key;\n\
               printf(\"%d %d %d\", left(5), (int)(__stop_jumps - __start_jumps), \
                      (char *)last + *last == (char *)&key);\n\
             }}"
        )
    };
    assert_entangled(&build(&sandbox, &source(2)), false);
    assert_eq!(build(&sandbox, &source(3)).rebuilt, ["right"]);
    assert_eq!(output_of(&sandbox, "unit.o"), "1 2 1");
}

#[test]
fn a_statements_number_is_its_own_in_the_whole_module() {
    let sandbox = sandbox();
    let number = "{ int n; __asm__ volatile(\"movl $%=, %0\" : \"=r\"(n)); return n; }";
    let source = format!(
        "__attribute__((noinline)) int a(void) {number}\n__attribute__((noinline)) int b(void) {number}\n\
         int main(void) {{ printf(\"%d\", a() == b()); }}"
    );
    assert_entangled(&build(&sandbox, &source), true);
    assert_eq!(output_of(&sandbox, "unit.o"), "0");
}

#[test]
fn a_label_that_inlining_repeats_is_the_error_that_it_is_for_clang() {
    let sandbox = sandbox();
    sandbox.write(
        "unit.c",
        "__attribute__((always_inline)) static void mark(void) { __asm__ volatile(\"here: nop\"); }
         void a(void) { mark(); } void b(void) { mark(); }",
    );
    emit_ir(&sandbox, "unit.c", &[], "unit.bc");
    assert_fails(sandbox.try_optd(&["build", "unit.bc", "-o", "unit.o"]), 1, &["'here' is already defined"]);
}

#[test]
fn an_operand_that_is_spelled_into_a_note_has_the_programs_name() {
    let sandbox = sandbox();
    let probe = "int hits; int hit(void) { hits++; __asm__ volatile(\".pushsection .note.probe; .asciz \\\"<%0>\\\"; \
                 .popsection\" : : \"m\"(hits)); return hits; }";
    for (linkage, is_split) in [("", true), ("static", false)] {
        assert_eq!(build(&sandbox, &format!("{linkage} {probe}")).fallback.is_none(), is_split);
        assert_contains(&String::from_utf8_lossy(&sandbox.read("unit.o")), &["<hits(%rip)>"]);
    }
}
