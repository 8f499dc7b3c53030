//! A module's symbols, what the steps have made of each so far, and which of them must stay together.

use std::ops::{Index, IndexMut};

use optd_jobs::{
    Blob, DebugInfo, DebugSource, Definition, Digest, Fallback, Inlining, Kind, Level, Linkage, Name, Optimized,
    Reason, Settings, Split, Symbol, Uses,
};
use rustc_hash::FxHashMap;

use super::assembly;
use super::compose::Cast;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SymbolId(pub u32);

impl SymbolId {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// The forms that a definition goes through. Each step reads the latest one before its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Form {
    Input,
    Analyzed,
    Solved,
    Simplified,
    /// Simplified once more, because indirect calls had become direct. Nothing imports this form.
    Devirtualized,
    Finished,
}

/// The rank of a declaration that a pass added.
const DECLARED_BY_PASS: u32 = u32::MAX;

const FORMS: usize = Form::Finished as usize + 1;

pub struct Version {
    pub header: Blob,
    /// Its references are [`SymbolId`]s.
    pub definition: Definition,
    /// The functions that were already simplified, and were shown so, when this version was made. Sorted.
    pub settled: Vec<SymbolId>,
}

impl Version {
    pub fn references(&self) -> impl Iterator<Item = (SymbolId, Uses)> {
        self.definition.references.iter().map(|reference| (SymbolId(reference.symbol), reference.uses))
    }

    pub fn callees(&self) -> impl Iterator<Item = SymbolId> {
        self.references().filter(|(_, uses)| uses.contains(Uses::CALLED)).map(|(callee, _)| callee)
    }
}

pub struct Entry {
    /// With its definition moved into `versions`.
    pub symbol: Symbol,
    versions: [Option<Box<Version>>; FORMS],
    /// Its place in the output. Ids will not do: a created symbol gets its id when a job happens to end.
    pub rank: Vec<u32>,
    /// For an alias, an ifunc or a table of labels: the symbol in whose piece it is emitted.
    pub host: Option<SymbolId>,
    /// The symbols that this one hosts.
    pub guests: Vec<SymbolId>,
    /// Used in a way that no IR shows: through `llvm.used`, or by name in assembly.
    pub pinned: bool,
    /// Listed in `llvm.used`.
    pub retained: bool,
    /// A static variable that no code can change.
    pub never_written: bool,
    /// A static function that is compiled without a landing pad.
    pub only_called: bool,
}

impl Entry {
    /// The latest version that is no later than `form`. `None` for a declaration.
    pub fn at(&self, form: Form) -> Option<&Version> {
        self.versions[..=form as usize].iter().rev().find_map(Option::as_deref)
    }

    pub fn has(&self, form: Form) -> bool {
        self.versions[form as usize].is_some()
    }

    pub fn is_defined(&self) -> bool {
        self.has(Form::Input)
    }

    pub fn is_function(&self) -> bool {
        self.symbol.kind == Kind::Function && self.is_defined()
    }

    /// Whether a pass defined it.
    pub fn is_created(&self) -> bool {
        self.rank.len() > 1
    }

    pub fn is_declared_by_pass(&self) -> bool {
        self.rank == [DECLARED_BY_PASS]
    }

    pub fn is_local(&self) -> bool {
        self.symbol.binding.linkage.is_local()
    }

    /// Whether the output can define it. An `available_externally` body is only there to be inlined.
    pub fn is_emittable(&self) -> bool {
        self.is_defined() && self.symbol.binding.linkage != Linkage::AvailableExternally
    }

    pub fn is_constant(&self) -> bool {
        self.symbol.binding.constant || self.never_written
    }

    /// Whether this is `llvm.used` or `llvm.compiler.used`, which instruct and are no data.
    pub fn is_used_list(&self) -> bool {
        matches!(&*self.symbol.name, "llvm.used" | "llvm.compiler.used")
    }
}

