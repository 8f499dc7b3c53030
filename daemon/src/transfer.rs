//! The large parts of a build, which follow its messages as plain bytes.
//!
//! Touching new memory costs several times more than copying into old. So the command passes a file to the socket,
//! and the socket to a file, through one small buffer, and the daemon holds each once.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use optd_jobs::wire::WireError;
use rustix::fs::{FallocateFlags, fallocate};

use crate::text::PathText;
use crate::{Context, Error, files, inputs};

/// Less than a socket holds, so that both ends can work at once.
const CHUNK: usize = 128 << 10;
const PREALLOCATED_FROM: u64 = 512 << 10;

pub(crate) enum TransferError {
    Socket(WireError),
    Other(Error),
}

impl From<WireError> for TransferError {
    fn from(error: WireError) -> Self {
        Self::Socket(error)
    }
}

impl From<Error> for TransferError {
    fn from(error: Error) -> Self {
        Self::Other(error)
    }
}

/// A module that is sent without being hashed first, because it is a build's only input and so has likely changed.
pub struct Attachment {
    pub path: PathBuf,
    pub size: u64,
    file: File,
}

impl Attachment {
    /// `None` for anything but a large, regular file that is no archive. [`inputs`] reads those, or says why it cannot.
    pub fn open(path: &Path) -> Option<Self> {
        // A pipe must be opened only once.
        let file = path.is_file().then(|| File::open(path))?.ok()?;
        let size = Some(file.metadata().ok()?.len()).filter(|size| (CHUNK as u64..=files::MAX_INPUT).contains(size))?;
        let mut magic = [0; 8];
        file.read_exact_at(&mut magic, 0).ok()?;
        (!inputs::is_archive(&magic)).then(|| Self { path: path.into(), size, file })
    }

    pub(crate) fn send(&self, socket: &mut impl Write) -> Result<(), TransferError> {
        let unreadable = |error: io::Error| {
            let is_short = error.kind() == io::ErrorKind::UnexpectedEof;
            let cause = if is_short { "it shrank while it was read; try again".into() } else { error.to_string() };
            TransferError::Other(Error(format!("cannot read {}: {cause}", self.path.shown())))
        };
        (&self.file).rewind().map_err(unreadable)?;
        copy(&mut &self.file, self.size, socket).map_err(unreadable)?.map_err(|error| WireError::Io(error).into())
    }
}

/// The outer error is the reader's, and the inner one the writer's.
fn copy(reader: &mut impl Read, mut size: u64, writer: &mut impl Write) -> io::Result<io::Result<()>> {
    let mut buffer = vec![0; size.min(CHUNK as u64) as usize];
    while size > 0 {
        let chunk = &mut buffer[..size.min(CHUNK as u64) as usize];
        reader.read_exact(chunk)?;
        if let Err(error) = writer.write_all(chunk) {
            return Ok(Err(error));
        }
        size -= chunk.len() as u64;
    }
    Ok(Ok(()))
}

pub(crate) fn receive(socket: &mut impl Read, size: u64) -> Result<Vec<u8>, WireError> {
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size as usize).map_err(|_| WireError::TooLarge(size as usize))?;
    if (socket.take(size).read_to_end(&mut bytes)? as u64) < size {
        return Err(io::Error::from(io::ErrorKind::UnexpectedEof).into());
    }
    Ok(bytes)
}

/// Like [`files::write_output`]. Nothing is written unless all bytes arrive.
pub(crate) fn receive_into(socket: &mut impl Read, size: u64, path: &Path) -> Result<(), TransferError> {
    if files::is_stream(path) {
        return files::write_output(path, &receive(socket, size)?).map_err(TransferError::Other);
    }
    let written = match files::create_folder_for(path).and_then(|()| files::scratch_beside(path)) {
        Ok(mut scratch) => {
            // Otherwise ext4 finds the blocks and starts writing them during the rename, which doubles the time.
            if size >= PREALLOCATED_FROM {
                _ = fallocate(&scratch, FallocateFlags::empty(), 0, size);
            }
            let copied = copy(socket, size, scratch.as_file_mut()).map_err(WireError::Io)?;
            copied.and_then(|()| scratch.persist(path).map(drop).map_err(|failure| failure.error))
        }
        Err(error) => Err(error),
    };
    written.context(|| format!("cannot write {}", path.shown())).map_err(TransferError::Other)
}
