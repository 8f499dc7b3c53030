// The part of `globalopt` that deletes the stores to a static which nothing reads.
#include "optd-llvm/src/shim.rs.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Operator.h"

using namespace llvm;

namespace optd {

static bool holdsPointer(Type *Outermost) {
  SmallSetVector<Type *, 8> Parts;
  Parts.insert(Outermost);
  for (unsigned Next = 0; Next < Parts.size(); ++Next)
    for (Type *Part : Parts[Next]->subtypes())
      Parts.insert(Part);
  return any_of(Parts, [](Type *Part) { return Part->isPointerTy(); });
}

/// Each use of the variable in `Writer` must be one that `usageOf` calls `Written`. That need not hold in a body that
/// is simplified already, where two stores may have become one through a `select`.
void remove_stores(GlobalValue *Writer, GlobalValue *Variable) {
  // Leak checkers and garbage collectors read it all the same, to see which memory is in use.
  bool IsRoot = holdsPointer(Variable->getValueType());
  SmallSetVector<User *, 16> Reached;
  Reached.insert(Variable);
  for (unsigned Next = 0; Next < Reached.size(); ++Next)
    for (User *By : Reached[Next]->users())
      if (auto *I = dyn_cast<Instruction>(By); I ? I->getFunction() == Writer : isa<GEPOperator>(By))
        Reached.insert(By);
  for (User *By : Reached) {
    auto *Store = dyn_cast<StoreInst>(By);
    bool IsConstant = Store ? isa<Constant>(Store->getValueOperand()) : isa<MemSetInst>(By);
    if (isa<StoreInst, MemIntrinsic>(By) && (IsConstant || !IsRoot))
      cast<Instruction>(By)->eraseFromParent();
  }
}

} // namespace optd
