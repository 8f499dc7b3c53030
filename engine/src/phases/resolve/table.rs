//! The symbol table: which inputs mention each symbol, and which mention prevails.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use optd_jobs::{Binding, Digest, Failure, Fallback, Linkage, Name, Reason, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

use super::choice::{self, Candidate, Clash};
use super::marks::{Mark, Marks};
use crate::graph::{Graph, InputId, Slot, SymbolId, Table};
use crate::names::demangle;
use crate::summary::Parts;
use crate::verdicts::{Verdict, Verdicts};

/// An input, and a symbol's number there.
pub type Mention = (InputId, u32);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Resolution {
    pub prevailing: Mention,
    pub binding: Binding,
    /// Those of all inputs.
    pub marks: Mark,
    /// The linker's, on all inputs. If none of them prevails, [`Self::prevailing`] is only the best that they have.
    pub verdict: Option<Verdict>,
}

impl Resolution {
    /// Whether the linker takes the definition from elsewhere, if there is one.
    pub fn has_lost(&self) -> bool {
        self.verdict.is_some_and(|verdict| !verdict.contains(Verdict::PREVAILING))
    }
}

/// What tells the symbols that belong to one input apart: a name or a literal's contents, and how many came before with
/// the same.
#[derive(PartialEq, Eq, Hash)]
enum LocalKey {
    Named(Name, u32),
    Literal(Digest, u32),
}

/// The inputs' arrays with appending linkage stay apart, since the linker is going to join them.
fn local_keys(symbols: &[Symbol]) -> impl Iterator<Item = Option<LocalKey>> {
    let mut occurrences: FxHashMap<Option<Digest>, u32> = FxHashMap::default();
    let mut next = move |contents| {
        let count = occurrences.entry(contents).or_default();
        std::mem::replace(count, *count + 1)
    };
    symbols.iter().map(move |symbol| match (&symbol.definition, symbol.binding) {
        (Some(literal), Binding { linkage: Linkage::Private, constant: true, .. }) => {
            Some(LocalKey::Literal(literal.body.digest(), next(Some(literal.body.digest()))))
        }
        (_, Binding { linkage, .. }) if linkage.is_local() || linkage == Linkage::Appending => {
            Some(LocalKey::Named(symbol.name.clone(), if symbol.name.is_empty() { next(None) } else { 0 }))
        }
        _ => None,
    })
}

#[derive(Default)]
pub struct SymbolTable {
    pub marks: FxHashMap<InputId, Marks>,
    pub resolutions: Table<Option<Resolution>>,
    mentions: Table<Vec<Mention>>,
    /// The inputs that have each comdat.
    claims: FxHashMap<Name, Vec<InputId>>,
    /// The first of those.
    winners: FxHashMap<Name, InputId>,
    /// How many inputs have assembly with each name that their own IR does not list.
    words: FxHashMap<Name, u32>,
    /// What the changes so far bear on.
    stale_symbols: Vec<SymbolId>,
    stale_comdats: FxHashSet<Name>,
    stale_words: Vec<Name>,
    mention_count: usize,
}

impl SymbolTable {
    /// Takes an input's slot out of the graph.
    pub fn withdraw(&mut self, graph: &mut Graph, input: InputId) -> Option<Slot> {
        let (slot, marks) = (graph.slots.remove(&input)?, self.marks.remove(&input)?);
        for &id in slot.ids.iter() {
            self.mentions[id].retain(|&(other, _)| other != input);
        }
        self.mention_count -= slot.ids.len();
        self.stale_symbols.extend(slot.ids.iter());
        for comdat in marks.comdats.into_keys() {
            self.claims.entry(comdat.clone()).or_default().retain(|&other| other != input);
            self.stale_comdats.insert(comdat);
        }
        for word in &slot.parts.division.words {
            if let Entry::Occupied(mut count) = self.words.entry(word.clone()) {
                *count.get_mut() -= 1;
                if *count.get() == 0 {
                    self.stale_words.push(count.remove_entry().0);
                }
            }
        }
        Some(slot)
    }

    /// Returns the program's symbol for each of the input's. Statics keep the ids that they had in `earlier`.
    pub fn enter(
        &mut self,
        graph: &mut Graph,
        input: InputId,
        (parts, verdicts): (&Parts, Option<&Verdicts>),
        earlier: Option<&Slot>,
    ) -> Arc<[SymbolId]> {
        let symbols = &parts.split.symbols;
        let mut known = FxHashMap::default();
        if let Some(earlier) = earlier {
            let keys = local_keys(&earlier.parts.split.symbols).zip(earlier.ids.iter());
            known.reserve(earlier.ids.len());
            known.extend(keys.filter_map(|(key, &id)| Some((key?, id))));
        }
        let id = |(key, symbol): (Option<LocalKey>, &Symbol)| match key {
            Some(key) => known.remove(&key).unwrap_or_else(|| graph.allocate()),
            None => graph.intern(&symbol.name),
        };
        let ids: Arc<[SymbolId]> = local_keys(symbols).zip(symbols).map(id).collect();
        for (&id, index) in ids.iter().zip(0..) {
            let mentions = &mut self.mentions[id];
            mentions.reserve_exact(usize::from(mentions.is_empty()));
            mentions.push((input, index));
        }
        self.mention_count += ids.len();
        self.stale_symbols.extend(ids.iter());

        let marks = Marks::new(parts, verdicts);
        for comdat in marks.comdats.keys() {
            self.claims.entry(comdat.clone()).or_default().push(input);
            self.stale_comdats.insert(comdat.clone());
        }
        self.marks.insert(input, marks);
        for word in &parts.division.words {
            *self.words.entry(word.clone()).or_default() += 1;
            self.stale_words.push(word.clone());
        }
        ids
    }

