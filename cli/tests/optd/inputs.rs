//! What front ends write, and what goes wrong with it.

use crate::support::*;

#[test]
fn the_encoding_loses_nothing() {
    let sandbox = sandbox();
    sandbox.write("in.ll", std::fs::read(fixture("ir/everything.ll")).unwrap());
    sandbox.build("in.ll", "out.ll", &["-O0", "--emit=ll", "--strict"]);
    let normal = |file: &str| sandbox.shell(&format!("opt-22 -S {file} | sed -e 's/ *;.*//' -e '/^$/d'"));
    assert_eq!(normal("out.ll"), normal("in.ll"));
}

#[test]
fn every_detail_is_in_the_fingerprint() {
    let original = std::fs::read_to_string(fixture("ir/everything.ll")).unwrap();
    let sandbox = sandbox();
    let rebuilt = |text: &str| {
        sandbox.write("in.ll", text);
        sandbox.build("in.ll", "out.ll", &["-O0", "--emit=ll", "--strict"]).rebuilt
    };
    rebuilt(&original);
    for (from, to, function) in [
        ("add nuw", "add nsw", "flags"),
        ("udiv exact", "udiv", "flags"),
        ("nnan nsz contract", "nnan nsz", "flags"),
        ("range(i32 0, 9)", "range(i32 0, 8)", "flags"),
        ("byval({ i8, i64 })", "byval({ i8, i32 })", "flags"),
        ("(8, 12)", "(8, 16)", "flags"),
        ("acq_rel monotonic", "acq_rel acquire", "memory"),
        ("seq_cst, align 16", "seq_cst, align 8", "memory"),
        ("i32 0, i32 10", "i32 0, i32 11", "memory"),
        ("i32 7, i32 poison", "i32 6, i32 poison", "memory"),
        ("initialexec", "localexec", "memory"),
        ("i32 -1, label", "i32 -2, label", "control"),
        ("notail call", "call", "control"),
        ("alignstack ", "", "control"),
        ("prefix i32 5", "prefix i32 6", "resolver"),
    ] {
        assert_eq!(rebuilt(&original.replacen(from, to, 1)), [function], "{from} -> {to}");
    }
    assert!(
        rebuilt(&original.replace("!7", "!70").replace("#1", "#5").replace("%17", "%named").replace("%18", "%17"))
            .is_empty()
    );
}

#[test]
fn bad_input_is_named_and_harms_nothing() {
    let sandbox = sandbox();
    sandbox.write("good.ll", printing(1));
    sandbox.build("good.ll", "out.o", &[]);
    let (good, pid) = (sandbox.read("out.o"), sandbox.json(&["status"])["pid"].clone());
    let unverifiable = "define i32 @f() {\n  %a = add i32 %b, 1\n  %b = add i32 1, 1\n  ret i32 %a\n}\n";
    let with_debug_flag =
        format!("{unverifiable}!llvm.module.flags = !{{!0}}\n!0 = !{{i32 2, !\"Debug Info Version\", i32 3}}\n");
    sandbox.write("unverifiable.ll", unverifiable);
    sandbox.shell("llvm-as-22 good.ll && llvm-as-22 -disable-verify unverifiable.ll");
    let bitcode = sandbox.read("good.bc");

    let cases: [(&str, &[u8], &[&str]); 12] = [
        ("source.c", b"// A comment.\n#include <stdio.h>\n", &["optd-cc", "-emit-llvm"]),
        ("source.cpp", b"/* A comment. */ namespace a {}\n", &["optd-cc", "-emit-llvm"]),
        ("empty.ll", b"", &["empty"]),
        ("comment.ll", b"; ModuleID = 'x'\n", &["empty"]),
        ("half.ll", b"define i32 @f() {\n  %a = add i32 1,", &["half.ll:2:", "expected"]),
        ("future.ll", b"define void @f() {\n  teleport i32 1\n}\n", &["future.ll:2:3", "opcode"]),
        ("invalid.ll", unverifiable.as_bytes(), &["invalid.ll:3", "does not dominate"]),
        ("debug.ll", with_debug_flag.as_bytes(), &["debug.ll:3", "does not dominate"]),
        ("invalid.bc", &sandbox.read("unverifiable.bc"), &["does not dominate"]),
        ("short.bc", &bitcode[..bitcode.len() / 8 * 4], &["truncated"]),
        ("object.bc", &good, &["neither"]),
        ("target.ll", b"target triple = \"nonsense-none\"\n", &["nonsense"]),
    ];
    for (name, bytes, fragments) in cases {
        sandbox.write(name, bytes);
        assert_fails(sandbox.try_optd(&["build", name, "-o", "out.o"]), 1, &[&[name], fragments].concat());
        assert!(sandbox.read("out.o") == good, "{name}");
    }
    assert_fails(sandbox.try_optd(&["build", "missing.ll", "-o", "out.o"]), 1, &["missing.ll", "No such file"]);
    assert_fails(sandbox.try_optd(&["build", "good.ll", "-o", "good.ll"]), 1, &["both the input and the output"]);
    assert_fails(sandbox.try_optd(&["build", "good.ll", "-o", "out.o", "--cpu", "abacus"]), 1, &["abacus"]);
    assert_fails(sandbox.try_optd(&["build", "good.ll", "-o", "out.o", "-O4"]), 2, &["0, 1, 2, 3, s, z"]);
    assert_eq!(sandbox.json(&["status"])["pid"], pid);
}

