//! What every object and every block of an archive ends in: a keyed BLAKE3 hash of its name and its bytes.
//!
//! With a secret that is a MAC, and without one a checksum. Covering the name keeps one genuine object from being
//! passed off as another.

use optd_store::Key;

pub const TAG_LENGTH: usize = blake3::OUT_LEN;

#[derive(Clone, PartialEq)]
pub struct Seal([u8; blake3::KEY_LEN]);

impl Default for Seal {
    fn default() -> Self {
        Self::new("")
    }
}

impl Seal {
    pub fn new(secret: &str) -> Self {
        Self(blake3::derive_key("optd shared cache, format 1", secret.as_bytes()))
    }

    pub fn has_secret(&self) -> bool {
        *self != Self::default()
    }

    fn tag(&self, name: &str, body: &[u8]) -> blake3::Hash {
        let mut hasher = blake3::Hasher::new_keyed(&self.0);
        hasher.update(&(name.len() as u64).to_le_bytes()).update(name.as_bytes()).update(body).finalize()
    }

    pub(crate) fn close(&self, name: &str, body: &[u8]) -> Vec<u8> {
        [body, self.tag(name, body).as_bytes()].concat()
    }

    pub(crate) fn open(&self, name: &str, mut sealed: Vec<u8>) -> Option<Vec<u8>> {
        let (body, tag) = sealed.split_last_chunk::<TAG_LENGTH>()?;
        // Comparing a `Hash` takes constant time.
        (self.tag(name, body) == *tag).then(|| {
            sealed.truncate(sealed.len() - TAG_LENGTH);
            sealed
        })
    }

    /// A name for these contents, which nobody with another secret will write to by accident.
    pub(crate) fn identify(&self, table: &[u8], entries: &[u8]) -> Key {
        let hash = self.tag(&self.tag("table", table).to_hex(), entries);
        std::array::from_fn(|index| hash.as_bytes()[index])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_secret_name_and_bytes_open() {
        let seal = Seal::new("secret");
        let sealed = seal.close("name", b"body");
        assert_eq!(seal.open("name", sealed.clone()).unwrap(), b"body");
        assert_eq!(seal.open("nam", [b"e", &sealed[..]].concat()), None);
        assert_eq!(seal.open("mane", sealed.clone()), None);
        assert_eq!(seal.open("name", Seal::default().close("name", b"body")), None);
        for bit in 0..sealed.len() * 8 {
            let mut flipped = sealed.clone();
            flipped[bit / 8] ^= 1 << (bit % 8);
            assert_eq!(seal.open("name", flipped), None);
            assert_eq!(seal.open("name", sealed[..bit / 8].to_vec()), None);
        }
    }
}
