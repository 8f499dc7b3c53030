// Asks LLVM's cost model at which calls it would inline a function, by showing it made-up ones.
#include "codec.h"
#include "optd-llvm/src/shim.rs.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/Analysis/AssumptionCache.h"
#include "llvm/Analysis/EphemeralValuesCache.h"
#include "llvm/Analysis/InlineCost.h"
#include "llvm/Analysis/ProfileSummaryInfo.h"
#include "llvm/Analysis/TargetTransformInfo.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"

using namespace llvm;

namespace optd {
namespace {

/// The cost model gives up at its threshold, so each question is quick. These bound their number.
constexpr unsigned MaxQuestions = 256, MaxCombinations = 32, MaxDerived = 64;
constexpr int SmallFunction = 160;

using Candidates = SmallSetVector<Constant *, 8>;

/// The values of a parameter that may each send control another way. If no branch depends on it there are none, unless
/// the function is so small that folding some arithmetic may be enough.
Candidates decisiveValues(Argument &Parameter, bool IsSmall) {
  Type *Kind = Parameter.getType();
  if (!Kind->isIntOrPtrTy() || Parameter.hasPointeeInMemoryValueAttr())
    return {};
  Candidates Values;
  Values.insert(Constant::getNullValue(Kind));
  auto Add = [&](const APInt &Number) {
    if (Kind->isIntegerTy())
      Values.insert(ConstantInt::get(Kind, Number.sextOrTrunc(Kind->getIntegerBitWidth())));
  };
  Add(APInt(2, 1));

  bool Decides = false;
  SmallSetVector<Value *, 16> Derived;
  Derived.insert(&Parameter);
  for (unsigned Next = 0; Next < Derived.size() && Next < MaxDerived; ++Next)
    for (User *By : Derived[Next]->users()) {
      Decides |= isa<BranchInst, SwitchInst>(By);
      if (auto *Switch = dyn_cast<SwitchInst>(By))
        for (const auto &Case : Switch->cases())
          Add(Case.getCaseValue()->getValue());
      if (auto *Bound = isa<ICmpInst>(By) ? dyn_cast<ConstantInt>(By->getOperand(1)) : nullptr)
        for (const APInt &Near : {Bound->getValue(), Bound->getValue() - 1, Bound->getValue() + 1})
          Add(Near);
      Decides |= IsSmall && Kind->isIntegerTy() && isa<Instruction>(By) && !isa<StoreInst, ReturnInst, PHINode>(By) &&
                 (!isa<CallBase>(By) || isa<IntrinsicInst>(By));
      if (isa<ICmpInst, BinaryOperator, CastInst, SelectInst, FreezeInst, IntrinsicInst>(By))
        Derived.insert(By);
    }
  return Decides ? Values : Candidates();
}

/// One call, in a function of its own. Each pointer is to a local variable, whose accesses cost least, until
/// `passStrangers` is called.
class Trial {
public:
  Trial(const Machine &Host, Function &Callee)
      : Limits(getInlineParams(Host.Speed, Host.Size)), Target(Host.Target->getTargetTransformInfo(Callee)),
        AllLibraries(Callee.getParent()->getTargetTriple()), Library(AllLibraries, &Callee), Assumptions(Callee),
        Ephemeral(Callee, Assumptions), Profile(*Callee.getParent()),
        Caller(Function::Create(Callee.getFunctionType(), GlobalValue::ExternalLinkage, Callee.getAddressSpace(), "",
                                Callee.getParent())) {
    Caller->setAttributes(Callee.getAttributes());
    IRBuilder<> Code(BasicBlock::Create(Callee.getContext(), "", Caller));
    for (Argument &Parameter : Caller->args()) {
      auto *Pointer = dyn_cast<PointerType>(Parameter.getType());
      Unknown.push_back(Pointer ? Code.CreateAlloca(Code.getInt8Ty(), Pointer->getAddressSpace())
                                : static_cast<Value *>(&Parameter));
    }
    Call = Code.CreateCall(&Callee, Unknown);
    Call->setCallingConv(Callee.getCallingConv());
    // A call that leads to `unreachable` would count as cold.
    if (Call->getType()->isVoidTy())
      Code.CreateRetVoid();
    else
      Code.CreateRet(Call);
  }
  Trial(const Trial &) = delete;
  ~Trial() { Caller->eraseFromParent(); }

