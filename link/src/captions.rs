//! Defines the strings that pieces refer to as captions. Equal ones have one address.

use object::elf;
use optd_jobs::CAPTION_PREFIX;
use rustc_hash::FxHashMap;

use crate::model::{Identity, Object, Place, Section, Symbol};

const SECTION: &[u8] = b".rodata.captions";

#[derive(Default)]
pub struct Captions<'a> {
    /// Its index, and that of its symbol.
    section: Option<(usize, usize)>,
    offsets: FxHashMap<&'a str, i64>,
}

/// The number of the caption that a symbol stands for.
pub fn number(name: &[u8]) -> Option<usize> {
    str::from_utf8(name.strip_prefix(CAPTION_PREFIX.as_bytes())?).ok()?.parse().ok()
}

impl<'a> Captions<'a> {
    /// Returns a symbol of the object, and the string's offset from it.
    pub fn add(&mut self, object: &mut Object, text: &'a str) -> (usize, i64) {
        let (section, symbol) = *self.section.get_or_insert_with(|| {
            let section = object.sections.len();
            let symbol = object.add_symbol(Symbol {
                kind: elf::STT_SECTION,
                place: Place::Section(section),
                ..Symbol::default()
            });
            let identity = Identity::plain(SECTION, elf::SHF_ALLOC);
            object.sections.push(Section { symbol: Some(symbol), ..Section::new(identity, Vec::new()) });
            (section, symbol)
        });
        let offset = self.offsets.entry(text).or_insert_with(|| {
            let Section { data, size, .. } = &mut object.sections[section];
            data.extend(text.bytes().chain([0]));
            std::mem::replace(size, data.len() as u64) as i64
        });
        (symbol, *offset)
    }
}
