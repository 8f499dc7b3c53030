//! A temporary folder with an optd instance of its own.

use std::ffi::OsStr;
use std::fs;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};

use serde::Deserialize;
use tempfile::TempDir;

use crate::process::{cpu_seconds, stdout};

/// The flags that make clang write IR that is meant for `-O2` but has not been optimized.
pub const UNOPTIMIZED: [&str; 5] = ["-O2", "-Xclang", "-disable-llvm-passes", "-emit-llvm", "-c"];

/// How the variables start that would reach into a sandbox from outside.
const SETTINGS: [&str; 8] =
    ["OPTD_", "AWS_", "CARGO_TARGET_DIR", "CARGO_BUILD_", "CARGO_PROFILE_", "CARGO_INCREMENTAL", "RUSTFLAGS", "RUSTC_"];

/// What `optd build --json` prints.
#[derive(Debug, Deserialize)]
pub struct Built {
    pub functions: usize,
    pub rebuilt: Vec<String>,
    pub fallback: Option<String>,
    pub fallback_detail: Option<String>,
    /// Earlier releases do not print it.
    #[serde(default)]
    pub unsplit: Vec<Unsplit>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Deserialize)]
pub struct Unsplit {
    pub reason: String,
    pub functions: Vec<String>,
}

impl Built {
    /// Why it has unsplit groups.
    pub fn unsplit_reasons(&self) -> Vec<&str> {
        self.unsplit.iter().map(|group| &*group.reason).collect()
    }

    pub fn rebuilt(&self, function: &str) -> bool {
        self.rebuilt.iter().any(|name| name == function)
    }
}

/// Stops its daemon and deletes its folder when dropped.
pub struct Sandbox {
    folder: TempDir,
    binaries: PathBuf,
    environment: Vec<(String, String)>,
}

impl Sandbox {
    /// `optd` is the path of that binary; the others are beside it.
    pub fn new(optd: impl AsRef<Path>) -> Self {
        // The path is in debug info. GNU ld would merge a variable's name with a random ending that equals it, and
        // `llvm-dwarfdump --verify` rejects such a string.
        let folder = tempfile::Builder::new().prefix("optd-").suffix("-0").tempdir().expect("a temporary folder");
        Self { folder, binaries: optd.as_ref().with_file_name(""), environment: Vec::new() }
    }

    /// Another sandbox, with an empty cache, for the same binaries.
    pub fn fresh(&self) -> Self {
        Self::new(self.binary("optd"))
    }

