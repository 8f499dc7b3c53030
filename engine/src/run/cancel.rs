//! How a build is called off, and why one ends early.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use optd_jobs::{Failure, Fallback, Reason};

/// How often whoever waits looks at its [`Cancel`].
pub const CANCEL_CHECK: Duration = Duration::from_millis(50);

/// Set to abandon a build. Its queued jobs are dropped, and a running one is killed unless another build wants it.
#[derive(Clone, Debug, Default)]
pub struct Cancel(Arc<AtomicBool>);

impl Cancel {
    pub fn cancel(&self) {
        self.0.store(true, Relaxed);
    }

    pub fn is_cancelled(&self) -> bool {
        self.0.load(Relaxed)
    }
}

/// Why a way of building came to nothing.
#[derive(Debug)]
pub enum Stop {
    Cancelled,
    Failed(Failure),
    /// It needs the bytes of these inputs.
    Unread(Vec<u32>),
}

impl From<Failure> for Stop {
    fn from(failure: Failure) -> Self {
        Self::Failed(failure)
    }
}

impl From<Fallback> for Stop {
    fn from(fallback: Fallback) -> Self {
        Self::Failed(Failure::Refused(fallback))
    }
}

pub fn split_failed(detail: impl ToString) -> Fallback {
    Fallback::new(Reason::SplitFailed, detail.to_string())
}
