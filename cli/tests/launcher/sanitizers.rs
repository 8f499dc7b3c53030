//! UndefinedBehaviorSanitizer, whose checks the front end inserts.

use crate::Project;

const BUGS: &str = "#include <limits.h>
    #include <stdlib.h>
    struct Base { virtual ~Base() {} }; struct Other { virtual ~Other() {} int field; };
    static int table[4]; volatile int sink;
    static int add(int a, int b) { return a + b; }
    static void wrong(int) {}
    __attribute__((noinline)) static void bug(int which, int one) {
        switch (which) {
        case 0: sink = add(INT_MAX, one); break;
        case 1: sink = one << (31 + one); break;
        case 2: sink = table[3 + one]; break;
        case 3: sink = (int)(1e10 * one); break;
        case 4: sink = *(int *)((long)table + one); break;
        case 5: { char two = one + 1; bool *flag = (bool *)&two; sink = *flag; } break;
        case 6: ((void (*)(long))wrong)(one); break;
        case 7: { Base base; sink = ((Other *)&base)->field; } break;
        }
    }
    int main(int argc, char **argv) { bug(atoi(argv[1]), argc - 1); }";

#[test]
fn each_bug_is_reported_as_by_clangs_build_also_once_it_has_moved() {
    let project = Project::new();
    for flags in ["-O1 -g -fsanitize=undefined,vptr", "-O2 -fsanitize=undefined,vptr -fno-sanitize-recover=all"] {
        for moved in ["", "\n\n"] {
            project.write("bugs.cpp", format!("{moved}{BUGS}"));
            assert_eq!(project.rebuilt(&format!("{flags} -c bugs.cpp -o ours.o")).is_empty(), !moved.is_empty());
            let reports = |object: &str| {
                let first_lines = "grep -h 'runtime error' | sed -E 's/0x[0-9a-f]+/ADDRESS/g'";
                let run = "for bug in $(seq 0 7); do ./bugs $bug 2>&1 || true; done";
                project.shell(&format!("clang++-22 {flags} {object} -o bugs; {run} | {first_lines}"))
            };
            let expected = reports("bugs.cpp");
            assert!(
                expected.lines().count() >= 8 && expected.contains(&format!("bugs.cpp:{}:", 5 + moved.len())),
                "{expected}"
            );
            assert_eq!(reports("ours.o"), expected, "{flags}");
        }
        let cold = Project::new();
        cold.write("bugs.cpp", project.read("bugs.cpp"));
        let [warm, cold] = [&project, &cold].map(|side| {
            side.rebuilt(&format!("{flags} -ffile-prefix-map=$PWD=. -c bugs.cpp -o ours.o"));
            side.read("ours.o")
        });
        assert!(warm == cold, "{flags}: warm differs from cold");
    }
}

#[test]
fn a_changed_ignore_list_is_no_stale_hit() {
    let project = Project::new();
    project.write("s.c", "int add(int a, int b) { return a + b; }");
    for (list, is_checked) in [("fun:other", true), ("fun:add", false), ("", true)] {
        project.write("list", list);
        project.rebuilt("-O2 -fsanitize=undefined -fsanitize-ignorelist=list -MD -c s.c -o s.o");
        assert_eq!(project.shell("llvm-nm-22 s.o").contains("__ubsan_handle_add_overflow"), is_checked, "{list}");
    }
}
