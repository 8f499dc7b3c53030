//! The evolution of each value, from those of its operands.

use dashu_int::IBig;
use rustc_hash::FxHashSet;

use crate::ValueId;
use crate::cfg::{Body, Loops};
use crate::expr::{Expr, Recurrence};
use crate::ids::ExprId;
use crate::int::power_of_two;
use crate::ir::{BinaryOp, BlockId, Cast, Comparison, Instruction, NoWrap, Offset, Op, Operand, Type};
use crate::record::InputKind;
use crate::table::Table;

pub(super) const MAX_SIZE: u32 = 64;
/// How many instructions deep a search ahead of the walk may go.
pub(super) const MAX_DEPTH: u32 = 6;

pub(crate) struct Evolutions<'a> {
    pub(super) body: &'a Body<'a>,
    pub(super) loops: &'a Loops,
    /// By value number, for the values visited so far.
    pub(super) known: Vec<Option<ExprId>>,
    /// The `Iterations` node of each loop.
    pub(super) iterations: Vec<ExprId>,
    /// Values with a loop's `Iterations` node, if the loop cannot go round while they are poison.
    pub(super) tested: FxHashSet<(ValueId, ExprId)>,
}

impl Evolutions<'_> {
    /// Records the evolution of `value`. Without one it is an unknown, bounded by `flow`.
    pub fn define(&mut self, table: &mut Table, value: ValueId, evolution: Option<ExprId>, flow: ExprId) {
        self.known[value.index()] = Some(evolution.unwrap_or_else(|| {
            let birth = self.body.definition(value).map_or(0, |(block, _)| self.body.tree.rank(block) + 1);
            let width = table.width(flow);
            let unknown = table.intern_born(width, Expr::Unknown { value, flow }, birth);
            match self.body.type_of(value) {
                Type::Pointer(_) => table.intern(width, Expr::Cast(Cast::PointerToInt, unknown)),
                _ => unknown,
            }
        }));
    }

    /// The evolution of an instruction whose operands have been defined, unless it is the phi of a loop.
    pub fn of_instruction(&self, table: &mut Table, value: ValueId) -> Option<ExprId> {
        self.translate(table, value, 0)
    }

    /// Follows instructions that have not been visited for `depth` levels.
    pub fn operand(&self, table: &mut Table, operand: &Operand, width: u32, depth: u32) -> Option<ExprId> {
        match operand {
            Operand::Value(value) => {
                self.known[value.index()].or_else(|| self.translate(table, *value, depth.checked_sub(1)?))
            }
            Operand::Int(value) => Some(table.constant(value.clone())),
            Operand::Address(slot) => {
                let address = table.input(InputKind::Address(*slot), width);
                Some(table.intern(width, Expr::Cast(Cast::PointerToInt, address)))
            }
            Operand::Within(slot, offset) => {
                let (base, offset) =
                    (self.operand(table, &Operand::Address(*slot), width, 0)?, table.int(width, (*offset).into()));
                Some(table.add(base, offset))
            }
            Operand::Immediate(index) => Some(table.input(InputKind::Immediate(*index, Type::Int(width)), width)),
            Operand::Unknown => None,
        }
    }

    fn translate(&self, table: &mut Table, value: ValueId, depth: u32) -> Option<ExprId> {
        let (block, Instruction { ty, op, .. }) = self.body.definition(value)?;
        let width = ty.width()?;
        let result = match op {
            Op::Binary(op, flags, a, b) => {
                let (a, b) = (self.operand(table, a, width, depth)?, self.operand(table, b, width, depth)?);
                let result = binary(table, *op, a, b)?;
                match op {
                    BinaryOp::Add => self.keep_flags(table, value, result, *flags, &[(a, b), (b, a)]),
                    BinaryOp::Sub => self.keep_flags(table, value, result, *flags, &[(a, b)]),
                    _ => result,
                }
            }
            Op::Cast(cast, from, operand) => {
                let operand = self.operand(table, operand, from.width()?, depth)?;
                table.resize(operand, width, *cast == Cast::SignExtend)
            }
            Op::Offset(offset) => {
                let base = self.operand(table, &offset.base, width, depth)?;
                let (bytes, flags) = self.bytes(table, offset, width, depth)?;
                let result = table.add(base, bytes);
                self.keep_flags(table, value, result, flags, &[(base, bytes)])
            }
            Op::Select(condition, a, b) => {
                let op = self.selected_extreme(condition, a, b)?;
                let (a, b) = (self.operand(table, a, width, depth)?, self.operand(table, b, width, depth)?);
                table.extreme(op, a, b)
            }
            Op::Phi(incoming) if depth == 0 && self.is_plain_merge(block) => {
                self.common(table, incoming.iter().filter(|(from, _)| self.body.tree.is_reachable(*from)), width)?
            }
            _ => return None,
        };
        (table.shape(result).size <= MAX_SIZE).then_some(result)
    }

    pub(super) fn is_plain_merge(&self, block: BlockId) -> bool {
        let tree = &self.body.tree;
        tree.predecessors(block).last().is_some_and(|&latest| tree.rank(latest) < tree.rank(block))
    }

    /// The evolution that all of `incoming` share.
    pub(super) fn common<'i>(
        &self,
        table: &mut Table,
        incoming: impl Iterator<Item = &'i (BlockId, Operand)>,
        width: u32,
    ) -> Option<ExprId> {
        let mut evolutions = incoming.map(|(_, value)| self.operand(table, value, width, 0));
        let first = evolutions.next()??;
        evolutions.all(|other| other == Some(first)).then_some(first)
    }

    /// What a `getelementptr` adds to its base, and the flags of that addition.
    pub(super) fn bytes(&self, table: &mut Table, offset: &Offset, width: u32, depth: u32) -> Option<(ExprId, NoWrap)> {
        let mut bytes = table.int(width, offset.constant.into());
        for (index, scale) in &offset.scaled {
            let index = self.operand(table, index, width, depth)?;
            let index = table.resize(index, width, true);
            let scaled = table.scale(IBig::from(*scale), index);
            bytes = table.add(bytes, scaled);
        }
        let is_forward = || table.range(bytes).hull(true).is_some_and(|hull| hull.low >= IBig::ZERO);
        Some((bytes, NoWrap { signed: false, unsigned: offset.no_unsigned_wrap || (offset.in_bounds && is_forward()) }))
    }

    fn selected_extreme(&self, condition: &Operand, if_true: &Operand, if_false: &Operand) -> Option<BinaryOp> {
        let Op::Compare(comparison, Type::Int(_), a, b) = self.body.op(condition.value()?)? else { return None };
        let comparison = match (a, b) {
            _ if matches!(comparison, Comparison::Eq | Comparison::Ne) => return None,
            pair if pair == (if_true, if_false) => *comparison,
            pair if pair == (if_false, if_true) => comparison.swapped(),
            _ => return None,
        };
        Some(extreme_op(comparison.is_signed(), comparison.is_less()))
    }

    /// Gives `result`, a recurrence moved by an invariant, the flags that both the recurrence and the move have.
    ///
    /// That needs a move that overflows in no earlier iteration either. So it is done only where poison would be
    /// undefined behaviour each time round.
    fn keep_flags(
        &self,
        table: &mut Table,
        value: ValueId,
        result: ExprId,
        flags: NoWrap,
        moves: &[(ExprId, ExprId)],
    ) -> ExprId {
        let Some(moved) = table.as_recurrence(result) else { return result };
        let original = moves.iter().find_map(|&(recurrence, by)| {
            let recurrence = table.as_recurrence(recurrence)?;
            (recurrence.iterations == moved.iterations && table.is_invariant(by, moved.iterations))
                .then_some(recurrence)
        });
        match original {
            Some(original) if self.tested.contains(&(value, moved.iterations)) => {
                table.recurrence(Recurrence { flags: flags.and(original.flags), ..moved })
            }
            _ => result,
        }
    }
}

