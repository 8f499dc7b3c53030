//! The `read` step. It is the one step that costs more as the file grows, so workers share a large file's symbols.

use optd_jobs::{Blob, Job, Module, Options, Reply, Share, is_bitcode};

use crate::runner::{Progress, Runner, Stop, mismatched_reply};
use crate::statistics::Stage;

/// Each worker parses the module's globals again, so a share must be worth that.
const BYTES_PER_SHARE: usize = 1500 << 10;
const MAX_SHARES: usize = 4;

pub fn read(runner: &mut Runner<'_>, options: &Options, input: &Blob, for_analysis: bool) -> Result<Module, Stop> {
    let divisible =
        input.bytes().ok().filter(|bytes| is_bitcode(bytes) && !for_analysis).map_or(0, |bytes| bytes.len());
    let count = (divisible / BYTES_PER_SHARE + 1).min(runner.max_workers().clamp(1, MAX_SHARES));
    (runner.report)(Progress { stage: Stage::Read, done: 0, total: 0 });
    for share in (0..count as u32).map(|index| Share { index, count: count as u32 }) {
        let job = Job::Read { options: options.clone(), input: input.clone(), for_analysis, share };
        runner.start(Stage::Read, share.index, u64::MAX, job);
    }
    let (mut whole, mut shares) = (None, vec![None; count]);
    while let Some(done) = runner.next()? {
        match done.reply {
            Reply::Module(module) => whole = Some(module),
            Reply::Share(module) => shares[done.tag as usize] = Some(module),
            Reply::Nothing => {}
            _ => return Err(mismatched_reply()),
        }
    }
    whole.or_else(|| interleave(shares.into_iter().flatten().collect())).ok_or_else(mismatched_reply)
}

/// Undoes the dealing out of symbols.
fn interleave(mut shares: Vec<Module>) -> Option<Module> {
    let take = |share: &mut Module| Some(std::mem::take(&mut share.split.as_mut().ok()?.symbols).into_iter());
    let mut hands = shares.iter_mut().map(take).collect::<Option<Vec<_>>>()?;
    let mut module = shares.into_iter().next()?;
    module.split.as_mut().ok()?.symbols = (0..hands.len()).cycle().map_while(|hand| hands[hand].next()).collect();
    Some(module)
}
