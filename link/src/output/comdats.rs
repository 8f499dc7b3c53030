//! Makes one section group of all that have the same name.

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use object::elf;

use crate::merged::{Merged, NameHash, Section};

pub struct Comdats<'a> {
    pub groups: Vec<Comdat<'a>>,
    /// For each group of each partition, its entry of `groups`, or `None` if it repeats an earlier one.
    fates: Vec<Vec<Option<u32>>>,
}

pub struct Comdat<'a> {
    name: &'a [u8],
    hash: NameHash,
    flags: u32,
    is_own: bool,
    /// The first that has members of it.
    object: usize,
    spans_objects: bool,
}

impl Comdat<'_> {
    pub fn flags(&self) -> u32 {
        // A linker would take the second part for a copy of the first.
        if self.spans_objects { self.flags & !elf::GRP_COMDAT } else { self.flags }
    }
}

impl<'a> Comdats<'a> {
    /// `owners` has the object of each partition.
    pub fn new(partitions: &[&'a Merged], owners: &[usize]) -> Self {
        let count = partitions.iter().map(|partition| partition.groups.len()).sum();
        let mut groups: Vec<Comdat<'a>> = Vec::with_capacity(count);
        let mut by_name = HashTable::<u32>::with_capacity(count);
        let mut fates = Vec::with_capacity(partitions.len());
        for (partition, &object) in partitions.iter().zip(owners) {
            let of_partition = partition.groups.iter().map(|group| {
                let (name, hash, flags, is_own) = (partition.bytes(group.name), group.hash, group.flags, group.is_own);
                let is_same = |&known: &u32| groups[known as usize].name == name;
                match by_name.entry(hash.widened(), is_same, |&known| groups[known as usize].hash.widened()) {
                    Entry::Vacant(vacant) => {
                        groups.push(Comdat { name, hash, flags, is_own, object, spans_objects: false });
                        Some(*vacant.insert(groups.len() as u32 - 1).get())
                    }
                    Entry::Occupied(_) if group.is_repeatable => None,
                    Entry::Occupied(occupied) => {
                        let known = &mut groups[*occupied.get() as usize];
                        // A constructor's entry is in a comdat named after its key, whatever the key's own kind.
                        known.flags = match (known.is_own, is_own) {
                            (true, false) => known.flags,
                            (false, true) => flags,
                            _ => known.flags & flags,
                        };
                        known.is_own |= is_own;
                        known.spans_objects |= known.object != object;
                        Some(*occupied.get())
                    }
                }
            });
            fates.push(of_partition.collect());
        }
        Self { groups, fates }
    }

    pub fn fate(&self, partition: usize, group: u32) -> Option<u32> {
        self.fates[partition][group as usize]
    }

    /// Whether a section is left out, because an earlier partition has brought its group.
    pub fn is_repeated(&self, partition: usize, section: &Section) -> bool {
        section.repeats_with.is_some_and(|group| self.fate(partition, group).is_none())
    }
}
