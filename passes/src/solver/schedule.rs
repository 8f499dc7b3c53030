//! Takes each pass to the functions that an edit reaches, and no further than their facts change.
//!
//! The facts that a pass finds for a function, or for a call cycle, are a pure function of those of its neighbours in
//! this pass and of its own in the pass before. They are found afresh whenever one of those has changed, so they never
//! depend on what they were.

use super::callers::Witnesses;
use super::cycle;
use super::facts::{Facts, Summary, uniform};
use super::pass::Pass;
use super::program::{Changes, calls};
use super::symbol::FunctionSymbol;
use super::worklist::{Reason, Worklist};
use crate::Fact;
use crate::ir::Type;

/// The functions that a solve has visited, some of them more than once.
#[derive(Default)]
pub(super) struct Visits {
    pub evaluated: Vec<u32>,
    /// Those with another final evaluation, each with the place of the one that it had.
    pub replaced: Vec<(u32, Option<usize>)>,
    pub steps: u64,
}

pub(super) fn run(facts: Facts, witnesses: &mut Witnesses, changes: &Changes) -> Visits {
    let worklist = Worklist::new(&facts.program.graph);
    let mut schedule = Schedule { facts, witnesses, worklist, visits: Visits::default() };
    schedule.seed(changes);
    for pass in Pass::all() {
        while let Some(entries) = schedule.worklist.pop(pass) {
            schedule.visit(&entries, pass);
        }
    }
    Visits { steps: schedule.facts.steps + schedule.worklist.pushed, ..schedule.visits }
}

struct Schedule<'a, 'w> {
    facts: Facts<'a>,
    witnesses: &'w mut Witnesses,
    worklist: Worklist<'a>,
    visits: Visits,
}

impl Schedule<'_, '_> {
    fn seed(&mut self, changes: &Changes) {
        for (id, before) in &changes.functions {
            self.seed_function(*id, before.as_ref());
        }
        for &id in &changes.regrouped {
            self.forget_callers(id);
        }
        for pass in Pass::all() {
            for &id in &changes.regrouped {
                self.worklist.push(pass, id, Reason::Edited);
            }
            for &id in &changes.users {
                self.worklist.push(pass, id, Reason::Input);
            }
        }
    }

    /// As far as its signature stays, a function keeps its facts, so that only a change in them reaches its callers.
    fn seed_function(&mut self, id: u32, before: Option<&FunctionSymbol>) {
        let (program, after) = (self.facts.program, self.facts.program.function(id));
        let [old, new] = [before, after].map(|function| Some(&function?.record.signature));
        if old.map(|it| it.result) != new.map(|it| it.result) {
            self.facts.summaries[id as usize].result_type = new.map_or(Type::Void, |it| it.result);
            for pass in Pass::all().filter(|pass| !pass.finds_arguments()) {
                let result = &mut self.facts.summaries[id as usize].results[pass.trip()];
                if std::mem::replace(result, Fact::Any) != Fact::Any {
                    self.notify_callers(id, pass);
                }
            }
        }
        if after.is_none() {
            self.facts.summaries[id as usize] = Summary::default();
            self.witnesses.forget(id);
        } else if old.map(|it| &it.parameters) != new.map(|it| &it.parameters) {
            self.forget_callers(id);
        }
        for pass in Pass::all() {
            if after.is_some() {
                self.worklist.push(pass, id, Reason::Edited);
            }
            for (callee, _) in before.into_iter().chain(after).filter(|_| pass.finds_arguments()).flat_map(calls) {
                if program.depends_on_callers(callee) {
                    self.worklist.push(pass, callee, Reason::Caller(id));
                }
            }
        }
    }

    /// Lets what the callers pass be anything, which bounds their next join whoever they are.
    fn forget_callers(&mut self, id: u32) {
        let (function, summary) = (self.facts.function(id), &mut self.facts.summaries[id as usize]);
        let unknown = summary.share(&uniform(function, Fact::Any));
        summary.from_outside.fill(unknown);
    }

