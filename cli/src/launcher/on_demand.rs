//! Has the daemon build a program, and sends it only the modules that it has not read before.

use std::io;
use std::path::Path;

use optd_daemon::client::{Client, Files};
use optd_daemon::files;
use optd_daemon::instance::Instance;
use optd_daemon::protocol::{Request, Response};
use optd_daemon::text::PathText;
use optd_engine::{BuildError, Built};
use optd_jobs::{Blob, Failure};

use super::refusal::{Reason, Refusal};
use crate::meter::Meter;

/// `bytes_of` takes the position of an input.
pub fn build(
    instance: &Instance,
    output: &Path,
    mut request: optd_engine::Request,
    bytes_of: &dyn Fn(usize) -> io::Result<Vec<u8>>,
) -> Result<Built, Refusal> {
    // A link has no command line of optd's own to put `--trace` on.
    let trace = std::env::var_os("OPTD_TRACE").filter(|path| !path.is_empty());
    request.trace = trace.is_some();
    let mut meter = Meter::new(output.shown());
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
            Ok(built) => {
                if let Some(Err(error)) = trace.map(|path| write_trace(path.as_ref(), &built)) {
                    crate::terminal::warning(&format!("OPTD_TRACE: {error}"));
                }
                return Ok(built);
            }
            Err(BuildError::Unread(wanted)) => wanted.iter().map(|&it| it as usize).filter(lacks_bytes).collect(),
            Err(error) => return Err(refusal(&error)),
        };
        if wanted.is_empty() {
            return Err(Reason::Daemon.because("it asked for inputs that it has been given"));
        }
        for index in wanted {
            let input = &mut request.inputs[index];
            let bytes = bytes_of(index).ok().map(Blob::new).filter(|bytes| bytes.digest() == input.digest);
            let changed = || Reason::Linker.because(format!("{} has changed during the link", input.name));
            input.bytes = Some(bytes.ok_or_else(changed)?);
        }
    }
}

fn write_trace(path: &Path, built: &Built) -> Result<(), Box<dyn std::error::Error>> {
    Ok(files::write_output(path, crate::trace::chrome_trace(&built.timeline)?.as_bytes())?)
}

pub fn other_abi(error: &BuildError) -> Option<Refusal> {
    matches!(error, BuildError::Failed(Failure::OtherAbi(_))).then(|| Reason::OlderAbi.because(error))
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
        _ => other_abi(error).unwrap_or_else(|| Reason::BackEndDiagnostic.because(error.located("the program"))),
    }
}
