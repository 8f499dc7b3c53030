//! Lays the pieces' sections end to end as LLVM would have in one module, and fails where it cannot tell how.

use std::borrow::Cow;

use object::read::elf::SectionHeader;
use object::{SectionIndex, elf};
use optd_jobs::Fallback;
use optd_jobs::wire::MAX_MESSAGE;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::conventions::{
    PROPERTY_NOTE, SHT_AARCH64_ATTRIBUTES, SHT_LLVM_ADDRSIG, SPLIT_STACK_NOTE, STACK_NOTE, can_be_concatenated,
    has_flag, has_stem, pad_code,
};
use crate::error::{malformed, refuse, too_large};
use crate::groups::{Groups, Membership};
use crate::input::{Header, Holds, Input};
use crate::model::{Identity, Object, Section};
use crate::plan::{Partition, Role};
use crate::{dwarf, frames};

/// Section types that the writer makes anew.
const REBUILT: [u32; 7] = [
    elf::SHT_NULL,
    elf::SHT_SYMTAB,
    elf::SHT_SYMTAB_SHNDX,
    elf::SHT_STRTAB,
    elf::SHT_RELA,
    elf::SHT_GROUP,
    SHT_LLVM_ADDRSIG,
];

/// The merged section that one of a piece has gone to, and the offset in it.
pub type Placed = (usize, u64);

/// How LLVM looks a section up: by its name, its group and the section that it is ordered with.
type Lookup = (Vec<u8>, Option<usize>, Option<usize>);

/// The type, flags and entry size that a section had when it was first looked up.
struct Opened {
    kind: u32,
    flags: u64,
    entry_size: u64,
    /// The last piece that looked it up.
    piece: usize,
}

pub struct Layout<'a> {
    rewrites_dwarf: bool,
    groups: Groups<'a>,
    sections: FxHashMap<Identity, usize>,
    opened: FxHashMap<Lookup, Opened>,
    /// The named sections in which a function's piece has a variable, which can only be a table of its labels.
    with_labels: FxHashSet<usize>,
    /// How many more bytes the sections may take. Small pieces can ask for any amount of padding.
    room: u64,
}

impl<'a> Layout<'a> {
    pub fn new(plan: &'a Partition) -> Self {
        Self {
            rewrites_dwarf: !plan.debug.is_empty(),
            groups: Groups::new(&plan.comdats),
            sections: FxHashMap::default(),
            opened: FxHashMap::default(),
            with_labels: FxHashSet::default(),
            room: MAX_MESSAGE as u64,
        }
    }

    /// Returns where each of the piece's sections has gone, or `None` if it was left out.
    pub fn add(&mut self, object: &mut Object, input: &Input<'_>) -> Result<Vec<Option<Placed>>, Fallback> {
        let endian = input.endian;
        let memberships = self.groups.add(object, input)?;
        let is_repeated = |index: usize| memberships.get(&index) == Some(&Membership::Repeated);
        let mut placed: Vec<Option<Placed>> = vec![None; input.sections.len()];
        let mut splits_stack = false;
        // A section that is ordered with another needs that one placed first, and is left out with it.
        let (linked, free): (Vec<_>, Vec<_>) =
            input.sections.enumerate().partition(|(_, header)| header.sh_link(endian) != 0);
        for (SectionIndex(index), header) in free.into_iter().chain(linked) {
            let (kind, link) = (header.sh_type(endian), header.sh_link(endian) as usize);
            if REBUILT.contains(&kind) || is_repeated(index) || is_repeated(link) {
                continue;
            }
            let name = section_name(input, header)?;
            if self.rewrites_dwarf && input.role != Role::Unsplit && dwarf::is_rewritten(&name) {
                continue;
            }
            splits_stack |= *name == *SPLIT_STACK_NOTE;
            let linked = placed.get(link).copied().flatten().map(|(section, _)| section);
            if link != 0 && linked.is_none() || header.sh_info(endian) != 0 {
                return Err(refuse(&name, "refers to a table that is written anew"));
            }
            let flags = header.sh_flags(endian);
            // LLVM gives each retained symbol a section of its own, which fixes its place among the others.
            let is_unique = has_flag(flags, elf::SHF_GNU_RETAIN) && input.holds[index] >= Holds::Weak;
            let is_named_after_static = matches!(name, Cow::Owned(_));
            let identity = Identity {
                // One function that needs an executable stack decides for all.
                flags: if *name == *STACK_NOTE { 0 } else { flags },
                name: name.into_owned(),
                kind,
                entry_size: header.sh_entsize(endian),
                group: if let Some(&Membership::Of(group)) = memberships.get(&index) { Some(group) } else { None },
                link: linked,
                unique: is_unique.then_some(object.sections.len()),
            };
            let agrees = is_unique || self.open(&identity, input);
            // Every piece starts in `.text`. Left unused, it would only add padding, or make code readable that is
            // meant to be execute-only.
            let is_unused = header.sh_size(endian) == 0 && input.holds[index] == Holds::Nothing;
            if is_unused && identity.name == b".text" && identity.group.is_none() && input.number != 0 {
                continue;
            }
            if !agrees {
                return Err(refuse(&identity.name, "has other flags, another type or another entry size elsewhere"));
            }
            let is_named_data = !has_stem(&identity.name) && !has_flag(flags, elf::SHF_EXECINSTR);
            let (section, offset) = self.append(object, identity, input, header)?;
            // Another partition may have a static of the same name, and a linker should be able to discard either.
            if is_named_after_static {
                object.sections[section].identity.unique = Some(section);
            }
            if is_named_data && input.role == Role::Code && input.holds[index] >= Holds::Weak {
                self.with_labels.insert(section);
            }
            // LLVM would have put the table among the other variables.
            if offset != 0 && self.with_labels.contains(&section) {
                return Err(refuse(&object.sections[section].identity.name, "has a table of labels and more"));
            }
            placed[index] = Some((section, offset));
        }
        object.has_plain_function |= input.has_function && !splits_stack;
        Ok(placed)
    }

