//! The sanitizers whose checks LLVM's passes insert, and the strings that their reports quote.

use bincode::{Decode, Encode};

/// As a `clang -cc1` line asks for them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Sanitizers {
    pub address: Option<AddressChecks>,
    pub thread: bool,
    /// From 0 for none to 3 for edges, as in `-fsanitize-coverage-type`.
    pub coverage_level: u8,
    /// Each is one of [`COVERAGE_FEATURES`].
    pub coverage: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct AddressChecks {
    pub recover: bool,
    pub use_after_scope: bool,
    /// An `llvm::AsanDetectStackUseAfterReturnMode`: never, as the runtime says, or always.
    pub use_after_return: u8,
    pub odr_indicators: bool,
}

/// What may follow `-fsanitize-coverage-`. `llvm/shim/sanitizers.cpp` has the same names.
#[rustfmt::skip]
pub const COVERAGE_FEATURES: [&str; 13] = [
    "indirect-calls", "inline-8bit-counters", "inline-bool-flag", "no-prune", "pc-table", "stack-depth", "trace-cmp",
    "trace-div", "trace-gep", "trace-loads", "trace-pc", "trace-pc-guard", "trace-stores",
];

/// With a caption's number, the name of the symbol by which a piece refers to it.
pub const CAPTION_PREFIX: &str = "__optd.caption.";

/// A string for AddressSanitizer's reports that holds what no job may know. The linker spells it out.
#[derive(Clone, Debug, Encode, Decode)]
pub enum Caption {
    /// The name of the source file. By its address the runtime tells which variables a constructor may touch.
    Source,
    /// A variable's name, which has placeholders in it.
    Name(String),
    Frame(Vec<StackSlot>),
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct StackSlot {
    pub offset: u64,
    pub size: u64,
    pub name: String,
    /// The stand-ins of the lines where its lifetime starts and ends.
    pub lines: Vec<u32>,
}
