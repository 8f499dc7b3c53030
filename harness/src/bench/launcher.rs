//! Source edits through `optd-cc`, against ccache.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use optd_harness::programs::Program;
use optd_harness::{Sandbox, run};

use crate::Arguments;
use crate::edits::{self, Editor, KINDS, Kind};
use crate::measure::{Cost, Report, quantile, timed};

/// Each edit is a miss for ccache and so a whole compile, whatever the edit. A few runs of it are enough.
const SQLITE_PEER_EDITS: usize = 3;
const SQLITE_EDITS: usize = 11;
/// Every third file of LevelDB is edited.
const LEVELDB_STRIDE: usize = 3;
/// How many files one side compiles before it is the other's turn.
const BATCH: usize = 8;
const PASS_THROUGH_RUNS: usize = 50;

#[derive(Clone, Copy)]
enum Way {
    Clang,
    Ccache,
    Optd,
    OptdBehindCcache,
}

impl Way {
    fn command(self, sandbox: &Sandbox, compiler: &str) -> Command {
        let (launcher, prefix) = match self {
            Self::Clang => return sandbox.command(compiler),
            Self::Ccache => ("ccache", ""),
            Self::Optd => ("optd-cc", ""),
            Self::OptdBehindCcache => ("ccache", "optd-cc"),
        };
        let mut command = sandbox.command(launcher);
        command.arg(compiler).env("CCACHE_PREFIX", prefix).env("CCACHE_DIR", sandbox.path(format!("ccache{prefix}")));
        command
    }

    fn compile(self, sandbox: &Sandbox, program: &Program, source: &Path) -> Command {
        let mut command = self.command(sandbox, program.compiler);
        command.args(&program.flags).args(["-O2", "-c"]).arg(source);
        command
    }

    fn time(self, sandbox: &Sandbox, program: &Program, source: &Path) -> Cost {
        timed(|| run(&mut self.compile(sandbox, program, source))).1
    }
}

/// How many functions the last compile rebuilt. It must have gone function by function.
pub fn rebuilt(sandbox: &Sandbox) -> u64 {
    let line = sandbox.shell("tail -n 1 instance/state/launcher.log");
    let entry: serde_json::Value = serde_json::from_str(&line).expect("a line of JSON");
    entry["rebuilt"].as_u64().unwrap_or_else(|| panic!("a compile left the fast path: {line}"))
}

pub fn measure_leveldb(optd: &Path, report: &mut Report) {
    leveldb(&Sandbox::new(optd), report);
}

pub fn measure(optd: &Path, arguments: &Arguments, report: &mut Report) {
    pass_through(&Sandbox::new(optd), report);
    sqlite(&Sandbox::new(optd), arguments.edits.clamp(1, SQLITE_EDITS), report);
}

fn pass_through(sandbox: &Sandbox, report: &mut Report) {
    sandbox.write("empty.c", "");
    for (label, option) in [("by its arguments", "-O0"), ("by a remembered answer", "-fveclib=libmvec")] {
        let time =
            |way: Way| timed(|| run(way.command(sandbox, "clang-22").args(["-O2", option, "-c", "empty.c"]))).1.wall;
        let extra: Vec<f64> = (0..PASS_THROUGH_RUNS).map(|_| 1e3 * (time(Way::Optd) - time(Way::Clang))).collect();
        report.state(format!("optd-cc: added to a command refused {label}"), "ms", quantile(&extra, 0.5));
    }
}

