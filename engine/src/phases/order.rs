//! Which functions can run, and the order in which they are simplified: callees first, with call cycles cut.

use std::collections::BTreeSet;

use optd_jobs::Uses;
use optd_passes::Condensation;
use rustc_hash::FxHashMap;

use super::mode::Mode;
use super::reach;
use crate::graph::{Census, Facets, Form, Graph, SymbolId, SymbolReaders, Table, View};
use crate::plan::cuts::{self, Call, Stake};
use crate::plan::imports::{Import, Rule};
use crate::plan::schedule::{Calls, Layers};

pub struct Order {
    /// Of the solved bodies.
    pub census: Census,
    callers: Table<Option<Box<Caller>>>,
    cycles: Condensation,
    readers: SymbolReaders,
    calls: usize,
}

#[derive(Default)]
struct Caller {
    calls: Box<[(SymbolId, Stake)]>,
    /// The largest function is the least likely to be inlined. This is rounded so that small edits keep it so.
    magnitude: u32,
    /// The callees that are simplified before it. Sorted.
    kept: Box<[SymbolId]>,
    /// How many functions of its cycle have to be simplified one after the other before it can be.
    height: u32,
}

impl Default for Order {
    fn default() -> Self {
        let (census, callers, readers, calls) = Default::default();
        Self { census, callers, cycles: Condensation::with_room_below(), readers, calls }
    }
}

impl Calls for Order {
    fn callees(&self, function: SymbolId) -> &[SymbolId] {
        self.callers[function].as_ref().map_or(&[], |caller| &caller.kept)
    }

    fn cycle(&self, function: SymbolId) -> Option<u32> {
        self.cycles.cycle(function.0).map(|members| members[0])
    }
}

impl Layers for Order {
    fn level(&self, function: SymbolId) -> u64 {
        let height = self.callers[function].as_ref().map_or(0, |caller| caller.height);
        u64::from(self.cycles.level(function.0)) << 32 | u64::from(height)
    }
}

/// They matter only within a cycle.
fn stakes(rule: Rule<'_>) -> Box<[(SymbolId, Stake)]> {
    let edges = rule.view.references(rule.importer, Form::Solved).iter().copied();
    let calls =
        edges.filter(|&edge| edge.uses.contains(Uses::CALLED) && edge.symbol != rule.importer && rule.is_known(edge));
    let stake = |call| match rule.decide(call, rule.site_in_cycle(), Form::Solved) {
        None => Stake::Attributes,
        Some(_) if rule.is_forced(call) => Stake::ForcedInlining,
        Some(Import::LastCall) => Stake::LastCall,
        Some(Import::Shared | Import::Ungrown) => Stake::Inlining,
    };
    calls.map(|call| (call.symbol, stake(call))).collect()
}

impl Order {
    /// Whether it is a function that can run.
    pub fn has(&self, id: SymbolId) -> bool {
        self.callers[id].is_some()
    }

    /// What jobs may be told of how symbols are used.
    pub fn trusted_census(&self, mode: &Mode) -> Option<&Census> {
        mode.optimizes().then_some(&self.census)
    }

    pub fn footprint(&self) -> usize {
        let calls = self.calls * size_of::<(SymbolId, Stake, SymbolId)>();
        let callers = self.callers.footprint() / size_of::<usize>() * size_of::<Caller>() / 2;
        self.census.footprint() + self.cycles.footprint() + self.readers.footprint() + callers + calls
    }

