// What LLVM makes of the names of library functions. It asks the module, of which a job has only a part.
#include "optd-llvm/src/shim.rs.h"
#include "llvm/IR/RuntimeLibcalls.h"
#include "llvm/Transforms/Utils/BuildLibCalls.h"
#include "llvm/Transforms/Utils/Local.h"

using namespace llvm;

namespace optd {

/// LLVM's `inferattrs`, run while declarations can still be told from definitions that a job does not show.
void infer_library_attributes(Module &M) {
  TargetLibraryInfoImpl Library(M.getTargetTriple());
  for (Function &F : M) {
    if (!F.isDeclaration() || F.hasOptNone())
      continue;
    if (!F.hasFnAttribute(Attribute::NoBuiltin))
      inferNonMandatoryLibFuncAttrs(F, TargetLibraryInfo(Library, &F));
    inferAttributesFromOthers(F);
  }
}

/// The names for which `isLibFuncEmittable` would say no, and those that a call made up in a job would not fit: a
/// static's, and that of a function with another calling convention.
rust::Vec<rust::String> shadowed_library_functions(const Module &M) {
  TargetLibraryInfoImpl Library(M.getTargetTriple());
  rust::Vec<rust::String> Shadowed;
  for (const GlobalValue &Global : M.global_values()) {
    LibFunc Named{};
    if (!Library.getLibFunc(Global.getName(), Named))
      continue;
    auto *F = dyn_cast<Function>(&Global);
    if (!F || F->hasLocalLinkage() || F->getCallingConv() != CallingConv::C || !Library.getLibFunc(*F, Named))
      Shadowed.push_back(lossy(Global.getName()));
  }
  return Shadowed;
}

bool is_library_name(rust::Str Name) { return isLibraryName(view(Name)); }

/// Whether a pass or the code generator of any target may make up a reference to it.
bool isLibraryName(StringRef Given) {
  // What instrumentation, stack probes, thunks and thread-local variables need is in neither of LLVM's lists.
  static constexpr StringLiteral Unlisted[] = {
      "mcount",       "_mcount",           "__fentry__",         "__cyg_profile_func_",
      "__morestack",  "__rust_probestack", "__stack_chk_",       "__ssp_",
      "__safestack_", "__tls_get_addr",    "__x86_return_thunk", "__x86_indirect_thunk",
      "__emutls_",    "__llvm_retpoline_", "_Unwind_Resume",     "llvm_gc_root_chain"};
  static const TargetLibraryInfoImpl Library{Triple()};
  StringRef Name = GlobalValue::dropLLVMManglingEscape(Given);
  LibFunc Named{};
  return Library.getLibFunc(Name, Named) || !RTLIB::RuntimeLibcallsInfo::lookupLibcallImplName(Name).empty() ||
         any_of(Unlisted, [&](StringRef Start) { return Name.starts_with(Start); });
}

TargetLibraryInfoImpl libraryWithout(const Triple &Target, Names Shadowed) {
  TargetLibraryInfoImpl Library(Target);
  for (const rust::String &Name : Shadowed)
    if (LibFunc Named{}; Library.getLibFunc(view(Name), Named))
      Library.setUnavailable(Named);
  return Library;
}

} // namespace optd
