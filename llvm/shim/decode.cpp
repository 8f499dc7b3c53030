// Canonical bytes to IR. See codec.h; encode.cpp writes the same fields in the same order.
//
// C++ leaves the order of a call's arguments open, so no call here has two arguments that read input.
#include "debug.h"
#include "holes.h"
#include "llvm/ADT/SmallVectorExtras.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Operator.h"
#include "llvm/Support/xxhash.h"

using namespace llvm;

namespace optd {
namespace {

/// Sets the flags that `getRawSubclassOptionalData` reported.
void setFlags(Instruction &I, unsigned Raw) {
  if (isa<FPMathOperator>(I)) {
    I.setHasAllowReassoc(Raw & FastMathFlags::AllowReassoc);
    I.setHasNoNaNs(Raw & FastMathFlags::NoNaNs);
    I.setHasNoInfs(Raw & FastMathFlags::NoInfs);
    I.setHasNoSignedZeros(Raw & FastMathFlags::NoSignedZeros);
    I.setHasAllowReciprocal(Raw & FastMathFlags::AllowReciprocal);
    I.setHasAllowContract(Raw & FastMathFlags::AllowContract);
    I.setHasApproxFunc(Raw & FastMathFlags::ApproxFunc);
  } else if (isa<OverflowingBinaryOperator, TruncInst>(I)) {
    I.setHasNoUnsignedWrap(Raw & OverflowingBinaryOperator::NoUnsignedWrap);
    I.setHasNoSignedWrap(Raw & OverflowingBinaryOperator::NoSignedWrap);
  } else if (auto *Address = dyn_cast<GetElementPtrInst>(&I)) {
    Address->setNoWrapFlags(GEPNoWrapFlags::fromRaw(Raw));
  } else if (isa<PossiblyExactOperator>(I)) {
    I.setIsExact(true);
  } else if (isa<PossiblyNonNegInst>(I)) {
    I.setNonNeg(true);
  } else if (auto *Or = dyn_cast<PossiblyDisjointInst>(&I)) {
    Or->setIsDisjoint(true);
  } else if (auto *Compare = dyn_cast<ICmpInst>(&I)) {
    Compare->setSameSign(true);
  }
}

class Decoder final : public Reader {
public:
  Decoder(Module &M, Bytes Data, rust::Slice<const Handle> References = {}, rust::Slice<const uint32_t> Origins = {},
          rust::Slice<const Immediate> Immediates = {})
      : Reader(Data), M(M), Context(M.getContext()), References(References), Immediates(Immediates),
        Debug(*this, M, Origins) {}

  Value *observed() override { return value(); }

  StringRef text() {
    size_t Length = number();
    return {reinterpret_cast<const char *>(std::exchange(Next, Next + Length)), Length};
  }

  void namedMetadata(function_ref<void(StringRef, ArrayRef<MDNode *>)> Take) {
    for (StringRef Name = text(); !Name.empty(); Name = text())
      Take(Name, list<MDNode *>(number(), [&] { return cast<MDNode>(metadata()); }));
  }

  GlobalValue *header(StringRef Name, Form As) {
    constexpr auto Linkage = GlobalValue::ExternalLinkage;
    Type *T = type();
    unsigned Space = number();
    auto ThreadMode = GlobalValue::ThreadLocalMode(number());
    GlobalValue *Global = nullptr;
    if (As == Form::Alias)
      Global = GlobalAlias::create(T, Space, Linkage, Name, nullptr, &M);
    else if (As == Form::Ifunc)
      Global = GlobalIFunc::create(T, Space, Linkage, Name, nullptr, &M);
    else if (auto *Signature = dyn_cast<FunctionType>(T))
      Global = Function::Create(Signature, Linkage, Space, Name, &M);
    else
      Global = new GlobalVariable(M, T, false, Linkage, nullptr, Name, nullptr, ThreadMode, Space);
    Global->setThreadLocalMode(ThreadMode);
    if (!number())
      return Global;

    if (auto *F = dyn_cast<Function>(Global)) {
      F->setCallingConv(number());
      F->setAttributes(attributes(F->arg_size()));
      F->setAlignment(decodeMaybeAlign(number()));
    } else {
      auto *Variable = cast<GlobalVariable>(Global);
      Variable->setExternallyInitialized(number());
      if (unsigned Model = number())
        Variable->setCodeModel(CodeModel::Model(Model - 1));
      Variable->setAttributes(attributeSet());
      Variable->setAlignment(decodeMaybeAlign(number()));
      if (unsigned Bits = number()) {
        GlobalValue::SanitizerMetadata Marks;
        Marks.NoAddress = Bits & 1;
        Marks.NoHWAddress = Bits >> 1 & 1;
        Marks.IsDynInit = Bits >> 2 & 1;
        Variable->setSanitizerMetadata(Marks);
      }
    }
    auto *Object = cast<GlobalObject>(Global);
    Object->setSection(text());
    attachments([&](unsigned Kind, MDNode *Node) { Object->addMetadata(Kind, *Node); });
    return Global;
  }

