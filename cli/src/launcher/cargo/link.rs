//! Stands between rustc and the linker. It puts one object in the place of all the bitcode on the command line.
//!
//! As in rustc's own LTO, every crate is part of the program whether or not anything refers to it. So the linker need not
//! be asked what it would load. rustc names all that C can see in an object of its own, `symbols.o`.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use optd_daemon::instance::Instance;

use super::inputs::{Embedded, Inputs};
use super::program::{Product, Program, cannot_write};
use super::stand_ins::{Briefing, exec, unbriefed};
use crate::launcher::refusal::{Reason, Refusal};
use crate::response_files;

/// Options that name a file of symbols. rustc writes one for each library.
const SYMBOL_LISTS: [&str; 2] = ["--version-script=", "--dynamic-list="];
/// How the options start that fold, order or place functions by their sections.
const ON_SECTIONS: [&str; 8] =
    ["icf", "symbol-ordering-file", "section-ordering-file", "call-graph-", "bp-", "shuffle-sections", "script", "T"];

struct Link<'l> {
    linker: &'l OsStr,
    arguments: Vec<OsString>,
    output: PathBuf,
    files: Vec<PathBuf>,
}

pub fn run(given: &[OsString]) -> ExitCode {
    let Some(mut program) = Program::received() else { return unbriefed() };
    let words = response_files::expand(given.into(), &|_| false).ok();
    // What is dead has gone before the linker sees it, and a section for each function would double the linker's time.
    let has_sections = words.iter().flatten().any(|word| works_on_sections(word));
    (program.options.function_sections, program.options.data_sections) = (has_sections, has_sections);
    let link = words.and_then(|words| Link::read(&program, words));
    let made = link.zip(Instance::locate().ok());
    let made = made.and_then(|(link, instance)| program.make(&instance, &link, Embedded::OutsideSysroot));
    made.unwrap_or_else(|| exec(Command::new(&program.linker).args(given)))
}

fn works_on_sections(argument: &OsStr) -> bool {
    let options = bare(argument).split(|&byte| byte == b',');
    let mut names = options.filter_map(|it| it.strip_prefix(b"--").or_else(|| it.strip_prefix(b"-")));
    names.any(|name| ON_SECTIONS.iter().any(|option| name.starts_with(option.as_bytes())))
}

/// Without the `-Wl,` that it has if the linker is a C compiler.
fn bare(argument: &OsStr) -> &[u8] {
    argument.as_bytes().strip_prefix(b"-Wl,").unwrap_or(argument.as_bytes())
}

impl<'l> Link<'l> {
    fn read(program: &'l Program, mut arguments: Vec<OsString>) -> Option<Self> {
        // rustc adds these for the LTO that it expects of the linker.
        let is_for_lto = |word: &[u8]| word.starts_with(b"-plugin-opt=O") || word.starts_with(b"-plugin-opt=mcpu=");
        arguments.retain(|argument| !is_for_lto(bare(argument)));
        let output = PathBuf::from(arguments.get(arguments.iter().rposition(|word| word == "-o")? + 1)?);
        let is_input = |path: &PathBuf| path.extension().is_some_and(|it| it == "o" || it == "rlib") && path.is_file();
        let mut files: Vec<PathBuf> = Vec::new();
        for path in arguments.iter().map(PathBuf::from).filter(is_input) {
            if path != output && !files.contains(&path) {
                files.push(path);
            }
        }
        Some(Self { linker: &program.linker, arguments, output, files })
    }
}

impl Product for Link<'_> {
    fn path(&self) -> &Path {
        &self.output
    }

    fn files(&self) -> &[PathBuf] {
        &self.files
    }

    /// Errs towards too many.
    fn exports(&self) -> Vec<String> {
        let list = |word: &OsString| {
            let path = SYMBOL_LISTS.iter().find_map(|option| bare(word).strip_prefix(option.as_bytes()))?;
            fs::read_to_string(OsStr::from_bytes(path)).ok()
        };
        let lists: Vec<String> = self.arguments.iter().filter_map(list).collect();
        let names =
            lists.iter().flat_map(|list| list.split(|letter: char| letter.is_whitespace() || ";\"".contains(letter)));
        names.chain(["main"]).filter(|name| !name.is_empty()).map(String::from).collect()
    }

    fn make(&self, inputs: &Inputs, object: &Path) -> Result<(), Refusal> {
        let (mut arguments, mut pending) = (Vec::new(), Some(object));
        for argument in &self.arguments {
            let mut with_modules = inputs.0.iter().zip(0..).filter(|(input, _)| !input.contents.modules.is_empty());
            let Some((input, number)) = with_modules.find(|(input, _)| input.path.as_os_str() == argument) else {
                arguments.push(argument.clone());
                continue;
            };
            arguments.extend(pending.take().map(OsString::from));
            if !input.contents.natives.is_empty() {
                // It keeps its name, for the linker's messages.
                let folder = object.with_file_name(number.to_string());
                let copy = folder.join(input.path.file_name().unwrap_or_default());
                let archive = fs::create_dir_all(folder).and_then(|()| input.native_archive(None));
                archive.and_then(|archive| fs::write(&copy, archive)).map_err(cannot_write)?;
                arguments.push(copy.into());
            }
        }
        let arguments = response_files::fit(arguments, &object.with_extension("arguments")).map_err(cannot_write)?;
        let cannot_run = |error| Reason::Linker.because(format!("cannot run {}: {error}", self.linker.display()));
        let linked = Command::new(self.linker).args(arguments).output().map_err(cannot_run)?;
        if !linked.status.success() {
            return Err(Reason::LinkFailed.because(String::from_utf8_lossy(&[linked.stderr, linked.stdout].concat())));
        }
        _ = io::stdout().write_all(&linked.stdout);
        _ = io::stderr().write_all(&linked.stderr);
        Ok(())
    }
}
