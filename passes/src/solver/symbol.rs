//! What the solver is told about one symbol.

use std::sync::Arc;

use crate::{Constant, Record, SymbolId};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// Stands for its address in facts. Of symbols that share a name, no address is propagated.
    pub name: Arc<str>,
    pub definition: Definition,
    /// Its address may replace a value in another function. That is wrong for a thread-local, for instance.
    pub propagate_address: bool,
    pub non_null: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Definition {
    Function(FunctionSymbol),
    /// A global that always holds this value, with the value's type.
    Global(Constant),
    /// A declaration, an alias, or a global whose contents are not known.
    Opaque,
}

#[derive(Clone, Debug, Eq)]
pub struct FunctionSymbol {
    pub record: Arc<Record>,
    /// Equal digests must mean equal records.
    pub digest: [u8; 20],
    /// The symbol in each slot.
    pub bindings: Vec<SymbolId>,
    pub immediates: Box<[u32]>,
    /// It runs only through direct calls from functions of this program.
    pub all_callers_known: bool,
    /// No other body can take its place when the program is linked or loaded.
    pub exact_definition: bool,
}

impl Symbol {
    pub(super) fn function(&self) -> Option<&FunctionSymbol> {
        if let Definition::Function(function) = &self.definition { Some(function) } else { None }
    }

    pub(super) fn value(&self) -> Option<&Constant> {
        if let Definition::Global(value) = &self.definition { Some(value) } else { None }
    }
}

/// The digest stands for the record.
impl PartialEq for FunctionSymbol {
    fn eq(&self, other: &Self) -> bool {
        let Self { record: _, digest, bindings, immediates, all_callers_known, exact_definition } = self;
        (digest, bindings, immediates, all_callers_known, exact_definition)
            == (&other.digest, &other.bindings, &other.immediates, &other.all_callers_known, &other.exact_definition)
    }
}
