//! Owning types over LLVM's context and module. Nothing outside this file and [`crate::global`] holds a raw one.

use std::cell::RefCell;
use std::ffi::{CStr, c_char, c_void};
use std::pin::Pin;
use std::ptr;
use std::rc::Rc;

use llvm_sys::LLVMDiagnosticSeverity as Severity;
use llvm_sys::bit_writer::LLVMWriteBitcodeToMemoryBuffer;
use llvm_sys::core::*;
use llvm_sys::prelude::*;
use optd_jobs::{Failure, is_bitcode};

use crate::global::Global;
use crate::shim::{self, Diagnosis};

/// A module in a context of its own, so that nothing one job interns can reach the next.
pub struct Ir {
    context: Rc<Context>,
    module: LLVMModuleRef,
    /// For a part of a module, that module's [`optd_jobs::Settings::shadowed`].
    pub shadowed: Vec<String>,
}

/// Owns its modules.
struct Context {
    raw: LLVMContextRef,
    /// Boxed because the context holds its address.
    diagnostics: Box<RefCell<Diagnostics>>,
}

#[derive(Default)]
struct Diagnostics {
    errors: Vec<String>,
    warnings: Vec<String>,
}

extern "C" fn collect(info: LLVMDiagnosticInfoRef, sink: *mut c_void) {
    // SAFETY: LLVM passes a live diagnostic and the pointer that `Ir::without_module` registered.
    let (severity, sink) = unsafe { (LLVMGetDiagInfoSeverity(info), &*sink.cast::<RefCell<Diagnostics>>()) };
    // SAFETY: as above; the description is ours to free.
    let text = || unsafe { String::from_utf8_lossy(&take_message(LLVMGetDiagInfoDescription(info))).trim().to_owned() };
    match severity {
        Severity::LLVMDSError => sink.borrow_mut().errors.push(text()),
        Severity::LLVMDSWarning => sink.borrow_mut().warnings.push(text()),
        Severity::LLVMDSRemark | Severity::LLVMDSNote => {}
    }
}

/// # Safety
/// `message` is a string that LLVM allocated for the caller.
pub unsafe fn take_message(message: *mut c_char) -> Vec<u8> {
    // SAFETY: the caller's promise.
    unsafe {
        let bytes = CStr::from_ptr(message).to_bytes().to_vec();
        LLVMDisposeMessage(message);
        bytes
    }
}

/// Reads the string that an LLVM getter returns along with its length.
///
/// # Safety
/// The string that `getter` returns lives for `'a`.
pub unsafe fn borrowed<'a>(getter: impl FnOnce(*mut usize) -> *const c_char) -> &'a [u8] {
    let mut length = 0;
    let start = getter(&mut length);
    // SAFETY: the caller's promise.
    if length == 0 { &[] } else { unsafe { std::slice::from_raw_parts(start.cast(), length) } }
}

impl Ir {
    fn without_module(keep_names: bool) -> Self {
        let diagnostics = Box::<RefCell<Diagnostics>>::default();
        // SAFETY: the box outlives the context, which `drop` disposes of first.
        let raw = unsafe {
            let context = LLVMContextCreate();
            LLVMContextSetDiscardValueNames(context, (!keep_names).into());
            LLVMContextSetDiagnosticHandler(context, Some(collect), ptr::from_ref(&*diagnostics).cast_mut().cast());
            context
        };
        Self { context: Rc::new(Context { raw, diagnostics }), module: ptr::null_mut(), shadowed: Vec::new() }
    }

    pub fn empty() -> Self {
        Self::without_module(false).sibling()
    }

    /// An empty module in the same context, which can therefore use this one's metadata.
    pub fn sibling(&self) -> Self {
        // SAFETY: the context is live.
        let module = unsafe { LLVMModuleCreateWithNameInContext(c"".as_ptr(), self.context.raw) };
        Self { context: self.context.clone(), module, shadowed: Vec::new() }
    }

    /// Parses text or bitcode. Bitcode's bodies wait for [`Self::materialize`].
    pub fn parse(input: &[u8]) -> Result<Self, Diagnosis> {
        let bitcode = is_bitcode(input);
        let mut ir = Self::without_module(!bitcode);
        let mut error = Diagnosis::default();
        // SAFETY: the context is live, and nothing else refers to it yet.
        let context = unsafe { Pin::new_unchecked(&mut *ir.context.raw.cast::<shim::LLVMContext>()) };
        let parse = if bitcode { shim::parse_bitcode } else { shim::parse_text };
        ir.module = parse(context, input, &mut error).cast();
        if ir.module.is_null() { Err(error) } else { Ok(ir) }
    }

    pub fn native(&self) -> &shim::Module {
        // SAFETY: the module is live, and `LLVMModuleRef` is an `llvm::Module*`.
        unsafe { &*self.module.cast() }
    }

    /// For shim calls that add to the module or change it but delete no symbol, so that a [`Global`] stays valid.
    #[allow(clippy::mut_from_ref, reason = "the opaque type has no bytes that Rust could alias")]
    pub fn growing(&self) -> Pin<&mut shim::Module> {
        // SAFETY: as in `native`; C++ objects are never moved from here.
        unsafe { Pin::new_unchecked(&mut *self.module.cast()) }
    }

