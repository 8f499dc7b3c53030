//! `optd cargo build --release` against cargo's own ways to build the same sources.

use std::path::Path;
use std::process::Command;

use optd_harness::crates::{RIPGREP, RustProgram};
use optd_harness::lto::Logged;
use optd_harness::{Sandbox, run};

use crate::contest::{Contest, Side};
use crate::measure::{MEDIAN_AND_WORST, MIB, Report, instructions_of, quantile, text_size, timed};
use crate::rust_edits::Editor;

/// How many of the edits are timed for a peer that takes long.
const SLOW_EDITS: usize = 3;
/// After so many, or after all that are timed, the program is compared with a clean build.
const SUCCESSIVE_EDITS: usize = 30;

struct Way {
    name: &'static str,
    folder: &'static str,
    /// `lto`, `codegen-units`, `incremental` and `opt-level`.
    profile: [&'static str; 4],
    is_slow: bool,
}

const OPTD: Way = Way { name: "optd", folder: "ours", profile: FAT.profile, is_slow: false };
const FAT: Way = Way { name: "fat LTO", folder: "fat", profile: ["fat", "1", "false", "3"], is_slow: true };
const INCREMENTAL: Way =
    Way { name: "incremental", folder: "incremental", profile: ["false", "256", "true", "3"], is_slow: false };
/// No target is set against these.
const FURTHER: [Way; 3] = [
    Way { name: "thin LTO, incremental", folder: "thin", profile: ["thin", "256", "true", "3"], is_slow: true },
    Way { name: "the default profile", folder: "default", profile: ["false", "16", "false", "3"], is_slow: true },
    Way { name: "no optimization", folder: "dev", profile: ["false", "256", "true", "0"], is_slow: false },
];

pub struct Tree {
    sandbox: Sandbox,
    program: &'static RustProgram,
}

impl Tree {
    pub fn unpack(optd: &Path, program: &'static RustProgram) -> Self {
        Self::unpack_in(Sandbox::new(optd), program)
    }

    pub fn unpack_in(sandbox: Sandbox, program: &'static RustProgram) -> Self {
        // jaq's allocator is C that has the time of its compile in a string.
        let sandbox = sandbox.with("SOURCE_DATE_EPOCH", "0");
        program.unpack(&sandbox.path(""));
        run(sandbox.command("cp").arg("-rT").arg(RIPGREP.original()).arg("corpus"));
        sandbox.shell("cd program; cargo fetch");
        Self { sandbox, program }
    }

    /// Returns the wall time.
    fn build(&self, way: &Way) -> f64 {
        let mut cargo: Command = self.sandbox.command(if way.name == OPTD.name { "cargo-optd" } else { "cargo" });
        cargo.args(["build", "--release", "--target-dir"]).arg(self.sandbox.path(way.folder));
        let keys = ["LTO", "CODEGEN_UNITS", "INCREMENTAL", "OPT_LEVEL"].into_iter().zip(way.profile);
        cargo.envs(keys.chain([("DEBUG", "0")]).map(|(key, value)| (format!("CARGO_PROFILE_RELEASE_{key}"), value)));
        timed(|| run(cargo.current_dir(self.sandbox.path("program")))).1.wall
    }

    /// Builds only the program's own crate again. Returns the wall time.
    pub fn link_again(&self, side: Side) -> f64 {
        self.sandbox.shell(&format!("touch program/{}/main.rs", self.program.sources));
        self.build(way_of(side))
    }

    fn editor(&self) -> Editor {
        let libraries = self.program.libraries.iter().map(|(library, _)| format!("{library}/src"));
        let folders = libraries.chain([format!("program/{}", self.program.sources)]);
        Editor::new(&folders.map(|folder| self.sandbox.path(folder)).collect::<Vec<_>>())
    }

    /// Returns the edit's marker, and the time that optd took for it.
    fn edit(&self, editor: &mut Editor, number: usize) -> (String, f64) {
        loop {
            let edit = editor.edit(number);
            let seconds = self.build(&OPTD);
            // An edit to a function that is not in the program would flatter optd.
            if self.has(&OPTD, &edit.marker) {
                return (edit.marker, seconds);
            }
            edit.undo();
            self.build(&OPTD);
        }
    }

    fn binary(&self, way: &Way) -> String {
        format!("{}/release/{}", way.folder, self.program.binary)
    }

    fn has(&self, way: &Way, marker: &str) -> bool {
        self.sandbox.read(self.binary(way)).windows(marker.len()).any(|bytes| bytes == marker.as_bytes())
    }

    /// `counter` goes before the program's name.
    fn results(&self, way: &Way, counter: &str) -> String {
        let program = self.sandbox.path(self.binary(way));
        self.sandbox.shell(&format!("cd corpus; PROGRAM='{counter} {}'; {}", program.display(), self.program.workload))
    }

    fn instructions(&self, way: &Way) -> f64 {
        instructions_of(&self.sandbox, |counter| self.results(way, counter)) / 1e6
    }
}

/// optd against fat LTO.
impl Contest for Tree {
    fn sandbox(&self) -> &Sandbox {
        &self.sandbox
    }

    fn build_all(&self, side: Side) {
        self.sandbox.shell(&format!("rm -rf {}", way_of(side).folder));
        self.build(way_of(side));
    }

