//! The object that pieces are joined into: it holds what clang's holds, or the module is compiled whole.

use std::collections::BTreeSet;

use optd_harness::{Built, Sandbox};

use crate::support::*;

/// What binutils and elfutils find wrong with an ELF file and its DWARF. Each is stricter than LLVM in some way.
pub fn complaints(sandbox: &Sandbox, file: &str) -> String {
    let has_dwarf = sandbox.shell(&format!("readelf -S {file}")).contains(".debug_info");
    // A bare `-w` makes binutils fail on rustc's `.debug_gdb_scripts`.
    let (gnu, elfutils) = if has_dwarf { ("-wialfsOoRA", "-w") } else { ("", "") };
    let said = sandbox.shell(&format!("(readelf -a {gnu} {file} && eu-readelf -a {elfutils} {file}) 2>&1 >/dev/null"));
    // binutils does not know the relocation that LLVM writes for the location of a thread-local variable.
    said.lines().filter(|line| !line.contains("unsupported reloc type 17 ")).collect()
}

/// Builds C source as `ours.o`, whole if need be.
fn build(sandbox: &Sandbox, source: &str, flags: &[&str]) -> Built {
    sandbox.write("unit.c", source);
    emit_ir(sandbox, "unit.c", flags, "unit.bc");
    sandbox.build("unit.bc", "ours.o", &[])
}

/// The attributes of each section, and of each symbol that is not one of the assembler's own.
fn inventory(sandbox: &Sandbox, object: &str) -> BTreeSet<String> {
    let text = sandbox.shell(&format!("llvm-readobj-22 --elf-output-style=JSON --sections --symbols {object}"));
    let file = &serde_json::from_str::<serde_json::Value>(&text).unwrap()[0];
    let lists = [
        ("Section", ["/Type/Name", "/Flags/Value", "/EntrySize", "/AddressAlignment"]),
        ("Symbol", ["/Type/Name", "/Binding/Name", "/Other/Value", "/Section/Name"]),
    ];
    let mut found = BTreeSet::new();
    for (kind, fields) in lists {
        for item in file[format!("{kind}s")].as_array().unwrap().iter().map(|item| &item[kind]) {
            let name = item["Name"]["Name"].as_str().unwrap();
            let is_incidental = [".rela", ".shstrtab", ".L", "$"].iter().any(|start| name.starts_with(start));
            if !is_incidental && item["Type"]["Name"] != "Section" {
                found.insert(format!(
                    "{name} {}",
                    fields.map(|field| item.pointer(field).unwrap().to_string()).join(" ")
                ));
            }
        }
    }
    found
}

#[track_caller]
fn assert_holds_what_clangs_does(sandbox: &Sandbox, source: &str, flags: &str) {
    sandbox.shell(&format!("clang-22 -O2 -w {flags} -c {source} -o theirs.o"));
    let [ours, theirs] = ["ours.o", "theirs.o"].map(|object| inventory(sandbox, object));
    let (extra, missing): (Vec<_>, Vec<_>) = (ours.difference(&theirs).collect(), theirs.difference(&ours).collect());
    assert!(extra.is_empty() && missing.is_empty(), "{extra:#?} instead of {missing:#?}");
    assert_eq!(complaints(sandbox, "ours.o"), "");
}

#[test]
fn sections_and_symbols_are_clangs() {
    let variants = [
        "-g -fcommon -fcf-protection -frecord-command-line",
        "-gdwarf-4 -ffunction-sections -fdata-sections",
        "-fPIC -fno-semantic-interposition -mcmodel=medium",
        "-mretpoline -fpatchable-function-entry=4,2",
        "-fxray-instrument -fxray-instruction-threshold=1",
        "-fsplit-stack",
        "--target=x86_64-linux-android21 -faddrsig",
        "--target=aarch64-linux-gnu -g -mbranch-protection=standard -mharden-sls=all",
        "--target=aarch64-linux-gnu -mexecute-only",
    ];
    each(&variants, |flags| {
        let sandbox = sandbox();
        sandbox.write("unit.c", std::fs::read(fixture("objects/everything.c")).unwrap());
        emit_ir(&sandbox, "unit.c", &flags.split(' ').collect::<Vec<_>>(), "unit.bc");
        let sections = if flags.contains("-sections") { &["--function-sections", "--data-sections"][..] } else { &[] };
        sandbox.build("unit.bc", "ours.o", &[sections, &["--strict"]].concat());
        assert_holds_what_clangs_does(&sandbox, "unit.c", flags);
    });
}

