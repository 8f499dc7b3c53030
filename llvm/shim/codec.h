// The canonical encoding of one symbol, shared by encode.cpp and decode.cpp.
//
// The bytes are both the fingerprint and the stored form: a job's module is built from nothing else, so equal
// fingerprints mean equal jobs. They hold no value, struct or symbol name, no use-list order and no context state.
// Numbers are LEB128. Types, constants, attribute sets and metadata are spelled out where they first occur and
// are referred to by index afterwards. Other symbols are known by the order of their first mention.
//
// The encoder refuses what it does not know. The decoder trusts its input, which is checksummed and keyed by
// the source of both.
#pragma once

#include "optd-llvm/src/shim.rs.h"

namespace optd {

/// The low two bits of an operand. The rest is an index.
enum class Operand : uint8_t { Local, Block, Known, New };

enum class Meta : uint8_t { Null, String, Constant, Uniqued, Distinct, FirstKnown };

/// What a header is decoded as. A header by itself describes a function or a variable.
enum class Form : uint8_t { Object, Alias, Ifunc };

/// The bits of `optd_jobs::Uses`.
enum Usage : uint8_t {
  Called = 1,
  Read = 2,
  Written = 4,
  Escapes = 8,
  ForcedInline = 16,
  Label = 32,
  Whole = 64,
  Key = 128
};

constexpr unsigned FixedKindNumbers[] = {
#define LLVM_FIXED_MD_KIND(Id, Name, Number) (Number),
#include "llvm/IR/FixedMetadataKinds.def"
#undef LLVM_FIXED_MD_KIND
};

/// Metadata kinds below this have the same number in every context. The others go by name.
constexpr unsigned FixedMetadataKinds = std::size(FixedKindNumbers);

/// How the instruction that holds `Pointer` treats the memory behind it.
uint8_t usageOf(const llvm::Use &Pointer);

/// Whether the inliner counts the instruction towards a callee's cost.
bool costsToInline(const llvm::Instruction &I);

} // namespace optd
