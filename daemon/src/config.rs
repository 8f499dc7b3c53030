//! The config file, and the environment variables that override it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;
use std::{env, fs, io};

use bytesize::ByteSize;
use optd_engine::{Limits, Resources};
use optd_farm::{Headers, Tls};
use optd_jobs::{Name, Options};
use optd_remote::Seal;
use serde::Deserialize;
use toml::{Spanned, Value};
use tracing::level_filters::LevelFilter;

use crate::protocol::{Setting, Sources, Watch};
use crate::text::PathText;
use crate::{Context, Error, Result, files};

/// A worker holds on to the memory of its largest job, and starts again in a few tens of milliseconds.
const MAX_WORKER_IDLE: Duration = Duration::from_secs(60);
/// A daemon or a worker that left sooner would be gone before its first job.
const MIN_IDLE: Duration = Duration::from_secs(1);

pub struct Config {
    pub resources: Resources,
    pub remote: optd_remote::Settings,
    pub farm: Option<optd_farm::Settings>,
    pub log_level: LevelFilter,
    /// How long a daemon that a command started stays with nothing to do and nothing to watch.
    pub idle_timeout: Duration,
    /// Whether optd-cc says on a terminal that it has handed a command over.
    pub hints: bool,
    pub watches: Vec<Watch>,
    /// Every value above but the watches and credentials, for `optd config`.
    pub settings: Vec<Setting>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct File {
    cache_size: Option<Spanned<Value>>,
    graph_memory: Option<Spanned<Value>>,
    jobs: Option<Spanned<Value>>,
    log_level: Option<Spanned<Value>>,
    job_timeout: Option<Spanned<Value>>,
    worker_memory: Option<Spanned<Value>>,
    idle_timeout: Option<Spanned<Value>>,
    hints: Option<Spanned<Value>>,
    verify: Option<Spanned<Value>>,
    remote: Option<Spanned<Value>>,
    remote_mode: Option<Spanned<Value>>,
    remote_secret: Option<Spanned<Value>>,
    remote_timeout: Option<Spanned<Value>>,
    executor: Option<Spanned<Value>>,
    executor_instance: Option<Spanned<Value>>,
    executor_properties: Option<Spanned<Value>>,
    executor_headers: Option<Spanned<Value>>,
    executor_tls_certificate: Option<Spanned<Value>>,
    executor_tls_client_certificate: Option<Spanned<Value>>,
    executor_tls_client_key: Option<Spanned<Value>>,
    executor_mode: Option<Spanned<Value>>,
    executor_jobs: Option<Spanned<Value>>,
    executor_timeout: Option<Spanned<Value>>,
    watch: Vec<Spanned<WatchTable>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct WatchTable {
    dir: Option<PathBuf>,
    inputs: Option<Vec<PathBuf>>,
    export: Option<Vec<Name>>,
    out: PathBuf,
    #[serde(default)]
    ignore: Vec<String>,
    #[serde(default)]
    strict: bool,
    #[serde(default)]
    function_sections: bool,
    #[serde(default)]
    data_sections: bool,
    level: Option<Value>,
    emit: Option<optd_jobs::Emit>,
    cpu: Option<String>,
    relocation: Option<optd_jobs::Relocation>,
}

type Parsed<T> = std::result::Result<T, String>;

/// `jobs = 4` and `jobs = "4"` mean the same, as they do in the environment.
fn plain(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

pub fn parse_size(text: &str) -> Parsed<u64> {
    text.parse::<ByteSize>().map(|size| size.as_u64()).map_err(|_| "expected a size such as 500MB or 5GiB".into())
}

/// A bare number is seconds.
pub fn parse_duration(text: &str) -> Parsed<Duration> {
    let seconds = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let duration =
        seconds.or_else(|| humantime::parse_duration(text).ok()).filter(|duration| duration.as_secs() < 1 << 32);
    duration.ok_or_else(|| "expected a time such as 90s or 30m".into())
}

/// A program whose graph does not fit pays for all its functions in every build, so the limit grows with the machine.
fn default_graph_memory() -> String {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    // Without /proc the total is 0, and asking for the limits would panic.
    let limits = (system.total_memory() > 0).then(|| system.cgroup_limits()).flatten();
    let bytes = limits.map_or(system.total_memory(), |limits| limits.total_memory);
    format!("{}MiB", ((bytes / 8) >> 20).max(768))
}

fn parse_jobs(text: &str) -> Parsed<usize> {
    text.parse().ok().filter(|jobs| (1..=1024).contains(jobs)).ok_or_else(|| "expected a number from 1 to 1024".into())
}

fn parse_share(text: &str) -> Parsed<f64> {
    let share = match (text, text.strip_suffix('%')) {
        ("true", _) => Some(1.0),
        ("false", _) => Some(0.0),
        (_, Some(percent)) => percent.trim().parse().ok().map(|percent: f64| percent / 100.0),
        _ => text.parse().ok(),
    };
    share
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or_else(|| "expected true, false or a share such as 0.05 or \"5%\"".into())
}

fn parse_switch(text: &str) -> Parsed<bool> {
    match text {
        "true" | "1" => Ok(true),
        "false" | "0" => Ok(false),
        _ => Err("expected true or false".into()),
    }
}

fn parse_level(text: &str) -> Parsed<LevelFilter> {
    text.parse().map_err(|_| "expected off, error, warn, info, debug or trace".into())
}

/// `off` lets a variable undo the file's setting.
fn parse_address<A: FromStr<Err = String>>(text: &str) -> Parsed<Option<A>> {
    (!["", "off"].contains(&text)).then(|| text.parse()).transpose()
}

fn show_address(address: &Option<impl ToString>) -> String {
    address.as_ref().map_or("off".into(), ToString::to_string)
}

/// A table, or `NAME=VALUE` with commas between. No message repeats the text.
fn parse_pairs(text: &str) -> Parsed<BTreeMap<String, String>> {
    let pair = |pair: &str| pair.split_once('=').map(|(name, value)| (name.trim().into(), value.trim().into()));
    let pairs: Option<BTreeMap<String, String>> = match text.parse() {
        Ok(Value::Table(table)) => {
            table.iter().map(|(name, value)| (!value.is_table()).then(|| (name.clone(), plain(value)))).collect()
        }
        Ok(Value::Array(items)) => items.iter().map(|item| pair(item.as_str()?)).collect(),
        _ => text.split(',').filter(|pair| !pair.trim().is_empty()).map(pair).collect(),
    };
    pairs
        .filter(|pairs| !pairs.contains_key(""))
        .ok_or_else(|| "expected NAME=VALUE with commas between, or a table".into())
}

fn parse_timeout(text: &str) -> Parsed<Duration> {
    Some(parse_duration(text)?).filter(|time| !time.is_zero()).ok_or_else(|| "expected more than no time".into())
}

fn line_at(text: &str, offset: usize) -> usize {
    text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1
}

/// toml's own message quotes the line, which will not do in a file that may hold credentials.
fn syntax_error(path: &Path, text: &str, error: &toml::de::Error) -> Error {
    let may_hold_credentials =
        ["remote", "secret", "header", "://"].iter().any(|word| text.to_lowercase().contains(word));
    Error(match error.span().filter(|_| may_hold_credentials) {
        Some(span) => format!("{}:{}: {}", path.shown(), line_at(text, span.start), error.message()),
        None => format!("{}: {}", path.shown(), error.to_string().trim()),
    })
}

struct Reader<'a> {
    path: &'a Path,
    text: &'a str,
    heeds_environment: bool,
    settings: Vec<Setting>,
}

impl Reader<'_> {
    fn place<T>(&self, value: &Spanned<T>) -> String {
        format!("{}:{}", self.path.shown(), line_at(self.text, value.span().start))
    }

    /// A setting's text and its source.
    fn look_up(&self, key: &str, written: Option<Spanned<Value>>, default: &str) -> Result<(String, String)> {
        let variable = format!("OPTD_{}", key.to_uppercase());
        Ok(
            match (
                env::var_os(&variable)
                    .filter(|value| self.heeds_environment && !value.is_empty())
                    .map(OsString::into_string),
                written,
            ) {
                (Some(Ok(value)), _) => (value, variable),
                (Some(Err(_)), _) => {
                    return Err(Error(format!("{variable} is not valid UTF-8; give it another value")));
                }
                (None, Some(written)) => (plain(written.get_ref()), self.place(&written)),
                (None, None) => (default.to_owned(), "default".to_owned()),
            },
        )
    }

    /// Like `setting`, but neither an error nor `optd config` repeats the text.
    fn confidential<T>(
        &mut self,
        key: &'static str,
        written: Option<Spanned<Value>>,
        parse: fn(&str) -> Parsed<T>,
        show: fn(&T) -> String,
    ) -> Result<T> {
        let (value, source) = self.look_up(key, written, "")?;
        let parsed = parse(value.trim()).context(|| format!("{source}: {key} is not valid"))?;
        self.settings.push(Setting { key: key.into(), value: show(&parsed), source });
        Ok(parsed)
    }

    fn setting<T>(
        &mut self,
        key: &'static str,
        written: Option<Spanned<Value>>,
        default: &str,
        parse: fn(&str) -> Parsed<T>,
    ) -> Result<T> {
        let (value, source) = self.look_up(key, written, default)?;
        let parsed = parse(value.trim()).context(|| format!("{source}: {key} cannot be {value:?}"))?;
        self.settings.push(Setting { key: key.into(), value, source });
        Ok(parsed)
    }

    /// A relative path starts at the file's folder.
    fn resolve(&self, path: &Path) -> PathBuf {
        match (path.strip_prefix("~"), env::home_dir()) {
            (Ok(rest), Some(home)) => files::resolve(&home.join(rest)),
            _ => files::resolve(&self.path.with_file_name("").join(path)),
        }
    }

    fn file(&mut self, key: &'static str, written: Option<Spanned<Value>>) -> Result<Option<PathBuf>> {
        let path = self.setting(key, written, "", |text| Ok(PathBuf::from(text)))?;
        Ok((!path.as_os_str().is_empty()).then(|| self.resolve(&path)))
    }

    fn farm(&mut self, file: &mut File) -> Result<Option<optd_farm::Settings>> {
        let address = self.confidential("executor", file.executor.take(), parse_address, show_address)?;
        let instance = self.setting("executor_instance", file.executor_instance.take(), "", |text| {
            Ok(text.trim_matches('/').into())
        })?;
        let properties = self.setting("executor_properties", file.executor_properties.take(), "", parse_pairs)?;
        let parse_headers = |text: &str| Headers::new(parse_pairs(text)?);
        let headers =
            self.confidential("executor_headers", file.executor_headers.take(), parse_headers, Headers::to_string)?;
        let certificate = self.file("executor_tls_certificate", file.executor_tls_certificate.take())?;
        let client_certificate =
            self.file("executor_tls_client_certificate", file.executor_tls_client_certificate.take())?;
        let client_key = self.file("executor_tls_client_key", file.executor_tls_client_key.take())?;
        let mode = self.setting("executor_mode", file.executor_mode.take(), "hybrid", str::parse)?;
        let jobs = self.setting("executor_jobs", file.executor_jobs.take(), "16", parse_jobs)?;
        let timeout = self.setting("executor_timeout", file.executor_timeout.take(), "20s", parse_timeout)?;
        let tls = Tls { certificate, client_certificate, client_key };
        Ok(address.map(|address| optd_farm::Settings {
            address,
            instance,
            properties,
            headers,
            tls,
            mode,
            jobs,
            timeout,
        }))
    }

    fn watch(&self, table: Spanned<WatchTable>) -> Result<Watch> {
        let place = self.place(&table);
        let WatchTable {
            dir,
            inputs,
            export,
            out,
            ignore,
            strict,
            function_sections,
            data_sections,
            level,
            emit,
            cpu,
            relocation,
        } = table.into_inner();
        if dir.iter().chain(inputs.iter().flatten()).chain([&out]).any(|path| path.as_os_str().is_empty()) {
            return Err(Error(format!("{place}: a watch has an empty dir, input or out; give it a path")));
        }
        let level = level.map(|level| plain(&level).parse()).transpose().context(|| format!("{place}: level"))?;
        let (level, emit) = (level.unwrap_or_default(), emit.unwrap_or_default());
        let options = Options { level, emit, function_sections, data_sections, cpu, relocation, ..Options::default() };
        let resolve = |path: &Path| self.resolve(path);
        let sources = match (dir, inputs) {
            (Some(dir), None) if export.is_none() => Sources::Folder { dir: resolve(&dir), ignore },
            (None, Some(inputs)) if ignore.is_empty() => Sources::Program {
                inputs: inputs.iter().map(|input| resolve(input)).collect(),
                exports: export,
                directory: resolve(Path::new("")),
            },
            _ => {
                let forms = "either dir, and perhaps ignore, or inputs, and perhaps export";
                return Err(Error(format!("{place}: a watch takes {forms}")));
            }
        };
        let watch = Watch { sources, out: resolve(&out), options, strict };
        crate::watch::validate(&watch).context(|| place)?;
        Ok(watch)
    }
}

impl Config {
    pub fn load(path: &Path) -> Result<Self> {
        Self::parse(path, &Self::read(path)?, true)
    }

