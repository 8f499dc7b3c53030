//! The `optd` command: its arguments, and what it prints. Not a library for others to use.
//!
//! May depend on `optd-daemon` and on the plain types of the crates below it. Only `bin/optd-worker.rs` may name
//! `optd-llvm`.

mod arguments;
mod commands;
mod launcher;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

pub use launcher::launch;

pub fn main() -> ExitCode {
    // A compiler's arguments go past clap, which would swallow a `--` among them.
    if let [_, command, compile @ ..] = &std::env::args_os().collect::<Vec<_>>()[..]
        && command == "cc"
    {
        return launch(compile);
    }
    commands::run(arguments::Arguments::parse().command).unwrap_or_else(|error| {
        terminal::error(&error.0);
        ExitCode::FAILURE
    })
}
