//! Turns an [`Object`] into a [`Merged`], and works out all that does not depend on other partitions.

use std::hash::BuildHasher;

use object::elf;
use optd_jobs::Fallback;
use optd_jobs::wire::MAX_MESSAGE;
use rustc_hash::FxBuildHasher;

use crate::conventions::{
    PROPERTY_NOTE, RELOCATIONS_PREFIX, SHT_AARCH64_ATTRIBUTES, SHT_LLVM_DEPENDENT_LIBRARIES, SHT_LLVM_LINKER_OPTIONS,
    STACK_NOTE, can_be_concatenated, has_flag,
};
use crate::error::too_large;
use crate::frames;
use crate::merged::{
    Group, Joining, Merged, NameHash, Place, Relocation, Section, SectionName, Span, Symbol, Table, Target,
};
use crate::model::{self, Expected, Identity, Object};
use crate::strings::{self, Sorted};

/// How relocations and groups use a symbol.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Usage {
    Unused,
    Used,
    UsedByCode,
}

pub fn pack(object: Object) -> Result<Merged, Fallback> {
    let usage = usage(&object);
    let order = kept_symbols(&object, &usage);
    let (defined, undefined): (Vec<_>, Vec<_>) =
        order.iter().partition(|&&index| object.symbols[index].place != model::Place::Undefined);
    let packed: Vec<usize> = defined.iter().chain(&undefined).copied().collect();
    let mut numbers = vec![0; object.symbols.len()];
    for (number, &index) in (0..).zip(&packed) {
        numbers[index] = number;
    }
    let mut bytes = Vec::with_capacity(byte_count(&object, &order)?);
    let symbols = packed.iter().map(|&index| pack_symbol(&object.symbols[index], usage[index]));
    let mut symbols: Box<[Symbol]> = symbols.collect();
    let groups = pack_groups(&object, &numbers, &mut bytes);
    let (mut sections, relocations) = pack_sections(&object, &groups, &numbers, &mut bytes);

    let symbol_names = pack_names(packed.iter().map(|&index| &*object.symbols[index].name).zip(0..), &mut bytes);
    for sorted in &symbol_names {
        symbols[sorted.owner as usize].name = sorted.name;
    }
    let section_names = pack_section_names(&object, &mut bytes);
    for sorted in &section_names {
        if let SectionName::Of(section) = sorted.owner {
            sections[section as usize].name = sorted.name;
        }
    }

    let twins = order.iter().filter_map(|&index| Some((numbers[index], numbers[object.symbols[index].twin?])));
    let Object { endian, machine, flags, os_abi, has_plain_function, .. } = object;
    Ok(Merged {
        dwo: None,
        target: (machine != elf::EM_NONE).then_some(Target { endian, machine, flags, os_abi }),
        has_plain_function,
        definitions: defined.len(),
        defined_globals: symbols[..defined.len()].iter().filter(|symbol| symbol.reach.is_by_name()).count(),
        symbol_order: order.iter().map(|&index| numbers[index]).collect(),
        twins: twins.collect(),
        symbol_names,
        section_names,
        bytes: bytes.into(),
        sections,
        relocations,
        symbols,
        groups,
    })
}

fn usage(object: &Object) -> Vec<Usage> {
    let mut usage = vec![Usage::Unused; object.symbols.len()];
    for section in &object.sections {
        let used = if has_flag(section.identity.flags, elf::SHF_EXECINSTR) { Usage::UsedByCode } else { Usage::Used };
        for relocation in &section.relocations {
            usage[relocation.symbol] = usage[relocation.symbol].max(used);
        }
    }
    for group in &object.groups {
        usage[group.signature] = usage[group.signature].max(Usage::Used);
    }
    usage
}

