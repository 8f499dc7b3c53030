//! make, CMake and ccache around the launcher.

use crate::Project;

#[test]
fn make_sees_a_header_edit_through_absolute_paths() {
    let project = Project::new();
    project.write("m.c", "#include \"h.h\"\nint main(void) { return N; }");
    project.write("Makefile", "$(CURDIR)/m.o: $(CURDIR)/m.c\n\t$(CC) -O2 -MMD -c $< -o $@\n-include m.d\n");
    for value in [1, 2] {
        project.write("h.h", format!("#define N {value}"));
        project.shell("make CC='optd-cc clang-22'; make --question; touch -d '1 hour ago' m.c m.o");
        assert_eq!((project.outcome().as_str(), project.exit_status("m.o")), ("per-function", value));
    }
}

#[test]
fn cmake_probes_precompiles_and_rebuilds_what_it_should() {
    let project = Project::new();
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.16)
         project(p C)
         include(CheckCSourceCompiles)
         check_c_source_compiles(\"int main(void) { return 0; }\" GOOD)
         check_c_source_compiles(\"int main(void) { return x; }\" BAD)
         if(NOT GOOD OR BAD)
           message(FATAL_ERROR probes)
         endif()
         add_executable(p a.c b.c)
         target_precompile_headers(p PRIVATE <stdio.h>)",
    );
    project.write("b.c", "#include \"b.h\"\nint b(void) { return puts(TEXT); }");
    project.write("b.h", "#define TEXT \"b\"");
    project.shell("CC='optd-cc clang-22' CFLAGS=-O2 cmake -G Ninja -B build; optd status --zero; ninja -C build");
    assert_eq!(project.status()["launcher"]["per_function"], 2);
    assert_eq!(project.attempt("build/p").status.code(), Some(42));
    assert!(project.shell("ninja -C build").contains("no work to do"));
    let output = project.shell("touch b.h; ninja -C build");
    assert!(output.contains("b.c.o") && !output.contains("a.c.o"), "{output}");
}

#[test]
fn ccache_goes_in_front_however_the_two_are_combined() {
    let project = Project::new();
    project.shell("mkdir links; ln -s $(command -v ccache) links/clang-22");
    let commands = [
        "CCACHE_PREFIX=optd-cc ccache clang-22",
        "CCACHE_PREFIX=optd-cc PATH=$PWD/links:$PATH clang-22",
        "CCACHE_PREFIX=optd-cc PATH=$PWD/links:$PATH optd-cc clang-22",
        "PATH=$PWD/links:$PATH optd-cc clang-22",
        "optd-cc ccache clang-22",
    ];
    for (value, command) in (1..).zip(commands) {
        project.write("m.c", format!("int same(void) {{ return 0; }} int main(void) {{ return {value}; }}"));
        // The second compile is ccache's own hit.
        project.shell(&format!("{command} -O2 -c m.c; rm m.o; {command} -O2 -c m.c"));
        assert_eq!((project.log().len(), project.exit_status("m.o")), (value as usize, value), "{command}");
        assert_eq!(project.last()["rebuilt"], if value == 1 { 2 } else { 1 }, "{command}");
    }
}
