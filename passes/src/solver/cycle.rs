//! Iterates a call cycle to a fixed point of one pass.
//!
//! Its functions start from no facts at all and advance in lockstep: each round reads only what the round before
//! wrote. Widening then strikes at the same moment whatever the order of the functions, and whatever they had before.

use rustc_hash::FxHashMap;

use super::facts::{Facts, pass_arguments, uniform};
use super::pass::Pass;
use super::program::calls;
use crate::Fact;
use crate::graph::Lists;
use crate::ir::Type;
use crate::record::InputKind;

/// A call cycle that has not settled after this many rounds is given up as unknown.
const MAX_ROUNDS: usize = 64;

/// Leaves each member with the facts of the pass, and evaluated under them.
pub(super) fn settle(facts: &mut Facts, members: &[u32], pass: Pass) {
    let has_settled =
        if pass.finds_arguments() { find_arguments(facts, members, pass) } else { find_results(facts, members, pass) };
    if has_settled {
        return;
    }
    for &member in members {
        let (function, summary) = (facts.function(member), &mut facts.summaries[member as usize]);
        if pass.finds_arguments() {
            summary.arguments[pass.trip()] = summary.share(&uniform(function, Fact::Any));
        } else {
            summary.results[pass.trip()] = Fact::Any;
        }
    }
    for &member in members {
        facts.evaluate(member, pass);
    }
}

fn find_arguments(facts: &mut Facts, members: &[u32], pass: Pass) -> bool {
    let places = places(members.iter().map(|&member| facts.function(member).all_callers_known), members);
    let mut changes: Vec<Vec<u8>> = Vec::new();
    for &member in members {
        let summary = &mut facts.summaries[member as usize];
        summary.arguments[pass.trip()] = summary.from_outside[pass.trip()].clone();
        changes.push(summary.arguments[pass.trip()].iter().map(|fact| u8::from(fact.is_possible())).collect());
    }
    // What is passed to each member in this round. Its facts already cover what the other callers pass.
    let mut passed = vec![Vec::new(); members.len()];
    let mut stale = members.to_vec();
    for _ in 0..MAX_ROUNDS {
        let mut called = Vec::new();
        for caller in stale.drain(..) {
            facts.evaluate(caller, pass);
            let evaluation = facts.evaluation(caller, pass);
            for (callee, calls) in calls(facts.function(caller)) {
                let Some(&place) = places.get(&callee) else { continue };
                if passed[place].is_empty() {
                    passed[place].extend_from_slice(&facts.summaries[callee as usize].arguments[pass.trip()]);
                    called.push(place);
                }
                pass_arguments(&mut passed[place], facts.function(callee), calls, evaluation);
            }
        }
        for place in called {
            let (member, passed) = (members[place], &mut passed[place]);
            let types = [&Type::Void].into_iter().chain(&facts.function(member).record.signature.parameters);
            let summary = &mut facts.summaries[member as usize];
            if *summary.arguments[pass.trip()] != **passed {
                let before = summary.arguments[pass.trip()].iter().zip(types);
                for ((fact, changes), (before, ty)) in passed.iter_mut().zip(&mut changes[place]).zip(before) {
                    *fact = before.grow(fact, ty.width().unwrap_or(1), *changes);
                    *changes += u8::from(fact != before);
                }
                summary.arguments[pass.trip()] = summary.share(passed);
                stale.push(member);
            }
            passed.clear();
        }
        if stale.is_empty() {
            return true;
        }
    }
    false
}

fn find_results(facts: &mut Facts, members: &[u32], pass: Pass) -> bool {
    let places = places(members.iter().map(|&member| facts.function(member).exact_definition), members);
    let mut uses = Vec::new();
    for (place, &member) in members.iter().enumerate() {
        let function = facts.function(member);
        facts.summaries[member as usize].results[pass.trip()] = Fact::reached(!function.exact_definition);
        for input in &function.record.inputs {
            if let InputKind::Result(slot, _) = input.kind
                && let Some(&callee) = function.bindings.get(slot.index()).and_then(|callee| places.get(&callee.0))
            {
                uses.push((callee, place));
            }
        }
    }
    let users = Lists::grouped(members.len(), uses);
    let mut changes = vec![0u8; members.len()];
    let mut stale = Vec::from_iter(0..members.len());
    for _ in 0..MAX_ROUNDS {
        for &place in &stale {
            facts.evaluate(members[place], pass);
        }
        for place in std::mem::take(&mut stale) {
            let returned = facts.returned(members[place], pass);
            let summary = &mut facts.summaries[members[place] as usize];
            let result = &mut summary.results[pass.trip()];
            let grown = result.grow(&returned, summary.result_type.width().unwrap_or(1), changes[place]);
            if grown != *result {
                *result = grown;
                changes[place] += 1;
                stale.extend(users.get(place));
            }
        }
        if stale.is_empty() {
            return true;
        }
        stale.sort_unstable();
        stale.dedup();
    }
    false
}

/// The place of each member whose facts can change.
fn places(can_change: impl Iterator<Item = bool>, members: &[u32]) -> FxHashMap<u32, usize> {
    members.iter().copied().zip(0..).zip(can_change).filter_map(|(pair, can)| can.then_some(pair)).collect()
}
