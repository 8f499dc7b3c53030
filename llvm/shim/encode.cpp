// IR to canonical bytes. See codec.h; decode.cpp reads the same fields in the same order.
#include "debug.h"
#include "holes.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/Instructions.h"
#include "llvm/IR/Operator.h"

using namespace llvm;

namespace optd {
namespace {

class Encoder final : public Writer {
public:
  explicit Encoder(const Module &M, Catalog *Source = nullptr) : Context(M.getContext()), Debug(*this, M, Source) {}

  Encoded finish() {
    append(Result.bytes, StringRef(Out.data(), Out.size()));
    return std::move(Result);
  }

  void text(StringRef Text) {
    number(Text.size());
    Out.append(Text.begin(), Text.end());
  }

  /// The module's flags and what else passes read, in an order that does not depend on the module's.
  void sharedMetadata(const Module &M) {
    for (StringRef Name : {"llvm.module.flags", "llvm.errno.tbaa"}) {
      const NamedMDNode *List = M.getNamedMetadata(Name);
      if (!List)
        continue;
      SmallVector<const MDNode *> Nodes(List->operands());
      if (List == M.getModuleFlagsMetadata())
        sort(Nodes, [](const MDNode *A, const MDNode *B) { return flagName(A) < flagName(B); });
      namedList(Name, Nodes);
    }
    text("");
  }

  /// Every list as the module has it, so that output keeps the input's order.
  void allMetadata(const Module &M) {
    for (const NamedMDNode &List : M.named_metadata())
      if (!List.getName().empty() && List.getName() != "llvm.dbg.cu")
        namedList(List.getName(), SmallVector<const MDNode *>(List.operands()));
    text("");
  }

  void header(const GlobalValue &Global) {
    auto *F = dyn_cast<Function>(&Global);
    auto *Variable = dyn_cast<GlobalVariable>(&Global);
    if (Global.hasPartition() || Global.isTagged() || Global.hasDLLImportStorageClass() ||
        Global.hasDLLExportStorageClass() || (F && F->hasGC()))
      refuse("a partition, memory tag, DLL storage class or garbage collector");
    type(Global.getValueType());
    number(Global.getAddressSpace());
    number(Global.getThreadLocalMode());
    number(F || Variable);
    if (F) {
      number(F->getCallingConv());
      attributes(F->getAttributes(), F->arg_size());
      number(encode(F->getAlign()));
    } else if (Variable) {
      number(Variable->isExternallyInitialized());
      number(Variable->getCodeModel() ? *Variable->getCodeModel() + 1 : 0);
      attributes(Variable->getAttributes());
      number(encode(Variable->getAlign()));
      auto Marks = Global.hasSanitizerMetadata() ? Global.getSanitizerMetadata() : GlobalValue::SanitizerMetadata();
      number(Marks.NoAddress | Marks.NoHWAddress << 1 | Marks.IsDynInit << 2);
    } else {
      return;
    }
    auto &Object = cast<GlobalObject>(Global);
    text(Object.getSection());
    if (Object.getSection().contains("__optd."))
      refuse("a section with a reserved name");
    // A definition's attachments may name other symbols, so they belong to its body.
    attachments(Object.isDeclaration() ? &Object : nullptr);
    if (!Result.mentions.empty())
      refuse("a declaration whose metadata refers to a symbol");
  }

  void body(const GlobalValue &Global, bool Hoists) {
    if (Hoists && isa<Function>(Global))
      Hoisted = findImmediates(cast<Function>(Global));
    if (auto *Object = dyn_cast<GlobalObject>(&Global)) {
      if (Object->hasMetadata(LLVMContext::MD_associated))
        refuse("!associated metadata");
      attachments(Object);
    }
    if (auto *F = dyn_cast<Function>(&Global))
      return function(*F);
    auto *Target = cast<Constant>(Global.getOperand(0));
    value(Target);
    note(Target, isa<GlobalValue>(Target) ? Escapes | Whole : Escapes);
    if (Global.getName() == "llvm.global_ctors" || Global.getName() == "llvm.global_dtors")
      for (const Use &Entry : Target->operands())
        if (const Constant *KeyedOn = cast<Constant>(Entry)->getAggregateElement(2))
          note(KeyedOn->stripPointerCasts(), Key);
  }

