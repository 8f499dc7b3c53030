//! Finds the linker's command in the driver's answer, and runs the compiles that come before it.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;
use std::process;

use super::command::Command;
use super::linker::Flavour;
use super::search::search;
use super::workspace::Workspace;
use crate::launcher::capture::capture;
use crate::launcher::compiler::Compiler;
use crate::launcher::driver;
use crate::launcher::memory::Memory;
use crate::launcher::plan::is_stream;
use crate::launcher::refusal::{self, Reason, Refusal};
use crate::response_files;

pub struct Job {
    pub linker: OsString,
    pub command: Command,
    /// What the driver and the compiles had to say.
    pub diagnostics: Vec<u8>,
}

pub fn no_bitcode() -> Refusal {
    Reason::Link.because("there is no -c")
}

pub fn expand(words: &[OsString]) -> Result<Vec<OsString>, Refusal> {
    if let Some(file) =
        words.iter().filter_map(|word| word.to_str()?.strip_prefix('@')).find(|it| is_stream(it.as_ref()))
    {
        return Err(Reason::Stream.because(format!("@{file}")));
    }
    response_files::expand(words.into(), &|_| false).map_err(|error| Reason::Driver.because(error))
}

/// Whether the driver's arguments make it worth asking, which takes longer than most other links can spare.
pub fn may_have_bitcode(words: &[OsString], memory: &Memory) -> bool {
    let for_linker = |word: &OsString| match word.as_bytes().strip_prefix(b"-Wl,") {
        Some(list) => list.split(|&byte| byte == b',').map(|word| OsString::from_vec(word.into())).collect(),
        None => vec![word.clone()],
    };
    let linked = || expand(&words.iter().flat_map(for_linker).collect::<Vec<_>>());
    words.iter().any(|word| word.as_bytes().starts_with(b"-flto"))
        || linked().is_ok_and(|words| !search(&Command::read(&words), memory).is_empty())
}

/// Fails for an option of the driver's that shows in the bitcode, and not in the linker's command.
pub fn check_options(words: &[OsString]) -> Result<(), Refusal> {
    let refusal = |word: &str| Some(refusal::family(word)?.because(word));
    words.iter().filter_map(|word| word.to_str()).find_map(refusal).map_or(Ok(()), Err)
}

impl Job {
    /// Sources are compiled as clang would, into the workspace.
    pub fn prepare(compiler: &Compiler, given: &[OsString], workspace: &Workspace) -> Result<Self, Refusal> {
        let driver::Jobs { mut jobs, mut diagnostics, .. } = driver::jobs(compiler, &["-###"], given)?;
        let mut link = jobs.pop().filter(|job| !is_compile(job)).ok_or_else(no_bitcode)?;
        for (index, mut job) in jobs.into_iter().enumerate() {
            let output = job.iter().rposition(|word| word == "-o").map(|option| option + 1);
            let is_linked = |&output: &usize| job.get(output).is_some_and(|object| link.contains(object));
            let is_repeatable = job.last().is_some_and(|source| !is_stream(source.as_ref()));
            let Some(output) = output.filter(is_linked).filter(|_| is_compile(&job) && is_repeatable) else {
                return Err(Reason::SeveralJobs.because("the command does more than compile files and link them"));
            };
            let object = OsString::from(workspace.path().join(format!("source-{index}.o")));
            link.iter_mut().filter(|word| **word == job[output]).for_each(|word| word.clone_from(&object));
            job[output] = object;
            match capture(process::Command::new(&job[0]).args(&job[1..])) {
                Ok(compiled) if compiled.status.success() => diagnostics.extend(compiled.stderr),
                _ => return Err(Reason::LinkFailed.because("a source does not compile")),
            }
        }
        let (linker, words) = link.split_first().ok_or_else(no_bitcode)?;
        Ok(Self { linker: linker.clone(), command: Command::read(&expand(words)?), diagnostics })
    }

    pub fn flavour(&self) -> Result<Flavour, Refusal> {
        let program = Path::new(&self.linker).canonicalize().unwrap_or_else(|_| self.linker.clone().into());
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        match self.command.has_plugin {
            _ if name.split(['.', '-']).any(|part| part == "lld") => Ok(Flavour::Lld),
            true => Ok(Flavour::Plugin),
            false => Err(Reason::Linker.because(format!("{name} gets LLVM's plugin only if the link has -flto too"))),
        }
    }
}

fn is_compile(job: &[OsString]) -> bool {
    job.get(1).is_some_and(|mode| mode == "-cc1" || mode == "-cc1as")
}
