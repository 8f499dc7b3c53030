//! Runs one job.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use optd_jobs::{Blob, Compiled, Emit, Failure, Job, Optimized, Options, Piece, Reply, Step, Unit};

use crate::flags::{self, Flags};
use crate::global::Global;
use crate::input::{self, Verify};
use crate::instrumentation::{Expected, When};
use crate::ir::Ir;
use crate::machine::Machines;
use crate::restore::build_restored;
use crate::unit::{self, expand, refused};

/// The targets that add passes of their own to those that a pipeline can name.
const TARGETS_WITH_PASSES: [&str; 9] =
    ["x86_64", "aarch64", "amdgcn", "nvptx64", "arm", "bpf", "hexagon", "riscv64", "spirv64"];

/// Returns the job's module along with the reply, to be freed once the reply is on its way.
pub fn run(machines: &mut Machines, job: &Job) -> Result<(Reply, Ir), Failure> {
    let mut wanted = job.options().map(flags::of).transpose()?.unwrap_or_default();
    if matches!(job, Job::Scops { .. }) {
        // Whether a part is worth optimizing is no part of the question.
        wanted.push("polly-process-unprofitable".into());
    }
    let _flags = Flags::set(&wanted)?;
    match job {
        Job::Read { options, input, for_analysis, share } => {
            crate::read::read(machines, options, &expand(input)?, *for_analysis, *share)
        }
        Job::Reread { .. } => Ok((Reply::Patch(None), Ir::empty())),
        Job::MergeSettings { settings, .. } => {
            crate::settings::merge(settings).map(|(merged, ir)| (Reply::Settings(merged), ir))
        }
        Job::Optimize { options, step, unit } => {
            optimize(machines, options, *step, unit).map(|(result, ir)| (Reply::Optimized(result), ir))
        }
        Job::Conclude { unit, change, addresses } => {
            let ir = unit::build(unit)?;
            let members: Vec<_> = unit::members(&ir, unit).into_iter().flatten().collect();
            if !members[0].conclude(change, addresses.iter().map(|&member| members[member as usize])) {
                return Err(refused("the solver's conclusions do not fit the function"));
            }
            Ok((Reply::Optimized(unit::harvest(&ir, unit, false)?), ir))
        }
        Job::Compile { options, unit } => compile(machines, options, unit),
        Job::Join { options, unit, debug } => {
            let mut ir = debug.as_ref().map_or_else(|| unit::build(unit), |source| build_restored(unit, source))?;
            ir.verify().map_err(refused)?;
            let machine = if options.emit.is_ir() {
                machines.for_module(&ir, options)?
            } else {
                let machine = Machines::unshared(&ir, options)?;
                machine.run_joined(&mut ir);
                machine
            };
            let output = machine.emit(&mut ir, options.emit)?;
            compiled(&output, Vec::new(), ir)
        }
        Job::Whole { options, inputs, exports, directory } => {
            let directory = directory.as_deref().map_or(OsStr::new("/"), OsStr::from_bytes);
            std::env::set_current_dir(directory)
                .map_err(|error| Failure::Llvm(format!("cannot enter {}: {error}", directory.display())))?;
            let mut ir = crate::program::link(machines, options, inputs)?;
            let machine = Machines::unshared(&ir, options)?;
            if let Some(exports) = exports {
                crate::program::internalize(&mut ir, exports);
            }
            let expected = Expected::of(&ir, options);
            expected.add(When::BeforeOptimizing, &mut ir)?;
            machine.run_all(&mut ir);
            expected.add(When::AfterOptimizing, &mut ir)?;
            if options.passes.is_some() {
                ir.verify().map_err(broken_by_passes)?;
            }
            let functions = ir.globals().filter(|_| options.structurize);
            let warnings = functions.filter_map(|function| machine.structurize(function)).collect();
            let output = machine.emit(&mut ir, options.emit)?;
            compiled(&output, warnings, ir)
        }
        Job::Scops { options, unit } => {
            let ir = unit::build(unit)?;
            let scops = machines.for_module(&ir, options)?.scops(subject(&ir, unit)?);
            Ok((Reply::Scops(scops), ir))
        }
        Job::Check { options } => check(machines, options),
    }
}

fn compiled(output: &[u8], mut warnings: Vec<String>, ir: Ir) -> Result<(Reply, Ir), Failure> {
    warnings.extend(ir.take_diagnostics()?);
    Ok((Reply::Compiled(Compiled { output: Blob::compressed(output), warnings }), ir))
}

fn broken_by_passes(report: String) -> Failure {
    Failure::Llvm(format!("--passes left invalid IR: {}", report.lines().next().unwrap_or_default()))
}

fn subject<'ir>(ir: &'ir Ir, unit: &Unit) -> Result<Global<'ir>, Failure> {
    unit::members(ir, unit).first().copied().flatten().ok_or_else(|| refused("a job has lost its function"))
}

fn check(machines: &mut Machines, options: &Options) -> Result<(Reply, Ir), Failure> {
    let mut objection = None;
    for triple in TARGETS_WITH_PASSES {
        let ir = input::load(format!("target triple = \"{triple}\"").as_bytes(), Verify::Everything)?;
        match machines.for_module(&ir, &Options { cpu: None, features: None, ..options.clone() }) {
            Ok(_) => return Ok((Reply::Nothing, ir)),
            Err(failure) => _ = objection.get_or_insert(failure),
        }
    }
    Err(objection.unwrap_or_else(|| refused("there is no target")))
}

fn optimize(machines: &mut Machines, options: &Options, step: Step, unit: &Unit) -> Result<(Optimized, Ir), Failure> {
    let mut ir = unit::build(unit)?;
    if step == Step::Analyze {
        ir.verify().map_err(refused)?;
    }
    let imports = unit::prepare(&ir, unit);
    let machine = machines.for_module(&ir, options)?;
    let mut warning = None;
    if step == Step::Structurize {
        warning = machine.structurize(subject(&ir, unit)?);
    } else {
        machine.run_step(&mut ir, step, &imports)?;
    }
    if step == Step::Structurize || step == Step::Analyze && options.passes.is_some() {
        ir.verify().map_err(broken_by_passes)?;
    }
    let mut result = unit::harvest(&ir, unit, step == Step::Analyze)?;
    result.warnings.extend(warning);
    if machine.is_gpu && matches!(step, Step::Analyze | Step::Finish) {
        result.uniformity = machine.uniformity(subject(&ir, unit)?);
    }
    Ok((result, ir))
}

fn compile(machines: &mut Machines, options: &Options, unit: &Unit) -> Result<(Reply, Ir), Failure> {
    let (Optimized { subjects, created, mut warnings, .. }, mut ir) = optimize(machines, options, Step::Finish, unit)?;
    unit::prepare_for_code(&ir, unit);
    let object = machines.for_piece(&ir, options)?.emit(&mut ir, Emit::Object)?;
    warnings.extend(ir.take_diagnostics()?);

    let emitted = subjects.iter().map(|(_, definition)| definition).chain(created.iter().flat_map(|s| &s.definition));
    let references = emitted.flat_map(|definition| &definition.references).copied();
    let references = references.filter(|reference| (reference.symbol as usize) < unit.members.len()).collect();
    Ok((Reply::Piece(Piece { object: Blob::compressed(&object), references, warnings }), ir))
}
