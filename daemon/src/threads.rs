//! Starting threads, which the system may refuse at any time.

use std::io;
use std::time::Duration;

use optd_engine::RAISE_LIMITS;

use crate::{Error, Result};

const ATTEMPTS: u32 = 20;
const PAUSE: Duration = Duration::from_millis(50);

fn refused(error: io::Error) -> Error {
    let cause = format!("the daemon cannot start a thread: {error}; {RAISE_LIMITS}");
    tracing::warn!(fault = "thread", "{cause}");
    Error(cause)
}

pub fn spawn(work: impl FnOnce() + Send + 'static) -> Result<()> {
    std::thread::Builder::new().spawn(work).map(drop).map_err(refused)
}

/// Keeps trying for a second, since clients that finish free their threads.
pub fn patiently<T>(mut spawn: impl FnMut(std::thread::Builder) -> io::Result<T>) -> Result<T> {
    for _ in 1..ATTEMPTS {
        if let Ok(thread) = spawn(std::thread::Builder::new()) {
            return Ok(thread);
        }
        std::thread::sleep(PAUSE);
    }
    spawn(std::thread::Builder::new()).map_err(refused)
}
