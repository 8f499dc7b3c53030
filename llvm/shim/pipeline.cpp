// Runs chosen parts of a machine's pipeline: LLVM's default one, or one given in opt's syntax.
//
// The parts are LLVM's own pass objects. Printing the pipeline and parsing it again would lose parameters, the
// inliner's thresholds among them.
#include "passes.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/Analysis/ProfileSummaryInfo.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Passes/StandardInstrumentations.h"

using namespace llvm;

namespace optd {
namespace {

struct OpenPassManager : ModulePassManager {
  explicit OpenPassManager(ModulePassManager &&From) : ModulePassManager(std::move(From)) {}
  using ModulePassManager::Passes;
};

ModulePassManager defaultPipeline(const Machine &Host, Builder &Passes) {
  using Level = OptimizationLevel;
  const Level BySpeed[] = {Level::O0, Level::O1, Level::O2, Level::O3};
  Level Chosen = Host.Size == 2 ? Level::Oz : Host.Size == 1 ? Level::Os : BySpeed[Host.Speed];
  // clang tracks no assignments under LTO.
  if (Host.PreparesFor == Prelink::Full)
    return Passes.buildLTOPreLinkDefaultPipeline(Chosen);
  if (Host.PreparesFor == Prelink::Thin)
    return Passes.buildThinLTOPreLinkDefaultPipeline(Chosen);
  if (Host.Postlink)
    return Passes.buildLTODefaultPipeline(Chosen, /*ExportSummary=*/nullptr);
  if (Host.Speed == 0)
    return Passes.buildO0DefaultPipeline(Level::O0);
  Passes.registerPipelineStartEPCallback(
      [](ModulePassManager &Start, Level) { Start.addPass(AssignmentTrackingPass()); });
  return Passes.buildPerModuleDefaultPipeline(Chosen);
}

Expected<OpenPassManager> pipeline(const Machine &Host, Builder &Passes) {
  if (Host.Pipeline.empty())
    return OpenPassManager(defaultPipeline(Host, Passes));
  ModulePassManager Parsed;
  if (Error Problem = Passes.parsePassPipeline(Parsed, Host.Pipeline))
    return Problem;
  return OpenPassManager(std::move(Parsed));
}

/// NewGVN means to remove the copies that carry its predicates. One that it misses can break the back end.
void removePredicateCopies(Function &F) {
  for (Instruction &I : make_early_inc_range(instructions(F))) {
    auto *Call = dyn_cast<IntrinsicInst>(&I);
    bool MayCopy = isa<BitCastInst>(I) || (Call && Call->getIntrinsicID() == Intrinsic::ssa_copy);
    if (!MayCopy || I.getOperand(0)->getType() != I.getType())
      continue;
    // Only unreachable code can copy itself.
    I.replaceAllUsesWith(I.getOperand(0) == &I ? PoisonValue::get(I.getType()) : I.getOperand(0));
    I.eraseFromParent();
  }
}

void warnOfSwitch(const Function &F) {
  if (any_of(F, [](const BasicBlock &Block) { return isa<SwitchInst>(Block.getTerminator()); }))
    F.getContext().diagnose(DiagnosticInfoGeneric(
        "structurizecfg can miscompile the switch in @" + F.getName() + "; run lower-switch before it", DS_Warning));
}

/// The always-inliner goes through a module in order. A `noalias` argument is kept track of only through code that is
/// there when its function is pasted, so callees must come first.
void moveBehindCallees(Function &F, SmallPtrSetImpl<Function *> &Seen) {
  if (!F.hasFnAttribute(Attribute::AlwaysInline) || !Seen.insert(&F).second)
    return;
  for (Instruction &I : instructions(F))
    if (auto *Call = dyn_cast<CallBase>(&I); Call && Call->getCalledFunction())
      moveBehindCallees(*Call->getCalledFunction(), Seen);
  auto &All = F.getParent()->getFunctionList();
  All.splice(All.end(), All, F.getIterator());
}

/// Whether a pass has no function to work on but those that `Is` holds for.
bool hasOnly(const Any &Unit, function_ref<bool(const Function *)> Is) {
  if (auto *F = any_cast<const Function *>(&Unit))
    return Is(*F);
  if (auto *L = any_cast<const Loop *>(&Unit))
    return Is((*L)->getHeader()->getParent());
  auto *Cycle = any_cast<const LazyCallGraph::SCC *>(&Unit);
  return Cycle && all_of(**Cycle, [&](LazyCallGraph::Node &Node) { return Is(&Node.getFunction()); });
}

} // namespace

rust::Vec<rust::String> describe_pipeline(const Machine &Host, rust::String &Error) {
  PassInstrumentationCallbacks Callbacks;
  Builder Passes(Host, Callbacks);
  Expected<OpenPassManager> Pipeline = pipeline(Host, Passes);
  if (!Pipeline) {
    Error = lossy(toString(Pipeline.takeError()));
    return {};
  }
  rust::Vec<rust::String> Descriptions;
  for (auto &Pass : Pipeline->Passes) {
    std::string Text;
    raw_string_ostream Out(Text);
    Pass->printPipeline(Out, [&](StringRef Class) {
      StringRef Name = Callbacks.getPassNameForClassName(Class);
      return Name.empty() ? Class : Name;
    });
    Descriptions.push_back(lossy(Text));
  }
  return Descriptions;
}

void run_pipeline(const Machine &Host, Module &M, Names Shadowed, const Stretch &Wanted) {
  DenseSet<const Function *> FrozenSet;
  SmallPtrSet<Function *, 16> Pasted;
  for (Handle Each : Wanted.frozen) {
    auto &Import = cast<Function>(*Each.global);
    // LLVM cleans these up before it pastes them, and then deletes them.
    if (Import.hasFnAttribute(Attribute::AlwaysInline))
      moveBehindCallees(Import, Pasted);
    else
      FrozenSet.insert(&Import);
  }

  PassInstrumentationCallbacks Callbacks;
  Builder Passes(Host, Callbacks);
  Analyses All(Passes, TargetLibraryAnalysis(libraryWithout(M.getTargetTriple(), Shadowed)));
  // Function passes use it only if an earlier pass has asked for it, and that may be in another step.
  if (M.getProfileSummary(/*IsCS=*/false))
    All.Modules.getResult<ProfileSummaryAnalysis>(M);
  // Any change to a function drops this mark.
  using Unchanged = ShouldNotRunFunctionPassesAnalysis;
  for (Function &F : M)
    if (Wanted.is_simplified && !F.isDeclaration())
      All.Functions.getResult<Unchanged>(F);
  Callbacks.registerShouldRunOptionalPassCallback([&](StringRef Class, const Any &Unit) {
    auto IsDone = [&](const Function *F) {
      return FrozenSet.contains(F) || (Wanted.is_simplified && Class != "InlinerPass" &&
                                       All.Functions.getCachedResult<Unchanged>(const_cast<Function &>(*F)));
    };
    return !hasOnly(Unit, IsDone) && none_of(Wanted.skipped, [&](rust::Str Name) { return view(Name) == Class; });
  });
  OptNoneInstrumentation OptNone(/*DebugLogging=*/false);
  OptNone.registerCallbacks(Callbacks);
  // The inliner deletes imports, and a function made later could get the same address.
  struct Thaw final : CallbackVH {
    Thaw(const Function *F, DenseSet<const Function *> &Set) : CallbackVH(F), Set(&Set) {}
    void deleted() override {
      Set->erase(cast<Function>(getValPtr()));
      setValPtr(nullptr);
    }
    DenseSet<const Function *> *Set;
  };
  auto Watchers = map_to_vector(FrozenSet, [&](const Function *F) { return Thaw(F, FrozenSet); });
  SmallVector<WeakVH> Numbered;
  Callbacks.registerBeforeNonSkippedPassCallback([&](StringRef Class, const Any &Unit) {
    // Skipping passes one by one would still build the analyses that loop pipelines start from.
    if (Class == "ModuleToPostOrderCGSCCPassAdaptor")
      for (const Function *F : FrozenSet)
        All.Functions.getResult<Unchanged>(const_cast<Function &>(*F));
    else if (Class == "NewGVNPass")
      Numbered.emplace_back(const_cast<Function *>(any_cast<const Function *>(Unit)));
    else if (Class == "StructurizeCFGPass")
      warnOfSwitch(*any_cast<const Function *>(Unit));
  });

  OpenPassManager Pipeline = cantFail(pipeline(Host, Passes));
  for (auto [Pass, Keep] : zip_equal(Pipeline.Passes, ArrayRef(Wanted.selected.data(), Wanted.selected.size())))
    if (!Keep)
      Pass.reset();
    else if (Pass->name() == "RelLookupTableConverterPass")
      Pass = std::make_unique<detail::PassModel<Module, RelativeTables, ModuleAnalysisManager>>(RelativeTables());
  erase(Pipeline.Passes, nullptr);
  Pipeline.run(M, All.Modules);
  for (Value *F : Numbered)
    if (F)
      removePredicateCopies(*cast<Function>(F));
}

} // namespace optd
