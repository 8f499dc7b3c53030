//! Puts the counts of an IR-level profile into the front end's bitcode.
//!
//! The daemon never sees the profile. Its counts are in the bodies and its summary is among the module's flags, so a changed
//! one changes the keys by itself.

use std::ffi::OsString;
use std::path::PathBuf;

use optd_engine::Limits;
use optd_jobs::{Blob, Compiled, Options, job};

use super::refusal::{Reason, Refusal};

pub const PATH: &str = "-fprofile-instrument-use-path=";
/// That of LLVM's warnings about a function that has changed since the profile was made.
const GROUP: &str = "backend-plugin";

pub struct Use {
    path: String,
    is_silent: bool,
    is_fatal: bool,
    has_colors: bool,
}

impl Use {
    /// `flags` are those of the `clang -cc1` line.
    pub fn new(flags: &[OsString]) -> Result<Self, Refusal> {
        let words = || flags.iter().filter_map(|flag| flag.to_str());
        let path = words().filter_map(|word| std::path::absolute(word.strip_prefix(PATH)?).ok()).next_back();
        let path = path.and_then(|path| path.into_os_string().into_string().ok());
        let path = path.ok_or_else(|| Reason::Profile.because("the profile's path is not UTF-8"))?;

        let (mut is_silent, mut are_all_fatal, mut is_fatal) = (false, false, None);
        for setting in words().filter_map(|word| word.strip_prefix("-W")) {
            match (setting, setting.strip_suffix(GROUP)) {
                ("error" | "no-error", _) => are_all_fatal = setting == "error",
                ("no-everything", _) | (_, Some("no-")) => is_silent = true,
                ("everything", _) | (_, Some("")) => is_silent = false,
                (_, Some("error=")) => (is_silent, is_fatal) = (false, Some(true)),
                (_, Some("no-error=")) => is_fatal = Some(false),
                _ => {}
            }
        }
        let has = |option| words().any(|word| word == option);
        let (is_silent, is_fatal) = (is_silent || has("-w"), is_fatal.unwrap_or(are_all_fatal));
        Ok(Self { path, is_silent, is_fatal, has_colors: has("-fcolor-diagnostics") })
    }

    /// Returns the new bitcode, and adds LLVM's warnings to the front end's `diagnostics`.
    pub fn apply(
        &self,
        (worker, limits): (PathBuf, Limits),
        options: &Options,
        input: Blob,
        diagnostics: &mut Vec<u8>,
    ) -> Result<Blob, Refusal> {
        let job = job::ApplyProfile { options: options.clone(), input, path: self.path.clone() };
        let Compiled { output, warnings } =
            optd_engine::run_alone(&worker, limits, job).map_err(|error| Reason::BackEndDiagnostic.because(error))?;
        let warnings = if self.is_silent { &[] } else { &warnings[..] };
        // An edit to a function's branches brings one of these, and should not cost the whole file.
        match warnings.iter().find(|warning| self.is_fatal || !warning.contains("(hash mismatch)")) {
            Some(warning) => return Err(Reason::BackEndDiagnostic.because(warning)),
            None if warnings.is_empty() => {}
            None => self.report(warnings, diagnostics),
        }
        Ok(output)
    }

    /// As clang would, whose last line counts them together with those of the front end.
    fn report(&self, warnings: &[String], diagnostics: &mut Vec<u8>) {
        let earlier = take_count(diagnostics);
        let [label, bold, plain] = if self.has_colors { ["\x1b[0;1;35m", "\x1b[1m", "\x1b[0m"] } else { [""; 3] };
        for warning in warnings.iter().map(crate::terminal::harmless) {
            diagnostics.extend(format!("{label}warning: {plain}{bold}{warning} [-W{GROUP}]{plain}\n").bytes());
        }
        let count = earlier.unwrap_or(0) + warnings.len();
        diagnostics.extend(format!("{count} warning{} generated.\n", if count == 1 { "" } else { "s" }).bytes());
    }
}

/// Takes the front end's "2 warnings generated." off the end, and returns its number.
fn take_count(diagnostics: &mut Vec<u8>) -> Option<usize> {
    let rest = diagnostics.strip_suffix(b" generated.\n")?;
    let rest = rest.strip_suffix(b" warnings").or(rest.strip_suffix(b" warning"))?;
    let start = rest.iter().rposition(|byte| !byte.is_ascii_digit()).map_or(0, |last| last + 1);
    let count = str::from_utf8(&rest[start..]).ok()?.parse().ok()?;
    diagnostics.truncate(start);
    Some(count)
}
