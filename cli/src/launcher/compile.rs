//! Carries out a plan: the front end here, in the caller's folder and environment, and the rest in the daemon.
//!
//! The bitcode travels by pipe and socket, so an interrupt leaves no file to clean up, and closing the socket is
//! what cancels the daemon's work.

use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::Instant;

use optd_daemon::client::{Client, SILENCE_LIMIT};
use optd_daemon::config::Config;
use optd_daemon::files;
use optd_daemon::instance::{self, Instance};
use optd_daemon::protocol::{Request, Response};
use optd_daemon::text::PathText;
use optd_engine::{BuildError, Built, Facts, Input, Limits, Stamp};
use optd_jobs::Blob;

use super::memory::Memory;
use super::plan::Plan;
use super::refusal::{Reason, Refusal};
use super::{hint, on_demand};

/// A command that needs nothing more from the real compiler.
pub struct Finished {
    pub diagnostics: Vec<u8>,
    /// `None` if the source has errors, or if there is a `refusal`.
    pub built: Option<Built>,
    pub succeeded: bool,
    /// Why the real compiler has already run the command.
    pub refusal: Option<Refusal>,
}

impl Finished {
    /// `subject` is the source or the program.
    pub fn built(instance: &Instance, memory: &Memory, subject: &Path, built: Built, mut diagnostics: Vec<u8>) -> Self {
        let is_check = hint::is_check(subject);
        if let Some(problem) = built.health.problem.as_ref().filter(|it| !is_check && is_news(instance, memory, it)) {
            let problem = crate::terminal::harmless(problem);
            diagnostics.extend(format!("optd-cc: warning: the cache is keeping nothing: {problem}\n").bytes());
        }
        Self { diagnostics, built: Some(built), succeeded: true, refusal: None }
    }
}

/// Front ends and workers share the machine, so that together they do not oversubscribe it.
fn borrow_core(instance: &Instance, memory: &Memory) -> Result<impl Sized + use<>, Refusal> {
    connect(instance, memory)?.borrow_core().map_err(|error| Reason::Daemon.because(error))
}

pub fn run_front_end(instance: &Instance, memory: &Memory, command: &mut Command) -> Result<Output, Refusal> {
    let _core = borrow_core(instance, memory)?;
    command.output().map_err(|error| Reason::FrontEndCrash.because(error))
}

pub fn finish(instance: &Instance, memory: &Memory, plan: Plan, front_end: Output) -> Result<Finished, Refusal> {
    let Plan { options, source, object, split_output, profile, mut diagnostics, .. } = plan;
    diagnostics.extend(front_end.stderr);
    match front_end.status.code() {
        Some(0) => {}
        Some(1) => {
            // clang does not let an old object outlive a failed compile.
            if object.is_file() {
                _ = std::fs::remove_file(&object);
            }
            return Ok(Finished { diagnostics, built: None, succeeded: false, refusal: None });
        }
        // The driver is the one that writes a crash report.
        _ => return Err(Reason::FrontEndCrash.because(front_end.status)),
    }

    let mut bitcode = Blob::new(front_end.stdout);
    if let Some(profile) = profile {
        let _core = borrow_core(instance, memory)?;
        bitcode = profile.apply(worker(instance)?, &options, bitcode, &mut diagnostics)?;
    }
    let request = optd_engine::Request {
        // One source can be built into several objects, each with a history of its own.
        file: files::identify(&object),
        aliases: vec![files::identify(&source)],
        directory: std::env::current_dir().unwrap_or_else(|_| "/".into()).into_os_string().into_vec(),
        inputs: vec![Input::new(source.shown(), bitcode)],
        exports: None,
        options,
        strict: false,
        facts: Facts::default(),
        verify: false,
        trace: false,
    };
    let request = Request::from(request);
    let built = match connect(instance, memory)?.ask(&request).map_err(|error| Reason::Daemon.because(error))? {
        Response::Built(Err(BuildError::Strict(fallback))) => {
            return Err(Reason::Unsplittable.because(format!("-gsplit-dwarf, and {fallback}")));
        }
        Response::Built(built) => built.map_err(|error| {
            on_demand::other_abi(&error).unwrap_or_else(|| Reason::BackEndDiagnostic.because(error))
        })?,
        _ => return Err(Reason::Daemon.because("it answered another question")),
    };
    // Only clang knows the place in the source, and whether a pragma or -Werror applies there.
    if let Some(warning) = built.warnings.first() {
        return Err(Reason::BackEndDiagnostic.because(warning));
    }
    let (code, dwo) = built.output.split_at(built.object_sizes.first().map_or(0, |&size| size.min(built.output.len())));
    // A build system takes the object for the sign that both are there.
    for (path, bytes) in split_output.iter().map(|path| (path, dwo)).chain([(&object, code)]) {
        files::replace(path, bytes).map_err(|error| Reason::Output.because(format!("{}: {error}", path.display())))?;
    }
    Ok(Finished::built(instance, memory, &source, built, diagnostics))
}

/// Keeps a build from repeating a problem for every file.
fn is_news(instance: &Instance, memory: &Memory, problem: &str) -> bool {
    let question = ("warned", Stamp::of(&instance.socket), problem);
    let is_new = memory.recall::<bool>(&question).is_none();
    if is_new {
        memory.remember(&question, &true);
    }
    is_new
}

pub fn connect(instance: &Instance, memory: &Memory) -> Result<Client, Refusal> {
    // Finding out that a daemon hangs takes too long to repeat for every file. A new daemon has a new socket.
    let hung_daemon = ("hung daemon", Stamp::of(&instance.socket));
    if let Some(refusal) = memory.recall(&hung_daemon) {
        return Err(refusal);
    }
    let begun = Instant::now();
    match Client::connect_or_start(instance) {
        Ok(client) if client.is_compatible() => Ok(client),
        Ok(client) => Err(Reason::DaemonVersion.because(format!("process {} is another version", client.pid()))),
        Err(error) => {
            let refusal = Reason::Daemon.because(error);
            if begun.elapsed() >= SILENCE_LIMIT && hung_daemon.1.is_some() {
                memory.remember(&hung_daemon, &refusal);
            }
            Err(refusal)
        }
    }
}

fn worker_program() -> Result<PathBuf, Refusal> {
    instance::program("optd-worker").map_err(|error| Reason::Daemon.because(error))
}

/// What it takes to start a worker here.
fn worker(instance: &Instance) -> Result<(PathBuf, Limits), Refusal> {
    let config = Config::load(&instance.config).map_err(|error| Reason::Daemon.because(error))?;
    Ok((worker_program()?, config.resources.limits))
}

/// The version of the LLVM that workers load. Only a worker can tell, since this process must not load it.
pub fn llvm_version(instance: &Instance, memory: &Memory) -> Result<String, Refusal> {
    let question = ("LLVM version", Stamp::of(&worker_program()?));
    if let Some(version) = memory.recall(&question) {
        return Ok(version);
    }
    let (program, limits) = worker(instance)?;
    let version = optd_engine::probe_worker(&program, limits).map_err(|error| Reason::Daemon.because(error))?;
    memory.remember(&question, &version);
    Ok(version)
}
