//! The jobs that simplify one function. The daemon and a worker on a farm both plan them here, and so arrive at the same keys.

use optd_jobs::{Fallback, Options, Step, job};
use optd_passes::Record;

use super::narrow;
use crate::graph::{Form, SymbolId, View};
use crate::phases::jobs::Planned;
use crate::plan::callees::import_callees;
use crate::plan::compose::{Composer, Narrowed, Purpose};
use crate::plan::imports::Rule;
use crate::plan::schedule::Calls;

pub struct Planner<'p, C> {
    pub calls: &'p C,
    pub options: &'p Options,
}

impl<C: Calls> Planner<'_, C> {
    fn import<'v>(&'v self, view: &'v View<'v>, importer: SymbolId, narrowed: &'v [Narrowed]) -> Composer<'v> {
        let mut composer = Composer::new(view, Purpose::Optimization, Form::Solved, &view.with_labels(importer));
        composer.narrowed = narrowed;
        let rule = Rule { view, options: self.options, importer };
        import_callees(&mut composer, rule, Form::Solved, self.calls.callees(importer), self.calls);
        composer
    }

    /// `record` is the function's analysis.
    pub fn narrow(
        &self,
        view: &View<'_>,
        function: SymbolId,
        record: &Record,
    ) -> Result<Option<Planned<job::Narrow>>, Fallback> {
        let rule = Rule { view, options: self.options, importer: function };
        narrow::plan(rule, (record, self.calls.callees(function)), || self.import(view, function, &[]))
    }

    pub fn simplify(
        &self,
        view: &View<'_>,
        (function, narrowed): (SymbolId, &[Narrowed]),
        urgency: u64,
    ) -> Result<Planned<job::Optimize>, Fallback> {
        let (unit, manifest) = self.import(view, function, narrowed).finish()?;
        let job = job::Optimize { options: self.options.clone(), step: Step::Simplify, unit };
        Ok(Planned { job, manifest, urgency })
    }
}
