//! make, CMake and Meson, each told to use LTO in its own way, build a library and a program.

use super::support::{edit, rebuilt, two_files};
use crate::Project;

/// `build` makes `build/program`, which must be linked by optd before and after an edit to the library.
fn check_edit(project: &Project, build: &str) {
    let rebuilt_by_link = |prints: &str| {
        assert_eq!(project.shell(&format!("{build} >&2; build/program")), prints);
        let entry = project.last();
        assert_eq!(entry["output"].as_str(), project.path("build/program").to_str());
        assert_eq!(entry["outcome"], "per-function", "{entry}");
        rebuilt(&entry)
    };
    assert!(rebuilt_by_link("19").contains(&"main".into()));
    let commands = project.log().len();
    edit(project, "util.c", "x * 6", "x * 7");
    assert_eq!(rebuilt_by_link("20"), ["scale", "scaled"]);
    project.shell(build);
    assert_eq!(project.outcomes()[commands..], ["per-function"; 2], "one compile and one link");
}

#[test]
fn make_needs_only_its_variables() {
    let project = two_files("");
    project.write(
        "Makefile",
        "build/program: main.o libutil.a\n\t$(CC) $(CFLAGS) $^ -o $@\nlibutil.a: util.o\n\t$(AR) rc $@ $^\n",
    );
    project.shell("rm *.o; mkdir build");
    check_edit(&project, "make CC='optd-cc clang-22' CFLAGS='-O2 -flto' AR=llvm-ar-22");
}

#[test]
fn cmake_takes_optd_as_compiler_and_linker_launcher() {
    let project = two_files("");
    project.write(
        "CMakeLists.txt",
        "cmake_minimum_required(VERSION 3.21)
         project(p C)
         include(CheckIPOSupported)
         check_ipo_supported()
         add_library(util STATIC util.c)
         add_executable(program main.c)
         target_link_libraries(program util)",
    );
    project.shell(
        "CC=clang-22 cmake -G Ninja -B build -DCMAKE_BUILD_TYPE=Release -DCMAKE_INTERPROCEDURAL_OPTIMIZATION=ON \
         -DCMAKE_C_COMPILER_LAUNCHER=optd-cc -DCMAKE_C_LINKER_LAUNCHER=optd-cc",
    );
    check_edit(&project, "ninja -C build");
}

#[test]
fn meson_takes_optd_as_part_of_the_compiler() {
    let project = two_files("");
    project.write(
        "meson.build",
        "project('p', 'c')\nexecutable('program', 'main.c', link_with: static_library('util', 'util.c'))\n",
    );
    project.shell("CC='optd-cc clang-22' AR=llvm-ar-22 meson setup build --buildtype=release -Db_lto=true");
    check_edit(&project, "ninja -C build");
}
