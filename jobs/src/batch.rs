//! Jobs and their answers as files, for a worker that has no socket to the daemon.
//!
//! Its inputs are files named 0, 1 and so on, each a *parcel* of jobs. Its output is a frame with its greeting and then a frame for
//! each job, so that a crash loses only the jobs that it had not done.

use bincode::{Decode, Encode};

use crate::wire::{self, WireError};
use crate::{Answer, Blob, Digest};

/// The worker's option, before the folder of parcels and the output's path.
pub const OPTION: &str = "--batch";

/// Each job is encoded already.
pub fn pack(jobs: &[&[u8]]) -> Result<Vec<u8>, WireError> {
    wire::encode(&Blob::compressed(&wire::encode(&jobs)?))
}

pub fn unpack(parcel: &[u8]) -> Result<Vec<Vec<u8>>, WireError> {
    wire::decode(&wire::decode::<Blob>(parcel)?.bytes()?)
}

/// An answer that is tied to the bytes of its job. The seal shows damage to either, wherever on the way it was done, but anyone
/// can make one.
#[derive(Encode, Decode)]
pub struct Sealed {
    seal: Digest,
    answer: Vec<u8>,
}

impl Sealed {
    /// `None` says that the job has failed.
    pub fn new(job: &[u8], answer: &Option<Answer>) -> Result<Self, WireError> {
        let answer = wire::encode(answer)?;
        Ok(Self { seal: Digest::of(&(job, &answer)), answer })
    }

    pub fn open(&self, job: &[u8]) -> Result<Option<Answer>, WireError> {
        let is_intact = self.seal == Digest::of(&(job, &self.answer));
        if is_intact { wire::decode(&self.answer) } else { Err(WireError::Malformed("its seal is broken".into())) }
    }
}
