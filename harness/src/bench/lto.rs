//! Whole programs through `optd-cc -flto`: against clang and lld with full LTO, and with ThinLTO and its cache.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;

use optd_harness::applications::Application;
use optd_harness::lto::{Logged, Tree, Way};
use optd_harness::{Sandbox, run};

use crate::edits::SUPPORT;
use crate::kept::Kept;
use crate::lto_edits::{self, Steps, Timed};
use crate::measure::{Cost, FEWEST_INSTRUCTIONS, MEDIAN_AND_WORST, Report, instructions_of, quantile, timed};

/// optd and full LTO take turns, and their medians count.
const COLD_LINKS: usize = 3;

/// The sources, with the peers' objects and ThinLTO's cache.
fn open(optd: &Path, kept: &Kept, application: &'static Application) -> Option<Tree> {
    let mut tree = Tree::unpack(Sandbox::new(optd), application)?;
    tree.extra_objects.push("support.o".into());
    let sandbox = &tree.sandbox;
    sandbox.write("support.c", SUPPORT);
    sandbox.shell("clang-22 -c support.c");

    let mut inputs = DefaultHasher::new();
    let versions = sandbox.shell("clang-22 --version; cd source; find . -type f | sort | xargs -d '\\n' cat | md5sum");
    (versions, &tree.sources, application.compile_flags).hash(&mut inputs);
    let peers = kept.made(&format!("lto/{}-{:016x}", application.name, inputs.finish()), |folder| {
        tree.compile_all(Way::Full);
        tree.compile_all(Way::Thin);
        run(&mut tree.link(Way::Thin));
        run(sandbox.command("cp").args(["-r", Way::Full.folder(), Way::Thin.folder()]).arg(folder));
    });
    run(sandbox.command("cp").arg("-rT").arg(peers).arg("."));
    Some(tree)
}

