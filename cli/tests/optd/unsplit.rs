//! What cannot be split takes only the definitions that it must, and an edit elsewhere leaves those alone.

use optd_harness::{Built, Sandbox};

use crate::objects::complaints;
use crate::support::*;

const LINKERS: [&str; 2] = ["-fuse-ld=bfd", "-fuse-ld=lld"];

#[track_caller]
fn assert_group(built: &Built, reason: &str, functions: &[&str]) {
    assert_eq!((built.fallback.as_deref(), built.unsplit_reasons()), (None, vec![reason]), "{built:?}");
    assert_eq!(built.unsplit[0].functions, functions);
}

#[track_caller]
fn assert_as_if_cold(warm: &Sandbox, input: &str, output: &str) {
    let cold = sandbox();
    cold.build(warm.path(input).to_str().unwrap(), "cold.o", &[]);
    assert!(cold.read("cold.o") == warm.read(output));
}

#[test]
fn a_variable_of_the_group_has_the_value_that_its_constructor_gave_it() {
    let sandbox = sandbox();
    sandbox.write(
        "unit.c",
        r#"int printf(const char *, ...), fetch(void);
        __attribute__((used)) static int count = 2;
        __asm__(".text\n.globl fetch\nfetch: movl count(%rip), %eax\nret");
        __attribute__((constructor)) static void start(void) { count += 5; }
        int main(void) { printf("%d %d", fetch(), count); }"#,
    );
    for flag in ["-g0", "-g"] {
        emit_ir(&sandbox, "unit.c", &[flag], "unit.bc");
        assert_eq!(sandbox.build("unit.bc", "unit.o", &[]).unsplit_reasons(), ["module-asm"]);
        assert!(!sandbox.shell("llvm-nm-22 unit.o").contains("start"));
        assert_eq!(output_of(&sandbox, "unit.o"), "7 7");
    }
}

#[test]
fn a_group_knows_the_size_of_an_alias_that_is_emitted_elsewhere() {
    let sandbox = sandbox();
    sandbox.write(
        "unit.c",
        r#"int printf(const char *, ...), real[2] = {1, 2};
        extern int named[2] __attribute__((alias("real")));
        static inline __attribute__((always_inline)) long room(void *p) { return __builtin_object_size(p, 0); }
        int main(void) { __asm__ volatile(".set magic, 31"); printf("%ld %d", room(named), named[1]); }"#,
    );
    emit_ir(&sandbox, "unit.c", &["-fPIC"], "unit.bc");
    assert_group(&sandbox.build("unit.bc", "unit.o", &[]), "inline-asm", &["main"]);
    assert_eq!(output_of(&sandbox, "unit.o"), "8 2");
}

