//! The commands that manage the daemon and its cache.

use optd_daemon::client::Client;
use optd_daemon::instance::Instance;
use optd_daemon::protocol::{Request, Response};
use optd_daemon::text::PathText;
use optd_daemon::{Lifetime, Result, launch};

use crate::terminal::{self, say};

fn lifetime(on_demand: bool) -> Lifetime {
    if on_demand { Lifetime::UntilIdle } else { Lifetime::UntilStopped }
}

pub fn daemon(instance: Instance, detached: bool, on_demand: bool) -> Result<()> {
    if detached {
        // Out of reach of the terminal and the process group of whatever started it.
        _ = rustix::process::setsid();
    }
    optd_daemon::run(instance, lifetime(on_demand))
}

pub fn start(instance: &Instance, on_demand: bool) -> Result<()> {
    match launch::start(instance, lifetime(on_demand))? {
        (pid, true) => say!("started the daemon as process {pid}"),
        (pid, false) => say!("the daemon is already running as process {pid}"),
    }
    Ok(())
}

pub fn stop(instance: &Instance) -> Result<()> {
    match Client::connect(instance)? {
        Some(client) => client.stop(instance).map(|()| say!("stopped the daemon")),
        None => {
            say!("no daemon is running");
            Ok(())
        }
    }
}

pub fn reload(instance: &Instance) -> Result<()> {
    super::ask(instance, &Request::Reload).map(|_| say!("reloaded {}", instance.config.shown()))
}

pub fn clear(instance: &Instance) -> Result<()> {
    super::ask(instance, &Request::Invalidate { file: None, dry_run: false })?;
    collect(instance, None)
}

pub fn collect(instance: &Instance, size: Option<u64>) -> Result<()> {
    let Response::Collected { before, after } = super::ask(instance, &Request::Collect { size })? else {
        return Err(super::unexpected());
    };
    say!("freed {}; the cache now takes {}", terminal::size(before.saturating_sub(after)), terminal::size(after));
    Ok(())
}
