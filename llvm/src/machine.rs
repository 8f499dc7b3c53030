//! Target machines, and the pipelines built for them.

use std::collections::hash_map::Entry;
use std::rc::Rc;

use cxx::UniquePtr;
use llvm_sys::target_machine::LLVMGetDefaultTargetTriple;
use optd_jobs::{Constants, Emit, Failure, Fallback, Inlinable, Level, Lto, Options, Profile, Relocation, Step};
use optd_passes::{Polyhedral, Uniformity};
use rustc_hash::FxHashMap;

use crate::global::Global;
use crate::ir::{Ir, take_message};
use crate::pipeline::{self, Fate};
use crate::shim::{self, Handle, MachineOptions, Prelink, Stretch};
use crate::{clock, findings, flags};

/// `llvm::CodeModel::Kernel`, which cannot be position-independent.
const KERNEL_CODE_MODEL: u64 = 2;

pub struct Machine {
    native: UniquePtr<shim::Machine>,
    /// The top-level passes of its pipeline, as LLVM prints them.
    passes: Vec<String>,
    pub is_gpu: bool,
    has_profile: bool,
    prelink: Prelink,
    fates: Result<Vec<Fate>, Fallback>,
}

/// All that a machine takes from the first module that it serves.
#[derive(PartialEq, Eq, Hash)]
struct MachineKey {
    options: MachineOptions,
    flags: Vec<String>,
    /// X86 builds it into a subtarget, but leaves it out of the key under which it keeps that subtarget.
    stack_alignment: Option<u64>,
}

/// Machines outlive jobs because each caches its subtargets, which take longer to build than a small job to run.
#[derive(Default)]
pub struct Machines(FxHashMap<MachineKey, Rc<Machine>>);

impl Machines {
    /// The machine for a module, which also gets that machine's triple and data layout, as it would from clang.
    ///
    /// The [`Flags`](flags::Flags) of `options` must be set, since they shape the pipeline.
    pub fn for_module(&mut self, ir: &Ir, options: &Options) -> Result<Rc<Machine>, Failure> {
        let key = MachineKey {
            options: machine_options(ir, options),
            flags: flags::of(options)?,
            stack_alignment: ir.integer_flag("override-stack-alignment"),
        };
        let machine = match self.0.entry(key) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(slot) => {
                let machine = Rc::new(Machine::new(&slot.key().options)?);
                slot.insert(machine).clone()
            }
        };
        if !acts_as_opt(options) || !ir.triple().is_empty() && !shim::has_layout(ir.native()) {
            shim::adopt(&machine.native, ir.growing());
        }
        Ok(machine)
    }

    /// For generating a piece of an ELF object. A machine never forgets the addresses of what `llvm.used` lists, and
    /// would retain the symbols of later modules that come to lie there.
    pub fn for_piece(&mut self, ir: &Ir, options: &Options) -> Result<Rc<Machine>, Failure> {
        let retains = ir.globals().any(|global| global.name() == b"llvm.used");
        let shared = self.for_module(ir, options)?;
        // GlobalISel's selector lives in the subtarget, and would keep a debug location that dies with this module.
        if retains || shim::uses_global_isel(&shared.native) { Self::unshared(ir, options) } else { Ok(shared) }
    }

    /// For generating the code of any target. Some keep state in the machine: NVPTX numbers its calls there.
    pub fn unshared(ir: &Ir, options: &Options) -> Result<Rc<Machine>, Failure> {
        Self::default().for_module(ir, options)
    }
}

/// From IR through given passes to IR. As in opt, the module then keeps its own layout, and needs no target.
pub fn acts_as_opt(options: &Options) -> bool {
    options.passes.is_some() && options.emit.is_ir()
}

pub fn is_gpu(triple: &str) -> bool {
    matches!(triple.split('-').next(), Some("amdgcn" | "nvptx" | "nvptx64"))
}

