//! What each pass has found for each function, and how a function's inputs follow from that.

use std::borrow::Cow;
use std::sync::Arc;

use super::memory::Memory;
use super::pass::{Pass, ROUND_TRIPS};
use super::program::Program;
use super::symbol::FunctionSymbol;
use crate::evaluation::Evaluation;
use crate::ir::Type;
use crate::record::{Callee, Input, InputKind};
use crate::{Fact, Slot};

/// Whether a function is called, then its arguments.
pub(super) type Arguments = Arc<[Fact]>;

/// The facts of one function, by round trip.
#[derive(Clone, Debug)]
pub(super) struct Summary {
    /// Beside the results, because every call reads both.
    pub result_type: Type,
    pub results: [Fact; ROUND_TRIPS],
    pub arguments: [Arguments; ROUND_TRIPS],
    /// What the callers outside its call cycle pass. During a solve, at least what those pass that have not changed.
    pub from_outside: [Arguments; ROUND_TRIPS],
}

impl Default for Summary {
    fn default() -> Self {
        let results = [const { Fact::Any }; ROUND_TRIPS];
        Self { result_type: Type::Void, results, arguments: Default::default(), from_outside: Default::default() }
    }
}

impl Summary {
    /// The lists of one function are mostly equal, and then they are one allocation.
    pub fn share(&self, facts: &[Fact]) -> Arguments {
        let known = self.from_outside.iter().chain(&self.arguments).find(|known| ***known == *facts);
        known.cloned().unwrap_or_else(|| facts.into())
    }
}

/// The same fact for all of a function's [`Arguments`].
pub(super) fn uniform(function: &FunctionSymbol, fact: Fact) -> Vec<Fact> {
    vec![fact; 1 + function.record.signature.parameters.len()]
}

/// Extends the arguments of `callee` to cover what `calls` pass under the caller's evaluation.
pub(super) fn pass_arguments(arguments: &mut [Fact], callee: &FunctionSymbol, calls: &Callee, caller: &Evaluation) {
    if !caller.is_reached(calls.reached) {
        return;
    }
    arguments[0] = Fact::Any;
    for (index, (fact, parameter)) in arguments[1..].iter_mut().zip(&callee.record.signature.parameters).enumerate() {
        *fact = match (calls.arguments.get(index), parameter.width()) {
            _ if matches!(fact, Fact::Any) => continue,
            (Some((ty, Some(node))), Some(width)) if ty == parameter => fact.join(caller.fact(*node), width),
            _ => Fact::Any,
        };
    }
}

/// A program's facts while a solve changes them. Both lists are by symbol.
pub(super) struct Facts<'a> {
    pub program: &'a Program,
    pub summaries: &'a mut [Summary],
    pub memories: &'a mut [Memory],
    /// See [`Counters::steps`](crate::Counters::steps).
    pub steps: u64,
}

impl<'a> Facts<'a> {
    pub fn function(&self, id: u32) -> &'a FunctionSymbol {
        self.program.function(id).expect("only functions are scheduled")
    }

    pub fn evaluation(&self, id: u32, pass: Pass) -> &Evaluation {
        self.memories[id as usize].last(pass).expect("a pass evaluates a function before it reads its facts")
    }

    /// Evaluates a function under the facts as they stand.
    pub fn evaluate(&mut self, id: u32, pass: Pass) {
        self.steps += 1;
        let (record, inputs) = (&self.function(id).record, inputs(self.program, self.summaries, id, pass));
        self.memories[id as usize].evaluate(record, pass, inputs);
    }

    /// Whether the pass's last evaluation had the inputs that it would get now.
    pub fn is_current(&mut self, id: u32, pass: Pass) -> bool {
        self.steps += 1;
        self.evaluation(id, pass).inputs.are(&inputs(self.program, self.summaries, id, pass))
    }

    /// What callers may take a function to return, by the pass's last evaluation.
    pub fn returned(&self, id: u32, pass: Pass) -> Fact {
        let function = self.function(id);
        if function.exact_definition { self.evaluation(id, pass).result(&function.record) } else { Fact::Any }
    }
}

fn inputs<'a>(program: &'a Program, summaries: &'a [Summary], id: u32, pass: Pass) -> Vec<Cow<'a, Fact>> {
    let Some(function) = program.function(id) else { return Vec::new() };
    let arguments = &summaries[id as usize].arguments[pass.trip()];
    let bound = |slot: Slot| function.bindings.get(slot.index()).map(|symbol| symbol.0);
    let known = |input: &Input| match input.kind {
        InputKind::Called => arguments.first().map(Cow::Borrowed),
        InputKind::Argument(position) => arguments.get(1 + position as usize).map(Cow::Borrowed),
        InputKind::Result(slot, ty) => {
            let (trip, callee) = (pass.results_read()?, summaries.get(bound(slot)? as usize)?);
            (callee.result_type == ty).then_some(Cow::Borrowed(&callee.results[trip]))
        }
        InputKind::Global(slot, ty) => program.value(bound(slot)?, ty),
        InputKind::Address(slot) => program.address(bound(slot)?, input.width),
        InputKind::Immediate(..) => input.immediate(&function.immediates).map(Cow::Owned),
    };
    function.record.inputs.iter().map(|input| known(input).unwrap_or(Cow::Owned(Fact::Any))).collect()
}
