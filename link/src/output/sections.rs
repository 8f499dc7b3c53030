//! Decides where in one object each section of its partitions goes.

use std::borrow::Cow;
use std::ops::Range;

use hashbrown::HashTable;
use hashbrown::hash_table::Entry;
use object::elf;
use optd_jobs::Fallback;
use rustc_hash::{FxHashMap, FxHashSet};

use super::comdats::Comdats;
use super::properties;
use crate::conventions::{PROPERTY_NOTE, SPLIT_STACK_NOTE, has_flag};
use crate::error::{refuse, too_large};
use crate::frames::Frames;
use crate::merged::{Joining, Merged, Place, Relocation, Section, Target};
use crate::model;

/// The sections of one object. Partitions are numbered as in the whole program.
pub struct Sections<'a> {
    pub range: Range<usize>,
    pub partitions: Vec<Placed<'a>>,
    pub groups: Vec<Group>,
    pub joined: Vec<Joined<'a>>,
    /// A linker wants every function of an object that splits its stack to do so, unless a second note says otherwise.
    pub splits_only_some_stacks: bool,
}

/// A partition in the object.
pub struct Placed<'a> {
    pub number: usize,
    pub merged: &'a Merged,
    /// By section. `None` for one that is left out.
    pub parts: Vec<Option<Part<'a>>>,
    /// For each of its groups, an entry of [`Sections::groups`], if this partition is the first to bring it.
    pub new_groups: Vec<Option<u32>>,
}

/// What a section of a partition adds to one of the object.
pub struct Part<'a> {
    /// An entry of [`Sections::joined`].
    pub joined: u32,
    /// Whether that section is named after it.
    pub is_first: bool,
    /// Where the part before it ends.
    pub padded_from: u64,
    pub offset: u64,
    pub first_relocation: usize,
    pub data: Cow<'a, [u8]>,
    pub relocations: Cow<'a, [Relocation]>,
}

pub struct Joined<'a> {
    pub name: &'a [u8],
    /// Its first part.
    pub first: &'a Section,
    pub flags: u64,
    pub align: u64,
    pub size: u64,
    pub relocations: usize,
    /// An entry of [`Sections::groups`].
    pub group: Option<u32>,
    /// An entry of [`Sections::joined`].
    pub link: Option<u32>,
}

pub struct Group {
    pub flags: u32,
    /// An entry of [`Sections::partitions`], and one of its symbols.
    pub signature: (usize, u32),
}

