//! Asks clang's driver, with `-###`, what it would run.
//!
//! By then response files, config files, environment variables, defaults and `-march=native` are all resolved.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
use std::process::Stdio;

use rustix::fs::{Mode, OFlags};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, OptionalActions};

use super::compiler::Compiler;
use super::record;
use super::refusal::{Reason, Refusal};

/// A list of edits that the driver makes to its arguments.
pub const OVERRIDE: &str = "CCC_OVERRIDE_OPTIONS";
/// The variables that decide where the driver takes options from.
pub const OPTION_VARIABLES: [&str; 2] = [OVERRIDE, "CLANG_NO_DEFAULT_CONFIG"];
/// These make the driver itself write a report, as it runs the job.
const REPORT_VARIABLES: [&str; 3] = ["CC_PRINT_OPTIONS", "CC_PRINT_PROC_STAT", "FORCE_CLANG_DIAGNOSTICS_CRASH"];

const CONFIG_FILE: &str = "Configuration file: ";
/// The lines that `-###` adds besides the version and the jobs.
const BANNER: [&str; 8] = [
    "Target: ",
    "Thread model: ",
    "InstalledDir: ",
    "Build config: ",
    CONFIG_FILE,
    "System configuration file directory: ",
    "User configuration file directory: ",
    " (in-process)",
];

pub struct Answer {
    /// Such as `22.1.8`.
    pub version: String,
    /// The driver's own warnings, as it would have printed them.
    pub diagnostics: Vec<u8>,
    pub read_config: bool,
    /// The one program that it would run, and the arguments.
    pub job: Vec<OsString>,
}

pub fn check_environment() -> Result<(), Refusal> {
    let set = REPORT_VARIABLES.into_iter().find(|name| std::env::var_os(name).is_some());
    set.map_or(Ok(()), |name| Err(Reason::SideFile.because(name)))
}

/// The job shows the question, until [`record::take`] has taken that out.
pub fn ask(compiler: &Compiler, arguments: &[OsString]) -> Result<Answer, Refusal> {
    let (succeeded, text) =
        run(compiler, arguments).map_err(|error| Reason::Driver.because(format!("cannot run {compiler}: {error}")))?;
    let is_job = |line: &&[u8]| line.starts_with(b" \"");
    let lines = || text.split_inclusive(|&byte| byte == b'\n');

    let (mut version, mut diagnostics) = (None, Vec::new());
    for line in lines().take_while(|line| !is_job(line)) {
        if version.is_none()
            && let Some((_, rest)) = String::from_utf8_lossy(line).split_once("clang version ")
        {
            version = rest.split([' ', '\n', '-', '+']).next().map(str::to_owned);
        } else if !BANNER.iter().any(|start| line.starts_with(start.as_bytes())) {
            diagnostics.extend_from_slice(line);
        }
    }
    if !succeeded {
        let complaint = anstream::adapter::strip_bytes(&diagnostics).into_vec();
        return Err(Reason::Driver.because(String::from_utf8_lossy(&complaint).lines().next().unwrap_or_default()));
    }
    let version = version.ok_or_else(|| Reason::NotClang.because(compiler))?;
    match lines().filter(is_job).count() {
        0 => return Err(Reason::Driver.because("there is nothing to compile")),
        1 => {}
        jobs => return Err(Reason::SeveralJobs.because(format!("the command takes {jobs} steps"))),
    }
    // The job goes on to the end, since an argument can hold a line break.
    let job = lines().skip_while(|line| !is_job(line)).collect::<Vec<_>>().concat();
    let job = split_job(&job).ok_or_else(|| Reason::Driver.because("its answer to -### is garbled"))?;
    let read_config = lines().any(|line| line.starts_with(CONFIG_FILE.as_bytes()));
    Ok(Answer { version, diagnostics, read_config, job })
}

pub fn split_job(line: &[u8]) -> Option<Vec<OsString>> {
    Some(shlex::bytes::split(line)?.into_iter().map(OsString::from_vec).collect())
}

/// Whether the driver succeeded, and its standard error.
fn run(compiler: &Compiler, arguments: &[OsString]) -> io::Result<(bool, Vec<u8>)> {
    let (reader, writer) = if io::stderr().is_terminal() {
        terminal_like_ours()?
    } else {
        io::pipe().map(|(reader, writer)| (reader.into(), writer.into()))?
    };
    // LLVM takes the width of standard error from standard output.
    let stdout = if io::stdout().is_terminal() { writer.try_clone()?.into() } else { Stdio::null() };
    let mut driver = compiler
        .command()
        .args(record::QUESTION)
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(stdout)
        .stderr(writer)
        .spawn()?;
    let mut text = Vec::new();
    let read = File::from(reader).read_to_end(&mut text);
    let succeeded = driver.wait()?.success();
    match read {
        // A terminal ends with EIO where a pipe ends with nothing.
        Err(error) if error.raw_os_error() != Some(rustix::io::Errno::IO.raw_os_error()) => Err(error),
        _ => Ok((succeeded, text)),
    }
}

/// The driver chooses colours and line width by looking at its standard error, so it has to see a terminal too.
fn terminal_like_ours() -> io::Result<(OwnedFd, OwnedFd)> {
    let reader = pty::openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
    pty::unlockpt(&reader)?;
    let name = pty::ptsname(&reader, Vec::new())?;
    let writer = rustix::fs::open(name, OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?;
    let mut settings = termios::tcgetattr(&writer)?;
    settings.make_raw();
    termios::tcsetattr(&writer, OptionalActions::Now, &settings)?;
    termios::tcsetwinsize(&writer, termios::tcgetwinsize(io::stderr())?)?;
    Ok((reader, writer))
}
