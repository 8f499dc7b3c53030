//! Compresses debug sections, as under `-gz`. Nothing can be appended to them afterwards.

use object::elf::{self, CompressionHeader64};
use object::{U32, U64};

use crate::frames;
use crate::model::Object;

/// The fastest, since this is done after every edit.
const LEVEL: u8 = 1;

pub fn debug_sections(object: &mut Object) {
    let (endian, sections) = (object.endian, object.sections.iter_mut());
    for section in
        sections.filter(|it| it.identity.name.starts_with(b".debug_") && !frames::is_table(&it.identity.name))
    {
        let header = CompressionHeader64 {
            ch_type: U32::new(endian, elf::ELFCOMPRESS_ZLIB),
            ch_reserved: U32::default(),
            ch_size: U64::new(endian, section.size),
            ch_addralign: U64::new(endian, section.align),
        };
        let data =
            [object::bytes_of(&header), &miniz_oxide::deflate::compress_to_vec_zlib(&section.data, LEVEL)].concat();
        if data.len() < section.data.len() {
            section.identity.flags |= u64::from(elf::SHF_COMPRESSED);
            (section.align, section.size, section.data) = (align_of::<u64>() as u64, data.len() as u64, data);
        }
    }
}
