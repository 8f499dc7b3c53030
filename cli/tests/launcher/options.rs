//! Which commands optd takes, and that it honours their options.

use crate::Project;

/// Has something for each back-end option to change.
const SENSITIVE: &str = "
    extern _Thread_local int local; extern int outside; int zero, one = 1; void use(char *);
    int sum(int *a, int n) { int s = 0; for (int i = 0; i < n; i++) s += a[i]; return s; }
    void pair(double *restrict a, double *restrict b) { a[0] += b[0]; a[1] += b[1]; }
    double fused(double a, double b, double c) { double p = a * b; return p + c; }
    int *address(void) { return &one; }
    int variables(void) { char buffer[64]; use(buffer); return local + outside; }";

const HARDENING: &str = "-fstack-protector-strong -fstack-clash-protection -Wformat -Werror=format-security \
    -fcf-protection -Wdate-time -D_FORTIFY_SOURCE=2 -ffile-prefix-map=$PWD=. -fno-omit-frame-pointer";

/// With macro info a module is compiled in one piece, so the object must be clang's to the byte.
#[test]
fn honoured_options_give_clangs_own_bytes() {
    let project = Project::new();
    project.write("s.c", SENSITIVE);
    for flags in [
        "-O1",
        "-O2",
        "-O3",
        "-Os",
        "-Oz",
        "-Og",
        "-O2 -fno-vectorize",
        "-O2 -fno-slp-vectorize",
        "-O2 -fno-unroll-loops",
        "-O1 -funroll-loops -fvectorize",
        "-O2 -ffunction-sections -fdata-sections",
        "-O2 -fno-pic",
        "-O2 -falign-loops=64 -fno-addrsig -frecord-gcc-switches",
        "-O2 -gz -glldb",
        "-O2 -Wwrite-strings -fkeep-static-consts -femit-all-decls -mrecip -mno-tls-direct-seg-refs -fno-verbose-asm",
        "-O2 -funique-internal-linkage-names -fkeep-persistent-storage-variables -fno-loop-interchange -fno-autolink",
        "-O2 -fPIC -fno-plt -fvisibility=hidden -fcommon",
        "-O2 -fPIC -mtls-dialect=gnu2",
        "-O2 -march=haswell -ffp-contract=off",
        "-O2 -march=haswell -ffp-contract=fast",
        "-O3 -march=native -ffast-math",
        "-O2 -mcmodel=medium -Wa,--noexecstack -gdwarf-4 -fno-builtin -fno-asynchronous-unwind-tables",
        "-O2 --target=aarch64-linux-gnu -mbranch-protection=standard",
        &format!("-O2 {HARDENING}"),
    ] {
        let flags = format!("--target=x86_64-linux-gnu -g -fdebug-macro {flags} -c s.c");
        assert_eq!(project.like_clang(&flags, &["s.o"]), "debug-info", "{flags}: {}", project.last());
    }
}

#[test]
fn honoured_options_are_in_each_functions_key() {
    let project = Project::new();
    project.write("s.c", SENSITIVE);
    let mut objects = Vec::new();
    let passes = ["", "-fno-vectorize", "-fno-slp-vectorize", "-fno-unroll-loops"];
    for flags in
        passes.into_iter().chain(["-ffunction-sections", "-fdata-sections", "-falign-loops=64", "-fno-addrsig"])
    {
        project.rebuilt(&format!("-O2 {flags} -c s.c"));
        assert!(!objects.contains(&project.read("s.o")), "{flags} changed nothing");
        objects.push(project.read("s.o"));
        let has_table = project.shell("readelf -SW s.o; ld -r s.o -o linked.o").contains(".llvm_addrsig");
        assert_eq!(has_table, flags != "-fno-addrsig");
    }
}

#[test]
fn the_flags_of_ordinary_builds_go_function_by_function() {
    let project = Project::new();
    for flags in [
        "-O3 -DNDEBUG -std=gnu11 -fPIE -MD -MT a.o -MF a.o.d",
        "-x c++ -Os -std=gnu++20 -fPIC -fvisibility=hidden -fvisibility-inlines-hidden -fno-exceptions -fno-rtti",
        "-fdiagnostics-color=always -D_FILE_OFFSET_BITS=64 -Wall -Wwrite-strings -Winvalid-pch -Wextra -Wpedantic -O3 -pipe -pthread",
        "-O2 -fno-strict-aliasing -fwrapv -ftrivial-auto-var-init=zero -fstrict-flex-arrays=3 -fexceptions",
        "-O2 -flto -fno-lto -fsanitize=address -fno-sanitize=all",
        &format!("-O2 {HARDENING}"),
    ] {
        project.rebuilt(&format!("{flags} -c a.c"));
        assert_eq!(project.exit_status("a.o"), 42);
    }
    assert!(project.shell("readelf -n a.o").contains("IBT, SHSTK"));
}

