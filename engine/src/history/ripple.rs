//! Follows a change through the solver: which functions got other inputs, and what that did to them.

use optd_jobs::Name;
use optd_passes::{Explanation, Solver};
use rustc_hash::FxHashMap;

use super::rebuild::{Spared, SparedBy};
use super::revision::Revision;
use super::trace::{Solved, Trace};
use super::withheld::{self, Change};
use crate::graph::SymbolId;
use crate::phases::solve::solver_id;
use crate::statistics::SolverCounters;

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

    /// Counts the functions that would have been rebuilt for nothing without the analyses, and describes some of them.
    pub fn spared(&self, is_rebuilt: impl Fn(SymbolId) -> bool, counters: &mut SolverCounters) -> Vec<Spared> {
        let mut spared = Vec::new();
        for (id, function) in self.revision.functions(self.trace).filter(|&(id, _)| !is_rebuilt(id)) {
            let withheld = self.revision.before(self.trace, id).and_then(|old| withheld::find(old, function));
            let concluded = self.change(id).filter(|(before, now)| before.concluded == now.concluded);
            match withheld.map(Change::by) {
                Some(SparedBy::Constant) => counters.spared_by_constants += 1,
                Some(SparedBy::Callee) => counters.spared_by_callees += 1,
                Some(SparedBy::Hole) => counters.spared_by_holes += 1,
                _ if concluded.is_some() => {}
                _ => continue,
            }
            counters.rebuilds_avoided += 1;
            spared.push((&function.name, id, withheld, concluded));
        }
        spared.sort_by_key(|&(name, ..)| name);
        let describe = |(name, id, withheld, concluded): (&Name, _, Option<Change<'_>>, Option<_>)| {
            let (by, steps) = match withheld {
                Some(change) => (change.by(), change.steps(self.trace)),
                None => (SparedBy::Conclusions, steps(&self.explain(id, concluded?)?)),
            };
            Some(Spared { function: name.clone(), by, steps })
        };
        spared.into_iter().take(MAX_SPARED).filter_map(describe).collect()
    }
}
