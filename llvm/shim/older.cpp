// What in the IR of an older clang this LLVM would compile to another ABI than that clang's own back end does, on
// x86-64.
#include "optd-llvm/src/shim.rs.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Operator.h"

using namespace llvm;

namespace optd {
namespace {

/// The releases that aligned `i128` to 16 bytes in memory, and then among the arguments on the stack.
constexpr unsigned AlignedInMemory = 18, AlignedOnStack = 21;

bool isWide(const Type *T) { return T->isIntegerTy() && T->getIntegerBitWidth() > 64; }

class Inspector {
public:
  Inspector(const Module &M, unsigned Release)
      : Release(Release), Today(M.getDataLayout()), Before(Today.getStringRepresentation() + "-i128:64") {}

  StringRef symbol(const GlobalValue &Global) {
    auto *F = dyn_cast<Function>(&Global);
    if (!F)
      return type(Global.getValueType());
    if (F->getName().starts_with("llvm.coro."))
      return "a coroutine";
    StringRef Found = F->isIntrinsic() ? "" : call(F->getFunctionType(), F->getCallingConv(), F->getAttributes());
    for (const Instruction &I : instructions(*F))
      Found = Found.empty() ? instruction(I) : Found;
    return Found;
  }

private:
  StringRef instruction(const Instruction &I) {
    SmallVector<Type *> Types{I.getType()};
    for (const Value *Operand : I.operands()) {
      Types.push_back(Operand->getType());
      if (auto *Address = dyn_cast<GEPOperator>(Operand))
        Types.push_back(Address->getSourceElementType());
    }
    if (auto *Address = dyn_cast<GEPOperator>(&I))
      Types.push_back(Address->getSourceElementType());
    if (auto *Slot = dyn_cast<AllocaInst>(&I))
      Types.push_back(Slot->getAllocatedType());
    auto *Call = dyn_cast<CallBase>(&I);
    StringRef Found = types(Types);
    if (!Found.empty() || !Call || Call->isInlineAsm() || Call->getIntrinsicID())
      return Found;
    bool PassesWide = any_of(Call->args(), [](const Value *Argument) { return isWide(Argument->getType()); });
    return PassesWide && Release < AlignedOnStack
               ? "an __int128 argument on the stack"
               : call(Call->getFunctionType(), Call->getCallingConv(), Call->getAttributes());
  }

  /// clang passes an `__int128` as two halves as long as there are registers for them.
  StringRef call(FunctionType *Signature, CallingConv::ID Convention, AttributeList Attributes) {
    if (!is_contained({CallingConv::C, CallingConv::Fast, CallingConv::X86_64_SysV}, Convention))
      return "a calling convention of its own";
    if (Release < AlignedOnStack && any_of(Signature->params(), isWide))
      return "an __int128 argument on the stack";
    SmallVector<Type *> Types(Signature->subtypes());
    for (AttributeSet Set : Attributes)
      if (Type *Copied = Set.getByValType())
        Types.push_back(Copied);
    return types(Types);
  }

  StringRef types(ArrayRef<Type *> All) {
    for (Type *T : All)
      if (StringRef Found = type(T); !Found.empty())
        return Found;
    return "";
  }

  StringRef type(Type *T) {
    if (!Seen.insert(T).second)
      return "";
    // Their registers and the runtime's conversions have changed several times.
    if (T->is16bitFPTy())
      return "a 16-bit float";
    if (Release < AlignedInMemory && T->isSized() && !T->isScalableTy() && hasMoved(T))
      return "a wide integer that is aligned to 8 bytes";
    return types(T->subtypes());
  }

  /// A literal struct is the result of an intrinsic or a pair of registers, and is never in memory.
  bool hasMoved(Type *T) {
    auto *Struct = dyn_cast<StructType>(T);
    if (Struct && Struct->isLiteral() && Struct->getNumElements() == 2 && Struct->getElementType(1)->isIntegerTy(1))
      return false;
    return Today.getTypeAllocSize(T) != Before.getTypeAllocSize(T) ||
           (Struct &&
            Today.getStructLayout(Struct)->getMemberOffsets() != Before.getStructLayout(Struct)->getMemberOffsets());
  }

  unsigned Release;
  DataLayout Today, Before;
  SmallPtrSet<Type *, 32> Seen;
};

} // namespace

rust::String find_abi_change(const Module &M, uint32_t Release) {
  if (M.getTargetTriple().getArch() != Triple::x86_64)
    return "it is not for x86-64";
  if (M.getCodeModel().value_or(CodeModel::Small) != CodeModel::Small)
    return "it has a code model of its own";
  Inspector Changes(M, Release);
  for (const GlobalValue &Global : M.global_values())
    if (StringRef Found = Changes.symbol(Global); !Found.empty())
      return lossy((Global.getName() + " has " + Found).str());
  return "";
}

} // namespace optd