    /// A missing file is an empty one.
    pub fn read(path: &Path) -> Result<Vec<u8>> {
        match fs::read(path) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                Ok(Vec::new())
            }
            other => other.context(|| format!("cannot read {}", path.shown())),
        }
    }

    /// Takes `bytes` for the file at `path`.
    pub fn parse(path: &Path, bytes: &[u8], heeds_environment: bool) -> Result<Self> {
        let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
        let mut file: File = toml::from_str(&text).map_err(|error| syntax_error(path, &text, &error))?;
        // In a comment such bytes do no harm, but a value would name another folder than was meant.
        let lost_bytes = |values: toml::Table| values.to_string().contains(char::REPLACEMENT_CHARACTER);
        if is_malformed && text.parse().is_ok_and(lost_bytes) {
            return Err(Error(format!("{}: a value is not valid UTF-8; save the file as UTF-8", path.shown())));
        }

        let mut reader = Reader { path, text: &text, heeds_environment, settings: Vec::new() };
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get).to_string();
        let cache_bytes = reader.setting("cache_size", file.cache_size.take(), "5GiB", parse_size)?;
        let graph_memory =
            reader.setting("graph_memory", file.graph_memory.take(), &default_graph_memory(), parse_size)?;
        let workers = reader.setting("jobs", file.jobs.take(), &cores, parse_jobs)?;
        let log_level = reader.setting("log_level", file.log_level.take(), "info", parse_level)?;
        let time = reader.setting("job_timeout", file.job_timeout.take(), "30m", parse_timeout)?;
        let memory = reader.setting("worker_memory", file.worker_memory.take(), "16GiB", parse_size)?;
        let idle_timeout =
            reader.setting("idle_timeout", file.idle_timeout.take(), "30m", parse_duration)?.max(MIN_IDLE);
        let hints = reader.setting("hints", file.hints.take(), "true", parse_switch)?;
        let verify = reader.setting("verify", file.verify.take(), "false", parse_share)?;
        let show_secret = |seal: &Seal| if seal.has_secret() { "(hidden)" } else { "" }.into();
        let remote = optd_remote::Settings {
            address: reader.confidential("remote", file.remote.take(), parse_address, show_address)?,
            mode: reader.setting("remote_mode", file.remote_mode.take(), "read-write", str::parse)?,
            seal: reader.confidential(
                "remote_secret",
                file.remote_secret.take(),
                |text| Ok(Seal::new(text)),
                show_secret,
            )?,
            timeout: reader.setting("remote_timeout", file.remote_timeout.take(), "10s", parse_timeout)?,
        };
        let farm = reader.farm(&mut file)?;
        let watches = file.watch.into_iter().map(|table| reader.watch(table)).collect::<Result<_>>()?;
        let limits = Limits { time, memory, idle: idle_timeout.min(MAX_WORKER_IDLE) };
        let resources = Resources { cache_bytes, graph_memory, workers, limits, verify };
        Ok(Self { resources, remote, farm, log_level, idle_timeout, hints, watches, settings: reader.settings })
    }
}
