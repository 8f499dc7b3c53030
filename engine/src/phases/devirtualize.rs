//! One more round of simplifying, for the functions that have come to make a call which the inliner has not weighed. Mostly
//! an indirect call has become a direct one.
//!
//! Nothing imports the result, so these functions need no order among themselves.

use optd_jobs::{Step, job};

use super::jobs::{Jobs, Planned};
use super::mode::Mode;
use super::order::Order;
use super::results::Bodies;
use super::simplify::Simplified;
use crate::graph::{Facets, Form, Graph};
use crate::plan::callees::{import_callees, late_callees};
use crate::plan::compose::{Composer, Purpose};
use crate::plan::imports::Rule;
use crate::run::batch::Executor;
use crate::run::cancel::Stop;
use crate::statistics::Stage;

pub struct Devirtualized(pub Jobs<Bodies>);

impl Default for Devirtualized {
    fn default() -> Self {
        Self(Jobs::new(Stage::Simplify, Bodies::new(Form::Devirtualized)))
    }
}

impl Devirtualized {
    pub fn update(
        &mut self,
        graph: &mut Graph,
        (order, simplified): (&Order, &Simplified),
        mode: &Mode,
        executor: &mut Executor<'_>,
    ) -> Result<(), Stop> {
        self.0.update(graph, order.trusted_census(mode), executor, |view, function| {
            view.read(function, Facets::JOBS | Facets::ORDER);
            let Some(task) = simplified.jobs.task(function).filter(|_| view.declaration(function).is_emitted) else {
                return Ok(None);
            };
            let rule = Rule { view, options: &mode.options, importer: function };
            let late = late_callees(rule, &task.manifest);
            if late.is_empty() {
                return Ok(None);
            }
            let subjects = view.with_labels(function);
            let mut composer = Composer::with_settled(view, Purpose::Optimization, Form::Simplified, &subjects);
            if !import_callees(&mut composer, rule, Form::Simplified, &late, order) {
                return Ok(None);
            }
            let (unit, manifest) = composer.finish()?;
            let job = job::Optimize { options: mode.options.clone(), step: Step::Resimplify, unit };
            let urgency = view.at(function, Form::Simplified).map_or(0, |version| u64::from(version.size) * 2);
            Ok(Some(Planned { job, manifest, urgency }))
        })
    }
}
