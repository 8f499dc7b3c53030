// What tells an object of `clang -flto -c` from other bitcode: its module flags and its summary.
#include "optd-llvm/src/shim.rs.h"
#include "llvm/Analysis/ModuleSummaryAnalysis.h"
#include "llvm/Analysis/ProfileSummaryInfo.h"
#include "llvm/Bitcode/BitcodeWriter.h"

using namespace llvm;

namespace optd {

/// These flags speak only to the linker's LTO, and differ between its kinds.
void forget_lto_kind(Module &M) {
  NamedMDNode *Flags = M.getModuleFlagsMetadata();
  if (!Flags)
    return;
  SmallVector<MDNode *> All(Flags->operands());
  Flags->clearOperands();
  for (MDNode *Flag : All) {
    StringRef Name = cast<MDString>(Flag->getOperand(1))->getString();
    if (!is_contained({"ThinLTO", "EnableSplitLTOUnit", "UnifiedLTO"}, Name))
      Flags->addOperand(Flag);
  }
  if (!Flags->getNumOperands())
    Flags->eraseFromParent();
}

/// As clang's BackendUtil.cpp writes it, for a module that tests no types and so needs no splitting.
void write_for_lto(Module &M, bool Thin, rust::Vec<uint8_t> &Bitcode) {
  if (!Thin)
    M.addModuleFlag(Module::Error, "ThinLTO", uint32_t(0));
  M.addModuleFlag(Module::Error, "EnableSplitLTOUnit", uint32_t(!Thin));
  ProfileSummaryInfo Profile(M);
  ModuleSummaryIndex Summary = buildModuleSummaryIndex(M, /*GetBFICallback=*/nullptr, &Profile);
  SmallString<0> Buffer;
  raw_svector_ostream Out(Buffer);
  WriteBitcodeToFile(M, Out, /*ShouldPreserveUseListOrder=*/false, &Summary, /*GenerateHash=*/Thin);
  append(Bitcode, Buffer);
}

} // namespace optd
