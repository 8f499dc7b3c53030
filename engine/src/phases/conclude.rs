//! Puts what follows from the solver's facts into the bodies.
//!
//! `simplify` is keyed on the resulting body. So inputs that change without changing the conclusions rebuild
//! nothing, and a call behind a branch that is decided false is no dependency.

use optd_jobs::{Change, job};
use optd_passes::{Conclusions, Slot};

use super::jobs::{Jobs, Planned};
use super::mode::Mode;
use super::results::Bodies;
use super::solve::{Solution, solver_id};
use crate::graph::{Facets, Form, Graph, SymbolId};
use crate::plan::compose::{Composer, Purpose};
use crate::plan::imports;
use crate::request::Facts;
use crate::run::batch::Executor;
use crate::run::cancel::Stop;
use crate::statistics::Stage;

pub struct Concluded(pub Jobs<Bodies>);

impl Default for Concluded {
    fn default() -> Self {
        Self(Jobs::new(Stage::Solve, Bodies::new(Form::Solved)))
    }
}

impl Concluded {
    pub fn update(
        &mut self,
        graph: &mut Graph,
        solution: &Solution,
        mode: &Mode,
        executor: &mut Executor<'_>,
    ) -> Result<(), Stop> {
        self.0.update(graph, None, executor, |view, function| {
            view.read(function, Facets::JOBS);
            let Some(solved) = solution.solver.function(solver_id(function)) else { return Ok(None) };
            let (mentioned, change) = if mode.facts == Facts::Checked {
                let Some(mut claims) = Some(solved.claims()).filter(|claims| !claims.is_empty()) else {
                    return Ok(None);
                };
                (claims.localize(), Change::Assert(claims))
            } else {
                let may_be_inlined = |slot: Slot| {
                    let callee = view.references(function, Form::Analyzed).get(slot.index()).map(|edge| edge.symbol);
                    callee.is_some_and(|callee| callee != function && imports::is_small(view, callee, Form::Analyzed))
                };
                let small_arguments = solved.small_arguments(may_be_inlined);
                let mut conclusions = Conclusions { small_arguments, ..solved.conclusions() };
                if conclusions.is_empty() {
                    return Ok(None);
                }
                (conclusions.localize(), Change::Apply(conclusions))
            };
            let mut composer = Composer::new(view, Purpose::Analysis, Form::Analyzed, &view.with_labels(function));
            let addresses = mentioned.iter().map(|symbol| composer.declare(SymbolId(symbol.0)) as u32).collect();
            let (unit, manifest) = composer.finish()?;
            Ok(Some(Planned { job: job::Conclude { unit, change, addresses }, manifest, urgency: 0 }))
        })
    }
}
