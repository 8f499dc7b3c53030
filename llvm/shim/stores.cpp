// The part of `globalopt` that deletes the stores to a static which nothing reads.
#include "codec.h"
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

/// Takes only those that can go to no other variable.
void remove_stores(GlobalValue *Variable) {
  // Leak checkers and garbage collectors read it all the same, to see which memory is in use.
  bool IsRoot = holdsPointer(Variable->getValueType());
  SmallVector<Value *> Addresses{Variable};
  SmallVector<Instruction *> Dead;
  while (!Addresses.empty())
    for (Use &Address : Addresses.pop_back_val()->uses()) {
      User *By = Address.getUser();
      auto *Store = dyn_cast<StoreInst>(By);
      auto *Call = dyn_cast<IntrinsicInst>(By);
      bool IsConstant = Store ? isa<Constant>(Store->getValueOperand()) : isa<MemSetInst>(By);
      if (isa<GEPOperator>(By) || (Call && Call->getIntrinsicID() == Intrinsic::threadlocal_address))
        Addresses.push_back(By);
      else if (isa<StoreInst, MemIntrinsic>(By) && usageOf(Address) == Written && (IsConstant || !IsRoot))
        Dead.push_back(cast<Instruction>(By));
    }
  for (Instruction *Store : Dead)
    Store->eraseFromParent();
}

} // namespace optd
