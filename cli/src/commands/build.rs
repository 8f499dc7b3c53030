//! `optd build`. The client does the reading and writing, so paths, pipes and the umask are the caller's own.

use std::io::Write;
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use optd_daemon::client::Client;
use optd_daemon::instance::Instance;
use optd_daemon::protocol::{Request, Response};
use optd_daemon::text::PathText;
use optd_daemon::{Context, Error, Result, files};
use optd_engine::{BuildError, Built, Facts, Progress};
use optd_jobs::{Blob, Failure};
use serde_json::json;

use crate::arguments::{Build, Solver};
use crate::terminal;

/// A build that ends sooner shows no progress.
const QUIET_TIME: Duration = Duration::from_secs(1);

pub fn build(instance: &Instance, arguments: &Build) -> Result<ExitCode> {
    let begun = Instant::now();
    let outcome = build_and_write(instance, arguments);
    let misused = matches!(outcome, Ok(Err(BuildError::Failed(Failure::Usage(_)))));
    let outcome = outcome.and_then(|built| built.map_err(|error| Error(error.located(input_path(arguments).shown()))));
    if let Ok(built) = &outcome {
        built.warnings.iter().for_each(|warning| terminal::warning(&format!("{}: {warning}", arguments.input.shown())));
    }
    if arguments.json {
        terminal::json(&match &outcome {
            Ok(built) => json!({
                "functions": built.functions,
                "rebuilt": built.rebuilt,
                "fallback": built.fallback.as_ref().map(|fallback| fallback.reason.name()),
                "fallback_detail": built.fallback.as_ref().map(|fallback| &fallback.detail),
                "warnings": built.warnings,
                "verified": built.health.verified,
                "differences": built.health.differences,
                "seconds": begun.elapsed().as_secs_f64(),
            }),
            Err(error) => json!({ "error": error.0 }),
        })?;
    }
    match outcome {
        Err(error) if misused => Ok(super::usage::reject(&error.0)),
        other => super::health::report(arguments, &other?.health).map(|()| ExitCode::SUCCESS),
    }
}

fn input_path(arguments: &Build) -> &Path {
    if arguments.input == Path::new("-") { Path::new("/dev/stdin") } else { &arguments.input }
}

fn build_and_write(instance: &Instance, arguments: &Build) -> Result<std::result::Result<Built, BuildError>> {
    let input = input_path(arguments);
    let to_stdout = arguments.output == Path::new("-");
    if to_stdout && arguments.json {
        return Err(Error("--json and `-o -` would share standard output; name an output file".into()));
    }
    let (file, output) = (files::identify(input), files::identify(&arguments.output));
    if file == output {
        return Err(Error(format!("{} is both the input and the output; choose another -o", input.shown())));
    }
    let request = Request::Build(optd_engine::Request {
        file,
        aliases: if to_stdout { Vec::new() } else { vec![output] },
        directory: std::env::current_dir().unwrap_or_else(|_| "/".into()).into_os_string().into_vec(),
        input: Blob::new(files::read_input(input)?),
        options: arguments.how.options(),
        strict: arguments.how.strict,
        facts: match arguments.solver {
            Solver::On => Facts::Applied,
            Solver::Off => Facts::Ignored,
            Solver::Check => Facts::Checked,
        },
        verify: arguments.verify,
    });

    let mut meter = Meter { begun: Instant::now(), name: input.shown(), bar: None };
    let response = Client::ask_while(instance, &request, |progress| {
        meter.show(progress);
        Ok(())
    });
    drop(meter);
    let Response::Built(result) = response? else { return Err(super::unexpected()) };
    let Ok(built) = &result else { return Ok(result) };
    if to_stdout {
        std::io::stdout().write_all(&built.output).context(|| "cannot write to standard output".into())?;
    } else {
        files::write_output(&arguments.output, &built.output)?;
    }
    if let Some(file) = &arguments.trace {
        let trace = super::trace::chrome_trace(&built.timeline).context(|| "cannot write the trace".into())?;
        files::write_output(file, trace.as_bytes())?;
    }
    Ok(result)
}

/// A progress bar on standard error, if that is a terminal.
struct Meter {
    begun: Instant,
    name: String,
    bar: Option<ProgressBar>,
}

impl Meter {
    fn show(&mut self, progress: Option<Progress>) {
        let Some(Progress { stage, done, total }) = progress.filter(|_| self.begun.elapsed() > QUIET_TIME) else {
            return;
        };
        let new_bar =
            || ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr()).with_elapsed(self.begun.elapsed());
        let bar = self.bar.get_or_insert_with(new_bar);
        let template = if total == 0 { "{msg} {elapsed}" } else { "{msg} {bar:24} {pos}/{len} functions {elapsed}" };
        bar.set_style(ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar()));
        bar.update(|state| {
            state.set_len(total.into());
            state.set_pos(done.into());
        });
        bar.set_message(format!("{}: {stage}", self.name));
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        self.bar.iter().for_each(ProgressBar::finish_and_clear);
    }
}
