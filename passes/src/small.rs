//! Arguments that are always small numbers, and that a function hands on to another.
//!
//! What a callee tests cannot be decided in the callee if it has other callers. Once it is inlined LLVM can decide it,
//! given the argument's range. An exact range would put the inputs into the key, so there are only two.

use bincode::{Decode, Encode};

use crate::evaluation::Evaluation;
use crate::expr::Expr;
use crate::ids::ExprId;
use crate::ir::Type;
use crate::record::{InputKind, Record};
use crate::{Fact, Int, Range, Slot};

/// Holds a byte, and most indices, tags and flags.
const LIMIT: i128 = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct SmallArgument {
    pub index: u32,
    width: u32,
    negative: bool,
}

impl SmallArgument {
    /// The first value of its range, and the one after the last.
    pub fn bounds(self) -> [Int; 2] {
        if self.negative { [-LIMIT, 0] } else { [0, LIMIT] }.map(|bound| Int::new(self.width, bound))
    }

    fn range(self) -> Range {
        let low = if self.negative { -LIMIT } else { 0 };
        Range::between(self.width, low.into(), (low + LIMIT - 1).into())
    }
}

pub(crate) fn find(record: &Record, facts: &Evaluation, may_be_inlined: impl Fn(Slot) -> bool) -> Vec<SmallArgument> {
    let is_handed_on = |node: ExprId| {
        let calls = record.outline.callees.iter().filter(|it| facts.is_reached(it.reached) && may_be_inlined(it.slot));
        calls.flat_map(|it| &it.arguments).filter_map(|(_, passed)| *passed).any(|it| is_copy(record, it, node, 4))
    };
    let mut found = Vec::new();
    for input in &record.inputs {
        if let (InputKind::Argument(index), Fact::Range(range)) = (input.kind, facts.fact(input.node))
            && matches!(record.signature.parameters.get(index as usize), Some(Type::Int(16..=64)))
            && range.as_single().is_none()
        {
            let classes = [false, true].map(|negative| SmallArgument { index, width: input.width, negative });
            found.extend(classes.into_iter().find(|it| it.range().covers(range) && is_handed_on(input.node)));
        }
    }
    found
}

/// Whether `value` may be `original` unchanged.
fn is_copy(record: &Record, value: ExprId, original: ExprId, levels: u8) -> bool {
    let follow = |operand| levels > 0 && is_copy(record, operand, original, levels - 1);
    value == original
        || match &record.nodes[value.index()].expr {
            Expr::Narrowed(_, [same, _]) => follow(*same),
            Expr::Join(arms) => arms.iter().any(|&[_, arm]| follow(arm)),
            _ => false,
        }
}
