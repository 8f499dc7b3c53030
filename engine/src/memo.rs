//! The solvers of recently built files. A solve gives the same answer without one, only more slowly.

use std::collections::VecDeque;
use std::sync::Arc;

use optd_jobs::Digest;
use optd_passes::{Record, Solver};
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

/// Older files are forgotten once this many functions are remembered.
const MAX_FUNCTIONS: usize = 10_000;

#[derive(Default)]
pub struct Memo {
    pub solver: Solver,
    /// The names of the symbols that the solver holds.
    pub symbols: Vec<Arc<str>>,
    /// The decoded records of the last solve.
    pub records: FxHashMap<Digest, Arc<Record>>,
}

/// The most recent first.
#[derive(Default)]
pub struct Memos(Mutex<VecDeque<(String, Memo)>>);

impl Memos {
    pub fn take(&self, file: &str) -> Memo {
        let mut memos = self.0.lock();
        let position = memos.iter().position(|(known, _)| known == file);
        position.and_then(|position| memos.remove(position)).map(|(_, memo)| memo).unwrap_or_default()
    }

    pub fn keep(&self, file: &str, memo: Memo) {
        let mut memos = self.0.lock();
        memos.push_front((file.into(), memo));
        let mut functions = 0;
        memos.retain(|(_, memo)| {
            let newer = functions;
            functions += memo.records.len() + 10;
            newer < MAX_FUNCTIONS
        });
    }
}
