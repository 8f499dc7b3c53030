//! A region, with as much of the graph around it as its jobs are likely to read.
//!
//! What they do read depends on results that are not there yet. So each symbol comes with the facets that it has been given,
//! and the worker leaves a function to the daemon if its plan reads any other.

use bincode::{Decode, Encode};
use optd_jobs::{Constants, Digest, Kind, Options, Settings, Uses};
use optd_passes::Record;
use rustc_hash::FxHashMap;

use super::scope::Scope;
use crate::graph::{Copied, Edge, Facets, Form, Graph, Lent, SymbolId, Usage, View};
use crate::plan::compose::{NESTED_DEPTH, shown_value};
use crate::plan::imports::{Import, Rule, Site, is_pasted};
use crate::plan::schedule::Calls;

/// An import's callees can be imported with it, and each caller further up that inlines both sees one level deeper.
const IMPORT_DEPTH: u32 = 3;

#[derive(Encode, Decode)]
pub struct Cutout<'g> {
    pub toolchain: Digest,
    pub options: Lent<'g, Options>,
    pub settings: Lent<'g, Settings>,
    pub withholds: bool,
    pub trusts_census: bool,
    /// The first id that the daemon has not used.
    pub next_id: SymbolId,
    /// Callees first.
    pub subjects: Vec<Subject<'g>>,
    pub symbols: Vec<Surrounding<'g>>,
}

#[derive(Encode, Decode)]
pub struct Subject<'g> {
    pub function: SymbolId,
    pub is_due: bool,
    pub record: Option<Lent<'g, Record>>,
}

#[derive(Encode, Decode)]
pub struct Surrounding<'g> {
    pub symbol: Copied<'g>,
    /// The bits of the [`Facets`] that are as in the daemon's graph.
    pub facets: u16,
    pub usage: Usage,
    pub callees: Vec<SymbolId>,
    pub cycle: Option<u32>,
}

/// How much of a symbol goes along.
#[derive(Clone, Copy, Default)]
struct Wanted {
    is_subject: bool,
    /// Its bodies and outlines that are copied, and those that need not be.
    facets: Facets,
    implied: Facets,
    /// How many more levels of imports, or of constants, have been followed from it.
    depth: u32,
}

struct Cutter<'c> {
    view: &'c View<'c>,
    scope: Scope<'c>,
    wanted: FxHashMap<SymbolId, Wanted>,
    /// Bodies whose references are yet to be followed, each with the subject that leads to it and the levels that are left.
    bodies: Vec<(SymbolId, Form, SymbolId, u32)>,
}

/// `library` has the functions that passes may add calls of.
pub fn cut<'g>(
    (graph, scope): (&'g Graph, Scope<'g>),
    toolchain: Digest,
    functions: &[SymbolId],
    library: &[SymbolId],
) -> Cutout<'g> {
    let Scope { order, mode, .. } = scope;
    let view = View::new(graph, order.trusted_census(mode));
    let mut cutter = Cutter { view: &view, scope, wanted: FxHashMap::default(), bodies: Vec::new() };
    for &function in functions {
        cutter.declare(function, 0);
        for id in view.with_labels(function) {
            let facets = Facets::OUTLINE | Form::Analyzed.facet() | Form::Solved.facet();
            cutter.wanted.insert(id, Wanted { is_subject: true, facets, implied: Form::Simplified.facet(), depth: 0 });
            cutter.bodies.push((id, Form::Solved, function, IMPORT_DEPTH));
        }
    }
    cutter.follow_bodies();
    library.iter().for_each(|&id| cutter.declare(id, 0));

    // Neighbours in an input are alike, so in this order they compress better.
    let mut wanted = Vec::from_iter(cutter.wanted);
    wanted.sort_unstable_by_key(|&(id, _)| id);

    let subject = |&function: &SymbolId| Subject {
        function,
        is_due: scope.is_due(&view, function),
        record: scope.record(function).map(Lent::from),
    };
    let surrounding = |(id, Wanted { is_subject, facets, implied, .. })| {
        let has_callees = facets.contains(Form::Solved.facet());
        let mut given = facets | implied | Facets::DECLARATION | Facets::HOME | Facets::USAGE;
        given.set(Facets::ORDER, has_callees);
        Surrounding {
            symbol: Copied::of(graph, id, facets, if is_subject { Form::Solved } else { Form::Simplified }),
            facets: given.bits(),
            usage: order.census.usage(id),
            callees: if has_callees { order.callees(id).into() } else { Vec::new() },
            cycle: order.cycle(id),
        }
    };
    Cutout {
        toolchain,
        options: Lent::from(&mode.options),
        settings: Lent::from(&graph.settings),
        withholds: graph.withholds,
        trusts_census: order.trusted_census(mode).is_some(),
        next_id: graph.next_id(),
        subjects: functions.iter().map(subject).collect(),
        symbols: wanted.into_iter().map(surrounding).collect(),
    }
}