  /// A symbol that only debug info mentions would stay live for it, and the code generator could not place it anyway.
  void observed(const Value *V) override { value(isAtHand(V, 8) ? V : PoisonValue::get(V->getType())); }

private:
  static StringRef flagName(const MDNode *Flag) { return cast<MDString>(Flag->getOperand(1))->getString(); }

  void namedList(StringRef Name, ArrayRef<const MDNode *> Nodes) {
    text(Name);
    number(Nodes.size());
    for (const MDNode *Node : Nodes)
      metadata(Node);
    if (!Result.mentions.empty())
      refuse("named metadata that refers to a symbol");
  }

  bool isAtHand(const Value *V, unsigned Levels) {
    if (isa<ConstantData>(V) || Locals.contains(V) || Constants.contains(V) || holeNumber(V))
      return true;
    return isa<ConstantExpr, ConstantAggregate>(V) && Levels &&
           all_of(cast<User>(V)->operands(), [&](const Value *Part) { return isAtHand(Part, Levels - 1); });
  }

  void integer(const APInt &Value) {
    for (unsigned Word = 0; Word < Value.getNumWords(); ++Word)
      number(Value.getRawData()[Word]);
  }

  void range(const ConstantRange &Range) {
    number(Range.getBitWidth());
    integer(Range.getLower());
    integer(Range.getUpper());
  }

  template <typename T> void numbers(ArrayRef<T> Values) {
    number(Values.size());
    for (T Value : Values)
      number(uint32_t(Value));
  }

  void type(Type *T) {
    if (known(Types, T))
      return;
    number(T->getTypeID());
    number(T->getNumContainedTypes());
    for (Type *Part : T->subtypes())
      type(Part);
    if (T->isIntegerTy())
      number(T->getIntegerBitWidth());
    else if (T->isPointerTy())
      number(T->getPointerAddressSpace());
    else if (T->isFunctionTy())
      number(T->isFunctionVarArg());
    else if (T->isArrayTy())
      number(T->getArrayNumElements());
    else if (auto *Vector = dyn_cast<VectorType>(T))
      number(Vector->getElementCount().getKnownMinValue());
    else if (auto *Struct = dyn_cast<StructType>(T))
      number(Struct->isPacked() | Struct->isLiteral() << 1 | Struct->isOpaque() << 2);
    else if (auto *Extension = dyn_cast<TargetExtType>(T)) {
      text(Extension->getName());
      numbers(Extension->int_params());
    }
    Types.try_emplace(T, Types.size() + 1);
  }

  void attributes(AttributeSet Set) {
    if (known(AttributeSets, Set))
      return;
    number(Set.getNumAttributes());
    for (Attribute A : Set) {
      number(A.isStringAttribute() ? Attribute::None : A.getKindAsEnum());
      if (A.isStringAttribute()) {
        text(A.getKindAsString());
        text(A.getValueAsString());
      } else if (A.isIntAttribute()) {
        number(A.getValueAsInt());
      } else if (A.isTypeAttribute()) {
        type(A.getValueAsType());
      } else if (A.isConstantRangeAttribute()) {
        range(A.getValueAsConstantRange());
      } else if (A.isConstantRangeListAttribute()) {
        number(A.getValueAsConstantRangeList().size());
        for (const ConstantRange &Range : A.getValueAsConstantRangeList())
          range(Range);
      }
    }
    AttributeSets.try_emplace(Set, AttributeSets.size() + 1);
  }

  void attributes(AttributeList List, unsigned Arguments) {
    if (List.getNumAttrSets() > Arguments + 2)
      refuse("attributes past the last argument");
    attributes(List.getFnAttrs());
    attributes(List.getRetAttrs());
    for (unsigned Index = 0; Index < Arguments; ++Index)
      attributes(List.getParamAttrs(Index));
  }

