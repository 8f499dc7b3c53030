//! The daemon's log, which is its standard error.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::fmt::writer::MakeWriterExt;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Registry, reload};

use crate::faults::Faults;

const LIMIT: u64 = 8 << 20;

pub struct Log {
    /// Always lets warnings through, since faults are among them.
    heard: reload::Handle<LevelFilter, Registry>,
    written: Arc<Mutex<LevelFilter>>,
    pub faults: Faults,
}

impl Log {
    pub fn start(level: LevelFilter) -> Self {
        let (filter, heard) = reload::Layer::new(level.max(LevelFilter::WARN));
        let log = Self { heard, written: Arc::new(Mutex::new(level)), faults: Faults::default() };
        let written = log.written.clone();
        let writer = std::io::stderr.with_filter(move |event| *event.level() <= *written.lock());
        let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false).log_internal_errors(false);
        _ = tracing_subscriber::registry().with(filter).with(lines).with(log.faults.clone()).try_init();
        log
    }

    pub fn set_level(&self, level: LevelFilter) {
        *self.written.lock() = level;
        _ = self.heard.reload(level.max(LevelFilter::WARN));
    }
}

/// Starts the file afresh once it is large, if it is where this process logs. One older part is kept.
pub fn rotate(path: &Path) {
    let is_ours = |log: &fs::Metadata| rustix::fs::fstat(std::io::stderr()).is_ok_and(|ours| ours.st_ino == log.ino());
    if fs::metadata(path).is_ok_and(|log| log.len() > LIMIT && is_ours(&log))
        && fs::rename(path, path.with_extension("log.old")).is_ok()
        && let Ok(fresh) = File::options().create(true).append(true).open(path)
    {
        _ = rustix::stdio::dup2_stderr(fresh);
    }
}
