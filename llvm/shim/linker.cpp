// LLVM's linker, and what makes one program of several modules before and after it.
#include "llvm/Linker/Linker.h"
#include "optd-llvm/src/shim.rs.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/DebugInfoMetadata.h"
#include "llvm/LTO/LTO.h"
#include "llvm/Transforms/IPO/Internalize.h"

using namespace llvm;

namespace optd {

static constexpr StringLiteral PinName = "__optd.pin";

/// The linker leaves behind a discardable definition that nothing uses so far, though a later input may, or it may be
/// exported. This adds a variable that uses them.
static void pin(Module &M, ArrayRef<Constant *> Definitions) {
  if (Definitions.empty())
    return;
  Constant *All = ConstantStruct::getAnon(Definitions);
  M.insertGlobalVariable(new GlobalVariable(All->getType(), true, GlobalValue::ExternalLinkage, All, PinName));
}

static void unpin(Module &M) {
  GlobalVariable *Pin = M.getNamedGlobal(PinName);
  if (!Pin)
    return;
  Constant *All = Pin->getInitializer();
  Pin->eraseFromParent();
  // Left alive, it would count as taking those addresses.
  if (isa<ConstantStruct>(All) && All->use_empty())
    All->destroyConstant();
}

/// Returns how many of the modules went in before one failed. Errors go to the context's handler.
size_t link_in(Module &M, rust::Slice<const Sibling> Consumed) {
  // The linker's messages speak of modules by their identifiers.
  std::string Identifier = M.getModuleIdentifier();
  M.setModuleIdentifier("the one");
  Linker Into(M);
  size_t Index = 0;
  for (; Index < Consumed.size(); ++Index) {
    std::unique_ptr<Module> Next(Consumed[Index].module);
    Next->setModuleIdentifier("the other");
    SmallVector<Constant *> Discardable;
    for (GlobalValue &Global : Next->global_values()) {
      bool IsLeftBehind = Global.hasLinkOnceLinkage() || Global.hasAvailableExternallyLinkage();
      bool LosesWithComdat = Global.hasComdat() && M.getComdatSymbolTable().contains(Global.getComdat()->getName());
      if (IsLeftBehind && !LosesWithComdat)
        Discardable.push_back(&Global);
    }
    pin(*Next, Discardable);
    if (Into.linkInModule(std::move(Next)))
      break;
    unpin(M);
  }
  M.setModuleIdentifier(Identifier);
  return Index;
}

/// Only Apple's name changes the code, and distributions differ on whether to say `gnu`.
static Triple essence(const Module &M) {
  Triple Target(M.getTargetTriple().normalize());
  if (Target.getVendor() != Triple::Apple)
    Target.setVendor(Triple::UnknownVendor);
  if (Target.isOSLinux() && Target.getEnvironment() == Triple::UnknownEnvironment)
    Target.setEnvironment(Triple::GNU);
  return Target;
}

bool is_same_target(const Module &First, const Module &Second) {
  return essence(First).isCompatibleWith(essence(Second));
}

rust::String data_layout(const Module &M) { return lossy(M.getDataLayoutStr()); }

void copy_target(const Module &From, Module &To) {
  To.setTargetTriple(From.getTargetTriple());
  To.setDataLayout(From.getDataLayout());
}

static const Value *keyOf(const Constant &Structor) {
  const Constant *Key = Structor.getAggregateElement(2);
  return Key ? dyn_cast<GlobalValue>(Key->stripPointerCasts()) : nullptr;
}

/// Moves the elements of all the arrays to the first. False if they are not alike.
///
/// A constructor or destructor is dropped if an earlier array has one with the same key, since its comdat has lost.
bool concatenate(Module &M, rust::Slice<const Handle> Parts) {
  SmallVector<Constant *> Elements;
  Type *Element = nullptr;
  bool AreStructors = is_contained({"llvm.global_ctors", "llvm.global_dtors"}, Parts[0].global->getName());
  DenseMap<const Value *, GlobalVariable *> Owners;
  for (Handle Part : Parts) {
    auto *Variable = dyn_cast<GlobalVariable>(Part.global);
    auto *Array = dyn_cast<ArrayType>(Part.global->getValueType());
    if (!Variable || !Array || !Variable->hasInitializer() || Variable->getType() != Parts[0].global->getType() ||
        (Element && Element != Array->getElementType()))
      return false;
    Element = Array->getElementType();
    for (unsigned Index = 0; Index < Array->getNumElements(); ++Index) {
      Constant *Entry = Variable->getInitializer()->getAggregateElement(Index);
      const Value *Key = AreStructors ? keyOf(*Entry) : nullptr;
      if (!Key || Owners.try_emplace(Key, Variable).first->second == Variable)
        Elements.push_back(Entry);
    }
  }
  auto *First = cast<GlobalVariable>(Parts[0].global);
  Constant *All = ConstantArray::get(ArrayType::get(Element, Elements.size()), Elements);
  First->replaceInitializer(All);
  for (size_t Index = 1; Index < Parts.size(); ++Index) {
    Parts[Index].global->replaceAllUsesWith(First);
    M.eraseGlobalVariable(cast<GlobalVariable>(Parts[Index].global));
  }
  return true;
}

/// Of the units that say most, the first.
void keep_fullest_compile_unit(Module &M) {
  auto Units = M.debug_compile_units();
  if (Units.empty())
    return;
  static_assert(DICompileUnit::FullDebug < DICompileUnit::LineTablesOnly &&
                DICompileUnit::LineTablesOnly < DICompileUnit::DebugDirectivesOnly);
  DICompileUnit *Fullest = *Units.begin();
  for (DICompileUnit *Unit : Units)
    if (Unit->getEmissionKind() < Fullest->getEmissionKind())
      Fullest = Unit;
  NamedMDNode *List = M.getNamedMetadata("llvm.dbg.cu");
  List->clearOperands();
  List->addOperand(Fullest);
}

/// The functions that the code generator may add calls to.
rust::Vec<rust::String> runtime_library_symbols(rust::Str Target) {
  rust::Vec<rust::String> Symbols;
  for (const char *Name : lto::LTO::getRuntimeLibcallSymbols(Triple(view(Target))))
    Symbols.push_back(lossy(Name));
  return Symbols;
}

/// What `llvm.used` lists stays visible too.
void internalize(Module &M, rust::Slice<const Handle> Visible) {
  // LLVM's pass spares these only outside comdats.
  SmallVector<GlobalValue *> Used;
  collectUsedGlobalVariables(M, Used, /*CompilerUsed=*/false);
  DenseSet<const GlobalValue *> Spared(Used.begin(), Used.end());
  for (Handle Each : Visible) {
    Spared.insert(Each.global);
    // As in LTO: its users are out of sight, so it must not be dropped for lack of them.
    if (Each.global->hasLinkOnceLinkage())
      Each.global->setLinkage(GlobalValue::getWeakLinkage(Each.global->hasLinkOnceODRLinkage()));
  }
  internalizeModule(M, [&](const GlobalValue &Global) { return Spared.contains(&Global); });

  // The pass overlooks ifuncs.
  for (GlobalIFunc &Indirect : M.ifuncs())
    if (!Spared.contains(&Indirect))
      Indirect.setLinkage(GlobalValue::InternalLinkage);
}

} // namespace optd
