//! The reverse edges: who has read what of each symbol.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::facets::Facets;
use super::ids::SymbolId;

/// Sorted, with each symbol once.
pub type Reads = Vec<(SymbolId, Facets)>;

/// A reader is whatever a phase plans at a time, by its number: a function or an input.
#[derive(Default)]
pub struct Readers {
    reads: FxHashMap<u32, Box<[(SymbolId, Facets)]>>,
    /// The facets come before the reader, so that a change need not look at the many who read something else.
    readers: BTreeSet<(SymbolId, Facets, u32)>,
    /// All that anyone has ever read.
    facets: Facets,
}

impl Readers {
    pub fn set(&mut self, reader: u32, reads: Reads) {
        let before = self.reads.remove(&reader).unwrap_or_default();
        for &(symbol, facets) in before.iter().filter(|read| reads.binary_search(read).is_err()) {
            self.readers.remove(&(symbol, facets, reader));
        }
        for &(symbol, facets) in reads.iter().filter(|read| before.binary_search(read).is_err()) {
            self.readers.insert((symbol, facets, reader));
            self.facets |= facets;
        }
        if !reads.is_empty() {
            self.reads.insert(reader, reads.into());
        }
    }

    /// Adds to what `reader` has read.
    pub fn add(&mut self, reader: u32, symbols: impl IntoIterator<Item = SymbolId>, facets: Facets) {
        let mut reads = self.reads.get(&reader).map(|reads| reads.to_vec()).unwrap_or_default();
        for symbol in symbols {
            match reads.binary_search_by_key(&symbol, |&(symbol, _)| symbol) {
                Ok(at) => reads[at].1 |= facets,
                Err(at) => reads.insert(at, (symbol, facets)),
            }
        }
        self.set(reader, reads);
    }

    /// Those who have read something that `log` lists. One may come more than once.
    pub fn of(&self, log: &[(SymbolId, Facets)]) -> Vec<u32> {
        let mut found = Vec::new();
        for &(symbol, changed) in log.iter().filter(|(_, changed)| changed.intersects(self.facets)) {
            let mut from = (symbol, Facets::empty(), 0);
            while let Some(&first @ (_, facets, _)) = self.readers.range(from..).next().filter(|it| it.0 == symbol) {
                from = (symbol, facets, u32::MAX);
                if facets.intersects(changed) {
                    found.extend(self.readers.range(first..from).map(|&(.., reader)| reader));
                }
            }
        }
        found
    }

    pub fn footprint(&self) -> usize {
        // The nodes of a B-tree are about two thirds full.
        let each = size_of::<(SymbolId, Facets)>() + size_of::<(SymbolId, Facets, u32)>() * 3 / 2;
        self.readers.len() * each + self.reads.capacity() * size_of::<(u32, Box<[u8]>)>()
    }
}

/// The same where each reader is a symbol. All read much the same of themselves, so that is noted once.
pub struct SymbolReaders {
    others: Readers,
    own: Facets,
}

impl Default for SymbolReaders {
    fn default() -> Self {
        Self { others: Readers::default(), own: Facets::DECLARATION }
    }
}

impl SymbolReaders {
    pub fn set(&mut self, reader: SymbolId, mut reads: Reads) {
        if let Ok(at) = reads.binary_search_by_key(&reader, |&(symbol, _)| symbol) {
            self.own |= reads.remove(at).1;
        }
        self.others.set(reader.0, reads);
    }

    pub fn add(&mut self, reader: SymbolId, symbols: impl IntoIterator<Item = SymbolId>, facets: Facets) {
        self.others.add(reader.0, symbols, facets);
    }

    pub fn has(&self, reader: SymbolId) -> bool {
        self.others.reads.contains_key(&reader.0)
    }

    /// The symbols that `log` shows to be new, or to have read something that has changed. Sorted.
    pub fn of(&self, log: &[(SymbolId, Facets)]) -> Vec<SymbolId> {
        let changed = log.iter().filter(|(_, facets)| facets.intersects(self.own)).map(|&(symbol, _)| symbol);
        let mut found: Vec<_> = changed.chain(self.others.of(log).into_iter().map(SymbolId)).collect();
        found.sort_unstable();
        found.dedup();
        found
    }

    pub fn footprint(&self) -> usize {
        self.others.footprint()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_reaches_only_those_who_read_that_facet() {
        let (popular, other) = (SymbolId(7), SymbolId(8));
        let mut readers = Readers::default();
        readers.set(1, vec![(popular, Facets::DECLARATION)]);
        readers.set(2, vec![(popular, Facets::DECLARATION | Facets::OUTLINE), (other, Facets::CODE)]);
        assert_eq!(readers.of(&[(popular, Facets::DECLARATION)]), [1, 2]);
        assert_eq!(readers.of(&[(popular, Facets::OUTLINE | Facets::CODE)]), [2]);

        readers.set(2, vec![(other, Facets::CODE)]);
        readers.add(1, [popular, other], Facets::CODE);
        assert_eq!(readers.of(&[(popular, Facets::OUTLINE)]), [0; 0]);
        assert_eq!(readers.of(&[(popular, Facets::DECLARATION), (other, Facets::CODE)]), [1, 1, 2]);
    }
}
