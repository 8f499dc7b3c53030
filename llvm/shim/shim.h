// What src/shim.rs calls. The structs come from the header that cxx generates.
#pragma once

#include "rust/cxx.h"
#include "llvm/Analysis/TargetLibraryInfo.h"
#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace optd {

struct AssemblySymbol;
struct Caption;
struct Described;
struct Diagnosis;
struct Divergence;
struct Encoded;
struct Extraction;
struct Guard;
struct Handle;
struct Image;
struct ImagePointer;
struct Immediate;
struct Inlinable;
struct InputOrigin;
struct MachineOptions;
struct Polyhedra;
struct Restored;
struct Run;
struct Sanitizing;
struct Sibling;
struct Sink;
struct Span;
struct Stretch;
struct Traits;
enum class Prelink : uint8_t;

using Bytes = rust::Slice<const uint8_t>;
using Names = rust::Slice<const rust::String>;

inline llvm::StringRef view(rust::Str Text) { return {Text.data(), Text.size()}; }
inline llvm::StringRef view(Bytes Data) { return {reinterpret_cast<const char *>(Data.data()), Data.size()}; }
inline rust::String lossy(llvm::StringRef Text) {
  return rust::String::lossy(Text.empty() ? "" : Text.data(), Text.size());
}
void append(rust::Vec<uint8_t> &To, llvm::StringRef Data);

/// See debug.h.
struct Catalog {
  struct Contents;
  Catalog();
  ~Catalog();
  std::unique_ptr<Contents> All;
};

Encoded encode_header(llvm::GlobalValue *Global);
Encoded encode_body(llvm::GlobalValue *Global, Catalog *Source, bool Hoists);
Encoded encode_settings(const llvm::Module &M);
Encoded encode_notes(const llvm::Module &M);

void decode_settings(llvm::Module &M, Bytes Data, uint32_t Origins);
void decode_notes(llvm::Module &M, rust::Slice<const Span> Notes);
llvm::GlobalValue *decode_header(llvm::Module &M, Bytes Data, rust::Str Name, uint8_t As);
bool decode_body(llvm::GlobalValue *Global, Bytes Data, rust::Slice<const Handle> References,
                 rust::Slice<const uint32_t> Origins, rust::Slice<const Immediate> Immediates);
void name_callee(llvm::GlobalValue *Global, uint32_t Member);

llvm::Module *parse_text(llvm::LLVMContext &Context, Bytes Text, Diagnosis &Error);
llvm::Module *parse_bitcode(llvm::LLVMContext &Context, Bytes Data, Diagnosis &Error);
rust::String materialize(llvm::Module &M);
bool is_from_this_release(Bytes Data);
size_t bytes_in_bodies(Bytes Data);
bool load_body(llvm::GlobalValue *Global);
void drop_body(llvm::GlobalValue *Global);
rust::String verify(llvm::Module &M, bool Forgiving);
bool has_debug_info(const llvm::Module &M);
rust::Vec<rust::String> inline_assembly(const llvm::Module &M);
void sign(llvm::Module &M, rust::Str Maker);
bool checks_types(const llvm::Module &M);
void retain(llvm::Module &M, rust::Slice<const Handle> Globals, bool ByLinker);
Traits traits(llvm::GlobalValue *Global);
bool can_be_inlined(llvm::GlobalValue *Global);
void remove_dead_code(llvm::GlobalValue *Global);
bool evaluate_constructors(llvm::Module &M);
void remove_stores(llvm::GlobalValue *Variable);
void pass_poison(llvm::GlobalValue *Callee, uint32_t Ignored);
uint32_t release_parameters(llvm::GlobalValue *Global);
void forget_parameters(llvm::GlobalValue *Global, uint32_t Ignored);
void return_poison(llvm::GlobalValue *Global);
rust::String comdat_name(llvm::GlobalValue *Global);
bool is_dso_local(llvm::GlobalValue *Global);
void set_dso_local(llvm::GlobalValue *Global, bool Local);
bool is_splittable_target(rust::Str Triple);
bool is_x86(rust::Str Triple);
bool favors_argument_memory(uint64_t Effects);

