// Debug info as jobs see it: stand-ins that hold no name, file, line or column of the source.
//
// A subprogram, as one function of the input sees it, is an *origin*. Its lines, blocks and variables are numbered
// from 1 in the order in which that function mentions them, and so are the columns of each line. Bodies refer to
// origins by position, as they do to symbols. In a job's module, with N origins:
//
//   a subprogram and its file   are named by the origin's index
//   a line                      is its number times N, plus that index; LLVM compares bare lines to find statements
//   a block, variable or label  has its number for a line
//   a type                      keeps only its size and signedness
//   a callee's declaration      is named by `@` and the index of its member, and has its symbol for a linkage name
//   the compile unit            stands for all that the program has
#pragma once

#include "codec.h"
#include "llvm/ADT/MapVector.h"
#include "llvm/ADT/SetVector.h"
#include "llvm/BinaryFormat/Dwarf.h"
#include "llvm/IR/DebugInfo.h"

namespace optd {

/// Named metadata with a job's subprograms, by origin. An entry is null until a body mentions it.
constexpr llvm::StringLiteral OriginTable = "optd.origins";

/// What the numbers of one origin stand for.
struct Origin {
  explicit Origin(llvm::DISubprogram *Subprogram) : Subprogram(Subprogram) {}

  llvm::DISubprogram *Subprogram;
  /// The columns of each line.
  llvm::SmallMapVector<std::pair<llvm::DIFile *, unsigned>, llvm::SmallVector<uint16_t, 4>, 4> Lines;
  llvm::SmallVector<llvm::DILexicalBlock *, 0> Blocks;
  /// Variables and labels.
  llvm::SmallVector<llvm::DINode *, 0> Locals;
};

/// The real debug info of an input, filled in as its bodies are encoded.
struct Catalog::Contents {
  llvm::SetVector<llvm::DICompileUnit *> Units;
  std::vector<Origin> Origins;
  /// A function forgets its subprogram when its body is dropped.
  llvm::DenseMap<const llvm::GlobalValue *, llvm::DISubprogram *> Definitions;
  /// Where there are several units, that of each function's first caller. A declaration names none of its own.
  llvm::DenseMap<const llvm::GlobalValue *, llvm::DICompileUnit *> CalledFrom;
};

/// Writes the debug info of one body. Without a catalog that must be made of stand-ins already.
class DebugEncoder {
public:
  DebugEncoder(Writer &Out, const llvm::Module &M, Catalog *Source);

  void function(const llvm::Function &F);
  void location(const llvm::Metadata *Node);

private:
  struct Scope {
    unsigned Index = 0, Origin = 0;
  };

  Scope scope(const llvm::Metadata *Node);
  unsigned subprogram(const llvm::DISubprogram &Subprogram);
  void position(unsigned Origin, llvm::DIFile *File, unsigned Line, unsigned Column);
  void local(const llvm::Metadata *Node);
  void type(const llvm::DILocalVariable &Variable);
  void record(const llvm::DbgRecord &Record);
  void operand(const llvm::Metadata *Node);
  void expression(const llvm::Metadata *Node);
  void assignment(const llvm::Metadata *Node);

  Writer &Out;
  Catalog::Contents *Source;
  const llvm::NamedMDNode *StandIns;
  llvm::DenseMap<const llvm::Metadata *, Scope> Scopes;
  llvm::DenseMap<const llvm::Metadata *, unsigned> Locations, Locals, Assignments;
};

class DebugDecoder {
public:
  /// `Origins` has the unit's index for each origin that the body mentions.
  DebugDecoder(Reader &In, llvm::Module &M, rust::Slice<const uint32_t> Origins);

  void function(llvm::Function &F);
  llvm::DILocation *location();

private:
  struct Scope {
    llvm::DILocalScope *Node;
    unsigned Origin;
  };

  Scope scope();
  Scope subprogram();
  unsigned line(unsigned Origin);
  llvm::DINode *local();
  llvm::DIType *type();
  llvm::DbgRecord *record(unsigned Kind);
  llvm::Metadata *operand();
  llvm::DIExpression *expression();
  llvm::DIAssignID *assignment();

  Reader &In;
  llvm::Module &M;
  llvm::LLVMContext &Context;
  llvm::NamedMDNode *StandIns;
  const uint32_t *NextOrigin;
  llvm::SmallVector<Scope, 0> Scopes;
  llvm::SmallVector<llvm::DILocation *, 0> Locations;
  llvm::SmallVector<llvm::DINode *, 0> Locals;
  llvm::SmallVector<llvm::DIAssignID *, 0> Assignments;
};

void encodeCompileUnit(Writer &Out, const llvm::Module &M);
void decodeCompileUnit(Reader &In, llvm::Module &M, unsigned Origins);

/// What starts a location. Higher numbers count back through the locations so far.
enum class LocationTag : uint8_t { None, Uniqued, Distinct, Latest };

/// What starts a scope. Higher numbers are the scopes so far.
enum class ScopeTag : uint8_t { Subprogram, Block, Discriminator, FirstKnown };

/// What follows an instruction's location. Higher numbers are the kinds of `DbgVariableRecord`.
enum class RecordTag : uint8_t { End, Assignment, Label, FirstVariable };

enum class TypeTag : uint8_t { None, Basic, Other };

} // namespace optd
