//! After edits that a warm cache absorbs, debuggers and symbolizers see what they see in clang's build.

use super::*;

/// Builds `ours` from a cache that was filled before the edits, and `theirs` with clang.
fn link_after_edits(source: &str, flags: &str, linker: &str) -> Sandbox {
    let sandbox = with_tours();
    build(&sandbox, source, flags, &[]);
    HARMLESS_EDITS.into_iter().for_each(|(_, change)| edit(&sandbox, source, change));
    edit(&sandbox, "tour.h", |header| format!("\n{header}"));
    assert_eq!(build(&sandbox, source, flags, &[]).rebuilt, [""; 0]);
    // A second unit, with a static of the same name.
    sandbox.write("other.c", "static int hidden = -99; int *other(void) { return &hidden; }");
    let compiler = compiler(source.as_ref());
    sandbox.shell(&format!(
        "clang-22 -O2 {flags} -c other.c && {compiler} -O2 {flags} -w -c {source} -o theirs.o
         for side in ours theirs; do {compiler} -fuse-ld={linker} other.o $side.o -o $side; done"
    ));
    sandbox
}

fn transcript(sandbox: &Sandbox, program: &str, source: &str, names: &[&str], expressions: &[&str]) -> String {
    let lines = [source, "tour.h", "steps.inc"].into_iter().filter(|&file| source == "tour.c" || file != "steps.inc");
    let lines = lines.flat_map(|file| stops(sandbox, file).into_iter().map(move |(_, line)| format!("{file}:{line}")));
    let places: Vec<String> = lines.chain(names.iter().map(ToString::to_string)).collect();
    gdb_transcript(sandbox, program, &places, expressions)
}

/// What gdb prints at every stop, without addresses.
pub fn gdb_transcript(sandbox: &Sandbox, program: &str, places: &[String], expressions: &[&str]) -> String {
    let prints: String = expressions.iter().map(|expression| format!("output {expression}\necho \\n\n")).collect();
    let script: String = places.iter().map(|place| format!("break {place}\n")).collect();
    sandbox.write(
        "script.gdb",
        format!(
            "set print entry-values both\nset print frame-arguments all\n{script}run >/dev/null\n\
             while $_isvoid($_exitcode)\nbacktrace\ninfo locals\n{prints}continue\nend\n"
        ),
    );
    sandbox.shell(&format!(
        "gdb -nx -batch -iex 'set debuginfod enabled off' -iex 'set auto-load off' -x script.gdb ./{program} 2>&1 |
         sed -E 's/0x[0-9a-f]{{4,}}/ADDRESS/g; s/process [0-9]+/process/'"
    ))
}

#[test]
fn gdb_agrees_with_clangs_build_of_c() {
    each(&[("-g", "bfd"), ("-gdwarf-4 -fno-asynchronous-unwind-tables", "lld")], |&(flags, linker)| {
        let sandbox = link_after_edits("tour.c", flags, linker);
        let expressions = ["hidden", "per_thread", "greeting", "(enum colour)5"];
        let [ours, theirs] =
            ["ours", "theirs"].map(|side| transcript(&sandbox, side, "tour.c", &["leaf", "twice"], &expressions));
        assert_eq!(ours, theirs);
        assert_contains(
            &ours,
            &[
                "origin = {x = 2, y = -3, flag = 1, colour = GREEN}",
                "called_something_else = 6",
                "squares = {0, 1, 4}",
                "tally = {sum = 0}",
                "first@entry=42",
                "whole = 12\n8",
                "calls = 1",
                "narrow@entry=-5",
                "\n8\n18\n",
                "#1  leaf (",
                "steps.inc:2",
            ],
        );
    });
}

#[test]
fn gdb_agrees_with_clangs_build_of_cpp() {
    each(&[("-g", "lld"), ("-gdwarf-4", "bfd")], |&(flags, linker)| {
        let sandbox = link_after_edits("tour.cpp", flags, linker);
        let expressions = ["shapes::Shape::made", "shapes::scale", "'(anonymous namespace)::hidden'"];
        let names = ["shapes::Square<short, 2>::area", "thrower"];
        let [ours, theirs] =
            ["ours", "theirs"].map(|side| transcript(&sandbox, side, "tour.cpp", &names, &expressions));
        assert_eq!(ours, theirs);
        assert_contains(
            &ours,
            &["Guard::~Guard", "step=3", "thrower (code=2", "\n1\n3\n8\n", "side = 3", "Kind::Fancy"],
        );
    });
}

#[test]
fn what_a_function_declares_hides_no_global_where_it_is_inlined() {
    let sandbox = sandbox();
    sandbox.write(
        "unit.c",
        "int limit = 1, count = 2; volatile int sink; struct pair { char whole[3]; } pair;
         void step(int by) {
           { enum { limit = 50 }; static volatile struct pair { long first; } count; count.first += limit; }
           sink = by;
         }
         int main(int argc, char **argv) { step(argc); }",
    );
    emit_ir(&sandbox, "unit.c", &["-g"], "unit.bc");
    sandbox.build("unit.bc", "ours.o", &["--strict"]);
    let session = sandbox.shell(
        "clang-22 ours.o -o ours && gdb -nx -batch -iex 'set debuginfod enabled off' -ex 'break 4' -ex run \
         -ex 'info frame' -ex 'print limit' -ex 'print count' -ex 'print sizeof(struct pair)' ./ours",
    );
    assert_contains(&session, &["inlined into frame 1", "$1 = 1\n$2 = 2\n$3 = 3\n"]);
}

#[test]
fn symbolizers_name_the_new_lines() {
    each(&[("tour.c", "-g"), ("tour.cpp", "-gdwarf-4"), ("tour.cpp", "-gline-tables-only")], |&(source, flags)| {
        let sandbox = link_after_edits(source, flags, "bfd");
        for tool in ["llvm-symbolizer-22 -e", "addr2line -i -f -e"] {
            // Every call of `observe`, with the frames inlined there.
            let [ours, theirs] = ["ours", "theirs"].map(|side| {
                let calls =
                    format!("llvm-objdump-22 -d {side} | awk '/call.*observe/ {{ print \"0x\" $1 }}' | tr -d :");
                sandbox.shell(&format!("{calls} | {tool} {side} | sort"))
            });
            assert_eq!(ours, theirs, "{tool}");
            for file in [source, "tour.h"] {
                stops(&sandbox, file).iter().for_each(|(_, line)| assert_contains(&ours, &[&format!("{file}:{line}")]));
            }
        }
    });
}
