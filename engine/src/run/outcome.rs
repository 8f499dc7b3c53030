//! A job's result as the store holds it.

use bincode::{Decode, Encode};
use optd_jobs::{Answer, Digest, Reply, wire};
use optd_store::{MAX_ATTACHMENT, Store};

#[derive(Clone, Encode, Decode)]
pub struct Outcome {
    pub answer: Answer,
    /// How long the worker took, by the clock on the wall.
    pub microseconds: u64,
}

/// An analysis record is stored apart from its body, in sled, unless it is too large for that. The entry says which.
impl Outcome {
    pub fn load(store: &Store, key: Digest) -> Option<Self> {
        Self::decode(&store.get(&key.0)?, || store.get_attachment(&key.0))
    }

    /// The reply under a key of a job with that kind of reply.
    pub fn reply<R: Reply>(store: &Store, key: Digest) -> Option<R> {
        Self::load(store, key)?.answer.open().ok()
    }

    pub fn decode(value: &[u8], attachment: impl FnOnce() -> Option<Vec<u8>>) -> Option<Self> {
        let (mut outcome, has_attachment): (Self, bool) = wire::decode(value).ok()?;
        if has_attachment {
            outcome.answer.analysis = Some(wire::decode(&attachment()?).ok()?);
        }
        Some(outcome)
    }

    pub fn save(&self, store: &Store, key: Digest) {
        let attachment = self.answer.analysis.as_ref().and_then(|analysis| wire::encode(analysis).ok());
        let attachment = attachment.filter(|bytes| bytes.len() <= MAX_ATTACHMENT);
        let mut rest = self.clone();
        rest.answer.analysis.take_if(|_| attachment.is_some());
        if let Ok(bytes) = wire::encode(&(rest, attachment.is_some())) {
            store.put(&key.0, &bytes, attachment.as_deref());
        }
    }
}
