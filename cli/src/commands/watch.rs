//! `optd watch`, `optd unwatch` and `optd wait`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use optd_daemon::client::{Client, Files};
use optd_daemon::instance::Instance;
use optd_daemon::protocol::{Request, Response, Sources, Watch};
use optd_daemon::{Error, Result, files};

use crate::{arguments, terminal};

pub fn watch(instance: &Instance, arguments: arguments::Watch) -> Result<()> {
    let arguments::Watch { sources, out, ignore, json, exports, how } = arguments;
    if sources.iter().chain([&out]).any(|path| path == Path::new("-")) {
        return Err(Error("a watch has no standard input or output; name files instead of -".into()));
    }
    let (paths, exports): (Vec<PathBuf>, _) =
        (sources.iter().map(|path| files::resolve(path)).collect(), exports.names());
    let out = files::resolve(&out);
    // A folder that is watched may be away at present, and so may a program's only input.
    let is_folder =
        |path: &Path| if path.exists() { path.is_dir() } else { !files::is_named_ir(path) && !out.is_file() };
    let sources = match &paths[..] {
        [dir] if exports.is_none() && is_folder(dir) => Sources::Folder { dir: dir.clone(), ignore },
        _ if !ignore.is_empty() => {
            return Err(Error("--ignore is for a folder; leave those inputs out instead".into()));
        }
        _ => Sources::Program { inputs: paths, exports, directory: files::resolve(Path::new(".")) },
    };
    let watch = Watch { sources, out, options: how.options(), strict: how.strict };
    optd_daemon::validate_watch(&watch)?;
    super::ask(instance, &Request::Watch(watch.clone()))?;
    if json { terminal::json(&watch) } else { Ok(()) }
}

pub fn unwatch(instance: &Instance, path: &Path, out: Option<&Path>) -> Result<()> {
    super::ask(instance, &Request::Unwatch { path: files::identify(path), out: out.map(files::identify) }).map(drop)
}

pub fn wait(instance: &Instance, paths: &[PathBuf], timeout: Option<Duration>, uploads: bool) -> Result<ExitCode> {
    let begun = Instant::now();
    let ask = |request: &Request, activity: &str| {
        Client::ask_while(instance, request, Files::default(), |_| match timeout {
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
    for warning in &waited.warnings {
        terminal::warning(warning);
    }
    for failure in &waited.failures {
        terminal::error(&failure.error);
    }
    if uploads {
        let Response::Uploaded(remote) = ask(&Request::WaitForUploads, "uploading")? else {
            return Err(super::unexpected());
        };
        super::shared::warn_of_lost_uploads(instance, remote.as_ref());
    }
    Ok(if waited.failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
