//! SQLite at `-O2 -g` through `optd-cc`: edits that move lines, and how much the debug info says.

use std::path::Path;

use optd_harness::programs::Program;
use optd_harness::{Sandbox, run};

use crate::edits::{self, Editor, Kind};
use crate::launcher::rebuilt;
use crate::measure::{Report, quantile, timed};

const LOWER_EDITS: usize = 9;
const TOP_EDITS: usize = 3;

pub fn measure(optd: &Path, report: &mut Report) {
    let (sandbox, program) = (&Sandbox::new(optd), Program::sqlite());
    let original = std::fs::read_to_string(&program.sources[0]).expect("the source");
    let compile = |compiler: &[&str], source: &str, object: &str| {
        sandbox.write("edited.c", source);
        let mut command = sandbox.command(compiler[0]);
        command.args(&compiler[1..]).args(["-O2", "-g", "-c", "edited.c", "-o", object]);
        timed(|| run(&mut command)).1
    };
    let optd = |source: &str| compile(&["optd-cc", "clang-22"], source, "optd.o");
    sandbox.write("support.c", edits::SUPPORT);
    sandbox.shell("clang-22 -c support.c");
    let results = |object: &str| program.results(sandbox, &[object.into(), "support.o".into()]);

    let daemon = sandbox.daemon();
    let clang = compile(&["clang-22"], &original, "clang.o");
    let cold = optd(&original);
    report.compare("-g: SQLite cold, CPU", "s", cold.cpu + daemon.cpu_seconds(), clang.cpu);
    report.compare("-g: SQLite cold, wall", "s", cold.wall, clang.wall);
    let (expected, theirs) = (results("clang.o"), Quality::of_workload(sandbox));
    let check = || {
        sandbox.shell("llvm-dwarfdump-22 --verify optd.o");
        assert_eq!(results("optd.o"), expected, "SQLite computes something else");
    };
    check();
    let ours = Quality::of_workload(sandbox);
    report.compare("-g: variables' scopes covered by a location", "%", ours.coverage, theirs.coverage);
    report.compare("-g: call-site entries", "", ours.call_sites, theirs.call_sites);
    report.compare("-g: the linked program's debug sections", "KiB", ours.bytes / 1024.0, theirs.bytes / 1024.0);

    // Every edit moves the lines below it by a number that no other edit has, so `__LINE__` is new to the cache.
    let mut shift = 0;
    let mut series = |label: &str, count: usize, edit: &mut dyn FnMut(&str) -> String| {
        let (mut times, mut counts) = (Vec::new(), Vec::new());
        while times.len() < count {
            shift += 1;
            let cost = optd(&edit(&"\n".repeat(shift)));
            // An edit in code that is compiled out may move nothing that matters.
            if rebuilt(sandbox) > 0 {
                times.push(cost.wall);
                counts.push(rebuilt(sandbox) as f64);
                check();
            }
        }
        report.compare(format!("-g: lines added {label}, median of {count}"), "s", quantile(&times, 0.5), clang.wall);
        report.compare(format!("-g: lines added {label}, worst"), "s", quantile(&times, 1.0), clang.wall);
        report.state(format!("-g: lines added {label}, median rebuilt"), "functions", quantile(&counts, 0.5));
    };
    let compiled = sandbox.shell("llvm-nm-22 --defined-only --just-symbol-name clang.o");
    let mut editor = Editor::new(original.clone(), &compiled.lines().map(String::from).collect());
    editor.skip(0.5);
    series("with a call, in the lower half", LOWER_EDITS, &mut |lines| {
        editor.next(Kind::Call).replacen("{ extern int edit_flag", &format!("{lines}{{ extern int edit_flag"), 1)
    });
    series("at the top", TOP_EDITS, &mut |lines| format!("/* A comment. */{lines}{original}"));
    report.state("-g: peak memory of the daemon and its workers", "MiB", (daemon.peak_bytes() >> 20) as f64);
}

struct Quality {
    coverage: f64,
    call_sites: f64,
    bytes: f64,
}

impl Quality {
    fn of_workload(sandbox: &Sandbox) -> Self {
        let statistics: serde_json::Value =
            serde_json::from_str(&sandbox.shell("llvm-dwarfdump-22 --statistics workload")).expect("statistics");
        let figure = |name: &str| statistics[name].as_f64().unwrap_or_else(|| panic!("the statistics lack {name}"));
        let bytes = sandbox.shell("size -A workload | awk '/^.debug_/ { sum += $2 } END { print sum }'");
        Self {
            coverage: 100.0 * figure("sum_all_variables(#bytes in parent scope covered by DW_AT_location)")
                / figure("sum_all_variables(#bytes in parent scope)"),
            call_sites: figure("#call site DIEs"),
            bytes: bytes.trim().parse().expect("a size"),
        }
    }
}
