//! The `clang -cc1` options that optd's back end need not know about.
//!
//! Each either acts in the front end alone or leaves all of its effect in the IR, as an attribute, a flag or
//! metadata. Before adding one, check that clang's `BackendUtil.cpp` does not read it.

/// Options that are one argument. A final `*` stands for any ending.
#[rustfmt::skip]
const ALONE: &[&str] = &[
    // The process and its diagnostics.
    "-disable-free", "-clear-ast-before-backend", "-disable-llvm-verifier", "-discard-value-names", "-W*", "-w",
    "-pedantic", "-pedantic-errors", "-fcolor-diagnostics", "-fansi-escape-codes", "-fdiagnostics-*",
    "-fno-diagnostics-*", "-fmessage-length=*", "-fno-caret-diagnostics", "-fcaret-diagnostics-max-lines=*",
    "-fno-show-column", "-fno-show-source-location", "-fno-spell-checking", "-fno-elide-type",
    "-fmacro-backtrace-limit=*", "-ftemplate-backtrace-limit=*", "-fconstexpr-backtrace-limit=*",
    "-fparse-all-comments", "-fretain-comments-from-system-headers", "-fsafe-buffer-usage-suggestions",
    // The preprocessor, dependency files and precompiled headers.
    "-D*", "-U*", "-I*", "-undef", "-nostdsysteminc", "-nostdinc++", "-nobuiltininc", "-MP", "-MV", "-H",
    "-sys-header-deps", "-module-file-deps", "-fmacro-prefix-map=*", "-ffile-reproducible", "-fno-pch-timestamp",
    "-fpch-instantiate-templates", "-fno-validate-pch", "-fvalidate-ast-input-files-content", "-fmodule-file=*",
    "-fprebuilt-module-path=*", "-fno-implicit-modules", "-fskip-odr-check-in-gmf", "-fmodules-reduced-bmi",
    "-finput-charset=*", "-fexec-charset=*", "-ftrigraphs", "-fno-trigraphs", "-fdollars-in-identifiers",
    "-fdwarf2-cfi-asm", "-fdeprecated-macro", "-fgnuc-version=*", "-pthread", "-fdigraphs", "-fno-digraphs",
    "-fno-dollars-in-identifiers", "-fno-file-reproducible", "-fdefine-target-os-macros", "-fraw-string-literals",
    "-fno-raw-string-literals",
    // The language.
    "-std=*", "-stdlib=*", "-ffreestanding", "-fno-builtin*", "-fgnu89-inline", "-fgnu-keywords", "-fno-gnu-keywords",
    "-fms-extensions", "-fdeclspec", "-fblocks", "-fopenmp", "-fopenmp-simd", "-fopenmp-version=*", "-fexceptions",
    "-fcxx-exceptions", "-fno-rtti", "-fno-signed-char", "-fshort-enums", "-fwchar-type=*", "-fsigned-wchar",
    "-fno-signed-wchar", "-fchar8_t", "-fno-char8_t", "-fpack-struct=*", "-fsized-deallocation",
    "-fno-sized-deallocation", "-faligned-allocation", "-fno-aligned-allocation", "-fno-threadsafe-statics",
    "-fno-use-cxa-atexit", "-fno-elide-constructors", "-fno-access-control", "-fno-operator-names", "-fcheck-new",
    "-fcoroutines", "-fexperimental-library", "-ftemplate-depth=*", "-fconstexpr-depth=*", "-fconstexpr-steps=*",
    "-fbracket-depth=*", "-flax-vector-conversions=*", "-fclang-abi-compat=*", "-fstrict-flex-arrays=*",
    "-fconst-strings", "-fwritable-strings", "-fpascal-strings", "-fno-constant-cfstrings", "-fasm-blocks",
    "-fno-gnu-inline-asm", "-fborland-extensions", "-fms-compatibility", "-fms-compatibility-version=*",
    "-fno-declspec", "-fdelayed-template-parsing", "-fdouble-square-bracket-attributes", "-fdefer-ts",
    "-fno-double-square-bracket-attributes", "-fexperimental-late-parse-attributes", "-fno-knr-functions",
    "-fexperimental-new-constant-interpreter", "-fcomplete-member-pointers", "-fcoro-aligned-allocation",
    "-fc++-static-destructors=*", "-fno-c++-static-destructors", "-fregister-global-dtors-with-atexit",
    "-fignore-exceptions", "-fforce-enable-int128", "-malign-double", "-mlong-double-*",
    // What the optimizer may assume.
    "-fwrapv", "-fwrapv-pointer", "-ftrapv", "-relaxed-aliasing", "-no-struct-path-tbaa", "-no-pointer-tbaa",
    "-fstrict-enums", "-fno-strict-return", "-fno-delete-null-pointer-checks", "-ffinite-loops", "-fno-finite-loops",
    "-fno-inline", "-fno-inline-functions", "-finline-functions", "-finline-hint-functions", "-fmerge-all-constants",
    "-fno-assume-sane-operator-new", "-fextend-variable-liveness=*", "-fassume-nothrow-exception-dtor",
    "-fnew-infallible", "-fno-assume-unique-vtables", "-fno-assumptions", "-ffine-grained-bitfield-accesses",
    "-fno-fine-grained-bitfield-accesses",
    // Floating point.
    "-fmath-errno", "-frounding-math", "-fno-rounding-math", "-ffp-exception-behavior=*", "-ffast-math",
    "-ffinite-math-only", "-funsafe-math-optimizations", "-fapprox-func", "-fno-signed-zeros", "-freciprocal-math",
    "-mreassociate", "-menable-no-infs", "-menable-no-nans", "-complex-range=*", "-fdenormal-fp-math=*",
    "-fdenormal-fp-math-f32=*", "-fcx-limited-range", "-fno-cx-limited-range", "-fno-strict-float-cast-overflow",
    "-fprotect-parens", "-mrecip=*",
    // Linkage.
    "-pic-is-pie", "-fvisibility=*", "-fvisibility-inlines-hidden", "-fsemantic-interposition",
    "-fhalf-no-semantic-interposition", "-fdirect-access-external-data", "-fno-direct-access-external-data", "-fno-plt",
    "-fcommon", "-ftls-model=*", "-mconstructor-aliases", "-mcmodel=*", "-mlarge-data-threshold=*", "-fno-ident", "-Qn",
    "-flto-unit", "-fno-lto-unit", "-ftype-visibility=*", "-fvisibility-global-new-delete=*", "-fno-autolink",
    "-fvisibility-inlines-hidden-static-local-var", "-fno-visibility-inlines-hidden-static-local-var",
    "-femit-all-decls", "-fforce-emit-vtables", "-fkeep-static-consts", "-fkeep-persistent-storage-variables",
    "-funique-internal-linkage-names", "-mno-tls-direct-seg-refs",
    // Frames and hardening.
    "-mframe-pointer=*", "-funwind-tables=*", "-disable-red-zone", "-mstackrealign", "-fno-optimize-sibling-calls",
    "-fno-jump-tables", "-no-implicit-float", "-mprefer-vector-width=*", "-fwarn-stack-size=*",
    "-fstack-clash-protection", "-fcf-protection=*", "-ftrivial-auto-var-init=*", "-fzero-call-used-regs=*",
    "-msign-return-address=*", "-msign-return-address-key=*", "-mbranch-target-enforce", "-mguarded-control-stack",
    // Debug info.
    "-debug-info-kind=*", "-dwarf-version=*", "-debug-info-macro", "-gkey-instructions", "-gno-column-info",
    "-ggnu-pubnames", "-gsimple-template-names=*", "-fdebug-compilation-dir=*", "-fdebug-prefix-map=*",
    "-fcoverage-compilation-dir=*", "-fcoverage-prefix-map=*", "-gomit-unreferenced-methods", "-gtemplate-alias",
    // The checks that the front end inserts by itself. `sanitizers.rs` reads the other options of that family.
    "-fsanitize-trap=*", "-fsanitize-merge=*", "-fsanitize-ignorelist=*", "-fdepfile-entry=*",
    "-fsanitize-system-ignorelist=*", "-fsanitize-minimal-runtime", "-fsanitize-undefined-strip-path-components=*",
    "-fno-sanitize-memory-param-retval", "-fsanitize-address-poison-custom-array-cookie",
    // Only releases before 22 have these.
    "-menable-unsafe-fp-math", "-mdisable-tail-calls", "-fopenmp-target-new-runtime", "-opaque-pointers",
    "-no-opaque-pointers", "-fuse-ctor-homing", "-fcoroutines-ts", "-fcxx-modules",
    "-fallow-half-arguments-and-returns",
    // These do reach the back end, and ask for what optd's does anyway.
    "-mnoexecstack", "-fno-loop-interchange", "-fno-verbose-asm",
];

