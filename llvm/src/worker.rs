//! The `optd-worker` process: takes jobs from the socket that is its standard input, until that closes.

use std::ffi::{CStr, OsStr, c_char, c_void};
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::mem::MaybeUninit;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;

use llvm_sys::core::LLVMGetVersion;
use llvm_sys::error_handling::LLVMInstallFatalErrorHandler;
use llvm_sys::support::LLVMParseCommandLineOptions;
use llvm_sys::target::*;
use object::{Object, ReadCache};
use optd_jobs::wire::{self, WireError};
use optd_jobs::{Answer, AnyJob, Digest, Failure, Greeting};
use rustix::process::{Signal, set_parent_process_death_signal};

use crate::machine::Machines;

/// LLVM recurses over types, constants and expressions.
const STACK_SIZE: usize = 256 << 20;

pub fn serve() -> Result<(), WireError> {
    // A long job must not outlive a daemon that was killed.
    set_parent_process_death_signal(Some(Signal::KILL)).map_err(io::Error::from)?;
    let jobs = std::thread::Builder::new().stack_size(STACK_SIZE).spawn(take_jobs);
    let jobs = jobs.map_err(|error| io::Error::other(format!("cannot start a thread: {error}")))?;
    jobs.join().map_err(|_| io::Error::other("a job panicked"))?
}

fn socket() -> io::Result<File> {
    Ok(io::stdin().as_fd().try_clone_to_owned()?.into())
}

fn take_jobs() -> Result<(), WireError> {
    let mut replies = socket()?;
    let mut jobs = BufReader::new(socket()?);
    wire::send(&mut replies, &greeting()?)?;
    initialize();
    let mut machines = Machines::default();
    loop {
        let job: AnyJob = match wire::receive(&mut jobs) {
            Err(WireError::Io(error)) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            other => other?,
        };
        let (reply, _module) = match crate::clock::job(|| crate::run::run(&mut machines, &job)) {
            (Ok((answer, module)), effort) => (Ok(Answer { effort, ..answer }), Some(module)),
            (Err(failure), _) => (Err(failure), None),
        };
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

/// The path by which the loader found libLLVM. An upgrade may only point a link in it at another file.
fn library_path() -> io::Result<Vec<u8>> {
    let mut found = MaybeUninit::<libc::Dl_info>::uninit();
    // SAFETY: on success `dladdr` fills in `found`, with a terminated name that lives as long as the library.
    let name = unsafe {
        if libc::dladdr(LLVMGetVersion as *const c_void, found.as_mut_ptr()) == 0 {
            return Err(io::Error::other("libLLVM is not loaded"));
        }
        CStr::from_ptr(found.assume_init().dli_fname)
    };
    Ok(name.to_bytes().into())
}

fn greeting() -> io::Result<Greeting> {
    let [mut major, mut minor, mut patch] = [0; 3];
    // SAFETY: the pointers are to locals.
    unsafe { LLVMGetVersion(&mut major, &mut minor, &mut patch) };

    // The file that is mapped, which a link may no longer point at.
    let maps = fs::read("/proc/self/maps")?;
    let mut mapped = maps.split(|&byte| byte == b'\n').filter_map(|line| {
        let start = line.iter().position(|&byte| byte == b'/')?;
        Some(OsStr::from_bytes(&line[start..]))
    });
    let library = mapped.find(|path| path.to_string_lossy().contains("/libLLVM"));
    let library = library.ok_or_else(|| io::Error::other("libLLVM is not mapped"))?;
    let file = ReadCache::new(File::open(library)?);
    let llvm_build = match object::File::parse(&file).and_then(|elf| elf.build_id()) {
        Ok(Some(build_id)) => Digest::of_bytes(build_id),
        _ => Digest::of_bytes(&fs::read(library)?),
    };
    Ok(Greeting {
        source: optd_jobs::RESULTS,
        llvm_version: format!("{major}.{minor}.{patch}"),
        llvm_build,
        llvm_library: library_path()?,
    })
}
