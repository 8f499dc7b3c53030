//! The symbols of the last solve, with the reverse edges along which an edit spreads.

use std::borrow::Cow;
use std::hash::BuildHasher;
use std::sync::Arc;

use rustc_hash::FxBuildHasher;

use super::symbol::{FunctionSymbol, Symbol};
use crate::ir::Type;
use crate::record::{Callee, InputKind};
use crate::relation::Relation;
use crate::{Address, Condensation, Constant, Fact, Int, Range, SymbolId};

#[derive(Debug)]
pub(super) struct Program {
    entries: Vec<Entry>,
    /// It has edges to declarations too, so that no caller changes when one gets a body.
    pub graph: Condensation,
    /// For each symbol, the functions that take its address and the globals that hold it.
    address_users: Relation,
    /// For each symbol, the functions that load it.
    value_users: Relation,
    /// The symbols for each [`name_key`].
    names: Relation,
    /// What the entries own, without their records.
    bytes: usize,
}

#[derive(Debug, Default)]
struct Entry {
    symbol: Option<Symbol>,
    /// If it is propagated.
    address: Option<Fact>,
    /// The callee of each [`Callee`] of its record, and the place of that in the record. In ascending order.
    calls: Box<[(u32, u32)]>,
}

/// What a batch of edits has changed.
#[derive(Default)]
pub(super) struct Changes {
    /// The functions that came, went or differ, each with what it was.
    pub functions: Vec<(u32, Option<FunctionSymbol>)>,
    /// The functions whose call cycle has other members.
    pub regrouped: Vec<u32>,
    /// The functions for which an address or the value of a global may differ.
    pub users: Vec<u32>,
    /// The keys of the names that may stand for another symbol.
    pub names: Vec<u32>,
}

/// Names rarely share a key, and then it costs only time.
pub(super) fn name_key(name: &str) -> u32 {
    FxBuildHasher.hash_one(name) as u32
}

/// Each function that `function` calls, with the calls. One may come several times.
pub(super) fn calls(function: &FunctionSymbol) -> impl Iterator<Item = (u32, &Callee)> {
    let callees = function.record.outline.callees.iter();
    callees.filter_map(|calls| Some((function.bindings.get(calls.slot.index())?.0, calls)))
}

impl Default for Program {
    fn default() -> Self {
        let (entries, address_users, value_users, names) = Default::default();
        Self { entries, graph: Condensation::with_room_below(), address_users, value_users, names, bytes: 0 }
    }
}

