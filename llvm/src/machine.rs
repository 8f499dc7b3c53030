//! Target machines, and the pipelines built for them.

use std::collections::hash_map::Entry;
use std::rc::Rc;

use cxx::UniquePtr;
use llvm_sys::target_machine::LLVMGetDefaultTargetTriple;
use optd_jobs::{Emit, Failure, Fallback, Kind, Level, Options, Relocation, Step};
use rustc_hash::FxHashMap;

use crate::ir::{Ir, take_message};
use crate::pipeline::{self, Fate};
use crate::shim::{self, Handle, MachineOptions};

/// `llvm::CodeModel::Kernel`, which cannot be position-independent.
const KERNEL_CODE_MODEL: u64 = 2;

pub struct Machine {
    native: UniquePtr<shim::Machine>,
    pass_count: usize,
    fates: Result<Vec<Fate>, Fallback>,
}

/// Machines outlive jobs because each caches its subtargets, which take longer to build than a small job to run.
#[derive(Default)]
pub struct Machines(FxHashMap<MachineOptions, Rc<Machine>>);

impl Machines {
    /// The machine for a module, which also gets that machine's triple and data layout, as it would from clang.
    pub fn for_module(&mut self, ir: &Ir, options: &Options) -> Result<Rc<Machine>, Failure> {
        let machine = match self.0.entry(machine_options(ir, options)) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(slot) => {
                let machine = Rc::new(Machine::new(slot.key())?);
                slot.insert(machine).clone()
            }
        };
        shim::adopt(&machine.native, ir.growing());
        Ok(machine)
    }
}

fn machine_options(ir: &Ir, options: &Options) -> MachineOptions {
    let mut triple = ir.triple();
    if triple.is_empty() {
        // SAFETY: the string is ours to free.
        triple = String::from_utf8_lossy(&unsafe { take_message(LLVMGetDefaultTargetTriple()) }).into_owned();
    }
    // Targets such as RISC-V and AMDGPU put the CPU in the object's header, and only functions say what it is.
    let first_function = (!shim::is_splittable_target(&triple))
        .then(|| ir.globals().find(|global| global.kind() == Kind::Function && global.is_defined()))
        .flatten();
    let inherited = |key| first_function.and_then(|function| function.string_attribute(key));
    let baseline = || if triple.starts_with("x86_64") { "x86-64".to_owned() } else { String::new() };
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
        let passes = shim::describe_pipeline(&native);
        Ok(Self { native, pass_count: passes.len(), fates: pipeline::classify(&passes) })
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
        let selected: Vec<bool> = fates.iter().map(|&fate| fate == Fate::Runs(step)).collect();
        shim::run_pipeline(&self.native, ir.changing(), &selected, &pipeline::SKIPPED_CLASSES, frozen);
        Ok(())
    }

    pub fn run_all(&self, ir: &mut Ir) {
        shim::run_pipeline(&self.native, ir.changing(), &vec![true; self.pass_count], &[], &[]);
    }

    pub fn emit(&self, ir: &mut Ir, emit: Emit) -> Result<Vec<u8>, Failure> {
        let mut object = Vec::new();
        match emit {
            Emit::Bitcode => Ok(ir.to_bitcode()),
            Emit::Text => Ok(ir.to_text()),
            Emit::Object if shim::emit_object(&self.native, ir.changing(), &mut object) => Ok(object),
            Emit::Object => Err(Failure::Llvm(format!("{} has no object format; try --emit bc or ll", ir.triple()))),
        }
    }
}
