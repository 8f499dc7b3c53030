//! What a link rebuilds, and whose work it reuses.

use optd_harness::servers::Server;

use super::support::{LINKERS, edit, link, rebuilt, two_files};
use crate::Project;

#[test]
fn an_edit_rebuilds_the_function_and_those_that_inline_it() {
    for (linker, flavour) in LINKERS.into_iter().zip(["-flto", "-flto=thin", "-flto", "-flto=thin"]) {
        let project = two_files(flavour);
        let relink = |prints: &str| {
            project.shell(&format!("optd-cc clang-22 -O2 {flavour} -c util.c"));
            assert_eq!(project.outcome(), "per-function");
            let entry = link(&project, linker, "main.o util.o -o program");
            assert_eq!(project.shell("./program"), prints, "{linker}");
            assert_eq!((&entry["functions"], entry["output"].as_str()), (&6.into(), project.path("program").to_str()));
            rebuilt(&entry)
        };
        assert!(relink("19").contains(&"main".into()));
        assert_eq!(relink("19"), [""; 0], "{linker}");
        edit(&project, "util.c", "x * 6", "x * 7");
        assert_eq!(relink("20"), ["scale", "scaled"], "{linker}");
        edit(&project, "util.c", "x + 5u", "x + 9u");
        assert_eq!(relink("28"), ["offset"], "{linker}");
        edit(&project, "util.c", "x + 9u", "x + 5u");
        assert_eq!(relink("20"), [""; 0], "{linker}");
    }
}

#[test]
fn the_program_is_optimized_across_its_files() {
    let project = two_files("-flto");
    for linker in LINKERS {
        link(&project, linker, "main.o util.o -o program");
        let symbols = project.shell("nm program");
        assert!(symbols.contains(" t offset"), "{linker}: {symbols}");
        assert!(!symbols.contains(" scale\n") && !symbols.contains(" unused"), "{linker}: {symbols}");
    }
}

#[test]
fn a_restart_or_another_linker_rebuilds_nothing() {
    let project = two_files("-flto");
    link(&project, "lld", "main.o util.o -o first");
    project.optd(&["stop"]);
    assert_eq!(rebuilt(&link(&project, "lld", "main.o util.o -o second")), [""; 0]);
    assert!(project.read("first") == project.read("second"));
    for linker in LINKERS {
        assert_eq!(rebuilt(&link(&project, linker, "main.o util.o -o first")), [""; 0], "{linker}");
    }
}

#[test]
fn a_second_program_reuses_the_first_ones_library() {
    let project = Project::new();
    let step =
        |n: u32| format!("__attribute__((noinline)) unsigned f{n}(unsigned x) {{ return f{}(x) * 3 + {n}; }}\n", n - 1);
    let steps: String = (1..40).map(step).collect();
    project.write("library.c", format!("unsigned f0(unsigned x) {{ return x; }}\n{steps}"));
    project.write("one.c", "unsigned f39(unsigned); int main(int n, char **v) { return f39(n) % 100; }");
    project.write("two.c", "unsigned f39(unsigned); int main(int n, char **v) { return f39(n) % 101; }");
    project.shell("clang-22 -O2 -flto -c library.c one.c two.c; llvm-ar-22 rc library.a library.o");
    assert!(link(&project, "lld", "one.o library.a -o one")["rebuilt"].as_u64() >= Some(40));
    assert_eq!(rebuilt(&link(&project, "lld", "two.o library.a -o two")), ["main"]);
    let value = (1..40).fold(1u32, |x, n| x.wrapping_mul(3).wrapping_add(n));
    for (program, modulus) in [("./one", 100), ("./two", 101)] {
        assert_eq!(project.attempt(program).status.code(), Some((value % modulus) as i32));
    }
}

#[test]
fn another_machine_reuses_a_link_through_the_shared_cache() {
    let server = Server::redis();
    let machine = || two_files("-flto").with("OPTD_REMOTE", &server.url).with("OPTD_REMOTE_TIMEOUT", "60s");
    let (first, second) = (machine(), machine());
    assert!(rebuilt(&link(&first, "lld", "main.o util.o -o program")).contains(&"main".into()));
    first.optd(&["wait", "--uploads"]);
    assert_eq!(rebuilt(&link(&second, "lld", "main.o util.o -o program")), [""; 0]);
    assert!(first.read("program") == second.read("program"));
}

#[test]
fn an_input_that_keeps_its_size_and_time_is_read_again() {
    let project = two_files("-flto");
    project.shell("llvm-ar-22 rc util.a util.o; touch -d 2020-01-01 util.a util.o");
    for input in ["util.o", "util.a"] {
        link(&project, "lld", &format!("main.o {input} -o {input}.program"));
    }
    edit(&project, "util.c", "x * 6", "x * 7");
    project.shell("clang-22 -O2 -flto -c util.c; llvm-ar-22 rc util.a util.o; touch -d 2020-01-01 util.a util.o");
    for input in ["util.o", "util.a"] {
        link(&project, "lld", &format!("main.o {input} -o {input}.program"));
        assert_eq!(project.shell(&format!("./{input}.program")), "20");
    }
}

#[test]
fn an_object_from_the_launcher_is_optimized_by_a_link_without_it() {
    let project = two_files("");
    for (linker, flavour) in LINKERS.into_iter().zip(["-flto=thin", "-flto", "-flto=thin", "-flto"]) {
        for source in ["main.c", "util.c"] {
            assert_eq!(project.cc(&format!("-O2 {flavour} -c {source}")), "per-function");
        }
        let printed = project.shell(&format!("clang-22 -O2 {flavour} -fuse-ld={linker} main.o util.o -o p; ./p"));
        let code = project.shell("objdump --disassemble=scaled p");
        assert!(printed == "19" && code.contains("ret") && !code.contains("<scale>"), "{linker}: {printed}\n{code}");
    }
}
