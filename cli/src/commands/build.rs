//! `optd build`. The client does the reading and writing, so paths, pipes and the umask are the caller's own.

use std::io::Write;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use optd_daemon::client::{Client, Files};
use optd_daemon::inputs::{Inputs, Known};
use optd_daemon::instance::Instance;
use optd_daemon::protocol::{self, Request, Response};
use optd_daemon::text::PathText;
use optd_daemon::transfer::Attachment;
use optd_daemon::{Context, Error, Result, files};
use optd_engine::{BuildError, Built, Facts};
use optd_jobs::Failure;
use serde_json::json;

use crate::arguments::{Build, Solver};
use crate::meter::Meter;
use crate::terminal;

pub fn build(instance: &Instance, arguments: &Build) -> Result<ExitCode> {
    let begun = Instant::now();
    let mut warnings = Vec::new();
    let outcome = build_and_write(instance, arguments, &mut warnings);
    for warning in &warnings {
        terminal::warning(warning);
    }
    let subject = subject(arguments);
    let misused = matches!(
        outcome,
        Ok(Err(BuildError::Failed(Failure::Usage(_)) | BuildError::Input { failure: Failure::Usage(_), .. }))
    );
    let outcome = outcome.and_then(|built| built.map_err(|error| Error(error.located(&subject))));
    for warning in outcome.iter().flat_map(|built| &built.warnings) {
        terminal::warning(&format!("{subject}: {warning}"));
        warnings.push(warning.clone());
    }
    if arguments.json {
        terminal::json(&match &outcome {
            Ok(built) => json!({
                "functions": built.functions,
                "rebuilt": built.rebuilt,
                "fallback": built.fallback.as_ref().map(|fallback| fallback.reason.name()),
                "fallback_detail": built.fallback.as_ref().map(|fallback| &fallback.detail),
                "unsplit": built.unsplit,
                "warnings": warnings,
                "verified": built.health.verified,
                "differences": built.health.differences,
                "seconds": begun.elapsed().as_secs_f64(),
            }),
            Err(error) => json!({ "error": error.0 }),
        })?;
    }
    match outcome {
        Err(error) if misused => Ok(super::usage::reject(&error.0)),
        other => super::health::report(arguments, &subject, &other?.health).map(|()| ExitCode::SUCCESS),
    }
}

fn or_device<'a>(path: &'a Path, device: &'static str) -> &'a Path {
    if path == Path::new("-") { Path::new(device) } else { path }
}

/// What messages about the whole build start with.
fn subject(arguments: &Build) -> String {
    match &arguments.inputs[..] {
        [only] => or_device(only, "/dev/stdin").shown(),
        _ => or_device(&arguments.output, "/dev/stdout").shown(),
    }
}

/// `warnings` gets those about the files, which may be why the build fails.
fn build_and_write(
    instance: &Instance,
    arguments: &Build,
    warnings: &mut Vec<String>,
) -> Result<std::result::Result<Built, BuildError>> {
    let to_stdout = arguments.output == Path::new("-");
    if to_stdout && arguments.json {
        return Err(Error("--json and `-o -` would share standard output; name an output file".into()));
    }
    if arguments.inputs.iter().filter(|path| *path == Path::new("-")).count() > 1 {
        return Err(Error("standard input can be read only once; give - as one input only".into()));
    }
    let output = files::resolve(or_device(&arguments.output, "/dev/stdout"));
    let paths: Vec<PathBuf> = arguments.inputs.iter().map(|path| or_device(path, "/dev/stdin").into()).collect();
    let mut meter = Meter::new(subject(arguments));
    let mut send = |request, input: Option<&Attachment>, known: Option<Known>| {
        let attached = input.map(|input| (input.path.shown(), input.size));
        let build = protocol::Build { request, attached, known: known.map(|known| (output.spelled(), known)) };
        let files = Files { input, output: (!to_stdout).then_some(&arguments.output) };
        let response = Client::ask_while(instance, &Request::Build(Box::new(build)), files, |progress| {
            meter.show(progress);
            Ok(())
        });
        if let Response::Built(result) = response? { Ok(result) } else { Err(super::unexpected()) }
    };
    let result = if let [only] = &paths[..]
        && let Some(input) = Attachment::open(only)
    {
        files::check_distinct(&paths, &output)?;
        send(request(arguments, Some(only), &output), Some(&input), None)?
    } else {
        let recall = || recall(instance, &output);
        let mut inputs = if arguments.verify { Inputs::load(&paths) } else { Inputs::find(&paths, &recall) }?;
        files::check_distinct(&inputs.files, &output)?;
        warnings.clone_from(&inputs.warnings);
        let mut known = Some(std::mem::take(&mut inputs.known));
        inputs.build(&request(arguments, inputs.only_file(), &output), |request| send(request, None, known.take()))?
    };
    drop(meter);

    let Ok(built) = &result else { return Ok(result) };
    if to_stdout {
        std::io::stdout().write_all(&built.output).context(|| "cannot write to standard output".into())?;
    }
    if let Some(file) = &arguments.trace {
        let trace = crate::trace::chrome_trace(&built.timeline).context(|| "cannot write the trace".into())?;
        files::write_output(file, trace.as_bytes())?;
    }
    Ok(result)
}

fn recall(instance: &Instance, output: &Path) -> Result<Known> {
    match Client::ask_while(instance, &Request::Recall(output.spelled()), Files::default(), |_| Ok(()))? {
        Response::Recalled(known) => Ok(known),
        _ => Err(super::unexpected()),
    }
}

/// Without its inputs. A file that is built by itself is known by its own path, and a program by its output's.
fn request(arguments: &Build, only_file: Option<&Path>, output: &Path) -> optd_engine::Request {
    let (file, aliases) = match only_file {
        Some(input) if arguments.output == Path::new("-") => (files::identify(input), Vec::new()),
        Some(input) => (files::identify(input), vec![output.spelled()]),
        None => (output.spelled(), Vec::new()),
    };
    optd_engine::Request {
        file,
        aliases,
        directory: std::env::current_dir().unwrap_or_else(|_| "/".into()).into_os_string().into_vec(),
        inputs: Vec::new(),
        exports: arguments.exports.names(),
        options: arguments.how.options(),
        strict: arguments.how.strict,
        facts: match arguments.solver {
            Solver::On => Facts::Applied,
            Solver::Off => Facts::Ignored,
            Solver::Check => Facts::Checked,
        },
        verify: arguments.verify,
        trace: arguments.trace.is_some(),
    }
}