#[test]
fn everything_else_is_the_real_compilers() {
    let project = Project::new();
    project.write("b.c", "int b;");
    project.write("x.s", "nop\n");
    project.write("p.proftext", ":ir\nother\n1\n1\n5\n");
    project.shell("llvm-profdata-22 merge p.proftext -o p.profdata");
    for (arguments, file, reason) in [
        ("-O2 a.c", "a.out", "link"),
        ("-O2 -E a.c -o a.i", "a.i", "preprocess"),
        ("-O2 -S a.c", "a.s", "not-an-object"),
        ("-O2 -O0 -c a.c", "a.o", "unoptimized"),
        ("-O2 -flto=thin -funified-lto -c a.c", "a.o", "lto"),
        ("-O2 -flto -fno-unified-lto -funified-lto -c a.c", "a.o", "lto"),
        ("-O2 -fsanitize=memory -c a.c", "a.o", "sanitizer"),
        ("-O2 -fsanitize=address -flto -c a.c", "a.o", "sanitizer"),
        ("-O2 -fsanitize=address -fno-sanitize-address-globals-dead-stripping -c a.c", "a.o", "sanitizer"),
        ("-O2 -fprofile-use=p.profdata -flto -c a.c", "a.o", "profile"),
        ("-O2 -fprofile-generate -c a.c", "a.o", "profile"),
        ("-O2 -gdwarf-4 -gsplit-dwarf -c a.c", "a.dwo", "side-file"),
        ("-O2 -mllvm -enable-machine-outliner -c a.c", "a.o", "option"),
        ("-O2 -fveclib=libmvec -c a.c", "a.o", "option"),
        ("-O2 -Wa,-mrelax-relocations=no -c a.c", "a.o", "option"),
        ("-O2 -Rpass=inline -c a.c", "a.o", "option"),
        ("-O2 --target=riscv64-linux-gnu -c a.c", "a.o", "target"),
        ("-O2 -c a.c b.c", "b.o", "several-jobs"),
        ("-O2 -c x.s", "x.o", "language"),
    ] {
        assert_eq!(project.like_clang(arguments, &[file]), reason, "{arguments}");
    }
    assert_eq!(project.like_clang("--version", &[]), "query");
    project.shell("optd-cc gcc -O2 -c a.c");
    assert_eq!(project.outcome(), "not-clang");
    project.shell("OPTD_DISABLE=1 optd-cc clang-22 -O2 -c a.c");
    assert_eq!(project.outcome(), "disabled");
    assert_eq!(project.status()["running"], false);
}

#[test]
fn a_refusal_is_remembered_until_the_compiler_changes() {
    let project = Project::new();
    project.write(
        "counting.c",
        "#include <stdio.h>\n#include <unistd.h>\nint main(int n, char **v) { FILE *f = fopen(\"calls\", \"a\");
         fprintf(f, \"%s\\n\", v[1]); fclose(f); v[0] = \"clang-22\"; return execvp(v[0], v); }",
    );
    let questions = |source: &str| {
        project.shell(&format!("optd-cc ./counting -O2 -fveclib=libmvec -c {source} -o {source}.o"));
        project.text("calls").matches("-###").count()
    };
    project.shell("clang-22 counting.c -o counting; cp a.c b.c");
    assert_eq!([questions("a.c"), questions("b.c")], [1, 1]);
    project.shell("clang-22 -O1 counting.c -o counting");
    assert_eq!(questions("a.c"), 2);
}

#[test]
fn what_native_means_is_asked_each_time() {
    let project = Project::new();
    project.write("s.c", SENSITIVE);
    project.script("cc", r#"exec clang-22 --target=x86_64-linux-gnu $(echo "$@" | sed "s/=native/=$CPU/")"#);
    for (cpu, has_avx) in [("haswell", true), ("nehalem", false)] {
        let code = project.shell(&format!("CPU={cpu} optd-cc ./cc -O2 -march=native -c s.c; llvm-objdump-22 -d s.o"));
        assert_eq!((project.outcome().as_str(), code.contains("ymm")), ("per-function", has_avx));
    }
}

#[test]
fn a_script_that_switches_toolchains_is_followed() {
    let project = Project::new();
    project.script("cc", r#"exec ./toolchain "$@""#);
    for (toolchain, outcome) in [
        (r#"exec clang-22 "$@""#, "per-function"),
        (r#"clang-22 "$@" 2>&1 | sed 's/version 22/version 23/' >&2"#, "llvm-version"),
        (r#"exec gcc "$@""#, "not-clang"),
        (r#"exec clang-22 "$@""#, "per-function"),
    ] {
        project.script("toolchain", toolchain);
        project.shell("rm -f a.o; optd-cc ./cc -O2 -c a.c");
        assert_eq!((project.outcome().as_str(), project.exit_status("a.o")), (outcome, 42));
    }
}
