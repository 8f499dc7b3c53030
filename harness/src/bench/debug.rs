//! SQLite at `-O2 -g` through `optd-cc`: edits that move lines, and how much the debug info says.

use std::path::Path;

use optd_harness::{Sandbox, run};

use crate::edits::{Edit, Kind};
use crate::launcher::rebuilt;
use crate::measure::{Report, quantile, timed};
use crate::project::{LANES, Workload};

const LOWER_EDITS: usize = 9;
const TOP_EDITS: usize = 3;

pub fn measure(optd: &Path, report: &mut Report) {
    let project = Workload::Sqlite.open(optd);
    let (sandbox, file) = (&project.sandbox, &project.units[0]);
    let original = project.text(file);
    let compile = |launchers: &[&str], text: &str, object: &str| {
        let mut command = project.compiler(LANES[0], launchers);
        command.args(["-O2", "-g", "-c", file, "-o"]).arg(sandbox.path(object));
        project.with_edit(LANES[0], file, text, || timed(|| run(&mut command)).1)
    };
    let optd = |text: &str| {
        let times = compile(&["optd-cc"], text, "optd.o");
        assert_eq!(sandbox.outcomes().pop().as_deref(), Some("per-function"));
        times
    };
    let results = |object: &str| project.results(&[object.into()]);

    let daemon = sandbox.daemon();
    let clang = compile(&[], &original, "clang.o");
    let cold = optd(&original);
    report.compare("-g: SQLite cold, CPU", "s", cold.cpu + daemon.cpu_seconds(), clang.cpu);
    report.compare("-g: SQLite cold, wall", "s", cold.wall, clang.wall);
    let (expected, theirs) = (results("clang.o"), Quality::of_program(sandbox));
    let check = || {
        sandbox.shell("llvm-dwarfdump-22 --verify optd.o");
        assert_eq!(results("optd.o"), expected, "SQLite computes something else");
    };
    check();
    let ours = Quality::of_program(sandbox);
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
    let mut editor = project.editor(&project.all_bitcode(LANES[0]));
    editor.skip(0.5);
    series("with a call, in the lower half", LOWER_EDITS, &mut |lines| {
        let Edit { text, offset, .. } = editor.next(Kind::Call);
        [&text[..offset], lines, &text[offset..]].concat()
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
    fn of_program(sandbox: &Sandbox) -> Self {
        let statistics: serde_json::Value =
            serde_json::from_str(&sandbox.shell("llvm-dwarfdump-22 --statistics program")).expect("statistics");
        let figure = |name: &str| statistics[name].as_f64().unwrap_or_else(|| panic!("the statistics lack {name}"));
        let bytes = sandbox.shell("size -A program | awk '/^.debug_/ { sum += $2 } END { print sum }'");
        Self {
            coverage: 100.0 * figure("sum_all_variables(#bytes in parent scope covered by DW_AT_location)")
                / figure("sum_all_variables(#bytes in parent scope)"),
            call_sites: figure("#call site DIEs"),
            bytes: bytes.trim().parse().expect("a size"),
        }
    }
}
