// Keeps the values of holes in the debug info. LLVM describes no symbol's value there, so it is shown a mark in each
// place: a number that says which hole is meant, and that `link/src/holes.rs` replaces. No mark gets into the code.
#include "holes.h"
#include "llvm/CodeGen/AsmPrinter.h"
#include "llvm/CodeGen/AsmPrinterHandler.h"
#include "llvm/CodeGen/MachineFunction.h"
#include "llvm/IR/DebugProgramInstruction.h"
#include "llvm/IR/InstIterator.h"

using namespace llvm;

namespace optd {
namespace {

/// `optd_jobs::HOLE_MARK`.
constexpr int64_t FirstMark = 0x6f70746400000000;

/// The values of a call's arguments are read off the instructions once those have been emitted.
struct ArgumentMarker final : AsmPrinterHandler {
  void beginFunction(const MachineFunction *) override {}
  void endModule() override {}

  void endFunction(const MachineFunction *Emitted) override {
    for (MachineBasicBlock &Block : const_cast<MachineFunction &>(*Emitted))
      for (MachineInstr &I : Block)
        if (I.isMoveImmediate() && I.getNumOperands() > 1 && I.getOperand(1).isGlobal() && !I.getOperand(1).getOffset())
          if (std::optional<unsigned> Hole = holeNumber(I.getOperand(1).getGlobal()))
            I.getOperand(1).ChangeToImmediate(FirstMark + *Hole);
  }
};

} // namespace

void markVariables(Module &M) {
  for (Function &F : M)
    for (Instruction &I : instructions(F))
      for (DbgVariableRecord &Record : filterDbgVars(I.getDbgRecordRange()))
        for (unsigned Index = 0; Index < Record.getNumVariableLocationOps(); ++Index)
          if (const Value *Shown = Record.getVariableLocationOp(Index);
              Shown && Shown->getType()->getScalarSizeInBits() >= 32)
            if (std::optional<unsigned> Hole = holeNumber(Shown))
              Record.replaceVariableLocationOp(Index,
                                               ConstantInt::get(Type::getInt64Ty(M.getContext()), FirstMark + *Hole));
}

void ArgumentMarking::add(Pass *Next) {
  if (Next->getPassName() == "X86 Assembly Printer")
    static_cast<AsmPrinter *>(Next)->addAsmPrinterHandler(std::make_unique<ArgumentMarker>());
  PassManager::add(Next);
}

} // namespace optd