    fn executable(&self, side: Side) -> String {
        self.binary(way_of(side))
    }

    fn run_workload(&self, side: Side, prefix: &str) -> String {
        self.results(way_of(side), prefix)
    }
}

fn way_of(side: Side) -> &'static Way {
    if side == Side::Optd { &OPTD } else { &FAT }
}

pub fn measure(optd: &Path, program: &'static RustProgram, edits: usize, all_peers: bool, report: &mut Report) {
    let (tree, name) = (Tree::unpack(optd, program), program.package);
    let peers: Vec<&Way> = [&FAT, &INCREMENTAL].into_iter().chain(FURTHER.iter().filter(|_| all_peers)).collect();

    let daemon = tree.sandbox.daemon();
    let (cold, peers_cold) = (tree.build(&OPTD), peers.iter().map(|way| tree.build(way)).collect::<Vec<_>>());
    report.state(format!("{name}: functions in the link"), "", Logged::last(&tree.sandbox).functions as f64);
    report.judge(format!("{name}: cold build, against fat LTO"), "s", cold, peers_cold[0], 1.15);
    compare_programs(&tree, &peers, report);
    let mut editor = tree.editor();
    time_edits(&tree, &mut editor, &peers, edits, report);
    (edits..SUCCESSIVE_EDITS).for_each(|number| _ = tree.edit(&mut editor, number));
    report.state(format!("{name}: peak memory of the daemon and workers"), "MiB", daemon.peak_bytes() as f64 / MIB);
    drop(daemon);
    compare_with_clean_build(&tree);
    assert!(Logged::all(&tree.sandbox).iter().all(Logged::is_per_function), "{name}: a link was not split");
}

fn compare_programs(tree: &Tree, peers: &[&Way], report: &mut Report) {
    let (name, ours) = (tree.program.package, tree.instructions(&OPTD));
    assert!(tree.results(&OPTD, "") == tree.results(&FAT, ""), "{name}: the results are not those of fat LTO");
    let [our_size, fat_size] = [&OPTD, &FAT].map(|way| text_size(&tree.sandbox, &tree.binary(way)) / 1024.0);
    report.judge(format!("{name}: .text, against fat LTO"), "KiB", our_size, fat_size, 1.1);
    report.judge(format!("{name}: instructions, against fat LTO"), "million", ours, tree.instructions(&FAT), 1.05);
    for way in &peers[1..] {
        report.compare(format!("{name}: instructions, against {}", way.name), "million", ours, tree.instructions(way));
    }
}

fn time_edits(tree: &Tree, editor: &mut Editor, peers: &[&Way], edits: usize, report: &mut Report) {
    let name = tree.program.package;
    let (mut ours, mut links, mut theirs) = (Vec::new(), Vec::new(), vec![Vec::new(); peers.len()]);
    for number in 0..edits {
        let (marker, seconds) = tree.edit(editor, number);
        let link = Logged::last(&tree.sandbox);
        ours.push(seconds);
        links.push((link.milliseconds as f64 / 1000.0, link.rebuilt as f64));
        for (way, times) in peers.iter().zip(&mut theirs) {
            if !way.is_slow || number < SLOW_EDITS {
                times.push(tree.build(way));
                assert!(tree.has(way, &marker), "{name}: {} lacks {marker}", way.name);
            }
        }
        if number + 1 == SLOW_EDITS.min(edits) {
            assert!(tree.results(&OPTD, "") == tree.results(&FAT, ""), "{name}: edits have changed the results");
        }
    }

    for (way, times) in peers.iter().zip(&theirs) {
        let title = format!("{name}: edit, against {}", way.name);
        let [our_median, median] = [&ours, times].map(|samples| quantile(samples, 0.5));
        match (way.name, name) {
            (peer, "ripgrep") if peer == FAT.name => report.judge(title, "s", our_median, median, 1.0 / 15.0),
            (peer, _) if peer == INCREMENTAL.name => report.judge(title, "s", our_median, median, 1.0),
            _ => report.compare(title, "s", our_median, median),
        }
    }
    report.compare(
        format!("{name}: worst edit, against incremental's"),
        "s",
        quantile(&ours, 1.0),
        quantile(&theirs[1], 1.0),
    );
    let (shares, rebuilt): (Vec<f64>, Vec<f64>) = links.into_iter().unzip();
    let rest: Vec<f64> = ours.iter().zip(&shares).map(|(all, share)| all - share).collect();
    report.judge(
        format!("{name}: optd and the linker, against cargo and rustc"),
        "s",
        quantile(&shares, 0.5),
        quantile(&rest, 0.5),
        0.8,
    );
    for (point, fraction) in MEDIAN_AND_WORST {
        report.state(format!("{name}: functions rebuilt, {point}"), "", quantile(&rebuilt, fraction));
    }
}

/// rustc starts from nothing, and so does optd.
fn compare_with_clean_build(tree: &Tree) {
    let warm = tree.sandbox.read(tree.binary(&OPTD));
    tree.sandbox.shell(&format!("rm -r {} instance/cache", OPTD.folder));
    tree.build(&OPTD);
    assert!(tree.sandbox.read(tree.binary(&OPTD)) == warm, "{}: a clean build has other bytes", tree.program.package);
}
