//! Runs one job.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use optd_jobs::{
    Answer, AnyJob, Blob, Compiled, Emit, Failure, Job, Level, Optimized, Options, Parameters, Piece, Step, Unit, job,
};

use crate::flags::{self, Flags};
use crate::global::Global;
use crate::input::{self, Verify};
use crate::instrumentation::{Expected, When};
use crate::ir::Ir;
use crate::machine::{Machine, Machines};
use crate::restore::build_restored;
use crate::unit::{self, expand, refused};
use crate::{lto, sanitizers, shim};

/// The targets that add passes of their own to those that a pipeline can name.
const TARGETS_WITH_PASSES: [&str; 9] =
    ["x86_64", "aarch64", "amdgcn", "nvptx64", "arm", "bpf", "hexagon", "riscv64", "spirv64"];

const MAKER: &str = concat!("optd version ", env!("CARGO_PKG_VERSION"));

/// A reply, and the job's module, which is freed only once the reply is on its way.
type Ran<R> = Result<(R, Ir), Failure>;

pub fn run(machines: &mut Machines, job: &AnyJob) -> Ran<Answer> {
    let mut wanted = job.options().map(flags::of).transpose()?.unwrap_or_default();
    if matches!(job, AnyJob::Scops(_)) {
        // Whether a part is worth optimizing is no part of the question.
        wanted.push("polly-process-unprofitable".into());
    }
    // A given pipeline may run Polly too.
    let has_flags = !wanted.is_empty() || job.options().is_some_and(|options| options.passes.is_some());
    let _flags = has_flags.then(|| Flags::set(&wanted)).transpose()?;
    match job {
        AnyJob::Read(job @ job::Read { options, input, for_analysis, share }) => {
            answer(job, crate::read::read(machines, options, &expand(input)?, *for_analysis, *share))
        }
        AnyJob::Reread(job @ job::Reread { options, input, earlier }) => {
            let (patch, ir) = crate::read::reread(machines, options, &expand(input)?, earlier).unzip();
            answer(job, Ok((patch, ir.unwrap_or_else(Ir::empty))))
        }
        AnyJob::Extract(job) => answer(job, crate::unsplit::extract(machines, job)),
        AnyJob::CompileUnsplit(job) => answer(job, crate::unsplit::compile(job)),
        AnyJob::MergeSettings(job) => answer(job, crate::settings::merge(&job.settings)),
        AnyJob::Optimize(job) => answer(job, optimize(machines, &job.options, job.step, &job.unit)),
        AnyJob::Conclude(job) => answer(job, conclude(job)),
        AnyJob::Narrow(job) => answer(job, crate::narrow::narrow(job)),
        AnyJob::Region(_) => Err(Failure::Usage("a region is worth planning only on a farm".into())),
        AnyJob::Compile(job) => answer(job, compile(machines, &job.options, &job.unit)),
        AnyJob::Join(job) => answer(job, join(machines, job)),
        AnyJob::Whole(job) => answer(job, whole(machines, job)),
        AnyJob::ApplyProfile(job) => answer(job, apply_profile(job)),
        AnyJob::Scops(job) => {
            let ir = unit::build(&job.unit)?;
            let scops = machines.for_module(&ir, &job.options)?.scops(subject(&ir, &job.unit)?);
            answer(job, Ok((scops, ir)))
        }
        AnyJob::Check(job) => answer(job, check(machines, &job.options)),
    }
}

/// The job is there to fix the type of the reply.
fn answer<J: Job>(_: &J, ran: Ran<J::Reply>) -> Ran<Answer> {
    let (reply, ir) = ran?;
    Ok((Answer::new(reply).map_err(|error| refused(error.to_string()))?, ir))
}

fn conclude(job::Conclude { unit, change, addresses }: &job::Conclude) -> Ran<Optimized> {
    let ir = unit::build(unit)?;
    let members: Vec<_> = unit::members(&ir, unit).into_iter().flatten().collect();
    if !members[0].conclude(change, addresses.iter().map(|&member| members[member as usize])) {
        return Err(refused("the solver's conclusions do not fit the function"));
    }
    Ok((unit::harvest(&ir, unit, Step::Simplify)?, ir))
}

fn join(machines: &mut Machines, job::Join { options, unit, debug }: &job::Join) -> Ran<Compiled> {
    let mut ir = debug.as_ref().map_or_else(|| unit::build(unit), |source| build_restored(unit, source))?;
    ir.verify().map_err(refused)?;
    let machine =
        if options.emit.is_ir() { machines.for_module(&ir, options)? } else { Machines::unshared(&ir, options)? };
    if options.prelink.is_some() {
        machine.end_prelink(&mut ir);
    } else if !options.emit.is_ir() {
        machine.run_joined(&mut ir);
    }
    let output = machine.emit(&mut ir, options.emit)?;
    compiled(&output, Vec::new(), ir)
}