struct Joiner<'a, 'c> {
    target: Target,
    comdats: &'c Comdats<'a>,
    groups: Vec<Group>,
    /// For each of the program's groups that the object has, its entry of `groups`.
    group_numbers: FxHashMap<u32, u32>,
    joined: Vec<Joined<'a>>,
    /// The entries of `joined` that more may be added to.
    open: HashTable<u32>,
    /// The contents that need not be repeated, by entry of `joined`.
    said: FxHashSet<(u32, &'a [u8])>,
    /// What is still to be written of the sections that describe all the code of the object.
    properties: Option<Cow<'a, [u8]>>,
    attributes: Option<Cow<'a, [u8]>>,
}

impl<'a> Sections<'a> {
    pub fn new(
        program: &[&'a Merged],
        range: Range<usize>,
        target: Target,
        comdats: &Comdats<'a>,
    ) -> Result<Self, Fallback> {
        let own = &program[range.clone()];
        let count = own.iter().map(|partition| partition.sections.len()).sum();
        let properties = match agreed(own, Joining::Properties) {
            Ok(note) => note.into(),
            Err(notes) => properties::combine(target, &notes)
                .ok_or_else(|| refuse(PROPERTY_NOTE, "differs between inputs"))?
                .into(),
        };
        let mut joiner = Joiner {
            target,
            comdats,
            groups: Vec::new(),
            group_numbers: FxHashMap::default(),
            joined: Vec::with_capacity(count),
            open: HashTable::with_capacity(count),
            said: FxHashSet::default(),
            properties: Some(properties).filter(|note: &Cow<'_, [u8]>| !note.is_empty()),
            // Without them a linker goes by the properties, which say the same.
            attributes: agreed(own, Joining::Attributes).ok().map(Cow::Borrowed),
        };
        let partitions =
            range.clone().zip(own).enumerate().map(|(place, (number, merged))| joiner.add(place, number, merged));
        let partitions = partitions.collect::<Result<_, _>>()?;
        let Joiner { groups, joined, .. } = joiner;
        let splits_only_some_stacks = own.iter().any(|partition| partition.has_plain_function)
            && joined.iter().any(|section| section.name == SPLIT_STACK_NOTE);
        Ok(Self { range, partitions, groups, joined, splits_only_some_stacks })
    }
}

/// The contents that all the partitions have in their section of this sort, or else those of each.
fn agreed<'a>(partitions: &[&'a Merged], sort: Joining) -> Result<&'a [u8], Vec<&'a [u8]>> {
    let contents = partitions.iter().filter(|partition| partition.target.is_some()).map(|partition| {
        let section = partition.sections.iter().find(|section| section.joining == sort);
        section.map_or(&[][..], |section| partition.bytes(section.data))
    });
    let contents: Vec<&[u8]> = contents.collect();
    let first = contents.first().copied().unwrap_or_default();
    if contents.iter().all(|&other| other == first) { Ok(first) } else { Err(contents) }
}

impl<'a> Joiner<'a, '_> {
    fn add(&mut self, place: usize, number: usize, merged: &'a Merged) -> Result<Placed<'a>, Fallback> {
        let (mut groups, mut new_groups) = (Vec::new(), Vec::new());
        for (index, group) in (0..).zip(&merged.groups) {
            let next = self.groups.len() as u32;
            let joined = self.comdats.fate(number, index).map(|comdat| {
                *self.group_numbers.entry(comdat).or_insert_with(|| {
                    let flags = self.comdats.groups[comdat as usize].flags();
                    self.groups.push(Group { flags, signature: (place, group.signature) });
                    next
                })
            });
            groups.push(joined);
            new_groups.push(joined.filter(|&joined| joined == next));
        }

        let mut parts: Vec<Option<Part<'a>>> = Vec::with_capacity(merged.sections.len());
        for section in &merged.sections {
            let link = section.link.map(|link| parts[link as usize].as_ref().map(|part| part.joined));
            let part = match link {
                Some(None) => None,
                _ if self.comdats.is_repeated(number, section) => None,
                _ => {
                    let group = section.group.and_then(|group| groups[group as usize]);
                    self.place(number, merged, section, group, link.flatten())?
                }
            };
            parts.push(part);
        }
        Ok(Placed { number, merged, parts, new_groups })
    }

    fn place(
        &mut self,
        number: usize,
        merged: &'a Merged,
        section: &'a Section,
        group: Option<u32>,
        link: Option<u32>,
    ) -> Result<Option<Part<'a>>, Fallback> {
        let (name, bytes) = (merged.bytes(section.name), merged.bytes(section.data));
        let mut relocations = Cow::Borrowed(section.relocations.of(&merged.relocations));
        let data = match section.joining {
            Joining::Properties => self.properties.take(),
            Joining::Attributes => self.attributes.take(),
            _ => Some(bytes.into()),
        };
        let Some(mut data) = data else { return Ok(None) };

        let is_lost = |relocation: &Relocation| {
            let symbol = &merged.symbols[relocation.symbol as usize];
            let Place::Section(home) = symbol.place else { return false };
            symbol.binding == elf::STB_LOCAL && self.comdats.is_repeated(number, &merged.sections[home as usize])
        };
        // In debug info, such a relocation is left without a symbol.
        if section.refers_to_repeatable && relocations.iter().any(is_lost) {
            if section.joining == Joining::Frames {
                let kept = without_lost_frames(self.target, name, section.align, bytes, &relocations, is_lost);
                let (kept, theirs) = kept.ok_or_else(|| refuse(name, "has an unknown form"))?;
                (data, relocations) = (kept.into(), theirs.into());
            } else if has_flag(section.flags, elf::SHF_ALLOC) {
                return Err(refuse(name, "refers into a group that another input has too"));
            }
        }

        let index =
            self.open(Joined { name, first: section, flags: 0, align: 1, size: 0, relocations: 0, group, link });
        if section.joining == Joining::Once && !self.said.insert((index, bytes)) {
            return Ok(None);
        }
        let joined = &mut self.joined[index as usize];
        let (padded_from, first_relocation) = (joined.size, joined.relocations);
        let align = if section.joining == Joining::Frames { 1 } else { section.align };
        let offset = padded_from.checked_next_multiple_of(align).ok_or_else(too_large)?;
        let size = if section.kind == elf::SHT_NOBITS { section.size } else { data.len() as u64 };
        joined.size = offset.checked_add(size).ok_or_else(too_large)?;
        joined.flags |= section.flags;
        joined.align = joined.align.max(section.align);
        joined.relocations += relocations.len();
        Ok(Some(Part {
            joined: index,
            is_first: std::ptr::eq(joined.first, section),
            padded_from,
            offset,
            first_relocation,
            data,
            relocations,
        }))
    }

