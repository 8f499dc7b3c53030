//! One edit in a program of many files, against the same in a tenth of it, and against a release that needs it joined.

use std::path::{Path, PathBuf};
use std::process::Command;

use optd_harness::{Sandbox, UNOPTIMIZED, run};

use crate::generated::{self, Edit, FUNCTIONS_PER_FILE};
use crate::kept::{self, Kept, RELEASE};
use crate::measure::{MEDIAN_AND_WORST, Report, quantile};
use crate::timeline::{self, Timeline};
use crate::warm::Warm;

/// The release builds the first so many edits, spread over the time in which optd builds all.
const PEER_EDITS: usize = 3;

/// Edits add up: version 0 is the original, and version N has the first N.
struct Program {
    files: usize,
    edits: Vec<Edit>,
    /// Has `original/FILE.bc`, `edited/FILE.bc`, and `VERSION.expected`, which is what clang's code prints.
    inputs: PathBuf,
}

impl Program {
    fn new(kept: &Kept, files: usize) -> Self {
        let edits = generated::edits(files);
        let inputs = kept.made(&format!("scale-{files}/inputs"), |folder| {
            kept::shell(folder, "rm -rf ./*; mkdir original edited");
            kept::write(folder.join("original/main.c"), generated::main_file(files));
            for file in 0..files {
                kept::write(folder.join(format!("original/{file}.c")), generated::file(file, files, None));
            }
            for &edit in &edits {
                let text = generated::file(edit.file, files, Some(edit));
                kept::write(folder.join(format!("edited/{}.c", edit.file)), text);
            }
            let compile = format!(
                "printf '%s\\n' *.c | xargs -n 10 -P $(nproc) clang-22 {}
                 printf '%s\\n' *.bc | xargs -n 10 -P $(nproc) clang-22 -c",
                UNOPTIMIZED.join(" ")
            );
            for part in ["original", "edited"] {
                kept::shell(&folder.join(part), &compile);
            }
            let expect = |version| format!("clang-22 -fuse-ld=lld original/*.o; ./a.out > {version}.expected");
            kept::shell(folder, &expect(0));
            for (before, Edit { file, .. }) in edits.iter().enumerate() {
                kept::shell(folder, &format!("mv edited/{file}.o original; {}", expect(before + 1)));
                let [old, new] = [before, before + 1].map(|version| folder.join(format!("{version}.expected")));
                assert!(kept::read(old) != kept::read(new), "edit {before} does not show");
            }
            kept::shell(folder, "rm a.out original/*.o");
        });
        Self { files, edits, inputs }
    }

    fn name(&self) -> String {
        format!("{} functions", self.files * FUNCTIONS_PER_FILE)
    }

    /// Copies the original's bitcode into a folder, and lists it in `files`.
    fn copy_to(&self, folder: &Path) {
        run(Command::new("bash").args(["-c", "cp \"$0\"/original/*.bc \"$1\""]).args([&self.inputs, folder]));
        let names: String = (0..self.files).map(|file| format!("{file}.bc\n")).collect();
        kept::write(folder.join("files"), names + "main.bc\n");
    }

    fn apply_edit(&self, index: usize, folder: &Path) {
        let name = format!("{}.bc", self.edits[index].file);
        kept::write(folder.join(&name), kept::read(self.inputs.join("edited").join(&name)));
    }

    fn check(&self, warm: &Warm, version: usize) {
        let printed = warm.sandbox.shell("clang-22 -fuse-ld=lld program.o -o program; ./program");
        let expected = kept::read(self.inputs.join(format!("{version}.expected")));
        assert!(printed.as_bytes() == expected, "{} compute something else after {version} edits", self.name());
    }

    fn warm(&self, optd: &Path, kept: &Kept) -> Warm {
        let (sandbox, cache) = (Sandbox::new(optd), kept.folder(&format!("scale-{}/cache", self.files)));
        self.copy_to(&sandbox.path(""));
        let warm = Warm::new(sandbox, &cache, &["@files", "--export", "main", "-o", "program.o"]);
        self.check(&warm, 0);
        warm
    }

    fn edit(&self, warm: &Warm, index: usize) -> Timeline {
        self.apply_edit(index, &warm.sandbox.path(""));
        let timeline = warm.build();
        self.check(warm, index + 1);
        timeline
    }
}

/// The release, which is given the joined module. Joining is not timed.
struct Peer {
    warm: Warm,
    /// Has `VERSION.joined`.
    modules: PathBuf,
}

impl Peer {
    fn new(kept: &Kept, program: &Program) -> Option<Self> {
        let sandbox = Sandbox::new(kept.release()?);
        let modules = kept.made(&format!("scale-{}/joined", program.files), |folder| {
            program.copy_to(folder);
            for version in 0..=PEER_EDITS {
                let internalize = "opt-22 -passes=internalize -internalize-public-api-list=main";
                kept::shell(folder, &format!("llvm-link-22 @files | {internalize} -o {version}.joined"));
                program.apply_edit(version, folder);
            }
            kept::shell(folder, "rm files *.bc");
        });
        sandbox.write("program.bc", kept::read(modules.join("0.joined")));
        let cache = kept.folder(&format!("scale-{}/release-cache", program.files));
        Some(Self { warm: Warm::new(sandbox, &cache, &["program.bc", "-o", "program.o"]), modules })
    }

    fn edit(&self, program: &Program, index: usize) -> f64 {
        self.warm.sandbox.write("program.bc", kept::read(self.modules.join(format!("{}.joined", index + 1))));
        let seconds = self.warm.build().seconds;
        program.check(&self.warm, index + 1);
        seconds
    }
}

fn programs(kept: &Kept, files: usize) -> [Program; 2] {
    [files / 10, files].map(|files| Program::new(kept, files))
}

pub fn prepare(kept: &Kept, files: usize) {
    let [_, large] = programs(kept, files);
    Peer::new(kept, &large);
}

pub fn measure(optd: &Path, kept: &Kept, files: usize, report: &mut Report) {
    let [small, large] = programs(kept, files);
    let [small_warm, large_warm] = [&small, &large].map(|program| program.warm(optd, kept));
    let peer = Peer::new(kept, &large);
    let (mut small_edits, mut large_edits, mut theirs) = (Vec::new(), Vec::new(), Vec::new());
    let stride = large.edits.len() / PEER_EDITS;
    for index in 0..large.edits.len() {
        small_edits.push(small.edit(&small_warm, index));
        large_edits.push(large.edit(&large_warm, index));
        if let Some(peer) = peer.as_ref().filter(|_| index % stride == 1) {
            theirs.push(peer.edit(&large, index / stride));
        }
    }

    let (name, ours) = (large.name(), timeline::seconds(&large_edits));
    for (point, fraction) in MEDIAN_AND_WORST {
        let [ours, smaller] = [&ours, &timeline::seconds(&small_edits)].map(|times| quantile(times, fraction));
        report.judge(format!("{name} against {}: edit, {point}", small.name()), "s", ours, smaller, 3.0);
    }
    if peer.is_some() {
        report.judge_samples(&format!("{name} against {RELEASE}: edit"), "s", &ours, &theirs, 1.0 / 20.0);
    }
    report.judge(format!("{name}: the daemon's peak memory, against 1 GiB"), "MiB", large_warm.peak_mib(), 1024.0, 1.0);
    for (program, warm, edits) in [(small, small_warm, small_edits), (large, large_warm, large_edits)] {
        timeline::describe(&program.name(), &edits, report);
        warm.describe(&program.name(), report);
    }
}
