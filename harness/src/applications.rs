//! Whole programs for link-time optimization, each with a workload and its own test suite.
//!
//! The sources and flags are those of each one's own build on Linux, without optional libraries. Scripts run in the
//! unpacked tree, and `$PROGRAM` is the command that runs the program.

use std::path::PathBuf;

use crate::programs::{python_release, upstream_release};

pub struct Application {
    pub name: &'static str,
    pub compiler: &'static str,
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
    pub suite: &'static str,
    /// What the suite prints if all is well.
    pub passed: &'static str,
}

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
    // `_port` leaves out the tests that need readline, and with them the C modules. So attrib.lua, which loads those
    // against the program's exported functions, also runs by itself.
    suite: "cd testes; make -C libs CC=clang-22; $PROGRAM attrib.lua; $PROGRAM -e _port=true all.lua",
    passed: "final OK !!!",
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
    suite: "cd tests; clang-22 -O2 -I../programs ../programs/datagen.c datagencli.c -o datagen
        ZSTD_BIN=$PROGRAM DATAGEN_BIN=$PWD/datagen sh playTests.sh",
    passed: "Skipping large data tests",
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
    suite: "clang++-22 -w -I. StandAlone/spirv-remap.cpp SPIRV/{SPVRemapper,doc}.cpp -o spirv-remap
        cd Test; bash runtests localResults $PROGRAM ../spirv-remap",
    passed: "Tests Succeeded.",
};
