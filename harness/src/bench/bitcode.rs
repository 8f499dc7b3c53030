//! Bitcode to object with `optd build`, against `clang-22 -O2 -c` of the same bitcode.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Mutex;

use optd_harness::{Daemon, run};

use crate::edits::{KINDS, Kind};
use crate::measure::{MIB, Report, instructions, quantile, text_size, timed};
use crate::project::{LANES, Project, Workload};

const PHASES: [&str; 9] = ["recall", "read", "resolve", "analyze", "solve", "optimize", "data", "assemble", "record"];

/// One unit's bitcode after an edit to one function.
pub struct Version {
    pub kind: Kind,
    pub unit: usize,
    pub file: String,
}

/// Writes `count` versions into the sandbox, the kinds in equal shares. No front end runs while optd is timed.
pub fn edited_versions(project: &Project, original: &[Vec<u8>], count: usize) -> Vec<Version> {
    let mut editor = project.editor(original);
    let mut versions: Vec<Option<Version>> = (0..count).map(|_| None).collect();
    while versions.iter().any(Option::is_none) {
        let open = versions.iter_mut().enumerate().filter(|(_, version)| version.is_none());
        // Drawing each round's edits in order keeps them the same whichever lane is faster.
        let round = Mutex::new(open.map(|(index, version)| (index, version, editor.next(KINDS[index % KINDS.len()]))));
        let next = || round.lock().expect("the lock").next();
        let work = |lane: &str| {
            while let Some((index, version, edit)) = next() {
                let unit = project.unit_of(&edit.file);
                let bitcode = project.with_edit(lane, &edit.file, &edit.text, || project.bitcode(lane, unit));
                // An edit that does not compile, or that lies in code which is compiled out, is no edit.
                if let Some(bitcode) = bitcode.filter(|bitcode| *bitcode != original[unit]) {
                    let file = format!("edit{index}.bc");
                    project.sandbox.write(&file, bitcode);
                    *version = Some(Version { kind: KINDS[index % KINDS.len()], unit, file });
                }
            }
        };
        std::thread::scope(|scope| LANES.into_iter().for_each(|lane| _ = scope.spawn(|| work(lane))));
    }
    versions.into_iter().flatten().collect()
}

/// Millions of instructions executed, and KiB of text.
pub fn quality(project: &Project, objects: &[String]) -> (f64, f64) {
    project.link(objects, &[]);
    (instructions(&project.sandbox, "program") / 1e6, text_size(&project.sandbox, "program") / 1024.0)
}

/// Builds a unit as `UNIT.o`. Returns the seconds that it took and how many functions were rebuilt.
pub fn build(project: &Project, unit: usize, bitcode: &[u8], options: &[&str]) -> (f64, f64) {
    let (input, output) = (format!("{unit}.bc"), format!("{unit}.o"));
    project.sandbox.write(&input, bitcode);
    let (built, cost) = timed(|| project.sandbox.build(&input, &output, &[&["--strict"], options].concat()));
    (cost.wall, built.rebuilt.len() as f64)
}

pub fn build_all(project: &Project, bitcode: &[Vec<u8>], options: &[&str]) -> f64 {
    bitcode.iter().enumerate().map(|(unit, bitcode)| build(project, unit, bitcode, options).0).sum()
}

/// A program that has been built both ways, with the daemon still warm.
struct Warm {
    project: Project,
    daemon: Daemon,
    original: Vec<Vec<u8>>,
    /// For each unit.
    clang_seconds: Vec<f64>,
    results: String,
}

pub fn measure(optd: &Path, workload: Workload, edits: usize, report: &mut Report) {
    let warm = Warm::new(workload.open(optd), report);
    let versions = edited_versions(&warm.project, &warm.original, edits + 1);
    warm.unchanged(report);
    warm.one_function_edits(&versions[1..], report);
    warm.other_edits(report);
    let name = warm.project.name;
    report.state(format!("{name}: peak memory of daemon and workers"), "MiB", warm.daemon.peak_bytes() as f64 / MIB);
    warm.after_restart(&versions[0], report);
    if let Some(previous) = workload.open_previous(optd) {
        warm.after_release(&previous, report);
    }
}

