//! Blobs with their digests, and the canonical form of a folder of them.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Cursor, Read, Seek};
use std::path::{Path, PathBuf};
use std::sync::Arc;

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
        let (mut file, mut hasher) = (BufReader::with_capacity(64 << 10, File::open(path)?), Sha256::new());
        while let chunk @ [_, ..] = file.fill_buf()? {
            let length = chunk.len();
            hasher.update(chunk);
            file.consume(length);
        }
        let digest = api::Digest { hash: hex::encode(hasher.finalize()), size_bytes: file.stream_position()? as i64 };
        Ok(Self { digest, source: Source::File(path.into()) })
    }

    pub fn size(&self) -> usize {
        self.digest.size_bytes as usize
    }

    /// The server checks the bytes against the digest, and so notices a file that has been replaced since.
    pub fn open(&self) -> io::Result<Box<dyn Read + Send>> {
        Ok(match &self.source {
            Source::Memory(bytes) => Box::new(Cursor::new(bytes.clone())),
            Source::File(path) => Box::new(File::open(path)?),
        })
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
