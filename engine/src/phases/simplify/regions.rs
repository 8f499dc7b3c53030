//! The daemon's side of regions: it holds ready functions back, and sends them to the farm together with their callers.

use std::hash::{Hash, Hasher};

use optd_farm::{Frontier, Function, Region};
use optd_jobs::{Blob, Digest, Kind, job, wire};
use rustc_hash::{FxHashMap, FxHasher};

use super::cutout::cut;
use super::scope::Scope;
use crate::graph::{Form, Graph, SymbolId, View};
use crate::phases::order::Order;
use crate::plan::schedule::{Calls, Schedule};
use crate::run::batch::Executor;

/// A job takes as long as one of so many times the bytes of its function, with so many more. The rest is what it imports.
const GROWTH: usize = 3;
const SET_UP: usize = 200;

/// Without a farm, and for a small edit, it holds nothing back.
pub struct Regions<'r> {
    scope: Scope<'r>,
    frontier: Option<Frontier>,
    away: FxHashMap<Digest, Region>,
    /// The library functions that the program declares. Passes may add calls of any.
    library: Vec<SymbolId>,
}

/// Covers what most often tells two functions' jobs apart. `known` has those of its callees.
fn likeness((graph, scope): (&Graph, Scope<'_>), function: SymbolId, known: &FxHashMap<SymbolId, u64>) -> u64 {
    let (mut hasher, body) = (FxHasher::default(), graph.at(function, Form::Solved));
    (&graph.declaration(function).global_name, body.map(|body| (&body.header, &body.body))).hash(&mut hasher);
    for used in body.iter().flat_map(|body| &body.references).map(|edge| edge.symbol) {
        let declaration = graph.declaration(used);
        (&declaration.global_name, &declaration.header).hash(&mut hasher);
        if declaration.kind == Kind::Variable {
            graph.at(used, Form::Input).map(|value| &value.body).hash(&mut hasher);
        } else if scope.order.callees(function).binary_search(&used).is_ok() {
            (known.get(&used), scope.order.census.usage(used).has_one_call).hash(&mut hasher);
        }
    }
    hasher.finish()
}

/// The functions that `schedule` has, callees first. Only one that `is_new` may be in a region, since any other may be a hit.
pub fn describe(
    (graph, scope): (&Graph, Scope<'_>),
    schedule: &Schedule<'_, Order>,
    urgencies: &FxHashMap<SymbolId, u64>,
    is_new: impl Fn(SymbolId) -> bool,
) -> Vec<Function> {
    let mut likenesses: FxHashMap<SymbolId, u64> = FxHashMap::default();
    let describe = |id: SymbolId| {
        let body = graph.at(id, Form::Solved);
        let likeness = likeness((graph, scope), id, &likenesses);
        likenesses.insert(id, likeness);
        let bytes = match body.filter(|_| scope.is_due(&View::new(graph, None), id)) {
            Some(body) => is_new(id).then(|| GROWTH * (body.body.footprint() + SET_UP)),
            None => Some(0),
        };
        let callees = scope.order.callees(id).iter().map(|callee| callee.0).collect();
        Function { id: id.0, callees, urgency: urgencies.get(&id).copied().unwrap_or(0), bytes, likeness }
    };
    schedule.pending().map(describe).collect()
}

impl<'r> Regions<'r> {
    pub fn new((graph, scope): (&Graph, Scope<'r>), frontier: Option<Frontier>) -> Self {
        let is_library = |&id: &SymbolId| graph.source(id).is_some_and(|symbol| symbol.is_library);
        let library = frontier.iter().flat_map(|_| graph.ids().filter(is_library)).collect();
        Self { scope, frontier, away: FxHashMap::default(), library }
    }

    /// A function whose jobs are to be planned now. While there `is_more` to take in, no region is sent, since that may let
    /// more functions into it.
    pub fn next(
        &mut self,
        schedule: &mut Schedule<'_, Order>,
        (graph, is_more): (&Graph, bool),
        executor: &mut Executor<'_>,
    ) -> Option<SymbolId> {
        let Some(frontier) = &mut self.frontier else { return schedule.next() };
        for region in executor.runner.take_returned().iter().filter_map(|key| self.away.remove(key)) {
            frontier.note_return(&region);
        }
        let freed = frontier.take_freed().map(SymbolId);
        let next =
            freed.or_else(|| std::iter::from_fn(|| schedule.next()).find(|function| !frontier.holds(function.0)));
        if next.is_some() || is_more {
            return next;
        }
        for region in frontier.distribute(executor.runner.farm().as_ref()) {
            let functions: Vec<SymbolId> = region.functions.iter().copied().map(SymbolId).collect();
            let cutout = cut((graph, self.scope), executor.runner.toolchain, &functions, &self.library);
            let Ok(cutout) = wire::encode(&cutout).map(Blob::new) else {
                frontier.note_return(&region);
                continue;
            };
            let key = executor.runner.send_region(job::Region { cutout }, region.size);
            executor.timeline.note_lap("region", functions.len());
            self.away.insert(key, region);
        }
        frontier.take_freed().map(SymbolId)
    }

    pub fn note_simplified(&mut self, function: SymbolId) {
        self.frontier.iter_mut().for_each(|frontier| frontier.note_simplified(function.0));
    }

    pub fn are_away(&self) -> bool {
        !self.away.is_empty()
    }
}
