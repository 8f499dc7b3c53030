// See holes.h.
#include "holes.h"
#include "optd-llvm/src/shim.rs.h"
#include "llvm/IR/CFG.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/MDBuilder.h"
#include "llvm/IR/Operator.h"

using namespace llvm;

namespace optd {
namespace {

/// `optd_jobs::HOLE_PREFIX`.
constexpr StringLiteral Prefix = "__optd.hole.";

/// Zero and one have shorter instructions and decide too much. The rest must fit any 32-bit field.
constexpr uint64_t Least = 2, Beyond = uint64_t(1) << 31;

/// Follows values forwards, through phis and through the variables that are going to become phis.
class Finder {
public:
  bool isPassed(const Use &Operand) {
    const User *By = Operand.getUser();
    if (auto *Call = dyn_cast<CallBase>(By)) {
      const Function *Callee = Call->getCalledFunction();
      return Callee && !Callee->isIntrinsic() && Call->isArgOperand(&Operand);
    }
    if (isa<StoreInst>(By))
      return Operand.getOperandNo() == 0 && isa<AllocaInst>(By->getOperand(1)) && onlyPasses(By->getOperand(1));
    return isa<PHINode, ZExtInst, SExtInst>(By) && onlyPasses(By);
  }

private:
  bool onlyPasses(const Value *Merge) {
    constexpr unsigned MaxDepth = 32;
    if (auto [Entry, IsNew] = Known.try_emplace(Merge, true); !IsNew)
      return Entry->second;
    bool Passes = ++Depth < MaxDepth && (isa<AllocaInst>(Merge) ? variablePasses(*Merge) : allPass(*Merge));
    --Depth;
    return Known[Merge] = Passes;
  }

  bool allPass(const Value &V) {
    return all_of(V.uses(), [&](const Use &Next) { return isPassed(Next); });
  }

  /// A debugger can show a variable that is set once only if it has the value.
  bool variablePasses(const Value &Variable) {
    unsigned Stores = 0;
    for (const Use &Access : Variable.uses()) {
      const User *By = Access.getUser();
      if (isa<StoreInst>(By) && Access.getOperandNo() == 1)
        ++Stores;
      else if (isa<LoadInst>(By) ? !allPass(*By) : !isa<LifetimeIntrinsic>(By))
        return false;
    }
    return Stores > 1;
  }

  DenseMap<const Value *, bool> Known;
  unsigned Depth = 0;
};

/// One of 64 bits is a size, unless it is reported.
bool mayBeLine(const Use &Operand) {
  auto *Number = dyn_cast<ConstantInt>(Operand);
  auto *Call = dyn_cast<CallBase>(Operand.getUser());
  return Number &&
         (Number->getType()->isIntegerTy(32) || (Number->getType()->isIntegerTy(64) && Call && isReport(*Call))) &&
         Number->getZExtValue() >= Least && Number->getZExtValue() < Beyond;
}

/// A phi must take the very same value over all edges from one block, and two holes are two values.
bool mayBeRepeated(const Use &Operand) {
  auto *Phi = dyn_cast<PHINode>(Operand.getUser());
  const BasicBlock *From = Phi ? Phi->getIncomingBlock(Operand) : nullptr;
  return From && succ_size(From) > 1 && (succ_size(From) > 2 || From->getUniqueSuccessor());
}

} // namespace

bool isReport(const CallBase &Call) {
  return Call.getFunctionType()->isVarArg() || Call.doesNotReturn() || any_of(Call.args(), [](const Value *Argument) {
           auto *Text = dyn_cast<GlobalVariable>(Argument);
           return Text && Text->isConstant() && Text->getValueType()->isArrayTy();
         });
}

DenseSet<const Use *> findImmediates(const Function &F) {
  DenseSet<const Use *> Found;
  if (F.hasOptNone())
    return Found;
  Finder Flows;
  for (const Instruction &I : instructions(F))
    if (isa<CallBase, StoreInst, PHINode>(I))
      for (const Use &Operand : I.operands())
        if (mayBeLine(Operand) && !mayBeRepeated(Operand) && Flows.isPassed(Operand))
          Found.insert(&Operand);
  return Found;
}

Constant *hole(Module &M, unsigned Number, Type *As) {
  std::string Name = (Prefix + Twine(Number)).str();
  GlobalVariable *Symbol = M.getNamedGlobal(Name);
  if (!Symbol) {
    // Without a size, it may have the address of any other.
    Type *Nothing = ArrayType::get(Type::getInt8Ty(M.getContext()), 0);
    Symbol = new GlobalVariable(M, Nothing, /*isConstant=*/true, GlobalValue::ExternalLinkage, nullptr, Name);
    Symbol->setDSOLocal(true);
    Symbol->setMetadata(LLVMContext::MD_absolute_symbol,
                        MDBuilder(M.getContext()).createRange(APInt(64, Least), APInt(64, Beyond)));
  }
  return As->isPointerTy() ? Symbol : ConstantExpr::getPtrToInt(Symbol, As);
}

std::optional<unsigned> holeNumber(const Value *V) {
  if (auto *Cast = dyn_cast<ConstantExpr>(V); Cast && isa<PtrToIntOperator>(Cast))
    V = Cast->getOperand(0);
  auto *Symbol = dyn_cast<GlobalVariable>(V);
  StringRef Name = Symbol && Symbol->isDeclaration() ? Symbol->getName() : "";
  unsigned Number = 0;
  return Name.consume_front(Prefix) && !Name.getAsInteger(10, Number) ? std::optional(Number) : std::nullopt;
}

} // namespace optd
