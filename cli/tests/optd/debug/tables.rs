//! The tables that entries point into are valid to every reader, however little they hold and whatever a linker drops.

use super::*;

#[test]
fn the_smallest_units_are_valid() {
    let sources = [
        "int next(int n) { return n + 1; }",
        "int limit = 1;",
        "_Thread_local int slot;",
        "void never(void) { __builtin_unreachable(); }",
        "__attribute__((cold)) void rare(void) {} void common(void) {}",
        "void use(int); void moved(int n) { use(n + 1); use(0); }",
    ];
    each(&["-gdwarf-5", "-gdwarf-4"], |version| {
        let sandbox = sandbox();
        for source in sources {
            sandbox.write("unit.c", source);
            build(&sandbox, "unit.c", version, &[]);
            assert_contains(&sandbox.shell("eu-readelf --debug-dump=info ours.o"), &["\"unit.c\""]);
        }
    });
}

#[test]
fn a_module_with_nothing_to_describe_has_no_unit() {
    let sandbox = sandbox();
    sandbox.write("unit.c", "static int unused(int n) { return n; }");
    build(&sandbox, "unit.c", "-g -femit-all-decls", &[]);
    assert!(!sandbox.shell("readelf -S ours.o").contains(".debug_"));
}

#[test]
fn discarded_code_leaves_no_hole_in_location_lists() {
    let sandbox = sandbox();
    let body = "(int n) { putchar(n); n = putchar(n + 1); putchar(0); return putchar(n); }";
    sandbox.write("unit.c", format!("int putchar(int); int dropped{body} int kept{body} int dropped_too{body}"));
    sandbox.write("main.c", "int kept(int); int main(void) { return kept(1); }");
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        build(&sandbox, "unit.c", version, &["--function-sections"]);
        for linker in ["bfd", "lld"] {
            sandbox.shell(&format!("clang-22 -fuse-ld={linker} -Wl,--gc-sections main.c ours.o -o program"));
            assert!(!sandbox.shell("nm program").contains("dropped"));
            assert_eq!(complaints(&sandbox, "program"), "", "{version} {linker}");
        }
    }
}
