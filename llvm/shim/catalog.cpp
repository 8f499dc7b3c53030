// An input's real debug info, in the form from which an object's is put together.
//
// LLVM writes it as DWARF, once for the whole module and with no code: the *skeleton*. It has the types, the
// variables, and each subprogram in its abstract form. Markers, whose names start with byte 1, say which entry is
// which; link/src/dwarf/skeleton.rs reads and removes them.
#include "debug.h"
#include "llvm/IR/IRBuilder.h"

using namespace llvm;

namespace optd {

Catalog::Catalog() : All(std::make_unique<Contents>()) {}
Catalog::~Catalog() = default;

static const char *obstacle(const DICompileUnit *Unit, bool Splits) {
  if (!Unit)
    return "a list of compile units with something else in it";
  if ((!Splits && !Unit->getSplitDebugFilename().empty()) || Unit->getDWOId())
    return "split DWARF";
  if (Unit->getMacros().size())
    return "macro info";
  if (!is_contained({DICompileUnit::FullDebug, DICompileUnit::LineTablesOnly}, Unit->getEmissionKind()))
    return "source locations that are not for DWARF";
  return nullptr;
}

static const char *obstacle(const Module &M, bool Splits) {
  const NamedMDNode *Units = M.getNamedMetadata("llvm.dbg.cu");
  if (!Units->getNumOperands())
    return "an empty list of compile units";
  if (getDebugMetadataVersionFromModule(M) != DEBUG_METADATA_VERSION)
    return "debug metadata of another version";
  for (const MDNode *Unit : Units->operands())
    if (const char *Found = obstacle(dyn_cast_or_null<DICompileUnit>(Unit), Splits))
      return Found;
  if (!is_contained({0U, 4U, 5U}, M.getDwarfVersion()) || M.isDwarf64() || M.getCodeViewFlag())
    return "debug info other than 32-bit DWARF 4 or 5";
  return nullptr;
}

std::unique_ptr<Catalog> open_catalog(Module &M, bool Optimizing, bool Splits, rust::String &Obstacle) {
  if (const char *Found = obstacle(M, Splits)) {
    Obstacle = Found;
    return nullptr;
  }
  auto Opened = std::make_unique<Catalog>();
  Opened->All->Units.insert_range(M.debug_compile_units());
  auto IsFull = [](const DICompileUnit *Unit) { return Unit->getEmissionKind() == DICompileUnit::FullDebug; };
  // The pass that starts tracking sets this, and only in its own job's module.
  if (Optimizing && any_of(Opened->All->Units, IsFull))
    M.setModuleFlag(Module::Max, "debug-info-assignment-tracking", ConstantInt::getTrue(M.getContext()));
  return Opened;
}

namespace {

/// Numbers things in the order in which they are first seen.
template <typename T> struct Numbered : MapVector<T, uint32_t> {
  uint32_t number(T Item) { return this->try_emplace(Item, this->size()).first->second; }
};

class SkeletonBuilder {
public:
  SkeletonBuilder(const Catalog::Contents &Source, const Module &Input)
      : Source(Source), Context(Input.getContext()), M("", Context) {
    M.setTargetTriple(Input.getTargetTriple());
    M.setDataLayout(Input.getDataLayout());
    for (StringRef Flag : {"Dwarf Version", "Debug Info Version"})
      if (Metadata *Value = Input.getModuleFlag(Flag))
        M.addModuleFlag(Module::Warning, Flag, Value);
    for (DICompileUnit *Unit : Source.Units)
      M.getOrInsertNamedMetadata("llvm.dbg.cu")->addOperand(Unit);
  }

  SourceMap sourceMap(const Origin &From) {
    DICompileUnit *Unit = From.Subprogram->getUnit();
    SourceMap Result{Subprograms.number(From.Subprogram), file(Unit, From.Subprogram->getFile()), {}, {}, {}};
    for (const auto &[Position, Columns] : From.Lines) {
      Result.lines.push_back({file(Unit, Position.first), Position.second, uint32_t(Result.columns.size())});
      copy(Columns, std::back_inserter(Result.columns));
    }
    for (DINode *Local : From.Locals)
      Result.locals.push_back(Locals.number(Local));
    return Result;
  }

