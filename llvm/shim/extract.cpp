// Cuts an input down to its unsplit group, and leaves nothing in it that an edit elsewhere could change.
#include "codec.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/BinaryFormat/Dwarf.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/TypeFinder.h"

using namespace llvm;

namespace optd {
namespace {

/// A callee is copied in if it has at most this many instructions before any pass, this many calls from the group.
constexpr unsigned SmallCallee = 60, CalleeDepth = 4;
constexpr uint64_t SmallConstant = 4096;

/// In the order of `Ir::globals`.
std::vector<GlobalValue *> symbolsOf(Module &M) {
  std::vector<GlobalValue *> All;
  for (GlobalValue &Global : concat<GlobalValue>(M.globals(), M.functions(), M.aliases(), M.ifuncs()))
    All.push_back(&Global);
  return All;
}

/// Puts a declaration in the place of an alias or an ifunc, which is left nameless and unused.
GlobalValue *declareInstead(GlobalValue &Global) {
  Module &M = *Global.getParent();
  GlobalValue *Declared = nullptr;
  auto *Target = Global.isInterposable() ? nullptr : dyn_cast<GlobalVariable>(Global.getOperand(0));
  if (auto *Type = dyn_cast<FunctionType>(Global.getValueType()))
    Declared = Function::Create(Type, GlobalValue::ExternalLinkage, Global.getAddressSpace(), "", &M);
  else if (Target && !Target->isDeclaration() && !Target->isInterposable())
    // `_FORTIFY_SOURCE` needs its size, which only a definition makes certain.
    Declared = new GlobalVariable(M, Target->getValueType(), false, GlobalValue::AvailableExternallyLinkage,
                                  Constant::getNullValue(Target->getValueType()), "", nullptr,
                                  Global.getThreadLocalMode(), Global.getAddressSpace(),
                                  /*isExternallyInitialized=*/true);
  else
    Declared = new GlobalVariable(M, Global.getValueType(), false, GlobalValue::ExternalLinkage, nullptr, "", nullptr,
                                  Global.getThreadLocalMode(), Global.getAddressSpace());
  Declared->takeName(&Global);
  Declared->setVisibility(Global.getVisibility());
  Declared->setDSOLocal(Global.isDSOLocal());
  // LLVM takes two declarations to have different addresses unless one is `unnamed_addr`.
  Declared->setUnnamedAddr(GlobalValue::UnnamedAddr::Global);
  Global.replaceAllUsesWith(Declared);
  return Declared;
}

/// Makes a definition one that another piece emits. With `KeepBody`, passes can still look into it.
void leaveToOthers(GlobalObject &Object, bool KeepBody) {
  bool IsReplaceable = Object.isInterposable();
  if (IsReplaceable)
    Object.setUnnamedAddr(GlobalValue::UnnamedAddr::Global);
  Object.setComdat(nullptr);
  if (auto *F = dyn_cast<Function>(&Object)) {
    // On a declaration, LLVM would take this to mean that it calls nothing in the module.
    F->removeFnAttr(Attribute::NoCallback);
    if (!KeepBody)
      F->deleteBody();
    else if (IsReplaceable && !F->hasFnAttribute(Attribute::AlwaysInline))
      F->addFnAttr(Attribute::NoInline);
  } else {
    auto &Variable = cast<GlobalVariable>(Object);
    Variable.eraseMetadataIf([](unsigned Kind, MDNode *) { return Kind != LLVMContext::MD_dbg; });
    if (!KeepBody) {
      // `_FORTIFY_SOURCE` needs a variable's size, which only a definition makes certain.
      Variable.setInitializer(IsReplaceable ? nullptr : Constant::getNullValue(Variable.getValueType()));
      Variable.setExternallyInitialized(!IsReplaceable);
    }
  }
  Object.setLinkage(Object.isDeclaration() ? GlobalValue::ExternalLinkage : GlobalValue::AvailableExternallyLinkage);
}

bool hasLabelsTaken(const Function &F) {
  return any_of(F, [](const BasicBlock &Block) { return Block.hasAddressTaken(); });
}

/// An `await_suspend` wrapper is an argument until its coroutine is split, and a callee afterwards.
bool isCall(const Use &U) {
  auto *Call = dyn_cast<CallBase>(U.getUser());
  return Call &&
         (Call->isCallee(&U) || is_contained({Intrinsic::coro_await_suspend_void, Intrinsic::coro_await_suspend_bool,
                                              Intrinsic::coro_await_suspend_handle},
                                             Call->getIntrinsicID()));
}

/// Decides which symbols stay, and which of those keep their bodies.
class Selection {
public:
  explicit Selection(const Extraction &Wanted) : Wanted(Wanted) {}

