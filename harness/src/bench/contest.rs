//! One program, built from source and from nothing by optd and by the plain toolchain.

use optd_harness::Sandbox;
use optd_harness::lto::Logged;

use crate::measure::{FEWEST_INSTRUCTIONS, instructions_of, quantile, text_size, timed};

/// The two programs take turns, and their medians count.
const RUNS: usize = 11;
/// The machine's speed drifts, so short builds take turns too, until the plain ones have had this much CPU time.
const ENOUGH_SECONDS: f64 = 30.0;
const MOST_BUILDS: u32 = 4;

#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Optd,
    Plain,
}

const SIDES: [Side; 2] = [Side::Optd, Side::Plain];

/// Each has optd's figure and then the plain toolchain's.
pub struct Figures {
    pub instructions: [f64; 2],
    pub run_seconds: [f64; 2],
    pub text_bytes: [f64; 2],
    /// Of everything that the build starts, front ends and the daemon included.
    pub cpu_seconds: [f64; 2],
}

pub trait Contest {
    fn sandbox(&self) -> &Sandbox;

    /// Uses nothing of an earlier build but optd's cache.
    fn build_all(&self, side: Side);

    /// Its path in the sandbox.
    fn executable(&self, side: Side) -> String;

    /// What the workload prints. Each of its commands runs behind the words of `prefix`.
    fn run_workload(&self, side: Side, prefix: &str) -> String;

    fn cold_cpu_seconds(&self) -> [f64; 2] {
        let sandbox = self.sandbox();
        sandbox.shell("rm -rf instance");
        let daemon = sandbox.daemon();
        let [ours, theirs] = SIDES.map(|side| timed(|| self.build_all(side)).1.cpu);
        // What goes to the real compiler would flatter optd.
        for line in Logged::all(sandbox).iter().filter(|line| !line.is_per_function() && !line.is_plain_link()) {
            assert!(line.is_whole_compile(), "{line:?}");
            println!("  compiled in one piece: {line:?}");
        }
        [ours + daemon.cpu_seconds(), theirs]
    }

    fn figures(&self) -> Figures {
        let (sandbox, mut builds, mut cpu_seconds) = (self.sandbox(), 0, [0.0; 2]);
        while builds < MOST_BUILDS && cpu_seconds[1] < ENOUGH_SECONDS {
            let [ours, theirs] = self.cold_cpu_seconds();
            (builds, cpu_seconds) = (builds + 1, [cpu_seconds[0] + ours, cpu_seconds[1] + theirs]);
        }

        let [ours, theirs] = SIDES.map(|side| self.run_workload(side, ""));
        assert!(!theirs.is_empty() && ours == theirs, "optd's build prints\n{ours}and the plain one\n{theirs}");
        let instructions = SIDES.map(|side| instructions_of(sandbox, |counter| self.run_workload(side, counter)));
        assert!(instructions[1] >= FEWEST_INSTRUCTIONS, "the workload has only {} instructions", instructions[1]);
        let turn = |_| SIDES.map(|side| timed(|| self.run_workload(side, "")).1.wall);
        let (ours, theirs): (Vec<_>, Vec<_>) = (0..RUNS).map(turn).map(<(f64, f64)>::from).unzip();
        Figures {
            instructions,
            run_seconds: [ours, theirs].map(|runs| quantile(&runs, 0.5)),
            text_bytes: SIDES.map(|side| text_size(sandbox, &self.executable(side))),
            cpu_seconds: cpu_seconds.map(|all| all / f64::from(builds)),
        }
    }
}
