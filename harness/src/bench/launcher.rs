//! From source, through `optd-cc`: against the front end alone, ccache, and ThinLTO with its cache.

use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

use optd_harness::{Sandbox, UNOPTIMIZED, run};

use crate::edits::{Edit, KINDS, Kind};
use crate::measure::{Report, quantile, timed};
use crate::project::{LANES, Project, Workload};

const EDITS: usize = 12;
/// For a program of one file, each edit is a whole compile for the peers, whatever the edit.
const PEER_EDITS_OF_ONE_FILE: usize = 1;
/// How many files one side compiles before it is the other's turn.
const BATCH: usize = 4;
const PASS_THROUGH_RUNS: usize = 50;
const LANE: &str = LANES[0];
const THIN_LINK: [&str; 4] = ["-O2", "-flto=thin", "-fuse-ld=lld", "-Wl,--thinlto-cache-dir=thin-cache"];

#[derive(Clone, Copy, PartialEq)]
enum Way {
    FrontEnd,
    Clang,
    Ccache,
    ThinLto,
    Optd,
    OptdBehindCcache,
}

impl Way {
    fn ending(self) -> &'static str {
        match self {
            Self::FrontEnd => "bc",
            Self::Clang | Self::Ccache => "clang.o",
            Self::ThinLto => "thin.o",
            Self::Optd | Self::OptdBehindCcache => "o",
        }
    }

    fn compile(self, project: &Project, unit: usize) -> Command {
        let (launchers, flags): (&[&str], &[&str]) = match self {
            Self::FrontEnd => (&[], &UNOPTIMIZED),
            Self::Clang => (&[], &[]),
            Self::ThinLto => (&[], &["-flto=thin"]),
            Self::Ccache | Self::OptdBehindCcache => (&["ccache"], &[]),
            Self::Optd => (&["optd-cc"], &[]),
        };
        let prefix = if self == Self::OptdBehindCcache { "optd-cc" } else { "" };
        let mut command = project.compiler(LANE, launchers);
        command.env("CCACHE_PREFIX", prefix).env("CCACHE_DIR", project.sandbox.path(format!("ccache{prefix}")));
        command.args(flags).args(["-O2", "-c", &project.units[unit], "-o", &format!("../{unit}.{}", self.ending())]);
        command
    }

    fn time(self, project: &Project, unit: usize) -> f64 {
        timed(|| run(&mut self.compile(project, unit))).1.wall
    }

    fn time_link(self, project: &Project) -> f64 {
        let flags: &[&str] = if self == Self::ThinLto { &THIN_LINK } else { &["-fuse-ld=lld"] };
        timed(|| project.link(&project.files(self.ending()), flags)).1.wall
    }
}

/// How many functions the last compile rebuilt. It must have gone function by function.
pub fn rebuilt(sandbox: &Sandbox) -> u64 {
    let line = sandbox.shell("tail -n 1 instance/state/launcher.log");
    let entry: serde_json::Value = serde_json::from_str(&line).expect("a line of JSON");
    entry["rebuilt"].as_u64().unwrap_or_else(|| panic!("a compile left the fast path: {line}"))
}

pub fn measure(optd: &Path, report: &mut Report) {
    pass_through(&Sandbox::new(optd), report);
    for workload in [Workload::Sqlite, Workload::Lua, Workload::Leveldb] {
        edits(&workload.open(optd), report);
    }
}

fn pass_through(sandbox: &Sandbox, report: &mut Report) {
    sandbox.write("empty.c", "");
    for (label, option) in [("by its arguments", "-O0"), ("by a remembered answer", "-fveclib=libmvec")] {
        let time = |words: &[&str]| {
            timed(|| run(sandbox.command(words[0]).args(&words[1..]).args(["-O2", option, "-c", "empty.c"]))).1.wall
        };
        let extra: Vec<f64> =
            (0..PASS_THROUGH_RUNS).map(|_| 1e3 * (time(&["optd-cc", "clang-22"]) - time(&["clang-22"]))).collect();
        report.state(format!("optd-cc: added to a command refused {label}"), "ms", quantile(&extra, 0.5));
    }
}

