//! `optd-cc`: stands in front of clang, runs its front end or its linker, and has the daemon do the rest. [`cargo`] does
//! the same for rustc.
//!
//! Nothing is printed and no object is written until a compile is known to have worked. Any step can therefore give
//! up with a [`Refusal`], and the real compiler then gets the command as it came.

mod allowed;
mod capture;
pub mod cargo;
pub mod ccache;
mod compile;
pub mod compiler;
mod direct;
mod driver;
mod hint;
pub mod journal;
mod link;
mod memory;
mod on_demand;
mod plan;
mod profile;
mod record;
pub mod refusal;
pub mod release;
mod sanitizers;
mod triage;

use std::ffi::OsString;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use optd_daemon::instance::Instance;

use self::compile::Finished;
use self::compiler::Compiler;
use self::direct::Precedent;
use self::driver::Answer;
use self::journal::{Entry, Journal};
use self::memory::Memory;
use self::plan::Plan;
use self::refusal::{Reason, Refusal};
use self::release::Release;
use self::triage::Arguments;
use crate::terminal::say;

const USAGE: &str = "\
Usage: optd-cc COMPILER [ARGUMENT]...

Compiles and links as COMPILER does, but optimizes only the functions that changed.

  make CC=\"optd-cc clang-22\"
  cmake -DCMAKE_C_COMPILER_LAUNCHER=optd-cc -DCMAKE_CXX_COMPILER_LAUNCHER=optd-cc
  CCACHE_PREFIX=optd-cc CCACHE_NAMESPACE=optd make CC=\"ccache clang-22\"

`optd status` counts what became of the compiles, and `optd doctor` says why. OPTD_DISABLE=1 turns optd off.";

const WRONG_USAGE: u8 = 2;

/// Runs `command`, which is a compiler and its arguments.
pub fn launch(command: &[OsString]) -> ExitCode {
    match command.first().map(|first| first.to_string_lossy()).as_deref() {
        Some("-h" | "--help") => say!("{USAGE}"),
        Some("-V" | "--version") => say!("optd-cc {}", env!("CARGO_PKG_VERSION")),
        Some(name) if !name.starts_with('-') => return run(&Compiler::find(&command[0]), &command[1..]),
        _ => {
            _ = writeln!(std::io::stderr(), "optd-cc: the first argument must be the compiler\n\n{USAGE}");
            return ExitCode::from(WRONG_USAGE);
        }
    }
    ExitCode::SUCCESS
}

/// `words` are those of the program `optd-cc`, which a symbolic link may have given a compiler's name.
pub fn launch_as(words: &[OsString]) -> ExitCode {
    let Some((name, rest)) = words.split_first() else { return launch(&[]) };
    let name = Path::new(name).file_name().filter(|name| !name.to_string_lossy().contains("optd"));
    match name.map(|name| (name, Compiler::behind(name))) {
        None => launch(rest),
        Some((_, Some(compiler))) => run(&compiler, rest),
        Some((name, None)) => {
            let name = crate::terminal::harmless(name.display());
            _ = writeln!(
                std::io::stderr(),
                "optd-cc: there is no other {name} on PATH; add the real compiler's folder"
            );
            ExitCode::from(compiler::NOT_FOUND)
        }
    }
}

pub fn is_disabled() -> bool {
    std::env::var_os("OPTD_DISABLE").is_some_and(|value| !value.is_empty() && value != "0")
}

fn run(compiler: &Compiler, given: &[OsString]) -> ExitCode {
    let begun = Instant::now();
    if compiler.is_launcher() {
        return compiler.take_over_with(given, |ccache| {
            if compiler.is_ccache() && !is_disabled() {
                ccache::put_in_front(ccache);
            }
        });
    }
    let Some(instance) = Instance::locate().ok().filter(|instance| instance.prepare().is_ok()) else {
        return compiler.take_over(given);
    };
    let arguments = Arguments::expand(given);
    let result = attempt(&instance, compiler, given, &arguments);
    Journal::of(&instance).record(&Entry::new(given, &arguments, &result, begun.elapsed()));
    match result {
        Ok(Finished { diagnostics, succeeded, .. }) => {
            _ = std::io::stderr().write_all(&diagnostics);
            if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE }
        }
        Err(refusal) => {
            hint::give(&instance, &refusal, arguments.subject());
            compiler.take_over(given)
        }
    }
}

/// The checks go from the cheapest to the dearest.
fn attempt(
    instance: &Instance,
    compiler: &Compiler,
    given: &[OsString],
    arguments: &Arguments,
) -> Result<Finished, Refusal> {
    if is_disabled() {
        return Err(Reason::Disabled.because("OPTD_DISABLE is set"));
    }
    if compiler.is_rustc() {
        return Err(Reason::Rustc.because(compiler));
    }
    match arguments.triage() {
        Err(Refusal { reason: Reason::Link, .. }) => return link::attempt(instance, compiler, given),
        other => other?,
    }
    driver::check_environment()?;
    if compiler.is_gcc() {
        return Err(Reason::NotClang.because(compiler));
    }
    if !instance.can_write_cache() {
        return Err(Reason::NoCache.because(instance.cache.display()));
    }

    // A plan is never remembered. A stale refusal costs a hit, where a stale plan would give wrong code.
    let memory = &Memory::of(instance);
    let variables = driver::OPTION_VARIABLES.map(std::env::var_os);
    let question = compiler.identity().map(|identity| (identity, variables, arguments.without_file_names()));
    let known: Option<Result<(Precedent, String), Refusal>> = question.as_ref().and_then(|it| memory.recall(it));
    let remember = |answer: Result<(Precedent, &str), &Refusal>| {
        question.as_ref().inspect(|question| memory.remember(question, &answer));
    };
    let note_refusal = |refusal: &Refusal| {
        if refusal.reason.follows_from_options() {
            remember(Err(refusal));
        }
    };
    let plan_for = |answer: Answer| {
        let ours = compile::llvm_version(instance, memory)?;
        let release = Release::of(compiler, &answer.version, &ours);
        release.and_then(|release| Plan::new(answer, release)).inspect_err(note_refusal)
    };

    if let Some((precedent, version)) = known.transpose()?
        && let Some(mut command) = precedent.command(compiler, given, arguments)
    {
        let mut output = compile::run_front_end(instance, memory, &mut command)?;
        if let Some(answer) = precedent.take_job(&mut output, arguments, version) {
            return compile::finish(instance, memory, plan_for(answer)?, output);
        }
    }
    let mut answer = driver::ask(compiler, given).inspect_err(note_refusal)?;
    let resolved = record::take(&mut answer.job);
    let precedent = resolved.as_ref().and_then(|resolved| Precedent::of(compiler, arguments, resolved, &answer));
    let version = answer.version.clone();
    let mut plan = plan_for(answer)?;
    let resolved = resolved.ok_or_else(|| Reason::Option.because("-gno-record-command-line"));
    resolved.and_then(|resolved| resolved.triage()).inspect_err(note_refusal)?;
    if let Some(precedent) = precedent {
        remember(Ok((precedent, &version)));
    }
    let output = compile::run_front_end(instance, memory, &mut plan.front_end)?;
    compile::finish(instance, memory, plan, output)
}