    /// Returns the section that `new` can be added to, or else adds it.
    ///
    /// A program can see the order of all sections of one name, such as `.init_array` in and out of groups. So where
    /// they are loaded, only the last of them is open.
    fn open(&mut self, new: Joined<'a>) -> u32 {
        let (section, joined, next) = (new.first, &self.joined, self.joined.len() as u32);
        let has_order = |section: &Section| {
            has_flag(section.flags, elf::SHF_ALLOC) && matches!(section.joining, Joining::Appended | Joining::Apart)
        };
        let fits = |first: &Section| match (first.joining, section.joining) {
            (Joining::Apart, _) | (_, Joining::Apart) => false,
            (Joining::StackNote, Joining::StackNote) => true,
            _ => (first.kind, first.flags, first.entry_size) == (section.kind, section.flags, section.entry_size),
        };
        if has_order(section) || section.joining != Joining::Apart {
            let is_rival = |&known: &u32| {
                let Joined { name, first, .. } = joined[known as usize];
                name == new.name && (fits(first) || has_order(first) && has_order(section))
            };
            let rehash = |&known: &u32| joined[known as usize].first.hash.widened();
            match self.open.entry(section.hash.widened(), is_rival, rehash) {
                Entry::Occupied(known) if fits(joined[*known.get() as usize].first) => return *known.get(),
                entry => _ = entry.insert(next),
            }
        }
        self.joined.push(new);
        next
    }
}

/// A table of call frames without the records of the code that is left out.
fn without_lost_frames(
    target: Target,
    name: &[u8],
    align: u64,
    data: &[u8],
    relocations: &[Relocation],
    is_lost: impl Fn(&Relocation) -> bool,
) -> Option<(Vec<u8>, Vec<Relocation>)> {
    let (mut kept, mut orphans) = (Vec::new(), Vec::new());
    for relocation @ &Relocation { offset, addend, kind, symbol } in relocations {
        match is_lost(relocation) {
            true => orphans.push(offset),
            false => kept.push(model::Relocation { offset, kind, symbol: symbol as usize, addend }),
        }
    }
    let identity = model::Identity {
        name: name.to_vec(),
        kind: 0,
        flags: 0,
        entry_size: 0,
        group: None,
        link: None,
        unique: None,
    };
    let mut table = model::Section { identity, align, data: vec![], size: 0, relocations: vec![], symbol: None };
    let mut frames = Frames::default();
    frames.append(target.endian, &mut table, data, &mut kept, &mut orphans)?;
    frames.finish(target.endian, &mut table);
    let narrowed =
        |model::Relocation { offset, kind, symbol, addend }| Relocation { offset, addend, kind, symbol: symbol as u32 };
    Some((table.data, table.relocations.into_iter().map(narrowed).collect()))
}
