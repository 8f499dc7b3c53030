//! Carries constants and ranges across calls, returns and globals, from records alone.
//!
//! A solver holds one program and the facts that each [`pass`] found for it. A solve takes the edits since the last
//! into the [`program`], and the [`schedule`] finds afresh the facts that they reach. Neither ids, nor the order of
//! the edits, nor earlier solves can show in the result.

mod callers;
mod cycle;
mod facts;
mod memory;
mod pass;
mod program;
mod schedule;
mod solved;
mod symbol;
#[cfg(test)]
mod tests;
mod worklist;

use rustc_hash::{FxHashMap, FxHashSet};

use self::callers::Witnesses;
use self::facts::{Facts, Summary};
pub use self::memory::Counters;
use self::memory::{Memory, Size};
use self::pass::Pass;
use self::program::{Changes, Program, name_key};
pub use self::solved::SolvedFunction;
pub use self::symbol::{Definition, FunctionSymbol, Symbol};
use crate::evaluation::Evaluation;
use crate::relation::Relation;
use crate::{Fact, SymbolId};

/// Keep one for each program, and tell it of every edit.
#[derive(Debug, Default)]
pub struct Solver {
    /// The symbols that differ from those of `program`.
    edits: FxHashMap<u32, Option<Symbol>>,
    /// The functions to evaluate from nothing.
    forgotten: FxHashSet<u32>,
    program: Program,
    summaries: Vec<Summary>,
    memories: Vec<Memory>,
    witnesses: Witnesses,
    /// For the key of each name, the functions whose inputs hold that address. Their conclusions need its id.
    address_holders: Relation,
    /// The sum of the memories' sizes.
    total: Size,
}

#[derive(Debug)]
pub struct Update {
    /// Each function that came or went, or whose [`SolvedFunction`] may differ. In ascending order.
    pub changed: Vec<SymbolId>,
    pub counters: Counters,
}

impl Solver {
    pub fn new() -> Self {
        Self::default()
    }

    /// Takes effect in the next solve. Ids should be dense, and may be used again.
    pub fn set(&mut self, id: SymbolId, symbol: Option<Symbol>) {
        if symbol.as_ref() == self.program.symbol(id.0) {
            self.edits.remove(&id.0);
        } else {
            self.edits.insert(id.0, symbol);
        }
    }

    /// Makes the next solve evaluate a function from nothing, as if its record were new.
    pub fn forget(&mut self, id: SymbolId) {
        self.forgotten.insert(id.0);
    }

    /// Nothing is known of a symbol that is mentioned but not set.
    pub fn solve(&mut self) -> Update {
        let mut edits = Vec::from_iter(std::mem::take(&mut self.edits));
        edits.sort_unstable_by_key(|edit| edit.0);
        let mut changes = self.program.edit(edits);
        self.summaries.resize_with(self.program.len(), Summary::default);
        self.memories.resize_with(self.program.len(), Memory::default);
        self.drop_evaluations(&mut changes);

        let facts =
            Facts { program: &self.program, summaries: &mut self.summaries, memories: &mut self.memories, steps: 0 };
        let visits = schedule::run(facts, &mut self.witnesses, &changes);

        let mut changed = Vec::from_iter(changes.functions.iter().map(|function| function.0));
        for (id, before) in visits.replaced {
            let memory = &self.memories[id as usize];
            index_addresses(&mut self.address_holders, id, before.map(|place| memory.at(place)), Relation::remove);
            index_addresses(&mut self.address_holders, id, memory.last(Pass::LAST), Relation::insert);
            changed.push(id);
        }
        changed.extend(changes.names.iter().flat_map(|&key| self.address_holders.get(key)));
        changed.sort_unstable();
        changed.dedup();
        let counters = Counters { steps: visits.steps, ..self.finish(visits.evaluated) };
        Update { changed: changed.into_iter().map(SymbolId).collect(), counters }
    }

    /// As of the last solve. `None` if the symbol was not a function then.
    pub fn function(&self, id: SymbolId) -> Option<SolvedFunction<'_>> {
        let record = &self.program.function(id.0)?.record;
        Some(SolvedFunction { program: &self.program, record, evaluation: self.memories[id.index()].last(Pass::LAST)? })
    }

    /// About how many bytes it held after the last solve, with the records. One that is shared counts each time.
    pub fn footprint(&self) -> usize {
        /// What the arguments in a summary typically take.
        const ARGUMENTS: usize = 96;
        let tables = self.program.len() * (size_of::<Summary>() + ARGUMENTS + size_of::<Memory>());
        self.program.footprint() + tables + self.address_holders.footprint() + self.total.bytes
    }

    /// Of the functions that have another record or are to be forgotten. The latter then count as changed.
    fn drop_evaluations(&mut self, changes: &mut Changes) {
        let forgotten = std::mem::take(&mut self.forgotten);
        changes
            .functions
            .extend(forgotten.iter().filter_map(|&id| Some((id, Some(self.program.function(id)?.clone())))));
        for (id, before) in &changes.functions {
            let digests = [before.as_ref(), self.program.function(*id)].map(|function| Some(function?.digest));
            if digests[0] != digests[1] || forgotten.contains(id) {
                let memory = std::mem::take(&mut self.memories[*id as usize]);
                index_addresses(&mut self.address_holders, *id, memory.last(Pass::LAST), Relation::remove);
                self.total.replace(memory.size(), Size::default());
            }
        }
    }

    fn finish(&mut self, mut evaluated: Vec<u32>) -> Counters {
        evaluated.sort_unstable();
        evaluated.dedup();
        let (mut counters, mut derived) = (Counters::default(), 0);
        for (id, function) in evaluated.into_iter().filter_map(|id| Some((id, self.program.function(id)?))) {
            let memory = &mut self.memories[id as usize];
            let before = memory.size();
            derived += memory.finish(&function.record, &mut counters);
            self.total.replace(before, memory.size());
        }
        Counters { expressions_kept: (self.total.expressions - derived) as u64, ..counters }
    }
}

/// Sets the symbols with ids from zero. It has yet to solve them.
impl FromIterator<Symbol> for Solver {
    fn from_iter<I: IntoIterator<Item = Symbol>>(symbols: I) -> Self {
        Self { edits: (0..).zip(symbols.into_iter().map(Some)).collect(), ..Self::default() }
    }
}

/// Inserts or removes a function as a holder of the addresses among its inputs.
fn index_addresses(holders: &mut Relation, id: u32, of: Option<&Evaluation>, change: fn(&mut Relation, u32, u32)) {
    for fact in of.into_iter().flat_map(|evaluation| &evaluation.inputs.0) {
        if let Fact::Address(address) = fact {
            change(holders, name_key(&address.name), id);
        }
    }
}
