// Reading a module, and the properties of one that the C API does not expose.
#include "optd-llvm/src/shim.rs.h"
#include "llvm/Analysis/InlineCost.h"
#include "llvm/Analysis/ValueTracking.h"
#include "llvm/AsmParser/Parser.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/Bitcode/LLVMBitCodes.h"
#include "llvm/Bitstream/BitstreamReader.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/DebugInfo.h"
#include "llvm/IR/DiagnosticInfo.h"
#include "llvm/IR/InlineAsm.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/IR/Verifier.h"
#include "llvm/Support/SourceMgr.h"
#include "llvm/Transforms/Utils/Local.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace llvm;

namespace optd {

void append(rust::Vec<uint8_t> &To, StringRef Data) {
  extend(To, {reinterpret_cast<const uint8_t *>(Data.data()), Data.size()});
}

Module *parse_text(LLVMContext &Context, Bytes Text, Diagnosis &Error) {
  SMDiagnostic Problem;
  // The lexer needs a terminating zero, which the copy has.
  std::unique_ptr<Module> M = parseAssemblyString(view(Text).str(), Problem, Context);
  if (!M)
    Error = {lossy(Problem.getMessage()), uint32_t(std::max(Problem.getLineNo(), 0)),
             uint32_t(Problem.getColumnNo() + 1)};
  return M.release();
}

/// Leaves the bodies for `materialize`.
Module *parse_bitcode(LLVMContext &Context, Bytes Data, Diagnosis &Error) {
  auto M = getOwningLazyBitcodeModule(MemoryBuffer::getMemBufferCopy(view(Data)), Context);
  if (!M) {
    Error.message = lossy(toString(M.takeError()));
    return nullptr;
  }
  // Its reports quote the names of variables.
  if (any_of(**M, [](const Function &F) { return F.hasFnAttribute(Attribute::SanitizeAddress); }))
    Context.setDiscardValueNames(false);
  return M->release();
}

rust::String materialize(Module &M) { return lossy(toString(M.materializeAll())); }

bool is_from_this_release(Bytes Data) {
  auto Producer = expectedToOptional(getBitcodeProducerString(MemoryBufferRef(view(Data), "")));
  return Producer && StringRef(*Producer).starts_with("LLVM" + std::to_string(LLVM_VERSION_MAJOR) + ".");
}

/// Steps over the blocks of bitcode, up to any damage.
size_t bytes_in_bodies(Bytes Data) {
  BitstreamCursor Cursor(view(Data));
  constexpr unsigned MagicBits = 32;
  size_t Bits = 0;
  for (bool Failed = errorToBool(Cursor.Read(MagicBits).takeError()); !Failed;) {
    std::optional<BitstreamEntry> Entry = expectedToOptional(Cursor.advance());
    uint64_t Start = Cursor.GetCurrentBitNo();
    if (Entry && Entry->Kind == BitstreamEntry::Record) {
      Failed = errorToBool(Cursor.skipRecord(Entry->ID).takeError());
    } else if (Entry && Entry->Kind == BitstreamEntry::SubBlock) {
      Failed = errorToBool(Entry->ID == bitc::MODULE_BLOCK_ID ? Cursor.EnterSubBlock(Entry->ID) : Cursor.SkipBlock());
      Bits += Entry->ID == bitc::FUNCTION_BLOCK_ID ? Cursor.GetCurrentBitNo() - Start : 0;
    } else {
      break;
    }
  }
  return Bits / CHAR_BIT;
}

/// Fails for an invalid !tbaa too. LLVM's reader answers one by silently dropping that metadata from the whole module,
/// which only a reader of all the bodies would get right. A function that is there for the while shows it.
bool load_body(GlobalValue *Global) {
  LLVMContext &Context = Global->getContext();
  Function *Witness = Function::Create(FunctionType::get(Type::getVoidTy(Context), false), GlobalValue::PrivateLinkage,
                                       "", Global->getParent());
  auto *Tagged = new UnreachableInst(Context, BasicBlock::Create(Context, "", Witness));
  Tagged->setMetadata(LLVMContext::MD_tbaa, MDTuple::get(Context, {}));
  bool IsLoaded = !errorToBool(Global->materialize()) && Tagged->hasMetadata(LLVMContext::MD_tbaa);
  Witness->eraseFromParent();
  return IsLoaded;
}

/// A body whose labels are in use elsewhere stays.
void drop_body(GlobalValue *Global) {
  auto &F = cast<Function>(*Global);
  if (none_of(F, [](const BasicBlock &Block) { return Block.hasAddressTaken(); }))
    F.deleteBody();
}

/// If `Forgiving`, drops debug info that is broken or of another version instead of failing on it, as clang does.
rust::String verify(Module &M, bool Forgiving) {
  std::string Problems;
  raw_string_ostream Out(Problems);
  bool BrokenDebugInfo = false;
  if (Forgiving && getDebugMetadataVersionFromModule(M) != DEBUG_METADATA_VERSION)
    StripDebugInfo(M);
  if (verifyModule(M, &Out, Forgiving ? &BrokenDebugInfo : nullptr))
    return lossy(Problems);
  if (BrokenDebugInfo) {
    M.getContext().diagnose(DiagnosticInfoIgnoringInvalidDebugMetadata(M));
    StripDebugInfo(M);
  }
  return {};
}

bool has_debug_info(const Module &M) { return M.getNamedMetadata("llvm.dbg.cu") != nullptr; }

rust::Vec<rust::String> inline_assembly(const Module &M) {
  rust::Vec<rust::String> All;
  for (const Function &F : M)
    for (const Instruction &I : instructions(F))
      if (auto *Call = dyn_cast<CallBase>(&I); Call && Call->isInlineAsm())
        All.push_back(lossy(cast<InlineAsm>(Call->getCalledOperand())->getAsmString()));
  return All;
}

/// Whether the code may depend on the result of a type test, as under `-fsanitize=cfi`, and not merely assume it.
bool checks_types(const Module &M) {
  const Function *Test = Intrinsic::getDeclarationIfExists(&M, Intrinsic::type_test);
  auto IsOnlyAssumed = [](const User *Call) { return all_of(Call->users(), IsaPred<AssumeInst>); };
  return Test && !(M.isMaterialized() && all_of(Test->users(), IsOnlyAssumed));
}

void retain(Module &M, rust::Slice<const Handle> Globals, bool ByLinker) {
  if (Globals.empty())
    return;
  SmallVector<GlobalValue *> All;
  for (Handle Each : Globals)
    All.push_back(Each.global);
  (ByLinker ? appendToUsed : appendToCompilerUsed)(M, All);
}

static rust::Vec<rust::String> chosenSections(const GlobalValue &Global) {
  rust::Vec<rust::String> Sections;
  if (Global.hasSection())
    Sections.push_back(lossy(Global.getSection()));
  if (auto *Variable = dyn_cast<GlobalVariable>(&Global); Variable && Variable->hasImplicitSection())
    for (StringRef Key : {"bss-section", "data-section", "relro-section", "rodata-section"})
      if (Variable->hasAttribute(Key))
        Sections.push_back(lossy(Variable->getAttribute(Key).getValueAsString()));
  return Sections;
}

Traits traits(GlobalValue *Global) {
  Traits Found{};
  Found.interposable = Global->isInterposable();
  Found.exact = Global->hasExactDefinition();
  Found.sections = chosenSections(*Global);
  if (auto *Variable = dyn_cast<GlobalVariable>(Global)) {
    Found.plain_data = Variable->hasDefinitiveInitializer() && Found.sections.empty();
    Found.sized = Variable->hasInitializer() && !Found.interposable;
    Found.alignment = Variable->getAlign() ? Variable->getAlign()->value() : 0;
    if (Variable->getValueType()->isSized())
      Found.bytes = Variable->getDataLayout().getTypeAllocSize(Variable->getValueType()).getKnownMinValue();
  }
  return Found;
}

/// Adds a line to the object's `.comment`, unless it is to have none.
void sign(Module &M, rust::Str Maker) {
  if (NamedMDNode *Makers = M.getNamedMetadata("llvm.ident"))
    Makers->addOperand(MDNode::get(M.getContext(), MDString::get(M.getContext(), view(Maker))));
}

bool can_be_inlined(GlobalValue *Global) {
  auto *F = dyn_cast<Function>(Global);
  return F && !F->isDeclaration() && isInlineViable(*F).isSuccess();
}

/// Folds decided branches and drops what is then unreachable or unused, and nothing more.
void remove_dead_code(GlobalValue *Global) {
  auto &F = cast<Function>(*Global);
  removeUnreachableBlocks(F);
  SmallVector<WeakTrackingVH> Unused;
  for (Instruction &I : instructions(F))
    if (isInstructionTriviallyDead(&I))
      Unused.emplace_back(&I);
  RecursivelyDeleteTriviallyDeadInstructionsPermissive(Unused);
}

rust::String comdat_name(GlobalValue *Global) { return lossy(Global->getComdat()->getName()); }

bool is_dso_local(GlobalValue *Global) { return Global->isDSOLocal(); }

void set_dso_local(GlobalValue *Global, bool Local) { Global->setDSOLocal(Local || Global->isImplicitDSOLocal()); }

bool is_splittable_target(rust::Str Name) {
  Triple Target(view(Name));
  bool Narrow = Target.isX32() || Target.getEnvironment() == Triple::GNUILP32;
  return Target.isOSBinFormatELF() && !Narrow && is_contained({Triple::x86_64, Triple::aarch64}, Target.getArch());
}

bool is_x86(rust::Str Name) { return Triple(view(Name)).isX86(); }

/// Whether a `memory` attribute allows an access through an argument that it forbids through a global's own name.
bool favors_argument_memory(uint64_t Encoded) {
  MemoryEffects Effects = MemoryEffects::createFromIntValue(Encoded);
  ModRefInfo ByName = Effects.getModRef(IRMemLocation::Other) & Effects.getModRef(IRMemLocation::ErrnoMem);
  return (Effects.getModRef(IRMemLocation::ArgMem) | ByName) != ByName;
}

} // namespace optd
