//! Bitcode to object with `optd build`, against `clang-22 -O2 -c` of the same bitcode.

use std::path::Path;

use optd_harness::programs::Program;
use optd_harness::{Daemon, Sandbox, UNOPTIMIZED, run, stdout};

use crate::Arguments;
use crate::edits::{self, Editor, KINDS, Kind};
use crate::measure::{Report, instructions, quantile, text_size, timed};

const MIB: f64 = (1 << 20) as f64;

/// A program that has been built both ways, with the daemon still warm.
struct Warm {
    sandbox: Sandbox,
    daemon: Daemon,
    program: Program,
    clang_seconds: f64,
    results: String,
}

fn solver_counter(sandbox: &Sandbox, name: &str) -> f64 {
    sandbox.json(&["status"])["solver"][name].as_f64().expect("a counter")
}

fn cold(sandbox: Sandbox, program: Program, report: &mut Report) -> Warm {
    let name = program.name;
    let units = program.emit_bitcode(&sandbox);
    let objects = |suffix: &str| units.iter().map(|unit| format!("{unit}.{suffix}")).collect::<Vec<_>>();
    let (inputs, theirs, ours) = (objects("bc"), objects("clang.o"), objects("o"));

    let ((), clang) = timed(|| {
        inputs
            .iter()
            .zip(&theirs)
            .for_each(|(input, output)| _ = run(sandbox.command("clang-22").args(["-O2", "-c", input, "-o", output])));
    });
    let daemon = sandbox.daemon();
    let ((), optd) =
        timed(|| inputs.iter().zip(&ours).for_each(|(input, output)| _ = sandbox.build(input, output, &["--strict"])));
    report.compare(format!("{name}: cold build, wall time"), "s", optd.wall, clang.wall);
    let cpu = optd.cpu + daemon.cpu_seconds();
    report.compare(format!("{name}: cold build, CPU time"), "s", cpu, clang.cpu);

    let results = program.results(&sandbox, &theirs);
    assert_eq!(program.results(&sandbox, &ours), results, "{name} computes something else");
    let quality = |objects: &[String]| {
        program.link(&sandbox, objects, "measured");
        (instructions(&sandbox, "measured") / 1e6, text_size(&sandbox, "measured") / 1024.0)
    };
    let (ours, theirs) = (quality(&ours), quality(&theirs));
    report.compare(format!("{name}: instructions executed"), "million", ours.0, theirs.0);
    report.compare(format!("{name}: text size"), "KiB", ours.1, theirs.1);
    let analysis = solver_counter(&sandbox, "analysis_seconds") + solver_counter(&sandbox, "solve_seconds");
    report.compare(format!("{name}: optd's analyses and solver, in its cold CPU time"), "s", analysis, cpu);

    let unsolved = objects("unsolved.o");
    inputs
        .iter()
        .zip(&unsolved)
        .for_each(|(input, output)| _ = sandbox.build(input, output, &["--strict", "--solver=off"]));
    let without = quality(&unsolved);
    report.compare(format!("{name}: instructions executed, solver on against off"), "million", ours.0, without.0);
    report.compare(format!("{name}: text size, solver on against off"), "KiB", ours.1, without.1);
    Warm { sandbox, daemon, program, clang_seconds: clang.wall, results }
}

pub fn lua(optd: &Path, report: &mut Report) {
    let sandbox = Sandbox::new(optd);
    let program = Program::lua(&sandbox);
    cold(sandbox, program, report);
}

pub fn leveldb(optd: &Path, report: &mut Report) {
    cold(Sandbox::new(optd), Program::leveldb(), report);
}

/// Writes the bitcode of `count` edited versions, the kinds in equal shares, and returns each one's name and kind.
fn edited_bitcode(Warm { sandbox, program, .. }: &Warm, count: usize) -> Vec<(String, Kind)> {
    let source = std::fs::read_to_string(&program.sources[0]).expect("the source");
    let compiled =
        sandbox.shell("llvm-nm-22 --defined-only --just-symbol-name sqlite3.bc").lines().map(String::from).collect();
    let emit = |source: &str, name: &str| {
        sandbox.write("edited.c", source);
        let compiled = program.compiler(sandbox).args(UNOPTIMIZED).args(["edited.c", "-o", name]).output();
        compiled.expect("clang").status.success().then(|| sandbox.read(name))
    };
    let unedited = emit(&source, "unedited.bc");
    let mut editor = Editor::new(source, &compiled);
    let version = |index: usize| {
        let (name, kind) = (format!("edit{index}.bc"), KINDS[index % KINDS.len()]);
        // An edit that does not compile, or that lies in code which is compiled out, is no edit.
        while emit(&editor.next(kind), &name).is_none_or(|bitcode| Some(bitcode) == unedited) {}
        (name, kind)
    };
    (0..count).map(version).collect()
}

