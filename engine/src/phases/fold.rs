//! Finds the statics that have the same machine code or the same value, so that one can stand for all.
//!
//! Two are the same if their own bytes are, and what they refer to is the same by the round before. That never folds call
//! cycles, but unlike a linker's iteration from the other end it takes an edit no further than a few users away.

use std::collections::BTreeSet;

use optd_jobs::{Digest, Kind, Piece};
use rustc_hash::FxHashMap;

use super::resolve::Changes;
use crate::graph::{Census, Defined, Facets, Form, Graph, SymbolId};
use crate::plan::manifest::Manifest;

/// The longest chain of equal functions and literals that is folded.
const ROUNDS: usize = 6;

#[derive(Default)]
pub struct Folded([Round; ROUNDS]);

#[derive(Default)]
struct Round {
    keys: FxHashMap<SymbolId, Digest>,
    classes: BTreeSet<(Digest, SymbolId)>,
    /// Of the symbols that do not lead their class.
    leaders: FxHashMap<SymbolId, SymbolId>,
}

/// A symbol's bytes, and the symbols that they refer to.
struct Contents {
    bytes: Digest,
    references: Vec<SymbolId>,
}

impl Contents {
    /// The bytes know a static by its member's number, and a piece lists its references in the order of the IR. So equal
    /// bytes and equal lists are not enough: each reference must also be the same member.
    fn of_code(piece: &Piece, manifest: &Manifest) -> Self {
        let members: Vec<u32> = piece.references.iter().map(|it| it.symbol).collect();
        let references = members.iter().filter_map(|&member| manifest.symbol(member as usize)).collect();
        Self { bytes: Digest::of(&(&piece.object, members, manifest.holes())), references }
    }
}

impl Folded {
    /// The symbol that is emitted in the place of `id`, which mostly is `id`.
    pub fn leader(&self, id: SymbolId) -> SymbolId {
        self.0[ROUNDS - 1].leader(id)
    }

    /// `census` is that of the finished code, and `code` gives a function's piece.
    pub fn update<'p>(
        &mut self,
        graph: &mut Graph,
        (changes, census): (&Changes, &Census),
        code: impl Fn(SymbolId) -> Option<(&'p Piece, &'p Manifest)>,
    ) {
        let mut edited =
            graph.changed(Facets::DECLARATION | Facets::HOME | Facets::LIVENESS | Facets::CODE | Form::Input.facet());
        // Their order decides which one leads.
        let reshaped = changes.reshaped.iter().filter(|input| graph.slots.contains_key(input));
        edited.extend(reshaped.flat_map(|&input| graph.residents(input)));

        let mut stale = FxHashMap::default();
        let (mut earlier, mut moved): (Option<&Round>, _) = (None, Vec::new());
        for round in &mut self.0 {
            for id in edited.drain(..).chain(moved.into_iter().flat_map(|id| census.users(id))) {
                stale.entry(id).or_insert_with(|| contents(graph, census, id, &code));
            }
            let key = |id: SymbolId, Contents { bytes, references }: &Contents| {
                let leader = |&used| (used != id).then(|| earlier.map_or(used, |round| round.leader(used)));
                Digest::of(&(bytes, references.iter().map(leader).collect::<Vec<_>>()))
            };
            moved = round.update(graph, stale.iter().map(|(&id, it)| (id, it.as_ref().map(|it| key(id, it)))));
            earlier = Some(round);
        }
        for id in moved {
            graph.note(id, Facets::LIVENESS);
        }
    }

    pub fn footprint(&self) -> usize {
        let each = size_of::<(Digest, SymbolId)>();
        let round = |it: &Round| (it.keys.capacity() + it.classes.len() * 3 / 2) * each + it.leaders.capacity() * 8;
        self.0.iter().map(round).sum()
    }
}

/// `None` unless the symbol is emitted, stands alone and has an address that means nothing.
fn contents<'p>(
    graph: &Graph,
    census: &Census,
    id: SymbolId,
    code: impl Fn(SymbolId) -> Option<(&'p Piece, &'p Manifest)>,
) -> Option<Contents> {
    let (declaration, usage) = (graph.declaration(id), census.usage(id));
    let is_due = usage.reachable && declaration.is_emitted && declaration.defined == Defined::Split;
    let is_tied = declaration.is_root || declaration.has_section || declaration.comdat.is_some();
    if !is_due || !declaration.is_sealed() || is_tied || declaration.companions().next().is_some() {
        return None;
    }
    let is_unnamed = declaration.binding.unnamed_address > 0;
    if declaration.kind == Kind::Function {
        // A debugger must find each function at an address of its own.
        let (piece, manifest) = code(id).filter(|(_, manifest)| manifest.origins.is_empty())?;
        (is_unnamed || !usage.address_taken).then(|| Contents::of_code(piece, manifest))
    } else {
        let version = graph.at(id, Form::Input).filter(|_| declaration.is_literal() && is_unnamed)?;
        let references = version.references.iter().map(|edge| edge.symbol).collect();
        Some(Contents { bytes: Digest::of(&(&version.header, &version.body, &version.immediates)), references })
    }
}

impl Round {
    fn leader(&self, id: SymbolId) -> SymbolId {
        self.leaders.get(&id).copied().unwrap_or(id)
    }

    /// Returns the symbols whose leader has changed.
    fn update(&mut self, graph: &Graph, keys: impl Iterator<Item = (SymbolId, Option<Digest>)>) -> Vec<SymbolId> {
        let (mut touched, mut moved) = (BTreeSet::new(), Vec::new());
        for (id, key) in keys {
            if let Some(before) = self.keys.remove(&id) {
                self.classes.remove(&(before, id));
                touched.insert(before);
            }
            if let Some(key) = key {
                self.keys.insert(id, key);
                self.classes.insert((key, id));
                touched.insert(key);
            } else if self.leaders.remove(&id).is_some() {
                moved.push(id);
            }
        }
        for key in touched {
            let members = self.classes.range((key, SymbolId(0))..=(key, SymbolId(u32::MAX))).map(|&(_, id)| id);
            // The last leads, since libraries come last on a command line and are edited least.
            let Some(leader) = members.clone().max_by_key(|&id| graph.rank(id)) else { continue };
            for id in members {
                let before = if id == leader { self.leaders.remove(&id) } else { self.leaders.insert(id, leader) };
                moved.extend((before.unwrap_or(id) != leader).then_some(id));
            }
        }
        moved
    }
}

#[cfg(test)]
mod tests {
    use optd_jobs::{Blob, Reference, Uses};

    use super::*;
    use crate::plan::manifest::{Role, Shown};

    #[test]
    fn code_whose_placeholders_mean_each_others_symbols_is_not_equal() {
        let contents = |members: [u32; 2], mentioned: [u32; 2]| {
            let members = members.map(|id| Shown { symbol: SymbolId(id), role: Role::Declared, print: 0 }).into();
            let references = mentioned.map(|member| Reference::new(member, Uses::ESCAPES)).into();
            let piece = Piece {
                object: Blob::new(b"the same code".into()),
                references,
                captions: Vec::new(),
                warnings: Vec::new(),
            };
            let Contents { bytes, references } = Contents::of_code(&piece, &Manifest::plain(members));
            (bytes, references)
        };
        assert!(contents([7, 8], [0, 1]) != contents([8, 7], [1, 0]));
    }
}
