//! A link that has bitcode among its inputs. optd takes the place of LLVM's LTO, and the user's linker does the rest.
//!
//! The linker is shown a stub for each module: its symbol table, and no code. From those it loads the same archive
//! members and resolves the same symbols as it would from the modules, and it notes its resolutions in a file. The daemon
//! builds an object for each module. Then the linker runs on the stubs again, and finds these objects in its ThinLTO cache.
//! So optd imitates none of the linker's rules.

mod archive;
mod bitcode;
mod command;
mod job;
mod linker;
mod names;
mod program;
mod resolutions;
mod search;
mod stubs;
mod workspace;
mod wraps;

use std::collections::HashMap;
use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::Output;

use optd_daemon::instance::Instance;
use optd_daemon::text::PathText;
use optd_engine::{Built, Stamp};

use self::command::{Argument, Command};
use self::job::Job;
use self::linker::{Flavour, Keys, Linker};
use self::names::Names;
use self::resolutions::Loaded;
use self::stubs::{Original, Stubs};
use self::workspace::{Workspace, scratch_failed};
use super::capture::capture;
use super::compile::{self, Finished};
use super::compiler::Compiler;
use super::driver;
use super::memory::Memory;
use super::refusal::{Reason, Refusal};
use super::release::Release;

pub fn attempt(instance: &Instance, compiler: &Compiler, given: &[OsString]) -> Result<Finished, Refusal> {
    let memory = &Memory::of(instance);
    let words = job::expand(given).map_err(|_| job::no_bitcode())?;
    if compiler.is_gcc() || !job::may_have_bitcode(&words, memory) {
        return Err(job::no_bitcode());
    }
    job::check_options(&words)?;
    driver::check_environment()?;
    if !instance.can_write_cache() {
        return Err(Reason::NoCache.because(instance.cache.display()));
    }

    let workspace = &Workspace::new(instance).map_err(scratch_failed)?;
    let job = Job::prepare(compiler, given, workspace)?;
    let found = search::search(&job.command, memory);
    if found.is_empty() {
        return Err(job::no_bitcode());
    }
    job.command.objection.clone().map_or(Ok(()), Err)?;
    let originals = found.iter().map(|found| Ok((&*found.path, Original::read(&found.path)?)));
    let originals: HashMap<&Path, Original> = originals.collect::<Result<_, Refusal>>()?;
    let stubs = &Stubs::write(&job.command, &found, &originals, workspace)?;
    let release = check_producers(stubs, &compile::llvm_version(instance, memory)?)?;
    compile::connect(instance, memory)?;

    let linker = &Linker { program: &job.linker, flavour: job.flavour()?, arguments: &stubs.arguments, workspace };
    let link = Link { instance, memory, command: &job.command, stubs, linker, release };
    let stale = || Reason::Linker.because("it does not take objects from its ThinLTO cache");
    let (built, linked) = match link.run(link.recall_keys())? {
        Some(done) => done,
        None => link.run(Keys::new())?.ok_or_else(stale)?,
    };
    let mut diagnostics = job.diagnostics;
    diagnostics.extend(linked.stderr);
    if !linked.status.success() {
        return Ok(confirm_failure(compiler, given, linked.stdout, diagnostics));
    }
    _ = std::io::stdout().write_all(&linked.stdout);
    Ok(Finished::built(instance, memory, &job.command.output, built, diagnostics))
}

/// A linker with another LLVM looks past a stub's symbol table, and would take it for empty.
fn check_producers(stubs: &Stubs<'_>, ours: &str) -> Result<Release, Refusal> {
    let Some(first) = stubs.modules.first() else { return Ok(Release::Ours) };
    let [name, producer] = [Path::new(&first.name).shown(), String::from_utf8_lossy(first.bitcode.producer).into()];
    if let Some(other) = stubs.modules.iter().find(|module| module.bitcode.producer != first.bitcode.producer) {
        let (other, theirs) = (Path::new(&other.name).shown(), String::from_utf8_lossy(other.bitcode.producer));
        return Err(Reason::LlvmVersion.because(format!("{name} is from LLVM {producer}, and {other} from {theirs}")));
    }
    let version = producer.split(|letter: char| !letter.is_ascii_digit() && letter != '.').next();
    Release::of(format!("the LLVM of {name}"), version.unwrap_or_default(), ours)
}

