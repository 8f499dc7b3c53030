//! Which functions this phase has jobs for.

use optd_passes::Record;

use crate::graph::{Facets, SymbolId, View};
use crate::phases::mode::Mode;
use crate::phases::order::Order;
use crate::phases::solve::Solution;
use crate::plan::imports::is_pasted;
use crate::plan::schedule::Calls;

#[derive(Clone, Copy)]
pub struct Scope<'s> {
    pub order: &'s Order,
    pub solution: &'s Solution,
    pub mode: &'s Mode,
}

impl<'s> Scope<'s> {
    pub fn is_due(self, view: &View<'_>, function: SymbolId) -> bool {
        view.read(function, Facets::ORDER);
        self.order.has(function) && !(self.mode.optimizes() && self.is_only_pasted(view, function))
    }

    /// Whether nothing is going to be left of a function once its calls are inlined, for which it need not be simplified.
    fn is_only_pasted(self, view: &View<'_>, function: SymbolId) -> bool {
        is_pasted(view, function) && {
            let declaration = view.read(function, Facets::USAGE | Facets::DECLARATION).declaration(function);
            let is_needed = declaration.is_root || declaration.pinned || declaration.companions().next().is_some();
            !is_needed && self.order.census.usage(function).only_called && !self.order.in_one_cycle(function, function)
        }
    }

    /// The analysis by which a function's callees are narrowed, if they may be.
    pub fn record(self, function: SymbolId) -> Option<&'s Record> {
        let may_narrow = self.mode.solves() && !self.mode.is_gpu && !self.order.callees(function).is_empty();
        self.solution.record(function).filter(|_| may_narrow)
    }
}
