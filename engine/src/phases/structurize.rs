//! `--structurize`, for the GPU functions whose last body has a divergent branch. The record of `analyze` would not do:
//! inlining brings branches in.

use optd_jobs::{Step, job};

use super::jobs::{Jobs, Planned};
use super::live::Live;
use super::mode::Mode;
use super::results::Bodies;
use crate::graph::{Facets, Form, Graph};
use crate::plan::compose::{Composer, Purpose};
use crate::run::batch::Executor;
use crate::run::cancel::Stop;
use crate::statistics::Stage;

pub struct Structurized(pub Jobs<Bodies>);

impl Default for Structurized {
    fn default() -> Self {
        Self(Jobs::new(Stage::Structurize, Bodies::new(Form::Structurized)))
    }
}

impl Structurized {
    pub fn update(
        &mut self,
        graph: &mut Graph,
        live: &Live,
        mode: &Mode,
        executor: &mut Executor<'_>,
    ) -> Result<(), Stop> {
        self.0.update(graph, None, executor, |view, function| {
            let is_emitted = live.is_emitted(view.read(function, Facets::LIVENESS), function);
            if !is_emitted || view.at(function, Form::Finished).is_none_or(|version| version.is_uniform) {
                return Ok(None);
            }
            let subjects = view.with_labels(function);
            let (unit, manifest) = Composer::new(view, Purpose::Analysis, Form::Finished, &subjects).finish()?;
            let job = job::Optimize { options: mode.options.clone(), step: Step::Structurize, unit };
            Ok(Some(Planned { job, manifest, urgency: 0 }))
        })
    }
}
