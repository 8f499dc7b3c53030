//! Carries constants and ranges across calls, from the analysis records alone.

use std::sync::Arc;
use std::time::Instant;

use optd_jobs::wire::{self, WireError};
use optd_jobs::{Blob, Digest, Fallback, Kind, Linkage, Name, Uses};
use optd_passes::{Constant, Definition, FunctionSymbol, Record, Solver};

use super::analyze::Records;
use super::namesakes::Namesakes;
use super::reach;
use crate::graph::{Census, Facets, Form, Graph, Place, SymbolId, Table, View};
use crate::run::batch::Executor;
use crate::run::cancel::split_failed;

#[derive(Default)]
pub struct Solution {
    pub solver: Solver,
    census: Census,
    names: Namesakes,
    /// Each with the digest of its encoding. The solver has those of the functions that can run.
    records: Table<Option<(Digest, Arc<Record>)>>,
}

pub fn solver_id(id: SymbolId) -> optd_passes::SymbolId {
    optd_passes::SymbolId(id.0)
}

impl Solution {
    pub fn update(&mut self, graph: &mut Graph, records: Records, executor: &mut Executor<'_>) -> Result<(), Fallback> {
        let begun = Instant::now();
        for (function, encoded) in records {
            if self.record_digest(function) != encoded.as_ref().map(Blob::digest) {
                let decode = |blob: Blob| Ok((blob.digest(), Arc::new(wire::decode(&blob.bytes()?)?)));
                self.records[function] =
                    encoded.map(decode).transpose().map_err(|error: WireError| split_failed(error))?;
                graph.note(function, Form::Analyzed.facet());
            }
        }
        reach::recount(&mut self.census, graph, (Form::Analyzed.facet(), Facets::USAGE), |graph, id| {
            let mut edges = reach::references(graph, id, Form::Analyzed);
            // A function that a pass created has no record, so the solver does not see its calls.
            if self.records[id].is_none() {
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
            self.solver.set(solver_id(id), symbol);
        }

        let update = self.solver.solve();
        for function in update.changed {
            graph.note(SymbolId(function.0), Facets::JOBS);
        }
        let counters = &mut executor.counters.solver;
        counters.expressions_forgotten += update.counters.expressions_forgotten;
        counters.expressions_kept += update.counters.expressions_kept;
        counters.solve_seconds += begun.elapsed().as_secs_f64();
        Ok(())
    }

    pub fn record(&self, function: SymbolId) -> Option<&Record> {
        self.records[function].as_ref().map(|(_, record)| &**record)
    }

    pub fn record_digest(&self, function: SymbolId) -> Option<Digest> {
        self.records[function].as_ref().map(|&(digest, _)| digest)
    }

    pub fn footprint(&self) -> usize {
        self.solver.footprint() + self.census.footprint() + self.names.footprint() + self.records.footprint()
    }

    fn name(&self, graph: &Graph, id: SymbolId) -> Option<Name> {
        let made_up = || format!("{}#{}", graph.name(id), graph.declaration(id).header.digest()).into();
        self.names.get(id).or_else(|| (graph.place(id) == Place::DeclaredByPass).then(made_up))
    }

    fn symbol(&self, graph: &Graph, id: SymbolId, name: Name) -> Result<optd_passes::Symbol, Fallback> {
        let view = View::new(graph, Some(&self.census));
        let declaration = view.declaration(id);
        let analyzed = view.at(id, Form::Analyzed).filter(|_| self.census.is_reachable(id));
        let definition = if let Some((version, (digest, record))) = analyzed.zip(self.records[id].as_ref()) {
            Definition::Function(FunctionSymbol {
                record: record.clone(),
                digest: digest.0,
                bindings: version.references.iter().map(|edge| solver_id(edge.symbol)).collect(),
                immediates: version.immediates.clone(),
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
