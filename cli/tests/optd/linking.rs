//! Several inputs make the program that `llvm-link` and clang make of them.
//!
//! Each file in `cli/tests/linking/` says what its program prints and, if that is more than `main`, what stays visible
//! under `--export main`. The sources follow, each after a line `//--- NAME FLAGS`.

use std::process::Output;

use optd_harness::{Built, Sandbox};

use crate::support::{
    assert_contains, assert_fails, each, emit_ir, files, fixture, output_of, sandbox, strong_symbols,
};

/// Assembly that reads a file, which nothing short of the whole program may be compiled with.
const FORCES_FALLBACK: &str = "module asm \".incbin \\22empty\\22\"\n";

/// A program is built function by function, or in one piece because of one more input.
const BOTH_WAYS: [bool; 2] = [false, true];

struct Program {
    sandbox: Sandbox,
    inputs: Vec<String>,
}

impl Program {
    fn new(sources: &str) -> Self {
        let (sandbox, mut inputs) = (sandbox(), Vec::new());
        for part in sources.split("//--- ").skip(1) {
            let (head, text) = part.split_once('\n').unwrap();
            let [name, flags @ ..] = &head.split(' ').collect::<Vec<_>>()[..] else { unreachable!() };
            sandbox.write(name, text);
            match name.split_once('.').unwrap() {
                (_, "h") => {}
                (_, "ll") => inputs.push(name.to_string()),
                (stem, _) => {
                    inputs.push(format!("{stem}.bc"));
                    emit_ir(&sandbox, name, flags, &format!("{stem}.bc"));
                }
            }
        }
        sandbox.write("empty", "");
        sandbox.write("fallback.ll", FORCES_FALLBACK);
        Self { sandbox, inputs }
    }

    fn try_build(&self, output: &str, whole: bool, options: &[&str]) -> Output {
        let inputs: Vec<&str> = self.inputs.iter().map(String::as_str).chain(whole.then_some("fallback.ll")).collect();
        self.sandbox.try_optd(&[&["build", "--json", "-o", output], &inputs[..], options].concat())
    }

    #[track_caller]
    fn build(&self, output: &str, whole: bool, options: &[&str]) {
        let ran = self.try_build(output, whole, options);
        assert!(ran.status.success(), "{}", String::from_utf8_lossy(&ran.stderr));
        let built: Built = serde_json::from_slice(&ran.stdout).unwrap();
        assert_eq!(built.fallback.as_deref(), whole.then_some("asm-include"), "{:?}", built.fallback_detail);
    }

