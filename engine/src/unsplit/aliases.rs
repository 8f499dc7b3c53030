//! LLVM takes two declared variables for two objects, so no job may meet a variable under two of its names.

use optd_jobs::{Kind, Reason, Symbol, Uses};
use rustc_hash::{FxHashMap, FxHashSet};

use super::hosts::Hosts;
use super::ties::{Cause, Node, is_used_list, references};

/// Inlining can bring any two users together, so all users of such an alias go where its definition can be seen.
pub fn find_ambiguous(symbols: &[Symbol], hosts: &Hosts, causes: &mut Vec<Cause>) {
    let is_of_variable = |&&(_, host): &&(u32, u32)| symbols[host as usize].kind == Kind::Variable;
    let aliases = hosts.pairs().iter().filter(is_of_variable);
    let lasting: FxHashMap<u32, u32> =
        aliases.clone().filter(|&&(alias, variable)| !is_resolved(symbols, alias, variable)).copied().collect();
    if lasting.is_empty() {
        return;
    }

    let is_user = |(symbol, _): &(&Symbol, u32)| symbol.kind != Kind::Alias && !is_used_list(symbol);
    let users = symbols.iter().zip(0..).filter(is_user);
    let uses = users.flat_map(|(symbol, user)| references(symbol).iter().map(move |it| (user, it.symbol)));
    let used: FxHashSet<u32> = uses.clone().map(|(_, used)| used).collect();
    let mut names_in_use = FxHashMap::default();
    for &(alias, variable) in aliases {
        *names_in_use.entry(variable).or_insert(usize::from(used.contains(&variable))) +=
            usize::from(used.contains(&alias));
    }
    for (user, alias) in uses.filter(|(_, used)| lasting.get(used).is_some_and(|it| names_in_use[it] > 1)) {
        let Cause { node, fallback } =
            Cause::new(Reason::AliasedVariable, symbols, alias, "is used beside the variable that it aliases");
        causes.extend([node, Node::Definition(user)].map(|node| Cause { node, fallback: fallback.clone() }));
    }
}

/// Whether the alias can stand for nothing else, so that its users are made to use the variable.
fn is_resolved(symbols: &[Symbol], alias: u32, variable: u32) -> bool {
    let is_fixed = |index: u32| !symbols[index as usize].interposable && symbols[index as usize].binding.dso_local;
    let is_whole = |it: &optd_jobs::Reference| it.symbol == variable && it.uses.contains(Uses::WHOLE);
    is_fixed(alias) && is_fixed(variable) && references(&symbols[alias as usize]).iter().any(is_whole)
}
