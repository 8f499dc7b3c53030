//! Describes an LLVM function in the IR of the analyses. What they do not model becomes opaque.

use llvm_sys::LLVMOpcode::{self, *};
use llvm_sys::{LLVMGEPFlagInBounds, LLVMGEPFlagNUW, LLVMIntPredicate, LLVMValueKind};
use optd_jobs::HOLE_PREFIX;
use optd_passes::ir::{
    self, Argument, BinaryOp, BlockId, Call, Cast, Comparison, Instruction, NoWrap, Offset, Op, Operand, Parameter,
    Terminator, Type,
};
use optd_passes::{Int, Slot, ValueId};
use rustc_hash::FxHashMap;

use super::attributes::Attributes;
use super::layout::Layout;
use super::numbering::{Numbered, Numbering};
use super::raw::{Block, Value};

pub fn lower(function: Value, slots: &[Value], holes: &[u32]) -> ir::Function {
    let attributes = Attributes::of_function(function);
    let mut lowering = Lowering {
        layout: Layout::new(function),
        values: FxHashMap::default(),
        blocks: FxHashMap::default(),
        slots: slots.iter().enumerate().map(|(index, &global)| (global, Slot::new(index))).collect(),
        holes: holes.iter().copied().zip(0..).collect(),
        no_undef: function.ty().metadata_kind("noundef"),
        null_is_valid: attributes.null_is_valid(),
        opaque: attributes.is_untouchable(),
    };
    for (number, numbered) in Numbering::new(function).all().iter().enumerate() {
        match *numbered {
            Numbered::Value(value) => _ = lowering.values.insert(value, ValueId::new(number)),
            Numbered::Block(block) => _ = lowering.blocks.insert(block, BlockId::new(lowering.blocks.len())),
        }
    }
    let parameter = |(index, value): (u32, Value)| Parameter {
        ty: lowering.type_of(value),
        opaque: attributes.hides(index, lowering.type_of(value)),
        never_poison: attributes.is_argument_defined(index),
    };
    let parameters = (0..).zip(function.parameters()).map(parameter).collect();
    let blocks = function.blocks().into_iter().map(|block| lowering.block(block)).collect();
    ir::Function {
        parameters,
        result: lowering.layout.lower(function.function_type().result()),
        blocks,
        opaque: lowering.opaque,
    }
}

struct Lowering {
    layout: Layout,
    values: FxHashMap<Value, ValueId>,
    blocks: FxHashMap<Block, BlockId>,
    slots: FxHashMap<Value, Slot>,
    /// The immediate that each hole is.
    holes: FxHashMap<u32, u32>,
    /// The kind of the metadata `!noundef`.
    no_undef: u32,
    null_is_valid: bool,
    opaque: bool,
}

impl Lowering {
    fn type_of(&self, value: Value) -> Type {
        self.layout.lower(value.ty())
    }

    fn operand(&self, value: Value) -> Operand {
        let known = match (value.kind(), self.type_of(value)) {
            (LLVMValueKind::LLVMArgumentValueKind | LLVMValueKind::LLVMInstructionValueKind, _) => {
                self.values.get(&value).copied().map(Operand::Value)
            }
            (LLVMValueKind::LLVMConstantPointerNullValueKind, Type::Pointer(width)) => {
                Some(Operand::Int(Int::new(width, 0)))
            }
            (LLVMValueKind::LLVMConstantExprValueKind, Type::Pointer(_)) => self.within(value),
            (_, Type::Pointer(_)) => self.slots.get(&value).copied().map(Operand::Address),
            (LLVMValueKind::LLVMConstantExprValueKind, Type::Int(32 | 64)) => self.immediate(value),
            _ => value.as_int().map(Operand::Int),
        };
        known.unwrap_or(Operand::Unknown)
    }

    fn within(&self, expression: Value) -> Option<Operand> {
        let bytes = (expression.constant_opcode() == LLVMGetElementPtr).then(|| self.layout.bytes(expression))??;
        let slot = self.slots.get(&expression.operand(0)).filter(|_| bytes.scaled.is_empty())?;
        Some(Operand::Within(*slot, bytes.constant))
    }

    fn immediate(&self, expression: Value) -> Option<Operand> {
        let symbol = (expression.constant_opcode() == LLVMPtrToInt).then(|| expression.operand(0))?;
        let number = symbol.name().strip_prefix(HOLE_PREFIX)?.parse().ok()?;
        self.holes.get(&number).copied().map(Operand::Immediate)
    }

