//! A function with the tables that every analysis needs: numbers, definitions and dominators.

use super::dominators::Dominators;
use crate::ir::{BinaryOp, Block, BlockId, Function, Instruction, Op, Operand, Type};
use crate::{Label, ValueId};

pub(crate) struct Body<'a> {
    pub function: &'a Function,
    pub tree: Dominators,
    labels: Vec<Label>,
    /// By number. Arguments and labels have no entry.
    definitions: Vec<Option<(BlockId, &'a Instruction)>>,
}

/// A value of one bit and what it is known to be.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Outcome {
    pub condition: ValueId,
    pub holds: bool,
    /// It says no more than other outcomes in the same list do together.
    pub is_compound: bool,
}

impl<'a> Body<'a> {
    pub fn new(function: &'a Function) -> Self {
        let mut labels = Vec::with_capacity(function.blocks.len());
        let mut definitions = vec![None; function.parameters.len()];
        for (index, block) in function.blocks.iter().enumerate() {
            labels.push(Label::new(definitions.len()));
            definitions.push(None);
            let results = block.instructions.iter().filter(|instruction| instruction.ty != Type::Void);
            definitions.extend(results.map(|instruction| Some((BlockId::new(index), instruction))));
        }
        Self { function, tree: Dominators::new(function), labels, definitions }
    }

    /// One more than the greatest number of a value.
    pub fn value_count(&self) -> usize {
        self.definitions.len()
    }

    pub fn block(&self, block: BlockId) -> &'a Block {
        &self.function.blocks[block.index()]
    }

    pub fn label(&self, block: BlockId) -> Label {
        self.labels[block.index()]
    }

    /// The instructions of a block, each with its result.
    pub fn instructions(&self, block: BlockId) -> impl Iterator<Item = (Option<ValueId>, &'a Instruction)> + use<'a> {
        let mut number = self.label(block).0;
        self.block(block).instructions.iter().map(move |instruction| {
            let has_result = instruction.ty != Type::Void;
            number += u32::from(has_result);
            (has_result.then_some(ValueId(number)), instruction)
        })
    }

    pub fn definition(&self, value: ValueId) -> Option<(BlockId, &'a Instruction)> {
        self.definitions[value.index()]
    }

    pub fn op(&self, value: ValueId) -> Option<&'a Op> {
        self.definition(value).map(|(_, instruction)| &instruction.op)
    }

    pub fn type_of(&self, value: ValueId) -> Type {
        match self.definition(value) {
            Some((_, instruction)) => instruction.ty,
            None => self.function.parameters.get(value.index()).map_or(Type::Other, |parameter| parameter.ty),
        }
    }

    /// All that follows when `condition` comes out as `holds`, looking through `and`, `or`, `not` and the `select`
    /// forms of the first two. None of the values listed is then poison.
    pub fn implied(&self, condition: &Operand, holds: bool) -> Vec<Outcome> {
        const MAX_OUTCOMES: usize = 16;
        let outcome = |condition, holds| Outcome { condition, holds, is_compound: false };
        let mut outcomes = Vec::from_iter(condition.value().map(|condition| outcome(condition, holds)));
        let mut next = 0;
        while next < outcomes.len() && outcomes.len() < MAX_OUTCOMES {
            let Outcome { condition, holds, .. } = outcomes[next];
            if let Some((parts, holds)) = self.parts(condition, holds) {
                outcomes[next].is_compound = true;
                for part in parts {
                    if !outcomes.iter().any(|known| (known.condition, known.holds) == (part, holds)) {
                        outcomes.push(outcome(part, holds));
                    }
                }
            }
            next += 1;
        }
        outcomes
    }

    /// Two values, possibly the same, that both have the given outcome exactly when `condition` is `holds`.
    fn parts(&self, condition: ValueId, holds: bool) -> Option<([ValueId; 2], bool)> {
        use Operand::{Int, Value};
        match (self.op(condition)?, holds) {
            (Op::Binary(BinaryOp::And, _, Value(a), Value(b)), true)
            | (Op::Binary(BinaryOp::Or, _, Value(a), Value(b)), false) => Some(([*a, *b], holds)),
            (Op::Select(Value(a), Value(b), Int(other)), true) if other.is_zero() => Some(([*a, *b], true)),
            (Op::Select(Value(a), Int(other), Value(b)), false) if !other.is_zero() => Some(([*a, *b], false)),
            (Op::Binary(BinaryOp::Xor, _, Value(a), Int(mask)), _) if !mask.is_zero() => Some(([*a, *a], !holds)),
            _ => None,
        }
    }
}
