//! Makes one program of the inputs' summaries, as `llvm-link` and then `internalize` would of their modules, or in a link
//! as LLVM's LTO would by the linker's verdicts.

mod choice;
mod declare;
mod marks;
mod table;

use std::sync::Arc;

use optd_jobs::{Failure, Name};
use rustc_hash::FxHashSet;

use self::declare::{Declarer, Redirects};
use self::table::SymbolTable;
use super::mode::Mode;
use crate::graph::{Graph, InputId, Slot};
use crate::plan::matching::match_inputs;
use crate::request::Input;
use crate::summary::Parts;

/// What has become of the inputs. What has become of their symbols is in the graph's log.
#[derive(Default)]
pub struct Changes {
    /// Those that have come, have gone, or have other contents or verdicts.
    pub reread: Vec<InputId>,
    /// Those of them that do not have the same symbols in the same order, and the same notes.
    pub reshaped: Vec<InputId>,
}

pub struct Resolver {
    table: SymbolTable,
    redirects: Redirects,
    exports: Option<FxHashSet<Name>>,
    next_input: u32,
}

impl Resolver {
    pub fn new(mode: &Mode) -> Self {
        let exports = mode.exports.as_ref().map(|names| names.iter().cloned().collect());
        Self { table: SymbolTable::default(), redirects: Redirects::default(), exports, next_input: 0 }
    }

    pub fn footprint(&self) -> usize {
        self.table.footprint()
    }

    pub fn update(
        &mut self,
        graph: &mut Graph,
        inputs: &[Input],
        parts: &[Arc<Parts>],
        mode: &Mode,
    ) -> Result<Changes, Failure> {
        let changes = self.replace_inputs(graph, inputs, parts);
        let mut affected = self.table.settle(graph)?;
        self.redirects.retain(|&alias, _| changes.reread.is_empty() || self.table.resolutions[alias].is_some());
        affected.extend(&changes.reread);
        let in_order = |graph: &Graph, mut inputs: Vec<InputId>| {
            inputs.sort_unstable();
            inputs.dedup();
            inputs.retain(|input| graph.slots.contains_key(input));
            inputs
        };

        let declarer = Declarer { table: &self.table, mode, exports: self.exports.as_ref() };
        let mut affected = in_order(graph, affected);
        for input in affected.clone() {
            let redirected = declarer.declare(graph, input, &mut self.redirects).map_err(Failure::Refused)?;
            affected.extend(redirected.into_iter().flat_map(|alias| self.table.mentions(alias)).map(|it| it.0));
        }
        for input in in_order(graph, affected) {
            declarer.define(graph, input, &self.redirects);
        }
        Ok(changes)
    }

    fn replace_inputs(&mut self, graph: &mut Graph, inputs: &[Input], parts: &[Arc<Parts>]) -> Changes {
        let earlier = std::mem::take(&mut graph.order);
        let known: Vec<_> = earlier.iter().map(|id| (&*graph.slots[id].name, graph.slots[id].digest)).collect();
        let matches =
            match_inputs(&known, &inputs.iter().map(|input| (&*input.name, input.digest)).collect::<Vec<_>>());

        let mut changes = Changes::default();
        let kept: FxHashSet<usize> = matches.iter().flatten().copied().collect();
        for (_, &gone) in earlier.iter().enumerate().filter(|(position, _)| !kept.contains(position)) {
            self.table.withdraw(graph, gone);
            changes.reread.push(gone);
            changes.reshaped.push(gone);
        }
        for (((input, parts), found), position) in inputs.iter().zip(parts).zip(matches).zip(0..) {
            let id = found.map(|found| earlier[found]).unwrap_or_else(|| {
                self.next_input += 1;
                InputId(self.next_input - 1)
            });
            graph.order.push(id);
            let is_same = |slot: &&mut Slot| (slot.digest, &slot.verdicts) == (input.digest, &input.verdicts);
            if let Some(slot) = graph.slots.get_mut(&id).filter(is_same) {
                slot.name.clone_from(&input.name);
                (slot.position, slot.parts) = (position, parts.clone());
                continue;
            }
            let before = self.table.withdraw(graph, id);
            let ids = self.table.enter(graph, id, (parts, input.verdicts.as_ref()), before.as_ref());
            changes.reread.push(id);
            if before.is_none_or(|before| before.ids != ids || before.parts.split.notes != parts.split.notes) {
                changes.reshaped.push(id);
            }
            let statics = parts.split.symbols.iter().filter(|it| it.binding.linkage == optd_jobs::Linkage::Internal);
            let statics = statics.map(|symbol| symbol.name.clone()).collect();
            let (name, digest, parts) = (input.name.clone(), input.digest, parts.clone());
            let verdicts = input.verdicts.clone();
            graph.slots.insert(id, Slot { name, digest, verdicts, parts, ids, position, statics, functions: 0 });
        }
        changes
    }
}
