//! Works out why functions were rebuilt, by comparing what is in their keys with what was in them before.

use optd_jobs::Name;
use rustc_hash::{FxHashMap, FxHashSet};

use super::rebuild::{Cause, Link};
use super::revision::Revision;
use super::ripple::Ripple;
use super::trace::{Trace, Traced, TracedJob};
use crate::graph::SymbolId;
use crate::plan::manifest::{Role, Shown};
use crate::statistics::Stage;

/// Longer chains keep their start and their end.
const MAX_LINKS: usize = 12;

/// A cause, and the function to ask next.
type Lead = (Cause, Option<SymbolId>);

pub struct Explainer<'a> {
    pub trace: &'a Trace,
    pub revision: &'a Revision,
    pub ripple: &'a Ripple<'a>,
    pub invalidated: FxHashSet<&'a Name>,
    /// A cause that covers every function.
    pub overall: Option<Cause>,
    pub leads: FxHashMap<SymbolId, Lead>,
}

/// How a member of a key differs from what the key before had, the most telling first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Difference {
    /// The symbol is shown as it was, or has been edited, and is not the same.
    Changed,
    /// More or less of it is shown.
    Role,
    /// It was not shown, or is no longer.
    Presence,
}

/// The two rounds of `simplify`, and of `finish`, are told apart by their order.
fn counterpart<'t>(jobs: &[TracedJob], index: usize, old: &'t Traced) -> Option<&'t TracedJob> {
    let round = jobs[..index].iter().filter(|job| job.stage == jobs[index].stage).count();
    old.jobs.iter().filter(|job| job.stage == jobs[index].stage).nth(round)
}

impl<'a> Explainer<'a> {
    /// A function's own cause, and the links from there back to the edit.
    pub fn chain(&mut self, function: SymbolId) -> (Cause, Vec<Link>) {
        if let Some(cause) = &self.overall {
            return (cause.clone(), Vec::new());
        }
        let (own, mut next) = self.known_lead(function);
        let (mut links, mut visited) = (Vec::new(), vec![function]);
        while let Some(id) = next.filter(|id| !visited.contains(id) && visited.len() < MAX_LINKS * 8) {
            visited.push(id);
            let cause;
            (cause, next) = self.known_lead(id);
            // A function whose keys are as they were did not cause anything.
            if cause != Cause::NotCached {
                links.truncate(MAX_LINKS - 2);
                links.push(Link { function: self.trace.name(id), cause });
            }
        }
        (own, links)
    }

    fn known_lead(&mut self, id: SymbolId) -> Lead {
        let lead = self.leads.get(&id).cloned().unwrap_or_else(|| self.lead(id));
        self.leads.entry(id).or_insert(lead).clone()
    }

    fn lead(&self, id: SymbolId) -> Lead {
        let Some((function, old)) = self.trace.get(id).zip(self.revision.before(self.trace, id)) else {
            return (Cause::New, None);
        };
        let is_same =
            |index| counterpart(&function.jobs, index, old).is_some_and(|it| it.key == function.jobs[index].key);
        let is_own = |index: usize| function.jobs[index].stage != Stage::Narrow;
        let changed: Vec<usize> = (0..function.jobs.len()).filter(|&index| is_own(index) && !is_same(index)).collect();
        if function.key(Stage::Unsplit).is_some() && !changed.is_empty() {
            (Cause::UnsplitChanged, None)
        } else if old.key(Stage::Unsplit).is_some() && !changed.is_empty() {
            (Cause::WasWhole, None)
        } else if old.source() != function.source() {
            (Cause::Edited, None)
        } else if self.invalidated.contains(&function.name) {
            (Cause::Invalidated, None)
        } else if changed.is_empty() {
            (Cause::NotCached, None)
        } else if let Some((steps, next)) = self.ripple.cause(id) {
            (Cause::ConclusionsChanged { steps }, next)
        } else {
            self.changed_member(function, old, &changed)
        }
    }

