//! Content hashes.

use std::fmt;
use std::hash::{Hash, Hasher};

use bincode::{Decode, Encode};

/// The first 160 bits of a BLAKE3 hash.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub struct Digest(pub [u8; 20]);

impl Digest {
    pub fn of_bytes(bytes: &[u8]) -> Self {
        let mut digest = [0; 20];
        digest.copy_from_slice(&blake3::hash(bytes).as_bytes()[..20]);
        Self(digest)
    }

    /// Hashes a value through its `Hash` impl. Keys derive that impl, so a new field cannot be left out of one.
    pub fn of(value: &impl Hash) -> Self {
        let mut transcript = Transcript(Vec::with_capacity(4096));
        value.hash(&mut transcript);
        Self::of_bytes(&transcript.0)
    }

    /// Enough of the digest to notice a change or pick a bucket, but not to be a key.
    pub fn abbreviated(self) -> u32 {
        u32::from_le_bytes([self.0[0], self.0[1], self.0[2], self.0[3]])
    }
}

/// Collects the many small writes of a derived `Hash`, since BLAKE3 is fastest on one long input.
struct Transcript(Vec<u8>);

impl Hasher for Transcript {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    /// Lengths and enum tags, nearly all of which are small.
    fn write_usize(&mut self, value: usize) {
        match u8::try_from(value) {
            Ok(small) if small < u8::MAX => self.0.push(small),
            _ => {
                self.0.push(u8::MAX);
                self.0.extend_from_slice(&(value as u64).to_le_bytes());
            }
        }
    }

    fn finish(&self) -> u64 {
        Digest::of_bytes(&self.0).abbreviated().into()
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(out, "{byte:02x}"))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, out)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn boundaries_between_fields_count() {
        assert_ne!(Digest::of(&(vec![1u8, 2], vec![3u8])), Digest::of(&(vec![1u8], vec![2u8, 3])));
        assert_ne!(Digest::of(&("ab", "c")), Digest::of(&("a", "bc")));
        assert_ne!(Digest::of(&(255usize, 0u64)), Digest::of(&(0usize, 255u64)));
    }
}
