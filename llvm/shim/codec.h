// The canonical encoding of one symbol, shared by encode.cpp and decode.cpp.
//
// The bytes are both the fingerprint and the stored form: a job's module is built from nothing else, so equal
// fingerprints mean equal jobs. They hold no value, struct or symbol name, no use-list order and no context state.
// The exception is the names of a function's variables under AddressSanitizer, whose reports quote them.
// Numbers are LEB128. Types, constants, attribute sets and metadata are spelled out where they first occur and
// are referred to by index afterwards. Other symbols are known by the order of their first mention.
//
// A function's debug info follows its instructions, in the form that debug.h describes.
//
// The encoder refuses what it does not know. The decoder trusts its input, which is checksummed and keyed by
// the source of both.
#pragma once

#include "optd-llvm/src/shim.rs.h"
#include "llvm/Support/LEB128.h"

namespace optd {

/// The low two bits of an operand. The rest is an index.
enum class Operand : uint8_t { Local, Block, Known, New };

/// Takes the place of a new operand's `ValueID` for an immediate, which is known by the order of its first mention too.
constexpr unsigned ImmediateId = 255;

enum class Meta : uint8_t { Null, String, Constant, Uniqued, Distinct, Location, FirstKnown };

/// What a header is decoded as. A header by itself describes a function or a variable.
enum class Form : uint8_t { Object, Alias, Ifunc };

/// The bits of `optd_jobs::Uses`.
enum Usage : uint16_t {
  Called = 1,
  Read = 2,
  Written = 4,
  Escapes = 8,
  ForcedInline = 16,
  Label = 32,
  Whole = 64,
  Key = 128,
  InLoop = 256,
  ResultUsed = 512,
  Warm = 1024,
  PassesLocal = 2048,
  PassesConstant = 4096,
  Hot = 8192
};

constexpr unsigned FixedKindNumbers[] = {
#define LLVM_FIXED_MD_KIND(Id, Name, Number) (Number),
#include "llvm/IR/FixedMetadataKinds.def"
#undef LLVM_FIXED_MD_KIND
};

/// Metadata kinds below this have the same number in every context. The others go by name.
constexpr unsigned FixedMetadataKinds = std::size(FixedKindNumbers);

/// The stream that the encoders of code and of debug info share.
class Writer {
public:
  Encoded Result{};

  void number(uint64_t Value) {
    for (; Value >= 0x80; Value >>= 7)
      Out.push_back(char(Value | 0x80));
    Out.push_back(char(Value));
  }

  /// Writes the index of something seen before, plus one, or else a zero.
  template <typename T> bool known(const llvm::DenseMap<T, unsigned> &Table, T Item) {
    unsigned Index = Table.lookup(Item);
    number(Index);
    return Index != 0;
  }

  /// Writes a value that debug info looks at. That is no use of it.
  virtual void observed(const llvm::Value *V) = 0;

  void refuse(const llvm::Twine &What) {
    if (Result.refusal.empty())
      Result.refusal = lossy(What.str());
    Refused = true;
  }

  struct Nesting {
    explicit Nesting(Writer &Of) : Of(Of) { ++Of.Depth; }
    ~Nesting() { --Of.Depth; }
    Writer &Of;
  };

  /// Also true after any other refusal.
  bool tooDeep() {
    if (Depth > MaxDepth)
      refuse("constants or metadata nested too deeply");
    return Refused;
  }

protected:
  ~Writer() = default;
  llvm::SmallVector<char, 4096> Out;

private:
  /// Far deeper than front ends nest anything, and it ends a cycle of uniqued metadata.
  static constexpr unsigned MaxDepth = 2000;
  unsigned Depth = 0;
  bool Refused = false;
};

class Reader {
public:
  explicit Reader(Bytes Data) : Next(Data.data()) {}

  /// False if the IR could not be given everything that the bytes hold.
  bool Faithful = true;

  uint64_t number() { return *Next < 0x80 ? *Next++ : llvm::decodeULEB128AndIncUnsafe(Next); }

  template <typename T, typename Read> llvm::SmallVector<T, 8> list(uint64_t Count, Read One) {
    llvm::SmallVector<T, 8> All;
    All.reserve(Count);
    while (Count--)
      All.push_back(One());
    return All;
  }

  virtual llvm::Value *observed() = 0;

protected:
  ~Reader() = default;
  const uint8_t *Next;
};

/// How the instruction that holds `Pointer` treats the memory behind it.
uint8_t usageOf(const llvm::Use &Pointer);

/// Tells of each direct call where it stands and what it passes, as bits of `Usage`.
void describeCalls(const llvm::Function &F, llvm::function_ref<void(const llvm::Function *, uint16_t)> Tell);

/// The bits of `optd_jobs::Constants` for one call.
uint16_t constantArguments(const llvm::CallBase &Call);

/// Calls `Visit` with the values whose names AddressSanitizer would report: a function's allocas and `byval`
/// parameters.
void forEachReported(const llvm::Function &F, llvm::function_ref<void(llvm::Value &)> Visit);

/// Whether the inliner counts the instruction towards a callee's cost.
bool costsToInline(const llvm::Instruction &I);

} // namespace optd
