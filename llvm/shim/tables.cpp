// LLVM makes a switch's table of pointers relative only if they all point to statics. In a job those are hidden symbols
// of other pieces, whose distance is just as certain.
#include "passes.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Transforms/Utils/RelLookupTableConverter.h"

using namespace llvm;

namespace optd {

static bool isStaticOfOtherPiece(const GlobalVariable &Variable) {
  return Variable.hasAvailableExternallyLinkage() && Variable.hasHiddenVisibility();
}

PreservedAnalyses RelativeTables::run(Module &M, ModuleAnalysisManager &Analyses) {
  SmallSetVector<GlobalVariable *, 16> Targets;
  for (GlobalVariable &Table : M.globals())
    if (Table.hasLocalLinkage())
      for (Value *Entry : Table.getInitializer()->operands())
        // One with pointers of its own would be taken for a table, and deleted.
        if (auto *Target = dyn_cast<GlobalVariable>(Entry->stripInBoundsConstantOffsets());
            Target && isStaticOfOtherPiece(*Target) && !isa<ConstantArray>(Target->getInitializer()))
          Targets.insert(Target);

  for (GlobalVariable *Target : Targets)
    Target->setLinkage(GlobalValue::InternalLinkage);
  PreservedAnalyses Preserved = RelLookupTableConverterPass().run(M, Analyses);
  for (GlobalVariable *Target : Targets) {
    Target->setLinkage(GlobalValue::AvailableExternallyLinkage);
    Target->setVisibility(GlobalValue::HiddenVisibility);
  }
  return Preserved;
}

} // namespace optd
