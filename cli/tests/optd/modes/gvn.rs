//! `--gvn new`.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use optd_harness::programs::Program;
use optd_harness::{effort, seeds};
use regex_lite::Regex;

use super::*;

/// The lines that are a predicate copy, in either form.
fn copies(ir: &str) -> Vec<&str> {
    let cast = Regex::new(r"= bitcast (.+) \S+ to ([^,]+)").unwrap();
    let is_copy = |line: &&str| {
        line.contains("call") && line.contains("@llvm.ssa.copy")
            || line.contains("bitcast") && cast.captures(line).is_some_and(|types| types[1] == types[2])
    };
    ir.lines().filter(is_copy).collect()
}

/// Only NewGVN sees that the two counters, which step by a loaded amount, are one.
const TWINS: &str = "unsigned twins(unsigned *p) { unsigned a = 1, b = 1; \
    while (*p) { a = a * 3 ^ *p; b = b * 3 ^ *p; p++; } return a - b; }\n";

#[test]
fn newgvn_takes_the_place_of_gvn_and_leaves_no_mark_on_the_worker() {
    let sandbox = sandbox();
    sandbox.write("instance/config.toml", "jobs = 1");
    compile(&sandbox, "unit.c", TWINS, &[]);
    for (gvn, folds) in [("--gvn=new", true), ("--gvn=classic", false)] {
        assert_eq!(sandbox.build("unit.bc", "unit.ll", &[gvn, "--emit=ll", "--strict"]).rebuilt, ["twins"]);
        assert_eq!(text(&sandbox, "unit.ll").contains("ret i32 0"), folds, "{gvn}");
    }
}

#[test]
fn an_edit_rebuilds_one_kernel() {
    let sandbox = sandbox();
    let [_, built] = [None, Some(2)].map(|edited| {
        compile(&sandbox, "unit.c", &kernels::loop_nests(3, edited), &[]);
        sandbox.build("unit.bc", "unit.o", &["--gvn=new", "--strict"])
    });
    assert_eq!(built.rebuilt, ["k2"]);
    assert_eq!(output_of(&sandbox, "unit.o"), sandbox.shell("clang-22 unit.c -o plain && ./plain"));
    assert_as_if_cold(&sandbox, "unit.o", &["--gvn=new"]);
}

#[test]
fn no_predicate_copy_is_stored_or_written() {
    let sandbox = sandbox();
    let input = fixture("ir/predicates.ll");
    let input = input.to_str().unwrap();
    let predicated = sandbox.shell(&format!("opt-22 -passes=print-predicateinfo -disable-output '{input}' 2>&1"));
    assert!(copies(&predicated).len() > 10, "{predicated}");
    // With --passes, the output is the stored bodies with nothing run on them since.
    for options in [&["--passes=newgvn"][..], &["--passes=cgscc(newgvn)"], &["--gvn=new"], &["--gvn=new", "-Os"]] {
        sandbox.build(input, "unit.ll", &[options, &["--emit=ll"]].concat());
        assert_eq!(copies(&text(&sandbox, "unit.ll")), [""; 0], "{options:?}");
        sandbox.build(input, "unit.o", options);
    }
}

#[test]
fn llvms_own_tests_come_out_as_from_opt() {
    let Some(folder) = outside_data("llvm-tests") else { return };
    let (sandbox, compared) = (sandbox(), AtomicUsize::new(0));
    each(&["newgvn", "predicate-info"].map(|name| files(&folder.join(name), &["ll"])).concat(), |file| {
        let name = file.strip_prefix(&folder).unwrap().to_string_lossy().replace('/', "-");
        sandbox.write(&name, std::fs::read(file).unwrap());
        let (ours, fallback) = listing::by_optd(&sandbox, &name, &["--passes=newgvn"]);
        listing::assert_same(&ours, &listing::by_opt(&sandbox, &name, "newgvn"));
        assert!(ours.values().all(|body| copies(body).is_empty()));
        match fallback {
            Some(reason) => println!("{name} was built whole: {reason}"),
            None => _ = compared.fetch_add(ours.len(), Relaxed),
        }
    });
    let compared = compared.into_inner();
    println!("{compared} functions were built one by one");
    assert!(compared > 50);
}

#[test]
fn real_programs_compute_what_clangs_builds_do() {
    let sandbox = sandbox();
    let programs: [&dyn Fn() -> Program; 3] = [&|| Program::lua(&sandbox), &Program::sqlite, &Program::leveldb];
    for program in programs.iter().take(effort(1, 3) as usize).map(|program| program()) {
        let units = program.emit_bitcode(&sandbox);
        for unit in &units {
            sandbox.shell(&format!("clang-22 -O0 -c {unit}.bc -o {unit}.clang.o"));
            sandbox.build(&format!("{unit}.bc"), &format!("{unit}.optd.o"), &["--gvn=new", "--strict"]);
            sandbox.build(&format!("{unit}.bc"), "unit.ll", &["--passes=sroa,simplifycfg,newgvn", "--emit=ll"]);
            assert_eq!(copies(&text(&sandbox, "unit.ll")), [""; 0]);
        }
        let results =
            |by| program.results(&sandbox, &units.iter().map(|unit| format!("{unit}.{by}.o")).collect::<Vec<_>>());
        assert_eq!(results("optd"), results("clang"), "{}", program.name);
    }
}

#[test]
fn random_programs_compute_what_clangs_do() {
    let sandbox = sandbox();
    check_random_programs(&sandbox, &seeds(4, 240), |seed| {
        sandbox.build(&format!("{seed}.bc"), &format!("{seed}.o"), &["--gvn=new", "--strict"]);
    });
}