  /// Null stands for an unknown value.
  void pass(unsigned Position, Constant *Known) { Call->setArgOperand(Position, Known ? Known : Unknown[Position]); }

  /// Passes pointers of which only that they are not null is known. False if there are none.
  bool passStrangers() {
    bool Any = false;
    for (Argument &Parameter : Caller->args())
      if (Parameter.getType()->isPointerTy()) {
        Call->setArgOperand(Parameter.getArgNo(), &Parameter);
        Call->addParamAttr(Parameter.getArgNo(), Attribute::NonNull);
        Any = true;
      }
    return Any;
  }

  uint16_t constants() const { return constantArguments(*Call); }

  bool isInlined() {
    return bool(getInlineCost(
        *Call, Limits, Target, [&](Function &) -> AssumptionCache & { return Assumptions; },
        [&](Function &) -> const TargetLibraryInfo & { return Library; }, /*GetBFI=*/nullptr, &Profile,
        /*ORE=*/nullptr, [&](Function &) -> EphemeralValuesCache & { return Ephemeral; }));
  }

private:
  InlineParams Limits;
  TargetTransformInfo Target;
  TargetLibraryInfoImpl AllLibraries;
  TargetLibraryInfo Library;
  AssumptionCache Assumptions;
  EphemeralValuesCache Ephemeral;
  /// It has no profile, but only with it does a `cold` callee get its lower threshold.
  ProfileSummaryInfo Profile;
  Function *Caller;
  SmallVector<Value *> Unknown;
  CallInst *Call = nullptr;
};

/// The constants that are enough, each by itself.
uint16_t singly(Trial &Call, ArrayRef<Candidates> Choices) {
  uint16_t Found = 0;
  for (auto [Position, Values] : enumerate(Choices)) {
    for (Constant *Value : Values.getArrayRef().take_front(MaxQuestions / Choices.size() + 2)) {
      Call.pass(Position, Value);
      if (Call.constants() & ~Found && Call.isInlined())
        Found |= Call.constants();
    }
    Call.pass(Position, nullptr);
  }
  return Found;
}

/// The constants of the first combination that is enough, without those that it can do without.
uint16_t together(Trial &Call, ArrayRef<Candidates> Choices) {
  for (unsigned Combination = 0; Combination < MaxCombinations; ++Combination) {
    SmallVector<Constant *> Chosen;
    unsigned Rest = Combination;
    for (auto [Position, Values] : enumerate(Choices)) {
      Chosen.push_back(Values.empty() ? nullptr : Values[Rest % Values.size()]);
      Rest /= std::max<size_t>(Values.size(), 1);
      Call.pass(Position, Chosen.back());
    }
    if (Rest)
      break;
    if (!Call.isInlined())
      continue;
    for (auto [Position, Value] : enumerate(Chosen)) {
      Call.pass(Position, nullptr);
      if (Value && !Call.isInlined())
        Call.pass(Position, Value);
    }
    return Call.constants();
  }
  return 0;
}

} // namespace

Inlinable find_inlinable(const Machine &Host, GlobalValue *Global) {
  auto &Callee = cast<Function>(*Global);
  Trial Call(Host, Callee);
  if (Call.isInlined())
    return {!Call.passStrangers() || Call.isInlined(), true, 0};
  bool IsSmall = count_if(instructions(Callee), costsToInline) <= SmallFunction;
  SmallVector<Candidates, 4> Choices;
  for (Argument &Parameter : Callee.args())
    Choices.push_back(decisiveValues(Parameter, IsSmall));
  uint16_t Found = singly(Call, Choices);
  bool CanCombine = count_if(Choices, [](const Candidates &Values) { return !Values.empty(); }) > 1;
  return {false, false, !Found && CanCombine ? together(Call, Choices) : Found};
}

} // namespace optd