    /// For shim calls that may delete symbols.
    pub fn changing(&mut self) -> Pin<&mut shim::Module> {
        self.growing()
    }

    pub fn materialize(&mut self) -> Result<(), String> {
        unless_empty(shim::materialize(self.changing()))
    }

    pub fn verify(&mut self) -> Result<(), String> {
        unless_empty(shim::verify(self.changing(), false))
    }

    /// Drops debug info that is broken or of another version, as clang does, instead of failing on it.
    pub fn verify_forgivingly(&mut self) -> Result<(), String> {
        unless_empty(shim::verify(self.changing(), true))
    }

    pub fn strip_debug_info(&mut self) {
        // SAFETY: the module is live, and no symbol of it is borrowed.
        unsafe { llvm_sys::debuginfo::LLVMStripModuleDebugInfo(self.module) };
    }

    /// The warnings so far, or the errors if there were any.
    pub fn take_diagnostics(&self) -> Result<Vec<String>, Failure> {
        let Diagnostics { errors, warnings } = self.context.diagnostics.take();
        if errors.is_empty() { Ok(warnings) } else { Err(Failure::Llvm(errors.join("\n"))) }
    }

    /// Variables, functions, aliases and ifuncs, each in the module's order.
    pub fn globals(&self) -> impl Iterator<Item = Global<'_>> {
        type First = unsafe extern "C" fn(LLVMModuleRef) -> LLVMValueRef;
        type Next = unsafe extern "C" fn(LLVMValueRef) -> LLVMValueRef;
        let lists: [(First, Next); 4] = [
            (LLVMGetFirstGlobal, LLVMGetNextGlobal),
            (LLVMGetFirstFunction, LLVMGetNextFunction),
            (LLVMGetFirstGlobalAlias, LLVMGetNextGlobalAlias),
            (LLVMGetFirstGlobalIFunc, LLVMGetNextGlobalIFunc),
        ];
        // SAFETY: each list holds globals of this module, and `&self` keeps them from being deleted.
        lists.into_iter().flat_map(move |(first, next)| unsafe {
            std::iter::successors(Global::new(first(self.module)), move |global| Global::new(next(global.raw())))
        })
    }

    pub fn triple(&self) -> String {
        // SAFETY: the module is live and owns the string.
        unsafe { CStr::from_ptr(LLVMGetTarget(self.module)) }.to_string_lossy().into_owned()
    }

    pub fn assembly(&self) -> String {
        // SAFETY: the module is live and owns the string.
        String::from_utf8_lossy(unsafe { borrowed(|length| LLVMGetModuleInlineAsm(self.module, length)) }).into_owned()
    }

    fn flag(&self, key: &str) -> Option<LLVMValueRef> {
        // SAFETY: the module and its context are live.
        unsafe {
            let flag = LLVMGetModuleFlag(self.module, key.as_ptr().cast(), key.len());
            (!flag.is_null()).then(|| LLVMMetadataAsValue(self.context.raw, flag))
        }
    }

    pub fn has_named_metadata(&self, name: &str) -> bool {
        // SAFETY: the module is live, and the pointer and the length describe `name`.
        unsafe { !LLVMGetNamedMetadata(self.module, name.as_ptr().cast(), name.len()).is_null() }
    }

    pub fn has_flag(&self, key: &str) -> bool {
        self.flag(key).is_some()
    }

    pub fn integer_flag(&self, key: &str) -> Option<u64> {
        let flag = self.flag(key)?;
        // SAFETY: each step checks the kind of value that the next one needs.
        unsafe {
            let wrapped = (!LLVMIsAValueAsMetadata(flag).is_null()).then(|| LLVMGetOperand(flag, 0))?;
            (!LLVMIsAConstantInt(wrapped).is_null()).then(|| LLVMConstIntGetZExtValue(wrapped))
        }
    }

    pub fn text_flag(&self, key: &str) -> Option<String> {
        let mut length = 0;
        // SAFETY: LLVM returns null for anything but a string, which the context owns.
        unsafe {
            let start = LLVMGetMDString(self.flag(key)?, &mut length);
            let bytes = (!start.is_null()).then(|| std::slice::from_raw_parts(start.cast(), length as usize))?;
            Some(String::from_utf8_lossy(bytes).into_owned())
        }
    }

    pub fn to_text(&self) -> Vec<u8> {
        // SAFETY: the module is live, and the string is ours to free.
        unsafe { take_message(LLVMPrintModuleToString(self.module)) }
    }

    pub fn to_bitcode(&self) -> Vec<u8> {
        // SAFETY: the module is live, and the buffer is copied before it is freed.
        unsafe {
            let buffer = LLVMWriteBitcodeToMemoryBuffer(self.module);
            let bytes =
                std::slice::from_raw_parts(LLVMGetBufferStart(buffer).cast(), LLVMGetBufferSize(buffer)).to_vec();
            LLVMDisposeMemoryBuffer(buffer);
            bytes
        }
    }
}

fn unless_empty(problem: String) -> Result<(), String> {
    if problem.is_empty() { Ok(()) } else { Err(problem) }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: each of its modules holds on to it, so no borrow of one is left.
        unsafe { LLVMContextDispose(self.raw) }
    }
}
