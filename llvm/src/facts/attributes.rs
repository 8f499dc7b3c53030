//! The attributes and intrinsics that matter to the analyses.

use std::sync::LazyLock;

use llvm_sys::{LLVMAttributeFunctionIndex, LLVMAttributeReturnIndex};
use optd_passes::ir::{BinaryOp, Type};

use super::raw::{Value, attribute_kind, intrinsic_id};
use crate::shim;

/// LLVM's numbers for them, which are the same in every context.
struct Kinds {
    /// The argument is a copy, or must stay tied to one stack slot.
    indirect: [u32; 4],
    /// The body must be left alone, or is not what will run.
    untouchable: [u32; 4],
    memory: u32,
    speculatable: u32,
    no_undef: u32,
    no_unwind: u32,
    will_return: u32,
    returns_twice: u32,
    null_is_valid: u32,
    assume: u32,
    builtin_setjmp: u32,
    extremes: [(u32, BinaryOp); 4],
}

static KINDS: LazyLock<Kinds> = LazyLock::new(|| Kinds {
    indirect: ["byval", "inalloca", "preallocated", "swifterror"].map(attribute_kind),
    untouchable: ["optnone", "naked", "presplitcoroutine", "returns_twice"].map(attribute_kind),
    memory: attribute_kind("memory"),
    speculatable: attribute_kind("speculatable"),
    no_undef: attribute_kind("noundef"),
    no_unwind: attribute_kind("nounwind"),
    will_return: attribute_kind("willreturn"),
    returns_twice: attribute_kind("returns_twice"),
    null_is_valid: attribute_kind("null_pointer_is_valid"),
    assume: intrinsic_id("llvm.assume"),
    builtin_setjmp: intrinsic_id("llvm.eh.sjlj.setjmp"),
    extremes: [
        (intrinsic_id("llvm.umin"), BinaryOp::UMin),
        (intrinsic_id("llvm.umax"), BinaryOp::UMax),
        (intrinsic_id("llvm.smin"), BinaryOp::SMin),
        (intrinsic_id("llvm.smax"), BinaryOp::SMax),
    ],
});

/// A function, or a call site together with the function that it names.
#[derive(Clone, Copy)]
pub struct Attributes {
    call: Option<Value>,
    function: Option<Value>,
}

impl Attributes {
    pub fn of_function(function: Value) -> Self {
        Self { call: None, function: Some(function) }
    }

    pub fn of_call(call: Value) -> Self {
        Self { call: Some(call), function: call.called().as_function() }
    }

    fn has(self, place: u32, kind: u32) -> bool {
        self.call.is_some_and(|call| call.call_has(place, kind))
            || self.function.is_some_and(|function| function.function_has(place, kind))
    }

    fn is(self, kind: u32) -> bool {
        self.has(LLVMAttributeFunctionIndex, kind)
    }

    fn intrinsic(self) -> Option<u32> {
        self.function.map(Value::intrinsic).filter(|&id| id != 0)
    }

    /// Whether the callee must not learn anything from what is passed here.
    pub fn hides(self, argument: u32, ty: Type) -> bool {
        KINDS.indirect.iter().any(|&kind| self.has(argument + 1, kind))
            // Such a call may be moved to where its arguments are others.
            || self.is(KINDS.speculatable)
            || matches!(ty, Type::Pointer(_)) && self.favors_argument_memory()
    }

    /// If so, a global in place of an argument would make the `memory` attribute false. LLVM's IPSCCP widens the
    /// attribute instead, which here would change the declaration that every caller is keyed on.
    fn favors_argument_memory(self) -> bool {
        let (place, kind) = (LLVMAttributeFunctionIndex, KINDS.memory);
        let at_call = self.call.and_then(|call| call.call_number(place, kind));
        let declared = self.function.and_then(|function| function.function_number(place, kind));
        at_call.into_iter().chain(declared).any(shim::favors_argument_memory)
    }

    pub fn is_argument_defined(self, argument: u32) -> bool {
        self.has(argument + 1, KINDS.no_undef)
    }

    pub fn is_result_defined(self) -> bool {
        self.has(LLVMAttributeReturnIndex, KINDS.no_undef)
    }

    pub fn is_untouchable(self) -> bool {
        KINDS.untouchable.iter().any(|&kind| self.is(kind))
    }

    pub fn always_returns(self) -> bool {
        self.is(KINDS.will_return) && self.is(KINDS.no_unwind)
    }

    pub fn returns_twice(self) -> bool {
        self.is(KINDS.returns_twice) || self.intrinsic() == Some(KINDS.builtin_setjmp)
    }

    pub fn null_is_valid(self) -> bool {
        self.is(KINDS.null_is_valid)
    }

    pub fn is_intrinsic(self) -> bool {
        self.intrinsic().is_some()
    }

    pub fn is_assume(self) -> bool {
        self.intrinsic() == Some(KINDS.assume)
    }

    pub fn extreme(self) -> Option<BinaryOp> {
        let id = self.intrinsic()?;
        KINDS.extremes.iter().find(|extreme| extreme.0 == id).map(|extreme| extreme.1)
    }
}
