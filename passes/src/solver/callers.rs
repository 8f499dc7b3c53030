//! Joins what a function's callers pass, mostly without asking them all.
//!
//! A join cannot be undone, so one that a changed caller had a part in is made again. But it cannot exceed the old one
//! joined with what the changed callers pass now, and it is finished once it has reached that bound. Few callers are
//! needed to reach it, at most one for each end of an interval. These *witnesses* are remembered and asked first.

use rustc_hash::FxHashMap;

use super::facts::{Facts, pass_arguments, uniform};
use super::pass::{Pass, ROUND_TRIPS};
use crate::Fact;
use crate::ir::Type;

/// A function with no more callers than this has no witnesses remembered.
const FEW_CALLERS: usize = 16;

/// By function and round trip. They decide only the order in which callers are asked, so they may be out of date.
#[derive(Debug, Default)]
pub(super) struct Witnesses(FxHashMap<(u32, usize), Vec<u32>>);

impl Witnesses {
    pub fn forget(&mut self, callee: u32) {
        for trip in 0..ROUND_TRIPS {
            self.0.remove(&(callee, trip));
        }
    }

    /// What the callers outside the call cycle of `callee` pass, of whom only `changed` may pass something new.
    pub fn join(&mut self, facts: &mut Facts, callee: u32, pass: Pass, changed: &[u32]) -> Vec<Fact> {
        let (function, graph) = (facts.function(callee), &facts.program.graph);
        if !function.all_callers_known {
            return uniform(function, Fact::Any);
        }
        let mut bound = facts.summaries[callee as usize].from_outside[pass.trip()].to_vec();
        for &caller in changed {
            ask(facts, caller, callee, pass, &mut bound);
        }
        let known = self.0.remove(&(callee, pass.trip())).unwrap_or_default();
        let (mut joined, mut contributors) = (uniform(function, Fact::Never), Vec::new());
        for caller in known.into_iter().chain(changed.iter().copied()).chain(graph.predecessors(callee)) {
            if joined == bound {
                break;
            }
            let before = joined.clone();
            ask(facts, caller, callee, pass, &mut joined);
            if joined != before {
                contributors.push(caller);
            }
        }
        if graph.predecessors(callee).nth(FEW_CALLERS).is_some() {
            self.0.insert((callee, pass.trip()), needed(facts, contributors, callee, pass));
        }
        joined
    }
}

/// Extends `arguments` to cover what `caller` passes, if it lies outside the call cycle of `callee`.
fn ask(facts: &mut Facts, caller: u32, callee: u32, pass: Pass, arguments: &mut [Fact]) {
    facts.steps += 1;
    if !facts.program.graph.are_together(caller, callee) {
        for calls in facts.program.calls_between(caller, callee) {
            pass_arguments(arguments, facts.function(callee), calls, facts.evaluation(caller, pass));
        }
    }
}

/// Leaves out each caller that passes nothing beyond those kept before it and all those after it.
fn needed(facts: &mut Facts, mut callers: Vec<u32>, callee: u32, pass: Pass) -> Vec<u32> {
    let function = facts.function(callee);
    let types = || [&Type::Void].into_iter().chain(&function.record.signature.parameters);
    let (mut total, mut later) = (uniform(function, Fact::Never), Vec::new());
    for &caller in callers.iter().rev() {
        later.push(total.clone());
        ask(facts, caller, callee, pass, &mut total);
    }
    let mut kept = uniform(function, Fact::Never);
    callers.retain(|&caller| {
        let others = kept.iter().zip(later.pop().unwrap_or_default()).zip(types());
        let is_needed = !others.map(|((a, b), ty)| a.join(&b, ty.width().unwrap_or(1))).eq(total.iter().cloned());
        if is_needed {
            ask(facts, caller, callee, pass, &mut kept);
        }
        is_needed
    });
    callers.shrink_to_fit();
    callers
}