size_t link_in(llvm::Module &M, rust::Slice<const Sibling> Consumed);
bool is_same_target(const llvm::Module &First, const llvm::Module &Second);
rust::String data_layout(const llvm::Module &M);
void copy_target(const llvm::Module &From, llvm::Module &To);
bool concatenate(llvm::Module &M, rust::Slice<const Handle> Parts);
void keep_fullest_compile_unit(llvm::Module &M);
rust::Vec<rust::String> runtime_library_symbols(rust::Str Triple);
void internalize(llvm::Module &M, rust::Slice<const Handle> Visible);

void forget_lto_kind(llvm::Module &M);
void write_for_lto(llvm::Module &M, bool Thin, rust::Vec<uint8_t> &Bitcode);

Encoded survey_body(llvm::GlobalValue *Global);
rust::Vec<AssemblySymbol> assembly_symbols(const llvm::Module &M);

rust::Vec<uint32_t> reduce_to_group(llvm::Module &M, const Extraction &Wanted, rust::String &Problem);
bool rename_all(llvm::Module &M, rust::Slice<const Handle> Globals, Names Wanted);
void leave_to_others(llvm::Module &M, rust::Slice<const Handle> Members);
void copy_settings(const llvm::Module &From, llvm::Module &To);
rust::String linkage_name(llvm::GlobalValue *Global);

rust::Vec<Sink> find_trails(llvm::GlobalValue *Global, rust::Slice<const Handle> References,
                            rust::Slice<const uint32_t> Holes);
Image find_image(llvm::GlobalValue *Global);
void initialize_partly(llvm::GlobalValue *Global, rust::Slice<const Run> Runs,
                       rust::Slice<const ImagePointer> Pointers);
bool can_be_guarded(llvm::GlobalValue *Global, uint32_t Parameter);
void add_guards(llvm::GlobalValue *Global, rust::Slice<const Guard> Guards);

rust::String find_abi_change(const llvm::Module &M, uint32_t Release);

bool is_library_name(rust::Str Name);
bool isLibraryName(llvm::StringRef Name);
void infer_library_attributes(llvm::Module &M);
rust::Vec<rust::String> shadowed_library_functions(const llvm::Module &M);
llvm::TargetLibraryInfoImpl libraryWithout(const llvm::Triple &Target, Names Shadowed);

struct Machine;

std::unique_ptr<Catalog> open_catalog(llvm::Module &M, bool Optimizing, bool Splits, rust::String &Obstacle);
Described describe_debug_info(const Catalog &Source, const Machine &Host, llvm::Module &Input,
                              rust::Slice<const Handle> Symbols);
bool restore_debug_info(llvm::Module &M, rust::Slice<const Restored> Inputs, rust::Slice<const InputOrigin> Origins);

/// A target machine, with the options that shape the pipeline built for it.
struct Machine {
  std::unique_ptr<llvm::TargetMachine> Target;
  unsigned Speed, Size;
  bool VectorizeLoops, VectorizeSLP, UnrollLoops;
  /// Passes get no target, as in opt when a module names none.
  bool Targetless;
  Prelink PreparesFor;
  bool Postlink;
  /// In opt's syntax. Empty for the default one.
  std::string Pipeline;
  /// The profile that the pipeline reads. Empty for none.
  std::string Profile;
};

std::unique_ptr<Machine> create_machine(const MachineOptions &Options, rust::String &Error);
bool has_layout(const llvm::Module &M);
bool uses_global_isel(const Machine &Host);
void compress_debug_sections(const Machine &Host);
void adopt(const Machine &Host, llvm::Module &M);
bool emit_code(const Machine &Host, llvm::Module &M, Names Shadowed, bool AsText, rust::Vec<uint8_t> &Code);
rust::Vec<rust::String> describe_pipeline(const Machine &Host, rust::String &Error);
void run_pipeline(const Machine &Host, llvm::Module &M, Names Shadowed, const Stretch &Wanted);

void mark_constructors(llvm::Module &M);
void sanitize_module(const Machine &Host, llvm::Module &M, const Sanitizing &Wanted);
rust::Vec<Caption> sanitize_piece(const Machine &Host, llvm::Module &M, Names Shadowed, const Sanitizing &Wanted,
                                  bool HasNotes);

bool set_flag(rust::Str Flag);
void reset_flags();
Inlinable find_inlinable(const Machine &Host, llvm::GlobalValue *Global);
Divergence find_divergence(const Machine &Host, llvm::GlobalValue *Global);
bool structurize(const Machine &Host, llvm::GlobalValue *Global);
Polyhedra find_scops(const Machine &Host, llvm::GlobalValue *Global);

} // namespace optd
