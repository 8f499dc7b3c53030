//! A job is shown only what it can reach. The files in `tests/reach` have the form of the edit cases.

use optd_harness::{Built, Sandbox};
use serde_json::json;

use crate::edits::check_edit_under;
use crate::support::*;

/// Builds both versions of a case, and returns the second build.
fn edited(sandbox: &Sandbox, case: &str, flags: &[&str], options: &[&str]) -> Built {
    let [_, second] = ["-DV=0", "-DV=1"].map(|version| {
        emit_ir(sandbox, fixture("reach").join(case), &[flags, &[version]].concat(), "unit.bc");
        sandbox.build("unit.bc", "unit.o", &[options, &["--strict"]].concat())
    });
    second
}

#[test]
fn an_edit_that_a_function_cannot_see_leaves_it_alone() {
    let folders = [Some(fixture("reach")), outside_data("reach")];
    let cases: Vec<_> = folders.iter().flatten().flat_map(|folder| files(folder, &["c"])).collect();
    each(&cases, |case| ["-g0", "-g"].into_iter().for_each(|debug| check_edit_under(case, debug)));
}

#[test]
fn without_the_analyses_it_is_rebuilt() {
    let cases = [("bounded-reads.c", "counted"), ("handed-on.c", "checked"), ("arms.c", "first_arm")];
    for (case, function) in cases.into_iter().chain([("not-inlined.c", "plain"), ("not-inlined.c", "careful")]) {
        assert!(edited(&sandbox(), case, &[], &["--solver=off"]).rebuilt(function), "{function}");
    }
}

#[test]
fn explain_names_the_fact_and_status_counts_it() {
    let cases = [
        ("bounded-reads.c", "counted", "constant", ["entry 9 of @primes changed", "a loop reads only entries 1 to 8"]),
        ("handed-on.c", "checked", "constant", ["@sites changed", "it uses only the address"]),
        (
            "arms.c",
            "low_arms",
            "callee",
            ["@step changed", "its calls cannot reach that part, since argument %0 is from 0 to 1"],
        ),
        (
            "lines.c",
            "direct",
            "hole",
            ["107 -> 305", "only calls that are not inlined get that, so it is filled into the machine code"],
        ),
    ];
    for (case, function, by, steps) in cases {
        let sandbox = sandbox();
        edited(&sandbox, case, &[], &[]);
        let spared = &sandbox.json(&["explain", "unit.bc", function])["spared"];
        assert_eq!(*spared, json!([{ "function": function, "by": by, "steps": steps }]));
        assert_contains(&sandbox.optd(&["explain", "unit.bc"]), &steps);

        let all = sandbox.json(&["explain", "unit.bc"])["spared"].take();
        let count = all.as_array().unwrap().iter().filter(|spared| spared["by"] == by).count();
        assert_eq!(sandbox.json(&["status"])["solver"][format!("spared_by_{by}s")], count);
        assert_contains(&sandbox.optd(&["status"]), &["spared", &format!("{count} by ")]);
    }
}

#[test]
fn invalidating_a_constant_drops_only_those_who_are_shown_it() {
    let sandbox = sandbox();
    edited(&sandbox, "handed-on.c", &[], &[]);
    assert_eq!(sandbox.json(&["invalidate", "unit.bc", "--global", "sites"])["functions"], json!([]));
    assert_eq!(sandbox.build("unit.bc", "unit.o", &[]).rebuilt, [""; 0]);

    edited(&sandbox, "through-imports.c", &[], &[]);
    sandbox.optd(&["invalidate", "unit.bc", "--global", "ranges"]);
    let built = sandbox.build("unit.bc", "unit.o", &[]);
    assert!(built.rebuilt("near") && built.rebuilt("far") && !built.rebuilt("width"), "{built:?}");
}

#[test]
fn hidden_bytes_cost_no_folding_of_those_that_are_shown() {
    let sandbox = sandbox();
    edited(&sandbox, "through-imports.c", &[], &["--emit=ll"]);
    assert!(!sandbox.shell("cat unit.o").contains("load"));
}

#[test]
fn no_guard_outlasts_calls_that_are_known_to_pass_it() {
    let sandbox = sandbox();
    edited(&sandbox, "arms.c", &[], &["--emit=ll"]);
    assert!(!sandbox.shell("cat unit.o").contains("@step"));
}

#[test]
fn every_kind_of_output_has_todays_numbers() {
    let source = fixture("reach/lines.c");
    for (options, finish) in
        [("--emit=ll", "-x ir"), ("--emit=asm", "-x assembler"), ("--relocation=static", "-no-pie")]
    {
        let sandbox = sandbox();
        assert!(!edited(&sandbox, "lines.c", &[], &[options]).rebuilt("merged"), "{options}");
        let expected = output_of(&sandbox, &format!("-w -DV=1 -x c '{}'", source.display()));
        assert_eq!(output_of(&sandbox, &format!("{finish} unit.o")), expected, "{options}");
    }
    for model in ["-mcmodel=medium", "-mcmodel=large"] {
        let sandbox = sandbox();
        assert!(!edited(&sandbox, "lines.c", &[model], &[]).rebuilt("merged"), "{model}");
        assert_contains(&output_of(&sandbox, "unit.o"), &["line 305\n", "corrupt at 70316\n"]);
    }
}

#[test]
fn a_phi_may_take_a_number_over_several_edges_from_one_block() {
    let sandbox = sandbox();
    sandbox.build(fixture("reach/repeated-edges.ll").to_str().unwrap(), "unit.o", &["--strict"]);
    assert_eq!(output_of(&sandbox, "unit.o"), "20 30 ");
}

#[test]
fn aarch64_has_holes_until_its_code_is_generated() {
    let sandbox = sandbox();
    assert!(edited(&sandbox, "lines.c", &["--target=aarch64-linux-gnu"], &[]).rebuilt("direct"));
    assert_eq!(sandbox.json(&["explain", "unit.bc", "direct"])["rebuilds"][0]["steps"], json!(["finish"]));
    assert_contains(&sandbox.shell("llvm-objdump-22 -d --disassemble-symbols=direct unit.o"), &["#0x131"]);
}

#[test]
fn a_hole_follows_its_function_into_another_input_and_keeps_twins_apart() {
    let sandbox = sandbox();
    sandbox.write("main.c", "void check(void), one(void), other(void); int main(void) { check(); one(); other(); }");
    emit_ir(&sandbox, "main.c", &[], "main.bc");
    // The two functions are folded while their numbers are equal, and only then.
    for (build, [line, first, second]) in [[20, 30, 30], [21, 30, 31], [22, 32, 32]].into_iter().enumerate() {
        let print = |name, number| format!("void {name}(void) {{ printf(\"%d \", {number}); }}\n");
        let noinline = "__attribute__((noinline))";
        let (check, one, other) = (print("check", line), print("one", first), print("other", second));
        sandbox.write("lib.c", format!("int printf(const char *, ...);\n{check}{noinline} {one}{noinline} {other}"));
        emit_ir(&sandbox, "lib.c", &[], "lib.bc");
        let options = ["lib.bc", "--export=main", "--merge-functions", "--strict"];
        assert_eq!(sandbox.build("main.bc", "all.o", &options).rebuilt.is_empty(), build > 0);
        assert_eq!(output_of(&sandbox, "all.o"), format!("{line} {first} {second} "));
        assert_eq!(sandbox.shell("llvm-nm-22 all.o | grep -c ' t '").trim(), if first == second { "1" } else { "2" });
    }
}
