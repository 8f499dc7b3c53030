//! Follows a change through the solver: which functions got other inputs, and what that did to them.

use optd_passes::{Explanation, Solver};
use rustc_hash::FxHashMap;

use super::rebuild::Spared;
use super::revision::Revision;
use super::trace::{Solved, Trace};
use crate::graph::SymbolId;
use crate::phases::solve::solver_id;

/// Of a wide change, only this many stopping places are put into words.
const MAX_SPARED: usize = 50;
const MAX_STEPS: usize = 16;

pub struct Ripple<'a> {
    trace: &'a Trace,
    revision: &'a Revision,
    solver: Option<&'a Solver>,
    /// The functions that were edited or whose conclusions changed, by name.
    altered: FxHashMap<&'a str, SymbolId>,
    /// For each symbol, one of those that refers to it.
    altered_users: FxHashMap<SymbolId, SymbolId>,
}

fn steps(explanation: &Explanation) -> Vec<String> {
    explanation.lines().take(MAX_STEPS).map(String::from).collect()
}

impl<'a> Ripple<'a> {
    pub fn new(trace: &'a Trace, revision: &'a Revision, solver: Option<&'a Solver>) -> Self {
        let (altered, altered_users) = Default::default();
        let mut ripple = Self { trace, revision, solver, altered, altered_users };
        for (id, function) in revision.functions(trace).filter(|_| !revision.displaced.is_empty()) {
            let is_edited = revision.before(trace, id).is_none_or(|old| old.source() != function.source());
            if is_edited || ripple.change(id).is_some_and(|(before, now)| before.concluded != now.concluded) {
                ripple.altered.insert(&function.name, id);
                for &used in function.solved.iter().flat_map(|solved| &solved.bindings).filter(|&&used| used != id) {
                    ripple.altered_users.entry(used).or_insert(id);
                }
            }
        }
        ripple
    }

    /// Its state before and now, if only its inputs differ.
    fn change(&self, id: SymbolId) -> Option<(&'a Solved, &'a Solved)> {
        let function = self.trace.get(id)?;
        let old = self.revision.before(self.trace, id).filter(|old| old.source() == function.source())?;
        let (before, now) = (old.solved.as_deref()?, function.solved.as_deref()?);
        (before.record == now.record && before.inputs != now.inputs).then_some((before, now))
    }

    fn explain(&self, id: SymbolId, (before, now): (&Solved, &Solved)) -> Option<Explanation> {
        let function = self.solver?.function(solver_id(id))?;
        Some(optd_passes::explain(function.record(), &before.inputs, &now.inputs, &self.trace.slot_names(now)))
    }

    /// How a function's inputs led to other conclusions, and the function that those inputs came from.
    pub fn cause(&self, id: SymbolId) -> Option<(Vec<String>, Option<SymbolId>)> {
        let explanation =
            self.explain(id, self.change(id).filter(|(before, now)| before.concluded != now.concluded)?)?;
        let origin = match explanation.causes.first().and_then(|cause| cause.symbol.as_deref()) {
            Some(name) => self.altered.get(name),
            None => self.altered_users.get(&id),
        };
        Some((steps(&explanation), origin.copied()))
    }

    /// How many functions a key on raw inputs would have rebuilt for nothing, and some of them.
    pub fn spared(&self, is_rebuilt: impl Fn(SymbolId) -> bool) -> (u64, Vec<Spared>) {
        let functions = self.revision.functions(self.trace).filter(|&(id, _)| !is_rebuilt(id));
        let changed = functions.filter_map(|(id, function)| Some((&function.name, id, self.change(id)?)));
        let mut spared: Vec<_> = changed.filter(|(.., (before, now))| before.concluded == now.concluded).collect();
        spared.sort_by_key(|&(name, ..)| name);
        let describe = |&(name, id, change): &(&optd_jobs::Name, _, _)| {
            Some(Spared { function: name.clone(), steps: steps(&self.explain(id, change)?) })
        };
        (spared.len() as u64, spared.iter().take(MAX_SPARED).filter_map(describe).collect())
    }
}
