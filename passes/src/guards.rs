//! What a function's calls pass whoever calls it, and which parts of a callee such arguments can reach.

use bincode::{Decode, Encode};

use crate::evaluation::Evaluation;
use crate::ir::Type;
use crate::record::{Input, InputKind};
use crate::{Conclusions, Fact, Inputs, Int, Range, Record, Slot, SymbolId};

/// Says that an argument lies between two signed numbers, both included. For a pointer both are zero.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Guard {
    pub parameter: u32,
    pub low: i64,
    pub high: i64,
}

/// The calls of one function, by what its own body shows. LLVM can mostly prove the same, unlike the solver's facts.
pub struct Calls<'r> {
    record: &'r Record,
    facts: Evaluation,
}

impl<'r> Calls<'r> {
    pub fn new(record: &'r Record, immediates: &[u32]) -> Self {
        let inputs = record.inputs.iter().map(|input| input.immediate(immediates).unwrap_or(Fact::Any));
        Self { record, facts: Evaluation::new(record, Inputs(inputs.collect())) }
    }

    /// What holds at every call of a callee.
    pub fn guards(&self, callee: Slot) -> Vec<Guard> {
        let mut calls = self.record.outline.callees.iter().filter(|calls| calls.slot == callee);
        let (Some(calls), None) = (calls.next(), calls.next()) else { return Vec::new() };
        let guard = |(&(ty, node), parameter): (&(Type, Option<_>), u32)| {
            let Fact::Range(range) = self.facts.fact(node?) else { return None };
            let [low, high] = range.ends()?;
            // Half of all values, as after a `zext`, decide next to nothing.
            let is_narrow = low == high || high.abs_diff(low) < (1 << (range.width().min(17) - 1)) - 1;
            (is_narrow && (matches!(ty, Type::Int(..=64)) || [low, high] == [0, 0])).then_some(Guard {
                parameter,
                low,
                high,
            })
        };
        calls.arguments.iter().zip(0..).filter_map(guard).collect()
    }
}

impl Record {
    /// What follows if the guards hold.
    pub fn under(&self, guards: &[Guard]) -> Conclusions {
        let fact = |input: &Input| match guards.iter().find(|it| input.kind == InputKind::Argument(it.parameter)) {
            Some(guard) => Range::between(input.width, guard.low.into(), guard.high.into()).into(),
            None => Fact::Any,
        };
        let facts = Evaluation::new(self, Inputs(self.inputs.iter().map(fact).collect()));
        // No input is an address, so no conclusion is.
        Conclusions::draw(self, &facts, &mut |_| SymbolId(0))
    }
}

impl Input {
    /// Its fact, if it is one of the function's immediates.
    pub(crate) fn immediate(&self, values: &[u32]) -> Option<Fact> {
        let InputKind::Immediate(index, _) = self.kind else { return None };
        Some(Fact::int(&Int::new(self.width, (*values.get(index as usize)?).into())))
    }
}
