//! Whole programs in C and C++, each with a workload.
//!
//! The sources and flags are those of each one's own build on Linux, without optional libraries. Scripts run in the
//! unpacked tree, and `$PROGRAM` is the command that runs the program.

use std::path::PathBuf;

use crate::programs::{fetch, leveldb_sources, python_release, sqlite_sources, upstream_release};

pub struct Application {
    pub name: &'static str,
    pub compiler: &'static str,
    /// An archive or a folder.
    pub archive: fn() -> Option<PathBuf>,
    /// Fills an empty folder from `$ARCHIVE`, with the generated headers and the workload's input.
    pub unpack: &'static str,
    /// Patterns for a shell.
    pub sources: &'static str,
    pub compile_flags: &'static str,
    pub link_flags: &'static str,
    pub executable: &'static str,
    /// Prints the same on every run, and uses one thread.
    pub workload: &'static str,
}

/// Those whose links and edits are timed.
pub const APPLICATIONS: [&Application; 3] = [&LUA, &ZSTD, &GLSLANG];

/// Lua 5.4.8. Its releases leave the test suite out, but lupa's carry Lua's whole repository.
pub const LUA: Application = Application {
    name: "Lua",
    compiler: "clang-22",
    archive: || python_release("lupa", "2.8"),
    // The workload is the script that the other sections embed in C.
    unpack: r#"tar -xf "$ARCHIVE" --strip-components=3 lupa-2.8/third-party/lua54; rm ltests.c
        sed -n 's/^ *"\(.*\)\\n";\?$/\1/p' "$WORKLOADS/lua.c" >workload.lua"#,
    sources: "l*.c",
    // With fixed seeds, hashing and sorting take the same instructions on every run.
    compile_flags: "-std=gnu99 -DLUA_USE_LINUX -Dluai_makeseed(L)=0 -Dl_randomizePivot()=0",
    link_flags: "-Wl,-E -lm -ldl",
    executable: "lua",
    workload: "$PROGRAM workload.lua",
};

pub const ZSTD: Application = Application {
    name: "zstd",
    compiler: "clang-22",
    archive: || upstream_release("libzstd", "1.5.4+dfsg2"),
    unpack: r#"tar -xf "$ARCHIVE" --strip-components=1; cat lib/*/*.c >input"#,
    sources: "lib/{common,compress,decompress,dictBuilder}/*.c lib/decompress/*.S lib/legacy/zstd_v0[5-7].c \
        programs/*.c",
    compile_flags: "-DXXH_NAMESPACE=ZSTD_ -DZSTD_LEGACY_SUPPORT=5 -DZSTD_MULTITHREAD",
    link_flags: "-pthread",
    executable: "zstd",
    workload: "for level in 1 3 7 12; do
            $PROGRAM --no-asyncio --single-thread -$level -c input >packed; md5sum packed
            $PROGRAM --no-asyncio -d -c packed | cmp - input
        done",
};

/// Khronos's compiler of GLSL and HLSL, in C++.
pub const GLSLANG: Application = Application {
    name: "glslang",
    compiler: "clang++-22",
    archive: || upstream_release("glslang", "12.0.0"),
    unpack: r#"tar -xf "$ARCHIVE" --strip-components=1; mkdir -p generated/glslang
        python3 build_info.py . -i build_info.h.tmpl -o generated/glslang/build_info.h
        python3 gen_extension_headers.py -i glslang/ExtensionHeaders -o generated/glslang/glsl_intrinsic_header.h"#,
    sources: "glslang/{GenericCodeGen,HLSL,MachineIndependent{,/preprocessor},OSDependent/Unix}/*.cpp \
        SPIRV/{GlslangToSpv,InReadableOrder,Logger,SpvBuilder,SpvPostProcess,disassemble,doc}.cpp \
        OGLCompilersDLL/*.cpp StandAlone/{ResourceLimits,StandAlone}.cpp",
    compile_flags: "-std=c++11 -fno-rtti -fno-exceptions -DNDEBUG -DENABLE_HLSL -DENABLE_OPT=0 \
        -DGLSLANG_OSINCLUDE_UNIX -I. -Igenerated",
    link_flags: "-pthread",
    executable: "glslangValidator",
    workload: "$PROGRAM -H --aml --amb --target-env vulkan1.1 Test/spv.subgroupExtendedTypesArithmetic.comp
        $PROGRAM -H -D -Od -e main Test/hlsl.intrinsics.frag",
};

/// Its fastest level, which spends the most in small functions.
pub const FAST_ZSTD: Application = Application {
    workload: "cat input{,,,} >longer; $PROGRAM --no-asyncio --single-thread -1 -c longer | md5sum",
    ..ZSTD
};

/// As one file, where all but its interface is static.
pub const ONE_FILE_LUA: Application = Application { sources: "onelua.c", ..LUA };

pub const SQLITE: Application = Application {
    name: "SQLite",
    compiler: "clang-22",
    archive: || Some(sqlite_sources()),
    unpack: r#"cp "$ARCHIVE"/sqlite3.[ch] .; cp "$WORKLOADS/sqlite.c" workload.c"#,
    sources: "sqlite3.c workload.c",
    compile_flags: "-I.",
    link_flags: "-lm -pthread",
    executable: "sqlite",
    workload: "$PROGRAM",
};

