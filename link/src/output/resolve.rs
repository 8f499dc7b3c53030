//! Finds out which symbols of the partitions are the same, and which definition each has.

use hashbrown::HashTable;
use object::elf;
use optd_jobs::Fallback;
use rustc_hash::{FxHashMap, FxHashSet};

use super::comdats::Comdats;
use crate::conventions::combine_other;
use crate::error::{defined_twice, name_clash, undefined};
use crate::merged::{Merged, Place, Symbol};
use crate::model::{Expected, NameDigest, Reach};

/// One symbol of the program.
pub struct Resolved<'a> {
    /// Its definition, or else its first mention.
    pub chosen: &'a Symbol,
    pub partition: u32,
    pub is_defined: bool,
    pub kind: u8,
    pub other: u8,
    pub address_significant: bool,
    /// Whether a partition needs it, and whether one does so without saying that it is weak.
    pub needed: bool,
    pub strongly_needed: bool,
    expected: Expected,
    /// The alignment, as a power of two, of the strictest common symbol of this name.
    pub common_alignment: u8,
    /// Whether it is local, and another object refers to it.
    pub is_promoted: bool,
}

impl Resolved<'_> {
    pub fn is_local(&self) -> bool {
        self.is_defined && (self.chosen.binding == elf::STB_LOCAL || self.chosen.is_localized)
    }
}

pub struct Resolution<'a> {
    partitions: &'a [&'a Merged],
    pub symbols: Vec<Resolved<'a>>,
    /// By entry, the partition that defines it. A table of its own is small enough to stay in the processor's cache.
    homes: Vec<Option<u32>>,
    /// For each symbol of each partition, its entry of `symbols`.
    meanings: Vec<Vec<u32>>,
    /// By entry, those twins that the code of another partition refers to.
    twins: FxHashMap<u32, u32>,
    /// By entry.
    promoted_names: FxHashMap<u32, Vec<u8>>,
}

/// How definitions of one name rank.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    Weak,
    Common,
    Strong,
}

/// Finds the entry that a symbol is known by.
#[derive(Default)]
struct Directory {
    globals: Vec<(NameDigest, u32)>,
    /// Indices of `globals`.
    by_name: HashTable<u32>,
    /// By id.
    statics: Vec<Option<u32>>,
    companions: FxHashMap<(u32, u8), u32>,
    labels: Vec<u32>,
}

impl Directory {
    /// `next` becomes the entry of a symbol that has none yet.
    #[inline]
    fn entry(&mut self, reach: Reach, next: u32) -> u32 {
        match reach {
            Reach::Private | Reach::Twin => next,
            Reach::Label => {
                self.labels.push(next);
                next
            }
            Reach::Static(id) => {
                self.statics.resize(self.statics.len().max(id as usize + 1), None);
                *self.statics[id as usize].get_or_insert(next)
            }
            Reach::Companion(id, prefix) => *self.companions.entry((id, prefix)).or_insert(next),
            Reach::Name(name) => self.global(name).unwrap_or_else(|| {
                let rehash = |&known: &u32| self.globals[known as usize].0.abbreviated();
                self.by_name.insert_unique(name.abbreviated(), self.globals.len() as u32, rehash);
                self.globals.push((name, next));
                next
            }),
        }
    }

    fn global(&self, name: NameDigest) -> Option<u32> {
        let known = self.by_name.find(name.abbreviated(), |&known| self.globals[known as usize].0 == name)?;
        Some(self.globals[*known as usize].1)
    }
}

