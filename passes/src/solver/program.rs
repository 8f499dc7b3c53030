//! What the solver is told about a module.

use std::sync::Arc;

use crate::{Constant, Record, SymbolId};

#[derive(Clone, Debug, Default)]
pub struct Program {
    /// Their order has no effect on the solution. A [`SymbolId`] is a position in this list.
    pub symbols: Vec<Symbol>,
}

#[derive(Clone, Debug)]
pub struct Symbol {
    /// Finds the symbol again in the next build, where a new name costs only time. Of symbols that share a name,
    /// nothing is remembered and no address is propagated.
    pub name: Arc<str>,
    pub definition: Definition,
    /// Its address may replace a value in another function. That is wrong for a thread-local, for instance.
    pub propagate_address: bool,
    pub non_null: bool,
}

#[derive(Clone, Debug)]
pub enum Definition {
    Function(FunctionSymbol),
    /// A global that always holds this value, with the value's type.
    Global(Constant),
    /// A declaration, an alias, or a global whose contents are not known.
    Opaque,
}

#[derive(Clone, Debug)]
pub struct FunctionSymbol {
    pub record: Arc<Record>,
    /// Equal digests must mean equal records.
    pub digest: [u8; 20],
    /// The symbol in each slot.
    pub bindings: Vec<SymbolId>,
    /// It runs only through direct calls from functions of this program.
    pub all_callers_known: bool,
    /// No other body can take its place when the program is linked or loaded.
    pub exact_definition: bool,
}

impl Program {
    pub(super) fn function(&self, symbol: SymbolId) -> Option<&FunctionSymbol> {
        match &self.symbols.get(symbol.index())?.definition {
            Definition::Function(function) => Some(function),
            Definition::Global(_) | Definition::Opaque => None,
        }
    }
}
