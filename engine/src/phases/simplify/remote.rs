//! A worker's side of a region: it takes the functions through this phase, on a graph that has only their surroundings.
//!
//! It returns each result under its job's key. The daemon plans the same jobs afterwards and looks for those keys, so a
//! mistake here can cost time but cannot change the output.

use optd_jobs::{Answer, AnyJob, Blob, Digest, Job, Optimized, wire};
use rustc_hash::{FxHashMap, FxHashSet};

use super::cutout::{Cutout, Subject};
use super::narrow::Narrowings;
use super::planner::Planner;
use crate::graph::{Census, Facets, Form, Graph, SymbolId, View};
use crate::phases::jobs::{Planned, Results};
use crate::phases::results::Bodies;
use crate::plan::manifest::Manifest;
use crate::plan::schedule::Calls;
use crate::run::batch::key_of;

struct Given {
    facets: Facets,
    callees: Vec<SymbolId>,
    cycle: Option<u32>,
}

struct Surroundings(FxHashMap<SymbolId, Given>);

impl Calls for Surroundings {
    fn callees(&self, function: SymbolId) -> &[SymbolId] {
        self.0.get(&function).map_or(&[], |given| &given.callees)
    }

    fn cycle(&self, function: SymbolId) -> Option<u32> {
        self.0.get(&function)?.cycle
    }
}

struct Remote<'r> {
    toolchain: Digest,
    surroundings: &'r Surroundings,
    /// From this one on, the symbols are those that passes have added here.
    next_id: SymbolId,
    run: &'r mut dyn FnMut(&AnyJob) -> Option<Answer>,
    answers: FxHashMap<Digest, Answer>,
}

/// `run` gives `None` for a job that fails. The result is `None` if the bytes are no region.
pub fn simplify_region(region: &Blob, run: &mut dyn FnMut(&AnyJob) -> Option<Answer>) -> Option<Vec<(Digest, Answer)>> {
    let Cutout { toolchain, options, settings, withholds, trusts_census, next_id, subjects, symbols } =
        wire::decode(&region.bytes().ok()?).ok()?;
    let mut graph = Graph::new(settings.0.into_owned(), withholds);
    let (mut census, mut surroundings) = (Census::default(), Surroundings(FxHashMap::default()));
    graph.skip_to(next_id);
    for it in symbols {
        let id = it.symbol.paste(&mut graph);
        census.assume(id, it.usage);
        let given = Given { facets: Facets::from_bits_retain(it.facets), callees: it.callees, cycle: it.cycle };
        surroundings.0.insert(id, given);
    }

    let (planner, census) = (Planner { calls: &surroundings, options: &options.0 }, trusts_census.then_some(&census));
    let mut remote = Remote { toolchain, surroundings: &surroundings, next_id, run, answers: FxHashMap::default() };
    let mut left_out = FxHashSet::default();
    for subject in &subjects {
        let can_begin = !surroundings.callees(subject.function).iter().any(|callee| left_out.contains(callee));
        if !can_begin || subject.is_due && remote.simplify(&mut graph, census, &planner, subject).is_none() {
            left_out.insert(subject.function);
        }
    }
    Some(remote.answers.into_iter().collect())
}

impl Remote<'_> {
    fn simplify(
        &mut self,
        graph: &mut Graph,
        census: Option<&Census>,
        planner: &Planner<'_, Surroundings>,
        &Subject { function, ref record, .. }: &Subject<'_>,
    ) -> Option<()> {
        let (view, mut narrowed) = (View::new(graph, census), Narrowings::default());
        if let Some(record) = record
            && let Some(planned) = planner.narrow(&view, function, &record.0).ok()?
        {
            let (manifest, reply) = self.answer(view, planned)?;
            narrowed.keep(graph, (function, &manifest), reply).ok()?;
        }
        let view = View::new(graph, census);
        let planned = planner.simplify(&view, (function, narrowed.of(function)), 0).ok()?;
        let (manifest, reply) = self.answer(view, planned)?;
        Bodies::new(Form::Simplified).keep(graph, (function, &manifest), reply).ok().map(drop)
    }

    /// `view` is the one through which the job was planned.
    fn answer(
        &mut self,
        view: View<'_>,
        planned: Planned<impl Job<Reply = Optimized>>,
    ) -> Option<(Manifest, Optimized)> {
        let is_given = |&(id, facets): &(SymbolId, Facets)| {
            id >= self.next_id || self.surroundings.0.get(&id).is_some_and(|given| given.facets.contains(facets))
        };
        view.into_reads().iter().all(is_given).then_some(())?;
        let job = planned.job.into();
        let key = key_of(self.toolchain, &job);
        if !self.answers.contains_key(&key) {
            self.answers.insert(key, (self.run)(&job)?);
        }
        Some((planned.manifest, self.answers[&key].open().ok()?))
    }
}
