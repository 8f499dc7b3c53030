// Puts the inputs' real debug info in the place of the stand-ins, for output that stays IR.
#include "debug.h"
#include "llvm/IR/InstIterator.h"

using namespace llvm;

namespace optd {
namespace {

class Restorer {
public:
  Restorer(rust::Slice<const Restored> Inputs, rust::Slice<const InputOrigin> Origins)
      : Inputs(Inputs), Origins(Origins) {}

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
    return Inputs[Origins[Index].input].catalog->All->Origins[Origins[Index].origin];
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

  rust::Slice<const Restored> Inputs;
  rust::Slice<const InputOrigin> Origins;
  DenseMap<DILocation *, DILocation *> Locations;
  DenseMap<MDNode *, MDNode *> Loops;
};

/// What one input only declares, another may define or declare too. A function's definition is restored with its body.
bool takesDescription(const Catalog::Contents &Source, const GlobalObject &From, const GlobalObject &To) {
  if (From.getValueID() != To.getValueID() || Source.Definitions.contains(&From))
    return false;
  if (isa<GlobalVariable>(From) && !From.isDeclaration())
    return true;
  return To.isDeclaration() && !To.hasMetadata(LLVMContext::MD_dbg);
}

void restoreSymbol(const Catalog::Contents &Source, GlobalValue &Original, GlobalValue *Replacement) {
  if (Original.isUsedByMetadata()) {
    if (Replacement && Replacement->getType() == Original.getType())
      ValueAsMetadata::handleRAUW(&Original, Replacement);
    else
      ValueAsMetadata::handleDeletion(&Original);
  }
  auto *From = dyn_cast<GlobalObject>(&Original);
  auto *To = dyn_cast_or_null<GlobalObject>(Replacement);
  if (!From || !To || !takesDescription(Source, *From, *To))
    return;
  SmallVector<MDNode *, 1> Descriptions;
  From->getMetadata(LLVMContext::MD_dbg, Descriptions);
  for (MDNode *Description : Descriptions)
    if (!isa<DISubprogram>(Description) || !Description->isDistinct())
      To->addMetadata(LLVMContext::MD_dbg, *Description);
}

} // namespace

/// `M` shares its context with the inputs. False if it has an origin that they do not.
bool restore_debug_info(Module &M, rust::Slice<const Restored> Inputs, rust::Slice<const InputOrigin> Origins) {
  NamedMDNode *StandIns = M.getNamedMetadata(OriginTable);
  auto IsKnown = [&](InputOrigin Each) {
    return Each.input < Inputs.size() && Each.origin < Inputs[Each.input].catalog->All->Origins.size();
  };
  if (!StandIns || StandIns->getNumOperands() != Origins.size() || !all_of(Origins, IsKnown))
    return false;
  Restorer Bodies(Inputs, Origins);
  for (Function &F : M)
    Bodies.function(F);
  StandIns->eraseFromParent();

  NamedMDNode *Units = M.getNamedMetadata("llvm.dbg.cu");
  Units->clearOperands();
  for (const Restored &Input : Inputs) {
    for (DICompileUnit *Unit : Input.catalog->All->Units)
      Units->addOperand(Unit);
    for (size_t Index = 0; Index < Input.symbols.size(); ++Index)
      restoreSymbol(*Input.catalog->All, *Input.symbols[Index].global, Input.replacements[Index].global);
  }
  return true;
}

} // namespace optd