pub fn prepare(optd: &Path, kept: &Kept, applications: &[&'static Application]) {
    for application in applications {
        open(optd, kept, application);
    }
}

/// What voids the figures. A run takes minutes, so it goes on, and fails at the end.
#[derive(Default)]
struct Faults(Vec<String>);

impl Faults {
    fn require(&mut self, holds: bool, fault: String) {
        if !holds {
            println!("FAULT: {fault}");
            self.0.push(fault);
        }
    }

    fn check_log(&mut self, name: &str, sandbox: &Sandbox) {
        let (whole, mut others): (Vec<_>, Vec<_>) =
            Logged::all(sandbox).into_iter().partition(Logged::is_whole_compile);
        for line in whole {
            println!("  compiled in one piece: {line:?}");
        }
        others.retain(|line| !line.is_per_function());
        let fault = format!("{name}: {} commands were not per-function, first {:?}", others.len(), others.first());
        self.require(others.is_empty(), fault);
    }
}

pub fn measure(optd: &Path, kept: &Kept, applications: &[&'static Application], edits: usize, report: &mut Report) {
    let mut faults = Faults::default();
    for tree in applications.iter().filter_map(|application| open(optd, kept, application)) {
        let name = &format!("LTO, {}", tree.application.name);
        tree.compile_all(Way::Optd);
        cold_link(&tree, name, report, &mut faults);
        run(&mut tree.link(Way::Optd));
        run(&mut tree.link(Way::Thin));
        let expected = tree.results(Way::Full, "");
        check_programs(&tree, name, &expected, &mut faults);
        count_instructions(&tree, name, report, &mut faults);

        let all = lto_edits::time(&tree, edits);
        for (index, results) in all.iter().enumerate().filter_map(|(at, edit)| Some((at, edit.results.as_ref()?))) {
            faults.require(*results == expected, format!("{name}: the results differ after edit {}", index + 1));
        }
        faults.check_log(name, &tree.sandbox);
        report_edits(name, &all, report);
    }
    assert!(faults.0.is_empty(), "the figures of lto are void:\n{}", faults.0.join("\n"));
}

fn cold_link(tree: &Tree, name: &str, report: &mut Report, faults: &mut Faults) {
    let (mut ours, mut full, mut pairs, mut functions) = (Vec::new(), Vec::new(), Vec::new(), 0);
    for _ in 0..COLD_LINKS {
        let empty = tree.sandbox.fresh();
        let daemon = empty.daemon();
        let cost = timed(|| run(&mut tree.link_with(Way::Optd, &empty))).1;
        ours.push(Cost { cpu: cost.cpu + daemon.cpu_seconds(), ..cost });
        drop(daemon);
        faults.check_log(&format!("{name}, cold link"), &empty);
        functions = Logged::last(&empty).functions;
        let link = || run(&mut tree.link(Way::Full));
        full.push(timed(link).1);
        pairs.push(timed(|| std::thread::scope(|scope| _ = (scope.spawn(link), link()))).1.wall);
    }
    let median = |costs: &[Cost], part: fn(&Cost) -> f64| quantile(&costs.iter().map(part).collect::<Vec<_>>(), 0.5);
    let [walls, cpus] =
        [|cost: &Cost| cost.wall, |cost: &Cost| cost.cpu].map(|it| [median(&ours, it), median(&full, it)]);
    report.state(format!("{name}: functions in the link"), "", functions as f64);
    report.judge(format!("{name}: cold link, wall, against full"), "s", walls[0], walls[1], 0.7);
    report.compare(format!("{name}: cold link, CPU, against full"), "s", cpus[0], cpus[1]);
    // Cores that share a processor slow each other down. This is what a perfect split over two of them would take.
    report.compare(
        format!("{name}: half of two full links at once, against one"),
        "s",
        quantile(&pairs, 0.5) / 2.0,
        walls[1],
    );
}

fn check_programs(tree: &Tree, name: &str, expected: &str, faults: &mut Faults) {
    for way in [Way::Optd, Way::Thin] {
        faults.require(tree.results(way, "") == expected, format!("{name}: the results of {way:?} are not Full's"));
    }
    let (ours, full) = (tree.exports(Way::Optd), tree.exports(Way::Full));
    let (added, lost): (Vec<_>, Vec<_>) = (ours.difference(&full).collect(), full.difference(&ours).collect());
    faults.require(ours == full, format!("{name}: the dynamic symbols have {added:?} and lack {lost:?}"));
}

fn count_instructions(tree: &Tree, name: &str, report: &mut Report, faults: &mut Faults) {
    let [ours, full, thin] = [Way::Optd, Way::Full, Way::Thin]
        .map(|way| instructions_of(&tree.sandbox, |counter| tree.results(way, counter)));
    faults.require(full >= FEWEST_INSTRUCTIONS, format!("{name}: the workload has only {full} instructions"));
    report.judge(format!("{name}: instructions, against full"), "million", ours / 1e6, full / 1e6, 1.05);
    report.compare(format!("{name}: instructions, against thin"), "million", ours / 1e6, thin / 1e6);
}

fn report_edits(name: &str, all: &[Timed], report: &mut Report) {
    let ours: Vec<Steps> = all.iter().map(|edit| edit.optd).collect();
    let (full, thin): (Vec<_>, Vec<_>) = all.iter().map(|edit| (edit.full, edit.thin)).unzip();
    for (peer, theirs, target) in [("full", full, 0.1), ("thin", thin, 0.5)] {
        let mut report_part = |part: &str, seconds: fn(&Steps) -> f64, target: Option<f64>| {
            let [ours, theirs] = [&ours, &theirs].map(|steps| steps.iter().map(seconds).collect::<Vec<_>>());
            report_times(&format!("{name}: {part}, against {peer}"), &ours, &theirs, target, report);
        };
        report_part("edit", |steps| steps.compile + steps.link, Some(target));
        report_part("edit's link", |steps| steps.link, None);
        report_part("edit's compile", |steps| steps.compile, None);
    }
    let (compiles, links): (Vec<_>, Vec<_>) =
        all.iter().map(|edit| (edit.rebuilt_by_compile as f64, edit.rebuilt_by_link as f64)).unzip();
    for (step, counts) in [("compile", compiles), ("link", links)] {
        for (point, fraction) in MEDIAN_AND_WORST {
            let name = format!("{name}: rebuilt by an edit's {step}, {point}");
            report.state(name, "functions", quantile(&counts, fraction));
        }
    }
}

/// The two medians, which the target is for, and the edit with the worst ratio.
fn report_times(name: &str, ours: &[f64], theirs: &[f64], target: Option<f64>, report: &mut Report) {
    let (median, [our_median, their_median]) =
        (format!("{name}, median"), [ours, theirs].map(|all| quantile(all, 0.5)));
    match target {
        Some(target) => report.judge(median, "s", our_median, their_median, target),
        None => report.compare(median, "s", our_median, their_median),
    }
    let worst = ours.iter().zip(theirs).max_by(|a, b| (a.0 / a.1).total_cmp(&(b.0 / b.1))).expect("an edit");
    report.compare(format!("{name}, worst"), "s", *worst.0, *worst.1);
}