    /// Sets a variable for every later command.
    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.environment.push((name.into(), value.into()));
        self
    }

    pub fn binary(&self, name: &str) -> PathBuf {
        self.binaries.join(name)
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        let path = self.path(name);
        path.parent().map(fs::create_dir_all);
        fs::write(&path, contents).unwrap_or_else(|error| panic!("cannot write {}: {error}", path.display()));
    }

    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        let path = self.path(name);
        fs::read(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
    }

    /// A command that runs in the folder, with `OPTD_DIR` set to `instance` in it and optd first on the path.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        let is_setting = |name: &OsStr| SETTINGS.iter().any(|start| name.to_string_lossy().starts_with(start));
        for (name, _) in std::env::vars_os().filter(|(name, _)| is_setting(name)) {
            command.env_remove(name);
        }
        let path = format!("{}:{}", self.binaries.display(), std::env::var("PATH").unwrap_or_default());
        command.current_dir(self.folder.path()).env("OPTD_DIR", self.path("instance")).env("PATH", path);
        command.env_remove("CLICOLOR_FORCE").envs(self.environment.iter().cloned());
        command
    }

    /// Runs optd, whatever comes of it.
    pub fn try_optd(&self, arguments: &[&str]) -> Output {
        self.command(self.binary("optd")).args(arguments).output().expect("optd to run")
    }

    /// Runs optd, which must succeed, and returns what it prints.
    pub fn optd(&self, arguments: &[&str]) -> String {
        stdout(self.command(self.binary("optd")).args(arguments))
    }

    /// Runs optd with `--json`.
    pub fn json(&self, arguments: &[&str]) -> serde_json::Value {
        serde_json::from_str(&self.optd(&[arguments, &["--json"]].concat())).expect("one JSON value")
    }

    pub fn build(&self, input: &str, output: &str, options: &[&str]) -> Built {
        let report = self.json(&[&["build", input, "-o", output], options].concat());
        let built: Built = serde_json::from_value(report).expect("a build's report");
        // The flag lets a group through. Whoever gives it here expects every function to be built by itself.
        assert!(built.unsplit.is_empty() || !options.contains(&"--strict"), "{built:?}");
        built
    }

    /// What became of each command of `optd-cc`: `per-function`, `source-error`, or the reason for anything else.
    pub fn outcomes(&self) -> Vec<String> {
        let outcome = |line: &str| {
            let entry: serde_json::Value = serde_json::from_str(line).expect("a line of JSON");
            entry["reason"].as_str().or(entry["outcome"].as_str()).expect("an outcome").into()
        };
        String::from_utf8_lossy(&self.read("instance/state/launcher.log")).lines().map(outcome).collect()
    }

    /// Runs a shell command line, which must succeed, and returns what it prints.
    pub fn shell(&self, script: &str) -> String {
        stdout(self.command("bash").args(["-euo", "pipefail", "-c", script]))
    }

    /// Starts `optd daemon` as a child, and returns once it is ready.
    pub fn daemon(&self) -> Daemon {
        let mut process = self
            .command(self.binary("optd"))
            .arg("daemon")
            .env("OPTD_LOG_LEVEL", "info")
            .stderr(Stdio::piped())
            .spawn()
            .expect("a daemon");
        let mut log = BufReader::new(process.stderr.take().expect("its log")).lines().map_while(Result::ok);
        assert!(log.any(|line| line.contains(" ready ")), "the daemon did not start");
        std::thread::spawn(move || log.count());
        Daemon { process }
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        _ = self.command(self.binary("optd")).arg("stop").output();
    }
}

/// A size in `/proc/PID/status`.
fn bytes(status: &str, label: &str) -> Option<u64> {
    Some(status.split_once(label)?.1.split_whitespace().next()?.parse::<u64>().ok()? * 1024)
}

/// A daemon in the foreground. Killed when dropped.
pub struct Daemon {
    pub process: Child,
}

impl Daemon {
    pub fn workers(&self) -> Vec<u32> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.process.id())).into_iter().flatten().flatten();
        let lists: Vec<String> =
            threads.filter_map(|thread| fs::read_to_string(thread.path().join("children")).ok()).collect();
        lists.iter().flat_map(|list| list.split_whitespace()).filter_map(|pid| pid.parse().ok()).collect()
    }

    /// One file of `/proc` for the daemon and for each worker.
    fn proc_files(&self, name: &str) -> Vec<String> {
        let processes = self.workers().into_iter().chain([self.process.id()]);
        processes.filter_map(|pid| fs::read_to_string(format!("/proc/{pid}/{name}")).ok()).collect()
    }

    /// User and system time of the daemon and of every worker that it has had.
    pub fn cpu_seconds(&self) -> f64 {
        self.proc_files("stat").iter().map(|stat| cpu_seconds(stat, 0..4)).sum()
    }

    /// The sum of each process's largest resident size. libLLVM's pages count once for each worker.
    pub fn peak_bytes(&self) -> u64 {
        self.proc_files("status").iter().filter_map(|status| bytes(status, "VmHWM:")).sum()
    }

    /// Of the daemon alone.
    pub fn resident_bytes(&self) -> u64 {
        self.own_size("VmRSS:")
    }

    /// Of the daemon alone.
    pub fn peak_resident_bytes(&self) -> u64 {
        self.own_size("VmHWM:")
    }

    fn own_size(&self, label: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.process.id())).expect("the daemon");
        bytes(&status, label).expect("its size")
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = self.process.kill();
        _ = self.process.wait();
    }
}
