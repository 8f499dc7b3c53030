//! What the engine asks of a worker and what it gets back, and the bytes both travel and are stored as.
//!
//! A [`Job`] is everything a worker sees, and its cache key is the hash of that same value. A dependency that the
//! engine forgets is therefore missing from the job too, and cannot give stale code. It can give wrong code: LLVM
//! takes a job for the whole module, so all that it looks up there must be shown to it.
//!
//! Plain data only, but for a clock. May depend on `optd-passes`; never on LLVM, the store or the file system.

pub mod batch;
pub mod bitstream;
mod blob;
mod blocks;
mod debug;
mod digest;
mod effort;
mod failure;
mod image;
pub mod job;
mod module;
mod options;
mod patch;
mod polly;
mod reply;
mod sanitizers;
mod trail;
mod unit;
pub mod wire;

/// Identifies the part of the source that shapes a job's result. It is in every key. See `build.rs`.
pub static RESULTS: Digest = Digest(*include_bytes!(concat!(env!("OUT_DIR"), "/results.digest")));

/// Identifies the source that this binary was built from. See `build.rs`.
pub static SOURCE: Digest = Digest(*include_bytes!(concat!(env!("OUT_DIR"), "/source.digest")));

pub use blob::Blob;
pub use blocks::{Block, Blocks};
pub use debug::{DebugInfo, DebugSource, Description, SourceLine, SourceMap};
pub use digest::Digest;
pub use effort::{Effort, thread_microseconds};
pub use failure::{Failure, Fallback, Reason};
pub use image::{Extent, Image, Pointer, Slice};
pub use job::{AnyJob, Change, Job, Share, Step, UnsplitMember};
pub use module::{
    AssemblySymbol, Binding, Comdat, Constants, Definition, Inlinable, InlineAssembly, Inlining, Kind, Linkage, Module,
    Name, Parameters, Reference, Settings, Split, Symbol, Syntax, Uses, Visibility, is_bitcode,
};
pub use options::{Emit, Gvn, Level, Lto, Options, Profile, Relocation, SplitDwarf};
pub use patch::Patch;
pub use polly::polly_option;
pub use reply::{Analysis, Answer, Compiled, Extracted, Foreseen, Greeting, Optimized, Piece, Reading, Reply};
pub use sanitizers::{AddressChecks, CAPTION_PREFIX, COVERAGE_FEATURES, Caption, Sanitizers, StackSlot};
pub use trail::{Root, Sink, Trails};
pub use unit::{
    Body, Content, HOLE_MARK, HOLE_PREFIX, Immediate, Member, PLACEHOLDER_PREFIX, Unit, Unused, find_placeholder,
    placeholder, replace_placeholders, split_placeholder,
};
