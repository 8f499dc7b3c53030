// Facts about a body that the engine plans with, gathered while the body is encoded.
#include "codec.h"
#include "holes.h"
#include "llvm/ADT/SCCIterator.h"
#include "llvm/Analysis/BlockFrequencyInfo.h"
#include "llvm/Analysis/BranchProbabilityInfo.h"
#include "llvm/Analysis/LoopInfo.h"
#include "llvm/Analysis/ProfileSummaryInfo.h"
#include "llvm/IR/CFG.h"
#include "llvm/IR/Dominators.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/ProfDataUtils.h"

using namespace llvm;

namespace optd {

static uint8_t usageOf(const Use &Pointer, unsigned Depth) {
  const User *By = Pointer.getUser();
  unsigned Position = Pointer.getOperandNo();
  if (auto *Load = dyn_cast<LoadInst>(By))
    return Load->isSimple() ? Read : Escapes;
  if (auto *Store = dyn_cast<StoreInst>(By))
    return Store->isSimple() && Position == StoreInst::getPointerOperandIndex() ? Written : Escapes;
  if (auto *Block = dyn_cast<MemIntrinsic>(By); Block && !Block->isVolatile() && Position < 2)
    return Position == 0 ? Written : isa<MemTransferInst>(Block) ? Read : Escapes;

  auto *Call = dyn_cast<CallBase>(By);
  if (Call && Call->isCallee(&Pointer)) {
    const Function *Callee = Call->getCalledFunction();
    if (!Callee || Callee->getCallingConv() != Call->getCallingConv())
      return Escapes;
    return Call->getAttributes().hasFnAttr(Attribute::AlwaysInline) ? Called | ForcedInline : Called;
  }

  bool Derives = isa<GetElementPtrInst>(By) || (Call && Call->getIntrinsicID() == Intrinsic::threadlocal_address);
  if (!Derives || Position != 0 || Depth == 0)
    return Escapes;
  uint8_t All = 0;
  for (const Use &Next : By->uses())
    All |= usageOf(Next, Depth - 1);
  return All;
}

uint8_t usageOf(const Use &Pointer) { return usageOf(Pointer, 16); }

/// The blocks that the inliner may not take for cold: no unwinding and no unlikely branch leads to them.
static SmallPtrSet<const BasicBlock *, 32> warmBlocks(const Function &F) {
  constexpr uint64_t Unlikely = 1000;
  SmallPtrSet<const BasicBlock *, 32> Seen{&F.getEntryBlock()};
  SmallVector<const BasicBlock *> Pending{&F.getEntryBlock()};
  while (!Pending.empty()) {
    const Instruction *Last = Pending.pop_back_val()->getTerminator();
    SmallVector<uint32_t> Weights;
    bool IsWeighted = isa<BranchInst>(Last) && hasValidBranchWeightMD(*Last) && Last->getNumSuccessors() == 2 &&
                      extractBranchWeights(*Last, Weights);
    for (auto [Index, Next] : enumerate(successors(Last)))
      if (!Next->isEHPad() && !(IsWeighted && Weights[Index] * Unlikely < Weights[1 - Index]) &&
          Seen.insert(Next).second)
        Pending.push_back(Next);
  }
  return Seen;
}

/// The blocks that the module's profile takes for hot.
static SmallPtrSet<const BasicBlock *, 32> hotBlocks(const Function &F) {
  SmallPtrSet<const BasicBlock *, 32> Found;
  if (!F.getEntryCount() || !F.getEntryCount()->getCount())
    return Found;
  ProfileSummaryInfo Profile(*F.getParent());
  DominatorTree Dominators(const_cast<Function &>(F));
  LoopInfo Loops(Dominators);
  BranchProbabilityInfo Branches(F, Loops, /*TLI=*/nullptr, &Dominators);
  BlockFrequencyInfo Frequencies(F, Branches, Loops);
  for (const BasicBlock &Block : F)
    if (Profile.isHotBlock(&Block, &Frequencies))
      Found.insert(&Block);
  return Found;
}

static uint16_t passedBy(const CallBase &Call) {
  uint16_t All = 0;
  for (const Value *Argument : Call.args())
    if (isa<Function, ConstantFP, ConstantDataVector, ConstantAggregate, ConstantAggregateZero>(Argument))
      All |= PassesConstant;
    else if (Argument->getType()->isPointerTy() && isa<AllocaInst, CallBase>(Argument->stripInBoundsConstantOffsets()))
      All |= PassesLocal;
  return All;
}

void describeCalls(const Function &F, function_ref<void(const Function *, uint16_t)> Tell) {
  // The verifier has not seen the body yet.
  if (F.empty() || !all_of(F, [](const BasicBlock &Block) { return Block.getTerminator(); }))
    return;
  auto Likely = warmBlocks(F), Counted = hotBlocks(F);
  for (auto Component = scc_begin(&F); !Component.isAtEnd(); ++Component) {
    uint16_t Repeats = Component.hasCycle() ? InLoop : 0;
    for (const BasicBlock *Block : *Component) {
      bool IsWarm = Likely.contains(Block) && !isa<UnreachableInst>(Block->getTerminator());
      for (const Instruction &I : *Block)
        if (auto *Call = dyn_cast<CallBase>(&I); Call && Call->getCalledFunction())
          Tell(Call->getCalledFunction(),
               Repeats | (IsWarm ? Warm : 0) | (Counted.contains(Block) ? Hot : 0) | passedBy(*Call));
    }
  }
}

uint16_t constantArguments(const CallBase &Call) {
  uint16_t All = 0;
  for (const Use &Argument : Call.args())
    if (isa<ConstantInt, ConstantPointerNull>(Argument) || holeNumber(Argument))
      All |= 1U << (2 * std::min(Argument.getOperandNo(), 7U) + !cast<Constant>(Argument)->isNullValue());
  return All;
}

void forEachReported(const Function &F, function_ref<void(Value &)> Visit) {
  if (!F.hasFnAttribute(Attribute::SanitizeAddress))
    return;
  auto &Named = const_cast<Function &>(F);
  for (Argument &Parameter : Named.args())
    if (Parameter.hasByValAttr())
      Visit(Parameter);
  for (Instruction &I : instructions(Named))
    if (isa<AllocaInst>(I))
      Visit(I);
}

bool costsToInline(const Instruction &I) {
  if (auto *Call = dyn_cast<IntrinsicInst>(&I))
    return !Call->isAssumeLikeIntrinsic();
  if (auto *Address = dyn_cast<GetElementPtrInst>(&I))
    return !Address->hasAllConstantIndices();
  if (auto *Branch = dyn_cast<BranchInst>(&I))
    return Branch->isConditional();
  return !isa<PHINode, AllocaInst, UnreachableInst, PtrToIntInst, IntToPtrInst, TruncInst, ExtractValueInst>(I);
}

} // namespace optd