/// Options whose value is the next argument.
#[rustfmt::skip]
const WITH_VALUE: &[&str] = &[
    "-main-file-name", "-resource-dir", "-source-date-epoch", "-ferror-limit", "-MT", "-D", "-U", "-I", "-include",
    "-include-pch", "-imacros", "-isystem", "-iquote", "-idirafter", "-isysroot", "-iprefix", "-iwithprefix",
    "-iwithprefixbefore", "-c-isystem", "-cxx-isystem", "-objc-isystem", "-objcxx-isystem", "-internal-isystem",
    "-internal-externc-isystem", "-ivfsoverlay", "-pic-level", "-tune-cpu", "-mfpmath", "-function-alignment",
    "-stack-protector", "-stack-protector-buffer-size", "-dwarf-debug-flags", "-record-command-line",
    // Only releases before 22 write these as two arguments.
    "-fvisibility", "-ftemplate-depth", "-fconstexpr-depth", "-fconstexpr-steps", "-fbracket-depth",
    "-fmacro-backtrace-limit", "-ftemplate-backtrace-limit", "-fconstexpr-backtrace-limit",
];

/// How many arguments follow an option that is on the list.
pub fn values_of(option: &str) -> Option<usize> {
    let matches =
        |pattern: &&str| pattern.strip_suffix('*').map_or(option == *pattern, |start| option.starts_with(start));
    if WITH_VALUE.contains(&option) { Some(1) } else { ALONE.iter().any(matches).then_some(0) }
}
