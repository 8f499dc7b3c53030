//! The benchmark's whole programs, compiled and linked through the launcher with `-flto`. Each must pass its own tests
//! and export what clang's build exports.

use optd_harness::applications::{Application, GLSLANG, LUA, ZSTD};
use optd_harness::lto::{Logged, Tree, Way};
use optd_harness::run;

use crate::Project;

/// clang's build must export at least `exports` symbols, or comparing them would prove little.
fn check(application: &'static Application, exports: usize) {
    let Some(tree) = Tree::unpack(Project::new().0, application) else { return };
    for way in [Way::Optd, Way::Full] {
        tree.compile_all(way);
        run(&mut tree.link(way));
    }
    assert!(tree.exports(Way::Full).len() >= exports);
    assert_eq!(tree.exports(Way::Optd), tree.exports(Way::Full));
    assert_eq!(tree.results(Way::Optd, ""), tree.results(Way::Full, ""));
    tree.check_suite(Way::Optd);

    let mut log = Logged::all(&tree.sandbox);
    let link = log.pop().expect("the link's line");
    assert!(link.link && link.is_per_function() && link.functions > 0, "{link:?}");
    log.retain(|compile| !compile.is_per_function());
    println!("{}: {} functions were linked; not split: {log:?}", application.name, link.functions);
    assert!(log.iter().all(Logged::is_whole_compile));
}

#[test]
#[ignore = "downloads and builds a project; ./dev soak runs it"]
fn lua() {
    check(&LUA, 150);
}

#[test]
#[ignore = "downloads and builds a project; ./dev soak runs it"]
fn zstd() {
    check(&ZSTD, 0);
}

#[test]
#[ignore = "downloads and builds a project; ./dev soak runs it"]
fn glslang() {
    check(&GLSLANG, 0);
}