  /// In an order that depends on the group alone.
  SetVector<GlobalValue *> Symbols;
  DenseSet<GlobalValue *> Definitions, Copies;

  /// False if a body cannot be read.
  bool close() {
    for (GlobalValue *Global : Symbols)
      Pending.emplace_back(Global, 0);
    for (size_t Next = 0; Next < Pending.size(); ++Next) {
      auto [Global, Depth] = Pending[Next];
      if (!load_body(Global))
        return false;
      for (const Mention &Each : survey_body(Global).mentions) {
        Symbols.insert(Each.global);
        if (!Definitions.contains(Each.global) && !Copies.contains(Each.global) && isWorthCopying(Each, Depth)) {
          Copies.insert(Each.global);
          Pending.emplace_back(Each.global, Depth + !mustInline(Each));
        }
      }
    }
    return true;
  }

private:
  static bool mustInline(const Mention &Use) {
    auto *F = dyn_cast<Function>(Use.global);
    return F && (Use.uses & ForcedInline || F->hasFnAttribute(Attribute::AlwaysInline));
  }

  bool isWorthCopying(const Mention &Use, unsigned Depth) {
    GlobalValue *Global = Use.global;
    if (Global->isDeclaration() || !Wanted.inlines)
      return false;
    if (auto *Variable = dyn_cast<GlobalVariable>(Global))
      return Wanted.optimizes && Variable->isConstant() && isSmall(*Variable);
    auto *F = dyn_cast<Function>(Global);
    if (!F || !mustInline(Use))
      return F && Wanted.optimizes && Use.uses & Called && Depth < CalleeDepth && isSmall(*F);
    return load_body(F) && !hasLabelsTaken(*F);
  }

  bool isSmall(GlobalVariable &Variable) {
    return remembered(&Variable, [&] {
      Traits Found = traits(&Variable);
      return Found.plain_data && Found.bytes <= SmallConstant && survey_body(&Variable).mentions.empty();
    });
  }

  bool isSmall(Function &F) {
    return remembered(&F, [&] {
      if (F.isInterposable() || F.hasFnAttribute(Attribute::NoInline) || F.isPresplitCoroutine() || !load_body(&F))
        return false;
      Encoded Found = survey_body(&F);
      return Found.cost <= SmallCallee && Found.assembly.empty() && !hasLabelsTaken(F);
    });
  }

  bool remembered(GlobalValue *Global, function_ref<bool()> Find) {
    auto [Slot, IsNew] = Small.try_emplace(Global);
    if (IsNew)
      Slot->second = Find();
    return Slot->second;
  }

  const Extraction &Wanted;
  std::vector<std::pair<GlobalValue *, unsigned>> Pending;
  DenseMap<GlobalValue *, bool> Small;
};

/// As two declarations, a variable and its alias would seem to be two objects.
void resolveAliases(Module &M, const Selection &Kept) {
  auto IsFixed = [](const GlobalValue &Global) { return !Global.isInterposable() && Global.isDSOLocal(); };
  for (GlobalAlias &Alias : M.aliases())
    if (auto *Target = dyn_cast<GlobalVariable>(Alias.getAliasee());
        Target && IsFixed(Alias) && IsFixed(*Target) && !Kept.Definitions.contains(&Alias))
      Alias.replaceAllUsesWith(Target);
}

void eraseAllBut(Module &M, const SetVector<GlobalValue *> &Kept) {
  std::vector<GlobalValue *> Others = symbolsOf(M);
  erase_if(Others, [&](GlobalValue *Global) { return Kept.contains(Global); });
  for (GlobalValue *Global : Others) {
    if (auto *F = dyn_cast<Function>(Global))
      F->dropAllReferences();
    else if (auto *Variable = dyn_cast<GlobalVariable>(Global))
      Variable->dropAllReferences();
    else
      Global->dropAllReferences();
  }
  for (GlobalValue *Global : Others)
    Global->eraseFromParent();
}

void moveToEnd(Module &M, GlobalValue *Global) {
  Global->removeFromParent();
  if (auto *F = dyn_cast<Function>(Global))
    M.getFunctionList().push_back(F);
  else if (auto *Variable = dyn_cast<GlobalVariable>(Global))
    M.insertGlobalVariable(Variable);
  else if (auto *Alias = dyn_cast<GlobalAlias>(Global))
    M.insertAlias(Alias);
  else
    M.insertIFunc(cast<GlobalIFunc>(Global));
}

/// Leaves the compile units with what the functions here need. The input's skeleton describes all else.
class DebugInfoTrimmer {
public:
  explicit DebugInfoTrimmer(Module &M) : M(M), Context(M.getContext()) {}

