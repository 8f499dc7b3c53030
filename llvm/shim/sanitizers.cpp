// Runs the passes of AddressSanitizer, ThreadSanitizer and SanitizerCoverage on a piece, as if on the whole module.
//
// They instrument each function and each variable by itself. What they do once for a module is taken apart here: only
// the piece with the input's notes gets their constructors, and strings that no job may know become captions.
#include "debug.h"
#include "passes.h"
#include "llvm/ADT/StringSet.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/IntrinsicInst.h"
#include "llvm/Transforms/Instrumentation/AddressSanitizer.h"
#include "llvm/Transforms/Instrumentation/SanitizerCoverage.h"
#include "llvm/Transforms/Instrumentation/ThreadSanitizer.h"
#include "llvm/Transforms/Utils/ModuleUtils.h"

using namespace llvm;

namespace optd {
namespace {

constexpr StringLiteral Constructors = "llvm.global_ctors";
/// On the functions in that list, which lies in another piece than they do.
constexpr StringLiteral ConstructorMark = "optd-constructor";
/// AddressSanitizer's own constructor has this one, and it leaves alone those that may run before it.
constexpr uint64_t RuntimePriority = 1;
constexpr StringLiteral Anchor = "optd.anchor";

/// Calls `Visit` with the priority, the function and the key of each entry in a list of constructors.
void forEachEntry(const GlobalVariable *List, function_ref<void(uint64_t, Function &, Constant *)> Visit) {
  auto *Entries = List && List->hasInitializer() ? dyn_cast<ConstantArray>(List->getInitializer()) : nullptr;
  for (unsigned Index = 0; Entries && Index < Entries->getNumOperands(); ++Index) {
    Constant *Entry = Entries->getOperand(Index);
    auto *Priority = dyn_cast_or_null<ConstantInt>(Entry->getAggregateElement(0U));
    if (auto *F = dyn_cast_or_null<Function>(Entry->getAggregateElement(1)); F && Priority)
      Visit(Priority->getZExtValue(), *F, Entry->getAggregateElement(2));
  }
}

SanitizerCoverageOptions coverageOptions(const Sanitizing &Wanted) {
  using Options = SanitizerCoverageOptions;
  const std::pair<StringRef, bool Options::*> Features[] = {{"indirect-calls", &Options::IndirectCalls},
                                                            {"inline-8bit-counters", &Options::Inline8bitCounters},
                                                            {"inline-bool-flag", &Options::InlineBoolFlag},
                                                            {"no-prune", &Options::NoPrune},
                                                            {"pc-table", &Options::PCTable},
                                                            {"stack-depth", &Options::StackDepth},
                                                            {"trace-cmp", &Options::TraceCmp},
                                                            {"trace-div", &Options::TraceDiv},
                                                            {"trace-gep", &Options::TraceGep},
                                                            {"trace-loads", &Options::TraceLoads},
                                                            {"trace-pc", &Options::TracePC},
                                                            {"trace-pc-guard", &Options::TracePCGuard},
                                                            {"trace-stores", &Options::TraceStores}};
  Options Result;
  Result.CoverageType = Options::Type(Wanted.coverage_level);
  for (const auto &Feature : Features)
    Result.*Feature.second = any_of(Wanted.coverage, [&](rust::Str Name) { return view(Name) == Feature.first; });
  return Result;
}

/// In clang's order.
void runPasses(const Machine &Host, Module &M, Names Shadowed, const Sanitizing &Wanted, bool StartsRuntime) {
  ModulePassManager Pipeline;
  if (Wanted.coverage_level)
    Pipeline.addPass(SanitizerCoveragePass(coverageOptions(Wanted)));
  if (Wanted.thread && StartsRuntime)
    Pipeline.addPass(ModuleThreadSanitizerPass());
  if (Wanted.thread)
    Pipeline.addPass(createModuleToFunctionPassAdaptor(ThreadSanitizerPass()));
  if (Wanted.address) {
    AddressSanitizerOptions Options;
    Options.Recover = Wanted.recover;
    Options.UseAfterScope = Wanted.use_after_scope;
    Options.UseAfterReturn = AsanDetectStackUseAfterReturnMode(Wanted.use_after_return);
    Pipeline.addPass(AddressSanitizerPass(Options, /*UseGlobalGC=*/true, Wanted.odr_indicators,
                                          StartsRuntime ? AsanDtorKind::Global : AsanDtorKind::None,
                                          StartsRuntime ? AsanCtorKind::Global : AsanCtorKind::None));
  }
  PassInstrumentationCallbacks Callbacks;
  Builder Passes(Host, Callbacks);
  Analyses All(Passes, TargetLibraryAnalysis(libraryWithout(M.getTargetTriple(), Shadowed)));
  Pipeline.run(M, All.Modules);
}

/// Makes a piece look to the passes like a module, and afterwards takes out what is not the piece's to emit.
class Piece {
public:
  Piece(Module &M, bool HasNotes) : M(M), HasNotes(HasNotes), OwnConstructors(M.getNamedGlobal(Constructors)) {
    for (GlobalValue &Global : M.global_values())
      Members.insert(Global.getName());
    for (GlobalVariable &Variable : M.globals()) {
      if (!Variable.isDeclarationForLinker() && !Variable.hasComdat())
        Ungrouped.push_back(Variable.getName().str());
      // An exported variable would get an ODR indicator.
      if (Variable.hasExternalLinkage() && Variable.hasInitializer() && Variable.getName().starts_with("__optd."))
        Variable.setLinkage(GlobalValue::InternalLinkage);
    }
    // The pass takes every function in the list for a definition.
    if (OwnConstructors)
      OwnConstructors->setName("llvm.set_aside");
    for (Function &F : M)
      if (!F.isDeclarationForLinker() && F.hasFnAttribute(ConstructorMark))
        appendToGlobalCtors(M, &F, UINT16_MAX);
    if (HasNotes)
      addAnchors();
  }

