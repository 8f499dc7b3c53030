//! The shared cache's side of `status` and `wait`, and `optd export` and `optd import`.

use std::path::Path;

use optd_daemon::config::Config;
use optd_daemon::instance::Instance;
use optd_daemon::protocol::{Request, Response};
use optd_daemon::{Result, files};
use optd_remote::{Settings, Status};

use crate::terminal::{self, WARY, count, harmless, say};

fn archive(instance: &Instance, request: &Request, verb: &str) -> Result<()> {
    let Response::Archived(archived) = super::ask(instance, request)? else { return Err(super::unexpected()) };
    say!("{verb} {}, {}", count(archived.entries, "result"), terminal::size(archived.bytes));
    Ok(())
}

pub fn export(instance: &Instance, file: &Path) -> Result<()> {
    archive(instance, &Request::Export(files::identify(file)), "exported")
}

pub fn import(instance: &Instance, file: &Path) -> Result<()> {
    archive(instance, &Request::Import(files::identify(file)), "imported")
}

/// A daemon keeps the environment that it was started in, which is easily forgotten.
pub fn disagreement(wanted: &Settings, daemon: Option<&Status>) -> Option<String> {
    let wanted = (wanted.address.as_ref()?.to_string(), wanted.mode, wanted.seal.has_secret());
    let found = daemon.map(|status| (status.url.clone(), status.mode, status.authenticated));
    (found != Some(wanted)).then(|| {
        "the daemon has other settings for the shared cache than this shell; after `optd stop` the next one has these"
            .into()
    })
}

/// A cache that is down is no reason to fail a CI job, so these are warnings.
pub fn warn_of_lost_uploads(instance: &Instance, status: Option<&Status>) {
    let config = Config::load(&instance.config);
    config.ok().and_then(|config| disagreement(&config.remote, status)).inspect(|problem| terminal::warning(problem));
    if let Some(status) = status.filter(|status| status.failed_uploads > 0) {
        let (builds, cause) = (count(status.failed_uploads, "build"), status.counters.last_error.as_deref());
        let cause = cause.unwrap_or("`optd doctor` tests the connection");
        terminal::warning(&format!("the results of {builds} did not reach {}: {cause}", status.url));
    }
}

pub fn status_lines(status: &Status) -> Vec<String> {
    let Status { url, mode, counters, .. } = status;
    let [down, up] = [counters.bytes_downloaded, counters.bytes_uploaded].map(terminal::size);
    let secret = if status.authenticated { "with a secret" } else { "without a secret" };
    let mut lines = vec![
        format!("{}, {}, {secret}", harmless(url), mode.name()),
        format!(
            "{}, {} missed, {}; {down} down, {up} up; builds waited {}",
            count(counters.hits, "hit"),
            counters.misses,
            count(counters.errors, "error"),
            terminal::seconds(counters.seconds_waited)
        ),
    ];
    if status.pending_uploads + status.failed_uploads > 0 {
        lines.push(format!("uploads: {} pending, {} failed", status.pending_uploads, status.failed_uploads));
    }
    lines.extend(counters.last_error.iter().map(|error| format!("{WARY}last error:{WARY:#} {}", harmless(error))));
    if status.paused_seconds > 0 {
        lines.push(format!(
            "{WARY}not used for the next {} s{WARY:#}; `optd reload` tries at once",
            status.paused_seconds
        ));
    }
    lines
}