#[test]
fn the_type_id_before_a_static_function_is_local() {
    let sandbox = sandbox();
    let source = "static int one(void) { return 1; } int (*hook)(void) = one;";
    assert_eq!(build(&sandbox, source, &["-fsanitize=kcfi"]).fallback, None);
    assert_contains(&sandbox.shell("nm ours.o"), &[" t __cfi_one\n"]);
}

#[test]
fn what_has_no_size_keeps_its_alignment() {
    let sandbox = sandbox();
    build_c(
        &sandbox,
        r#"int printf(const char *, ...);
        const char nothing[0] __attribute__((aligned(128)));
        __attribute__((aligned(256))) void never(void) { __builtin_unreachable(); }
        void odd(void) { __asm__(".pushsection .rodata; .byte 1; .popsection; .pushsection marks, \"a\"; .balign 32; .byte 1; .popsection"); }
        __attribute__((aligned(512))) void never_again(void) { __builtin_unreachable(); }
        void end(void) { __asm__(".pushsection marks, \"a\"; .balign 32; .popsection"); }
        extern char __start_marks[], __stop_marks[];
        int main(void) {
          volatile unsigned long data = (unsigned long)nothing, code = (unsigned long)never_again;
          printf("%lu %lu %td", data % 128, code % 512, __stop_marks - __start_marks);
        }"#,
    );
    assert_eq!(output_of(&sandbox, "unit.o"), "0 0 32");
}

#[test]
fn sections_can_outnumber_the_indices_of_a_symbol() {
    let sandbox = sandbox();
    let variables: String = (0..65_300).map(|n| format!("@v{n} = global i32 {n}, section \"s{n}\"\n")).collect();
    let main = printing(0).replace("call i32 @number()", "load i32, ptr @v65299");
    sandbox.write("unit.ll", variables + &main);
    sandbox.build("unit.ll", "ours.o", &["--strict"]);
    assert_eq!(sandbox.shell("llvm-readelf-22 -S ours.o").matches(".symtab_shndx").count(), 1);
    assert_eq!(output_of(&sandbox, "-fuse-ld=lld -Wl,--gc-sections ours.o"), "65299\n");
}

#[test]
fn each_frame_record_describes_one_function() {
    let source = "int one(int (*f)(void)) { return f() + 1; } int two(int (*f)(void)) { return f() + 2; }";
    let sandbox = sandbox();
    for thunks in ["--target=x86_64-linux-gnu -mretpoline", "--target=aarch64-linux-gnu -mharden-sls=blr"] {
        for tables in ["-fasynchronous-unwind-tables", "-g -fno-asynchronous-unwind-tables -fno-unwind-tables"] {
            let flags = format!("-fPIC {thunks} {tables}");
            assert_eq!(build(&sandbox, source, &flags.split(' ').collect::<Vec<_>>()).fallback, None);
            sandbox.shell(&format!("clang-22 -O2 {flags} -c unit.c -o theirs.o"));
            // The function at the start of each record.
            let [ours, theirs] = ["ours", "theirs"].map(|side| {
                sandbox.shell(&format!(
                    r"ld.lld-22 -shared {side}.o -o {side}.so
                      readelf --debug-dump=frames {side}.so | sed -nE 's/.* FDE .*pc=([0-9a-f]+)\..*/0x\1/p' |
                      llvm-addr2line-22 -f -e {side}.so | sed -n '1~2p' | sort"
                ))
            });
            assert_eq!(ours, theirs, "{flags}");
            assert_contains(&ours, &["one\ntwo\n"]);
            assert_eq!(complaints(&sandbox, "ours.o"), "");
        }
    }
}

