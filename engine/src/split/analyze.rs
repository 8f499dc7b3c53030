//! The `analyze` step: LLVM's early passes over every function, each alone. It is also where a body is verified.

use optd_jobs::{Reply, Step};

use super::Build;
use super::compose::{Composer, Purpose};
use super::program::{Form, SymbolId};
use crate::runner::{Progress, Stop, mismatched_reply};
use crate::statistics::Stage;

impl Build<'_, '_> {
    pub(super) fn analyze(&mut self) -> Result<(), Stop> {
        let functions: Vec<SymbolId> = self.program.ids().filter(|&id| self.program[id].is_function()).collect();
        for &function in &functions {
            let composer = Composer::new(&self.program, Purpose::Analysis, Form::Input, &self.with_labels(function));
            let job = self.optimize_job(Step::Analyze, composer)?;
            self.start(Stage::Analyze, 0, job);
        }
        let mut progress = Progress { stage: Stage::Analyze, done: 0, total: functions.len() as u32 };
        while let Some(done) = self.runner.next()? {
            let cast = self.claim(&done)?;
            let Reply::Optimized(result) = done.reply else { return Err(mismatched_reply()) };
            self.record(Form::Analyzed, &cast, result)?;
            progress.done += 1;
            (self.runner.report)(progress);
        }
        Ok(())
    }
}
