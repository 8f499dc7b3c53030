//! One symbol of a live module.

use std::ffi::CString;
use std::marker::PhantomData;

use cxx::UniquePtr;
use llvm_sys::comdat::*;
use llvm_sys::core::*;
use llvm_sys::prelude::*;
use llvm_sys::{LLVMAttributeFunctionIndex, LLVMLinkage, LLVMUnnamedAddr, LLVMValueKind, LLVMVisibility};
use optd_jobs::{
    Binding, Body, Change, Comdat, Image, Immediate, Kind, Linkage, PLACEHOLDER_PREFIX, Parameters, Pointer, Slice,
    Visibility,
};
use optd_passes::{Constant, Guard, Int};
use rustc_hash::FxHashMap;

use crate::facts;
use crate::ir::{Ir, borrowed};
use crate::shim::{self, Encoded, Handle, Traits};

/// A function, variable, alias or ifunc. Deleting one takes `&mut Ir`, so it lives as long as its borrow.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Global<'ir>(LLVMValueRef, PhantomData<&'ir Ir>);

const LINKAGES: [(Linkage, LLVMLinkage); 11] = [
    (Linkage::External, LLVMLinkage::LLVMExternalLinkage),
    (Linkage::AvailableExternally, LLVMLinkage::LLVMAvailableExternallyLinkage),
    (Linkage::LinkOnceAny, LLVMLinkage::LLVMLinkOnceAnyLinkage),
    (Linkage::LinkOnceOdr, LLVMLinkage::LLVMLinkOnceODRLinkage),
    (Linkage::WeakAny, LLVMLinkage::LLVMWeakAnyLinkage),
    (Linkage::WeakOdr, LLVMLinkage::LLVMWeakODRLinkage),
    (Linkage::Appending, LLVMLinkage::LLVMAppendingLinkage),
    (Linkage::Internal, LLVMLinkage::LLVMInternalLinkage),
    (Linkage::Private, LLVMLinkage::LLVMPrivateLinkage),
    (Linkage::ExternalWeak, LLVMLinkage::LLVMExternalWeakLinkage),
    (Linkage::Common, LLVMLinkage::LLVMCommonLinkage),
];

impl Ir {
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
            std::iter::successors(Global::new(first(self.raw())), move |global| Global::new(next(global.raw())))
        })
    }
}

impl<'ir> Global<'ir> {
    /// # Safety
    /// `value` is null, or a global value that lives for `'ir`.
    pub unsafe fn new(value: LLVMValueRef) -> Option<Self> {
        (!value.is_null()).then_some(Self(value, PhantomData))
    }

    /// Adds the declaration that `header` describes, or an alias or ifunc that still lacks its target.
    pub fn declare(ir: &'ir Ir, header: &[u8], name: &str, kind: Kind) -> Self {
        let form = match kind {
            Kind::Function | Kind::Variable => 0,
            Kind::Alias => 1,
            Kind::Ifunc => 2,
        };
        Self(shim::decode_header(ir.growing(), header, name, form).cast(), PhantomData)
    }

    pub fn raw(self) -> LLVMValueRef {
        self.0
    }

    pub fn handle(self) -> Handle {
        Handle { global: self.0.cast() }
    }

