//! Inputs and outputs.

use std::os::unix::fs::FileTypeExt;

use crate::{ANSWER, Project};

#[test]
fn the_object_has_its_default_name_and_the_callers_umask() {
    let project = Project::new();
    project.write("src/b.c", ANSWER);
    assert_eq!(project.shell("umask 027; optd cc clang-22 -O2 -c src/b.c; stat -c %a b.o"), "640\n");
    assert_eq!((project.outcome().as_str(), project.exit_status("b.o")), ("per-function", 42));
}

#[test]
fn a_symlinked_source_includes_what_lies_beside_the_link() {
    let project = Project::new();
    project.write("sub/m.c", "#include \"h.h\"\nint main(void) { return N; }");
    project.write("sub/h.h", "#define N 1");
    project.write("h.h", "#define N 2");
    project.shell("ln -s sub/m.c m.c");
    project.rebuilt("-O2 -c m.c");
    assert_eq!(project.exit_status("m.o"), 2);
}

#[test]
fn response_files_are_read_afresh() {
    let project = Project::new();
    project.write("my sources/m.c", "int main(void) { return N; }");
    project.write("outer.rsp", "-O2 @inner.rsp -c \"my sources/m.c\"\r\n");
    for (value, rebuilt) in [(1, 1), (1, 0), (2, 1)] {
        project.write("inner.rsp", format!("-DN={value}"));
        assert_eq!(project.rebuilt("@outer.rsp").len(), rebuilt);
        assert_eq!(project.exit_status("m.o"), value);
    }
    project.write("inner.rsp", "@inner.rsp");
    assert_eq!(project.like_clang("@outer.rsp", &[]), "stream");
    assert_eq!(project.cc("-O2 -c @<(echo a.c)"), "stream");
    assert_eq!(project.exit_status("a.o"), 42);
}

#[test]
fn languages_forced_includes_and_precompiled_headers() {
    let project = Project::new();
    project.write("code.txt", "int main() { return twice(sizeof('a')); }");
    project.write("h.h", "template <class T> T twice(T x) { return 2 * x; }");
    project.rebuilt("-O2 -x c++ -include h.h -c code.txt -o 1.o");
    assert_eq!(project.exit_status("1.o"), 2);
    assert_eq!(project.cc("-O2 -x c++-header -c h.h -o h.h.pch"), "language");
    project.rebuilt("-O2 -x c++ -include-pch h.h.pch -c code.txt -o 2.o");
    assert_eq!(project.exit_status("2.o"), 2);
}

#[test]
fn odd_bytes_in_arguments_reach_the_front_end() {
    let project = Project::new();
    project.shell(r#"echo 'int main(void) { return sizeof TEXT; }' > $'\xff "$a\\.c'"#);
    project.rebuilt(r#"-O2 '-DTEXT="a $b\\ `c`"' -c $'\xff "$a\\.c' -o odd.o"#);
    assert_eq!(project.exit_status("odd.o"), 10);
}

#[test]
fn an_output_that_is_no_regular_file_stays_what_it_is() {
    let project = Project::new();
    project.shell("mkfifo pipe");
    for _ in 0..2 {
        project.shell("cat pipe > copy.o & optd-cc clang-22 -O2 -c a.c -o pipe; wait");
        assert_eq!((project.outcome().as_str(), project.exit_status("copy.o")), ("per-function", 42));
    }
    assert!(project.path("pipe").metadata().unwrap().file_type().is_fifo());
    project.rebuilt("-O2 -c a.c -o /dev/null");
}

#[test]
fn standard_input_and_output_belong_to_the_real_compiler() {
    let project = Project::new();
    assert_eq!(project.like_clang("-O2 -c -x c - -o a.o < a.c", &["a.o"]), "stream");
    assert_eq!(project.like_clang("-O2 -c a.c -o -", &[]), "stream");
}

#[test]
fn side_files_are_written_every_time() {
    let project = Project::new();
    project.shell("mkdir x y");
    for _ in 0..2 {
        assert_eq!(project.like_clang("-O2 -fstack-usage -c a.c", &["a.o", "a.su"]), "side-file");
    }
    assert_eq!(project.like_clang("-O2 -MJ a.json -c a.c", &["a.json"]), "side-file");
    for folder in ["x", "y"] {
        let [object, dwo] = ["o", "dwo"].map(|extension| format!("{folder}/a.{extension}"));
        project.rebuilt(&format!("-O2 -g -gsplit-dwarf -c a.c -o {object}"));
        assert!(project.shell(&format!("llvm-dwarfdump-22 {object}")).contains(&dwo) && project.path(dwo).exists());
        assert_eq!(project.like_clang(&format!("-O2 --coverage -c a.c -o {object}"), &[&object]), "coverage");
    }

    project.write("a.dwo", "left over");
    project.rebuilt("-O2 -gsplit-dwarf -g0 -c a.c");
    assert_eq!(project.text("a.dwo"), "left over");
}