  void finish() {
    settleConstructors();
    // A static's group would need a name that no other object has. LLVM too does without when it can find none.
    for (const std::string &Name : Ungrouped)
      for (const std::string &Each : {Name, "__asan_global_" + Name})
        if (GlobalVariable *Variable = M.getNamedGlobal(Each))
          Variable->setComdat(nullptr);
    sweep();
  }

private:
  /// The passes leave out some constructors and destructors if they have found nothing to instrument.
  void addAnchors() {
    IRBuilder<> Code(M.getContext());
    auto *F = Function::createWithDefaultAttr(FunctionType::get(Code.getVoidTy(), false), GlobalValue::InternalLinkage,
                                              0, Anchor + ".code", &M);
    Code.SetInsertPoint(BasicBlock::Create(M.getContext(), "", F));
    Code.CreateRetVoid();
    new GlobalVariable(M, Code.getInt8Ty(), false, GlobalValue::InternalLinkage, Code.getInt8(0), Anchor + ".data");
  }

  void settleConstructors() {
    GlobalVariable *Made = M.getNamedGlobal(Constructors);
    if (Made)
      Made->setName("llvm.made");
    if (OwnConstructors)
      OwnConstructors->setName(Constructors);
    if (HasNotes)
      forEachEntry(Made, [&](uint64_t Priority, Function &F, Constant *Key) {
        appendToGlobalCtors(M, &F, int(Priority), Key->isNullValue() ? nullptr : Key);
      });
    if (Made)
      Made->eraseFromParent();
  }

  bool isSurplus(const GlobalValue &Global) const {
    StringRef Name = Global.getName(), Group = Global.hasComdat() ? Global.getComdat()->getName() : "";
    return !Members.contains(Name) &&
           (Name.contains(Anchor) || Group.contains(Anchor) || (!HasNotes && Name.starts_with("sancov.module_ctor")));
  }

  /// Erases the surplus, and what the passes have made that nothing else uses.
  void sweep() {
    removeFromUsedLists(M,
                        [&](Constant *Used) { return isa<GlobalValue>(Used) && isSurplus(*cast<GlobalValue>(Used)); });
    for (bool Changed = true; std::exchange(Changed, false);)
      for (GlobalValue *Global : to_vector_of<GlobalValue *>(make_pointer_range(M.global_values()))) {
        if (Members.contains(Global->getName()) ||
            !(Global->hasLocalLinkage() || Global->isDeclaration() || Global->hasCommonLinkage()))
          continue;
        Global->removeDeadConstantUsers();
        if (Global->use_empty()) {
          Global->eraseFromParent();
          Changed = true;
        }
      }
  }

  Module &M;
  bool HasNotes;
  GlobalVariable *OwnConstructors;
  /// By name, since AddressSanitizer replaces the variables that it pads.
  StringSet<> Members;
  std::vector<std::string> Ungrouped;
};

/// Finds the strings that depend on a static's name, the source's name or a line.
class Captions {
public:
  /// Gives each variable on the stack a number for a name, by which its frame's description will know it.
  Captions(Module &M, bool HasScopes) : M(M), HasStandIns(M.getNamedMetadata(OriginTable)) {
    for (Function &F : M)
      if (HasStandIns && HasScopes && F.hasFnAttribute(Attribute::SanitizeAddress))
        for (Instruction &I : instructions(F))
          if (isa<AllocaInst>(I))
            number(I);
  }

