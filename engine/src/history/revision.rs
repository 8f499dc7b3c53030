//! A trace beside what it was before the last build.

use optd_jobs::Name;
use rustc_hash::{FxHashMap, FxHashSet};

use super::trace::{Trace, Traced};
use crate::graph::SymbolId;

/// The entries of a trace that one build has replaced.
#[derive(Default)]
pub struct Revision {
    /// The ids that have been written anew, sorted.
    pub written: Vec<SymbolId>,
    /// By their ids before.
    pub displaced: FxHashMap<SymbolId, Box<Traced>>,
    /// The id that each of the functions among `written` had before.
    ancestors: FxHashMap<SymbolId, SymbolId>,
}

impl Revision {
    /// Unless ids are `comparable`, every entry has been displaced, and functions are told by their names.
    pub fn new(
        trace: &Trace,
        written: Vec<SymbolId>,
        displaced: FxHashMap<SymbolId, Box<Traced>>,
        comparable: bool,
    ) -> Self {
        let functions = || written.iter().filter_map(|&id| Some((id, trace.get(id).filter(|it| it.is_function())?)));
        let is_same = |id: &SymbolId| comparable && displaced.get(id).is_some_and(|old| old.is_function());
        let mut ancestors: FxHashMap<_, _> = functions().map(|(id, _)| id).filter(is_same).map(|id| (id, id)).collect();

        let mut namesakes: FxHashMap<(&Name, Option<u32>), Vec<SymbolId>> = FxHashMap::default();
        let mut orphans: Vec<_> =
            displaced.iter().filter(|(id, old)| old.is_function() && !ancestors.contains_key(id)).collect();
        orphans.sort_unstable_by_key(|&(&id, _)| std::cmp::Reverse(id));
        for (&id, old) in orphans {
            for source in [old.source(), None] {
                namesakes.entry((&old.name, source)).or_default().push(id);
            }
        }
        // Of several statics with one name, those that are as they were go first.
        let mut taken = FxHashSet::default();
        for by_source in [true, false] {
            for (id, function) in functions() {
                let candidates = namesakes.get_mut(&(&function.name, function.source().filter(|_| by_source)));
                if let Some(candidates) = candidates.filter(|_| !ancestors.contains_key(&id))
                    && let Some(ancestor) = std::iter::from_fn(|| candidates.pop()).find(|&old| taken.insert(old))
                {
                    ancestors.insert(id, ancestor);
                }
            }
        }
        Self { written, displaced, ancestors }
    }

    /// A function as it was. `None` if it is new.
    pub fn before<'t>(&'t self, trace: &'t Trace, function: SymbolId) -> Option<&'t Traced> {
        match self.written.binary_search(&function) {
            Ok(_) => self.displaced.get(self.ancestors.get(&function)?).map(Box::as_ref),
            Err(_) => trace.get(function),
        }
    }

    /// The symbol that had an id before.
    pub fn former<'t>(&'t self, trace: &'t Trace, id: SymbolId) -> Option<&'t Traced> {
        self.displaced.get(&id).map(Box::as_ref).or_else(|| trace.get(id))
    }

    /// The functions that have been written anew.
    pub fn functions<'t>(&'t self, trace: &'t Trace) -> impl Iterator<Item = (SymbolId, &'t Traced)> {
        self.written.iter().filter_map(|&id| Some((id, trace.get(id).filter(|symbol| symbol.is_function())?)))
    }

    /// Lets each function keep the account of its last rebuild.
    pub fn hand_down(mut self, trace: &mut Trace) {
        for (id, ancestor) in self.ancestors {
            if let Some((function, old)) = trace.symbols[id].as_mut().zip(self.displaced.remove(&ancestor)) {
                function.rebuild = function.rebuild.take().or(old.rebuild);
            }
        }
    }
}
