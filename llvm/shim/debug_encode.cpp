// Debug info to canonical bytes. See debug.h; debug_decode.cpp reads the same fields in the same order.
//
// Nothing has verified an input's bodies yet, so every node's kind is checked.
#include "debug.h"
#include "llvm/CodeGen/DebugHandlerBase.h"
#include "llvm/IR/InstIterator.h"

using namespace llvm;

namespace optd {

constexpr StringLiteral Malformed = "malformed debug info";

void encodeCompileUnit(Writer &Out, const Module &M) {
  auto Units = M.debug_compile_units();
  auto SaysMore = [](const DICompileUnit *One, const DICompileUnit *Other) {
    static_assert(DICompileUnit::FullDebug < DICompileUnit::LineTablesOnly);
    return One->getEmissionKind() < Other->getEmissionKind();
  };
  Out.number(Units.empty() ? DICompileUnit::NoDebug : (*min_element(Units, SaysMore))->getEmissionKind());
  Out.number(any_of(Units, [](const DICompileUnit *Unit) { return Unit->getDebugInfoForProfiling(); }));
}

DebugEncoder::DebugEncoder(Writer &Out, const Module &M, Catalog *Source)
    : Out(Out), Source(Source ? Source->All.get() : nullptr), StandIns(M.getNamedMetadata(OriginTable)) {}

void DebugEncoder::function(const Function &F) {
  const MDNode *Attached = F.getMetadata(LLVMContext::MD_dbg);
  auto *Subprogram = dyn_cast_or_null<DISubprogram>(Attached);
  if (Attached != Subprogram)
    return Out.refuse(Malformed);
  // Splitting one makes new subprograms, and a type for its frame out of the real types.
  if (Subprogram && F.isPresplitCoroutine())
    return Out.refuse("debug info, and is a coroutine");
  auto *Unit = Subprogram ? dyn_cast_or_null<DICompileUnit>(Subprogram->getRawUnit()) : nullptr;
  bool NotesCalls = Source && Source->Units.size() > 1 && Source->Units.contains(Unit);
  Out.number(Subprogram != nullptr);
  if (Subprogram) {
    scope(Subprogram);
    if (Source)
      Source->Definitions[&F] = const_cast<DISubprogram *>(Subprogram);
    // These get a debugger's "optimized out" even if no record is left of them.
    SmallVector<const Metadata *> Retained;
    if (auto *List = dyn_cast_or_null<MDTuple>(Subprogram->getRawRetainedNodes()))
      copy_if(List->operands(), std::back_inserter(Retained),
              [](const Metadata *Node) { return isa_and_nonnull<DILocalVariable, DILabel>(Node); });
    Out.number(Retained.size());
    for (const Metadata *Node : Retained)
      local(Node);
  }
  for (const Instruction &I : instructions(F)) {
    if (auto *Call = dyn_cast<CallBase>(&I); NotesCalls && Call && Call->getCalledFunction())
      Source->CalledFrom.try_emplace(Call->getCalledFunction(), Unit);
    location(I.getDebugLoc().getAsMDNode());
    if (const MDNode *Assignment = I.getMetadata(LLVMContext::MD_DIAssignID)) {
      Out.number(unsigned(RecordTag::Assignment));
      assignment(Assignment);
    }
    for (const DbgRecord &Record : I.getDbgRecordRange())
      record(Record);
    Out.number(unsigned(RecordTag::End));
  }
}

void DebugEncoder::location(const Metadata *Node) {
  if (!Node)
    return Out.number(unsigned(LocationTag::None));
  if (auto Seen = Locations.find(Node); Seen != Locations.end())
    return Out.number(unsigned(LocationTag::Latest) + Locations.size() - 1 - Seen->second);
  auto *Location = dyn_cast<DILocation>(Node);
  Writer::Nesting Level(Out);
  if (!Location || Out.tooDeep())
    return Out.refuse(Malformed);
  Out.number(unsigned(Location->isDistinct() ? LocationTag::Distinct : LocationTag::Uniqued));
  unsigned Origin = scope(Location->getRawScope()).Origin;
  if (Out.tooDeep())
    return;
  position(Origin, Location->getFile(), Location->getLine(), Location->getColumn());
  Out.number(Location->getAtomRank() << 1 | Location->isImplicitCode());
  Out.number(Location->getAtomGroup());
  location(Location->getRawInlinedAt());
  Locations.try_emplace(Node, Locations.size());
}

DebugEncoder::Scope DebugEncoder::scope(const Metadata *Node) {
  if (auto Seen = Scopes.find(Node); Seen != Scopes.end()) {
    Out.number(unsigned(ScopeTag::FirstKnown) + Seen->second.Index);
    return Seen->second;
  }
  Writer::Nesting Level(Out);
  if (!isa_and_nonnull<DILocalScope>(Node) || Out.tooDeep()) {
    Out.refuse(Malformed);
    return {};
  }
  unsigned Origin = 0;
  if (auto *Subprogram = dyn_cast<DISubprogram>(Node)) {
    Out.number(unsigned(ScopeTag::Subprogram));
    Origin = subprogram(*Subprogram);
  } else if (auto *Block = dyn_cast<DILexicalBlock>(Node)) {
    Out.number(unsigned(ScopeTag::Block));
    Origin = scope(Block->getRawScope()).Origin;
    if (Source && !Out.tooDeep()) {
      Source->Origins[Origin].Blocks.push_back(const_cast<DILexicalBlock *>(Block));
      Out.number(Source->Origins[Origin].Blocks.size());
    } else {
      Out.number(Block->getLine());
    }
  } else {
    auto *Part = cast<DILexicalBlockFile>(Node);
    // A change of file is part of a line's number.
    if (!Part->getDiscriminator())
      return scope(Part->getRawScope());
    Out.number(unsigned(ScopeTag::Discriminator));
    Origin = scope(Part->getRawScope()).Origin;
    Out.number(Part->getDiscriminator());
  }
  return Scopes.try_emplace(Node, Scope{Scopes.size(), Origin}).first->second;
}

unsigned DebugEncoder::subprogram(const DISubprogram &Subprogram) {
  unsigned Origin = 0;
  if (Source && Subprogram.isDefinition() &&
      Source->Units.contains(dyn_cast_or_null<DICompileUnit>(Subprogram.getRawUnit()))) {
    Origin = Source->Origins.size();
    Source->Origins.emplace_back(const_cast<DISubprogram *>(&Subprogram));
  } else if (Source || !StandIns || Subprogram.getName().getAsInteger(10, Origin) ||
             Origin >= StandIns->getNumOperands() || StandIns->getOperand(Origin) != &Subprogram) {
    Out.refuse("a subprogram that belongs to none of the compile units");
    return 0;
  }
  Out.Result.origins.push_back(Origin);
  auto *Signature = dyn_cast_or_null<DISubroutineType>(Subprogram.getRawType());
  auto *Types = Signature ? dyn_cast_or_null<MDTuple>(Signature->getRawTypeArray()) : nullptr;
  bool Variadic = Types && Types->getNumOperands() > 1 && !Types->operands().back();
  Out.number(Subprogram.getFlags() & (DINode::FlagAllCallsDescribed | DINode::FlagArtificial));
  Out.number(Variadic << 2 | Subprogram.getKeyInstructionsEnabled() << 1 | Subprogram.isOptimized());
  position(Origin, Subprogram.getFile(), Subprogram.getLine(), 0);
  position(Origin, Subprogram.getFile(), Subprogram.getScopeLine(), 0);
  return Origin;
}

void DebugEncoder::position(unsigned Origin, DIFile *File, unsigned Line, unsigned Column) {
  if (!Line) {
    Column = 0;
  } else if (Source) {
    auto &Lines = Source->Origins[Origin].Lines;
    auto *Entry = Lines.try_emplace({File, Line}).first;
    Line = Entry - Lines.begin() + 1;
    if (auto &Columns = Entry->second; Column) {
      unsigned Index = find(Columns, Column) - Columns.begin();
      if (Index == Columns.size())
        Columns.push_back(Column);
      Column = Index + 1;
    }
  } else {
    if (Line % StandIns->getNumOperands() != Origin)
      Out.refuse("a line that a pass moved to another subprogram");
    Line /= StandIns->getNumOperands();
  }
  Out.number(Line);
  Out.number(Column);
}

void DebugEncoder::local(const Metadata *Node) {
  if (Out.known(Locals, Node))
    return;
  auto *Variable = dyn_cast_or_null<DILocalVariable>(Node);
  auto *Label = dyn_cast_or_null<DILabel>(Node);
  if (!Variable && !Label)
    return Out.refuse(Malformed);
  unsigned Origin = scope(Variable ? Variable->getRawScope() : Label->getRawScope()).Origin;
  if (Out.tooDeep())
    return;
  if (Source) {
    Source->Origins[Origin].Locals.push_back(cast<DINode>(const_cast<Metadata *>(Node)));
    Out.number(Source->Origins[Origin].Locals.size());
  } else {
    Out.number(Variable ? Variable->getLine() : Label->getLine());
  }
  Out.number(Variable != nullptr);
  if (Variable) {
    Out.number(Variable->getArg());
    Out.number(Variable->getFlags() & (DINode::FlagArtificial | DINode::FlagObjectPointer));
    type(*Variable);
  }
  Locals.try_emplace(Node, Locals.size() + 1);
}

/// Passes ask whether a type is basic, and for its size. The form of a constant depends on its signedness.
void DebugEncoder::type(const DILocalVariable &Variable) {
  auto *Type = dyn_cast_or_null<DIType>(Variable.getRawType());
  if (!Type)
    return Out.number(unsigned(TypeTag::None));
  auto *Basic = dyn_cast<DIBasicType>(Type);
  if (Basic && Basic->getTag() == dwarf::DW_TAG_base_type) {
    Out.number(unsigned(TypeTag::Basic));
    Out.number(Basic->getEncoding());
  } else {
    Out.number(unsigned(TypeTag::Other));
    Out.number(DebugHandlerBase::isUnsignedDIType(Type) ? dwarf::DW_ATE_unsigned : dwarf::DW_ATE_signed);
  }
  Out.number(Variable.getSizeInBits().value_or(0));
}

void DebugEncoder::record(const DbgRecord &Record) {
  auto *Variable = dyn_cast<DbgVariableRecord>(&Record);
  Out.number(Variable ? unsigned(RecordTag::FirstVariable) + unsigned(Variable->getType())
                      : unsigned(RecordTag::Label));
  location(Record.getDebugLoc().getAsMDNode());
  if (!Variable)
    return local(cast<DbgLabelRecord>(Record).getRawLabel());
  local(Variable->getRawVariable());
  operand(Variable->getRawLocation());
  expression(Variable->getRawExpression());
  if (Variable->isDbgAssign()) {
    assignment(Variable->getRawAssignID());
    operand(Variable->getRawAddress());
    expression(Variable->getRawAddressExpression());
  }
}

/// 0 for no value, 1 for one, or 2 more than the length of a list.
void DebugEncoder::operand(const Metadata *Node) {
  if (auto *One = dyn_cast_or_null<ValueAsMetadata>(Node)) {
    Out.number(1);
    Out.observed(One->getValue());
  } else if (auto *List = dyn_cast_or_null<DIArgList>(Node)) {
    Out.number(2 + List->getArgs().size());
    for (const ValueAsMetadata *Each : List->getArgs())
      Out.observed(Each->getValue());
  } else {
    Out.number(0);
  }
}

void DebugEncoder::expression(const Metadata *Node) {
  auto *Expression = dyn_cast_or_null<DIExpression>(Node);
  if (!Expression)
    return Out.refuse(Malformed);
  Out.number(Expression->getNumElements());
  for (uint64_t Element : Expression->getElements())
    Out.number(Element);
}

void DebugEncoder::assignment(const Metadata *Node) {
  if (!Out.known(Assignments, Node))
    Assignments.try_emplace(Node, Assignments.size() + 1);
}

} // namespace optd
