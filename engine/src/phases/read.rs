//! Finds each input's summary: in memory, in the store, or by having workers read what is new in it.

use std::sync::Arc;

use optd_jobs::{
    Blob, Digest, Emit, Failure, Fallback, Module, Options, Reading, Settings, Share, Split, is_bitcode, job,
};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::plan::matching::match_inputs;
use crate::request::{Input, bytes_of};
use crate::run::batch::{Batch, Executor};
use crate::run::cancel::{Stop, split_failed};
use crate::statistics::{Progress, Stage};
use crate::summary::{Parts, Summary, compact};
use crate::unsplit;

/// Each worker parses the module's globals again, so a share must be worth that.
const BYTES_PER_SHARE: usize = 1500 << 10;
/// So many inputs, none of which has been read before, are no small edit.
const MANY_INPUTS: usize = 16;
const MAX_SHARES: usize = 4;

/// An input that has been read.
pub struct Known {
    pub name: String,
    pub digest: Digest,
    pub summary: Arc<Summary>,
}

#[derive(Clone, Copy)]
pub struct Reader<'r> {
    pub options: &'r Options,
    /// For analysis alone any target will do, and debug info is dropped.
    pub for_analysis: bool,
}

/// An input whose summary is yet to be made.
struct Unread<'u> {
    position: u32,
    bytes: Blob,
    earlier: Option<&'u Split>,
    module: Option<Module>,
    /// No worker has survived reading it, which may be different next time.
    has_crashed: bool,
}