/// The symbols that this partition or another may care about. The file's name comes first.
fn kept_symbols(object: &Object, usage: &[Usage]) -> Vec<usize> {
    let is_kept = |&index: &usize| {
        let symbol = &object.symbols[index];
        let is_planned_global = symbol.reach.is_by_name() && symbol.expected >= Expected::Declared;
        let is_wanted = symbol.needed || symbol.address_significant || usage[index] != Usage::Unused;
        symbol.place != model::Place::Undefined || is_wanted || is_planned_global
    };
    let (mut order, rest): (Vec<_>, Vec<_>) =
        (0..object.symbols.len()).filter(is_kept).partition(|&index| object.symbols[index].kind == elf::STT_FILE);
    order.extend(rest);
    order
}

/// About how many bytes the names and contents take.
fn byte_count(object: &Object, symbols: &[usize]) -> Result<usize, Fallback> {
    let of_section =
        |section: &model::Section| RELOCATIONS_PREFIX.len() + section.identity.name.len() + section.data.len();
    let count = symbols.iter().map(|&index| object.symbols[index].name.len()).sum::<usize>()
        + Table::ALL.iter().map(|table| table.name().len()).sum::<usize>()
        + object.groups.iter().map(|group| group.name.len()).sum::<usize>()
        + object.sections.iter().map(of_section).sum::<usize>();
    if count > MAX_MESSAGE { Err(too_large()) } else { Ok(count) }
}

fn push(bytes: &mut Vec<u8>, more: &[u8]) -> Span {
    let start = bytes.len() as u32;
    bytes.extend_from_slice(more);
    Span { start, end: bytes.len() as u32 }
}

fn hash(name: &[u8]) -> NameHash {
    NameHash(FxBuildHasher.hash_one(name) as u32)
}

fn pack_symbol(symbol: &model::Symbol, usage: Usage) -> Symbol {
    let &model::Symbol { reach, value, size, binding, kind, other, expected, .. } = symbol;
    Symbol {
        name: Span::default(),
        reach,
        place: match symbol.place {
            model::Place::Undefined => Place::Undefined,
            model::Place::Section(section) => Place::Section(section as u32),
            model::Place::Special(index) => Place::Special(index),
            model::Place::Group(group) => Place::Group(group as u32),
        },
        value,
        size,
        binding,
        kind,
        other,
        expected,
        is_localized: symbol.is_localized,
        address_significant: symbol.address_significant,
        needed: symbol.needed,
        is_used: usage >= Usage::Used,
        is_used_by_code: usage == Usage::UsedByCode,
    }
}

fn pack_groups(object: &Object, numbers: &[u32], bytes: &mut Vec<u8>) -> Box<[Group]> {
    let mut defines_global = vec![false; object.groups.len()];
    for symbol in object.symbols.iter().filter(|symbol| symbol.reach.is_by_name()) {
        if let model::Place::Section(section) = symbol.place
            && let Some(group) = object.sections[section].identity.group
        {
            defines_global[group] = true;
        }
    }
    let packed = object.groups.iter().zip(defines_global).map(|(group, defines_global)| Group {
        name: push(bytes, &group.name),
        hash: hash(&group.name),
        flags: group.flags,
        signature: numbers[group.signature],
        is_own: group.is_own,
        is_repeatable: !group.is_own && group.flags & elf::GRP_COMDAT != 0 && defines_global,
    });
    packed.collect()
}

