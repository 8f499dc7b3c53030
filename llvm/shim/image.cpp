// A variable's initializer as bytes, and a variable of which only some bytes are known.
#include "optd-llvm/src/shim.rs.h"
#include "llvm/IR/Constants.h"

using namespace llvm;

namespace optd {
namespace {

constexpr uint64_t MaxBytes = 64 << 10, PointerBytes = 8;

struct Painter {
  const DataLayout &Layout;
  SmallVector<char, 0> Bytes;
  rust::Vec<ImagePointer> Pointers;

  bool paint(const Constant *C, uint64_t At) {
    if (C->isNullValue() || isa<UndefValue>(C))
      return true;
    if (auto *Data = dyn_cast<ConstantDataSequential>(C)) {
      copy(Data->getRawDataValues(), &Bytes[At]);
      return true;
    }
    Type *T = C->getType();
    if (auto *Number = dyn_cast<ConstantInt>(C); Number && T->isIntegerTy())
      return bits(Number->getValue(), At);
    if (auto *Number = dyn_cast<ConstantFP>(C); Number && (T->isFloatTy() || T->isDoubleTy()))
      return bits(Number->getValueAPF().bitcastToAPInt(), At);
    if (isa<ConstantStruct, ConstantArray>(C))
      return all_of(C->operands(), [&](const Use &Part) {
        auto *Fields = dyn_cast<StructType>(T);
        return paint(cast<Constant>(Part),
                     At + (Fields ? Layout.getStructLayout(Fields)->getElementOffset(Part.getOperandNo())
                                  : Layout.getTypeAllocSize(Part->getType()) * Part.getOperandNo()));
      });
    if (T != PointerType::getUnqual(C->getContext()))
      return false;
    APInt Addend(Layout.getIndexTypeSizeInBits(T), 0);
    auto *Target =
        dyn_cast<GlobalValue>(C->stripAndAccumulateConstantOffsets(Layout, Addend, /*AllowNonInbounds=*/true));
    // That looks through aliases, which the definition's references do not.
    const Value *Named = isa<ConstantExpr>(C) ? C->getOperand(0) : C;
    Pointers.push_back({uint32_t(At), const_cast<GlobalValue *>(Target), Addend.getSExtValue()});
    return Target == Named && Named->getType() == T;
  }

  bool bits(const APInt &Value, uint64_t At) {
    for (unsigned Byte = 0; Byte < Value.getBitWidth() / 8; ++Byte)
      Bytes[At + Byte] = char(Value.extractBitsAsZExtValue(8, 8 * Byte));
    return Value.getBitWidth() % 8 == 0;
  }
};

/// Bytes from which no load can be folded: each is an expression, and too narrow to be read as it is. A load of an `i7`
/// would come to mention a reserved name, for which the job's result is refused.
void addUnknown(Module &M, uint64_t Count, SmallVectorImpl<Constant *> &Fields) {
  constexpr uint64_t Row = 64;
  auto Repeat = [](Constant *One, uint64_t Times) {
    return ConstantArray::get(ArrayType::get(One->getType(), Times), SmallVector<Constant *>(Times, One));
  };
  Constant *Symbol = M.getOrInsertGlobal("__optd.unknown", ArrayType::get(Type::getInt8Ty(M.getContext()), 0));
  Constant *Byte = ConstantExpr::getPtrToInt(Symbol, Type::getIntNTy(M.getContext(), 7));
  if (Count / Row)
    Fields.push_back(Repeat(Repeat(Byte, Row), Count / Row));
  if (Count % Row)
    Fields.push_back(Repeat(Byte, Count % Row));
}

} // namespace

Image find_image(GlobalValue *Global) {
  auto *Variable = dyn_cast<GlobalVariable>(Global);
  const DataLayout &Layout = Global->getDataLayout();
  if (!Variable || !Variable->hasDefinitiveInitializer() || Variable->hasPrivateLinkage() ||
      !isa<ConstantAggregate, ConstantDataArray>(Variable->getInitializer()) || !Layout.isLittleEndian() ||
      !sys::IsLittleEndianHost || Layout.getPointerSize() != PointerBytes)
    return {};
  Type *T = Variable->getValueType();
  TypeSize Size = Layout.getTypeAllocSize(T);
  if (Size.isScalable() || Size > MaxBytes)
    return {};
  Painter Canvas{Layout, SmallVector<char, 0>(Size.getFixedValue()), {}};
  if (!Canvas.paint(Variable->getInitializer(), 0))
    return {};
  uint32_t Stride = T->isArrayTy() ? Layout.getTypeAllocSize(T->getArrayElementType()).getFixedValue() : 0;
  Image Found{{}, std::move(Canvas.Pointers), Stride};
  append(Found.bytes, toStringRef(Canvas.Bytes));
  return Found;
}

void initialize_partly(GlobalValue *Global, rust::Slice<const Run> Runs, rust::Slice<const ImagePointer> Pointers) {
  auto &Variable = cast<GlobalVariable>(*Global);
  Module &M = *Variable.getParent();
  LLVMContext &Context = M.getContext();
  SmallVector<Constant *> Fields;
  uint64_t At = 0;
  auto Pointer = Pointers.begin();
  for (const Run &Shown : Runs) {
    addUnknown(M, Shown.offset - At, Fields);
    for (At = Shown.offset; At < Shown.offset + Shown.bytes.size();) {
      uint64_t Next = Pointer == Pointers.end() ? MaxBytes : Pointer->offset;
      if (Next == At) {
        Constant *Addend = ConstantInt::getSigned(Type::getInt64Ty(Context), Pointer->addend);
        Fields.push_back(ConstantExpr::getGetElementPtr(Type::getInt8Ty(Context), Pointer++->global, Addend));
        At += PointerBytes;
      } else {
        StringRef Part = view(Shown.bytes).substr(At - Shown.offset, Next - At);
        Fields.push_back(ConstantDataArray::getString(Context, Part, /*AddNull=*/false));
        At += Part.size();
      }
    }
  }
  addUnknown(M, M.getDataLayout().getTypeAllocSize(Variable.getValueType()) - At, Fields);
  Variable.setAlignment(Variable.getPointerAlignment(M.getDataLayout()));
  Variable.replaceInitializer(ConstantStruct::getAnon(Context, Fields, /*Packed=*/true));
}

} // namespace optd
