//! The IR that the analyses read: LLVM's control flow and integer arithmetic, with all else left opaque.
//!
//! Nothing has a name. Arguments, blocks and instructions with a result are numbered in that order of appearance,
//! as by LLVM's printer. A function must obey the rules of LLVM's verifier on types and dominance.

use bincode::{Decode, Encode};

pub use crate::ids::BlockId;
use crate::{Int, Slot, ValueId};

#[derive(Clone, Debug)]
pub struct Function {
    pub parameters: Vec<Parameter>,
    pub result: Type,
    /// The entry block comes first.
    pub blocks: Vec<Block>,
    /// The body must be left alone, or does not show all its control flow (`optnone`, `naked`, a caller of
    /// `setjmp`). Only the literal arguments of its calls are believed.
    pub opaque: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub enum Type {
    Void,
    Int(u32),
    /// A pointer of this width that behaves as a plain address.
    Pointer(u32),
    Other,
}

impl Type {
    /// The width of a type that the analyses follow.
    pub fn width(self) -> Option<u32> {
        match self {
            Type::Int(width) | Type::Pointer(width) => Some(width),
            Type::Void | Type::Other => None,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Parameter {
    pub ty: Type,
    /// The function does not see what the caller wrote, as with `byval`.
    pub opaque: bool,
    pub never_poison: bool,
}

#[derive(Clone, Debug)]
pub struct Block {
    /// A terminator that does more than branch, such as `invoke`, also appears here, last.
    pub instructions: Vec<Instruction>,
    pub terminator: Terminator,
}

#[derive(Clone, Debug)]
pub struct Instruction {
    pub ty: Type,
    pub op: Op,
    /// Its result can be poison although no operand is. For a call or a load: it can be poison at all.
    pub may_add_poison: bool,
    /// It may unwind, end the program or run forever.
    pub may_stop: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operand {
    Value(ValueId),
    /// An integer, or with the value zero a null pointer.
    Int(Int),
    Address(Slot),
    /// A symbol's address with a constant offset. Only scalar evolution follows it.
    Within(Slot, i64),
    /// An integer whose value is kept apart from the body, by its place among those.
    Immediate(u32),
    /// Any other constant, `undef` and `poison` included.
    Unknown,
}

#[derive(Clone, Debug)]
pub enum Op {
    Binary(BinaryOp, NoWrap, Operand, Operand),
    /// A comparison of two operands of the given type.
    Compare(Comparison, Type, Operand, Operand),
    FloatCompare(Operand, Operand),
    /// A conversion from the given type.
    Cast(Cast, Type, Operand),
    Select(Operand, Operand, Operand),
    Phi(Vec<(BlockId, Operand)>),
    Offset(Offset),
    /// A pointer that is not null, such as a stack slot.
    NonNull(Vec<ValueId>),
    /// A plain load from the start of a global.
    LoadGlobal(Slot),
    Call(Call),
    Assume(Operand),
    /// Anything else, with the values that it uses.
    Opaque(Vec<ValueId>),
}

/// A `getelementptr`, in bytes: `base + constant + index * scale + ...`.
#[derive(Clone, Debug)]
pub struct Offset {
    pub base: Operand,
    pub constant: i64,
    /// Each index is sign-extended or truncated to the pointer's width.
    pub scaled: Vec<(Operand, u64)>,
    /// The result is poison unless it stays within the object of `base`, and no object lies at null.
    pub in_bounds: bool,
    pub no_unsigned_wrap: bool,
}

/// A direct call.
#[derive(Clone, Debug)]
pub struct Call {
    pub callee: Slot,
    pub arguments: Vec<Argument>,
    /// Values that it uses in other ways, as in operand bundles.
    pub other_uses: Vec<ValueId>,
    /// The call has the type and calling convention with which the callee is declared.
    pub matches_callee: bool,
    /// The uses of the result must stay as they are, as after `musttail`.
    pub pinned: bool,
}

#[derive(Clone, Debug)]
pub struct Argument {
    /// [`Type::Other`] if the callee gets something else than `value`, as with `byval`.
    pub ty: Type,
    pub value: Operand,
    /// Passing poison is undefined behaviour.
    pub never_poison: bool,
}

#[derive(Clone, Debug)]
pub enum Terminator {
    Return(Option<Operand>),
    Branch {
        condition: Operand,
        if_true: BlockId,
        if_false: BlockId,
    },
    Switch {
        selector: Operand,
        cases: Vec<(Int, BlockId)>,
        default: BlockId,
    },
    /// Goes to any of these blocks. With none, it leaves the function without a result.
    Jump(Vec<BlockId>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum BinaryOp {
    Add,
    Sub,
    Mul,
    UDiv,
    SDiv,
    URem,
    SRem,
    Shl,
    LShr,
    AShr,
    And,
    Or,
    Xor,
    UMin,
    UMax,
    SMin,
    SMax,
}

/// The kinds of overflow that make a result poison.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct NoWrap {
    pub signed: bool,
    pub unsigned: bool,
}

impl NoWrap {
    pub const NONE: Self = Self { signed: false, unsigned: false };
    pub const BOTH: Self = Self { signed: true, unsigned: true };

    pub(crate) fn and(self, other: Self) -> Self {
        Self { signed: self.signed && other.signed, unsigned: self.unsigned && other.unsigned }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Cast {
    Truncate,
    ZeroExtend,
    SignExtend,
    /// To an integer of any width.
    PointerToInt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Comparison {
    Eq,
    Ne,
    Ult,
    Ule,
    Ugt,
    Uge,
    Slt,
    Sle,
    Sgt,
    Sge,
}

impl Comparison {
    /// Holds exactly when `self` does not.
    pub fn negated(self) -> Self {
        use Comparison::*;
        match self {
            Eq => Ne,
            Ne => Eq,
            Ult => Uge,
            Ule => Ugt,
            Ugt => Ule,
            Uge => Ult,
            Slt => Sge,
            Sle => Sgt,
            Sgt => Sle,
            Sge => Slt,
        }
    }

    /// The same test with its operands exchanged.
    pub fn swapped(self) -> Self {
        use Comparison::*;
        match self {
            Eq | Ne => self,
            Ult => Ugt,
            Ule => Uge,
            Ugt => Ult,
            Uge => Ule,
            Slt => Sgt,
            Sle => Sge,
            Sgt => Slt,
            Sge => Sle,
        }
    }

    pub(crate) fn unsigned(self) -> Self {
        match self {
            Self::Slt => Self::Ult,
            Self::Sle => Self::Ule,
            Self::Sgt => Self::Ugt,
            Self::Sge => Self::Uge,
            other => other,
        }
    }

    pub(crate) fn is_signed(self) -> bool {
        matches!(self, Self::Slt | Self::Sle | Self::Sgt | Self::Sge)
    }

    pub(crate) fn is_less(self) -> bool {
        matches!(self, Self::Ult | Self::Ule | Self::Slt | Self::Sle)
    }

    pub(crate) fn holds_for_equals(self) -> bool {
        matches!(self, Self::Eq | Self::Ule | Self::Uge | Self::Sle | Self::Sge)
    }
}

impl Operand {
    pub fn value(&self) -> Option<ValueId> {
        if let Operand::Value(value) = self { Some(*value) } else { None }
    }
}

impl Op {
    /// Visits each use of a value.
    pub(crate) fn for_each_use(&self, mut visit: impl FnMut(ValueId)) {
        let mut operand = |operand: &Operand| operand.value().into_iter().for_each(&mut visit);
        match self {
            Op::Binary(_, _, a, b) | Op::Compare(_, _, a, b) | Op::FloatCompare(a, b) => {
                [a, b].into_iter().for_each(operand);
            }
            Op::Cast(_, _, a) | Op::Assume(a) => operand(a),
            Op::Select(condition, a, b) => [condition, a, b].into_iter().for_each(operand),
            Op::Phi(incoming) => incoming.iter().for_each(|(_, value)| operand(value)),
            Op::Offset(offset) => {
                operand(&offset.base);
                for (index, _) in &offset.scaled {
                    operand(index);
                }
            }
            Op::Call(call) => {
                for argument in &call.arguments {
                    operand(&argument.value);
                }
                call.other_uses.iter().copied().for_each(visit);
            }
            Op::NonNull(values) | Op::Opaque(values) => values.iter().copied().for_each(visit),
            Op::LoadGlobal(_) => {}
        }
    }

    /// Whether it only computes its result, and so disappears with its last use.
    pub(crate) fn is_pure(&self) -> bool {
        !matches!(self, Op::Call(_) | Op::Assume(_) | Op::NonNull(_) | Op::Opaque(_))
    }
}

impl Terminator {
    /// One entry for each edge, so a block may appear twice.
    pub(crate) fn successors(&self) -> Vec<BlockId> {
        match self {
            Terminator::Return(_) => Vec::new(),
            Terminator::Branch { if_true, if_false, .. } => vec![*if_true, *if_false],
            Terminator::Switch { cases, default, .. } => cases.iter().map(|case| case.1).chain([*default]).collect(),
            Terminator::Jump(targets) => targets.clone(),
        }
    }

    /// The operand that chooses the successor.
    pub(crate) fn condition(&self) -> Option<&Operand> {
        match self {
            Terminator::Branch { condition, .. } | Terminator::Switch { selector: condition, .. } => Some(condition),
            Terminator::Return(_) | Terminator::Jump(_) => None,
        }
    }
}
