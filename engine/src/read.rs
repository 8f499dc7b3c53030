//! The `read` step. It is the one step that costs more as the file grows, so workers share a large file's bodies.

use optd_jobs::{Blob, Job, Module, Options, Reply, Share, is_bitcode};

use crate::runner::{Progress, Runner, Stop, mismatched_reply};
use crate::statistics::Stage;

/// Each worker reads the module's globals again, so a share must be worth that.
const BYTES_PER_SHARE: usize = 1500 << 10;
const MAX_SHARES: usize = 4;

pub fn read(runner: &mut Runner<'_>, options: &Options, input: &Blob, for_analysis: bool) -> Result<Module, Stop> {
    let divisible =
        input.bytes().ok().filter(|bytes| is_bitcode(bytes) && !for_analysis).map_or(0, |bytes| bytes.len());
    let count = (divisible / BYTES_PER_SHARE + 1).min(MAX_SHARES) as u32;
    (runner.report)(Progress { stage: Stage::Read, done: 0, total: 0 });
    for index in 0..count {
        let job =
            Job::Read { options: options.clone(), input: input.clone(), for_analysis, share: Share { index, count } };
        runner.start(Stage::Read, index, u64::MAX, job);
    }
    let mut shares = Vec::new();
    while let Some(done) = runner.next()? {
        let Reply::Module(module) = done.reply else { return Err(mismatched_reply()) };
        shares.push((done.tag, module));
    }
    shares.sort_by_key(|(index, _)| *index);
    shares.into_iter().map(|(_, module)| module).reduce(combine).ok_or_else(mismatched_reply)
}

/// A worker that finds a reason not to split has read the whole module, so its answer stands by itself.
fn combine(mut all: Module, share: Module) -> Module {
    match (&mut all.split, share.split) {
        (Err(_), _) => all,
        (Ok(_), split @ Err(_)) => Module { split, ..share },
        (Ok(known), Ok(more)) => {
            let pairs = known.symbols.iter_mut().zip(more.symbols);
            pairs.filter(|(_, other)| other.definition.is_some()).for_each(|(symbol, other)| *symbol = other);
            all
        }
    }
}
