//! Brings one output up to date with its inputs.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use optd_engine::{BuildError, Cancel, Engine, Facts, Request};
use optd_jobs::Digest;

use super::scan;
use super::schedule::{Current, Outcome, Start};
use super::watched::Watched;
use crate::builds::{self, KnownInputs};
use crate::inputs::Inputs;
use crate::protocol::Sources;
use crate::text::PathText;
use crate::{Context, Error, Result, files};

pub struct Refresh {
    pub start: Start,
    inputs: Vec<PathBuf>,
    /// The files that the inputs led to, last time and then this time.
    pub files: Vec<PathBuf>,
    request: Request,
}

impl Refresh {
    pub fn new(watched: &Watched, start: Start) -> Self {
        let (input, output) = (&start.source.input, start.output.spelled());
        let (inputs, exports, directory, file, aliases) = match &watched.watch.sources {
            Sources::Folder { dir, .. } => (vec![input.clone()], None, dir, input.spelled(), vec![output]),
            Sources::Program { inputs, exports, directory } => {
                (inputs.clone(), exports.clone(), directory, output, Vec::new())
            }
        };
        let request = Request {
            file,
            aliases,
            directory: directory.as_os_str().as_bytes().into(),
            inputs: Vec::new(),
            exports,
            options: watched.watch.options.clone(),
            strict: watched.watch.strict,
            facts: Facts::Applied,
            verify: false,
            trace: false,
        };
        Self { files: scan::files_of(watched, input), inputs, request, start }
    }

    /// What messages about the whole build start with.
    pub fn subject(&self) -> String {
        if self.start.source.watch.is_program() { self.start.output.shown() } else { self.start.source.input.shown() }
    }

    pub fn run(&mut self, engine: &Engine, known: &KnownInputs, cancel: &Cancel) -> Outcome {
        self.attempt(engine, known, cancel).unwrap_or_else(|error| Outcome::Failed(error.0))
    }

    fn attempt(&mut self, engine: &Engine, known: &KnownInputs, cancel: &Cancel) -> Result<Outcome> {
        let (subject, output) = (self.subject(), self.start.output.as_path());
        let (stamps, are_settled) = scan::stamps(&self.files, output);
        let mut inputs = Inputs::find_regular(&self.inputs, &|| Ok(known.recall(&output.spelled())))?;
        self.files.clone_from(&inputs.files);
        files::check_distinct(&inputs.files, output)?;
        if self.start.source.watch.is_program() {
            known.remember(output.spelled(), std::mem::take(&mut inputs.known));
        }

        let failed = |error: BuildError| Error(error.located(&subject));
        let toolchain = engine.toolchain().map_err(failed)?;
        let still_holds = |current: &Current| {
            (current.toolchain, current.inputs) == (toolchain, inputs.digest()) && has_digest(output, current.output)
        };
        let (current, warnings) = match self.start.current.filter(still_holds) {
            Some(current) => (Some(Current { stamps: are_settled.then_some(stamps), ..current }), Vec::new()),
            None => {
                let attempt = |request| Ok(builds::build(engine, &request, cancel, &|_| {}));
                let built = match inputs.build(&self.request, attempt)? {
                    Ok(built) if !cancel.is_cancelled() => built,
                    Ok(_) | Err(BuildError::Cancelled) => return Ok(Outcome::Cancelled),
                    Err(error) => return Err(failed(error)),
                };
                if !files::holds(output, &built.output) {
                    files::write_output(output, &built.output)?;
                }
                let current = Current {
                    inputs: inputs.digest(),
                    output: Digest::of_bytes(&built.output),
                    toolchain,
                    stamps: None,
                };
                let warnings = built.warnings.iter().map(|warning| format!("{subject}: {warning}"));
                ((!built.includes_files).then_some(current), inputs.warnings.iter().cloned().chain(warnings).collect())
            }
        };
        files::date_after(output, &inputs.files).context(|| format!("cannot date {}", output.shown()))?;
        Ok(Outcome::Done(current, warnings))
    }
}

fn has_digest(path: &Path, digest: Digest) -> bool {
    path.is_file() && fs::read(path).is_ok_and(|bytes| Digest::of_bytes(&bytes) == digest)
}
