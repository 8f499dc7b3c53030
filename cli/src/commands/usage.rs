//! Wrong usage that only LLVM can tell: a pipeline, or a value for one of Polly's options.

use std::process::ExitCode;

use optd_daemon::config::Config;
use optd_daemon::instance::{self, Instance};
use optd_jobs::{Failure, Options};

use crate::arguments::Command;
use crate::terminal;

/// Asks a worker of its own. `build` need not, since reading the input finds the same. Any other trouble is left for
/// the command to meet.
pub fn objection(instance: &Instance, command: &Command) -> Option<String> {
    let options = match command {
        Command::Watch(arguments) => arguments.how.options(),
        Command::Analyze(arguments) => Options { passes: arguments.passes.clone(), ..Options::default() },
        _ => return None,
    };
    if options.passes.is_none() && options.polly_options.is_empty() {
        return None;
    }
    let limits = Config::load(&instance.config).ok()?.resources.limits;
    match optd_engine::check_options(&instance::program("optd-worker").ok()?, limits, options) {
        Err(Failure::Usage(objection)) => Some(objection),
        _ => None,
    }
}

pub fn reject(objection: &str) -> ExitCode {
    terminal::error(objection);
    ExitCode::from(2)
}
