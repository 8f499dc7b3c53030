// LLVM's command-line options, which are global variables. Some passes can be steered in no other way.
#include "optd-llvm/src/shim.rs.h"
#include "llvm/Support/CommandLine.h"

using namespace llvm;

namespace optd {

/// Takes `name` or `name=value`. False if there is no such option, or if it does not take that value.
bool set_flag(rust::Str Flag) {
  auto [Name, Value] = view(Flag).split('=');
  cl::Option *Option = cl::getRegisteredOptions().lookup(Name);
  return Option && !cl::ProvidePositionalOption(Option, Value, 0);
}

/// Covers all of Polly's options, whether they were set or not: Polly writes the target's cache sizes into its own.
void reset_flags() {
  static const auto Changeable = [] {
    SmallVector<cl::Option *> Options;
    for (auto &[Name, Option] : cl::getRegisteredOptions())
      if (Name.starts_with("polly") || Name == "enable-newgvn")
        Options.push_back(Option);
    return Options;
  }();
  for (cl::Option *Option : Changeable)
    Option->reset();
}

} // namespace optd
