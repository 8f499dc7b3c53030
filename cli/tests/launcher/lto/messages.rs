//! Errors, maps and dependency files name the user's files, and a link leaves nothing else behind.

use super::support::{LINKERS, link, two_files};
use crate::Project;

/// `main.o`, and `util.o` in `libutil.a`.
fn with_library() -> Project {
    let project = two_files("-flto");
    project.shell("llvm-ar-22 rc libutil.a util.o; mkdir scratch");
    let scratch = project.path("scratch").display().to_string();
    project.with("TMPDIR", &scratch)
}

/// The words that name something in the sandbox's temporary folder, in optd's folders, or in the system's.
fn temporary_paths(text: &str) -> Vec<&str> {
    let system = std::env::temp_dir().display().to_string();
    let places = [&*system, "scratch/", "instance/", "optd", "/proc/", "/dev/shm", "llvmcache"];
    text.split_whitespace().filter(|word| places.iter().any(|place| word.contains(place))).collect()
}

#[test]
fn undefined_and_duplicate_symbols_fail_as_they_do_without_optd() {
    let project = with_library();
    project.write("again.c", "int offset(int x) { return x; }");
    project.shell("clang-22 -O2 -flto -c again.c");
    for linker in LINKERS {
        for (inputs, symbol) in [("main.o again.o", "scale"), ("main.o again.o util.o", "offset")] {
            let attempt = |compiler: &str| {
                let output = project.attempt(&format!("{compiler} -O2 -flto -fuse-ld={linker} {inputs} -o program"));
                // The plugin gives its own object a random name, which GNU ld, gold and mold show.
                let own_object = regex_lite::Regex::new(r"\S*lto-llvm-\w+\.o").unwrap();
                let errors = own_object.replace_all(&String::from_utf8_lossy(&output.stderr), "LTO").into_owned();
                (output.status.code(), errors, project.path("program").exists())
            };
            let (ours, theirs) = (attempt("optd-cc clang-22"), attempt("clang-22"));
            // mold 1.10 lets the first of two definitions in bitcode prevail.
            if (linker, symbol, theirs.0) == ("mold", "offset", Some(0)) {
                assert_eq!(ours, theirs);
                project.shell("rm program");
                continue;
            }
            assert_eq!((ours.0, ours.2), (Some(1), false), "{linker} {inputs}: {}", ours.1);
            assert!(ours.1.contains(symbol) && temporary_paths(&ours.1).is_empty(), "{linker}: {}", ours.1);
            for object in ["main.o", "again.o", "util.o"].into_iter().filter(|it| theirs.1.contains(it)) {
                assert!(ours.1.contains(object), "{linker}: {object} is not in:\n{}", ours.1);
            }
            assert_eq!(ours.1.matches("linker command failed").count(), 1, "{linker}: {}", ours.1);
            assert_eq!((ours.0, project.outcome().as_str()), (theirs.0, "link-failed"), "{linker} {inputs}");
        }
    }
}

#[test]
fn what_the_linker_prints_comes_once_and_names_the_users_objects() {
    let project = with_library();
    for linker in LINKERS {
        let printed = project.shell(&format!(
            "optd-cc clang-22 -O2 -flto -fuse-ld={linker} main.o libutil.a -Wl,--trace-symbol=offset,--trace -o p 2>&1"
        ));
        assert_eq!(project.outcome(), "per-function", "{}", project.last());
        assert!(printed.contains("main.o") && printed.contains("libutil.a"), "{linker}: {printed}");
        assert_eq!(printed.matches("crtn.o").count(), 1, "{linker}: {printed}");
        assert_eq!(temporary_paths(&printed), [""; 0], "{linker}");
    }
}

#[test]
fn a_map_names_the_users_objects() {
    let project = with_library();
    for linker in LINKERS {
        link(&project, linker, "main.o libutil.a -Wl,-Map=program.map -o program");
        let map = project.text("program.map");
        for object in ["main.o", "libutil.a(util.o)"] {
            assert!(map.contains(object), "{linker}: {object} is not in:\n{map}");
        }
        assert_eq!(temporary_paths(&map), [""; 0], "{linker}");
    }
}

#[test]
fn a_dependency_file_names_the_inputs_and_only_files_that_exist() {
    let project = with_library();
    for linker in LINKERS {
        link(&project, linker, "main.o libutil.a -Wl,--dependency-file=program.d -o program");
        let rules = project.text("program.d");
        let words: Vec<&str> = rules.split_whitespace().map(|word| word.trim_end_matches(':')).collect();
        assert!(
            words[0] == "program" && words.contains(&"main.o") && words.contains(&"libutil.a"),
            "{linker}: {rules}"
        );
        assert!(words.iter().all(|word| *word == "\\" || project.path(word).exists()), "{linker}: {rules}");
        assert_eq!(temporary_paths(&rules), [""; 0], "{linker}");
    }
}

#[test]
fn only_the_output_is_written_and_no_input_changes() {
    let project = with_library();
    let files = || project.shell("find . -path ./instance -prune -o -type f -exec cksum {} + -o -print | sort");
    let before = files();
    for linker in LINKERS {
        link(&project, linker, "main.o libutil.a -o program");
        project.shell("rm program");
        assert_eq!(files(), before, "{linker}");
        assert!(!project.attempt(&format!("optd-cc clang-22 -O2 -flto -fuse-ld={linker} main.o")).status.success());
        // mold leaves this behind when it fails, also without optd.
        project.shell("rm -f scratch/lto-llvm-*.o");
        assert_eq!(files(), before, "{linker}");
    }
}

#[test]
fn paths_may_have_spaces_and_commas() {
    let project = two_files("-flto");
    project.shell("mkdir 'a b,c' 'tmp d,e'; mv main.o 'a b,c/m n,o.o'; mv util.o 'u v,w.o'");
    project.shell("llvm-ar-22 rc 'a b,c/libx y,z.a' 'u v,w.o'");
    let [scratch, instance] = ["tmp d,e", "f g,h"].map(|name| project.path(name).display().to_string());
    std::os::unix::fs::symlink(&instance, project.path("instance")).unwrap();
    let project = project.with("TMPDIR", &scratch).with("OPTD_DIR", &instance);
    for linker in LINKERS {
        link(&project, linker, "'a b,c/m n,o.o' '-La b,c' '-lx y,z' -Xlinker '-Map=a b,c/map' -o 'a b,c/p q,r'");
        assert_eq!(project.shell("'a b,c/p q,r'"), "19");
        assert!(project.text("a b,c/map").contains("libx y,z.a(u v,w.o)"), "{linker}");
    }
}
