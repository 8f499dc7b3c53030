//! `optd analyze`: puts the stored records of a file into words.

use bincode::{Decode, Encode};
use optd_jobs::{Blob, Failure, Level, Options};
use optd_passes::{FunctionReport, Inputs, Slot};
use optd_store::Store;
use serde::Serialize;

use crate::ledger::Ledger;
use crate::memo::Memo;
use crate::runner::{Runner, Stop};
use crate::trace::{Trace, Traced};
use crate::{BuildError, Facts, QueryError, read, split};

#[derive(Clone, Debug, Encode, Decode)]
pub struct Question {
    pub file: String,
    /// The file's contents, if it is IR. Otherwise only its last build can answer.
    pub input: Option<Blob>,
    pub function: Option<String>,
}

#[derive(Clone, Debug, Encode, Decode, Serialize)]
pub struct Analyses {
    pub file: String,
    /// Whether every record came from the cache.
    pub cached: bool,
    /// How many functions had to be analyzed to answer.
    pub analyzed: usize,
    pub functions: Vec<FunctionReport>,
}

pub fn trace(runner: &mut Runner<'_>, memo: &mut Memo, options: Options, input: Blob) -> Result<Trace, BuildError> {
    let module = read::read(runner, &options, &input, true)?;
    Ok(split::analyze(runner, &options, memo, module.split.map_err(Stop::from)?)?)
}

pub fn answer(
    store: &Store,
    question: &Question,
    ledger: Option<Ledger>,
    analyze: impl FnOnce(Options, Blob) -> Result<Trace, BuildError>,
) -> Result<Analyses, QueryError> {
    let file = question.file.clone();
    let was_solved = |ledger: &Ledger| {
        ledger.fallback.is_none() && ledger.facts != Facts::Ignored && ledger.options.level != Level::O0
    };
    let is_current = |ledger: &&Ledger| question.input.as_ref().is_none_or(|input| input.digest() == ledger.input);
    if let Some(ledger) = ledger.as_ref().filter(is_current).filter(|ledger| was_solved(ledger))
        && let Some(functions) = reports(store, question, &ledger.trace)?
    {
        return Ok(Analyses { file, cached: true, analyzed: 0, functions });
    }

    let not_analyzed = |why: String| QueryError::NotAnalyzed(question.file.clone(), why);
    let Some(input) = question.input.clone() else {
        return Err(match ledger {
            None => QueryError::NeverBuilt(file),
            Some(Ledger { fallback: Some(fallback), .. }) => {
                not_analyzed(format!("it was compiled in one piece ({fallback})"))
            }
            Some(ledger) if !was_solved(&ledger) => not_analyzed("it was built without the solver".into()),
            Some(_) => not_analyzed("they have left the cache; build it again".into()),
        });
    };
    let options = ledger.map(|ledger| ledger.options).filter(|options| options.level != Level::O0).unwrap_or_default();
    let trace = analyze(options, input).map_err(|error| match error {
        BuildError::Failed(Failure::Refused(fallback)) => not_analyzed(format!("it cannot be split ({fallback})")),
        other => QueryError::Failed(other.located(&file)),
    })?;
    let functions = reports(store, question, &trace)?
        .ok_or_else(|| not_analyzed("the cache cannot hold them; see `optd status`".into()))?;
    let analyzed = trace.functions().filter(|function| !function.ran.is_empty()).count();
    Ok(Analyses { file, cached: analyzed == 0, analyzed, functions })
}

/// `None` if a record is missing from the store.
fn reports(store: &Store, question: &Question, trace: &Trace) -> Result<Option<Vec<FunctionReport>>, QueryError> {
    let report = |function: &Traced| {
        let record = function.record(store)?;
        Some(match &function.solved {
            Some(solved) => FunctionReport::new(&function.name, &record, &solved.inputs, &trace.slot_names(solved)),
            // Nothing refers to it, so the solver never saw it.
            None => FunctionReport::new(&function.name, &record, &Inputs::unknown(&record), &|slot: Slot| {
                slot.0.to_string()
            }),
        })
    };
    let Some(name) = &question.function else { return Ok(trace.functions().map(report).collect()) };
    match &trace.find(name, Traced::is_function)[..] {
        [] => Err(QueryError::NoSuchSymbol { file: question.file.clone(), kind: "function", name: name.clone() }),
        found => Ok(found.iter().map(|&index| report(&trace.symbols[index])).collect()),
    }
}
