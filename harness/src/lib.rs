//! What the tests and the benchmark share: a private optd instance to run commands in, and real programs to build.
//!
//! It drives the installed binaries from outside; only the benchmarks of the store and the farm use optd's crates. It is never
//! shipped, so it panics, with the command and its output, where the product would return an error.

pub mod applications;
pub mod crates;
pub mod kernels;
pub mod lto;
mod process;
pub mod programs;
pub mod proxy;
mod sandbox;
pub mod servers;
mod suite;

pub use process::{cpu_seconds, run, stdout};
pub use sandbox::{Built, Daemon, Sandbox, UNOPTIMIZED};
pub use suite::{effort, eventually, seeds, skip};
