// The static control parts that Polly finds in a function, and what it makes of each `llvm.assume`.
#include "numbering.h"
#include "passes.h"
#include "polly/CodePreparation.h"
#include "polly/ScopDetection.h"
#include "polly/ScopInfo.h"
#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/OptimizationRemarkEmitter.h"
#include "llvm/IR/DIBuilder.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/PatternMatch.h"

using namespace llvm;
using namespace llvm::PatternMatch;

namespace optd {
namespace {

/// Values are named by this and their number, so that Polly's messages keep the numbers when it adds a block.
constexpr StringLiteral Marker = "optd-";
/// Of a condition. Its parts may be shared, so following them all could take exponential time.
constexpr unsigned MaxDepth = 12;

rust::String unmarked(StringRef Text) {
  std::string Plain;
  while (Text.contains(Marker)) {
    auto [Before, After] = Text.split(Marker);
    Before.consume_back("%");
    Plain += (Before + "%").str();
    Text = After;
  }
  return lossy(Plain + Text.str());
}

uint32_t label(const BasicBlock &Block) {
  uint32_t Number = 0;
  Block.getName().substr(Marker.size()).consumeInteger(10, Number);
  return Number;
}

template <typename T> std::string printed(const T &Value) {
  std::string Text;
  raw_string_ostream(Text) << Value;
  return Text;
}

/// Polly reads only comparisons joined by `and` and `or`. In the pipeline, InstCombine has by then taken the `select`
/// of an `a && b` and the `xor` of a `!a` out of an assumption.
Value *plain(Value *Condition, Instruction &Before, bool Negated = false, unsigned Depth = 0) {
  IRBuilder<> Code(&Before);
  Value *Left = nullptr, *Right = nullptr;
  if (Depth < MaxDepth && match(Condition, m_Not(m_Value(Left))))
    return plain(Left, Before, !Negated, Depth + 1);
  if (Depth < MaxDepth && match(Condition, m_LogicalOp(m_Value(Left), m_Value(Right)))) {
    Left = plain(Left, Before, Negated, Depth + 1);
    Right = plain(Right, Before, Negated, Depth + 1);
    bool Both = match(Condition, m_LogicalAnd()) != Negated;
    return Code.Insert(BinaryOperator::Create(Both ? Instruction::And : Instruction::Or, Left, Right));
  }
  if (!Negated)
    return Condition;
  if (auto *Compare = dyn_cast<ICmpInst>(Condition))
    return Code.CreateICmp(Compare->getInversePredicate(), Compare->getOperand(0), Compare->getOperand(1));
  return Code.CreateNot(Condition);
}

std::string inWords(Value *Condition, ScalarEvolution &Evolution, unsigned Depth = 0) {
  Value *Left = nullptr, *Right = nullptr;
  if (Depth < MaxDepth && match(Condition, m_LogicalOp(m_Value(Left), m_Value(Right)))) {
    std::string Both = inWords(Left, Evolution, Depth + 1) + (match(Condition, m_LogicalAnd()) ? " and " : " or ") +
                       inWords(Right, Evolution, Depth + 1);
    return Depth ? "(" + Both + ")" : Both;
  }
  if (match(Condition, m_Not(m_Value(Left))))
    return "not " + printed(*Evolution.getSCEV(Left));
  auto *Compare = dyn_cast<ICmpInst>(Condition);
  if (!Compare)
    return printed(*Evolution.getSCEV(Condition));
  return printed(*Evolution.getSCEV(Compare->getOperand(0))) + " " + printed(Compare->getPredicate()) + " " +
         printed(*Evolution.getSCEV(Compare->getOperand(1)));
}

/// Polly tells what became of an assumption only in a remark, which has a source line but no instruction. So each
/// assumption gets its position in the result as its line.
SmallVector<AssumeInst *> markAssumptions(Function &F) {
  DIBuilder Debug(*F.getParent());
  DIFile *File = Debug.createFile("assumptions", "");
  DISubprogram *Scope = Debug.createFunction(File, "assumptions", "", File, 0, nullptr, 0);
  SmallVector<AssumeInst *> All;
  for (Instruction &I : instructions(F))
    if (auto *Assume = dyn_cast<AssumeInst>(&I); Assume && !Assume->hasOperandBundles()) {
      Assume->setArgOperand(0, plain(Assume->getArgOperand(0), *Assume));
      All.push_back(Assume);
      Assume->setDebugLoc(DILocation::get(F.getContext(), All.size(), 0, Scope));
    }
  return All;
}

struct Listener final : DiagnosticHandler {
  rust::Vec<Consideration> *Assumptions = nullptr;

  bool isAnalysisRemarkEnabled(StringRef) const override { return true; }
  bool isAnyRemarkEnabled() const override { return true; }

