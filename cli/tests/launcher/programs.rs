//! Real programs with their own build systems and tests, alone and behind ccache.
//!
//! Both builds share one instance, so the second also shows that another checkout reuses the first.

use optd_harness::{effort, programs};

use crate::Project;

const LAUNCHERS: [&str; 2] = ["optd-cc", "ccache"];

fn project() -> Project {
    Project::new().with("CCACHE_PREFIX", "optd-cc")
}

/// Checks the compiles since the counters were reset, of which there must be at least `expected`.
fn assert_fast_path(project: &Project, launcher: &str, expected: u64) {
    let totals = project.status()["launcher"].take();
    let count = |value: &serde_json::Value| value.as_u64().unwrap();
    let others = ["whole", "real_compiler"].iter().flat_map(|group| totals[group].as_object().unwrap());
    let no_optimized_compile = ["link", "preprocess", "query", "unoptimized"];
    let slow: u64 =
        others.filter(|(reason, _)| !no_optimized_compile.contains(&&***reason)).map(|(_, n)| count(n)).sum();
    let fast = count(&totals["per_function"]);
    println!("{launcher}: {fast} of {} optimized compiles went function by function: {totals}", fast + slow);
    assert!(fast >= expected && fast * 100 >= (fast + slow) * 95, "{totals}");
    if launcher == "ccache" {
        assert!(count(&totals["rebuilt"]) * 10 < count(&totals["functions"]), "{totals}");
    }
    project.optd(&["status", "--zero"]);
}

#[test]
fn zlib_configures_and_passes_its_tests() {
    let project = project();
    for launcher in LAUNCHERS {
        let output = project.shell(&format!(
            "cp -r '{}' {launcher}-zlib; cd {launcher}-zlib; CC='{launcher} clang-22' sh configure; make -j2 test",
            programs::zlib_sources().display()
        ));
        assert!(output.contains("zlib test OK") && output.contains("zlib shared test OK"), "{output}");
        assert_fast_path(&project, launcher, 30);
    }
}

#[test]
fn lua_builds_with_make_and_computes_what_clangs_does() {
    let project = project();
    project.write(
        "Makefile",
        "CPPFLAGS = -I. -MMD -DLUA_USE_POSIX\nCFLAGS = -O2 -Wall\nLDLIBS = -lm\n\
         workload: $(patsubst %.c,%.o,$(wildcard *.c))\n-include *.d\n",
    );
    let build = |folder: &str, variables: &str| {
        project.shell(&format!(
            "cp -r '{}' {folder}; cp '{}' {folder}/workload.c; cp Makefile {folder}; cd {folder}
             make -s -j2 {variables}; make --question; ./workload",
            programs::lua_sources().display(),
            programs::workload("lua.c").display()
        ))
    };
    let expected = build("plain", "CC=clang-22 CFLAGS=-O0");
    for launcher in LAUNCHERS {
        assert_eq!(build(&format!("{launcher}-lua"), &format!("CC='{launcher} clang-22'")), expected);
        assert_fast_path(&project, launcher, 32);
    }
}

/// The quick run builds one object. The long one builds the library and runs its quicker tests.
#[test]
fn leveldb_builds_with_cmake_and_ninja() {
    let tests = ["arena", "bloom", "cache", "coding", "crc32c", "dbformat", "log", "table", "write_batch"];
    let tests = &tests[..effort(0, tests.len() as u64) as usize];
    let mut targets = vec!["CMakeFiles/leveldb.dir/util/hash.cc.o".to_owned()];
    targets.extend(tests.iter().map(|test| format!("{test}_test")));

    let project = project();
    project.shell(&format!("cp -r '{}' source", programs::leveldb_sources().display()));
    for launcher in &LAUNCHERS[..effort(1, 2) as usize] {
        let ninja = || project.shell(&format!("ninja -j2 -C {launcher}-build {}", targets.join(" ")));
        project.shell(&format!(
            "CC=clang-22 CXX=clang++-22 cmake -G Ninja -S source -B {launcher}-build -DCMAKE_BUILD_TYPE=Release \
             -DCMAKE_C_COMPILER_LAUNCHER={launcher} -DCMAKE_CXX_COMPILER_LAUNCHER={launcher}"
        ));
        ninja();
        assert_fast_path(&project, launcher, effort(1, 45));
        for test in tests {
            project.shell(&format!("TEST_TMPDIR=$PWD {launcher}-build/{test}_test"));
        }
        assert!(ninja().contains("no work to do"));
        project.shell("touch source/util/hash.h");
        let output = ninja();
        assert!(output.contains("util/hash.cc.o") && !output.contains("util/arena.cc.o"), "{output}");
        assert_eq!(project.status()["launcher"]["rebuilt"], 0);
    }
}

#[test]
#[ignore = "builds two programs in three ways; ./dev soak runs it"]
fn instrumented_programs_compute_what_plain_ones_do() {
    let project = Project::new();
    for program in [programs::Program::lua(&project), programs::Program::leveldb()] {
        let results = |launcher: &str, flags: &str| {
            let (compiler, own) = (program.compiler, program.flags.join(" "));
            for (index, source) in program.sources.iter().chain([&program.workload]).enumerate() {
                project
                    .shell(&format!("{launcher} {compiler} -O1 {flags} {own} -c '{}' -o {index}.o", source.display()));
                assert!(launcher == "env" || project.outcome() == "per-function", "{}", project.last());
            }
            project.shell(&format!("{compiler} {flags} *.o -lm -pthread -o program; rm *.o; ./program"))
        };
        let expected = results("env", "-fprofile-generate");
        project.shell("llvm-profdata-22 merge *.profraw -o p.profdata; rm *.profraw");
        let profile = "-fprofile-use=p.profdata -Werror=backend-plugin";
        for flags in ["-g -gsplit-dwarf -fsanitize=address,undefined,fuzzer-no-link", "-fsanitize=thread", profile] {
            assert_eq!(results("optd-cc", flags), expected, "{} {flags}", program.name);
        }
    }
}