fn machine_options(ir: &Ir, options: &Options) -> MachineOptions {
    let mut triple = ir.triple();
    let targetless = triple.is_empty() && acts_as_opt(options);
    if triple.is_empty() {
        // SAFETY: the string is ours to free.
        triple = String::from_utf8_lossy(&unsafe { take_message(LLVMGetDefaultTargetTriple()) }).into_owned();
    }
    // Targets such as RISC-V and AMDGPU put the CPU in the object's header, and only functions say what it is.
    let first_function =
        (!shim::is_splittable_target(&triple)).then(|| ir.globals().find(|global| global.has_body())).flatten();
    let inherited = |key| first_function.and_then(|function| function.string_attribute(key));
    let baseline =
        || if triple.starts_with("x86_64") && !acts_as_opt(options) { "x86-64".to_owned() } else { String::new() };
    let code_model = ir.integer_flag("Code Model");
    let (speed, size) = match options.level {
        Level::O0 => (0, 0),
        Level::O1 => (1, 0),
        Level::O2 => (2, 0),
        Level::O3 => (3, 0),
        Level::Os => (2, 1),
        Level::Oz => (2, 2),
    };
    MachineOptions {
        cpu: options.cpu.clone().or_else(|| inherited("target-cpu")).unwrap_or_else(baseline),
        features: options.features.clone().or_else(|| inherited("target-features")).unwrap_or_default(),
        abi: ir.text_flag("target-abi").unwrap_or_default(),
        code_model: code_model.map_or(-1, |model| model as i32),
        large_data_threshold: ir.integer_flag("Large Data Threshold").map_or(-1, |bytes| bytes as i64),
        pic: options.relocation.map_or(code_model != Some(KERNEL_CODE_MODEL), |model| model == Relocation::Pic),
        function_sections: options.function_sections,
        data_sections: options.data_sections,
        speed,
        size,
        vectorize_loops: options.vectorize_loops.unwrap_or(speed > 1 && size < 2),
        vectorize_slp: options.vectorize_slp.unwrap_or(speed > 1),
        unroll_loops: options.unroll_loops.unwrap_or(speed > 1),
        fuse_floating_point: options.fuse_floating_point,
        tls_descriptors: options.tls_descriptors,
        loop_alignment: options.loop_alignment,
        omit_address_table: options.omit_address_table,
        targetless,
        prelink: match options.prelink {
            None => Prelink::None,
            Some(Lto::Full) => Prelink::Full,
            Some(Lto::Thin) => Prelink::Thin,
        },
        postlink: options.postlink,
        pipeline: options.passes.clone().unwrap_or_default(),
        tune_for_lldb: options.tune_for_lldb,
        // It shapes the pipeline. The pass that would open it has run before the input was read.
        profile: if options.profile == Some(Profile::Ir) { "applied".into() } else { String::new() },
        triple,
    }
}

impl Machine {
    fn new(options: &MachineOptions) -> Result<Self, Failure> {
        let mut error = String::new();
        let native = shim::create_machine(options, &mut error);
        if native.is_null() {
            return Err(Failure::Llvm(format!("cannot compile for {}: {error}", options.triple)));
        }
        let passes = shim::describe_pipeline(&native, &mut error);
        if !error.is_empty() {
            return Err(Failure::Usage(format!("--passes: {}", error.trim())));
        }
        if let Some(pass) = pipeline::reporter(&options.pipeline) {
            return Err(Failure::Usage(format!(
                "--passes: {pass} prints or uses files, which a cached build would not repeat; run it with opt-22"
            )));
        }
        let classify = match options.pipeline.is_empty() {
            true if options.postlink => pipeline::classify_postlink,
            true => pipeline::classify,
            false => pipeline::classify_given,
        };
        let (is_gpu, has_profile) = (is_gpu(&options.triple), !options.profile.is_empty());
        Ok(Self { native, fates: classify(&passes), passes, is_gpu, has_profile, prelink: options.prelink })
    }

    pub fn native(&self) -> &shim::Machine {
        &self.native
    }

    /// Fails if the pipeline has a pass that nobody has said how to split.
    pub fn fates(&self) -> Result<&[Fate], Fallback> {
        self.fates.as_deref().map_err(Fallback::clone)
    }

    pub fn run_step(&self, ir: &mut Ir, step: Step, frozen: &[Handle]) -> Result<(), Failure> {
        let fates = self.fates().map_err(Failure::Refused)?;
        let (step, is_simplified) = if step == Step::Resimplify { (Step::Simplify, true) } else { (step, false) };
        let selected: Vec<bool> = fates.iter().map(|&fate| fate == Fate::Runs(step)).collect();
        self.run_with(ir, &Stretch { selected: &selected, skipped: &pipeline::SKIPPED_CLASSES, frozen, is_simplified });
        Ok(())
    }

    fn run(&self, ir: &mut Ir, selected: &[bool]) {
        self.run_with(ir, &Stretch { selected, skipped: &[], frozen: &[], is_simplified: false });
    }

    fn run_with(&self, ir: &mut Ir, stretch: &Stretch<'_>) {
        let (module, shadowed) = ir.changing_with_shadowed();
        clock::passes(|| shim::run_pipeline(&self.native, module, shadowed, stretch));
    }

    /// Runs the pipeline until it has read the profile at `path`.
    pub fn apply_profile(ir: &mut Ir, options: &Options, path: &str) -> Result<(), Failure> {
        let machine = Self::new(&MachineOptions { profile: path.into(), ..machine_options(ir, options) })?;
        let end = pipeline::applying_profile(&machine.passes).end;
        machine.run(ir, &(0..machine.passes.len()).map(|index| index < end).collect::<Vec<_>>());
        Ok(())
    }