#[test]
fn an_edit_beside_top_level_assembly_rebuilds_one_function() {
    let sandbox = sandbox();
    // The edit renumbers strings and structs, and shifts `!srcloc`.
    let build = |body: &str| {
        sandbox.write(
            "unit.c",
            format!(
                r#"int printf(const char *, ...), fast(void);
                __attribute__((noinline)) int edited(void) {{ {body} }}
                __asm__(".macro seven reg\nmovl $7, \\reg\n.endm\n.text\n.globl fast\nfast: seven %eax\nret");
                static int count;
                __attribute__((noinline)) static void expands(void) {{
                  struct {{ int n; }} local;
                  __asm__("seven %0" : "=r"(local.n));
                  printf("<%d>", local.n + count++);
                }}
                int main(void) {{ expands(); expands(); printf("%d %d", fast(), count); return edited() < 0; }}"#
            ),
        );
        emit_ir(&sandbox, "unit.c", &["-fno-discard-value-names"], "unit.bc");
        sandbox.build("unit.bc", "unit.o", &[])
    };
    assert_group(&build(r#"__asm__("nop"); return printf("%d", 1);"#), "module-asm", &["expands"]);
    let edited =
        build(r#"struct { char c; } s = {'a'}; __asm__("nop"); printf("%c", s.c); return printf("%s!", "b");"#);
    assert_group(&edited, "module-asm", &["expands"]);
    assert_eq!(edited.rebuilt, ["edited"]);
    for linker in LINKERS {
        assert_eq!(output_of(&sandbox, &format!("unit.o {linker}")), "<7><8>7 2ab!");
    }
    assert_as_if_cold(&sandbox, "unit.bc", "unit.o");

    sandbox.optd(&["build", "unit.bc", "-o", "unit.o", "--strict"]);
    assert_fails(sandbox.try_optd(&["build", "unit.bc", "-o", "unit.s", "--emit=asm", "--strict"]), 1, &["module-asm"]);
}

const COROUTINE: &str = r#"#include <coroutine>
extern "C" int printf(const char *, ...);
struct Numbers {
  struct promise_type {
    int value;
    Numbers get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
    std::suspend_always initial_suspend() { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    std::suspend_always yield_value(int v) { value = v; return {}; }
    void return_void() {}
    void unhandled_exception() {}
  };
  std::coroutine_handle<promise_type> handle;
};
__attribute__((noinline)) void observe(int n) { printf("%d ", n); }
__attribute__((noinline)) static Numbers squares(int limit) {
  static int made = 100;
  for (int i = 0; i < limit; i++) {
    observe(made++);
    co_yield i * i;
  }
}
extern "C" __attribute__((noinline)) void edited() { printf("EDIT"); }
int main(int argc, char **) {
  auto handle = squares(argc + 2).handle;
  while (handle.resume(), !handle.done()) printf("%d, ", handle.promise().value);
  edited();
}
"#;

#[test]
fn an_edit_beside_a_coroutine_with_debug_info_rebuilds_one_function() {
    let sandbox = sandbox();
    let build = |edit: &str| {
        sandbox.write("unit.cpp", COROUTINE.replace("EDIT", edit));
        emit_ir(&sandbox, "unit.cpp", &["-std=c++20", "-g"], "unit.bc");
        sandbox.build("unit.bc", "ours.o", &[])
    };
    assert_group(&build("before"), "debug-info", &["_ZL7squaresi"]);
    assert_eq!(build("after\");\n  printf(\"%d\", 1); printf(\"wards").rebuilt, ["edited"]);
    assert_as_if_cold(&sandbox, "unit.bc", "ours.o");
    sandbox.shell("llvm-dwarfdump-22 --verify ours.o && clang-22 -O2 -c unit.bc -o theirs.o");
    assert_eq!(complaints(&sandbox, "ours.o"), "");
    assert!(!sandbox.read("ours.o").windows(7).any(|bytes| bytes == b"__optd."));

    for linker in LINKERS {
        let [ours, theirs] = ["ours.o", "theirs.o"].map(|object| {
            assert_eq!(output_of(&sandbox, &format!("{object} {linker}")), "100 0, 101 1, 102 4, after1wards");
            sandbox.shell(
                "gdb -nx -batch -iex 'set debuginfod enabled off' -iex 'set auto-load off' -ex 'break observe' \
                 -ex 'run >/dev/null' -ex continue -ex backtrace -ex up -ex 'info locals' ./program 2>&1 |
                 sed -E 's/0x[0-9a-f]{3,}/ADDRESS/g'",
            )
        });
        assert_eq!(ours, theirs);
        assert_contains(&ours, &["squares(int) [clone .resume]", "unit.cpp:19", "i = 1", "main ("]);
    }
}

#[test]
fn a_debugger_finds_the_variables_of_a_function_in_the_group() {
    let sandbox = sandbox();
    sandbox.write(
        "unit.c",
        "static volatile int outer = 5;
         __attribute__((noinline)) static int entangled(int n) {
           static volatile int inner = 6;
           __asm__(\".set mark, 1\");
           return n + inner + outer;
         }
         int main(int count) { return entangled(count) != 12; }",
    );
    emit_ir(&sandbox, "unit.c", &["-g"], "unit.bc");
    assert_group(&sandbox.build("unit.bc", "unit.o", &[]), "inline-asm", &["entangled"]);
    output_of(&sandbox, "unit.o");
    let session = sandbox.shell(
        "gdb -nx -batch -iex 'set debuginfod enabled off' -ex 'break entangled' -ex run -ex backtrace \
         -ex 'print inner * 10 + outer' ./program 2>&1",
    );
    assert_contains(&session, &["entangled (n=1) at unit.c:5", " in main (", "$1 = 65"]);
}

#[test]
fn ir_that_the_encoding_refuses_takes_only_its_own_definitions() {
    let cases = [
        "define i32 @odd() gc \"shadow-stack\" {\n  ret i32 5\n}",
        "define i32 @odd() {\n  ret i32 5\n}\n@note = global i8 1, section \"notes\", !associated !{ptr @odd}",
        "$odd = comdat any\ndefine linkonce_odr i32 @odd() comdat {\n  %n = load i32, ptr @five\n  ret i32 %n\n}\n\
         @five = internal global i32 0\ndefine internal void @start() {\n  store volatile i32 5, ptr @five\n  ret void\n}\n\
         @llvm.global_ctors = appending global [1 x {i32, ptr, ptr}] [{i32, ptr, ptr} {i32 65535, ptr @start, ptr @odd}]",
    ];
    let sandbox = sandbox();
    for odd in cases {
        let program = printing(0).replace("ret i32 0\n}\ndefine", "%n = call i32 @odd()\n  ret i32 %n\n}\ndefine");
        sandbox.write("unit.ll", format!("{odd}\n{program}"));
        sandbox.shell("llvm-as-22 unit.ll");
        for input in ["unit.ll", "unit.bc"] {
            assert_group(&sandbox.build(input, "unit.o", &[]), "unknown-ir", &["odd"]);
            for linker in LINKERS {
                assert_eq!(output_of(&sandbox, &format!("unit.o {linker}")), "5\n", "{odd}");
            }
        }
    }
}

#[test]
fn labels_of_two_functions_in_one_table_stay_with_both() {
    let sandbox = sandbox();
    let jumping = |name: &str, slot: u32| {
        format!(
            "define internal i32 @{name}() noinline {{\n  \
             %to = load volatile ptr, ptr getelementptr (ptr, ptr @labels, i32 {slot})\n  \
             indirectbr ptr %to, [label %there, label %never]\nthere:\n  ret i32 {}\nnever:\n  ret i32 0\n}}\n",
            10 + slot
        )
    };
    let table = "@labels = internal global [4 x ptr] [ptr blockaddress(@f, %there), ptr blockaddress(@g, %there), \
                 ptr blockaddress(@f, %never), ptr blockaddress(@g, %never)]\n";
    let sum = "%f = call i32 @f()\n  %g = call i32 @g()\n  %n = add i32 %f, %g\n  ret i32 %n\n}\ndefine";
    let program = printing(0).replace("ret i32 0\n}\ndefine", sum);
    sandbox.write("unit.ll", [table, &jumping("f", 0), &jumping("g", 1), &program].concat());
    sandbox.shell("llvm-as-22 unit.ll");
    assert_group(&sandbox.build("unit.bc", "unit.o", &[]), "block-address", &["f", "g"]);
    assert_eq!(output_of(&sandbox, "unit.o"), "21\n");
}

#[test]
fn groups_of_several_inputs_follow_the_programs_resolutions() {
    let sandbox = sandbox();
    let shared = r#"#define ENTANGLED(n) ({ int r; __asm__(".if 1\nmovl $" #n ", %0\n.endif" : "=r"(r)); r; })
        extern "C" {
        int printf(const char *, ...), first(), second(), replaced();
        inline __attribute__((noinline)) int repeated() { static int calls; return ENTANGLED(10) + calls++; }"#;
    let first = r#"__attribute__((weak)) int replaced() { return ENTANGLED(1); }
        __attribute__((used)) static int own = 3;
        __asm__(".text\n.globl jump\njump: movl own(%rip), %edi\njmp by_name");
        int first() { return ENTANGLED(100) + replaced() + repeated(); } }"#;
    let second = r#"int replaced() { return 2; }
        int jump(); int by_name(int n) { return n * 1000; }
        static volatile int own = 4;
        int second() { return ENTANGLED(200) + repeated() + own; } }
        int main() { int n = first(); printf("%d %d %d", n, second(), jump()); }"#;
    for (name, source) in [("first", first), ("second", second)] {
        sandbox.write("unit.cpp", format!("{shared}\n{source}"));
        emit_ir(&sandbox, "unit.cpp", &[], &format!("{name}.bc"));
    }
    for [one, other] in [["first.bc", "second.bc"], ["second.bc", "first.bc"]] {
        for exports in [&[][..], &["--export", "main"]] {
            let built = sandbox.build(one, "program.o", &[&[other], exports].concat());
            assert_eq!((built.fallback.as_deref(), built.unsplit.len()), (None, 3), "{built:?}");
            for linker in LINKERS {
                assert_eq!(output_of(&sandbox, &format!("program.o {linker}")), "112 215 3000");
            }
        }
    }
}

#[test]
fn a_library_function_that_the_program_defines_outlives_internalizing() {
    let sandbox = sandbox();
    sandbox.write(
        "main.c",
        "int printf(const char *, ...); volatile unsigned __int128 n = 12, d = 4;
         int main(void) { volatile int quotient = n / d; printf(\"%d\", quotient); }",
    );
    sandbox.write("own.c", "unsigned __int128 __udivti3(unsigned __int128 n, unsigned __int128 d) { return 77; }");
    for name in ["main", "own"] {
        emit_ir(&sandbox, format!("{name}.c"), &[], &format!("{name}.bc"));
    }
    sandbox.build("main.bc", "program.o", &["own.bc", "--export", "main", "--strict"]);
    assert_eq!(output_of(&sandbox, "program.o"), "77");
}

#[test]
fn what_is_only_in_the_way_of_pieces_does_not_keep_ir_from_being_split() {
    let sandbox = sandbox();
    sandbox.write(
        "unit.ll",
        "@variable = global i32 1\n@other = weak alias i32, ptr @variable\n\
         define i32 @one() {\n  %v = load i32, ptr @variable\n  ret i32 %v\n}\n\
         define i32 @two() {\n  %v = load i32, ptr @other\n  ret i32 %v\n}\n\
         define void @key() {\n  store volatile i32 2, ptr @variable\n  ret void\n}\n\
         @llvm.global_ctors = appending global [1 x { i32, ptr, ptr }] [{ i32, ptr, ptr } { i32 1, ptr @key, ptr @key }]\n",
    );
    let groups = |emit| sandbox.json(&["build", "unit.ll", "-o", "out", "--strict", emit])["unsplit"].take();
    assert_eq!(groups("--emit=obj").as_array().unwrap().len(), 2);
    assert_eq!(groups("--emit=ll"), serde_json::json!([]));
}
