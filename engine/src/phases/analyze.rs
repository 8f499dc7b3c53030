//! LLVM's early passes, or those of `--passes`, and then optd's analyses, over every function by itself.
//! This is also where a body is verified.

use optd_jobs::{Blob, Step, job};

use super::jobs::{Jobs, Planned};
use super::mode::Mode;
use super::results::Bodies;
use crate::graph::{Form, Graph, SymbolId};
use crate::plan::compose::{Composer, Purpose};
use crate::run::batch::Executor;
use crate::run::cancel::Stop;
use crate::statistics::Stage;

/// The encoded record of each function that has been analyzed anew. `None` for one that has none any more.
pub type Records = Vec<(SymbolId, Option<Blob>)>;

pub struct Analyzed(pub Jobs<Bodies>);

impl Default for Analyzed {
    fn default() -> Self {
        Self(Jobs::new(Stage::Analyze, Bodies::new(Form::Analyzed)))
    }
}

impl Analyzed {
    pub fn update(&mut self, graph: &mut Graph, mode: &Mode, executor: &mut Executor<'_>) -> Result<Records, Stop> {
        // The user's passes may fold a constant's value. The early ones get a key that does not depend on it.
        let purpose = if mode.has_default_pipeline() { Purpose::Analysis } else { Purpose::Optimization };
        self.0.update(graph, None, executor, |view, function| {
            if view.birth(function) != Form::Input {
                return Ok(None);
            }
            let (unit, manifest) = Composer::new(view, purpose, Form::Input, &view.with_labels(function)).finish()?;
            let job = job::Optimize { options: mode.options.clone(), step: Step::Analyze, unit };
            Ok(Some(Planned { job, manifest, urgency: 0 }))
        })?;

        let mut records = Records::new();
        for (function, analysis) in std::mem::take(&mut self.0.results.analyses) {
            let ran = self.0.task(function).is_some_and(|task| executor.ran(task.key));
            if let Some(analysis) = analysis.as_ref().filter(|_| ran) {
                executor.counters.solver.analysis_seconds += analysis.microseconds as f64 / 1e6;
            }
            records.push((function, analysis.map(|analysis| analysis.record)));
        }
        executor.counters.solver.records_reused = executor.counters.steps.get(&Stage::Analyze).map_or(0, |it| it.hits);
        Ok(records)
    }
}
