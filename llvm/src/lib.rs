//! optd's only contact with LLVM: the worker process and the jobs that it runs.
//!
//! All of optd's `unsafe` and C++ is here, behind the owning types of `ir`, `global` and `machine`. LLVM may abort
//! on bad input, so only `optd-worker` links this crate. May depend on `optd-jobs` and `optd-passes`.

mod bitcode;
mod blocks;
mod clock;
mod debug;
mod describe;
pub mod facts;
mod findings;
mod flags;
mod global;
mod identity;
mod input;
mod instrumentation;
mod ir;
mod linker;
mod lto;
mod machine;
mod narrow;
mod nesting;
mod pipeline;
mod program;
mod read;
mod restore;
mod run;
mod sanitizers;
mod settings;
mod shim;
mod trails;
mod unit;
mod unsplit;
mod worker;

/// For the worker to install. Linking it also replaces the `malloc` that LLVM calls.
pub use mimalloc::MiMalloc as Allocator;
pub use worker::{serve, serve_batch};
