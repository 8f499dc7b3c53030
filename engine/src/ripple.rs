//! Follows a change through the solver: which functions got other inputs, and what that did to them.

use bincode::{Decode, Encode};
use optd_jobs::Name;
use optd_passes::Explanation;
use rustc_hash::FxHashMap;
use serde::Serialize;

use crate::memo::Memo;
use crate::trace::{Solved, Trace, Traced};

/// Of a wide change, only this many stopping places are put into words.
const MAX_SPARED: usize = 50;
const MAX_STEPS: usize = 16;

/// A function whose inputs changed while its conclusions did not.
#[derive(Clone, Debug, Encode, Decode, Serialize)]
pub struct Spared {
    pub function: Name,
    /// From the inputs to where the change stopped.
    pub steps: Vec<String>,
}

pub struct Ripple<'a> {
    trace: &'a Trace,
    earlier: FxHashMap<&'a str, &'a Traced>,
    memo: &'a Memo,
    /// The functions that were edited or whose conclusions changed, by name.
    altered: FxHashMap<&'a str, u32>,
    /// For each symbol, one of those that refers to it.
    altered_users: FxHashMap<u32, u32>,
}

fn steps(explanation: &Explanation) -> Vec<String> {
    explanation.lines().take(MAX_STEPS).map(String::from).collect()
}

impl<'a> Ripple<'a> {
    pub fn new(trace: &'a Trace, before: &'a Trace, memo: &'a Memo) -> Self {
        let earlier = before.functions().map(|function| (&*function.name, function)).collect();
        let mut ripple =
            Self { trace, earlier, memo, altered: FxHashMap::default(), altered_users: FxHashMap::default() };
        for (function, index) in trace.symbols.iter().zip(0..).filter(|(symbol, _)| symbol.is_function()) {
            let is_edited = ripple.earlier.get(&*function.name).is_none_or(|old| old.source != function.source);
            if is_edited || ripple.change(function).is_some_and(|(before, now)| before.concluded != now.concluded) {
                ripple.altered.insert(&function.name, index);
                for &used in function.solved.iter().flat_map(|solved| &solved.bindings).filter(|&&used| used != index) {
                    ripple.altered_users.entry(used).or_insert(index);
                }
            }
        }
        ripple
    }

    /// Its state before and now, if only its inputs differ.
    fn change(&self, function: &'a Traced) -> Option<(&'a Solved, &'a Solved)> {
        let now = function.solved.as_ref()?;
        let before = self.earlier.get(&*function.name).filter(|old| old.source == function.source)?.solved.as_ref()?;
        (before.record == now.record && before.inputs != now.inputs).then_some((before, now))
    }

    fn explain(&self, (before, now): (&Solved, &Solved)) -> Option<Explanation> {
        let record = self.memo.records.get(&now.record)?;
        Some(optd_passes::explain(record, &before.inputs, &now.inputs, &self.trace.slot_names(now)))
    }

    /// How a function's inputs led to other conclusions, and the function that those inputs came from.
    pub fn cause(&self, index: u32) -> Option<(Vec<String>, Option<u32>)> {
        let change = self
            .change(&self.trace.symbols[index as usize])
            .filter(|(before, now)| before.concluded != now.concluded)?;
        let explanation = self.explain(change)?;
        let origin = match explanation.causes.first().and_then(|cause| cause.symbol.as_deref()) {
            Some(name) => self.altered.get(name),
            None => self.altered_users.get(&index),
        };
        Some((steps(&explanation), origin.copied()))
    }

    /// How many functions a key on raw inputs would have rebuilt for nothing, and some of them.
    pub fn spared(&self) -> (u64, Vec<Spared>) {
        let changed = self.trace.functions().filter_map(|function| Some((function, self.change(function)?)));
        let spared: Vec<_> = changed
            .filter(|(function, (before, now))| before.concluded == now.concluded && function.ran.is_empty())
            .collect();
        let describe = |&(function, change): &(&Traced, _)| {
            Some(Spared { function: function.name.clone(), steps: steps(&self.explain(change)?) })
        };
        (spared.len() as u64, spared.iter().take(MAX_SPARED).filter_map(describe).collect())
    }
}
