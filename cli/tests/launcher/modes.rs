//! The `-mllvm` options that optd has a counterpart of.

use optd_harness::kernels;

use crate::Project;

#[test]
fn polly_and_newgvn_are_cached_per_function() {
    let project = Project::new();
    let mut objects = Vec::new();
    for flags in ["-mllvm -polly=false", "-mllvm -polly", "-mllvm -polly -mllvm --polly-tiling=0 -mllvm -enable-newgvn"]
    {
        let [all, edited] = [None, Some(2)].map(|edited| {
            project.write("k.c", kernels::loop_nests(3, edited));
            project.rebuilt(&format!("-O2 {flags} -c k.c"))
        });
        assert!(all.len() == 4 && edited == ["k2"], "{flags}: {all:?}, then {edited:?}");
        assert_eq!(project.shell("clang-22 k.o -o ours && ./ours"), project.shell("clang-22 k.c -o plain && ./plain"));
        assert!(!objects.contains(&project.read("k.o")), "{flags} changed nothing");
        objects.push(project.read("k.o"));
    }
}

#[test]
fn idle_options_are_taken_and_unknown_ones_left_to_clang() {
    let project = Project::new();
    assert_eq!(project.cc("-Os -mllvm -polly -c a.c"), "per-function");
    assert_eq!(project.cc("-O1 -mllvm -enable-newgvn -c a.c"), "per-function");
    assert_eq!(project.like_clang("-O2 -mllvm -polly -mllvm -polly-only-func=main -c a.c", &["a.o"]), "option");
    let refused = project.attempt("optd-cc clang-22 -O2 -mllvm -polly-vectorizer=fast -c a.c");
    assert!(!refused.status.success() && String::from_utf8_lossy(&refused.stderr).contains("polly-vectorizer"));
}
