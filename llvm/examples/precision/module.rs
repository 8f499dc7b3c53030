//! One LLVM module in a context of its own. All of this example's calls into LLVM are here.

#![allow(unsafe_code)]

use std::ffi::{CStr, CString, c_char};
use std::iter::successors;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;

use llvm_sys::LLVMLinkage::*;
use llvm_sys::analysis::{LLVMVerifierFailureAction, LLVMVerifyModule};
use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::transforms::pass_builder::*;
use llvm_sys::{LLVMOpcode, LLVMTypeKind};
use optd_llvm::facts;
use optd_passes::{Claims, Conclusions, Constant, Int, SymbolId, ValueId, ir};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::error::Result;

const EARLY_PASSES: &CStr = c"function(lower-expect,simplifycfg,sroa,early-cse)";
const PROBE: &CStr = c"optd.probe";

/// Every pointer in it belongs to its context, which no other thread sees. No global is ever deleted.
pub struct Module {
    raw: LLVMModuleRef,
    /// By symbol id.
    globals: Vec<LLVMValueRef>,
    ids: FxHashMap<LLVMValueRef, SymbolId>,
}

/// What linkage and uses say about a symbol.
pub struct Traits {
    pub name: String,
    pub has_body: bool,
    pub is_exact: bool,
    pub is_only_called: bool,
    pub is_thread_local: bool,
    pub non_null: bool,
    pub constant: Option<Constant>,
}

/// A value whose constancy `ipsccp` is asked about: an argument, or without one the function's result.
pub type Probe = (SymbolId, Option<ValueId>);

fn chain<T>(first: *mut T, next: unsafe extern "C" fn(*mut T) -> *mut T) -> Vec<*mut T> {
    let present = |item: *mut T| (!item.is_null()).then_some(item);
    // SAFETY: each caller passes the head of one of LLVM's lists, with the function that steps along that list.
    successors(present(first), |&item| present(unsafe { next(item) })).collect()
}

/// Turns LLVM's report of a failure into an error.
fn checked(call: impl FnOnce(&mut *mut c_char) -> LLVMBool) -> Result<()> {
    let mut message = null_mut();
    let failed = call(&mut message) != 0;
    // SAFETY: LLVM leaves null or a C string that is ours to free.
    let text = (!message.is_null()).then(|| unsafe {
        let text = CStr::from_ptr(message).to_string_lossy().into_owned();
        LLVMDisposeMessage(message);
        text
    });
    if failed { Err(text.unwrap_or_default().into()) } else { Ok(()) }
}

impl Module {
    pub fn read(path: &Path) -> Result<Self> {
        let path = CString::new(path.as_os_str().as_bytes())?;
        // SAFETY: each object is used only after the call that makes it has succeeded.
        let module = unsafe {
            let (mut buffer, mut raw) = (null_mut(), null_mut());
            checked(|message| LLVMCreateMemoryBufferWithContentsOfFile(path.as_ptr(), &mut buffer, message))?;
            checked(|message| {
                llvm_sys::ir_reader::LLVMParseIRInContext2(LLVMContextCreate(), buffer, &mut raw, message)
            })?;
            LLVMDisposeMemoryBuffer(buffer);
            let functions = chain(LLVMGetFirstFunction(raw), LLVMGetNextFunction);
            let variables = chain(LLVMGetFirstGlobal(raw), LLVMGetNextGlobal);
            let globals = [functions, variables, chain(LLVMGetFirstGlobalAlias(raw), LLVMGetNextGlobalAlias)].concat();
            let ids = globals.iter().enumerate().map(|(index, &global)| (global, SymbolId::new(index))).collect();
            Self { raw, globals, ids }
        };
        module.verify()?;
        Ok(module)
    }

    /// Reads a module and runs the passes that come before the analyses.
    pub fn prepare(path: &Path) -> Result<Self> {
        let module = Self::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
        // SAFETY: the module is valid, and function passes delete no globals.
        unsafe {
            let options = LLVMCreatePassBuilderOptions();
            let error = LLVMRunPasses(module.raw, EARLY_PASSES.as_ptr(), null_mut(), options);
            LLVMDisposePassBuilderOptions(options);
            if error.is_null() { Ok(module) } else { Err("LLVM does not know the early passes".into()) }
        }
    }

    pub fn verify(&self) -> Result<()> {
        // SAFETY: the module is live.
        checked(|message| unsafe {
            LLVMVerifyModule(self.raw, LLVMVerifierFailureAction::LLVMReturnStatusAction, message)
        })
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let name = CString::new(path.as_os_str().as_bytes())?;
        // SAFETY: the module is live.
        let failed = unsafe { llvm_sys::bit_writer::LLVMWriteBitcodeToFile(self.raw, name.as_ptr()) } != 0;
        if failed { Err(format!("cannot write {}", path.display()).into()) } else { Ok(()) }
    }

    pub fn symbols(&self) -> impl Iterator<Item = SymbolId> + use<> {
        (0..self.globals.len()).map(SymbolId::new)
    }

