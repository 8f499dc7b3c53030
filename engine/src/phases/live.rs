//! What goes into the output: all that the finished code refers to.

use optd_jobs::Piece;

use super::finish::{Finished, is_only_called, is_output, plan_code};
use super::fold::Folded;
use super::jobs::Jobs;
use super::mode::Mode;
use super::order::Order;
use super::reach;
use super::resolve::Changes;
use super::results::Pieces;
use crate::graph::{Census, Edge, Facets, Form, Graph, SymbolId};
use crate::plan::manifest::Manifest;
use crate::run::batch::Executor;
use crate::run::cancel::{Stop, split_failed};
use crate::statistics::Stage;

pub struct Live {
    pub census: Census,
    /// Second pieces, for the functions whose address was taken only by code that the late passes removed.
    pub without_landing_pads: Jobs<Pieces>,
    pub folded: Folded,
}

impl Default for Live {
    fn default() -> Self {
        let (census, pieces, folded) = Default::default();
        Self { census, without_landing_pads: Jobs::new(Stage::Finish, pieces), folded }
    }
}

fn piece(jobs: &Jobs<Pieces>, function: SymbolId) -> Option<(&Piece, &Manifest)> {
    Some((jobs.results.get(function)?, &jobs.task(function)?.manifest))
}

/// What a piece still uses.
pub fn piece_edges<'p>((piece, manifest): (&'p Piece, &'p Manifest)) -> impl Iterator<Item = Edge> + 'p {
    piece.references.iter().filter_map(|it| Some(Edge::of(it, manifest.symbol(it.symbol as usize)?)))
}

impl Live {
    pub fn is_emitted(&self, graph: &Graph, id: SymbolId) -> bool {
        self.census.is_reachable(id) && graph.declaration(id).is_emitted && self.folded.leader(id) == id
    }

    pub fn code<'c>(&'c self, finished: &'c Finished, function: SymbolId) -> Option<(&'c Piece, &'c Manifest)> {
        piece(&self.without_landing_pads, function).or_else(|| piece(&finished.code, function))
    }

    pub fn fold(&mut self, graph: &mut Graph, changes: &Changes, finished: &Finished) {
        let mut folded = std::mem::take(&mut self.folded);
        folded.update(graph, (changes, &self.census), |function| self.code(finished, function));
        self.folded = folded;
    }

    pub fn update(
        &mut self,
        graph: &mut Graph,
        (order, finished): (&Order, &Finished),
        mode: &Mode,
        executor: &mut Executor<'_>,
    ) -> Result<(), Stop> {
        reach::recount(
            &mut self.census,
            graph,
            (Form::Finished.facet() | Facets::CODE, Facets::LIVENESS),
            |graph, id| match piece(&finished.code, id) {
                Some(code) => piece_edges(code).collect(),
                None if is_output(graph.declaration(id), mode) => reach::references(graph, id, Form::Finished),
                None => Vec::new(),
            },
        );
        let is_lost = |&id: &SymbolId| graph.declaration(id).is_local() && !graph.declaration(id).is_defined();
        let mut changed = graph.changed(Facets::LIVENESS | Facets::DECLARATION).into_iter();
        if let Some(lost) = changed.find(|id| is_lost(id) && self.census.is_reachable(*id)) {
            return Err(split_failed(format!(
                "@{} is used without the definition that it belongs to",
                graph.name(lost)
            ))
            .into());
        }
        if !(graph.settings.landing_pads && mode.is_piecewise()) {
            return Ok(());
        }
        self.without_landing_pads.update(graph, order.trusted_census(mode), executor, |view, function| {
            let only_called = is_only_called(view, &self.census, function);
            let is_due =
                self.census.is_reachable(function) && only_called != is_only_called(view, &finished.wanted, function);
            is_due.then(|| plan_code(view, mode, (function, Form::Devirtualized), only_called)).transpose()
        })
    }
}
