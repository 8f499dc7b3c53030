//! Blobs with their digests, and the canonical form of a folder of them.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use bazel_remote_apis::build::bazel::remote::execution::v2 as api;
use sha2::{Digest, Sha256};

#[derive(Clone)]
pub struct Blob {
    pub digest: api::Digest,
    source: Source,
}

#[derive(Clone)]
enum Source {
    Memory(Arc<[u8]>),
    /// libLLVM is too large to keep in memory for the rare day that the farm loses it.
    File(PathBuf),
}

pub fn digest(bytes: &[u8]) -> api::Digest {
    api::Digest { hash: hex::encode(Sha256::digest(bytes)), size_bytes: bytes.len() as i64 }
}

impl Blob {
    pub fn of_bytes(bytes: Vec<u8>) -> Self {
        Self { digest: digest(&bytes), source: Source::Memory(bytes.into()) }
    }

    pub fn of_message(message: &impl prost::Message) -> Self {
        Self::of_bytes(message.encode_to_vec())
    }

    pub fn of_file(path: &Path) -> io::Result<Self> {
        Ok(Self { digest: digest(&fs::read(path)?), source: Source::File(path.into()) })
    }

    pub fn size(&self) -> usize {
        self.digest.size_bytes as usize
    }

    /// The server checks them against the digest, and so notices a file that has been replaced since.
    pub fn bytes(&self) -> io::Result<Cow<'_, [u8]>> {
        match &self.source {
            Source::Memory(bytes) => Ok(Cow::Borrowed(bytes)),
            Source::File(path) => fs::read(path).map(Cow::Owned),
        }
    }
}

/// The API wants the entries sorted by name.
#[derive(Default)]
pub struct Folder {
    files: BTreeMap<String, (Blob, bool)>,
    folders: BTreeMap<String, api::Digest>,
}

impl Folder {
    pub fn add_file(&mut self, name: &str, blob: Blob, is_executable: bool) {
        self.files.insert(name.into(), (blob, is_executable));
    }

    pub fn add_folder(&mut self, name: &str, digest: api::Digest) {
        self.folders.insert(name.into(), digest);
    }

    /// Adds its files and itself to `blobs`.
    pub fn finish(self, blobs: &mut Vec<Blob>) -> api::Digest {
        let mut directory = api::Directory::default();
        for (name, (blob, is_executable)) in self.files {
            let digest = Some(blob.digest.clone());
            directory.files.push(api::FileNode { name, digest, is_executable, node_properties: None });
            blobs.push(blob);
        }
        let folders = self.folders.into_iter().map(|(name, digest)| api::DirectoryNode { name, digest: Some(digest) });
        directory.directories.extend(folders);
        let blob = Blob::of_message(&directory);
        blobs.push(blob.clone());
        blob.digest
    }
}