    pub fn mentions(&self, id: SymbolId) -> &[Mention] {
        &self.mentions[id]
    }

    /// Whether the linker has chosen another definition, or else whether an earlier input has this one's comdat too.
    pub fn is_discarded(&self, graph: &Graph, (input, index): Mention) -> bool {
        let marks = &self.marks[&input];
        let comdat = marks.comdat(&graph.slots[&input].parts.split.symbols, index).filter(|it| it.deduplicate);
        // A static shares the fate of its comdat.
        let members = comdat.and_then(|comdat| marks.comdats.get(&comdat.name)).into_iter().flatten();
        match [&index].into_iter().chain(members).find_map(|&member| marks.verdict(member)) {
            Some(verdict) => !verdict.contains(Verdict::PREVAILING),
            None => comdat.is_some_and(|it| self.winners.get(&it.name).is_some_and(|&winner| winner != input)),
        }
    }

    /// Resolves all that the inputs which have come and gone bear on, once every slot has its position. Symbols that
    /// nothing mentions any more leave the graph. Returns the inputs in which a resolution or a comdat has changed.
    pub fn settle(&mut self, graph: &mut Graph) -> Result<Vec<InputId>, Failure> {
        let mut affected = Vec::new();
        for comdat in std::mem::take(&mut self.stale_comdats) {
            let claims = self.claims.get(&comdat).map_or(&[][..], Vec::as_slice);
            let winner = claims.iter().copied().min_by_key(|input| graph.slots[input].position);
            let before = match winner {
                Some(winner) => self.winners.insert(comdat, winner),
                None => self.claims.remove(&comdat).and(self.winners.remove(&comdat)),
            };
            affected.extend(before.into_iter().chain(winner).filter(|_| before != winner));
        }
        affected.sort_unstable();
        affected.dedup();
        let mut stale = std::mem::take(&mut self.stale_symbols);
        stale.extend(affected.iter().filter_map(|input| graph.slots.get(input)).flat_map(|slot| slot.ids.iter()));
        stale.extend(self.stale_words.drain(..).filter_map(|word| graph.global(&word)));
        stale.sort_unstable();
        stale.dedup();

        let mut candidates = Vec::new();
        for id in stale {
            let after = self.resolve(graph, id, &mut candidates)?;
            let before = std::mem::replace(&mut self.resolutions[id], after);
            if before != after {
                affected.extend(before.into_iter().chain(after).map(|resolution| resolution.prevailing.0));
            }
            if after.is_none() {
                self.mentions[id] = Vec::new();
                graph.remove(id);
            }
        }
        Ok(affected)
    }

    fn resolve(
        &mut self,
        graph: &Graph,
        id: SymbolId,
        candidates: &mut Vec<Candidate>,
    ) -> Result<Option<Resolution>, Failure> {
        let position = |(input, _): &Mention| graph.slots[input].position;
        let symbol = |(input, index): Mention| &graph.slots[&input].parts.split.symbols[index as usize];
        self.mentions[id].sort_by_key(position);
        let mentions = &self.mentions[id];
        let Some(name) = mentions.first().map(|&first| &symbol(first).name) else { return Ok(None) };

        let (mut marks, mut verdict) = (Mark::empty(), None);
        marks.set(Mark::IN_ASSEMBLY, self.words.contains_key(name) && graph.global(name) == Some(id));
        // A linker may name any common symbol as the one that prevails, and leaves it to LTO to take the largest.
        let is_common = |mention: Mention| symbol(mention).binding.linkage == Linkage::Common;
        let merges_commons = mentions.iter().any(|&it| is_common(it) && !self.is_discarded(graph, it));
        candidates.clear();
        for &mention in mentions {
            let Symbol { binding, definition, bytes, alignment, .. } = symbol(mention);
            let (is_defined, layout) = (definition.is_some(), (*bytes, *alignment));
            let is_discarded =
                is_defined && !(merges_commons && is_common(mention)) && self.is_discarded(graph, mention);
            candidates.push(Candidate { binding: *binding, is_defined, is_discarded, layout });
            let of_input = &self.marks[&mention.0];
            marks |= of_input.of(mention.1);
            verdict = verdict.into_iter().chain(of_input.verdict(mention.1)).reduce(Verdict::union);
        }
        match choice::choose(candidates) {
            Ok((chosen, binding)) => Ok(Some(Resolution { prevailing: mentions[chosen], binding, marks, verdict })),
            Err(Clash::Duplicate(both)) => Err(Failure::Conflict {
                inputs: both.map(|candidate| position(&mentions[candidate])),
                message: format!("both define {}; remove one definition, or make it static or weak", demangle(name)),
            }),
            Err(Clash::Alignment) => {
                let detail = format!("@{name} is a common symbol whose largest definition is not the most aligned");
                Err(Failure::Refused(Fallback::new(Reason::UnknownIr, detail)))
            }
        }
    }

    pub fn footprint(&self) -> usize {
        let comdats = self.claims.capacity() * 3 * size_of::<(Name, Vec<InputId>)>();
        self.resolutions.footprint()
            + self.mentions.footprint()
            + self.mention_count * 2 * size_of::<Mention>()
            + comdats
    }
}
