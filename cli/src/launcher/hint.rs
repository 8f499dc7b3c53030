//! The one line by which a user first hears that optd is not helping.

use std::io::{IsTerminal, Write};
use std::path::Path;

use optd_daemon::config::Config;
use optd_daemon::instance::Instance;

use super::refusal::Refusal;
use crate::terminal::harmless;

/// Whether a file is one of those with which a configure script tries the compiler, and may take any output for a failure.
pub fn is_check(file: &Path) -> bool {
    file.file_stem().is_some_and(|stem| stem == "conftest")
}

/// Says it once for each reason, and only to a person. Scripts and build tools that read the output see none of it.
pub fn give(instance: &Instance, refusal: &Refusal, subject: Option<&str>) {
    let Refusal { reason, detail } = refusal;
    if !reason.is_worth_a_hint() || !std::io::stderr().is_terminal() || subject.is_some_and(|it| is_check(it.as_ref()))
    {
        return;
    }
    let folder = instance.state.join("hints");
    let marker = folder.join(reason.to_string());
    if marker.exists() || Config::load(&instance.config).is_ok_and(|config| !config.hints) {
        return;
    }
    // Of the compiles that race, one creates the file.
    if std::fs::create_dir_all(&folder).and_then(|()| std::fs::File::create_new(marker)).is_ok() {
        let detail = harmless(detail.lines().next().unwrap_or_default());
        let advice = "`optd doctor` says more, and `optd config set hints false` ends these notes";
        _ = writeln!(std::io::stderr(), "optd-cc: note: not speeding this up because of {reason} ({detail}); {advice}");
    }
}