    /// False if one module would have put the contents into a section of other attributes, or refused them.
    fn open(&mut self, identity: &Identity, input: &Input<'_>) -> bool {
        let &Identity { kind, flags, entry_size, group, link, .. } = identity;
        let opened = Opened { kind, flags, entry_size, piece: input.number };
        let first = self.opened.entry((identity.name.clone(), group, link)).or_insert(opened);
        let is_again = std::mem::replace(&mut first.piece, input.number) == input.number;
        if (flags, entry_size) == (first.flags, first.entry_size) {
            return kind == first.kind;
        }
        // A variable that does not fit the section that it names gets another of that name, in the same piece.
        is_again
    }

    fn section(&mut self, object: &mut Object, identity: Identity) -> usize {
        *self.sections.entry(identity).or_insert_with_key(|identity| {
            object.sections.push(Section::new(identity.clone(), Vec::new()));
            object.sections.len() - 1
        })
    }

    fn append(
        &mut self,
        object: &mut Object,
        identity: Identity,
        input: &Input<'_>,
        header: &Header,
    ) -> Result<Placed, Fallback> {
        let (align, size) = (header.sh_addralign(input.endian).max(1), header.sh_size(input.endian));
        let data = header.data(input.endian, input.data).map_err(malformed)?;
        let index = self.section(object, identity);
        let section = &mut object.sections[index];
        section.identity.flags |= header.sh_flags(input.endian);
        section.align = section.align.max(align);

        let Identity { name, kind, flags, .. } = &section.identity;
        // Among variables, the same bytes are a string of the program's own.
        if matches!(input.role, Role::Unsplit | Role::Code)
            && let Some(spelled) = input.statics.spelled_in(data)
        {
            return Err(refuse(name, &format!("spells out the name of {}", spelled.name)));
        }
        if frames::is_table(name) {
            return Ok((index, 0));
        }
        // These describe a whole object, so there can be only one. Every piece has those that module flags ask for.
        let is_property = name == PROPERTY_NOTE || *kind == SHT_AARCH64_ATTRIBUTES;
        if section.size != 0 && (is_property || !can_be_concatenated(name, *kind, *flags)) {
            let repeats = is_property && section.data == data && section.relocations.is_empty();
            return if repeats { Ok((index, 0)) } else { Err(refuse(name, "is in several pieces")) };
        }

        let offset = section.size.checked_next_multiple_of(align).ok_or_else(too_large)?;
        let end = offset.checked_add(size).ok_or_else(too_large)?;
        // The alignment is that of the strictest variable, and LLVM would have padded only for the first.
        if offset != section.size && input.role == Role::Notes && !has_stem(name) {
            return Err(refuse(name, "would need padding between what functions add to it and its variables"));
        }
        if *kind != elf::SHT_NOBITS {
            self.room = self.room.checked_sub(end - section.size).ok_or_else(too_large)?;
            section.data.resize(offset as usize, 0);
            if has_flag(*flags, elf::SHF_EXECINSTR) {
                pad_code(&mut section.data[section.size as usize..], object.machine);
            }
            section.data.extend_from_slice(data);
        }
        section.size = end;
        Ok((index, offset))
    }
}

fn section_name<'a>(input: &Input<'a>, header: &Header) -> Result<Cow<'a, [u8]>, Fallback> {
    match input.statics.rename(input.sections.section_name(input.endian, header).map_err(malformed)?)? {
        // It may as well be the program's own text that looks like a placeholder.
        Cow::Owned(name) if !has_stem(&name) => Err(refuse(&name, "may be named after a static")),
        name => Ok(name),
    }
}
