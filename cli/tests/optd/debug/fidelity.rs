//! For the same code, the joined DWARF says what LLVM says: every row with its flags, every scope and location.

use optd_harness::programs::Program;

use super::*;

/// A hole changes the order of the instructions around it, so code that is to equal clang's must have none.
/// [`holes_keep_their_values`] has those.
const COMPARABLE: [&str; 3] = ["--function-sections", "--data-sections", "--solver=off"];

fn first(items: Vec<&str>) -> String {
    items.into_iter().take(4).collect::<Vec<_>>().join("\n")
}

#[track_caller]
fn assert_same_dwarf(sandbox: &Sandbox, ours: &str, theirs: &str) {
    // Code generation depends a little on the order of each value's uses, which bitcode changes.
    let [found, expected] = [ours, theirs].map(|object| dump::code(sandbox, object));
    let differing: Vec<&String> = expected.keys().filter(|&name| found.get(name) != expected.get(name)).collect();
    assert!(differing.len() * 25 <= expected.len(), "the code differs in {differing:?}");

    // C has no templates or lambdas to put two subprograms on one line.
    let module =
        sandbox.shell("llvm-dis-22 unit.bc -o - | grep -o 'keyInstructions: true\\|DW_LANG_C11' | sort -u || true");
    let [found, expected] = [ours, theirs].map(|object| dump::sequences(sandbox, object, module.lines().count() == 2));
    let (missing, extra) = (dump::surplus(&expected, &found), dump::surplus(&found, &expected));
    assert!(
        missing.len().max(extra.len()) <= differing.len(),
        "rows:\n{}\ninstead of:\n{}",
        first(extra),
        first(missing)
    );

    let [found, expected] = [ours, theirs].map(|object| dump::entries(sandbox, object));
    let (mut missing, mut extra) = (dump::surplus(&expected, &found), dump::surplus(&found, &expected));
    // LLVM loses the location of a variable that is declared in a macro from another file. A stand-in has no such file.
    missing.retain(|entry| {
        let Some((before, after)) = entry.split_once(", name (") else { return true };
        let is_located = |other: &&str| other.contains(&format!("{before}, location (")) && other.ends_with(after);
        extra.iter().position(is_located).map(|index| extra.remove(index)).is_none()
    });
    for entries in [&mut missing, &mut extra] {
        entries.retain(|entry| !differing.iter().any(|name| entry.contains(&format!("(\"{name}\""))));
    }
    // A type is kept whole, with members that only dead code used.
    extra
        .retain(|entry| [" location (", " low_pc (", " ranges (", "call_site"].iter().any(|code| entry.contains(code)));
    // In large programs the same order also decides where a few variables are said to be.
    if missing.len().max(extra.len()) * 2000 <= expected.len() {
        let is_variable = |entry: &str| entry.contains(": variable,") || entry.contains(": formal_parameter,");
        [&mut missing, &mut extra].into_iter().for_each(|entries| entries.retain(|entry| !is_variable(entry)));
    }
    assert!(missing.is_empty() && extra.is_empty(), "entries:\n{}\ninstead of:\n{}", first(extra), first(missing));
}

/// Compares `unit.bc`'s object with what clang's code generator makes of the same optimized module in one piece.
pub fn check_against_joined_ir(sandbox: &Sandbox, level: &str, flags: &str) {
    sandbox.build("unit.bc", "ours.o", &[&[level, "--strict"], &COMPARABLE[..]].concat());
    verify(sandbox, "ours.o");
    sandbox.build("unit.bc", "joined.bc", &[level, "--strict", "--emit=bc", "--solver=off"]);
    let generate = "-Xclang -disable-llvm-passes -ffunction-sections -fdata-sections -w -c joined.bc -o theirs.o";
    sandbox.shell(&format!("clang-22 {level} {flags} {generate}"));
    assert_same_dwarf(sandbox, "ours.o", "theirs.o");
}

#[test]
fn dwarf_equals_clangs_from_source() {
    let sandbox = with_tours();
    for flags in ["-gline-tables-only", "-g", "-gdwarf-4", "-g -fdebug-prefix-map=/=/mapped/ -gembed-source"] {
        build(&sandbox, "tour.c", flags, &COMPARABLE[..2]);
        sandbox.shell(&format!("clang-22 -O2 {flags} -ffunction-sections -fdata-sections -w -c tour.c -o theirs.o"));
        assert_same_dwarf(&sandbox, "ours.o", "theirs.o");
    }
}

#[test]
fn dwarf_equals_that_of_the_joined_module() {
    let variants = [
        ("-O2", "-g"),
        ("-O0", "-g"),
        ("-O1", "-gdwarf-4"),
        ("-O3", "-g -gno-key-instructions -fstandalone-debug"),
        ("-Os", "-gline-tables-only"),
    ];
    each(&TOURS, |source| {
        let sandbox = with_tours();
        for (level, flags) in variants {
            emit_ir(&sandbox, source, &[&[level][..], &flags.split(' ').collect::<Vec<_>>()].concat(), "unit.bc");
            check_against_joined_ir(&sandbox, level, flags);
        }
    });
}

#[test]
fn awkward_programs_keep_their_debug_info() {
    each(&files(&fixture("programs"), &["c", "cpp"]), |case| {
        let (sandbox, source) = (sandbox(), std::fs::read_to_string(case).unwrap());
        // A hardened static gets an `endbr64` in its piece, so its code is not that of the joined module.
        if directive(&source, "unsplit").is_empty()
            && !case.ends_with("coroutines.cpp")
            && !case.ends_with("hardened.c")
        {
            emit_ir(&sandbox, case, &[&directive(&source, "flags")[..], &["-g", "-DPART=0"]].concat(), "unit.bc");
            check_against_joined_ir(&sandbox, "-O2", "-g");
        }
    });
}

