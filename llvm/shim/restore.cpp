// Puts an input's real debug info in the place of the stand-ins, for output that stays IR.
#include "debug.h"
#include "llvm/IR/InstIterator.h"

using namespace llvm;

namespace optd {
namespace {

class Restorer {
public:
  Restorer(const Catalog::Contents &Source, rust::Slice<const uint32_t> Origins) : Source(Source), Origins(Origins) {}

  void function(Function &F) {
    if (DISubprogram *StandIn = F.getSubprogram())
      F.setSubprogram(origin(StandIn).Subprogram);
    for (Instruction &I : instructions(F)) {
      I.setDebugLoc(location(I.getDebugLoc()));
      loop(I);
      for (DbgRecord &Record : I.getDbgRecordRange()) {
        Record.setDebugLoc(location(Record.getDebugLoc()));
        if (auto *Variable = dyn_cast<DbgVariableRecord>(&Record))
          Variable->setVariable(local(Variable->getVariable()));
        else
          cast<DbgLabelRecord>(Record).setLabel(local(cast<DbgLabelRecord>(Record).getLabel()));
      }
    }
  }

private:
  const Origin &origin(const DILocalScope *StandIn) {
    unsigned Index = 0;
    StandIn->getSubprogram()->getName().getAsInteger(10, Index);
    return Source.Origins[Origins[Index]];
  }

  template <typename Local> Local *local(Local *StandIn) {
    return cast<Local>(origin(StandIn->getScope()).Locals[StandIn->getLine() - 1]);
  }

  DILocation *location(DILocation *StandIn) {
    if (!StandIn)
      return nullptr;
    if (DILocation *Known = Locations.lookup(StandIn))
      return Known;
    const Origin &From = origin(StandIn->getScope());
    auto *Block = dyn_cast<DILexicalBlock>(StandIn->getScope()->getNonLexicalBlockFileScope());
    DILocalScope *Scope = Block ? cast<DILocalScope>(From.Blocks[Block->getLine() - 1]) : From.Subprogram;
    DIFile *File = Scope->getFile();
    unsigned Line = 0, Column = 0;
    if (unsigned Number = StandIn->getLine() / Origins.size()) {
      const auto &[Position, Columns] = From.Lines.begin()[Number - 1];
      std::tie(File, Line) = Position;
      Column = StandIn->getColumn() ? Columns[StandIn->getColumn() - 1] : 0;
    }
    LLVMContext &Context = StandIn->getContext();
    if (File != Scope->getFile() || StandIn->getDiscriminator())
      Scope = DILexicalBlockFile::get(Context, Scope, File, StandIn->getDiscriminator());
    auto Real = DILocation::getTemporary(Context, Line, Column, Scope, location(StandIn->getInlinedAt()),
                                         StandIn->isImplicitCode(), StandIn->getAtomGroup(), StandIn->getAtomRank());
    return Locations[StandIn] = StandIn->isDistinct() ? MDNode::replaceWithDistinct(std::move(Real))
                                                      : MDNode::replaceWithUniqued(std::move(Real));
  }

  /// The latches of one loop must go on sharing its node.
  void loop(Instruction &I) {
    MDNode *StandIn = I.getMetadata(LLVMContext::MD_loop);
    if (!StandIn)
      return;
    MDNode *&Real = Loops[StandIn];
    if (!Real) {
      updateLoopMetadataDebugLocations(
          I, [&](Metadata *Part) { return isa<DILocation>(Part) ? location(cast<DILocation>(Part)) : Part; });
      Real = I.getMetadata(LLVMContext::MD_loop);
    }
    I.setMetadata(LLVMContext::MD_loop, Real);
  }

  const Catalog::Contents &Source;
  rust::Slice<const uint32_t> Origins;
  DenseMap<DILocation *, DILocation *> Locations;
  DenseMap<MDNode *, MDNode *> Loops;
};

} // namespace

/// `M` shares its context with the input. `Origins` has the catalog's index for each of its own, and `Heirs` has,
/// for each of the input's `Symbols`, the one that takes its place in `M`, or null.
void restore_debug_info(const Catalog &Source, Module &M, rust::Slice<const uint32_t> Origins,
                        rust::Slice<const Handle> Symbols, rust::Slice<const Handle> Heirs) {
  Restorer Bodies(*Source.All, Origins);
  for (Function &F : M)
    Bodies.function(F);
  M.getNamedMetadata(OriginTable)->eraseFromParent();
  M.getNamedMetadata("llvm.dbg.cu")->setOperand(0, Source.All->Unit);

  for (size_t Index = 0; Index < Symbols.size(); ++Index) {
    GlobalValue *Original = Symbols[Index].global, *Heir = Heirs[Index].global;
    if (Original->isUsedByMetadata())
      Heir ? ValueAsMetadata::handleRAUW(Original, Heir) : ValueAsMetadata::handleDeletion(Original);
    auto *From = dyn_cast<GlobalObject>(Original);
    auto *To = dyn_cast_or_null<GlobalObject>(Heir);
    if (!From || !To || Source.All->Definitions.contains(From))
      continue;
    SmallVector<MDNode *, 1> Descriptions;
    From->getMetadata(LLVMContext::MD_dbg, Descriptions);
    for (MDNode *Description : Descriptions)
      To->addMetadata(LLVMContext::MD_dbg, *Description);
  }
}

} // namespace optd
