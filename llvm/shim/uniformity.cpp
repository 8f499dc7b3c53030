// Which values and branches may differ between a GPU's threads, why, and restructuring the branches that do.
#include "numbering.h"
#include "passes.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/Analysis/UniformityAnalysis.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/Transforms/Scalar/StructurizeCFG.h"
#include "llvm/Transforms/Utils/FixIrreducible.h"
#include "llvm/Transforms/Utils/LowerSwitch.h"
#include "llvm/Transforms/Utils/UnifyLoopExits.h"

using namespace llvm;

namespace optd {
namespace {

/// LLVM says only whether a value is divergent. This traces each back to the nearest place where that begins.
class Sources {
public:
  Sources(Function &F, FunctionAnalysisManager &Analyses, const Numbering &Numbers)
      : Uniformity(Analyses.getResult<UniformityInfoAnalysis>(F)), Target(Analyses.getResult<TargetIRAnalysis>(F)),
        Numbers(Numbers) {
    for (Argument &Parameter : F.args())
      if (Uniformity.isDivergent(&Parameter))
        add(&Parameter, {Numbers.lookup(&Parameter), SourceKind::Argument, {}});
    for (Instruction &I : instructions(F))
      if (Uniformity.isDivergent(&I))
        if (std::optional<Source> Begins = beginsAt(I))
          add(&I, *Begins);
    spread();
    // What is left are phis that feed one another, and the values that follow from those.
    for (Instruction &I : instructions(F))
      if (isa<PHINode>(I) && Uniformity.isDivergent(&I)) {
        add(&I, {Numbers.lookup(&I), SourceKind::Join, {}});
        spread();
      }
  }

  Source of(Instruction &I) const { return Nearest.lookup_or(&I, Source{0, SourceKind::Unknown, {}}); }

private:
  void add(Value *V, const Source &From) {
    if (Nearest.try_emplace(V, From).second)
      Reached.push_back(V);
  }

  void spread() {
    for (; Next < Reached.size(); ++Next)
      for (User *By : Reached[Next]->users())
        if (Uniformity.isDivergent(cast<Instruction>(By)))
          add(By, Nearest.lookup(Reached[Next]));
  }

  std::optional<Source> beginsAt(Instruction &I) const {
    uint32_t Number = Numbers.lookup(&I);
    if (Target.getInstructionUniformity(&I) == InstructionUniformity::NeverUniform) {
      auto *Call = dyn_cast<CallBase>(&I);
      if (Function *Callee = Call ? Call->getCalledFunction() : nullptr)
        return Source{Number, SourceKind::Call, lossy(Callee->getName())};
      return Source{Number, SourceKind::Instruction, I.getOpcodeName()};
    }
    if (any_of(I.operands(), [&](Use &Operand) { return Uniformity.isDivergent(Operand.get()); }))
      return std::nullopt;
    for (Use &Operand : I.operands())
      if (Uniformity.isDivergentUse(Operand))
        return Source{Numbers.lookup(Operand.get()), SourceKind::LoopExit, {}};
    return Source{Number, isa<PHINode>(I) ? SourceKind::Join : SourceKind::Irreducible, {}};
  }

  UniformityInfo &Uniformity;
  const TargetTransformInfo &Target;
  const Numbering &Numbers;
  DenseMap<Value *, Source> Nearest;
  /// A queue, of which the first `Next` have been spread to their users.
  SmallVector<Value *> Reached;
  size_t Next = 0;
};

} // namespace

Divergence find_divergence(const Machine &Host, GlobalValue *Global) {
  auto &F = cast<Function>(*Global);
  PassInstrumentationCallbacks Callbacks;
  Builder Passes(Host, Callbacks);
  Analyses All(Passes);
  UniformityInfo &Uniformity = All.Functions.getResult<UniformityInfoAnalysis>(F);
  Numbering Numbers = numberValues(F);
  Sources Traced(F, All.Functions, Numbers);

  Divergence Found;
  for (auto [V, Number] : Numbers)
    if (Uniformity.isDivergent(V))
      Found.values.push_back(Number);
  llvm::sort(Found.values);
  for (BasicBlock &Block : F)
    if (Instruction *Branch = Block.getTerminator(); Branch->getNumSuccessors() > 1)
      Found.branches.push_back({Numbers.lookup(&Block), Uniformity.hasDivergentTerminator(Block), Traced.of(*Branch)});
  return Found;
}

/// False, with nothing changed, if the function has a terminator that StructurizeCFG would take for a `br`.
bool structurize(const Machine &Host, GlobalValue *Global) {
  auto &F = cast<Function>(*Global);
  for (BasicBlock &Block : F)
    if (!isa<BranchInst, SwitchInst, ReturnInst, UnreachableInst>(Block.getTerminator()))
      return false;
  PassInstrumentationCallbacks Callbacks;
  Builder Passes(Host, Callbacks);
  Analyses All(Passes);
  FunctionPassManager Pipeline;
  Pipeline.addPass(LowerSwitchPass());
  Pipeline.addPass(FixIrreduciblePass());
  Pipeline.addPass(UnifyLoopExitsPass());
  Pipeline.addPass(StructurizeCFGPass(/*SkipUniformRegions=*/true));
  Pipeline.run(F, All.Functions);
  return true;
}

} // namespace optd
