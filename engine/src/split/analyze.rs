//! The `analyze` step: LLVM's early passes, or those of `--passes`, and then optd's analyses,
//! over every function by itself. It is also where a body is verified.

use optd_jobs::{Reply, Step};

use super::Build;
use super::compose::{Composer, Purpose};
use super::program::{Form, SymbolId};
use crate::runner::{Progress, Stop, mismatched_reply};
use crate::statistics::Stage;

impl Build<'_, '_> {
    pub(super) fn analyze(&mut self) -> Result<(), Stop> {
        let functions: Vec<SymbolId> = self.program.ids().filter(|&id| self.program[id].is_function()).collect();
        // The user's passes may fold a constant's value. The early ones get a key that does not depend on it.
        let purpose = if self.options.passes.is_some() { Purpose::Optimization } else { Purpose::Analysis };
        for &function in &functions {
            let composer = Composer::new(&self.program, purpose, Form::Input, &self.with_labels(function));
            let job = self.optimize_job(Step::Analyze, composer)?;
            self.start(Stage::Analyze, 0, job);
        }
        let mut progress = Progress { stage: Stage::Analyze, done: 0, total: functions.len() as u32 };
        while let Some(done) = self.runner.next()? {
            let cast = self.claim(&done)?;
            let Reply::Optimized(mut result) = done.reply else { return Err(mismatched_reply()) };
            if let Some(analysis) = result.analysis.take() {
                let counters = &mut self.runner.counters.solver;
                counters.records_reused += u64::from(!done.ran);
                counters.analysis_seconds += if done.ran { analysis.microseconds as f64 / 1e6 } else { 0.0 };
                self.records.insert(cast.members[0], analysis.record);
            }
            self.record(Form::Analyzed, &cast, result)?;
            progress.done += 1;
            (self.runner.report)(progress);
        }
        Ok(())
    }
}
