//! A module taken apart into symbols.
//!
//! Headers and bodies are in the workers' canonical encoding, which holds no name or number that an unrelated edit
//! could shift. A body mentions other symbols only by position in its [`Definition::references`].

use std::sync::Arc;

use bincode::{Decode, Encode};
use serde::{Deserialize, Serialize};

use crate::{Blob, Blocks, DebugInfo, Fallback, Image, Trails};

pub type Name = Arc<str>;

/// Whether an input is bitcode, bare or in its wrapper, and not text.
pub fn is_bitcode(input: &[u8]) -> bool {
    input.starts_with(b"BC\xC0\xDE") || input.starts_with(&0x0B17_C0DE_u32.to_le_bytes())
}

/// The outcome of reading an input.
#[derive(Clone, Debug, Encode, Decode)]
pub struct Module {
    /// The names of the functions that it defines.
    pub functions: Vec<Name>,
    pub warnings: Vec<String>,
    /// Whether its assembly reads other files, so that equal IR does not mean equal output.
    pub includes_files: bool,
    pub split: Result<Split, Fallback>,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Split {
    pub settings: Settings,
    /// What is emitted once per object: the source's name, all the named metadata, and top-level assembly that only
    /// declares outside symbols.
    pub notes: Blob,
    /// The source's name, which is among the notes.
    pub source: Name,
    /// Any other top-level assembly. It belongs to the unsplit group.
    pub assembly: String,
    /// What LLVM's assembler finds in `assembly` once macros are expanded. Sorted.
    pub assembly_symbols: Vec<AssemblySymbol>,
    /// `None` for a target whose code is never generated in pieces.
    pub syntax: Option<Syntax>,
    pub symbols: Vec<Symbol>,
    /// The definitions that cannot be encoded, and why. Each has an empty body, and all its references and assembly.
    pub refusals: Vec<(u32, Fallback)>,
    pub debug: DebugInfo,
    /// `None` if the next version of the input must be read in full. Of several shares, the first has them.
    pub blocks: Option<Blocks>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct AssemblySymbol {
    pub name: Name,
    pub is_defined: bool,
}

/// Whose assembler reads the module's assembly.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Syntax {
    X86,
    AArch64,
}

/// What every part of a module shares.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Settings {
    /// The triple, the data layout, the module flags and the named metadata that passes read.
    pub encoded: Blob,
    /// False if the triple is the host's only because the input has none. Any other input's then takes its place.
    pub names_target: bool,
    /// Whether the code is position-independent but not for an executable.
    pub shared_library: bool,
    /// Whether the target is amdgcn or nvptx, whose code is generated for the whole module at once.
    pub gpu: bool,
    /// Whether a function that an indirect branch may reach begins with `endbr64` or `bti`.
    pub landing_pads: bool,
    /// Whether the target takes a symbol's value as an immediate operand, so that machine code can have holes.
    pub takes_holes: bool,
    /// The library functions whose names the module has given to something else, sorted. No pass may call them.
    pub shadowed: Vec<String>,
}

