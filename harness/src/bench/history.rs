//! Real history, replayed with the analyses on and off: how many functions are rebuilt, and how many of those for nothing.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use object::{Object, ObjectSection, ObjectSymbol, RelocationTarget, SymbolKind};
use optd_harness::programs::fetch;

use crate::hunks;
use crate::kept::{self, Kept};
use crate::measure::{Report, timed};
use crate::project::{LANES, Project, Workload};

/// Each with its crate, and with the version and the folder of each release.
pub struct Series {
    pub name: &'static str,
    workload: Workload,
    package: &'static str,
    releases: &'static [(&'static str, &'static str)],
}

pub const SERIES: [Series; 2] = [
    Series {
        name: "Lua",
        workload: Workload::Lua,
        package: "lua-src",
        releases: &[
            ("546.0.2", "lua-5.4.6"),
            ("547.0.0", "lua-5.4.7"),
            ("548.1.2", "lua-5.4.8"),
            ("551.1.1", "lua-5.4.9"),
        ],
    },
    Series {
        name: "regex-syntax",
        workload: Workload::Rust,
        package: "regex-syntax",
        releases: &[("0.8.0", "src"), ("0.8.2", "src"), ("0.8.4", "src"), ("0.8.6", "src"), ("0.8.12", "src")],
    },
];

/// A function's bytes, and the functions that its relocations lead to. Data has names that shift, and is left out.
type Code = (Vec<u8>, Vec<String>);

fn functions(object: &[u8]) -> BTreeMap<String, Code> {
    let file = object::File::parse(object).expect("an object");
    let callee = |target| {
        let RelocationTarget::Symbol(index) = target else { return None };
        let symbol = file.symbol_by_index(index).ok()?;
        (symbol.kind() == SymbolKind::Text || symbol.is_undefined()).then_some(symbol.name().ok()?.to_owned())
    };
    let describe = |symbol: object::Symbol<'_, '_>| {
        let section = file.section_by_index(symbol.section_index()?).ok()?;
        let callees = section.relocations().filter_map(|(_, relocation)| callee(relocation.target())).collect();
        Some((symbol.name().ok()?.to_owned(), (section.data().ok()?.to_vec(), callees)))
    };
    file.symbols().filter(|symbol| symbol.kind() == SymbolKind::Text).filter_map(describe).collect()
}

/// One way of building the steps, and what it has cost so far.
struct Replay {
    project: Project,
    solver: &'static str,
    code: BTreeMap<String, Code>,
    rebuilt: f64,
    seconds: f64,
    /// The rebuilt functions whose code came out the same, by the cause that `explain` gives.
    wasted: BTreeMap<String, f64>,
}

impl Replay {
    fn new(project: Project, solver: &'static str, first: &Path) -> Self {
        let (code, wasted) = Default::default();
        let mut replay = Self { project, solver, code, rebuilt: 0.0, seconds: 0.0, wasted };
        replay.build(first);
        Self { rebuilt: 0.0, seconds: 0.0, ..replay }
    }

    fn build(&mut self, bitcode: &Path) {
        let sandbox = &self.project.sandbox;
        sandbox.write("0.bc", kept::read(bitcode.into()));
        let (built, cost) = timed(|| sandbox.build("0.bc", "0.o", &["--strict", "--function-sections", self.solver]));
        let before = std::mem::replace(&mut self.code, functions(&sandbox.read("0.o")));
        let emitted: Vec<&String> = built.rebuilt.iter().filter(|&name| self.code.contains_key(name)).collect();
        (self.rebuilt, self.seconds) = (self.rebuilt + emitted.len() as f64, self.seconds + cost.wall);
        let wasted: Vec<_> = emitted.into_iter().filter(|&name| before.get(name) == self.code.get(name)).collect();
        let explained = if wasted.is_empty() { Default::default() } else { sandbox.json(&["explain", "0.bc"]) };
        for rebuild in explained["rebuilds"].as_array().into_iter().flatten() {
            if wasted.iter().any(|&name| rebuild["function"] == **name) {
                let cause = rebuild["chain"][0]["cause"].as_str().expect("a cause");
                *self.wasted.entry(cause.into()).or_default() += 1.0;
            }
        }
    }
}

impl Series {
    fn open(&self, optd: &Path, release: usize) -> Project {
        let (version, folder) = self.releases[release];
        self.workload.open_tree(optd, &fetch(self.package, version).join(folder))
    }

    /// The bitcode of the first release and after each step that changes it.
    pub fn prepare(&self, optd: &Path, kept: &Kept) -> Vec<PathBuf> {
        let folder = kept.made(&format!("history-{}", self.name), |folder| {
            let mut versions = self.open(optd, 0).all_bitcode(LANES[0]);
            for release in 1..self.releases.len() {
                versions.extend(hunks::steps(&self.open(optd, release - 1), &self.open(optd, release)));
            }
            versions.dedup();
            versions
                .iter()
                .zip(0..)
                .for_each(|(bitcode, step)| kept::write(folder.join(format!("{step}.bc")), bitcode));
        });
        (0..).map(|step| folder.join(format!("{step}.bc"))).take_while(|path| path.exists()).collect()
    }

    pub fn measure(&self, optd: &Path, kept: &Kept, report: &mut Report) {
        let (name, steps, last) = (self.name, self.prepare(optd, kept), self.releases.len() - 1);
        let [mut on, mut off] =
            ["--solver=on", "--solver=off"].map(|solver| Replay::new(self.open(optd, last), solver, &steps[0]));
        for step in &steps[1..] {
            on.build(step);
            off.build(step);
        }
        let cold = Replay::new(self.open(optd, last), on.solver, &steps[steps.len() - 1]).project;
        assert!(cold.sandbox.read("0.o") == on.project.sandbox.read("0.o"), "{name}: warm differs from cold");
        cold.sandbox.shell("clang-22 -O2 -fPIC -c 0.bc -o clang.o");
        for project in [&on.project, &off.project] {
            assert_eq!(project.results(&project.files("o")), cold.results(&["clang.o".into()]));
        }

        report.state(format!("{name}'s history: steps that change the IR"), "steps", (steps.len() - 1) as f64);
        report.compare(
            format!("{name}'s history: rebuilt, analyses on against off"),
            "functions",
            on.rebuilt,
            off.rebuilt,
        );
        let [with, without] = [&on, &off].map(|replay| replay.wasted.values().sum());
        report.judge(format!("{name}'s history: rebuilt to the same code"), "functions", with, without, 0.5);
        let causes: std::collections::BTreeSet<_> = on.wasted.keys().chain(off.wasted.keys()).collect();
        for cause in causes {
            let [with, without] = [&on, &off].map(|replay| replay.wasted.get(cause).copied().unwrap_or_default());
            report.compare(format!("{name}'s history: of those, {cause}"), "functions", with, without);
        }
        report.compare(format!("{name}'s history: time"), "s", on.seconds, off.seconds);
    }
}
