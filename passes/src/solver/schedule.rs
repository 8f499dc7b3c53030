//! The order in which facts travel through the call graph.
//!
//! Passes alternate. One goes from callers to callees and finds arguments, taking results as they stand. The next
//! goes back and finds results, taking arguments as they stand. Each pass starts from true facts and ends with true
//! facts, so their number can be fixed.
//!
//! The functions of a call cycle start from no facts at all and advance in lockstep: each round reads only what the
//! round before wrote. Widening then strikes at the same moment whatever the order of the functions.

use std::sync::Arc;

use super::memory::{Memory, Remembered};
use super::{Definition, FunctionSymbol, Program};
use crate::evaluation::Evaluation;
use crate::graph::{Lists, components};
use crate::ir::Type;
use crate::record::{Callee, InputKind, Record};
use crate::{Constant, Fact, Inputs, Int, Range, Slot, SymbolId};

/// How many times facts go down the call graph and up again.
const ROUND_TRIPS: usize = 2;
/// A call cycle that has not settled after this many rounds is given up as unknown.
const MAX_ROUNDS: usize = 64;

/// The final evaluation of each function.
pub(super) fn run(program: &Program, is_unique: &[bool], memories: &mut [Memory]) -> Vec<Option<Arc<Remembered>>> {
    let mut schedule = Schedule::new(program, is_unique, memories);
    let functions = (0..program.symbols.len() as u32).filter(|&index| program.function(SymbolId(index)).is_some());
    let groups = components(&schedule.callees, functions);
    for (number, group) in groups.iter().enumerate() {
        group.iter().for_each(|&member| schedule.states[member as usize].group = number);
    }
    for _ in 0..ROUND_TRIPS {
        groups.iter().rev().for_each(|group| schedule.update(group, Pass::Arguments));
        groups.iter().for_each(|group| schedule.update(group, Pass::Results));
    }
    schedule.states.into_iter().map(|state| state.evaluation).collect()
}

pub(super) fn result_of(record: &Record, facts: &Evaluation) -> Fact {
    record.outline.result.map_or(Fact::Any, |result| facts.fact(result).clone())
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Arguments,
    Results,
}

/// Which of a function's callers count: those in its own call cycle, or the others.
#[derive(Clone, Copy, PartialEq)]
enum Callers {
    Inside,
    Outside,
}

#[derive(Default)]
struct State {
    /// Whether it is called, then its arguments.
    entry: Vec<Fact>,
    evaluation: Option<Arc<Remembered>>,
    /// Some caller passes something else than when the arguments were last gathered.
    calls_changed: bool,
    /// Some callee returns something else than the evaluation assumes.
    results_changed: bool,
    /// By pass: its inputs have changed in the other pass since this one last ran.
    is_unsettled: [bool; 2],
    group: usize,
}

struct Schedule<'a> {
    program: &'a Program,
    memories: &'a mut [Memory],
    states: Vec<State>,
    addresses: Vec<Fact>,
    callees: Lists<u32>,
    /// Each caller, with its calls.
    callers: Lists<(u32, &'a Callee)>,
    /// The type and the fact of each function's result, side by side because every call reads them.
    results: Vec<(Type, Fact)>,
    scratch: Inputs,
}

impl<'a> Schedule<'a> {
    fn new(program: &'a Program, is_unique: &[bool], memories: &'a mut [Memory]) -> Self {
        let (mut states, mut addresses, mut callees, mut calls) = (Vec::new(), Vec::new(), Lists::new(), Vec::new());
        let mut results = vec![(Type::Void, Fact::Any); program.symbols.len()];
        for (index, symbol) in program.symbols.iter().enumerate() {
            let is_propagated = symbol.propagate_address && is_unique[index];
            addresses.push(if is_propagated { memories[index].address(symbol) } else { Fact::Any });
            let first_call = calls.len();
            let mut state = State::default();
            if let Definition::Function(function) = &symbol.definition {
                state.entry = vec![Fact::Any; 1 + function.record.signature.parameters.len()];
                state.calls_changed = true;
                state.is_unsettled = [true; 2];
                results[index].0 = function.record.signature.result;
                for made in &function.record.outline.callees {
                    let callee = function.bindings.get(made.slot.index()).filter(|&&it| program.function(it).is_some());
                    calls.extend(callee.map(|callee| (callee.index(), (index as u32, made))));
                }
            }
            states.push(state);
            callees.push(calls[first_call..].iter().map(|call| call.0 as u32));
        }
        let callers = Lists::grouped(states.len(), calls);
        Self { program, memories, states, addresses, callees, callers, results, scratch: Inputs(Vec::new()) }
    }

