//! LLVM's integer operations on narrow values, written without any of the code under test.

use crate::Int;
use crate::ir::BinaryOp::{self, *};
use crate::ir::Comparison::{self, *};
use crate::ir::{Cast, NoWrap};

pub const BINARY_OPS: [BinaryOp; 17] =
    [Add, Sub, Mul, UDiv, SDiv, URem, SRem, Shl, LShr, AShr, And, Or, Xor, UMin, UMax, SMin, SMax];
pub const COMPARISONS: [Comparison; 10] = [Eq, Ne, Ult, Ule, Ugt, Uge, Slt, Sle, Sgt, Sge];
pub const FLAGS: [NoWrap; 4] =
    [NoWrap::NONE, NoWrap { signed: true, unsigned: false }, NoWrap { signed: false, unsigned: true }, NoWrap::BOTH];

pub fn takes_flags(op: BinaryOp) -> bool {
    matches!(op, Add | Sub | Mul | Shl)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bits {
    pub width: u32,
    pub unsigned: i128,
}

impl Bits {
    pub fn new(width: u32, value: i128) -> Self {
        Self { width, unsigned: value.rem_euclid(1 << width) }
    }

    pub fn of(int: &Int) -> Self {
        Self::new(int.width(), int.to_i128().unwrap())
    }

    pub fn all(width: u32) -> impl Iterator<Item = Self> + Clone {
        (0..1 << width).map(move |value| Self::new(width, value))
    }

    pub fn int(self) -> Int {
        Int::new(self.width, self.unsigned)
    }

    fn signed(self) -> i128 {
        self.unsigned - (self.unsigned >> (self.width - 1) << self.width)
    }

    /// `None` for poison and for undefined behaviour.
    pub fn binary(self, op: BinaryOp, flags: NoWrap, other: Self) -> Option<Self> {
        let (unsigned, signed) = ((self.unsigned, other.unsigned), (self.signed(), other.signed()));
        let amount = || (other.unsigned < self.width.into()).then_some(other.unsigned);
        let exact = |(a, b): (i128, i128)| match op {
            Add => Some(a + b),
            Sub => Some(a - b),
            Mul => Some(a * b),
            UDiv | SDiv => a.checked_div(b),
            URem | SRem => a.checked_rem(b),
            Shl => Some(a << amount()?),
            LShr | AShr => Some(a >> amount()?),
            And => Some(a & b),
            Or => Some(a | b),
            Xor => Some(a ^ b),
            UMin | SMin => Some(a.min(b)),
            UMax | SMax => Some(a.max(b)),
        };
        let result = Self::new(
            self.width,
            exact(if matches!(op, SDiv | SRem | AShr | SMin | SMax) { signed } else { unsigned })?,
        );
        let overflows = (flags.signed && exact(signed)? != result.signed())
            || (flags.unsigned && exact(unsigned)? != result.unsigned);
        (!overflows).then_some(result)
    }

    pub fn compare(self, comparison: Comparison, other: Self) -> bool {
        let (unsigned, signed) = (self.unsigned.cmp(&other.unsigned), self.signed().cmp(&other.signed()));
        match comparison {
            Eq => unsigned.is_eq(),
            Ne => unsigned.is_ne(),
            Ult => unsigned.is_lt(),
            Ule => unsigned.is_le(),
            Ugt => unsigned.is_gt(),
            Uge => unsigned.is_ge(),
            Slt => signed.is_lt(),
            Sle => signed.is_le(),
            Sgt => signed.is_gt(),
            Sge => signed.is_ge(),
        }
    }

    pub fn cast(self, cast: Cast, width: u32) -> Self {
        Self::new(width, if cast == Cast::SignExtend { self.signed() } else { self.unsigned })
    }
}
