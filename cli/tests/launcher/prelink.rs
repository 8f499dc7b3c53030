//! `-flto -c`: objects that are built function by function, and that any LTO link takes as it takes clang's.

use optd_harness::Built;

use crate::Project;

const KINDS: [&str; 2] = ["-flto", "-flto=thin"];

const LIBRARY_C: &str = r#"
static int scale = 3;
static int unused(void) { return 9; }
static int scaled(int n) { return n * scale; }
int far(int n) { return scaled(n) + 1; }
__attribute__((weak)) int replaceable(void) { return 1; }
int also_far(int) __attribute__((alias("far")));
int sum(const int *a, int n) { int s = 0; for (int i = 0; i < n; i++) s += a[i]; return s; }
const char *word(int n) { switch (n) { case 0: return "a"; case 1: return "bb"; case 2: return "ccc"; } return ""; }
int jump(int n) { static void *to[] = { &&one, &&two }; goto *to[n & 1]; one: return 5; two: return 6; }
_Thread_local int mine = 2;
int started;
__attribute__((constructor)) static void start(void) { started = 4; }
__attribute__((used)) static int kept = 8;
"#;

const MAIN_C: &str = r#"
int printf(const char *, ...), far(int), also_far(int), sum(const int *, int), jump(int);
const char *word(int);
extern _Thread_local int mine;
extern int started;
int replaceable(void) { return 7; }
int main(int count, char **arguments) {
    int a[] = { count, far(count), also_far(2), replaceable(), mine, started, jump(count) };
    printf("%d %s\n", sum(a, 7), word(count));
}
"#;

const SHAPES_H: &str = r#"
#include <iostream>
#include <string>
struct Shape { virtual ~Shape(); virtual int sides() const; };
struct Square : Shape { int sides() const override { return 4; } };
__attribute__((noinline)) inline int next() { static int count = 0; return ++count; }
template <class T> struct Registry { static inline int id = next(); };
Shape *make(int kind);
extern std::string title;
extern "C" int in_assembly;
"#;

const LIBRARY_CPP: &str = r#"
#include "shapes.h"
asm(".pushsection .data\n.globl in_assembly\nin_assembly: .long 11\n.popsection");
namespace { struct Triangle : Shape { int sides() const override { return 3; } }; }
Shape::~Shape() {}
int Shape::sides() const { throw Registry<int>::id; }
Shape *make(int kind) { return kind == 3 ? new Triangle : kind == 4 ? new Square : new Shape; }
std::string title = "sides";
"#;

const MAIN_CPP: &str = r#"
#include "shapes.h"
int main(int count, char **) {
    std::cout << title << ' ' << make(count + 2)->sides() << make(4)->sides() << Square().sides() << ' ';
    try { make(0)->sides(); } catch (int id) { std::cout << id << Registry<int>::id << next() << ' ' << in_assembly; }
}
"#;

/// Each program's extension, its compiler, and what it prints.
const PROGRAMS: [(&str, &str, &str); 2] = [("c", "clang-22", "31 bb\n"), ("cpp", "clang++-22", "sides 344 112 11")];

fn project() -> Project {
    let project = Project::new();
    for (name, text) in [
        ("library.c", LIBRARY_C),
        ("main.c", MAIN_C),
        ("shapes.h", SHAPES_H),
        ("library.cpp", LIBRARY_CPP),
        ("main.cpp", MAIN_CPP),
    ] {
        project.write(name, text);
    }
    project
}

fn disassemble(project: &Project, object: &str) -> String {
    project.shell(&format!("llvm-dis-22 {object} -o -"))
}

