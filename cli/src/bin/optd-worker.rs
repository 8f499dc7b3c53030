//! The process in which LLVM runs. The daemon starts it, with a socket as its standard input, or has a farm start it.

use std::io::IsTerminal;
use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: optd_llvm::Allocator = optd_llvm::Allocator;

fn main() -> ExitCode {
    let served = match &std::env::args_os().skip(1).collect::<Vec<_>>()[..] {
        [] if !std::io::stdin().is_terminal() => optd_llvm::serve(),
        [option, folder, output] if option == optd_jobs::batch::OPTION => {
            optd_llvm::serve_batch(folder.as_ref(), output.as_ref(), optd_engine::simplify_region)
        }
        _ => {
            eprintln!("optd-worker is started by the optd daemon; see `optd --help`");
            return ExitCode::from(2);
        }
    };
    match served {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("optd-worker: {error}");
            ExitCode::FAILURE
        }
    }
}
