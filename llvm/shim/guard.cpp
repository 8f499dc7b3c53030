// Makes a copy of a function that only some arguments can reach as good as the whole, for any arguments.
#include "optd-llvm/src/shim.rs.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"

using namespace llvm;

namespace optd {
namespace {

/// Removes what the conclusions have left unused but in place: one arm of a select, and a switch's dead cases.
void prune(Function &F) {
  for (Instruction &I : instructions(F))
    if (auto *Select = dyn_cast<SelectInst>(&I))
      if (auto *Chosen = dyn_cast<ConstantInt>(Select->getCondition()))
        Select->replaceAllUsesWith(Chosen->isOne() ? Select->getTrueValue() : Select->getFalseValue());
  remove_dead_code(&F);
  for (BasicBlock &Block : F)
    if (auto *Switch = dyn_cast<SwitchInst>(Block.getTerminator())) {
      SwitchInstProfUpdateWrapper Weighted(*Switch);
      for (auto Case = Switch->case_begin(); Case != Switch->case_end();)
        if (isa<UnreachableInst>(Case->getCaseSuccessor()->front()))
          Case = Weighted.removeCase(Case);
        else
          ++Case;
    }
  remove_dead_code(&F);
}

} // namespace

bool can_be_guarded(GlobalValue *Global, uint32_t Parameter) {
  auto &F = cast<Function>(*Global);
  auto IsSpecial = [](const Argument &A) {
    return A.hasInAllocaAttr() || A.hasPreallocatedAttr() || A.hasSwiftErrorAttr();
  };
  // A test of poison would be undefined behaviour that the function may not have had.
  return Parameter < F.arg_size() && F.hasParamAttribute(Parameter, Attribute::NoUndef) && !F.isVarArg() &&
         !F.isConvergent() && !F.getArg(Parameter)->hasPointeeInMemoryValueAttr() && none_of(F.args(), IsSpecial);
}

void add_guards(GlobalValue *Global, rust::Slice<const Guard> Guards) {
  auto &F = cast<Function>(*Global);
  prune(F);
  BasicBlock &Reached = F.getEntryBlock();
  BasicBlock *Entry = BasicBlock::Create(F.getContext(), "", &F, &Reached);
  for (Instruction &I : make_early_inc_range(Reached))
    if (auto *Slot = dyn_cast<AllocaInst>(&I); Slot && isa<ConstantInt>(Slot->getArraySize()))
      Slot->moveBefore(*Entry, Entry->end());

  IRBuilder<> Code(Entry);
  if (DISubprogram *Scope = F.getSubprogram())
    Code.SetCurrentDebugLocation(DILocation::get(F.getContext(), 0, 0, Scope));
  Value *Holds = nullptr;
  for (auto [Parameter, Low, High] : Guards) {
    Value *Given = F.getArg(Parameter);
    auto Number = [&](int64_t Of) { return ConstantInt::getSigned(Given->getType(), Of); };
    Value *Fits = Given->getType()->isPointerTy() ? Code.CreateIsNull(Given)
                  : Low == High ? Code.CreateICmpEQ(Given, Number(Low))
                                : Code.CreateICmpULE(Code.CreateSub(Given, Number(Low)), Number(High - Low));
    Holds = Holds ? Code.CreateAnd(Holds, Fits) : Fits;
  }
  BasicBlock *Otherwise = BasicBlock::Create(F.getContext(), "", &F);
  Code.CreateCondBr(Holds, &Reached, Otherwise);

  // The copy is never emitted, so this is a call of the whole function. With a cost of its own it is no recursion to
  // the inliner.
  Code.SetInsertPoint(Otherwise);
  CallInst *Whole = Code.CreateCall(&F, SmallVector<Value *>(make_pointer_range(F.args())));
  Whole->setCallingConv(F.getCallingConv());
  Whole->setAttributes(F.getAttributes().removeFnAttributes(F.getContext()));
  Whole->setIsNoInline();
  Whole->addFnAttr(Attribute::get(F.getContext(), "call-inline-cost", "0"));
  if (Whole->getType()->isVoidTy())
    Code.CreateRetVoid();
  else
    Code.CreateRet(Whole);
}

} // namespace optd
