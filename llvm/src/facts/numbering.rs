//! Finds values and blocks by the numbers that LLVM's printer would give them if nothing had a name.

use llvm_sys::{LLVMOpcode, LLVMTypeKind};
use optd_passes::{Constant, Label, ValueId, Verdict};

use super::raw::{Block, Builder, Value};

/// Conclusions or claims were handed a function other than the one that they were drawn for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the solver's results do not fit the function at %{0}")]
pub struct Mismatch(pub u32);

#[derive(Clone, Copy)]
pub enum Numbered {
    Value(Value),
    Block(Block),
}

pub struct Numbering(Vec<Numbered>);

/// A conditional branch or a switch.
pub struct Choice {
    pub terminator: Value,
    /// The values of the first operand that have a successor of their own, each with it.
    pub cases: Vec<(Value, Block)>,
    pub default: Block,
}

impl Numbering {
    pub fn new(function: Value) -> Self {
        let mut all: Vec<_> = function.parameters().into_iter().map(Numbered::Value).collect();
        for block in function.blocks() {
            all.push(Numbered::Block(block));
            let results =
                block.instructions().into_iter().filter(|it| it.ty().kind() != LLVMTypeKind::LLVMVoidTypeKind);
            all.extend(results.map(Numbered::Value));
        }
        Self(all)
    }

    pub fn all(&self) -> &[Numbered] {
        &self.0
    }

    pub fn value(&self, id: ValueId) -> Result<Value, Mismatch> {
        match self.0.get(id.index()) {
            Some(Numbered::Value(value)) => Ok(*value),
            _ => Err(Mismatch(id.0)),
        }
    }

    pub fn block(&self, label: Label) -> Result<Block, Mismatch> {
        match self.0.get(label.index()) {
            Some(Numbered::Block(block)) => Ok(*block),
            _ => Err(Mismatch(label.0)),
        }
    }

    /// A value, and a constant of the same type.
    pub fn constant(
        &self,
        builder: &Builder,
        id: ValueId,
        constant: &Constant,
        addresses: &[Value],
    ) -> Result<(Value, Value), Mismatch> {
        let value = self.value(id)?;
        let constant = match constant {
            Constant::Int(int) => Some(builder.int(int)),
            Constant::Null => value.ty().address_space().map(|_| value.ty().null()),
            Constant::Address(symbol) => addresses.get(symbol.index()).copied(),
        };
        Ok((value, constant.filter(|constant| constant.ty() == value.ty()).ok_or(Mismatch(id.0))?))
    }

    /// The terminator that a verdict is about, and its target.
    pub fn verdict(&self, builder: &Builder, verdict: Verdict) -> Result<(Choice, Block), Mismatch> {
        let (terminator, target) = (self.block(verdict.block)?.terminator(), self.block(verdict.target)?);
        let successors = terminator.successors();
        let (cases, default) = match (terminator.opcode(), &successors[..]) {
            _ if !successors.contains(&target) => return Err(Mismatch(verdict.block.0)),
            (LLVMOpcode::LLVMBr, &[if_true, if_false]) => {
                (vec![(builder.int(&optd_passes::Int::new(1, 1)), if_true)], if_false)
            }
            (LLVMOpcode::LLVMSwitch, [default, others @ ..]) => {
                ((1..).zip(others).map(|(index, &to)| (terminator.case_value(index), to)).collect(), *default)
            }
            _ => return Err(Mismatch(verdict.block.0)),
        };
        Ok((Choice { terminator, cases, default }, target))
    }
}

/// The first instruction of a block before which others may be put. A `catchswitch` block has none.
pub fn first_insertion_point(block: Block) -> Option<Value> {
    block.instructions().into_iter().find(|&instruction| !must_lead_block(instruction))
}

pub fn must_lead_block(instruction: Value) -> bool {
    use LLVMOpcode::*;
    matches!(instruction.opcode(), LLVMPHI | LLVMLandingPad | LLVMCatchPad | LLVMCleanupPad | LLVMCatchSwitch)
}
