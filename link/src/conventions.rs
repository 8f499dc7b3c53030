//! What the names, types and flags of ELF sections and symbols mean to LLVM and to linkers.

use object::elf;

pub const SHT_LLVM_LINKER_OPTIONS: u32 = 0x6fff_4c01;
pub const SHT_LLVM_ADDRSIG: u32 = 0x6fff_4c03;
pub const SHT_LLVM_DEPENDENT_LIBRARIES: u32 = 0x6fff_4c04;
pub const SHT_AARCH64_ATTRIBUTES: u32 = 0x7000_0003;

pub const RELOCATIONS_PREFIX: &[u8] = b".rela";
pub const STACK_NOTE: &[u8] = b".note.GNU-stack";
pub const SPLIT_STACK_NOTE: &[u8] = b".note.GNU-split-stack";
pub const NO_SPLIT_STACK_NOTE: &[u8] = b".note.GNU-no-split-stack";
pub const PROPERTY_NOTE: &[u8] = b".note.gnu.property";

/// Section types whose contents can be laid end to end.
const CONCATENATED: [u32; 9] = [
    elf::SHT_PROGBITS,
    elf::SHT_NOBITS,
    elf::SHT_NOTE,
    elf::SHT_INIT_ARRAY,
    elf::SHT_FINI_ARRAY,
    elf::SHT_PREINIT_ARRAY,
    elf::SHT_X86_64_UNWIND,
    SHT_LLVM_LINKER_OPTIONS,
    SHT_LLVM_DEPENDENT_LIBRARIES,
];

/// What LLVM calls a section if the module does not say. It may add a dot and more, such as a symbol's name.
const STEMS: [&str; 11] = [
    ".text",
    ".ltext",
    ".rodata",
    ".lrodata",
    ".data",
    ".ldata",
    ".bss",
    ".lbss",
    ".tdata",
    ".tbss",
    ".gcc_except_table",
];

pub fn has_stem(name: &[u8]) -> bool {
    STEMS.iter().any(|stem| matches!(name.strip_prefix(stem.as_bytes()), Some([] | [b'.', ..])))
}

pub fn has_flag(flags: u64, flag: u32) -> bool {
    flags & u64::from(flag) != 0
}

pub fn can_be_concatenated(name: &[u8], kind: u32, flags: u64) -> bool {
    CONCATENATED.contains(&kind) && !name.starts_with(b".llvm_") && !has_flag(flags, elf::SHF_COMPRESSED)
}

/// Fills a gap between two functions with the machine's instruction that does nothing. The gap starts out as zeros.
pub fn pad_code(gap: &mut [u8], machine: u16) {
    match machine {
        elf::EM_X86_64 => gap.fill(0x90),
        // From the end, because only that is sure to be aligned.
        elf::EM_AARCH64 => gap.as_rchunks_mut().1.fill([0x1f, 0x20, 0x03, 0xd5]),
        _ => {}
    }
}

/// The bits of `st_other` that hold a symbol's visibility.
pub const VISIBILITY: u8 = 3;

/// The `st_other` of a symbol that is mentioned twice: the stricter visibility, and the flags of both.
pub fn combine_other(first: u8, second: u8) -> u8 {
    let visibility = match (first & VISIBILITY, second & VISIBILITY) {
        (elf::STV_DEFAULT, only) | (only, elf::STV_DEFAULT) => only,
        (first, second) => first.min(second),
    };
    (first | second) & !VISIBILITY | visibility
}
