//! The process in which LLVM runs. The daemon starts it, with a socket as its standard input.

use std::io::IsTerminal;
use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: optd_llvm::Allocator = optd_llvm::Allocator;

fn main() -> ExitCode {
    if std::io::stdin().is_terminal() || std::env::args_os().len() > 1 {
        eprintln!("optd-worker is started by the optd daemon; see `optd --help`");
        return ExitCode::from(2);
    }
    match optd_llvm::serve() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("optd-worker: {error}");
            ExitCode::FAILURE
        }
    }
}