  void metadata(const Metadata *M) {
    if (!M)
      return number(unsigned(Meta::Null));
    if (auto Seen = Nodes.find(M); Seen != Nodes.end())
      return number(unsigned(Meta::FirstKnown) + Seen->second);
    if (isa<DILocation>(M)) {
      number(unsigned(Meta::Location));
      return Debug.location(M);
    }
    Nesting Level(*this);
    if (tooDeep())
      return;
    auto *Tuple = dyn_cast<MDTuple>(M);
    if (Tuple && Tuple->isDistinct())
      return distinctNode(*Tuple);
    if (Tuple) {
      number(unsigned(Meta::Uniqued));
      number(Tuple->getNumOperands());
      for (const MDOperand &Part : Tuple->operands())
        metadata(Part);
    } else if (auto *String = dyn_cast<MDString>(M)) {
      number(unsigned(Meta::String));
      text(String->getString());
    } else if (auto *Wrapped = dyn_cast<ConstantAsMetadata>(M)) {
      number(unsigned(Meta::Constant));
      escaping(Wrapped->getValue());
    } else {
      refuse("debug metadata in an unusual place");
    }
    Nodes[M] = NodeCount++;
  }

  void distinctNode(const MDTuple &Node) {
    Nodes[&Node] = NodeCount++;
    ArrayRef<MDOperand> Parts = Node.operands();
    // An alias scope or domain is identified by referring to itself. The string at its end is a comment that
    // holds a function's name.
    if (Parts.size() >= 2 && Parts.size() <= 3 && Parts.front() == &Node && isa_and_nonnull<MDString>(Parts.back()))
      Parts = Parts.drop_back();
    number(unsigned(Meta::Distinct));
    number(Parts.size());
    for (const MDOperand &Part : Parts)
      metadata(Part);
  }

  template <typename Holder> void attachments(const Holder *From) {
    SmallVector<std::pair<unsigned, MDNode *>, 4> All;
    if (From)
      From->getAllMetadata(All);
    erase_if(All, [&](auto &Item) { return isLeftOut(Item.first); });
    auto Named = find_if(All, [](auto &Item) { return Item.first >= FixedMetadataKinds; });
    if (All.end() - Named > 1)
      std::sort(Named, All.end(), [&](auto &A, auto &B) { return kindName(A.first) < kindName(B.first); });
    number(All.size());
    for (auto [Kind, Node] : All) {
      number(std::min(Kind, FixedMetadataKinds));
      if (Kind >= FixedMetadataKinds)
        text(kindName(Kind));
      metadata(Node);
    }
  }

  /// Debug info is written apart. !srcloc is an offset into the source, which every edit above it shifts, and
  /// !heapallocsite is a type that only CodeView uses.
  bool isLeftOut(unsigned Kind) {
    if (Kind < FixedMetadataKinds)
      return Kind == LLVMContext::MD_dbg || Kind == LLVMContext::MD_DIAssignID;
    return kindName(Kind) == "srcloc" || kindName(Kind) == "heapallocsite";
  }

  StringRef kindName(unsigned Kind) {
    if (KindNames.empty())
      Context.getMDKindNames(KindNames);
    return KindNames[Kind];
  }

  Mention &mention(const GlobalValue *Global) {
    auto [Slot, IsNew] = Slots.try_emplace(Global, Slots.size());
    if (IsNew)
      Result.mentions.push_back({const_cast<GlobalValue *>(Global), 0, 0, 0});
    return Result.mentions[Slot->second];
  }

  /// Records a use of the symbol that `C` points into. Symbols elsewhere in `C` escape.
  void note(const Constant *C, uint8_t How) {
    if (tooDeep() || holeNumber(C))
      return;
    if (auto *Global = dyn_cast<GlobalValue>(C)) {
      Mention &Entry = mention(Global);
      Entry.uses |= How;
      Entry.calls += How & Called;
    } else if (auto *Address = dyn_cast<BlockAddress>(C)) {
      mention(Address->getFunction()).uses |= Label;
    } else if (C->getNumOperands() && Noted.insert({C, How}).second) {
      for (const Use &Part : C->operands())
        note(cast<Constant>(Part), isa<GEPOperator>(C) && Part.getOperandNo() == 0 ? How : uint8_t(Escapes));
    }
  }

