//! Combines the `.note.gnu.property` of several partitions as a linker would. Code may claim to have landing pads, for
//! one, only if all of it does.

use std::collections::BTreeMap;

use object::elf::{self, FileHeader64};
use object::read::elf::NoteIterator;
use object::{Endian, Endianness};

use crate::merged::Target;

const ALIGN: usize = 8;

/// Those that must be the same everywhere have no rule.
#[derive(Clone, Copy)]
enum Rule {
    And,
    Or,
    /// `Or` if every partition has it.
    OrAnd,
}

fn rule(machine: u16, kind: u32) -> Option<Rule> {
    match (machine, kind) {
        (_, elf::GNU_PROPERTY_UINT32_AND_LO..=elf::GNU_PROPERTY_UINT32_AND_HI)
        | (elf::EM_X86_64, elf::GNU_PROPERTY_X86_UINT32_AND_LO..=elf::GNU_PROPERTY_X86_UINT32_AND_HI)
        | (elf::EM_AARCH64, elf::GNU_PROPERTY_AARCH64_FEATURE_1_AND) => Some(Rule::And),
        (_, elf::GNU_PROPERTY_UINT32_OR_LO..=elf::GNU_PROPERTY_UINT32_OR_HI)
        | (elf::EM_X86_64, elf::GNU_PROPERTY_X86_UINT32_OR_LO..=elf::GNU_PROPERTY_X86_UINT32_OR_HI) => Some(Rule::Or),
        (elf::EM_X86_64, elf::GNU_PROPERTY_X86_UINT32_OR_AND_LO..=elf::GNU_PROPERTY_X86_UINT32_OR_AND_HI) => {
            Some(Rule::OrAnd)
        }
        _ => None,
    }
}

/// Takes each partition's section, or nothing for one that has none. Returns nothing if no property is left, and
/// `None` if they cannot be combined.
pub fn combine(target: Target, notes: &[&[u8]]) -> Option<Vec<u8>> {
    let endian = target.endian;
    // They are read in place, which takes an aligned copy.
    let notes: Vec<Vec<u8>> = notes.iter().map(|note| note.to_vec()).collect();
    let parsed: Vec<_> = notes.iter().map(|note| parse(endian, note)).collect::<Option<_>>()?;
    let all: BTreeMap<u32, &[u8]> = parsed.iter().flatten().map(|(&kind, &value)| (kind, value)).collect();
    let mut properties = Vec::new();
    for (kind, value) in all {
        let values = parsed.iter().map(|properties| properties.get(&kind).copied());
        let Some(rule) = rule(target.machine, kind) else {
            values.clone().all(|other| other == Some(value)).then_some(())?;
            push(&mut properties, endian, [kind, value.len() as u32], value);
            continue;
        };
        let words = values.clone().flatten().map(|value| Some(endian.read_u32_bytes(value.try_into().ok()?)));
        let words: Vec<u32> = words.collect::<Option<_>>()?;
        let bits = match rule {
            Rule::And | Rule::OrAnd if words.len() < notes.len() => 0,
            Rule::And => words.iter().fold(u32::MAX, |bits, word| bits & word),
            Rule::Or | Rule::OrAnd => words.iter().fold(0, |bits, word| bits | word),
        };
        if bits != 0 {
            push(&mut properties, endian, [kind, 4], &endian.write_u32_bytes(bits));
        }
    }
    let mut note = Vec::new();
    if !properties.is_empty() {
        push(&mut note, endian, [4, properties.len() as u32, elf::NT_GNU_PROPERTY_TYPE_0], b"GNU\0");
        note.extend(properties);
    }
    Some(note)
}

fn parse(endian: Endianness, section: &[u8]) -> Option<BTreeMap<u32, &[u8]>> {
    let mut found = BTreeMap::new();
    for note in NoteIterator::<FileHeader64<Endianness>>::new(endian, ALIGN as u64, section).ok()? {
        for property in note.ok()?.gnu_properties(endian)? {
            let property = property.ok()?;
            found.insert(property.pr_type(), property.pr_data());
        }
    }
    Some(found)
}

fn push<const WORDS: usize>(bytes: &mut Vec<u8>, endian: Endianness, header: [u32; WORDS], value: &[u8]) {
    bytes.extend(header.into_iter().flat_map(|word| endian.write_u32_bytes(word)));
    bytes.extend_from_slice(value);
    bytes.resize(bytes.len().next_multiple_of(ALIGN), 0);
}
