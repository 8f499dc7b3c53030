// Immediates, which a body's encoding leaves out, and the holes that stand for those whose values a job is not given.
//
// A hole is the address of an absolute symbol. LLVM may do with it what it likes, since assembly gives it the true
// value.
#pragma once

#include "llvm/ADT/DenseSet.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/InstrTypes.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"

namespace optd {

/// Whether a call looks like a logger's or an assertion's.
bool isReport(const llvm::CallBase &Call);

/// The operands of an input's function that are integers and look as if they only became arguments of direct calls.
llvm::DenseSet<const llvm::Use *> findImmediates(const llvm::Function &F);

/// A hole as an integer or a pointer.
llvm::Constant *hole(llvm::Module &M, unsigned Number, llvm::Type *As);

/// The inverse of `hole`.
std::optional<unsigned> holeNumber(const llvm::Value *V);

/// Has the debug info's variables keep the holes that they hold. See marks.cpp.
void markVariables(llvm::Module &M);

/// Takes the code generator's passes, and does the same for the arguments that call sites are described with.
struct ArgumentMarking : llvm::legacy::PassManager {
  void add(llvm::Pass *Next) override;
};

} // namespace optd