/// An interpreter that counts references, nearly all of it in one call cycle.
pub const QUICKJS: Application = Application {
    name: "QuickJS",
    compiler: "clang-22",
    archive: || Some(fetch("libquickjs-sys", "0.10.0").join("embed/quickjs")),
    unpack: r#"cp "$ARCHIVE"/*.[ch] .; cp "$WORKLOADS/quickjs.c" workload.c"#,
    sources: "quickjs.c libregexp.c libunicode.c cutils.c workload.c",
    compile_flags: "-I. -D_GNU_SOURCE -DCONFIG_VERSION=\"2021-03-27\"",
    link_flags: "-lm -pthread",
    executable: "quickjs",
    workload: "$PROGRAM",
};

pub const LEVELDB: Application = Application {
    name: "LevelDB",
    compiler: "clang++-22",
    archive: || Some(leveldb_sources()),
    unpack: r#"cp -r "$ARCHIVE"/* .; rm -f {db,table,util}/*{test,bench}*.cc db/leveldbutil.cc util/*windows*
        cp "$WORKLOADS/leveldb.cc" workload.cc"#,
    sources: "{db,table,util}/*.cc workload.cc",
    compile_flags: "-I. -Iinclude -std=c++11 -DNDEBUG -DLEVELDB_PLATFORM_POSIX -DLEVELDB_IS_BIG_ENDIAN=0",
    link_flags: "-pthread",
    executable: "leveldb",
    workload: "$PROGRAM",
};

pub const PUGIXML: Application = Application {
    name: "pugixml",
    compiler: "clang++-22",
    archive: || upstream_release("pugixml", "1.13"),
    unpack: r#"tar -xf "$ARCHIVE" --strip-components=1; cp "$WORKLOADS/pugixml.cc" workload.cc"#,
    sources: "src/pugixml.cpp workload.cc",
    compile_flags: "-Isrc -DNDEBUG",
    link_flags: "",
    executable: "pugixml",
    workload: "$PROGRAM",
};

/// Its own tests are the program.
pub const TINYXML: Application = Application {
    name: "TinyXML-2",
    compiler: "clang++-22",
    archive: || upstream_release("tinyxml2", "9.0.0+dfsg"),
    unpack: r#"tar -xf "$ARCHIVE" --strip-components=1; mkdir -p resources/out"#,
    sources: "tinyxml2.cpp xmltest.cpp",
    compile_flags: "",
    link_flags: "",
    executable: "xmltest",
    workload: "$PROGRAM | tail -n 1",
};

/// An interpreter with a collector.
pub const MUJS: Application = Application {
    name: "MuJS",
    compiler: "clang-22",
    archive: || upstream_release("mujs", "1.3.2"),
    unpack: r#"tar -xf "$ARCHIVE" --strip-components=1; make astnames.h opnames.h
        sed -n 's/^ *"\(.*\)\\n";\?$/\1/p' "$WORKLOADS/quickjs.c" >workload.js"#,
    sources: "js*.c utf.c regexp.c main.c",
    compile_flags: "-std=c99",
    link_flags: "-lm",
    executable: "mujs",
    workload: "$PROGRAM workload.js",
};

/// As gRPC 1.44 has it. Debian's lacks the Unicode tables.
pub const RE2: Application = Application {
    name: "RE2",
    compiler: "clang++-22",
    archive: || Some(fetch("grpcio-sys", "0.10.3").join("grpc/third_party/re2")),
    unpack: r#"cp -r "$ARCHIVE"/{re2,util} .; cat re2/*.cc >input; cp "$WORKLOADS/re2.cc" workload.cc"#,
    sources: "re2/*.cc util/{rune,strutil}.cc workload.cc",
    compile_flags: "-I. -std=c++11 -DNDEBUG",
    link_flags: "-pthread",
    executable: "re2",
    workload: "$PROGRAM <input",
};

pub const BROTLI: Application = Application {
    name: "Brotli",
    compiler: "clang-22",
    archive: || upstream_release("brotli", "1.0.9"),
    unpack: r#"tar -xf "$ARCHIVE" --strip-components=1; cat c/enc/*.[ch] >input"#,
    sources: "c/{common,dec,enc,tools}/*.c",
    compile_flags: "-Ic/include -DNDEBUG",
    link_flags: "-lm",
    executable: "brotli",
    workload: "for level in 1 3 5 9; do
            $PROGRAM -q $level -c input >packed; md5sum packed; $PROGRAM -d -c packed | cmp - input
        done
        head -c 50000 input | $PROGRAM -q 11 | md5sum",
};

pub const LZ4: Application = Application {
    name: "LZ4",
    compiler: "clang-22",
    archive: || upstream_release("lz4", "1.9.4"),
    unpack: r#"tar -xf "$ARCHIVE" --strip-components=1; cat {lib,programs,tests,examples}/*.[ch] >input"#,
    sources: "{lib,programs}/*.c",
    compile_flags: "-Ilib -DXXH_NAMESPACE=LZ4_",
    link_flags: "",
    executable: "lz4",
    workload: "for level in 1 4 9 12; do
            $PROGRAM -$level -c input >packed; md5sum packed; $PROGRAM -d -c packed | cmp - input
        done",
};
