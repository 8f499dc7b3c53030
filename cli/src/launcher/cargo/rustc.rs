//! Stands between cargo and rustc. It has an optimized crate written as unoptimized bitcode, and linked by optd.

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode};

use optd_daemon::instance::Instance;
use optd_jobs::Level;
use serde::{Deserialize, Serialize};

use super::compile::Compile;
use super::program::Program;
use super::settings::variable;
use super::stand_ins::{Briefing, Role, cannot_run, exec, unbriefed};
use super::static_library;
use super::toolchain::is_supported;
use crate::launcher::journal::{Entry, Journal};

/// cargo sets this variable only for build scripts.
pub const IN_BUILD_SCRIPT: &str = "CARGO_CFG_TARGET_ARCH";

/// What holds for all of cargo's commands.
#[derive(Serialize, Deserialize)]
pub struct Build {
    /// The user's own, such as sccache.
    pub wrapper: Option<OsString>,
    pub rustc: OsString,
    pub rustdoc: OsString,
    pub host: String,
    /// The profile's. A crate can have another.
    pub level: Level,
    /// Where cargo puts the finished programs.
    pub target: Option<OsString>,
}

impl Briefing for Build {
    const VARIABLE: &str = "OPTD_CARGO_BUILD";
}

impl Build {
    fn takes(&self, compile: &Compile) -> bool {
        is_supported(compile.target().unwrap_or(&self.host))
    }

    fn program(&self, compile: &Compile) -> Program {
        Program {
            linker: compile.linker().into(),
            rustc: self.rustc.clone(),
            options: compile.options(self.level),
            has_standard_library: compile.is_fat_lto(),
            final_path: self.target.as_ref().and_then(|target| Some(compile.final_path(target.as_ref())?.into())),
        }
    }
}

/// `command` is rustc and its arguments.
pub fn wrap(command: &[OsString]) -> ExitCode {
    let Some((first, rest)) = command.split_first() else { return unbriefed() };
    // A build script is told of the wrapper, and may run it in an environment of its own.
    let Some(build) = Build::received() else { return exec(Command::new(first).args(rest)) };
    let mut rustc = Command::new(build.wrapper.as_ref().unwrap_or(first));
    rustc.args(if build.wrapper.is_some() { command } else { rest });
    let compile = Compile::read(rest);
    // A build script's own compiles are linked by nobody, or without optd.
    let is_for_cargo = compile.writes_files() && variable(IN_BUILD_SCRIPT).is_none();
    let Some(instance) = Instance::locate().ok().filter(|_| is_for_cargo && build.takes(&compile)) else {
        return exec(&mut rustc);
    };

    if compile.level().is_some() && !compile.is_compiler_builtins() {
        match compile.objection() {
            None => _ = rustc.args(compile.for_bitcode()),
            Some(refusal) => Journal::of(&instance).record(&Entry::of_cargo(&refusal)),
        }
    }
    let program = build.program(&compile);
    // Even a crate that is compiled as ever can have bitcode among its dependencies.
    if compile.is_linked() {
        link_through_optd(&instance, &program, &mut rustc);
    }
    let Some(library) = compile.static_library() else { return exec(&mut rustc) };
    match rustc.status() {
        Ok(status) if status.success() => static_library::finish(&instance, program, &library),
        Ok(status) => ExitCode::from(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8),
        Err(error) => cannot_run(&rustc, &error),
    }
}

/// Doctests are compiled as ever, but the libraries that they link are bitcode.
pub fn wrap_rustdoc(arguments: &[OsString]) -> ExitCode {
    let Some(build) = Build::received() else { return unbriefed() };
    let (compile, mut rustdoc) = (Compile::read(arguments), Command::new(&build.rustdoc));
    rustdoc.args(arguments);
    if let Some(instance) = Instance::locate().ok().filter(|_| build.takes(&compile)) {
        link_through_optd(&instance, &build.program(&compile), rustdoc.arg("-Clto=off"));
    }
    exec(&mut rustdoc)
}

fn link_through_optd(instance: &Instance, program: &Program, rustc: &mut Command) {
    let name = Path::new(&program.linker).file_name().unwrap_or_default();
    if let Ok(stand_in) = Role::Linker.place(instance, name) {
        program.hand_to(rustc.arg(OsString::from_iter(["-Clinker=".as_ref(), stand_in.as_os_str()])));
    }
}
