//! An alias, an ifunc or a table of labels can only be emitted beside the definition that it points into.

use optd_jobs::{Kind, Reason, Symbol, Uses};
use rustc_hash::FxHashMap;

use super::ties::{Cause, is_emitted, references};

/// Each guest with its host, sorted.
pub struct Hosts(Vec<(u32, u32)>);

impl Hosts {
    /// What has no single host is a cause.
    pub fn assign(symbols: &[Symbol], causes: &mut Vec<Cause>) -> Self {
        let (mut pairs, mut objects) = (Vec::new(), FxHashMap::default());
        for (symbol, index) in symbols.iter().zip(0..) {
            let host = match symbol.kind {
                Kind::Alias | Kind::Ifunc => aliased_object(symbols, index, &mut objects)
                    .ok_or((Reason::UnknownIr, "is an alias of something other than one definition")),
                Kind::Variable | Kind::Function => {
                    label_owner(symbols, index).ok_or((Reason::BlockAddress, "holds the labels of another function"))
                }
            };
            match host {
                Ok(host) => pairs.extend((host != index).then_some((index, host))),
                Err((reason, why)) => causes.push(Cause::new(reason, symbols, index, why)),
            }
        }

        let hosts = Self(pairs);
        let (nested, plain) = hosts.0.iter().partition::<Vec<_>, _>(|&&(_, host)| hosts.of(host).is_some());
        for (_, table) in nested {
            causes.push(Cause::new(Reason::BlockAddress, symbols, table, "is a table of labels and has an alias"));
        }
        Self(plain)
    }

    pub fn of(&self, guest: u32) -> Option<u32> {
        self.0.binary_search_by_key(&guest, |&(guest, _)| guest).ok().map(|position| self.0[position].1)
    }

    pub fn pairs(&self) -> &[(u32, u32)] {
        &self.0
    }

    pub fn into_pairs(self) -> Vec<(u32, u32)> {
        self.0
    }
}

/// `known` has the answer for each alias so far, so that a long chain is followed once.
fn aliased_object(symbols: &[Symbol], alias: u32, known: &mut FxHashMap<u32, Option<u32>>) -> Option<u32> {
    let (mut chain, mut index) = (Vec::new(), alias);
    let object = loop {
        let symbol = &symbols[index as usize];
        if matches!(symbol.kind, Kind::Function | Kind::Variable) {
            break symbol.definition.is_some().then_some(index);
        } else if let Some(&object) = known.get(&index) {
            break object;
        }
        // A cycle comes back to this.
        known.insert(index, None);
        chain.push(index);
        match references(symbol) {
            [target] if !target.uses.contains(Uses::LABEL) => index = target.symbol,
            _ => break None,
        }
    };
    known.extend(chain.into_iter().map(|alias| (alias, object)));
    object
}

/// The function whose labels a variable holds, or else the symbol itself.
fn label_owner(symbols: &[Symbol], index: u32) -> Option<u32> {
    let symbol = &symbols[index as usize];
    let mut owners = references(symbol).iter().filter(|it| it.uses.contains(Uses::LABEL)).map(|it| it.symbol);
    match (owners.next(), owners.next()) {
        (None, _) => Some(index),
        (Some(owner), None) if owner == index => Some(index),
        (Some(owner), None) if symbol.kind == Kind::Variable && is_emitted(&symbols[owner as usize]) => Some(owner),
        _ => None,
    }
}
