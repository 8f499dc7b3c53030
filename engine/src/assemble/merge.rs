//! Adds pieces to an [`Object`], one after another.

use std::borrow::Cow;

use object::elf::{self, FileHeader64};
use object::read::elf::{FileHeader, Rela, SectionHeader, SectionTable, Sym, SymbolTable};
use object::{Endianness, SectionIndex, SymbolIndex};
use optd_jobs::wire::MAX_MESSAGE;
use optd_jobs::{Fallback, Reason, split_placeholder};
use rustc_hash::{FxHashMap, FxHashSet};

use super::frames::{Frames, START_ADDRESS};
use super::model::{Group, Identity, Object, Place, Relocation, Section, Symbol};
use super::write::SHT_LLVM_ADDRSIG;
use super::{Plan, PlannedPiece, dwarf, malformed};

type Elf = FileHeader64<Endianness>;

const SHT_LLVM_LINKER_OPTIONS: u32 = 0x6fff_4c01;
const SHT_LLVM_DEPENDENT_LIBRARIES: u32 = 0x6fff_4c04;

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

pub struct Merger<'a> {
    plan: &'a Plan,
    comdats: FxHashSet<&'a [u8]>,
    /// Its first symbols are the plan's, in the same order.
    object: Object,
    sections: FxHashMap<Identity, usize>,
    /// Exported symbols, and the statics that assembly names.
    by_name: FxHashMap<Vec<u8>, usize>,
    groups: FxHashMap<Vec<u8>, usize>,
    frames: Frames,
    /// How many more bytes the sections may take. Small pieces can ask for any amount of padding.
    room: u64,
}

/// One piece, and where its parts have gone.
struct Input<'a> {
    endian: Endianness,
    data: &'a [u8],
    planned: &'a PlannedPiece,
    sections: SectionTable<'a, Elf>,
    symbols: SymbolTable<'a, Elf>,
    /// By section: the merged section and the offset in it. `None` if it was left out.
    placed: Vec<Option<(usize, u64)>>,
}

impl<'a> Merger<'a> {
    pub fn new(plan: &'a Plan) -> Self {
        let symbols = plan.symbols.iter().map(|planned| Symbol {
            name: planned.name.as_bytes().to_vec(),
            binding: if planned.local { elf::STB_LOCAL } else { elf::STB_GLOBAL },
            address_significant: planned.address_significant,
            ..Symbol::default()
        });
        let named = plan.symbols.iter().zip(0..).filter(|(planned, _)| !planned.local || planned.named_in_assembly);
        Self {
            plan,
            comdats: plan.comdats.iter().map(|name| name.as_bytes()).collect(),
            object: Object { symbols: symbols.collect(), ..Object::default() },
            sections: FxHashMap::default(),
            by_name: named.map(|(planned, index)| (planned.name.as_bytes().to_vec(), index)).collect(),
            groups: FxHashMap::default(),
            frames: Frames::default(),
            room: MAX_MESSAGE as u64,
        }
    }

    /// Returns what each of the piece's symbols has become, as [`Self::add_symbol`] does.
    pub fn add(
        &mut self,
        planned: &PlannedPiece,
        data: &[u8],
        has_notes: bool,
    ) -> Result<Vec<Option<(usize, i64)>>, Fallback> {
        let header = Elf::parse(data).map_err(malformed)?;
        let endian = header.endian().map_err(malformed)?;
        let sections = header.sections(endian, data).map_err(malformed)?;
        let symbols = sections.symbols(endian, data, elf::SHT_SYMTAB).map_err(malformed)?;
        (self.object.endian, self.object.machine) = (endian, header.e_machine(endian));
        self.object.flags |= header.e_flags(endian);
        self.object.os_abi = self.object.os_abi.max(header.e_ident.os_abi);

        let mut input = Input { endian, data, planned, sections, symbols, placed: vec![None; sections.len()] };
        self.place_sections(&mut input)?;
        let targets = (0..symbols.len()).map(|index| self.add_symbol(&input, SymbolIndex(index), has_notes));
        let targets = targets.collect::<Result<Vec<_>, _>>()?;
        self.add_relocations(&input, &targets)?;
        Ok(targets)
    }

