//! Gets jobs done: from the store, from the shared cache or from a worker. Knows nothing of the graph.

pub mod batch;
pub mod cancel;
pub mod outcome;
pub mod pool;
mod remarks;
pub mod runner;
pub mod seats;
pub mod shared;
mod toolchain;
pub mod verify;
pub mod worker;
