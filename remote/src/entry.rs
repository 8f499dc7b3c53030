//! An entry of the store as it travels, and the encoding of all that does.

use bincode::config::{self, Config};
use bincode::{Decode, Encode};
use optd_store::{Key, MAX_ATTACHMENT, Store};

/// The most that a bundle or a block of an archive holds. It bounds what a false length can make a reader allocate.
pub const MAX_BYTES: usize = 1 << 30;

#[derive(Encode, Decode)]
pub struct Entry {
    pub value: Vec<u8>,
    pub attachment: Option<Vec<u8>>,
}

impl Entry {
    pub(crate) fn load(store: &Store, key: &Key) -> Option<Self> {
        Some(Self { value: store.get(key)?, attachment: store.get_attachment(key) })
    }

    pub fn save(&self, store: &Store, key: &Key) {
        if self.attachment.as_ref().is_none_or(|attachment| attachment.len() <= MAX_ATTACHMENT) {
            store.put(key, &self.value, self.attachment.as_deref());
        }
    }
}

fn format() -> impl Config {
    config::standard().with_limit::<MAX_BYTES>()
}

pub fn encode(value: &impl Encode) -> Vec<u8> {
    // Writing plain data to memory cannot fail, and no reader accepts an empty encoding.
    bincode::encode_to_vec(value, format()).unwrap_or_default()
}

pub fn decode<T: Decode<()>>(bytes: &[u8]) -> Option<T> {
    let (value, used) = bincode::decode_from_slice(bytes, format()).ok()?;
    (used == bytes.len()).then_some(value)
}
