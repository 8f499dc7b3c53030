//! A client of the Remote Execution API v2, and the rule for which jobs are worth sending to it.
//!
//! A [`Connection`] installs a [`Program`] once, and then runs it on any number of inputs. [`Backlog`] divides a build's
//! waiting jobs between local workers and batches, and [`Frontier`] finds the call chains that travel whole. Neither has a
//! clock or I/O, so the benchmark can replay them.
//!
//! Knows nothing of what jobs or inputs hold. May depend on `optd-remote`, for its threads. Only `grpc` names tonic and the
//! API's messages, and without the cargo feature of that name no connection opens.

#[cfg(not(feature = "grpc"))]
mod absent;
mod action;
mod batching;
#[cfg(feature = "grpc")]
mod grpc;
mod pace;
mod regions;
mod settings;

#[cfg(not(feature = "grpc"))]
pub use absent::{Connection, Installed};
pub use action::{Ended, Fault, Program, Traffic};
pub use batching::{Backlog, Conditions};
#[cfg(feature = "grpc")]
pub use grpc::{Connection, Installed};
pub use pace::{Paces, Size};
pub use regions::{Frontier, Function, Region};
pub use settings::{Address, Headers, Mode, Properties, Settings, Tls};
