//! The `optd` command: its arguments, and what it prints. Not a library for others to use.
//!
//! May depend on `optd-daemon` and on the plain types of the crates below it. Only `bin/optd-worker.rs` may name
//! `optd-llvm`.

mod arguments;
mod commands;
mod launcher;
mod meter;
mod response_files;
mod terminal;
mod trace;

use std::process::ExitCode;

use crate::arguments::Arguments;
pub use crate::launcher::cargo::cargo;
use crate::launcher::launch;
pub use crate::launcher::launch_as;

pub fn main() -> ExitCode {
    let words: Vec<_> = std::env::args_os().collect();
    if let Some(status) = launcher::cargo::stand_in(&words) {
        return status;
    }
    // Another program's arguments go past clap, which would swallow a `--` among them.
    match &words[..] {
        [_, command, compile @ ..] if command == "cc" => return launch(compile),
        [_, command, arguments @ ..] if command == "cargo" => return cargo(arguments),
        _ => {}
    }
    Arguments::read(words).and_then(|arguments| commands::dispatch::run(arguments.command)).unwrap_or_else(|error| {
        terminal::error(&error.0);
        ExitCode::FAILURE
    })
}
