//! Writes one object as a 64-bit relocatable ELF file.
//!
//! The `object` crate's writer hashes and sorts every name, which alone would take longer than all of this.

use gimli::leb128::write::Leb128;
use object::elf::{self, FileHeader64, Rela64, SectionHeader64, Sym64};
use object::{Endian, Endianness, I64, Pod, U16, U32, U64};
use optd_jobs::Fallback;
use optd_jobs::wire::MAX_MESSAGE;

use super::sections::Sections;
use super::symbols::SymbolTable;
use crate::conventions::{NO_SPLIT_STACK_NOTE, RELOCATIONS_PREFIX, SHT_LLVM_ADDRSIG, has_flag, pad_code};
use crate::error::too_large;
use crate::merged::{Place, SectionName, Table, Target};
use crate::strings::{Sorted, Strings};

const FILE_HEADER: usize = size_of::<FileHeader64<Endianness>>();
const SECTION_HEADER: usize = size_of::<SectionHeader64<Endianness>>();
const SYMBOL: usize = size_of::<Sym64<Endianness>>();
const RELOCATION: usize = size_of::<Rela64<Endianness>>();
const WORD: usize = size_of::<u32>();

/// Nothing maps a relocatable object, so larger alignments need no padding in it.
const MOST_PADDING: u64 = 64;

/// A section header, in the host's own numbers.
#[derive(Clone, Copy, Default)]
struct Header {
    name: u32,
    kind: u32,
    flags: u64,
    offset: usize,
    size: u64,
    link: u32,
    info: u32,
    align: u64,
    entry_size: u64,
}

struct File<'a> {
    target: Target,
    sections: &'a Sections<'a>,
    symbols: &'a SymbolTable<'a>,
    /// Zeros, and enough of them for all that is still to come.
    bytes: Vec<u8>,
    /// How many have been given out.
    end: usize,
    /// The groups come first, as they must. A section's relocations directly follow it.
    headers: Vec<Header>,
    /// The header of each joined section.
    indices: Vec<u32>,
    /// The headers of the tables, but for the groups.
    tables: Vec<(Table, u32)>,
    no_split_stack_note: Option<u32>,
}

pub fn write(
    target: Target,
    sections: &Sections<'_>,
    symbols: &SymbolTable<'_>,
    has_address_table: bool,
) -> Result<Vec<u8>, Fallback> {
    let mut file = File {
        target,
        sections,
        symbols,
        bytes: vec![0; most_bytes(sections, symbols)?],
        end: FILE_HEADER,
        headers: Vec::new(),
        indices: Vec::with_capacity(sections.joined.len()),
        tables: Vec::new(),
        no_split_stack_note: None,
    };
    file.number_sections(has_address_table);
    file.write_groups();
    file.reserve_contents();
    if has_address_table {
        file.write_significant_addresses();
    }
    let symbol_table = file.write_symbols();
    file.write_symbol_names(symbol_table);
    file.reserve_relocations();
    file.write_parts();
    file.write_section_names();
    file.write_headers();
    file.bytes.truncate(file.end);
    Ok(file.bytes)
}

/// At least the size of the file.
fn most_bytes(sections: &Sections<'_>, symbols: &SymbolTable<'_>) -> Result<usize, Fallback> {
    const TABLES: usize = 1024;
    const LONGEST_NUMBER: usize = 5;
    let mut total = TABLES + symbols.name_bytes + symbols.written.len() * (SYMBOL + WORD + LONGEST_NUMBER);
    total += sections.groups.len() * (SECTION_HEADER + WORD);
    for section in &sections.joined {
        let contents = if section.first.kind == elf::SHT_NOBITS { 0 } else { section.size.min(MAX_MESSAGE as u64) };
        let described = SECTION_HEADER + WORD + RELOCATIONS_PREFIX.len() + section.name.len() + 1;
        total +=
            (contents + section.align.min(MOST_PADDING)) as usize + section.relocations * RELOCATION + 2 * described;
    }
    if total > MAX_MESSAGE { Err(too_large()) } else { Ok(total) }
}

/// A number of sections, or the index of one, if it fits the fields that ELF first had for it.
fn near(number: usize) -> Option<u16> {
    u16::try_from(number).ok().filter(|&number| number < elf::SHN_LORESERVE)
}

fn put<T: Pod>(bytes: &mut [u8], offset: usize, value: &T) {
    bytes[offset..offset + size_of::<T>()].copy_from_slice(object::bytes_of(value));
}

