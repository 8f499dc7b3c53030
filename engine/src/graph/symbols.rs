//! The table of a program's inputs and symbols, and the log of what has changed in it.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use optd_jobs::{Digest, Name, Settings, Symbol};
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};

use super::entry::{Declaration, Form, Place, Version};
use super::facets::Facets;
use super::ids::{InputId, SymbolId, Table};
use crate::summary::Parts;
use crate::verdicts::Verdicts;

/// Enough to notice a change when explaining one, but not to be a key.
pub fn fingerprint(value: impl Hash) -> u32 {
    FxBuildHasher.hash_one(value) as u32
}

pub struct Slot {
    pub name: String,
    pub digest: Digest,
    pub verdicts: Option<Verdicts>,
    pub parts: Arc<Parts>,
    /// The program's symbol for each of the input's.
    pub ids: Arc<[SymbolId]>,
    pub position: u32,
    /// The names of its statics, but not of its literals.
    pub statics: FxHashSet<Name>,
    /// How many of its function definitions have prevailed.
    pub functions: usize,
}

struct Entry {
    name: Name,
    /// A fingerprint of what tells it from other symbols across builds: its name, or a literal's contents.
    identity: u32,
    place: Place,
    declaration: Declaration,
    versions: [Option<Box<Version>>; Form::COUNT],
}

pub struct Graph {
    pub settings: Settings,
    /// Whether a job is shown only what the analyses say that it can reach.
    pub withholds: bool,
    pub slots: FxHashMap<InputId, Slot>,
    pub order: Vec<InputId>,
    entries: Table<Option<Box<Entry>>>,
    absent: Entry,
    globals: FxHashMap<Name, SymbolId>,
    /// What passes have declared. The header is in the key so that it does not matter which job ends first.
    declared: FxHashMap<(Name, Digest), SymbolId>,
    /// The names that passes have asked for. They keep their ids, so that those jobs notice when one appears.
    reserved: FxHashMap<SymbolId, Name>,
    created: BTreeMap<(SymbolId, Form, u32), SymbolId>,
    next_id: u32,
    free: Vec<SymbolId>,
    /// Versions that a later phase has yet to replace may still mention these, so they are not free yet.
    removed: Vec<SymbolId>,
    log: Vec<(SymbolId, Facets)>,
    /// The inputs that a symbol has left in this build.
    pub deserted: Vec<InputId>,
    version_bytes: usize,
}

impl Graph {
    pub fn new(settings: Settings, withholds: bool) -> Self {
        let (slots, order, entries, globals, declared, reserved, created, free, removed, log) = Default::default();
        let (name, identity, place, versions) = Default::default();
        let absent = Entry { name, identity, place, declaration: Declaration::absent(), versions };
        let (next_id, deserted, version_bytes) = Default::default();
        Self {
            settings,
            withholds,
            slots,
            order,
            entries,
            absent,
            globals,
            declared,
            reserved,
            created,
            next_id,
            free,
            removed,
            log,
            deserted,
            version_bytes,
        }
    }

    fn entry(&self, id: SymbolId) -> &Entry {
        self.entries[id].as_deref().unwrap_or(&self.absent)
    }

    pub fn name(&self, id: SymbolId) -> &Name {
        &self.entry(id).name
    }

    /// A name that no unrelated edit changes, for messages and for what is named after the symbol.
    pub fn steady_name(&self, id: SymbolId) -> &str {
        if self.declaration(id).is_literal() { "literal" } else { self.name(id) }
    }

    pub fn identity(&self, id: SymbolId) -> u32 {
        self.entry(id).identity
    }

    pub fn place(&self, id: SymbolId) -> Place {
        self.entry(id).place
    }

    pub fn declaration(&self, id: SymbolId) -> &Declaration {
        &self.entry(id).declaration
    }

    /// The latest version that is no later than `form`. `None` unless the symbol has a body of its own.
    pub fn at(&self, id: SymbolId, form: Form) -> Option<&Version> {
        self.entry(id).versions[..=form as usize].iter().rev().find_map(Option::as_deref)
    }

    pub fn has(&self, id: SymbolId, form: Form) -> bool {
        self.entry(id).versions[form as usize].is_some()
    }

    /// The first form that can mention the symbol.
    pub fn birth(&self, id: SymbolId) -> Form {
        if let Place::Created { form, .. } = self.place(id) { form } else { Form::Input }
    }

    /// The input in whose partition the symbol is emitted.
    pub fn home(&self, id: SymbolId) -> Option<InputId> {
        match self.place(id) {
            Place::Input { input, .. } => Some(input),
            Place::Created { creator, .. } => self.home(creator),
            Place::Nowhere | Place::DeclaredByPass => None,
        }
    }

    /// The symbol as its input has it.
    pub fn source(&self, id: SymbolId) -> Option<&Symbol> {
        let Place::Input { input, index } = self.place(id) else { return None };
        self.slots.get(&input)?.parts.split.symbols.get(index as usize)
    }