    fn uses(&self, operands: impl Iterator<Item = Value>) -> Vec<ValueId> {
        operands.filter_map(|operand| self.values.get(&operand).copied()).collect()
    }

    fn block(&mut self, block: Block) -> ir::Block {
        let (mut instructions, last) = (block.instructions(), block.terminator());
        let successors: Vec<BlockId> = last.successors().iter().map(|successor| self.blocks[successor]).collect();
        let terminator = match (last.opcode(), &successors[..]) {
            (LLVMRet, _) => Terminator::Return(last.operands().next().map(|result| self.operand(result))),
            (LLVMBr, &[if_true, if_false]) => {
                Terminator::Branch { condition: self.operand(last.operand(0)), if_true, if_false }
            }
            (LLVMSwitch, [default, others @ ..]) => {
                let cases = (1..).zip(others).map(|(index, &to)| Some((last.case_value(index).as_int()?, to)));
                match cases.collect() {
                    Some(cases) => {
                        Terminator::Switch { selector: self.operand(last.operand(0)), cases, default: *default }
                    }
                    None => Terminator::Jump(successors),
                }
            }
            _ => Terminator::Jump(successors),
        };
        if matches!(last.opcode(), LLVMRet | LLVMBr | LLVMSwitch | LLVMUnreachable) {
            instructions.pop();
        }
        ir::Block { instructions: instructions.into_iter().map(|it| self.instruction(it)).collect(), terminator }
    }

    fn instruction(&mut self, instruction: Value) -> Instruction {
        let (opcode, ty) = (instruction.opcode(), self.type_of(instruction));
        let (op, may_add_poison, may_stop) = if instruction.is_call_site() {
            let attributes = Attributes::of_call(instruction);
            self.opaque |= attributes.returns_twice();
            let is_defined = attributes.is_result_defined() || attributes.extreme().is_some();
            (self.call(instruction, attributes, ty), !is_defined, !attributes.always_returns())
        } else {
            let may_stop = match opcode {
                LLVMLoad | LLVMStore | LLVMAtomicRMW | LLVMAtomicCmpXchg => instruction.is_volatile(),
                LLVMCallBr | LLVMCatchSwitch | LLVMCatchPad => true,
                _ => false,
            };
            (self.op(instruction, opcode, ty), self.may_add_poison(instruction, opcode), may_stop)
        };
        Instruction {
            ty,
            op: op.unwrap_or_else(|| Op::Opaque(self.uses(instruction.operands()))),
            may_add_poison,
            may_stop,
        }
    }

    fn op(&self, instruction: Value, opcode: LLVMOpcode, ty: Type) -> Option<Op> {
        let operand = |index| self.operand(instruction.operand(index));
        let first_type = || self.type_of(instruction.operand(0));
        if opcode == LLVMPHI {
            let incoming = |index| (self.blocks[&instruction.incoming_block(index)], operand(index));
            return Some(Op::Phi((0..instruction.operand_count()).map(incoming).collect()));
        }
        ty.width()?;
        Some(match opcode {
            LLVMOr if instruction.is_disjoint() => Op::Binary(BinaryOp::Add, NoWrap::BOTH, operand(0), operand(1)),
            LLVMAdd | LLVMSub | LLVMMul | LLVMShl => {
                let (signed, unsigned) = instruction.no_wrap();
                Op::Binary(binary_op(opcode)?, NoWrap { signed, unsigned }, operand(0), operand(1))
            }
            LLVMICmp => Op::Compare(comparison(instruction.predicate()), first_type(), operand(0), operand(1)),
            LLVMFCmp => Op::FloatCompare(operand(0), operand(1)),
            LLVMTrunc => Op::Cast(Cast::Truncate, first_type(), operand(0)),
            LLVMZExt => Op::Cast(Cast::ZeroExtend, first_type(), operand(0)),
            LLVMSExt => Op::Cast(Cast::SignExtend, first_type(), operand(0)),
            LLVMPtrToInt => Op::Cast(Cast::PointerToInt, first_type(), operand(0)),
            LLVMSelect => Op::Select(operand(0), operand(1), operand(2)),
            LLVMGetElementPtr => Op::Offset(self.offset(instruction)?),
            LLVMAlloca if !self.null_is_valid => Op::NonNull(self.uses(instruction.operands())),
            LLVMLoad if !instruction.is_volatile() && !instruction.is_atomic() => {
                Op::LoadGlobal(*self.slots.get(&instruction.operand(0))?)
            }
            _ => Op::Binary(binary_op(opcode)?, NoWrap::NONE, operand(0), operand(1)),
        })
    }

