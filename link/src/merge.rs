//! Adds pieces to an [`Object`], one after another, and resolves their symbols.

use object::read::elf::{FileHeader, Rela, SectionHeader, Sym};
use object::{SectionIndex, SymbolIndex, elf};
use optd_jobs::{Fallback, Reason};
use rustc_hash::{FxHashMap, FxHashSet};

use super::frames::{self, DEBUG_FRAME, Frames};
use super::input::Input;
use super::layout::{Layout, Placed, refuse};
use super::model::{Object, Place, Relocation, Symbol};
use super::{Home, Partition, Role, Scope, malformed};

/// The merged symbol that a piece's symbol has become, and what to add to the addends that go with it.
pub type Target = (usize, i64);

pub struct Merger<'a> {
    plan: &'a Partition,
    /// Its first symbols are the plan's, in the same order.
    object: Object,
    layout: Layout<'a>,
    /// Exported symbols, the statics that assembly names, and the companions of statics.
    by_name: FxHashMap<Vec<u8>, usize>,
    /// By section.
    frames: FxHashMap<usize, Frames>,
    /// The mapping symbols so far. Pieces share some sections, and each brings its own.
    mapped: FxHashSet<(Placed, Vec<u8>)>,
}

impl<'a> Merger<'a> {
    pub fn new(plan: &'a Partition) -> Self {
        let symbols = plan.symbols.iter().map(|planned| Symbol {
            name: planned.name.as_bytes().to_vec(),
            binding: if planned.scope != Scope::Global { elf::STB_LOCAL } else { elf::STB_GLOBAL },
            address_significant: planned.address_significant,
            ..Symbol::default()
        });
        let named = plan.symbols.iter().zip(0..).filter(|(planned, _)| planned.scope != Scope::Static);
        Self {
            plan,
            object: Object { symbols: symbols.collect(), ..Object::default() },
            layout: Layout::new(plan),
            by_name: named.map(|(planned, index)| (planned.name.as_bytes().to_vec(), index)).collect(),
            frames: FxHashMap::default(),
            mapped: FxHashSet::default(),
        }
    }

    /// Returns what each of the piece's symbols has become, or `None` if it was left out.
    pub fn add(&mut self, input: &Input<'_>) -> Result<Vec<Option<Target>>, Fallback> {
        let &Input { endian, header, .. } = input;
        (self.object.endian, self.object.machine) = (endian, header.e_machine(endian));
        self.object.flags |= header.e_flags(endian);
        self.object.os_abi = self.object.os_abi.max(header.e_ident.os_abi);

        let placed = self.layout.add(&mut self.object, input)?;
        let targets = (0..input.symbols.len()).map(|index| self.add_symbol(input, &placed, SymbolIndex(index)));
        let targets = targets.collect::<Result<Vec<_>, _>>()?;
        self.add_relocations(input, &placed, &targets)?;
        Ok(targets)
    }

    fn new_symbol(&mut self, symbol: Symbol) -> usize {
        self.object.symbols.push(symbol);
        self.object.symbols.len() - 1
    }

