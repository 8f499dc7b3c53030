//! Joins `.eh_frame` sections. Every piece repeats the same few CIEs, and the object keeps one of each.

use object::{Endian, Endianness};
use rustc_hash::FxHashMap;

use super::model::{Relocation, Section};

/// Where in its record a frame's description has the address of its code.
pub const START_ADDRESS: u64 = 8;

#[derive(Default)]
pub struct Frames {
    /// Where each CIE is, by its bytes and relocations.
    common: FxHashMap<(Vec<u8>, Vec<Relocation>), u32>,
    /// The section and the offset of its last record.
    last: Option<(usize, usize)>,
}

impl Frames {
    /// `None` if `data` is not a sequence of 32-bit records. `is_orphan` says by its offset whether a record's code
    /// has been left out.
    pub fn append(
        &mut self,
        endian: Endianness,
        (index, section): (usize, &mut Section),
        data: &[u8],
        relocations: &[Relocation],
        is_orphan: impl Fn(u64) -> bool,
    ) -> Option<()> {
        if self.last.is_some_and(|(other, _)| other != index) {
            return None;
        }
        let word = |offset: usize| Some(endian.read_u32_bytes(*data.get(offset..)?.first_chunk()?));
        let mut moved_common = FxHashMap::default();
        let mut start = 0;
        while start < data.len() {
            let end = start + 4 + word(start)? as usize;
            let record = data.get(start..end).filter(|record| record.len() >= 8)?;
            if is_orphan(start as u64) {
                start = end;
                continue;
            }
            let inside = relocations.iter().filter(|relocation| (start..end).contains(&(relocation.offset as usize)));
            let inside: Vec<_> = inside.map(|&r| Relocation { offset: r.offset - start as u64, ..r }).collect();
            let here = section.data.len();

            let distance_to_common = word(start + 4)? as usize;
            let is_new = distance_to_common != 0 || {
                let kept = *self.common.entry((record.to_vec(), inside.clone())).or_insert(here as u32);
                moved_common.insert(start, kept);
                kept == here as u32
            };
            if is_new {
                section.data.extend_from_slice(record);
                section.relocations.extend(inside.iter().map(|&r| Relocation { offset: r.offset + here as u64, ..r }));
                self.last = Some((index, here));
            }
            if distance_to_common != 0 {
                let common = moved_common.get(&(start + 4).checked_sub(distance_to_common)?)?;
                section.data[here + 4..here + 8].copy_from_slice(&endian.write_u32_bytes(here as u32 + 4 - common));
            }
            start = end;
        }
        section.size = section.data.len() as u64;
        Some(())
    }

    /// Stretches the last record to the section's alignment. A linker's zero padding would end the table early.
    pub fn finish(&self, endian: Endianness, sections: &mut [Section]) {
        let Some((index, last)) = self.last else { return };
        let section = &mut sections[index];
        section.size = section.size.next_multiple_of(section.align);
        section.data.resize(section.size as usize, 0);
        let length = (section.data.len() - last - 4) as u32;
        section.data[last..last + 4].copy_from_slice(&endian.write_u32_bytes(length));
    }
}
