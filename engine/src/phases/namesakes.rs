//! Gives each symbol a name of its own that does not depend on history, as the solver needs.

use optd_jobs::Name;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::{Form, Graph, Place, SymbolId, Table};

/// The first of several symbols with one name keeps it. The others are `name#1` and so on.
#[derive(Default)]
pub struct Namesakes {
    /// The shared name of each symbol, and its number among those that have it.
    names: Table<Option<(Name, u32)>>,
    groups: FxHashMap<Name, Vec<SymbolId>>,
}

/// `None` for what the solver is not told of, or only when a body mentions it.
fn shared_name(graph: &Graph, id: SymbolId) -> Option<Name> {
    let name = graph.name(id);
    match graph.place(id) {
        Place::Nowhere | Place::DeclaredByPass => None,
        _ if graph.birth(id) > Form::Analyzed => None,
        // Its own name changes whenever another is added above it.
        _ if graph.declaration(id).is_literal() => Some(format!("literal.{:08x}", graph.identity(id)).into()),
        _ if name.contains('#') => Some(name.replace('#', "##").into()),
        _ => Some(name.clone()),
    }
}

impl Namesakes {
    pub fn get(&self, id: SymbolId) -> Option<Name> {
        let (name, number) = self.names[id].as_ref()?;
        Some(if *number == 0 { name.clone() } else { format!("{name}#{number}").into() })
    }

    /// Takes the symbols that have come, gone or moved. Returns the others whose names change with that.
    pub fn update(&mut self, graph: &Graph, changed: &[SymbolId]) -> Vec<SymbolId> {
        let mut touched = FxHashSet::default();
        for &id in changed {
            let (before, after) = (self.names[id].as_ref().map(|(name, _)| name.clone()), shared_name(graph, id));
            if before != after {
                self.names[id] = after.clone().map(|name| (name, 0));
                if let Some(name) = &after {
                    self.groups.entry(name.clone()).or_insert_with(|| Vec::with_capacity(1)).push(id);
                }
            }
            touched.extend(before.into_iter().chain(after));
        }
        let mut renamed = Vec::new();
        for name in touched {
            let Some(group) = self.groups.get_mut(&name) else { continue };
            group.retain(|&id| self.names[id].as_ref().is_some_and(|(shared, _)| *shared == name));
            group.sort_by_cached_key(|&id| (graph.declaration(id).is_local(), graph.tie_break(id)));
            for (&id, number) in group.iter().zip(0..) {
                if self.names[id].replace((name.clone(), number)).is_some_and(|(_, before)| before != number) {
                    renamed.push(id);
                }
            }
            if group.is_empty() {
                self.groups.remove(&name);
            }
        }
        renamed
    }

    pub fn footprint(&self) -> usize {
        self.names.footprint() + self.groups.capacity() * size_of::<(Name, Vec<SymbolId>)>()
    }
}
