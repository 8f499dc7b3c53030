//! Finds one version of a function in the store, and puts what is known of it into a report.

use bincode::{Decode, Encode};
use optd_jobs::{Digest, Name, Optimized, Options, Unit, job, replace_placeholders, wire};
use optd_passes::{FunctionReport, Inputs, Polyhedral, Record, Slot};
use optd_store::Store;
use rustc_hash::FxHashMap;

use super::revision::Revision;
use super::trace::{Trace, Traced};
use crate::graph::SymbolId;
use crate::run::batch::{Batch, Executor};
use crate::run::cancel::{Stop, split_failed};
use crate::run::outcome::Outcome;
use crate::statistics::Stage;

/// What it takes to find a function's analyses without the trace that it came from.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Analyzed {
    pub name: Name,
    analyzed: Digest,
    /// Only on a GPU.
    finished: Option<Digest>,
    /// `None` if the solver did not see the function.
    pub inputs: Option<Inputs>,
    /// The name of the symbol in each slot.
    slots: Vec<Name>,
}

impl Analyzed {
    /// `None` if the function was never analyzed. `name` says what the ids in its entry mean.
    pub fn new(function: &Traced, gpu: bool, name: impl Fn(SymbolId) -> Name) -> Option<Self> {
        Some(Self {
            name: function.name.clone(),
            analyzed: function.key(Stage::Analyze)?,
            finished: function.key(Stage::Finish).filter(|_| gpu),
            inputs: function.solved.as_ref().map(|solved| solved.inputs.clone()),
            slots: function.solved.iter().flat_map(|solved| &solved.bindings).copied().map(name).collect(),
        })
    }

    /// The functions that are still there, as they were before their analyses changed.
    pub(super) fn superseded(trace: &Trace, revision: &Revision) -> Vec<Self> {
        fn identity(function: &Traced, gpu: bool) -> (Option<Digest>, Option<Digest>, Option<&Inputs>) {
            let finished = function.key(Stage::Finish).filter(|_| gpu);
            (function.key(Stage::Analyze), finished, function.solved.as_ref().map(|solved| &solved.inputs))
        }
        // Functions without a name cannot be told apart, and one that was compiled whole has no analyses.
        let functions = revision.functions(trace).filter(|(_, now)| !now.name.is_empty() && now.source().is_some());
        let pairs = functions.filter_map(|(id, now)| Some((revision.before(trace, id)?, now)));
        let name = |id| revision.former(trace, id).map(|symbol| symbol.name.clone()).unwrap_or_default();
        let changed = pairs.filter(|(was, now)| identity(was, trace.gpu) != identity(now, trace.gpu));
        changed.filter_map(|(was, _)| Self::new(was, trace.gpu, name)).collect()
    }

    /// `None` if the store no longer has it.
    pub fn load(&self, store: &Store) -> Option<Findings> {
        let mut analyzed: Optimized = Outcome::reply(store, self.analyzed)?;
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
                let mut optimized = Outcome::reply::<Optimized>(store, finished)?.uniformity?;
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
pub fn add_scops(executor: &mut Executor<'_>, options: &Options, all: &mut [Findings]) -> Result<usize, Stop> {
    let mut running = Batch::new(Stage::Scops);
    for (index, findings) in all.iter_mut().enumerate() {
        let Some(surroundings) = &findings.analyzed.surroundings else {
            findings.report.scops = Some(Polyhedral::default());
            continue;
        };
        let unit: Unit = surroundings.bytes().and_then(|bytes| wire::decode(&bytes)).map_err(split_failed)?;
        let job = job::Scops { options: options.clone(), unit: findings.analyzed.clone().into_unit(unit) };
        running.start(executor, 0, index, executor.keyed(job));
    }
    let mut ran = 0;
    while let Some((index, done)) = running.next(executor)? {
        let (mut done, findings) = (done?, &mut all[index]);
        done.reply.rename_symbols(|text| findings.statics.named_in(text));
        findings.report.scops = Some(done.reply);
        ran += usize::from(executor.ran(done.key));
    }
    Ok(ran)
}
