//! A new version of an input, without the functions that an earlier version has too.

use bincode::{Decode, Encode};

use crate::{Block, Module, Split, Symbol};

#[derive(Clone, Debug, Encode, Decode)]
pub struct Patch {
    /// Its symbols lack the functions that are kept. References count them all the same.
    pub module: Module,
    /// The position of each such function among the module's blocks, in ascending order, and among the earlier ones.
    pub kept: Vec<(u32, u32)>,
}

impl Patch {
    /// Exactly what reading the new version in full gives. `None` if the patch does not fit `earlier`.
    pub fn apply(self, earlier: &Split) -> Option<Module> {
        let Self { mut module, kept } = self;
        let split = module.split.as_mut().ok()?;
        let (blocks, earlier_blocks) = (split.blocks.as_ref()?, earlier.blocks.as_ref()?);
        (blocks.surroundings == earlier_blocks.surroundings).then_some(())?;

        let mut symbols = Vec::with_capacity(split.symbols.len() + kept.len());
        let mut described = std::mem::take(&mut split.symbols).into_iter();
        let mut numbers = vec![None; earlier.symbols.len()];
        for (now, before) in kept {
            let (now, before) = (blocks.bodies.get(now as usize)?, earlier_blocks.bodies.get(before as usize)?);
            while symbols.len() < *now.symbols.first()? as usize {
                symbols.push(described.next()?);
            }
            if let Ok(found) = earlier.refusals.binary_search_by_key(before.symbols.first()?, |&(symbol, _)| symbol) {
                split.refusals.push((symbols.len() as u32, earlier.refusals[found].1.clone()));
            }
            symbols.push(renumbered(&earlier.symbols, before, now, &mut numbers)?);
        }
        symbols.extend(described);
        split.symbols = symbols;
        split.refusals.sort_by_key(|&(symbol, _)| symbol);
        Some(module)
    }
}

/// The function of the block `before`, as the module of the block `now` has it. `numbers` is scratch space.
fn renumbered(earlier: &[Symbol], before: &Block, now: &Block, numbers: &mut [Option<u32>]) -> Option<Symbol> {
    (before.fingerprint == now.fingerprint).then_some(())?;
    for (&old, &new) in before.symbols.iter().zip(&now.symbols) {
        *numbers.get_mut(old as usize)? = Some(new);
    }
    let mut function = earlier.get(*before.symbols.first()? as usize)?.clone();
    for reference in &mut function.definition.as_mut()?.references {
        reference.symbol = (*numbers.get(reference.symbol as usize)?)?;
    }
    for &old in &before.symbols {
        *numbers.get_mut(old as usize)? = None;
    }
    Some(function)
}
