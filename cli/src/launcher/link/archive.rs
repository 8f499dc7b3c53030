//! Copies an archive with other contents for its members. Their names and the symbol index stay as they are.

use std::collections::HashMap;

use object::archive::{Header, MAGIC};
use object::pod::bytes_of;
use object::read::archive::{ArchiveFile, ArchiveKind, ArchiveMember};

const HEADER_SIZE: usize = size_of::<Header>();

pub struct Copy<'a> {
    original: &'a [u8],
    /// The size of the numbers in the index.
    width: usize,
    bytes: Vec<u8>,
    /// Where each member's header was, and where it is now.
    moved: HashMap<u64, u64>,
}

impl<'a> Copy<'a> {
    /// `None` for a kind of archive that Linux does not use.
    pub fn of(original: &'a [u8], archive: &ArchiveFile<'a>) -> Option<Self> {
        let width = match archive.kind() {
            ArchiveKind::Gnu | ArchiveKind::Unknown => 4,
            ArchiveKind::Gnu64 => 8,
            _ => return None,
        };
        Some(Self { original, width, bytes: Vec::new(), moved: HashMap::new() })
    }

    /// Returns the offset of the member's header in the copy.
    pub fn add(&mut self, member: &ArchiveMember<'a>, contents: &[u8]) -> Option<usize> {
        let header = member.header()?;
        let before = bytes_of(header).as_ptr().addr().checked_sub(self.original.as_ptr().addr())?;
        if self.bytes.is_empty() {
            // The index and the long names. The copy of a thin archive holds its members.
            self.bytes = [&MAGIC, self.original.get(MAGIC.len()..before)?].concat();
        }
        let now = self.bytes.len();
        self.moved.insert(before as u64, now as u64);
        let size = format!("{:<10}", contents.len()).as_bytes().try_into().ok()?;
        self.bytes.extend(bytes_of(&Header { size, ..*header }));
        self.bytes.extend(contents);
        self.bytes.resize(self.bytes.len().next_multiple_of(2), b'\n');
        Some(now)
    }

    pub fn finish(mut self) -> Option<Vec<u8>> {
        let first = self.bytes.get_mut(MAGIC.len()..)?;
        if first.starts_with(b"/ ") || first.starts_with(b"/SYM64/") {
            let number = |bytes: &[u8]| bytes.iter().fold(0, |all, &byte| all << 8 | u64::from(byte));
            let mut numbers = first.get_mut(HEADER_SIZE..)?.chunks_exact_mut(self.width);
            let count = number(numbers.next()?);
            for offset in numbers.take(count as usize) {
                let now = self.moved.get(&number(offset))?.to_be_bytes();
                let (high, low) = now.split_at(now.len() - self.width);
                (number(high) == 0).then(|| offset.copy_from_slice(low))?;
            }
        }
        Some(self.bytes)
    }
}
