//! Each file in `tests/edits` is one program in two versions, `-DV=0` and `-DV=1`. Its `rebuilds:` and `keeps:`
//! comments say what going from the first to the second must and must not redo.

use std::path::PathBuf;

use crate::support::*;

fn check_edit(case: &PathBuf) {
    check_edit_under(case, "-g0");
}

pub fn check_edit_under(case: &PathBuf, debug: &str) {
    let source = std::fs::read_to_string(case).unwrap();
    let sandbox = sandbox();
    let [_, second] = ["-DV=0", "-DV=1"].map(|version| {
        emit_ir(&sandbox, case, &["-fPIC", debug, version], "unit.bc");
        let built = sandbox.build("unit.bc", "unit.o", &["--strict"]);
        sandbox.shell(&format!("{} -w -O2 -fPIC {version} -c '{}' -o plain.o", compiler(case), case.display()));
        assert_eq!(output_of(&sandbox, "unit.o"), output_of(&sandbox, "plain.o"));
        built
    });
    for function in directive(&source, "rebuilds") {
        assert!(second.rebuilt(function), "{function} is not in {:?}", second.rebuilt);
    }
    for function in directive(&source, "keeps") {
        assert!(sandbox.try_optd(&["explain", "unit.bc", function]).status.success(), "there is no {function}");
        assert!(!second.rebuilt(function), "{function} is in {:?}", second.rebuilt);
    }

    let cold = sandbox.fresh();
    cold.write("other name.bc", sandbox.read("unit.bc"));
    assert_eq!(cold.build("other name.bc", "unit.o", &[]).rebuilt.len(), second.functions);
    assert!(cold.read("unit.o") == sandbox.read("unit.o"), "warm differs from cold");
}

#[test]
fn an_edit_rebuilds_its_dependents_and_no_more() {
    each(&files(&fixture("edits"), &["c", "cpp"]), check_edit);
}

#[test]
fn outside_edit_cases_hold() {
    if let Some(folder) = outside_data("edits") {
        each(&files(&folder, &["c", "cpp"]), check_edit);
    }
}

#[test]
fn a_function_that_two_files_share_is_optimized_once() {
    let sandbox = sandbox();
    let shared = "#include <map>\n#include <string>\ninline int twice(std::map<int, std::string> &m) { m[1] = \"a\"; return m.size() * 2; }\n";
    sandbox
        .write("a.cpp", format!("{shared}extern \"C\" int a() {{ std::map<int, std::string> m; return twice(m); }}"));
    sandbox.write(
        "b.cpp",
        format!("{shared}extern \"C\" int a(); int main() {{ std::map<int, std::string> m; return twice(m) - a(); }}"),
    );
    emit_ir(&sandbox, "a.cpp", &[], "a.bc");
    emit_ir(&sandbox, "b.cpp", &[], "b.bc");
    assert!(sandbox.build("a.bc", "a.o", &["--strict"]).rebuilt.len() > 50);
    assert_eq!(sandbox.build("b.bc", "b.o", &["--strict"]).rebuilt, ["main"]);
    output_of(&sandbox, "a.o b.o");
}

#[test]
fn options_are_part_of_every_key() {
    let sandbox = sandbox();
    sandbox.write(
        "unit.ll",
        "define i32 @bits(i32 %x) {\n  %n = call i32 @llvm.ctpop.i32(i32 %x)\n  ret i32 %n\n}\n@v = global i32 1\n",
    );
    let listing = |options: &[&str]| {
        assert_eq!(sandbox.build("unit.ll", "unit.o", options).rebuilt, ["bits"], "{options:?}");
        sandbox.shell("llvm-objdump-22 -dh unit.o")
    };
    assert!(!listing(&[]).contains("popcnt"));
    assert_contains(&listing(&["--cpu", "haswell"]), &["popcnt"]);
    assert_contains(&listing(&["--function-sections", "--data-sections"]), &[".text.bits", ".data.v"]);
    listing(&["-Os"]);
    assert!(sandbox.build("unit.ll", "unit.o", &[]).rebuilt.is_empty());
}
