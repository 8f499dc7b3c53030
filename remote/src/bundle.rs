//! Entries that were uploaded together. They never change, since their name is a hash of them.

use std::ops::Range;
use std::sync::atomic::AtomicBool;

use optd_store::{Key, Store};
use rustc_hash::FxHashMap;

use crate::Seal;
use crate::connection::MAX_OBJECT;
use crate::entry::{self, Entry, MAX_BYTES};
use crate::name::object_name;

/// Under nginx's default limit for a request, and small enough that many arrive side by side.
pub const PART: usize = 512 << 10;

/// So many fit in a table.
const MAX_ENTRIES: usize = MAX_OBJECT / 32;

type Table = Vec<(Key, u32)>;

pub struct Bundle {
    pub id: Key,
    /// Where each entry lies, in the parts laid end to end.
    pub places: FxHashMap<Key, Range<usize>>,
    pub length: usize,
    /// Set once a part has turned out to be missing or damaged.
    pub is_broken: AtomicBool,
    /// Set once every part has been seen to be there.
    pub is_confirmed: AtomicBool,
}

/// A bundle that is ready to be uploaded.
pub struct Packed {
    pub bundle: Bundle,
    pub table: Vec<u8>,
    pub entries: Vec<u8>,
}

pub fn table_name(id: &Key) -> String {
    object_name(id, "table")
}

/// The numbers of the parts that a stretch of a bundle touches.
pub fn parts_of(place: &Range<usize>) -> Range<usize> {
    place.start / PART..place.end.div_ceil(PART)
}

impl Bundle {
    pub fn from_table(id: Key, table: &[u8]) -> Option<Self> {
        let (mut places, mut length) = (FxHashMap::default(), 0);
        for (key, size) in entry::decode::<Table>(table)? {
            places.insert(key, length..length + size as usize);
            length += size as usize;
        }
        let (is_broken, is_confirmed) = Default::default();
        (length <= MAX_BYTES).then_some(Self { id, places, length, is_broken, is_confirmed })
    }

    /// Leaves out what the store has lost and what does not fit. `None` if that is everything.
    pub fn pack(store: &Store, seal: &Seal, keys: impl Iterator<Item = Key>) -> Option<Packed> {
        let (mut table, mut entries) = (Table::new(), Vec::new());
        for (key, entry) in keys.filter_map(|key| Some((key, Entry::load(store, &key)?))).take(MAX_ENTRIES) {
            let bytes = entry::encode(&entry);
            if entries.len() + bytes.len() <= MAX_BYTES {
                table.push((key, bytes.len() as u32));
                entries.extend_from_slice(&bytes);
            }
        }
        let table = (!table.is_empty()).then(|| entry::encode(&table))?;
        Some(Packed { bundle: Self::from_table(seal.identify(&table, &entries), &table)?, table, entries })
    }

    pub fn part_name(&self, part: usize) -> String {
        object_name(&self.id, part)
    }

    pub fn part_names(&self) -> impl Iterator<Item = String> {
        parts_of(&(0..self.length)).map(|part| self.part_name(part))
    }

    /// `None` unless the bundle has the entry, and `parts` has all of it.
    pub fn entry(&self, key: &Key, parts: &FxHashMap<usize, Vec<u8>>) -> Option<Entry> {
        let place = self.places.get(key)?;
        let mut bytes = Vec::new();
        for part in parts_of(place) {
            let start = part * PART;
            let within = place.start.saturating_sub(start)..(place.end - start).min(PART);
            bytes.extend_from_slice(parts.get(&part)?.get(within)?);
        }
        entry::decode(&bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_is_found_wherever_the_parts_cut_it() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(folder.path(), 1 << 30);
        // Five bytes of length and one of attachment make the first entry end with its part.
        let values = [PART - 6, 0, 10, PART * 2, PART - 100].map(|size| (0..size).map(|n| (n % 251) as u8).collect());
        let values: [Vec<u8>; 5] = values;
        (0..).zip(&values).for_each(|(key, value)| store.put(&[key; 20], value, None));

        let Packed { bundle, entries, .. } =
            Bundle::pack(&store, &Seal::default(), (0..9).map(|key| [key; 20])).unwrap();
        let mut parts: FxHashMap<_, _> = entries.chunks(PART).map(Vec::from).enumerate().collect();
        assert_eq!((bundle.places[&[0; 20]].end, bundle.places.len()), (PART, 5));
        assert_eq!(bundle.part_names().count(), parts.len());
        assert!((0..).zip(&values).all(|(key, value)| bundle.entry(&[key; 20], &parts).unwrap().value == *value));
        parts.remove(&2);
        let found = [0, 1, 2, 3, 4].map(|key| bundle.entry(&[key; 20], &parts).is_some());
        assert_eq!(found, [true, true, true, false, true]);
    }

    #[test]
    fn a_table_cannot_claim_more_than_the_limit() {
        assert!(Bundle::from_table([0; 20], &entry::encode(&vec![([1u8; 20], u32::MAX)])).is_none());
        assert!(Bundle::from_table([0; 20], &[253, 0, 0, 0, 0, 0, 0, 0, 1]).is_none());
    }
}
