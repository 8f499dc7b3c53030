//! What one build did: for each function, the keys of its jobs and what those jobs were shown.
//!
//! It is written from the same units that were keyed, so an explanation cannot disagree with the cache. No build
//! takes a result from it.

use bincode::{Decode, Encode};
use optd_jobs::{Digest, Kind, Name, Step};

use crate::statistics::Stage;

#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Trace {
    /// A fingerprint of the target and the module flags.
    pub settings: u32,
    pub gpu: bool,
    pub symbols: Vec<Traced>,
    /// The keys of jobs that belong to no one function.
    pub module_keys: Vec<Digest>,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Traced {
    pub name: Name,
    pub kind: Kind,
    /// Whether the input defines it.
    pub defined: bool,
    /// A literal, whose name is only a number.
    pub anonymous: bool,
    /// A fingerprint of what the input says about it.
    pub source: u32,
    /// A fingerprint of each [`Sight`] of it.
    pub sights: [u32; 5],
    pub keys: Vec<(Stage, Digest)>,
    /// The steps for which LLVM ran.
    pub ran: Vec<Step>,
    /// The symbols that its jobs were shown, by index.
    pub inputs: Vec<(u32, Sight)>,
    pub solved: Option<Solved>,
}

/// What the solver knew of a function.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Solved {
    pub record: Digest,
    /// The symbol in each of the record's slots, by index.
    pub bindings: Vec<u32>,
    pub inputs: optd_passes::Inputs,
    /// A fingerprint of the body with the conclusions applied. `None` if there are none.
    pub concluded: Option<u32>,
}

/// What a job sees of a symbol, most telling first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub enum Sight {
    Body,
    /// The body before anything was inlined into it.
    EarlyBody,
    Value,
    InferredAttributes,
    Declaration,
}

impl Traced {
    pub fn new(name: Name, kind: Kind, defined: bool) -> Self {
        let (anonymous, source, sights, keys, ran, inputs, solved) = Default::default();
        Self { name, kind, defined, anonymous, source, sights, keys, ran, inputs, solved }
    }

    /// Its analysis record, if the store still has it.
    pub fn record(&self, store: &optd_store::Store) -> Option<optd_passes::Record> {
        let &(_, key) = self.keys.iter().find(|(stage, _)| *stage == Stage::Analyze)?;
        let optd_jobs::Reply::Optimized(result) = crate::outcome::Outcome::load(store, key)?.reply else { return None };
        optd_jobs::wire::decode(&result.analysis?.record.bytes().ok()?).ok()
    }

    pub fn is_function(&self) -> bool {
        self.defined && self.kind == Kind::Function
    }
}

impl Trace {
    pub fn of_whole(functions: &[Name], key: Digest) -> Self {
        let symbols = functions.iter().map(|name| Traced::new(name.clone(), Kind::Function, true)).collect();
        Self { settings: 0, gpu: false, symbols, module_keys: vec![key] }
    }

    /// Names the slots of a function's record.
    pub fn slot_names<'t>(&'t self, solved: &'t Solved) -> impl Fn(optd_passes::Slot) -> String + 't {
        |slot| {
            solved
                .bindings
                .get(slot.index())
                .map_or_else(String::new, |&index| self.symbols[index as usize].name.to_string())
        }
    }

    pub fn functions(&self) -> impl Iterator<Item = &Traced> {
        self.symbols.iter().filter(|symbol| symbol.is_function())
    }

    /// The symbols that go by `name` in the IR or, failing that, in the source. Overloads share the latter.
    pub fn find(&self, name: &str, wanted: impl Fn(&Traced) -> bool) -> Vec<usize> {
        let name = name.strip_prefix('@').unwrap_or(name);
        let matching = |matches: &dyn Fn(&str) -> bool| -> Vec<usize> {
            (0..self.symbols.len())
                .filter(|&index| wanted(&self.symbols[index]) && matches(&self.symbols[index].name))
                .collect()
        };
        let exact = matching(&|candidate| candidate == name);
        if !exact.is_empty() {
            return exact;
        }
        matching(&|candidate| {
            crate::demangle(candidate).strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('('))
        })
    }
}
