//! Keeps `endbr64` and `bti` off the statics that are only called, so that no indirect branch can reach them.
//!
//! LLVM's code generators look at a function's linkage and at all its uses in the module. A piece has neither, and the
//! uses are certain only when all code has been generated. So a function is first compiled as its uses before inlining
//! suggest, and once more if they turn out otherwise.

use optd_jobs::Uses;
use rustc_hash::FxHashSet;

use super::Build;
use super::census::Census;
use super::program::{Form, SymbolId};
use crate::runner::Stop;

impl Build<'_, '_> {
    fn has_landing_pads(&self) -> bool {
        self.program.settings.landing_pads && self.is_piecewise()
    }

    pub(super) fn foresee_landing_pads(&mut self, census: &Census) {
        if self.has_landing_pads() {
            for &id in &census.reachable {
                self.program[id].only_called =
                    self.program[id].is_function() && census.all_callers_known(&self.program, id);
            }
        }
    }

    pub(super) fn correct_landing_pads(&mut self, live: &[SymbolId]) -> Result<(), Stop> {
        if !self.has_landing_pads() {
            return Ok(());
        }
        let takes_address = |uses: Uses| !(Uses::CALLS | Uses::LABEL).contains(uses);
        let mut address_taken = FxHashSet::default();
        for &id in live {
            if let Some(code) = self.code.get(&id) {
                let taken = code.piece.references.iter().filter(|reference| takes_address(reference.uses));
                address_taken.extend(taken.map(|reference| code.members[reference.symbol as usize]));
            } else {
                let taken = self.program.references(id, Form::Input).filter(|&(_, uses)| takes_address(uses));
                address_taken.extend(taken.map(|(used, _)| used));
            }
        }
        for &id in live {
            let entry = &mut self.program[id];
            let only_called = entry.is_function() && entry.is_local() && !entry.pinned && !address_taken.contains(&id);
            if std::mem::replace(&mut entry.only_called, only_called) != only_called {
                self.compile(id)?;
            }
        }
        self.collect_code()
    }
}