#[derive(Clone, Debug, Hash, Encode, Decode)]
pub struct Symbol {
    /// Empty for an unnamed symbol.
    pub name: Name,
    pub kind: Kind,
    /// Type, attributes, alignment and section: the symbol as a declaration.
    pub header: Blob,
    pub binding: Binding,
    pub comdat: Option<Comdat>,
    /// Whether another definition, which may behave differently, can replace this one at link or load time.
    pub interposable: bool,
    /// Whether this very definition is the one that runs, and not merely an equivalent.
    pub exact: bool,
    /// Whether the program can only learn a variable's first value from its initializer.
    pub plain_data: bool,
    /// Whether it is a variable whose size is certain, as that of a declared or replaceable one is not.
    pub sized: bool,
    pub thread_local: bool,
    /// The section that the program chose for it. `#pragma clang section` gives one for each kind of data.
    pub sections: Vec<String>,
    /// In bytes, or 0 if it is left to the target.
    pub alignment: u64,
    /// A variable's size.
    pub bytes: u64,
    /// Whether a pass or a code generator may make up a reference to this name.
    pub is_library: bool,
    /// A variable's initializer, if that is an integer or a null pointer.
    pub scalar: Option<optd_passes::Constant>,
    pub definition: Option<Definition>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Function,
    Variable,
    Alias,
    Ifunc,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Binding {
    pub linkage: Linkage,
    pub visibility: Visibility,
    pub dso_local: bool,
    pub constant: bool,
    /// 0, or 1 for `local_unnamed_addr`, or 2 for `unnamed_addr`.
    pub unnamed_address: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Linkage {
    External,
    AvailableExternally,
    LinkOnceAny,
    LinkOnceOdr,
    WeakAny,
    WeakOdr,
    Appending,
    Internal,
    Private,
    ExternalWeak,
    Common,
}

impl Linkage {
    pub fn is_local(self) -> bool {
        matches!(self, Self::Internal | Self::Private)
    }

    /// Whether the definition may be left out when nothing uses it.
    pub fn is_discardable(self) -> bool {
        self.is_local() || matches!(self, Self::LinkOnceAny | Self::LinkOnceOdr | Self::AvailableExternally)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Visibility {
    Default,
    Hidden,
    Protected,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Comdat {
    pub name: Name,
    /// False for `nodeduplicate`. ELF has no other selection kind than that and `any`.
    pub deduplicate: bool,
}

/// A function's body, a variable's initializer or an alias's target.
#[derive(Clone, Debug, Hash, Encode, Decode)]
pub struct Definition {
    pub body: Blob,
    pub references: Vec<Reference>,
    /// The origins that its debug info mentions, by their index in the module or the unit that it came from.
    pub origins: Vec<u32>,
    /// The integers that its bytes leave out. In an input these are their values, and in a result the unit's holes.
    pub immediates: Vec<u32>,
    /// Only in a result that is going to be optimized further.
    pub trails: Option<Arc<Trails>>,
    /// Only for an input's named arrays and structs.
    pub image: Option<Arc<Image>>,
    /// For a function, the instructions that the inliner would charge for. Otherwise, the encoded length.
    pub size: u32,
    pub inlining: Inlining,
    pub assembly: Vec<InlineAssembly>,
}

/// One `asm` statement, as IR has it.
#[derive(Clone, Debug, Hash, Encode, Decode)]
pub struct InlineAssembly {
    pub template: String,
    pub constraints: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Inlining {
    Never,
    Allowed,
    Hinted,
    Always,
    /// `alwaysinline`, but LLVM cannot do it yet: a coroutine is not split, say. An input's bodies count as `Always`.
    Eventually,
}

#[derive(Clone, Copy, Debug, Hash, Encode, Decode)]
pub struct Reference {
    /// An index into the list that came with the definition: a module's symbols, or a unit's members followed by
    /// the symbols that its job created.
    pub symbol: u32,
    pub uses: Uses,
    /// Among the arguments of all the direct calls.
    pub constants: Constants,
    /// How many direct calls there are.
    pub calls: u32,
}

impl Reference {
    /// One that is no call.
    pub fn new(symbol: u32, uses: Uses) -> Self {
        Self { symbol, uses, constants: Constants::default(), calls: 0 }
    }
}

/// A set of constant arguments. Each position has a bit for zero or null, and then one for any other integer. Those from
/// the eighth on share theirs. Zero is kept apart because so many functions return at once for it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Constants(pub u16);

/// A set of a function's first 32 parameters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Parameters(pub u32);

impl Constants {
    /// Those at the position `from`, as if they were at `to`.
    #[must_use]
    pub fn moved(self, from: u32, to: u32) -> Self {
        Self((self.0 >> (2 * from.min(7)) & 3) << (2 * to.min(7)))
    }
}

impl FromIterator<u32> for Parameters {
    fn from_iter<I: IntoIterator<Item = u32>>(parameters: I) -> Self {
        Self(parameters.into_iter().fold(0, |all, parameter| all | 1_u32.checked_shl(parameter).unwrap_or(0)))
    }
}

impl Parameters {
    pub fn contains(self, parameter: u32) -> bool {
        self.0.checked_shr(parameter).is_some_and(|bits| bits & 1 != 0)
    }
}

/// At which calls LLVM's cost model would inline a function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Inlinable {
    /// Whatever the arguments.
    pub as_it_is: bool,
    /// If its pointers are to the caller's local variables.
    pub with_locals: bool,
    /// The arguments that can leave little enough of it.
    pub with: Constants,
}

impl Inlinable {
    pub fn is_made_so_by(self, arguments: Constants) -> bool {
        self.with.0 & arguments.0 != 0
    }
}

/// The ways in which one definition uses one symbol. `llvm/shim/codec.h` has the same bits.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Uses(pub u16);

bitflags::bitflags! {
    impl Uses: u16 {
        const CALLED = 1;
        const READ = 1 << 1;
        const WRITTEN = 1 << 2;
        /// The address goes somewhere that is not followed.
        const ESCAPES = 1 << 3;
        /// A call site says `alwaysinline`.
        const FORCED_INLINE = 1 << 4;
        /// The address of one of the function's blocks is taken.
        const LABEL = 1 << 5;
        /// The definition is just this symbol, with no offset.
        const WHOLE = 1 << 6;
        /// It must be defined in the same module: a constructor is keyed on it, or `!associated` names it.
        const KEY = 1 << 7;
        /// A call site is on a cycle of the control-flow graph.
        const IN_LOOP = 1 << 8;
        /// A call's result is used, if only by debug info.
        const RESULT_USED = 1 << 9;
        /// A call site is one that the inliner may not take for cold.
        const WARM = 1 << 10;
        /// An argument of a call may point into a local variable.
        const PASSES_LOCAL = 1 << 11;
        /// An argument of a call is a function, or a constant of a kind that [`Constants`] has no bits for.
        const PASSES_CONSTANT = 1 << 12;
        /// A profile says that a call site is hot.
        const HOT = 1 << 13;

        /// All that a direct call can be.
        const CALLS = Self::CALLED.0 | Self::FORCED_INLINE.0 | Self::IN_LOOP.0 | Self::RESULT_USED.0
            | Self::WARM.0 | Self::PASSES_LOCAL.0 | Self::PASSES_CONSTANT.0 | Self::HOT.0;
    }
}
