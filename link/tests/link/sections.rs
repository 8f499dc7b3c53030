//! Sections and groups across partitions.

use optd_link::{Home, Role, Scope};

use crate::support::*;

fn constructor(name: &str, head: &str) -> String {
    let letter = name.as_bytes()[0];
    format!("declare i32 @putchar(i32)\ndefine void @{name}() {head} {{ call i32 @putchar(i32 {letter})\nret void }}\n")
}

/// Functions and their keys.
fn constructors(entries: &[(&str, &str)]) -> String {
    let entry =
        |(function, key): &(&str, &str)| format!("{{ i32, ptr, ptr }} {{ i32 65535, ptr @{function}, ptr {key} }}");
    let list = entries.iter().map(entry).collect::<Vec<_>>().join(", ");
    format!("@llvm.global_ctors = appending global [{} x {{ i32, ptr, ptr }}] [{list}]\n", entries.len())
}

#[test]
fn constructors_and_named_sections_are_in_the_order_of_the_partitions() {
    let entry = |value: u32, align: u32| format!("@e{value} = global i32 {value}, section \"list\", align {align}\n");
    let first = plan().data(&(constructor("a", "") + &constructors(&[("a", "null")]) + &entry(1, 4)));
    let keyed =
        "$key = comdat any\n@key = linkonce_odr global i8 0, comdat\n".to_owned() + &constructor("b", "comdat($key)");
    let second = keyed + "define void @c() { call i32 @putchar(i32 99)\nret void }\n";
    let second =
        plan().comdat("key", true).data(&(second + &constructors(&[("b", "@key"), ("c", "null")]) + &entry(2, 8)));
    let third = plan().data(&(constructor("d", "") + &constructors(&[("d", "null")]) + &entry(3, 4)));
    let main = "int printf(const char *, ...); extern int __start_list[], __stop_list[];
        int main(void) { for (int *p = __start_list; p < __stop_list; p++) printf(\"%d\", *p); }";
    let folder = linked(&[&first, &second, &third]).with("main.c", main);
    assert_eq!(folder.run("main.c all.o"), "abcd1023");
    assert_eq!([".text", "list"].map(|name| folder.count_sections(name)), [1, 1]);
}

/// The group `both`, with a member in each partition.
pub fn split_group() -> [Plan; 2] {
    let member = |name, value| {
        let ir = format!("$both = comdat any\ndefine linkonce_odr i32 @{name}() comdat($both) {{ ret i32 {value} }}");
        plan().global(name, Home::Here).comdat("both", true).code(&ir)
    };
    [member("part", 1), member("both", 2).code(&printing(&["part", "both"]))]
}

#[test]
fn a_group_has_the_members_of_every_partition() {
    let folder = linked(&split_group().each_ref());
    assert_eq!(folder.run("all.o"), "1 2 ");
    let groups = folder.shell("readelf -gW all.o | grep -oE 'COMDAT|\\[both]|[.]text.*'");
    assert_eq!(groups, "COMDAT\n[both]\n.text.part\n.text.both\n");
}

#[test]
fn the_plan_says_whether_a_group_is_deduplicated() {
    let ir = "$key = comdat any\n@key = linkonce_odr global i8 0, comdat\n".to_owned();
    let ir = ir + &constructor("a", "comdat($key)") + &constructors(&[("a", "@key")]);
    let ours = plan().symbol(0, "key", Scope::Localized, Home::Here).symbol(1, "a", Scope::Localized, Home::Here);
    let ours = ours.comdat("key", false).data(&ir).code(&printing(&[]));
    let theirs = write(&[&plan().comdat("key", true).data(&ir)]).unwrap();
    assert_eq!(linked(&[&ours]).with("theirs.o", theirs).run("theirs.o all.o"), "aa");
}

/// Each has a retpoline thunk, and a pointer to the personality routine.
pub fn repeating() -> [Plan; 3] {
    let catching = |name: &str, value: i32| {
        plan().code(&format!(
            r#"@_ZTIi = external constant ptr
            declare i32 @__gxx_personality_v0(...)
            declare ptr @__cxa_allocate_exception(i64)
            declare void @__cxa_throw(ptr, ptr, ptr)
            define i32 @{name}() uwtable "target-features"="+retpoline-indirect-calls" personality ptr @__gxx_personality_v0 {{
              %slot = alloca ptr
              store volatile ptr @__cxa_throw, ptr %slot
              %throw = load volatile ptr, ptr %slot
              %thrown = call ptr @__cxa_allocate_exception(i64 4)
              invoke void %throw(ptr %thrown, ptr @_ZTIi, ptr null) to label %missed unwind label %caught
            missed:
              ret i32 0
            caught:
              landingpad {{ ptr, i32 }} catch ptr null
              ret i32 {value}
            }}
            !llvm.module.flags = !{{!0}}
            !0 = !{{i32 7, !"uwtable", i32 2}}"#
        ))
    };
    [catching("a", 1), catching("b", 2).code(&printing(&["a", "b", "c"])), catching("c", 3)]
}

#[test]
fn a_group_that_code_generation_repeats_is_kept_once() {
    let folder = linked(&repeating().each_ref());
    assert_eq!(folder.run("all.o -lstdc++"), "1 2 3 ");
    assert_eq!(folder.count_sections(".group"), 2);
    assert_eq!(folder.count_sections(".eh_frame"), 1);
}

#[test]
fn a_repeated_group_takes_its_frame_records_along() {
    let with_thunk = |name: &str, tables: &str| {
        plan().assembly(&format!(
            r#".cfi_sections {tables}
            .section .text.thunk,"axG",@progbits,thunk,comdat
            .weak thunk; thunk: .cfi_startproc; mov $7, %eax; ret; .cfi_endproc
            .text
            .globl {name}; {name}: .cfi_startproc; jmp thunk; .cfi_endproc"#
        ))
    };
    for tables in [".eh_frame", ".debug_frame"] {
        let folder = linked(&[&with_thunk("a", tables), &with_thunk("b", tables), &with_thunk("c", tables)]);
        let described = folder.shell(
            r"ld.lld-22 -shared all.o -o all.so
              readelf --debug-dump=frames all.so | sed -nE 's/.* FDE .*pc=([0-9a-f]+)\..*/0x\1/p' |
              llvm-addr2line-22 -f -e all.so | sed -n '1~2p' | sort; readelf -wf all.o | grep -c FDE",
        );
        assert_eq!(described, "a\nb\nc\nthunk\n4\n");
    }
}

#[test]
fn what_describes_the_object_is_said_once() {
    let input = |compiler: &str, flags: &str| {
        let ir = format!(
            r#"!llvm.module.flags = !{{{flags}}}
            !0 = !{{i32 8, !"cf-protection-branch", i32 1}}
            !1 = !{{i32 8, !"cf-protection-return", i32 1}}
            !llvm.ident = !{{!2}}
            !2 = !{{!"{compiler}"}}"#
        );
        plan().piece(Role::Notes, &ir)
    };
    let (both, only_return, neither) = (input("one", "!0, !1"), input("two", "!1"), plan().data(""));
    let features = |plans: &[&Plan]| linked(plans).shell("readelf -nW all.o | sed -n 's/.*x86 feature: //p'");
    assert_eq!(features(&[&both, &both]), "IBT, SHSTK\n");
    assert_eq!(features(&[&both, &only_return]), "SHSTK\n");
    assert_eq!(features(&[&both, &neither]), "");

    let executable = plan().assembled(r#".section .note.GNU-stack,"x",@progbits"#);
    let folder = linked(&[&both, &only_return, &executable, &both]);
    assert_eq!(folder.shell("readelf -p .comment all.o | grep -oE 'one|two'"), "one\ntwo\n");
    assert_eq!(folder.shell("readelf -SW all.o | grep GNU-stack | grep -o ' X '"), " X \n");
    assert_eq!(folder.count_sections(".note.GNU-stack"), 1);
}

#[test]
fn a_plain_function_beside_one_that_splits_its_stack_is_noted() {
    let splitting = plan().code("declare void @g()\ndefine void @f() \"split-stack\" { call void @g()\nret void }");
    let count = |plans: &[&Plan]| linked(plans).count_sections(".note.GNU-no-split-stack");
    let (variable, function) = (plan().data("@v = global i8 0"), plan().code(&returning("", "h", 0)));
    assert_eq!([count(&[&splitting, &variable]), count(&[&splitting, &function])], [0, 1]);
}

#[test]
fn partitions_can_have_more_sections_between_them_than_a_symbol_can_name() {
    let part = |range: std::ops::Range<u32>| {
        let source: String =
            range.map(|n| format!(".section .text.{n}\n.globl f{n}\nf{n}: mov ${n}, %eax; ret\n")).collect();
        plan().assembled(&source)
    };
    let main = plan().code(&printing(&["f0", "f65279", "f65999"]));
    let folder = Folder::new().with("all.o", write(&[&part(0..33_000), &part(33_000..66_000), &main]).unwrap());
    assert_eq!(folder.count_sections(".symtab_shndx"), 1);
    assert_eq!(folder.run("all.o"), "0 65279 65999 ");
}

#[test]
fn code_for_aarch64_is_padded_and_mapped() {
    let input = |name: &str| {
        let ir = format!("define void @{name}() align 16 {{ call void asm sideeffect \".word 5\", \"\"()\nret void }}");
        plan().options("-mtriple=aarch64-linux-gnu").code(&ir)
    };
    let folder = linked(&[&input("a"), &input("b")]);
    let listing = folder.shell("llvm-objdump-22 -d --no-show-raw-insn all.o | grep -oE '[.]word|ret|nop|udf'");
    assert_eq!(listing.split_whitespace().collect::<Vec<_>>(), [".word", "ret", "nop", "nop", ".word", "ret"]);
    assert!(refusal(&[&input("a"), &plan().data("")]).ends_with("different machines"));
}
