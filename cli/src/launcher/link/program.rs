//! Has the daemon build the modules that the linker has loaded.

use optd_daemon::client::{Client, Files};
use optd_daemon::files;
use optd_daemon::instance::Instance;
use optd_daemon::protocol::{Request, Response};
use optd_daemon::text::PathText;
use optd_engine::{BuildError, Built, Facts, Input, Verdicts};
use optd_jobs::{Blob, Digest, Level, Options};

use super::command::Command;
use super::resolutions::Loaded;
use super::stubs::Stubs;
use crate::launcher::refusal::{Reason, Refusal};
use crate::meter::Meter;

/// The output has an object for each of `modules`.
pub fn build(instance: &Instance, command: &Command, stubs: &Stubs<'_>, modules: &[&Loaded]) -> Result<Built, Refusal> {
    let input = |loaded: &&Loaded| {
        let module = &stubs.modules[loaded.number];
        let (name, digest) = (std::path::Path::new(&module.name).shown(), Digest::of_bytes(module.bytes));
        let verdicts = module.bitcode.symbols.iter().map(|symbol| symbol.ir_name).zip(loaded.verdicts.iter().copied());
        let verdicts = Some(Verdicts::new(verdicts.filter(|(name, _)| !name.is_empty())));
        Input { name, digest, bytes: None, verdicts }
    };
    // Thin modules alone get the default pipeline, as from ThinLTO. Full LTO's own does next to nothing at -O1.
    let postlink = command.options.level != Level::O1
        && modules.iter().any(|loaded| !stubs.modules[loaded.number].bitcode.is_thin);
    let mut request = optd_engine::Request {
        file: files::identify(&command.output),
        aliases: Vec::new(),
        directory: Vec::new(),
        inputs: modules.iter().map(input).collect(),
        exports: None,
        options: Options { postlink, ..command.options.clone() },
        strict: false,
        facts: Facts::default(),
        verify: false,
    };
    let mut meter = Meter::new(command.output.shown());
    loop {
        let response = Client::ask_while(instance, &Request::from(request.clone()), Files::default(), |progress| {
            meter.show(progress);
            Ok(())
        });
        let Response::Built(outcome) = response.map_err(|error| Reason::Daemon.because(error))? else {
            return Err(Reason::Daemon.because("it answered another question"));
        };
        let lacks_bytes = |&index: &usize| request.inputs.get(index).is_some_and(|input| input.bytes.is_none());
        let wanted: Vec<usize> = match outcome {
            Ok(built) => return checked(built, modules.len()),
            Err(BuildError::Unread(wanted)) => wanted.iter().map(|&it| it as usize).filter(lacks_bytes).collect(),
            Err(error) => return Err(refusal(&error)),
        };
        if wanted.is_empty() {
            return Err(Reason::Daemon.because("it asked for inputs that it has been given"));
        }
        for index in wanted {
            request.inputs[index].bytes = Some(Blob::new(stubs.modules[modules[index].number].bytes.into()));
        }
    }
}

fn checked(built: Built, modules: usize) -> Result<Built, Refusal> {
    // Only LLVM in the linker words it as the user knows it, and makes it fatal if asked to.
    if let Some(warning) = built.warnings.first() {
        return Err(Reason::BackEndDiagnostic.because(warning));
    }
    let is_whole = (built.object_sizes.len(), built.object_sizes.iter().sum()) == (modules, built.output.len());
    is_whole.then_some(built).ok_or_else(|| Reason::Daemon.because("it answered another question"))
}

fn refusal(error: &BuildError) -> Refusal {
    match error {
        BuildError::Strict(fallback) => match fallback.reason {
            optd_jobs::Reason::Target => Reason::Target,
            optd_jobs::Reason::Profile => Reason::Profile,
            optd_jobs::Reason::Instrumentation => Reason::Sanitizer,
            optd_jobs::Reason::TypeTests => Reason::Lto,
            _ => Reason::Unsplittable,
        }
        .because(fallback),
        BuildError::Cancelled => Reason::Daemon.because(error),
        _ => Reason::BackEndDiagnostic.because(error.located("the program")),
    }
}

pub fn objects(built: &Built) -> impl ExactSizeIterator<Item = &[u8]> {
    let mut rest = &*built.output;
    built.object_sizes.iter().map(move |&size| rest.split_off(..size).unwrap_or_default())
}
