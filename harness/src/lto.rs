//! An application in a sandbox, built by optd and by its peers, with link-time optimization or without.

use std::collections::BTreeSet;
use std::process::Command;
use std::sync::Mutex;

use serde::Deserialize;

use crate::applications::Application;
use crate::programs::workload;
use crate::{Sandbox, run, stdout};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    /// `-flto` through `optd-cc`.
    Optd,
    Full,
    /// With its cache.
    Thin,
    /// Through `optd-cc`, without LTO.
    OptdByFile,
    ByFile,
}

impl Way {
    /// Where in the sandbox its objects and its program are.
    pub fn folder(self) -> &'static str {
        match self {
            Self::Optd => "optd",
            Self::Full => "full",
            Self::Thin => "thin",
            Self::OptdByFile => "optd-by-file",
            Self::ByFile => "by-file",
        }
    }
}

/// A line of the launcher's log.
#[derive(Debug, Deserialize)]
pub struct Logged {
    pub output: Option<String>,
    #[serde(default)]
    pub link: bool,
    pub outcome: String,
    pub reason: Option<String>,
    pub detail: Option<String>,
    #[serde(default)]
    pub functions: usize,
    #[serde(default)]
    pub rebuilt: usize,
    pub milliseconds: u64,
}

impl Logged {
    pub fn all(sandbox: &Sandbox) -> Vec<Self> {
        let log = sandbox.read("instance/state/launcher.log");
        String::from_utf8_lossy(&log).lines().map(|line| serde_json::from_str(line).expect("a log line")).collect()
    }

    pub fn last(sandbox: &Sandbox) -> Self {
        Self::all(sandbox).pop().expect("a line in the log")
    }

    pub fn is_per_function(&self) -> bool {
        self.outcome == "per-function"
    }

    /// A link that has no bitcode.
    pub fn is_plain_link(&self) -> bool {
        self.reason.as_deref() == Some("link")
    }

    /// A file that optd compiled in one piece.
    pub fn is_whole_compile(&self) -> bool {
        self.outcome == "whole" && !self.link
    }
}

/// The sources are in the sandbox's folder `source`. Commands run there with relative paths, so that an object does not
/// depend on the sandbox that it was compiled in.
pub struct Tree {
    pub sandbox: Sandbox,
    pub application: &'static Application,
    /// At first the application's own.
    pub compiler: String,
    pub sources: Vec<String>,
    /// Further objects for every link.
    pub extra_objects: Vec<String>,
}

impl Tree {
    /// `None` if the application cannot be downloaded, which is reported as a skip.
    pub fn unpack(sandbox: Sandbox, application: &'static Application) -> Option<Self> {
        let archive = (application.archive)()?;
        sandbox.shell("mkdir source optd full thin optd-by-file by-file");
        let mut tree = Self {
            sandbox,
            application,
            compiler: application.compiler.into(),
            sources: Vec::new(),
            extra_objects: Vec::new(),
        };
        run(tree.script(application.unpack).env("ARCHIVE", archive).env("WORKLOADS", workload("")));
        let sources = stdout(&mut tree.script(&format!("printf '%s\\n' {}", application.sources)));
        tree.sources = sources.lines().map(String::from).collect();
        Some(tree)
    }

    fn script(&self, script: &str) -> Command {
        let mut bash = self.sandbox.command("bash");
        bash.args(["-euo", "pipefail", "-c", script]).current_dir(self.sandbox.path("source")).env("LC_ALL", "C");
        bash
    }

    /// The compiler, with the optd instance of `instance`.
    fn driver(&self, way: Way, instance: &Sandbox) -> Command {
        let (compiler, is_ours) = (&*self.compiler, matches!(way, Way::Optd | Way::OptdByFile));
        let mut command = instance.command(if is_ours { "optd-cc" } else { compiler });
        command.args(is_ours.then_some(compiler)).current_dir(self.sandbox.path("source")).arg("-O2");
        command.args(match way {
            Way::Optd | Way::Full => Some("-flto"),
            Way::Thin => Some("-flto=thin"),
            Way::OptdByFile | Way::ByFile => None,
        });
        command
    }

    /// Its path in the sandbox.
    pub fn object(&self, way: Way, source: &str) -> String {
        format!("{}/{}.o", way.folder(), source.replace('/', "-"))
    }

    /// Its path in the sandbox.
    pub fn program(&self, way: Way) -> String {
        format!("{}/{}", way.folder(), self.application.executable)
    }

    pub fn compile(&self, way: Way, source: &str) -> Command {
        // Assembly gives a native object whoever is asked, and optd would log it as refused.
        let mut command = self.driver(if source.ends_with(".S") { Way::Full } else { way }, &self.sandbox);
        command.args(self.application.compile_flags.split_whitespace());
        command.args(["-w", "-c", source, "-o", &format!("../{}", self.object(way, source))]);
        command
    }

    /// Compiles every source, one on each core.
    pub fn compile_all(&self, way: Way) {
        let sources = Mutex::new(self.sources.iter());
        let next = || sources.lock().expect("the lock").next();
        std::thread::scope(|scope| {
            for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
                scope.spawn(|| {
                    while let Some(source) = next() {
                        run(&mut self.compile(way, source));
                    }
                });
            }
        });
    }

    pub fn link(&self, way: Way) -> Command {
        self.link_with(way, &self.sandbox)
    }

    /// Like [`Self::link`], with the daemon, the cache and the log of another sandbox.
    pub fn link_with(&self, way: Way, instance: &Sandbox) -> Command {
        let mut command = self.driver(way, instance);
        command.arg("-fuse-ld=lld").args((way == Way::Thin).then_some("-Wl,--thinlto-cache-dir=../thin/cache"));
        let objects = self.sources.iter().map(|source| self.object(way, source)).chain(self.extra_objects.clone());
        command.args(objects.map(|object| format!("../{object}"))).args(self.application.link_flags.split_whitespace());
        command.args(["-o", &format!("../{}", self.program(way))]);
        command
    }

    /// What the workload prints. Each of its commands runs behind the words of `prefix`.
    pub fn results(&self, way: Way, prefix: &str) -> String {
        stdout(self.script(self.application.workload).env("PROGRAM", format!("{prefix} ../{}", self.program(way))))
    }

    /// Runs the application's own tests, which must print `passed`.
    pub fn check_suite(&self, way: Way, suite: &str, passed: &str) {
        let output = stdout(self.script(suite).env("PROGRAM", self.sandbox.path(self.program(way))));
        assert!(output.contains(passed), "{output}");
    }

    /// The type, binding, visibility and name of each dynamic symbol that the program defines.
    pub fn exports(&self, way: Way) -> BTreeSet<String> {
        let defined = r#"$1 ~ /^[0-9]+:$/ && $7 != "UND" { print $4, $5, $6, $8 }"#;
        let symbols = format!("llvm-readelf-22 --dyn-syms {} | awk '{defined}'", self.program(way));
        self.sandbox.shell(&symbols).lines().map(String::from).collect()
    }
}