  void escaping(const Constant *C) {
    value(C);
    note(C, Escapes);
  }

  void operand(Operand Tag, uint64_t Index) { number(Index << 2 | unsigned(Tag)); }

  void value(const Value *V) {
    if (isa<Instruction, Argument>(V)) {
      unsigned Index = Locals.lookup(V);
      operand(Operand::Local, Index);
      if (Index >= DefinedLocals)
        type(V->getType());
    } else if (isa<BasicBlock>(V)) {
      operand(Operand::Block, Locals.lookup(V));
    } else if (auto Seen = Constants.find(V); Seen != Constants.end()) {
      operand(Operand::Known, Seen->second);
    } else if (std::optional<unsigned> Hole = holeNumber(V)) {
      auto [Entry, IsNew] = Holes.try_emplace(*Hole, Holes.size());
      if (IsNew)
        Result.immediates.push_back(*Hole);
      immediate(V->getType(), Entry->second);
      Constants[V] = ConstantCount - 1;
    } else {
      operand(Operand::New, V->getValueID());
      Nesting Level(*this);
      if (!tooDeep())
        constant(V);
      Constants[V] = ConstantCount++;
    }
  }

  void values(const User &From) {
    number(From.getNumOperands());
    for (const Use &Part : From.operands())
      if (isa<ConstantInt>(Part) && Hoisted.contains(&Part)) {
        immediate(Part->getType(), Result.immediates.size());
        Result.immediates.push_back(cast<ConstantInt>(Part)->getZExtValue());
      } else {
        value(Part);
      }
  }

  void immediate(Type *T, unsigned Position) {
    operand(Operand::New, ImmediateId);
    type(T);
    number(Position);
    ++ConstantCount;
  }

  void constant(const Value *V) {
    if (auto *Global = dyn_cast<GlobalValue>(V)) {
      mention(Global);
      return number(Slots.lookup(Global));
    }
    type(V->getType());
    if (auto *Int = dyn_cast<ConstantInt>(V)) {
      integer(Int->getValue());
    } else if (auto *Float = dyn_cast<ConstantFP>(V)) {
      integer(Float->getValueAPF().bitcastToAPInt());
    } else if (auto *Data = dyn_cast<ConstantDataSequential>(V)) {
      text(Data->getRawDataValues());
    } else if (isa<ConstantAggregate, DSOLocalEquivalent, NoCFIValue>(V)) {
      values(*cast<User>(V));
    } else if (auto *Expression = dyn_cast<ConstantExpr>(V)) {
      expression(*Expression);
    } else if (auto *Address = dyn_cast<BlockAddress>(V)) {
      value(Address->getFunction());
      number(std::distance(Address->getFunction()->begin(), Address->getBasicBlock()->getIterator()));
    } else if (auto *Asm = dyn_cast<InlineAsm>(V)) {
      type(Asm->getFunctionType());
      text(Asm->getAsmString());
      text(Asm->getConstraintString());
      number(Asm->hasSideEffects() | Asm->isAlignStack() << 1 | Asm->canThrow() << 2 | Asm->getDialect() << 3);
      Result.assembly.push_back({lossy(Asm->getAsmString()), lossy(Asm->getConstraintString())});
    } else if (auto *Wrapped = dyn_cast<MetadataAsValue>(V)) {
      metadata(Wrapped->getMetadata());
    } else if (!isa<UndefValue, ConstantAggregateZero, ConstantPointerNull, ConstantTokenNone, ConstantTargetNone>(V)) {
      refuse("a kind of constant");
    }
  }

