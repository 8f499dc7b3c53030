//! `optd cargo`: rustc writes unoptimized bitcode, and optd optimizes the whole program when it is linked.
//!
//! cargo runs with optd as its [wrapper for rustc](rustc), and rustc with optd as its [linker](link). What they write goes
//! to a build folder of its own, so that plain cargo never meets it.

mod command;
mod compile;
mod inputs;
mod link;
mod profile;
mod program;
mod rustc;
mod settings;
mod stand_ins;
mod static_library;
mod toolchain;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{self, ExitCode};

use optd_daemon::instance::Instance;

use self::command::{Command, Subcommand};
use self::rustc::Build;
use self::settings::{Settings, variable};
use self::stand_ins::{Briefing, Role, exec};
use self::toolchain::Toolchain;
use super::compile::{connect, llvm_version};
use super::is_disabled;
use super::journal::{Entry, Journal};
use super::memory::Memory;
use super::refusal::{Reason, Refusal};
use crate::terminal;

/// In the folder that cargo would build in.
const FOLDER: &str = "optd";

const USAGE: &str = "\
Usage: optd cargo [CARGO'S ARGUMENT]...

Runs cargo, and optimizes each program as a whole when it is linked. After an edit, only the functions that it reaches
are optimized again.

  optd cargo build --release
  cargo optd test --release

`run`, `bench` and `install` work too. Other subcommands and unoptimized profiles are plain cargo's.";

pub fn cargo(given: &[OsString]) -> ExitCode {
    if given.iter().all(|word| word == "-h" || word == "--help") {
        terminal::say!("{USAGE}");
        return ExitCode::SUCCESS;
    }
    let (command, settings) = Command::read(given);
    let plain = || exec(toolchain::cargo().args(given));
    let Some(subcommand) = command.subcommand().filter(|_| !is_disabled()) else { return plain() };
    let instance = Instance::locate().and_then(|instance| instance.prepare().map(|()| instance));
    let prepared = instance.as_ref().map_err(|error| Reason::NoCache.because(error));
    match prepared.and_then(|instance| prepare(instance, command, subcommand, &settings)) {
        Ok(Some(mut cargo)) => exec(&mut cargo),
        Ok(None) => plain(),
        Err(refusal) => {
            terminal::note(&format!("{}; this is a plain cargo build", refusal.detail));
            instance.iter().for_each(|instance| Journal::of(instance).record(&Entry::of_cargo(&refusal)));
            plain()
        }
    }
}

/// `None` unless cargo or rustc has run this process in the place of another program.
pub fn stand_in(words: &[OsString]) -> Option<ExitCode> {
    let (name, arguments) = words.split_first()?;
    Some(match Role::of(name.as_ref())? {
        Role::Wrapper => rustc::wrap(arguments),
        Role::Rustdoc => rustc::wrap_rustdoc(arguments),
        Role::Linker => link::run(arguments),
    })
}

/// `None` if the command leaves optd nothing to do.
fn prepare(
    instance: &Instance,
    mut command: Command,
    subcommand: Subcommand,
    settings: &Settings,
) -> Result<Option<process::Command>, Refusal> {
    let memory = &Memory::of(instance);
    let toolchain = Toolchain::find(&command, settings, memory)?;
    let is_fetched = subcommand == Subcommand::Install && command.value("--path").is_none();
    let root = toolchain.workspace_root.as_deref().filter(|_| !is_fetched);
    let level = profile::level(command.profile(subcommand), root, settings);
    // Outside a workspace, cargo has the error to print.
    let Some(level) = level.filter(|_| root.is_some() || is_fetched) else { return Ok(None) };

    toolchain.check(&llvm_version(instance, memory)?, &command, settings)?;
    if !instance.can_write_cache() {
        return Err(Reason::NoCache.because(format!("cannot write {}", instance.cache.display())));
    }
    connect(instance, memory)?;

    let given = command.value("--target-dir").map(PathBuf::from);
    let named = given.or_else(|| variable("CARGO_TARGET_DIR").map(PathBuf::from));
    let target = named.or_else(|| settings.path("build.target-dir")).or_else(|| Some(root?.join("target")));
    let target = target.map(|folder| optd_daemon::files::resolve(&folder));
    // Without either, `cargo install` builds in a new temporary folder.
    if let Some(folder) = settings.path("build.build-dir").or_else(|| target.clone()) {
        command.configure("build.build-dir", &folder.join(FOLDER))?;
    }
    // Many tests look for their program beside the folder that they themselves are in.
    let is_tested = matches!(subcommand, Subcommand::Test | Subcommand::Bench);
    let target = target.map(|folder| if is_tested { folder.join(FOLDER) } else { folder });
    if let Some(folder) = target.as_deref().filter(|_| is_tested) {
        command.replace("--target-dir", folder.as_ref());
    }

    let is_optd = |program: &OsString| Path::new(program).file_name().is_some_and(|name| name == "optd-cc");
    let wrapper = settings.tool("rustc-wrapper").filter(|it| !is_optd(it) && Role::of(it.as_ref()).is_none());
    let rustdoc = settings.tool("rustdoc").unwrap_or_else(|| "rustdoc".into());
    let build =
        Build { wrapper, rustc: toolchain.rustc, rustdoc, host: toolchain.host, level, target: target.map(Into::into) };
    command.configure("build.rustc-wrapper", &Role::Wrapper.place(instance, "optd-rustc".as_ref())?)?;
    command.configure("build.rustdoc", &Role::Rustdoc.place(instance, "rustdoc".as_ref())?)?;

    let mut cargo = toolchain::cargo();
    // These would win over `--config`.
    cargo.args(command.words()).env_remove("RUSTC_WRAPPER").env_remove("RUSTDOC");
    build.hand_to(cargo.env_remove(rustc::IN_BUILD_SCRIPT));
    Ok(Some(cargo))
}
