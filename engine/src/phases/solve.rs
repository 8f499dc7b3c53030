//! Carries constants and ranges across calls, from the analysis records alone.

use std::sync::Arc;
use std::time::Instant;

use optd_jobs::{Digest, Fallback, Kind, Linkage, Name, Uses, wire};
use optd_passes::{Constant, Definition, FunctionSymbol, Record, Solver};

use super::namesakes::Namesakes;
use super::reach;
use crate::graph::{Census, Facets, Form, Graph, Place, SymbolId, Table, View};
use crate::run::batch::Session;
use crate::run::cancel::split_failed;

#[derive(Default)]
pub struct Solution {
    pub solver: Solver,
    census: Census,
    names: Namesakes,
    /// That of each record that the solver has.
    digests: Table<Option<Digest>>,
}

pub fn solver_id(id: SymbolId) -> optd_passes::SymbolId {
    optd_passes::SymbolId(id.0)
}

impl Solution {
    pub fn update(&mut self, graph: &mut Graph, session: &mut Session<'_>) -> Result<(), Fallback> {
        let begun = Instant::now();
        reach::recount(&mut self.census, graph, (Form::Analyzed.facet(), Facets::USAGE), |graph, id| {
            let mut edges = reach::references(graph, id, Form::Analyzed);
            // A function that a pass created has no record, so the solver does not see its calls.
            if graph.at(id, Form::Analyzed).is_some_and(|version| version.record.is_none()) {
                for call in edges.iter_mut().filter(|edge| edge.uses.contains(Uses::CALLED)) {
                    call.uses |= Uses::ESCAPES;
                }
            }
            edges
        });

        let mut stale =
            graph.changed(Facets::DECLARATION | Facets::USAGE | Form::Input.facet() | Form::Analyzed.facet());
        let made_up = stale.iter().flat_map(|&id| reach::references(graph, id, Form::Analyzed));
        let made_up: Vec<_> =
            made_up.map(|edge| edge.symbol).filter(|&id| graph.place(id) == Place::DeclaredByPass).collect();
        stale.extend(
            made_up.into_iter().chain(self.names.update(graph, &graph.changed(Facets::DECLARATION | Facets::HOME))),
        );
        stale.sort_unstable();
        stale.dedup();
        for id in stale {
            let symbol = self.name(graph, id).map(|name| self.symbol(graph, id, name)).transpose()?;
            self.digests[id] = symbol.as_ref().and_then(|symbol| match &symbol.definition {
                Definition::Function(function) => Some(Digest(function.digest)),
                _ => None,
            });
            self.solver.set(solver_id(id), symbol);
        }

        let update = self.solver.solve();
        for function in update.changed {
            graph.note(SymbolId(function.0), Facets::JOBS);
        }
        let counters = &mut session.counters.solver;
        counters.expressions_forgotten += update.counters.expressions_forgotten;
        counters.expressions_kept += update.counters.expressions_kept;
        counters.solve_seconds += begun.elapsed().as_secs_f64();
        Ok(())
    }

    /// The digest of the record that the solver has of a function.
    pub fn record_digest(&self, function: SymbolId) -> Option<Digest> {
        self.digests[function]
    }

    pub fn footprint(&self) -> usize {
        self.solver.footprint() + self.census.footprint() + self.names.footprint() + self.digests.footprint()
    }

    fn name(&self, graph: &Graph, id: SymbolId) -> Option<Name> {
        let made_up = || format!("{}#{}", graph.name(id), graph.declaration(id).header.digest()).into();
        self.names.get(id).or_else(|| (graph.place(id) == Place::DeclaredByPass).then(made_up))
    }

    fn symbol(&self, graph: &Graph, id: SymbolId, name: Name) -> Result<optd_passes::Symbol, Fallback> {
        let view = View::new(graph, Some(&self.census));
        let declaration = view.declaration(id);
        let analyzed = view.at(id, Form::Analyzed).filter(|_| self.census.is_reachable(id));
        let definition = if let Some((version, record)) = analyzed.and_then(|it| Some((it, it.record.as_ref()?))) {
            let known = self.solver.function(solver_id(id)).filter(|_| self.digests[id] == Some(record.digest()));
            let decode = || record.bytes().and_then(|bytes| wire::decode::<Record>(&bytes)).map(Arc::new);
            Definition::Function(FunctionSymbol {
                record: known.map(|known| known.record().clone()).map_or_else(decode, Ok).map_err(split_failed)?,
                digest: record.digest().0,
                bindings: version.references.iter().map(|edge| solver_id(edge.symbol)).collect(),
                all_callers_known: view.all_callers_known(id),
                exact_definition: declaration.exact,
            })
        } else if declaration.plain_data && view.at(id, Form::Input).is_some() && view.is_constant(id) {
            let address = || view.whole_target(id).map(|target| Constant::Address(solver_id(target)));
            declaration.scalar.as_deref().cloned().or_else(address).map_or(Definition::Opaque, Definition::Global)
        } else {
            Definition::Opaque
        };
        let is_object = matches!(declaration.kind, Kind::Function | Kind::Variable);
        // A static in a comdat may be discarded, so nothing outside its group may come to mention it.
        let is_confined = declaration.is_local() && declaration.comdat.is_some();
        Ok(optd_passes::Symbol {
            name,
            definition,
            propagate_address: is_object && !declaration.thread_local && !is_confined && !view.is_declared_by_pass(id),
            non_null: is_object && declaration.binding.linkage != Linkage::ExternalWeak,
        })
    }
}