pub fn sqlite(optd: &Path, arguments: &Arguments, report: &mut Report) {
    let warm = cold(Sandbox::new(optd), Program::sqlite(), report);
    let Warm { sandbox, program, clang_seconds, .. } = &warm;
    let build = |bitcode: &str| {
        sandbox.write("current.bc", sandbox.read(bitcode));
        let (built, cost) = timed(|| sandbox.build("current.bc", "current.o", &["--strict"]));
        (built.rebuilt.len() as f64, cost.wall)
    };
    let cache_bytes = || sandbox.json(&["status"])["cache"]["bytes"].as_f64().expect("the cache's size");
    sandbox.write("support.c", edits::SUPPORT);
    sandbox.shell("clang-22 -c support.c");
    let objects = ["current.o".to_owned(), "support.o".to_owned()];

    build("sqlite3.bc");
    let unchanged: Vec<f64> = (0..5).map(|_| build("sqlite3.bc").1).collect();
    report.compare("SQLite: unchanged file", "s", quantile(&unchanged, 0.5), *clang_seconds);

    let versions = edited_bitcode(&warm, arguments.edits + 1);
    let (mut times, mut rebuilt, mut growth, mut solving) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let mut avoided = 0.0;
    for (bitcode, kind) in &versions[1..] {
        build("unedited.bc");
        sandbox.optd(&["status", "--zero"]);
        let before = cache_bytes();
        let (functions, seconds) = build(bitcode);
        times.push((*kind, seconds));
        rebuilt.push(functions);
        solving.push(solver_counter(sandbox, "solve_seconds") * 1e3);
        avoided += solver_counter(sandbox, "rebuilds_avoided");
        growth.push((cache_bytes() - before) / 1024.0);
        match kind {
            Kind::Constant => program.link(sandbox, &objects, "workload"),
            _ => assert_eq!(program.results(sandbox, &objects), warm.results, "{bitcode} computes something else"),
        }
    }
    let of = |wanted: Option<Kind>| -> Vec<f64> {
        times
            .iter()
            .filter(|(kind, _)| wanted.is_none_or(|wanted| wanted == *kind))
            .map(|(_, seconds)| *seconds)
            .collect()
    };
    for (label, fraction) in [("median", 0.5), ("p90", 0.9), ("worst", 1.0)] {
        report.compare(
            format!("SQLite: one-function edit, {label} of {}", times.len()),
            "s",
            quantile(&of(None), fraction),
            *clang_seconds,
        );
    }
    for kind in KINDS.into_iter().filter(|&kind| !of(Some(kind)).is_empty()) {
        report.compare(
            format!("SQLite: one-function edit, median, {kind:?}"),
            "s",
            quantile(&of(Some(kind)), 0.5),
            *clang_seconds,
        );
    }
    report.state("SQLite: functions rebuilt by the median edit", "functions", quantile(&rebuilt, 0.5));
    report.state("SQLite: cache growth by the median edit", "KiB", quantile(&growth, 0.5));
    report.state("SQLite: peak memory of daemon and workers", "MiB", warm.daemon.peak_bytes() as f64 / MIB);

    report.state("SQLite: solve step after an edit, median", "ms", quantile(&solving, 0.5));
    report.state("SQLite: solve step after an edit, worst", "ms", quantile(&solving, 1.0));
    report.state("SQLite: rebuilds avoided by keying on conclusions, all edits", "functions", avoided);

    sandbox.optd(&["stop"]);
    report.compare("SQLite: first edit after a restart, start included", "s", build(&versions[0].0).1, *clang_seconds);

    // On a cache of its own, since the two modes share every result that the solver has no part in.
    let unsolved = sandbox.fresh();
    let rebuilt_without = |bitcode: &str| {
        unsolved.write("current.bc", sandbox.read(bitcode));
        unsolved.build("current.bc", "current.o", &["--strict", "--solver=off"]).rebuilt.len() as f64
    };
    rebuilt_without("unedited.bc");
    let without: f64 = versions[1..].iter().map(|(bitcode, _)| rebuilt_without(bitcode)).sum();
    let edits = rebuilt.len() as f64;
    report.compare(
        "SQLite: mean functions rebuilt, solver on against off",
        "functions",
        rebuilt.iter().sum::<f64>() / edits,
        without / edits,
    );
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