    pub fn traits(&self, symbol: SymbolId) -> Traits {
        let global = self.globals[symbol.index()];
        // SAFETY: the global is live, and each query is made only of the kind of value that it is for.
        unsafe {
            let (is_function, is_variable) =
                (!LLVMIsAFunction(global).is_null(), !LLVMIsAGlobalVariable(global).is_null());
            let is_local = matches!(LLVMGetLinkage(global), LLVMInternalLinkage | LLVMPrivateLinkage);
            let is_exact =
                LLVMIsDeclaration(global) == 0 && (is_local || LLVMGetLinkage(global) == LLVMExternalLinkage);
            let uses = chain(LLVMGetFirstUse(global), LLVMGetNextUse);
            let is_callee = |&used: &LLVMUseRef| {
                let user = LLVMGetUser(used);
                is_call(user) && LLVMGetOperandUse(user, LLVMGetNumOperands(user) as u32 - 1) == used
            };
            let is_never_written =
                || is_local && uses.iter().all(|&used| !LLVMIsALoadInst(LLVMGetUser(used)).is_null());
            let is_constant = is_variable
                && is_exact
                && LLVMIsExternallyInitialized(global) == 0
                && (LLVMIsGlobalConstant(global) != 0 || is_never_written());
            Traits {
                name: CStr::from_ptr(LLVMGetValueName2(global, &mut 0)).to_string_lossy().into_owned(),
                has_body: is_function && LLVMIsDeclaration(global) == 0,
                is_exact,
                is_only_called: is_local && uses.iter().all(is_callee),
                is_thread_local: !is_function && LLVMIsThreadLocal(global) != 0,
                non_null: (is_function || is_variable) && LLVMGetLinkage(global) != LLVMExternalWeakLinkage,
                constant: is_constant.then(|| self.constant(LLVMGetInitializer(global))).flatten(),
            }
        }
    }

    fn constant(&self, value: LLVMValueRef) -> Option<Constant> {
        // SAFETY: the value is live, and is read as an integer only if it is one that fits.
        unsafe {
            let ty = LLVMTypeOf(value);
            match LLVMGetTypeKind(ty) {
                LLVMTypeKind::LLVMIntegerTypeKind
                    if !LLVMIsAConstantInt(value).is_null() && LLVMGetIntTypeWidth(ty) <= 64 =>
                {
                    Some(Constant::Int(Int::new(LLVMGetIntTypeWidth(ty), LLVMConstIntGetSExtValue(value).into())))
                }
                _ if !LLVMIsAConstantPointerNull(value).is_null() => Some(Constant::Null),
                _ => self.ids.get(&value).copied().map(Constant::Address),
            }
        }
    }

    fn blocks(&self, function: SymbolId) -> Vec<(LLVMBasicBlockRef, Vec<LLVMValueRef>)> {
        // SAFETY: the function is live, and only a function is asked for its blocks.
        unsafe {
            let function = LLVMIsAFunction(self.globals[function.index()]);
            let first = if function.is_null() { null_mut() } else { LLVMGetFirstBasicBlock(function) };
            let fill = |block| (block, chain(LLVMGetFirstInstruction(block), LLVMGetNextInstruction));
            chain(first, LLVMGetNextBasicBlock).into_iter().map(fill).collect()
        }
    }

    /// The symbols that a function's instructions name directly.
    pub fn references(&self, function: SymbolId) -> Vec<SymbolId> {
        let instructions = self.blocks(function).into_iter().flat_map(|block| block.1);
        // SAFETY: the instructions are live, and the indices are in range.
        let operands = instructions
            .flat_map(|it| unsafe { (0..LLVMGetNumOperands(it) as u32).map(move |index| LLVMGetOperand(it, index)) });
        let mut seen = FxHashSet::default();
        operands.filter_map(|operand| self.ids.get(&operand).copied()).filter(|&symbol| seen.insert(symbol)).collect()
    }

    fn body(&self, function: SymbolId) -> LLVMValueRef {
        let global = self.globals[function.index()];
        // SAFETY: the global is live.
        assert!(unsafe { !LLVMIsAFunction(global).is_null() && LLVMIsDeclaration(global) == 0 });
        global
    }

    pub fn lower(&self, function: SymbolId, references: &[SymbolId]) -> ir::Function {
        let slots: Vec<_> = references.iter().map(|symbol| self.globals[symbol.index()]).collect();
        // SAFETY: it is a verified function with a body, and the slots are of its module.
        unsafe { facts::lower(self.body(function), &slots, &[]) }
    }

    pub fn apply(&self, function: SymbolId, conclusions: &Conclusions) -> Result<()> {
        // SAFETY: as in `lower`.
        Ok(unsafe { facts::apply(self.body(function), conclusions, &self.globals) }?)
    }

