//! Where one instance of optd keeps its things.

use std::fs::{DirBuilder, File, Permissions};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, io};

use crate::text::PathText;
use crate::{Context, Error, Result};

/// `sockaddr_un` holds 108 bytes.
const MAX_SOCKET_PATH: usize = 100;

#[derive(Clone, Debug)]
pub struct Instance {
    /// Holds only what can be computed again.
    pub cache: PathBuf,
    /// Watches, counters, locks and the log.
    pub state: PathBuf,
    pub socket: PathBuf,
    pub config: PathBuf,
}

fn variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).and_then(|value| std::path::absolute(value).ok())
}

pub(crate) fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

impl Instance {
    /// The one that `OPTD_DIR` names, or else the user's own in the XDG folders.
    pub fn locate() -> Result<Self> {
        if let Some(root) = variable("OPTD_DIR") {
            let [cache, state, socket, config] =
                ["cache", "state", "optd.sock", "config.toml"].map(|name| root.join(name));
            return Ok(Self { cache, state, socket, config });
        }
        let xdg = |name, default: &str| {
            let base = variable(name).or_else(|| Some(env::home_dir()?.join(default)));
            Ok(base.ok_or_else(|| Error("there is no home folder; set OPTD_DIR".into()))?.join("optd"))
        };
        let state = xdg("XDG_STATE_HOME", ".local/state")?;
        // Not XDG_RUNTIME_DIR: cron and ssh sessions may lack it, and would then look for the daemon elsewhere.
        let socket = state.join("optd.sock");
        Ok(Self {
            cache: xdg("XDG_CACHE_HOME", ".cache")?,
            state,
            socket,
            config: xdg("XDG_CONFIG_HOME", ".config")?.join("config.toml"),
        })
    }

    pub fn log(&self) -> PathBuf {
        self.state.join("optd.log")
    }

    /// Creates the folders. Whoever can write them can choose what code gets linked, so they must be the user's own.
    pub fn prepare(&self) -> Result<()> {
        // Before, so that a user who is refused leaves nothing in the owner's way.
        self.check_owners()?;
        create_private(&self.state)
            .context(|| format!("cannot create {}; set OPTD_DIR to a folder you can write", self.state.shown()))?;
        // Without a cache folder builds still work, and `optd status` says why nothing is kept.
        _ = create_private(&self.cache);
        self.check_owners()?;
        for folder in [&self.cache, &self.state] {
            if folder.metadata().is_ok_and(|metadata| metadata.is_dir() && metadata.mode() & 0o077 != 0) {
                // Some file systems have no modes, and are private or not as they were mounted.
                _ = std::fs::set_permissions(folder, Permissions::from_mode(0o700));
            }
        }
        Ok(())
    }

    fn check_owners(&self) -> Result<()> {
        let sudoer = env::var("SUDO_UID").ok().and_then(|user| user.parse().ok()).filter(|&user| user != 0);
        for folder in [&*self.cache, &*self.state].into_iter().chain(self.socket.parent()) {
            let existing = folder.ancestors().find_map(|nearest| Some((nearest, nearest.metadata().ok()?.uid())));
            // Under `sudo -E`, a folder that is yet to be made is meant for the user who ran sudo.
            if let Some((nearest, owner)) = existing
                && owner != rustix::process::geteuid().as_raw()
                && (nearest == folder || Some(owner) == sudoer)
            {
                let nearest = nearest.shown();
                return Err(Error(format!("{nearest} belongs to another user; set OPTD_DIR to a folder of your own")));
            }
        }
        Ok(())
    }

    pub fn can_write_cache(&self) -> bool {
        self.cache.is_dir() && rustix::fs::access(&self.cache, rustix::fs::Access::WRITE_OK).is_ok()
    }

    /// Opens one of the instance's lock files, without locking it.
    pub fn lock_file(&self, name: &str) -> Result<File> {
        let path = self.state.join(name);
        File::options().create(true).append(true).open(&path).context(|| format!("cannot open {}", path.shown()))
    }

    /// Calls `action` with a path to the socket that is short enough to bind or connect to.
    pub fn with_socket<T>(&self, action: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
        match (self.socket.parent(), self.socket.file_name()) {
            (Some(folder), Some(name)) if self.socket.as_os_str().len() > MAX_SOCKET_PATH => {
                let folder = File::open(folder)?;
                action(&Path::new("/proc/self/fd").join(folder.as_raw_fd().to_string()).join(name))
            }
            _ => action(&self.socket),
        }
    }
}

/// One of optd's programs, all of which are installed side by side.
pub fn program(name: &str) -> Result<PathBuf> {
    Ok(env::current_exe().context(|| "cannot tell where optd is installed".into())?.with_file_name(name))
}