    /// The most telling difference in the jobs whose keys have changed.
    fn changed_member(&self, function: &Traced, old: &Traced, changed: &[usize]) -> Lead {
        let pairs = changed.iter().map(|&index| (&function.jobs[index], counterpart(&function.jobs, index, old)));
        let differences = pairs.clone().filter_map(|(now, before)| Some(self.differences(now, before?))).flatten();
        let best = differences
            .min_by_key(|&(difference, role, symbol, _)| (difference, role, symbol.is_literal, &symbol.name));
        let concluded = |function: &Traced| function.solved.as_ref().and_then(|solved| solved.concluded);
        let is_needed = pairs.clone().any(|(now, before)| before.is_none() && now.stage != Stage::Solve)
            && changed.iter().all(|&index| old.key(function.jobs[index].stage).is_none());
        match best {
            Some((Difference::Changed, role, symbol, id)) => {
                let (next, symbol) = (id.filter(|_| symbol.is_function()), symbol.name.clone());
                match role {
                    Role::Imported(_) => (Cause::ImportChanged { symbol }, next),
                    Role::Constant | Role::Subject => (Cause::ValueChanged { symbol }, None),
                    Role::Settled => (Cause::AttributesChanged { symbol }, next),
                    Role::Withheld | Role::Declared => (Cause::DeclarationChanged { symbol }, None),
                }
            }
            _ if is_needed => (Cause::NowNeeded, None),
            _ if concluded(function) != concluded(old) => (Cause::ConclusionsChanged { steps: Vec::new() }, None),
            Some((.., symbol, _)) => (Cause::ViewChanged { symbol: symbol.name.clone() }, None),
            // All that is left is what it is told of itself, such as whether it needs a landing pad.
            None => (Cause::ViewChanged { symbol: function.name.clone() }, None),
        }
    }

    /// The members other than the first in which two units differ. Those that are still there come with their ids.
    fn differences(
        &self,
        now: &TracedJob,
        before: &TracedJob,
    ) -> Vec<(Difference, Role, &'a Traced, Option<SymbolId>)> {
        let (trace, revision) = (self.trace, self.revision);
        let prints = |job: &TracedJob| job.members.iter().map(|it| (it.role, it.print)).collect::<FxHashSet<_>>();
        let (prints_now, prints_before) = (prints(now), prints(before));
        let is_intrinsic = |symbol: &Traced| symbol.name.starts_with("llvm.");
        let former =
            |shown: &Shown| Some((revision.former(trace, shown.symbol).filter(|it| !is_intrinsic(it))?, shown.role));
        let roles: FxHashMap<u32, Role> =
            before.members.iter().filter_map(former).map(|(it, role)| (it.identity, role)).collect();

        let mut found = Vec::new();
        for shown in now.members.iter().skip(1).filter(|it| !prints_before.contains(&(it.role, it.print))) {
            let Some(symbol) = trace.get(shown.symbol).filter(|it| !is_intrinsic(it)) else { continue };
            let is_edited = symbol.is_function()
                && revision.before(trace, shown.symbol).is_some_and(|old| old.source() != symbol.source());
            let (difference, role) = match roles.get(&symbol.identity) {
                // Its value may have changed, which is not in the key.
                Some(Role::Withheld) if shown.role == Role::Withheld => (Difference::Presence, shown.role),
                Some(&role) if role == shown.role || is_edited => (Difference::Changed, role.min(shown.role)),
                Some(_) => (Difference::Role, shown.role),
                None => (Difference::Presence, shown.role),
            };
            found.push((difference, role, symbol, Some(shown.symbol)));
        }
        let lost = before.members.iter().skip(1).filter(|it| !prints_now.contains(&(it.role, it.print)));
        found.extend(lost.filter_map(former).map(|(symbol, role)| (Difference::Presence, role, symbol, None)));
        found
    }
}
