//! The calls into LLVM's C API.
//!
//! A wrapper stands for a live object of one context, which only this thread uses; nothing here deletes one. Many C
//! functions also demand a certain kind of value. Each method names its kind, and only this folder can call it.

use std::ffi::CStr;
use std::iter::successors;
use std::ptr::null_mut;

use llvm_sys::core::*;
use llvm_sys::debuginfo::LLVMInstructionGetDebugLoc;
use llvm_sys::prelude::*;
use llvm_sys::target::*;
use llvm_sys::{LLVMIntPredicate, LLVMOpcode, LLVMTypeKind, LLVMValueKind};
use optd_passes::Int;

/// Defines methods that hand the wrapped pointer to one C function.
macro_rules! forward {
    ($(
        $(#[$doc:meta])* fn $name:ident($this:ident $(, $argument:ident: $type:ty)*) $(-> $result:ty)? = $call:expr;
    )*) => {$(
        $(#[$doc])*
        pub fn $name($this $(, $argument: $type)*) $(-> $result)? {
            // SAFETY: the objects are live, and of the kind that the method names. See the module's comment.
            unsafe { $call }
        }
    )*};
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Value(LLVMValueRef);

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Block(LLVMBasicBlockRef);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Type(LLVMTypeRef);

#[derive(Clone, Copy)]
pub struct DataLayout(LLVMTargetDataRef);

fn value(raw: LLVMValueRef) -> Option<Value> {
    (!raw.is_null()).then_some(Value(raw))
}

fn block(raw: LLVMBasicBlockRef) -> Option<Block> {
    (!raw.is_null()).then_some(Block(raw))
}

/// # Safety
/// `attribute` is null, or a live attribute of a kind that holds an integer.
unsafe fn number(attribute: LLVMAttributeRef) -> Option<u64> {
    // SAFETY: the caller's promise.
    (!attribute.is_null()).then(|| unsafe { LLVMGetEnumAttributeValue(attribute) })
}

pub fn attribute_kind(name: &str) -> u32 {
    // SAFETY: the pointer and the length describe `name`.
    unsafe { LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()) }
}

pub fn intrinsic_id(name: &str) -> u32 {
    // SAFETY: the pointer and the length describe `name`.
    unsafe { LLVMLookupIntrinsicID(name.as_ptr().cast(), name.len()) }
}

impl Value {
    /// # Safety
    ///
    /// `raw` must stay alive, and its context unused by others, for as long as any wrapper made from it is used.
    pub unsafe fn new(raw: LLVMValueRef) -> Self {
        Self(raw)
    }

    // Any value.
    forward! {
        fn kind(self) -> LLVMValueKind = LLVMGetValueKind(self.0);
        fn ty(self) -> Type = Type(LLVMTypeOf(self.0));
        /// Both must have the same type.
        fn replace_uses_with(self, other: Value) = LLVMReplaceAllUsesWith(self.0, other.0);
        fn is_call_site(self) -> bool = !LLVMIsACallInst(self.0).is_null() || !LLVMIsAInvokeInst(self.0).is_null();
        fn is_must_tail(self) -> bool = !LLVMIsACallInst(self.0).is_null()
            && LLVMGetTailCallKind(self.0) == llvm_sys::LLVMTailCallKind::LLVMTailCallKindMustTail;
        fn name(self) -> String =
            String::from_utf8_lossy(crate::ir::borrowed(|length| LLVMGetValueName2(self.0, length))).into();
        /// Of a constant expression, whose operands are asked for like an instruction's.
        fn constant_opcode(self) -> LLVMOpcode = LLVMGetConstOpcode(self.0);
        fn as_function(self) -> Option<Value> = value(LLVMIsAFunction(self.0));
    }

    // Functions.
    forward! {
        fn parameters(self) -> Vec<Value> =
            (0..LLVMCountParams(self.0)).map(|index| Value(LLVMGetParam(self.0, index))).collect();
        fn blocks(self) -> Vec<Block> =
            successors(block(LLVMGetFirstBasicBlock(self.0)), |it| block(LLVMGetNextBasicBlock(it.0))).collect();
        fn function_type(self) -> Type = Type(LLVMGlobalGetValueType(self.0));
        fn intrinsic(self) -> u32 = LLVMGetIntrinsicID(self.0);
        fn function_has(self, place: u32, kind: u32) -> bool =
            !LLVMGetEnumAttributeAtIndex(self.0, place, kind).is_null();
        fn function_number(self, place: u32, kind: u32) -> Option<u64> =
            number(LLVMGetEnumAttributeAtIndex(self.0, place, kind));
        fn data_layout(self) -> DataLayout = DataLayout(LLVMGetModuleDataLayout(LLVMGetGlobalParent(self.0)));
        fn data_layout_text(self) -> String =
            CStr::from_ptr(LLVMGetDataLayoutStr(LLVMGetGlobalParent(self.0))).to_string_lossy().into();
    }

    // Instructions.
    forward! {
        fn opcode(self) -> LLVMOpcode = LLVMGetInstructionOpcode(self.0);
        fn operand_count(self) -> u32 = LLVMGetNumOperands(self.0) as u32;
        fn operand(self, index: u32) -> Value = Value(LLVMGetOperand(self.0, index));
        fn set_operand(self, index: u32, operand: Value) = LLVMSetOperand(self.0, index, operand.0);
        fn block(self) -> Block = Block(LLVMGetInstructionParent(self.0));
        fn has_metadata(self, kind: u32) -> bool = !LLVMGetMetadata(self.0, kind).is_null();
        /// Of `add`, `sub`, `mul`, `shl` or `trunc`: `nsw` and `nuw`.
        fn no_wrap(self) -> (bool, bool) = (LLVMGetNSW(self.0) != 0, LLVMGetNUW(self.0) != 0);
        /// Of a division or a shift to the right.
        fn is_exact(self) -> bool = LLVMGetExact(self.0) != 0;
        /// Of `or`.
        fn is_disjoint(self) -> bool = LLVMGetIsDisjoint(self.0) != 0;
        /// Of `zext`.
        fn is_non_negative(self) -> bool = LLVMGetNNeg(self.0) != 0;
        /// Of `icmp`.
        fn predicate(self) -> LLVMIntPredicate = LLVMGetICmpPredicate(self.0);
        /// Of `icmp`.
        fn is_same_sign(self) -> bool = LLVMGetICmpSameSign(self.0) != 0;
        /// Of a load or a store.
        fn is_volatile(self) -> bool = LLVMGetVolatile(self.0) != 0;
        /// Of a load.
        fn is_atomic(self) -> bool =
            LLVMGetOrdering(self.0) != llvm_sys::LLVMAtomicOrdering::LLVMAtomicOrderingNotAtomic;
        /// Of `getelementptr`.
        fn source_element_type(self) -> Type = Type(LLVMGetGEPSourceElementType(self.0));
        /// Of `getelementptr`.
        fn offset_flags(self) -> llvm_sys::LLVMGEPNoWrapFlags = LLVMGEPGetNoWrapFlags(self.0);
        /// Of `phi`.
        fn incoming_block(self, index: u32) -> Block = Block(LLVMGetIncomingBlock(self.0, index));
    }

    // Call sites.
    forward! {
        fn called(self) -> Value = Value(LLVMGetCalledValue(self.0));
        fn called_type(self) -> Type = Type(LLVMGetCalledFunctionType(self.0));
        fn argument_count(self) -> u32 = LLVMGetNumArgOperands(self.0);
        fn has_bundles(self) -> bool = LLVMGetNumOperandBundles(self.0) != 0;
        fn call_has(self, place: u32, kind: u32) -> bool = !LLVMGetCallSiteEnumAttribute(self.0, place, kind).is_null();
        fn call_number(self, place: u32, kind: u32) -> Option<u64> =
            number(LLVMGetCallSiteEnumAttribute(self.0, place, kind));
    }

    // Terminators.
    forward! {
        /// A branch lists its true edge first, a switch its default and an invoke its normal edge.
        fn successors(self) -> Vec<Block> =
            (0..LLVMGetNumSuccessors(self.0)).map(|index| Block(LLVMGetSuccessor(self.0, index))).collect();
        /// Of a switch: the value that leads to a successor other than the first.
        fn case_value(self, successor: u32) -> Value = Value(LLVMGetSwitchCaseValue(self.0, successor));
    }

    pub fn operands(self) -> impl Iterator<Item = Value> {
        (0..self.operand_count()).map(move |index| self.operand(index))
    }

    /// The value of a scalar integer constant.
    pub fn as_int(self) -> Option<Int> {
        let width = self.ty().int_width().filter(|_| self.kind() == LLVMValueKind::LLVMConstantIntValueKind)?;
        if width <= 64 {
            // SAFETY: it is an integer constant that fits.
            return Some(Int::new(width, unsafe { LLVMConstIntGetSExtValue(self.0) }.into()));
        }
        // The C API shows the bits of a wider constant only as text, such as `i128 -5`.
        // SAFETY: the message is a C string, and it is ours to free.
        let text = unsafe {
            let message = LLVMPrintValueToString(self.0);
            let text = CStr::from_ptr(message).to_string_lossy().into_owned();
            LLVMDisposeMessage(message);
            text
        };
        Int::parse(width, text.split_once(' ')?.1)
    }
}

impl Block {
    forward! {
        fn instructions(self) -> Vec<Value> =
            successors(value(LLVMGetFirstInstruction(self.0)), |it| value(LLVMGetNextInstruction(it.0))).collect();
        fn terminator(self) -> Value = Value(LLVMGetBasicBlockTerminator(self.0));
    }
}

impl Type {
    forward! {
        fn kind(self) -> LLVMTypeKind = LLVMGetTypeKind(self.0);
        fn int_width(self) -> Option<u32> =
            (self.kind() == LLVMTypeKind::LLVMIntegerTypeKind).then(|| LLVMGetIntTypeWidth(self.0));
        fn address_space(self) -> Option<u32> =
            (self.kind() == LLVMTypeKind::LLVMPointerTypeKind).then(|| LLVMGetPointerAddressSpace(self.0));
        /// Of a function type.
        fn result(self) -> Type = Type(LLVMGetReturnType(self.0));
        fn null(self) -> Value = Value(LLVMConstNull(self.0));
        fn metadata_kind(self, name: &str) -> u32 =
            LLVMGetMDKindIDInContext(LLVMGetTypeContext(self.0), name.as_ptr().cast(), name.len() as u32);
        /// The element of an array, or a field of a struct.
        fn member(self, index: u32) -> Option<Type> = match self.kind() {
            LLVMTypeKind::LLVMArrayTypeKind => Some(Type(LLVMGetElementType(self.0))),
            LLVMTypeKind::LLVMStructTypeKind if index < LLVMCountStructElementTypes(self.0) => {
                Some(Type(LLVMStructGetTypeAtIndex(self.0, index)))
            }
            _ => None,
        };
    }
}

impl DataLayout {
    forward! {
        fn pointer_bits(self) -> u32 = 8 * LLVMPointerSize(self.0);
        /// Of a type whose size is fixed.
        fn stride(self, ty: Type) -> u64 = LLVMABISizeOfType(self.0, ty.0);
        /// Of a struct whose size is fixed.
        fn field_offset(self, ty: Type, field: u32) -> u64 = LLVMOffsetOfElement(self.0, ty.0, field);
    }
}

/// Adds to one function. The operands of each new instruction must have types that suit it.
pub struct Builder {
    raw: LLVMBuilderRef,
    context: LLVMContextRef,
    function: Value,
}

const UNNAMED: *const std::ffi::c_char = c"".as_ptr();

impl Builder {
    pub fn new(function: Value) -> Self {
        // SAFETY: the function is live, and so is its context.
        unsafe {
            let context = LLVMGetTypeContext(function.ty().0);
            Self { raw: LLVMCreateBuilderInContext(context), context, function }
        }
    }

    pub fn int(&self, value: &Int) -> Value {
        let words = value.words();
        // SAFETY: the pointer and the length describe `words`.
        Value(unsafe {
            LLVMConstIntOfArbitraryPrecision(
                LLVMIntTypeInContext(self.context, value.width()),
                words.len() as u32,
                words.as_ptr(),
            )
        })
    }

    /// Gives an integer argument of that width a `range`, unless it has one or there is no such argument.
    pub fn limit_argument(&self, index: u32, bounds: &[Int; 2]) {
        let (function, kind, width) = (self.function.0, attribute_kind("range"), bounds[0].width());
        let [low, high] = [bounds[0].words(), bounds[1].words()];
        // SAFETY: the index is checked first, and each bound has the words of its width.
        unsafe {
            if index < LLVMCountParams(function)
                && Value(LLVMGetParam(function, index)).ty().int_width() == Some(width)
                && LLVMGetEnumAttributeAtIndex(function, index + 1, kind).is_null()
            {
                let range = LLVMCreateConstantRangeAttribute(self.context, kind, width, low.as_ptr(), high.as_ptr());
                LLVMAddAttributeAtIndex(function, index + 1, range);
            }
        }
    }

    pub fn move_before(&self, instruction: Value) {
        // SAFETY: the instruction is live and lies in a block.
        unsafe { LLVMPositionBuilderBefore(self.raw, instruction.0) }
    }

    pub fn compare(&self, predicate: LLVMIntPredicate, a: Value, b: Value) -> Value {
        // SAFETY: the builder has a position, and the operands are live.
        Value(unsafe { LLVMBuildICmp(self.raw, predicate, a.0, b.0, UNNAMED) })
    }

    pub fn binary(&self, opcode: LLVMOpcode, a: Value, b: Value) -> Value {
        // SAFETY: the builder has a position, and the operands are live.
        Value(unsafe { LLVMBuildBinOp(self.raw, opcode, a.0, b.0, UNNAMED) })
    }

    pub fn freeze(&self, operand: Value) -> Value {
        // SAFETY: the builder has a position, and the operand is live.
        Value(unsafe { LLVMBuildFreeze(self.raw, operand.0, UNNAMED) })
    }

    pub fn address_of(&self, pointer: Value, width: u32) -> Value {
        // SAFETY: the builder has a position, and the operand is live.
        Value(unsafe { LLVMBuildPtrToInt(self.raw, pointer.0, LLVMIntTypeInContext(self.context, width), UNNAMED) })
    }

    pub fn store_to_poison(&self) {
        let stored = self.int(&Int::new(1, 1));
        // SAFETY: the builder has a position.
        unsafe { LLVMBuildStore(self.raw, stored.0, LLVMGetPoison(LLVMPointerTypeInContext(self.context, 0))) };
    }

    /// Appends a block that traps.
    pub fn trap_block(&self) -> Block {
        // SAFETY: `llvm.trap` has no overloaded types and takes no arguments.
        unsafe {
            let module = LLVMGetGlobalParent(self.function.0);
            let trap = LLVMGetIntrinsicDeclaration(module, intrinsic_id("llvm.trap"), null_mut(), 0);
            let block = LLVMAppendBasicBlockInContext(self.context, self.function.0, UNNAMED);
            LLVMPositionBuilderAtEnd(self.raw, block);
            LLVMBuildCall2(self.raw, LLVMGlobalGetValueType(trap), trap, null_mut(), 0, UNNAMED);
            LLVMBuildUnreachable(self.raw);
            Block(block)
        }
    }

    /// Goes on to `instruction` only if `condition` holds.
    ///
    /// What comes before it moves to a new block, which takes over the incoming edges. The old block keeps its
    /// terminator, so the phis of its successors stay right.
    pub fn guard(&self, instruction: Value, condition: Value, otherwise: Block) {
        let (tail, terminator) = (instruction.block(), instruction.block().terminator());
        // SAFETY: each instruction that is taken out is put back at once. The terminator is out while the uses of
        // the block are replaced, because LLVM would otherwise redirect the successors' phis as well.
        unsafe {
            let head = LLVMInsertBasicBlockInContext(self.context, tail.0, UNNAMED);
            LLVMSetCurrentDebugLocation2(self.raw, null_mut());
            LLVMPositionBuilderAtEnd(self.raw, head);
            while let Some(moved) = value(LLVMGetFirstInstruction(tail.0)).filter(|&first| first != instruction) {
                LLVMInstructionRemoveFromParent(moved.0);
                LLVMInsertIntoBuilder(self.raw, moved.0);
            }
            LLVMInstructionRemoveFromParent(terminator.0);
            LLVMReplaceAllUsesWith(LLVMBasicBlockAsValue(tail.0), LLVMBasicBlockAsValue(head));
            LLVMPositionBuilderAtEnd(self.raw, tail.0);
            LLVMInsertIntoBuilder(self.raw, terminator.0);
            LLVMPositionBuilderAtEnd(self.raw, head);
            LLVMSetCurrentDebugLocation2(self.raw, LLVMInstructionGetDebugLoc(instruction.0));
            LLVMBuildCondBr(self.raw, condition.0, tail.0, otherwise.0);
        }
    }
}

impl Drop for Builder {
    fn drop(&mut self) {
        // SAFETY: the builder is ours, and is not used again.
        unsafe { LLVMDisposeBuilder(self.raw) }
    }
}
