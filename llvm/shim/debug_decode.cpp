// Canonical bytes to stand-ins. See debug.h; debug_encode.cpp writes the same fields in the same order.
#include "debug.h"
#include "llvm/IR/InstIterator.h"

using namespace llvm;

namespace optd {

static DICompileUnit *compileUnit(Module &M) { return *M.debug_compile_units_begin(); }

static DISubroutineType *signature(LLVMContext &Context, bool Variadic) {
  SmallVector<Metadata *, 2> Types(1 + Variadic, nullptr);
  return DISubroutineType::get(Context, DINode::FlagZero, 0, MDTuple::get(Context, Types));
}

void decodeCompileUnit(Reader &In, Module &M, unsigned Origins) {
  auto Kind = DICompileUnit::DebugEmissionKind(In.number());
  bool ForProfiling = In.number();
  if (Kind == DICompileUnit::NoDebug)
    return;
  LLVMContext &Context = M.getContext();
  M.getOrInsertNamedMetadata("llvm.dbg.cu")
      ->addOperand(DICompileUnit::getDistinct(
          Context, DISourceLanguageName(dwarf::DW_LANG_C99), DIFile::get(Context, "unit", ""), "", /*IsOptimized=*/true,
          "", 0, "", Kind, nullptr, nullptr, nullptr, nullptr, nullptr, 0, /*SplitDebugInlining=*/false, ForProfiling,
          DICompileUnit::DebugNameTableKind::None, /*RangesBaseAddress=*/false, "", ""));
  NamedMDNode *StandIns = M.getOrInsertNamedMetadata(OriginTable);
  while (Origins--)
    StandIns->addOperand(nullptr);
}

/// LLVM describes a call only if the callee has a subprogram.
void name_callee(GlobalValue *Global, uint32_t Member) {
  auto *F = dyn_cast<Function>(Global);
  if (!F || !F->isDeclaration() || F->isIntrinsic() || !has_debug_info(*F->getParent()))
    return;
  LLVMContext &Context = F->getContext();
  F->setSubprogram(DISubprogram::get(Context, nullptr, "@" + utostr(Member), F->getName(), nullptr, 0,
                                     signature(Context, false), 0, nullptr, 0, 0, DINode::FlagZero,
                                     DISubprogram::SPFlagOptimized, nullptr));
}

DebugDecoder::DebugDecoder(Reader &In, Module &M, rust::Slice<const uint32_t> Origins)
    : In(In), M(M), Context(M.getContext()), StandIns(M.getNamedMetadata(OriginTable)), NextOrigin(Origins.data()) {}

void DebugDecoder::function(Function &F) {
  if (In.number()) {
    auto *Subprogram = cast<DISubprogram>(scope().Node);
    F.setSubprogram(Subprogram);
    auto Retained = In.list<Metadata *>(In.number(), [&] { return local(); });
    Subprogram->replaceRetainedNodes(MDTuple::get(Context, Retained));
  }
  for (Instruction &I : instructions(F)) {
    I.setDebugLoc(location());
    while (unsigned Kind = In.number()) {
      if (RecordTag(Kind) == RecordTag::Assignment)
        I.setMetadata(LLVMContext::MD_DIAssignID, assignment());
      else
        I.getParent()->insertDbgRecordBefore(record(Kind), I.getIterator());
    }
  }
}

DILocation *DebugDecoder::location() {
  uint64_t Tag = In.number();
  if (Tag >= unsigned(LocationTag::Latest))
    return Locations[Locations.size() - 1 - (Tag - unsigned(LocationTag::Latest))];
  if (LocationTag(Tag) == LocationTag::None)
    return nullptr;
  auto [Within, Origin] = scope();
  unsigned Line = line(Origin);
  unsigned Column = In.number();
  unsigned Bits = In.number();
  uint64_t Atom = In.number();
  DILocation *InlinedAt = location();
  return Locations.emplace_back(
      LocationTag(Tag) == LocationTag::Distinct
          ? DILocation::getDistinct(Context, Line, Column, Within, InlinedAt, Bits & 1, Atom, Bits >> 1)
          : DILocation::get(Context, Line, Column, Within, InlinedAt, Bits & 1, Atom, Bits >> 1));
}

unsigned DebugDecoder::line(unsigned Origin) {
  uint64_t Number = In.number();
  uint64_t Line = Number ? Number * StandIns->getNumOperands() + Origin : 0;
  // A line table steps between lines by a signed 32-bit amount.
  In.Faithful &= Line <= INT32_MAX;
  return Line;
}

/// Blocks and variables are uniqued, so all the bodies of a job agree on those of one origin.
DebugDecoder::Scope DebugDecoder::scope() {
  uint64_t Tag = In.number();
  if (Tag >= unsigned(ScopeTag::FirstKnown))
    return Scopes[Tag - unsigned(ScopeTag::FirstKnown)];
  if (ScopeTag(Tag) == ScopeTag::Subprogram)
    return Scopes.emplace_back(subprogram());
  auto [Parent, Origin] = scope();
  if (ScopeTag(Tag) == ScopeTag::Block)
    return Scopes.emplace_back(Scope{DILexicalBlock::get(Context, Parent, Parent->getFile(), In.number(), 0), Origin});
  return Scopes.emplace_back(Scope{DILexicalBlockFile::get(Context, Parent, Parent->getFile(), In.number()), Origin});
}

DebugDecoder::Scope DebugDecoder::subprogram() {
  unsigned Origin = *NextOrigin++;
  auto Flags = DINode::DIFlags(In.number());
  unsigned Bits = In.number();
  unsigned Lines[2];
  for (unsigned &Line : Lines) {
    Line = line(Origin);
    In.number();
  }
  if (!StandIns->getOperand(Origin)) {
    std::string Name = utostr(Origin);
    DIFile *File = DIFile::get(Context, Name, "");
    auto Kind = DISubprogram::toSPFlags(/*IsLocalToUnit=*/true, /*IsDefinition=*/true, /*IsOptimized=*/Bits & 1);
    StandIns->setOperand(Origin, DISubprogram::getDistinct(Context, File, Name, "", File, Lines[0],
                                                           signature(Context, Bits & 4), Lines[1], nullptr, 0, 0, Flags,
                                                           Kind, compileUnit(M), nullptr, nullptr, nullptr, nullptr,
                                                           nullptr, "", /*UsesKeyInstructions=*/Bits & 2));
  }
  return {cast<DISubprogram>(StandIns->getOperand(Origin)), Origin};
}

DINode *DebugDecoder::local() {
  if (uint64_t Known = In.number())
    return Locals[Known - 1];
  DILocalScope *Within = scope().Node;
  unsigned Number = In.number();
  if (!In.number())
    return Locals.emplace_back(DILabel::get(Context, Within, "label", Within->getFile(), Number, 0, false, {}));
  unsigned Argument = In.number();
  auto Flags = DINode::DIFlags(In.number());
  return Locals.emplace_back(
      DILocalVariable::get(Context, Within, "", Within->getFile(), Number, type(), Argument, Flags, 0, nullptr));
}

DIType *DebugDecoder::type() {
  auto Tag = TypeTag(In.number());
  if (Tag == TypeTag::None)
    return nullptr;
  unsigned Encoding = In.number();
  DIType *Basic = DIBasicType::get(Context, dwarf::DW_TAG_base_type, "", In.number(), 0, Encoding, DINode::FlagZero);
  if (Tag == TypeTag::Basic)
    return Basic;
  return DIDerivedType::get(Context, dwarf::DW_TAG_typedef, "", nullptr, 0, nullptr, Basic, uint64_t(0), 0, uint64_t(0),
                            std::nullopt, std::nullopt, DINode::FlagZero);
}

DbgRecord *DebugDecoder::record(unsigned Kind) {
  DILocation *Location = location();
  DINode *Local = local();
  if (RecordTag(Kind) == RecordTag::Label)
    return DbgLabelRecord::createUnresolvedDbgLabelRecord(Local, Location);
  auto Type = DbgVariableRecord::LocationType(Kind - unsigned(RecordTag::FirstVariable));
  Metadata *Value = operand();
  DIExpression *Expression = expression();
  bool Assigns = Type == DbgVariableRecord::LocationType::Assign;
  DIAssignID *Assignment = Assigns ? assignment() : nullptr;
  Metadata *Address = Assigns ? operand() : nullptr;
  return DbgVariableRecord::createUnresolvedDbgVariableRecord(Type, Value, Local, Expression, Assignment, Address,
                                                              Assigns ? expression() : nullptr, Location);
}

Metadata *DebugDecoder::operand() {
  auto One = [&] { return ValueAsMetadata::get(In.observed()); };
  uint64_t Tag = In.number();
  if (Tag == 0)
    return MDTuple::get(Context, {});
  if (Tag == 1)
    return One();
  return DIArgList::get(Context, In.list<ValueAsMetadata *>(Tag - 2, One));
}

DIExpression *DebugDecoder::expression() {
  return DIExpression::get(Context, In.list<uint64_t>(In.number(), [&] { return In.number(); }));
}

DIAssignID *DebugDecoder::assignment() {
  uint64_t Known = In.number();
  return Known ? Assignments[Known - 1] : Assignments.emplace_back(DIAssignID::getDistinct(Context));
}

} // namespace optd