  /// Gives a symbol that debug info refers to a twin, named as `optd_jobs::placeholder` would name it. Returns its
  /// subprogram's number, plus one.
  uint32_t symbol(GlobalValue &Global, size_t Index) {
    SmallVector<DIGlobalVariableExpression *, 1> Descriptions;
    if (auto *Variable = dyn_cast<GlobalVariable>(&Global))
      Variable->getDebugInfo(Descriptions);
    if (!Descriptions.empty() || Global.isUsedByMetadata()) {
      Type *Byte = Type::getInt8Ty(Context);
      auto *Twin = new GlobalVariable(M, Byte, false, GlobalValue::ExternalLinkage, Constant::getNullValue(Byte),
                                      "__optd." + Twine(Index) + "_", nullptr, Global.getThreadLocalMode(),
                                      Global.getAddressSpace());
      for (DIGlobalVariableExpression *Description : Descriptions)
        Twin->addDebugInfo(Description);
      if (Global.isUsedByMetadata())
        ValueAsMetadata::handleRAUW(&Global, Twin);
    }
    DISubprogram *Subprogram = Source.Definitions.lookup(&Global);
    if (auto *F = dyn_cast<Function>(&Global); F && !Subprogram)
      Subprogram = dyn_cast_or_null<DISubprogram>(F->getMetadata(LLVMContext::MD_dbg));
    if (!Subprogram)
      return 0;
    if (DICompileUnit *Caller = Source.CalledFrom.lookup(&Global))
      DeclaredIn.try_emplace(Subprogram, Caller);
    return Subprograms.number(Subprogram) + 1;
  }

  Module &finish() {
    markLocals();
    inlineEverything();
    markTheRest();
    return M;
  }

private:
  /// A file's directory may be relative to its unit's.
  uint32_t file(DICompileUnit *Unit, DIFile *File) { return Files.number({Unit, File ? File : Unit->getFile()}); }

  DICompileUnit *unitOf(DISubprogram *Subprogram) const {
    return Subprogram->isDefinition() ? Subprogram->getUnit() : DeclaredIn.lookup_or(Subprogram, Source.Units.front());
  }

  /// An abstract subprogram has the variables and labels that it retains.
  void markLocals() {
    DenseMap<DISubprogram *, SetVector<Metadata *>> Retained;
    for (DISubprogram *Subprogram : make_first_range(Subprograms))
      if (auto *List = dyn_cast_or_null<MDTuple>(Subprogram->getRawRetainedNodes()))
        Retained[Subprogram].insert_range(List->operands());
    for (const Origin &Each : Source.Origins)
      Retained[Each.Subprogram].insert_range(Each.Locals);
    for (DISubprogram *Subprogram : make_first_range(Subprograms)) {
      if (!Subprogram->isDefinition())
        continue;
      ArrayRef<Metadata *> Nodes = Retained[Subprogram].getArrayRef();
      for (Metadata *Node : Nodes)
        if (isa_and_nonnull<DILocalVariable, DILabel>(Node))
          Locals.number(cast<DINode>(Node));
      Subprogram->replaceRetainedNodes(MDTuple::get(Context, Nodes));
    }
    constexpr unsigned NameOperand = 1;
    for (auto [Local, Number] : Locals) {
      auto *Name = dyn_cast_or_null<MDString>(Local->getOperand(NameOperand));
      std::string Marked = "\1" + utostr(Number) + " " + (Name ? Name->getString().str() : "");
      Local->replaceOperandWith(NameOperand, MDString::get(Context, Marked));
    }
  }

