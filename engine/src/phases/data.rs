//! Compiles each input's variables, and its notes.

use optd_jobs::{Digest, Fallback, Kind, Linkage, Reason, Uses, job};
use rustc_hash::FxHashSet;

use super::input_jobs::InputJobs;
use super::live::Live;
use super::mode::Mode;
use super::resolve::Changes;
use crate::graph::{Declaration, Defined, Facets, Form, Graph, InputId, SymbolId, View};
use crate::plan::compose::{Composer, Purpose};
use crate::run::batch::Executor;
use crate::run::cancel::Stop;
use crate::statistics::Stage;

/// Variables are compiled in runs of about this many. A run ends where a variable's own contents say so, so that
/// adding one string changes one run and not every run after it.
const RUN_LENGTH: u32 = 96;

pub struct Data(pub InputJobs);

impl Default for Data {
    fn default() -> Self {
        Self(InputJobs::new(Stage::Data))
    }
}

fn is_data(declaration: &Declaration) -> bool {
    // These two instruct, and are no data.
    let is_used_list = matches!(declaration.global_name.as_deref(), Some("llvm.used" | "llvm.compiler.used"));
    (declaration.kind, declaration.defined, declaration.host) == (Kind::Variable, Defined::Split, None) && !is_used_list
}

/// The variables of `input` that its constructors are keyed on. LLVM drops a constructor whose key its own module does
/// not define, which is right where another input's definition has prevailed.
fn keys(view: &View<'_>, input: InputId, variables: &[SymbolId]) -> Result<FxHashSet<SymbolId>, Fallback> {
    let is_list =
        |id| matches!(view.declaration(id).global_name.as_deref(), Some("llvm.global_ctors" | "llvm.global_dtors"));
    let edges = variables.iter().filter(|&&id| is_list(id)).flat_map(|&list| view.references(list, Form::Input));
    let mut keys = FxHashSet::default();
    for key in edges.filter(|edge| edge.uses.contains(Uses::KEY)).map(|edge| edge.symbol) {
        if view.declaration(key).is_emitted && view.home(key) == Some(input) {
            let object = view.declaration(key).host.unwrap_or(key);
            if !is_data(view.declaration(object)) {
                let detail = format!("@{} is a function that a constructor is keyed on", view.steady_name(key));
                return Err(Fallback::new(Reason::UnknownIr, detail));
            }
            keys.insert(object);
        }
    }
    Ok(keys)
}

/// The first run has the lists of constructors and destructors, even if it has nothing else. It also has the
/// variables in named sections, whose order and padding a program can see.
fn runs(view: &View<'_>, input: InputId, variables: &[SymbolId]) -> Result<Vec<Vec<SymbolId>>, Fallback> {
    let keys = keys(view, input, variables)?;
    let mut runs = vec![Vec::new(), Vec::new()];
    for &id in variables {
        let declaration = view.read(id, Facets::HOME | Facets::LIVENESS | Facets::DECLARATION).declaration(id);
        let first = declaration.binding.linkage == Linkage::Appending || keys.contains(&id) || declaration.has_section;
        let run = if first { 0 } else { runs.len() - 1 };
        runs[run].push(id);
        runs[run].extend(&declaration.guests);
        // A static's name can be a number that shifts. An exported one tells equal contents apart.
        let contents = (view.at(id, Form::Input).map(|version| &version.body), &declaration.global_name);
        if !first && runs[run].len() >= 8 && Digest::of(&contents).abbreviated().is_multiple_of(RUN_LENGTH) {
            runs.push(Vec::new());
        }
    }
    runs.pop_if(|run| run.is_empty());
    Ok(runs)
}

impl Data {
    /// Returns the inputs whose pieces may have changed.
    pub fn update(
        &mut self,
        graph: &Graph,
        (changes, live): (&Changes, &Live),
        mode: &Mode,
        executor: &mut Executor<'_>,
    ) -> Result<Vec<InputId>, Stop> {
        let arrivals = graph.changed(Facets::DECLARATION | Facets::HOME | Facets::LIVENESS).into_iter();
        let homes = arrivals.filter(|&id| is_data(graph.declaration(id))).filter_map(|id| graph.home(id));
        self.0.update(graph, homes.chain(changes.reshaped.iter().copied()).collect(), executor, |view, input| {
            let mut variables = graph.residents(input);
            variables.retain(|&id| is_data(graph.declaration(id)) && live.is_emitted(graph, id));
            let mut notes = Some(graph.slots[&input].parts.split.notes.clone());
            let plan = |run: Vec<SymbolId>| {
                let (mut unit, manifest) = Composer::new(view, Purpose::Data, Form::Input, &run).finish()?;
                unit.notes.extend(notes.take());
                Ok((job::Compile { options: mode.options.clone(), unit }, manifest))
            };
            runs(view, input, &variables)?.into_iter().map(plan).collect()
        })
    }
}