impl Cutter<'_> {
    fn follow_bodies(&mut self) {
        let (graph, order) = (self.view.unnoted(), self.scope.order);
        while let Some((user, form, importer, depth)) = self.bodies.pop() {
            let Some(body) = graph.at(user, form) else { continue };
            let settled = if form == Form::Solved { order.callees(user) } else { &body.settled };
            for &edge in &body.references {
                self.declare(edge.symbol, NESTED_DEPTH);
                if settled.binary_search(&edge.symbol).is_ok() {
                    self.settle(edge, importer, depth);
                }
            }
        }
    }

    /// With the values of constants to that depth.
    fn declare(&mut self, id: SymbolId, depth: u32) {
        let (mut next, mut pending) = (Some((id, depth)), Vec::new());
        while let Some((id, depth)) = next.take().or_else(|| pending.pop()) {
            let (is_new, declaration) = (!self.wanted.contains_key(&id), self.view.unnoted().declaration(id));
            if is_new {
                pending.extend(declaration.host.iter().chain(&declaration.guests).map(|&other| (other, 0)));
            }
            let wanted = self.wanted.entry(id).or_default();
            let value = match declaration.kind {
                Kind::Variable if wanted.depth < depth => shown_value(self.view, id),
                Kind::Alias if is_new => self.view.at(id, Form::Input),
                _ => continue,
            };
            // A value that no job is shown is as good as none.
            (wanted.depth, wanted.implied) = (depth, wanted.implied | Form::Input.facet());
            wanted.facets.set(Form::Input.facet(), value.is_some());
            let targets = value.iter().flat_map(|value| &value.references);
            pending.extend(targets.map(|edge| (edge.symbol, depth.saturating_sub(1))));
        }
    }

    /// For a call of a function that is simplified before its caller.
    fn settle(&mut self, call: Edge, importer: SymbolId, depth: u32) {
        let (view, callee) = (self.view, call.symbol);
        for &id in view.unnoted().declaration(callee).guests.iter().chain([&callee]) {
            self.wanted.entry(id).or_default().facets |= Facets::OUTLINE;
        }
        let wanted = self.wanted.entry(callee).or_default();
        if wanted.is_subject || wanted.depth >= depth {
            return;
        }
        // Inlining can put the call into a loop, and give it any arguments.
        let uses = call.uses | Uses::WARM | Uses::IN_LOOP | Uses::PASSES_LOCAL | Uses::PASSES_CONSTANT;
        let call = Edge { uses, constants: Constants(u16::MAX), ..call };
        let rule = Rule { view, options: &self.scope.mode.options, importer };
        let site = if depth == IMPORT_DEPTH { Site::Own } else { Site::Exposed };
        let in_cycle = self.scope.order.cycle(callee).and_then(|_| rule.decide_in_cycle(call, site));
        for form in rule.decide(call, site, Form::Simplified).into_iter().chain(in_cycle).map(Import::form) {
            wanted.facets |= form.facet();
            wanted.depth = depth;
            // The calls of a body that is pasted count as its caller's own.
            self.bodies.push((callee, form, importer, depth - u32::from(!is_pasted(view, callee))));
        }
    }
}