impl File<'_> {
    fn add_header(&mut self, header: Header) -> u32 {
        self.headers.push(header);
        self.headers.len() as u32 - 1
    }

    fn table(&self, table: Table) -> Option<u32> {
        self.tables.iter().find(|(other, _)| *other == table).map(|&(_, index)| index)
    }

    /// Gives a section the next bytes of the file, and returns their offset.
    fn reserve(&mut self, index: u32, size: usize) -> usize {
        let header = &mut self.headers[index as usize];
        header.offset = self.end.next_multiple_of(header.align.min(MOST_PADDING) as usize);
        header.size = header.size.max(size as u64);
        self.end = header.offset + size;
        header.offset
    }

    /// Reserves nothing for a table that the object does not have.
    fn reserve_table(&mut self, table: Table, size: usize) -> Option<usize> {
        self.table(table).map(|index| self.reserve(index, size))
    }

    fn header_of(&self, place: Place) -> Option<u32> {
        match place {
            Place::Section(section) => Some(self.indices[section as usize]),
            Place::Group(group) => Some(group + 1),
            Place::Undefined | Place::Special(_) => None,
        }
    }

    /// Makes every header, but for its name and its place in the file.
    fn number_sections(&mut self, has_address_table: bool) {
        let Self { sections, symbols, .. } = *self;
        let table =
            |kind, align, entry_size: usize| Header { kind, align, entry_size: entry_size as u64, ..Header::default() };
        self.headers.reserve(1 + sections.groups.len() + 2 * sections.joined.len() + Table::ALL.len());
        self.add_header(Header::default());
        for group in &sections.groups {
            let (partition, symbol) = group.signature;
            let signature = symbols.resolution.meanings(sections.partitions[partition].number)[symbol as usize];
            self.add_header(Header { info: symbols.number(signature), ..table(elf::SHT_GROUP, 4, WORD) });
        }
        for section in &sections.joined {
            let index = self.add_header(Header {
                kind: section.first.kind,
                flags: section.flags,
                size: section.size,
                link: section.link.map_or(0, |linked| self.indices[linked as usize]),
                align: section.align,
                entry_size: section.first.entry_size,
                ..Header::default()
            });
            self.indices.push(index);
            if section.relocations != 0 {
                let flags = u64::from(elf::SHF_INFO_LINK) | section.flags & u64::from(elf::SHF_GROUP);
                self.add_header(Header { flags, info: index, ..table(elf::SHT_RELA, 8, RELOCATION) });
            }
        }
        if sections.splits_only_some_stacks {
            self.no_split_stack_note = Some(self.add_header(table(elf::SHT_PROGBITS, 1, 0)));
        }

        let is_far =
            |&entry: &u32| self.header_of(symbols.entry(sections, entry).place) >= Some(elf::SHN_LORESERVE.into());
        let needs_indices = self.headers.len() > elf::SHN_LORESERVE.into() && symbols.written.iter().rev().any(is_far);
        let symbol_table = self.headers.len() as u32 + u32::from(has_address_table);
        let strings = symbol_table + 1 + u32::from(needs_indices);
        for (name, header) in [
            (Table::SignificantAddresses, Header { flags: elf::SHF_EXCLUDE.into(), ..table(SHT_LLVM_ADDRSIG, 1, 0) }),
            (
                Table::Symbols,
                Header { link: strings, info: symbols.locals as u32 + 1, ..table(elf::SHT_SYMTAB, 8, SYMBOL) },
            ),
            (Table::SectionIndices, table(elf::SHT_SYMTAB_SHNDX, 4, WORD)),
            (Table::Strings, table(elf::SHT_STRTAB, 1, 0)),
            (Table::SectionNames, table(elf::SHT_STRTAB, 1, 0)),
        ] {
            if (name != Table::SectionIndices || needs_indices)
                && (name != Table::SignificantAddresses || has_address_table)
            {
                let index = self.add_header(header);
                self.tables.push((name, index));
            }
        }
        for header in &mut self.headers {
            if matches!(header.kind, elf::SHT_GROUP | elf::SHT_RELA | elf::SHT_SYMTAB_SHNDX | SHT_LLVM_ADDRSIG) {
                header.link = symbol_table;
            }
        }
    }

    fn write_groups(&mut self) {
        let (sections, endian) = (self.sections, self.target.endian);
        let members = sections.joined.iter().enumerate().filter_map(|(joined, section)| {
            Some((section.group? as usize, joined, 1 + u32::from(section.relocations != 0)))
        });
        let mut sizes = vec![WORD; sections.groups.len()];
        for (group, _, count) in members.clone() {
            sizes[group] += count as usize * WORD;
        }
        let mut ends = Vec::with_capacity(sizes.len());
        for ((index, group), size) in (1..).zip(&sections.groups).zip(sizes) {
            let offset = self.reserve(index, size);
            put(&mut self.bytes, offset, &endian.write_u32_bytes(group.flags));
            ends.push(offset + WORD);
        }
        for (group, joined, count) in members {
            for index in self.indices[joined]..self.indices[joined] + count {
                put(&mut self.bytes, ends[group], &endian.write_u32_bytes(index));
                ends[group] += WORD;
            }
        }
    }

    fn reserve_contents(&mut self) {
        for (joined, section) in self.sections.joined.iter().enumerate() {
            let size = if section.first.kind == elf::SHT_NOBITS { 0 } else { section.size };
            self.reserve(self.indices[joined], size as usize);
        }
        if let Some(note) = self.no_split_stack_note {
            self.reserve(note, 0);
        }
    }

    fn write_significant_addresses(&mut self) {
        let mut size = 0;
        for (number, &entry) in (1..).zip(&self.symbols.written) {
            let resolved = &self.symbols.resolution.symbols[entry as usize];
            if resolved.address_significant && resolved.kind != elf::STT_TLS {
                let encoded = Leb128::unsigned(number);
                self.bytes[self.end + size..][..encoded.len()].copy_from_slice(encoded.bytes());
                size += encoded.len();
            }
        }
        self.reserve_table(Table::SignificantAddresses, size);
    }

    /// Leaves their names out, and returns the offset of the table.
    fn write_symbols(&mut self) -> usize {
        let (sections, symbols, endian) = (self.sections, self.symbols, self.target.endian);
        let count = 1 + symbols.written.len();
        let start = self.reserve_table(Table::Symbols, count * SYMBOL).unwrap_or_default();
        let far_indices = self.reserve_table(Table::SectionIndices, count * WORD);
        for (number, &entry) in (1..).zip(&symbols.written) {
            let symbol = symbols.entry(sections, entry);
            let header = self.header_of(symbol.place).unwrap_or(0);
            let index = match symbol.place {
                Place::Special(index) => index,
                _ => near(header as usize).unwrap_or(elf::SHN_XINDEX),
            };
            let encoded = Sym64 {
                st_name: U32::default(),
                st_info: symbol.info,
                st_other: symbol.other,
                st_shndx: U16::new(endian, index),
                st_value: U64::new(endian, symbol.value),
                st_size: U64::new(endian, symbol.size),
            };
            put(&mut self.bytes, start + number * SYMBOL, &encoded);
            if let Some(start) = far_indices {
                put(&mut self.bytes, start + number * WORD, &endian.write_u32_bytes(header));
            }
        }
        start
    }

    fn write_symbol_names(&mut self, symbol_table: usize) {
        let (symbols, mut strings) = (self.symbols, Strings::new(self.end));
        for Sorted { name, owner: entry, is_suffix } in symbols.names(self.sections) {
            let offset = self.target.endian.write_u32_bytes(strings.add(&mut self.bytes, name, is_suffix));
            put(&mut self.bytes, symbol_table + symbols.number(entry) as usize * SYMBOL, &offset);
        }
        self.reserve_table(Table::Strings, strings.size);
    }

    fn reserve_relocations(&mut self) {
        self.end = self.end.next_multiple_of(8);
        for (joined, section) in self.sections.joined.iter().enumerate().filter(|(_, section)| section.relocations != 0)
        {
            self.reserve(self.indices[joined] + 1, section.relocations * RELOCATION);
        }
    }

    fn write_parts(&mut self) {
        let Target { endian, machine, .. } = self.target;
        let mut referents = Vec::new();
        for placed in &self.sections.partitions {
            referents.clear();
            referents.extend(self.symbols.referents(placed));
            for part in placed.parts.iter().flatten() {
                let index = self.indices[part.joined as usize] as usize;
                let Header { kind, flags, offset, .. } = self.headers[index];
                let is_code = has_flag(flags, elf::SHF_EXECINSTR);
                if kind != elf::SHT_NOBITS {
                    let (before, rest) = self.bytes[offset..].split_at_mut(part.offset as usize);
                    if is_code {
                        pad_code(&mut before[part.padded_from as usize..], machine);
                    }
                    rest[..part.data.len()].copy_from_slice(&part.data);
                }
                if part.relocations.is_empty() {
                    continue;
                }
                let start = self.headers[index + 1].offset + part.first_relocation * RELOCATION;
                let (slots, _) = self.bytes[start..].as_chunks_mut::<RELOCATION>();
                for (slot, relocation) in slots.iter_mut().zip(&*part.relocations) {
                    let referent = referents[relocation.symbol as usize];
                    let symbol = if is_code { referent.number_in_code } else { referent.number };
                    let encoded = Rela64 {
                        r_offset: U64::new(endian, relocation.offset.wrapping_add(part.offset)),
                        r_info: Rela64::r_info(endian, false, symbol, relocation.kind),
                        r_addend: I64::new(endian, relocation.addend.wrapping_add(referent.shift as i64)),
                    };
                    put(slot, 0, &encoded);
                }
            }
        }
    }

    fn write_section_names(&mut self) {
        let sections = self.sections;
        let mut strings = Strings::new(self.end);
        let mut is_named = [false; Table::ALL.len()];
        let mut headers = Vec::new();
        for placed in &sections.partitions {
            // The headers that each section names: its own, and that of its relocations.
            headers.clear();
            headers.extend(placed.parts.iter().map(|part| {
                let joined = part.as_ref().filter(|part| part.is_first)?.joined as usize;
                Some((
                    self.indices[joined],
                    (sections.joined[joined].relocations != 0).then_some(self.indices[joined] + 1),
                ))
            }));
            for &Sorted { name, owner, is_suffix } in &placed.merged.section_names {
                let header = match owner {
                    SectionName::Of(section) => headers[section as usize].map(|(own, _)| own),
                    SectionName::OfRelocations(section) => headers[section as usize].and_then(|(_, header)| header),
                    SectionName::Table(table) => {
                        if !std::mem::replace(&mut is_named[table as usize], true) {
                            self.name_table(&mut strings, table);
                        }
                        None
                    }
                };
                if let Some(header) = header {
                    self.headers[header as usize].name =
                        strings.add(&mut self.bytes, placed.merged.bytes(name), is_suffix);
                }
            }
        }
        // An object of no partitions.
        for table in Table::ALL.into_iter().filter(|&table| !is_named[table as usize]) {
            self.name_table(&mut strings, table);
        }
        if let Some(note) = self.no_split_stack_note {
            self.headers[note as usize].name = strings.add(&mut self.bytes, NO_SPLIT_STACK_NOTE, false);
        }
        self.reserve_table(Table::SectionNames, strings.size);
    }

    fn name_table(&mut self, strings: &mut Strings<'_>, table: Table) {
        let indices = match self.table(table) {
            Some(index) => index as usize..index as usize + 1,
            None if table == Table::Group => 1..1 + self.sections.groups.len(),
            None => return,
        };
        let name = strings.add(&mut self.bytes, table.name(), true);
        for header in &mut self.headers[indices] {
            header.name = name;
        }
    }

    fn write_headers(&mut self) {
        let Target { endian, machine, flags, os_abi } = self.target;
        // The section names come last. Numbers that do not fit the file's header go into that of the null section.
        let (count, names) = (self.headers.len(), self.headers.len() - 1);
        self.headers[0].size = near(count).map_or(count as u64, |_| 0);
        self.headers[0].link = near(names).map_or(names as u32, |_| 0);

        let start = self.end.next_multiple_of(8);
        self.end = start + count * SECTION_HEADER;
        for (index, header) in self.headers.iter().enumerate() {
            let encoded = SectionHeader64 {
                sh_name: U32::new(endian, header.name),
                sh_type: U32::new(endian, header.kind),
                sh_flags: U64::new(endian, header.flags),
                sh_addr: U64::new(endian, 0),
                sh_offset: U64::new(endian, header.offset as u64),
                sh_size: U64::new(endian, header.size),
                sh_link: U32::new(endian, header.link),
                sh_info: U32::new(endian, header.info),
                sh_addralign: U64::new(endian, header.align),
                sh_entsize: U64::new(endian, header.entry_size),
            };
            put(&mut self.bytes, start + index * SECTION_HEADER, &encoded);
        }
        let encoded = FileHeader64 {
            e_ident: elf::Ident {
                magic: elf::ELFMAG,
                class: elf::ELFCLASS64,
                data: if endian.is_little_endian() { elf::ELFDATA2LSB } else { elf::ELFDATA2MSB },
                version: elf::EV_CURRENT,
                os_abi,
                abi_version: 0,
                padding: [0; 7],
            },
            e_type: U16::new(endian, elf::ET_REL),
            e_machine: U16::new(endian, machine),
            e_version: U32::new(endian, elf::EV_CURRENT.into()),
            e_entry: U64::new(endian, 0),
            e_phoff: U64::new(endian, 0),
            e_shoff: U64::new(endian, start as u64),
            e_flags: U32::new(endian, flags),
            e_ehsize: U16::new(endian, FILE_HEADER as u16),
            e_phentsize: U16::new(endian, 0),
            e_phnum: U16::new(endian, 0),
            e_shentsize: U16::new(endian, SECTION_HEADER as u16),
            e_shnum: U16::new(endian, near(count).unwrap_or(0)),
            e_shstrndx: U16::new(endian, near(names).unwrap_or(elf::SHN_XINDEX)),
        };
        put(&mut self.bytes, 0, &encoded);
    }
}