pub struct Program {
    pub settings: Settings,
    pub notes: Blob,
    pub debug: DebugInfo,
    entries: Vec<Entry>,
    exported: FxHashMap<Name, SymbolId>,
    comdats: FxHashMap<Name, Vec<SymbolId>>,
    /// What passes have declared. The header is in the key so that it does not matter which job ends first.
    declared: FxHashMap<(Name, Digest), SymbolId>,
}

impl Index<SymbolId> for Program {
    type Output = Entry;

    fn index(&self, id: SymbolId) -> &Entry {
        &self.entries[id.index()]
    }
}

impl IndexMut<SymbolId> for Program {
    fn index_mut(&mut self, id: SymbolId) -> &mut Entry {
        &mut self.entries[id.index()]
    }
}

impl Program {
    pub fn new(split: Split) -> Result<Self, Fallback> {
        let Split { settings, notes, assembly, syntax, symbols, debug, .. } = split;
        let (entries, exported, comdats, declared) = Default::default();
        let mut program = Self { settings, notes, debug, entries, exported, comdats, declared };
        for (symbol, rank) in symbols.into_iter().zip(0..) {
            let id = SymbolId(rank);
            if !symbol.binding.linkage.is_local() {
                program.exported.insert(symbol.name.clone(), id);
            }
            if let Some(comdat) = &symbol.comdat {
                program.comdats.entry(comdat.name.clone()).or_default().push(id);
            }
            program.add(symbol, vec![rank]);
        }
        program.pin_used();
        assembly::check(&mut program, &assembly, syntax)?;
        program.assign_hosts()?;
        Ok(program)
    }

