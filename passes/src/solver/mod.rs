//! Carries constants and ranges across calls, returns and globals, from records alone.
//!
//! Every solve runs the same schedule from nothing (see [`schedule`]), so neither history nor the order of the
//! symbols can show in its result. What is kept between solves is a memo of evaluations (see [`memory`]): a function
//! whose inputs are as before costs a comparison, and any other only what the users index reaches.

mod memory;
mod program;
mod schedule;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use rustc_hash::FxHashMap;

use self::memory::{Memory, Remembered};
pub use self::program::{Definition, FunctionSymbol, Program, Symbol};
use crate::{Claims, Conclusions, Fact, Inputs, Record, SymbolId};

/// Keep one for each module, and hand it every version of that module.
#[derive(Debug, Default)]
pub struct Solver {
    /// The symbols of the last solve, and what is remembered of each.
    symbols: Arc<Directory>,
    memories: Vec<Memory>,
}

/// The work of one solve. Unlike the rest of a solution, it depends on the solves before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Functions whose name or record the last solve did not have. The other counters leave them out.
    pub functions_new: u64,
    pub functions_evaluated_again: u64,
    pub expressions_forgotten: u64,
    pub expressions_kept: u64,
}

#[derive(Debug)]
pub struct Solution {
    functions: Vec<Option<SolvedFunction>>,
    pub counters: Counters,
}

#[derive(Debug)]
pub struct SolvedFunction {
    /// Its symbols are those of the program.
    pub conclusions: Conclusions,
    record: Arc<Record>,
    evaluation: Arc<Remembered>,
    symbols: Arc<Directory>,
}

/// The symbol of each name, or `None` if several have it.
type Directory = FxHashMap<Arc<str>, Option<SymbolId>>;

fn find(symbols: &Directory, name: &str) -> SymbolId {
    symbols.get(name).copied().flatten().expect("only the addresses of uniquely named symbols enter a solve")
}

impl Solver {
    pub fn new() -> Self {
        Self::default()
    }

    pub fn solve(&mut self, program: &Program) -> Solution {
        let mut symbols = Directory::with_capacity_and_hasher(program.symbols.len(), Default::default());
        let mut is_unique = vec![true; program.symbols.len()];
        for (index, symbol) in program.symbols.iter().enumerate() {
            let entry = symbols.entry(symbol.name.clone()).and_modify(|first| {
                is_unique[index] = false;
                first.take().into_iter().for_each(|first| is_unique[first.index()] = false);
            });
            entry.or_insert(Some(SymbolId::new(index)));
        }
        let symbols = Arc::new(symbols);

        let recall = |(index, symbol): (usize, &Symbol)| {
            let memory = if is_unique[index] { self.take_memory(&symbol.name) } else { Memory::default() };
            memory.for_record(program.function(SymbolId::new(index)).map(|function| function.digest))
        };
        let mut memories: Vec<Memory> = program.symbols.iter().enumerate().map(recall).collect();
        let evaluations = schedule::run(program, &is_unique, &mut memories);

        let mut counters = Counters::default();
        let finish = |(index, (evaluation, memory)): (usize, (Option<Arc<Remembered>>, &mut Memory))| {
            let (record, evaluation) = (program.function(SymbolId::new(index))?.record.clone(), evaluation?);
            memory.finish(&record, &mut counters);
            let conclusions = evaluation.conclusions(&record, |name| find(&symbols, name));
            Some(SolvedFunction { conclusions, record, evaluation, symbols: symbols.clone() })
        };
        let functions = evaluations.into_iter().zip(&mut memories).enumerate().map(finish).collect();
        *self = Self { symbols, memories };
        Solution { functions, counters }
    }

    /// Drops what is remembered of a function, so that the next solve evaluates it from nothing.
    pub fn forget(&mut self, name: &str) {
        self.take_memory(name);
    }

    fn take_memory(&mut self, name: &str) -> Memory {
        let symbol = self.symbols.get(name).copied().flatten();
        symbol.and_then(|symbol| self.memories.get_mut(symbol.index())).map(std::mem::take).unwrap_or_default()
    }
}

impl Solution {
    /// `None` if the symbol is not a function.
    pub fn function(&self, symbol: SymbolId) -> Option<&SolvedFunction> {
        self.functions.get(symbol.index())?.as_ref()
    }
}

impl SolvedFunction {
    pub fn inputs(&self) -> &Inputs {
        &self.evaluation.facts.inputs
    }

    /// Its symbols are those of the program.
    pub fn claims(&self) -> Claims {
        Claims::draw(&self.record, &self.evaluation.facts, &mut |address| find(&self.symbols, &address.name))
    }

    /// The arguments whose range is worth telling LLVM, given which callees it could inline.
    pub fn small_arguments(&self, may_be_inlined: impl Fn(crate::Slot) -> bool) -> Vec<crate::SmallArgument> {
        crate::small::find(&self.record, &self.evaluation.facts, may_be_inlined)
    }

    /// What is known of an argument or an instruction's result, before any pruning.
    pub fn fact(&self, value: crate::ValueId) -> Fact {
        let (values, facts) = (&self.record.outline.values, &self.evaluation.facts);
        match values.binary_search_by_key(&value, |tracked| tracked.value).map(|at| &values[at]) {
            Ok(tracked) if facts.is_reached(tracked.reached) => facts.fact(tracked.node).clone(),
            Ok(_) => Fact::Never,
            Err(_) => Fact::Any,
        }
    }

    /// What this body returns.
    pub fn result(&self) -> Fact {
        schedule::result_of(&self.record, &self.evaluation.facts)
    }
}
