//! The threads that requests run on.
//!
//! Names and credentials are looked up on blocking threads, and tokio panics if the system refuses it one while it has
//! none. So the first starts here, where that is an error, and stays until the connection goes.

use std::panic::catch_unwind;
use std::time::Duration;
use std::{io, thread};

use tokio::runtime::{self, Builder, Handle};

const MAX_BLOCKING_THREADS: usize = 4;
const FOR_GOOD: Duration = Duration::from_secs(u32::MAX as u64);

pub struct Runtime {
    pub handle: Handle,
    threads: Option<runtime::Runtime>,
}

impl Runtime {
    pub fn start() -> io::Result<Self> {
        // The room that this finds may still be gone a moment later.
        let check_room = || thread::Builder::new().spawn(|| ()).map(|probe| drop(probe.join()));
        let start = || {
            check_room()?;
            let mut builder = Builder::new_multi_thread();
            builder.worker_threads(1).max_blocking_threads(MAX_BLOCKING_THREADS).thread_keep_alive(FOR_GOOD);
            let threads = builder.thread_name("remote").enable_all().build()?;
            check_room()?;
            drop(threads.spawn_blocking(|| ()));
            io::Result::Ok(threads)
        };
        let threads = catch_unwind(start).map_err(|_| io::ErrorKind::WouldBlock)??;
        Ok(Self { handle: threads.handle().clone(), threads: Some(threads) })
    }
}

impl Drop for Runtime {
    /// Does not wait for a lookup that hangs.
    fn drop(&mut self) {
        if let Some(threads) = self.threads.take() {
            threads.shutdown_background();
        }
    }
}