    fn add(&mut self, mut symbol: Symbol, rank: Vec<u32>) -> SymbolId {
        let mut versions: [_; FORMS] = Default::default();
        let header = symbol.header.clone();
        versions[0] =
            symbol.definition.take().map(|definition| Box::new(Version { header, definition, settled: vec![] }));
        let (host, guests, pinned, retained, never_written, only_called) = Default::default();
        self.entries.push(Entry { symbol, versions, rank, host, guests, pinned, retained, never_written, only_called });
        SymbolId(self.entries.len() as u32 - 1)
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn ids(&self) -> impl Iterator<Item = SymbolId> + use<> {
        (0..self.entries.len() as u32).map(SymbolId)
    }

    pub fn exported(&self, name: &str) -> Option<SymbolId> {
        self.exported.get(name).copied()
    }

    /// What a unit with this cast needs in order to be written with the input's own debug info.
    pub fn debug_source(&self, input: &Blob, cast: Cast) -> Option<DebugSource> {
        let mut members = vec![None; self.len()];
        for (id, member) in cast.members.iter().zip(0..) {
            members[id.index()] = Some(member);
        }
        (!matches!(self.debug, DebugInfo::Absent)).then(|| DebugSource {
            inputs: vec![input.clone()],
            origins: cast.origins.iter().map(|&origin| (0, origin)).collect(),
            symbols: vec![members],
        })
    }

    pub fn references(&self, id: SymbolId, form: Form) -> impl Iterator<Item = (SymbolId, Uses)> {
        self[id].at(form).into_iter().flat_map(Version::references)
    }

    /// The symbols that are emitted whether or not anything uses them.
    /// `-O0` keeps every definition but those that had to be inlined.
    pub fn roots(&self, level: Level) -> Vec<SymbolId> {
        let is_root = |entry: &Entry| {
            let kept = level == Level::O0
                && entry.at(Form::Input).is_some_and(|input| input.definition.inlining != Inlining::Always);
            entry.is_emittable() && (entry.pinned || kept || !entry.symbol.binding.linkage.is_discardable())
        };
        self.ids().filter(|&id| is_root(&self[id])).collect()
    }

    /// The symbols that must be emitted if this one is. Going round a comdat one member at a time keeps a large
    /// group from costing the square of its size.
    pub fn companions(&self, id: SymbolId) -> impl Iterator<Item = SymbolId> {
        let entry = &self[id];
        let group = entry.symbol.comdat.as_ref().and_then(|comdat| self.comdats.get(&comdat.name));
        let next_member = group.and_then(|group| Some(group[(group.binary_search(&id).ok()? + 1) % group.len()]));
        entry.host.into_iter().chain(entry.guests.iter().copied()).chain(next_member)
    }

    /// Everything that `roots` lead to, in the order of the output.
    pub fn reach<I: IntoIterator<Item = SymbolId>>(
        &self,
        roots: &[SymbolId],
        uses: impl Fn(SymbolId) -> I,
    ) -> Vec<SymbolId> {
        let mut seen = vec![false; self.len()];
        let mut stack = roots.to_vec();
        while let Some(id) = stack.pop() {
            if !std::mem::replace(&mut seen[id.index()], true) {
                stack.extend(uses(id).into_iter().chain(self.companions(id)));
            }
        }
        // Only created symbols are out of order, and this sort is quick on a list that is nearly sorted.
        let mut reached: Vec<SymbolId> = self.ids().filter(|id| seen[id.index()]).collect();
        reached.sort_by_key(|&id| &self[id].rank);
        reached
    }

    /// Records the result of a job that had this cast. Returns the definitions that passes created.
    pub fn record(&mut self, form: Form, cast: &Cast, result: Optimized) -> Result<Vec<SymbolId>, Fallback> {
        let (members, settled) = (&cast.members[..], cast.settled());
        let mut ids = members.to_vec();
        let first_new = self.len();
        for (symbol, ordinal) in result.created.into_iter().zip(0..) {
            ids.push(self.adopt(symbol, members, form, ordinal)?);
        }
        let translate = |definition: &mut Definition| {
            definition.references.iter_mut().for_each(|reference| reference.symbol = ids[reference.symbol as usize].0);
            definition.origins.iter_mut().for_each(|origin| *origin = cast.origins[*origin as usize]);
        };
        let created: Vec<SymbolId> =
            (first_new as u32..self.len() as u32).map(SymbolId).filter(|&id| self[id].is_defined()).collect();
        for &id in &created {
            self[id].versions[0].iter_mut().for_each(|version| translate(&mut version.definition));
        }
        for (&id, (header, mut definition)) in members.iter().zip(result.subjects) {
            translate(&mut definition);
            self[id].versions[form as usize] = Some(Box::new(Version { header, definition, settled: settled.clone() }));
        }
        Ok(created)
    }

    /// Finds or adds a symbol that a pass created while working on `members[0]`.
    fn adopt(
        &mut self,
        mut symbol: Symbol,
        members: &[SymbolId],
        form: Form,
        ordinal: u32,
    ) -> Result<SymbolId, Fallback> {
        let rank = [&self[members[0]].rank[..], &[form as u32, ordinal]].concat();
        if symbol.definition.is_some() {
            let name = |member: usize| members.get(member).map(|&member| &*self[member].symbol.name);
            symbol.name = optd_jobs::replace_placeholders(&symbol.name, name).into();
            // Importers of its creator may need it where the creator's comdat has been discarded.
            symbol.comdat = None;
            return Ok(self.add(symbol, rank));
        }
        let clash = || Fallback::new(Reason::NameClash, format!("@{} is also a library symbol", symbol.name));
        if let Some(id) = self.exported(&symbol.name) {
            let is_alike = (self[id].symbol.kind == Kind::Variable) == (symbol.kind == Kind::Variable);
            return if is_alike { Ok(id) } else { Err(clash()) };
        }
        let key = (symbol.name.clone(), symbol.header.digest());
        if let Some(&id) = self.declared.get(&key) {
            return Ok(id);
        }
        // In the whole module the pass would have found the static.
        let is_namesake = |entry: &Entry| entry.symbol.name == symbol.name && entry.is_local() && !entry.is_created();
        if !symbol.name.starts_with("llvm.") && self.entries.iter().any(is_namesake) {
            return Err(clash());
        }
        let id = self.add(symbol, vec![DECLARED_BY_PASS]);
        self.declared.insert(key, id);
        Ok(id)
    }

    fn pin_used(&mut self) {
        for list in self.ids() {
            if self[list].is_used_list() {
                let by_linker = &*self[list].symbol.name == "llvm.used";
                for (id, _) in self.references(list, Form::Input).collect::<Vec<_>>() {
                    self[id].pinned = true;
                    self[id].retained |= by_linker;
                }
            }
        }
    }

    fn assign_hosts(&mut self) -> Result<(), Fallback> {
        for id in self.ids() {
            let host = match self[id].symbol.kind {
                Kind::Alias | Kind::Ifunc => Some(self.aliased_object(id)?),
                Kind::Variable | Kind::Function => self.label_owner(id)?,
            };
            if let Some(host) = host.filter(|&host| host != id) {
                self[id].host = Some(host);
                self[host].guests.push(id);
            }
        }
        match self.ids().find(|&id| self[id].host.is_some() && !self[id].guests.is_empty()) {
            Some(table) => Err(self.refuse(Reason::BlockAddress, table, "is a table of labels and has an alias")),
            None => Ok(()),
        }
    }

    pub fn refuse(&self, reason: Reason, id: SymbolId, why: &str) -> Fallback {
        Fallback::new(reason, format!("@{} {why}", self[id].symbol.name))
    }

    fn aliased_object(&self, alias: SymbolId) -> Result<SymbolId, Fallback> {
        let mut id = alias;
        for _ in 0..self.len() {
            match self[id].at(Form::Input).map(|version| &version.definition.references[..]) {
                Some(_) if matches!(self[id].symbol.kind, Kind::Function | Kind::Variable) => return Ok(id),
                Some([target]) if !target.uses.contains(Uses::LABEL) => id = SymbolId(target.symbol),
                _ => break,
            }
        }
        Err(self.refuse(Reason::UnknownIr, alias, "is an alias of something other than one definition"))
    }

    /// The variable whose size LLVM would take for this symbol's: itself, or what it is certain to be an alias of.
    pub fn sized_variable(&self, mut id: SymbolId) -> Option<SymbolId> {
        // `assign_hosts` has ruled out a cycle of aliases.
        while self[id].symbol.kind == Kind::Alias && !self[id].symbol.interposable {
            (id, _) = self.references(id, Form::Input).find(|(_, uses)| uses.contains(Uses::WHOLE))?;
        }
        self[id].symbol.sized.then_some(id)
    }

    /// The function whose labels this symbol holds.
    fn label_owner(&self, id: SymbolId) -> Result<Option<SymbolId>, Fallback> {
        let mut owners = self.references(id, Form::Input).filter(|(_, uses)| uses.contains(Uses::LABEL));
        match (owners.next(), owners.next()) {
            (None, _) => Ok(None),
            (Some((owner, _)), None)
                if owner == id || self[id].symbol.kind == Kind::Variable && self[owner].is_emittable() =>
            {
                Ok(Some(owner))
            }
            _ => Err(self.refuse(Reason::BlockAddress, id, "holds the labels of another function")),
        }
    }

    /// Makes users of an alias use its target, where neither can be replaced. `globalopt` does the same.
    pub fn resolve_aliases(&mut self) {
        let is_fixed = |entry: &Entry| !entry.symbol.interposable && entry.symbol.binding.dso_local;
        let mut targets = FxHashMap::default();
        for alias in self.ids().filter(|&id| self[id].symbol.kind == Kind::Alias && is_fixed(&self[id])) {
            if let Some((target, uses)) = self.references(alias, Form::Input).next()
                && uses.contains(Uses::WHOLE)
                && is_fixed(&self[target])
                && self[alias].host == Some(target)
            {
                targets.insert(alias.0, target.0);
            }
        }
        if targets.is_empty() {
            return;
        }
        let users = self.entries.iter_mut().filter(|entry| entry.symbol.binding.linkage != Linkage::Appending);
        for reference in
            users.flat_map(|entry| &mut entry.versions[0]).flat_map(|input| &mut input.definition.references)
        {
            reference.symbol = targets.get(&reference.symbol).copied().unwrap_or(reference.symbol);
        }
    }
}
