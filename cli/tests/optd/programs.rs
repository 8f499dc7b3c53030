//! Each file in `tests/programs` is a way to split a module wrongly. It must behave as clang's build of it does.
//!
//! Comments give its `flags:`, its `levels:` if not all, the reasons for which some of it is `unsplit:`, and `parts:`
//! if it is compiled more than once, with `-DPART=0` and so on.

use std::path::{Path, PathBuf};

use optd_harness::Sandbox;

use crate::support::*;

const LINKERS: [&str; 2] = ["-fuse-ld=bfd", "-fuse-ld=lld -Wl,--icf=safe"];

/// Builds every part both ways, and returns optd's objects and clang's.
fn build(sandbox: &Sandbox, case: &Path, level: &str, options: &[&str]) -> [String; 2] {
    let source = std::fs::read_to_string(case).unwrap();
    let parts = directive(&source, "parts").first().map_or(1, |parts| parts.parse().unwrap());
    let mut objects = [String::new(), String::new()];
    for part in 0..parts {
        let (define, level) = (format!("-DPART={part}"), format!("-O{level}"));
        let (ours, theirs) = (format!("optd{part}.o"), format!("clang{part}.o"));
        emit_ir(sandbox, case, &[&directive(&source, "flags")[..], &[&define, &level]].concat(), "unit.bc");
        sandbox.shell(&format!("clang-22 {level} -c unit.bc -o {theirs}"));
        let emit = options.iter().find_map(|option| option.strip_prefix("--emit="));
        let built = sandbox.build(
            "unit.bc",
            &emit.map_or(ours.clone(), |kind| format!("out.{kind}")),
            &[&[&*level], options].concat(),
        );
        // Only an object is made of pieces.
        let reasons = directive(&source, "unsplit");
        let expected = if emit.is_some() { (reasons.first().copied(), Vec::new()) } else { (None, reasons) };
        assert_eq!((built.fallback.as_deref(), built.unsplit_reasons()), expected, "{built:?}");
        if let Some(kind) = emit {
            sandbox.shell(&format!("llc-22 -relocation-model=pic -filetype=obj -addrsig out.{kind} -o {ours}"));
        }
        assert_eq!(strong_symbols(sandbox, &ours), strong_symbols(sandbox, &theirs));
        objects = [format!("{} {ours}", objects[0]), format!("{} {theirs}", objects[1])];
    }
    objects
}

fn cases() -> Vec<PathBuf> {
    files(&fixture("programs"), &["c", "cpp"])
}

#[test]
fn programs_behave_as_clangs_at_every_level() {
    each(&cases(), |case| {
        let (sandbox, source) = (sandbox(), std::fs::read_to_string(case).unwrap());
        let listed = directive(&source, "levels");
        for level in
            ["0", "1", "2", "3", "s", "z"].into_iter().filter(|level| listed.is_empty() || listed.contains(level))
        {
            let [ours, theirs] = build(&sandbox, case, level, &[]);
            assert_eq!(output_of(&sandbox, &ours), output_of(&sandbox, &theirs), "at -O{level}");
        }
    });
}

#[test]
fn programs_survive_section_collection_and_folding() {
    each(&cases(), |case| {
        let sandbox = sandbox();
        let [ours, theirs] = build(&sandbox, case, "2", &["--function-sections", "--data-sections"]);
        let expected = output_of(&sandbox, &theirs);
        for linker in LINKERS {
            assert_eq!(
                output_of(&sandbox, &format!("{ours} {linker} -Wl,--gc-sections,--fatal-warnings")),
                expected,
                "{linker}"
            );
        }
    });
}

#[test]
fn emitted_modules_behave_the_same() {
    each(&cases(), |case| {
        let sandbox = sandbox();
        for emit in ["--emit=bc", "--emit=ll"] {
            let [ours, theirs] = build(&sandbox, case, "2", &[emit]);
            assert_eq!(output_of(&sandbox, &ours), output_of(&sandbox, &theirs), "{emit}");
        }
    });
}

#[test]
fn functions_whose_addresses_do_not_matter_are_folded() {
    let sandbox = sandbox();
    let body = "(int x) { return x * 11 + 3; }";
    let source = format!(
        "__attribute__((noinline)) static int a{body}\n__attribute__((noinline)) static int b{body}\nint main(int n) {{ return a(n) - b(n); }}"
    );
    sandbox.write("unit.c", source);
    emit_ir(&sandbox, "unit.c", &[], "unit.bc");
    sandbox.build("unit.bc", "unit.o", &["--function-sections", "--strict"]);
    let report =
        sandbox.shell("clang-22 unit.o -fuse-ld=lld -Wl,--icf=safe,--print-icf-sections -o program && ./program");
    assert_contains(&report, &["(.text.a)", "(.text.b)"]);
    assert_contains(&sandbox.shell("llvm-nm-22 unit.o"), &[" t a\n", " t b\n", " T main\n"]);
}

