//! Whether a daemon is still the instance's own. Its folder can be deleted, and made again by another daemon.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use crossbeam::channel::{Receiver, bounded, never, tick};
use notify::{EventKindMask, RecommendedWatcher, RecursiveMode, Watcher};
use parking_lot::Mutex;

use crate::files::{FileId, identity, is_absence};
use crate::instance::Instance;

/// Held for as long as a daemon runs. sled's own lock cannot tell a second daemon from a damaged database.
pub const LOCK: &str = "daemon.lock";

/// Without inotify.
const POLL: Duration = Duration::from_secs(2);

pub struct Ownership {
    /// `None` on a file system that has no locks.
    lock: Option<(PathBuf, File)>,
    /// `None` while none is bound, and if it is systemd's.
    socket: Mutex<Option<(PathBuf, FileId)>>,
}

impl Ownership {
    pub fn new(instance: &Instance, lock: Option<File>) -> Self {
        Self { lock: lock.map(|file| (instance.state.join(LOCK), file)), socket: Default::default() }
    }

    /// To be called once the socket is bound.
    pub fn claim_socket(&self, instance: &Instance) -> io::Result<()> {
        *self.socket.lock() = Some((instance.socket.clone(), identity(instance.socket.metadata()?)));
        Ok(())
    }

    /// Whether no client can reach this daemon any more.
    pub fn has_lost_socket(&self) -> bool {
        self.socket.lock().as_ref().is_some_and(|(path, ours)| match path.metadata() {
            Ok(found) => identity(found) != *ours,
            Err(error) => is_absence(&error),
        })
    }

    /// Delivers whenever the socket may have gone, for as long as the watcher is kept.
    pub fn removals(&self) -> (Option<RecommendedWatcher>, Receiver<Instant>) {
        let Some((socket, _)) = self.socket.lock().clone() else { return (None, never()) };
        let (alarm, alarms) = bounded(1);
        // It may be gone already.
        _ = alarm.try_send(Instant::now());
        let kinds = notify::Config::default().with_event_kinds(EventKindMask::REMOVE | EventKindMask::MODIFY_NAME);
        let kernel =
            RecommendedWatcher::new(move |_| _ = alarm.try_send(Instant::now()), kinds).and_then(|mut kernel| {
                kernel.watch(&socket.with_file_name(""), RecursiveMode::NonRecursive).map(|()| kernel)
            });
        kernel.map_or_else(|_| (None, tick(POLL)), |kernel| (Some(kernel), alarms))
    }

    /// Whether the state and the cache may be another daemon's by now.
    pub fn is_displaced(&self) -> bool {
        let is_in_place =
            |(path, file): &(PathBuf, File)| path.metadata().map(identity).ok() == file.metadata().map(identity).ok();
        self.has_lost_socket() && !self.lock.as_ref().is_some_and(is_in_place)
    }

    pub fn remove_socket(&self) {
        if !self.has_lost_socket()
            && let Some((path, _)) = self.socket.lock().take()
        {
            _ = fs::remove_file(path);
        }
    }
}
