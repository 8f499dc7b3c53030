//! Numbers that stay the same from build to build. They depend on history, so they must never show in a result.

use std::ops::{Index, IndexMut};

use bincode::{Decode, Encode};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct SymbolId(pub u32);

/// An input keeps its id through edits and renames, but not when it moves past another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct InputId(pub u32);

impl SymbolId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// A value for every symbol, which is the default until it is written.
#[derive(Debug, Default, Encode, Decode)]
pub struct Table<T> {
    values: Vec<T>,
    default: T,
}

impl<T> Table<T> {
    /// The values up to the last that was written.
    pub fn iter(&self) -> impl Iterator<Item = (SymbolId, &T)> {
        (0..).map(SymbolId).zip(&self.values)
    }

    pub fn into_values(self) -> impl Iterator<Item = (SymbolId, T)> {
        (0..).map(SymbolId).zip(self.values)
    }

    pub fn footprint(&self) -> usize {
        self.values.capacity() * size_of::<T>()
    }
}

impl<T> Index<SymbolId> for Table<T> {
    type Output = T;

    fn index(&self, id: SymbolId) -> &T {
        self.values.get(id.index()).unwrap_or(&self.default)
    }
}

impl<T: Default> IndexMut<SymbolId> for Table<T> {
    fn index_mut(&mut self, id: SymbolId) -> &mut T {
        let missing = (id.index() + 1).saturating_sub(self.values.len());
        if missing > 0 {
            // Doubling would waste up to half of the memory that a large program's graph takes.
            if self.values.capacity() <= id.index() {
                self.values.reserve_exact(missing + self.values.len() / 8 + 8);
            }
            self.values.resize_with(id.index() + 1, T::default);
        }
        &mut self.values[id.index()]
    }
}
