//! The store's entries in one file, for CI systems that cache files.
//!
//! After [`MAGIC`] come blocks: a 32-bit little-endian length, then a sealed list of entries. An empty list is the end,
//! so that a file which was cut short is noticed.

use std::io::{self, Read, Write};

use bincode::{Decode, Encode};
use optd_store::{Key, Store};

use crate::Seal;
use crate::entry::{self, Entry, MAX_BYTES};
use crate::seal::TAG_LENGTH;

const MAGIC: &[u8; 15] = b"optd archive 1\n";
const BLOCK: usize = 1 << 20;

#[derive(Clone, Copy, Debug, Default, Encode, Decode)]
pub struct Archived {
    pub entries: u64,
    /// The size of the file.
    pub bytes: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum ArchiveError {
    #[error("it is not a file that this version's `optd export` writes")]
    Foreign,
    #[error("it is damaged or was exported with another remote_secret; the {0} results before that place were kept")]
    Damaged(u64),
    #[error("it is cut short; the {0} results before its end were kept")]
    Incomplete(u64),
    #[error("the cache is keeping nothing: {0}")]
    Store(String),
    #[error("cancelled")]
    Cancelled,
    #[error(transparent)]
    Io(#[from] io::Error),
}

fn block_name(offset: u64) -> String {
    format!("archive/{offset}")
}

/// The least recently used go first, so that they are also the first to be evicted after an import.
pub fn export(
    store: &Store,
    seal: &Seal,
    mut out: impl Write,
    cancelled: &dyn Fn() -> bool,
) -> Result<Archived, ArchiveError> {
    out.write_all(MAGIC)?;
    let mut archived = Archived { entries: 0, bytes: MAGIC.len() as u64 };
    let entries = store.keys().into_iter().filter_map(|key| Some((key, Entry::load(store, &key)?)));
    let mut entries = entries.filter(|(_, entry)| entry.value.len() < MAX_BYTES / 2);
    while !cancelled() {
        let (mut block, mut size) = (Vec::new(), 0);
        while size < BLOCK
            && let Some((key, entry)) = entries.next()
        {
            size += size_of::<Key>() + entry.value.len() + entry.attachment.as_ref().map_or(0, Vec::len);
            block.push((key, entry));
        }
        let sealed = seal.close(&block_name(archived.bytes), &entry::encode(&block));
        out.write_all(&(sealed.len() as u32).to_le_bytes())?;
        out.write_all(&sealed)?;
        archived.bytes += 4 + sealed.len() as u64;
        archived.entries += block.len() as u64;
        if block.is_empty() {
            return Ok(archived);
        }
    }
    Err(ArchiveError::Cancelled)
}

/// `None` if the input ends first. Memory is claimed only as the bytes arrive.
fn take(input: &mut impl Read, length: usize) -> io::Result<Option<Vec<u8>>> {
    let mut bytes = Vec::new();
    Ok((input.take(length as u64).read_to_end(&mut bytes)? == length).then_some(bytes))
}

pub fn import(
    store: &Store,
    seal: &Seal,
    mut input: impl Read,
    cancelled: &dyn Fn() -> bool,
) -> Result<Archived, ArchiveError> {
    if take(&mut input, MAGIC.len())?.is_none_or(|magic| magic != MAGIC) {
        return Err(ArchiveError::Foreign);
    }
    store.recover();
    let mut archived = Archived { entries: 0, bytes: MAGIC.len() as u64 };
    while !cancelled() {
        let prefix = take(&mut input, 4)?.and_then(|prefix| prefix.try_into().ok());
        let length = u32::from_le_bytes(prefix.ok_or(ArchiveError::Incomplete(archived.entries))?) as usize;
        if !(TAG_LENGTH..=MAX_BYTES).contains(&length) {
            return Err(ArchiveError::Damaged(archived.entries));
        }
        let sealed = take(&mut input, length)?.ok_or(ArchiveError::Incomplete(archived.entries))?;
        let block = seal.open(&block_name(archived.bytes), sealed).and_then(|body| entry::decode(&body));
        let block: Vec<(Key, Entry)> = block.ok_or(ArchiveError::Damaged(archived.entries))?;
        block.iter().filter(|(key, _)| !store.contains(key)).for_each(|(key, entry)| entry.save(store, key));
        let usage = store.usage();
        // An import can write faster than an eviction frees.
        if usage.bytes > usage.limit {
            store.wait_for_eviction();
        }
        if let Some(problem) = usage.problem {
            return Err(ArchiveError::Store(problem));
        }
        archived.bytes += 4 + length as u64;
        archived.entries += block.len() as u64;
        if block.is_empty() {
            return Ok(archived);
        }
    }
    Err(ArchiveError::Cancelled)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_flipped_byte_and_every_cut_is_an_error_and_stores_nothing_false() {
        let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let [from, to] = [0, 1].map(|index| Store::open(folders[index].path(), 1 << 30));
        from.put(&[1; 20], b"value", Some(b"attached"));
        let (seal, mut file) = (Seal::new("secret"), Vec::new());
        assert_eq!(export(&from, &seal, &mut file, &|| false).unwrap().bytes, file.len() as u64);

        assert!(matches!(import(&to, &Seal::default(), &file[..], &|| false), Err(ArchiveError::Damaged(0))));
        for place in 0..file.len() {
            let mut flipped = file.clone();
            flipped[place] ^= 0x40;
            assert!(import(&to, &seal, &flipped[..], &|| false).is_err());
            assert!(import(&to, &seal, &file[..place], &|| false).is_err());
        }
        assert_eq!(import(&to, &seal, &file[..], &|| false).unwrap().entries, 1);
        assert_eq!(to.keys(), [[1; 20]]);
        assert_eq!(
            (to.get(&[1; 20]).unwrap(), to.get_attachment(&[1; 20]).unwrap()),
            (b"value".into(), b"attached".into())
        );
    }
}
