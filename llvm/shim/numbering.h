// The numbers by which records and reports know values and blocks. src/facts/numbering.rs counts in the same way.
#pragma once

#include "llvm/ADT/DenseMap.h"
#include "llvm/IR/Function.h"

namespace optd {

using Numbering = llvm::DenseMap<llvm::Value *, uint32_t>;

/// What LLVM's printer would call each if nothing had a name.
inline Numbering numberValues(llvm::Function &F) {
  Numbering Numbers;
  auto Add = [&](llvm::Value &V) { Numbers.try_emplace(&V, Numbers.size()); };
  llvm::for_each(F.args(), Add);
  for (llvm::BasicBlock &Block : F) {
    Add(Block);
    for (llvm::Instruction &I : Block)
      if (!I.getType()->isVoidTy())
        Add(I);
  }
  return Numbers;
}

} // namespace optd
