//! What `explain`, `invalidate` and `analyze` know of a program's builds. No build takes a result from here.

pub mod explain;
pub mod findings;
pub mod invalidate;
pub mod kept;
pub mod rebuild;
pub mod record;
mod revision;
mod ripple;
pub mod trace;
mod tracing;
mod withheld;