    /// Runs the wanted passes, but for those that [`Self::apply_profile`] alone may run.
    fn run_where(&self, ir: &mut Ir, is_wanted: impl Fn(&str) -> bool) {
        let applied = pipeline::applying_profile(&self.passes);
        let is_due =
            |(pass, index): (&String, usize)| is_wanted(pass) && !(self.has_profile && applied.contains(&index));
        self.run(ir, &self.passes.iter().zip(0..).map(is_due).collect::<Vec<_>>());
    }

    pub fn run_all(&self, ir: &mut Ir) {
        self.run_where(ir, |_| true);
    }

    /// For an unsplit group. By now the functions that its input defines elsewhere look like a library's. A
    /// profile's call graph is left out, as it is for every other piece.
    pub fn run_unsplit(&self, ir: &mut Ir, options: &Options) {
        self.run_where(ir, |pass| match pipeline::name(pass) {
            "cg-profile" => false,
            "inferattrs" => options.passes.is_some(),
            _ => true,
        });
    }

    /// Repeats on a joined module the passes that did less for seeing one function at a time.
    pub fn run_joined(&self, ir: &mut Ir) {
        let selected: Vec<bool> = self.passes.iter().map(|it| pipeline::name(it) == pipeline::GPU_ATTRIBUTOR).collect();
        if selected.contains(&true) {
            self.run(ir, &selected);
        }
    }

    /// Runs on a joined module the module passes with which a pre-link pipeline ends.
    pub fn end_prelink(&self, ir: &mut Ir) {
        self.run(ir, &pipeline::prelink_ending(&self.passes));
    }

    pub fn inlinable(&self, function: Global<'_>) -> Inlinable {
        // SAFETY: it is a live function with a body, and the module is left as it was.
        let found =
            function.has_body().then(|| unsafe { shim::find_inlinable(&self.native, function.handle().global) });
        let convert = |shim::Inlinable { as_it_is, with_locals, with }| Inlinable {
            as_it_is,
            with_locals,
            with: Constants(with),
        };
        found.map(convert).unwrap_or_default()
    }

    /// `None` unless it is a function with a body, on a GPU.
    pub fn uniformity(&self, function: Global<'_>) -> Option<Uniformity> {
        // SAFETY: it is a live function with a body.
        let find = || unsafe { shim::find_divergence(&self.native, function.handle().global) };
        (self.is_gpu && function.has_body()).then(find).map(findings::uniformity)
    }

    /// Restructures a function's divergent regions, if it has any. Returns a warning if it has to leave them.
    pub fn structurize(&self, function: Global<'_>) -> Option<String> {
        self.uniformity(function).filter(Uniformity::has_divergent_branch)?;
        let obstacle = if function.has_attribute("optnone") {
            "is marked optnone"
        // SAFETY: it is a live function with a body, and these passes delete no symbol.
        } else if unsafe { shim::structurize(&self.native, function.handle().global) } {
            return None;
        } else {
            "has an invoke, callbr or indirectbr"
        };
        Some(format!("@{} {obstacle}, so it is not structurized", String::from_utf8_lossy(function.name())))
    }

    /// Spoils the function, and silences its module's diagnostics.
    pub fn scops(&self, function: Global<'_>) -> Polyhedral {
        if !function.has_body() {
            return Polyhedral::default();
        }
        let skipped = function.has_attribute("optnone").then_some("the function is marked optnone");
        // SAFETY: it is a live function with a body, and no symbol is deleted.
        findings::polyhedral(unsafe { shim::find_scops(&self.native, function.handle().global) }, skipped)
    }

    pub fn emit(&self, ir: &mut Ir, emit: Emit) -> Result<Vec<u8>, Failure> {
        // PTX is the only code that LLVM has for these GPUs.
        let as_text = emit == Emit::Assembly || ir.triple().starts_with("nvptx");
        let mut code = Vec::new();
        let mut generate = |ir: &mut Ir| {
            let (module, shadowed) = ir.changing_with_shadowed();
            clock::passes(|| shim::emit_code(&self.native, module, shadowed, as_text, &mut code))
        };
        match emit {
            Emit::Bitcode if self.prelink != Prelink::None => {
                shim::write_for_lto(ir.growing(), self.prelink == Prelink::Thin, &mut code);
                Ok(code)
            }
            Emit::Bitcode => Ok(ir.to_bitcode()),
            Emit::Text => Ok(ir.to_text()),
            _ if generate(ir) => Ok(code),
            _ => Err(Failure::Llvm(format!("{} has no form for --emit {emit}; try --emit bc or ll", ir.triple()))),
        }
    }
}
