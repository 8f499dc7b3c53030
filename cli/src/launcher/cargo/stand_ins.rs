//! The names under which cargo and rustc run optd in the place of their own tools, and what it is told there.
//!
//! Each is a symbolic link to `optd`. Its folder says what it stands in for, since rustc draws conclusions from a linker's
//! name.

use std::ffi::OsStr;
use std::io::{self, ErrorKind, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use optd_daemon::instance::{self, Instance};
use optd_jobs::Digest;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::launcher::refusal::{Reason, Refusal};

/// A shell's exit status for a program that it cannot find.
const NOT_FOUND: u8 = 127;

#[derive(Clone, Copy)]
pub enum Role {
    Wrapper,
    Rustdoc,
    Linker,
}

impl Role {
    fn folder(self) -> &'static str {
        match self {
            Self::Wrapper => "optd-as-wrapper",
            Self::Rustdoc => "optd-as-rustdoc",
            Self::Linker => "optd-as-linker",
        }
    }

    pub fn of(program: &Path) -> Option<Self> {
        let folder = program.parent()?.file_name()?;
        [Self::Wrapper, Self::Rustdoc, Self::Linker].into_iter().find(|role| folder == role.folder())
    }

    /// Makes the link, unless it is there.
    pub fn place(self, instance: &Instance, name: &OsStr) -> Result<PathBuf, Refusal> {
        let optd = instance::program("optd").map_err(|error| Reason::Daemon.because(error))?;
        // Several installations can share an instance.
        let installation = format!("{:08x}", Digest::of(&optd).abbreviated());
        let folder = optd_daemon::files::resolve(&instance.state).join("cargo").join(installation).join(self.folder());
        let link = folder.join(name);
        match std::fs::create_dir_all(&folder).and_then(|()| std::os::unix::fs::symlink(optd, &link)) {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => {
                Err(Reason::NoCache.because(format!("cannot make {}: {error}", link.display())))
            }
            _ => Ok(link),
        }
    }
}

/// What a stand-in is told, through the environment of the program that runs it.
pub trait Briefing: Serialize + DeserializeOwned {
    const VARIABLE: &str;

    fn hand_to(&self, command: &mut Command) {
        command.env(Self::VARIABLE, serde_json::to_string(self).unwrap_or_default());
    }

    fn received() -> Option<Self> {
        serde_json::from_str(&std::env::var(Self::VARIABLE).ok()?).ok()
    }
}

/// Replaces this process, so that signals and the exit status are the program's own.
pub fn exec(command: &mut Command) -> ExitCode {
    let error = command.exec();
    cannot_run(command, &error)
}

pub fn cannot_run(command: &Command, error: &io::Error) -> ExitCode {
    _ = writeln!(io::stderr(), "optd: cannot run {}: {error}", command.get_program().display());
    ExitCode::from(NOT_FOUND)
}

/// For a stand-in that has been run by something other than `optd cargo`.
pub fn unbriefed() -> ExitCode {
    crate::terminal::error("this program stands in for a tool of cargo's, and works only under `optd cargo`");
    ExitCode::FAILURE
}