    fn function(&self, index: usize) -> &'a FunctionSymbol {
        self.program.function(SymbolId::new(index)).expect("only functions are scheduled")
    }

    /// What `pass` finds out about a function.
    fn facts(&mut self, function: usize, pass: Pass) -> &mut [Fact] {
        match pass {
            Pass::Arguments => &mut self.states[function].entry,
            Pass::Results => std::slice::from_mut(&mut self.results[function].1),
        }
    }

    /// Computes the facts of `pass` afresh for one function or call cycle, unless they would come out the same.
    fn update(&mut self, group: &[u32], pass: Pass) {
        match *group {
            [only] if !self.callees.get(only as usize).contains(&only) => self.update_alone(only as usize, pass),
            _ => self.update_cycle(group, pass),
        }
    }

    fn update_alone(&mut self, function: usize, pass: Pass) {
        let state = &mut self.states[function];
        let mut must_evaluate = state.evaluation.is_none() || std::mem::take(&mut state.results_changed);
        if pass == Pass::Arguments && std::mem::take(&mut state.calls_changed) {
            let arguments = self.observe(function, pass, Callers::Outside);
            must_evaluate |= arguments != self.facts(function, pass);
            self.facts(function, pass).clone_from_slice(&arguments);
        }
        if must_evaluate {
            let before = self.states[function].evaluation.take();
            self.evaluate(function);
            self.notify_callees(function, before.as_deref());
            self.states[function].is_unsettled[Pass::Results as usize] = true;
        }
        if pass == Pass::Results && std::mem::take(&mut self.states[function].is_unsettled[pass as usize]) {
            let result = self.observe(function, pass, Callers::Outside);
            if result != self.facts(function, pass) {
                self.facts(function, pass).clone_from_slice(&result);
                self.notify_callers(function);
            }
        }
    }

    fn update_cycle(&mut self, group: &[u32], pass: Pass) {
        let members: Vec<usize> = group.iter().map(|&member| member as usize).collect();
        let is_due = |state: &State| {
            state.is_unsettled[pass as usize]
                || state.results_changed
                || (pass == Pass::Arguments && state.calls_changed)
        };
        if !members.iter().any(|&member| is_due(&self.states[member])) {
            return;
        }
        let remember = |&member: &usize| (self.facts(member, pass).to_vec(), self.states[member].evaluation.clone());
        let before: Vec<_> = members.iter().map(remember).collect();
        self.settle(&members, pass);
        let mut has_changed = false;
        for (&member, (facts, evaluation)) in members.iter().zip(before) {
            self.notify_callees(member, evaluation.as_deref());
            if facts != self.facts(member, pass) {
                has_changed = true;
                if pass == Pass::Results {
                    self.notify_callers(member);
                }
            }
        }
        for member in members {
            let state = &mut self.states[member];
            let has_changed = has_changed | std::mem::take(&mut state.results_changed);
            state.is_unsettled.iter_mut().for_each(|is_unsettled| *is_unsettled |= has_changed);
            state.is_unsettled[pass as usize] = false;
            state.calls_changed &= pass == Pass::Results;
        }
    }

    fn notify_callers(&mut self, function: usize) {
        self.callers.get(function).iter().for_each(|call| self.states[call.0 as usize].results_changed = true);
    }

    /// Tells each callee whose calls are not as they were under the evaluation `before`.
    fn notify_callees(&mut self, index: usize, before: Option<&Remembered>) {
        let (Some(before), Some(after)) = (before, self.states[index].evaluation.clone()) else { return };
        if std::ptr::eq(before, &*after) {
            return;
        }
        let function = self.function(index);
        for calls in &function.record.outline.callees {
            let mut nodes = calls.arguments.iter().filter_map(|argument| argument.1).chain([calls.reached]);
            if nodes.any(|node| before.facts.fact(node) != after.facts.fact(node))
                && let Some(callee) =
                    function.bindings.get(calls.slot.index()).and_then(|it| self.states.get_mut(it.index()))
            {
                callee.calls_changed = true;
            }
        }
    }

    /// Iterates a call cycle to a fixed point of `pass`.
    fn settle(&mut self, members: &[usize], pass: Pass) {
        let position = |member: usize| members.binary_search(&member).ok();
        let mut changes = Vec::new();
        for &member in members {
            let start = match pass {
                Pass::Arguments => self.observe(member, pass, Callers::Outside),
                Pass::Results if self.function(member).exact_definition => vec![Fact::Never],
                Pass::Results => vec![Fact::Any],
            };
            changes.push(start.iter().map(|fact| u8::from(fact.is_possible())).collect::<Vec<_>>());
            self.facts(member, pass).clone_from_slice(&start);
        }
        let mut to_evaluate = members.to_vec();
        for _ in 0..MAX_ROUNDS {
            to_evaluate.iter().for_each(|&member| self.evaluate(member));
            let to_observe = match pass {
                Pass::Arguments => self.within_group(&to_evaluate, |it| self.callees.get(it).iter().copied()),
                Pass::Results => to_evaluate,
            };
            let mut changed = Vec::new();
            for (member, at) in to_observe.into_iter().filter_map(|member| Some((member, position(member)?))) {
                if self.grow(member, pass, &mut changes[at]) {
                    changed.push(member);
                }
            }
            to_evaluate = match pass {
                Pass::Arguments => changed,
                Pass::Results => self.within_group(&changed, |it| self.callers.get(it).iter().map(|call| call.0)),
            };
            if to_evaluate.is_empty() {
                return;
            }
        }
        members.iter().for_each(|&member| self.facts(member, pass).fill(Fact::Any));
        members.iter().for_each(|&member| self.evaluate(member));
    }

    /// The neighbours of `members` that lie in the same call cycle, each once.
    fn within_group<I: Iterator<Item = u32>>(&self, members: &[usize], neighbours: impl Fn(usize) -> I) -> Vec<usize> {
        let mut found = Vec::new();
        for &member in members {
            let neighbours = neighbours(member).map(|neighbour| neighbour as usize);
            found.extend(neighbours.filter(|&neighbour| self.states[neighbour].group == self.states[member].group));
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    /// Extends a function's facts to cover what the evaluations now show. Returns whether they changed.
    fn grow(&mut self, function: usize, pass: Pass, changes: &mut [u8]) -> bool {
        let signature = &self.function(function).record.signature;
        let observed = self.observe(function, pass, Callers::Inside);
        let mut has_changed = false;
        for (index, fact) in self.facts(function, pass).iter_mut().enumerate() {
            let ty = match pass {
                Pass::Arguments => index.checked_sub(1).map_or(Type::Void, |index| signature.parameters[index]),
                Pass::Results => signature.result,
            };
            let grown = fact.grow(&observed[index], ty.width().unwrap_or(1), changes[index]);
            if grown != *fact {
                (*fact, has_changed) = (grown, true);
                changes[index] += 1;
            }
        }
        has_changed
    }

    /// The facts of `pass` for one function, as the current evaluations show them.
    fn observe(&self, index: usize, pass: Pass, callers: Callers) -> Vec<Fact> {
        let (function, state) = (self.function(index), &self.states[index]);
        if pass == Pass::Results {
            let evaluation = state.evaluation.as_ref().filter(|_| function.exact_definition);
            return vec![evaluation.map_or(Fact::Any, |evaluation| result_of(&function.record, &evaluation.facts))];
        }
        let parameters = &function.record.signature.parameters;
        if !function.all_callers_known {
            return vec![Fact::Any; 1 + parameters.len()];
        }
        let mut facts = vec![Fact::Never; 1 + parameters.len()];
        for &(caller, calls) in self.callers.get(index) {
            let from = &self.states[caller as usize];
            if (from.group == state.group) != (callers == Callers::Inside) {
                continue;
            }
            let Some(evaluation) = from.evaluation.as_ref().map(|evaluation| &evaluation.facts) else { continue };
            if !evaluation.is_reached(calls.reached) {
                continue;
            }
            facts[0] = Fact::Any;
            for (index, (fact, parameter)) in facts[1..].iter_mut().zip(parameters).enumerate() {
                *fact = match (calls.arguments.get(index), parameter.width()) {
                    _ if matches!(fact, Fact::Any) => continue,
                    (Some((ty, Some(node))), Some(width)) if ty == parameter => {
                        fact.join(evaluation.fact(*node), width)
                    }
                    _ => Fact::Any,
                };
            }
            if facts.iter().all(|fact| matches!(fact, Fact::Any)) {
                break;
            }
        }
        facts
    }

    fn evaluate(&mut self, index: usize) {
        let function = self.function(index);
        let mut inputs = std::mem::take(&mut self.scratch.0);
        inputs.clear();
        inputs
            .extend(function.record.inputs.iter().map(|it| self.input(index, it.kind, it.width).unwrap_or(Fact::Any)));
        self.scratch.0 = inputs;
        self.states[index].evaluation = Some(self.memories[index].evaluate(&function.record, &self.scratch));
    }

    /// `None` if nothing is known, as when the types on the two sides differ.
    fn input(&self, index: usize, kind: InputKind, width: u32) -> Option<Fact> {
        let bound = |slot: Slot| self.function(index).bindings.get(slot.index()).copied();
        let arguments = &self.states[index].entry;
        match kind {
            InputKind::Called => arguments.first().cloned(),
            InputKind::Argument(position) => arguments.get(1 + position as usize).cloned(),
            InputKind::Result(slot, ty) => {
                let (returned, fact) = self.results.get(bound(slot)?.index())?;
                (*returned == ty).then(|| fact.clone())
            }
            InputKind::Global(slot, ty) => match (&self.program.symbols.get(bound(slot)?.index())?.definition, ty) {
                (Definition::Global(Constant::Int(value)), Type::Int(_)) if value.width() == width => {
                    Some(Fact::int(value))
                }
                (Definition::Global(Constant::Null), Type::Pointer(_)) => Some(Fact::int(&Int::new(width, 0))),
                (Definition::Global(Constant::Address(symbol)), Type::Pointer(_)) => self.address(*symbol, width),
                _ => None,
            },
            InputKind::Address(slot) => self.address(bound(slot)?, width),
        }
    }

    fn address(&self, symbol: SymbolId, width: u32) -> Option<Fact> {
        match self.addresses.get(symbol.index())? {
            Fact::Any if self.program.symbols[symbol.index()].non_null => Some(Range::non_zero(width).into()),
            fact => Some(fact.clone()),
        }
    }
}
