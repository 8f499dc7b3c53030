//! Sanitizers: the program reports what clang's build of it does.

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
        let command = format!("{flags} -ffile-prefix-map=$PWD=. -c bugs.cpp -o ours.o");
        project.assert_cold_build_is_the_same(&command, &["bugs.cpp"], &["ours.o"]);
    }
}

/// A report without what differs between two runs, and without what only shows the layout: shadow memory, and the
/// variables that come next.
const STEADY: &str = r"sed -E '/^Shadow bytes around/,/ABORTING/d; /bytes before global|is ascii string|registered at:/d
    /in __asan_register/d; /^$/d; s/0x[0-9a-f]+/ADDRESS/g; s/==[0-9]+==//
    s/ \(BuildId: [0-9a-f]+\)//; s/(pid|tid)=[0-9]+/\1/g'";

impl Project {
    fn with_bugs() -> Self {
        let project = Self::new();
        project.shell(&format!("cp '{}'/tests/sanitizers/* .", env!("CARGO_MANIFEST_DIR")));
        project
    }

    fn address_reports(&self, flags: &str, inputs: &str) -> String {
        let run = "for bug in $(seq 0 15); do ./bugs $bug || true; done
            EARLY=1 ASAN_OPTIONS=check_initialization_order=1 ./bugs 99 || true";
        self.shell(&format!("clang++-22 -w {flags} {inputs} -o bugs; ({run}) 2>&1 | {STEADY}"))
    }
}

#[test]
fn address_sanitizer_reports_what_it_does_in_clangs_build() {
    let project = Project::with_bugs();
    for (flags, link) in [
        ("-O1 -g -fsanitize=address", "-fuse-ld=bfd"),
        ("-O2 -g -fsanitize=address,undefined -fPIC", "-fuse-ld=lld -Wl,--gc-sections"),
        ("-O2 -fsanitize=address -fsanitize-recover=address -fdata-sections", "-fuse-ld=gold"),
    ] {
        project.rebuilt(&format!("{flags} -c other.cpp"));
        assert_eq!(project.last()["unsplit"][0], "module-asm");
        project.rebuilt(&format!("{flags} -c bugs.cpp"));
        project.write("bugs.cpp", format!("\n{}", project.text("bugs.cpp")));
        assert_eq!(project.rebuilt(&format!("{flags} -c bugs.cpp")), [""; 0], "{flags}");

        let expected = project.address_reports(&format!("{flags} {link}"), "bugs.cpp other.cpp");
        assert_eq!(expected.matches("SUMMARY: AddressSanitizer").count(), 17, "{expected}");
        for part in ["initialization-order-fiasco", "'inner'", "'local_static(int)::seen'", "'.str'"] {
            assert!(expected.contains(part), "{part}: {expected}");
        }
        let found = project.address_reports(&format!("{flags} {link}"), "bugs.o other.o");
        let difference = found.lines().zip(expected.lines()).find(|(found, expected)| found != expected);
        assert!(found == expected, "{flags}: {difference:?}");
    }
}

#[test]
fn either_side_of_a_mixed_program_registers_the_others_variables() {
    let (project, flags) = (Project::with_bugs(), "-O1 -g -fsanitize=address");
    project.rebuilt(&format!("{flags} -c other.cpp"));
    // The linker keeps the first object's constructor and destructor.
    project.shell(&format!("clang++-22 {flags} -w other.o bugs.cpp -o bugs; nm bugs | grep asan.module_dtor"));
    assert!(project.shell("./bugs 10 2>&1 || true").contains("after global variable 'table' defined in"));
    project.shell("ASAN_OPTIONS=detect_leaks=0 ./bugs 99");
}

#[test]
fn an_edit_rebuilds_its_function_and_gives_the_bytes_of_a_cold_build() {
    let project = Project::with_bugs();
    let original = project.text("bugs.cpp");
    let edits = [
        ("brief", "renamed", "_Z5scopev"),
        ("\"hello\"", "\"goodbye\"", ""),
        ("__attribute__((noinline)) void dangle", "__attribute__((noinline, constructor)) void dangle", "_Z6danglev"),
    ];
    for flags in ["-g -fsanitize=address,undefined", "-fsanitize=address,fuzzer-no-link", "-g -fsanitize=thread"] {
        let command = format!("-O1 -w {flags} -ffile-prefix-map=$PWD=. -c bugs.cpp");
        project.write("bugs.cpp", &original);
        project.rebuilt(&command);
        for (before, after, function) in edits {
            project.write("bugs.cpp", project.text("bugs.cpp").replace(before, after));
            let mut rebuilt = project.rebuilt(&command);
            assert!(!flags.contains("address") || function.is_empty() || rebuilt.contains(&function.into()), "{after}");
            rebuilt.retain(|name| ![function, "_Z3bugii"].contains(&&**name));
            assert_eq!(rebuilt, [""; 0], "{flags}: {after}");
        }
        project.assert_cold_build_is_the_same(&command, &["bugs.cpp"], &["bugs.o"]);
    }
}

