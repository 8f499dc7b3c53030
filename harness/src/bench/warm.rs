//! A daemon that has built a program, on a copy of a cache that later runs use again.

use std::path::Path;

use optd_harness::{Built, Daemon, Sandbox, run};

use crate::measure::{MIB, Report, timed};
use crate::timeline::Timeline;

pub struct Warm {
    daemon: Daemon,
    pub sandbox: Sandbox,
    arguments: Vec<String>,
    first: First,
    pub seconds_to_start: f64,
    pub seconds_after_restart: f64,
}

/// The build that brought the kept cache up to date. It is cold only once.
struct First {
    built: Built,
    seconds: f64,
    peak_bytes: u64,
}

fn build(sandbox: &Sandbox, arguments: &[String]) -> (Built, f64) {
    let mut command = sandbox.command(sandbox.binary("optd"));
    command.args(["build", "--strict", "--json", "--trace=trace.json"]).args(arguments);
    let (output, cost) = timed(|| run(&mut command));
    (serde_json::from_slice(&output.stdout).expect("a build's report"), cost.wall)
}

impl Warm {
    /// `arguments` are those of `optd build`. No edit reaches `kept_cache`, so each is new to every run.
    pub fn new(sandbox: Sandbox, kept_cache: &Path, arguments: &[impl AsRef<str>]) -> Self {
        let arguments: Vec<String> = arguments.iter().map(|argument| argument.as_ref().into()).collect();
        sandbox.shell("mkdir -m 700 instance");
        run(sandbox.command("ln").arg("-s").arg(kept_cache).arg("instance/cache"));
        let mut daemon = sandbox.daemon();
        let (built, seconds) = build(&sandbox, &arguments);
        let first = First { built, seconds, peak_bytes: daemon.peak_resident_bytes() };
        sandbox.optd(&["stop"]);
        daemon.process.wait().expect("the daemon to stop");

        // The copy is written out now, and not while an edit is timed.
        sandbox.shell("cp -a instance/cache/. copy; rm instance/cache; mv copy instance/cache; sync -f .");
        let (daemon, start) = timed(|| sandbox.daemon());
        let seconds_after_restart = build(&sandbox, &arguments).1;
        Self { daemon, sandbox, arguments, first, seconds_to_start: start.wall, seconds_after_restart }
    }

    /// Builds the inputs as they are now.
    pub fn build(&self) -> Timeline {
        let (built, seconds) = build(&self.sandbox, &self.arguments);
        Timeline::new(&self.sandbox.read("trace.json"), seconds, built.rebuilt.len())
    }

    /// The largest resident size of either daemon, without its workers.
    pub fn peak_mib(&self) -> f64 {
        self.first.peak_bytes.max(self.daemon.peak_resident_bytes()) as f64 / MIB
    }

    pub fn describe(&self, name: &str, report: &mut Report) {
        let First { built, seconds, peak_bytes } = &self.first;
        report.state(format!("{name}: functions"), "", built.functions as f64);
        report.state(format!("{name}: first build, rebuilt"), "functions", built.rebuilt.len() as f64);
        report.state(format!("{name}: first build"), "s", *seconds);
        report.state(format!("{name}: first build, the daemon's peak memory"), "MiB", *peak_bytes as f64 / MIB);
        report.state(format!("{name}: unchanged, after a restart"), "s", self.seconds_after_restart);
        let since = self.daemon.peak_resident_bytes() as f64 / MIB;
        report.state(format!("{name}: the daemon's peak memory from then on"), "MiB", since);
    }
}
