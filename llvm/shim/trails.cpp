// Follows the addresses of variables, the parameters and the holes of one function to their uses. See
// `optd_jobs::Trails`.
#include "holes.h"
#include "numbering.h"
#include "optd-llvm/src/shim.rs.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Operator.h"

using namespace llvm;

namespace optd {
namespace {

/// A trail that branches more often than this may lead anywhere.
constexpr unsigned MaxUses = 256;

/// How a pointer follows from its root: an offset and scaled indices, added to the root or to a phi or select.
struct Place {
  APInt Offset{64, 0};
  SmallMapVector<Value *, APInt, 4> Indices;
  Value *Merge = nullptr;
};

/// Whether passes know what a callee does with an argument, though they have no body.
bool isUnderstood(const CallBase &Call, const Use &Argument) {
  const Function *Callee = Call.getCalledFunction();
  bool IsVariadic = Argument.getOperandNo() >= Callee->arg_size();
  if (IsVariadic && Argument->getType()->isIntegerTy() && !Callee->isIntrinsic())
    return false;
  return Callee->isIntrinsic() || Call.hasFnAttr(Attribute::AllocSize) || Call.hasFnAttr(Attribute::AllocKind) ||
         Call.isPassPointeeByValueArgument(Argument.getOperandNo()) || isLibraryName(Callee->getName());
}

/// Whether a phi takes several constants straight from one switch, of which LLVM would make a table.
bool mayBecomeTable(const PHINode &Phi, const Use &Operand) {
  constexpr int FewestCases = 3;
  auto SwitchBefore = [&](const Use &Value) {
    const BasicBlock *From = Phi.getIncomingBlock(Value);
    if (isa<BranchInst>(From->front()) && From->getUniquePredecessor())
      From = From->getUniquePredecessor();
    return isa<Constant>(Value) ? dyn_cast<SwitchInst>(From->getTerminator()) : nullptr;
  };
  const SwitchInst *Chooser = SwitchBefore(Operand);
  return Chooser &&
         count_if(Phi.operands(), [&](const Use &Other) { return SwitchBefore(Other) == Chooser; }) >= FewestCases;
}

class Follower {
public:
  Follower(Function &F, rust::Slice<const Handle> References) : F(F), Layout(F.getDataLayout()) {
    for (Handle Each : References)
      Slots.try_emplace(Each.global, Slots.size());
  }

  rust::Vec<Sink> Found;
  DenseMap<const Value *, uint32_t> Slots;

  void start(RootKind Kind, uint32_t Number) {
    Root = Kind, RootNumber = Number, Budget = MaxUses;
    Seen.clear();
  }

  void add(SinkKind Kind) { Found.push_back(sink(Kind)); }

  void integer(const Use &Operand, bool IsComputed = false) {
    auto *By = cast<Instruction>(Operand.getUser());
    if (!spend())
      return;
    bool Merges = isa<PHINode>(By) || (isa<SelectInst>(By) && Operand.getOperandNo() > 0);
    if (isa<ICmpInst, SwitchInst, BranchInst, SelectInst>(By) && !Merges)
      return add(SinkKind::Tested);
    if (auto *Phi = dyn_cast<PHINode>(By); Phi && mayBecomeTable(*Phi, Operand))
      return add(SinkKind::Escaped);
    bool Copies = Merges || isa<ZExtInst, SExtInst, TruncInst, FreezeInst>(By);
    if (!IsComputed && !passed(Operand, {}) && (Merges || !Copies))
      add(Merges ? SinkKind::Merged : SinkKind::Escaped);
    if ((Copies || isa<BinaryOperator>(By)) && Seen.insert(By).second)
      for (const Use &Next : By->uses())
        integer(Next, IsComputed || !Copies);
  }

  void pointer(const Use &Operand, Place At) {
    auto *By = cast<Instruction>(Operand.getUser());
    if (!spend())
      return;
    auto *Step = dyn_cast<GEPOperator>(By);
    auto *Copy = dyn_cast<MemTransferInst>(By);
    if (Step && Step->getType()->isPointerTy() && Layout.getIndexTypeSizeInBits(Step->getType()) == 64 &&
        Step->collectOffset(Layout, 64, At.Indices, At.Offset))
      return onward(*By, At);
    if (isa<PHINode, SelectInst, FreezeInst>(By))
      return onward(*By, {APInt(64, 0), {}, By});
    if (isa<LoadInst>(By) && !By->getType()->isScalableTy())
      return read(*By, At, Layout.getTypeStoreSize(By->getType()));
    if (Copy && &Operand == &Copy->getRawSourceUse() && isa<ConstantInt>(Copy->getLength()))
      return read(*By, At, cast<ConstantInt>(Copy->getLength())->getLimitedValue());
    if (isa<ICmpInst>(By))
      return add(SinkKind::Tested);
    if (isa<ReturnInst>(By))
      return add(SinkKind::Returned);
    if (isa<StoreInst, InsertValueInst, PtrToIntInst>(By))
      return add(SinkKind::Escaped);
    auto *Intrinsic = dyn_cast<IntrinsicInst>(By);
    if (!(Intrinsic && Intrinsic->isAssumeLikeIntrinsic() && By->getType()->isVoidTy()) && !passed(Operand, At))
      add(Step || isUnderstoodCall(Operand) || isa<LoadInst>(By) ? SinkKind::ReadAnywhere : SinkKind::Escaped);
  }

private:
  Sink sink(SinkKind Kind) const {
    Sink New{};
    New.root = Root, New.number = RootNumber, New.kind = Kind, New.merge = -1;
    return New;
  }

  bool spend() {
    if (Budget == 1) {
      add(SinkKind::ReadAnywhere);
      add(SinkKind::Tested);
    }
    Budget -= Budget > 0;
    return Budget > 0;
  }

