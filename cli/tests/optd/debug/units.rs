//! Programs of several compile units, whose code is inlined into one another's.

use super::debuggers::gdb_transcript;
use super::fidelity::check_against_joined_ir;
use super::*;

const SOURCES: [&str; 4] = ["main.c", "library/library.c", "shapes.cpp", "relay.c"];
const INPUTS: [&str; 4] = ["main.bc", "library/library.bc", "shapes.bc", "relay.bc"];

/// Compiles each source in its own folder, with its own flags, and joins them as `unit.bc`.
fn compile(sandbox: &Sandbox, flags: [&str; 4]) {
    let mut script = String::new();
    for (source, flags) in SOURCES.into_iter().zip(flags) {
        let (folder, name) = source.split_once('/').unwrap_or((".", source));
        script += &format!("(cd {folder}; clang-22 -O2 {flags} -Xclang -disable-llvm-passes -emit-llvm -c {name})\n");
    }
    sandbox.shell(&format!("{script}llvm-link-22 {} -o unit.bc", INPUTS.join(" ")));
}

fn with_program(flags: [&str; 4]) -> Sandbox {
    let sandbox = sandbox();
    sandbox.shell(&format!("cp -r '{}'/* .", fixture("debug/program").display()));
    compile(&sandbox, flags);
    sandbox
}

fn build_from(sandbox: &Sandbox, inputs: &[&str], output: &str, options: &[&str]) -> Built {
    sandbox.build(inputs[0], output, &[&inputs[1..], options, &["--strict"]].concat())
}

/// Builds `ours.o` from a cache that was filled before every line moved, and `theirs.o` with clang.
fn build_after_shift(flags: [&str; 4], inputs: &[&str]) -> Sandbox {
    let sandbox = with_program(flags);
    assert!(build_from(&sandbox, inputs, "ours.o", &[]).rebuilt("main"));
    // Far enough that no two files share a line number, which would move an `is_stmt` in clang's build.
    for (source, hundreds) in SOURCES.into_iter().zip(1..) {
        edit(&sandbox, source, |text| "\n".repeat(100 * hundreds) + text);
    }
    compile(&sandbox, flags);
    assert_eq!(build_from(&sandbox, inputs, "ours.o", &[]).rebuilt, [""; 0]);
    verify(&sandbox, "ours.o");
    sandbox.shell("clang-22 -O2 -g -c unit.bc -o theirs.o");
    sandbox
}

/// Links `SIDE.o`, and returns what a symbolizer and gdb say about the program.
fn inspect(sandbox: &Sandbox, side: &str, linker: &str, expressions: &[&str]) -> String {
    let lines = |file: &'static str| stops(sandbox, file).into_iter().map(move |(_, line)| format!("{file}:{line}"));
    let places: Vec<String> = SOURCES.into_iter().flat_map(lines).collect();
    sandbox.shell(&format!("clang-22 -fuse-ld={linker} {side}.o -o {side}"));
    let calls = format!("llvm-objdump-22 -d {side} | awk '/call.*observe/ {{ print \"0x\" $1 }}' | tr -d :");
    let frames = sandbox.shell(&format!("{calls} | llvm-symbolizer-22 -e {side} | sort"));
    frames + &gdb_transcript(sandbox, side, &places, expressions)
}

/// Inspects `ours.o`, and checks that the tools say the same of clang's build.
fn compare_with_clang(sandbox: &Sandbox, linker: &str, expressions: &[&str]) -> String {
    let [ours, theirs] = ["ours", "theirs"].map(|side| inspect(sandbox, side, linker, expressions));
    // LLVM leaves a callee in an earlier unit undescribed, so that gdb finds fewer arguments in clang's build.
    let without_arguments = |line: &str| match (line.split_once(" ("), line.rsplit_once(") at ")) {
        (Some((function, _)), Some((_, place))) => format!("{function} at {place}"),
        _ => line.to_owned(),
    };
    let [found, expected] = [&ours, &theirs].map(|text| text.lines().map(without_arguments).collect::<Vec<_>>());
    let difference = found.iter().zip(&expected).find(|(found, expected)| found != expected);
    assert!(found == expected, "{difference:?} in:\n{ours}");
    ours
}

const GLOBALS: [&str; 2] = ["limit", "overridden"];

const ALL_DESCRIBED: [&str; 8] = [
    "whole = 13\n1\n20\n",
    "product = 16",
    "shapes::Square<long>::area() const",
    "first@entry=41",
    "given@entry=17",
    "status@entry=23",
    "/library/library.c:",
    "#1  main (",
];

#[test]
fn the_units_of_one_input_keep_their_debug_info() {
    each(&[(["-g"; 4], "bfd"), (["-gdwarf-4"; 4], "lld")], |&(flags, linker)| {
        let sandbox = build_after_shift(flags, &["unit.bc"]);
        assert_contains(&compare_with_clang(&sandbox, linker, &GLOBALS), &ALL_DESCRIBED);
        check_against_joined_ir(&sandbox, "-O2", flags[0]);
    });
}