#[test]
fn bitcode_from_a_newer_llvm_says_so() {
    // An identification block for "LLVM99.0.0" with epoch 1, in unabbreviated records.
    let mut bits: Vec<bool> = Vec::new();
    let fixed = |bits: &mut Vec<bool>, value: u32, width: u32| bits.extend((0..width).map(|bit| value >> bit & 1 == 1));
    let record = |bits: &mut Vec<bool>, code: u32, values: &[u8]| {
        [(3, 5), (code, 6), (values.len() as u32, 6)].into_iter().for_each(|(value, width)| fixed(bits, value, width));
        values.iter().for_each(|&value| fixed(bits, u32::from(value & 31) | 32 | u32::from(value >> 5) << 6, 12));
    };
    [(0xDEC0_4342, 32), (1, 2), (13, 8), (5, 4), (0, 18), (6, 32)]
        .into_iter()
        .for_each(|(value, width)| fixed(&mut bits, value, width));
    record(&mut bits, 1, b"LLVM99.0.0");
    record(&mut bits, 2, &[1]);
    bits.resize(9 * 32, false);
    let block = bits.chunks(8).map(|byte| byte.iter().rev().fold(0, |all, &bit| all << 1 | u8::from(bit)));

    let sandbox = sandbox();
    sandbox.write("good.ll", printing(1));
    sandbox.shell("llvm-as-22 good.ll");
    let good = sandbox.read("good.bc");
    let module = &good[12 + 4 * usize::from(good[8])..];
    sandbox.write("new.bc", block.chain(module.iter().copied()).collect::<Vec<u8>>());
    assert_fails(sandbox.try_optd(&["build", "new.bc", "-o", "out.o"]), 1, &["new.bc", "newer LLVM"]);
}

#[test]
fn a_file_that_workers_read_in_shares_gives_the_same_object() {
    let sandbox = sandbox();
    let functions: String =
        (0..9).map(|n| format!("__attribute__((noinline)) int f{n}(int i) {{ return bulk[i + {n}]; }}\n")).collect();
    let source = format!("const char bulk[] = \"{}\";\n{functions}", "\\377xyz".repeat(500_000));
    let with_labels = "int g(int i) { static void *t[] = {&&a, &&b}; goto *t[i]; a: return f1(i); b: return f2(i); }";
    for (extra, fallback) in
        [(with_labels, None), ("void g(void) { __asm__(\".include \\\"unit.s\\\"\"); }", Some("asm-include"))]
    {
        sandbox.write("unit.s", "nop\n");
        sandbox.write("unit.c", format!("{source}{extra}"));
        emit_ir(&sandbox, "unit.c", &[], "unit.bc");
        sandbox.shell("llvm-dis-22 unit.bc && optd build unit.ll -o text.o && optd status --zero");
        assert_eq!(sandbox.build("unit.bc", "unit.o", &[]).fallback.as_deref(), fallback);
        assert_eq!(sandbox.json(&["status"])["steps"]["read"]["misses"], 2);
        assert!(sandbox.read("unit.o") == sandbox.read("text.o"));
    }
}

