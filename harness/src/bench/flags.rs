//! Edits to SQLite through `optd-cc`, behind an older clang and under the flags that add most to a build.

use std::path::Path;

use optd_harness::run;

use crate::edits::{Edit, Kind};
use crate::launcher::rebuilt;
use crate::measure::{Report, instructions, quantile, timed};
use crate::project::{LANES, Project, Workload};

const EDITS: usize = 9;
/// Those that leave the program's results alone.
const KINDS: [Kind; 3] = [Kind::String, Kind::Call, Kind::Loop];
const LANE: &str = LANES[0];

pub struct Setting {
    pub name: &'static str,
    compiler: &'static str,
    /// For the compile and the link.
    flags: &'static str,
    /// What the peer's compiler runs behind.
    peer: &'static str,
    /// How many times faster than the peer the median edit should be.
    aim: Option<f64>,
}

const PROFILE_USE: &str = "-O2 -fprofile-use=../sqlite.profdata";

pub const SETTINGS: [Setting; 4] = [
    Setting { name: "clang-19", compiler: "clang-19", flags: "-O2", peer: "ccache", aim: Some(8.0) },
    Setting {
        name: "sanitizers",
        compiler: "clang-22",
        flags: "-O1 -g -fsanitize=address,undefined",
        peer: "env",
        aim: Some(5.0),
    },
    Setting { name: "split-dwarf", compiler: "clang-22", flags: "-O2 -g -gsplit-dwarf", peer: "env", aim: None },
    Setting { name: "profile", compiler: "clang-22", flags: PROFILE_USE, peer: "env", aim: None },
];

impl Setting {
    /// Returns the seconds that it took.
    fn compile(&self, project: &Project, launcher: &str, text: &str) -> f64 {
        let (mut command, file) = (project.compiler_named(self.compiler, LANE, &[launcher]), &project.units[0]);
        command.args(self.flags.split(' ')).args(["-w", "-c", file, "-o", &format!("../{launcher}.o")]);
        command.env("CCACHE_DIR", project.sandbox.path("ccache"));
        project.with_edit(LANE, file, text, || timed(|| run(&mut command)).1.wall)
    }

    fn results(&self, project: &Project, launcher: &str) -> String {
        let flags: Vec<_> = self.flags.split(' ').filter(|flag| flag.starts_with("-fsanitize")).collect();
        project.link(&[format!("{launcher}.o")], &flags);
        project.run()
    }

    pub fn measure(&self, optd: &Path, report: &mut Report) {
        let (project, name) = (Workload::Sqlite.open(optd), self.name);
        let (sandbox, original) = (&project.sandbox, project.text(&project.units[0]));
        if self.flags == PROFILE_USE {
            train(&project, &original);
        }
        let daemon = sandbox.daemon();
        let (cold, peer) = (self.compile(&project, "optd-cc", &original), self.compile(&project, self.peer, &original));
        report.compare(format!("{name}: SQLite cold, wall"), "s", cold, peer);
        let expected = self.results(&project, self.peer);
        if self.flags == PROFILE_USE {
            let theirs = instructions(sandbox, "program");
            assert_eq!(self.results(&project, "optd-cc"), expected);
            report.compare(format!("{name}: instructions"), "M", instructions(sandbox, "program") / 1e6, theirs / 1e6);
        }

        let (mut editor, mut times) = (project.editor(&project.all_bitcode(LANE)), Vec::new());
        while times.len() < EDITS {
            // Each also moves the lines below it, which UBSan's checks quote.
            let Edit { text, offset, .. } = editor.next(KINDS[times.len() % KINDS.len()]);
            let seconds = self.compile(&project, "optd-cc", &[&text[..offset], "\n", &text[offset..]].concat());
            if rebuilt(sandbox) > 0 {
                assert_eq!(self.results(&project, "optd-cc"), expected, "SQLite computes something else");
                times.push(seconds);
            }
        }
        let (label, median) = (format!("{name}: edit, median of {EDITS}"), quantile(&times, 0.5));
        match self.aim {
            Some(aim) => report.judge(label, "s", median, peer, 1.0 / aim),
            None => report.compare(label, "s", median, peer),
        }
        report.compare(format!("{name}: edit, worst"), "s", quantile(&times, 1.0), peer);
        report.state(
            format!("{name}: peak memory of the daemon and its workers"),
            "MiB",
            (daemon.peak_bytes() >> 20) as f64,
        );
    }
}

fn train(project: &Project, source: &str) {
    Setting { flags: "-O2 -fprofile-generate", ..SETTINGS[3] }.compile(project, "env", source);
    project.link(&["env.o".into()], &["-fprofile-generate"]);
    project.sandbox.shell("LLVM_PROFILE_FILE=raw ./program; llvm-profdata-22 merge raw -o sqlite.profdata");
}
