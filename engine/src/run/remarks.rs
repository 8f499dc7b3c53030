//! What a worker writes to its standard error. It can quote the user's IR, so it reaches the log only as a message.

use std::fs::File;
use std::io::{self, Read, Seek};

use rustix::fs::{MemfdFlags, memfd_create};

/// Of what one job writes, the log gets this much.
const MAX_BYTES: u64 = 1 << 20;

/// A file in memory, since nobody would be there to empty a pipe.
pub struct Remarks(File);

impl Remarks {
    pub fn new() -> io::Result<Self> {
        Ok(Self(memfd_create("optd-worker", MemfdFlags::CLOEXEC)?.into()))
    }

    /// The worker's end, which shares the position in the file.
    pub fn writer(&self) -> io::Result<File> {
        self.0.try_clone()
    }

    fn take(&self) -> io::Result<Vec<u8>> {
        let (mut file, mut bytes) = (&self.0, Vec::new());
        if file.stream_position()? > 0 {
            file.rewind()?;
            file.take(MAX_BYTES).read_to_end(&mut bytes)?;
            file.set_len(0)?;
            file.rewind()?;
        }
        Ok(bytes)
    }

    /// Logs what is new, and returns its last line. The worker must be idle or gone.
    pub fn log(&self) -> Option<String> {
        let bytes = self.take().ok()?;
        let text = String::from_utf8_lossy(&bytes);
        for line in text.lines() {
            tracing::info!("a worker said: {line}");
        }
        text.lines().next_back().map(str::to_owned)
    }
}
