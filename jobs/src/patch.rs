//! The difference between two versions of an input.

use bincode::{Decode, Encode};

use crate::{Blocks, Definition, Module};

#[derive(Clone, Debug, Encode, Decode)]
pub struct Patch {
    pub blocks: Blocks,
    /// By symbol, in ascending order.
    pub definitions: Vec<(u32, Definition)>,
}

impl Patch {
    /// Exactly what reading the new version in full gives. `None` if `earlier` is not what the patch was made for.
    pub fn apply(self, earlier: &Module) -> Option<Module> {
        let mut module = earlier.clone();
        let split = module.split.as_mut().ok()?;
        for (symbol, definition) in self.definitions {
            split.symbols.get_mut(symbol as usize)?.definition = Some(definition);
        }
        split.blocks = Some(self.blocks);
        Some(module)
    }
}
