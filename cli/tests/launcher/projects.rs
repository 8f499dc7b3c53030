//! Real projects. Each is built through the launcher, without and with LTO, and must pass its own tests.

use optd_harness::programs::upstream_release;
use serde_json::Value;

use crate::Project;

/// The outcomes of commands that leave optd nothing to compile, and of a build system's probes that are meant to fail.
const NO_WORK: [&str; 6] = ["link", "preprocess", "query", "unoptimized", "source-error", "driver"];

/// Whether a build system has only tried something out.
fn is_probe(line: &Value) -> bool {
    let is_scratch = line["output"].as_str().is_some_and(|output| output.contains("/CMakeScratch/"));
    is_scratch && line["reason"] == "link-failed" || line["file"] == "/dev/null"
}

/// Runs `script` in the unpacked release, where it must print `passed`. At least `sources` files must go function by
/// function, and no other may be compiled. The second build has `lto` among its flags, and its links count too.
fn check(package: &str, version: &str, lto: &str, script: &str, passed: &str, sources: usize) {
    let Some(archive) = upstream_release(package, version) else { return };
    for flags in ["", lto] {
        let compiler = |name: &str| format!("optd-cc {name} -Qunused-arguments {flags}");
        let project = Project::new().with("CC", compiler("clang-22").trim()).with("CXX", compiler("clang++-22").trim());
        let unpack = format!("mkdir source; cd source; tar -xf '{}' --strip-components=1", archive.display());
        let output = project.shell(&format!("{unpack}; {script}"));
        assert!(output.contains(passed), "{flags}: {output}");

        let mut log = project.log();
        log.retain(|line| !NO_WORK.iter().any(|outcome| line["outcome"] == *outcome || line["reason"] == *outcome));
        log.retain(|line| line["outcome"] == "per-function" || !is_probe(line));
        // Before LTO there are no pieces, and so a file with an unsplit group is optimized whole.
        let is_split =
            |line: &&Value| line["outcome"] == "per-function" || !flags.is_empty() && line["reason"] == "inline-asm";
        let (split, others): (Vec<_>, Vec<_>) = log.iter().partition(is_split);
        let links = split.iter().filter(|line| line["link"] == true).count();
        let (files, functions) = (split.len() - links, project.status()["launcher"]["functions"].take());
        println!("{package} {version} {flags}: {files} files and {links} links with {functions} functions were split");
        assert!(files >= sources && (links == 0) == flags.is_empty() && others.is_empty(), "{flags}: {others:?}");
    }
}

/// `tests` is how many CTest must run.
fn check_with_cmake(package: &str, version: &str, lto: &str, options: &str, tests: usize, sources: usize) {
    // CMake takes the release of its archiver from the first word of `CC`.
    let tools = "-DCMAKE_AR=$(command -v llvm-ar-22) -DCMAKE_RANLIB=$(command -v llvm-ranlib-22)";
    let script = format!(
        "cmake -G Ninja -B built {tools} {options}; ninja -C built -j2; ctest --test-dir built --output-on-failure --timeout 600"
    );
    check(package, version, lto, &script, &format!(" 0 tests failed out of {tests}\n"), sources);
}

#[test]
#[ignore = "downloads and builds a project; ./dev soak runs it"]
fn jansson() {
    let options = "-DCMAKE_BUILD_TYPE=MinSizeRel -DJANSSON_BUILD_DOCS=OFF";
    check_with_cmake("jansson", "2.14", "-flto -fuse-ld=lld", options, 213, 31);
}

#[test]
#[ignore = "downloads and builds a project; ./dev soak runs it"]
fn expat() {
    check_with_cmake(
        "expat",
        "2.5.0",
        "-flto -fuse-ld=bfd",
        "-S expat -DCMAKE_BUILD_TYPE=RelWithDebInfo -DEXPAT_BUILD_DOCS=OFF",
        2,
        25,
    );
}

#[test]
#[ignore = "downloads and builds a project; ./dev soak runs it"]
fn libdeflate() {
    // Its `cpuid` has conditional assembly, and so is in an unsplit group. GNU ar may load the plugin of an older LLVM.
    check("libdeflate", "1.14", "-flto -fuse-ld=gold", "make -j2 AR=llvm-ar-22 check", "./scripts/check.sh", 23);
}

#[test]
#[ignore = "downloads and builds a project; ./dev soak runs it"]
fn tinyxml2() {
    check_with_cmake(
        "tinyxml2",
        "9.0.0+dfsg",
        "-flto -fuse-ld=mold",
        "-DCMAKE_BUILD_TYPE=RelWithDebInfo -DBUILD_SHARED_LIBS=ON",
        1,
        2,
    );
}

#[test]
#[ignore = "downloads and builds a project; ./dev soak runs it"]
fn double_conversion() {
    check_with_cmake(
        "double-conversion",
        "3.2.1",
        "-flto=thin -fuse-ld=bfd",
        "-DCMAKE_BUILD_TYPE=Release -DBUILD_TESTING=ON",
        9,
        22,
    );
}

#[test]
#[ignore = "downloads and builds a project; ./dev soak runs it"]
fn jsoncpp() {
    let options = "-DCMAKE_BUILD_TYPE=Release -DBUILD_STATIC_LIBS=OFF -DBUILD_OBJECT_LIBS=OFF -DCCACHE_EXECUTABLE=OFF";
    check_with_cmake("libjsoncpp", "1.9.5", "-flto -fuse-ld=lld", options, 3, 7);
}

#[test]
#[ignore = "downloads and builds a project; ./dev soak runs it"]
fn pugixml() {
    check_with_cmake(
        "pugixml",
        "1.13",
        "-flto=thin -fuse-ld=lld",
        "-DCMAKE_CXX_FLAGS=-O2 -DPUGIXML_BUILD_TESTS=ON",
        1,
        41,
    );
}
