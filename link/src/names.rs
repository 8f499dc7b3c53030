//! Resolves the symbols of one partition's pieces against each other and against the plan.

use std::borrow::Cow;

use object::elf;
use optd_jobs::Fallback;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::conventions::{VISIBILITY, combine_other, has_flag};
use crate::error::{defined_twice, name_clash, too_large, undefined};
use crate::input::Input;
use crate::model::{Expected, Identity, NameDigest, Object, Place, Reach, Section, Symbol};
use crate::placeholders::{EMULATED_TLS_PREFIX, split_companion};
use crate::plan::{Home, Partition, Role, Scope};

pub struct Names<'a> {
    plan: &'a Partition,
    /// What pieces take for globals.
    globals: FxHashMap<Cow<'a, [u8]>, usize>,
    /// The partition's own statics that assembly names.
    spelled: FxHashMap<&'a [u8], usize>,
    /// By static and prefix.
    companions: FxHashMap<(usize, u8), usize>,
}

impl<'a> Names<'a> {
    /// Gives the object the plan's symbols.
    pub fn new(plan: &'a Partition, object: &mut Object) -> Self {
        let (mut globals, mut spelled) = (FxHashMap::default(), FxHashMap::default());
        object.symbols.reserve(plan.symbols.len());
        for planned in &plan.symbols {
            let (name, is_static) = (planned.name.as_bytes(), planned.scope.is_static());
            let is_outside = planned.home == Home::Outside && planned.scope == Scope::Global;
            let index = object.add_symbol(Symbol {
                name: name.to_vec(),
                binding: if is_static { elf::STB_LOCAL } else { elf::STB_GLOBAL },
                address_significant: planned.address_significant,
                reach: if is_static { Reach::Static(planned.id) } else { Reach::Name(NameDigest::of(name)) },
                is_localized: matches!(planned.scope, Scope::Localized | Scope::Internalized),
                expected: if is_outside { Expected::Declared } else { Expected::Defined },
                ..Symbol::default()
            });
            if !is_static {
                globals.insert(name.into(), index);
            } else if planned.scope == Scope::SpelledStatic && planned.home == Home::Here {
                spelled.insert(name, index);
            }
        }
        Self { plan, globals, spelled, companions: FxHashMap::default() }
    }

    /// Returns the object's symbol for one that a piece calls `given`, or `None` if it is left out.
    pub fn add(
        &mut self,
        object: &mut Object,
        input: &Input<'_>,
        given: &[u8],
        seen: Symbol,
    ) -> Result<Option<usize>, Fallback> {
        // A piece may define a static as hidden or as local.
        let is_local = seen.binding == elf::STB_LOCAL;
        let merged = if let Some(planned) = self.find_static(input, given, is_local)? {
            planned
        } else if let Some((prefix, rest)) = split_companion(given)
            && let Some(planned) = self.find_static(input, rest, is_local)?
        {
            *self.companions.entry((planned, prefix)).or_insert_with(|| {
                let name = [&given[..given.len() - rest.len()], &object.symbols[planned].name].concat();
                let reach = Reach::Companion(self.plan.symbols[planned].id, prefix);
                object.add_symbol(Symbol { name, reach, expected: Expected::Defined, ..Symbol::default() })
            })
        } else {
            let name = match input.statics.rename(given) {
                // A piece may still declare a static that has died.
                Err(_) if seen.place == Place::Undefined => return Ok(None),
                renamed => renamed?,
            };
            if is_local {
                let reach = if input.role == Role::Unsplit { Reach::Label } else { Reach::Private };
                return Ok(Some(object.add_symbol(Symbol { name: name.into_owned(), reach, ..seen })));
            }
            self.global(object, &name)
        };
        fold(&mut object.symbols[merged], &seen)?;
        Ok(Some(merged))
    }

