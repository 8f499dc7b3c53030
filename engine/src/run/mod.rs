//! Gets jobs done: from the store, from the shared cache or from a worker, here or on a farm. Knows nothing of the graph.

pub mod batch;
pub mod cancel;
pub mod farm;
pub mod outcome;
pub mod pool;
mod queue;
mod remarks;
pub mod runner;
pub mod seats;
pub mod shared;
pub mod toolchain;
pub mod verify;
pub mod worker;