  void body(GlobalValue &Global) {
    if (auto *Object = dyn_cast<GlobalObject>(&Global))
      attachments([&](unsigned Kind, MDNode *Node) { Object->addMetadata(Kind, *Node); });
    if (auto *F = dyn_cast<Function>(&Global))
      function(*F);
    else if (auto *Variable = dyn_cast<GlobalVariable>(&Global))
      Variable->setInitializer(cast<Constant>(value()));
    else
      Global.setOperand(0, value());
  }

private:
  template <typename T> SmallVector<T, 8> numbers() {
    return list<T>(number(), [&] { return T(number()); });
  }

  template <typename T> SmallVector<T *, 8> values() {
    return list<T *>(number(), [&] { return cast<T>(value()); });
  }

  APInt integer(unsigned Bits) {
    return APInt(Bits, list<uint64_t>(APInt::getNumWords(Bits), [&] { return number(); }));
  }

  ConstantRange range() {
    unsigned Bits = number();
    APInt Lower = integer(Bits);
    return {Lower, integer(Bits)};
  }

  Type *type() {
    if (uint64_t Known = number())
      return Types[Known - 1];
    Type *T = newType();
    Types.push_back(T);
    return T;
  }

  Type *newType() {
    auto Id = Type::TypeID(number());
    auto Parts = list<Type *>(number(), [&] { return type(); });
    switch (Id) {
    case Type::IntegerTyID:
      return IntegerType::get(Context, number());
    case Type::PointerTyID:
      return PointerType::get(Context, number());
    case Type::FunctionTyID:
      return FunctionType::get(Parts[0], ArrayRef(Parts).drop_front(), number());
    case Type::ArrayTyID:
      return ArrayType::get(Parts[0], number());
    case Type::FixedVectorTyID:
    case Type::ScalableVectorTyID:
      return VectorType::get(Parts[0], number(), Id == Type::ScalableVectorTyID);
    case Type::StructTyID:
      return structType(Parts, number());
    case Type::TargetExtTyID: {
      StringRef Name = text();
      return TargetExtType::get(Context, Name, Parts, numbers<unsigned>());
    }
    default:
      return Type::getPrimitiveType(Context, Id);
    }
  }

  /// A named struct gets its name from its shape, so all the symbols of a job agree on one type for it.
  Type *structType(ArrayRef<Type *> Fields, unsigned Bits) {
    bool Packed = Bits & 1, Literal = Bits & 2, Opaque = Bits & 4;
    if (Literal)
      return StructType::get(Context, Fields, Packed);
    for (uint32_t Hash = shapeHash(Fields) + Bits;; ++Hash) {
      std::string Name = "struct." + utohexstr(Hash, /*LowerCase=*/true);
      StructType *Found = StructType::getTypeByName(Context, Name);
      if (!Found)
        return Opaque ? StructType::create(Context, Name) : StructType::create(Context, Fields, Name, Packed);
      if (Found->isOpaque() == Opaque && Found->isPacked() == Packed && Found->elements() == Fields)
        return Found;
    }
  }