    pub fn update(&mut self, graph: &mut Graph, mode: &Mode) {
        let edges = |graph: &Graph, id| reach::references(graph, id, Form::Solved);
        reach::recount(&mut self.census, graph, (Form::Solved.facet(), Facets::USAGE), edges);

        // These bear on a function's rank.
        let mut edited = graph.changed(Facets::DECLARATION | Facets::HOME);
        for id in self.readers.of(graph.log()) {
            edited.extend(self.weigh(graph, mode, id).then_some(id));
        }
        let regrouped: Vec<SymbolId> = self.cycles.settle().into_iter().map(SymbolId).collect();
        let mut cycles = BTreeSet::new();
        for &id in edited.iter().chain(&regrouped) {
            match (self.cycles.cycle(id.0), &self.callers[id]) {
                (Some(members), _) => _ = cycles.insert(members[0]),
                (None, Some(caller)) => self.keep(graph, id, caller.calls.iter().map(|call| call.0).collect(), 0),
                (None, None) => {}
            }
        }
        for first in cycles {
            self.cut(graph, first);
        }
        for id in regrouped {
            graph.note(id, Facets::ORDER);
        }
    }

    /// Finds what is at stake in each call of a symbol. Returns whether that, or its magnitude, has changed.
    fn weigh(&mut self, graph: &mut Graph, mode: &Mode, id: SymbolId) -> bool {
        let view = View::new(graph, self.trusted_census(mode));
        view.read(id, Facets::USAGE);
        let body =
            view.at(id, Form::Solved).filter(|_| view.declaration(id).is_function() && self.census.is_reachable(id));
        let rule = Rule { view: &view, options: &mode.options, importer: id };
        let after = body.map(|body| (stakes(rule), body.size.saturating_add(1).ilog2()));
        let reads = view.into_reads();
        self.readers.set(id, reads);

        let before = self.callers[id].as_ref().map(|caller| (&caller.calls, caller.magnitude));
        if before == after.as_ref().map(|(calls, magnitude)| (calls, *magnitude)) {
            return false;
        }
        self.calls -= before.map_or(0, |(calls, _)| calls.len());
        if before.is_some() != after.is_some() {
            graph.note(id, Facets::ORDER);
        }
        self.cycles.set_successors(id.0, after.iter().flat_map(|(calls, _)| calls).map(|call| call.0.0));
        self.callers[id] = after.map(|(calls, magnitude)| {
            self.calls += calls.len();
            Box::new(Caller { calls, magnitude, ..*self.callers[id].take().unwrap_or_default() })
        });
        true
    }

    fn cut(&mut self, graph: &mut Graph, first: u32) {
        let members = self.cycles.cycle(first).into_iter().flat_map(|members| members.iter().copied().map(SymbolId));
        let mut members: Vec<(SymbolId, &Caller)> =
            members.filter_map(|id| Some((id, self.callers[id].as_deref()?))).collect();
        members.sort_by(|&(a, one), &(b, other)| {
            let by_name = (one.magnitude, graph.name(a)).cmp(&(other.magnitude, graph.name(b)));
            by_name.then_with(|| graph.tie_break(a).cmp(&graph.tie_break(b)))
        });
        let ranks: FxHashMap<SymbolId, u32> = members.iter().map(|&(id, _)| id).zip(0..).collect();

        let (mut inside, mut kept) = (Vec::new(), vec![Vec::new(); members.len()]);
        for (&(_, member), caller) in members.iter().zip(0..) {
            for &(id, stake) in &member.calls {
                match ranks.get(&id) {
                    Some(&callee) => inside.push(Call { caller, callee, stake }),
                    None => kept[caller as usize].push(id),
                }
            }
        }
        let inside = cuts::without_cycles(inside);
        let members: Vec<SymbolId> = members.into_iter().map(|(id, _)| id).collect();
        for call in &inside {
            kept[call.caller as usize].push(members[call.callee as usize]);
        }
        for ((&id, kept), height) in members.iter().zip(kept).zip(cuts::heights(members.len(), &inside)) {
            self.keep(graph, id, kept, height);
        }
    }

    fn keep(&mut self, graph: &mut Graph, id: SymbolId, mut callees: Vec<SymbolId>, height: u32) {
        let Some(caller) = &mut self.callers[id] else { return };
        callees.sort_unstable();
        callees.dedup();
        if *caller.kept != callees {
            caller.kept = callees.into();
            graph.note(id, Facets::ORDER);
        }
        caller.height = height;
    }
}
