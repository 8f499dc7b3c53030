//! `optd daemon`: starting up, telling systemd about it, and shutting down.

use std::fs::{self, File, Permissions, TryLockError};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, after, bounded, never, select, tick};
use optd_engine::{Counters, Engine};
use sd_notify::NotifyState;

use crate::activity::Activity;
use crate::client::Client;
use crate::config::Config;
use crate::instance::{self, Instance};
use crate::logging::Log;
use crate::ownership::{LOCK, Ownership};
use crate::server::Server;
use crate::text::PathText;
use crate::watch::{WatchFile, Watcher};
use crate::{Context, Error, Result, files, process};

/// How long a daemon that is still shutting down gets to let go of the lock.
const HANDOVER_LIMIT: Duration = Duration::from_secs(30);

/// How long after a build the counters and the times of use are saved, however many builds follow it.
const SAVE_DELAY: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lifetime {
    UntilStopped,
    /// Or until it has long had nothing to do and nothing to watch.
    UntilIdle,
}

/// Serves until SIGINT, SIGTERM or SIGHUP.
pub fn run(instance: Instance, lifetime: Lifetime) -> Result<()> {
    // This edits the environment, so it comes before any thread.
    let activated =
        listenfd::ListenFd::from_env().take_unix_listener(0).context(|| "cannot use systemd's socket".into())?;
    if lifetime == Lifetime::UntilIdle {
        process::shed_restrictions();
    }
    let config = Config::load(&instance.config)?;
    let log = Log::start(config.log_level, instance.log());

    instance.prepare()?;
    let lock = lock(&instance, activated.is_some())?;
    let owns_socket = activated.is_none();
    // Without a lock, having the socket is what makes this the one daemon.
    let early = if lock.is_none() && owns_socket { Some(listen_if_alone(&instance)?) } else { activated };
    let ownership = Arc::new(Ownership::new(&instance, lock));
    let (stop, stopped) = bounded(1);
    ctrlc::set_handler(move || _ = stop.try_send(())).context(|| "cannot handle signals".into())?;
    _ = std::env::set_current_dir("/");

    // Opening the cache can mean rebuilding its index.
    _ = sd_notify::notify(&[NotifyState::ExtendTimeoutUsec(600_000_000)]);
    let counters_path = instance.state.join("counters.json");
    let counters: Counters =
        fs::read(&counters_path).ok().and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default();
    let engine = Arc::new(Engine::new(&instance.cache, instance::program("optd-worker")?, config.resources, counters));
    engine.remote().configure(&config.remote);
    engine.set_farm(config.farm.as_ref());
    let (activity, active) = Activity::new();
    let saved = WatchFile::new(instance.state.join("watches.json"), ownership.clone());
    let watcher =
        Watcher::start(engine.clone(), activity.clone(), saved, config.watches.clone(), config.resources.workers)?;

    let listener = early.map_or_else(|| take_over_socket(&instance), Ok)?;
    if owns_socket {
        ownership.claim_socket(&instance).context(|| format!("cannot listen at {}", instance.socket.shown()))?;
    }
    let server = Server::start(listener, instance.clone(), engine.clone(), watcher, activity, config, log)?;
    tracing::info!(pid = std::process::id(), socket = %instance.socket.shown(), "ready");
    _ = sd_notify::notify(&[NotifyState::Ready]);

    let save = || {
        if ownership.is_displaced() {
            return;
        }
        engine.save_records();
        engine.store().flush();
        let json = serde_json::to_vec(&*engine.counters()).map_err(std::io::Error::other);
        if let Err(error) = json.and_then(|json| files::replace(&counters_path, &json)) {
            tracing::warn!(%error, "cannot save the counters");
        }
    };
    idle(&server, &ownership, lifetime, &stopped, &active, &save);

    _ = sd_notify::notify(&[NotifyState::Stopping]);
    ownership.remove_socket();
    server.stop();
    save();
    engine.store().wait_for_eviction();
    tracing::info!("stopped");
    Ok(())
}

/// Sleeps until it is time to stop, waking only to save after work, when its socket may be gone and to feed
/// systemd's watchdog.
fn idle(
    server: &Server,
    ownership: &Ownership,
    lifetime: Lifetime,
    stopped: &Receiver<()>,
    active: &Receiver<()>,
    save: &dyn Fn(),
) {
    let watchdog = sd_notify::watchdog_enabled().map_or_else(never, |period| tick(period / 2));
    let exit_timer = || match lifetime {
        Lifetime::UntilIdle => after(server.idle_timeout()),
        Lifetime::UntilStopped => never(),
    };
    let (_kernel, removals) = ownership.removals();
    let (mut unsaved, mut exit) = (None, exit_timer());
    loop {
        select! {
            recv(stopped) -> _ => return,
            recv(active) -> _ => {
                unsaved.get_or_insert_with(|| after(SAVE_DELAY));
                exit = exit_timer();
                server.follow_toolchain();
            }
            recv(unsaved.clone().unwrap_or_else(never)) -> _ => {
                unsaved = None;
                save();
            }
            recv(exit) -> _ => if server.stop_if_idle() { return },
            recv(removals) -> _ => if ownership.has_lost_socket() {
                return tracing::warn!("the socket was deleted, so no command can reach this daemon");
            },
            // The status comes from the watcher's thread and the pool, so getting one shows that both are alive.
            recv(watchdog) -> _ => if server.status().is_ok() { _ = sd_notify::notify(&[NotifyState::Watchdog]) },
        }
    }
}

/// `None` on a file system that has no locks.
fn lock(instance: &Instance, socket_is_ours: bool) -> Result<Option<File>> {
    let file = instance.lock_file(LOCK)?;
    let begun = Instant::now();
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::WouldBlock) => {}
            Err(TryLockError::Error(error)) => {
                tracing::warn!("cannot lock a file in {}: {error}", instance.state.shown());
                return Ok(None);
            }
        }
        let running = if socket_is_ours { None } else { Client::connect(instance)? };
        if running.is_some() || begun.elapsed() > HANDOVER_LIMIT {
            return Err(already_running(running));
        }
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn already_running(daemon: Option<Client>) -> Error {
    let which = daemon.map(|client| format!(" as process {}", client.pid())).unwrap_or_default();
    Error(format!("a daemon is already running{which}; `optd stop` ends it"))
}

fn listen_if_alone(instance: &Instance) -> Result<UnixListener> {
    let taken = instance.socket.exists();
    match Client::connect(instance)? {
        None if taken => take_over_socket(instance),
        None => listen(instance),
        running => Err(already_running(running)),
    }
}

/// A socket that is already there is a dead daemon's.
fn take_over_socket(instance: &Instance) -> Result<UnixListener> {
    if fs::remove_file(&instance.socket).is_ok() {
        tracing::warn!(fault = "daemon", "the daemon before this one was killed or crashed");
    }
    listen(instance)
}

fn listen(instance: &Instance) -> Result<UnixListener> {
    let bound = instance.with_socket(|path| {
        let listener = UnixListener::bind(path)?;
        fs::set_permissions(path, Permissions::from_mode(0o600)).map(|()| listener)
    });
    bound.context(|| format!("cannot listen at {}", instance.socket.shown()))
}
