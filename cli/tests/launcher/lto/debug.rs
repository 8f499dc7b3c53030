//! Debug info in a linked program, and its reuse when lines move.

use super::support::{LINKERS, edit, link, rebuilt, two_files};
use crate::Project;

/// The functions and lines that the instructions of `scaled` belong to, innermost first.
fn frames_in_scaled(project: &Project) -> String {
    project.shell(
        "objdump --disassemble=scaled program | sed -nE 's/^ +([0-9a-f]+):.*/0x\\1/p' |
         llvm-symbolizer-22 --obj=program --basenames --pretty-print",
    )
}

#[test]
fn tools_see_the_lines_of_today_and_a_shift_rebuilds_nothing() {
    let project = two_files("-flto -g");
    for linker in LINKERS {
        link(&project, linker, "-g main.o util.o -o program");
        assert!(frames_in_scaled(&project).contains("scale at util.c:1:"), "{linker}");
    }
    edit(&project, "util.c", "int scale(", "\n\n\nint scale(");
    project.shell("clang-22 -O2 -flto -g -c util.c");
    for linker in LINKERS {
        assert_eq!(rebuilt(&link(&project, linker, "-g main.o util.o -o program")), [""; 0], "{linker}");
        project.shell("llvm-dwarfdump-22 --verify program");
        let frames = frames_in_scaled(&project);
        assert!(
            frames.contains("scale at util.c:4:") && frames.contains("(inlined by) scaled at main.c:2:"),
            "{frames}"
        );
        let session = project.shell(
            "gdb -nx -batch -iex 'set debuginfod enabled off' -ex 'break util.c:6' -ex run -ex backtrace ./program 2>&1",
        );
        for frame in ["offset (x=", "at util.c:6", "shifted (", "at main.c:3", "main (", "at main.c:5"] {
            assert!(session.contains(frame), "{linker}: {frame:?} is not in:\n{session}");
        }
    }
    let warm = project.read("program");
    project.shell("optd stop; rm -r instance");
    assert_ne!(link(&project, LINKERS[3], "-g main.o util.o -o program")["rebuilt"], 0);
    assert!(project.read("program") == warm);
}

#[test]
fn files_with_and_without_debug_info_link_together() {
    let project = two_files("-flto");
    for (main, util) in [("-g", "-g0"), ("-g0", "-g"), ("-gdwarf-4", "-gline-tables-only")] {
        project.shell(&format!("clang-22 -O2 -flto {main} -c main.c; clang-22 -O2 -flto=thin {util} -c util.c"));
        link(&project, "lld", "main.o util.o -o program");
        assert_eq!(project.shell("llvm-dwarfdump-22 --verify program >&2; ./program"), "19");
        let lines = project.shell("llvm-dwarfdump-22 --debug-line program");
        assert_eq!([lines.contains("main.c"), lines.contains("util.c")], [main != "-g0", util != "-g0"], "{lines}");
    }
}
