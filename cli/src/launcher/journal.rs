//! What became of each command: a log, and the totals that `optd status` shows.
//!
//! Both are plain files in the state folder, since most refusals never meet a daemon.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use optd_daemon::instance::Instance;
use optd_daemon::{Context, Result, files};
use optd_engine::Built;
use serde::{Deserialize, Serialize};

use super::compile::Finished;
use super::refusal::{Reason, Refusal};
use super::triage::Arguments;

/// The log is moved aside at this size, over the one before.
const LOG_LIMIT: u64 = 2 << 20;
const MAX_NAMES: usize = 10;
const MAX_OPTIONS: usize = 40;
const MAX_DETAIL: usize = 300;
/// A launcher can be suspended while it holds the lock, and no count is worth stalling a build for.
const LOCK_PATIENCE: Duration = Duration::from_secs(1);

/// One line of the log.
#[derive(Serialize)]
pub struct Entry {
    time: String,
    file: Option<String>,
    output: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    link: bool,
    #[serde(flatten)]
    outcome: Outcome,
    /// Until the real compiler took over, if it did.
    milliseconds: u128,
}

#[derive(Serialize)]
#[serde(tag = "outcome", rename_all = "kebab-case")]
enum Outcome {
    PerFunction {
        functions: usize,
        rebuilt: usize,
        first_rebuilt: Vec<String>,
        /// The reason for each group of functions that was compiled in one piece.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        unsplit: Vec<String>,
    },
    Whole {
        reason: &'static str,
        detail: String,
        cached: bool,
    },
    SourceError,
    RealCompiler(Refusal),
}

impl Outcome {
    fn of(built: std::result::Result<&Built, &Refusal>) -> Self {
        let brief =
            |detail: &str| detail.lines().next().unwrap_or_default().chars().take(MAX_DETAIL).collect::<String>();
        match built {
            Err(refusal) => Self::RealCompiler(refusal.reason.because(brief(&refusal.detail))),
            Ok(Built { fallback: Some(fallback), rebuilt, .. }) => Self::Whole {
                reason: fallback.reason.name(),
                detail: brief(&fallback.detail),
                cached: rebuilt.is_empty(),
            },
            Ok(built) => Self::PerFunction {
                functions: built.functions,
                rebuilt: built.rebuilt.len(),
                first_rebuilt: built.rebuilt.iter().take(MAX_NAMES).map(|name| brief(name)).collect(),
                unsplit: built.unsplit.iter().take(MAX_NAMES).map(|group| group.reason.clone()).collect(),
            },
        }
    }
}

fn now() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now().max(SystemTime::UNIX_EPOCH)).to_string()
}

impl Entry {
    /// For a Rust program.
    pub fn of_link(output: &Path, built: std::result::Result<&Built, &Refusal>, elapsed: Duration) -> Self {
        let (output, outcome) = (Some(files::identify(output)), Outcome::of(built));
        Self { time: now(), file: None, output, link: true, outcome, milliseconds: elapsed.as_millis() }
    }

    /// For a crate, or a whole command of cargo's, that is built without optd.
    pub fn of_cargo(refusal: &Refusal) -> Self {
        Self { time: now(), file: None, output: None, link: false, outcome: Outcome::of(Err(refusal)), milliseconds: 0 }
    }

    pub fn new(
        given: &[OsString],
        arguments: &Arguments,
        result: &std::result::Result<Finished, Refusal>,
        elapsed: Duration,
    ) -> Self {
        let built = result.as_ref().and_then(|finished| finished.refusal.as_ref().map_or(Ok(&finished.built), Err));
        let outcome = built.map(Option::as_ref).transpose().map_or(Outcome::SourceError, Outcome::of);
        // `arguments` has lost the bytes that are not UTF-8.
        let exact =
            |word: &str| given.iter().find(|it| it.to_string_lossy() == word).map_or(word.into(), PathBuf::from);
        let file = arguments.subject().map(exact);
        let is_rustc = matches!(result, Err(Refusal { reason: Reason::Rustc, .. }));
        let link = !is_rustc && arguments.triage().is_err_and(|refusal| refusal.reason == Reason::Link);
        let implied = || match link {
            true => Some("a.out".into()),
            false => Some(PathBuf::from(file.as_ref()?.file_name()?).with_extension("o")),
        };
        let output = if arguments.has("-o") { arguments.output().map(PathBuf::from) } else { implied() };
        Self {
            time: now(),
            file: file.map(|file| files::identify(&file)),
            output: output.map(|output| files::identify(&output)),
            link,
            outcome,
            milliseconds: elapsed.as_millis(),
        }
    }
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Totals {
    pub per_function: u64,
    /// How many of those were links.
    pub links: u64,
    /// The functions in those commands, and how many of them LLVM ran for.
    pub functions: u64,
    pub rebuilt: u64,
    /// Compiles in one piece, by the engine's reason.
    pub whole: BTreeMap<String, u64>,
    pub source_errors: u64,
    pub real_compiler: BTreeMap<Reason, u64>,
    /// The latest detail for each of those reasons.
    pub examples: BTreeMap<Reason, String>,
    /// How many commands each option has sent there. A command counts for the first such option that it has.
    pub options: BTreeMap<String, u64>,
}

impl Totals {
    fn add(&mut self, entry: &Entry) {
        match &entry.outcome {
            Outcome::PerFunction { functions, rebuilt, .. } => {
                self.per_function += 1;
                self.links += u64::from(entry.link);
                self.functions += *functions as u64;
                self.rebuilt += *rebuilt as u64;
            }
            Outcome::Whole { reason, .. } => *self.whole.entry((*reason).into()).or_default() += 1,
            Outcome::SourceError => self.source_errors += 1,
            Outcome::RealCompiler(Refusal { reason, detail }) => {
                *self.real_compiler.entry(*reason).or_default() += 1;
                self.examples.insert(*reason, detail.clone());
                if reason.names_option() && (self.options.len() < MAX_OPTIONS || self.options.contains_key(detail)) {
                    *self.options.entry(detail.clone()).or_default() += 1;
                }
            }
        }
    }