  static uint32_t shapeHash(ArrayRef<Type *> Parts) {
    uint32_t Hash = Parts.size();
    for (Type *Part : Parts) {
      auto *Struct = dyn_cast<StructType>(Part);
      Hash = Hash * 1000003 + Part->getTypeID() * 31 + Part->getScalarSizeInBits();
      Hash += Struct && Struct->hasName() ? xxh3_64bits(Struct->getName()) : shapeHash(Part->subtypes());
      Hash += Part->isArrayTy() ? Part->getArrayNumElements() * 131 : 0;
    }
    return Hash;
  }

  Attribute attribute() {
    auto Kind = Attribute::AttrKind(number());
    if (Kind == Attribute::None) {
      StringRef Key = text();
      return Attribute::get(Context, Key, text());
    }
    if (Attribute::isTypeAttrKind(Kind))
      return Attribute::get(Context, Kind, type());
    if (Attribute::isConstantRangeAttrKind(Kind))
      return Attribute::get(Context, Kind, range());
    if (Attribute::isConstantRangeListAttrKind(Kind))
      return Attribute::get(Context, Kind, list<ConstantRange>(number(), [&] { return range(); }));
    return Attribute::get(Context, Kind, Attribute::isIntAttrKind(Kind) ? number() : 0);
  }

  AttributeSet attributeSet() {
    if (uint64_t Known = number())
      return AttributeSets[Known - 1];
    return AttributeSets.emplace_back(
        AttributeSet::get(Context, list<Attribute>(number(), [&] { return attribute(); })));
  }

  AttributeList attributes(unsigned Arguments) {
    auto Sets = list<AttributeSet>(Arguments + 2, [&] { return attributeSet(); });
    return AttributeList::get(Context, Sets[0], Sets[1], ArrayRef(Sets).drop_front(2));
  }

  Metadata *metadata() {
    uint64_t Tag = number();
    if (Tag >= unsigned(Meta::FirstKnown))
      return Nodes[Tag - unsigned(Meta::FirstKnown)];
    switch (Meta(Tag)) {
    case Meta::String:
      return Nodes.emplace_back(MDString::get(Context, text()));
    case Meta::Location:
      return Debug.location();
    case Meta::Constant:
      return Nodes.emplace_back(ConstantAsMetadata::get(cast<Constant>(value())));
    case Meta::Uniqued:
      return Nodes.emplace_back(MDTuple::get(Context, list<Metadata *>(number(), [&] { return metadata(); })));
    case Meta::Distinct: {
      MDTuple *Node = MDTuple::getDistinct(Context, SmallVector<Metadata *>(number(), nullptr));
      Nodes.push_back(Node);
      for (unsigned Index = 0; Index < Node->getNumOperands(); ++Index)
        Node->replaceOperandWith(Index, metadata());
      return Node;
    }
    default:
      return nullptr;
    }
  }

  void attachments(function_ref<void(unsigned, MDNode *)> Attach) {
    for (uint64_t Left = number(); Left; --Left) {
      unsigned Kind = number();
      if (Kind == FixedMetadataKinds)
        Kind = Context.getMDKindID(text());
      Attach(Kind, cast<MDNode>(metadata()));
    }
  }

  Value *value() {
    uint64_t Word = number(), Index = Word >> 2;
    switch (Operand(Word & 3)) {
    case Operand::Local:
      return Index < Locals.size() ? Locals[Index] : standIn(Index, type());
    case Operand::Block:
      return Blocks[Index];
    case Operand::Known:
      return Constants[Index];
    default:
      return Constants.emplace_back(constant(Index));
    }
  }

  /// Takes the place of an instruction that is used before it is defined.
  Value *standIn(unsigned Index, Type *T) {
    Argument *&Entry = StandIns[Index];
    return Entry ? Entry : Entry = new Argument(T);
  }

