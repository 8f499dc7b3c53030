//! What the solver costs, and what it is worth: `--solver on` against `--solver off`.

use std::path::Path;

use optd_harness::programs::Program;
use optd_harness::{Sandbox, stdout};

use crate::bitcode::{build, build_all, edited_versions, quality};
use crate::measure::{Report, quantile};
use crate::project::{LANES, Project, Workload};

const EDITS: usize = 20;

fn counter(project: &Project, name: &str) -> f64 {
    project.sandbox.json(&["status"])["solver"][name].as_f64().expect("a counter")
}

pub fn measure(optd: &Path, report: &mut Report) {
    for workload in [Workload::Sqlite, Workload::Lua, Workload::Leveldb] {
        // On caches of their own, since the two modes share every result that the solver has no part in.
        let (on, off) = (workload.open(optd), workload.open(optd));
        let (name, original, daemon) = (on.name, on.all_bitcode(LANES[0]), on.sandbox.daemon());
        build_all(&on, &original, &[]);
        let own = counter(&on, "analysis_seconds") + counter(&on, "solve_seconds");
        report.compare(
            format!("{name}: optd's analyses and solver, in its cold CPU time"),
            "s",
            own,
            daemon.cpu_seconds(),
        );
        build_all(&off, &original, &["--solver=off"]);
        let [with, without] = [&on, &off].map(|project| quality(project, &project.files("o")));
        report.compare(format!("{name}: instructions executed, solver on against off"), "million", with.0, without.0);
        report.compare(format!("{name}: text size, solver on against off"), "KiB", with.1, without.1);
        if workload == Workload::Sqlite {
            edits(&on, &off, &original, report);
        }
    }
}

fn edits(on: &Project, off: &Project, original: &[Vec<u8>], report: &mut Report) {
    let (mut with, mut without, mut avoided, mut solving) = (0.0, 0.0, 0.0, Vec::new());
    for version in edited_versions(on, original, EDITS) {
        let bitcode = on.sandbox.read(&version.file);
        build_all(on, original, &[]);
        on.sandbox.optd(&["status", "--zero"]);
        with += build(on, version.unit, &bitcode, &[]).1 / EDITS as f64;
        avoided += counter(on, "rebuilds_avoided");
        solving.push(counter(on, "solve_seconds") * 1e3);
        without += build(off, version.unit, &bitcode, &["--solver=off"]).1 / EDITS as f64;
    }
    report.compare("SQLite: mean functions rebuilt, solver on against off", "functions", with, without);
    report.state("SQLite: rebuilds avoided by keying on conclusions, all edits", "functions", avoided);
    report.state("SQLite: solve step after an edit, median", "ms", quantile(&solving, 0.5));
    report.state("SQLite: solve step after an edit, worst", "ms", quantile(&solving, 1.0));
}

/// Prints what the `precision` example finds in the real programs, and what it measures on SQLite.
pub fn analyses(optd: &Path) {
    let sandbox = Sandbox::new(optd);
    let programs = [Program::sqlite(), Program::lua(&sandbox), Program::leveldb()];
    let units = programs.iter().flat_map(|program| program.emit_bitcode(&sandbox)).map(|unit| format!("{unit}.bc"));
    let precision = || sandbox.command(sandbox.binary("examples/precision"));
    print!("{}", stdout(precision().args(units)));
    print!("{}", stdout(precision().args(["--timing", "sqlite3.bc"])));
}