fn pack_sections(
    object: &Object,
    groups: &[Group],
    numbers: &[u32],
    bytes: &mut Vec<u8>,
) -> (Box<[Section]>, Box<[Relocation]>) {
    let mut is_referred_to = vec![false; object.sections.len()];
    for symbol in &object.symbols {
        let is_mapping = object.machine == elf::EM_AARCH64 && symbol.name == b"$d";
        if let model::Place::Section(section) = symbol.place {
            is_referred_to[section] |= !is_mapping;
        }
    }
    for linked in object.sections.iter().filter_map(|section| section.identity.link) {
        is_referred_to[linked] = true;
    }
    let mut repeats_with: Vec<Option<u32>> = Vec::with_capacity(object.sections.len());
    for &Identity { group, link, .. } in object.sections.iter().map(|section| &section.identity) {
        let own = group.filter(|&group| groups[group].is_repeatable).map(|group| group as u32);
        repeats_with.push(own.or_else(|| repeats_with[link?]));
    }
    let may_be_lost = |relocation: &model::Relocation| match &object.symbols[relocation.symbol] {
        &model::Symbol { binding: elf::STB_LOCAL, place: model::Place::Section(home), .. } => {
            repeats_with[home].is_some()
        }
        _ => false,
    };
    let has_repeatable = groups.iter().any(|group| group.is_repeatable);

    let mut relocations = Vec::with_capacity(object.sections.iter().map(|section| section.relocations.len()).sum());
    let sections = object.sections.iter().enumerate().map(|(index, section)| {
        let &Identity { ref name, kind, flags, entry_size, group, link, .. } = &section.identity;
        let start = relocations.len() as u32;
        relocations.extend(section.relocations.iter().map(|&model::Relocation { offset, kind, symbol, addend }| {
            Relocation { offset, addend, kind, symbol: numbers[symbol] }
        }));
        Section {
            name: Span::default(),
            hash: hash(name),
            kind,
            flags,
            entry_size,
            align: section.align,
            size: section.size,
            data: push(bytes, &section.data),
            relocations: Span { start, end: relocations.len() as u32 },
            group: group.map(|group| group as u32),
            link: link.map(|link| link as u32),
            joining: joining(&section.identity, !is_referred_to[index] && section.relocations.is_empty()),
            repeats_with: repeats_with[index],
            refers_to_repeatable: has_repeatable && section.relocations.iter().any(may_be_lost),
        }
    });
    (sections.collect(), relocations.into())
}

/// A section is self-contained if it refers to nothing and nothing can refer to it.
fn joining(identity: &Identity, is_self_contained: bool) -> Joining {
    let &Identity { ref name, kind, flags, group, link, unique, .. } = identity;
    let describes_object = matches!(kind, elf::SHT_NOTE | SHT_LLVM_LINKER_OPTIONS | SHT_LLVM_DEPENDENT_LIBRARIES)
        || matches!(&**name, b".comment" | b".GCC.command.line");
    match &**name {
        _ if group.is_some() || link.is_some() || unique.is_some() => Joining::Apart,
        STACK_NOTE if is_self_contained => Joining::StackNote,
        PROPERTY_NOTE if is_self_contained => Joining::Properties,
        _ if kind == SHT_AARCH64_ATTRIBUTES && is_self_contained => Joining::Attributes,
        _ if frames::is_table(name) => Joining::Frames,
        _ if !can_be_concatenated(name, kind, flags) => Joining::Apart,
        _ if describes_object && is_self_contained => Joining::Once,
        _ => Joining::Appended,
    }
}

/// They are stored in the order in which they are written.
fn pack_names<'n, T>(named: impl Iterator<Item = (&'n [u8], T)>, bytes: &mut Vec<u8>) -> Box<[Sorted<Span, T>]> {
    let packed = strings::sort(named).map(|Sorted { name, owner, is_suffix }| {
        if !is_suffix {
            bytes.extend_from_slice(name);
        }
        Sorted { name: Span { start: (bytes.len() - name.len()) as u32, end: bytes.len() as u32 }, owner, is_suffix }
    });
    packed.collect()
}

/// Any section may get relocations from a later partition.
fn pack_section_names(object: &Object, bytes: &mut Vec<u8>) -> Box<[Sorted<Span, SectionName>]> {
    let prefixed: Vec<_> =
        object.sections.iter().map(|section| [RELOCATIONS_PREFIX, &section.identity.name].concat()).collect();
    let of_sections = (0..).zip(&prefixed).flat_map(|(index, name)| {
        [(&name[RELOCATIONS_PREFIX.len()..], SectionName::Of(index)), (name, SectionName::OfRelocations(index))]
    });
    pack_names(of_sections.chain(Table::ALL.map(|table| (table.name(), SectionName::Table(table)))), bytes)
}
