//! The daemon's log, which is its standard error.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use parking_lot::Mutex;
use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::fmt::writer::MakeWriterExt;
use tracing_subscriber::layer::SubscriberExt;
use tracing_subscriber::util::SubscriberInitExt;
use tracing_subscriber::{Registry, reload};

use crate::faults::Faults;
use crate::files::identity;
use crate::text::harmless;

const LIMIT: u64 = 8 << 20;
const WIRE: [&str; 4] = ["h2", "hyper", "tonic", "tower"];

pub struct Log {
    /// Always lets warnings through, since faults are among them.
    heard: reload::Handle<LevelFilter, Registry>,
    written: Arc<Mutex<LevelFilter>>,
    pub faults: Faults,
}

impl Log {
    /// `file` is where standard error goes if the daemon is in the background.
    pub fn start(level: LevelFilter, file: PathBuf) -> Self {
        let (filter, heard) = reload::Layer::new(level.max(LevelFilter::WARN));
        let log = Self { heard, written: Arc::new(Mutex::new(level)), faults: Faults::default() };
        let written = log.written.clone();
        let writer = Arc::new(Lines(Mutex::new(file))).with_filter(move |event| *event.level() <= *written.lock());
        let lines = tracing_subscriber::fmt::layer().with_writer(writer).with_target(false).log_internal_errors(false);
        // These libraries trace what goes over the wire, which has credentials in it.
        let is_told = filter_fn(|event| !WIRE.iter().any(|library| event.target().starts_with(library)));
        _ = tracing_subscriber::registry().with(filter).with(is_told).with(lines).with(log.faults.clone()).try_init();
        log
    }

    pub fn set_level(&self, level: LevelFilter) {
        *self.written.lock() = level;
        _ = self.heard.reload(level.max(LevelFilter::WARN));
    }
}

/// Takes one event in each write, and makes one line of it.
struct Lines(Mutex<PathBuf>);

impl Write for &Lines {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let line = harmless(String::from_utf8_lossy(event).trim_end()) + "\n";
        let file = self.0.lock();
        // Failing that, a long log is better than none.
        _ = make_room(&file, line.len() as u64);
        io::stderr().write_all(line.as_bytes()).map(|()| event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Starts the file afresh if it would pass the limit, and is where this process logs. One older part is kept.
fn make_room(path: &Path, length: u64) -> io::Result<()> {
    let log = fs::metadata(path)?;
    if log.len() + length <= LIMIT {
        return Ok(());
    }
    let ours = File::from(io::stderr().as_fd().try_clone_to_owned()?).metadata()?;
    if identity(ours) == identity(log) {
        fs::rename(path, path.with_extension("log.old"))?;
        rustix::stdio::dup2_stderr(File::options().create(true).append(true).open(path)?)?;
    }
    Ok(())
}
