//! The daemon around the engine: where an instance lives, its config, its socket, its watches and its lifecycle.
//!
//! [`client`] is the other end of the socket, for commands to use. May depend on `optd-engine`, `optd-jobs` and
//! `optd-remote`, and on `optd-farm` for its settings.

mod activity;
mod builds;
pub mod client;
pub mod config;
mod error;
mod faults;
pub mod files;
pub mod inputs;
pub mod instance;
pub mod launch;
mod lifecycle;
mod logging;
mod ownership;
pub mod process;
pub mod protocol;
mod server;
mod shared;
pub mod text;
mod threads;
pub mod transfer;
mod watch;

pub use error::{Context, Error, Result};
pub use lifecycle::{Lifetime, run};
/// For the daemon's binary to install. A warm build is mostly small allocations.
pub use mimalloc::MiMalloc as Allocator;
pub use watch::validate as validate_watch;
