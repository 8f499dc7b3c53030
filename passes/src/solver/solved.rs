//! What a solve has found for one function.

use std::sync::Arc;

use super::program::Program;
use crate::evaluation::Evaluation;
use crate::{Claims, Conclusions, Fact, Inputs, Record, Slot, SmallArgument, ValueId};

/// Its conclusions and claims are drawn anew at each call, and mention symbols by the solver's ids.
#[derive(Clone, Copy)]
pub struct SolvedFunction<'a> {
    pub(super) program: &'a Program,
    pub(super) record: &'a Arc<Record>,
    pub(super) evaluation: &'a Evaluation,
}

impl<'a> SolvedFunction<'a> {
    pub fn record(&self) -> &'a Arc<Record> {
        self.record
    }

    pub fn inputs(&self) -> &'a Inputs {
        &self.evaluation.inputs
    }

    pub fn conclusions(&self) -> Conclusions {
        Conclusions::draw(self.record, self.evaluation, &mut |address| self.program.find(address))
    }

    pub fn claims(&self) -> Claims {
        Claims::draw(self.record, self.evaluation, &mut |address| self.program.find(address))
    }

    /// The arguments whose range is worth telling LLVM, given which callees it could inline.
    pub fn small_arguments(&self, may_be_inlined: impl Fn(Slot) -> bool) -> Vec<SmallArgument> {
        crate::small::find(self.record, self.evaluation, may_be_inlined)
    }

    /// What is known of an argument or an instruction's result, before any pruning.
    pub fn fact(&self, value: ValueId) -> Fact {
        let values = &self.record.outline.values;
        match values.binary_search_by_key(&value, |tracked| tracked.value).map(|at| &values[at]) {
            Ok(tracked) if self.evaluation.is_reached(tracked.reached) => self.evaluation.fact(tracked.node).clone(),
            Ok(_) => Fact::Never,
            Err(_) => Fact::Any,
        }
    }

    /// What this body returns.
    pub fn result(&self) -> Fact {
        self.evaluation.result(self.record)
    }
}
