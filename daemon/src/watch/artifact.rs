//! Brings one output up to date with its input.

use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use optd_engine::{BuildError, Cancel, Engine, Input, Request, Stamp};
use optd_jobs::{Blob, Digest, Options};

use crate::text::PathText;
use crate::{Context, Error, files};

/// An output that was right for its input when last looked at.
#[derive(Clone)]
pub struct Current {
    input: Digest,
    output: Digest,
    pub toolchain: Digest,
    /// Taken before the contents were read.
    stamps: Option<(Stamp, Stamp)>,
}

impl Current {
    /// Whether LLVM and both files are certainly as they were, without reading them.
    pub fn is_unchanged(&self, toolchain: Option<Digest>, input: &Path, output: &Path) -> bool {
        toolchain == Some(self.toolchain)
            && self.stamps.is_some()
            && self.stamps == Stamp::of(input).zip(Stamp::of(output))
    }
}

pub struct Refresh {
    pub input: PathBuf,
    pub output: PathBuf,
    /// The watched folder, where assembly looks for the files that it includes.
    pub directory: PathBuf,
    pub options: Options,
    pub strict: bool,
    pub known: Option<Current>,
    pub cancel: Cancel,
}

pub enum Refreshed {
    /// Without a `Current` if the output depends on more than the input, and so must be built every time.
    Done(Option<Current>, Vec<String>),
    Failed(String),
    Cancelled,
}

impl Refresh {
    pub fn run(&self, engine: &Engine) -> Refreshed {
        self.attempt(engine).unwrap_or_else(|error| Refreshed::Failed(error.0))
    }

    fn attempt(&self, engine: &Engine) -> Result<Refreshed, Error> {
        let stamps = Stamp::settled(&self.input).zip(Stamp::settled(&self.output));
        let input = Blob::new(files::read_input(&self.input)?);
        let existing =
            self.output.is_file().then(|| fs::read(&self.output).ok()).flatten().map(|bytes| Digest::of_bytes(&bytes));
        let failed = |error: BuildError| Error(error.located(self.input.shown()));
        let toolchain = engine.toolchain().map_err(failed)?;
        let now = (toolchain, input.digest(), existing);
        let known = self.known.as_ref().filter(|known| (known.toolchain, known.input, Some(known.output)) == now);

        let mut current = known.map(|known| Current { stamps, ..known.clone() });
        let mut warnings = Vec::new();
        if current.is_none() {
            let request = Request {
                file: self.input.spelled(),
                aliases: vec![self.output.spelled()],
                directory: self.directory.clone().into_os_string().into_vec(),
                inputs: vec![Input { name: self.input.shown(), digest: input.digest(), bytes: Some(input.clone()) }],
                exports: None,
                options: self.options.clone(),
                strict: self.strict,
                facts: optd_engine::Facts::Applied,
                verify: false,
            };
            let built = match engine.build(&request, &self.cancel, &|_| {}) {
                Ok(built) if !self.cancel.is_cancelled() => built,
                Ok(_) | Err(BuildError::Cancelled) => return Ok(Refreshed::Cancelled),
                Err(error) => return Err(failed(error)),
            };
            let output = Digest::of_bytes(&built.output);
            if existing != Some(output) {
                files::write_output(&self.output, &built.output)?;
            }
            warnings.extend(built.warnings.iter().map(|warning| format!("{}: {warning}", self.input.shown())));
            current =
                (!built.includes_files).then_some(Current { input: input.digest(), output, toolchain, stamps: None });
        }
        files::date_after(&self.output, &self.input).context(|| format!("cannot date {}", self.output.shown()))?;
        Ok(Refreshed::Done(current, warnings))
    }
}
