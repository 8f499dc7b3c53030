//! The `optd` command: its arguments, and what it prints. Not a library for others to use.
//!
//! May depend on `optd-daemon` and on the plain types of the crates below it. Only `bin/optd-worker.rs` may name
//! `optd-llvm`.

mod arguments;
mod commands;
mod terminal;

use std::process::ExitCode;

use clap::Parser;

pub fn main() -> ExitCode {
    commands::run(arguments::Arguments::parse().command).unwrap_or_else(|error| {
        terminal::error(&error.0);
        ExitCode::FAILURE
    })
}
