//! Which values and branches may differ between the threads of a GPU. LLVM finds it; this is how it is kept.

use std::fmt;

use bincode::{Decode, Encode};
use serde::Serialize;

use crate::name::global_name;
use crate::{Label, ValueId};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Encode, Decode)]
pub struct Uniformity {
    /// In ascending order.
    pub divergent_values: Vec<ValueId>,
    /// Every block with several successors, in ascending order.
    pub branches: Vec<Branch>,
}

/// A branch goes by its block, which outlives the terminator when the function is structurized.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Encode, Decode)]
pub struct Branch {
    pub block: Label,
    /// `None` if all threads go the same way.
    pub divergence: Option<Divergence>,
}

/// The nearest place at which what a branch tests begins to differ between threads.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Encode, Decode)]
#[serde(tag = "source", rename_all = "kebab-case")]
pub enum Divergence {
    Argument {
        value: ValueId,
    },
    Call {
        value: ValueId,
        callee: String,
    },
    /// Such as an atomic operation, or a load from private memory.
    Instruction {
        value: ValueId,
        opcode: String,
    },
    /// A phi where the paths of a divergent branch meet.
    Join {
        value: ValueId,
    },
    /// A value that is uniform in its loop, and is used after threads have left that at different times.
    LoopExit {
        value: ValueId,
    },
    /// The branch lies in a cycle that threads enter at different blocks.
    IrreducibleCycle,
}

impl Uniformity {
    pub fn has_divergent_branch(&self) -> bool {
        self.branches.iter().any(|branch| branch.divergence.is_some())
    }

    /// Jobs know statics only by placeholders.
    pub fn rename_callees(&mut self, rename: impl Fn(&str) -> String) {
        for branch in &mut self.branches {
            if let Some(Divergence::Call { callee, .. }) = &mut branch.divergence {
                *callee = rename(callee);
            }
        }
    }

    pub(super) fn lines(&self) -> Vec<String> {
        let divergent = self.branches.iter().filter_map(|branch| {
            Some(format!("branch in {} is divergent: {}", branch.block, branch.divergence.as_ref()?))
        });
        let uniform = self.branches.iter().filter(|branch| branch.divergence.is_none());
        let lists = [
            ("uniform branches", uniform.map(|branch| branch.block.to_string()).collect::<Vec<_>>()),
            ("divergent values", self.divergent_values.iter().map(ToString::to_string).collect()),
        ];
        let lists = lists.iter().filter(|(_, list)| !list.is_empty());
        let lines: Vec<_> =
            divergent.chain(lists.map(|(title, list)| format!("{title}: {}", list.join(" ")))).collect();
        if lines.is_empty() { vec!["everything is uniform".into()] } else { lines }
    }
}

impl fmt::Display for Divergence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Argument { value } => write!(f, "it depends on the argument {value}"),
            Self::Call { value, callee } => write!(f, "it depends on {value}, the result of {}", global_name(callee)),
            Self::Instruction { value, opcode } => write!(f, "it depends on {value}, each thread's own {opcode}"),
            Self::Join { value } => write!(f, "it depends on {value}, a phi that joins divergent paths"),
            Self::LoopExit { value } => {
                write!(f, "it depends on {value}, from a loop that threads leave at different times")
            }
            Self::IrreducibleCycle => f.write_str("it depends on a cycle that threads enter at different blocks"),
        }
    }
}
