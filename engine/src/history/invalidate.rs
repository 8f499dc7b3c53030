//! `optd invalidate`: finds the results that depend on a symbol.

use bincode::{Decode, Encode};
use optd_jobs::{Digest, Kind, Name};
use optd_passes::{Reach, Slot, Source};
use optd_store::Store;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use super::record::History;
use super::trace::{Trace, Traced};
use crate::graph::SymbolId;
use crate::plan::manifest::Role;
use crate::request::QueryError;
use crate::statistics::Stage;

#[derive(Clone, Debug, Encode, Decode)]
pub enum Target {
    File,
    Function(String),
    Global(String),
}

#[derive(Clone, Debug, Default, Encode, Decode, Serialize)]
pub struct Invalidation {
    /// The program whose results they are. `None` for the whole cache.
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

/// The functions that depend on the target, and the keys of their results that do.
pub fn reach(store: &Store, history: &History, target: &Target) -> Result<(Vec<Dependent>, Vec<Digest>), QueryError> {
    let trace = &history.trace;
    let (kind, name, found) = match target {
        Target::File => return Ok(everything(trace)),
        Target::Function(name) => ("function", name, trace.find(name, |symbol| symbol.kind != Kind::Variable)),
        Target::Global(name) => ("global", name, trace.find(name, |symbol| symbol.kind != Kind::Function)),
    };
    match (found.is_empty(), &history.fallback) {
        // A program that was compiled in one piece has one result, and its variables were never listed.
        (false, Some(_)) => Ok(everything(trace)),
        (true, Some(_)) if kind == "global" => Ok(everything(trace)),
        (false, None) => Ok(dependents(store, trace, found.into_iter().map(|(id, _)| id).collect())),
        (true, _) => Err(QueryError::NoSuchSymbol { file: history.file.clone(), kind, name: name.clone() }),
    }
}

fn everything(trace: &Trace) -> (Vec<Dependent>, Vec<Digest>) {
    let functions =
        trace.functions().map(|function| Dependent { name: function.name.clone(), through: None, reached: Vec::new() });
    (functions.collect(), [trace.keys(), trace.summary_keys.clone()].concat())
}

/// The most that any of a function's own jobs is shown of each other symbol.
fn roles(function: &Traced) -> FxHashMap<SymbolId, Role> {
    let mut most: FxHashMap<SymbolId, Role> = FxHashMap::default();
    let jobs = function.jobs.iter().filter(|job| job.stage != Stage::Narrow);
    for shown in jobs.flat_map(|job| job.members.iter()).filter(|it| it.role != Role::Subject) {
        most.entry(shown.symbol).and_modify(|role| *role = shown.role.min(*role)).or_insert(shown.role);
    }
    most
}

/// The functions that a change of the targets reaches through the users index: each with the symbol that it comes
/// from, and with what it reaches there.
fn follow_facts(store: &Store, trace: &Trace, targets: &[SymbolId]) -> Vec<(SymbolId, SymbolId, Reach)> {
    let solved = |id| trace.get(id).and_then(|symbol| symbol.solved.as_deref());
    let mut readers: FxHashMap<SymbolId, Vec<_>> = FxHashMap::default();
    for (function, traced) in trace.listed() {
        let roles = roles(traced);
        for (slot, &symbol) in solved(function).iter().flat_map(|solved| &solved.bindings).enumerate() {
            if roles.get(&symbol) != Some(&Role::Withheld) {
                readers.entry(symbol).or_default().push((symbol, function, Source::Slot(Slot::new(slot))));
            }
        }
    }
    let mut pending: Vec<_> = targets.iter().filter_map(|target| readers.remove(target)).flatten().collect();
    let (mut have_new_arguments, mut found) = (FxHashSet::default(), Vec::new());
    while let Some((through, function, source)) = pending.pop() {
        let Some((known, record)) = solved(function).zip(trace.get(function).and_then(|it| it.record(store))) else {
            continue;
        };
        let reach = optd_passes::reach(&record, source, &trace.slot_names(known));
        if reach.result {
            pending.extend(readers.remove(&function).into_iter().flatten());
        }
        for &callee in reach.callees.iter().filter_map(|&slot| known.bindings.get(slot as usize)) {
            if solved(callee).is_some_and(|solved| solved.concluded.is_some()) && have_new_arguments.insert(callee) {
                pending.push((function, callee, Source::Arguments));
            }
        }
        if reach.expressions_forgotten > 0 {
            found.push((function, through, reach));
        }
    }
    found
}

fn dependents(store: &Store, trace: &Trace, targets: Vec<SymbolId>) -> (Vec<Dependent>, Vec<Digest>) {
    let mut users: FxHashMap<SymbolId, Vec<(SymbolId, Role)>> = FxHashMap::default();
    for (user, symbol) in trace.all() {
        for (used, role) in roles(symbol).into_iter().filter(|&(_, role)| role != Role::Withheld) {
            users.entry(used).or_default().push((user, role));
        }
    }
    let mut seen: FxHashSet<SymbolId> = targets.iter().copied().collect();
    let mut reached: Vec<(SymbolId, Option<SymbolId>)> = targets.iter().map(|&target| (target, None)).collect();
    let mut facts: FxHashMap<SymbolId, Vec<Reach>> = FxHashMap::default();
    for (function, through, reach) in follow_facts(store, trace, &targets) {
        reached.extend(seen.insert(function).then_some((function, Some(through))));
        facts.entry(function).or_default().push(reach);
    }
    let mut next = 0;
    while let Some(&(symbol, through)) = reached.get(next) {
        next += 1;
        // A declaration comes from the input, so a dependent's results are not in it.
        let affected =
            users.get(&symbol).into_iter().flatten().filter(|it| through.is_none() || it.1 != Role::Declared);
        reached.extend(affected.filter(|(user, _)| seen.insert(*user)).map(|&(user, _)| (user, Some(symbol))));
    }

    let (mut functions, mut keys) = (Vec::new(), Vec::new());
    for (id, through) in reached {
        let Some(symbol) = trace.get(id) else { continue };
        keys.extend(
            symbol.jobs.iter().filter(|job| through.is_none() || job.stage != Stage::Analyze).map(|job| job.key),
        );
        if symbol.is_function() {
            let (name, reached) = (symbol.name.clone(), facts.remove(&id).unwrap_or_default());
            functions.push(Dependent { name, reached, through: through.map(|id| trace.name(id)) });
        }
    }
    (functions, keys)
}