/// The same bodies get their values before code generation in the joined module, and after it in pieces.
#[test]
fn holes_keep_their_values() {
    let sandbox = sandbox();
    sandbox.write(
        "unit.c",
        "void note(const char *, int), wide(unsigned long), hook(void);
         static inline void pass(int line, unsigned code) { note(\"a\", line); wide(code); }
         void steady(void) { pass(__LINE__ + 1000, 7); pass(2000000000, 8); hook(); }
         void changing(int x) { int line = 40; if (x) { hook(); line = 3; hook(); } note(\"b\", line); hook(); }",
    );
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        build(&sandbox, "unit.c", version, &[]);
        edit(&sandbox, "unit.c", |source| format!("\n{source}").replace("line = 40", "line = 1 + 40"));
        assert_eq!(build(&sandbox, "unit.c", version, &[]).rebuilt, [""; 0]);
        sandbox.build("unit.bc", "joined.bc", &["--strict", "--emit=bc"]);
        sandbox.shell(&format!("clang-22 -O2 {version} -Xclang -disable-llvm-passes -c joined.bc -o theirs.o"));
        let numbers = r"grep -oE '(const_value|call(_site)?_value).*|DW_OP_(const[us]|lit).*' | sort";
        let [ours, theirs] =
            ["ours.o", "theirs.o"].map(|object| sandbox.shell(&format!("llvm-dwarfdump-22 {object} | {numbers}")));
        assert_eq!(ours, theirs);
        assert_contains(&ours, &["const_value\t(7)", "DW_OP_lit7", "DW_OP_constu 0x77359400", "DW_OP_consts +3"]);
    }
}

#[test]
fn aarch64_keeps_its_debug_info() {
    let sandbox = with_tours();
    edit(&sandbox, "tour.h", |header| header.replace("#include <stdio.h>", "int printf(const char *, ...);"));
    for version in ["-gdwarf-4", "-gdwarf-5"] {
        emit_ir(&sandbox, "tour.c", &["--target=aarch64-linux-gnu", version], "unit.bc");
        check_against_joined_ir(&sandbox, "-O2", &format!("--target=aarch64-linux-gnu {version}"));
    }
}

#[test]
fn rustc_keeps_its_debug_info() {
    let sandbox = with_tours();
    for level in ["line-tables-only", "full"] {
        emit_rust(&sandbox, &format!("-C debuginfo={level}"));
        check_against_joined_ir(&sandbox, "-O2", "-g");
    }
}

#[test]
fn real_programs_keep_their_debug_info() {
    each(&["Lua", "SQLite", "LevelDB"][..optd_harness::effort(1, 3) as usize], |&name| {
        let sandbox = sandbox();
        let mut program = match name {
            "Lua" => Program::lua(&sandbox),
            "SQLite" => Program::sqlite(),
            _ => Program::leveldb(),
        };
        program.flags.push("-g".into());
        for unit in program.emit_bitcode(&sandbox) {
            sandbox.shell(&format!("mv {unit}.bc unit.bc"));
            check_against_joined_ir(&sandbox, "-O2", "-g");
        }
    });
}

#[test]
fn debug_info_does_not_change_the_code() {
    each(&TOURS, |source| {
        let sandbox = with_tours();
        let [without, with] = ["-g0", "-g"].map(|flag| {
            build(&sandbox, source, flag, &[]);
            sandbox.shell("llvm-objdump-22 -dr ours.o")
        });
        assert_eq!(with, without);
    });
}

#[test]
fn what_cannot_be_split_keeps_its_debug_info_whole() {
    let sandbox = with_tours();
    for (source, flags, cause, evidence) in [
        ("tour.c", "-g -fdebug-macro", "macro info", ".debug_macro"),
        ("tour.c", "-g -gsplit-dwarf", "split DWARF", ".debug_info"),
        ("tour.c", "-gdwarf-3", "DWARF 4 or 5", ".debug_loc"),
    ] {
        emit_ir(&sandbox, source, &flags.split(' ').collect::<Vec<_>>(), "unit.bc");
        let built = sandbox.build("unit.bc", "ours.o", &[]);
        assert_eq!(built.fallback.as_deref(), Some("debug-info"), "{flags}");
        assert_contains(&built.fallback_detail.unwrap(), &[cause]);
        assert_contains(&sandbox.shell("llvm-readelf-22 -S ours.o"), &[evidence]);
    }
}

#[test]
fn broken_debug_info_is_dropped_with_a_warning() {
    let sandbox = with_tours();
    emit_ir(&sandbox, "tour.c", &["-g"], "unit.bc");
    let text = sandbox.shell("llvm-dis-22 unit.bc -o -");
    let location = text.split("!dbg ").last().unwrap().split([',', '\n']).next().unwrap();
    for (name, broken) in [
        ("a type", text.replacen("DW_TAG_typedef", "DW_TAG_label", 1)),
        ("a location", text.replacen("ret i32 3, !dbg ", &format!("ret i32 3, !dbg {location}, !other "), 1)),
    ] {
        assert_ne!(broken, text);
        sandbox.write("broken.ll", broken);
        sandbox.shell("llvm-as-22 -disable-verify -disable-auto-upgrade-debug-info broken.ll");
        for input in ["broken.ll", "broken.bc"] {
            let built = sandbox.build(input, "ours.o", &[]);
            assert!(built.warnings.concat().contains("invalid debug info"), "{name} in {input}: {built:?}");
            assert!(!sandbox.shell("llvm-readelf-22 -S ours.o").contains(".debug_info"));
            assert_eq!(output_of(&sandbox, "ours.o"), output_of(&sandbox, "unit.bc"));
        }
    }
}