fn leveldb(sandbox: &Sandbox, report: &mut Report) {
    let program = Program::leveldb();
    let copy = |source: &PathBuf| {
        let name = PathBuf::from(source.file_name().expect("a file name"));
        sandbox.write(&name, std::fs::read(source).expect("the source"));
        name
    };
    let sources: Vec<PathBuf> = program.sources.iter().map(copy).collect();
    let objects: Vec<String> = sources.iter().map(|source| source.with_extension("o").display().to_string()).collect();
    let results = {
        sources.iter().for_each(|source| _ = Way::Clang.time(sandbox, &program, source));
        program.results(sandbox, &objects)
    };
    let daemon = sandbox.daemon();
    for width in [1, 2] {
        sandbox.shell("optd invalidate --all && optd status --zero");
        let (mut clang, mut optd) = (0.0, -daemon.cpu_seconds());
        // The two take turns, because the machine's speed drifts.
        for batch in sources.chunks(BATCH) {
            let build = |way: Way| {
                let next = AtomicUsize::new(0);
                let compile_some = || {
                    while let Some(source) = batch.get(next.fetch_add(1, Relaxed)) {
                        run(&mut way.compile(sandbox, &program, source));
                    }
                };
                timed(|| std::thread::scope(|scope| (0..width).for_each(|_| _ = scope.spawn(compile_some)))).1.cpu
            };
            clang += build(Way::Clang);
            optd += build(Way::Optd);
        }
        optd += daemon.cpu_seconds();
        assert_eq!(sandbox.json(&["status"])["launcher"]["per_function"], sources.len());
        assert_eq!(program.results(sandbox, &objects), results, "LevelDB computes something else");
        report.compare(format!("optd-cc: LevelDB from source, cold, -j{width}, CPU, against clang"), "s", optd, clang);
    }

    let (mut ccache, mut alone, mut behind) = (Vec::new(), Vec::new(), Vec::new());
    for source in sources.iter().step_by(LEVELDB_STRIDE) {
        let original = String::from_utf8(sandbox.read(source)).expect("UTF-8");
        let Some(body) = last_function_body(&original) else { continue };
        let time = |way: Way, value: u32| {
            let edit = format!("static volatile int edit_sink; edit_sink = {value};");
            sandbox.write(source, [&original[..body], &edit, &original[body..]].concat());
            way.time(sandbox, &program, source).wall
        };
        ccache.push(time(Way::Ccache, 1));
        alone.push(time(Way::Optd, 1));
        assert!(rebuilt(sandbox) > 0, "the edit to {} changed nothing", source.display());
        behind.push(time(Way::OptdBehindCcache, 2));
    }
    assert_eq!(program.results(sandbox, &objects), results, "LevelDB computes something else");
    for (label, times) in [("", alone), (" behind ccache", behind)] {
        let name = format!("optd-cc{label}: LevelDB edit, median of {}", times.len());
        report.compare(name, "s", quantile(&times, 0.5), quantile(&ccache, 0.5));
    }
}

/// The offset just inside the last function whose whole head is on one unindented line.
fn last_function_body(source: &str) -> Option<usize> {
    let mut ends = source.rmatch_indices(") {\n").map(|(offset, text)| offset + text.len() - 1);
    ends.find(|&end| source[..end].lines().next_back().is_some_and(|line| line.starts_with(char::is_alphabetic)))
}

fn sqlite(sandbox: &Sandbox, count: usize, report: &mut Report) {
    let program = Program::sqlite();
    let (source, objects) = (Path::new("edited.c"), ["edited.o".to_owned(), "support.o".to_owned()]);
    let original = std::fs::read_to_string(&program.sources[0]).expect("the source");
    program.emit_bitcode(sandbox);
    let compiled = sandbox.shell("llvm-nm-22 --defined-only --just-symbol-name sqlite3.bc");
    sandbox.write("support.c", edits::SUPPORT);
    sandbox.shell("clang-22 -c support.c");
    sandbox.write(source, &original);
    Way::Optd.time(sandbox, &program, source);
    let results = program.results(sandbox, &objects);

    let mut editor = Editor::new(original, &compiled.lines().map(String::from).collect());
    let mut edit = |way: Way, kind: Kind| loop {
        sandbox.write(source, editor.next(kind));
        let (output, cost) = timed(|| way.compile(sandbox, &program, source).output().expect("a launcher"));
        // An edit that does not compile, or that lies in code which is compiled out, is no edit.
        if output.status.success() && rebuilt(sandbox) > 0 {
            break cost.wall;
        }
    };
    let check = |kind: Kind| match kind {
        Kind::Constant => program.link(sandbox, &objects, "workload"),
        _ => assert_eq!(program.results(sandbox, &objects), results, "SQLite computes something else"),
    };
    let (mut ccache, mut alone, mut behind) = (Vec::new(), Vec::new(), Vec::new());
    for kind in KINDS.into_iter().cycle().take(count) {
        alone.push(edit(Way::Optd, kind));
        check(kind);
        if ccache.len() < SQLITE_PEER_EDITS {
            ccache.push(Way::Ccache.time(sandbox, &program, source).wall);
            check(kind);
            behind.push(edit(Way::OptdBehindCcache, kind));
            check(kind);
        }
    }
    for (label, times) in [("", alone), (" behind ccache", behind)] {
        let name = format!("optd-cc{label}: SQLite edit, median of {} (ccache: {})", times.len(), ccache.len());
        report.compare(name, "s", quantile(&times, 0.5), quantile(&ccache, 0.5));
    }
}
