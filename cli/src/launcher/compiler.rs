//! The real compiler: which program it is, and handing a command over to it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{ErrorKind, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fmt};

use optd_engine::Stamp;
use rustix::fs::{Access, access};

/// A shell's exit statuses for the same failures.
const CANNOT_RUN: u8 = 126;
pub const NOT_FOUND: u8 = 127;

pub struct Compiler {
    /// As it was typed. clang and ccache both act on the name that they are called by.
    name: OsString,
    /// The file behind it, after `PATH` and symbolic links.
    program: Option<PathBuf>,
}

fn on_path(name: &OsStr) -> impl Iterator<Item = PathBuf> {
    let folders: Vec<PathBuf> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    // An empty entry is the current folder, and the result must not be searched for again.
    let paths = folders.into_iter().map(move |folder| Path::new(".").join(folder).join(name));
    paths.filter(|path| access(path, Access::EXEC_OK).is_ok() && path.is_file())
}

impl Compiler {
    pub fn find(name: &OsStr) -> Self {
        let path =
            if name.as_encoded_bytes().contains(&b'/') { Some(PathBuf::from(name)) } else { on_path(name).next() };
        Self { name: name.into(), program: path.and_then(|path| path.canonicalize().ok()) }
    }

    /// The first of that name on `PATH` that is not a launcher under a compiler's name.
    pub fn behind(name: &OsStr) -> Option<Self> {
        on_path(name).map(|path| Self::find(path.as_os_str())).find(|found| !found.is_launcher())
    }

    pub fn exists(&self) -> bool {
        self.program.is_some()
    }

    fn program_name(&self) -> &str {
        self.program.as_deref().and_then(Path::file_name).and_then(OsStr::to_str).unwrap_or_default()
    }

    /// Whether it will call optd-cc in its turn, with the real compiler.
    pub fn is_launcher(&self) -> bool {
        let is_this_program = || self.program.is_some() && env::current_exe().ok() == self.program;
        matches!(self.program_name(), "ccache" | "optd-cc") || is_this_program()
    }

    pub fn is_ccache(&self) -> bool {
        self.program_name() == "ccache"
    }

    /// cargo can put clippy in front of it.
    pub fn is_rustc(&self) -> bool {
        Path::new(&self.name).file_name().is_some_and(|name| name == "rustc" || name == "clippy-driver")
    }

    /// Knows names such as `x86_64-linux-gnu-g++-12`. A gcc by another name is found out by asking it.
    pub fn is_gcc(&self) -> bool {
        let has_part = |names: [&str; 2]| self.program_name().split('-').any(|part| names.contains(&part));
        has_part(["gcc", "g++"]) && !has_part(["clang", "clang++"])
    }

    /// Changes when the compiler does. A script has none, since it can run another compiler tomorrow.
    pub fn identity(&self) -> Option<(&OsStr, Stamp)> {
        let program = self.program.as_deref()?;
        let mut magic = [0; 4];
        File::open(program).ok()?.read_exact(&mut magic).ok()?;
        Some((&*self.name, Stamp::of(program)?)).filter(|_| magic == *b"\x7fELF")
    }

    /// Whether `program` is the compiler itself, and so nothing wraps it.
    pub fn is(&self, program: &Path) -> bool {
        self.program.is_some() && program.canonicalize().ok() == self.program
    }

    pub fn command(&self) -> Command {
        Command::new(&self.name)
    }

    /// Replaces this process with the compiler, and returns only if that fails.
    pub fn take_over(&self, arguments: &[OsString]) -> ExitCode {
        self.take_over_with(arguments, |_| ())
    }

    pub fn take_over_with(&self, arguments: &[OsString], prepare: impl FnOnce(&mut Command)) -> ExitCode {
        let mut command = self.command();
        prepare(&mut command);
        let error = command.args(arguments).exec();
        _ = writeln!(std::io::stderr(), "optd-cc: cannot run {self}: {error}; the first argument must be the compiler");
        ExitCode::from(if error.kind() == ErrorKind::NotFound { NOT_FOUND } else { CANNOT_RUN })
    }
}

impl fmt::Display for Compiler {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.display().fmt(out)
    }
}
