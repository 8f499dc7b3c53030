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

use crate::shim::{self, Diagnosis};

/// A module in a context of its own, so that nothing one job interns can reach the next.
pub struct Ir {
    context: Rc<Context>,
    module: LLVMModuleRef,
    /// For a part of a module, that module's [`optd_jobs::Settings::shadowed`].
    pub shadowed: Vec<String>,
    /// Whether its input has a triple. A machine gives the module one even if not.
    pub names_target: bool,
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
    fn without_module() -> Self {
        let diagnostics = Box::<RefCell<Diagnostics>>::default();
        // SAFETY: the box outlives the context, which `drop` disposes of first.
        let raw = unsafe {
            let context = LLVMContextCreate();
            LLVMContextSetDiscardValueNames(context, true.into());
            LLVMContextSetDiagnosticHandler(context, Some(collect), ptr::from_ref(&*diagnostics).cast_mut().cast());
            context
        };
        Self::new(Rc::new(Context { raw, diagnostics }), ptr::null_mut())
    }

    fn new(context: Rc<Context>, module: LLVMModuleRef) -> Self {
        Self { context, module, shadowed: Vec::new(), names_target: false }
    }

    pub fn empty() -> Self {
        Self::without_module().sibling()
    }

    /// An empty module in the same context, which can therefore use this one's metadata.
    pub fn sibling(&self) -> Self {
        // SAFETY: the context is live.
        let module = unsafe { LLVMModuleCreateWithNameInContext(c"".as_ptr(), self.context.raw) };
        Self::new(self.context.clone(), module)
    }

    /// Parses text or bitcode. Bitcode's bodies wait for [`Self::materialize`].
    pub fn parse(input: &[u8]) -> Result<Self, Diagnosis> {
        Self::without_module().parse_sibling(input)
    }

    /// As [`Self::parse`], into this module's context, so that the two can be linked.
    pub fn parse_sibling(&self, input: &[u8]) -> Result<Self, Diagnosis> {
        let bitcode = is_bitcode(input);
        let mut error = Diagnosis::default();
        // SAFETY: the context is live, and the opaque type has no bytes that Rust could alias.
        let context = unsafe {
            // Text refers to values by their names.
            LLVMContextSetDiscardValueNames(self.context.raw, bitcode.into());
            Pin::new_unchecked(&mut *self.context.raw.cast::<shim::LLVMContext>())
        };
        let parse = if bitcode { shim::parse_bitcode } else { shim::parse_text };
        let module = parse(context, input, &mut error).cast::<llvm_sys::LLVMModule>();
        if module.is_null() {
            return Err(error);
        }
        let ir = Self::new(self.context.clone(), module);
        Ok(Self { names_target: !ir.triple().is_empty(), ..ir })
    }

    /// Links siblings into this module, or says which of them LLVM objected to, and why.
    pub fn link(mut self, siblings: Vec<Self>) -> Result<Self, (usize, String)> {
        assert!(siblings.iter().all(|it| Rc::ptr_eq(&self.context, &it.context)), "modules of different contexts");
        let consumed: Vec<_> = siblings.into_iter().map(|it| shim::Sibling { module: it.module.cast() }).collect();
        // SAFETY: all are live modules of one context, and nothing refers to the siblings any more.
        let linked = unsafe { shim::link_in(self.changing(), &consumed) };
        if linked == consumed.len() {
            Ok(self)
        } else {
            Err((linked, self.context.diagnostics.take().errors.join("\n")))
        }
    }

    pub fn raw(&self) -> LLVMModuleRef {
        self.module
    }

    pub fn native(&self) -> &shim::Module {
        // SAFETY: the module is live, and `LLVMModuleRef` is an `llvm::Module*`.
        unsafe { &*self.module.cast() }
    }

    /// For shim calls that add to the module or change it but delete no symbol, so that a [`crate::global::Global`] stays valid.
    #[allow(clippy::mut_from_ref, reason = "the opaque type has no bytes that Rust could alias")]
    pub fn growing(&self) -> Pin<&mut shim::Module> {
        // SAFETY: as in `native`; C++ objects are never moved from here.
        unsafe { Pin::new_unchecked(&mut *self.module.cast()) }
    }

    /// For shim calls that may delete symbols.
    pub fn changing(&mut self) -> Pin<&mut shim::Module> {
        self.growing()
    }

    /// For passes and code generation, which take the two together.
    pub fn changing_with_shadowed(&mut self) -> (Pin<&mut shim::Module>, &[String]) {
        (self.growing(), &self.shadowed)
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

    pub fn triple(&self) -> String {
        // SAFETY: the module is live and owns the string.
        unsafe { CStr::from_ptr(LLVMGetTarget(self.module)) }.to_string_lossy().into_owned()
    }

    pub fn source(&self) -> String {
        // SAFETY: the module is live and owns the string.
        String::from_utf8_lossy(unsafe { borrowed(|length| LLVMGetSourceFileName(self.module, length)) }).into_owned()
    }

    /// Diagnostics about the module start with its name, which for clang is that of the source.
    pub fn name_after_source(&self) {
        let source = self.source();
        // SAFETY: the module is live, and copies the string.
        unsafe { LLVMSetModuleIdentifier(self.module, source.as_ptr().cast(), source.len()) };
    }

    pub fn assembly(&self) -> String {
        // SAFETY: the module is live and owns the string.
        String::from_utf8_lossy(unsafe { borrowed(|length| LLVMGetModuleInlineAsm(self.module, length)) }).into_owned()
    }

    pub fn remove_assembly(&self) {
        // SAFETY: the module is live, and the string is empty.
        unsafe { LLVMSetModuleInlineAsm2(self.module, c"".as_ptr(), 0) }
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