  rust::Vec<Caption> take() {
    rust::Vec<Caption> All;
    for (GlobalVariable &String : make_early_inc_range(M.globals())) {
      std::optional<Caption> Found = String.hasPrivateLinkage() ? captionOf(String) : std::nullopt;
      if (!Found)
        continue;
      auto *Symbol = new GlobalVariable(M, Type::getInt8Ty(M.getContext()), true, GlobalValue::ExternalLinkage, nullptr,
                                        "__optd.caption." + Twine(All.size()));
      Symbol->setVisibility(GlobalValue::HiddenVisibility);
      String.replaceAllUsesWith(Symbol);
      String.eraseFromParent();
      All.push_back(std::move(*Found));
    }
    return All;
  }

private:
  /// clang notes it in an annotation, which the pass prefers to the name that inlining has left.
  static StringRef takeSourceName(Instruction &Variable) {
    MDNode *Notes = Variable.getMetadata(LLVMContext::MD_annotation);
    Variable.setMetadata(LLVMContext::MD_annotation, nullptr);
    for (const MDOperand &Note : Notes ? Notes->operands() : ArrayRef<MDOperand>())
      if (auto *Pair = dyn_cast<MDTuple>(Note); Pair && Pair->getNumOperands() == 2)
        if (auto *Name = dyn_cast<MDString>(Pair->getOperand(1));
            Name && Pair->getOperand(0).equalsStr("alloca_name_altered"))
          return Name->getString();
    return Variable.getName();
  }

  void number(Instruction &Variable) {
    StackSlot Slot{0, 0, lossy(takeSourceName(Variable)), {}};
    for (User *By : Variable.users())
      if (auto *Marker = dyn_cast<LifetimeIntrinsic>(By); Marker && Marker->getDebugLoc())
        Slot.lines.push_back(Marker->getDebugLoc().getLine());
    Variable.setName("\1" + Twine(Slots.size()));
    Slots.push_back(std::move(Slot));
  }

  std::optional<Caption> captionOf(const GlobalVariable &String) const {
    if (String.getName().starts_with("___asan_gen_module"))
      return Caption{CaptionKind::Source, {}, {}};
    auto *Bytes = dyn_cast<ConstantDataArray>(String.getInitializer());
    StringRef Text = Bytes && Bytes->isCString() ? Bytes->getAsCString() : "";
    if (String.getName().starts_with("___asan_gen_global") && Text.contains("__optd."))
      return Caption{CaptionKind::Name, lossy(Text), {}};
    if (String.getName().starts_with("___asan_gen_stack") && !Slots.empty())
      return Caption{CaptionKind::Frame, {}, frame(Text)};
    return std::nullopt;
  }

  /// The text has a count, and then for each variable its offset, its size, the length of its name, and that name.
  rust::Vec<StackSlot> frame(StringRef Text) const {
    auto Next = [&] {
      uint64_t Number = 0;
      Text = Text.ltrim(' ');
      Text.consumeInteger(10, Number);
      return Number;
    };
    rust::Vec<StackSlot> Frame;
    for (uint64_t Count = Next(); Count; --Count) {
      uint64_t Offset = Next(), Size = Next(), Length = Next(), Index = 0;
      StringRef Name = Text.substr(1, Length);
      Text = Text.substr(1 + Length);
      bool IsNumbered = Name.consume_front("\1") && !Name.consumeInteger(10, Index) && Index < Slots.size();
      Frame.push_back(IsNumbered ? StackSlot{Offset, Size, Slots[Index].name, Slots[Index].lines}
                                 : StackSlot{Offset, Size, lossy(Name), {}});
    }
    return Frame;
  }

  Module &M;
  bool HasStandIns;
  std::vector<StackSlot> Slots;
};

} // namespace

void mark_constructors(Module &M) {
  forEachEntry(M.getNamedGlobal(Constructors), [](uint64_t Priority, Function &F, Constant *) {
    if (Priority > RuntimePriority)
      F.addFnAttr(ConstructorMark);
  });
}

void sanitize_module(const Machine &Host, Module &M, const Sanitizing &Wanted) {
  runPasses(Host, M, /*Shadowed=*/{}, Wanted, /*StartsRuntime=*/true);
}

rust::Vec<Caption> sanitize_piece(const Machine &Host, Module &M, Names Shadowed, const Sanitizing &Wanted,
                                  bool HasNotes) {
  Captions Strings(M, Wanted.address && Wanted.use_after_scope);
  Piece Part(M, HasNotes);
  runPasses(Host, M, Shadowed, Wanted, /*StartsRuntime=*/HasNotes);
  Part.finish();
  return Strings.take();
}

} // namespace optd
