//! The bridge between LLVM's IR and the analyses of `optd-passes`.
//!
//! [`lower`] describes a function to the analyses. [`apply`] and [`assert_claims`] take what the solver made of that
//! description back to a function with the same blocks and instructions, in the same order. Of other symbols they
//! read only types and attributes.

#![allow(unsafe_code)]

mod apply;
mod attributes;
mod checks;
mod layout;
mod lower;
mod numbering;
mod raw;
#[cfg(test)]
mod tests;

use llvm_sys::prelude::LLVMValueRef;
use optd_passes::{Claims, Conclusions, ir};

pub use self::numbering::Mismatch;
use self::raw::Value;

/// Describes `function`, naming the global `slots[i]` as slot `i`. Nothing is learned from a global without a slot.
/// Its immediate `i` is the hole with the number `holes[i]`.
///
/// # Safety
///
/// `function` must be a verified function with a body and `slots` must be globals of its module. Nothing else may use
/// their context during the call.
pub unsafe fn lower(function: LLVMValueRef, slots: &[LLVMValueRef], holes: &[u32]) -> ir::Function {
    // SAFETY: the caller vouches for the values, and no wrapper outlives this call.
    let (function, slots) = unsafe { wrap(function, slots) };
    lower::lower(function, &slots, holes)
}

/// Replaces values by their constants and makes the conditions of decided branches and switches constant.
///
/// A dead block gets a store to `poison`, LLVM's mark for code that cannot run. No block or instruction is removed.
/// The symbol `SymbolId(i)` is `addresses[i]`. After an error the function is valid but partly changed.
///
/// # Safety
///
/// As for [`lower`], with `addresses` in the place of `slots`.
pub unsafe fn apply(
    function: LLVMValueRef,
    conclusions: &Conclusions,
    addresses: &[LLVMValueRef],
) -> Result<(), Mismatch> {
    // SAFETY: the caller vouches for the values, and no wrapper outlives this call.
    let (function, addresses) = unsafe { wrap(function, addresses) };
    apply::apply(function, conclusions, &addresses)
}

/// Makes `function` call `llvm.trap` when one of `claims` proves false. Otherwise it behaves as before.
///
/// This splits blocks, and may add the declaration of `llvm.trap` to the module.
///
/// # Safety
///
/// As for [`apply`].
pub unsafe fn assert_claims(
    function: LLVMValueRef,
    claims: &Claims,
    addresses: &[LLVMValueRef],
) -> Result<(), Mismatch> {
    // SAFETY: the caller vouches for the values, and no wrapper outlives this call.
    let (function, addresses) = unsafe { wrap(function, addresses) };
    checks::assert_claims(function, claims, &addresses)
}

/// # Safety
///
/// As for [`Value::new`], for each value.
unsafe fn wrap(function: LLVMValueRef, globals: &[LLVMValueRef]) -> (Value, Vec<Value>) {
    // SAFETY: passed on to the caller.
    unsafe { (Value::new(function), globals.iter().map(|&global| Value::new(global)).collect()) }
}
