//! How good the code is, and what a cold build costs, over many programs. A third of them is held out of all tuning.

use std::path::Path;

use optd_harness::applications::{
    Application, BROTLI, FAST_ZSTD, GLSLANG, LEVELDB, LUA, LZ4, MUJS, ONE_FILE_LUA, PUGIXML, QUICKJS, RE2, SQLITE, ZSTD,
};
use optd_harness::crates::{DUFS, JAQ, RIPGREP, RustProgram};
use optd_harness::lto::{Tree, Way};
use optd_harness::{Sandbox, run};

use crate::cargo;
use crate::contest::{Contest, Figures, Side};
use crate::measure::Report;

enum Build {
    ByFile(&'static Application),
    Lto(&'static Application),
    Cargo(&'static RustProgram),
}

const TUNED_ON: [Build; 11] = [
    Build::ByFile(&SQLITE),
    Build::ByFile(&ONE_FILE_LUA),
    Build::ByFile(&QUICKJS),
    Build::ByFile(&FAST_ZSTD),
    Build::ByFile(&LEVELDB),
    Build::ByFile(&PUGIXML),
    Build::Lto(&LUA),
    Build::Lto(&ZSTD),
    Build::Lto(&BROTLI),
    Build::Cargo(&RIPGREP),
    Build::Cargo(&JAQ),
];

/// Whoever changes optd because of one of these must move it up, and first choose another.
const HELD_OUT: [Build; 5] =
    [Build::ByFile(&MUJS), Build::ByFile(&RE2), Build::Lto(&LZ4), Build::Lto(&GLSLANG), Build::Cargo(&DUFS)];

struct Quantity {
    name: &'static str,
    unit: &'static str,
    of: fn(&Figures) -> [f64; 2],
    /// For the geometric mean of the ratios, and for each.
    targets: Option<[f64; 2]>,
}

const QUANTITIES: [Quantity; 4] = [
    Quantity {
        name: "instructions",
        unit: "million",
        of: |figures| figures.instructions.map(|count| count / 1e6),
        targets: Some([1.005, 1.02]),
    },
    Quantity { name: "run time", unit: "s", of: |figures| figures.run_seconds, targets: None },
    Quantity {
        name: ".text",
        unit: "KiB",
        of: |figures| figures.text_bytes.map(|bytes| bytes / 1024.0),
        targets: Some([1.05, 1.05]),
    },
    Quantity { name: "cold CPU", unit: "s", of: |figures| figures.cpu_seconds, targets: Some([1.1, 1.35]) },
];

/// With optd's way to build it, and the plain one.
struct Native(Tree, [Way; 2]);

impl Native {
    fn way(&self, side: Side) -> Way {
        self.1[usize::from(side == Side::Plain)]
    }
}

impl Contest for Native {
    fn sandbox(&self) -> &Sandbox {
        &self.0.sandbox
    }

    fn build_all(&self, side: Side) {
        self.0.compile_all(self.way(side));
        run(&mut self.0.link(self.way(side)));
    }

    fn executable(&self, side: Side) -> String {
        self.0.program(self.way(side))
    }

    fn run_workload(&self, side: Side, prefix: &str) -> String {
        self.0.results(self.way(side), prefix)
    }
}

impl Build {
    fn name(&self) -> String {
        match self {
            Self::ByFile(application) => format!("{}, by file", application.name),
            Self::Lto(application) => format!("{}, LTO", application.name),
            Self::Cargo(program) => format!("{}, cargo", program.package),
        }
    }

    /// `None` if it cannot be downloaded, which is reported as a skip.
    fn figures(&self, optd: &Path) -> Option<Figures> {
        let native = |application, ways| Some(Native(Tree::unpack(Sandbox::new(optd), application)?, ways).figures());
        match self {
            Self::ByFile(application) => native(application, [Way::OptdByFile, Way::ByFile]),
            Self::Lto(application) => native(application, [Way::Optd, Way::Full]),
            Self::Cargo(program) => Some(cargo::Tree::unpack(optd, program).figures()),
        }
    }
}

impl Quantity {
    fn report(&self, report: &mut Report, name: String, [ours, theirs]: [f64; 2], is_mean: bool) {
        match self.targets {
            Some([mean, each]) => report.judge(name, self.unit, ours, theirs, if is_mean { mean } else { each }),
            None => report.compare(name, self.unit, ours, theirs),
        }
    }

    fn summarize(&self, report: &mut Report, group: &str, all: &[Figures]) {
        let pairs = || all.iter().map(self.of);
        let Some(worst) = pairs().max_by(|a, b| (a[0] / a[1]).total_cmp(&(b[0] / b[1]))) else { return };
        let means = [0, 1].map(|side| (pairs().map(|pair| pair[side].ln()).sum::<f64>() / all.len() as f64).exp());
        self.report(report, format!("{} {group}: {}, geometric mean", all.len(), self.name), means, true);
        self.report(report, format!("{} {group}: {}, worst", all.len(), self.name), worst, false);
    }
}

pub fn measure(optd: &Path, chosen: &[String], report: &mut Report) {
    let mut measure_all = |builds: &[Build]| {
        let builds = builds.iter().filter(|it| chosen.is_empty() || chosen.iter().any(|part| it.name().contains(part)));
        let measure_one = |build: &Build| {
            let figures = build.figures(optd)?;
            for quantity in &QUANTITIES {
                quantity.report(report, format!("{}: {}", build.name(), quantity.name), (quantity.of)(&figures), false);
            }
            Some(figures)
        };
        builds.filter_map(measure_one).collect::<Vec<_>>()
    };
    let mut all = measure_all(&TUNED_ON);
    let first_held_out = all.len();
    all.extend(measure_all(&HELD_OUT));
    for quantity in &QUANTITIES {
        quantity.summarize(report, "builds", &all);
        quantity.summarize(report, "held out", &all[first_held_out..]);
    }
}
