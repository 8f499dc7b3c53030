//! Finds one version of a function in the store, and puts what is known of it into a report.

use bincode::{Decode, Encode};
use optd_jobs::{Digest, Job, Name, Optimized, Options, Reply, Unit, replace_placeholders, wire};
use optd_passes::{FunctionReport, Inputs, Polyhedral, Record, Slot};
use optd_store::Store;
use rustc_hash::FxHashMap;

use crate::outcome::Outcome;
use crate::runner::{Runner, Stop, mismatched_reply};
use crate::statistics::Stage;
use crate::trace::{Trace, Traced};

/// What it takes to find a function's analyses without the trace that it came from.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Version {
    pub name: Name,
    analyzed: Digest,
    finished: Option<Digest>,
    /// `None` if the solver did not see the function.
    pub inputs: Option<Inputs>,
    /// The name of the symbol in each slot.
    slots: Vec<Name>,
}

fn key(function: &Traced, stage: Stage) -> Option<Digest> {
    function.keys.iter().find(|(other, _)| *other == stage).map(|&(_, key)| key)
}

fn stored(store: &Store, key: Digest) -> Option<Optimized> {
    match Outcome::load(store, key)?.reply {
        Reply::Optimized(result) => Some(result),
        _ => None,
    }
}

impl Version {
    /// `None` if the function was never analyzed.
    pub fn new(trace: &Trace, function: &Traced) -> Option<Self> {
        let bindings = function.solved.iter().flat_map(|solved| &solved.bindings);
        Some(Self {
            name: function.name.clone(),
            analyzed: key(function, Stage::Analyze)?,
            finished: key(function, Stage::Finish),
            inputs: function.solved.as_ref().map(|solved| solved.inputs.clone()),
            slots: bindings.map(|&index| trace.symbols[index as usize].name.clone()).collect(),
        })
    }

    /// The functions of `old` that `new` has too, with other analyses.
    pub fn superseded(old: &Trace, new: &Trace) -> Vec<Self> {
        fn identity<'t>(trace: &Trace, function: &'t Traced) -> (Option<Digest>, Option<Digest>, Option<&'t Inputs>) {
            let finished = key(function, Stage::Finish).filter(|_| trace.gpu);
            (key(function, Stage::Analyze), finished, function.solved.as_ref().map(|solved| &solved.inputs))
        }
        let current: FxHashMap<&Name, &Traced> = new.functions().map(|function| (&function.name, function)).collect();
        // Functions without a name cannot be told apart, and one that was compiled whole has no analyses.
        let differs = |was: &&Traced| {
            current.get(&was.name).is_some_and(|now| {
                identity(old, was) != identity(new, now) && !was.name.is_empty() && !now.keys.is_empty()
            })
        };
        old.functions().filter(differs).filter_map(|function| Self::new(old, function)).collect()
    }

    /// `None` if the store no longer has it.
    pub fn load(&self, store: &Store) -> Option<Findings> {
        let mut analyzed = stored(store, self.analyzed)?;
        let record: Record = wire::decode(&analyzed.analysis.take()?.record.bytes().ok()?).ok()?;
        let slot_name = |slot: Slot| self.slots.get(slot.index()).map_or_else(|| slot.0.to_string(), Name::to_string);
        let inputs = self.inputs.clone().unwrap_or_else(|| Inputs::unknown(&record));
        let mut report = FunctionReport::new(&self.name, &record, &inputs, &slot_name);

        let members = analyzed.subjects.first()?.1.references.iter().map(|reference| reference.symbol as usize);
        let statics = Statics(members.zip(self.slots.iter().cloned()).collect());
        report.uniformity = analyzed.uniformity.take();
        if let Some(uniformity) = &mut report.uniformity {
            uniformity.rename_callees(|name| statics.named_in(name));
            if let Some(finished) = self.finished {
                let mut optimized = stored(store, finished)?.uniformity?;
                optimized.rename_callees(|name| Statics::default().named_in(name));
                report.optimized_uniformity = Some(optimized);
            }
        }
        Some(Findings { report, analyzed, statics })
    }
}

/// The names of the members of a job's unit, where they are known.
#[derive(Default)]
struct Statics(FxHashMap<usize, Name>);

impl Statics {
    fn named_in(&self, text: &str) -> String {
        replace_placeholders(text, |member| Some(self.0.get(&member).map_or("static", |name| name)))
    }
}

pub struct Findings {
    pub report: FunctionReport,
    analyzed: Optimized,
    statics: Statics,
}

/// Gives each report its static control parts. Returns for how many functions Polly had to run.
pub fn add_scops(runner: &mut Runner<'_>, options: &Options, all: &mut [Findings]) -> Result<usize, Stop> {
    for (findings, tag) in all.iter_mut().zip(0..) {
        let Some(surroundings) = &findings.analyzed.surroundings else {
            findings.report.scops = Some(Polyhedral::default());
            continue;
        };
        let unit: Unit = surroundings.bytes().and_then(|bytes| wire::decode(&bytes)).map_err(|_| mismatched_reply())?;
        let unit = findings.analyzed.clone().into_unit(unit);
        runner.start(Stage::Scops, tag, 0, Job::Scops { options: options.clone(), unit });
    }
    let mut ran = 0;
    while let Some(done) = runner.next()? {
        let Reply::Scops(mut scops) = done.reply else { return Err(mismatched_reply()) };
        let findings = &mut all[done.tag as usize];
        scops.rename_symbols(|text| findings.statics.named_in(text));
        findings.report.scops = Some(scops);
        ran += usize::from(done.ran);
    }
    Ok(ran)
}