  void expression(const ConstantExpr &E) {
    values(E);
    number(E.getOpcode());
    number(E.getRawSubclassOptionalData());
    if (auto *Address = dyn_cast<GEPOperator>(&E)) {
      type(Address->getSourceElementType());
      number(Address->getInRange().has_value());
      if (Address->getInRange())
        range(*Address->getInRange());
    } else if (E.getOpcode() == Instruction::ShuffleVector) {
      numbers(E.getShuffleMask());
    } else if (!E.isCast() && !Instruction::isBinaryOp(E.getOpcode()) && E.getOpcode() != Instruction::InsertElement &&
               E.getOpcode() != Instruction::ExtractElement) {
      refuse(Twine("a constant ") + E.getOpcodeName());
    }
  }

  void function(const Function &F) {
    for (const Constant *Extra :
         {F.hasPersonalityFn() ? F.getPersonalityFn() : nullptr, F.hasPrefixData() ? F.getPrefixData() : nullptr,
          F.hasPrologueData() ? F.getPrologueData() : nullptr}) {
      number(Extra != nullptr);
      if (Extra)
        escaping(Extra);
    }
    unsigned Values = 0, Blocks = 0;
    Locals.reserve(F.arg_size() + F.size() + F.getInstructionCount());
    for (const Argument &A : F.args())
      Locals[&A] = Values++;
    for (const BasicBlock &Block : F) {
      Locals[&Block] = Blocks++;
      for (const Instruction &I : Block)
        Locals[&I] = Values++;
    }
    number(Blocks);
    DefinedLocals = F.arg_size();
    bool HasDebugInfo = F.hasMetadata(LLVMContext::MD_dbg);
    for (const BasicBlock &Block : F) {
      for (const Instruction &I : Block) {
        instruction(I);
        HasDebugInfo |= I.getDebugLoc() || I.hasDbgRecords();
        ++DefinedLocals;
      }
      number(0);
    }
    describeCalls(F, [&](const Function *Callee, uint16_t How) { mention(Callee).uses |= How; });
    number(HasDebugInfo);
    if (HasDebugInfo)
      Debug.function(F);
    forEachReported(F, [&](Value &Variable) { text(Variable.getName()); });
  }

  void instruction(const Instruction &I) {
    number(I.getOpcode());
    type(I.getType());
    values(I);
    particulars(I);
    number(I.getRawSubclassOptionalData());
    attachments(I.hasMetadataOtherThanDebugLoc() ? &I : nullptr);
    for (const Use &Part : I.operands())
      if (auto *C = dyn_cast<Constant>(Part); C && !isa<ConstantData>(C))
        note(C, usageOf(Part));
    if (auto *Call = dyn_cast<CallBase>(&I); Call && Call->getCalledFunction()) {
      Mention &Callee = mention(Call->getCalledFunction());
      Callee.constants |= constantArguments(*Call);
      Callee.uses |= !Call->use_empty() || Call->isUsedByMetadata() ? ResultUsed : 0;
    }
    Result.cost += costsToInline(I);
  }

  void atomic(AtomicOrdering Ordering, SyncScope::ID Scope) {
    number(unsigned(Ordering));
    if (Ordering != AtomicOrdering::NotAtomic)
      text(Context.getSyncScopeName(Scope).value_or(""));
  }

  template <typename Access> void access(const Access &I, AtomicOrdering Ordering) {
    number(Log2(I.getAlign()) << 1 | I.isVolatile());
    atomic(Ordering, I.getSyncScopeID());
  }

