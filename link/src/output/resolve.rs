//! Finds out which symbols of the partitions are the same, and which definition each has.

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use object::elf;
use optd_jobs::Fallback;
use rustc_hash::{FxHashMap, FxHashSet};

use super::comdats::Comdats;
use crate::conventions::combine_other;
use crate::error::{defined_twice, name_clash, undefined};
use crate::merged::{Expected, Merged, Place, Reach, Symbol};
use crate::pack::hash;

/// One symbol of the program.
pub struct Resolved<'a> {
    pub name: &'a [u8],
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
    has_twin: bool,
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
    pub symbols: Vec<Resolved<'a>>,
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

/// Finds entries by name.
struct Globals(HashTable<u32>);

impl Globals {
    fn find(&self, symbols: &[Resolved<'_>], name: &[u8]) -> Option<u32> {
        self.0.find(hash(name).widened(), |&known| symbols[known as usize].name == name).copied()
    }
}

impl<'a> Resolution<'a> {
    /// `owners` has the object of each partition.
    pub fn new(partitions: &[&'a Merged], owners: &[usize], comdats: &Comdats<'_>) -> Result<Self, Fallback> {
        let (mut resolution, globals, labels) = Self::gather(partitions, comdats)?;
        resolution.bind_labels(&globals, &labels)?;
        resolution.check_undefined()?;
        if partitions.iter().any(|partition| !partition.twins.is_empty()) {
            resolution.bind_twins(partitions);
        }
        if owners.first() != owners.last() {
            resolution.promote(partitions, owners, &globals);
        }
        Ok(resolution)
    }

    /// Also returns the entries that are labels.
    fn gather(partitions: &[&'a Merged], comdats: &Comdats<'_>) -> Result<(Self, Globals, Vec<u32>), Fallback> {
        const UNSEEN: u32 = u32::MAX;
        let count = partitions.iter().map(|partition| partition.symbols.len()).sum();
        let mut symbols: Vec<Resolved<'a>> = Vec::with_capacity(count);
        let mut meanings = Vec::with_capacity(partitions.len());
        let mut globals = HashTable::<u32>::with_capacity(count);
        let (mut statics, mut companions, mut labels) = (Vec::new(), FxHashMap::default(), Vec::new());
        for (number, &partition) in partitions.iter().enumerate() {
            let mut of_partition = Vec::with_capacity(partition.symbols.len());
            for symbol in &partition.symbols {
                let (name, next) = (partition.bytes(symbol.name), symbols.len() as u32);
                let meaning = match symbol.reach {
                    Reach::Private | Reach::Twin => next,
                    Reach::Label => {
                        labels.push(next);
                        next
                    }
                    Reach::Static(id) => {
                        statics.resize(statics.len().max(id as usize + 1), UNSEEN);
                        // Any entry that is there already is an earlier one.
                        statics[id as usize] = next.min(statics[id as usize]);
                        statics[id as usize]
                    }
                    Reach::Companion(id, prefix) => *companions.entry((id, prefix)).or_insert(next),
                    Reach::Name => {
                        let is_same = |&known: &u32| symbols[known as usize].name == name;
                        let rehash = |&known: &u32| symbols[known as usize].chosen.hash.widened();
                        match globals.entry(symbol.hash.widened(), is_same, rehash) {
                            Entry::Occupied(occupied) => *occupied.get(),
                            Entry::Vacant(vacant) => *vacant.insert(next).get(),
                        }
                    }
                };
                if meaning == next {
                    symbols.push(Resolved::new(name, symbol, number));
                }
                let is_definition = match symbol.place {
                    Place::Undefined => false,
                    Place::Section(section) => !comdats.is_repeated(number, &partition.sections[section as usize]),
                    Place::Special(_) | Place::Group(_) => true,
                };
                symbols[meaning as usize].add(name, symbol, number, is_definition)?;
                of_partition.push(meaning);
            }
            meanings.push(of_partition);
        }
        let resolution = Self { symbols, meanings, twins: FxHashMap::default(), promoted_names: FxHashMap::default() };
        Ok((resolution, Globals(globals), labels))
    }

    /// Code that was inlined from another input may call a label of that input's assembly.
    fn bind_labels(&mut self, globals: &Globals, labels: &[u32]) -> Result<(), Fallback> {
        let mut bound = FxHashMap::default();
        for &label in labels.iter().filter(|&&label| self.symbols[label as usize].is_defined) {
            let name = self.symbols[label as usize].name;
            let Some(global) = globals.find(&self.symbols, name) else { continue };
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
        for symbol in self.symbols.iter().filter(|symbol| symbol.needed && !symbol.is_defined) {
            match symbol.expected {
                Expected::Defined => return Err(undefined(symbol.name)),
                Expected::Shadowed => return Err(name_clash(symbol.name, "is both a local and a library symbol")),
                Expected::Anything | Expected::Declared => {}
            }
        }
        Ok(())
    }

    fn bind_twins(&mut self, partitions: &[&Merged]) {
        for (partition, meanings) in partitions.iter().zip(&self.meanings) {
            for &(global, twin) in &partition.twins {
                let resolved = &mut self.symbols[meanings[global as usize] as usize];
                if std::ptr::eq(resolved.chosen, &partition.symbols[global as usize]) {
                    resolved.has_twin = true;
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
    fn promote(&mut self, partitions: &[&Merged], owners: &[usize], globals: &Globals) {
        for (number, partition) in partitions.iter().enumerate() {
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
            let mut name = [symbol.name, format!(".optd.{}", symbol.partition).as_bytes()].concat();
            while globals.find(&self.symbols, &name).is_some() || !taken.insert(name.clone()) {
                name.extend_from_slice(b".1");
            }
            self.promoted_names.insert(entry, name);
        }
    }

    /// The entry of [`Self::symbols`] for each symbol of a partition.
    pub fn meanings(&self, partition: usize) -> &[u32] {
        &self.meanings[partition]
    }

    /// What code refers to in place of an entry.
    pub fn twin(&self, entry: u32) -> Option<u32> {
        self.symbols[entry as usize].has_twin.then(|| self.twins[&entry])
    }

    /// What an entry is called in every object.
    pub fn name(&self, entry: u32) -> &[u8] {
        let symbol = &self.symbols[entry as usize];
        if symbol.is_promoted { &self.promoted_names[&entry] } else { symbol.name }
    }
}

impl<'a> Resolved<'a> {
    fn new(name: &'a [u8], chosen: &'a Symbol, partition: usize) -> Self {
        Self {
            name,
            chosen,
            partition: partition as u32,
            is_defined: false,
            kind: elf::STT_NOTYPE,
            other: 0,
            address_significant: false,
            needed: false,
            strongly_needed: false,
            expected: Expected::Anything,
            has_twin: false,
            common_alignment: 0,
            is_promoted: false,
        }
    }

    /// Takes in what a partition says, by a linker's rules.
    fn add(&mut self, name: &'a [u8], seen: &'a Symbol, partition: usize, is_definition: bool) -> Result<(), Fallback> {
        self.other = combine_other(self.other, seen.other);
        self.address_significant |= seen.address_significant;
        self.expected = self.expected.max(seen.expected);
        if !is_definition {
            // What refers to a local symbol in a repeated group is left out with it.
            let needed = seen.needed && (seen.place == Place::Undefined || seen.reach == Reach::Name);
            self.needed |= needed;
            self.strongly_needed |= needed && seen.binding != elf::STB_WEAK;
            if !self.is_defined {
                self.kind = self.kind.max(seen.kind);
            }
            return Ok(());
        }
        self.needed |= seen.is_used;
        let strength = strength(seen);
        if strength == Strength::Common {
            self.common_alignment = self.common_alignment.max(seen.value.max(1).ilog2() as u8);
        }
        let prevails = match (self::strength(self.chosen), strength) {
            _ if !self.is_defined => true,
            (Strength::Strong, Strength::Strong) => return Err(defined_twice(name)),
            (Strength::Common, Strength::Common) => seen.size > self.chosen.size,
            (earlier, later) => later > earlier,
        };
        if prevails {
            (self.name, self.chosen, self.partition) = (name, seen, partition as u32);
            (self.is_defined, self.kind) = (true, seen.kind);
        }
        Ok(())
    }
}

fn strength(definition: &Symbol) -> Strength {
    match definition.binding {
        _ if definition.place == Place::Special(elf::SHN_COMMON) => Strength::Common,
        elf::STB_WEAK => Strength::Weak,
        _ => Strength::Strong,
    }
}