impl Program {
    /// One more than the highest id that was ever set.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn symbol(&self, id: u32) -> Option<&Symbol> {
        self.entries.get(id as usize)?.symbol.as_ref()
    }

    pub fn function(&self, id: u32) -> Option<&FunctionSymbol> {
        self.symbol(id)?.function()
    }

    /// Whether it is a function whose arguments are what its callers pass.
    pub fn depends_on_callers(&self, id: u32) -> bool {
        self.function(id).is_some_and(|function| function.all_callers_known)
    }

    pub fn calls_between(&self, caller: u32, callee: u32) -> impl Iterator<Item = &Callee> {
        let calls = &self.entries[caller as usize].calls;
        let found = calls[calls.partition_point(|it| it.0 < callee)..].iter().take_while(move |it| it.0 == callee);
        found.filter_map(move |it| self.function(caller)?.record.outline.callees.get(it.1 as usize))
    }

    /// The symbol whose address a fact holds.
    pub fn find(&self, address: &Address) -> SymbolId {
        let has_name = |id: &u32| self.symbol(*id).is_some_and(|symbol| symbol.name == address.name);
        let found = self.names.get(name_key(&address.name)).find(has_name);
        SymbolId(found.expect("the facts of a solve hold only the addresses of its symbols"))
    }

    /// `None` if nothing is known.
    pub fn address(&self, id: u32, width: u32) -> Option<Cow<'_, Fact>> {
        let entry = self.entries.get(id as usize)?;
        match &entry.address {
            Some(address) => Some(Cow::Borrowed(address)),
            None => entry.symbol.as_ref()?.non_null.then(|| Cow::Owned(Range::non_zero(width).into())),
        }
    }

    /// What a load of the symbol yields. `None` if nothing is known, as when the types on the two sides differ.
    pub fn value(&self, id: u32, ty: Type) -> Option<Cow<'_, Fact>> {
        match (self.symbol(id)?.value()?, ty) {
            (Constant::Int(value), Type::Int(width)) if value.width() == width => Some(Cow::Owned(Fact::int(value))),
            (Constant::Null, Type::Pointer(width)) => Some(Cow::Owned(Fact::int(&Int::new(width, 0)))),
            (Constant::Address(target), Type::Pointer(width)) => self.address(target.0, width),
            _ => None,
        }
    }

    pub fn footprint(&self) -> usize {
        let relations = [&self.address_users, &self.value_users, &self.names].map(Relation::footprint);
        self.entries.len() * size_of::<Entry>() + self.bytes + self.graph.footprint() + relations.iter().sum::<usize>()
    }

    /// Each id may come only once.
    pub fn edit(&mut self, edits: Vec<(u32, Option<Symbol>)>) -> Changes {
        let len = edits.iter().map(|edit| edit.0 as usize + 1).fold(self.entries.len(), usize::max);
        self.entries.resize_with(len, Entry::default);
        let (mut changes, mut new_addresses, mut new_values) = (Changes::default(), Vec::new(), Vec::new());
        for (id, symbol) in edits {
            let before = self.replace(id, symbol);
            let (before, after) = (before.as_ref(), self.symbol(id));
            if before.map(identity) != after.map(identity) {
                changes.names.extend(before.into_iter().chain(after).map(|symbol| name_key(&symbol.name)));
                new_addresses.push(id);
            }
            if before.and_then(Symbol::value) != after.and_then(Symbol::value) {
                new_values.push(id);
            }
            let before = before.and_then(Symbol::function);
            if before != after.and_then(Symbol::function) {
                changes.functions.push((id, before.cloned()));
            }
        }
        changes.names.sort_unstable();
        changes.names.dedup();
        for &key in &changes.names {
            self.assign_addresses(key, &mut new_addresses);
        }
        for user in new_addresses.into_iter().flat_map(|id| self.address_users.get(id)) {
            if self.function(user).is_some() { changes.users.push(user) } else { new_values.push(user) }
        }
        changes.users.extend(new_values.into_iter().flat_map(|id| self.value_users.get(id)));
        changes.regrouped = self.graph.settle();
        changes.regrouped.retain(|&id| self.function(id).is_some());
        changes
    }

    /// Returns the symbol that had the id.
    fn replace(&mut self, id: u32, symbol: Option<Symbol>) -> Option<Symbol> {
        let before = std::mem::take(&mut self.entries[id as usize]);
        let mut calls = Vec::new();
        if let Some(function) = symbol.as_ref().and_then(Symbol::function) {
            let callees = (0..).zip(&function.record.outline.callees);
            calls.extend(callees.filter_map(|(at, it)| Some((function.bindings.get(it.slot.index())?.0, at))));
            calls.sort_unstable();
        }
        self.graph.set_successors(id, calls.iter().map(|call| call.0));
        let address = before.address.clone().filter(|_| symbol.is_some());
        let after = Entry { symbol, address, calls: calls.into() };
        self.index(id, &before, Relation::remove);
        self.index(id, &after, Relation::insert);
        self.bytes = self.bytes + after.footprint() - before.footprint();
        self.entries[id as usize] = after;
        before.symbol
    }

    /// Inserts or removes the reverse edges of one symbol.
    fn index(&mut self, id: u32, entry: &Entry, change: fn(&mut Relation, u32, u32)) {
        let Some(symbol) = &entry.symbol else { return };
        change(&mut self.names, name_key(&symbol.name), id);
        if let Some(Constant::Address(target)) = symbol.value() {
            change(&mut self.address_users, target.0, id);
        }
        let Some(function) = symbol.function() else { return };
        for input in &function.record.inputs {
            let (users, slot) = match input.kind {
                InputKind::Address(slot) => (&mut self.address_users, slot),
                InputKind::Global(slot, _) => (&mut self.value_users, slot),
                InputKind::Called | InputKind::Argument(_) | InputKind::Result(..) | InputKind::Immediate(..) => {
                    continue;
                }
            };
            if let Some(used) = function.bindings.get(slot.index()) {
                change(users, used.0, id);
            }
        }
    }

    /// Gives the symbols whose names have this key their addresses, and notes those that get another.
    fn assign_addresses(&mut self, key: u32, changed: &mut Vec<u32>) {
        let named = self.names.get(key).filter_map(|id| Some((self.symbol(id)?.name.clone(), id)));
        let mut named: Vec<_> = named.collect();
        named.sort_unstable();
        for namesakes in named.chunk_by(|a, b| a.0 == b.0) {
            for (name, id) in namesakes {
                let entry = &mut self.entries[*id as usize];
                let symbol = entry.symbol.as_ref().filter(|it| it.propagate_address && namesakes.len() == 1);
                let address =
                    symbol.map(|it| Fact::Address(Arc::new(Address { name: name.clone(), non_null: it.non_null })));
                if address != entry.address {
                    entry.address = address;
                    changed.push(*id);
                }
            }
        }
    }
}

/// All that decides what is known of a symbol's address.
fn identity(symbol: &Symbol) -> (&str, bool, bool) {
    (&symbol.name, symbol.propagate_address, symbol.non_null)
}

impl Entry {
    fn footprint(&self) -> usize {
        let Some(symbol) = &self.symbol else { return 0 };
        let bindings = symbol.function().map_or(0, |function| size_of_val(&*function.bindings));
        symbol.name.len() + size_of::<([usize; 4], Address)>() + bindings + size_of_val(&*self.calls)
    }
}
