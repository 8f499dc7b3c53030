//! Bytes that carry their own digest.

use std::borrow::Cow;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use bincode::{Decode, Encode};

use crate::Digest;
use crate::wire::WireError;

const MAX_COMPRESSION: usize = 256;

/// Immutable bytes, compared and hashed by digest, so that keying a job never reads them.
#[derive(Clone, Encode, Decode)]
pub struct Blob(Arc<Inner>);

#[derive(Encode, Decode)]
struct Inner {
    digest: Digest,
    compressed: bool,
    bytes: Vec<u8>,
}

impl Blob {
    pub fn new(bytes: Vec<u8>) -> Self {
        Self(Arc::new(Inner { digest: Digest::of_bytes(&bytes), compressed: false, bytes }))
    }

    /// For bytes that will be stored. They stay compressed until someone needs to look inside.
    pub fn compressed(bytes: &[u8]) -> Self {
        let digest = Digest::of_bytes(bytes);
        Self(Arc::new(Inner { digest, compressed: true, bytes: lz4_flex::compress_prepend_size(bytes) }))
    }

    pub fn digest(&self) -> Digest {
        self.0.digest
    }

    /// How much room the blob takes as it is held.
    pub fn footprint(&self) -> usize {
        size_of::<Inner>() + 2 * size_of::<usize>() + self.0.bytes.len()
    }

    /// Gives up its own copy of the bytes if `other` has the same.
    pub fn share_with(&mut self, other: &Self) {
        if self == other {
            *self = other.clone();
        }
    }

    /// The same bytes, no longer compressed.
    pub fn expanded(&self) -> Result<Self, WireError> {
        Ok(Self(Arc::new(Inner { digest: self.digest(), compressed: false, bytes: self.bytes()?.into_owned() })))
    }

    pub fn bytes(&self) -> Result<Cow<'_, [u8]>, WireError> {
        if !self.0.compressed {
            return Ok(Cow::Borrowed(&self.0.bytes));
        }
        // The length comes first and is believed, so it is checked against the most that LZ4 can save.
        let length = self.0.bytes.first_chunk().map_or(0, |prefix| u32::from_le_bytes(*prefix) as usize);
        if length / MAX_COMPRESSION > self.0.bytes.len() {
            return Err(WireError::Malformed(format!("{} bytes cannot expand to {length}", self.0.bytes.len())));
        }
        let expanded = lz4_flex::decompress_size_prepended(&self.0.bytes);
        expanded.map(Cow::Owned).map_err(|error| WireError::Malformed(error.to_string()))
    }
}

impl PartialEq for Blob {
    fn eq(&self, other: &Self) -> bool {
        self.digest() == other.digest()
    }
}

impl Eq for Blob {}

impl Hash for Blob {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write(&self.0.digest.0);
    }
}

impl fmt::Debug for Blob {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "Blob({})", self.digest())
    }
}
