//! Edits: what they rebuild, and that nothing stale comes back.

use crate::Project;

const TWO_LEAVES: &str = "
    __attribute__((noinline)) int left(int x) { return x + 1; }
    __attribute__((noinline)) int right(int x) { return x * 3; }
    int main(int n, char **v) { return left(n) + right(n); }";

/// Compiles each version in turn on one cache. Each must exit as stated, and have the bytes of a cold build.
fn replay(name: &str, level: &str, versions: &[(&str, i32)]) {
    let project = Project::new();
    for (source, status) in versions {
        project.write(name, source);
        project.rebuilt(&format!("{level} -c {name} -o warm.o"));
        assert_eq!(project.exit_status("warm.o"), *status, "{source}");
    }
    project.optd(&["invalidate", "--all"]);
    assert!(!project.rebuilt(&format!("{level} -c {name} -o cold.o")).is_empty());
    assert!(project.read("warm.o") == project.read("cold.o"));
}

#[test]
fn an_edit_to_one_leaf_of_a_large_file_rebuilds_only_that() {
    let project = Project::new();
    let source: String = (0..100).map(|n| format!("int f{n}(int x) {{ return x * {n}; }}\n")).collect();
    project.write("big.c", &source);
    project.rebuilt("-O2 -c big.c");
    project.write("big.c", format!("// one more line\n{}", source.replace("x * 57", "x - 57")));
    assert_eq!(project.rebuilt("-O2 -c big.c"), ["f57"]);
}

#[test]
fn explain_and_invalidate_take_the_source_or_the_object() {
    let project = Project::new();
    project.write("m.c", TWO_LEAVES);
    project.rebuilt("-O2 -c m.c -o out.o");
    project.write("m.c", TWO_LEAVES.replace("x + 1", "x + 2"));
    project.rebuilt("-O2 -c m.c -o out.o");
    for path in ["m.c", "out.o"] {
        assert!(project.optd(&["explain", path, "left"]).contains("left was edited"));
        assert!(project.optd(&["analyze", path, "--function", "right"]).contains("right"));
        project.optd(&["invalidate", path, "--function", "right"]);
        let rebuilt = project.rebuilt("-O2 -c m.c -o out.o");
        assert!(rebuilt.contains(&"right".into()) && !rebuilt.contains(&"left".into()), "{rebuilt:?}");
    }
}

#[test]
fn a_second_checkout_reuses_the_first() {
    let project = Project::new();
    let source = format!("{TWO_LEAVES} const char *where(void) {{ return __FILE__; }}");
    let build = |checkout: &str, flags: &str| {
        project.write(format!("{checkout}/m.c"), &source);
        project.shell(&format!("cd {checkout}; optd-cc clang-22 -O2 {flags} -c $PWD/m.c"));
        assert_eq!(project.outcome(), "per-function");
        project.last()["first_rebuilt"].take()
    };
    build("first", "-ffile-prefix-map=$PWD=.");
    assert_eq!(build("second", "-ffile-prefix-map=$PWD=."), serde_json::json!([]));
    assert_eq!(build("third", ""), serde_json::json!(["where"]));
    assert!(project.text("third/m.o").contains("third/m.c"));
}

#[test]
fn line_numbers_follow_an_added_line() {
    let project = Project::new();
    for (padding, rebuilds) in [("", true), ("\n", false), ("\n\n", false)] {
        project.write("m.c", format!("{padding}{TWO_LEAVES}"));
        assert_eq!(!project.rebuilt("-O2 -g -c m.c").is_empty(), rebuilds);
        project.shell("clang-22 -O2 -g -c m.c -o clang.o");
        let rows =
            |object| project.shell(&format!("llvm-dwarfdump-22 --debug-line {object} | grep ^0x | grep -v end_seq"));
        assert_eq!(rows("m.o"), rows("clang.o"));
    }
}

#[test]
fn files_that_the_source_pulls_in_are_read_again() {
    let project = Project::new();
    project.write("embed.c", "const char data[] = {\n#embed \"x.bin\"\n}; int main(void) { return data[0]; }");
    project.write(
        "incbin.c",
        r#"__asm__(".data; data: .incbin \"x.bin\"; .text"); extern char data[]; int main(void) { return data[0]; }"#,
    );
    for byte in [7, 9] {
        project.write("x.bin", [byte]);
        project.rebuilt("-O2 -std=c23 -c embed.c");
        assert_eq!(project.cc("-O2 -c incbin.c"), "asm-include");
        assert_eq!([project.exit_status("embed.o"), project.exit_status("incbin.o")], [i32::from(byte); 2]);
    }
}

#[test]
fn a_source_that_changes_during_its_compile_poisons_nothing() {
    let project = Project::new();
    project.write("b.c", "int main(void) { return 7; }");
    project.script("cc", r#"clang-22 "$@"; cp b.c a.c"#);
    project.shell("cp a.c original; optd-cc ./cc -O2 -c a.c; cp original a.c");
    assert_eq!((project.outcome().as_str(), project.exit_status("a.o")), ("per-function", 7));
    project.rebuilt("-O2 -c a.c");
    assert_eq!(project.exit_status("a.o"), 42);
}

#[test]
fn a_static_outlives_the_loss_of_one_caller() {
    let source = |call: &str| {
        format!(
            "__attribute__((noinline)) static int d(int x, int dead) {{ return x * 5; }}
             static int b(int x) {{ return d(x, 0) + 1; }} int c(int x) {{ return {call}; }}
             int main(int n, char **v) {{ return b(n) + c(n); }}"
        )
    };
    let edited_callee = source("x").replace("x * 5", "x * 6");
    replay("m.c", "-O2", &[(&source("b(x)"), 12), (&source("d(x, x)"), 11), (&source("x"), 7), (&edited_callee, 8)]);
}

#[test]
fn a_global_stops_being_constant_when_it_gains_a_writer() {
    let get = "static int g; __attribute__((noinline)) int get(void) { return g; } int main(void) { return get(); }";
    let set = format!("{get} int other(int); __attribute__((constructor)) void set(int n) {{ g = n + 2; }}");
    replay("m.c", "-O2", &[(get, 0), (&set, 3)]);
}

#[test]
fn a_shared_lookup_table_survives_an_edit_to_one_user() {
    let source = "static int pick(int x) {
            switch (x) { case 0: return 9; case 1: return 4; case 2: return 7; case 3: return 1; case 4: return 30; }
            return 0;
        }
        __attribute__((noinline)) int a(int x) { return pick(x) + 1; }
        __attribute__((noinline)) int b(int x) { return pick(x + 1); }
        int main(int n, char **v) { return a(n) + b(n); }";
    replay("m.c", "-O2", &[(source, 12), (&source.replace("pick(x) + 1", "pick(x) + 2"), 13)]);
}

#[test]
fn destructor_aliases_survive_a_second_build() {
    let source = "int count; struct Base { virtual ~Base(); }; struct Derived : Base { ~Derived(); };
        Base::~Base() { count += 2; } Derived::~Derived() {}
        int main() { Base *volatile object = new Derived; delete object; return count; }";
    replay("m.cc", "-O1", &[(source, 2), (source, 2), (&source.replace("+= 2", "+= 3"), 3)]);
}