  Value *constant(unsigned Id) {
    if (Id == Value::FunctionVal || Id == Value::GlobalVariableVal || Id == Value::GlobalAliasVal ||
        Id == Value::GlobalIFuncVal)
      return References[number()].global;
    Type *T = type();
    switch (Id) {
    case ImmediateId:
      return immediate(T, Immediates[number()]);
    case Value::ConstantIntVal:
      return ConstantInt::get(T, integer(T->getScalarSizeInBits()));
    case Value::ConstantFPVal:
      return ConstantFP::get(T, APFloat(T->getScalarType()->getFltSemantics(), integer(T->getScalarSizeInBits())));
    case Value::ConstantDataArrayVal:
      return ConstantDataArray::getRaw(text(), T->getArrayNumElements(), T->getArrayElementType());
    case Value::ConstantDataVectorVal:
      return ConstantDataVector::getRaw(text(), cast<FixedVectorType>(T)->getNumElements(), T->getScalarType());
    case Value::ConstantArrayVal:
      return ConstantArray::get(cast<ArrayType>(T), values<Constant>());
    case Value::ConstantStructVal:
      return ConstantStruct::get(cast<StructType>(T), values<Constant>());
    case Value::ConstantVectorVal:
      return ConstantVector::get(values<Constant>());
    case Value::DSOLocalEquivalentVal:
      return DSOLocalEquivalent::get(values<GlobalValue>()[0]);
    case Value::NoCFIValueVal:
      return NoCFIValue::get(values<GlobalValue>()[0]);
    case Value::ConstantExprVal:
      return expression(T);
    case Value::BlockAddressVal: {
      auto *F = cast<Function>(value());
      return BlockAddress::get(F, &*std::next(F->begin(), number()));
    }
    case Value::InlineAsmVal: {
      auto *Signature = cast<FunctionType>(type());
      StringRef Code = text();
      StringRef Constraints = text();
      unsigned Bits = number();
      return InlineAsm::get(Signature, Code, Constraints, Bits & 1, Bits & 2, InlineAsm::AsmDialect(Bits >> 3),
                            Bits & 4);
    }
    case Value::MetadataAsValueVal:
      return MetadataAsValue::get(Context, metadata());
    case Value::UndefValueVal:
      return UndefValue::get(T);
    case Value::PoisonValueVal:
      return PoisonValue::get(T);
    default:
      return Constant::getNullValue(T);
    }
  }

  Constant *immediate(Type *T, Immediate Given) {
    if (Given.is_hole)
      return hole(M, Given.number, T);
    Constant *Number = ConstantInt::get(Type::getInt64Ty(Context), Given.number);
    return T->isPointerTy() ? ConstantExpr::getIntToPtr(Number, T)
                            : ConstantInt::get(T, APInt(64, Given.number).zextOrTrunc(T->getIntegerBitWidth()));
  }

  Constant *expression(Type *T) {
    auto Parts = values<Constant>();
    unsigned Opcode = number();
    unsigned Flags = number();
    switch (Opcode) {
    case Instruction::GetElementPtr: {
      Type *Source = type();
      auto InRange = number() ? std::optional(range()) : std::nullopt;
      return ConstantExpr::getGetElementPtr(Source, Parts[0], ArrayRef(Parts).drop_front(),
                                            GEPNoWrapFlags::fromRaw(Flags), InRange);
    }
    case Instruction::ShuffleVector:
      return ConstantExpr::getShuffleVector(Parts[0], Parts[1], numbers<int>());
    case Instruction::InsertElement:
      return ConstantExpr::getInsertElement(Parts[0], Parts[1], Parts[2]);
    case Instruction::ExtractElement:
      return ConstantExpr::getExtractElement(Parts[0], Parts[1]);
    default:
      return Instruction::isCast(Opcode) ? ConstantExpr::getCast(Opcode, Parts[0], T)
                                         : ConstantExpr::get(Opcode, Parts[0], Parts[1], Flags);
    }
  }

  void function(Function &F) {
    for (auto Set : {&Function::setPersonalityFn, &Function::setPrefixData, &Function::setPrologueData})
      if (number())
        (F.*Set)(cast<Constant>(value()));
    for (Argument &A : F.args())
      Locals.push_back(&A);
    Blocks = list<BasicBlock *>(number(), [&] { return BasicBlock::Create(Context, "", &F); });
    for (BasicBlock *Block : Blocks)
      while (unsigned Opcode = number())
        instruction(Opcode, *Block);
    if (number())
      Debug.function(F);
    if (F.hasFnAttribute(Attribute::SanitizeAddress))
      Context.setDiscardValueNames(false);
    forEachReported(F, [&](Value &Variable) { Variable.setName(text()); });
  }

