//! What lies outside the IR and has given other caches stale results: profiles, included files, paths and the CPU.

use crate::support::*;

#[test]
fn a_profile_that_is_replaced_at_the_same_path_counts() {
    let sandbox = sandbox();
    sandbox.write("a.c", "int left(int), right(int);\nint pick(int x) { return x ? left(x) + 1 : right(x) + 2; }\n");
    let hash = sandbox.shell(
        "clang-22 -O2 -fprofile-instr-generate -S -emit-llvm a.c -o - | sed -n 's/^@__profd_pick.*{ i64 [-0-9]*, i64 \\([0-9]*\\),.*/\\1/p'",
    );
    let objects = [1, 99_999].map(|taken| {
        sandbox.write("p.txt", format!("pick\n{}\n2\n100000\n{taken}\n", hash.trim()));
        sandbox.shell("llvm-profdata-22 merge p.txt -o p.profdata");
        emit_ir(&sandbox, "a.c", &["-fprofile-use=p.profdata"], "a.bc");
        let cold = sandbox.fresh();
        ["a.c", "a.bc", "p.profdata"].into_iter().for_each(|file| cold.write(file, sandbox.read(file)));
        let [objects, expected] = [&sandbox, &cold].map(|sandbox| {
            sandbox.shell("optd-cc clang-22 -O2 -fprofile-use=p.profdata -c a.c -o launched.o");
            assert_eq!(sandbox.outcomes().pop().unwrap(), "per-function");
            sandbox.build("a.bc", "a.o", &[]);
            ["launched.o", "a.o"].map(|object| sandbox.read(object))
        });
        assert!(objects == expected);
        objects
    });
    assert!(objects[0][0] != objects[1][0] && objects[0][1] != objects[1][1]);
}

#[test]
fn a_watch_reads_an_included_file_again() {
    let sandbox = sandbox();
    sandbox.write("a.c", r#"__asm__(".data; data: .incbin \"x.bin\"; .text"); extern char data[]; int puts(char *); int main(void) { puts(data); }"#);
    // One for the front end, and one in the watched folder.
    ["x.bin", "ir/x.bin"].iter().for_each(|name| sandbox.write(name, "none\0"));
    emit_ir(&sandbox, "a.c", &[], "ir/a.bc");
    sandbox.optd(&["watch", "ir", "--out", "obj"]);
    for word in ["one", "two"] {
        sandbox.write("ir/x.bin", format!("{word}\0"));
        sandbox.optd(&["wait"]);
        assert_eq!(output_of(&sandbox, "obj/a.o").trim(), word);
    }
}

#[test]
fn an_object_names_no_side_file_of_another_output() {
    let sandbox = sandbox();
    sandbox.write("a.c", "int main(void) { return 0; }");
    for (folder, other) in [("first", "second"), ("second", "first")] {
        let dwo = format!("{folder}/a.dwo");
        emit_ir(&sandbox, "a.c", &["-g", "-gsplit-dwarf", "-Xclang", "-split-dwarf-file", "-Xclang", &dwo], "a.bc");
        assert_contains(&sandbox.shell("llvm-dis-22 a.bc -o -"), &[&dwo]);
        sandbox.build("a.bc", &format!("{folder}/a.o"), &[]);
        assert!(!String::from_utf8_lossy(&sandbox.read(format!("{folder}/a.o"))).contains(other));
    }
}

#[test]
fn no_key_depends_on_the_machines_own_cpu() {
    let sandbox = sandbox();
    sandbox.write("a.ll", "define i32 @bits(i32 %x) {\n  %n = call i32 @llvm.ctpop.i32(i32 %x)\n  ret i32 %n\n}\n");
    assert_fails(sandbox.try_optd(&["build", "a.ll", "-o", "a.o", "--cpu", "native"]), 1, &["native"]);
    sandbox.build("a.ll", "a.o", &[]);
    assert!(!sandbox.shell("llvm-objdump-22 -d a.o").contains("popcnt"));
}