  void run() {
    NamedMDNode *List = M.getNamedMetadata("llvm.dbg.cu");
    if (!List)
      return;
    trimUnits();
    for (GlobalObject &Object : M.global_objects())
      visitAttachments(Object);
    for (Function &F : M)
      for (Instruction &I : instructions(F))
        visit(I);
    while (!Stack.empty())
      dropChecksums(*Stack.pop_back_val());
    List->clearOperands();
    for (DICompileUnit *Unit : Units)
      List->addOperand(Unit);
    if (Units.empty())
      List->eraseFromParent();
  }

private:
  /// A debugger finds a function's static variables only through the function.
  DenseMap<DICompileUnit *, SmallVector<Metadata *>> staticLocals() {
    DenseSet<DISubprogram *> Here;
    for (Function &F : M)
      if (!F.isDeclarationForLinker() && F.getSubprogram())
        Here.insert(F.getSubprogram());
    DenseMap<DICompileUnit *, SmallVector<Metadata *>> Locals;
    for (GlobalVariable &Variable : M.globals()) {
      SmallVector<DIGlobalVariableExpression *, 1> Descriptions;
      Variable.getDebugInfo(Descriptions);
      Variable.eraseMetadata(LLVMContext::MD_dbg);
      for (DIGlobalVariableExpression *Description : Descriptions) {
        auto *Scope = dyn_cast_or_null<DILocalScope>(Description->getVariable()->getScope());
        if (Scope && Here.contains(Scope->getSubprogram())) {
          Variable.addDebugInfo(Description);
          Locals[Scope->getSubprogram()->getUnit()].push_back(Description);
        }
      }
    }
    return Locals;
  }

  void trimUnits() {
    auto Locals = staticLocals();
    for (MDNode *Node : M.getNamedMetadata("llvm.dbg.cu")->operands()) {
      auto *Unit = cast<DICompileUnit>(Node);
      SmallVector<Metadata *> Namespaces;
      for (DIImportedEntity *Import : Unit->getImportedEntities())
        if (Import->getTag() == dwarf::DW_TAG_imported_module)
          Namespaces.push_back(Import);
      Unit->replaceImportedEntities(MDTuple::get(Context, Namespaces));
      Unit->replaceGlobalVariables(MDTuple::get(Context, Locals.lookup(Unit)));
      Unit->replaceEnumTypes(nullptr);
      Unit->replaceRetainedTypes(nullptr);
    }
  }

  void visit(Metadata *Item) {
    if (auto *Node = dyn_cast_or_null<MDNode>(Item); Node && Seen.insert(Node).second)
      Stack.push_back(Node);
  }

  template <typename Holder> void visitAttachments(const Holder &From) {
    SmallVector<std::pair<unsigned, MDNode *>, 4> All;
    From.getAllMetadata(All);
    for (MDNode *Node : make_second_range(All))
      visit(Node);
  }

  void visit(Instruction &I) {
    visitAttachments(I);
    for (DbgRecord &Record : I.getDbgRecordRange()) {
      visit(Record.getDebugLoc().getAsMDNode());
      if (auto *Variable = dyn_cast<DbgVariableRecord>(&Record))
        visit(Variable->getRawVariable());
      else
        visit(cast<DbgLabelRecord>(Record).getRawLabel());
    }
  }

  /// A file's checksum changes with every edit.
  void dropChecksums(MDNode &Node) {
    if (auto *Unit = dyn_cast<DICompileUnit>(&Node))
      Units.push_back(Unit);
    for (unsigned Index = 0; Index < Node.getNumOperands(); ++Index) {
      if (auto *File = dyn_cast_or_null<DIFile>(Node.getOperand(Index)))
        Node.replaceOperandWith(Index, DIFile::get(Context, File->getFilename(), File->getDirectory()));
      else
        visit(Node.getOperand(Index));
    }
  }