  bool handleDiagnostics(const DiagnosticInfo &Info) override {
    auto *Remark = dyn_cast<OptimizationRemarkAnalysis>(&Info);
    if (!Remark || !Assumptions || !Remark->isLocationAvailable() ||
        Remark->getLocation().getRelativePath() != "assumptions")
      return true;
    Consideration &Subject = (*Assumptions)[Remark->getLocation().getLine() - 1];
    if (Remark->getRemarkName() == "UserAssumption")
      Subject = {Treatment::Used, lossy(StringRef(Remark->getMsg()).split(": ").second)};
    else if (Remark->getRemarkName() == "IgnoreUserAssumption")
      Subject = {Treatment::NotAffine, {}};
    return true;
  }
};

rust::String whyRejected(const Loop &L, polly::ScopDetection &Detection) {
  if (any_of(Detection, [&](const Region *R) { return R->contains(&L); }))
    return "Polly dismissed its model as infeasible or too complex";
  for (Region *R = Detection.getRI()->getRegionFor(L.getHeader()); R; R = R->getParent()) {
    const polly::RejectLog *Log = R->contains(&L) ? Detection.lookupRejectionLog(R) : nullptr;
    if (Log && Log->hasErrors())
      return unmarked(StringRef((*Log->begin())->getMessage()).trim());
  }
  // Polly passes over the region that is the whole function without a word.
  return "no region with one entry and one exit encloses it";
}

} // namespace

/// Leaves the function fit for nothing else, and its context without its handler of diagnostics.
Polyhedra find_scops(const Machine &Host, GlobalValue *Global) {
  auto &F = cast<Function>(*Global);
  F.getContext().setDiscardValueNames(false);
  for (auto [V, Number] : numberValues(F))
    V->setName(Marker + Twine(Number));
  SmallVector<AssumeInst *> Assumptions = markAssumptions(F);
  auto Owned = std::make_unique<Listener>();
  Listener &Remarks = *Owned;
  F.getContext().setDiagnosticHandler(std::move(Owned));

  PassInstrumentationCallbacks Callbacks;
  Builder Passes(Host, Callbacks);
  Analyses All(Passes);
  FunctionAnalysisManager &Results = All.Functions;
  auto &Dominators = Results.getResult<DominatorTreeAnalysis>(F);
  auto &Loops = Results.getResult<LoopAnalysis>(F);
  polly::runCodePreparation(F, &Dominators, &Loops, nullptr);
  auto &Evolution = Results.getResult<ScalarEvolutionAnalysis>(F);
  auto &Aliases = Results.getResult<AAManager>(F);
  auto &Emitter = Results.getResult<OptimizationRemarkEmitterAnalysis>(F);
  RegionInfo Regions = RegionInfoAnalysis().run(F, Results);
  polly::ScopDetection Detection(Dominators, Evolution, Loops, Regions, Aliases, Emitter);
  Detection.detect(F);
  polly::ScopInfo Info(F.getDataLayout(), Detection, Evolution, Loops, Aliases, Dominators,
                       Results.getResult<AssumptionAnalysis>(F), Emitter);

  Polyhedra Found;
  SmallVector<const Region *> Modelled;
  for (const Region *R : SmallVector<const Region *>(Detection.begin(), Detection.end())) {
    Part Each{};
    for (AssumeInst *Assume : Assumptions) {
      bool InReach = R->contains(Assume) || Dominators.dominates(Assume->getParent(), R->getEntry());
      Each.assumptions.push_back({InReach ? Treatment::NotModelled : Treatment::NotDominating, {}});
    }
    Remarks.Assumptions = &Each.assumptions;
    polly::Scop *Model = Info.getScop(R);
    Remarks.Assumptions = nullptr;
    if (!Model || Model->getMaxLoopDepth() == 0)
      continue;
    Modelled.push_back(R);
    Each.entry = label(*R->getEntry());
    Each.exit = R->getExit() ? int64_t(label(*R->getExit())) : -1;
    Each.depth = Model->getMaxLoopDepth();
    Each.context = lossy(Model->getContextStr());
    Each.assumed_context = lossy(Model->getAssumedContextStr());
    Each.invalid_context = lossy(Model->getInvalidContextStr());
    for (const SCEV *Value : Model->parameters())
      Each.parameters.push_back({lossy(Model->getIdForParam(Value).get_name()), unmarked(printed(*Value))});
    Found.parts.push_back(std::move(Each));
  }
  for (const Loop *L : Loops.getLoopsInPreorder()) {
    bool Covered = any_of(Modelled, [&](const Region *R) { return R->contains(L); });
    Found.loops.push_back({label(*L->getHeader()), Covered, Covered ? rust::String() : whyRejected(*L, Detection)});
  }
  for (AssumeInst *Assume : Assumptions)
    Found.assumptions.push_back({label(*Assume->getParent()), unmarked(inWords(Assume->getArgOperand(0), Evolution))});
  return Found;
}

} // namespace optd