#[test]
fn text_works_however_it_was_saved() {
    let sandbox = sandbox();
    let text = printing(7);
    let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let old_mac = format!("; ModuleID = 'a.c'\n{text}").replace('\n', "\r");
    let latin1 = [b"; caf\xe9\n", text.as_bytes()].concat();
    let forms = [text.replace('\n', "\r\n").into(), old_mac.into(), format!("\u{feff}{text}").into(), utf16, latin1];
    sandbox.write("plain.ll", &text);
    sandbox.build("plain.ll", "plain.o", &[]);
    for form in forms {
        sandbox.write("mes données/été 1.ll", form);
        assert!(sandbox.build("mes données/été 1.ll", "sortie é/a b.o", &[]).rebuilt.is_empty());
        assert!(sandbox.read("sortie é/a b.o") == sandbox.read("plain.o"));
    }
    sandbox
        .shell("optd build - -o - < plain.ll | cmp - plain.o && optd build plain.ll -o /dev/null && test -c /dev/null");
}

#[test]
fn ir_that_is_all_optnone_gets_a_warning() {
    let sandbox = sandbox();
    sandbox.write("unit.c", "int main(void) { return 0; }");
    sandbox.shell("clang-22 -emit-llvm -c unit.c");
    for _ in 0..2 {
        assert_contains(
            &sandbox.shell("optd build unit.bc -o unit.o 2>&1"),
            &["warning", "optnone", "-disable-llvm-passes"],
        );
    }
    output_of(&sandbox, "unit.o");
    assert!(sandbox.build("unit.bc", "unit.o", &["-O0"]).warnings.is_empty());
}

#[test]
fn bitcode_from_llvm_14_is_upgraded() {
    let sandbox = sandbox();
    sandbox.write(
        "old.ll",
        "target triple = \"x86_64-pc-linux-gnu\"\n@text = private constant [4 x i8] c\"old\\00\"\n\
         declare i32 @puts(i8*)\ndeclare void @llvm.memcpy.p0i8.p0i8.i64(i8*, i8*, i64, i1)\n\
         define i32 @main() {\n  %copy = alloca i8, i32 4\n\
           call void @llvm.memcpy.p0i8.p0i8.i64(i8* %copy, i8* getelementptr ([4 x i8], [4 x i8]* @text, i32 0, i32 0), i64 4, i1 false)\n\
           call i32 @puts(i8* %copy)\n  ret i32 0\n}\n",
    );
    sandbox.shell("llvm-as-14 old.ll");
    sandbox.build("old.bc", "old.o", &["--strict"]);
    assert_eq!(output_of(&sandbox, "old.o"), "old\n");
}

