//! Asks clang's driver, with `-###`, what it would run.
//!
//! By then response files, config files, environment variables, defaults and `-march=native` are all resolved.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use super::capture::capture;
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

/// The same for a command of any number of steps.
pub struct Jobs {
    version: String,
    pub diagnostics: Vec<u8>,
    read_config: bool,
    pub jobs: Vec<Vec<OsString>>,
}

pub fn check_environment() -> Result<(), Refusal> {
    let set = REPORT_VARIABLES.into_iter().find(|name| std::env::var_os(name).is_some());
    set.map_or(Ok(()), |name| Err(Reason::SideFile.because(name)))
}

/// The job shows the question, until [`record::take`] has taken that out.
pub fn ask(compiler: &Compiler, arguments: &[OsString]) -> Result<Answer, Refusal> {
    let Jobs { version, diagnostics, read_config, jobs } = jobs(compiler, &record::QUESTION, arguments)?;
    match <[_; 1]>::try_from(jobs) {
        Ok([job]) => Ok(Answer { version, diagnostics, read_config, job }),
        Err(jobs) if jobs.is_empty() => Err(Reason::Driver.because("there is nothing to compile")),
        Err(jobs) => Err(Reason::SeveralJobs.because(format!("the command takes {} steps", jobs.len()))),
    }
}

pub fn jobs(compiler: &Compiler, question: &[&str], arguments: &[OsString]) -> Result<Jobs, Refusal> {
    let answer = capture(compiler.command().args(question).args(arguments))
        .map_err(|error| Reason::Driver.because(format!("cannot run {compiler}: {error}")))?;
    let (succeeded, text) = (answer.status.success(), answer.stderr);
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
    // A job goes on until the next, since an argument can hold a line break.
    let of_jobs: Vec<&[u8]> = lines().skip_while(|line| !is_job(line)).collect();
    let jobs = of_jobs.chunk_by(|_, next| !is_job(next)).map(|job| split_job(&job.concat())).collect::<Option<_>>();
    let jobs = jobs.ok_or_else(|| Reason::Driver.because("its answer to -### is garbled"))?;
    let read_config = lines().any(|line| line.starts_with(CONFIG_FILE.as_bytes()));
    Ok(Jobs { version, diagnostics, read_config, jobs })
}

pub fn split_job(line: &[u8]) -> Option<Vec<OsString>> {
    Some(shlex::bytes::split(line)?.into_iter().map(OsString::from_vec).collect())
}
