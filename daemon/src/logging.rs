//! The daemon's log, which is its standard error.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::layer::{Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Registry, reload};

use crate::faults::Faults;

const LIMIT: u64 = 8 << 20;

pub struct Log {
    level: reload::Handle<LevelFilter, Registry>,
    /// Kept whatever the level.
    pub faults: Faults,
}

impl Log {
    pub fn start(level: LevelFilter) -> Self {
        let (filter, level) = reload::Layer::new(level);
        let lines =
            tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
        let faults = Faults::default();
        let layers = lines.with_filter(filter).and_then(faults.clone().with_filter(LevelFilter::WARN));
        _ = tracing_subscriber::registry().with(layers).try_init();
        Self { level, faults }
    }

    pub fn set_level(&self, level: LevelFilter) {
        _ = self.level.reload(level);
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
