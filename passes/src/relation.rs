//! A set of pairs that is looked up by the first of each.

use std::collections::BTreeSet;

/// Unlike a list for each key, it changes in logarithmic time however many values one key has.
#[derive(Debug, Default)]
pub(crate) struct Relation(BTreeSet<(u32, u32)>);

impl Relation {
    pub fn insert(&mut self, key: u32, value: u32) {
        self.0.insert((key, value));
    }

    pub fn remove(&mut self, key: u32, value: u32) {
        self.0.remove(&(key, value));
    }

    /// In ascending order.
    pub fn get(&self, key: u32) -> impl Iterator<Item = u32> {
        self.0.range((key, 0)..).take_while(move |pair| pair.0 == key).map(|pair| pair.1)
    }

    /// About how many bytes it holds. The nodes of a B-tree are at least half full.
    pub fn footprint(&self) -> usize {
        2 * self.0.len() * size_of::<(u32, u32)>()
    }
}
