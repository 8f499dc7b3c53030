//! A number that changes when what a user of the store remembers of it may have become untrue.

use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

#[derive(Default)]
pub struct Epoch {
    number: AtomicU64,
    /// Bytes written since writing last advanced the number.
    written: AtomicU64,
}

impl Epoch {
    pub fn get(&self) -> u64 {
        self.number.load(SeqCst)
    }

    /// Call it after the loss, so that whoever sees the new number also sees what is gone.
    pub fn advance(&self) {
        self.number.fetch_add(1, SeqCst);
    }

    /// Entries that are in use get touched several times before enough is written to evict them.
    pub fn count_written(&self, bytes: u64, limit: u64) {
        if self.written.fetch_add(bytes, SeqCst) + bytes >= limit / 8 {
            self.written.store(0, SeqCst);
            self.advance();
        }
    }
}