  void instruction(unsigned Opcode, BasicBlock &Block) {
    Type *T = type();
    Instruction *I = create(Opcode, T, values<Value>());
    I->insertInto(&Block, Block.end());
    if (unsigned Flags = number()) {
      setFlags(*I, Flags);
      Faithful &= I->getRawSubclassOptionalData() == Flags;
    }
    attachments([&](unsigned Kind, MDNode *Node) { I->setMetadata(Kind, Node); });
    if (Argument *Early = StandIns.lookup(Locals.size())) {
      Early->replaceAllUsesWith(I);
      Early->deleteValue();
    }
    Locals.push_back(I);
  }

  struct Access {
    Align Alignment;
    bool Volatile;
    AtomicOrdering Ordering;
    SyncScope::ID Scope;
  };

  Access atomic(unsigned Bits) {
    auto Ordering = AtomicOrdering(number());
    SyncScope::ID Scope = SyncScope::System;
    if (Ordering != AtomicOrdering::NotAtomic)
      Scope = Context.getOrInsertSyncScopeID(text());
    return {Align(uint64_t(1) << (Bits >> 1)), bool(Bits & 1), Ordering, Scope};
  }

  Instruction *memoryAccess(unsigned Opcode, Type *T, ArrayRef<Value *> Parts) {
    auto [Alignment, Volatile, Ordering, Scope] = atomic(Opcode == Instruction::Fence ? 0 : number());
    switch (Opcode) {
    case Instruction::Load:
      return new LoadInst(T, Parts[0], "", Volatile, Alignment, Ordering, Scope);
    case Instruction::Store:
      return new StoreInst(Parts[0], Parts[1], Volatile, Alignment, Ordering, Scope);
    case Instruction::AtomicRMW: {
      auto *Update = new AtomicRMWInst(AtomicRMWInst::BinOp(number()), Parts[0], Parts[1], Alignment, Ordering, Scope);
      Update->setVolatile(Volatile);
      return Update;
    }
    case Instruction::AtomicCmpXchg: {
      unsigned Bits = number();
      auto *Exchange =
          new AtomicCmpXchgInst(Parts[0], Parts[1], Parts[2], Alignment, Ordering, AtomicOrdering(Bits >> 1), Scope);
      Exchange->setVolatile(Volatile);
      Exchange->setWeak(Bits & 1);
      return Exchange;
    }
    default:
      return new FenceInst(Context, Ordering, Scope);
    }
  }

  /// `Parts` are in LLVM's operand order: arguments, bundle inputs, destinations, callee.
  Instruction *call(unsigned Opcode, ArrayRef<Value *> Parts) {
    auto *Signature = cast<FunctionType>(type());
    Value *Callee = Parts.consume_back();
    ArrayRef<Value *> Arguments = Parts.take_front(number());
    Parts = Parts.drop_front(Arguments.size());
    SmallVector<OperandBundleDef, 1> Bundles;
    for (uint64_t Left = number(); Left; --Left) {
      std::string Tag = text().str();
      Parts = Parts.drop_front(Bundles.emplace_back(Tag, Parts.take_front(number())).input_size());
    }
    auto Targets = map_to_vector(Parts, [](Value *Target) { return cast<BasicBlock>(Target); });

    CallBase *Call = nullptr;
    if (Opcode == Instruction::Invoke) {
      Call = InvokeInst::Create(Signature, Callee, Targets[0], Targets[1], Arguments, Bundles);
    } else if (Opcode == Instruction::CallBr) {
      Call = CallBrInst::Create(Signature, Callee, Targets[0], ArrayRef(Targets).drop_front(), Arguments, Bundles);
    } else {
      Call = CallInst::Create(Signature, Callee, Arguments, Bundles);
      cast<CallInst>(Call)->setTailCallKind(CallInst::TailCallKind(number()));
    }
    Call->setCallingConv(number());
    Call->setAttributes(attributes(Arguments.size()));
    return Call;
  }

