//! Real projects that nothing in optd was tuned on. Each is built through the launcher, and must pass its own tests.

use optd_harness::programs::upstream_release;

use crate::Project;

/// The outcomes of commands that leave optd nothing to compile, and of a build system's probes that are meant to fail.
const NO_WORK: [&str; 6] = ["link", "preprocess", "query", "unoptimized", "source-error", "driver"];

/// Runs `script` in the unpacked release, where it must print `passed`. At least `sources` files must go function by
/// function, and no other may be compiled.
fn check(package: &str, version: &str, script: &str, passed: &str, sources: usize) {
    let Some(archive) = upstream_release(package, version) else { return };
    let project = Project::new().with("CC", "optd-cc clang-22").with("CXX", "optd-cc clang++-22");
    let output = project
        .shell(&format!("mkdir source; cd source; tar -xf '{}' --strip-components=1; {script}", archive.display()));
    assert!(output.contains(passed), "{output}");

    let outcomes = project.outcomes();
    let compiles = outcomes.iter().map(String::as_str).filter(|outcome| !NO_WORK.contains(outcome));
    let (split, others): (Vec<_>, Vec<_>) = compiles.partition(|outcome| *outcome == "per-function");
    let functions = project.status()["launcher"]["functions"].take();
    println!("{package} {version}: {} files with {functions} functions were split; not split: {others:?}", split.len());
    assert!(split.len() >= sources && others.is_empty());
}

/// `tests` is how many CTest must run.
fn check_with_cmake(package: &str, version: &str, options: &str, tests: usize, sources: usize) {
    let script = format!(
        "cmake -G Ninja -B built {options}; ninja -C built -j2; ctest --test-dir built --output-on-failure --timeout 600"
    );
    check(package, version, &script, &format!(" 0 tests failed out of {tests}\n"), sources);
}

#[test]
#[ignore = "downloads and builds a project; ./dev soak runs it"]
fn jansson() {
    let options = "-DCMAKE_BUILD_TYPE=MinSizeRel -DJANSSON_BUILD_DOCS=OFF";
    check_with_cmake("jansson", "2.14", options, 213, 31);
}

#[test]
#[ignore = "downloads and builds a project; ./dev soak runs it"]
fn expat() {
    check_with_cmake("expat", "2.5.0", "-S expat -DCMAKE_BUILD_TYPE=RelWithDebInfo -DEXPAT_BUILD_DOCS=OFF", 2, 25);
}

#[test]
#[ignore = "downloads and builds a project; ./dev soak runs it"]
fn libdeflate() {
    // Its `cpuid` has conditional assembly, and so is in an unsplit group.
    check("libdeflate", "1.14", "make -j2 check", "./scripts/check.sh", 23);
}

#[test]
#[ignore = "downloads and builds a project; ./dev soak runs it"]
fn tinyxml2() {
    check_with_cmake("tinyxml2", "9.0.0+dfsg", "-DCMAKE_BUILD_TYPE=RelWithDebInfo -DBUILD_SHARED_LIBS=ON", 1, 2);
}

#[test]
#[ignore = "downloads and builds a project; ./dev soak runs it"]
fn double_conversion() {
    check_with_cmake("double-conversion", "3.2.1", "-DCMAKE_BUILD_TYPE=Release -DBUILD_TESTING=ON", 9, 22);
}

#[test]
#[ignore = "downloads and builds a project; ./dev soak runs it"]
fn jsoncpp() {
    let options = "-DCMAKE_BUILD_TYPE=Release -DBUILD_STATIC_LIBS=OFF -DBUILD_OBJECT_LIBS=OFF -DCCACHE_EXECUTABLE=OFF";
    check_with_cmake("libjsoncpp", "1.9.5", options, 3, 7);
}

#[test]
#[ignore = "downloads and builds a project; ./dev soak runs it"]
fn pugixml() {
    check_with_cmake("pugixml", "1.13", "-DCMAKE_CXX_FLAGS=-O2 -DPUGIXML_BUILD_TESTS=ON", 1, 41);
}