/// The recipe in `docs/inputs.md`.
#[test]
fn rustc_ir_links_and_runs() {
    let sandbox = sandbox();
    let build = |factor: u32| {
        sandbox.write(
            "app.rs",
            format!(
                "#[inline(never)] #[unsafe(no_mangle)] fn scale(x: usize) -> usize {{ x * {factor} }}\n\
                 fn main() {{ let mut m = std::collections::BTreeMap::new();\n\
                 for w in \"b a c a\".split(' ') {{ *m.entry(w.to_string()).or_insert(0) += scale(w.len()); }}\n\
                 let caught = std::panic::catch_unwind(|| m[\"z\"]).is_err(); println!(\"{{m:?}} {{caught}}\"); }}"
            ),
        );
        sandbox.shell(
            "rustc -C opt-level=2 -C no-prepopulate-passes -C codegen-units=1 -C prefer-dynamic --emit=llvm-bc app.rs",
        );
        let built = sandbox.build("app.bc", "app.o", &["--function-sections", "--data-sections", "--strict"]);
        sandbox.shell(&format!("cc app.o {} -o app", optd_harness::programs::rust_libraries()));
        assert_eq!(
            sandbox.shell("./app"),
            format!("{{\"a\": {}, \"b\": {factor}, \"c\": {factor}}} true\n", factor * 2)
        );
        built
    };
    assert!(build(3).functions > 50);
    let edited = build(5);
    assert!(edited.rebuilt("scale") && edited.rebuilt.len() < 5, "{:?}", edited.rebuilt);
}

#[test]
fn aarch64_is_split_and_runs() {
    let sandbox = sandbox();
    sandbox.write(
        "unit.c",
        "static long total; static const char *const words[] = {\"zero \", \"one \", \"two \"};\n\
         static void sys(long n, long a, long b, long c) { register long x8 __asm__(\"x8\") = n, x0 __asm__(\"x0\") = a, x1 __asm__(\"x1\") = b, x2 __asm__(\"x2\") = c;\n\
           __asm__ volatile(\"svc 0\" : \"+r\"(x0) : \"r\"(x8), \"r\"(x1), \"r\"(x2) : \"memory\"); }\n\
         __attribute__((noinline)) static void say(int n) { const char *w = words[n]; long l = 0; while (w[l]) l++; total += l * 1.5; sys(64, 1, (long)w, l); }\n\
         __attribute__((noinline)) int pick(int n) { return V; }\n\
         void _start(void) { for (volatile int i = 0; i < 3; i++) say(pick(i)); sys(93, total != 19, 0, 0); }",
    );
    let flags = ["--target=aarch64-linux-gnu", "-ffreestanding", "-mbranch-protection=standard", "-funwind-tables"];
    for (version, expected, rebuilt) in [("-DV=n", "zero one two ", 4), ("-DV=2-n", "two one zero ", 2)] {
        emit_ir(&sandbox, "unit.c", &[&flags[..], &[version]].concat(), "unit.bc");
        let built = sandbox.build("unit.bc", "unit.o", &["--strict"]);
        assert!(built.rebuilt("pick") && built.rebuilt.len() <= rebuilt, "{:?}", built.rebuilt);
        assert_eq!(
            sandbox.shell("ld.lld-22 -z force-bti --fatal-warnings unit.o -o program && qemu-aarch64 program"),
            expected
        );
    }
}

#[test]
fn other_targets_are_compiled_whole_and_cached() {
    let sandbox = sandbox();
    sandbox.write("unit.c", "double half(double x) { return x / 2; }");
    for (target, format) in [
        ("powerpc64le-linux-gnu", "elf64-powerpc"),
        ("riscv64-linux-gnu", "elf64-littleriscv"),
        ("arm64-apple-macos", "Mach-O"),
        ("x86_64-windows-msvc", "COFF"),
    ] {
        emit_ir(&sandbox, "unit.c", &[&format!("--target={target}")], "unit.bc");
        let built = sandbox.build("unit.bc", "unit.o", &[]);
        assert_eq!((built.fallback.as_deref(), &built.rebuilt[..]), (Some("target"), &["half".to_owned()][..]));
        assert_contains(&sandbox.shell("llvm-readobj-22 -h unit.o"), &[format]);
        assert!(sandbox.build("unit.bc", "again.o", &[]).rebuilt.is_empty());
        assert_fails(sandbox.try_optd(&["build", "unit.bc", "-o", "strict.o", "--strict"]), 1, &["unit.bc", "target"]);
    }
    assert_eq!(sandbox.json(&["status"])["fallbacks"]["target"], 8);
    assert!(!sandbox.path("strict.o").exists());
}