  /// LLVM writes the abstract form of what it finds inlined, so one function gets an instruction of each.
  void inlineEverything() {
    DICompileUnit *Unit = Source.Units.front();
    DIFile *File = Unit->getFile();
    auto *Signature = DISubroutineType::get(Context, DINode::FlagZero, 0, MDTuple::get(Context, {nullptr}));
    auto *Host = DISubprogram::getDistinct(Context, File, "host", "", File, 1, Signature, 1, nullptr, 0, 0,
                                           DINode::FlagZero, DISubprogram::SPFlagDefinition, Unit);
    IRBuilder<> Builder(Context);
    auto *F = Function::Create(FunctionType::get(Builder.getVoidTy(), false), GlobalValue::ExternalLinkage, "host", M);
    for (auto Kind : {Attribute::OptimizeNone, Attribute::NoInline, Attribute::NoUnwind})
      F->addFnAttr(Kind);
    F->setSubprogram(Host);
    Builder.SetInsertPoint(BasicBlock::Create(Context, "", F));
    Value *Slot = Builder.CreateAlloca(Builder.getInt8Ty());
    DILocation *Call = DILocation::get(Context, 1, 0, Host);
    for (DISubprogram *Subprogram : make_first_range(Subprograms))
      if (Subprogram->isDefinition())
        Builder.CreateStore(Builder.getInt8(0), Slot, /*isVolatile=*/true)
            ->setDebugLoc(DILocation::get(Context, 0, 0, Subprogram, Call));
    Builder.CreateRetVoid()->setDebugLoc(Call);
  }

  /// An imported declaration can point at any entry, and puts its file into the line table's list.
  void markTheRest() {
    DenseMap<DICompileUnit *, SmallVector<Metadata *, 0>> Imports;
    auto Mark = [&](DICompileUnit *Unit, const Twine &Name, DINode *Entity, DIFile *File = nullptr) {
      Imports[Unit].push_back(DIImportedEntity::get(Context, dwarf::DW_TAG_imported_declaration, Unit, Entity, File,
                                                    File ? 1 : 0, ("\1" + Name).str()));
    };
    for (DICompileUnit *Unit : Source.Units)
      Imports[Unit].append(Unit->getImportedEntities().begin(), Unit->getImportedEntities().end());
    for (auto [Subprogram, Number] : Subprograms)
      Mark(unitOf(Subprogram), "s" + Twine(Number), Subprogram);
    DIType *Anything = DIBasicType::get(Context, dwarf::DW_TAG_unspecified_type, "file");
    for (auto [File, Number] : Files)
      Mark(File.first, "f" + Twine(Number), Anything, File.second);
    for (DICompileUnit *Unit : Source.Units) {
      for (DICompositeType *Enumeration : Unit->getEnumTypes())
        Mark(Unit, "k0", Enumeration);
      for (DIScope *Kept : Unit->getRetainedTypes())
        if (isa<DIType>(Kept))
          Mark(Unit, "k0", Kept);
      Unit->replaceImportedEntities(MDTuple::get(Context, Imports[Unit]));
    }
  }

  const Catalog::Contents &Source;
  LLVMContext &Context;
  Module M;
  Numbered<DISubprogram *> Subprograms;
  Numbered<DINode *> Locals;
  Numbered<std::pair<DICompileUnit *, DIFile *>> Files;
  DenseMap<DISubprogram *, DICompileUnit *> DeclaredIn;
};

} // namespace

/// Spoils the input's debug info. `Symbols` are all of its symbols, in the order of their numbers.
Described describe_debug_info(const Catalog &Source, const Machine &Host, Module &Input,
                              rust::Slice<const Handle> Symbols) {
  Described Result{};
  append(Result.split_file, Source.All->Units.front()->getSplitDebugFilename());
  SkeletonBuilder Builder(*Source.All, Input);
  for (const Origin &Each : Source.All->Origins)
    Result.source_maps.push_back(Builder.sourceMap(Each));
  for (size_t Index = 0; Index < Symbols.size(); ++Index)
    Result.subprograms.push_back(Builder.symbol(*Symbols[Index].global, Index));
  Module &Skeleton = Builder.finish();
  Result.problem = verify(Skeleton, /*Forgiving=*/false);
  if (Result.problem.empty() && !emit_code(Host, Skeleton, /*Shadowed=*/{}, /*AsText=*/false, Result.skeleton))
    Result.problem = "the target has no object format";
  return Result;
}

} // namespace optd
