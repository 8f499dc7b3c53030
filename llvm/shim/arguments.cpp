// `deadargelim` for one function at a time. Signatures stay, and what nobody looks at becomes poison, as LLVM has it
// for a function with unknown callers.
#include "optd-llvm/src/shim.rs.h"
#include "llvm/IR/AttributeMask.h"
#include "llvm/IR/Instructions.h"
#include "llvm/Transforms/Utils/Local.h"

using namespace llvm;

namespace optd {
namespace {

/// The bits of `optd_jobs::Parameters`.
constexpr unsigned MaxParameters = 32;

void makePoison(Use &Operand) {
  Value *Earlier = Operand.get();
  Operand.set(PoisonValue::get(Earlier->getType()));
  RecursivelyDeleteTriviallyDeadInstructions(Earlier);
}

bool isIgnored(const Argument &Parameter) {
  auto ComesBack = [&](const Use &Operand) {
    auto *Call = dyn_cast<CallBase>(Operand.getUser());
    return Call && Call->getCalledFunction() == Parameter.getParent() && Operand.getOperandNo() == Parameter.getArgNo();
  };
  // The calling convention looks at these.
  bool IsSpecial = Parameter.hasPassPointeeByValueCopyAttr() || Parameter.hasStructRetAttr() ||
                   Parameter.hasSwiftErrorAttr() || Parameter.hasReturnedAttr() || Parameter.getType()->isTokenTy();
  return !IsSpecial && all_of(Parameter.uses(), ComesBack);
}

} // namespace

void pass_poison(GlobalValue *Callee, uint32_t Ignored) {
  SmallVector<WeakVH> Calls;
  for (User *By : Callee->users())
    if (auto *Call = dyn_cast<CallBase>(By); Call && Call->getCalledFunction() == Callee)
      Calls.emplace_back(Call);
  // One call may have been another's argument.
  for (const WeakVH &Handle : Calls)
    for (unsigned Position = 0; Handle && Position < MaxParameters; ++Position)
      if (auto *Call = cast<CallBase>(Handle); Ignored >> Position & 1) {
        Call->removeParamAttrs(Position, AttributeFuncs::getUBImplyingAttributes());
        makePoison(Call->getArgOperandUse(Position));
      }
}

/// The parameters that a function ignores, for which it takes poison from now on.
uint32_t release_parameters(GlobalValue *Global) {
  auto &F = cast<Function>(*Global);
  // Passes know what the arguments of these mean, whatever the body does with them.
  bool IsKnown = F.hasFnAttribute(Attribute::AllocSize) || F.hasFnAttribute(Attribute::AllocKind) ||
                 is_library_name(rust::Str(F.getName().data(), F.getName().size()));
  // Callers inline it as it was before it was simplified.
  bool IsPasted = F.hasFnAttribute(Attribute::AlwaysInline);
  if (IsKnown || IsPasted || !F.hasExactDefinition() || F.hasFnAttribute(Attribute::Naked) || F.hasOptNone())
    return 0;
  uint32_t Ignored = 0;
  for (Argument &Parameter : F.args())
    if (Parameter.getArgNo() < MaxParameters && isIgnored(Parameter)) {
      Ignored |= 1U << Parameter.getArgNo();
      F.removeParamAttrs(Parameter.getArgNo(), AttributeFuncs::getUBImplyingAttributes());
    }
  pass_poison(&F, Ignored);
  return Ignored;
}

/// Keeps a debugger from showing what callers have not passed.
void forget_parameters(GlobalValue *Global, uint32_t Ignored) {
  for (Argument &Parameter : cast<Function>(Global)->args())
    if (Parameter.getArgNo() < MaxParameters && Ignored >> Parameter.getArgNo() & 1)
      Parameter.replaceAllUsesWith(PoisonValue::get(Parameter.getType()));
}

/// Only for generating code: the callers' IR may still say that the result is defined.
void return_poison(GlobalValue *Global) {
  auto &F = cast<Function>(*Global);
  // A code generator may take the argument back from the result.
  if (F.getReturnType()->isVoidTy() || F.getAttributes().hasAttrSomewhere(Attribute::Returned) || F.hasOptNone())
    return;
  F.removeRetAttrs(AttributeFuncs::getUBImplyingAttributes());
  for (User *By : F.users())
    if (auto *Call = dyn_cast<CallBase>(By))
      Call->removeRetAttrs(AttributeFuncs::getUBImplyingAttributes());
  for (BasicBlock &Block : F)
    if (auto *Return = dyn_cast<ReturnInst>(Block.getTerminator()); Return && !Block.getTerminatingMustTailCall())
      makePoison(Return->getOperandUse(0));
}

} // namespace optd
