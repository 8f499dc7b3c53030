// What a definition refers to, found without encoding it, so that it works for any IR.
#include "codec.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Object/ModuleSymbolTable.h"

using namespace llvm;

namespace optd {
namespace {

/// Keeps its own stack, since depth is one of the things that the encoder refuses.
class Survey {
public:
  Encoded of(GlobalValue &Global) {
    for (Value *Part : Global.operands())
      value(Part, isa<GlobalValue>(Part) && !isa<Function>(Global) ? Escapes | Whole : Escapes);
    if (Global.getName() == "llvm.global_ctors" || Global.getName() == "llvm.global_dtors")
      for (const Use &Entry : cast<Constant>(Global.getOperand(0))->operands())
        if (Constant *KeyedOn = cast<Constant>(Entry)->getAggregateElement(2))
          value(KeyedOn->stripPointerCasts(), Key);
    if (auto *Object = dyn_cast<GlobalObject>(&Global))
      attachments(*Object);
    if (auto *F = dyn_cast<Function>(&Global))
      for (Instruction &I : instructions(*F))
        instruction(I);
    for (const Mention &Each : make_second_range(Mentions))
      Result.mentions.push_back(Each);
    return std::move(Result);
  }

private:
  using Item = std::pair<PointerUnion<Value *, Metadata *>, unsigned>;

  void instruction(Instruction &I) {
    for (Use &Part : I.operands())
      if (isa<Constant, InlineAsm, MetadataAsValue>(Part) && !isa<ConstantData>(Part))
        value(Part, isa<GlobalValue>(Part) ? usageOf(Part) : uint8_t(Escapes));
    // Splitting the coroutine writes its frame's size into this variable.
    if (auto *Call = dyn_cast<IntrinsicInst>(&I); Call && Call->getIntrinsicID() == Intrinsic::coro_id_async)
      value(Call->getArgOperand(3), Key);
    attachments(I);
    Result.cost += costsToInline(I);
  }

  template <typename Holder> void attachments(const Holder &From) {
    SmallVector<std::pair<unsigned, MDNode *>, 4> All;
    From.getAllMetadata(All);
    for (auto [Kind, Node] : All)
      follow({Node, Kind == LLVMContext::MD_associated ? Escapes | Key : Escapes});
  }

  void value(Value *V, uint8_t How) { follow({V, How}); }

  void follow(Item First) {
    for (Stack = {First}; !Stack.empty();) {
      auto [Next, How] = Stack.pop_back_val();
      auto *V = dyn_cast<Value *>(Next);
      if (auto *Global = dyn_cast_or_null<GlobalValue>(V))
        note(Global, How);
      else if (auto *Address = dyn_cast_or_null<BlockAddress>(V))
        note(Address->getFunction(), Label);
      else if (!Seen.insert({Next, How}).second)
        continue;
      else if (V)
        open(V, How);
      else
        open(cast<Metadata *>(Next), How);
    }
  }

  void open(Value *V, unsigned How) {
    if (auto *Asm = dyn_cast<InlineAsm>(V))
      Result.assembly.push_back({lossy(Asm->getAsmString()), lossy(Asm->getConstraintString())});
    else if (auto *Wrapped = dyn_cast<MetadataAsValue>(V))
      Stack.emplace_back(Wrapped->getMetadata(), How);
    else if (auto *C = dyn_cast<Constant>(V))
      for (Value *Part : reverse(C->operands()))
        if (!isa<ConstantData>(Part))
          Stack.emplace_back(Part, How & ~Whole);
  }

  /// Debug info is no use of a symbol, and is not made of plain tuples.
  void open(Metadata *Node, unsigned How) {
    if (auto *Wrapped = dyn_cast<ConstantAsMetadata>(Node))
      Stack.emplace_back(Wrapped->getValue(), How);
    else if (auto *Tuple = dyn_cast<MDTuple>(Node))
      for (const MDOperand &Part : reverse(Tuple->operands()))
        if (Part)
          Stack.emplace_back(Part.get(), How);
  }

  void note(GlobalValue *Global, unsigned How) {
    Mention &Entry = Mentions.try_emplace(Global, Mention{Global, 0, 0, 0}).first->second;
    Entry.uses |= How;
    Entry.calls += How & Called;
  }

  Encoded Result{};
  MapVector<GlobalValue *, Mention> Mentions;
  SmallVector<Item> Stack;
  DenseSet<Item> Seen;
};

} // namespace

/// What `encode_body` gives, without the bytes.
Encoded survey_body(GlobalValue *Global) { return Survey().of(*Global); }

/// Empty if the assembly has an error, which goes to the context's handler.
rust::Vec<AssemblySymbol> assembly_symbols(const Module &M) {
  using Flag = object::BasicSymbolRef;
  rust::Vec<AssemblySymbol> All;
  ModuleSymbolTable::CollectAsmSymbols(M, [&](StringRef Name, Flag::Flags Flags) {
    if (Name != "_GLOBAL_OFFSET_TABLE_")
      All.push_back({lossy(Name), !(Flags & Flag::SF_Undefined)});
  });
  return All;
}

} // namespace optd