    fn add_symbol(
        &mut self,
        input: &Input<'_>,
        placed: &[Option<Placed>],
        index: SymbolIndex,
    ) -> Result<Option<Target>, Fallback> {
        let endian = input.endian;
        // The first entry of a symbol table is no symbol.
        let Ok(raw) = input.symbols.symbol(index) else { return Ok(None) };
        let home = input.symbols.symbol_section(endian, raw, index).map_err(malformed)?;
        let (place, base) = match home.map(|SectionIndex(section)| placed.get(section).copied().flatten()) {
            Some(Some((section, base))) => (Place::Section(section), base),
            None if !raw.is_undefined(endian) => (Place::Special(raw.st_shndx(endian)), 0),
            _ => (Place::Undefined, 0),
        };
        let value = raw.st_value(endian).wrapping_add(base);
        let given = input.symbols.symbol_name(endian, raw).map_err(malformed)?;
        if let Place::Section(section) = place {
            let merged = &self.object.sections[section];
            let (name, is_section) = (&merged.identity.name, raw.st_type() == elf::STT_SECTION);
            if input.is_mapping_symbol(raw) {
                // One at the end of a piece would speak for the next piece.
                let is_idle = value >= merged.size && !frames::is_table(name);
                if is_idle || !self.mapped.insert(((section, value), given.to_vec())) {
                    return Ok(None);
                }
            } else if frames::is_table(name) && !(is_section && name == DEBUG_FRAME) {
                return Err(refuse(name, "has a symbol among records that move"));
            } else if is_section {
                let symbol = merged.symbol;
                let symbol = symbol
                    .unwrap_or_else(|| self.new_symbol(Symbol { kind: elf::STT_SECTION, place, ..Symbol::default() }));
                self.object.sections[section].symbol = Some(symbol);
                return Ok(Some((symbol, base as i64)));
            }
        }
        let (is_local, is_file) = (raw.st_bind() == elf::STB_LOCAL, raw.st_type() == elf::STT_FILE);
        if is_local && (place == Place::Undefined || is_file && input.role != Role::Notes) {
            return Ok(None);
        }

        let name = match input.statics.rename(given) {
            _ if is_file => given.into(),
            // A piece may still declare a static that has died.
            Err(_) if place == Place::Undefined => return Ok(None),
            renamed => renamed?,
        };
        let (binding, kind, other, size) = (raw.st_bind(), raw.st_type(), raw.st_other(), raw.st_size(endian));
        let symbol = Symbol { name: name.into_owned(), binding, kind, other, place, value, size, ..Symbol::default() };
        // A piece may define a static as hidden or as local.
        let merged = match input.statics.symbol(given) {
            Some(planned) if !is_file => planned,
            None if !is_file && input.statics.is_companion(given) => self.named(&symbol.name, elf::STB_LOCAL),
            _ if is_local => return Ok(Some((self.new_symbol(symbol), 0))),
            _ => self.named(&symbol.name, elf::STB_GLOBAL),
        };
        resolve(&mut self.object.symbols[merged], symbol)?;
        Ok(Some((merged, 0)))
    }

    fn named(&mut self, name: &[u8], binding: u8) -> usize {
        self.by_name.get(name).copied().unwrap_or_else(|| {
            self.by_name.insert(name.to_vec(), self.object.symbols.len());
            self.new_symbol(Symbol { name: name.to_vec(), binding, ..Symbol::default() })
        })
    }

    fn add_relocations(
        &mut self,
        input: &Input<'_>,
        placed: &[Option<Placed>],
        targets: &[Option<Target>],
    ) -> Result<(), Fallback> {
        let endian = input.endian;
        let mut by_section = FxHashMap::default();
        for header in input.sections.iter() {
            if let Some((entries, _)) = header.rela(endian, input.data).map_err(malformed)? {
                by_section.insert(header.sh_info(endian) as usize, entries);
            }
        }
        for (SectionIndex(index), header) in input.sections.enumerate() {
            let Some((merged, base)) = placed[index] else { continue };
            let (mut relocations, mut orphans) = (Vec::new(), Vec::new());
            for entry in by_section.get(&index).copied().unwrap_or_default() {
                let offset = entry.r_offset(endian) + base;
                let Some((symbol, shift)) = targets.get(entry.r_sym(endian, false) as usize).copied().flatten() else {
                    orphans.push(offset);
                    continue;
                };
                self.object.symbols[symbol].needed = true;
                let (kind, addend) = (entry.r_type(endian, false), entry.r_addend(endian).wrapping_add(shift));
                relocations.push(Relocation { offset, kind, symbol, addend });
            }
            let section = &mut self.object.sections[merged];
            if frames::is_table(&section.identity.name) {
                let data = header.data(endian, input.data).map_err(malformed)?;
                let joined =
                    self.frames.entry(merged).or_default().append(endian, section, data, &relocations, &orphans);
                joined.ok_or_else(|| refuse(&section.identity.name, "has an unknown form"))?;
            } else if orphans.is_empty() {
                section.relocations.extend(relocations);
            } else {
                return Err(refuse(&section.identity.name, "has a relocation without a symbol"));
            }
        }
        Ok(())
    }

    pub fn finish(mut self) -> Result<Object, Fallback> {
        self.layout.finish(&mut self.object);
        for (&section, frames) in &self.frames {
            frames.finish(self.object.endian, &mut self.object.sections[section]);
        }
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
            let is_ours = symbol.binding == elf::STB_LOCAL || planned.is_some_and(|planned| planned.home == Home::Here);
            if symbol.needed && is_ours || planned.is_some_and(|planned| planned.required) {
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