    pub fn commands(&self) -> u64 {
        self.per_function + self.source_errors + self.whole.values().chain(self.real_compiler.values()).sum::<u64>()
    }

    /// A damaged file counts from zero.
    fn read(mut file: &File) -> Self {
        let mut json = Vec::new();
        file.read_to_end(&mut json).ok().and_then(|_| serde_json::from_slice(&json).ok()).unwrap_or_default()
    }
}

/// The last command that optd has carried out for one output.
#[derive(Serialize, Deserialize)]
pub struct Timed {
    pub file: Option<String>,
    pub output: Option<String>,
    pub milliseconds: u64,
    /// `None` if it was compiled in one piece.
    pub rebuilt: Option<u64>,
}

pub struct Journal {
    pub log: PathBuf,
    totals: PathBuf,
}

impl Journal {
    pub fn of(instance: &Instance) -> Self {
        Self { log: instance.state.join("launcher.log"), totals: instance.state.join("launcher.json") }
    }

    /// A compile goes on whether or not it could be recorded.
    pub fn record(&self, entry: &Entry) {
        // The lock also keeps two launchers from moving the log aside one after the other.
        let locked = self.lock();
        _ = self.append(entry);
        _ = locked.and_then(|file| {
            let mut totals = Totals::read(&file);
            totals.add(entry);
            let json = serde_json::to_vec(&totals)?;
            file.write_all_at(&json, 0)?;
            file.set_len(json.len() as u64)
        });
    }

    pub fn totals(&self) -> Totals {
        self.totals.exists().then(|| self.lock().ok()).flatten().map(|file| Totals::read(&file)).unwrap_or_default()
    }

    /// Among the last commands in the log, the slowest first.
    pub fn slowest(&self, count: usize) -> Vec<Timed> {
        const RECENT: usize = 1000;
        let log = fs::read(&self.log).unwrap_or_default();
        let entries = log.rsplit(|&byte| byte == b'\n').take(RECENT).filter_map(|it| serde_json::from_slice(it).ok());
        let is_ours = |entry: &serde_json::Value| matches!(entry["outcome"].as_str(), Some("per-function" | "whole"));
        let mut seen = BTreeSet::new();
        let timed = entries.filter(is_ours).filter_map(|entry| serde_json::from_value::<Timed>(entry).ok());
        let mut timed: Vec<Timed> = timed.filter(|it| seen.insert((it.file.clone(), it.output.clone()))).collect();
        timed.sort_by_key(|it| std::cmp::Reverse(it.milliseconds));
        timed.truncate(count);
        timed
    }

    pub fn zero(&self) -> Result<()> {
        let zeroed = if self.totals.exists() { self.lock().and_then(|file| file.set_len(0)) } else { Ok(()) };
        zeroed.context(|| format!("cannot reset {}", self.totals.display()))
    }

    fn append(&self, entry: &Entry) -> io::Result<()> {
        if fs::metadata(&self.log).is_ok_and(|log| log.len() > LOG_LIMIT) {
            fs::rename(&self.log, self.log.with_extension("log.old"))?;
        }
        let mut line = optd_daemon::text::json(entry)?.into_bytes();
        line.push(b'\n');
        File::options().create(true).append(true).open(&self.log)?.write_all(&line)
    }

    fn lock(&self) -> io::Result<File> {
        let file = File::options().read(true).write(true).create(true).truncate(false).open(&self.totals)?;
        let begun = Instant::now();
        loop {
            match file.try_lock() {
                Err(TryLockError::WouldBlock) if begun.elapsed() < LOCK_PATIENCE => {
                    std::thread::sleep(Duration::from_micros(500));
                }
                outcome => return outcome.map(|()| file).map_err(io::Error::from),
            }
        }
    }
}
