//! The bridge to `shim/`, which holds only what LLVM's C API cannot do.

#![allow(clippy::missing_safety_doc, reason = "one contract covers the bridge: every pointer is to a live object")]

pub use bridge::*;

#[cxx::bridge(namespace = "optd")]
mod bridge {
    #[derive(Clone, Copy)]
    struct Handle {
        global: *mut GlobalValue,
    }

    struct Sibling {
        module: *mut Module,
    }

    struct Span<'a> {
        bytes: &'a [u8],
    }

    struct Mention {
        global: *mut GlobalValue,
        uses: u16,
        constants: u16,
        calls: u32,
    }

    /// Mirrors `optd_jobs::Inlinable`.
    struct Inlinable {
        as_it_is: bool,
        with_locals: bool,
        with: u16,
    }

    struct Assembly {
        text: String,
        constraints: String,
    }

    #[derive(Default)]
    struct Encoded {
        bytes: Vec<u8>,
        mentions: Vec<Mention>,
        /// Instructions that the inliner would charge for.
        cost: u32,
        assembly: Vec<Assembly>,
        /// The catalog's or the unit's index for each origin that it mentions.
        origins: Vec<u32>,
        /// See `optd_jobs::Definition::immediates`.
        immediates: Vec<u32>,
        /// What the encoding has no form for. Empty on success.
        refusal: String,
    }

    struct Immediate {
        is_hole: bool,
        number: u32,
    }

    /// Mirrors `optd_jobs::Image`. It has no bytes if there is none.
    struct Image {
        bytes: Vec<u8>,
        pointers: Vec<ImagePointer>,
        stride: u32,
    }

    struct ImagePointer {
        offset: u32,
        global: *mut GlobalValue,
        addend: i64,
    }

    struct Run<'a> {
        offset: u32,
        bytes: &'a [u8],
    }

    /// Mirrors `optd_passes::Guard`.
    struct Guard {
        parameter: u32,
        low: i64,
        high: i64,
    }

    enum RootKind {
        Reference,
        Parameter,
        Immediate,
    }

    enum SinkKind {
        Read,
        ReadAnywhere,
        Passed,
        Merged,
        Tested,
        Returned,
        Escaped,
    }

    struct Index {
        value: u32,
        scale: i64,
    }

    /// An `optd_jobs::Sink` with its root, before its offset is bounded.
    struct Sink {
        root: RootKind,
        number: u32,
        kind: SinkKind,
        callee: u32,
        parameter: u32,
        is_report: bool,
        bytes: u64,
        offset: i64,
        /// Whether the offset has other terms. For a read, the rest says which.
        varies: bool,
        block: u32,
        /// A phi or a select, or -1.
        merge: i64,
        indices: Vec<Index>,
    }

    /// These three mirror `optd_jobs::DebugInfo` and its parts.
    struct Described {
        skeleton: Vec<u8>,
        source_maps: Vec<SourceMap>,
        /// Each is one more than the number, or 0 for none.
        subprograms: Vec<u32>,
        split_file: Vec<u8>,
        /// Empty on success.
        problem: String,
    }

    struct SourceMap {
        subprogram: u32,
        file: u32,
        lines: Vec<SourceLine>,
        columns: Vec<u16>,
        locals: Vec<u32>,
    }

    struct SourceLine {
        file: u32,
        number: u32,
        first_column: u32,
    }

    /// An input whose debug info goes into a joined module.
    struct Restored {
        catalog: *mut Catalog,
        symbols: Vec<Handle>,
        /// For each symbol, the one that takes its place in the joined module, or null.
        replacements: Vec<Handle>,
    }

    struct InputOrigin {
        input: u32,
        origin: u32,
    }

    struct AssemblySymbol {
        name: String,
        is_defined: bool,
    }

    /// Symbols are given by their numbers in the module.
    struct Extraction<'a> {
        definitions: &'a [u32],
        spelled: &'a [u32],
        /// Whether the pipeline inlines what must be inlined.
        inlines: bool,
        optimizes: bool,
    }

    struct Traits {
        interposable: bool,
        exact: bool,
        plain_data: bool,
        sized: bool,
        sections: Vec<String>,
        alignment: u64,
        bytes: u64,
    }

    #[derive(Default)]
    struct Diagnosis {
        message: String,
        /// Counted from 1; 0 when there is no position.
        line: u32,
        column: u32,
    }

    /// The kind of LTO that a pipeline prepares for.
    #[derive(Debug, Hash)]
    enum Prelink {
        None,
        Full,
        Thin,
    }

    #[derive(Clone, Debug, PartialEq, Eq, Hash)]
    struct MachineOptions {
        triple: String,
        cpu: String,
        features: String,
        abi: String,
        /// An `llvm::CodeModel::Model`, or -1.
        code_model: i32,
        /// Or -1.
        large_data_threshold: i64,
        pic: bool,
        function_sections: bool,
        data_sections: bool,
        speed: u8,
        size: u8,
        vectorize_loops: bool,
        vectorize_slp: bool,
        unroll_loops: bool,
        fuse_floating_point: bool,
        tls_descriptors: bool,
        loop_alignment: u32,
        omit_address_table: bool,
        targetless: bool,
        prelink: Prelink,
        postlink: bool,
        pipeline: String,
        tune_for_lldb: bool,
        /// A path, or empty.
        profile: String,
    }

    /// This and the next three mirror `optd_jobs::Sanitizers` and `optd_jobs::Caption`.
    struct Sanitizing<'a> {
        address: bool,
        recover: bool,
        use_after_scope: bool,
        use_after_return: u8,
        odr_indicators: bool,
        thread: bool,
        coverage_level: u8,
        coverage: &'a [String],
    }

    enum CaptionKind {
        Source,
        Name,
        Frame,
    }

    struct Caption {
        kind: CaptionKind,
        name: String,
        frame: Vec<StackSlot>,
    }

    struct StackSlot {
        offset: u64,
        size: u64,
        name: String,
        lines: Vec<u32>,
    }

    enum SourceKind {
        Unknown,
        Argument,
        Call,
        Instruction,
        Join,
        LoopExit,
        Irreducible,
    }

    struct Source {
        value: u32,
        kind: SourceKind,
        /// The callee or the opcode.
        name: String,
    }

    struct Fork {
        block: u32,
        divergent: bool,
        source: Source,
    }

    struct Divergence {
        values: Vec<u32>,
        branches: Vec<Fork>,
    }

    enum Treatment {
        Used,
        NotAffine,
        NotDominating,
        NotModelled,
    }

    struct Consideration {
        treatment: Treatment,
        set: String,
    }

    struct Binding {
        name: String,
        value: String,
    }

    struct Part {
        entry: u32,
        /// Or -1.
        exit: i64,
        depth: u32,
        parameters: Vec<Binding>,
        context: String,
        assumed_context: String,
        invalid_context: String,
        /// One for each of the function's assumptions.
        assumptions: Vec<Consideration>,
    }

    struct Coverage {
        header: u32,
        covered: bool,
        rejection: String,
    }

    struct Condition {
        block: u32,
        text: String,
    }

    struct Polyhedra {
        parts: Vec<Part>,
        loops: Vec<Coverage>,
        assumptions: Vec<Condition>,
    }

    /// The passes to run.
    struct Stretch<'s> {
        /// An entry for each line of `describe_pipeline`.
        selected: &'s [bool],
        /// The classes of nested passes to leave out.
        skipped: &'s [&'s str],
        /// These functions are only there to be inlined, so no pass touches them unless they are `alwaysinline`.
        frozen: &'s [Handle],
        /// Nor does any touch another function, until the inliner has changed it.
        is_simplified: bool,
    }

    extern "Rust" {
        fn extend(to: &mut Vec<u8>, bytes: &[u8]);
    }

    #[namespace = "llvm"]
    unsafe extern "C++" {
        type LLVMContext;
        type Module;
        type GlobalValue;
    }

    unsafe extern "C++" {
        include!("optd-llvm/shim/shim.h");

        // encode.cpp
        unsafe fn encode_header(global: *mut GlobalValue) -> Encoded;
        unsafe fn encode_body(global: *mut GlobalValue, catalog: *mut Catalog, hoists: bool) -> Encoded;
        fn encode_settings(module: &Module) -> Encoded;
        fn encode_notes(module: &Module) -> Encoded;

        // decode.cpp
        fn decode_settings(module: Pin<&mut Module>, bytes: &[u8], origins: u32);
        fn decode_notes(module: Pin<&mut Module>, notes: &[Span]);
        fn decode_header(module: Pin<&mut Module>, bytes: &[u8], name: &str, form: u8) -> *mut GlobalValue;
        unsafe fn decode_body(
            global: *mut GlobalValue,
            bytes: &[u8],
            references: &[Handle],
            origins: &[u32],
            immediates: &[Immediate],
        ) -> bool;

        // debug_decode.cpp, catalog.cpp and restore.cpp
        type Catalog;
        unsafe fn name_callee(global: *mut GlobalValue, member: u32);
        fn open_catalog(
            module: Pin<&mut Module>,
            optimizing: bool,
            splits: bool,
            obstacle: &mut String,
        ) -> UniquePtr<Catalog>;
        fn describe_debug_info(
            catalog: &Catalog,
            machine: &Machine,
            input: Pin<&mut Module>,
            symbols: &[Handle],
        ) -> Described;
        fn restore_debug_info(module: Pin<&mut Module>, inputs: &[Restored], origins: &[InputOrigin]) -> bool;

        // module.cpp
        fn parse_text(context: Pin<&mut LLVMContext>, text: &[u8], error: &mut Diagnosis) -> *mut Module;
        fn parse_bitcode(context: Pin<&mut LLVMContext>, bytes: &[u8], error: &mut Diagnosis) -> *mut Module;
        fn materialize(module: Pin<&mut Module>) -> String;
        fn is_from_this_release(bytes: &[u8]) -> bool;
        fn bytes_in_bodies(bytes: &[u8]) -> usize;
        unsafe fn load_body(function: *mut GlobalValue) -> bool;
        unsafe fn drop_body(function: *mut GlobalValue);
        fn verify(module: Pin<&mut Module>, forgiving: bool) -> String;
        fn has_debug_info(module: &Module) -> bool;
        fn inline_assembly(module: &Module) -> Vec<String>;
        fn sign(module: Pin<&mut Module>, maker: &str);
        fn checks_types(module: &Module) -> bool;
        fn retain(module: Pin<&mut Module>, globals: &[Handle], by_linker: bool);
        unsafe fn traits(global: *mut GlobalValue) -> Traits;
        unsafe fn can_be_inlined(global: *mut GlobalValue) -> bool;
        unsafe fn remove_dead_code(function: *mut GlobalValue);
        fn evaluate_constructors(module: Pin<&mut Module>) -> bool;
        unsafe fn remove_stores(variable: *mut GlobalValue);
        unsafe fn pass_poison(callee: *mut GlobalValue, ignored: u32);
        unsafe fn release_parameters(function: *mut GlobalValue) -> u32;
        unsafe fn forget_parameters(function: *mut GlobalValue, ignored: u32);
        unsafe fn return_poison(function: *mut GlobalValue);
        unsafe fn comdat_name(global: *mut GlobalValue) -> String;
        unsafe fn is_dso_local(global: *mut GlobalValue) -> bool;
        unsafe fn set_dso_local(global: *mut GlobalValue, local: bool);
        fn is_splittable_target(triple: &str) -> bool;
        fn is_x86(triple: &str) -> bool;
        fn favors_argument_memory(effects: u64) -> bool;

        // linker.cpp
        unsafe fn link_in(module: Pin<&mut Module>, consumed: &[Sibling]) -> usize;
        fn is_same_target(first: &Module, second: &Module) -> bool;
        fn data_layout(module: &Module) -> String;
        fn copy_target(from: &Module, to: Pin<&mut Module>);
        fn concatenate(module: Pin<&mut Module>, parts: &[Handle]) -> bool;
        fn keep_fullest_compile_unit(module: Pin<&mut Module>);
        fn runtime_library_symbols(triple: &str) -> Vec<String>;
        fn internalize(module: Pin<&mut Module>, visible: &[Handle]);

        // lto.cpp
        fn forget_lto_kind(module: Pin<&mut Module>);
        fn write_for_lto(module: Pin<&mut Module>, thin: bool, bitcode: &mut Vec<u8>);

        // survey.cpp and extract.cpp
        unsafe fn survey_body(global: *mut GlobalValue) -> Encoded;
        fn assembly_symbols(module: &Module) -> Vec<AssemblySymbol>;
        fn reduce_to_group(module: Pin<&mut Module>, wanted: &Extraction, problem: &mut String) -> Vec<u32>;
        fn rename_all(module: Pin<&mut Module>, globals: &[Handle], wanted: &[String]) -> bool;
        fn leave_to_others(module: Pin<&mut Module>, members: &[Handle]);
        fn copy_settings(from: &Module, to: Pin<&mut Module>);
        unsafe fn linkage_name(global: *mut GlobalValue) -> String;

        // trails.cpp, image.cpp and guard.cpp
        unsafe fn find_trails(function: *mut GlobalValue, references: &[Handle], holes: &[u32]) -> Vec<Sink>;
        unsafe fn find_image(global: *mut GlobalValue) -> Image;
        unsafe fn initialize_partly(variable: *mut GlobalValue, runs: &[Run], pointers: &[ImagePointer]);
        unsafe fn can_be_guarded(function: *mut GlobalValue, parameter: u32) -> bool;
        unsafe fn add_guards(function: *mut GlobalValue, guards: &[Guard]);

        // older.cpp
        fn find_abi_change(module: &Module, release: u32) -> String;

        // library.cpp
        fn is_library_name(name: &str) -> bool;
        fn infer_library_attributes(module: Pin<&mut Module>);
        fn shadowed_library_functions(module: &Module) -> Vec<String>;

        // machine.cpp and pipeline.cpp
        type Machine;
        fn create_machine(options: &MachineOptions, error: &mut String) -> UniquePtr<Machine>;
        fn has_layout(module: &Module) -> bool;
        fn uses_global_isel(machine: &Machine) -> bool;
        fn compress_debug_sections(machine: &Machine);
        fn adopt(machine: &Machine, module: Pin<&mut Module>);
        fn emit_code(
            machine: &Machine,
            module: Pin<&mut Module>,
            shadowed: &[String],
            as_text: bool,
            code: &mut Vec<u8>,
        ) -> bool;
        fn describe_pipeline(machine: &Machine, error: &mut String) -> Vec<String>;
        fn run_pipeline(machine: &Machine, module: Pin<&mut Module>, shadowed: &[String], wanted: &Stretch<'_>);

        // sanitizers.cpp
        fn mark_constructors(module: Pin<&mut Module>);
        fn sanitize_module(machine: &Machine, module: Pin<&mut Module>, wanted: &Sanitizing);
        fn sanitize_piece(
            machine: &Machine,
            module: Pin<&mut Module>,
            shadowed: &[String],
            wanted: &Sanitizing,
            has_notes: bool,
        ) -> Vec<Caption>;

        // flags.cpp, inlining.cpp, uniformity.cpp and scops.cpp
        fn set_flag(flag: &str) -> bool;
        fn reset_flags();
        unsafe fn find_inlinable(machine: &Machine, function: *mut GlobalValue) -> Inlinable;
        unsafe fn find_divergence(machine: &Machine, function: *mut GlobalValue) -> Divergence;
        unsafe fn structurize(machine: &Machine, function: *mut GlobalValue) -> bool;
        unsafe fn find_scops(machine: &Machine, function: *mut GlobalValue) -> Polyhedra;
    }
}

/// C++ can only push to a `Vec` one byte at a time.
fn extend(to: &mut Vec<u8>, bytes: &[u8]) {
    to.extend_from_slice(bytes);
}
