// What it takes to build and run passes.
#pragma once

#include "optd-llvm/src/shim.rs.h"
#include "polly/RegisterPasses.h"
#include "llvm/Passes/PassBuilder.h"

namespace optd {

/// A pass builder for one machine that knows Polly's passes, as the one in clang and opt does.
struct Builder : llvm::PassBuilder {
  Builder(const Machine &Host, llvm::PassInstrumentationCallbacks &Callbacks)
      : PassBuilder(Host.Targetless ? nullptr : Host.Target.get(), tuning(Host), profile(Host), &Callbacks) {
    polly::registerPollyPasses(*this);
  }

  static llvm::PipelineTuningOptions tuning(const Machine &Host) {
    llvm::PipelineTuningOptions Tuning;
    Tuning.LoopVectorization = Host.VectorizeLoops;
    Tuning.SLPVectorization = Host.VectorizeSLP;
    Tuning.LoopUnrolling = Tuning.LoopInterleaving = Host.UnrollLoops;
    return Tuning;
  }

  static std::optional<llvm::PGOOptions> profile(const Machine &Host) {
    if (Host.Profile.empty())
      return std::nullopt;
    return llvm::PGOOptions(Host.Profile, "", "", "", llvm::PGOOptions::IRUse);
  }
};

/// Takes the place of `rel-lookup-table-converter`.
struct RelativeTables : llvm::PassInfoMixin<RelativeTables> {
  static llvm::PreservedAnalyses run(llvm::Module &M, llvm::ModuleAnalysisManager &Analyses);
};

struct Analyses {
  explicit Analyses(Builder &From, llvm::TargetLibraryAnalysis Library = {}) {
    // The first analysis of a kind to be registered is the one that counts.
    Functions.registerPass([&] { return std::move(Library); });
    From.registerModuleAnalyses(Modules);
    From.registerCGSCCAnalyses(Cycles);
    From.registerFunctionAnalyses(Functions);
    From.registerLoopAnalyses(Loops);
    From.crossRegisterProxies(Loops, Functions, Cycles, Modules);
  }

  // The outer managers refer to the inner ones, so they must go first.
  llvm::LoopAnalysisManager Loops;
  llvm::FunctionAnalysisManager Functions;
  llvm::CGSCCAnalysisManager Cycles;
  llvm::ModuleAnalysisManager Modules;
};

} // namespace optd
