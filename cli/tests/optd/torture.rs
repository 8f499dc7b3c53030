//! GCC's test programs, which check themselves and seek out the corners of C and C++. What passes when clang
//! optimizes it must pass when optd does.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use optd_harness::Sandbox;
use optd_harness::programs::gcc_tests;

use crate::support::*;

const FLAGS: [&[&str]; 5] = [&["-O2"], &["-O3", "-fPIC"], &["-Os", "-g"], &["-O1"], &["-O2", "-g"]];

/// The options in a test's directives that change what it means.
const SEMANTIC_OPTIONS: [&str; 8] =
    ["-std=", "-D", "-fwrapv", "-fno-strict-", "-fgnu89-inline", "-fexceptions", "-fshort-", "-fno-elide-"];

/// Other files, and floating-point exception flags, which LLVM keeps only when asked to.
const NEEDS: [&str; 2] = ["dg-additional-sources", "fenv_exceptions"];

/// Folders that test what clang does not have, or that need a runtime.
const LEFT_OUT: [&str; 9] = ["vect", "asan", "tsan", "ubsan", "gomp", "goacc", "graphite", "guality", "modules"];

fn programs(root: &Path) -> Vec<(usize, PathBuf)> {
    let runs = |file: &PathBuf| {
        let text = String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
        let is_program = file.starts_with(root.join("gcc.c-torture")) || text.contains("dg-do run");
        let is_left_out = file.strip_prefix(root).unwrap().iter().any(|part| LEFT_OUT.iter().any(|left| part == *left));
        is_program && !is_left_out && !NEEDS.iter().any(|need| text.contains(need))
    };
    files(root, &["c", "C"]).into_iter().filter(runs).enumerate().collect()
}

fn succeeds(sandbox: &Sandbox, script: &str) -> bool {
    sandbox.command("bash").args(["-ec", script]).output().unwrap().status.success()
}

/// The command that compiles a test at these flags, with those of its own.
fn compile(file: &Path, flags: &[&str]) -> String {
    let text = String::from_utf8_lossy(&std::fs::read(file).unwrap()).into_owned();
    let words = text.lines().filter(|line| line.contains("options")).flat_map(|line| line.split([' ', '"']));
    let own: Vec<_> = words.filter(|word| SEMANTIC_OPTIONS.iter().any(|it| word.starts_with(it))).collect();
    let standard = if text.contains("co_") && compiler(file) != "clang-22" { "-std=gnu++20" } else { "" };
    format!(
        "{} -Wno-everything -c {standard} {} '{}'",
        compiler(file),
        [flags, &own].concat().join(" "),
        file.display()
    )
}

/// `apart` inlines nothing and exports only `main`, which leaves the most to the solver.
fn check_all(apart: bool) {
    let (sandbox, outcomes) = (sandbox(), Mutex::new(BTreeMap::new()));
    let _daemon = sandbox.daemon();
    each(&programs(&gcc_tests()), |(number, file)| {
        let flags = FLAGS[(number + usize::from(apart)) % FLAGS.len()];
        let (level, name) = (flags[0], number.to_string());
        let front_end =
            format!("timeout 20 {} -Xclang -disable-llvm-passes -emit-llvm -o {name}.bc", compile(file, flags));
        let hide = format!("opt-22 -passes=internalize -internalize-public-api-list=main {name}.bc -o {name}.bc");
        let passes =
            format!("cc -fuse-ld=gold {name}.o -lstdc++ -lm -latomic -o {name}; timeout 20 ./{name} < /dev/null");

        let outcome =
            if !succeeds(&sandbox, &if apart { format!("{front_end} -fno-inline; {hide}") } else { front_end }) {
                "are not for clang"
            } else if succeeds(
                &sandbox,
                &format!("optd build {level} {name}.bc -o {name}.o --json > {name}.json; {passes}"),
            ) {
                let built: optd_harness::Built = serde_json::from_slice(&sandbox.read(format!("{name}.json"))).unwrap();
                assert_ne!(built.fallback.as_deref(), Some("split-failed"), "{built:?}");
                if built.fallback.is_some() { "pass in one piece" } else { "pass" }
            } else {
                let under_clang = format!("clang-22 {level} -fPIC -c {name}.bc -o {name}.o; {passes}");
                assert!(!succeeds(&sandbox, &under_clang), "{file:?} fails only under optd, with {flags:?}");
                "fail under clang too"
            };
        *outcomes.lock().unwrap().entry(outcome).or_insert(0) += 1;
        ["", ".bc", ".o", ".json"].iter().for_each(|end| _ = std::fs::remove_file(sandbox.path(name.clone() + end)));
    });
    let outcomes = outcomes.into_inner().unwrap();
    println!("{outcomes:?}");
    assert!(outcomes["pass"] * 4 > outcomes.values().sum::<usize>() * 3);
}

#[test]
#[ignore = "takes minutes; ./dev soak runs it"]
fn programs_pass_as_written() {
    check_all(false);
}

#[test]
#[ignore = "takes minutes; ./dev soak runs it"]
fn programs_pass_with_every_call_left_to_the_solver() {
    check_all(true);
}

/// Every third program is compiled for full or thin LTO, by the launcher or by clang, and linked through the launcher.
#[test]
#[ignore = "takes minutes; ./dev soak runs it"]
fn programs_pass_after_an_lto_link() {
    let (sandbox, outcomes) = (sandbox(), Mutex::new(BTreeMap::new()));
    let _daemon = sandbox.daemon();
    let programs: Vec<_> = programs(&gcc_tests()).into_iter().map(|(_, file)| file).step_by(3).enumerate().collect();
    each(&programs, |(name, file)| {
        let (flags, launcher) = (FLAGS[name % FLAGS.len()], ["optd-cc", ""][name % 2]);
        let kind = ["-flto", "-flto", "-flto=thin"][name % 3];
        let compiles = |launcher: &str| format!("timeout 20 {launcher} {} {kind} -o {name}.o", compile(file, flags));
        let passes = |launcher: &str| {
            let link = format!("{launcher} clang-22 {} {kind} -fuse-ld=lld {name}.o -lstdc++ -lm -latomic", flags[0]);
            format!("{link} -o {name}; timeout 20 ./{name} < /dev/null")
        };
        let outcome = if succeeds(&sandbox, &format!("{}; {}", compiles(launcher), passes("optd-cc"))) {
            "pass"
        } else {
            let under_clang = format!("{}; {}", compiles(""), passes(""));
            assert!(
                !succeeds(&sandbox, &under_clang),
                "{file:?} fails only under optd, with {launcher} {kind} {flags:?}"
            );
            "fail under clang too"
        };
        *outcomes.lock().unwrap().entry(outcome).or_insert(0) += 1;
        ["", ".o"].iter().for_each(|end| _ = std::fs::remove_file(sandbox.path(format!("{name}{end}"))));
    });
    let status: serde_json::Value = serde_json::from_slice(&sandbox.try_optd(&["status", "--json"]).stdout).unwrap();
    let outcomes = outcomes.into_inner().unwrap();
    println!("{outcomes:?}\n{:#}", status["launcher"]);
    assert!(outcomes["pass"] * 4 > programs.len() * 3);
    assert!(status["launcher"]["links"].as_u64().unwrap() as usize * 100 > outcomes["pass"] * 97);
}
