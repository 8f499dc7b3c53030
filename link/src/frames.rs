//! Joins tables of call frames record by record. Every piece repeats the same few CIEs, and the object keeps one of
//! each. The records of code that has been left out are left out too.

use object::{Endian, Endianness};
use rustc_hash::FxHashMap;

use crate::model::{Relocation, Section};

/// Where in its record a frame's description points to its CIE, and where to its code.
const COMMON_POINTER: usize = 4;
const START_ADDRESS: usize = 8;

pub const DEBUG_FRAME: &[u8] = b".debug_frame";

pub fn is_table(name: &[u8]) -> bool {
    name == b".eh_frame" || name == DEBUG_FRAME
}

/// One table of the object.
#[derive(Default)]
pub struct Frames {
    /// Where each CIE is, by its bytes and relocations.
    common: FxHashMap<(Vec<u8>, Vec<Relocation>), usize>,
    /// The offset of the last record.
    last: Option<usize>,
}

impl Frames {
    /// `None` if `data` is not a sequence of 32-bit records. `orphans` are the places in it whose relocations have
    /// lost their symbols.
    pub fn append(
        &mut self,
        endian: Endianness,
        section: &mut Section,
        data: &[u8],
        mut relocations: &mut [Relocation],
        mut orphans: &mut [u64],
    ) -> Option<()> {
        relocations.sort_by_key(|relocation| relocation.offset);
        orphans.sort_unstable();
        let is_for_debuggers = section.identity.name == DEBUG_FRAME;
        let word = |offset: usize| Some(endian.read_u32_bytes(*data.get(offset..)?.first_chunk()?));
        let mut moved_common = FxHashMap::default();
        let mut end = 0;
        while end < data.len() {
            let start = end;
            end += 4 + word(start)? as usize;
            let record = data.get(start..end).filter(|record| record.len() >= START_ADDRESS)?;
            let inside = relocations.split_off_mut(..relocations.partition_point(|r| r.offset < end as u64))?;
            let lost = orphans.split_off_mut(..orphans.partition_point(|&orphan| orphan < end as u64))?;
            match lost.first() {
                Some(&orphan) if orphan == (start + START_ADDRESS) as u64 => continue,
                Some(_) => return None,
                None => {}
            }
            for relocation in &mut *inside {
                relocation.offset -= start as u64;
            }
            let here = section.data.len();

            let mut pointer = word(start + COMMON_POINTER)?;
            if pointer == if is_for_debuggers { u32::MAX } else { 0 } {
                let kept = *self.common.entry((record.to_vec(), inside.to_vec())).or_insert(here);
                moved_common.insert(start, kept);
                if kept != here {
                    continue;
                }
            } else if is_for_debuggers {
                // There it counts from the start of the section, and in `.eh_frame` back from its own place.
                let pointer = inside.iter_mut().find(|relocation| relocation.offset == COMMON_POINTER as u64)?;
                pointer.addend = *moved_common.get(&(pointer.addend as usize))? as i64;
            } else {
                let common = moved_common.get(&(start + COMMON_POINTER).checked_sub(pointer as usize)?)?;
                pointer = (here + COMMON_POINTER - common) as u32;
            }
            section.data.extend_from_slice(record);
            section.data[here + COMMON_POINTER..here + START_ADDRESS].copy_from_slice(&endian.write_u32_bytes(pointer));
            section.relocations.extend(inside.iter().map(|&r| Relocation { offset: r.offset + here as u64, ..r }));
            self.last = Some(here);
        }
        section.size = section.data.len() as u64;
        Some(())
    }

    /// Stretches the last record to the section's alignment. A linker's zero padding would end the table early.
    pub fn finish(&self, endian: Endianness, section: &mut Section) {
        let Some(last) = self.last else { return };
        section.size = section.size.next_multiple_of(section.align);
        section.data.resize(section.size as usize, 0);
        let length = (section.data.len() - last - 4) as u32;
        section.data[last..last + 4].copy_from_slice(&endian.write_u32_bytes(length));
    }
}