    /// With single spaces between the words.
    fn prints(&self, file: &str) -> String {
        output_of(&self.sandbox, &format!("-w -fuse-ld=lld {file}")).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Writes `reference.ll` and `reference.o`.
    fn build_reference(&self) {
        let inputs = self.inputs.join(" ");
        self.sandbox.shell(&format!("llvm-link-22 -S {inputs} -o reference.ll; clang-22 -O2 -w -c reference.ll"));
    }

    /// The names of all that an object defines and does not keep to itself.
    fn visible(&self, object: &str) -> Vec<String> {
        let names = self.sandbox.shell(&format!("llvm-nm-22 --extern-only --defined-only --just-symbol-name {object}"));
        // The code generator makes this one for each object that handles exceptions.
        names.lines().filter(|name| !name.starts_with("DW.ref.")).map(str::to_owned).collect()
    }
}

#[test]
fn programs_behave_as_they_do_after_llvm_link() {
    each(&files(&fixture("linking"), &["txt"]), |path| {
        let text = std::fs::read_to_string(path).unwrap();
        let expected = text.lines().find_map(|line| line.strip_prefix("prints: ")).unwrap();
        let visible = text.lines().find_map(|line| line.strip_prefix("stays visible: ")).unwrap_or("main");
        let program = Program::new(&text);
        program.build_reference();
        assert_eq!(program.prints("reference.o"), expected);
        let symbols = strong_symbols(&program.sandbox, "reference.o");

        for whole in BOTH_WAYS {
            program.build("all.o", whole, &[]);
            assert_eq!(program.prints("all.o"), expected, "whole: {whole}");
            assert_eq!(strong_symbols(&program.sandbox, "all.o"), symbols, "whole: {whole}");
            program.build("main.o", whole, &["--export", "main"]);
            assert_eq!(program.prints("main.o"), expected, "whole: {whole}");
            assert_eq!(program.visible("main.o").join(" "), visible, "whole: {whole}");
        }
        program.build("joined.s", false, &["--emit", "asm"]);
        assert_eq!(program.prints("joined.s"), expected);
    });
}

#[test]
fn joined_ir_has_each_inputs_notes_and_arrays() {
    let program = Program::new(&std::fs::read_to_string(fixture("linking/constructors.txt")).unwrap());
    program.build_reference();
    let expected = program.prints("reference.o");
    for (emit, file) in [("bc", "joined.bc"), ("ll", "joined.ll")] {
        program.build(file, false, &["--emit", emit]);
        assert_eq!(program.prints(file), expected);
    }
    let text = String::from_utf8(program.sandbox.read("joined.ll")).unwrap();
    assert_contains(&text, &["@llvm.global_ctors = appending global [5 x", "used = appending global [2 x"]);
    let identities = text.lines().find(|line| line.starts_with("!llvm.ident")).unwrap();
    assert!(!identities.contains(','), "{identities}");
}

/// `llvm-link` drops these from the second input before it sees the third, and a linker of objects does not.
#[test]
fn a_discardable_definition_waits_for_a_later_input() {
    let program = Program::new(
        "//--- a.c\nint printf(const char *, ...), late(void); int main(void) { printf(\"%d\", late()); }
         //--- b.ll\ndefine linkonce_odr i32 @once() { ret i32 40 }
         define available_externally i32 @offered() alwaysinline { ret i32 2 }
         //--- c.c\nint once(void), offered(void); int late(void) { return once() + offered(); }",
    );
    for whole in BOTH_WAYS {
        program.build("out.o", whole, &[]);
        assert_eq!(program.prints("out.o"), "42", "whole: {whole}");
    }
}

#[test]
fn exports_and_what_is_used_out_of_sight_stay_visible() {
    let program = Program::new(
        r#"//--- a.c
        int printf(const char *, ...), inner(void);
        int main(void) {
          int (*found)(void) = 0;
        #ifdef __x86_64__
          __asm__("lea from_assembly(%%rip), %0" : "=r"(found));
        #else
          __asm__("adr %0, from_assembly" : "=r"(found));
        #endif
          printf("%d %d", inner(), found());
        }
        //--- b.c
        int inner(void) { return 1; }
        int from_assembly(void) { return 2; }
        int exported = 3, unused = 4;
        __attribute__((used, retain)) int retained(void) { return 5; }
        //--- c.ll
        define linkonce_odr i32 @discardable() { ret i32 6 }"#,
    );
    for whole in BOTH_WAYS {
        program.build("out.o", whole, &["--export", "main", "--export", "exported", "--export", "discardable"]);
        assert_eq!(program.prints("out.o"), "1 2", "whole: {whole}");
        let mut visible = program.visible("out.o");
        // Within one object, assembly finds it either way.
        visible.retain(|name| name != "from_assembly");
        assert_eq!(visible, ["discardable", "exported", "main", "retained"], "whole: {whole}");
    }
}

#[test]
fn a_programs_own_memcpy_serves_the_calls_that_the_code_generator_adds() {
    let program = Program::new(
        "//--- a.c\nint printf(const char *, ...); extern volatile int copies; struct Large { char bytes[9000]; };
         __attribute__((noinline)) void copy(struct Large *to, struct Large *from) { *to = *from; }
         struct Large first = {{7}}, second, *volatile target = &second, *volatile source = &first;
         int main(void) { copy(target, source); printf(\"%d %d\", target->bytes[0], copies); }
         //--- b.c -ffreestanding\nvolatile int copies;
         void *memcpy(void *to, const void *from, unsigned long size) {
           copies++;
           while (size--) ((volatile char *)to)[size] = ((const char *)from)[size];
           return to;
         }",
    );
    for whole in BOTH_WAYS {
        program.build("out.o", whole, &["--export", "main"]);
        assert_eq!(program.prints("out.o"), "7 1", "whole: {whole}");
    }
}

#[test]
fn module_flags_merge_as_in_llvm_link() {
    let program = Program::new(
        "//--- a.c -fPIC -fno-asynchronous-unwind-tables\nint b(void); int main(void) { return b(); }
         //--- b.c -fpie -fno-omit-frame-pointer\nint b(void) { return 0; }
         //--- c.ll\n!llvm.module.flags = !{!0, !1}
         !0 = !{i32 1, !\"own\", i32 5}\n!1 = !{i32 7, !\"frame-pointer\", i32 1}",
    );
    let flags = |file: &str| {
        let text = String::from_utf8(program.sandbox.read(file)).unwrap();
        let listed = text.lines().find_map(|line| line.strip_prefix("!llvm.module.flags = !{")).unwrap();
        let node = |id: &str| text.lines().find_map(|line| line.strip_prefix(id)?.strip_prefix(" = ")).unwrap();
        listed.trim_end_matches('}').split(", ").map(|id| node(id).to_owned()).collect::<Vec<_>>()
    };
    program.build_reference();
    assert_contains(&flags("reference.ll").concat(), &["\"PIC Level\", i32 0", "\"frame-pointer\", i32 2", "\"own\""]);
    for whole in BOTH_WAYS {
        program.build("out.ll", whole, &["--emit", "ll"]);
        assert_eq!(flags("out.ll"), flags("reference.ll"), "whole: {whole}");
    }
}

#[test]
fn the_vendor_does_not_count_and_an_input_without_a_triple_takes_the_others() {
    for (first, second) in
        [("x86_64-pc-linux-gnu", "x86_64-unknown-linux-gnu"), ("aarch64-linux-gnu", "aarch64-suse-linux")]
    {
        let program = Program::new(&format!(
            "//--- a.ll\ndefine i32 @a() {{ ret i32 0 }}
             //--- b.c --target={first}\nint b(void) {{ return 1; }}
             //--- c.c --target={second}\nint c(void) {{ return 2; }}"
        ));
        for whole in BOTH_WAYS {
            program.build("out.o", whole, &[]);
            assert_eq!(program.visible("out.o"), ["a", "b", "c"]);
            let header = program.sandbox.shell("llvm-readobj-22 --file-header out.o");
            assert_contains(&header, &[&format!("Arch: {}", first.split('-').next().unwrap())]);
        }
    }
}

#[test]
fn a_conflict_names_both_files_and_no_other() {
    let conflicts = [
        ("\nint twice(void) { return 1; }", "\nint twice(void) { return 2; }", "twice"),
        (" --target=x86_64-linux-gnu\n", " --target=aarch64-linux-gnu\n", "aarch64"),
        ("\n", " -fshort-wchar\n", "wchar_size"),
    ];
    each(&conflicts, |(one, other, cause)| {
        let bystander = |name: &str| format!("//--- {name}.ll\ndefine weak i32 @twice() {{ ret i32 0 }}\n");
        let [first, second, third] = ["first", "second", "third"].map(bystander);
        let program = Program::new(&format!("{first}//--- one.c{one}\n{second}{third}//--- other.c{other}"));
        for whole in BOTH_WAYS {
            let failed = program.try_build("out.o", whole, &[]);
            assert!(!String::from_utf8_lossy(&failed.stderr).contains(".ll"), "{failed:?}");
            assert_fails(failed, 1, &["one.bc", "other.bc", cause]);
        }
    });
}

#[test]
fn an_invalid_input_is_named() {
    let program = Program::new(
        "//--- good.c\nint good;
         //--- bad.ll\ndefine i32 @bad() {\n%x = add i32 %x, 1\nret i32 %x\n}",
    );
    // Only compiling bitcode shows that one of its bodies is invalid.
    program.sandbox.shell("llvm-as-22 --disable-verify bad.ll -o late.bc");
    assert_fails(program.try_build("out.o", false, &[]), 1, &["bad.ll:2", "invalid IR"]);
    let program = Program { inputs: vec!["good.bc".into(), "late.bc".into()], ..program };
    for whole in BOTH_WAYS {
        assert_fails(program.try_build("out.o", whole, &[]), 1, &["late.bc", "invalid IR"]);
    }
}
