//! What one build did: for each function, the keys of its jobs and what those jobs were shown.

use std::sync::Arc;

use bincode::{Decode, Encode};
use optd_jobs::{Digest, Kind, Name, Optimized, wire};
use optd_passes::{Inputs, Record, Slot};
use optd_store::Store;
use rustc_hash::FxHashSet;

use super::rebuild::Occasion;
use crate::graph::{SymbolId, Table};
use crate::names::demangle;
use crate::plan::manifest::{Omitted, Shown};
use crate::run::outcome::Outcome;
use crate::statistics::Stage;

#[derive(Debug, Default, Encode, Decode)]
pub struct Trace {
    /// That of the graph whose ids these are.
    pub serial: u128,
    /// A fingerprint of the target and the module flags.
    pub settings: u32,
    pub gpu: bool,
    pub symbols: Table<Option<Box<Traced>>>,
    /// The symbols of each input, in their order.
    pub inputs: Vec<Arc<[SymbolId]>>,
    /// The keys of jobs that belong to no one function, and those of the inputs' summaries.
    pub module_keys: Vec<Digest>,
    pub summary_keys: Vec<Digest>,
}

#[derive(Debug, Encode, Decode)]
pub struct Traced {
    pub name: Name,
    /// See [`crate::graph::Graph::identity`].
    pub identity: u32,
    pub kind: Kind,
    /// Whether an input defines it.
    pub defined: bool,
    pub is_literal: bool,
    /// In the order of the phases.
    pub jobs: Box<[TracedJob]>,
    pub solved: Option<Box<Solved>>,
    /// The last time that LLVM ran for it. Functions that have one cause in common share this.
    pub rebuild: Option<Arc<Occasion>>,
}

#[derive(Debug, Encode, Decode)]
pub struct TracedJob {
    pub stage: Stage,
    pub key: Digest,
    /// Taken from the very unit that was keyed.
    pub members: Arc<[Shown]>,
    pub omitted: Option<Arc<Omitted>>,
}

/// What the solver knew of a function.
#[derive(Debug, Encode, Decode)]
pub struct Solved {
    pub record: Digest,
    /// The symbol in each of the record's slots.
    pub bindings: Box<[SymbolId]>,
    pub inputs: Inputs,
    /// A fingerprint of the body with the conclusions applied. `None` if there are none.
    pub concluded: Option<u32>,
}

impl Traced {
    pub fn is_function(&self) -> bool {
        self.defined && self.kind == Kind::Function
    }

    pub fn key(&self, stage: Stage) -> Option<Digest> {
        self.jobs.iter().find(|job| job.stage == stage).map(|job| job.key)
    }

    /// A fingerprint of what the input says about a function.
    pub fn source(&self) -> Option<u32> {
        Some(self.jobs.first().filter(|job| job.stage == Stage::Analyze)?.members.first()?.print)
    }

    /// Its analysis record, if the store still has it.
    pub fn record(&self, store: &Store) -> Option<Record> {
        let analyzed: Optimized = Outcome::reply(store, self.key(Stage::Analyze)?)?;
        wire::decode(&analyzed.analysis?.record.bytes().ok()?).ok()
    }

    /// The members of its jobs are counted with the graph.
    pub fn footprint(&self) -> usize {
        let solved = self.solved.as_ref().map_or(0, |solved| size_of::<Solved>() + 16 * solved.bindings.len());
        size_of::<Self>() + size_of_val(&*self.jobs) + solved
    }
}

impl Trace {
    pub fn get(&self, id: SymbolId) -> Option<&Traced> {
        self.symbols[id].as_deref()
    }

    pub fn name(&self, id: SymbolId) -> Name {
        self.get(id).map(|symbol| symbol.name.clone()).unwrap_or_default()
    }

    /// Also those that passes created, in no meaningful order.
    pub fn all(&self) -> impl Iterator<Item = (SymbolId, &Traced)> {
        self.symbols.iter().filter_map(|(id, symbol)| Some((id, symbol.as_deref()?)))
    }

    /// The inputs' symbols, in their order.
    pub fn listed(&self) -> impl Iterator<Item = (SymbolId, &Traced)> {
        let mut seen = FxHashSet::default();
        let ids = self.inputs.iter().flat_map(|ids| ids.iter().copied()).filter(move |&id| seen.insert(id));
        ids.filter_map(|id| Some((id, self.get(id)?)))
    }

    pub fn functions(&self) -> impl Iterator<Item = &Traced> {
        self.listed().map(|(_, symbol)| symbol).filter(|symbol| symbol.is_function())
    }

    /// The keys of all jobs, sorted.
    pub fn keys(&self) -> Vec<Digest> {
        let of_functions = self.all().flat_map(|(_, symbol)| &symbol.jobs).map(|job| job.key);
        let mut keys: Vec<Digest> = of_functions.chain(self.module_keys.iter().copied()).collect();
        keys.sort_unstable();
        keys
    }

    /// Names the slots of a function's record.
    pub fn slot_names<'t>(&'t self, solved: &'t Solved) -> impl Fn(Slot) -> String + 't {
        |slot| solved.bindings.get(slot.index()).map_or_else(String::new, |&id| self.name(id).to_string())
    }

    /// The symbols that go by `name` in the IR or, failing that, in the source. Overloads share the latter.
    pub fn find(&self, name: &str, wanted: impl Fn(&Traced) -> bool) -> Vec<(SymbolId, &Traced)> {
        let name = name.strip_prefix('@').unwrap_or(name);
        let matching = |matches: &dyn Fn(&str) -> bool| -> Vec<_> {
            self.listed().filter(|(_, symbol)| wanted(symbol) && matches(&symbol.name)).collect()
        };
        let exact = matching(&|candidate| candidate == name);
        if !exact.is_empty() {
            return exact;
        }
        matching(&|candidate| {
            demangle(candidate).strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('('))
        })
    }
}
