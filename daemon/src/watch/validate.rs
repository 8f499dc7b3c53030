//! Whether a watch can work.

use std::path::Path;

use super::watched::Watched;
use crate::protocol::{Sources, Watch};
use crate::text::PathText;
use crate::{Error, Result};

/// Watches are saved as JSON, which has no form for other bytes.
fn check_spelling(path: &Path) -> Result<()> {
    let refusal = || Error(format!("{} is not valid UTF-8; rename it, or use `optd build`", path.shown()));
    path.to_str().map(drop).ok_or_else(refusal)
}

/// What must hold even while the inputs are not there.
pub fn validate(watch: &Watch) -> Result<()> {
    let Watch { sources, out, options, .. } = watch;
    let refuse = |problem: String| Err(Error(format!("{problem}; choose another --out")));
    match sources {
        Sources::Folder { dir, .. } => {
            check_spelling(dir)?;
            if options.emit.is_ir() && dir.starts_with(out) {
                return refuse(format!("IR written to {} would be taken for input", out.shown()));
            }
            if out.exists() && !out.is_dir() {
                return refuse(format!("{} is not a folder", out.shown()));
            }
        }
        Sources::Program { inputs, directory, .. } => {
            for path in inputs.iter().chain([directory]) {
                check_spelling(path)?;
            }
            if inputs.is_empty() {
                return Err(Error(format!("the watch for {} has no inputs; name a .ll or .bc file", out.shown())));
            }
            if inputs.contains(out) {
                return refuse(format!("{} is both an input and the output", out.shown()));
            }
            if out.exists() && !out.is_file() {
                return refuse(format!("a program is written to one file, which {} is not", out.shown()));
            }
        }
    }
    check_spelling(out)?;
    Watched::new(watch.clone(), false).map(drop)
}

/// For a new watch, in which an input that is missing is more likely mistyped than yet to be written.
pub fn check_presence(watch: &Watch) -> Result<()> {
    let (absent, problem) = match &watch.sources {
        Sources::Folder { dir, .. } => (Some(dir).filter(|dir| !dir.is_dir()), "it is not a folder; create it first"),
        Sources::Program { inputs, .. } => (
            inputs.iter().find(|input| !input.is_file()),
            "it is not a file; name either one folder, or the files of one program",
        ),
    };
    absent.map_or(Ok(()), |path| Err(Error(format!("cannot watch {}: {problem}", path.shown()))))
}