pub(super) fn extreme_op(signed: bool, least: bool) -> BinaryOp {
    match (signed, least) {
        (true, true) => BinaryOp::SMin,
        (true, false) => BinaryOp::SMax,
        (false, true) => BinaryOp::UMin,
        (false, false) => BinaryOp::UMax,
    }
}

pub(super) fn binary(table: &mut Table, op: BinaryOp, a: ExprId, b: ExprId) -> Option<ExprId> {
    let width = table.width(a);
    let constant = table.as_constant(b);
    let shifted = || u32::try_from(constant?.unsigned()).ok().filter(|&amount| amount < width).map(power_of_two);
    Some(match op {
        BinaryOp::Add => table.add(a, b),
        BinaryOp::Sub => table.subtract(a, b),
        BinaryOp::Mul => table.multiply(a, b),
        BinaryOp::UDiv => table.unsigned_divide(a, b),
        BinaryOp::Shl => table.scale(shifted()?, a),
        BinaryOp::LShr => {
            let divisor = table.constant(crate::Int::wrapping(width, shifted()?));
            table.unsigned_divide(a, divisor)
        }
        BinaryOp::Xor if *constant?.signed() == IBig::NEG_ONE => table.subtract(b, a),
        BinaryOp::UMin | BinaryOp::UMax | BinaryOp::SMin | BinaryOp::SMax => table.extreme(op, a, b),
        _ => return None,
    })
}