  Instruction *create(unsigned Opcode, Type *T, ArrayRef<Value *> Parts) {
    auto Block = [&](unsigned Index) { return cast<BasicBlock>(Parts[Index]); };
    switch (Opcode) {
    case Instruction::Load:
    case Instruction::Store:
    case Instruction::AtomicRMW:
    case Instruction::AtomicCmpXchg:
    case Instruction::Fence:
      return memoryAccess(Opcode, T, Parts);
    case Instruction::Call:
    case Instruction::Invoke:
    case Instruction::CallBr:
      return call(Opcode, Parts);
    case Instruction::GetElementPtr:
      return GetElementPtrInst::Create(type(), Parts[0], Parts.drop_front());
    case Instruction::ICmp:
    case Instruction::FCmp:
      return CmpInst::Create(Instruction::OtherOps(Opcode), CmpInst::Predicate(number()), Parts[0], Parts[1]);
    case Instruction::Br: // Operands are stored as condition, false edge, true edge.
      return Parts.size() == 1 ? BranchInst::Create(Block(0)) : BranchInst::Create(Block(2), Block(1), Parts[0]);
    case Instruction::Ret:
      return ReturnInst::Create(Context, Parts.empty() ? nullptr : Parts[0]);
    case Instruction::PHI: {
      PHINode *Phi = PHINode::Create(T, Parts.size());
      for (Value *Incoming : Parts)
        Phi->addIncoming(Incoming, cast<BasicBlock>(value()));
      return Phi;
    }
    case Instruction::Alloca: {
      Type *Allocated = type();
      unsigned Bits = number();
      auto *Alloca =
          new AllocaInst(Allocated, T->getPointerAddressSpace(), Parts[0], Align(uint64_t(1) << (Bits >> 2)));
      Alloca->setSwiftError(Bits & 2);
      Alloca->setUsedWithInAlloca(Bits & 1);
      return Alloca;
    }
    case Instruction::Switch: {
      SwitchInst *Switch = SwitchInst::Create(Parts[0], Block(1), Parts.size() - 2);
      for (unsigned Index = 2; Index < Parts.size(); ++Index)
        Switch->addCase(cast<ConstantInt>(value()), Block(Index));
      return Switch;
    }
    case Instruction::IndirectBr: {
      IndirectBrInst *Jump = IndirectBrInst::Create(Parts[0], Parts.size() - 1);
      for (unsigned Index = 1; Index < Parts.size(); ++Index)
        Jump->addDestination(Block(Index));
      return Jump;
    }
    case Instruction::LandingPad: {
      LandingPadInst *Pad = LandingPadInst::Create(T, Parts.size());
      for (Value *Clause : Parts)
        Pad->addClause(cast<Constant>(Clause));
      Pad->setCleanup(number());
      return Pad;
    }
    case Instruction::Select:
      return SelectInst::Create(Parts[0], Parts[1], Parts[2]);
    case Instruction::ShuffleVector:
      return new ShuffleVectorInst(Parts[0], Parts[1], numbers<int>());
    case Instruction::ExtractValue:
      return ExtractValueInst::Create(Parts[0], numbers<unsigned>());
    case Instruction::InsertValue:
      return InsertValueInst::Create(Parts[0], Parts[1], numbers<unsigned>());
    case Instruction::ExtractElement:
      return ExtractElementInst::Create(Parts[0], Parts[1]);
    case Instruction::InsertElement:
      return InsertElementInst::Create(Parts[0], Parts[1], Parts[2]);
    case Instruction::Unreachable:
      return new UnreachableInst(Context);
    case Instruction::Resume:
      return ResumeInst::Create(Parts[0]);
    case Instruction::Freeze:
      return new FreezeInst(Parts[0]);
    case Instruction::VAArg:
      return new VAArgInst(Parts[0], T);
    default:
      if (Instruction::isCast(Opcode))
        return CastInst::Create(Instruction::CastOps(Opcode), Parts[0], T);
      if (Instruction::isUnaryOp(Opcode))
        return UnaryOperator::Create(Instruction::UnaryOps(Opcode), Parts[0]);
      return BinaryOperator::Create(Instruction::BinaryOps(Opcode), Parts[0], Parts[1]);
    }
  }

