//! Fingerprints the function blocks of bitcode without building IR, several times faster than LLVM parses them.
//!
//! Comparing the blocks' bytes would not do. A new string, callee or type renumbers the module's tables, and with that
//! changes nearly every block. A fingerprint holds what a function's records refer to in place of the numbers.
//!
//! If two fingerprints are equal, LLVM makes the same of both blocks, up to the symbols that they mention. Nothing else
//! is promised, and LLVM remains the only judge of all that is not such a block. Wherever this module meets what it
//! does not know, such as debug info or a label's address, it gives up on the file by returning `None`.

mod body;
mod codes;
mod entries;
mod module;
mod tables;

pub use module::{Scan, scan};
