//! Editing one of 100 kernels in a file, in each mode, against the plain toolchain on the same bitcode.

use std::path::Path;

use optd_harness::kernels::{self, AMDGCN, STRUCTURIZE};
use optd_harness::{Sandbox, UNOPTIMIZED, run};

use crate::measure::{Report, quantile, timed};

const KERNELS: usize = 100;
/// One of each shape.
const EDITED: [usize; 5] = [10, 31, 52, 73, 94];
const PIPELINE: &str = "function-simplification<O2>,loop-vectorize,slp-vectorizer,instcombine<no-verify-fixpoint>";

struct Mode {
    name: &'static str,
    gpu: bool,
    options: &'static [&'static str],
    /// A shell command from `unit.bc` to `plain.out`.
    peer: String,
    /// A shell command that must print the same for both outputs, which it finds in `$OUT`.
    observe: &'static str,
}

fn modes() -> [Mode; 5] {
    let execute = "clang-22 -Wl,$OUT -o program && ./program";
    let symbols = "llvm-nm-22 --extern-only --just-symbol-name $OUT";
    let clang = |option| format!("clang-22 -O2 -mllvm {option} -c unit.bc -o plain.out");
    let structurize = format!("opt-22 -passes='default<O2>,function({STRUCTURIZE})' unit.bc");
    let llc = "llc-22 -relocation-model=pic -filetype=obj -o plain.out";
    let mode = |name, gpu, options, peer, observe| Mode { name, gpu, options, peer, observe };
    [
        mode("--gvn new", false, &["--gvn", "new"], clang("-enable-newgvn"), execute),
        mode("--polly", false, &["--polly"], clang("-polly"), execute),
        mode(
            "--passes",
            false,
            &["--passes", PIPELINE],
            format!("opt-22 -passes='{PIPELINE}' unit.bc | {llc}"),
            execute,
        ),
        mode("--structurize", true, &["--structurize", "--emit", "bc"], format!("{structurize} -o plain.out"), symbols),
        mode("--structurize, code object", true, &["--structurize"], format!("{structurize} | {llc}"), symbols),
    ]
}

pub fn measure(optd: &Path, report: &mut Report) {
    for mode in modes() {
        let sandbox = Sandbox::new(optd);
        let _daemon = sandbox.daemon();
        let both = |edited: Option<usize>| {
            let (file, source, flags) = match mode.gpu {
                true => ("unit.cl", kernels::opencl(KERNELS, edited), &AMDGCN[..]),
                false => ("unit.c", kernels::loop_nests(KERNELS, edited), &[][..]),
            };
            sandbox.write(file, source);
            run(sandbox.command("clang-22").args(UNOPTIMIZED).args(flags).args([file, "-o", "unit.bc"]));
            let (built, ours) = timed(|| sandbox.build("unit.bc", "optd.out", mode.options));
            let (_, theirs) = timed(|| sandbox.shell(&mode.peer));
            assert!(built.fallback.is_none() && edited.is_none_or(|index| built.rebuilt(&format!("k{index}"))));
            let [found, expected] =
                ["optd", "plain"].map(|by| sandbox.shell(&format!("OUT={by}.out; {}", mode.observe)));
            assert_eq!(found, expected, "{}", mode.name);
            (ours.wall, theirs.wall)
        };
        let (ours, theirs) = both(None);
        report.compare(format!("{KERNELS} kernels, {}: cold", mode.name), "s", ours, theirs);
        let (ours, theirs): (Vec<f64>, Vec<f64>) = EDITED.into_iter().map(|index| both(Some(index))).unzip();
        let name = format!("{KERNELS} kernels, {}: edit one, median", mode.name);
        report.compare(name, "s", quantile(&ours, 0.5), quantile(&theirs, 0.5));
    }
}