impl<'a> Resolution<'a> {
    /// `owners` has the object of each partition.
    pub fn new(partitions: &'a [&'a Merged], owners: &[usize], comdats: &Comdats<'_>) -> Result<Self, Fallback> {
        let mut resolution = Self {
            partitions,
            symbols: Vec::with_capacity(partitions.iter().map(|partition| partition.symbols.len()).sum()),
            homes: Vec::new(),
            meanings: partitions.iter().map(|partition| Vec::with_capacity(partition.symbols.len())).collect(),
            twins: FxHashMap::default(),
            promoted_names: FxHashMap::default(),
        };
        let count = partitions.iter().map(|partition| partition.defined_globals).sum();
        let (globals, by_name) = (Vec::with_capacity(count), HashTable::with_capacity(count));
        let mut directory = Directory { globals, by_name, ..Directory::default() };
        resolution.add_definitions(&mut directory, comdats)?;
        resolution.add_references(&mut directory);
        resolution.bind_labels(&directory)?;
        resolution.check_undefined()?;
        resolution.homes =
            resolution.symbols.iter().map(|symbol| symbol.is_defined.then_some(symbol.partition)).collect();
        if partitions.iter().any(|partition| !partition.twins.is_empty()) {
            resolution.bind_twins();
        }
        if owners.first() != owners.last() {
            resolution.promote(owners, &directory);
        }
        Ok(resolution)
    }

    /// Finds or makes the entries of a partition's next symbols. It does no more, so that the lookups overlap.
    fn enter(&mut self, directory: &mut Directory, partition: usize, symbols: &'a [Symbol]) {
        self.meanings[partition].extend(symbols.iter().map(|symbol| {
            let next = self.symbols.len() as u32;
            let entry = directory.entry(symbol.reach, next);
            if entry == next {
                self.symbols.push(Resolved::new(symbol, partition));
            }
            entry
        }));
    }

    /// These come first, so that the entries are in the order in which later steps visit them.
    fn add_definitions(&mut self, directory: &mut Directory, comdats: &Comdats<'_>) -> Result<(), Fallback> {
        for (number, &partition) in self.partitions.iter().enumerate() {
            let definitions = &partition.symbols[..partition.definitions];
            self.enter(directory, number, definitions);
            for (symbol, &entry) in definitions.iter().zip(&self.meanings[number]) {
                let resolved = &mut self.symbols[entry as usize];
                if let Place::Section(section) = symbol.place
                    && !partition.groups.is_empty()
                    && comdats.is_repeated(number, &partition.sections[section as usize])
                {
                    // What refers to a local symbol in a repeated group is left out with it.
                    resolved.refer(symbol, symbol.needed && symbol.reach.is_by_name());
                } else if !resolved.define(symbol, number) {
                    return Err(defined_twice(partition.bytes(symbol.name)));
                }
            }
        }
        Ok(())
    }

    fn add_references(&mut self, directory: &mut Directory) {
        for (number, &partition) in self.partitions.iter().enumerate() {
            let references = &partition.symbols[partition.definitions..];
            self.enter(directory, number, references);
            for (symbol, &entry) in references.iter().zip(&self.meanings[number][partition.definitions..]) {
                self.symbols[entry as usize].refer(symbol, symbol.needed);
            }
        }
    }

    /// Code that was inlined from another input may call a label of that input's assembly.
    fn bind_labels(&mut self, directory: &Directory) -> Result<(), Fallback> {
        let mut bound = FxHashMap::default();
        for &label in directory.labels.iter().filter(|&&label| self.symbols[label as usize].is_defined) {
            let name = self.name(label);
            let Some(global) = directory.global(NameDigest::of(name)) else { continue };
            let meant = &self.symbols[global as usize];
            if meant.needed && (meant.is_defined || bound.insert(global, label).is_some()) {
                return Err(name_clash(name, "is a label of one input's assembly, and is defined elsewhere too"));
            }
        }
        if bound.is_empty() {
            return Ok(());
        }
        for meaning in self.meanings.iter_mut().flatten() {
            *meaning = bound.get(meaning).copied().unwrap_or(*meaning);
        }
        for &global in bound.keys() {
            self.symbols[global as usize].needed = false;
        }
        Ok(())
    }

    fn check_undefined(&self) -> Result<(), Fallback> {
        for (entry, symbol) in (0..).zip(&self.symbols).filter(|(_, symbol)| symbol.needed && !symbol.is_defined) {
            match symbol.expected {
                Expected::Defined => return Err(undefined(self.name(entry))),
                Expected::Shadowed => return Err(name_clash(self.name(entry), "is both a local and a library symbol")),
                Expected::Anything | Expected::Declared => {}
            }
        }
        Ok(())
    }

    fn bind_twins(&mut self) {
        let partitions = self.partitions;
        for (partition, meanings) in partitions.iter().zip(&self.meanings) {
            for &(global, twin) in &partition.twins {
                let resolved = &self.symbols[meanings[global as usize] as usize];
                if std::ptr::eq(resolved.chosen, &partition.symbols[global as usize]) {
                    self.twins.insert(meanings[global as usize], meanings[twin as usize]);
                }
            }
        }
        for (number, partition) in partitions.iter().enumerate() {
            for (index, _) in partition.symbols.iter().enumerate().filter(|(_, symbol)| symbol.is_used_by_code) {
                if let Some(twin) = self.twin(self.meanings[number][index]) {
                    self.symbols[twin as usize].needed = true;
                }
            }
        }
    }

    /// Names the local symbols that another object refers to. A name tells the place of the symbol's partition, so
    /// that an edit to one object leaves the others as they are.
    fn promote(&mut self, owners: &[usize], directory: &Directory) {
        for (number, partition) in self.partitions.iter().enumerate() {
            for (index, symbol) in partition.symbols.iter().enumerate().filter(|(_, symbol)| symbol.is_used) {
                let meaning = self.meanings[number][index];
                let twin = self.twin(meaning).filter(|_| symbol.is_used_by_code);
                for used in [meaning].into_iter().chain(twin) {
                    let used = &mut self.symbols[used as usize];
                    used.is_promoted |= used.is_local() && owners[used.partition as usize] != owners[number];
                }
            }
        }
        let mut taken = FxHashSet::default();
        for (entry, symbol) in (0..).zip(&self.symbols).filter(|(_, symbol)| symbol.is_promoted) {
            let is_internalized = symbol.chosen.is_localized && !symbol.chosen.reach.is_by_name();
            let suffix = if is_internalized { String::new() } else { format!(".optd.{}", symbol.partition) };
            let mut name = [self.own_name(symbol), suffix.as_bytes()].concat();
            while directory.global(NameDigest::of(&name)).is_some() || !taken.insert(name.clone()) {
                name.extend_from_slice(b".1");
            }
            self.promoted_names.insert(entry, name);
        }
    }

    /// The entry of [`Self::symbols`] for each symbol of a partition.
    pub fn meanings(&self, partition: usize) -> &[u32] {
        &self.meanings[partition]
    }

    /// The partition that defines an entry.
    pub fn home(&self, entry: u32) -> Option<usize> {
        self.homes[entry as usize].map(|partition| partition as usize)
    }

    /// What code refers to in place of an entry.
    pub fn twin(&self, entry: u32) -> Option<u32> {
        self.twins.get(&entry).copied()
    }

    /// What an entry is called in every object.
    pub fn name(&self, entry: u32) -> &[u8] {
        self.promoted_name(entry).unwrap_or_else(|| self.own_name(&self.symbols[entry as usize]))
    }

    pub fn promoted_name(&self, entry: u32) -> Option<&[u8]> {
        self.promoted_names.get(&entry).map(Vec::as_slice)
    }

    fn own_name(&self, symbol: &Resolved<'_>) -> &'a [u8] {
        self.partitions[symbol.partition as usize].bytes(symbol.chosen.name)
    }
}

