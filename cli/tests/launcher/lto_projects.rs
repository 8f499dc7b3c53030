//! The benchmark's whole programs, compiled and linked through the launcher with `-flto`. Each must pass its own tests
//! and export what clang's build exports.

use optd_harness::applications::{Application, GLSLANG, LUA, ZSTD};
use optd_harness::lto::{Logged, Tree, Way};
use optd_harness::run;

use crate::Project;

/// A script, and what it prints if all went well.
///
/// `_port` leaves out the tests that need readline, and with them the C modules. So attrib.lua, which loads those against the
/// program's exported functions, also runs by itself.
pub const LUA_SUITE: (&str, &str) =
    ("cd testes; make -C libs CC=clang-22; $PROGRAM attrib.lua; $PROGRAM -e _port=true all.lua", "final OK !!!");
pub const ZSTD_SUITE: (&str, &str) = (
    "cd tests; clang-22 -O2 -I../programs ../programs/datagen.c datagencli.c -o datagen
        ZSTD_BIN=$PROGRAM DATAGEN_BIN=$PWD/datagen sh playTests.sh",
    "Skipping large data tests",
);

/// clang's build must export at least `exports` symbols, or comparing them would prove little.
fn check(application: &'static Application, exports: usize, (suite, passed): (&str, &str)) {
    let Some(tree) = Tree::unpack(Project::new().0, application) else { return };
    for way in [Way::Optd, Way::Full] {
        tree.compile_all(way);
        run(&mut tree.link(way));
    }
    assert!(tree.exports(Way::Full).len() >= exports);
    assert_eq!(tree.exports(Way::Optd), tree.exports(Way::Full));
    assert_eq!(tree.results(Way::Optd, ""), tree.results(Way::Full, ""));
    tree.check_suite(Way::Optd, suite, passed);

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
    check(&LUA, 150, LUA_SUITE);
}

#[test]
#[ignore = "downloads and builds a project; ./dev soak runs it"]
fn zstd() {
    check(&ZSTD, 0, ZSTD_SUITE);
}

#[test]
#[ignore = "downloads and builds a project; ./dev soak runs it"]
fn glslang() {
    let suite = "clang++-22 -w -I. StandAlone/spirv-remap.cpp SPIRV/{SPVRemapper,doc}.cpp -o spirv-remap
        cd Test; bash runtests localResults $PROGRAM ../spirv-remap";
    check(&GLSLANG, 0, (suite, "Tests Succeeded."));
}