    /// Sorts symbols into the order of the output.
    pub fn rank(&self, id: SymbolId) -> Vec<u32> {
        match self.place(id) {
            Place::Input { input, index } => vec![self.slots.get(&input).map_or(u32::MAX, |slot| slot.position), index],
            Place::Created { creator, form, ordinal } => [self.rank(creator), vec![form as u32, ordinal]].concat(),
            Place::Nowhere | Place::DeclaredByPass => vec![u32::MAX],
        }
    }

    /// Sorts symbols of one name. Unlike [`Self::rank`], it does not change when functions move within an input.
    pub fn tie_break(&self, id: SymbolId) -> Vec<(u32, &str, u32)> {
        match (self.place(id), &self.rank(id)[..]) {
            (Place::Created { creator, form, ordinal }, _) => {
                [self.tie_break(creator), vec![(form as u32, "", ordinal)]].concat()
            }
            (_, &[position, index]) => vec![(position, self.steady_name(id), index)],
            _ => Vec::new(),
        }
    }

    /// The symbols whose home is `input`, in the order of the output.
    pub fn residents(&self, input: InputId) -> Vec<SymbolId> {
        let mut residents = Vec::new();
        for (&id, index) in self.slots[&input].ids.iter().zip(0..) {
            if self.place(id) == (Place::Input { input, index }) {
                self.push_with_offspring(id, &mut residents);
            }
        }
        residents
    }

    fn push_with_offspring(&self, id: SymbolId, list: &mut Vec<SymbolId>) {
        list.push(id);
        let offspring = self.created.range((id, Form::Input, 0)..).take_while(|((creator, ..), _)| *creator == id);
        for (_, &child) in offspring {
            self.push_with_offspring(child, list);
        }
    }

    /// Every id that is in use, in no meaningful order.
    pub fn ids(&self) -> impl Iterator<Item = SymbolId> {
        self.entries.iter().filter(|(_, entry)| entry.is_some()).map(|(id, _)| id)
    }

    pub fn global(&self, name: &str) -> Option<SymbolId> {
        self.globals.get(name).copied()
    }

    pub fn footprint(&self) -> usize {
        let names = self.globals.capacity() * size_of::<(Name, SymbolId)>();
        self.entries.footprint() + self.next_id as usize * size_of::<Entry>() + names + self.version_bytes
    }

    /// What has changed in this build so far, oldest first.
    pub fn log(&self) -> &[(SymbolId, Facets)] {
        &self.log
    }