impl<'a> Resolved<'a> {
    fn new(chosen: &'a Symbol, partition: usize) -> Self {
        Self {
            chosen,
            partition: partition as u32,
            is_defined: false,
            kind: elf::STT_NOTYPE,
            other: 0,
            address_significant: false,
            needed: false,
            strongly_needed: false,
            expected: Expected::Anything,
            common_alignment: 0,
            is_promoted: false,
        }
    }

    fn refer(&mut self, seen: &Symbol, needed: bool) {
        self.other = combine_other(self.other, seen.other);
        self.address_significant |= seen.address_significant;
        self.expected = self.expected.max(seen.expected);
        self.needed |= needed;
        self.strongly_needed |= needed && seen.binding != elf::STB_WEAK;
        if !self.is_defined {
            self.kind = self.kind.max(seen.kind);
        }
    }

    /// Takes in a definition by a linker's rules. False if it is one too many.
    fn define(&mut self, seen: &'a Symbol, partition: usize) -> bool {
        self.refer(seen, seen.is_used);
        let strength = strength(seen);
        if strength == Strength::Common {
            self.common_alignment = self.common_alignment.max(seen.value.max(1).ilog2() as u8);
        }
        let prevails = match (self::strength(self.chosen), strength) {
            _ if !self.is_defined => true,
            (Strength::Strong, Strength::Strong) => return false,
            (Strength::Common, Strength::Common) => seen.size > self.chosen.size,
            (earlier, later) => later > earlier,
        };
        if prevails {
            (self.chosen, self.partition, self.is_defined, self.kind) = (seen, partition as u32, true, seen.kind);
        }
        true
    }
}

fn strength(definition: &Symbol) -> Strength {
    match definition.binding {
        _ if definition.place == Place::Special(elf::SHN_COMMON) => Strength::Common,
        elf::STB_WEAK => Strength::Weak,
        _ => Strength::Strong,
    }
}
