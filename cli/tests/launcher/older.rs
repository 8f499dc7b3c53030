//! Older releases of clang: their front end, and optd's LLVM behind it.

use std::path::Path;

use fastrand::Rng;
use optd_harness::applications::{LUA, TINYXML, ZSTD};
use optd_harness::lto::{Logged, Tree, Way};
use optd_harness::{run, seeds, skip};

use crate::Project;
use crate::lto_projects::{LUA_SUITE, ZSTD_SUITE};

/// Those that are installed. `./dev test` has the first two.
fn compilers() -> Vec<String> {
    let wanted =
        if std::env::var_os("OPTD_SOAK").is_some() { &[14, 19, 15, 16, 17, 18, 20, 21][..] } else { &[14, 19] };
    let is_installed = |name: &String| {
        let found = std::process::Command::new(name).arg("--version").output().is_ok();
        found || {
            skip(&format!("there is no {name}"));
            false
        }
    };
    wanted.iter().map(|release| format!("clang-{release}")).filter(is_installed).collect()
}

impl Project {
    fn through(&self, compiler: &str, arguments: &str) -> String {
        self.shell(&format!("optd-cc {compiler} -w {arguments}"));
        self.outcome()
    }
}

#[test]
fn ordinary_builds_go_function_by_function() {
    let source = "#include <map>\n#include <stdexcept>\n#include <string>
        __attribute__((noinline)) int answer(std::map<std::string, int> &m) { if (m.empty()) throw std::range_error(\"x\"); return ANSWER; }
        int main() { std::map<std::string, int> m; try { answer(m); } catch (std::exception &e) { m[e.what()] = 1; } return answer(m); }";
    let hardened = "-O2 -g -fstack-protector-strong -fstack-clash-protection -fcf-protection -D_FORTIFY_SOURCE=2";
    for compiler in compilers() {
        let (project, compiler) = (Project::new(), compiler.replace("clang", "clang++"));
        project.write("s.cpp", source);
        for flags in [hardened, "-O3 -fPIC -fvisibility=hidden -ftemplate-depth=300 -march=native -ffast-math -MD"] {
            for answer in [41, 42] {
                let outcome = project.through(&compiler, &format!("{flags} -DANSWER={answer} -c s.cpp -o s.o"));
                assert_eq!(outcome, "per-function", "{compiler} {flags}: {}", project.last());
            }
            assert!(project.last()["rebuilt"].as_u64() <= Some(2), "{}", project.last());
            project.shell(&format!("{compiler} s.o -o program; llvm-dwarfdump-22 --verify s.o"));
            assert_eq!(project.attempt("./program").status.code(), Some(42));
        }
    }
}

#[test]
fn what_this_llvm_compiles_to_another_abi_is_handed_over() {
    let cases = [
        ("long f(long a, long b, long c, long d, long e, __int128 x) { return x >> 64; }", 21),
        ("void v(int, ...); void f(long a, __int128 x) { v(1, a, a, a, a, a, x); }", 21),
        ("struct s { long a; _BitInt(128) b; }; long f(struct s *p) { return p[1].b; }", 18),
        ("float f(__fp16 *p) { return *p; }", 22),
        ("__attribute__((preserve_most)) int g(int); int f(void) { return g(1); }", 22),
        ("struct s { char a; __int128 b; }; __int128 f(struct s *p, __int128 x) { return p[1].b * x; }", 0),
    ];
    for compiler in compilers() {
        let (project, release) = (Project::new(), compiler["clang-".len()..].parse::<u32>().unwrap());
        for (source, same_since) in cases {
            project.write("s.c", source);
            let expected = if release < same_since { "older-abi" } else { "per-function" };
            assert_eq!(project.through(&compiler, "-O2 -c s.c -o s.o"), expected, "{compiler}: {source}");
        }
        assert_eq!(project.through(&compiler, "-O2 --target=aarch64-linux-gnu -c a.c"), "older-abi");
        assert_eq!(project.through(&compiler, "-O2 -fsanitize=undefined -c a.c"), "sanitizer");
    }
}

/// Each with a value, made of the number `$`, and with a number that tells a value `@` from others.
const TYPES: [(&str, &str, &str); 20] = [
    ("_Bool", "$ & 1", "@"),
    ("signed char", "-$", "@"),
    ("unsigned short", "$ * 600", "@"),
    ("int", "-$", "@"),
    ("long", "$L << 33", "@"),
    ("float", "$.5f", "@ * 2"),
    ("double", "$.25", "@ * 4"),
    ("long double", "$.5L", "@ * 2"),
    ("__float128", "$.5Q", "@ * 2"),
    ("_Complex float", "$ + 2.0fi", "__real__ @ + 9 * __imag__ @"),
    ("_Complex long double", "3 + $.0Li", "__real__ @ + 9 * __imag__ @"),
    ("__int128", "((__int128)$ << 64) + 5", "(@ >> 64) * 7 + (long)@"),
    ("v2", "(v2){$, 1}", "@[0] * 3 + @[1]"),
    ("v4", "(v4){$, 1, 2, 3}", "@[0] * 3 + @[3]"),
    ("v8", "(v8){$, 1, 2, 3, 4, 5, 6, 7}", "@[0] * 3 + @[7]"),
    ("struct mixed", "(struct mixed){$, 2.5f, 3}", "@.a + 2 * @.b + @.c"),
    ("struct odd", "(struct odd){{$, 2, 3}}", "@.a[0] * 5 + @.a[2]"),
    ("struct large", "(struct large){{$, 2, 3}, 4}", "@.a[0] + @.b"),
    ("struct aligned", "(struct aligned){$}", "@.a"),
    ("struct wide", "(struct wide){1, (__int128)$ << 65}", "@.a + (@.b >> 65)"),
];

const TYPE_DEFINITIONS: &str = "int printf(const char *, ...);
    typedef int v2 __attribute__((vector_size(8))); typedef float v4 __attribute__((vector_size(16)));
    typedef int v8 __attribute__((vector_size(32))); struct mixed { int a; float b; double c; }; struct odd { char a[3]; };
    struct large { long a[3]; long double b; }; struct aligned { _Alignas(32) int a; }; struct wide { char a; __int128 b; };\n";

/// A file of callees that print their arguments, and one that calls them and prints the results.
fn calls(random: &mut Rng, has_int128: bool) -> [String; 2] {
    let types: Vec<_> = TYPES.iter().filter(|it| has_int128 || it.0 != "__int128").collect();
    let (mut callees, mut heads, mut body) = (String::new(), String::new(), String::new());
    let show = |digest: &str, name: &str| format!("printf(\"%ld \", (long)({}));", digest.replace('@', name));
    for function in 0..24 {
        let (count, number) = (random.usize(1..14), random.u32(1..90).to_string());
        let drawn: Vec<_> = (0..=count).map(|_| types[random.usize(..types.len())]).collect();
        let (result, parameters) = (drawn[0], drawn[1..].iter().enumerate());
        let declared: Vec<_> = parameters.clone().map(|(index, it)| format!("{} p{index}", it.0)).collect();
        let head = format!("{} f{function}({})", result.0, declared.join(", "));
        let shown: String = parameters.clone().map(|(index, it)| show(it.2, &format!("p{index}"))).collect();
        callees += &format!("{head} {{ {shown} return {}; }}\n", result.1.replace('$', &number));
        heads += &format!("{head};\n");
        let passed: Vec<_> = parameters.map(|(index, it)| it.1.replace('$', &(index + 1).to_string())).collect();
        body += &format!("{{ {} r = f{function}({}); {} }}\n", result.0, passed.join(", "), show(result.2, "r"));
    }
    [callees, format!("{heads}int main(void) {{\n{body}}}\n")].map(|text| format!("{TYPE_DEFINITIONS}{text}"))
}

#[test]
fn generated_calls_cross_the_boundary_in_both_directions() {
    for compiler in compilers() {
        let project = Project::new();
        for seed in seeds(4, 40) {
            let (has_int128, flags) = (seed % 4 == 3, ["-O2", "-O1 -fPIC", "-Os"][seed as usize % 3]);
            for (name, source) in ["callees", "caller"].into_iter().zip(calls(&mut Rng::with_seed(seed), has_int128)) {
                project.write(format!("{name}.c"), source);
                project.shell(&format!("{compiler} -w {flags} -c {name}.c -o {name}-theirs.o"));
                let outcome = project.through(&compiler, &format!("{flags} -c {name}.c -o {name}-ours.o"));
                assert!(outcome == "per-function" || has_int128 && outcome == "older-abi", "{}", project.last());
            }
            let [expected, one, other] = [["theirs", "theirs"], ["ours", "theirs"], ["theirs", "ours"]]
                .map(|[callees, caller]| project.shell(&format!("cc callees-{callees}.o caller-{caller}.o; ./a.out")));
            assert!(one == expected && other == expected, "{compiler}, seed {seed}");
        }
    }
}

#[test]
fn an_lto_link_takes_the_compilers_own_bitcode() {
    for compiler in compilers() {
        let project = Project::new();
        project.write("main.c", "int answer(void); int main(void) { return answer(); }");
        for (answer, linker) in [(40, "bfd"), (41, "gold"), (42, "lld")] {
            let link = project.shell(&format!("{compiler} -### -flto -fuse-ld={linker} main.c 2>&1 | tr -d '\"'"));
            if link.split(' ').any(|word| word.ends_with("LLVMgold.so") && !Path::new(word).exists()) {
                skip(&format!("{linker}, because {compiler} has no plugin for it"));
                continue;
            }
            project.write("b.c", format!("int answer(void) {{ return {answer}; }}"));
            for source in ["main", "b"] {
                assert_eq!(project.through(&compiler, &format!("-O2 -flto -c {source}.c")), "prelink");
            }
            let outcome = project.through(&compiler, &format!("-O2 -flto -fuse-ld={linker} main.o b.o -o program"));
            // lld 14 has no option that makes it tell its resolutions.
            let expected = if (&*compiler, linker) == ("clang-14", "lld") { "link-failed" } else { "per-function" };
            assert_eq!(outcome, expected, "{compiler}, {linker}: {}", project.last());
            assert_eq!(project.attempt("./program").status.code(), Some(answer));
        }
    }
}

#[test]
#[ignore = "builds three programs with each release; ./dev soak runs it"]
fn real_programs_pass_their_own_tests() {
    let tinyxml = ("$PROGRAM", "Fail 0\n");
    for compiler in compilers().into_iter().chain(["clang-22".into()]) {
        for (application, (suite, passed)) in [(&LUA, LUA_SUITE), (&ZSTD, ZSTD_SUITE), (&TINYXML, tinyxml)] {
            let Some(mut tree) = Tree::unpack(Project::new().0, application) else { continue };
            tree.compiler = compiler.replace("clang", application.compiler.trim_end_matches("-22"));
            tree.compile_all(Way::OptdByFile);
            let mut log = Logged::all(&tree.sandbox);
            log.retain(|compile| !compile.is_per_function());
            assert!(log.is_empty(), "{compiler}: {log:?}");
            run(&mut tree.link(Way::OptdByFile));
            tree.check_suite(Way::OptdByFile, suite, passed);
            println!("{} passes with {compiler}", application.name);
        }
    }
}
