//! What one file holds: a module, or the members of an archive.

use std::collections::HashMap;

use bincode::{Decode, Encode};
use object::archive::{MAGIC, THIN_MAGIC};
use object::read::archive::ArchiveFile;
use optd_engine::Stamp;
use optd_jobs::{Digest, is_bitcode};

/// The files of a program as they were last read, so that one whose stamp is the same need not be read again.
pub type Known = HashMap<Stamp, Contents>;

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Contents {
    Single(Extent),
    Archive(Vec<Member>),
}

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Member {
    pub name: Vec<u8>,
    /// `None` in a thin archive, where the name is a path from the archive's folder.
    pub extent: Option<Extent>,
}

/// Bytes of a file.
#[derive(Clone, Copy, Debug, PartialEq, Encode, Decode)]
pub struct Extent {
    pub offset: u64,
    pub size: u64,
    pub digest: Digest,
    pub is_bitcode: bool,
}

impl Extent {
    pub fn new(offset: u64, bytes: &[u8], digest: Digest) -> Self {
        Self { offset, size: bytes.len() as u64, digest, is_bitcode: is_bitcode(bytes) }
    }
}

pub fn is_archive(bytes: &[u8]) -> bool {
    bytes.starts_with(&MAGIC) || bytes.starts_with(&THIN_MAGIC)
}

/// What rustc keeps in an rlib for itself. It has no code.
pub fn is_crate_metadata(name: &[u8]) -> bool {
    matches!(name, b"lib.rmeta" | b"lib.rmeta-link" | b"rust.metadata.bin")
}

impl Contents {
    pub fn count(&self) -> usize {
        match self {
            Self::Single(_) => 1,
            Self::Archive(members) => members.len(),
        }
    }

    pub fn of(bytes: &[u8]) -> object::Result<Self> {
        if !is_archive(bytes) {
            return Ok(Self::Single(Extent::new(0, bytes, Digest::of_bytes(bytes))));
        }
        let mut members = Vec::new();
        for member in ArchiveFile::parse(bytes)?.members() {
            let member = member?;
            if !is_crate_metadata(member.name()) {
                let data = (!member.is_thin()).then(|| member.data(bytes)).transpose()?;
                let extent = data.map(|data| Extent::new(member.file_range().0, data, Digest::of_bytes(data)));
                members.push(Member { name: member.name().into(), extent });
            }
        }
        Ok(Self::Archive(members))
    }
}