    pub fn assert_claims(&self, function: SymbolId, claims: &Claims) -> Result<()> {
        // SAFETY: as in `lower`.
        Ok(unsafe { facts::assert_claims(self.body(function), claims, &self.globals) }?)
    }

    /// Names a function `f` and its id, and each of its values and blocks `n` and its number, for reading them back.
    pub fn name_by_number(&self, function: SymbolId) {
        let body = self.body(function);
        // SAFETY: the values are live, and one without a result gets no name.
        unsafe {
            let mut values: Vec<_> = (0..LLVMCountParams(body)).map(|index| LLVMGetParam(body, index)).collect();
            for (block, instructions) in self.blocks(function) {
                values.push(LLVMBasicBlockAsValue(block));
                values.extend(
                    instructions
                        .iter()
                        .filter(|&&it| LLVMGetTypeKind(LLVMTypeOf(it)) != LLVMTypeKind::LLVMVoidTypeKind),
                );
            }
            let rename = |value, name: &str| LLVMSetValueName2(value, name.as_ptr().cast(), name.len());
            for &value in &values {
                rename(value, "");
            }
            for (number, &value) in values.iter().enumerate() {
                rename(value, &format!("n{number}"));
            }
            rename(body, &format!("optd.f{}", function.0));
        }
    }

    /// Passes each argument, and the result of each plain call of a body, to a function that nothing is known of.
    pub fn insert_probes(&self, functions: &[SymbolId]) -> Vec<Probe> {
        let mut probes = Vec::new();
        // SAFETY: each new call goes before a live instruction that is no phi or pad, after the value that it takes.
        unsafe {
            let context = LLVMGetModuleContext(self.raw);
            let ty = LLVMFunctionType(LLVMVoidTypeInContext(context), null_mut(), 0, 1);
            let (callee, builder) =
                (LLVMAddFunction(self.raw, PROBE.as_ptr(), ty), LLVMCreateBuilderInContext(context));
            let mut probe = |value: LLVMValueRef, before, what: Probe| {
                use LLVMTypeKind::*;
                if matches!(
                    LLVMGetTypeKind(LLVMTypeOf(value)),
                    LLVMIntegerTypeKind | LLVMPointerTypeKind | LLVMFloatTypeKind | LLVMDoubleTypeKind
                ) {
                    let mut arguments = [LLVMConstInt(LLVMInt32TypeInContext(context), probes.len() as u64, 0), value];
                    LLVMPositionBuilderBefore(builder, before);
                    LLVMBuildCall2(builder, ty, callee, arguments.as_mut_ptr(), 2, c"".as_ptr());
                    probes.push(what);
                }
            };
            let swift_error = LLVMGetEnumAttributeKindForName(c"swifterror".as_ptr(), "swifterror".len());
            for &function in functions {
                let (body, blocks) = (self.body(function), self.blocks(function));
                for index in (0..LLVMCountParams(body))
                    .filter(|index| LLVMGetEnumAttributeAtIndex(body, index + 1, swift_error).is_null())
                {
                    probe(LLVMGetParam(body, index), blocks[0].1[0], (function, Some(ValueId(index))));
                }
                for call in blocks.into_iter().flat_map(|block| block.1) {
                    if LLVMGetInstructionOpcode(call) == LLVMOpcode::LLVMCall
                        && LLVMGetTailCallKind(call) != llvm_sys::LLVMTailCallKind::LLVMTailCallKindMustTail
                        && let Some(called) = self.ids.get(&LLVMGetCalledValue(call))
                        && functions.binary_search(called).is_ok()
                    {
                        probe(call, LLVMGetNextInstruction(call), (*called, None));
                    }
                }
            }
            LLVMDisposeBuilder(builder);
        }
        probes
    }

    /// The number of each probe that is passed a constant, with the constant if it is of a kind that optd follows.
    pub fn constant_probes(&self) -> Vec<(usize, Option<Constant>)> {
        // SAFETY: the only users of the probe are the calls that `insert_probes` made.
        unsafe {
            let callee = LLVMGetNamedFunction(self.raw, PROBE.as_ptr());
            let first = if callee.is_null() { null_mut() } else { LLVMGetFirstUse(callee) };
            let calls = chain(first, LLVMGetNextUse).into_iter().map(|used| LLVMGetUser(used));
            let pairs =
                calls.map(|call| (LLVMConstIntGetZExtValue(LLVMGetOperand(call, 0)) as usize, LLVMGetOperand(call, 1)));
            let constants = pairs.filter(|&(_, value)| LLVMIsConstant(value) != 0 && LLVMIsUndef(value) == 0);
            constants.map(|(number, value)| (number, self.constant(value))).collect()
        }
    }
}

fn is_call(value: LLVMValueRef) -> bool {
    // SAFETY: the value is live.
    unsafe { !LLVMIsACallInst(value).is_null() || !LLVMIsAInvokeInst(value).is_null() }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: the context is ours, and it frees the module with it.
        unsafe { LLVMContextDispose(LLVMGetModuleContext(self.raw)) }
    }
}