  Module &M;
  LLVMContext &Context;
  DenseSet<MDNode *> Seen;
  SmallVector<MDNode *> Stack;
  SmallVector<DICompileUnit *> Units;
};

/// Only the debug info of a coroutine's frame shows the names of structs. Those are numbered afresh, and others go.
void renameStructs(Module &M) {
  std::vector<std::pair<StructType *, std::string>> Stems;
  if (any_of(M, [](const Function &F) { return F.isPresplitCoroutine() && F.getSubprogram(); })) {
    TypeFinder Used;
    Used.run(M, /*onlyNamed=*/true);
    for (StructType *Struct : Used) {
      auto [Stem, Suffix] = Struct->getName().rsplit('.');
      Stems.emplace_back(Struct, all_of(Suffix, isDigit) ? Stem : Struct->getName());
    }
  }
  for (StructType *Struct : M.getIdentifiedStructTypes())
    Struct->setName("");
  StringMap<unsigned> Counts;
  for (const auto &[Struct, Stem] : Stems) {
    unsigned Count = Counts[Stem]++;
    Struct->setName(Count ? Stem + "." + utostr(Count) : Stem);
  }
}

/// Front ends number names, and `!srcloc` is an offset into the source.
void dropIncidentals(Module &M) {
  M.setModuleIdentifier("");
  M.setSourceFileName("");
  for (NamedMDNode &List : make_early_inc_range(M.named_metadata()))
    if (!is_contained({"llvm.dbg.cu", "llvm.module.flags", "llvm.errno.tbaa"}, List.getName()))
      List.eraseFromParent();
  renameStructs(M);
  const unsigned Kinds[] = {M.getMDKindID("srcloc"), M.getMDKindID("heapallocsite")};
  for (Function &F : M) {
    for (Argument &A : F.args())
      A.setName("");
    for (BasicBlock &Block : F)
      Block.setName("");
    for (Instruction &I : instructions(F)) {
      I.setName("");
      for (unsigned Kind : Kinds)
        I.setMetadata(Kind, nullptr);
    }
  }
}

class Extractor {
public:
  Extractor(Module &M, const Extraction &Wanted) : M(M), Wanted(Wanted), Kept(Wanted) {}

  rust::Vec<uint32_t> run(rust::String &Problem) {
    if (!select()) {
      Problem = "the input does not have the definitions of its unsplit group";
      return {};
    }
    declareTheRest();
    for (GlobalValue *Global : Kept.Symbols)
      moveToEnd(M, Global);
    keepInlinedToItself();
    return nameMembers();
  }

private:
  bool select() {
    std::vector<GlobalValue *> All = symbolsOf(M);
    for (auto [Number, Global] : enumerate(All)) {
      Numbers[Global] = Number;
      if (Global->hasLocalLinkage())
        Statics.insert(Global);
      if (Global->hasLocalLinkage() || Global->hasLinkOnceLinkage())
        Discardable.insert(Global);
    }
    for (uint32_t Number : Wanted.definitions) {
      if (Number >= All.size() || All[Number]->isDeclaration())
        return false;
      Kept.Definitions.insert(All[Number]);
      Kept.Symbols.insert(All[Number]);
    }
    SmallVector<GlobalValue *> Listed;
    for (bool ForCompiler : {false, true})
      collectUsedGlobalVariables(M, Listed, ForCompiler);
    for (GlobalValue *Global : Listed)
      Discardable.erase(Global);

    resolveAliases(M, Kept);
    if (!Kept.close())
      return false;
    for (uint32_t Number : Wanted.spelled) {
      if (Number >= All.size())
        return false;
      Spelled.insert(All[Number]);
      // If assembly defines it, it does so with the visibility that this declaration gives it.
      if (All[Number]->isDeclaration() &&
          (!All[Number]->hasDefaultVisibility() || All[Number]->hasExternalWeakLinkage()))
        Kept.Symbols.insert(All[Number]);
    }
    return all_of(Kept.Symbols, [&](GlobalValue *Global) { return Numbers.contains(Global); });
  }

  void declareTheRest() {
    SetVector<GlobalValue *> Symbols;
    for (GlobalValue *Global : Kept.Symbols) {
      if (Kept.Definitions.contains(Global) || Global->isDeclaration()) {
        Symbols.insert(Global);
      } else if (isa<Function, GlobalVariable>(Global)) {
        leaveToOthers(cast<GlobalObject>(*Global), Kept.Copies.contains(Global));
        Symbols.insert(Global);
      } else {
        GlobalValue *Declared = declareInstead(*Global);
        Numbers.insert({Declared, Numbers.lookup(Global)});
        if (Statics.contains(Global))
          Statics.insert(Declared);
        if (Spelled.contains(Global))
          Spelled.insert(Declared);
        Symbols.insert(Declared);
      }
    }
    Kept.Symbols = std::move(Symbols);
    eraseAllBut(M, Kept.Symbols);
  }

