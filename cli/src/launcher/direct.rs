//! Runs the front end inside clang's driver, which saves starting clang a second time to ask it with `-###`.
//!
//! It is tried once a command with the same options has been accepted. That memory only says that trying is worth it:
//! the driver logs the job that it really runs, and the plan is made from that.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::Path;
use std::process::{Command, Output};

use serde::{Deserialize, Serialize};

use super::compiler::Compiler;
use super::driver::{self, Answer};
use super::plan::FRONT_END_ONLY;
use super::triage::Arguments;

const LOG: &str = "CC_PRINT_OPTIONS";
const LOG_HEADING: &[u8] = b"[Logging clang options]\n (in-process)\n";

/// What is known of an accepted command.
#[derive(Serialize, Deserialize)]
pub struct Precedent {
    writes_dependencies: bool,
}

fn value_of<'a>(job: &'a [OsString], option: &str) -> Option<&'a OsString> {
    job.windows(2).rfind(|pair| pair[0] == option).map(|pair| &pair[1])
}

/// Whether a job would show that its driver was given other arguments than the user's.
fn records_arguments(job: &[OsString]) -> bool {
    value_of(job, "-dwarf-debug-flags").is_some() || value_of(job, "-MT").is_some_and(|target| target == "-")
}

impl Precedent {
    /// `None` if commands like this one have to be asked about.
    pub fn of(compiler: &Compiler, arguments: &Arguments, job: &[OsString]) -> Option<Self> {
        let is_plain = compiler.is(Path::new(job.first()?))
            && value_of(job, "-o")? == arguments.output()?
            && !records_arguments(job)
            // These can name files in ways that only the driver knows.
            && !["-Wp,", "-Xclang", "-Xpreprocessor"].into_iter().any(|start| arguments.has(start));
        is_plain.then(|| Self { writes_dependencies: value_of(job, "-dependency-file").is_some() })
    }

    /// A command that writes bitcode to standard output, and logs its job.
    pub fn command(&self, compiler: &Compiler, given: &[OsString], arguments: &Arguments) -> Option<Command> {
        // Colours and line width need the driver to see a terminal.
        let is_logging = std::env::vars_os().any(|(name, _)| name.to_string_lossy().starts_with("CC_PRINT"));
        let object = arguments.output().filter(|_| !std::io::stderr().is_terminal() && !is_logging)?;
        let mut command = compiler.command();
        command.env(LOG, "1").args(given).args(FRONT_END_ONLY.into_iter().flat_map(|flag| ["-Xclang", flag]));
        // Both of these default to names that follow from `-o`.
        if self.writes_dependencies && !arguments.has("-MF") {
            command.arg("-MF").arg(Path::new(object).with_extension("d"));
        }
        if self.writes_dependencies && !arguments.has("-MT") && !arguments.has("-MQ") {
            command.args(["-MQ", object]);
        }
        command.args(["-fno-crash-diagnostics", "-o", "-"]);
        Some(command)
    }
}

/// Takes the log out of the output, and returns the job as it would have been for the user's own command. `None` if the
/// driver did anything but run one front end to its end.
pub fn take_job(output: &mut Output, arguments: &Arguments, version: String) -> Option<Answer> {
    let find = |text: &[u8], wanted: &[u8]| text.windows(wanted.len()).position(|window| window == wanted);
    let heading = find(&output.stderr, LOG_HEADING)?;
    let start = heading + LOG_HEADING.len();
    let end = start + line_length(&output.stderr[start..])?;
    let mut job = driver::split_job(&output.stderr[start..end])?;
    let diagnostics = output.stderr[..heading].to_vec();
    output.stderr.drain(..end);
    let has_crashed = !output.status.success() && find(&output.stderr, b"frontend command failed").is_some();
    if has_crashed || find(&output.stderr, LOG_HEADING).is_some() || records_arguments(&job) {
        return None;
    }
    let added = job.windows(FRONT_END_ONLY.len()).rposition(|flags| flags == FRONT_END_ONLY)?;
    job.drain(added..added + FRONT_END_ONLY.len());
    let object = job.windows(2).rposition(|pair| pair == ["-o", "-"])? + 1;
    job[object] = arguments.output()?.into();
    Some(Answer { version, diagnostics, job })
}

/// Up to and including the first line break that is outside quotes.
fn line_length(text: &[u8]) -> Option<usize> {
    let (mut quoted, mut escaped) = (false, false);
    let ends = |&byte: &u8| {
        quoted ^= byte == b'"' && !escaped;
        escaped = byte == b'\\' && !escaped;
        byte == b'\n' && !quoted
    };
    text.iter().position(ends).map(|index| index + 1)
}
