//! The daemon around the engine: where an instance lives, its config, its socket, its watches and its lifecycle.
//!
//! [`client`] is the other end of the socket, for commands to use. May depend on `optd-engine`, `optd-jobs` and
//! `optd-remote`.

mod activity;
mod builds;
pub mod client;
pub mod config;
mod faults;
pub mod files;
pub mod inputs;
pub mod instance;
pub mod launch;
mod lifecycle;
mod logging;
pub mod process;
pub mod protocol;
mod server;
mod shared;
mod tenure;
pub mod text;
mod threads;
mod watch;

pub use lifecycle::{Lifetime, run};
/// For the daemon's binary to install. A warm build is mostly small allocations.
pub use mimalloc::MiMalloc as Allocator;
pub use watch::check_spelling;

/// A failure, worded for the user: the thing, the cause and the way out.
#[derive(Clone, Debug, thiserror::Error, bincode::Encode, bincode::Decode)]
#[error("{0}")]
pub struct Error(pub String);

pub type Result<T> = std::result::Result<T, Error>;

/// Puts what was being attempted in front of a lower-level error.
pub trait Context<T> {
    fn context(self, attempt: impl FnOnce() -> String) -> Result<T>;
}

impl<T, E: std::fmt::Display> Context<T> for std::result::Result<T, E> {
    fn context(self, attempt: impl FnOnce() -> String) -> Result<T> {
        self.map_err(|cause| Error(format!("{}: {cause}", attempt())))
    }
}