#[test]
fn the_units_of_one_input_may_differ() {
    let sandbox = build_after_shift(["-gline-tables-only", "-gdwarf-4", "-g", "-g0"], &["unit.bc"]);
    assert_contains(&compare_with_clang(&sandbox, "lld", &[]), &["product = 16", "whole = 13"]);
}

#[test]
fn code_inlined_from_another_input_keeps_its_debug_info() {
    each(&[(["-g"; 4], "bfd"), (["-gdwarf-4"; 4], "lld")], |&(flags, linker)| {
        let sandbox = build_after_shift(flags, &INPUTS);
        assert_contains(&compare_with_clang(&sandbox, linker, &GLOBALS), &ALL_DESCRIBED);
        // The copies of a unit hold only what was inlined.
        let named = |name: &str| {
            let entries = dump::entries(&sandbox, "ours.o");
            entries.iter().filter(|entry| entry.contains(&format!(", name (\"{name}\""))).count()
        };
        assert_eq!(["library.c", "whole", "first", "overridden"].map(named), [3, 3, 1, 2]);

        let cold = sandbox.fresh();
        let inputs = INPUTS.map(|input| sandbox.path(input).display().to_string());
        build_from(&cold, &inputs.each_ref().map(String::as_str), "ours.o", &[]);
        assert!(cold.read("ours.o") == sandbox.read("ours.o"), "warm differs from cold");
    });
}

#[test]
fn inputs_may_differ() {
    let cases = [
        (["-gline-tables-only", "-gdwarf-4", "-g", "-g0"], "lld", "whole = 13"),
        (["-gdwarf-4", "-g -gembed-source", "-gline-tables-only", "-gdwarf-4"], "bfd", "first@entry=41"),
        (["-g0", "-g", "-g0", "-g0"], "bfd", "in delegate (value="),
    ];
    each(&cases, |&(flags, linker, evidence)| {
        let sandbox = build_after_shift(flags, &INPUTS);
        assert_contains(&compare_with_clang(&sandbox, linker, &[]), &[evidence]);
    });
}

#[test]
fn ir_and_assembly_have_the_debug_info_of_every_input() {
    let flags = ["-g", "-gdwarf-4", "-g", "-g0"];
    let sandbox = build_after_shift(flags, &INPUTS);
    let lines = |object| {
        let mut sequences = dump::sequences(&sandbox, object, false);
        sequences.sort();
        sequences
    };
    build_from(&sandbox, &INPUTS, "pieces.o", &["--function-sections"]);
    build_from(&sandbox, &INPUTS, "ours.bc", &["--emit=bc"]);
    sandbox.shell("clang-22 -O2 -g -Xclang -disable-llvm-passes -ffunction-sections -c ours.bc");
    sandbox.shell("llvm-dwarfdump-22 --verify ours.o");
    assert_eq!(lines("pieces.o"), lines("ours.o"));
    let expected = ["whole = 13\n1\n20\n", "product = 16"];
    assert_contains(&compare_with_clang(&sandbox, "lld", &GLOBALS), &expected);

    build_from(&sandbox, &INPUTS, "ours.s", &["--emit=asm"]);
    sandbox.shell("clang-22 -c ours.s");
    assert_contains(&inspect(&sandbox, "ours", "lld", &GLOBALS), &expected);
}

#[test]
fn functions_that_the_outliner_makes_are_described() {
    let sandbox = sandbox();
    let calls: String = (1..5).map(|step| format!("put(1, 2, 3, 4); step({step});\n")).collect();
    let source = format!("void put(int, int, int, int), step(int);\nvoid repeat(void) {{\n{calls}}}\n");
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        let flags = format!("--target=aarch64-linux-gnu -Oz {version}");
        sandbox.write("unit.c", &source);
        assert_eq!(build(&sandbox, "unit.c", &flags, &["-Oz"]).rebuilt, ["repeat"]);
        sandbox.write("unit.c", format!("\n{source}"));
        assert_eq!(build(&sandbox, "unit.c", &flags, &["-Oz"]).rebuilt, [""; 0]);
        sandbox.shell(&format!("clang-22 {flags} -c unit.c -o theirs.o"));
        let [mut ours, mut theirs] = ["ours.o", "theirs.o"].map(|object| dump::entries(&sandbox, object));
        ours.sort();
        theirs.sort();
        assert_eq!(ours, theirs);
        assert_contains(&ours.concat(), &["name (\"OUTLINED_FUNCTION_0\""]);
        assert_eq!(dump::sequences(&sandbox, "ours.o", true), dump::sequences(&sandbox, "theirs.o", true));
    }
}
