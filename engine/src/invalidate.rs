//! `optd invalidate`: finds the results that depend on a symbol.

use bincode::{Decode, Encode};
use optd_jobs::{Digest, Kind, Name};
use optd_passes::{Reach, Slot, Source};
use optd_store::Store;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::QueryError;
use crate::ledger::Ledger;
use crate::statistics::Stage;
use crate::trace::{Sight, Trace};

#[derive(Clone, Debug, Encode, Decode)]
pub enum Target {
    File,
    Function(String),
    Global(String),
}

#[derive(Clone, Debug, Default, Encode, Decode, Serialize)]
pub struct Invalidation {
    /// The input whose results they are. `None` for the whole cache.
    pub file: Option<String>,
    /// Sorted by name.
    pub functions: Vec<Dependent>,
    /// How many cached results that makes.
    pub results: usize,
}

#[derive(Clone, Debug, Encode, Decode, Serialize)]
pub struct Dependent {
    pub name: Name,
    /// The symbol through which it depends on the target. `None` for the target itself.
    pub through: Option<Name>,
    /// What the users index reaches in it, from each input that the target can change.
    pub reached: Vec<Reach>,
}

pub fn reach(store: &Store, ledger: &Ledger, target: &Target) -> Result<(Vec<Dependent>, Vec<Digest>), QueryError> {
    let trace = &ledger.trace;
    let (kind, name, found) = match target {
        Target::File => return Ok(everything(trace)),
        Target::Function(name) => ("function", name, trace.find(name, |symbol| symbol.kind != Kind::Variable)),
        Target::Global(name) => ("global", name, trace.find(name, |symbol| symbol.kind != Kind::Function)),
    };
    match (found.is_empty(), &ledger.fallback) {
        // A module that was compiled in one piece has one result, and its variables were never listed.
        (false, Some(_)) => Ok(everything(trace)),
        (true, Some(_)) if kind == "global" => Ok(everything(trace)),
        (false, None) => Ok(dependents(store, trace, found)),
        (true, _) => Err(QueryError::NoSuchSymbol { file: ledger.file.clone(), kind, name: name.clone() }),
    }
}

fn everything(trace: &Trace) -> (Vec<Dependent>, Vec<Digest>) {
    let functions =
        trace.functions().map(|function| Dependent { name: function.name.clone(), through: None, reached: Vec::new() });
    let keys = trace.symbols.iter().flat_map(|symbol| &symbol.keys).map(|(_, key)| key).chain(&trace.module_keys);
    (functions.collect(), keys.copied().collect())
}

/// The functions that a change of the targets reaches through the users index: each with the symbol that it comes
/// from, and with what it reaches there.
fn follow_facts(store: &Store, trace: &Trace, targets: &[usize]) -> Vec<(usize, usize, Reach)> {
    let mut readers = vec![Vec::new(); trace.symbols.len()];
    for (function, solved) in
        trace.symbols.iter().enumerate().filter_map(|(index, symbol)| Some((index, symbol.solved.as_ref()?)))
    {
        for (slot, &symbol) in solved.bindings.iter().enumerate() {
            readers[symbol as usize].push((function, Source::Slot(Slot::new(slot))));
        }
    }
    let from = |symbol: usize, readers: &mut Vec<Vec<_>>| {
        std::mem::take(&mut readers[symbol]).into_iter().map(move |reader| (symbol, reader))
    };
    let mut pending: Vec<_> = targets.iter().flat_map(|&target| from(target, &mut readers)).collect();
    let mut has_new_arguments = vec![false; trace.symbols.len()];
    let mut found = Vec::new();
    while let Some((through, (function, source))) = pending.pop() {
        let traced = &trace.symbols[function];
        let Some((solved, record)) = traced.solved.as_ref().zip(traced.record(store)) else { continue };
        let reach = optd_passes::reach(&record, source, &trace.slot_names(solved));
        if reach.result {
            pending.extend(from(function, &mut readers));
        }
        for callee in
            reach.callees.iter().filter_map(|&slot| solved.bindings.get(slot as usize)).map(|&callee| callee as usize)
        {
            let has_conclusions =
                trace.symbols[callee].solved.as_ref().is_some_and(|solved| solved.concluded.is_some());
            if has_conclusions && !std::mem::replace(&mut has_new_arguments[callee], true) {
                pending.push((function, (callee, Source::Arguments)));
            }
        }
        if reach.expressions_forgotten > 0 {
            found.push((function, through, reach));
        }
    }
    found
}

fn dependents(store: &Store, trace: &Trace, targets: Vec<usize>) -> (Vec<Dependent>, Vec<Digest>) {
    let mut users = vec![Vec::new(); trace.symbols.len()];
    for (user, symbol) in trace.symbols.iter().enumerate() {
        symbol.inputs.iter().for_each(|&(input, sight)| users[input as usize].push((user, sight)));
    }
    let mut seen = vec![false; trace.symbols.len()];
    targets.iter().for_each(|&target| seen[target] = true);
    let mut reached: Vec<(usize, Option<usize>)> = targets.iter().map(|&target| (target, None)).collect();
    let mut facts: FxHashMap<usize, Vec<Reach>> = FxHashMap::default();
    for (function, through, reach) in follow_facts(store, trace, &targets) {
        reached.extend((!std::mem::replace(&mut seen[function], true)).then_some((function, Some(through))));
        facts.entry(function).or_default().push(reach);
    }
    let mut next = 0;
    while let Some(&(symbol, through)) = reached.get(next) {
        next += 1;
        // A declaration comes from the input, so a dependent's results are not in it.
        let affected = users[symbol].iter().filter(|(_, sight)| through.is_none() || *sight != Sight::Declaration);
        reached.extend(
            affected
                .filter(|(user, _)| !std::mem::replace(&mut seen[*user], true))
                .map(|&(user, _)| (user, Some(symbol))),
        );
    }

    let (mut functions, mut keys) = (Vec::new(), Vec::new());
    for (index, through) in reached {
        let symbol = &trace.symbols[index];
        keys.extend(
            symbol.keys.iter().filter(|(stage, _)| through.is_none() || *stage != Stage::Analyze).map(|(_, key)| key),
        );
        if symbol.is_function() {
            functions.push(Dependent {
                name: symbol.name.clone(),
                reached: facts.remove(&index).unwrap_or_default(),
                through: through.map(|index| trace.symbols[index].name.clone()),
            });
        }
    }
    (functions, keys)
}
