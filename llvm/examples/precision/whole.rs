//! A whole module as a program for the solver.

use std::sync::Arc;

use optd_passes::{Definition, FunctionReport, FunctionSymbol, Record, Slot, Solver, Symbol, SymbolId, analyze, ir};

use crate::module::Module;

pub struct Whole {
    pub symbols: Vec<Symbol>,
}

pub fn encode(record: &Record) -> Vec<u8> {
    bincode::encode_to_vec(record, bincode::config::standard()).expect("a vector takes any number of bytes")
}

pub fn digest(record: &Record) -> [u8; 20] {
    let hash = blake3::hash(&encode(record));
    std::array::from_fn(|index| hash.as_bytes()[index])
}

impl Whole {
    /// `edit` sees each function between lowering and analysis.
    pub fn new(module: &Module, edit: fn(&mut ir::Function)) -> Self {
        let symbol = |id| {
            let traits = module.traits(id);
            let definition = if traits.has_body {
                let bindings = module.references(id);
                let mut function = module.lower(id, &bindings);
                edit(&mut function);
                let record = Arc::new(analyze(&function));
                let (all_callers_known, exact_definition) = (traits.is_only_called, traits.is_exact);
                Definition::Function(FunctionSymbol {
                    immediates: Box::default(),
                    digest: digest(&record),
                    record,
                    bindings,
                    all_callers_known,
                    exact_definition,
                })
            } else {
                traits.constant.map_or(Definition::Opaque, Definition::Global)
            };
            Symbol {
                name: traits.name.into(),
                definition,
                propagate_address: !traits.is_thread_local,
                non_null: traits.non_null,
            }
        };
        Self { symbols: module.symbols().map(symbol).collect() }
    }

    pub fn solve(&self) -> Solver {
        let mut solver = Solver::from_iter(self.symbols.iter().cloned());
        solver.solve();
        solver
    }

    pub fn name(&self, id: SymbolId) -> &str {
        &self.symbols[id.index()].name
    }

    pub fn functions(&self) -> impl Iterator<Item = (SymbolId, &FunctionSymbol)> {
        self.symbols.iter().enumerate().filter_map(|(index, symbol)| match &symbol.definition {
            Definition::Function(function) => Some((SymbolId::new(index), function)),
            _ => None,
        })
    }

    /// The same functions, each on its own: any may be called with anything, and no global has a known value.
    pub fn isolated(&self) -> Self {
        let mut symbols = self.symbols.clone();
        for symbol in &mut symbols {
            match &mut symbol.definition {
                Definition::Function(function) => {
                    (function.all_callers_known, function.exact_definition) = (false, false)
                }
                other => *other = Definition::Opaque,
            }
        }
        Self { symbols }
    }

    pub fn report(&self, id: SymbolId, solver: &Solver) -> Option<FunctionReport> {
        let Definition::Function(function) = &self.symbols[id.index()].definition else { return None };
        let names = |slot: Slot| self.name(function.bindings[slot.index()]).to_owned();
        Some(FunctionReport::new(self.name(id), &function.record, solver.function(id)?.inputs(), &names))
    }
}
