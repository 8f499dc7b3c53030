//! `-gsplit-dwarf`, `-gz`, `-glldb` and `-ggnu-pubnames`: debuggers and other tools see what they see in clang's build.

use crate::Project;

const TOURS: [(&str, &str); 2] = [("tour.c", "leaf hidden per_thread"), ("tour.cpp", "thrower shapes::scale")];
const FILES: [&str; 4] = ["tour.c", "tour.cpp", "tour.h", "steps.inc"];
const STEADY: &str = "sed -E 's/0x[0-9a-f]{4,}/ADDRESS/g; s/[pP]rocess [0-9]+/process/'";

/// Builds `ours.o` from a cache that was filled before the lines moved, and `theirs.o` with clang.
fn build_both(source: &str, flags: &str) -> Project {
    let project = Project::new();
    project.shell(&format!("cp '{}'/tests/debug/*.* .", env!("CARGO_MANIFEST_DIR")));
    let flags = format!("-O2 -g -w {flags} -c {source}");
    project.rebuilt(&format!("{flags} -o ours.o"));
    project.write(source, format!("\n\n{}", project.text(source)));
    let outputs: Vec<_> = ["ours.o", "ours.dwo"].into_iter().filter(|name| project.path(name).exists()).collect();
    project.assert_cold_build_is_the_same(&format!("{flags} -ffile-prefix-map=$PWD=. -o ours.o"), &FILES, &outputs);
    assert_eq!(project.last()["rebuilt"], 0);
    project.rebuilt(&format!("{flags} -o ours.o"));
    project.shell(&format!("clang-22 {flags} -o theirs.o; llvm-dwarfdump-22 --verify {}", outputs.join(" ")));
    assert_eq!(project.path("ours.dwo").exists(), project.path("theirs.dwo").exists());
    project
}

/// Stops in a function, prints variables, and steps on from there. `names` has that function and those variables.
fn gdb(project: &Project, program: &str, names: &str) -> String {
    let (function, variables) = names.split_once(' ').unwrap();
    let prints: String = variables.split(' ').map(|name| format!("print {name}\n")).collect();
    let steps = "next\nbacktrace\ninfo locals\n".repeat(4);
    project.write("script.gdb", format!("break {function}\nrun >/dev/null\nbacktrace\n{prints}{steps}"));
    let options = "-nx -batch -iex 'set debuginfod enabled off' -iex 'set auto-load off'";
    project.shell(&format!("(gdb {options} -x script.gdb ./{program} || true) 2>&1 | {STEADY}"))
}

fn assert_gdb_agrees(project: &Project, names: &str) {
    let [ours, theirs] = ["ours", "theirs"].map(|side| gdb(project, side, names));
    assert!(
        theirs.contains("$1 = ") && !theirs.contains("Error") && theirs.matches(" at tour.").count() > 4,
        "{theirs}"
    );
    assert_eq!(ours, theirs);
}

#[test]
fn gdb_steps_through_split_dwarf_and_through_its_package() {
    for (source, names) in TOURS {
        for (flags, link) in
            [("-gsplit-dwarf", "bfd"), ("-gsplit-dwarf -gz", "lld -Wl,--gdb-index"), ("-gsplit-dwarf=single", "gold")]
        {
            let project = build_both(source, flags);
            let for_both = |script: &str| project.shell(&format!("for side in ours theirs; do {script}; done"));
            // gdb 13 does not relocate the location lists of a `.dwo` file.
            let sections = for_both(&format!("clang++-22 -no-pie -fuse-ld={link} $side.o -o $side; readelf -SW $side"));
            assert!(!sections.contains(".dwo") && !sections.contains(".debug_loclists"), "{sections}");
            assert_gdb_agrees(&project, names);

            for_both(
                "llvm-dwp-22 -e $side -o $side.dwp; rm -f $side.dwo $side.o; llvm-dwarfdump-22 --verify $side.dwp",
            );
            let frames = |side: &str| {
                let calls =
                    format!("llvm-objdump-22 -d {side} | awk '/call.*observe/ {{ print \"0x\" $1 }}' | tr -d :");
                project.shell(&format!("{calls} | llvm-symbolizer-22 -e {side} | sort"))
            };
            assert!(frames("theirs").contains("tour.h:"));
            assert_eq!(frames("ours"), frames("theirs"));
        }
    }
}

#[test]
fn the_index_of_names_has_clangs_entries() {
    for (source, _) in TOURS {
        for flags in ["-gsplit-dwarf", "-ggnu-pubnames -gdwarf-4"] {
            let project = build_both(source, flags);
            let [ours, theirs] = ["ours", "theirs"].map(|side| {
                let dump = format!("llvm-dwarfdump-22 --debug-gnu-pubnames --debug-gnu-pubtypes {side}.o");
                project.shell(&format!("{dump} | grep '^0x' | cut -d ' ' -f 2- | grep -v '\"\"\\| NONE '"))
            });
            assert!(theirs.lines().count() > 10);
            // A type is there if some variable of it is, which goes by what was inlined.
            let odd = |one: &str, other: &str| {
                one.lines().filter(|line| !other.contains(line)).map(String::from).collect::<Vec<_>>()
            };
            assert_eq!(odd(&theirs, &ours), [""; 0], "{source} {flags}");
            assert!(odd(&ours, &theirs).iter().all(|line| line.contains(" TYPE ")), "{source} {flags}: {ours}");
        }
    }
}

#[test]
fn a_file_without_code_still_gets_its_dwo_file() {
    let project = Project::new();
    for source in ["", "int lone = 1;"] {
        project.write("s.c", source);
        project.shell("rm -f s.dwo");
        project.rebuilt("-O2 -g -gsplit-dwarf -c s.c");
        assert_eq!(project.shell("llvm-dwarfdump-22 s.o s.dwo").contains("lone"), !source.is_empty());
    }
}

#[test]
fn split_dwarf_of_a_module_that_cannot_be_split_is_left_to_clang() {
    let outcome = Project::new().like_clang("-O2 -g -gsplit-dwarf -fdebug-macro -c a.c", &["a.o", "a.dwo"]);
    assert_eq!(outcome, "unsplittable");
}

#[test]
fn compressed_sections_hold_what_plain_ones_do() {
    let (source, names) = TOURS[1];
    let project = build_both(source, "-gz");
    assert!(project.shell("readelf -SW ours.o | grep ' .debug_info'").contains(" C "));
    project.rebuilt(&format!("-O2 -g -w -c {source} -o plain.o"));
    let [compressed, plain] = ["ours", "plain"].map(|it| project.shell(&format!("llvm-dwarfdump-22 --all - <{it}.o")));
    assert!(compressed == plain && project.read("ours.o").len() < project.read("plain.o").len());
    project.shell("for side in ours theirs; do clang++-22 $side.o -o $side; done");
    assert_gdb_agrees(&project, names);
}

#[test]
fn tuning_for_lldb_gives_the_forms_that_clang_writes() {
    for (source, _) in TOURS {
        for version in [4, 5] {
            let project = build_both(source, &format!("-glldb -gdwarf-{version}"));
            let [ours, theirs] = ["ours", "theirs"].map(|side| {
                let forms = "DW_AT_APPLE_\\w+|DW_(AT|TAG|OP)_\\w*(call_|tls|bit_offset|entry_value)\\w*";
                project.shell(&format!("llvm-dwarfdump-22 {side}.o | grep -oE '{forms}' | sort -u"))
            });
            assert!(theirs.contains("DW_AT_APPLE_optimized") && !theirs.contains("GNU"), "{theirs}");
            assert_eq!(ours, theirs, "{source}, DWARF {version}");
        }
    }
}
