//! `./dev calls`: runs two builds of a program under callgrind, and lists the calls that only the first one makes.
//!
//! Given optd's build and clang's or rustc's, these are the calls that were not inlined, the most frequent first.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;

use clap::Parser;
use optd_harness::run;

#[derive(Parser)]
struct Arguments {
    /// How many callees to list
    #[arg(long, default_value_t = 20)]
    top: usize,
    /// The program as optd built it, with its symbols
    ours: PathBuf,
    /// The same from the plain toolchain
    theirs: PathBuf,
    /// The arguments for both
    #[arg(last = true)]
    workload: Vec<OsString>,
}

#[derive(Default)]
struct Profile {
    instructions: u64,
    /// How often each function was called by each other, callees first.
    calls: BTreeMap<String, BTreeMap<String, u64>>,
}

/// Without the suffixes that tell statics apart, which differ between toolchains.
fn plain_name(mut name: &str) -> &str {
    while let Some((stem, suffix)) = name.rsplit_once('.')
        && (matches!(suffix, "optd" | "llvm") || suffix.parse::<u64>().is_ok())
    {
        name = stem;
    }
    name
}

impl Profile {
    fn of(program: &Path, workload: &[OsString]) -> std::io::Result<Self> {
        let file = tempfile::NamedTempFile::new()?;
        let mut valgrind = Command::new("valgrind");
        valgrind.args(["--tool=callgrind", "--compress-strings=no", "--separate-recs=1"]);
        valgrind.arg(format!("--callgrind-out-file={}", file.path().display()));
        run(valgrind.arg(std::path::absolute(program)?).args(workload));
        Ok(Self::parse(&String::from_utf8_lossy(&std::fs::read(file)?)))
    }

    fn parse(text: &str) -> Self {
        let number = |words: &str| words.split_whitespace().next().and_then(|it| it.parse().ok()).unwrap_or(0);
        let (mut profile, mut caller, mut callee) = (Self::default(), "", "");
        for (key, value) in text.lines().filter_map(|line| line.split_once(['=', ':'])) {
            match key {
                "summary" => profile.instructions = number(value),
                "fn" => caller = plain_name(value),
                "cfn" => callee = plain_name(value),
                // Code without a symbol goes by its address, which is not the same in both.
                "calls" if !callee.starts_with("0x") => {
                    *profile.calls.entry(callee.into()).or_default().entry(caller.into()).or_default() += number(value);
                }
                _ => {}
            }
        }
        profile
    }

    /// By `caller`, or by all.
    fn count(&self, callee: &str, caller: Option<&str>) -> u64 {
        let callers = self.calls.get(callee).into_iter().flatten();
        callers.filter(|(name, _)| caller.is_none_or(|wanted| wanted == *name)).map(|(_, count)| count).sum()
    }
}

fn main() -> std::io::Result<()> {
    let Arguments { top, ours, theirs, workload } = Arguments::parse();
    let (ours, theirs) = (Profile::of(&ours, &workload)?, Profile::of(&theirs, &workload)?);
    let ratio = ours.instructions as f64 / theirs.instructions as f64;
    println!("{} instructions against {}: {ratio:.4}", ours.instructions, theirs.instructions);

    let extra =
        |callee: &str, caller: Option<&str>| ours.count(callee, caller).saturating_sub(theirs.count(callee, caller));
    let mut callees: Vec<_> = ours.calls.iter().filter(|(callee, _)| extra(callee, None) > 0).collect();
    callees.sort_by_cached_key(|(callee, _)| Reverse(extra(callee, None)));
    for (callee, callers) in callees.into_iter().take(top) {
        let caller = callers.keys().max_by_key(|caller| extra(callee, Some(caller))).map_or("", String::as_str);
        println!("{:>12} more calls to {callee}, most from {caller}", extra(callee, None));
    }
    Ok(())
}
