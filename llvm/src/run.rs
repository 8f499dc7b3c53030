//! Runs one job.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use optd_jobs::{Blob, Compiled, Emit, Failure, Job, Optimized, Options, Piece, Reply, Step, Unit};

use crate::debug::build_restored;
use crate::input::{self, Verify};
use crate::ir::Ir;
use crate::machine::Machines;
use crate::unit::{self, expand, refused};

/// Returns the job's module along with the reply, to be freed once the reply is on its way.
pub fn run(machines: &mut Machines, job: &Job) -> Result<(Reply, Ir), Failure> {
    match job {
        Job::Read { options, input, for_analysis, share } => {
            crate::read::read(machines, options, &expand(input)?, *for_analysis, *share)
                .map(|(module, ir)| (Reply::Module(module), ir))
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
            let output = machines.for_module(&ir, options)?.emit(&mut ir, options.emit)?;
            compiled(&output, ir)
        }
        Job::Whole { options, input, directory } => {
            let directory = directory.as_deref().map_or(OsStr::new("/"), OsStr::from_bytes);
            std::env::set_current_dir(directory)
                .map_err(|error| Failure::Llvm(format!("cannot enter {}: {error}", directory.display())))?;
            let mut ir = input::load(&expand(input)?, Verify::Everything)?;
            let machine = machines.for_module(&ir, options)?;
            machine.run_all(&mut ir);
            let output = machine.emit(&mut ir, options.emit)?;
            compiled(&output, ir)
        }
    }
}

fn compiled(output: &[u8], ir: Ir) -> Result<(Reply, Ir), Failure> {
    Ok((Reply::Compiled(Compiled { output: Blob::compressed(output), warnings: ir.take_diagnostics()? }), ir))
}

fn optimize(machines: &mut Machines, options: &Options, step: Step, unit: &Unit) -> Result<(Optimized, Ir), Failure> {
    let mut ir = unit::build(unit)?;
    if step == Step::Analyze {
        ir.verify().map_err(refused)?;
    }
    let imports = unit::prepare(&ir, unit);
    machines.for_module(&ir, options)?.run_step(&mut ir, step, &imports)?;
    Ok((unit::harvest(&ir, unit, step == Step::Analyze)?, ir))
}

fn compile(machines: &mut Machines, options: &Options, unit: &Unit) -> Result<(Reply, Ir), Failure> {
    let (Optimized { subjects, created, mut warnings, .. }, mut ir) = optimize(machines, options, Step::Finish, unit)?;
    unit::name_callees(&ir, unit);
    let object = machines.for_module(&ir, options)?.emit(&mut ir, Emit::Object)?;
    warnings.extend(ir.take_diagnostics()?);

    let emitted = subjects.iter().map(|(_, definition)| definition).chain(created.iter().flat_map(|s| &s.definition));
    let references = emitted.flat_map(|definition| &definition.references).copied();
    let references = references.filter(|reference| (reference.symbol as usize) < unit.members.len()).collect();
    Ok((Reply::Piece(Piece { object: Blob::compressed(&object), references, warnings }), ir))
}