    /// Brings one function or call cycle up to date, and passes on what changes.
    fn visit(&mut self, entries: &[(u32, Reason)], pass: Pass) {
        let (graph, first) = (&self.facts.program.graph, entries[0].0);
        let members = graph.members(&first);
        let is_cycle = members.len() > 1 || graph.successors(first).binary_search(&first).is_ok();
        let mut is_due = false;
        for entries in entries.chunk_by(|a, b| a.0 == b.0) {
            is_due |= pass.finds_arguments() && self.join_callers(entries, pass);
            let has = |reason| entries.iter().any(|entry| entry.1 == reason);
            is_due = is_due
                || has(Reason::Edited)
                || (has(Reason::Input) && !(is_cycle && self.facts.is_current(entries[0].0, pass)));
        }
        if !is_due {
            return;
        }

        let restart = |&member: &u32| {
            let (summary, memory) = (&self.facts.summaries[member as usize], &mut self.facts.memories[member as usize]);
            memory.restart(pass);
            (summary.arguments[pass.trip()].clone(), summary.results[pass.trip()].clone(), memory.last_place(pass))
        };
        let before: Vec<_> = members.iter().map(restart).collect();
        if is_cycle {
            cycle::settle(&mut self.facts, members, pass)
        } else {
            self.settle_alone(first, pass)
        }
        self.visits.evaluated.extend(members);

        for (&member, (arguments, result, place)) in members.iter().zip(before) {
            let summary = &self.facts.summaries[member as usize];
            if summary.arguments[pass.trip()] != arguments
                && let Some(next) = pass.next()
            {
                self.worklist.push(next, member, Reason::Input);
            }
            if summary.results[pass.trip()] != result {
                self.notify_callers(member, pass);
            }
            if self.facts.memories[member as usize].last_place(pass) != place {
                match place {
                    Some(place) if pass.finds_arguments() => self.notify_callees(member, pass, place),
                    _ if pass == Pass::LAST => self.visits.replaced.push((member, place)),
                    _ => {}
                }
            }
        }
    }

    /// Returns whether the callers outside a function's call cycle pass something else. `entries` are that function's.
    fn join_callers(&mut self, entries: &[(u32, Reason)], pass: Pass) -> bool {
        if entries.iter().all(|entry| entry.1 == Reason::Input) {
            return false;
        }
        let caller = |entry: &(u32, Reason)| if let Reason::Caller(caller) = entry.1 { Some(caller) } else { None };
        let (id, changed) = (entries[0].0, Vec::from_iter(entries.iter().filter_map(caller)));
        let joined = self.witnesses.join(&mut self.facts, id, pass, &changed);
        let summary = &mut self.facts.summaries[id as usize];
        let has_changed = *summary.from_outside[pass.trip()] != *joined;
        summary.from_outside[pass.trip()] = summary.share(&joined);
        has_changed
    }

    fn settle_alone(&mut self, id: u32, pass: Pass) {
        if pass.finds_arguments() {
            let summary = &mut self.facts.summaries[id as usize];
            summary.arguments[pass.trip()] = summary.from_outside[pass.trip()].clone();
        }
        self.facts.evaluate(id, pass);
        if !pass.finds_arguments() {
            self.facts.summaries[id as usize].results[pass.trip()] = self.facts.returned(id, pass);
        }
    }

    /// The result that `pass` finds has changed. Callers in the same call cycle have seen that, but only in this pass.
    fn notify_callers(&mut self, id: u32, pass: Pass) {
        let graph = &self.facts.program.graph;
        for caller in graph.predecessors(id) {
            if !graph.are_together(caller, id) {
                self.worklist.push(pass, caller, Reason::Input);
            }
            if let Some(next) = pass.next() {
                self.worklist.push(next, caller, Reason::Input);
            }
        }
    }

    /// Tells each callee whose calls are not as they were under the evaluation at the place `before`.
    fn notify_callees(&mut self, id: u32, pass: Pass, before: usize) {
        let program = self.facts.program;
        let (before, after) = (self.facts.memories[id as usize].at(before), self.facts.evaluation(id, pass));
        for (callee, calls) in calls(self.facts.function(id)) {
            let mut nodes = calls.arguments.iter().filter_map(|argument| argument.1).chain([calls.reached]);
            if nodes.any(|node| before.fact(node) != after.fact(node))
                && program.depends_on_callers(callee)
                && !program.graph.are_together(id, callee)
            {
                self.worklist.push(pass, callee, Reason::Caller(id));
            }
        }
    }
}
