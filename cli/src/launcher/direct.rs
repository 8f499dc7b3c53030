//! Runs the front end inside clang's driver, which saves starting clang a second time to ask it with `-###`.
//!
//! It is tried once a command that differs only in its files has been accepted, and only if the command line is the
//! driver's one source of options. That memory only says that trying is worth it: the driver logs the job that it
//! really runs, and the plan is made from that.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use optd_engine::Stamp;
use optd_jobs::Digest;
use serde::{Deserialize, Serialize};

use super::compiler::Compiler;
use super::driver::{self, Answer};
use super::plan::{FRONT_END_ONLY, SPLIT_FILE, is_stream};
use super::triage::Arguments;
use super::{profile, record};

const LOG: &str = "CC_PRINT_OPTIONS";
const LOG_HEADING: &[u8] = b"[Logging clang options]\n (in-process)\n";

const DEPENDENCY_FILE: &str = "-dependency-file";
/// Options that get past the driver unread, and so can name files behind its back.
const FORWARDING: [&str; 2] = ["-Wp,", "-X"];

/// What is known of an accepted command.
///
/// The bitcode needs `-o -`, and the dependency file and its target default to names that follow from `-o`. Where they
/// did, the command is given those names.
#[derive(Serialize, Deserialize)]
pub struct Precedent {
    has_default_file: bool,
    has_default_target: bool,
    targets: usize,
    /// Beside the compiler, where a new config file would be read without being named.
    config_folder: PathBuf,
    config_stamp: String,
}

fn values<'a>(job: &'a [OsString], option: &str) -> Vec<&'a OsString> {
    job.windows(2).filter(|pair| pair[0] == option).map(|pair| &pair[1]).collect()
}

/// Such a job would record the options that are added here.
fn records_command(job: &[OsString]) -> bool {
    [record::OPTION, record::SECTION_OPTION].iter().any(|option| !values(job, option).is_empty())
}

/// The name of a `.dwo` file follows from `-o`, and a profile needs other options for the front end.
fn needs_own_command(job: &[OsString]) -> bool {
    job.iter().any(|word| word == SPLIT_FILE || word.as_encoded_bytes().starts_with(profile::PATH.as_bytes()))
}

fn stamp(folder: &Path) -> String {
    Digest::of(&Stamp::of(folder)).to_string()
}

impl Precedent {
    /// `None` if commands like this one have to be asked about. `resolved` is what the driver made of `arguments`.
    pub fn of(compiler: &Compiler, arguments: &Arguments, resolved: &Arguments, answer: &Answer) -> Option<Self> {
        let (job, object) = (&answer.job, arguments.output()?);
        let program = Path::new(job.first()?);
        let has_other_sources =
            answer.read_config || arguments.has("--config") || std::env::var_os(driver::OVERRIDE).is_some();
        let is_plain = compiler.is(program)
            && !has_other_sources
            && resolved.output() == Some(object)
            && values(job, "-o") == [object]
            && !records_command(job)
            && !needs_own_command(job)
            && !FORWARDING.iter().any(|start| arguments.has(start));
        let writes_dependencies = !values(job, DEPENDENCY_FILE).is_empty();
        let config_folder = program.parent().filter(|_| is_plain)?;
        Some(Self {
            has_default_file: writes_dependencies && !resolved.has("-MF"),
            has_default_target: writes_dependencies && !resolved.has("-MT") && !resolved.has("-MQ"),
            targets: values(job, "-MT").len(),
            config_folder: config_folder.into(),
            config_stamp: stamp(config_folder),
        })
    }

    /// A command that writes bitcode to standard output, and logs its job.
    pub fn command(&self, compiler: &Compiler, given: &[OsString], arguments: &Arguments) -> Option<Command> {
        let object = arguments.output()?;
        let default_file = Path::new(object).with_extension("d");
        let must_ask = stamp(&self.config_folder) != self.config_stamp
            // Colours and line width need the driver to see a terminal.
            || std::io::stderr().is_terminal()
            // Only clang knows how it splits a response file.
            || given.iter().any(|word| word.as_encoded_bytes().starts_with(b"@"))
            // The real compiler could not use a stream a second time, and a name that is not UTF-8 may hide one.
            || arguments.files().any(|file| is_stream(file.as_ref()) || file.contains(char::REPLACEMENT_CHARACTER))
            || self.has_default_file && is_stream(&default_file);
        if must_ask {
            return None;
        }
        let mut command = compiler.command();
        command.env(LOG, "1").args(given).args(FRONT_END_ONLY.into_iter().flat_map(|flag| ["-Xclang", flag]));
        if self.has_default_file {
            // Not `-MF`, which would hide the driver's own choice from the log.
            command.args(["-Xclang", DEPENDENCY_FILE, "-Xclang"]).arg(default_file);
        }
        if self.has_default_target {
            command.args(["-MQ", object]);
        }
        command.args(["-fno-crash-diagnostics", "-o", "-"]);
        Some(command)
    }

    /// Whether the driver would have made the same of the user's own command, but for the output.
    fn holds_for(&self, job: &[OsString]) -> bool {
        let targets = values(job, "-MT");
        values(job, DEPENDENCY_FILE).first().is_some_and(|file| *file == "-.d") == self.has_default_file
            && targets.len() == self.targets
            && targets.iter().all(|target| *target != "-")
            && !records_command(job)
    }

    /// Takes the log out of the output, and returns the job as it would have been for the user's own command. `None`
    /// if the driver did anything but run the expected front end to its end.
    pub fn take_job(&self, output: &mut Output, arguments: &Arguments, version: String) -> Option<Answer> {
        let find = |text: &[u8], wanted: &[u8]| text.windows(wanted.len()).position(|window| window == wanted);
        let heading = find(&output.stderr, LOG_HEADING)?;
        let start = heading + LOG_HEADING.len();
        let end = start + line_length(&output.stderr[start..])?;
        let mut job = driver::split_job(&output.stderr[start..end])?;
        let diagnostics = output.stderr[..heading].to_vec();
        output.stderr.drain(..end);
        let has_crashed = !output.status.success() && find(&output.stderr, b"frontend command failed").is_some();
        if has_crashed || find(&output.stderr, LOG_HEADING).is_some() || !self.holds_for(&job) {
            return None;
        }
        let added = job.windows(FRONT_END_ONLY.len()).rposition(|flags| flags == FRONT_END_ONLY)?;
        job.drain(added..added + FRONT_END_ONLY.len());
        let object = job.windows(2).rposition(|pair| pair == ["-o", "-"])? + 1;
        job[object] = arguments.output()?.into();
        Some(Answer { version, diagnostics, read_config: false, job })
    }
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