  Module &M;
  LLVMContext &Context;
  rust::Slice<const Handle> References;
  rust::Slice<const Immediate> Immediates;
  DebugDecoder Debug;
  SmallVector<Type *, 16> Types;
  SmallVector<AttributeSet, 8> AttributeSets;
  SmallVector<Metadata *, 0> Nodes;
  SmallVector<Value *, 0> Constants, Locals;
  SmallVector<BasicBlock *, 8> Blocks;
  DenseMap<unsigned, Argument *> StandIns;
};

void addList(Module &M, StringRef Name, ArrayRef<MDNode *> Nodes) {
  NamedMDNode *List = M.getOrInsertNamedMetadata(Name);
  for (MDNode *Node : Nodes)
    List->addOperand(Node);
}

/// The nodes of a list that the settings hold, in the order that the notes have them in. A module flag whose value
/// has changed in merging is known by its name.
SmallVector<MDNode *> inOrderOf(ArrayRef<MDNode *> Noted, NamedMDNode &Settled) {
  bool AreFlags = &Settled == Settled.getParent()->getModuleFlagsMetadata();
  auto Position = [&](const MDNode *Node) {
    const auto *Found = find(Noted, Node);
    if (Found != Noted.end() || !AreFlags)
      return Found;
    return find_if(Noted, [&](const MDNode *Flag) { return Flag->getOperand(1) == Node->getOperand(1); });
  };
  SmallVector<std::pair<ptrdiff_t, unsigned>> Order;
  for (unsigned Index = 0; Index < Settled.getNumOperands(); ++Index)
    Order.emplace_back(Position(Settled.getOperand(Index)) - Noted.begin(), Index);
  sort(Order);
  SmallVector<MDNode *> Nodes;
  for (unsigned Index : make_second_range(Order))
    Nodes.push_back(Settled.getOperand(Index));
  return Nodes;
}

} // namespace

void decode_settings(Module &M, Bytes Data, uint32_t Origins) {
  Decoder D(M, Data);
  M.setTargetTriple(Triple(D.text()));
  M.setDataLayout(D.text());
  decodeCompileUnit(D, M, Origins);
  D.namedMetadata([&](StringRef Name, ArrayRef<MDNode *> Nodes) { addList(M, Name, Nodes); });
}

/// Joins the notes of several inputs as llvm-link would. The settings must have been decoded.
void decode_notes(Module &M, rust::Slice<const Span> Notes) {
  MapVector<StringRef, SmallVector<MDNode *>> Lists;
  DenseSet<std::pair<StringRef, MDNode *>> Listed;
  for (size_t Index = 0; Index < Notes.size(); ++Index) {
    Decoder D(M, Notes[Index].bytes);
    StringRef Source = D.text();
    if (Index == 0)
      M.setSourceFileName(Source);
    M.appendModuleInlineAsm(D.text());
    D.namedMetadata([&](StringRef Name, ArrayRef<MDNode *> Nodes) {
      copy_if(Nodes, std::back_inserter(Lists[Name]), [&](MDNode *Node) { return !Listed.contains({Name, Node}); });
      for (MDNode *Node : Nodes)
        Listed.insert({Name, Node});
    });
  }
  for (auto &[Name, Nodes] : Lists) {
    if (NamedMDNode *Settled = M.getNamedMetadata(Name)) {
      Nodes = inOrderOf(Nodes, *Settled);
      M.eraseNamedMetadata(Settled);
    }
    addList(M, Name, Nodes);
  }
}

GlobalValue *decode_header(Module &M, Bytes Data, rust::Str Name, uint8_t As) {
  return Decoder(M, Data).header(view(Name), Form(As));
}

bool decode_body(GlobalValue *Global, Bytes Data, rust::Slice<const Handle> References,
                 rust::Slice<const uint32_t> Origins, rust::Slice<const Immediate> Immediates) {
  Decoder D(*Global->getParent(), Data, References, Origins, Immediates);
  D.body(*Global);
  return D.Faithful;
}

} // namespace optd