impl Warm {
    fn new(project: Project, report: &mut Report) -> Self {
        let (name, sandbox, original) = (project.name, &project.sandbox, project.all_bitcode(LANES[0]));
        let daemon = sandbox.daemon();
        let (mut clang_seconds, mut clang_cpu, mut wall, mut cpu) = (Vec::new(), 0.0, 0.0, 0.0);
        // The two take turns, because the machine's speed drifts.
        for (unit, bitcode) in original.iter().enumerate() {
            let ((seconds, _), optd) = timed(|| build(&project, unit, bitcode, &[]));
            let arguments = ["-O2", "-w", "-c", &format!("{unit}.bc"), "-o", &format!("{unit}.clang.o")];
            let clang = timed(|| run(sandbox.command("clang-22").args(arguments))).1;
            clang_seconds.push(clang.wall);
            (clang_cpu, wall, cpu) = (clang_cpu + clang.cpu, wall + seconds, cpu + optd.cpu);
        }
        report.compare(format!("{name}: cold build, wall time"), "s", wall, clang_seconds.iter().sum());
        report.compare(format!("{name}: cold build, CPU time"), "s", cpu + daemon.cpu_seconds(), clang_cpu);

        let (ours, theirs) = (project.files("o"), project.files("clang.o"));
        let results = project.results(&theirs);
        assert_eq!(project.results(&ours), results, "{name} computes something else");
        let (ours, theirs) = (quality(&project, &ours), quality(&project, &theirs));
        report.compare(format!("{name}: instructions executed"), "million", ours.0, theirs.0);
        report.compare(format!("{name}: text size"), "KiB", ours.1, theirs.1);
        Self { project, daemon, original, clang_seconds, results }
    }

    fn check(&self, what: &str) {
        assert_eq!(self.project.results(&self.project.files("o")), self.results, "{what} changed the results");
    }

    /// Takes a unit back to the original, unless the next edit replaces it anyway.
    fn revert(&self, unit: usize) {
        if self.original.len() > 1 {
            build(&self.project, unit, &self.original[unit], &[]);
        }
    }

    fn unchanged(&self, report: &mut Report) {
        let times: Vec<f64> = (0..5).map(|_| build_all(&self.project, &self.original, &[])).collect();
        let name = format!("{}: unchanged", self.project.name);
        report.compare(name, "s", quantile(&times, 0.5), self.clang_seconds.iter().sum());
    }

    fn one_function_edits(&self, versions: &[Version], report: &mut Report) {
        let Self { project, .. } = self;
        let (name, sandbox) = (project.name, &project.sandbox);
        let cache_bytes = || sandbox.json(&["status"])["cache"]["bytes"].as_f64().expect("the cache's size");
        let (mut times, mut rebuilt, mut growth) = (Vec::new(), Vec::new(), Vec::new());
        let mut phases: BTreeMap<String, Vec<f64>> = BTreeMap::new();
        for Version { kind, unit, file } in versions {
            let before = cache_bytes();
            let (seconds, functions) = build(project, *unit, &sandbox.read(file), &["--trace", "trace.json"]);
            times.push((*kind, seconds, self.clang_seconds[*unit]));
            rebuilt.push(functions);
            growth.push((cache_bytes() - before) / 1024.0);

            let trace: serde_json::Value = serde_json::from_slice(&sandbox.read("trace.json")).expect("a trace");
            let mut outside = seconds * 1e3;
            for event in trace["traceEvents"].as_array().into_iter().flatten().filter(|event| event["cat"] == "phase") {
                let length = event["dur"].as_f64().expect("a length") / 1e3;
                phases.entry(event["name"].as_str().expect("a name").into()).or_default().push(length);
                outside -= length;
            }
            phases.entry("client".into()).or_default().push(outside);
            // A changed constant may change anything, so that program is only linked.
            if *kind == Kind::Constant {
                project.link(&project.files("o"), &[])
            } else {
                self.check(file)
            }
            self.revert(*unit);
        }

        times.sort_by(|a, b| (a.1 / a.2).total_cmp(&(b.1 / b.2)));
        for wanted in [None].into_iter().chain(KINDS.map(Some)) {
            let chosen: Vec<_> =
                times.iter().filter(|(kind, ..)| wanted.is_none_or(|wanted| wanted == *kind)).collect();
            let label = wanted.map_or("edit".into(), |kind| format!("{kind:?} edit").to_lowercase());
            for (point, fraction) in
                [("median", 0.5), ("p90", 0.9), ("worst", 1.0)].into_iter().filter(|_| !chosen.is_empty())
            {
                let &(_, ours, theirs) = chosen[crate::measure::rank(chosen.len(), fraction)];
                report.compare(format!("{name}: {label}, {point}"), "s", ours, theirs);
            }
        }
        report.state(format!("{name}: edits"), "", versions.len() as f64);
        report.state(format!("{name}: functions rebuilt by the median edit"), "functions", quantile(&rebuilt, 0.5));
        report.state(format!("{name}: cache growth by the median edit"), "KiB", quantile(&growth, 0.5));
        for (phase, times) in PHASES.into_iter().chain(["client"]).filter_map(|phase| phases.get_key_value(phase)) {
            report.state(format!("{name}: median edit's time in {phase}"), "ms", quantile(times, 0.5));
        }
    }

