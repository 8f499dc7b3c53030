//! How much of ordinary projects goes function by function, under the flags that each chooses for a release.

use std::collections::BTreeMap;

use optd_harness::programs::upstream_release;

use crate::Project;

const CONFIGURE: &str = "./configure; fresh; make -j2";
const MAKE: &str = r#"fresh; make -j2 CC="$CC""#;
const CMAKE: &str = "release";

/// Debian's source package, its version, and how it is built. `fresh` forgets the build system's probes.
const PROJECTS: [(&str, &str, &str); 20] = [
    ("bzip2", "1.0.8", MAKE),
    ("cjson", "1.7.15", "release -DENABLE_CJSON_TEST=OFF"),
    ("fmtlib", "9.1.0+ds1", "release -DFMT_TEST=OFF -DFMT_DOC=OFF"),
    ("fribidi", "1.0.8", "meson setup built --buildtype=release -Ddocs=false; fresh; ninja -C built -j2"),
    ("giflib", "5.2.1", r#"fresh; make -j2 CC="$CC" libgif.so libutil.so gif2rgb giftool"#),
    ("gzip", "1.12", CONFIGURE),
    (
        "libevent",
        "2.1.12-stable",
        "release -DEVENT__DISABLE_{OPENSSL,TESTS,SAMPLES,BENCHMARK}=ON -DEVENT__LIBRARY_TYPE=SHARED",
    ),
    ("libjpeg-turbo", "2.1.5", "release -DWITH_SIMD=OFF -DENABLE_STATIC=OFF"),
    ("libogg", "1.3.5", CONFIGURE),
    ("libpng1.6", "1.6.39", "release -DPNG_STATIC=OFF"),
    ("libuv1", "1.44.2", "release -DLIBUV_BUILD_TESTS=OFF"),
    ("libyaml", "0.2.5", CMAKE),
    ("lmdb", "0.9.24", r#"fresh; make -j2 -C libraries/liblmdb CC="$CC""#),
    ("pcre2", "10.42", CMAKE),
    ("sed", "4.9", CONFIGURE),
    ("snappy", "1.1.9", "release -DSNAPPY_BUILD_{TESTS,BENCHMARKS}=OFF"),
    ("xxhash", "0.8.1", MAKE),
    ("xz-utils", "5.4.1", "./configure --disable-static; fresh; make -j2"),
    ("yaml-cpp", "0.7.0+dfsg", "release -DYAML_CPP_BUILD_TESTS=OFF"),
    ("zlib", "1.2.13.dfsg", CONFIGURE),
];

const FUNCTIONS: &str = r#"fresh() { rm -f "$OPTD_DIR"/state/launcher.log*; }
    release() {
        CC=clang-22 CXX=clang++-22 cmake -G Ninja -B built -DCMAKE_BUILD_TYPE=Release -DCMAKE_{C,CXX}_COMPILER_LAUNCHER=optd-cc "$@"
        fresh; ninja -C built -j2
    }"#;

/// The outcomes of commands that are no optimized compile of C or C++.
const OTHER_WORK: [&str; 6] = ["link", "preprocess", "query", "unoptimized", "language", "not-an-object"];

#[test]
#[ignore = "downloads and builds twenty projects; ./dev soak runs it"]
fn nearly_all_optimized_compiles_go_function_by_function() {
    let (mut all, mut broken) = (BTreeMap::<String, usize>::new(), Vec::new());
    for (package, version, script) in PROJECTS {
        let Some(archive) = upstream_release(package, version) else { continue };
        let project = Project::new().with("CC", "optd-cc clang-22").with("CXX", "optd-cc clang++-22");
        let unpack = format!("mkdir source; cd source; tar -xf '{}' --strip-components=1", archive.display());
        let output = project.attempt(&format!("set -e; {FUNCTIONS}; {unpack}; {script}"));
        if !output.status.success() {
            broken.push(format!("{package}: {}", String::from_utf8_lossy(&output.stderr)));
            continue;
        }
        let mut compiles = 0;
        for (outcome, line) in project.outcomes().into_iter().zip(project.log()) {
            if !OTHER_WORK.contains(&&*outcome) {
                (outcome != "per-function").then(|| println!("{package}: {line}"));
                *all.entry(outcome).or_default() += 1;
                compiles += 1;
            }
        }
        println!("{package}: {compiles} compiles");
        assert!(compiles > 0, "{package}");
    }
    println!("{all:?}");
    assert_eq!(broken, [""; 0]);
    assert!(all.get("per-function").unwrap_or(&0) * 100 >= all.values().sum::<usize>() * 95);
}
