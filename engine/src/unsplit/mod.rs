//! Finds the symbols of an input that must stay together.

mod assembly;

use bincode::{Decode, Encode};
use optd_jobs::{Fallback, Kind, Linkage, Name, Reason, Split, Symbol, Uses};

#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Division {
    /// The symbols that assembly may name.
    pub spelled: Vec<u32>,
    /// The other names that it may use or define.
    pub words: Vec<Name>,
    /// Each alias, ifunc and table of labels, with the definition in whose piece it is emitted.
    pub hosts: Vec<(u32, u32)>,
    pub group: Option<Group>,
}

/// Definitions that are compiled in one piece.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Group {
    /// Sorted.
    pub definitions: Vec<u32>,
    /// Each reason, with the functions that it has put here.
    pub causes: Vec<(Fallback, Vec<u32>)>,
}

pub fn find(split: &Split) -> Result<Division, Fallback> {
    let symbols = &split.symbols;
    let mut words = assembly::check(split)?;
    let mut is_spelled = |symbol: &Symbol| !words.is_empty() && words.remove(symbol.name.trim_start_matches('\u{1}'));
    let spelled = (0..symbols.len() as u32).filter(|&index| is_spelled(&symbols[index as usize])).collect();
    let mut words: Vec<Name> = words.into_iter().map(Name::from).collect();
    words.sort_unstable();

    let mut hosts = Vec::new();
    for (symbol, index) in symbols.iter().zip(0..) {
        let host = match symbol.kind {
            Kind::Alias | Kind::Ifunc => Some(aliased_object(symbols, index)?),
            Kind::Variable | Kind::Function => label_owner(symbols, index)?,
        };
        hosts.extend(host.filter(|&host| host != index).map(|host| (index, host)));
    }
    match hosts.iter().find(|(_, host)| hosts.binary_search_by_key(host, |&(guest, _)| guest).is_ok()) {
        Some(&(_, table)) => {
            Err(refuse(Reason::BlockAddress, &symbols[table as usize], "is a table of labels and has an alias"))
        }
        None => Ok(Division { spelled, words, hosts, group: None }),
    }
}

fn refuse(reason: Reason, symbol: &Symbol, why: &str) -> Fallback {
    Fallback::new(reason, format!("@{} {why}", symbol.name))
}

fn aliased_object(symbols: &[Symbol], alias: u32) -> Result<u32, Fallback> {
    let mut index = alias;
    for _ in symbols {
        let symbol = &symbols[index as usize];
        match symbol.definition.as_ref().map(|definition| &definition.references[..]) {
            Some(_) if matches!(symbol.kind, Kind::Function | Kind::Variable) => return Ok(index),
            Some([target]) if !target.uses.contains(Uses::LABEL) => index = target.symbol,
            _ => break,
        }
    }
    Err(refuse(Reason::UnknownIr, &symbols[alias as usize], "is an alias of something other than one definition"))
}

/// The function whose labels this symbol holds.
fn label_owner(symbols: &[Symbol], index: u32) -> Result<Option<u32>, Fallback> {
    let symbol = &symbols[index as usize];
    let references = symbol.definition.iter().flat_map(|definition| &definition.references);
    let mut owners = references.filter(|reference| reference.uses.contains(Uses::LABEL)).map(|it| it.symbol);
    let is_emitted = |owner: u32| symbols[owner as usize].binding.linkage != Linkage::AvailableExternally;
    match (owners.next(), owners.next()) {
        (None, _) => Ok(None),
        (Some(owner), None) if owner == index || symbol.kind == Kind::Variable && is_emitted(owner) => Ok(Some(owner)),
        _ => Err(refuse(Reason::BlockAddress, symbol, "holds the labels of another function")),
    }
}