    /// The static that a placeholder in `name` stands for, and `name` with that static's own put in.
    fn substitute<'n>(&self, input: &Input<'_>, name: &'n [u8]) -> (Option<usize>, Cow<'n, [u8]>) {
        let parts = str::from_utf8(name).ok().and_then(split_placeholder);
        match parts.and_then(|(before, member, after)| Some((before, (*input.planned.statics.get(member)?)?, after))) {
            Some(("", index, "")) => (Some(index as usize), Cow::Borrowed(name)),
            Some((before, index, after)) => {
                (None, format!("{before}{}{after}", self.plan.symbols[index as usize].name).into_bytes().into())
            }
            None => (None, Cow::Borrowed(name)),
        }
    }

    /// By section: its merged group, or `Some(None)` if an earlier piece brought the same group already.
    fn place_groups(&mut self, input: &Input<'_>) -> Result<FxHashMap<usize, Option<usize>>, Fallback> {
        let mut membership = FxHashMap::default();
        for section in input.sections.iter() {
            let Some((flags, members)) = section.group(input.endian, input.data).map_err(malformed)? else { continue };
            let signature =
                input.symbols.symbol(SymbolIndex(section.sh_info(input.endian) as usize)).map_err(malformed)?;
            let name = input.symbols.symbol_name(input.endian, signature).map_err(malformed)?;
            let group = match self.groups.get(name) {
                Some(&group) => self.comdats.contains(name).then_some(group),
                None => {
                    self.groups.insert(name.to_vec(), self.object.groups.len());
                    self.object.groups.push(Group { name: name.to_vec(), flags, signature: 0 });
                    Some(self.object.groups.len() - 1)
                }
            };
            membership.extend(members.iter().map(|member| (member.get(input.endian) as usize, group)));
        }
        Ok(membership)
    }

    fn place_sections(&mut self, input: &mut Input<'_>) -> Result<(), Fallback> {
        let endian = input.endian;
        let membership = self.place_groups(input)?;
        // A section that is ordered with another needs that one placed first.
        let is_linked =
            |section: &elf::SectionHeader64<_>| section.sh_flags(endian) & u64::from(elf::SHF_LINK_ORDER) != 0;
        let (linked, free): (Vec<_>, Vec<_>) = input.sections.enumerate().partition(|(_, section)| is_linked(section));
        for (SectionIndex(index), section) in free.into_iter().chain(linked) {
            let kind = section.sh_type(endian);
            let rebuilt =
                [elf::SHT_NULL, elf::SHT_SYMTAB, elf::SHT_STRTAB, elf::SHT_RELA, elf::SHT_GROUP, SHT_LLVM_ADDRSIG];
            if rebuilt.contains(&kind) || membership.get(&index) == Some(&None) {
                continue;
            }
            let name = input.sections.section_name(endian, section).map_err(malformed)?;
            if self.plan.debug.is_some() && dwarf::is_rewritten(name) {
                continue;
            }
            let link = input.placed.get(section.sh_link(endian) as usize).copied().flatten();
            let flags = section.sh_flags(endian);
            let identity = Identity {
                name: self.substitute(input, name).1.into_owned(),
                kind,
                flags,
                entry_size: section.sh_entsize(endian),
                group: membership.get(&index).copied().flatten(),
                link: link.map(|(linked, _)| linked),
                // LLVM gives each retained symbol a section of its own, which fixes its place among the others.
                unique: (flags & u64::from(elf::SHF_GNU_RETAIN) != 0).then_some(self.object.sections.len()),
            };
            let data = section.data(endian, input.data).map_err(malformed)?;
            input.placed[index] =
                Some(self.append(identity, section.sh_addralign(endian).max(1), data, section.sh_size(endian))?);
        }
        Ok(())
    }

    fn append(&mut self, mut identity: Identity, align: u64, data: &[u8], size: u64) -> Result<(usize, u64), Fallback> {
        let flags = identity.flags;
        if identity.name == b".note.GNU-stack" {
            // One function that needs an executable stack decides for all.
            identity.flags = 0;
        }
        let sections = &mut self.object.sections;
        let index = *self.sections.entry(identity).or_insert_with_key(|identity| {
            sections.push(Section {
                identity: identity.clone(),
                align,
                data: vec![],
                size: 0,
                relocations: vec![],
                symbol: None,
            });
            sections.len() - 1
        });
        let section = &mut sections[index];
        section.identity.flags |= flags;
        section.align = section.align.max(align);

        let Identity { name, kind, .. } = &section.identity;
        let unmergeable = || malformed(format!("pieces disagree on {}", String::from_utf8_lossy(name)));
        if name == b".eh_frame" {
            return Ok((index, 0));
        }
        if name == b".note.gnu.property" || name.starts_with(b".llvm_") || !CONCATENATED.contains(kind) {
            // These describe a whole object, so there can be only one.
            if section.size != 0 {
                let repeats = section.data == data && !name.starts_with(b".llvm_");
                return if repeats { Ok((index, 0)) } else { Err(unmergeable()) };
            }
        }
        let too_large = || malformed("it would be larger than the limit of 2 GiB");
        let offset = section.size.checked_next_multiple_of(if size == 0 { 1 } else { align }).ok_or_else(too_large)?;
        let end = offset.checked_add(size).ok_or_else(too_large)?;
        if *kind != elf::SHT_NOBITS {
            self.room = self.room.checked_sub(end - section.size).ok_or_else(too_large)?;
            let is_x86_code = self.object.machine == elf::EM_X86_64 && flags & u64::from(elf::SHF_EXECINSTR) != 0;
            section.data.resize(offset as usize, if is_x86_code { 0x90 } else { 0 });
            section.data.extend_from_slice(data);
        }
        section.size = end;
        Ok((index, offset))
    }

    fn new_symbol(&mut self, symbol: Symbol) -> usize {
        self.object.symbols.push(symbol);
        self.object.symbols.len() - 1
    }

    /// The merged symbol that a piece's symbol has become, and what to add to the addends that go with it.
    fn add_symbol(
        &mut self,
        input: &Input<'_>,
        index: SymbolIndex,
        has_notes: bool,
    ) -> Result<Option<(usize, i64)>, Fallback> {
        let endian = input.endian;
        // The first entry of a symbol table is no symbol.
        let Ok(raw) = input.symbols.symbol(index) else { return Ok(None) };
        let section = input.symbols.symbol_section(endian, raw, index).map_err(malformed)?;
        let (place, base) = match section.map(|SectionIndex(section)| input.placed.get(section).copied().flatten()) {
            Some(Some((section, base))) => (Place::Section(section), base),
            None if !raw.is_undefined(endian) => (Place::Special(raw.st_shndx(endian)), 0),
            _ => (Place::Undefined, 0),
        };
        if let (elf::STT_SECTION, Place::Section(section)) = (raw.st_type(), place) {
            let symbol = self.object.sections[section].symbol;
            let symbol = symbol
                .unwrap_or_else(|| self.new_symbol(Symbol { kind: elf::STT_SECTION, place, ..Symbol::default() }));
            self.object.sections[section].symbol = Some(symbol);
            return Ok(Some((symbol, base as i64)));
        }

        let (placeholder, name) = self.substitute(input, input.symbols.symbol_name(endian, raw).map_err(malformed)?);
        let symbol = Symbol {
            name: name.into_owned(),
            binding: raw.st_bind(),
            kind: raw.st_type(),
            other: raw.st_other(),
            place,
            value: raw.st_value(endian) + base,
            size: raw.st_size(endian),
            ..Symbol::default()
        };
        if symbol.binding == elf::STB_LOCAL && (placeholder.is_none() || symbol.kind == elf::STT_FILE) {
            let kept = place != Place::Undefined && (has_notes || symbol.kind != elf::STT_FILE);
            return Ok(kept.then(|| (self.new_symbol(symbol), 0)));
        }
        let merged = placeholder.or_else(|| self.by_name.get(&symbol.name).copied()).unwrap_or_else(|| {
            self.by_name.insert(symbol.name.clone(), self.object.symbols.len());
            self.new_symbol(Symbol { name: symbol.name.clone(), binding: elf::STB_GLOBAL, ..Symbol::default() })
        });
        resolve(&mut self.object.symbols[merged], symbol)?;
        Ok(Some((merged, 0)))
    }

    fn add_relocations(&mut self, input: &Input<'_>, targets: &[Option<(usize, i64)>]) -> Result<(), Fallback> {
        let endian = input.endian;
        let mut by_section: FxHashMap<usize, Vec<Relocation>> = FxHashMap::default();
        let mut orphans = Vec::new();
        for section in input.sections.iter() {
            let Some((entries, _)) = section.rela(endian, input.data).map_err(malformed)? else { continue };
            let relocated = section.sh_info(endian) as usize;
            let Some((merged, base)) = input.placed.get(relocated).copied().flatten() else { continue };
            for entry in entries {
                let target = targets.get(entry.r_sym(endian, false) as usize).copied().flatten();
                // The code of a repeated group is left out, and a table of frames has a record for it.
                if target.is_none() && self.object.sections[merged].identity.name.ends_with(b"_frame") {
                    orphans.push((relocated, entry.r_offset(endian)));
                    continue;
                }
                let (symbol, shift) = target.ok_or_else(|| malformed("a relocation has no symbol"))?;
                self.object.symbols[symbol].needed = true;
                let (offset, addend) = (entry.r_offset(endian) + base, entry.r_addend(endian).wrapping_add(shift));
                by_section.entry(relocated).or_default().push(Relocation {
                    offset,
                    kind: entry.r_type(endian, false),
                    symbol,
                    addend,
                });
            }
        }
        for (SectionIndex(index), header) in input.sections.enumerate() {
            let Some((merged, _)) = input.placed[index] else { continue };
            let relocations = by_section.remove(&index).unwrap_or_default();
            let section = &mut self.object.sections[merged];
            if section.identity.name == b".eh_frame" {
                let data = header.data(endian, input.data).map_err(malformed)?;
                let is_orphan = |record: u64| orphans.contains(&(index, record + START_ADDRESS));
                let joined = self.frames.append(endian, (merged, section), data, &relocations, is_orphan);
                joined.ok_or_else(|| malformed(".eh_frame has an unknown form"))?;
            } else {
                section.relocations.extend(relocations);
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Object, Fallback> {
        self.frames.finish(self.object.endian, &mut self.object.sections);
        self.check_undefined()?;
        self.bind_locally();
        for group in 0..self.object.groups.len() {
            let name = self.object.groups[group].name.clone();
            let named = self
                .by_name
                .get(&name)
                .copied()
                .filter(|&symbol| self.object.symbols[symbol].place != Place::Undefined);
            self.object.groups[group].signature = named
                .unwrap_or_else(|| self.new_symbol(Symbol { name, place: Place::Group(group), ..Symbol::default() }));
        }
        Ok(self.object)
    }

    fn check_undefined(&self) -> Result<(), Fallback> {
        let symbols = &self.object.symbols;
        let is_local_definition = |symbol: &&Symbol| {
            symbol.binding == elf::STB_LOCAL && symbol.place != Place::Undefined && symbol.kind != elf::STT_FILE
        };
        let locals: FxHashSet<&[u8]> = symbols.iter().filter(is_local_definition).map(|symbol| &*symbol.name).collect();
        for (index, symbol) in symbols.iter().enumerate().filter(|(_, symbol)| symbol.place == Place::Undefined) {
            let name = String::from_utf8_lossy(&symbol.name);
            let planned = self.plan.symbols.get(index);
            let ours = planned.is_some_and(|planned| planned.defined) || split_placeholder(&name).is_some();
            if symbol.needed && ours || planned.is_some_and(|planned| planned.required) {
                return Err(malformed(format!("no piece defines {name}")));
            }
            // Assembled in one piece, the reference would have gone to the local symbol.
            if symbol.needed && locals.contains(&*symbol.name) {
                return Err(Fallback::new(Reason::NameClash, format!("{name} is both a local and a library symbol")));
            }
        }
        Ok(())
    }

    /// Code that takes a symbol to be local cannot be linked into a shared library against its exported name.
    fn bind_locally(&mut self) {
        let Object { sections, symbols, .. } = &mut self.object;
        let mut twins = FxHashMap::default();
        let code = sections.iter_mut().filter(|section| section.identity.flags & u64::from(elf::SHF_EXECINSTR) != 0);
        for relocation in code.flat_map(|section| &mut section.relocations) {
            if self.plan.symbols.get(relocation.symbol).is_some_and(|planned| planned.bind_locally) {
                relocation.symbol = *twins.entry(relocation.symbol).or_insert_with_key(|&exported| {
                    let name = [b".L", &symbols[exported].name[..], b"$local"].concat();
                    symbols.push(Symbol {
                        name,
                        binding: elf::STB_LOCAL,
                        address_significant: false,
                        ..symbols[exported].clone()
                    });
                    symbols.len() - 1
                });
            }
        }
    }
}

/// Folds what one piece says about a symbol into what the others said. It starts out undefined.
fn resolve(merged: &mut Symbol, seen: Symbol) -> Result<(), Fallback> {
    let is_static = merged.binding == elf::STB_LOCAL;
    match (merged.place, seen.place) {
        (Place::Undefined, Place::Undefined) if is_static => {}
        (Place::Undefined, Place::Undefined) => {
            // A piece does not see the module's `extern_weak` if only its code generator calls the function.
            if seen.binding == elf::STB_WEAK {
                merged.binding = elf::STB_WEAK;
            }
            merged.kind = merged.kind.max(seen.kind);
            merged.other |= seen.other;
            // GNU ld rejects a hidden symbol that nobody defines, even if nothing uses it.
            merged.needed |= seen.other & 3 == elf::STV_DEFAULT;
        }
        (Place::Undefined, _) => {
            (merged.kind, merged.place, merged.value, merged.size) = (seen.kind, seen.place, seen.value, seen.size);
            (merged.binding, merged.other) =
                if is_static { (elf::STB_LOCAL, seen.other & !3) } else { (seen.binding, seen.other) };
        }
        (_, Place::Undefined) => {}
        _ => return Err(malformed(format!("two pieces define {}", String::from_utf8_lossy(&merged.name)))),
    }
    Ok(())
}