pub fn cold_leveldb(optd: &Path, report: &mut Report) {
    for width in [1, 2] {
        let project = &Workload::Leveldb.open(optd);
        let daemon = project.sandbox.daemon();
        let (mut clang, mut ours) = (0.0, 0.0);
        // The two take turns, because the machine's speed drifts.
        for batch in (0..project.units.len()).collect::<Vec<_>>().chunks(BATCH) {
            let build = |way: Way| {
                let units = Mutex::new(batch.iter());
                let next = || units.lock().expect("the lock").next();
                let compile_some = || std::iter::from_fn(next).for_each(|&unit| _ = way.time(project, unit));
                timed(|| std::thread::scope(|scope| (0..width).for_each(|_| _ = scope.spawn(compile_some)))).1.cpu
            };
            clang += build(Way::Clang);
            ours += build(Way::Optd);
        }
        ours += daemon.cpu_seconds();
        assert_eq!(project.sandbox.json(&["status"])["launcher"]["per_function"], project.units.len());
        assert_eq!(project.results(&project.files("o")), project.results(&project.files("clang.o")));
        report.compare(format!("optd-cc: LevelDB from source, cold, -j{width}, CPU, against clang"), "s", ours, clang);
    }
}

/// Seconds for one edit.
struct Times {
    optd: f64,
    link: f64,
    front_end: f64,
    /// ccache, and ThinLTO with its link.
    peers: Option<(f64, f64)>,
}

fn edits(project: &Project, report: &mut Report) {
    let (name, units) = (project.name, 0..project.units.len());
    let is_one_file = units.len() == 1;
    for unit in units {
        let ways: &[Way] =
            if is_one_file { &[Way::FrontEnd, Way::Optd] } else { &[Way::FrontEnd, Way::Optd, Way::ThinLto] };
        ways.iter().for_each(|way| _ = way.time(project, unit));
    }
    if !is_one_file {
        Way::ThinLto.time_link(project);
    }
    let results = project.results(&project.files("o"));
    let original: Vec<_> = project.files("bc").iter().map(|file| project.sandbox.read(file)).collect();
    let mut editor = project.editor(&original);

    let mut all: Vec<Times> = Vec::new();
    let mut behind = Vec::new();
    while all.len() < EDITS {
        // A changed constant comes last, so that the peers' one edit is of a kind whose results can be checked.
        let kind = KINDS[(all.len() + 1) % KINDS.len()];
        let Edit { file, text, .. } = editor.next(kind);
        let (unit, with_peers) = (project.unit_of(&file), !is_one_file || all.len() < PEER_EDITS_OF_ONE_FILE);
        let check = || assert!(kind == Kind::Constant || project.run() == results, "{name} computes something else");
        let times = project.with_edit(LANE, &file, &text, || {
            let (output, front_end) = timed(|| Way::FrontEnd.compile(project, unit).output().expect("clang"));
            // An edit that does not compile, or that lies in code which is compiled out, is no edit.
            if !output.status.success() || project.sandbox.read(format!("{unit}.bc")) == original[unit] {
                return None;
            }
            let (optd, link) = (Way::Optd.time(project, unit), Way::Optd.time_link(project));
            rebuilt(&project.sandbox);
            check();
            let thin = || Way::ThinLto.time(project, unit) + Way::ThinLto.time_link(project);
            let peers = with_peers.then(|| (Way::Ccache.time(project, unit), thin())).inspect(|_| check());
            Some(Times { optd, link, front_end: front_end.wall, peers })
        });
        if let Some(times) = times.as_ref().filter(|_| kind == Kind::String) {
            // Another string makes the edit new to both caches.
            let again = text.replacen("\"edit ", "\"again ", 1);
            behind.push(
                project.with_edit(LANE, &file, &again, || Way::OptdBehindCcache.time(project, unit)) / times.optd,
            );
        }
        all.extend(times);
        if !is_one_file {
            [Way::Optd, Way::ThinLto].into_iter().for_each(|way| _ = way.time(project, unit));
        }
    }

    let median =
        |figure: &dyn Fn(&Times) -> Option<f64>| quantile(&all.iter().filter_map(figure).collect::<Vec<_>>(), 0.5);
    let optd = median(&|times| Some(times.optd));
    report.compare(
        format!("optd-cc: {name} edit, against the front end alone"),
        "s",
        optd,
        median(&|times| Some(times.front_end)),
    );
    report.compare(format!("optd-cc: {name} edit, against ccache"), "s", optd, median(&|times| Some(times.peers?.0)));
    let (ours, thin) = (median(&|times| Some(times.optd + times.link)), median(&|times| Some(times.peers?.1)));
    report.compare(format!("optd-cc: {name} edit and link, against ThinLTO"), "s", ours, thin);
    report.state(format!("optd-cc: {name} edit behind ccache, over optd-cc alone"), "times", quantile(&behind, 0.5));
}