    pub fn name(self) -> &'ir [u8] {
        // SAFETY: the global is live, and only a shim call that takes `&mut Ir` renames one.
        unsafe { borrowed(|length| LLVMGetValueName2(self.0, length)) }
    }

    /// The name that its debug info gives it for the linker, if any.
    pub fn linkage_name(self) -> String {
        // SAFETY: the global is live.
        unsafe { shim::linkage_name(self.0.cast()) }
    }

    pub fn kind(self) -> Kind {
        // SAFETY: the global is live.
        match unsafe { LLVMGetValueKind(self.0) } {
            LLVMValueKind::LLVMFunctionValueKind => Kind::Function,
            LLVMValueKind::LLVMGlobalAliasValueKind => Kind::Alias,
            LLVMValueKind::LLVMGlobalIFuncValueKind => Kind::Ifunc,
            _ => Kind::Variable,
        }
    }

    pub fn is_defined(self) -> bool {
        // SAFETY: the global is live.
        unsafe { LLVMIsDeclaration(self.0) == 0 }
    }

    pub fn is_unused_declaration(self) -> bool {
        // SAFETY: the global is live.
        !self.is_defined() && unsafe { LLVMGetFirstUse(self.0) }.is_null()
    }

    pub fn traits(self) -> Traits {
        // SAFETY: the global is live.
        unsafe { shim::traits(self.0.cast()) }
    }

    pub fn can_be_inlined(self) -> bool {
        // SAFETY: the global is live.
        unsafe { shim::can_be_inlined(self.0.cast()) }
    }

    /// Nothing may read the variable.
    pub fn remove_stores(self) {
        // SAFETY: it is live, and only instructions are deleted.
        unsafe { shim::remove_stores(self.0.cast()) }
    }

    /// In all calls of it. It must have released those parameters.
    pub fn pass_poison(self, ignored: Parameters) {
        // SAFETY: it is live, and only instructions are deleted.
        unsafe { shim::pass_poison(self.0.cast(), ignored.0) }
    }

    /// Lets callers pass poison for the parameters that it ignores.
    pub fn release_parameters(self) -> Parameters {
        // SAFETY: it is a live function with a body, and only instructions are deleted.
        Parameters(if self.has_body() { unsafe { shim::release_parameters(self.0.cast()) } } else { 0 })
    }

    /// Takes released parameters out of its debug info.
    pub fn forget_parameters(self, ignored: Parameters) {
        if self.has_body() {
            // SAFETY: it is a live function with a body.
            unsafe { shim::forget_parameters(self.0.cast(), ignored.0) }
        }
    }

    /// No caller may use the result.
    pub fn return_poison(self) {
        if self.has_body() {
            // SAFETY: it is a live function with a body, and only instructions are deleted.
            unsafe { shim::return_poison(self.0.cast()) }
        }
    }

    pub fn binding(self) -> Binding {
        // SAFETY: the global is live, and only a variable is asked whether it is constant.
        unsafe {
            let linkage = LLVMGetLinkage(self.0);
            Binding {
                linkage: LINKAGES.iter().find(|pair| pair.1 == linkage).map_or(Linkage::External, |pair| pair.0),
                visibility: match LLVMGetVisibility(self.0) {
                    LLVMVisibility::LLVMDefaultVisibility => Visibility::Default,
                    LLVMVisibility::LLVMHiddenVisibility => Visibility::Hidden,
                    LLVMVisibility::LLVMProtectedVisibility => Visibility::Protected,
                },
                dso_local: shim::is_dso_local(self.0.cast()),
                constant: self.kind() == Kind::Variable && LLVMIsGlobalConstant(self.0) != 0,
                unnamed_address: LLVMGetUnnamedAddress(self.0) as u8,
            }
        }
    }

    pub fn bind(self, binding: Binding) {
        let linkage = LINKAGES.iter().find(|pair| pair.0 == binding.linkage);
        let visibility = match binding.visibility {
            Visibility::Default => LLVMVisibility::LLVMDefaultVisibility,
            Visibility::Hidden => LLVMVisibility::LLVMHiddenVisibility,
            Visibility::Protected => LLVMVisibility::LLVMProtectedVisibility,
        };
        let unnamed = match binding.unnamed_address {
            0 => LLVMUnnamedAddr::LLVMNoUnnamedAddr,
            1 => LLVMUnnamedAddr::LLVMLocalUnnamedAddr,
            _ => LLVMUnnamedAddr::LLVMGlobalUnnamedAddr,
        };
        // SAFETY: the global is live, and only a variable is made constant.
        unsafe {
            LLVMSetLinkage(self.0, linkage.map_or(LLVMLinkage::LLVMExternalLinkage, |pair| pair.1));
            LLVMSetVisibility(self.0, visibility);
            LLVMSetUnnamedAddress(self.0, unnamed);
            shim::set_dso_local(self.0.cast(), binding.dso_local);
            if self.kind() == Kind::Variable {
                LLVMSetGlobalConstant(self.0, binding.constant.into());
            }
        }
    }

    /// The comdat that it is in, or what about that comdat cannot be represented.
    pub fn comdat(self) -> Result<Option<Comdat>, &'static str> {
        if self.kind() == Kind::Alias {
            return Ok(None);
        }
        // SAFETY: anything but an alias is a global object, and the module owns its comdat's name.
        let (selection, name) = unsafe {
            let comdat = LLVMGetComdat(self.0);
            if comdat.is_null() {
                return Ok(None);
            }
            (LLVMGetComdatSelectionKind(comdat), shim::comdat_name(self.0.cast()))
        };
        let deduplicate = match selection {
            LLVMComdatSelectionKind::LLVMAnyComdatSelectionKind => true,
            LLVMComdatSelectionKind::LLVMNoDuplicatesComdatSelectionKind => false,
            _ => return Err("a comdat selection kind that ELF does not have"),
        };
        if name.contains(['\0', char::REPLACEMENT_CHARACTER]) {
            return Err("a comdat name that is not text");
        }
        Ok(Some(Comdat { name: name.into(), deduplicate }))
    }

    pub fn join_comdat(self, comdat: &Comdat) {
        let (Ok(name), false) = (CString::new(&*comdat.name), self.kind() == Kind::Alias) else { return };
        // SAFETY: anything but an alias is a global object, and its module is live.
        unsafe {
            let group = LLVMGetOrInsertComdat(LLVMGetGlobalParent(self.0), name.as_ptr());
            if !comdat.deduplicate {
                LLVMSetComdatSelectionKind(group, LLVMComdatSelectionKind::LLVMNoDuplicatesComdatSelectionKind);
            }
            LLVMSetComdat(self.0, group);
        }
    }

    pub fn leave_comdat(self) {
        if self.kind() != Kind::Alias {
            // SAFETY: anything but an alias is a global object.
            unsafe { LLVMSetComdat(self.0, std::ptr::null_mut()) }
        }
    }

    pub fn has_attribute(self, name: &str) -> bool {
        // SAFETY: the global is live and is a function.
        self.kind() == Kind::Function
            && unsafe { !LLVMGetEnumAttributeAtIndex(self.0, LLVMAttributeFunctionIndex, attribute(name)).is_null() }
    }

    pub fn add_attribute(self, name: &str) {
        if self.kind() == Kind::Function {
            // SAFETY: the global is a live function, and so is its context.
            unsafe {
                let added = LLVMCreateEnumAttribute(LLVMGetTypeContext(LLVMTypeOf(self.0)), attribute(name), 0);
                LLVMAddAttributeAtIndex(self.0, LLVMAttributeFunctionIndex, added);
            }
        }
    }

    pub fn remove_attribute(self, name: &str) {
        if self.has_attribute(name) {
            // SAFETY: only a function has the attribute.
            unsafe { LLVMRemoveEnumAttributeAtIndex(self.0, LLVMAttributeFunctionIndex, attribute(name)) }
        }
    }

    pub fn has_string_attribute(self, key: &str) -> bool {
        self.find_string_attribute(key).is_some()
    }

    /// Its value, unless that is empty.
    pub fn string_attribute(self, key: &str) -> Option<String> {
        let (found, mut length) = (self.find_string_attribute(key)?, 0);
        // SAFETY: it is a string attribute, and the context owns the string.
        unsafe {
            let start = LLVMGetStringAttributeValue(found, &mut length);
            let bytes = (length > 0).then(|| std::slice::from_raw_parts(start.cast(), length as usize))?;
            Some(String::from_utf8_lossy(bytes).into_owned())
        }
    }

    fn find_string_attribute(self, key: &str) -> Option<LLVMAttributeRef> {
        // SAFETY: the global is a live function, and the pointer and the length describe `key`.
        let find = || unsafe {
            LLVMGetStringAttributeAtIndex(self.0, LLVMAttributeFunctionIndex, key.as_ptr().cast(), key.len() as u32)
        };
        (self.kind() == Kind::Function).then(find).filter(|found| !found.is_null())
    }

    pub fn is_thread_local(self) -> bool {
        // SAFETY: the global is live.
        unsafe { LLVMIsThreadLocal(self.0) != 0 }
    }

    /// A variable's initializer, if that is a null pointer or an integer of up to 64 bits.
    pub fn scalar(self) -> Option<Constant> {
        // SAFETY: a defined variable has an initializer, and each step checks what the next one needs.
        unsafe {
            let value = (self.kind() == Kind::Variable && self.is_defined()).then(|| LLVMGetInitializer(self.0))?;
            if !LLVMIsAConstantPointerNull(value).is_null() {
                return Some(Constant::Null);
            }
            let is_integer = LLVMGetTypeKind(LLVMTypeOf(value)) == llvm_sys::LLVMTypeKind::LLVMIntegerTypeKind;
            let width =
                (is_integer && !LLVMIsAConstantInt(value).is_null()).then(|| LLVMGetIntTypeWidth(LLVMTypeOf(value)))?;
            (width <= 64).then(|| Constant::Int(Int::new(width, LLVMConstIntGetSExtValue(value).into())))
        }
    }

    /// A verified function as optd's analyses read it. `slots` and `holes` are those that its body mentions.
    pub fn lower(self, slots: &[Self], holes: &[u32]) -> Option<optd_passes::ir::Function> {
        let slots: Vec<_> = slots.iter().map(|slot| slot.raw()).collect();
        // SAFETY: it is a function with a body, and all are live in one context, which this thread alone uses.
        self.has_body().then(|| unsafe { facts::lower(self.0, &slots, holes) })
    }

    /// `references` and `holes` are those that a function's body mentions.
    pub fn find_trails(self, references: &[Self], holes: &[u32]) -> Vec<shim::Sink> {
        let references: Vec<_> = references.iter().map(|reference| reference.handle()).collect();
        // SAFETY: it is a function with a body, and all are live.
        if self.has_body() { unsafe { shim::find_trails(self.0.cast(), &references, holes) } } else { Vec::new() }
    }

    /// Whether it is a variable whose value some job may be shown: a constant, or a static that may turn out to be one.
    pub fn may_be_shown(self) -> bool {
        self.kind() == Kind::Variable
            && (self.binding().constant || self.name().starts_with(PLACEHOLDER_PREFIX.as_bytes()))
    }

    pub fn can_be_guarded(self, guard: &Guard) -> bool {
        // SAFETY: it is a live function.
        self.has_body() && unsafe { shim::can_be_guarded(self.0.cast(), guard.parameter) }
    }

    /// Has a function call itself unless the guards hold. Each must pass [`Self::can_be_guarded`].
    pub fn add_guards(self, guards: &[Guard]) {
        let guards: Vec<_> =
            guards.iter().map(|&Guard { parameter, low, high }| shim::Guard { parameter, low, high }).collect();
        if self.has_body() && !guards.is_empty() {
            // SAFETY: it is a live function with a body, and only instructions and blocks are deleted.
            unsafe { shim::add_guards(self.0.cast(), &guards) }
        }
    }

    /// `references` are the symbols that a variable's initializer mentions.
    pub fn image(self, references: &[Self]) -> Option<Image> {
        // SAFETY: the global is live.
        let shim::Image { bytes, pointers, stride } = unsafe { shim::find_image(self.0.cast()) };
        let positions: FxHashMap<_, u32> = references.iter().map(|it| it.handle().global).zip(0..).collect();
        let pointer = |it: shim::ImagePointer| {
            Some(Pointer { offset: it.offset, symbol: *positions.get(&it.global)?, addend: it.addend })
        };
        let pointers = pointers.into_iter().map(pointer).collect::<Option<_>>()?;
        (!bytes.is_empty()).then(|| Image { bytes: bytes.into(), pointers, stride })
    }

    /// Defines a variable in such a way that passes learn a slice of its image and nothing of the rest.
    pub fn initialize_partly(self, slice: &Slice, members: &[Self]) {
        let runs: Vec<_> = slice.runs.iter().map(|(offset, bytes)| shim::Run { offset: *offset, bytes }).collect();
        let pointer = |&Pointer { offset, symbol, addend }| shim::ImagePointer {
            offset,
            global: members[symbol as usize].handle().global,
            addend,
        };
        if self.kind() == Kind::Variable {
            // SAFETY: it is a live variable, and so are the members.
            unsafe {
                shim::initialize_partly(self.0.cast(), &runs, &slice.pointers.iter().map(pointer).collect::<Vec<_>>())
            }
        }
    }

    /// Changes a function that [`Self::lower`] saw in this very form. False if the change does not fit it.
    #[must_use]
    pub fn conclude(self, change: &Change, addresses: impl Iterator<Item = Self>) -> bool {
        let addresses: Vec<_> = addresses.map(Self::raw).collect();
        // SAFETY: as in `lower`; the module's symbols all stay.
        self.has_body()
            && unsafe {
                match change {
                    Change::Assert(claims) => facts::assert_claims(self.0, claims, &addresses).is_ok(),
                    Change::Apply(conclusions) => facts::apply(self.0, conclusions, &addresses)
                        .map(|()| shim::remove_dead_code(self.0.cast()))
                        .is_ok(),
                }
            }
    }

    /// Reads a function's body from the bitcode of a lazily loaded module, for as long as `look` takes.
    pub fn with_body<T>(self, look: impl FnOnce() -> T) -> Option<T> {
        // SAFETY: it is a live function. Reading bitcode of this release deletes no symbol, nor does dropping a body.
        unsafe {
            let seen = (self.has_body() && shim::load_body(self.0.cast())).then(look)?;
            shim::drop_body(self.0.cast());
            Some(seen)
        }
    }

    pub fn has_body(self) -> bool {
        self.kind() == Kind::Function && self.is_defined()
    }

    /// Defines a variable in such a way that passes learn its size and nothing of its value.
    pub fn initialize_opaquely(self) {
        if self.kind() == Kind::Variable {
            // SAFETY: the global is a live variable.
            unsafe {
                LLVMSetInitializer(self.0, LLVMConstNull(LLVMGlobalGetValueType(self.0)));
                LLVMSetExternallyInitialized(self.0, true.into());
            }
        }
    }

    pub fn encode_header(self) -> Encoded {
        // SAFETY: the global is live.
        unsafe { shim::encode_header(self.0.cast()) }
    }

    /// The encoded definition, with the symbols that it mentions. `None` for a declaration. With `hoists`, the integers that
    /// only seem to be passed on become immediates.
    pub fn encode_body(self, catalog: Option<&UniquePtr<shim::Catalog>>, hoists: bool) -> Option<(Encoded, Vec<Self>)> {
        let catalog = catalog.map_or(std::ptr::null_mut(), UniquePtr::as_mut_ptr);
        // SAFETY: the global is live and defined, and nothing else is using the catalog.
        let encoded = self.is_defined().then(|| unsafe { shim::encode_body(self.0.cast(), catalog, hoists) })?;
        let mentioned = encoded.mentions.iter().map(|mention| Self(mention.global.cast(), PhantomData)).collect();
        Some((encoded, mentioned))
    }

    /// What [`Self::encode_body`] gives, without the bytes, and for any definition.
    pub fn survey_body(self) -> Option<(Encoded, Vec<Self>)> {
        // SAFETY: the global is live and defined.
        let surveyed = self.is_defined().then(|| unsafe { shim::survey_body(self.0.cast()) })?;
        let mentioned = surveyed.mentions.iter().map(|mention| Self(mention.global.cast(), PhantomData)).collect();
        Some((surveyed, mentioned))
    }

    /// Gives a declaration the body that [`Self::encode_body`] wrote. False if something was lost on the way.
    #[must_use]
    pub fn define(self, bytes: &[u8], body: &Body, members: &[Self]) -> bool {
        let references: Vec<_> = body.references.iter().map(|&member| members[member as usize].handle()).collect();
        let immediate = |&given: &Immediate| match given {
            Immediate::Value(number) => shim::Immediate { is_hole: false, number },
            Immediate::Hole(number) => shim::Immediate { is_hole: true, number },
        };
        let immediates: Vec<_> = body.immediates.iter().map(immediate).collect();
        // SAFETY: all these globals are live, and a body reaches a job only through checksummed storage.
        unsafe { shim::decode_body(self.0.cast(), bytes, &references, &body.origins, &immediates) }
    }

    /// Lets the code generator describe calls to it, if it is a declared function in a module with debug info.
    pub fn name_as_callee(self, member: u32) {
        // SAFETY: the global is live.
        unsafe { shim::name_callee(self.0.cast(), member) }
    }
}

fn attribute(name: &str) -> u32 {
    // SAFETY: the pointer and the length describe `name`.
    unsafe { LLVMGetEnumAttributeKindForName(name.as_ptr().cast(), name.len()) }
}