/// All that a linker reads before it compiles: the symbols with their flags, the comdats and the libraries.
fn symbol_table(project: &Project, object: &str) -> Vec<String> {
    let table = project.shell(&format!("llvm-lto2-22 dump-symtab {object}; llvm-nm-22 {object}"));
    let mut lines: Vec<String> = table.lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

/// What says which kind of LTO an object is for: its flags, and the blocks and records that only some bitcode has.
fn kind_marks(project: &Project, object: &str) -> String {
    project.shell(&format!(
        "llvm-dis-22 {object} -o - | grep -oE '!\\{{i32 [0-9], !\"[^}}]*' | sort
         llvm-bcanalyzer-22 -dump {object} | grep -oE '<([A-Z_]*SUMMARY_BLOCK|HASH|SYMTAB_BLOCK|FLAGS op0=[0-9]+)'"
    ))
}

#[test]
fn objects_link_without_optd_and_beside_clangs() {
    let project = project();
    for (extension, compiler, expected) in PROGRAMS {
        for kind in KINDS {
            for name in ["library", "main"] {
                let arguments = format!("-O2 {kind} -c {name}.{extension}");
                project.rebuilt(&format!("{arguments} -o {name}.o"));
                project.shell(&format!("clang-22 {arguments} -o clang-{name}.o"));
                let [ours, theirs] = [format!("{name}.o"), format!("clang-{name}.o")];
                assert_eq!(symbol_table(&project, &ours), symbol_table(&project, &theirs), "{arguments}");
                assert_eq!(kind_marks(&project, &ours), kind_marks(&project, &theirs), "{arguments}");
            }
            for (linker, objects) in [
                ("lld", "library.o main.o"),
                ("bfd", "library.o main.o"),
                ("lld", "library.o clang-main.o"),
                ("bfd", "clang-library.o main.o"),
            ] {
                let link = format!("{compiler} -O2 {kind} -fuse-ld={linker} {objects} -o program");
                assert_eq!(project.shell(&format!("{link}; ./program")), expected, "{link}");
            }
        }
    }
}

#[test]
fn a_plain_link_optimizes_across_files() {
    let project = project();
    for level in ["-O1", "-O2", "-O3", "-Os", "-Oz"] {
        for kind in ["-flto=full", "-flto=auto", "-flto=thin"] {
            project.rebuilt(&format!("{level} {kind} -c library.c"));
            project.rebuilt(&format!("{level} {kind} -c main.c"));
            assert!(!disassemble(&project, "library.o").contains("scaled"), "{level} {kind}");
            assert!(disassemble(&project, "main.o").contains("call i32 @far("));
            // Full LTO has no inliner at -O1.
            project.shell(&format!("clang-22 -O2 {kind} -fuse-ld=lld library.o main.o -o program"));
            let code = project.shell("llvm-objdump-22 --disassemble-symbols=main program");
            assert!(code.contains("<printf") && !code.contains("far>"), "{level} {kind}: {code}");
            assert_eq!(project.shell("./program"), PROGRAMS[0].2);
        }
    }
}

#[test]
fn what_only_the_link_can_use_is_kept() {
    let project = project();
    project.write(
        "kept.cpp",
        r#"#pragma comment(lib, "m")
           struct Base { virtual int f(); }; int Base::f() { return 1; }
           void helper();
           extern inline __attribute__((gnu_inline)) void copy() { helper(); }
           auto address() { return &copy; }"#,
    );
    for kind in KINDS {
        project.rebuilt(&format!("-O2 {kind} -c kept.cpp"));
        let text = disassemble(&project, "kept.o");
        for part in ["!llvm.dependent-libraries", ", !type !", "define available_externally void @_Z4copyv"] {
            assert!(text.contains(part), "{kind} lost {part}: {text}");
        }
    }
}

#[test]
fn an_edit_rebuilds_what_it_reaches_and_gives_the_bytes_of_a_cold_build() {
    for flags in ["-O2 -flto", "-O2 -flto=thin", "-O2 -g -flto", "-O2 -g -flto=thin"] {
        let arguments = format!("{flags} -fdebug-compilation-dir=. -c library.c -o library.o");
        let (warm, mut source) = (project(), LIBRARY_C.to_owned());
        assert!(warm.rebuilt(&arguments).contains(&"sum".into()));
        let edits: [(&str, &str, &[&str]); 3] = [
            ("s += a[i];", "\n\ns ^= a[i];", &["sum"]),
            ("n * scale", "n * n * scale", &["far", "scaled"]),
            ("static int scale ", "\n// All lines move.\nstatic int scale ", &[]),
        ];
        for (before, after, expected) in edits {
            source = source.replace(before, after);
            warm.write("library.c", &source);
            let mut rebuilt = warm.rebuilt(&arguments);
            rebuilt.sort();
            assert_eq!(rebuilt, expected, "{flags}: {after}");
        }
        let cold = project();
        cold.write("library.c", &source);
        cold.rebuilt(&arguments);
        assert!(cold.read("library.o") == warm.read("library.o"), "{flags}");
    }
}

#[test]
fn debug_info_reaches_the_program_with_todays_lines() {
    let project = project();
    for kind in KINDS {
        for added in [0, 3] {
            let source = format!("{}{LIBRARY_C}", "\n".repeat(added));
            project.write("library.c", &source);
            project.rebuilt(&format!("-O2 -g {kind} -c library.c"));
            project.rebuilt(&format!("-O2 -g {kind} -c main.c"));
            project.shell(&format!("clang-22 -O2 -g {kind} -c library.c -o clang.o"));
            assert_eq!(kind_marks(&project, "library.o"), kind_marks(&project, "clang.o"));
            let place = project.shell(&format!(
                "clang-22 -O2 {kind} -fuse-ld=lld -rdynamic library.o main.o -o program
                 llvm-dwarfdump-22 --verify --quiet program
                 llvm-symbolizer-22 --obj=program 0x$(llvm-nm-22 program | grep ' T word$' | cut -c-16)"
            ));
            let line = source.lines().position(|line| line.contains("*word(")).unwrap() + 1;
            assert!(place.contains(&format!("library.c:{line}:")), "{kind}: {place}");
        }
        project.rebuilt(&format!("-O2 -g {kind} -c library.cpp"));
        project.rebuilt(&format!("-O2 -g {kind} -c main.cpp"));
        let link = format!("clang++-22 -O2 {kind} -fuse-ld=lld library.o main.o -o program");
        assert_eq!(project.shell(&format!("{link}; ./program")), PROGRAMS[1].2);
        assert!(project.shell("llvm-dwarfdump-22 --name=Triangle program").contains("DW_TAG_structure_type"));
    }
}

/// With macro info a module is compiled in one piece.
#[test]
fn a_module_that_is_compiled_whole_is_the_same_kind_of_object() {
    let project = project();
    for kind in KINDS {
        let arguments = format!("-O2 -g -fdebug-macro {kind} -c library.c");
        assert_eq!(project.cc(&arguments), "debug-info");
        project.shell(&format!("clang-22 {arguments} -o clang.o"));
        assert_eq!(kind_marks(&project, "library.o"), kind_marks(&project, "clang.o"));
        let [ours, theirs] = ["library.o", "clang.o"].map(|object| {
            project.shell(&format!("llvm-dis-22 {object} -o - | grep -v '^[;^]' | sed 's/ *; preds.*//'"))
        });
        assert_eq!(ours, theirs, "{kind}");
    }
}

#[test]
fn the_flags_of_cmake_and_meson_are_taken_also_on_the_quick_path() {
    let project = Project::new();
    for flags in [
        "-O3 -DNDEBUG -flto=thin -fPIE -MD -MT a.o -MF a.o.d",
        "-flto -fdiagnostics-color=always -D_FILE_OFFSET_BITS=64 -Wall -Winvalid-pch -O2 -g -MD -MQ a.o -MF a.o.d",
        "-O2 -flto=auto -fno-fat-lto-objects -fno-split-lto-unit -fvisibility=hidden -ffunction-sections",
    ] {
        let [asked, quick] = [2, 1].map(|starts| {
            let command = format!("optd-cc clang-22 {flags} -o a.o -c a.c");
            project.shell(&format!("rm -f a.o loaded.*; LD_DEBUG=libs LD_DEBUG_OUTPUT=loaded {command}"));
            assert_eq!(project.outcome(), "per-function", "{flags}");
            assert_eq!(project.shell("grep -l 'calling init.*libclang-cpp' loaded.*").lines().count(), starts);
            project.read("a.o")
        });
        assert!(asked == quick && asked.starts_with(b"BC"), "{flags}");
        assert_eq!(project.exit_status("-flto -fuse-ld=lld a.o"), 42);
    }
}

#[test]
fn what_optd_cannot_honour_is_the_real_compilers() {
    let project = Project::new();
    for (flags, reason, detail) in [
        ("-flto -fwhole-program-vtables", "lto", "-fwhole-program-vtables"),
        ("-flto -fvirtual-function-elimination", "lto", "-fvirtual-function-elimination"),
        ("-flto -ffat-lto-objects", "lto", "-ffat-lto-objects"),
        ("-flto -fno-fat-lto-objects -ffat-lto-objects", "lto", "-ffat-lto-objects"),
        ("-flto=thin -funified-lto", "lto", "-funified-lto"),
        ("-flto=thin -fsplit-lto-unit", "lto", "-fsplit-lto-unit"),
        ("-flto=thin -fthin-link-bitcode=a.min", "lto", "-fthin-link-bitcode=a.min"),
        ("-flto -Xclang -emit-obj", "lto", "-flto with -emit-obj"),
        ("-flto -fwhole-program-vtables -fno-whole-program-vtables -O0", "unoptimized", "-O0"),
        ("-flto -fsanitize=cfi-icall -fno-sanitize-ignorelist", "sanitizer", "-fsanitize=cfi-icall"),
        ("-Xclang -emit-llvm-bc", "not-an-object", "the command writes no object"),
    ] {
        assert_eq!(project.like_clang(&format!("-O2 {flags} -c a.c"), &["a.o"]), reason, "{flags}");
        assert_eq!(project.last()["detail"], detail);
    }
    project.shell("clang-22 -O2 -flto=thin -c a.c -o thin.o; touch empty.index");
    assert_eq!(project.like_clang("-O2 -fthinlto-index=empty.index -c -x ir thin.o -o a.o", &["a.o"]), "lto");
}

fn build_program(project: &Project, objects: &str) -> Built {
    serde_json::from_str(&project.shell(&format!("optd build {objects} --export main -o all.o --json"))).unwrap()
}

#[test]
fn objects_of_both_kinds_are_one_program_that_is_split() {
    let project = project();
    project.write("library.cpp", LIBRARY_CPP.replace("asm(", "int in_assembly = 11; // "));
    for (extension, compiler, expected) in PROGRAMS {
        for debug in ["-g0", "-g"] {
            project.shell(&format!(
                "clang-22 -O2 {debug} -flto -c library.{extension} -o full.o
                 optd-cc clang-22 -O2 {debug} -flto=thin -c library.{extension} -o thin.o
                 clang-22 -O2 {debug} -flto=thin -c main.{extension} -o main-thin.o
                 optd-cc clang-22 -O2 {debug} -flto -c main.{extension} -o main-full.o"
            ));
            for objects in ["full.o main-thin.o", "thin.o main-full.o"] {
                let built = build_program(&project, objects);
                assert!(built.fallback.is_none() && built.unsplit.is_empty(), "{extension} {debug}: {built:?}");
                assert_eq!(project.shell(&format!("{compiler} all.o -o program; ./program")), expected);
            }
        }
    }
}

#[test]
fn the_kind_of_lto_is_in_no_key_and_no_obstacle_to_a_fallback() {
    let project = Project::new();
    project.write("b.c", "int b;");
    project.shell("clang-22 -O2 -flto -c a.c -o full.o; clang-22 -O2 -flto=thin -c a.c -o thin.o");
    assert_eq!(build_program(&project, "full.o").rebuilt, ["main"]);
    assert_eq!(build_program(&project, "thin.o").rebuilt, [""; 0]);

    project.shell("clang-22 -O2 -flto=thin -funified-lto -g -fdebug-macro -c b.c");
    assert_eq!(build_program(&project, "full.o b.o").fallback.as_deref(), Some("debug-info"));
    assert_eq!(project.exit_status("all.o"), 42);
}

#[test]
fn type_tests_are_a_fallback_of_their_own() {
    let project = Project::new();
    project.write(
        "v.cpp",
        "struct A { virtual int f(); }; int A::f() { return 42; } A a, *volatile p = &a; int main() { return p->f(); }",
    );
    for flags in ["-flto=thin -fno-split-lto-unit", "-flto -fvisibility=hidden"] {
        project.shell(&format!("clang-22 -O2 -fwhole-program-vtables {flags} -c v.cpp"));
        assert_eq!(build_program(&project, "v.o").fallback.as_deref(), Some("type-tests"), "{flags}");
        assert_eq!(project.exit_status("all.o"), 42);
    }
    project.shell("clang-22 -O2 -flto -fvisibility=hidden -fvirtual-function-elimination -c v.cpp");
    assert!(project.shell("! optd build v.o -o all.o --strict 2>&1").contains("type-tests"));
    assert!(project.shell("! optd build v.o -o all.o 2>&1").contains("only a linker's LTO can compile"));
}
