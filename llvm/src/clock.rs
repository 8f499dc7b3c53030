//! The CPU time of a job, and how much of it a plain compiler would have spent too.

use std::cell::Cell;

use optd_jobs::{Effort, thread_microseconds};

thread_local! {
    static IN_PASSES: Cell<u64> = const { Cell::new(0) };
}

/// Runs LLVM's passes or its code generator.
pub fn passes<T>(run: impl FnOnce() -> T) -> T {
    let (begun, result) = (thread_microseconds(), run());
    IN_PASSES.set(IN_PASSES.get() + thread_microseconds().saturating_sub(begun));
    result
}

pub fn job<T>(run: impl FnOnce() -> T) -> (T, Effort) {
    IN_PASSES.set(0);
    let (begun, result) = (thread_microseconds(), run());
    (result, Effort { all: thread_microseconds().saturating_sub(begun), in_passes: IN_PASSES.get() })
}
