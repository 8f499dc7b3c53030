//! A job's result as the store holds it.

use bincode::{Decode, Encode};
use optd_jobs::{Digest, Optimized, Reply, wire};
use optd_store::{MAX_ATTACHMENT, Store};

#[derive(Clone, Encode, Decode)]
pub struct Outcome {
    pub reply: Reply,
    /// How long the worker took, which is what a hit saves.
    pub microseconds: u64,
}

/// An analysis record is stored apart from its body, in sled, unless it is too large for that. The entry says which.
impl Outcome {
    pub fn load(store: &Store, key: Digest) -> Option<Self> {
        Self::decode(&store.get(&key.0)?, || store.get_attachment(&key.0))
    }

    pub fn decode(value: &[u8], attachment: impl FnOnce() -> Option<Vec<u8>>) -> Option<Self> {
        let (mut outcome, has_attachment): (Self, bool) = wire::decode(value).ok()?;
        if let (Reply::Optimized(result), true) = (&mut outcome.reply, has_attachment) {
            result.analysis = Some(wire::decode(&attachment()?).ok()?);
        }
        Some(outcome)
    }

    pub fn save(&self, store: &Store, key: Digest) {
        let attachment = match &self.reply {
            Reply::Optimized(Optimized { analysis: Some(analysis), .. }) => wire::encode(analysis).ok(),
            _ => None,
        };
        let attachment = attachment.filter(|bytes| bytes.len() <= MAX_ATTACHMENT);
        let mut rest = self.clone();
        if let (Reply::Optimized(result), Some(_)) = (&mut rest.reply, &attachment) {
            result.analysis = None;
        }
        if let Ok(bytes) = wire::encode(&(rest, attachment.is_some())) {
            store.put(&key.0, &bytes, attachment.as_deref());
        }
    }
}