    fn find_static(&self, input: &Input<'_>, name: &[u8], is_local: bool) -> Result<Option<usize>, Fallback> {
        if let Some(planned) = input.statics.symbol(name) {
            return Ok(Some(planned));
        }
        match self.spelled.get(name) {
            Some(&planned) if input.role == Role::Unsplit => Ok(Some(planned)),
            // Inline assembly would mean the one, and code that was inlined from another input the other.
            Some(_) if !is_local && self.globals.contains_key(name) => {
                Err(name_clash(name, "is both a global and a static that assembly names"))
            }
            planned => Ok(planned.copied().filter(|_| !is_local)),
        }
    }

    fn global(&mut self, object: &mut Object, name: &[u8]) -> usize {
        if let Some(&known) = self.globals.get(name) {
            return known;
        }
        let principal = split_companion(name).and_then(|(_, rest)| self.globals.get(rest));
        let index = object.add_symbol(Symbol {
            name: name.to_vec(),
            binding: elf::STB_GLOBAL,
            reach: Reach::Name(NameDigest::of(name)),
            is_localized: principal.is_some_and(|&principal| object.symbols[principal].is_localized),
            ..Symbol::default()
        });
        self.globals.insert(name.to_vec().into(), index);
        index
    }

    pub fn finish(self, object: &mut Object) -> Result<(), Fallback> {
        let bound = self.bind_labels(object)?;
        self.check_definitions(object, &bound)?;
        self.mark_shadowed(object);
        allocate_local_commons(object)?;
        self.add_twins(object);
        self.sign_groups(object);
        Ok(())
    }

    /// Redirects references to the labels of the partition's own assembly, and returns the label of each symbol.
    fn bind_labels(&self, object: &mut Object) -> Result<FxHashMap<usize, usize>, Fallback> {
        let Object { sections, symbols, .. } = object;
        let mut bound = FxHashMap::default();
        for (label, symbol) in symbols.iter().enumerate().filter(|(_, symbol)| symbol.reach == Reach::Label) {
            let Some(&global) = self.globals.get(&*symbol.name) else { continue };
            if symbols[global].place != Place::Undefined || bound.insert(global, label).is_some() {
                return Err(defined_twice(&symbol.name));
            }
        }
        if !bound.is_empty() {
            for relocation in sections.iter_mut().flat_map(|section| &mut section.relocations) {
                relocation.symbol = bound.get(&relocation.symbol).copied().unwrap_or(relocation.symbol);
            }
        }
        for &global in bound.keys() {
            symbols[global] = Symbol::default();
        }
        Ok(bound)
    }

    fn check_definitions(&self, object: &Object, bound: &FxHashMap<usize, usize>) -> Result<(), Fallback> {
        let is_emulated = |name: &[u8]| {
            let control = self.globals.get(&*[EMULATED_TLS_PREFIX.as_bytes(), name].concat());
            control.is_some_and(|&control| object.symbols[control].place != Place::Undefined)
        };
        for (index, (planned, symbol)) in self.plan.symbols.iter().zip(&object.symbols).enumerate() {
            if symbol.place != Place::Undefined || bound.contains_key(&index) {
                continue;
            }
            if planned.required && !is_emulated(&symbol.name) || symbol.needed && planned.home == Home::Here {
                return Err(undefined(&symbol.name));
            }
        }
        Ok(())
    }

    /// Assembled in one piece, a call that code generation makes up would have gone to a local symbol of its name.
    fn mark_shadowed(&self, object: &mut Object) {
        let is_unknown = |symbol: &Symbol| symbol.needed && symbol.expected == Expected::Anything;
        let is_local_definition = |symbol: &&Symbol| {
            symbol.binding == elf::STB_LOCAL && symbol.place != Place::Undefined && symbol.kind != elf::STT_FILE
        };
        let locals = object.symbols.iter().filter(is_local_definition);
        let shadowed: FxHashSet<usize> = locals.filter_map(|local| self.globals.get(&*local.name).copied()).collect();
        for global in shadowed {
            if is_unknown(&object.symbols[global]) {
                object.symbols[global].expected = Expected::Shadowed;
            }
        }
    }

