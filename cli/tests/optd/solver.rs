//! The solver as users meet it: `analyze`, its part in `explain`, `invalidate` and `status`, and its checking mode.

use optd_harness::{effort, run};

use crate::support::*;

fn source(rounds: u32) -> String {
    format!(
        "int printf(const char *, ...); static int rounds = {rounds};\n\
         #define OPAQUE __attribute__((noinline))\n\
         OPAQUE unsigned churn(unsigned x) {{ for (int i = 0; i < rounds; i++) x = x * 7 + i; return x; }}\n\
         OPAQUE void banner(int id) {{ if (rounds > 5) printf(\"many %d\\n\", id); else printf(\"few\\n\"); }}\n\
         OPAQUE int apart(int x) {{ return x % 13; }}\n\
         int main(int n, char **v) {{ banner(n); printf(\"%u %d\\n\", churn(n), apart(n)); }}"
    )
}

#[test]
fn analyze_serves_from_the_cache_and_says_so() {
    let sandbox = sandbox();
    sandbox.write("unit.c", source(40));
    emit_ir(&sandbox, "unit.c", &[], "unit.bc");
    assert_contains(&sandbox.optd(&["analyze", "unit.bc"]), &["4 functions analyzed just now"]);
    let text = sandbox.optd(&["analyze", "unit.bc", "--function", "churn"]);
    assert_contains(
        &text,
        &["served from the cache", "backedge-taken count is 40", "{0,+,1}<nsw>", "slt", "@rounds: 40"],
    );
    assert!(!text.contains("banner"));
    assert_contains(&sandbox.optd(&["analyze", "unit.bc", "--dot"]), &["digraph", "->"]);

    sandbox.build("unit.bc", "unit.o", &[]);
    let json = sandbox.json(&["analyze", "unit.o", "--function", "churn"]);
    assert_eq!((&json["cached"], &json["functions"][0]["loops"][0]["constant"]), (&true.into(), &"40".into()));
    assert_fails(sandbox.try_optd(&["analyze", "unit.bc", "--function", "absent"]), 1, &["no function named absent"]);

    emit_ir(&sandbox, "unit.c", &["-g", "--target=riscv64-linux-gnu"], "other.bc");
    assert_contains(&sandbox.optd(&["analyze", "other.bc"]), &["backedge-taken count is 40"]);
}

#[test]
fn after_a_restart_a_changed_global_analyzes_nothing_again() {
    let sandbox = sandbox();
    build_c(&sandbox, &source(40));
    sandbox.optd(&["status", "--zero"]);
    sandbox.optd(&["stop"]);
    let built = build_c(&sandbox, &source(90));
    assert!(built.rebuilt("churn") && !built.rebuilt("banner") && !built.rebuilt("apart"));
    let status = sandbox.json(&["status"]);
    assert_eq!(status["steps"]["analyze"]["misses"], 0);
    assert_eq!((&status["solver"]["records_reused"], &status["solver"]["rebuilds_avoided"]), (&4.into(), &1.into()));

    let explanation = sandbox.optd(&["explain", "unit.bc"]);
    assert_contains(
        &explanation,
        &["@rounds 40 -> 90", "trip count of loop", "banner has other inputs but the same", "still goes to"],
    );
    assert!(build_c(&sandbox, &source(3)).rebuilt("banner"));
    assert_contains(&sandbox.optd(&["explain", "unit.bc", "banner"]), &["@rounds 90 -> 3", "now goes to"]);
    let solver = &sandbox.json(&["status"])["solver"];
    assert!(solver["expressions_forgotten"].as_u64() > Some(0) && solver["expressions_kept"].as_u64() > Some(0));
}

#[test]
fn invalidating_a_global_walks_the_users_index() {
    let sandbox = sandbox();
    build_c(&sandbox, &source(40));
    let listing = sandbox.optd(&["invalidate", "unit.bc", "--global", "rounds", "--dry-run"]);
    assert_contains(
        &listing,
        &["churn (through rounds)", "banner", "expression", "predicate", "trip count of loop", "would drop"],
    );
    assert!(!listing.contains("apart"));
    assert!(build_c(&sandbox, &source(40)).rebuilt.is_empty());
    sandbox.optd(&["invalidate", "unit.bc", "--global", "rounds"]);
    assert_eq!(build_c(&sandbox, &source(40)).rebuilt, ["banner", "churn", "main"]);
}

#[test]
fn the_checking_mode_traps_when_a_claim_is_false() {
    let sandbox = sandbox();
    sandbox.write("unit.c", "volatile int sink; __attribute__((noinline)) static void take(int n) { sink = n; } int main(void) { take(1); take(2); }");
    emit_ir(&sandbox, "unit.c", &[], "unit.bc");
    for (mode, traps) in [("--solver=on", false), ("--solver=check", true)] {
        sandbox.build("unit.bc", "unit.o", &[mode, "--strict"]);
        assert_eq!(output_of(&sandbox, "unit.o"), "");
        // A caller that the solver could not see.
        sandbox.write(
            "intruder.c",
            "void take(int); __attribute__((constructor)) static void intrude(void) { take(77); }",
        );
        sandbox.shell("llvm-objcopy-22 --globalize-symbol=take unit.o && clang-22 unit.o intruder.c -o program");
        assert_eq!(!sandbox.command(sandbox.path("program")).status().unwrap().success(), traps, "{mode}");
    }
}