    /// The symbols of which one of `facets` has changed in this build, sorted.
    pub fn changed(&self, facets: Facets) -> Vec<SymbolId> {
        let mut ids: Vec<_> = self.log.iter().filter(|(_, it)| it.intersects(facets)).map(|&(id, _)| id).collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    /// Logs a change, also of something that a phase keeps for itself.
    pub fn note(&mut self, id: SymbolId, facets: Facets) {
        if !facets.is_empty() {
            self.log.push((id, facets));
        }
    }

    /// Every phase has seen the log.
    pub fn end_build(&mut self) {
        (self.log, self.deserted) = Default::default();
        self.free.append(&mut self.removed);
    }

    /// An id that stands for no symbol yet.
    pub fn allocate(&mut self) -> SymbolId {
        self.free.pop().unwrap_or_else(|| {
            self.next_id += 1;
            SymbolId(self.next_id - 1)
        })
    }

    /// No id from this one on has been used.
    pub fn next_id(&self) -> SymbolId {
        SymbolId(self.next_id)
    }

    /// For a new graph that is to take symbols from one with that [`Self::next_id`].
    pub fn skip_to(&mut self, id: SymbolId) {
        self.next_id = id.0;
    }

    pub(super) fn intern_as(&mut self, name: &Name, id: SymbolId) {
        self.globals.insert(name.clone(), id);
    }

    pub fn intern(&mut self, name: &Name) -> SymbolId {
        self.global(name).unwrap_or_else(|| {
            let id = self.allocate();
            self.globals.insert(name.clone(), id);
            id
        })
    }

    /// Like [`Self::intern`], and the name keeps the id even while no input mentions it.
    pub fn reserve(&mut self, name: &Name) -> SymbolId {
        let id = self.intern(name);
        self.reserved.entry(id).or_insert_with(|| name.clone());
        id
    }

    pub fn declare(&mut self, id: SymbolId, name: &Name, identity: u32, place: Place, declaration: Declaration) {
        let Some(entry) = &mut self.entries[id] else {
            let entry = Entry { name: name.clone(), identity, place, declaration, versions: Default::default() };
            self.entries[id] = Some(Box::new(entry));
            return self.note(id, Facets::DECLARATION | Facets::NAME | Facets::HOME);
        };
        let mut facets = Facets::empty();
        facets.set(Facets::NAME, entry.name != *name);
        facets.set(Facets::DECLARATION, entry.declaration != declaration || entry.identity != identity);
        let input = |place| if let Place::Input { input, .. } = place { Some(input) } else { None };
        let has_moved = input(entry.place) != input(place);
        self.deserted.extend(input(entry.place).filter(|_| has_moved));
        // No job of its own would replace the versions that it got from its host's.
        let has_left_host = entry.declaration.host.is_some() && entry.declaration.host != declaration.host;
        (entry.name, entry.identity, entry.place, entry.declaration) = (name.clone(), identity, place, declaration);
        self.note(id, facets);
        if has_left_host {
            self.clear_versions(id, Form::Analyzed);
        }
        if has_moved {
            let mut moved = Vec::new();
            self.push_with_offspring(id, &mut moved);
            self.log.extend(moved.into_iter().map(|id| (id, Facets::HOME)));
        }
    }

    fn clear_versions(&mut self, id: SymbolId, from: Form) {
        let Some(entry) = &mut self.entries[id] else { return };
        for (form, version) in entry.versions.iter_mut().enumerate().skip(from as usize) {
            let form = if form == 0 { Form::Input } else { Form::Analyzed };
            self.version_bytes -= version.take().map_or(0, |version| version.footprint(form));
        }
        self.note(id, Facets::BODIES | Facets::OUTLINE);
    }

    /// The symbol is gone, with all that passes created for it.
    pub fn remove(&mut self, id: SymbolId) {
        let offspring = self.created.range((id, Form::Input, 0)..).take_while(|((creator, ..), _)| *creator == id);
        for child in offspring.map(|(_, &child)| child).collect::<Vec<_>>() {
            self.remove(child);
        }
        self.clear_versions(id, Form::Input);
        self.deserted.extend(self.home(id));
        let Some(entry) = self.entries[id].take() else { return };
        self.note(id, Facets::all());
        if let Place::Created { creator, form, ordinal } = entry.place {
            self.created.remove(&(creator, form, ordinal));
        }
        if !self.reserved.contains_key(&id) {
            if self.global(&entry.name) == Some(id) {
                self.globals.remove(&entry.name);
            }
            self.removed.push(id);
        }
    }

    pub fn set_version(&mut self, id: SymbolId, form: Form, mut version: Option<Version>) {
        let Some(entry) = &mut self.entries[id] else { return };
        let (earlier, rest) = entry.versions.split_at_mut(form as usize);
        if rest[0].as_deref() == version.as_ref() {
            return;
        }
        let earlier = earlier.iter().rev().find_map(Option::as_deref);
        if let Some((version, earlier)) = version.as_mut().zip(earlier) {
            // Most passes leave them as they are, so one copy will do.
            version.header.share_with(&earlier.header);
            version.body.share_with(&earlier.body);
        }
        let (before, after) = (rest[0].as_deref().or(earlier), version.as_ref().or(earlier));
        let mut facets = Facets::empty();
        facets.set(Facets::OUTLINE, before.map(Version::outline) != after.map(Version::outline));
        if before != after {
            let standing_in = 1 + rest[1..].iter().take_while(|later| later.is_none()).count();
            facets |= Facets::from_bits_retain(((1 << standing_in) - 1) << form as u16);
        }
        self.version_bytes += version.as_ref().map_or(0, |version| version.footprint(form));
        let replaced = std::mem::replace(&mut rest[0], version.map(Box::new));
        self.version_bytes -= replaced.map_or(0, |version| version.footprint(form));
        self.note(id, facets);
    }

    /// The id of a definition that a pass created, which is yet to be declared if it is new.
    pub fn created(&mut self, creator: SymbolId, form: Form, ordinal: u32) -> SymbolId {
        self.created.get(&(creator, form, ordinal)).copied().unwrap_or_else(|| {
            let id = self.allocate();
            self.created.insert((creator, form, ordinal), id);
            id
        })
    }

    /// Removes what passes created for that form of `creator`, but for the ordinals that are to be kept.
    pub fn prune_created(&mut self, creator: SymbolId, form: Form, is_kept: impl Fn(u32) -> bool) {
        let all = self.created.range((creator, form, 0)..=(creator, form, u32::MAX));
        for id in all.filter(|((.., ordinal), _)| !is_kept(*ordinal)).map(|(_, &id)| id).collect::<Vec<_>>() {
            self.remove(id);
        }
    }

    /// Finds or adds a declaration that a pass made and that no input has.
    pub fn declared_by_pass(&mut self, symbol: &Symbol) -> SymbolId {
        let key = (symbol.name.clone(), symbol.header.digest());
        self.declared.get(&key).copied().unwrap_or_else(|| {
            let id = self.allocate();
            self.declare(id, &symbol.name, fingerprint(&symbol.name), Place::DeclaredByPass, Declaration::of(symbol));
            self.declared.insert(key, id);
            id
        })
    }
}
