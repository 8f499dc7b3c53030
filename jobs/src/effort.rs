//! CPU time, by which optd says what it has saved.

use bincode::{Decode, Encode};
use rustix::time::{ClockId, clock_gettime};

/// What a job took, in microseconds.
#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct Effort {
    pub all: u64,
    /// In LLVM's passes and its code generator, which is what a hit saves.
    pub in_passes: u64,
}

/// The CPU time that this thread has had.
pub fn thread_microseconds() -> u64 {
    let time = clock_gettime(ClockId::ThreadCPUTime);
    time.tv_sec as u64 * 1_000_000 + time.tv_nsec as u64 / 1000
}