impl Reader<'_> {
    /// `earlier` are the inputs of the last build with the same options.
    pub fn read(self, inputs: &[Input], earlier: &[Known], executor: &mut Executor<'_>) -> Result<Vec<Known>, Stop> {
        let is_alone = inputs.len() == 1;
        let mut summaries: FxHashMap<Digest, Arc<Summary>> = FxHashMap::default();
        let fitting = earlier.iter().filter(|it| it.summary.is_alone != Some(!is_alone));
        let in_memory: FxHashMap<Digest, &Arc<Summary>> = fitting.map(|it| (it.digest, &it.summary)).collect();
        let (mut missing, mut seen) = (Vec::new(), FxHashSet::default());
        for (input, position) in inputs.iter().zip(0..).filter(|(input, _)| seen.insert(input.digest)) {
            let load = |is_alone| Summary::load(executor.runner.store, self.key(input.digest, is_alone, executor));
            let stored = || load(None).or_else(|| load(Some(is_alone))).map(Arc::new);
            let is_trusted = executor.runner.verifier.rate == 0.0;
            match in_memory.get(&input.digest).copied().cloned().or_else(|| is_trusted.then(stored)?) {
                Some(summary) => _ = summaries.insert(input.digest, summary),
                None => missing.push(position),
            }
        }
        if !summaries.is_empty() {
            executor.counters.count_hits(Stage::Read, summaries.len() as u64, 0);
        }

        executor.runner.is_cold = summaries.is_empty() && missing.len() >= MANY_INPUTS;
        if !missing.is_empty() {
            let bytes = bytes_of(inputs, missing.iter().copied()).map_err(Stop::Unread)?;
            let known: Vec<_> = earlier.iter().map(|known| (&*known.name, known.digest)).collect();
            let matches = match_inputs(&known, &inputs.iter().map(|it| (&*it.name, it.digest)).collect::<Vec<_>>());
            let unread = missing.into_iter().zip(bytes).map(|(position, bytes)| {
                let earlier = matches[position as usize].and_then(|found| earlier[found].summary.parts.as_ref().ok());
                let earlier = earlier.map(|parts| &parts.split);
                Unread { position, bytes, earlier, module: None, has_crashed: false }
            });
            let mut unread: Vec<Unread<'_>> = unread.collect();
            (executor.report)(Progress { stage: Stage::Read, done: 0, total: 0 });
            let reader = Reader { options: &Options { keep_constructors: !is_alone, ..self.options.clone() }, ..self };
            reader.reread(&mut unread, executor)?;
            reader.read_in_full(&mut unread, executor)?;
            for input in unread {
                summaries.insert(inputs[input.position as usize].digest, Arc::new(reader.summarize(input, executor)?));
            }
        }
        let known = |Input { name, digest, .. }: &Input| Known {
            name: name.clone(),
            digest: *digest,
            summary: summaries[digest].clone(),
        };
        Ok(inputs.iter().map(known).collect())
    }

    /// The source digest is in it because the engine has a part in a summary.
    fn key(self, input: Digest, is_alone: Option<bool>, executor: &Executor<'_>) -> Digest {
        let options = Options { keep_constructors: false, ..self.options.clone() };
        Digest::of(&(optd_jobs::SOURCE, executor.runner.toolchain, options, self.for_analysis, is_alone, input))
    }

    /// Where an earlier version is at hand, only the bodies that differ from it need to be parsed.
    fn reread(self, inputs: &mut [Unread<'_>], executor: &mut Executor<'_>) -> Result<(), Stop> {
        let mut running = Batch::new(Stage::Reread);
        for (index, input) in inputs.iter().enumerate() {
            if let Some(earlier) = input.earlier.and_then(|it| it.blocks.clone()) {
                let job = job::Reread { options: self.options.clone(), input: input.bytes.clone(), earlier };
                running.start(executor, u64::MAX, index, executor.keyed(job));
            }
        }
        while let Some((index, done)) = running.next(executor)? {
            let patch = done.ok().and_then(|done| done.reply).zip(inputs[index].earlier);
            inputs[index].module = patch.and_then(|(patch, earlier)| patch.apply(earlier));
        }
        Ok(())
    }

    fn read_in_full(self, inputs: &mut [Unread<'_>], executor: &mut Executor<'_>) -> Result<(), Stop> {
        let left = inputs.iter().filter(|input| input.module.is_none()).count();
        let most_shares = (executor.runner.max_workers() / left.max(1)).clamp(1, MAX_SHARES);
        let (mut running, mut shares) = (Batch::new(Stage::Read), FxHashMap::default());
        for (index, input) in inputs.iter().enumerate().filter(|(_, input)| input.module.is_none()) {
            let divisible = input.bytes.bytes().ok().filter(|bytes| is_bitcode(bytes) && !self.for_analysis);
            let count = (divisible.map_or(0, |bytes| bytes.len()) / BYTES_PER_SHARE + 1).min(most_shares) as u32;
            shares.insert(index, vec![None; count as usize]);
            for share in (0..count).map(|index| Share { index, count }) {
                let (options, bytes) = (self.options.clone(), input.bytes.clone());
                let job = job::Read { options, input: bytes, for_analysis: self.for_analysis, share };
                running.start(executor, input.bytes.footprint() as u64, (index, share.index), executor.keyed(job));
            }
        }
        while let Some(((index, share), done)) = running.next(executor)? {
            let input = &mut inputs[index];
            match done.map(|done| done.reply) {
                Ok(Reading::Whole(module)) => _ = input.module.get_or_insert(module),
                Ok(Reading::Share(module)) => {
                    _ = shares.entry(index).and_modify(|it| it[share as usize] = Some(module))
                }
                Ok(Reading::Nothing) => {}
                Err(Failure::Crashed(cause)) => (input.module, input.has_crashed) = (Some(unknown(cause)), true),
                Err(Failure::Invalid { message, line, column, .. }) => {
                    return Err(Failure::Invalid { input: input.position, message, line, column }.into());
                }
                Err(failure) => return Err(failure.into()),
            }
        }
        for (index, shares) in shares {
            inputs[index].module =
                inputs[index].module.take().or_else(|| interleave(shares.into_iter().flatten().collect()));
        }
        Ok(())
    }

    fn summarize(self, input: Unread<'_>, executor: &mut Executor<'_>) -> Result<Summary, Stop> {
        let Unread { bytes, module, mut has_crashed, .. } = input;
        let Module { functions, warnings, includes_files, split } =
            module.unwrap_or_else(|| unknown("no worker read it"));
        let mut footprint = size_of_val(&*functions);
        let parts = split.map_err(Stop::from).and_then(|mut split| {
            footprint += compact(&mut split);
            self.divide(split, &bytes, executor)
        });
        let parts = match parts {
            Ok(parts) => Ok(Arc::new(parts)),
            Err(Stop::Failed(Failure::Refused(fallback))) => Err(fallback),
            Err(Stop::Failed(failure)) => {
                has_crashed |= matches!(failure, Failure::Crashed(_));
                Err(split_failed(failure))
            }
            Err(stop) => return Err(stop),
        };
        let has_constructors =
            |parts: &Arc<Parts>| parts.split.symbols.iter().any(|it| &*it.name == "llvm.global_ctors");
        let is_alone = parts.as_ref().map_or(true, has_constructors).then_some(!self.options.keep_constructors);
        let mut summary = Summary { functions, warnings, includes_files, parts, is_alone, keys: Vec::new(), footprint };
        if !has_crashed {
            summary.save(executor.runner.store, self.key(bytes.digest(), is_alone, executor));
        }
        Ok(summary)
    }

    /// Sets apart what cannot be built function by function.
    fn divide(self, split: Split, input: &Blob, executor: &mut Executor<'_>) -> Result<Parts, Stop> {
        let has_pieces = self.options.emit == Emit::Object && !split.settings.gpu && !self.for_analysis;
        let division = unsplit::find(&split, has_pieces)?;
        let Some(group) = division.group.as_ref().filter(|_| !self.for_analysis) else {
            return Ok(Parts { split, division, extracted: None });
        };
        if !has_pieces {
            let cause = group.causes.first().map(|(fallback, _)| fallback.clone());
            return Err(cause.unwrap_or_else(|| split_failed("some functions cannot be split")).into());
        }
        let (definitions, spelled) = (group.definitions.clone(), division.spelled.clone());
        let job = job::Extract { options: self.options.clone(), input: input.clone(), definitions, spelled };
        Ok(Parts { extracted: Some(executor.run(Stage::Extract, job)?.reply), split, division })
    }
}

/// Stands for a module that no worker has survived reading. Nothing is known of it, so it may include files.
fn unknown(cause: impl ToString) -> Module {
    Module { functions: Vec::new(), warnings: Vec::new(), includes_files: true, split: Err(split_failed(cause)) }
}

/// Undoes the dealing out of symbols.
fn interleave(shares: Vec<Module>) -> Option<Module> {
    let mut shares = shares.into_iter();
    let mut module = shares.next()?;
    let split = module.split.as_mut().ok()?;
    let mut hands = vec![std::mem::take(&mut split.symbols).into_iter()];
    for share in shares {
        let share = share.split.ok()?;
        hands.push(share.symbols.into_iter());
        split.refusals.extend(share.refusals);
    }
    split.refusals.sort_by_key(|&(symbol, _)| symbol);
    split.symbols.reserve_exact(hands.iter().map(ExactSizeIterator::len).sum());
    split.symbols.extend((0..hands.len()).cycle().map_while(|hand| hands[hand].next()));
    Some(module)
}

/// The parts of every input, unless one has to be compiled whole.
pub fn parts(inputs: &[Known]) -> Result<Vec<Arc<Parts>>, Fallback> {
    let named = |input: &Known, fallback: &Fallback| match inputs {
        [_] => fallback.clone(),
        _ => Fallback::new(fallback.reason, format!("{}: {}", input.name, fallback.detail)),
    };
    inputs.iter().map(|input| input.summary.parts.as_ref().cloned().map_err(|it| named(input, it))).collect()
}

/// The settings of the whole program, and the key of the job that merged them if one had to.
pub fn settings(
    parts: &[Arc<Parts>],
    options: &Options,
    executor: &mut Executor<'_>,
) -> Result<(Settings, Option<Digest>), Stop> {
    let mut seen = FxHashSet::default();
    let all = parts.iter().map(|parts| &parts.split.settings).zip(0..);
    let (settings, positions): (Vec<&Settings>, Vec<u32>) = all.filter(|(settings, _)| seen.insert(*settings)).unzip();
    if let [only] = settings[..] {
        return Ok((only.clone(), None));
    }
    let job = job::MergeSettings { options: options.clone(), settings: settings.into_iter().cloned().collect() };
    match executor.run(Stage::Settings, job) {
        Ok(done) => Ok((done.reply, Some(done.key))),
        Err(Stop::Failed(Failure::Conflict { inputs, message })) => {
            let inputs = inputs.map(|index| positions.get(index as usize).copied().unwrap_or_default());
            Err(Failure::Conflict { inputs, message }.into())
        }
        Err(stop) => Err(stop),
    }
}
