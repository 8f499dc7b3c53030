//! What the last solve used of one symbol. It makes the next solve fast and never changes its result.

use std::sync::{Arc, OnceLock};

use super::{Counters, Symbol};
use crate::evaluation::{Evaluation, Inputs};
use crate::record::Record;
use crate::{Address, Conclusions, Fact, SymbolId};

#[derive(Debug)]
pub(super) struct Remembered {
    pub facts: Evaluation,
    /// Its symbols are positions in the list of names.
    conclusions: OnceLock<(Conclusions, Vec<Arc<str>>)>,
}

impl Remembered {
    pub fn conclusions(&self, record: &Record, find: impl Fn(&str) -> SymbolId) -> Conclusions {
        let (conclusions, names) = self.conclusions.get_or_init(|| {
            let mut names = Vec::new();
            let conclusions = Conclusions::draw(record, &self.facts, &mut |address| {
                names.push(address.name.clone());
                SymbolId::new(names.len() - 1)
            });
            (conclusions, names)
        });
        let mut conclusions = conclusions.clone();
        conclusions.symbols_mut().for_each(|symbol| *symbol = find(&names[symbol.index()]));
        conclusions
    }
}

#[derive(Debug, Default)]
pub(super) struct Memory {
    /// Of the record that was evaluated.
    digest: Option<[u8; 20]>,
    address: Option<Arc<Address>>,
    /// Each with whether the solve in progress has used it.
    evaluations: Vec<(Arc<Remembered>, bool)>,
    /// The number of expressions, once a solve has finished.
    expressions: Option<usize>,
    /// The nodes that the solve in progress has derived again, if it has evaluated anything.
    forgotten: Option<Vec<bool>>,
}

impl Memory {
    /// Drops the evaluations unless they are those of the record with this digest.
    pub fn for_record(self, digest: Option<[u8; 20]>) -> Self {
        if digest == self.digest { self } else { Self { digest, address: self.address, ..Self::default() } }
    }

    /// The same allocation in every solve, so that comparing inputs rarely has to look at names.
    pub fn address(&mut self, symbol: &Symbol) -> Fact {
        self.address.take_if(|address| address.non_null != symbol.non_null);
        let create = || Arc::new(Address { name: symbol.name.clone(), non_null: symbol.non_null });
        Fact::Address(self.address.get_or_insert_with(create).clone())
    }

    /// Finds the evaluation for `inputs`, or makes it from the one whose inputs differ least.
    pub fn evaluate(&mut self, record: &Record, inputs: &Inputs) -> Arc<Remembered> {
        // A solve mostly asks in the same order as the last one did, so those not yet used are tried first.
        for was_used in [false, true] {
            let mut candidates = self.evaluations.iter_mut().filter(|(_, is_used)| *is_used == was_used);
            if let Some((known, is_used)) = candidates.find(|(known, _)| known.facts.inputs == *inputs) {
                *is_used = true;
                return known.clone();
            }
        }
        let known = self.evaluations.iter().rev().map(|(known, _)| &known.facts);
        let total = self.forgotten.get_or_insert_with(|| vec![false; record.nodes.len()]);
        let facts = match known.min_by_key(|known| known.inputs.changes(inputs, record).count()) {
            None => Evaluation::new(record, inputs.clone()),
            Some(nearest) => {
                let (facts, forgotten) = nearest.updated(record, inputs.clone());
                total.iter_mut().zip(forgotten).for_each(|(total, forgotten)| *total |= forgotten);
                facts
            }
        };
        let made = Arc::new(Remembered { facts, conclusions: OnceLock::new() });
        self.evaluations.push((made.clone(), true));
        made
    }

    /// Ends a solve: counts its work and drops what it did not use.
    pub fn finish(&mut self, record: &Record, counters: &mut Counters) {
        self.evaluations.retain_mut(|(_, is_used)| std::mem::take(is_used));
        let forgotten = self.forgotten.take();
        let Some(expressions) = self.expressions else {
            self.expressions = Some(record.expressions());
            counters.functions_new += 1;
            return;
        };
        counters.functions_evaluated_again += u64::from(forgotten.is_some());
        let forgotten = forgotten.into_iter().flatten().filter(|&forgotten| forgotten).count();
        counters.expressions_forgotten += forgotten as u64;
        counters.expressions_kept += (expressions - forgotten) as u64;
    }
}