  /// A function that must be inlined may not compile by itself, as when its assembly takes a parameter for a constant.
  /// If it is only called, it becomes a static of the piece, so that no one has to emit it.
  void keepInlinedToItself() {
    for (Function &F : M) {
      F.removeDeadConstantUsers();
      if (Wanted.inlines && !F.isDeclaration() && F.hasFnAttribute(Attribute::AlwaysInline) &&
          Discardable.contains(&F) && !Spelled.contains(&F) && !F.getName().contains("__optd.") &&
          all_of(F.uses(), isCall)) {
        F.setComdat(nullptr);
        F.setLinkage(GlobalValue::InternalLinkage);
        Own.insert(&F);
      }
    }
  }

  rust::Vec<uint32_t> nameMembers() {
    std::vector<GlobalValue *> Members = symbolsOf(M);
    erase_if(Members, [&](GlobalValue *Global) { return Own.contains(Global); });
    auto IsNameless = [&](GlobalValue *Global) { return Statics.contains(Global) && !Spelled.contains(Global); };
    for (GlobalValue *Global : make_filter_range(Members, IsNameless))
      Global->setName("");

    rust::Vec<uint32_t> Result;
    for (auto [Position, Global] : enumerate(Members)) {
      Result.push_back(Numbers.lookup(Global));
      if (IsNameless(Global))
        Global->setName("__optd." + Twine(Position) + "_");
      if (Global->hasLocalLinkage())
        Global->setLinkage(GlobalValue::ExternalLinkage);
      if (Statics.contains(Global))
        Global->setVisibility(GlobalValue::HiddenVisibility);
    }
    return Result;
  }

  Module &M;
  const Extraction &Wanted;
  Selection Kept;
  DenseMap<GlobalValue *, uint32_t> Numbers;
  /// As the input has them.
  DenseSet<GlobalValue *> Statics, Discardable;
  DenseSet<GlobalValue *> Spelled, Own;
};

} // namespace

/// Returns the input's number for each symbol that is left and is not local. Bodies may still be in the bitcode.
rust::Vec<uint32_t> reduce_to_group(Module &M, const Extraction &Wanted, rust::String &Problem) {
  rust::Vec<uint32_t> Members = Extractor(M, Wanted).run(Problem);
  if (Problem.empty())
    Problem = verify(M, /*Forgiving=*/true);
  if (Problem.empty()) {
    dropIncidentals(M);
    DebugInfoTrimmer(M).run();
  }
  return Members;
}

/// False if a name is taken.
bool rename_all(Module &, rust::Slice<const Handle> Globals, Names Wanted) {
  for (size_t Index = 0; Index < Globals.size(); ++Index) {
    StringRef Name = view(rust::Str(Wanted[Index]));
    Globals[Index].global->setName(Name);
    if (Globals[Index].global->getName() != Name)
      return false;
  }
  return true;
}

/// For the members that another piece defines. May put a declaration of the same name in the place of one.
void leave_to_others(Module &, rust::Slice<const Handle> Members) {
  SmallVector<GlobalObject *> Objects;
  SmallVector<GlobalValue *> Aliases;
  for (Handle Each : Members) {
    if (!isa<Function, GlobalVariable>(Each.global))
      Aliases.push_back(Each.global);
    else if (!Each.global->isDeclarationForLinker())
      Objects.push_back(cast<GlobalObject>(Each.global));
  }
  for (GlobalValue *Alias : Aliases)
    declareInstead(*Alias);
  for (GlobalValue *Alias : Aliases)
    Alias->eraseFromParent();
  for (GlobalObject *Object : Objects) {
    auto *F = dyn_cast<Function>(Object);
    leaveToOthers(*Object, F && !hasLabelsTaken(*F));
  }
}

/// Gives a group the target and the flags of its program.
void copy_settings(const Module &From, Module &To) {
  copy_target(From, To);
  NamedMDNode *Flags = To.getOrInsertModuleFlagsMetadata();
  Flags->clearOperands();
  if (const NamedMDNode *Program = From.getModuleFlagsMetadata())
    for (const MDNode *Flag : Program->operands())
      Flags->addOperand(const_cast<MDNode *>(Flag));
}

/// Empty unless it is a function whose debug info has one.
rust::String linkage_name(GlobalValue *Global) {
  auto *F = dyn_cast<Function>(Global);
  return lossy(F && F->getSubprogram() ? F->getSubprogram()->getLinkageName() : "");
}

} // namespace optd