    /// Code that takes a symbol to be local cannot be linked into a shared library against its exported name.
    fn add_twins(&self, object: &mut Object) {
        let Object { sections, symbols, .. } = object;
        let binds_locally = |index: usize| self.plan.symbols.get(index).is_some_and(|planned| planned.bind_locally);
        let mut twin_of = |index: usize| {
            let exported = &symbols[index];
            let is_exported = exported.reach.is_by_name() && !exported.is_localized;
            if exported.twin.is_none() && is_exported && exported.place != Place::Undefined {
                let name = [b".L", &exported.name[..], b"$local"].concat();
                let &Symbol { kind, other, place, value, size, .. } = exported;
                symbols[index].twin = Some(symbols.len());
                symbols.push(Symbol { name, kind, other, place, value, size, reach: Reach::Twin, ..Symbol::default() });
            }
            symbols[index].twin.unwrap_or(index)
        };
        let code = sections.iter_mut().filter(|section| has_flag(section.identity.flags, elf::SHF_EXECINSTR));
        for relocation in code.flat_map(|section| &mut section.relocations) {
            if binds_locally(relocation.symbol) {
                relocation.symbol = twin_of(relocation.symbol);
            }
        }
        // For the code of other partitions.
        for index in (0..self.plan.symbols.len()).filter(|&index| binds_locally(index)) {
            twin_of(index);
        }
    }

    fn sign_groups(&self, object: &mut Object) {
        for group in 0..object.groups.len() {
            let name = &*object.groups[group].name;
            let named = self.globals.get(name).or(self.spelled.get(name)).copied();
            let signature = match named.filter(|&symbol| object.symbols[symbol].place != Place::Undefined) {
                Some(symbol) => symbol,
                None => {
                    object.add_symbol(Symbol { name: name.to_vec(), place: Place::Group(group), ..Symbol::default() })
                }
            };
            object.groups[group].signature = signature;
        }
    }
}

/// Folds what one piece says about a symbol into what the others said. It starts out undefined.
fn fold(merged: &mut Symbol, seen: &Symbol) -> Result<(), Fallback> {
    let is_static = merged.binding == elf::STB_LOCAL;
    match (merged.place, seen.place) {
        (_, Place::Undefined) if is_static => return Ok(()),
        (Place::Undefined, Place::Undefined) => {
            // A piece does not see the module's `extern_weak` if only its code generator calls the function.
            if seen.binding == elf::STB_WEAK {
                merged.binding = elf::STB_WEAK;
            }
            merged.kind = merged.kind.max(seen.kind);
            // GNU ld rejects a hidden symbol that nobody defines, even if nothing uses it.
            merged.needed |= seen.other & VISIBILITY == elf::STV_DEFAULT;
        }
        (Place::Undefined, _) => {
            (merged.kind, merged.place, merged.value, merged.size) = (seen.kind, seen.place, seen.value, seen.size);
            merged.binding = if is_static { elf::STB_LOCAL } else { seen.binding };
        }
        (_, Place::Undefined) => {}
        _ => return Err(defined_twice(&merged.name)),
    }
    merged.other = if is_static { seen.other & !VISIBILITY } else { combine_other(merged.other, seen.other) };
    Ok(())
}

/// ELF has no local common symbols, so each gets a section.
fn allocate_local_commons(object: &mut Object) -> Result<(), Fallback> {
    let is_local = |symbol: &Symbol| symbol.is_localized || symbol.binding == elf::STB_LOCAL;
    for symbol in &mut object.symbols {
        if symbol.place == Place::Special(elf::SHN_COMMON) && is_local(symbol) {
            let identity =
                Identity { kind: elf::SHT_NOBITS, ..Identity::plain(b".bss", elf::SHF_ALLOC | elf::SHF_WRITE) };
            let align = std::mem::take(&mut symbol.value).checked_next_power_of_two().ok_or_else(too_large)?;
            symbol.place = Place::Section(object.sections.len());
            let size = symbol.size;
            object.sections.push(Section { identity, align, data: vec![], size, relocations: vec![], symbol: None });
        }
    }
    Ok(())
}