#[test]
fn a_wrong_rule_fails_the_checks() {
    let sandbox = sandbox();
    let at_the_limit =
        "volatile int sink; static void f(int n) { if (n < 10) sink = 1; else sink = sink; } int main(void) { f(10); }";
    sandbox.write("unit.c", at_the_limit);
    emit_ir(&sandbox, "unit.c", &[], "unit.bc");
    for (mode, passes) in [("--check", true), ("--check-wrong", false)] {
        run(sandbox.command(sandbox.binary("examples/precision")).args([mode, "unit.bc", "checked.bc"]));
        sandbox.shell("clang-22 checked.bc -o program");
        assert_eq!(sandbox.command(sandbox.path("program")).status().unwrap().success(), passes, "{mode}");
    }
}

#[test]
fn llvm_contradicts_nothing_in_the_test_programs() {
    let sandbox = sandbox();
    let mut precision = sandbox.command(sandbox.binary("examples/precision"));
    for (index, case) in files(&fixture("edits"), &["c"]).iter().enumerate() {
        emit_ir(&sandbox, case, &["-DV=1"], &format!("{index}.bc"));
        precision.arg(format!("{index}.bc"));
    }
    assert_contains(&optd_harness::stdout(&mut precision), &["predicates"]);
}

#[test]
fn random_programs_pass_their_checks_and_compute_what_clangs_do() {
    let seeds: Vec<u64> = (1..=effort(12, 580)).collect();
    let sandbox = sandbox();
    let ran = std::sync::atomic::AtomicU64::new(0);
    each(&seeds, |seed| {
        let csmith = format!("csmith --seed {seed} --max-funcs 6 --max-block-depth 4 --max-array-dim 2");
        // Two that share a working folder can trip over each other's `platform.info`.
        sandbox.shell(&format!("mkdir {seed}.d; cd {seed}.d; {csmith} -o ../{seed}.c"));
        emit_ir(&sandbox, format!("{seed}.c"), &["-I/usr/include/csmith"], &format!("{seed}.bc"));
        let run = |object: &str, seconds: u32| {
            sandbox.shell(&format!("clang-22 {object} -o {seed} && (timeout {seconds} ./{seed} || echo status $?)"))
        };
        sandbox.shell(&format!("clang-22 -O0 -c {seed}.bc -o {seed}.o"));
        let expected = run(&format!("{seed}.o"), 1);
        // csmith does not promise that a program ends.
        if expected.contains("status 124") {
            return;
        }
        assert!(expected.starts_with("checksum"));
        for mode in ["--solver=check", "--solver=on"] {
            sandbox.build(&format!("{seed}.bc"), &format!("{seed}.o"), &[mode, "--strict"]);
            assert_eq!(run(&format!("{seed}.o"), 60), expected, "{mode}");
        }
        ran.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    });
    let ran = ran.into_inner();
    println!("{ran} programs ran to their end");
    assert!(ran * 2 > seeds.len() as u64);
}

#[test]
fn a_function_that_may_write_only_through_its_arguments_keeps_them() {
    let sandbox = sandbox();
    sandbox.write(
        "unit.cpp",
        "extern \"C\" int printf(const char *, ...); struct Row { long first, second, third; }; \
         volatile long base = 4;\n\
         [[gnu::const]] static Row squares(long n) { return {n, n * n, n * n * n}; }\n\
         Row row = squares(base);\n\
         int main() { printf(\"%ld %ld %ld\", row.first, row.second, row.third); }",
    );
    emit_ir(&sandbox, "unit.cpp", &[], "unit.bc");
    sandbox.build("unit.bc", "unit.o", &["--strict"]);
    assert_eq!(output_of(&sandbox, "unit.o"), "4 16 64");

    // The promise can stand on the function, on the call, or further up the stack.
    for promised in ["callee", "call", "caller"] {
        let promise = |place| if place == promised { "memory(argmem: readwrite)" } else { "" };
        let [callee, call, caller] = ["callee", "call", "caller"].map(promise);
        let bump = format!(
            "@count = global i32 0\n\
             define internal void @bump(ptr %p) noinline {callee} {{\n  store i32 7, ptr %p\n  ret void\n}}\n\
             define internal void @relay(ptr %p) noinline {caller} {{\n  \
             call void @bump(ptr %p) {call}\n  ret void\n}}\n"
        );
        let main = "store i32 1, ptr @count\n  call void @relay(ptr @count)\n  %n = load i32, ptr @count";
        sandbox.write("unit.ll", bump + &printing(0).replace("%n = call i32 @number()", main));
        sandbox.build("unit.ll", "unit.o", &["--strict"]);
        assert_eq!(output_of(&sandbox, "unit.o"), "7\n", "{promised}");
    }
}

#[test]
fn a_test_before_one_way_into_a_loop_says_nothing_of_the_other() {
    let sandbox = sandbox();
    let source = "int printf(const char *, ...); volatile int again, redo, start = 3;\n\
         __attribute__((noinline)) static void report(int n) { printf(\"%d %d,\", n, n > 20); }\n\
         __attribute__((noinline)) static void climb(int from) {\n\
           int n = from;\n\
           if (from <= 20) goto second_way;\n\
         body: printf(\"%d,\", n > 20); report(n);\n\
           if (again) { n++; goto body; }\n\
           if (!redo) return;\n\
         second_way: redo = 0; n = from; goto body;\n\
         }\n\
         int main(void) { report(30); climb(START); }";
    for start in ["3", "start"] {
        build_c(&sandbox, &source.replace("START", start));
        assert_eq!(output_of(&sandbox, "unit.o"), "30 1,0,3 0,", "{start}");
    }
}