  void onward(Instruction &From, const Place &At) {
    if (Seen.insert(&From).second)
      for (const Use &Next : From.uses())
        pointer(Next, At);
  }

  static const CallBase *directCall(const Use &Argument) {
    auto *Call = dyn_cast<CallBase>(Argument.getUser());
    return Call && Call->getCalledFunction() && Call->isArgOperand(&Argument) ? Call : nullptr;
  }

  static bool isUnderstoodCall(const Use &Argument) {
    return directCall(Argument) && isUnderstood(*directCall(Argument), Argument);
  }

  bool passed(const Use &Argument, const Place &At) {
    const CallBase *Call = directCall(Argument);
    if (!Call || isUnderstoodCall(Argument))
      return false;
    Sink New = sink(SinkKind::Passed);
    New.callee = Slots.lookup(Call->getCalledFunction()), New.parameter = Argument.getOperandNo();
    New.offset = At.Offset.getSExtValue(), New.varies = At.Merge || !At.Indices.empty();
    New.is_report = Argument->getType()->isIntegerTy() && isReport(*Call);
    Found.push_back(std::move(New));
    return true;
  }

  void read(Instruction &By, const Place &At, uint64_t Bytes) {
    Sink New = sink(SinkKind::Read);
    New.offset = At.Offset.getSExtValue(), New.bytes = Bytes, New.varies = At.Merge || !At.Indices.empty();
    if (New.varies) {
      if (Numbers.empty()) {
        Numbers = numberValues(F);
        for (BasicBlock &Block : F)
          Blocks.try_emplace(&Block, Blocks.size());
      }
      New.block = Blocks.lookup(By.getParent());
      New.merge = At.Merge ? int64_t(Numbers.lookup(At.Merge)) : -1;
      for (auto &[Index, Scale] : At.Indices) {
        if (!Numbers.contains(Index))
          return add(SinkKind::ReadAnywhere);
        New.indices.push_back({Numbers.lookup(Index), Scale.getSExtValue()});
      }
    }
    Found.push_back(std::move(New));
  }

  Function &F;
  const DataLayout &Layout;
  Numbering Numbers, Blocks;
  SmallPtrSet<const Value *, 16> Seen;
  RootKind Root{};
  uint32_t RootNumber = 0, Budget = 0;
};

/// For each variable and hole, the operands that hold it. Null stands for one in which it is only a part.
using Mentions = SmallMapVector<const GlobalVariable *, SmallVector<const Use *, 2>, 8>;

void addParts(const Constant *C, Mentions &All, SmallPtrSetImpl<const Constant *> &Seen) {
  if (auto *Variable = dyn_cast<GlobalVariable>(C))
    All[Variable].push_back(nullptr);
  else if (isa<ConstantExpr, ConstantAggregate>(C) && Seen.insert(C).second)
    for (const Use &Part : C->operands())
      addParts(cast<Constant>(Part), All, Seen);
}

Mentions findMentions(const Function &F) {
  Mentions All;
  SmallPtrSet<const Constant *, 8> Seen;
  for (const Instruction &I : instructions(F))
    for (const Use &Operand : I.operands()) {
      if (!isa<GlobalVariable, ConstantExpr, ConstantAggregate>(Operand))
        continue;
      const Value *Base = Operand;
      if (auto *Offset = dyn_cast<GEPOperator>(Base); Offset && Offset->hasAllConstantIndices())
        Base = Offset->getPointerOperand();
      else if (isa<PtrToIntOperator>(Base) && holeNumber(Base))
        Base = cast<Constant>(Base)->getOperand(0);
      if (isa<GlobalVariable>(Base) && holeNumber(Base).has_value() == Operand->getType()->isIntegerTy())
        All[cast<GlobalVariable>(Base)].push_back(&Operand);
      else
        addParts(cast<Constant>(Operand), All, Seen);
    }
  return All;
}

} // namespace

rust::Vec<Sink> find_trails(GlobalValue *Global, rust::Slice<const Handle> References,
                            rust::Slice<const uint32_t> Holes) {
  auto &F = cast<Function>(*Global);
  Follower Trails(F, References);
  for (Argument &Parameter : F.args()) {
    Trails.start(RootKind::Parameter, Parameter.getArgNo());
    for (const Use &Operand : Parameter.uses())
      if (Parameter.getType()->isIntegerTy())
        Trails.integer(Operand);
      else if (Parameter.getType()->isPointerTy())
        Trails.pointer(Operand, {});
  }
  DenseMap<unsigned, uint32_t> Immediates;
  for (uint32_t Hole : Holes)
    Immediates.try_emplace(Hole, Immediates.size());
  for (auto &[Variable, Operands] : findMentions(F)) {
    std::optional<unsigned> Hole = holeNumber(Variable);
    Trails.start(Hole ? RootKind::Immediate : RootKind::Reference,
                 Hole ? Immediates.lookup(*Hole) : Trails.Slots.lookup(Variable));
    for (const Use *Operand : Operands) {
      Place At;
      auto *Offset = Operand ? dyn_cast<GEPOperator>(Operand->get()) : nullptr;
      if (!Operand)
        Trails.add(SinkKind::Escaped);
      else if (Hole)
        Trails.integer(*Operand);
      else if (!Offset || (F.getDataLayout().getIndexTypeSizeInBits(Offset->getType()) == 64 &&
                           Offset->accumulateConstantOffset(F.getDataLayout(), At.Offset)))
        Trails.pointer(*Operand, At);
      else
        Trails.add(SinkKind::ReadAnywhere);
    }
  }
  return std::move(Trails.Found);
}

} // namespace optd