    /// Edits that may reach many functions, or none. Each is timed over the units that a build system would redo.
    fn other_edits(&self, report: &mut Report) {
        let Self { project, .. } = self;
        let largest = project.editable.iter().max_by_key(|file| project.text(file).len()).expect("a file");
        let mut edits = vec![
            ("a comment", largest.as_str(), project.text(largest) + "// A comment.\n"),
            ("a line added at the top", largest, format!("\n{}", project.text(largest))),
        ];
        edits.extend(project.structure.map(|(file, line)| {
            ("a field added in a header", file, project.text(file).replacen(line, &format!("{line} int added;"), 1))
        }));
        for (what, file, text) in edits {
            assert_ne!(text, project.text(file), "{what} changes nothing");
            build_all(project, &self.original, &[]);
            let edited =
                project.with_edit(LANES[0], file, &text, || match project.editable.iter().any(|it| it == file) {
                    true => {
                        vec![(project.unit_of(file), project.bitcode(LANES[0], project.unit_of(file)).expect("IR"))]
                    }
                    false => {
                        let all = project.all_bitcode(LANES[0]).into_iter().enumerate();
                        all.filter(|(unit, bitcode)| *bitcode != self.original[*unit]).collect()
                    }
                });
            let (mut ours, mut theirs, mut rebuilt) = (0.0, 0.0, 0.0);
            for (unit, bitcode) in edited {
                let (seconds, functions) = build(project, unit, &bitcode, &[]);
                (ours, theirs, rebuilt) = (ours + seconds, theirs + self.clang_seconds[unit], rebuilt + functions);
            }
            self.check(what);
            report.compare(format!("{}: {what}", project.name), "s", ours, theirs);
            report.state(format!("{}: {what}, rebuilt", project.name), "functions", rebuilt);
        }
        build_all(project, &self.original, &[]);
    }

    fn after_restart(&self, Version { unit, file, .. }: &Version, report: &mut Report) {
        let Self { project, .. } = self;
        project.sandbox.optd(&["stop"]);
        let (seconds, _) = build(project, *unit, &project.sandbox.read(file), &[]);
        project.link(&project.files("o"), &[]);
        let name = format!("{}: first edit after a restart, start included", project.name);
        report.compare(name, "s", seconds, self.clang_seconds[*unit]);
    }

    /// Builds this release on a cache that holds only the one before.
    fn after_release(&self, previous: &Project, report: &mut Report) {
        build_all(previous, &previous.all_bitcode(LANES[0]), &[]);
        let (seconds, rebuilt) = build(previous, 0, &self.original[0], &[]);
        build(&self.project, 0, &self.original[0], &[]);
        assert!(previous.sandbox.read("0.o") == self.project.sandbox.read("0.o"), "history shows in the object");
        report.compare(format!("{}: one release to the next", self.project.name), "s", seconds, self.clang_seconds[0]);
        report.state(format!("{}: one release to the next, rebuilt", self.project.name), "functions", rebuilt);
    }
}
