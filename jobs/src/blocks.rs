//! What a worker needs in order to tell which function blocks of a bitcode file it has read before.

use bincode::{Decode, Encode};

use crate::Digest;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Blocks {
    /// Covers the options, and what the file holds that bears on every body.
    pub surroundings: Digest,
    /// In the order of their functions. Those that must always be parsed are left out.
    pub bodies: Vec<Block>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Block {
    /// Covers a function's declaration and body, however the file numbers its types, constants, metadata and symbols.
    pub fingerprint: Digest,
    /// The function, and then the symbols that it mentions. The fingerprint knows them only by their position here.
    pub symbols: Vec<u32>,
}