    fn may_add_poison(&self, instruction: Value, opcode: LLVMOpcode) -> bool {
        let may_shift_too_far = || {
            let amount = instruction.operand(1).as_int();
            !amount.is_some_and(|it| it.to_i128().is_some_and(|amount| (0..it.width().into()).contains(&amount)))
        };
        match opcode {
            LLVMAdd | LLVMSub | LLVMMul | LLVMTrunc => instruction.no_wrap() != (false, false),
            LLVMShl => instruction.no_wrap() != (false, false) || may_shift_too_far(),
            LLVMLShr | LLVMAShr => instruction.is_exact() || may_shift_too_far(),
            LLVMUDiv | LLVMSDiv => instruction.is_exact(),
            LLVMOr => instruction.is_disjoint(),
            LLVMZExt => instruction.is_non_negative(),
            LLVMICmp => instruction.is_same_sign(),
            LLVMLoad => !instruction.has_metadata(self.no_undef),
            LLVMURem | LLVMSRem | LLVMAnd | LLVMXor | LLVMSExt | LLVMPtrToInt | LLVMFreeze | LLVMAlloca => false,
            _ => true,
        }
    }

    fn offset(&self, instruction: Value) -> Option<Offset> {
        let (bytes, flags) = (self.layout.bytes(instruction)?, instruction.offset_flags());
        Some(Offset {
            base: self.operand(instruction.operand(0)),
            constant: bytes.constant,
            scaled: bytes.scaled.into_iter().map(|(index, scale)| (self.operand(index), scale)).collect(),
            in_bounds: flags & LLVMGEPFlagInBounds != 0 && !self.null_is_valid,
            no_unsigned_wrap: flags & LLVMGEPFlagNUW != 0,
        })
    }

    fn call(&self, call: Value, attributes: Attributes, ty: Type) -> Option<Op> {
        let operand = |index| self.operand(call.operand(index));
        if attributes.is_intrinsic() {
            return match (attributes.extreme(), ty) {
                _ if call.has_bundles() || call.is_must_tail() => None,
                (Some(op), Type::Int(_)) => Some(Op::Binary(op, NoWrap::NONE, operand(0), operand(1))),
                _ => attributes.is_assume().then(|| Op::Assume(operand(0))),
            };
        }
        let (callee, count) = (call.called(), call.argument_count());
        let argument = |index| Argument {
            ty: Some(self.type_of(call.operand(index)))
                .filter(|&ty| !attributes.hides(index, ty))
                .unwrap_or(Type::Other),
            value: operand(index),
            never_poison: attributes.is_argument_defined(index),
        };
        Some(Op::Call(Call {
            callee: *self.slots.get(&callee)?,
            arguments: (0..count).map(argument).collect(),
            other_uses: self.uses(call.operands().skip(count as usize)),
            matches_callee: callee.as_function().is_some_and(|callee| callee.function_type() == call.called_type()),
            // A bundle may use the result without showing it.
            pinned: call.is_must_tail() || call.has_bundles(),
        }))
    }
}

fn binary_op(opcode: LLVMOpcode) -> Option<BinaryOp> {
    Some(match opcode {
        LLVMAdd => BinaryOp::Add,
        LLVMSub => BinaryOp::Sub,
        LLVMMul => BinaryOp::Mul,
        LLVMUDiv => BinaryOp::UDiv,
        LLVMSDiv => BinaryOp::SDiv,
        LLVMURem => BinaryOp::URem,
        LLVMSRem => BinaryOp::SRem,
        LLVMShl => BinaryOp::Shl,
        LLVMLShr => BinaryOp::LShr,
        LLVMAShr => BinaryOp::AShr,
        LLVMAnd => BinaryOp::And,
        LLVMOr => BinaryOp::Or,
        LLVMXor => BinaryOp::Xor,
        _ => return None,
    })
}

fn comparison(predicate: LLVMIntPredicate) -> Comparison {
    use LLVMIntPredicate::*;
    match predicate {
        LLVMIntEQ => Comparison::Eq,
        LLVMIntNE => Comparison::Ne,
        LLVMIntULT => Comparison::Ult,
        LLVMIntULE => Comparison::Ule,
        LLVMIntUGT => Comparison::Ugt,
        LLVMIntUGE => Comparison::Uge,
        LLVMIntSLT => Comparison::Slt,
        LLVMIntSLE => Comparison::Sle,
        LLVMIntSGT => Comparison::Sgt,
        LLVMIntSGE => Comparison::Sge,
    }
}