fn whole(machines: &mut Machines, job::Whole { options, inputs, exports, directory }: &job::Whole) -> Ran<Compiled> {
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
    sanitizers::add_to_module(&machine, &mut ir, options);
    if options.passes.is_some() {
        ir.verify().map_err(broken_by_passes)?;
    }
    if !options.emit.is_ir() {
        lto::check_code_can_be_generated(&ir)?;
    }
    // Otherwise the object is the very one that clang would have written.
    if options.older_clang.is_some() {
        shim::sign(ir.growing(), MAKER);
    }
    let functions = ir.globals().filter(|_| options.structurize);
    let warnings = functions.filter_map(|function| machine.structurize(function)).collect();
    // Pieces are compressed only once they have been merged.
    if options.compress_debug_sections {
        shim::compress_debug_sections(machine.native());
    }
    let output = machine.emit(&mut ir, options.emit)?;
    compiled(&output, warnings, ir)
}

fn apply_profile(job::ApplyProfile { options, input, path }: &job::ApplyProfile) -> Ran<Compiled> {
    let mut ir = input::load(&expand(input)?, Verify::AllButBodies)?;
    ir.name_after_source();
    Machine::apply_profile(&mut ir, options, path)?;
    Ok((Compiled { output: Blob::new(ir.to_bitcode()), warnings: ir.take_diagnostics()? }, ir))
}

fn compiled(output: &[u8], mut warnings: Vec<String>, ir: Ir) -> Ran<Compiled> {
    warnings.extend(ir.take_diagnostics()?);
    Ok((Compiled { output: Blob::compressed(output), warnings }, ir))
}

fn broken_by_passes(report: String) -> Failure {
    Failure::Llvm(format!("--passes left invalid IR: {}", report.lines().next().unwrap_or_default()))
}

fn subject<'ir>(ir: &'ir Ir, unit: &Unit) -> Result<Global<'ir>, Failure> {
    unit::members(ir, unit).first().copied().flatten().ok_or_else(|| refused("a job has lost its function"))
}

fn check(machines: &mut Machines, options: &Options) -> Ran<()> {
    let mut objection = None;
    for triple in TARGETS_WITH_PASSES {
        let ir = input::load(format!("target triple = \"{triple}\"").as_bytes(), Verify::Everything)?;
        match machines.for_module(&ir, &Options { cpu: None, features: None, ..options.clone() }) {
            Ok(_) => return Ok(((), ir)),
            Err(failure) => _ = objection.get_or_insert(failure),
        }
    }
    Err(objection.unwrap_or_else(|| refused("there is no target")))
}

fn optimize(machines: &mut Machines, options: &Options, step: Step, unit: &Unit) -> Ran<Optimized> {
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
    if matches!(step, Step::Simplify | Step::Resimplify) {
        unit::drop_dead_arguments(&ir, unit);
    }
    let releases = step == Step::Simplify && options.level != Level::O0 && !machine.is_gpu;
    let ignored = if releases { subject(&ir, unit)?.release_parameters() } else { Parameters::default() };
    let mut result = Optimized { ignored, ..unit::harvest(&ir, unit, step)? };
    result.warnings.extend(warning);
    if step == Step::Simplify {
        result.inlinable = machine.inlinable(subject(&ir, unit)?);
    }
    if machine.is_gpu && matches!(step, Step::Analyze | Step::Finish) {
        result.uniformity = machine.uniformity(subject(&ir, unit)?);
    }
    Ok((result, ir))
}

fn compile(machines: &mut Machines, options: &Options, unit: &Unit) -> Ran<Piece> {
    let (Optimized { subjects, created, mut warnings, .. }, mut ir) = optimize(machines, options, Step::Finish, unit)?;
    unit::prepare_for_code(&ir, unit);
    if !unit.notes.is_empty() {
        shim::sign(ir.growing(), MAKER);
    }
    let captions =
        sanitizers::add_to_piece(&*machines.for_module(&ir, options)?, &mut ir, options, !unit.notes.is_empty());
    let object = machines.for_piece(&ir, options)?.emit(&mut ir, Emit::Object)?;
    warnings.extend(ir.take_diagnostics()?);

    let emitted = subjects.iter().map(|(_, definition)| definition).chain(created.iter().flat_map(|s| &s.definition));
    let references = emitted.flat_map(|definition| &definition.references).copied();
    let references = references.filter(|reference| (reference.symbol as usize) < unit.members.len()).collect();
    Ok((Piece { object: Blob::compressed(&object), references, captions, warnings }, ir))
}