/// The cause may be optd's, such as a call that LTO would have optimized away, so the real link has the last word. Its
/// messages are shown only if it works, since LTO's own would name no object of the user's.
fn confirm_failure(compiler: &Compiler, given: &[OsString], stdout: Vec<u8>, mut diagnostics: Vec<u8>) -> Finished {
    let complaint = String::from_utf8_lossy(&anstream::adapter::strip_bytes(&diagnostics).into_vec()).into_owned();
    let real = capture(compiler.command().args(given)).ok();
    let succeeded = real.as_ref().is_some_and(|real| real.status.success());
    _ = std::io::stdout().write_all(real.as_ref().filter(|_| succeeded).map_or(&stdout, |real| &real.stdout));
    match real {
        Some(real) if succeeded => diagnostics = real.stderr,
        // The driver's own line.
        Some(real) => {
            diagnostics.extend(real.stderr.split_inclusive(|&byte| byte == b'\n').next_back().unwrap_or_default())
        }
        None => {}
    }
    Finished { diagnostics, built: None, succeeded, refusal: Some(Reason::LinkFailed.because(complaint)) }
}

#[derive(Clone, Copy)]
struct Link<'l> {
    instance: &'l Instance,
    memory: &'l Memory,
    command: &'l Command,
    stubs: &'l Stubs<'l>,
    linker: &'l Linker<'l>,
    release: Release,
}

impl Link<'_> {
    /// `None` if `keys` have turned out to be stale.
    fn run(self, mut keys: Keys) -> Result<Option<(Built, Output)>, Refusal> {
        let Self { instance, command, stubs, linker, .. } = self;
        let mut loaded = self.resolve(&mut keys)?;
        let wrapped = if linker.flavour == Flavour::Plugin { &*command.wrapped } else { &[] };
        let unwrapped = wraps::settle(wrapped, stubs, &mut loaded);
        // LTO hands over the code of thin modules last, which decides the order of constructors.
        let mut ordered: Vec<&Loaded> = loaded.iter().collect();
        ordered.sort_by_key(|module| stubs.modules[module.number].bitcode.is_thin);
        let built = program::build(instance, command, self.release, stubs, &ordered)?;

        let objects = program::objects(&built).map(|object| wraps::bypass(object, &unwrapped));
        let objects: Vec<_> =
            objects.collect::<Option<_>>().ok_or_else(|| Reason::Daemon.because("it made no ELF object"))?;
        let objects: Vec<_> =
            loaded.iter().zip(&objects).map(|(module, object)| (&*keys[&module.number], &**object)).collect();
        let Some(mut linked) = linker.link(&command.output, &objects)? else { return Ok(None) };
        let delivered = loaded.iter().zip(ordered.iter().map(|module| module.number));
        let names = Names::new(stubs, linker, &command.output, delivered);
        (linked.stdout, linked.stderr) = (names.restore(&linked.stdout), names.restore(&linked.stderr));
        names.restore_in_reports(command).map_err(|error| Reason::Output.because(error))?;
        Ok(Some((built, linked)))
    }

    /// Also makes sure that `keys` has one for each loaded module.
    fn resolve(self, keys: &mut Keys) -> Result<Vec<Loaded>, Refusal> {
        let read = |text: &[u8]| match resolutions::read(text, self.stubs, &self.linker.workspace.inputs())? {
            none if none.is_empty() => Err(job::no_bitcode()),
            loaded => Ok(loaded),
        };
        let has_all = |keys: &Keys, loaded: &[Loaded]| loaded.iter().all(|module| keys.contains_key(&module.number));
        if !keys.is_empty() {
            let loaded = read(&self.linker.resolve()?)?;
            if has_all(keys, &loaded) {
                return Ok(loaded);
            }
        }
        let (text, found) = self.linker.resolve_and_find_keys()?;
        let loaded = read(&text)?;
        if !has_all(&found, &loaded) {
            return Err(Reason::LinkFailed.because("the linker stopped before LTO"));
        }
        keys.extend(found);
        self.memory.remember(&self.question(), keys);
        Ok(loaded)
    }

    fn recall_keys(self) -> Keys {
        self.memory.recall_however_old(&self.question()).unwrap_or_default()
    }

    /// What the keys are likely to follow from. Every link checks them.
    fn question(&self) -> impl std::hash::Hash {
        let options = self.command.arguments.iter().filter_map(|argument| match argument {
            Argument::Other(word) => Some(word),
            Argument::Path(_) | Argument::Folder(_) => None,
        });
        ("keys of stubs", Stamp::of(self.linker.program.as_ref()), options.collect::<Vec<_>>())
    }
}
