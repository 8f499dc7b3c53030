//! What a worker needs in order to tell which bodies of a bitcode file it has read before.

use bincode::{Decode, Encode};

use crate::Digest;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Blocks {
    /// Covers all that lies outside the function blocks and can bear on a result.
    pub tables: Digest,
    /// One for each function block.
    pub bodies: Vec<Digest>,
}
