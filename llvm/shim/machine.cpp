// A target machine set up as clang sets one up. The C API has no way to ask for sections or `.llvm_addrsig`.
#include "holes.h"
#include "optd-llvm/src/shim.rs.h"
#include "llvm/Analysis/RuntimeLibcallInfo.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"

using namespace llvm;

namespace optd {

/// Setting up code generation for each function walks every registered pass, so only targets in use register theirs.
static void initializeCodeGenerator(StringRef Name) {
#define LLVM_TARGET(Each)                                                                                              \
  if (Name == #Each)                                                                                                   \
    LLVMInitialize##Each##Target();
#include "llvm/Config/Targets.def"
}

std::unique_ptr<Machine> create_machine(const MachineOptions &Options, rust::String &Error) {
  Triple Name(view(Options.triple));
  std::string Problem;
  const Target *Backend = TargetRegistry::lookupTarget(Name, Problem);
  if (!Backend) {
    Error = lossy(Problem);
    return nullptr;
  }

  initializeCodeGenerator(Backend->getBackendName());
  // Some back ends go by another name than their library, as PPC does.
  if (!Backend->hasTargetMachine())
    InitializeAllTargets();
  std::unique_ptr<MCSubtargetInfo> Known(Backend->createMCSubtargetInfo(Name, "", ""));
  if (Known && !Options.cpu.empty() && !Known->isCPUStringValid(view(Options.cpu))) {
    Error = "LLVM knows no CPU named " + std::string(Options.cpu) + "; `llc-22 -mcpu=help` lists them";
    return nullptr;
  }

  TargetOptions Tuning;
  Tuning.UseInitArray = true;
  Tuning.EmitAddrsig = !Options.omit_address_table && (Name.isOSBinFormatELF() || Name.isOSBinFormatCOFF());
  Tuning.LoopAlignment = Options.loop_alignment;
  Tuning.EmulatedTLS = Name.hasDefaultEmulatedTLS();
  Tuning.FunctionSections = Options.function_sections;
  Tuning.DataSections = Options.data_sections;
  Tuning.AllowFPOpFusion = Options.fuse_floating_point ? FPOpFusion::Fast : FPOpFusion::Standard;
  Tuning.EnableTLSDESC = Options.tls_descriptors;
  Tuning.DebuggerTuning = Name.isOSDarwin() || Options.tune_for_lldb ? DebuggerKind::LLDB : DebuggerKind::GDB;
  Tuning.MCOptions.AsmVerbose = true;
  Tuning.MCOptions.ABIName = std::string(Options.abi);
  Tuning.MCOptions.MCUseDwarfDirectory = MCTargetOptions::EnableDwarfDirectory;

  auto Model = Options.code_model < 0 ? std::nullopt : std::optional(CodeModel::Model(Options.code_model));
  std::unique_ptr<TargetMachine> Target(Backend->createTargetMachine(Name, view(Options.cpu), view(Options.features),
                                                                     Tuning, Options.pic ? Reloc::PIC_ : Reloc::Static,
                                                                     Model, CodeGenOptLevel(Options.speed)));
  if (!Target) {
    Error = "this LLVM has no code generator for it";
    return nullptr;
  }
  if (Options.large_data_threshold >= 0)
    Target->setLargeDataThreshold(Options.large_data_threshold);
  return std::make_unique<Machine>(Machine{std::move(Target), Options.speed, Options.size, Options.vectorize_loops,
                                           Options.vectorize_slp, Options.unroll_loops, Options.targetless,
                                           Options.prelink, Options.postlink, std::string(Options.pipeline),
                                           std::string(Options.profile)});
}

bool has_layout(const Module &M) { return !M.getDataLayoutStr().empty(); }

bool uses_global_isel(const Machine &Host) { return Host.Target->Options.EnableGlobalISel; }

void compress_debug_sections(const Machine &Host) {
  Host.Target->Options.MCOptions.CompressDebugSections = DebugCompressionType::Zlib;
}

void adopt(const Machine &Host, Module &M) {
  M.setTargetTriple(Host.Target->getTargetTriple());
  M.setDataLayout(Host.Target->createDataLayout());
}

/// LLVM copies a function's fast-math attributes into the machine whenever it makes a subtarget or selects a DAG, and
/// leaves them there for whatever runs before the next selection.
static void forgetFastMath(TargetMachine &Target, const Module &M) {
  for (const Function &F : M)
    if (!F.isDeclarationForLinker())
      Target.getSubtargetImpl(F);
  Target.Options.NoInfsFPMath = Target.Options.NoNaNsFPMath = Target.Options.NoSignedZerosFPMath = false;
}

bool emit_code(const Machine &Host, Module &M, Names Shadowed, bool AsText, rust::Vec<uint8_t> &Code) {
  TargetMachine &Target = *Host.Target;
  forgetFastMath(Target, M);
  TargetOptions &Tuning = Target.Options;
  auto IsFull = [](const DICompileUnit *Unit) { return Unit->getEmissionKind() == DICompileUnit::FullDebug; };
  Tuning.EmitCallSiteInfo = Host.Speed > 0 && any_of(M.debug_compile_units(), IsFull) &&
                            (Target.getTargetTriple().isX86() || Target.getTargetTriple().isAArch64());
  SmallString<0> Buffer;
  raw_svector_ostream Out(Buffer);
  if (!M.debug_compile_units().empty())
    markVariables(M);
  ArgumentMarking Passes;
  Passes.add(createTargetTransformInfoWrapperPass(Target.getTargetIRAnalysis()));
  Passes.add(new TargetLibraryInfoWrapperPass(libraryWithout(Target.getTargetTriple(), Shadowed)));
  Passes.add(new RuntimeLibraryInfoWrapper(Target.getTargetTriple(), Tuning.ExceptionModel, Tuning.FloatABIType,
                                           Tuning.EABIVersion, Tuning.MCOptions.ABIName));
  if (Target.addPassesToEmitFile(Passes, Out, nullptr,
                                 AsText ? CodeGenFileType::AssemblyFile : CodeGenFileType::ObjectFile))
    return false;
  Passes.run(M);
  append(Code, Buffer);
  return true;
}

} // namespace optd
