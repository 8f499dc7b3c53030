//! Writes an [`Object`] as a 64-bit relocatable ELF file.

use gimli::leb128::write::Leb128;
use object::elf;
use object::write::elf::{FileHeader, Rel, SectionHeader, SectionIndex, Sym, Writer};

use super::model::{Object, Place, Symbol};

pub const SHT_LLVM_ADDRSIG: u32 = 0x6fff_4c03;

/// The symbols that are written, in ELF's order: the file's name, the other locals, then the rest.
fn symbol_order(object: &Object) -> Vec<usize> {
    let is_written = |symbol: &Symbol| symbol.needed || symbol.place != Place::Undefined;
    let mut order: Vec<usize> = (0..object.symbols.len()).filter(|&index| is_written(&object.symbols[index])).collect();
    order.sort_by_key(|&index| {
        (object.symbols[index].binding != elf::STB_LOCAL, object.symbols[index].kind != elf::STT_FILE)
    });
    order
}

pub fn write(object: &Object) -> object::write::Result<Vec<u8>> {
    let Object { sections, symbols, groups, .. } = object;
    let relocation_names: Vec<Vec<u8>> =
        sections.iter().map(|section| [b".rela", &section.identity.name[..]].concat()).collect();
    let mut output = Vec::new();
    let mut writer = Writer::new(object.endian, true, &mut output);

    // Indices and names. A group's header must come before its members'.
    writer.reserve_file_header();
    writer.reserve_null_section_index();
    let group_name = writer.add_section_name(b".group");
    let group_indices: Vec<SectionIndex> = groups.iter().map(|_| writer.reserve_section_index()).collect();
    let mut group_members = vec![Vec::new(); groups.len()];
    let mut headers = Vec::with_capacity(sections.len());
    for (section, relocation_name) in sections.iter().zip(&relocation_names) {
        let own = (writer.reserve_section_index(), writer.add_section_name(&section.identity.name));
        let relocations = (!section.relocations.is_empty())
            .then(|| (writer.reserve_section_index(), writer.add_section_name(relocation_name)));
        if let Some(group) = section.identity.group {
            group_members[group].extend([Some(own), relocations].into_iter().flatten().map(|(index, _)| index));
        }
        headers.push((own, relocations));
    }
    let significance_name = writer.add_section_name(b".llvm_addrsig");
    writer.reserve_section_index();

    let section_of = |symbol: &Symbol| match symbol.place {
        Place::Section(section) => Some(headers[section].0.0),
        Place::Group(group) => Some(group_indices[group]),
        Place::Undefined | Place::Special(_) => None,
    };
    let order = symbol_order(object);
    let mut numbers = vec![Default::default(); symbols.len()];
    let mut names = Vec::with_capacity(order.len());
    let mut significant = Vec::new();
    writer.reserve_null_symbol_index();
    for &index in &order {
        let symbol = &symbols[index];
        numbers[index] = writer.reserve_symbol_index(section_of(symbol));
        names.push((!symbol.name.is_empty()).then(|| writer.add_string(&symbol.name)));
        if symbol.address_significant && symbol.kind != elf::STT_TLS {
            significant.extend(Leb128::unsigned(numbers[index].0.into()).bytes());
        }
    }
    let symbol_table = writer.reserve_symtab_section_index();
    if writer.symtab_shndx_needed() {
        writer.reserve_symtab_shndx_section_index();
    }
    writer.reserve_strtab_section_index();
    writer.reserve_shstrtab_section_index();

    // File offsets. Nothing maps a relocatable object, so large alignments need no padding in it.
    let file_align = |align: u64| align.min(64) as usize;
    let group_offsets: Vec<usize> = group_members.iter().map(|members| writer.reserve_comdat(members.len())).collect();
    let data_offsets: Vec<usize> =
        sections.iter().map(|section| writer.reserve(section.data.len(), file_align(section.align))).collect();
    let significance_offset = writer.reserve(significant.len(), 1);
    writer.reserve_symtab();
    writer.reserve_symtab_shndx();
    writer.reserve_strtab();
    let relocation_offsets: Vec<usize> =
        sections.iter().map(|section| writer.reserve_relocations(section.relocations.len(), true)).collect();
    writer.reserve_shstrtab();
    writer.reserve_section_headers();

    // Contents.
    writer.write_file_header(&FileHeader {
        os_abi: object.os_abi,
        abi_version: 0,
        e_type: elf::ET_REL,
        e_machine: object.machine,
        e_entry: 0,
        e_flags: object.flags,
    })?;
    for ((group, members), &offset) in groups.iter().zip(&group_members).zip(&group_offsets) {
        writer.pad_until(offset);
        writer.write(&object::Endian::write_u32_bytes(object.endian, group.flags));
        members.iter().for_each(|&member| writer.write_comdat_entry(member));
    }
    for (section, &offset) in sections.iter().zip(&data_offsets) {
        writer.pad_until(offset);
        writer.write(&section.data);
    }
    writer.write(&significant);
    writer.write_null_symbol();
    for (symbol, &name) in order.iter().map(|&index| &symbols[index]).zip(&names) {
        writer.write_symbol(&Sym {
            name,
            section: section_of(symbol),
            st_info: symbol.binding << 4 | symbol.kind,
            st_other: symbol.other,
            st_shndx: if let Place::Special(index) = symbol.place { index } else { elf::SHN_UNDEF },
            st_value: symbol.value,
            st_size: symbol.size,
        });
    }
    writer.write_symtab_shndx();
    writer.write_strtab();
    for (section, &offset) in sections.iter().zip(&relocation_offsets) {
        writer.pad_until(offset);
        for relocation in &section.relocations {
            let r_sym = numbers[relocation.symbol].0;
            writer.write_relocation(
                true,
                &Rel { r_offset: relocation.offset, r_sym, r_type: relocation.kind, r_addend: relocation.addend },
            );
        }
    }
    writer.write_shstrtab();

    // Section headers.
    let blank = SectionHeader {
        name: None,
        sh_type: 0,
        sh_flags: 0,
        sh_addr: 0,
        sh_offset: 0,
        sh_size: 0,
        sh_link: 0,
        sh_info: 0,
        sh_addralign: 1,
        sh_entsize: 0,
    };
    writer.write_null_section_header();
    for ((group, members), &offset) in groups.iter().zip(&group_members).zip(&group_offsets) {
        writer.write_comdat_section_header(group_name, symbol_table, numbers[group.signature], offset, members.len());
    }
    for (position, (section, &((index, name), relocations))) in sections.iter().zip(&headers).enumerate() {
        let identity = &section.identity;
        writer.write_section_header(&SectionHeader {
            name: Some(name),
            sh_type: identity.kind,
            sh_flags: identity.flags,
            sh_offset: data_offsets[position] as u64,
            sh_size: section.size,
            sh_link: identity.link.map_or(0, |linked| headers[linked].0.0.0),
            sh_addralign: section.align,
            sh_entsize: identity.entry_size,
            ..blank
        });
        if let Some((_, name)) = relocations {
            let entry_size = size_of::<elf::Rela64<object::Endianness>>() as u64;
            writer.write_section_header(&SectionHeader {
                name: Some(name),
                sh_type: elf::SHT_RELA,
                sh_flags: u64::from(elf::SHF_INFO_LINK) | identity.flags & u64::from(elf::SHF_GROUP),
                sh_offset: relocation_offsets[position] as u64,
                sh_size: section.relocations.len() as u64 * entry_size,
                sh_link: symbol_table.0,
                sh_info: index.0,
                sh_addralign: 8,
                sh_entsize: entry_size,
                ..blank
            });
        }
    }
    writer.write_section_header(&SectionHeader {
        name: Some(significance_name),
        sh_type: SHT_LLVM_ADDRSIG,
        sh_flags: elf::SHF_EXCLUDE.into(),
        sh_offset: significance_offset as u64,
        sh_size: significant.len() as u64,
        sh_link: symbol_table.0,
        ..blank
    });
    writer.write_symtab_section_header(
        1 + order.iter().filter(|&&index| symbols[index].binding == elf::STB_LOCAL).count() as u32,
    );
    writer.write_symtab_shndx_section_header();
    writer.write_strtab_section_header();
    writer.write_shstrtab_section_header();
    Ok(output)
}
