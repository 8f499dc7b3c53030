//! LLVM's late passes, and for an object its code generator, over the functions that the simplified code still needs.

use optd_jobs::{Fallback, Kind, Linkage, Lto, Step, job};

use super::jobs::{Jobs, Planned};
use super::mode::Mode;
use super::order::Order;
use super::reach;
use super::results::{Bodies, Pieces};
use crate::graph::{Census, Declaration, Facets, Form, Graph, SymbolId, View};
use crate::plan::callees::late_callees;
use crate::plan::compose::{Composer, Purpose};
use crate::plan::imports::{self, Rule};
use crate::plan::manifest::Manifest;
use crate::run::batch::Executor;
use crate::run::cancel::{Stop, split_failed};
use crate::statistics::Stage;

pub struct Finished {
    /// The late passes rarely remove a reference, so what they are given need not wait for their results.
    pub wanted: Census,
    pub code: Jobs<Pieces>,
    /// In place of `code`, where the output is made from the joined module.
    pub bodies: Jobs<Bodies>,
}

impl Default for Finished {
    fn default() -> Self {
        let (code, bodies) = (Pieces::default(), Bodies::new(Form::Finished));
        Self {
            wanted: Census::default(),
            code: Jobs::new(Stage::Finish, code),
            bodies: Jobs::new(Stage::Finish, bodies),
        }
    }
}

/// Whether, by that census, a function must be kept from getting `endbr64` or `bti`. LLVM's code generators look at a
/// function's linkage and at all its uses in the module for this, and a piece has neither.
pub fn is_only_called(view: &View<'_>, census: &Census, function: SymbolId) -> bool {
    view.read(function, Facets::LIVENESS);
    view.settings().landing_pads && {
        let declaration = view.declaration(function);
        declaration.only_called_by_group || declaration.is_sealed() && !census.usage(function).address_taken
    }
}

/// Whether the output defines a symbol that it uses. The linker's LTO can still inline an `available_externally` body.
pub fn is_output(declaration: &Declaration, mode: &Mode) -> bool {
    let is_copy = declaration.is_defined() && declaration.binding.linkage == Linkage::AvailableExternally;
    declaration.is_emitted || is_copy && mode.options.prelink.is_some()
}

fn urgency(view: &View<'_>, function: SymbolId, form: Form) -> u64 {
    view.at(function, form).map_or(0, |version| version.size.into())
}

pub fn plan_code(
    view: &View<'_>,
    mode: &Mode,
    (function, form): (SymbolId, Form),
    only_called: bool,
) -> Result<Planned<job::Compile>, Fallback> {
    let subjects = [&[function], &*view.declaration(function).guests].concat();
    let mut composer = Composer::with_settled(view, Purpose::Code, form, &subjects);
    composer.only_called = only_called;
    let (unit, manifest) = composer.finish()?;
    Ok(Planned {
        job: job::Compile { options: mode.options.clone(), unit },
        manifest,
        urgency: urgency(view, function, form),
    })
}

fn plan_body(view: &View<'_>, mode: &Mode, function: SymbolId) -> Result<Planned<job::Optimize>, Fallback> {
    let (form, subjects) = (Form::Devirtualized, view.with_labels(function));
    let (unit, manifest) = Composer::with_settled(view, Purpose::Optimization, form, &subjects).finish()?;
    let job = job::Optimize { options: mode.options.clone(), step: Step::Finish, unit };
    Ok(Planned { job, manifest, urgency: urgency(view, function, form) })
}

impl Finished {
    pub fn update(
        &mut self,
        graph: &mut Graph,
        order: &Order,
        mode: &Mode,
        executor: &mut Executor<'_>,
    ) -> Result<(), Stop> {
        reach::recount(&mut self.wanted, graph, (Form::Devirtualized.facet(), Facets::LIVENESS), |graph, id| {
            // The late passes can still fold a load from a constant that is not emitted.
            let counts = is_output(graph.declaration(id), mode) || graph.declaration(id).kind == Kind::Variable;
            if counts { reach::references(graph, id, Form::Devirtualized) } else { Vec::new() }
        });
        let (wanted, census) = (&self.wanted, order.trusted_census(mode));
        let is_due = |view: &View<'_>, function| {
            view.read(function, Facets::LIVENESS | Facets::ORDER);
            let is_due = wanted.is_reachable(function) && is_output(view.declaration(function), mode);
            // The solver has not seen its calls.
            if is_due && mode.has_default_pipeline() && view.birth(function) <= Form::Solved && !order.has(function) {
                return Err(split_failed(format!(
                    "a pass added a use of @{}, which had none",
                    view.steady_name(function)
                )));
            }
            Ok(is_due)
        };
        if mode.is_piecewise() {
            self.code.update(graph, census, executor, |view, function| {
                let plan =
                    || plan_code(view, mode, (function, Form::Devirtualized), is_only_called(view, wanted, function));
                is_due(view, function)?.then(plan).transpose()
            })
        } else if mode.has_default_pipeline() {
            // ThinLTO leaves the late passes to the link.
            let has_late_passes = mode.options.prelink != Some(Lto::Thin);
            self.bodies.update(graph, census, executor, |view, function| {
                (is_due(view, function)? && has_late_passes).then(|| plan_body(view, mode, function)).transpose()
            })
        } else {
            Ok(())
        }
    }

    /// Starts on the code of a function that has just been simplified from `unit`, if that is likely to be wanted.
    pub fn prefetch(&self, graph: &Graph, order: &Order, mode: &Mode, executor: &mut Executor<'_>, unit: &Manifest) {
        let (view, function) = (View::new(graph, order.trusted_census(mode)), unit.members[0].symbol);
        let (declaration, usage) = (view.declaration(function), order.census.usage(function));
        let is_inlined_away = usage.has_one_call || imports::is_small(&view, function, Form::Simplified);
        let was_wanted = self.wanted.is_reachable(function);
        let is_likely = declaration.is_emitted && (was_wanted || declaration.is_root || !is_inlined_away);
        let rule = Rule { view: &view, options: &mode.options, importer: function };
        if mode.is_piecewise() && is_likely && late_callees(rule, unit).is_empty() {
            let only_called = is_only_called(&view, if was_wanted { &self.wanted } else { &order.census }, function);
            if let Ok(Planned { job, urgency, .. }) = plan_code(&view, mode, (function, Form::Simplified), only_called)
            {
                executor.prefetch(Stage::Finish, urgency, job);
            }
        }
    }
}
