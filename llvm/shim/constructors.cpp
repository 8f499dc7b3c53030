// The part of `globalopt` that runs static constructors at compile time. It works on an input whose bodies may still be
// in the bitcode, and comes to the same result as if they were not.
#include "optd-llvm/src/shim.rs.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Transforms/Utils/CtorUtils.h"
#include "llvm/Transforms/Utils/Evaluator.h"

using namespace llvm;

namespace optd {
namespace {

/// What a constructor may lead to. It is parsed after every edit, which takes about 20 ms for this much.
constexpr size_t MaxInstructions = 50000;

/// Loads every function that the evaluator could enter. False if those are not known, or not fit to be evaluated.
bool loadCallees(Function &Constructor, bool &AllLoaded) {
  SmallSetVector<Function *, 16> Reached;
  Reached.insert(&Constructor);
  size_t Instructions = 0;
  for (unsigned Next = 0; Next < Reached.size(); ++Next) {
    Function &F = *Reached[Next];
    if (F.isDeclaration())
      continue;
    AllLoaded &= load_body(&F);
    Instructions += F.getInstructionCount();
    // LLVM would have added calls to the profiler by now.
    if (F.empty() || Instructions > MaxInstructions || F.hasFnAttribute("instrument-function-entry"))
      return false;
    // The verifier also objects to broken debug info, which some readers of the input have dropped by now.
    if (!has_debug_info(*F.getParent()) && verifyFunction(F))
      return false;
    for (Instruction &I : instructions(F))
      if (auto *Call = dyn_cast<CallBase>(&I); Call && !Call->isInlineAsm()) {
        auto *Callee = dyn_cast<Function>(Call->getCalledOperand()->stripPointerCastsAndAliases());
        if (!Callee)
          return false;
        Reached.insert(Callee);
      }
  }
  return !Constructor.isDeclaration();
}

bool evaluate(Function &Constructor, const TargetLibraryInfoImpl &AllLibraries) {
  TargetLibraryInfo Library(AllLibraries, &Constructor);
  Evaluator Run(Constructor.getDataLayout(), &Library);
  Constant *Result = nullptr;
  if (!Run.EvaluateFunction(&Constructor, Result, SmallVector<Constant *, 0>()))
    return false;
  for (auto [Variable, Value] : Run.getMutatedInitializers())
    Variable->setInitializer(Value);
  for (GlobalVariable *Unchanging : Run.getInvariants())
    Unchanging->setConstant(true);
  return true;
}

} // namespace

/// Puts what constructors store into their variables' initializers, and takes them off the list. False if `load_body`
/// has failed.
bool evaluate_constructors(Module &M) {
  TargetLibraryInfoImpl Library(M.getTargetTriple());
  bool AllLoaded = true;
  // They come by priority. Those of a later one may rely on a constructor that has stayed.
  uint32_t LastPriority = UINT32_MAX;
  optimizeGlobalCtorsList(M, [&](uint32_t Priority, Function *Constructor) {
    if (Priority <= LastPriority && loadCallees(*Constructor, AllLoaded) && evaluate(*Constructor, Library))
      return true;
    LastPriority = std::min(LastPriority, Priority);
    return false;
  });
  return AllLoaded;
}

} // namespace optd