#[test]
fn shared_libraries_link_with_and_without_interposition() {
    let sandbox = sandbox();
    sandbox.write(
        "library.c",
        "int level = 3; _Thread_local int slot = 4; __attribute__((noinline)) int get(void) { return level + slot; }\n\
         int (*address(void))(void) { return get; } int twice(void) { level++; slot++; return get() * 2; }",
    );
    sandbox
        .write("main.c", "int twice(void), printf(const char *, ...); int main(void) { printf(\"%d\\n\", twice()); }");
    for flag in ["-fno-semantic-interposition", "-fsemantic-interposition", "-fvisibility=protected"] {
        emit_ir(&sandbox, "library.c", &["-fPIC", flag], "library.bc");
        sandbox.build("library.bc", "library.o", &["--strict"]);
        sandbox.shell("clang-22 -shared -fuse-ld=lld -Wl,-z,text library.o -o library.so && clang-22 -c main.c");
        assert_eq!(output_of(&sandbox, "main.o ./library.so"), "18\n", "{flag}");
    }
}

#[test]
fn a_file_that_assembly_includes_is_read_by_every_build() {
    let sandbox = sandbox();
    sandbox.write("unit.c", "__asm__(\".data; text: .incbin \\\"text.bin\\\"; .byte 0; .text\"); extern char text[]; int puts(const char *); int main(void) { puts(text); }");
    sandbox.write("text.bin", "");
    emit_ir(&sandbox, "unit.c", &[], "unit.bc");
    for text in ["one", "two"] {
        sandbox.write("text.bin", text);
        assert_eq!(sandbox.build("unit.bc", "unit.o", &[]).fallback.as_deref(), Some("asm-include"));
        assert_eq!(output_of(&sandbox, "unit.o").trim(), text);
    }
}

#[test]
fn errors_and_warnings_of_code_generation_reach_the_user() {
    let sandbox = sandbox();
    let source = "__attribute__((KIND(\"do not\"))) void banned(void); void f(void) { banned(); }";
    for rebuilt in [1, 0] {
        let built = build_c(&sandbox, &source.replace("KIND", "warning"));
        assert_eq!(built.rebuilt.len(), rebuilt);
        assert_contains(&built.warnings.concat(), &["banned", "do not"]);
    }
    sandbox.write("unit.c", source.replace("KIND", "error"));
    emit_ir(&sandbox, "unit.c", &[], "unit.bc");
    assert_fails(sandbox.try_optd(&["build", "unit.bc", "-o", "unit.o"]), 1, &["unit.bc", "do not"]);
}

#[test]
fn programs_survive_sanitizers_and_split_dwarf() {
    each(&cases(), |case| {
        let (sandbox, source) = (sandbox(), std::fs::read_to_string(case).unwrap());
        let parts: u32 = directive(&source, "parts").first().map_or(1, |parts| parts.parse().unwrap());
        for flags in ["-g -gsplit-dwarf -gz -fsanitize=address,fuzzer-no-link", "-fsanitize=thread -ffunction-sections"]
        {
            let [ours, theirs] = ["optd-cc", "env"].map(|launcher| {
                let own = directive(&source, "flags").join(" ");
                let compile = format!("{launcher} {} -O2 -w {flags} {own} -c '{}'", compiler(case), case.display());
                let objects: String = (0..parts).map(|part| format!(" {part}.o")).collect();
                (0..parts).for_each(|part| _ = sandbox.shell(&format!("{compile} -DPART={part} -o {part}.o")));
                sandbox
                    .shell(&format!("clang++-22 {flags} {objects} -o program || exit 0; ./program 2>errors || echo $?"))
            });
            // clang instruments a function that it would otherwise have deleted, and then cannot link this one.
            let is_unlinked = theirs.is_empty() && case.ends_with("hidden-declarations.c");
            assert!(!ours.is_empty() && (ours == theirs || is_unlinked), "{flags}: {ours} against {theirs}");
        }
        assert!(sandbox.outcomes().iter().all(|outcome| outcome == "per-function"), "{:?}", sandbox.outcomes());
    });
}
