//! What an input says about each of its symbols from outside that symbol.

use optd_jobs::{Kind, Name, Symbol, Uses};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::summary::Parts;
use crate::verdicts::{Verdict, Verdicts};

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Mark: u8 {
        /// Assembly may name it.
        const IN_ASSEMBLY = 1;
        /// In `llvm.used`.
        const RETAINED = 1 << 1;
        /// In that or in `llvm.compiler.used`.
        const LISTED = 1 << 2;
        /// The unsplit group defines or uses it.
        const IN_GROUP = 1 << 3;
        /// Besides, it is a static function whose address nothing takes.
        const ONLY_CALLED = 1 << 4;
    }
}

#[derive(Default)]
pub struct Marks {
    by_symbol: Vec<Mark>,
    /// Empty outside a link.
    verdicts: Vec<Option<Verdict>>,
    pub hosts: FxHashMap<u32, u32>,
    pub guests: FxHashMap<u32, Vec<u32>>,
    /// The members of each comdat, in ascending order.
    pub comdats: FxHashMap<Name, Vec<u32>>,
    pub spells_statics: bool,
}

fn only_called<'m>(symbols: &[Symbol], members: &'m [u32]) -> impl Iterator<Item = &'m u32> {
    let references = symbols.iter().flat_map(|symbol| &symbol.definition).flat_map(|it| &it.references);
    let taking = references.filter(|reference| !(Uses::CALLS | Uses::LABEL).contains(reference.uses));
    let taken: FxHashSet<u32> = taking.map(|reference| reference.symbol).collect();
    let is_static_function = |symbol: &Symbol| symbol.kind == Kind::Function && symbol.binding.linkage.is_local();
    members.iter().filter(move |&member| is_static_function(&symbols[*member as usize]) && !taken.contains(member))
}

impl Marks {
    pub fn new(parts: &Parts, verdicts: Option<&Verdicts>) -> Self {
        let Parts { split, division, extracted } = parts;
        let mut marks = Self { by_symbol: vec![Mark::empty(); split.symbols.len()], ..Self::default() };
        marks.verdicts = verdicts.map(|it| it.on(split.symbols.iter().map(|symbol| &*symbol.name))).unwrap_or_default();
        for (symbol, index) in split.symbols.iter().zip(0..) {
            if let Some(comdat) = symbol.comdat.as_ref().filter(|_| symbol.definition.is_some()) {
                marks.comdats.entry(comdat.name.clone()).or_default().push(index);
            }
            let mark = match &*symbol.name {
                "llvm.used" => Mark::LISTED | Mark::RETAINED,
                "llvm.compiler.used" => Mark::LISTED,
                _ => continue,
            };
            marks.add(symbol.definition.iter().flat_map(|it| &it.references).map(|it| &it.symbol), mark);
        }
        marks.add(division.spelled.iter(), Mark::IN_ASSEMBLY);
        marks.add(division.group.iter().flat_map(|group| &group.definitions), Mark::IN_GROUP);
        marks.add(extracted.iter().flat_map(|extracted| &extracted.members), Mark::IN_GROUP);
        if let Some(extracted) = extracted {
            marks.add(only_called(&split.symbols, &extracted.members), Mark::ONLY_CALLED);
        }
        for &(guest, host) in &division.hosts {
            marks.hosts.insert(guest, host);
            marks.guests.entry(host).or_default().push(guest);
        }
        let is_static = |symbol: &Symbol| symbol.binding.linkage.is_local();
        marks.spells_statics = division.group.is_some()
            || division.spelled.iter().any(|&index| split.symbols.get(index as usize).is_some_and(is_static));
        marks
    }

    fn add<'s>(&mut self, symbols: impl Iterator<Item = &'s u32>, mark: Mark) {
        for &symbol in symbols {
            if let Some(known) = self.by_symbol.get_mut(symbol as usize) {
                *known |= mark;
            }
        }
    }

    pub fn of(&self, symbol: u32) -> Mark {
        self.by_symbol[symbol as usize]
    }

    /// `None` outside a link, and for what a linker does not see: statics and LLVM's own symbols.
    pub fn verdict(&self, symbol: u32) -> Option<Verdict> {
        self.verdicts.get(symbol as usize).copied().flatten()
    }

    /// The comdat that goes with a symbol, which for a guest is its host's.
    pub fn comdat<'s>(&self, symbols: &'s [Symbol], index: u32) -> Option<&'s optd_jobs::Comdat> {
        let of = |index: u32| symbols[index as usize].comdat.as_ref();
        of(index).or_else(|| of(*self.hosts.get(&index)?))
    }
}