  /// Whatever an instruction holds besides its type, operands, flags and metadata.
  void particulars(const Instruction &I) {
    if (auto *Load = dyn_cast<LoadInst>(&I)) {
      access(*Load, Load->getOrdering());
    } else if (auto *Store = dyn_cast<StoreInst>(&I)) {
      access(*Store, Store->getOrdering());
    } else if (auto *Address = dyn_cast<GetElementPtrInst>(&I)) {
      type(Address->getSourceElementType());
    } else if (auto *Call = dyn_cast<CallBase>(&I)) {
      call(*Call);
    } else if (auto *Compare = dyn_cast<CmpInst>(&I)) {
      number(Compare->getPredicate());
    } else if (auto *Phi = dyn_cast<PHINode>(&I)) {
      for (const BasicBlock *From : Phi->blocks())
        value(From);
    } else if (auto *Alloca = dyn_cast<AllocaInst>(&I)) {
      type(Alloca->getAllocatedType());
      number(Log2(Alloca->getAlign()) << 2 | Alloca->isSwiftError() << 1 | Alloca->isUsedWithInAlloca());
    } else if (auto *Switch = dyn_cast<SwitchInst>(&I)) {
      for (auto &Case : Switch->cases())
        value(Case.getCaseValue());
    } else if (auto *Update = dyn_cast<AtomicRMWInst>(&I)) {
      access(*Update, Update->getOrdering());
      number(Update->getOperation());
    } else if (auto *Exchange = dyn_cast<AtomicCmpXchgInst>(&I)) {
      access(*Exchange, Exchange->getSuccessOrdering());
      number(unsigned(Exchange->getFailureOrdering()) << 1 | Exchange->isWeak());
    } else if (auto *Fence = dyn_cast<FenceInst>(&I)) {
      atomic(Fence->getOrdering(), Fence->getSyncScopeID());
    } else if (auto *Shuffle = dyn_cast<ShuffleVectorInst>(&I)) {
      numbers(Shuffle->getShuffleMask());
    } else if (auto *Extract = dyn_cast<ExtractValueInst>(&I)) {
      numbers(Extract->getIndices());
    } else if (auto *Insert = dyn_cast<InsertValueInst>(&I)) {
      numbers(Insert->getIndices());
    } else if (auto *Pad = dyn_cast<LandingPadInst>(&I)) {
      number(Pad->isCleanup());
    } else if (!isa<BinaryOperator, UnaryOperator, CastInst, BranchInst, ReturnInst, SelectInst, UnreachableInst,
                    ResumeInst, IndirectBrInst, FreezeInst, VAArgInst, ExtractElementInst, InsertElementInst>(I)) {
      refuse(Twine("the instruction ") + I.getOpcodeName());
    }
  }

  void call(const CallBase &Call) {
    type(Call.getFunctionType());
    number(Call.arg_size());
    number(Call.getNumOperandBundles());
    for (unsigned Index = 0; Index < Call.getNumOperandBundles(); ++Index) {
      text(Call.getOperandBundleAt(Index).getTagName());
      number(Call.getOperandBundleAt(Index).Inputs.size());
    }
    if (auto *Plain = dyn_cast<CallInst>(&Call))
      number(Plain->getTailCallKind());
    number(Call.getCallingConv());
    attributes(Call.getAttributes(), Call.arg_size());
  }

  LLVMContext &Context;
  DebugEncoder Debug;
  DenseMap<Type *, unsigned> Types;
  DenseMap<AttributeSet, unsigned> AttributeSets;
  DenseMap<const Metadata *, unsigned> Nodes;
  DenseMap<const Value *, unsigned> Constants, Locals;
  DenseMap<const GlobalValue *, unsigned> Slots;
  DenseSet<std::pair<const Constant *, unsigned>> Noted;
  DenseSet<const Use *> Hoisted;
  DenseMap<unsigned, unsigned> Holes;
  SmallVector<StringRef, 0> KindNames;
  unsigned NodeCount = 0, ConstantCount = 0, DefinedLocals = 0;
};

} // namespace

Encoded encode_header(GlobalValue *Global) {
  Encoder E(*Global->getParent());
  E.header(*Global);
  return E.finish();
}

Encoded encode_body(GlobalValue *Global, Catalog *Source, bool Hoists) {
  Encoder E(*Global->getParent(), Source);
  E.body(*Global, Hoists);
  return E.finish();
}

Encoded encode_settings(const Module &M) {
  Encoder E(M);
  E.text(M.getTargetTriple().str());
  E.text(M.getDataLayoutStr());
  encodeCompileUnit(E, M);
  E.sharedMetadata(M);
  return E.finish();
}

Encoded encode_notes(const Module &M) {
  Encoder E(M);
  E.text(M.getSourceFileName());
  E.text(M.getModuleInlineAsm());
  E.allMetadata(M);
  return E.finish();
}

} // namespace optd
