//! The `optd-worker` process: takes jobs from the socket that is its standard input, until that closes. On a farm it takes
//! one batch from files instead.

use std::ffi::{CStr, c_char};
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::os::fd::AsFd;
use std::path::Path;

use llvm_sys::error_handling::LLVMInstallFatalErrorHandler;
use llvm_sys::support::LLVMParseCommandLineOptions;
use llvm_sys::target::*;
use optd_jobs::batch::{self, Sealed};
use optd_jobs::wire::{self, WireError};
use optd_jobs::{Answer, AnyJob, Blob, Effort, Failure, Foreseen, thread_microseconds};
use rustix::process::{Signal, set_parent_process_death_signal};

use crate::identity::{greeting, library_path, mapped_library};
use crate::ir::Ir;
use crate::machine::Machines;

/// LLVM recurses over types, constants and expressions.
const STACK_SIZE: usize = 256 << 20;

pub fn serve() -> Result<(), WireError> {
    // A long job must not outlive a daemon that was killed.
    set_parent_process_death_signal(Some(Signal::KILL)).map_err(io::Error::from)?;
    with_large_stack(take_jobs)
}

/// Takes a region's cutout, and a way to run the jobs that it plans.
pub type RegionPlanner = fn(&Blob, &mut dyn FnMut(&AnyJob) -> Option<Answer>) -> Option<Foreseen>;

/// Runs the jobs of the parcels in `folder`. See [`optd_jobs::batch`].
pub fn serve_batch(folder: &Path, output: &Path, plan_region: RegionPlanner) -> Result<(), WireError> {
    with_large_stack(|| {
        let mut output = File::create(output)?;
        // An action may have no /proc, and nothing replaces its files.
        wire::send(&mut output, &greeting(library_path()?)?)?;
        initialize();
        let mut machines = Machines::default();
        for number in 0..fs::read_dir(folder)?.count() {
            for job in batch::unpack(&fs::read(folder.join(number.to_string()))?)? {
                let mut run = |job: &AnyJob| answer(&mut machines, job).0.ok();
                let reply = match wire::decode(&job)? {
                    AnyJob::Region(region) => {
                        let begun = thread_microseconds();
                        let answer = plan_region(&region.cutout, &mut run).map(Answer::new).transpose()?;
                        let effort = Effort { all: thread_microseconds().saturating_sub(begun), in_passes: 0 };
                        answer.map(|answer| Answer { effort, ..answer })
                    }
                    other => run(&other),
                };
                wire::send(&mut output, &Sealed::new(&job, &reply)?)?;
            }
        }
        Ok(())
    })
}

fn with_large_stack(work: impl FnOnce() -> Result<(), WireError> + Send) -> Result<(), WireError> {
    std::thread::scope(|scope| {
        let jobs = std::thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, work);
        let jobs = jobs.map_err(|error| io::Error::other(format!("cannot start a thread: {error}")))?;
        jobs.join().map_err(|_| io::Error::other("a job panicked"))?
    })
}

fn answer(machines: &mut Machines, job: &AnyJob) -> (Result<Answer, Failure>, Option<Ir>) {
    match crate::clock::job(|| crate::run::run(machines, job)) {
        (Ok((answer, module)), effort) => (Ok(Answer { effort, ..answer }), Some(module)),
        (Err(failure), _) => (Err(failure), None),
    }
}

fn socket() -> io::Result<File> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

fn take_jobs() -> Result<(), WireError> {
    let mut replies = socket()?;
    let mut jobs = BufReader::new(socket()?);
    wire::send(&mut replies, &greeting(mapped_library()?)?)?;
    initialize();
    let mut machines = Machines::default();
    loop {
        let job: AnyJob = match wire::receive(&mut jobs) {
            Err(WireError::Io(error)) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            other => other?,
        };
        let (reply, _module) = answer(&mut machines, &job);
        wire::send(&mut replies, &reply)?;
    }
}

/// Sets LLVM up for this process. Call it once, before anything else in this crate.
pub fn initialize() {
    // Without this option the parsers verify a module that has debug info, and abort if it is invalid.
    let arguments = [c"optd-worker".as_ptr(), c"-disable-auto-upgrade-debug-info".as_ptr()];
    // SAFETY: no other thread uses LLVM, and the arguments are static strings.
    unsafe {
        LLVMInstallFatalErrorHandler(Some(report_fatal_error));
        LLVM_InitializeAllTargetInfos();
        LLVM_InitializeAllTargetMCs();
        LLVM_InitializeAllAsmPrinters();
        LLVM_InitializeAllAsmParsers();
        LLVMParseCommandLineOptions(arguments.len() as i32, arguments.as_ptr(), c"".as_ptr());
    }
}

extern "C" fn report_fatal_error(reason: *const c_char) {
    // SAFETY: LLVM passes a terminated string.
    let reason = unsafe { CStr::from_ptr(reason) }.to_string_lossy();
    let reply: Result<Answer, Failure> = Err(Failure::Crashed(format!("LLVM gave up: {}", reason.trim())));
    // If this fails too, the daemon still sees the worker exit.
    _ = socket().map(|mut socket| wire::send(&mut socket, &reply));
    std::process::exit(1);
}
