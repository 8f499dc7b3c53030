//! The steps that an option adds: code for bodies that `--passes` has made, and `--structurize`.

use optd_jobs::{Reply, Step};

use super::Build;
use super::census::Census;
use super::compose::{Composer, Purpose};
use super::program::{Form, SymbolId};
use crate::runner::{Stop, mismatched_reply};
use crate::statistics::Stage;

impl Build<'_, '_> {
    /// Every definition, used or not, in the order of the output. Function passes delete none.
    pub(super) fn definitions(&self) -> Vec<SymbolId> {
        let mut all: Vec<SymbolId> = self.program.ids().filter(|&id| self.program[id].is_defined()).collect();
        all.sort_by_key(|&id| &self.program[id].rank);
        all
    }

    /// Generates code for each function as `analyze` left it.
    pub(super) fn compile_analyzed(&mut self) -> Result<(), Stop> {
        self.foresee_landing_pads(&Census::take(&self.program, &self.roots, Form::Analyzed));
        for function in self.definitions() {
            if self.program[function].is_function() && self.program[function].is_emittable() {
                self.compile(function)?;
            }
        }
        self.collect_code()
    }

    /// Restructures those of `symbols` whose last stored body has a divergent branch. The record of `analyze` would
    /// not do: inlining brings branches in.
    pub(super) fn structurize(&mut self, symbols: &[SymbolId]) -> Result<(), Stop> {
        for &function in symbols {
            if self.program[function].is_function() && !self.uniform.contains(&function) {
                let composer =
                    Composer::new(&self.program, Purpose::Analysis, Form::Finished, &self.with_labels(function));
                let job = self.optimize_job(Step::Structurize, composer)?;
                self.start(Stage::Structurize, 0, job);
            }
        }
        while let Some(done) = self.runner.next()? {
            let cast = self.claim(&done)?;
            let Reply::Optimized(result) = done.reply else { return Err(mismatched_reply()) };
            self.record(Form::Finished, &cast, result)?;
        }
        Ok(())
    }
}