#[test]
fn a_module_that_is_compiled_whole_has_clangs_checks() {
    let project = Project::with_bugs();
    let flags = "-O1 -g -fdebug-macro -fsanitize=address";
    assert_eq!(project.cc(&format!("-w {flags} -c bugs.cpp")), "debug-info");
    let [found, expected] = ["bugs.o", "bugs.cpp"].map(|it| project.address_reports(flags, &format!("{it} other.cpp")));
    assert_eq!(found, expected);
}

#[test]
fn thread_sanitizer_finds_a_race() {
    let project = Project::new();
    project.write(
        "race.c",
        "#include <pthread.h>\nint shared; static _Atomic int done;
        static void bump(void) { shared++; }
        static void *other(void *unused) { bump(); __c11_atomic_store(&done, 1, __ATOMIC_RELAXED); return unused; }
        int main(void) {
            pthread_t thread; pthread_create(&thread, 0, other, 0);
            while (!__c11_atomic_load(&done, __ATOMIC_RELAXED)) {}
            bump();
            return pthread_join(thread, 0);
        }",
    );
    let flags = "-O1 -g -fsanitize=thread";
    project.rebuilt(&format!("{flags} -c race.c"));
    let [found, expected] = ["race.o", "race.c"].map(|input| {
        let report = project.shell(&format!("clang-22 {flags} {input} -o race; (./race || true) 2>&1 | {STEADY}"));
        report.replace("running", "finished")
    });
    assert!(expected.contains("data race") && expected.contains("bump"), "{expected}");
    assert_eq!(found, expected);
}

#[test]
fn a_fuzzer_has_clangs_counters_and_finds_its_way() {
    let project = Project::new();
    project.write(
        "target.cpp",
        "template <char C> __attribute__((noinline)) bool is(const char *at) { return *at == C; }
        __attribute__((noinline)) static int last(const char *at) { if (*at == '!') __builtin_trap(); return 0; }
        __attribute__((weak)) int more(const char *data) { return is<'z'>(data + 2) ? last(data + 3) : 0; }
        extern \"C\" int LLVMFuzzerTestOneInput(const char *data, unsigned long size) {
            return size > 3 && is<'f'>(data) && is<'u'>(data + 1) ? more(data) : 0;
        }",
    );
    for (sanitizers, linker) in [("fuzzer", "bfd"), ("fuzzer,address", "lld -Wl,--gc-sections")] {
        let flags = format!("-O1 -g -fsanitize={sanitizers}");
        project.rebuilt(&format!("{flags} -c target.cpp"));
        let [found, expected] = ["target.o", "target.cpp"].map(|input| {
            let run = "./fuzzer -seed=1 -runs=5000000 -max_len=8 || true";
            let facts = format!("grep -E 'INFO: Loaded|SUMMARY| in last' | {STEADY}");
            project.shell(&format!("clang++-22 {flags} -fuse-ld={linker} {input} -o fuzzer; ({run}) 2>&1 | {facts}"))
        });
        assert!(expected.contains("8-bit counters") && expected.contains("target.cpp:2"), "{expected}");
        assert_eq!(found, expected);
    }
}

#[test]
fn a_changed_ignore_list_is_no_stale_hit() {
    let project = Project::new();
    project.write("s.c", "int table[3]; int add(int a, int *b) { return a + *b; }");
    for (list, has_checks, has_redzone) in
        [("fun:other", true, true), ("fun:add", false, true), ("global:table", true, false)]
    {
        project.write("list", list);
        project.rebuilt("-O2 -fsanitize=address,undefined -fsanitize-ignorelist=list -MD -c s.c -o s.o");
        let symbols = project.shell("llvm-nm-22 s.o");
        let found = ["__ubsan_handle_add_overflow", "__asan_report_load4", "__odr_asan_gen_table"]
            .map(|it| symbols.contains(it));
        assert_eq!(found, [has_checks, has_checks, has_redzone], "{list}");
    }
}