#[test]
fn a_weak_declaration_stays_weak_beside_a_generated_call() {
    let sandbox = sandbox();
    build_c(
        &sandbox,
        "void *memcpy(void *, const void *, unsigned long) __attribute__((weak));
         int is_there(void) { return memcpy != 0; }
         struct large { char bytes[4096]; };
         void copy(struct large *to, struct large *from) { *to = *from; }",
    );
    assert_contains(&sandbox.shell("nm unit.o"), &[" w memcpy\n"]);
}

#[test]
fn pieces_that_disagree_on_a_section_are_compiled_whole() {
    let sandbox = sandbox();
    let code = "define void @f() section \"both\" {\n  ret void\n}\n";
    sandbox.write("unit.ll", format!("@v = global i32 1, section \"both\"\n{code}"));
    let detail = sandbox.build("unit.ll", "ours.o", &[]).fallback_detail.unwrap();
    assert_contains(&detail, &["the section both has other flags"]);

    let adding = |later: &str| {
        let add = |how: &str| format!(r#"(void) {{ __asm__(".pushsection book{how}; .long 1; .popsection"); }}"#);
        format!("void first{} void second{}", add(r#", \"aM\", @progbits, 4"#), add(later))
    };
    assert_eq!(build(&sandbox, &adding(""), &[]).unsplit_reasons(), ["inline-asm"]);
    assert_holds_what_clangs_does(&sandbox, "unit.c", "");
    for (later, error) in [
        (r#", \"awM\", @progbits, 4"#, "changed section flags"),
        (r#", \"aM\", @note, 4"#, "changed section type"),
        (r#", \"aM\", @progbits, 2"#, "changed section entsize"),
    ] {
        sandbox.write("unit.c", adding(later));
        emit_ir(&sandbox, "unit.c", &[], "unit.bc");
        assert_fails(sandbox.try_optd(&["build", "unit.bc", "-o", "ours.o"]), 1, &[error]);
    }
}

#[test]
fn a_table_of_labels_keeps_its_place_in_a_named_section() {
    let sandbox = sandbox();
    let source = r#"int printf(const char *, ...);
        __attribute__((section("slots"))) void *before = 0;
        int jump(int n) {
          __attribute__((section("slots"))) static void *labels[] = {&&one, &&two};
          goto *labels[n];
          one: return printf("one");
          two: return 2;
        }
        extern void *__start_slots[];
        int main(void) { printf("%d", __start_slots[0] == 0); }"#;
    assert_contains(&build(&sandbox, source, &[]).fallback_detail.unwrap(), &["slots", "table of labels"]);
    assert_eq!(output_of(&sandbox, "ours.o"), "1");
}

#[test]
fn a_symbol_that_two_pieces_define_is_an_error() {
    let sandbox = sandbox();
    sandbox.write("unit.c", r#"static int twice = 1; void f(void) { __asm__("%c0: nop" :: "i"(&twice)); }"#);
    emit_ir(&sandbox, "unit.c", &[], "unit.bc");
    assert_fails(sandbox.try_optd(&["build", "unit.bc", "-o", "ours.o"]), 1, &["twice", "already defined"]);
}

#[test]
fn no_placeholder_reaches_the_object() {
    let sandbox = sandbox();
    let naming = |assembly: &str| {
        format!(
            r#"static int secret; void f(void) {{ __asm__(".pushsection {assembly}; .popsection" :: "i"(&secret)); }}"#
        )
    };
    for (source, flags) in [
        (naming(r#"text, \"a\"; .asciz \"%c0\""#), ""),
        (naming(r#"about.%c0.%c0, \"a\"; .byte 1"#), ""),
        (naming(r#"labels, \"a\"; %c0.and.%c0: .byte 1"#), ""),
        (naming(r#"member, \"aG\", @progbits, %c0.group, comdat; .byte 1"#), ""),
        // This stack protector reports the name of the function.
        (
            "void use(char *); __attribute__((used)) static void f(void) { char b[64]; use(b); }".into(),
            "--target=x86_64-openbsd",
        ),
        ("int v;".into(), "-fembed-bitcode=marker"),
    ] {
        build(&sandbox, &source, &flags.split_whitespace().collect::<Vec<_>>());
        assert!(!sandbox.shell("strings -a ours.o").contains("__optd"), "{source}");
        assert_holds_what_clangs_does(&sandbox, "unit.c", flags);
    }
}

#[test]
fn a_programs_own_text_may_look_like_a_placeholder() {
    let sandbox = sandbox();
    let source = r#"int puts(const char *);
        static const char *volatile text __asm__("__optd.0_") = "__optd.0_ __optd.1_";
        __attribute__((noinline)) static void say(void) __asm__("__optd.1___optd.0_");
        static void say(void) { puts(text); }
        int main(void) { say(); }"#;
    sandbox.write("unit.c", source);
    emit_ir(&sandbox, "unit.c", &[], "unit.bc");
    sandbox.build("unit.bc", "ours.o", &["--strict", "--function-sections", "--data-sections"]);
    assert_holds_what_clangs_does(&sandbox, "unit.c", "-ffunction-sections -fdata-sections");
    assert_eq!(output_of(&sandbox, "ours.o"), "__optd.0_ __optd.1_\n");

    build(&sandbox, r#"__attribute__((used, section(".data.__optd.0_"))) static int kept = 1;"#, &[]);
    assert_holds_what_clangs_does(&sandbox, "unit.c", "");
}

#[test]
fn tables_that_assembly_adds_to_are_split_per_function() {
    let sandbox = sandbox();
    let source = |value: u32| {
        format!(
            r#"int printf(const char *, ...);
            static int key;
            #define SITE(n) __asm__ goto("1: nop; .pushsection sites, \"aw\"; .balign 8; .quad 1b, %l[on], %c0, " #n "; .popsection" :: "i"(&key) :: on)
            __attribute__((noinline)) int one(void) {{ SITE(1); return 0; on: return 1; }}
            __attribute__((noinline)) int two(void) {{ SITE({value}); return 0; on: return 1; }}
            extern struct {{ void *code, *target; int *key; long n; }} __start_sites[], __stop_sites[];
            int main(void) {{
              for (int i = 0; i < __stop_sites - __start_sites; i++) printf("%ld:%d ", __start_sites[i].n, __start_sites[i].key == &key);
            }}"#
        )
    };
    build_c(&sandbox, &source(2));
    assert_eq!(build_c(&sandbox, &source(3)).rebuilt, ["two"]);
    assert_eq!(output_of(&sandbox, "unit.o"), "1:1 3:1 ");
}

#[test]
fn a_constructor_can_be_keyed_on_a_group_that_is_not_deduplicated() {
    let sandbox = sandbox();
    sandbox.write(
        "unit.cpp",
        "extern \"C\" int printf(const char *, ...); volatile int start = 6;\n\
         template <int> struct Holder { static inline int value = start + 1; };\n\
         int main() { printf(\"%d\", Holder<0>::value); }",
    );
    emit_ir(&sandbox, "unit.cpp", &[], "open.bc");
    sandbox.shell("opt-22 -passes=internalize -internalize-public-api-list=main open.bc -o unit.bc");
    assert_contains(&sandbox.shell("llvm-dis-22 unit.bc -o -"), &["comdat nodeduplicate"]);
    sandbox.build("unit.bc", "unit.o", &["--strict"]);
    assert!(!sandbox.shell("llvm-readelf-22 --section-groups unit.o").contains("COMDAT"));
    assert_eq!(output_of(&sandbox, "unit.o"), "7");
}

/// Builds the sources as one program, function by function, into `ours.o`.
#[track_caller]
fn build_together(sandbox: &Sandbox, sources: &[(&str, &str)], flags: &str, options: &str) {
    let mut inputs = String::new();
    for (name, source) in sources {
        sandbox.write(name, source);
        emit_ir(sandbox, name, &flags.split_whitespace().collect::<Vec<_>>(), &format!("{name}.bc"));
        inputs += &format!(" {name}.bc");
    }
    sandbox.shell(&format!("optd build{inputs} -o ours.o --strict {options}"));
    assert_eq!(complaints(sandbox, "ours.o"), "");
}

#[test]
fn code_that_is_inlined_into_another_input_keeps_its_meaning() {
    let library = "int getpagesize(void); static volatile int count = 10; static __thread volatile int own = 20;
        __thread int shared = 30;
        __attribute__((noinline)) static int step(void) { return ++count; }
        int next(void) { return step() + count + own + (getpagesize() > 1); }";
    let main = r#"int printf(const char *, ...), next(void); extern __thread int shared;
        static volatile int count = 1; static __thread volatile int own = 2;
        __attribute__((noinline)) static int step(void) { return ++count; }
        __attribute__((noinline)) static int getpagesize(void) { return -count; }
        int main(void) { int n = next(), s = step(); printf("%d %d %d %d", n, s + own, getpagesize(), shared++); }"#;
    let variants = [("-g", ""), ("", "--export main --function-sections"), ("--target=x86_64-linux-android21", "")];
    each(&variants, |(flags, options)| {
        let sandbox = sandbox();
        build_together(&sandbox, &[("main.c", main), ("library.c", library)], flags, options);
        assert!(!sandbox.shell("llvm-objdump-22 -dr --disassemble-symbols=main ours.o").contains("next"));
        assert_eq!(sandbox.shell("nm ours.o").matches(" t step\n").count(), 2);
        assert_eq!(output_of(&sandbox, "ours.o"), "43 4 -2 30");
    });
}

#[test]
fn inlined_code_does_not_reach_a_static_that_assembly_may_name() {
    let sandbox = sandbox();
    sandbox.write("library.c", "int getpagesize(void); int is_large(void) { return getpagesize() > 1; }");
    sandbox.write(
        "main.c",
        r#"int printf(const char *, ...), is_large(void);
        __attribute__((used)) static int getpagesize(void) { return 0; }
        int main(void) { printf("%d", is_large()); }"#,
    );
    for name in ["library", "main"] {
        emit_ir(&sandbox, format!("{name}.c"), &[], &format!("{name}.bc"));
    }
    sandbox.optd(&["build", "main.bc", "library.bc", "-o", "ours.o"]);
    assert_eq!(output_of(&sandbox, "ours.o"), "1");
}

#[test]
fn inputs_share_thunks_and_groups_and_construct_in_order() {
    let common = r#"extern "C" int printf(const char *, ...);
        inline int say(int n) { return printf("%d ", n), n; }
        template <class F> __attribute__((noinline)) int caught(F f) { try { f(); } catch (int n) { return n; } return 0; }
        using Action = void (*)();"#;
    let first = format!("{common} int a = say(1); int one(Action f) {{ return caught(f); }}");
    let second = format!(
        "{common} inline int early = say(2); int b = say(early + 1), one(Action);
         int main() {{ Action volatile f = [] {{ throw 2; }}; try {{ f(); }} catch (...) {{ say(one(f) + caught(f)); }} }}"
    );
    each(&["", "--export main"], |options| {
        let sandbox = sandbox();
        build_together(&sandbox, &[("first.cpp", &first), ("second.cpp", &second)], "-fPIC -mretpoline", options);
        let groups = sandbox.shell("readelf -gW ours.o");
        for repeated in ["[__llvm_retpoline_r11]", "[DW.ref.__gxx_personality_v0]"] {
            assert_eq!(groups.matches(repeated).count(), 1);
        }
        for linker in ["bfd", "lld -Wl,--gc-sections,--icf=safe"] {
            assert_eq!(output_of(&sandbox, &format!("-fuse-ld={linker} ours.o")), "1 2 3 4 ");
        }
    });
}

#[test]
fn a_library_of_several_inputs_can_bind_its_own_calls() {
    let sandbox = sandbox();
    let callee = "int value = 1; __attribute__((noinline)) int get(void) { return value++; }
        int twice(void) { return get() + value; }";
    let caller = "int twice(void); int outer(void) { return twice() * 10; }";
    build_together(&sandbox, &[("caller.c", caller), ("callee.c", callee)], "-fPIC -fno-semantic-interposition", "");
    sandbox.write(
        "main.c",
        r#"int printf(const char *, ...), outer(void); int get(void) { return 7; } int main(void) { printf("%d", outer()); }"#,
    );
    let script = "clang-22 -shared ours.o -o lib.so; clang-22 main.c ./lib.so -o program; ./program";
    assert_eq!(sandbox.shell(script), "30");
}
