//! Finds the definitions of an input that cannot be compiled one at a time: its unsplit group.
//!
//! Each construct that cannot be split names some definitions. `ties` says what else must be in one piece with a
//! definition, and the group is all that can be reached that way. Nothing here knows the rest of the engine.

mod aliases;
mod assembly;
mod hosts;
#[cfg(test)]
mod tests;
mod ties;

use bincode::{Decode, Encode};
use optd_jobs::{Fallback, Kind, Name, Reason, Split, Uses};
use rustc_hash::FxHashSet;

use self::assembly::Assembly;
use self::hosts::Hosts;
use self::ties::{Cause, Node, Ties, is_emitted, is_used_list, references};

#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Division {
    /// The symbols, defined or only declared, that some assembly may name. Sorted.
    pub spelled: Vec<u32>,
    /// The other names that it may use or define. Sorted.
    pub words: Vec<Name>,
    /// Each alias, ifunc and table of labels, with the definition in whose piece it is emitted.
    pub hosts: Vec<(u32, u32)>,
    pub group: Option<Group>,
}

/// What is compiled in one piece, together with the input's top-level assembly.
#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Group {
    /// Sorted. Empty if there is only top-level assembly.
    pub definitions: Vec<u32>,
    /// The first case of each reason, with the functions that the reason has put here.
    pub causes: Vec<(Fallback, Vec<u32>)>,
}

/// Fails if the input must be compiled whole. Unless the output `has_pieces`, any group means the same, so none is made
/// for what may never be in the way.
pub fn find(split: &Split, has_pieces: bool) -> Result<Division, Fallback> {
    let mut causes = Vec::new();
    let assembly = Assembly::read(split, &mut causes)?;
    for (symbol, refusal) in &split.refusals {
        if split.symbols.get(*symbol as usize).is_none_or(is_used_list) {
            return Err(refusal.clone());
        }
        causes.push(Cause { node: Node::Definition(*symbol), fallback: refusal.clone() });
    }
    let hosts = Hosts::assign(&split.symbols, &mut causes);
    if has_pieces {
        find_keyed_functions(split, &hosts, &mut causes);
        aliases::find_ambiguous(&split.symbols, &hosts, &mut causes);
    }

    let group = (!causes.is_empty()).then(|| {
        let mut ties = Ties::among(&split.symbols);
        assembly.tie(split, &mut ties);
        close(split, &ties, causes)
    });
    let (spelled, words) = assembly.names(split);
    Ok(Division { spelled, words, hosts: hosts.into_pairs(), group })
}

/// LLVM drops a constructor whose key is not defined in the module that has the list.
fn find_keyed_functions(split: &Split, hosts: &Hosts, causes: &mut Vec<Cause>) {
    let symbols = &split.symbols;
    let lists = symbols.iter().filter(|symbol| matches!(&*symbol.name, "llvm.global_ctors" | "llvm.global_dtors"));
    for key in lists.flat_map(references).filter(|it| it.uses.contains(Uses::KEY)).map(|it| it.symbol) {
        let object = &symbols[hosts.of(key).unwrap_or(key) as usize];
        if object.kind != Kind::Variable && is_emitted(object) {
            causes.push(Cause::new(Reason::UnknownIr, symbols, key, "is a function that a constructor is keyed on"));
        }
    }
}

fn close(split: &Split, ties: &Ties<'_>, causes: Vec<Cause>) -> Group {
    let (mut group, mut seen) = (Group::default(), FxHashSet::default());
    for Cause { node, fallback } in causes {
        let known = group.causes.iter().position(|(first, _)| first.reason == fallback.reason);
        let cause = known.unwrap_or_else(|| {
            group.causes.push((fallback, Vec::new()));
            group.causes.len() - 1
        });
        for symbol in ties.reach(node, &mut seen) {
            group.definitions.push(symbol);
            if split.symbols[symbol as usize].kind == Kind::Function {
                group.causes[cause].1.push(symbol);
            }
        }
    }
    group.definitions.sort_unstable();
    for (_, functions) in &mut group.causes {
        functions.sort_unstable();
    }
    group
}
