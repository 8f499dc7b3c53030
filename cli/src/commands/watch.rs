//! `optd watch`, `optd unwatch` and `optd wait`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use optd_daemon::client::Client;
use optd_daemon::instance::Instance;
use optd_daemon::protocol::{Request, Response, Watch};
use optd_daemon::{Error, Result, files};

use crate::arguments::How;
use crate::terminal;

fn resolve(folder: &Path) -> Result<PathBuf> {
    let folder = files::resolve(folder);
    optd_daemon::check_spelling(&folder).map(|()| folder)
}

pub fn watch(instance: &Instance, dir: &Path, out: &Path, ignore: Vec<String>, how: &How, json: bool) -> Result<()> {
    let watch = Watch { dir: resolve(dir)?, out: resolve(out)?, options: how.options(), ignore, strict: how.strict };
    super::ask(instance, &Request::Watch(watch.clone()))?;
    if json { terminal::json(&watch) } else { Ok(()) }
}

pub fn unwatch(instance: &Instance, dir: &Path, out: Option<&Path>) -> Result<()> {
    super::ask(instance, &Request::Unwatch { dir: resolve(dir)?, out: out.map(resolve).transpose()? }).map(drop)
}

pub fn wait(instance: &Instance, paths: &[PathBuf], timeout: Option<Duration>, uploads: bool) -> Result<ExitCode> {
    let begun = Instant::now();
    let ask = |request: &Request, activity: &str| {
        Client::ask_while(instance, request, |_| match timeout {
            Some(timeout) if begun.elapsed() >= timeout => {
                let timeout = humantime::format_duration(timeout);
                Err(Error(format!(
                    "timed out after {timeout}; the daemon is still {activity}, so wait again or raise --timeout"
                )))
            }
            _ => Ok(()),
        })
    };
    let request = Request::Wait(paths.iter().map(|path| files::identify(path)).collect());
    let Response::Waited(waited) = ask(&request, "building")? else { return Err(super::unexpected()) };
    waited.warnings.iter().for_each(|warning| terminal::warning(warning));
    waited.failures.iter().for_each(|failure| terminal::error(&failure.error));
    if uploads {
        let Response::Uploaded(remote) = ask(&Request::WaitForUploads, "uploading")? else {
            return Err(super::unexpected());
        };
        super::shared::warn_of_lost_uploads(instance, remote.as_ref());
    }
    Ok(if waited.failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
