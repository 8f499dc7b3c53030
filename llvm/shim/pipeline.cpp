// Runs chosen parts of LLVM's default pipeline.
//
// The parts are LLVM's own pass objects. Printing the pipeline and parsing it again would lose parameters, the
// inliner's thresholds among them.
#include "optd-llvm/src/shim.rs.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Passes/StandardInstrumentations.h"

using namespace llvm;

namespace optd {
namespace {

struct OpenPassManager : ModulePassManager {
  explicit OpenPassManager(ModulePassManager &&From) : ModulePassManager(std::move(From)) {}
  using ModulePassManager::Passes;
};

PipelineTuningOptions tuning(const Machine &Host) {
  PipelineTuningOptions Tuning;
  Tuning.LoopVectorization = Host.VectorizeLoops;
  Tuning.SLPVectorization = Host.VectorizeSLP;
  Tuning.LoopUnrolling = Tuning.LoopInterleaving = Host.UnrollLoops;
  return Tuning;
}

OpenPassManager defaultPipeline(const Machine &Host, PassBuilder &Builder) {
  using Level = OptimizationLevel;
  if (Host.Speed == 0)
    return OpenPassManager(Builder.buildO0DefaultPipeline(Level::O0));
  Builder.registerPipelineStartEPCallback(
      [](ModulePassManager &Passes, Level) { Passes.addPass(AssignmentTrackingPass()); });
  const Level BySpeed[] = {Level::O0, Level::O1, Level::O2, Level::O3};
  Level Chosen = Host.Size == 2 ? Level::Oz : Host.Size == 1 ? Level::Os : BySpeed[Host.Speed];
  return OpenPassManager(Builder.buildPerModuleDefaultPipeline(Chosen));
}

bool isFrozen(const DenseSet<const Function *> &Frozen, const Any &Unit) {
  if (auto *F = any_cast<const Function *>(&Unit))
    return Frozen.contains(*F);
  if (auto *L = any_cast<const Loop *>(&Unit))
    return Frozen.contains((*L)->getHeader()->getParent());
  auto *Cycle = any_cast<const LazyCallGraph::SCC *>(&Unit);
  return Cycle && all_of(**Cycle, [&](LazyCallGraph::Node &Node) { return Frozen.contains(&Node.getFunction()); });
}

} // namespace

rust::Vec<rust::String> describe_pipeline(const Machine &Host) {
  PassInstrumentationCallbacks Callbacks;
  PassBuilder Builder(Host.Target.get(), tuning(Host), std::nullopt, &Callbacks);
  rust::Vec<rust::String> Descriptions;
  OpenPassManager Pipeline = defaultPipeline(Host, Builder);
  for (auto &Pass : Pipeline.Passes) {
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

/// `Selected` has an entry for each line of `describe_pipeline`. `Skipped` names the classes of nested passes to
/// leave out. No pass touches a `Frozen` function: it is optimized already and is only there to be inlined.
void run_pipeline(const Machine &Host, Module &M, rust::Slice<const bool> Selected,
                  rust::Slice<const rust::Str> Skipped, rust::Slice<const Handle> Frozen) {
  DenseSet<const Function *> FrozenSet;
  for (Handle Each : Frozen)
    FrozenSet.insert(cast<Function>(Each.global));

  PassInstrumentationCallbacks Callbacks;
  LoopAnalysisManager Loops;
  FunctionAnalysisManager Functions;
  CGSCCAnalysisManager Cycles;
  ModuleAnalysisManager Modules;
  OptNoneInstrumentation OptNone(/*DebugLogging=*/false);
  OptNone.registerCallbacks(Callbacks);
  Callbacks.registerShouldRunOptionalPassCallback([&](StringRef Class, const Any &Unit) {
    return !isFrozen(FrozenSet, Unit) && none_of(Skipped, [&](rust::Str Name) { return view(Name) == Class; });
  });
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
  // Skipping passes one by one would still build the analyses that loop pipelines start from.
  Callbacks.registerBeforeNonSkippedPassCallback([&](StringRef Class, const Any &) {
    if (Class == "ModuleToPostOrderCGSCCPassAdaptor")
      for (const Function *F : FrozenSet)
        Functions.getResult<ShouldNotRunFunctionPassesAnalysis>(const_cast<Function &>(*F));
  });

  PassBuilder Builder(Host.Target.get(), tuning(Host), std::nullopt, &Callbacks);
  Builder.registerModuleAnalyses(Modules);
  Builder.registerCGSCCAnalyses(Cycles);
  Builder.registerFunctionAnalyses(Functions);
  Builder.registerLoopAnalyses(Loops);
  Builder.crossRegisterProxies(Loops, Functions, Cycles, Modules);

  OpenPassManager Pipeline = defaultPipeline(Host, Builder);
  for (auto [Pass, Keep] : zip_equal(Pipeline.Passes, ArrayRef(Selected.data(), Selected.size())))
    if (!Keep)
      Pass.reset();
  erase(Pipeline.Passes, nullptr);
  Pipeline.run(M, Modules);
}

} // namespace optd
