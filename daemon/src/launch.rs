//! `optd start`: puts a daemon in the background, cut off from whatever started it.

use std::fs::{self, File, TryLockError};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::client::Client;
use crate::config::Config;
use crate::instance::{self, Instance};
use crate::text::PathText;
use crate::{Context, Error, Lifetime, Result};

const START_LIMIT: Duration = Duration::from_secs(120);
/// The client whose turn it is may have been suspended.
const TURN_LIMIT: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(2);

/// Variables that tie a process to the build or the service that it was started from.
const NOT_INHERITED: [&str; 10] = [
    "MAKEFLAGS",
    "MFLAGS",
    "CARGO_MAKEFLAGS",
    "TMPDIR",
    "TMP",
    "TEMP",
    "NOTIFY_SOCKET",
    "LISTEN_FDS",
    "LISTEN_PID",
    "WATCHDOG_USEC",
];

/// Returns once a daemon answers, with its process id and whether it is a new one.
pub fn start(instance: &Instance, lifetime: Lifetime) -> Result<(u32, bool)> {
    Config::load(&instance.config)?;
    instance.prepare()?;
    // Of many clients that find no daemon, the first starts one and the others find it. Where there are no locks
    // each starts one, and all but one of those leave at once.
    let turn = instance.lock_file("start.lock")?;
    let begun = Instant::now();
    while matches!(turn.try_lock(), Err(TryLockError::WouldBlock)) && begun.elapsed() < TURN_LIMIT {
        std::thread::sleep(POLL);
    }
    if let Some(client) = Client::connect_to_installed(instance)? {
        return Ok((client.pid(), false));
    }

    let log_path = instance.log();
    let log = File::options()
        .create(true)
        .append(true)
        .open(&log_path)
        .context(|| format!("cannot open {}", log_path.shown()))?;

    // A build would hang on a pipe, lock or jobserver of its own that the daemon kept open.
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
    let mut command = Command::new(instance::program("optd")?);
    command.args(["daemon", "--detached"]).args((lifetime == Lifetime::UntilIdle).then_some("--on-demand"));
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
    for name in NOT_INHERITED {
        command.env_remove(name);
    }
    let mut daemon = command.spawn().context(|| "cannot run optd daemon".into())?;

    let begun = Instant::now();
    while begun.elapsed() < START_LIMIT {
        let ended = daemon.try_wait();
        if let Some(client) = Client::connect(instance)? {
            return Ok((client.pid(), client.pid() == daemon.id()));
        }
        if let Ok(Some(status)) = ended {
            // On a loaded machine it can come and go between two looks.
            if status.success() {
                return Ok((daemon.id(), true));
            }
            let log = fs::read(&log_path).unwrap_or_default();
            let log = String::from_utf8_lossy(&log);
            return Err(Error(format!(
                "the daemon ended with {status}: {}",
                log.lines().last().unwrap_or("it said nothing")
            )));
        }
        std::thread::sleep(POLL);
    }
    Err(Error(format!("the daemon has not come up; see {}", log_path.shown())))
}
