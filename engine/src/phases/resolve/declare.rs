//! Puts the symbols that prevail in one input into the graph.

use optd_jobs::{Binding, Fallback, Inlining, Kind, Level, Linkage, Name, Reason, Symbol, Uses, Visibility};
use rustc_hash::{FxHashMap, FxHashSet};

use super::choice::indispensable;
use super::marks::{Mark, Marks};
use super::table::{Resolution, SymbolTable};
use crate::graph::{Declaration, Defined, Form, Graph, InputId, Origin, Place, Slot, SymbolId, Version, fingerprint};
use crate::phases::mode::Mode;
use crate::verdicts::Verdict;

/// For an alias that can stand for nothing else: its target, which its users use instead. `globalopt` does the same.
pub type Redirects = FxHashMap<SymbolId, SymbolId>;

#[derive(Clone, Copy)]
pub struct Declarer<'d> {
    pub table: &'d SymbolTable,
    pub mode: &'d Mode,
    pub exports: Option<&'d FxHashSet<Name>>,
}

/// One input's view of the table.
struct Scope<'s> {
    declarer: Declarer<'s>,
    graph: &'s Graph,
    input: InputId,
    slot: &'s Slot,
    marks: &'s Marks,
}

impl Declarer<'_> {
    /// Returns the aliases whose redirects have changed.
    pub fn declare(
        self,
        graph: &mut Graph,
        input: InputId,
        redirects: &mut Redirects,
    ) -> Result<Vec<SymbolId>, Fallback> {
        let (parts, ids) = (graph.slots[&input].parts.clone(), graph.slots[&input].ids.clone());
        let (marks, mut functions) = (&self.table.marks[&input], 0);
        let mut aliases = Vec::new();
        for ((symbol, &id), index) in parts.split.symbols.iter().zip(ids.iter()).zip(0..) {
            let scope = Scope { declarer: self, graph, input, slot: &graph.slots[&input], marks };
            let Some(resolution) = scope.resolution(index) else { continue };
            let declaration = scope.declaration(symbol, index, resolution)?;
            functions += usize::from(declaration.kind == Kind::Function && declaration.is_defined());
            aliases.extend((declaration.kind == Kind::Alias || redirects.contains_key(&id)).then_some((id, symbol)));
            let literal = symbol.definition.as_ref().filter(|_| declaration.is_literal());
            let identity = literal.map_or_else(|| fingerprint(&symbol.name), |literal| fingerprint(&literal.body));
            graph.declare(id, &symbol.name, identity, Place::Input { input, index }, declaration);
        }
        graph.slots.entry(input).and_modify(|slot| slot.functions = functions);

        let is_fixed = |id| !graph.declaration(id).interposable && graph.declaration(id).binding.dso_local;
        let mut changed = Vec::new();
        for (alias, symbol) in aliases.into_iter().filter(|_| self.mode.has_default_pipeline()) {
            let whole =
                symbol.definition.iter().flat_map(|it| it.references.first()).find(|it| it.uses.contains(Uses::WHOLE));
            let target =
                whole.map(|it| ids[it.symbol as usize]).filter(|&it| graph.declaration(alias).host == Some(it));
            let target = target.filter(|&target| symbol.kind == Kind::Alias && is_fixed(alias) && is_fixed(target));
            let before = match target {
                Some(target) => redirects.insert(alias, target),
                None => redirects.remove(&alias),
            };
            changed.extend((before != target).then_some(alias));
        }
        Ok(changed)
    }

    /// Gives those symbols their definitions, once all inputs' are declared.
    pub fn define(self, graph: &mut Graph, input: InputId, redirects: &Redirects) {
        let (parts, ids) = (graph.slots[&input].parts.clone(), graph.slots[&input].ids.clone());
        for ((symbol, &id), index) in parts.split.symbols.iter().zip(ids.iter()).zip(0..) {
            if graph.place(id) != (Place::Input { input, index }) {
                continue;
            }
            let follows = !redirects.is_empty() && symbol.binding.linkage != Linkage::Appending;
            let target = |used: u32| {
                let used = ids[used as usize];
                follows.then(|| redirects.get(&used)).flatten().copied().unwrap_or(used)
            };
            let definition = symbol.definition.as_ref().filter(|_| graph.declaration(id).defined == Defined::Split);
            let version = definition.map(|definition| {
                let origins = (0..definition.origins.len() as u32).map(|ordinal| Origin { function: id, ordinal });
                Version::new(symbol.header.clone(), definition, target, origins)
            });
            graph.set_version(id, Form::Input, version);
        }
    }
}

impl Scope<'_> {
    /// `None` if another input's symbol prevails.
    fn resolution(&self, index: u32) -> Option<Resolution> {
        self.declarer.table.resolutions[self.id(index)].filter(|it| it.prevailing == (self.input, index))
    }

    /// Whether the output gets this input's definition. A weak one that has lost is still needed if its alias has not.
    fn prevails(&self, index: u32) -> bool {
        let has_won = |&index: &u32| self.resolution(index).is_some_and(|resolution| !resolution.has_lost());
        let mut guests = self.marks.guests.get(&index).into_iter().flatten();
        let is_weak = self.resolution(index).is_some_and(|it| indispensable(it.binding.linkage) == Linkage::WeakAny);
        has_won(&index) || is_weak && guests.any(|guest| self.marks.verdict(*guest).is_some() && has_won(guest))
    }

    /// Whether all that is not exported is internalized.
    fn internalizes(&self) -> bool {
        self.declarer.exports.is_some() || self.declarer.mode.is_link
    }

    fn is_exported(&self, index: u32) -> bool {
        let symbol = self.symbol(index);
        if let Some(exports) = self.declarer.exports {
            return exports.contains(&symbol.name);
        }
        // A call that code generation adds can make the linker load more objects, which may use a library name too.
        self.declarer.table.resolutions[self.id(index)].is_none_or(|Resolution { verdict, marks, .. }| {
            verdict.is_none_or(|verdict| verdict.difference(Verdict::FINAL) != Verdict::PREVAILING)
                || symbol.is_library
                || marks.contains(Mark::IN_ASSEMBLY)
        })
    }

    fn id(&self, index: u32) -> SymbolId {
        self.slot.ids[index as usize]
    }

    fn symbol(&self, index: u32) -> &Symbol {
        &self.slot.parts.split.symbols[index as usize]
    }

    fn is_unsplit(&self, index: u32) -> bool {
        self.slot.parts.division.group.as_ref().is_some_and(|group| group.definitions.binary_search(&index).is_ok())
    }

    /// The members of a symbol's comdat, unless that is discarded.
    fn comdat_members(&self, index: u32) -> Option<&[u32]> {
        let comdat = self.marks.comdat(&self.slot.parts.split.symbols, index)?;
        let members = self.marks.comdats.get(&comdat.name)?;
        (!self.declarer.table.is_discarded(self.graph, (self.input, index))).then_some(members)
    }

    /// Whether a comdat must stay one although all else is internalized. As in LLVM, its members stay visible together.
    fn keeps_comdat(&self, members: &[u32]) -> bool {
        let guests = members.iter().flat_map(|member| self.marks.guests.get(member)).flatten();
        let mut globals =
            members.iter().chain(guests).filter(|&&it| !self.symbol(it).binding.linkage.is_local()).peekable();
        globals.peek().is_none()
            || globals.any(|&it| self.is_exported(it) || self.marks.of(it).contains(Mark::RETAINED))
    }

    fn declaration(&self, symbol: &Symbol, index: u32, resolution: Resolution) -> Result<Declaration, Fallback> {
        let Resolution { mut binding, marks, verdict, .. } = resolution;
        let (mode, verdict) = (self.declarer.mode, verdict.unwrap_or_default());
        binding.dso_local |= verdict.contains(Verdict::FINAL);
        let mut declaration = Declaration { binding, ..Declaration::of(symbol) };
        if symbol.definition.is_none() {
            return Ok(declaration);
        }
        if !self.prevails(index) {
            let stands_alone = !self.marks.hosts.contains_key(&index) && !self.marks.guests.contains_key(&index);
            let is_shown = stands_alone && !self.is_unsplit(index) && !verdict.contains(Verdict::REDEFINED);
            return Ok(overridden(declaration, is_shown));
        }
        if verdict.contains(Verdict::REDEFINED) {
            distrust(&mut declaration);
            declaration.binding.linkage = Linkage::WeakAny;
        }
        if let Some(&host) = self.marks.hosts.get(&index) {
            match self.prevails(host) {
                true => declaration.host = Some(self.id(host)),
                // Nothing should be left that uses it.
                false if declaration.is_local() => {
                    return Ok(Declaration { defined: Defined::Elsewhere, is_emitted: false, ..declaration });
                }
                false => {
                    let detail = format!("@{} belongs to a definition that another input overrides", symbol.name);
                    return Err(Fallback::new(Reason::UnknownIr, detail));
                }
            }
        }
        let guests = self.marks.guests.get(&index).into_iter().flatten().filter(|&&it| self.prevails(it));
        declaration.guests = guests.map(|&guest| self.id(guest)).collect();

        let members = self.comdat_members(index).filter(|it| !self.internalizes() || self.keeps_comdat(it));
        if let Some((members, comdat)) = members.zip(symbol.comdat.as_ref()) {
            let (before, after) = members.split_at(members.partition_point(|&member| member <= index));
            let next = after.iter().chain(before).find(|&&member| self.prevails(member));
            declaration.next_in_comdat = next.filter(|&&next| next != index).map(|&next| self.id(next));
            declaration.comdat = Some(Box::new(comdat.clone()));
        }

        declaration.retained = marks.contains(Mark::RETAINED);
        declaration.spelled = marks.intersects(Mark::IN_ASSEMBLY | Mark::LISTED);
        declaration.pinned = !marks.is_empty();
        declaration.only_called_by_group = declaration.is_local() && marks == Mark::IN_GROUP | Mark::ONLY_CALLED;
        declaration.beside_spelled_statics = self.marks.spells_statics;
        if self.is_unsplit(index) {
            declaration.defined = Defined::Unsplit;
        }
        if self.internalizes() && declaration.is_emitted && !declaration.is_local() {
            if self.is_exported(index) {
                declaration.binding.linkage = indispensable(declaration.binding.linkage);
            } else if !(declaration.retained || members.is_some() || symbol.name.starts_with("llvm.")) {
                internalize(&mut declaration, symbol.is_library || marks.contains(Mark::IN_ASSEMBLY));
            }
        }

        // The user's passes delete nothing, and `-O0` keeps all but what had to be inlined.
        declaration.is_emitted |= !mode.has_default_pipeline() && !mode.is_piecewise();
        let is_forced = symbol.definition.as_ref().is_some_and(|it| it.inlining == Inlining::Always);
        let is_kept = !mode.has_default_pipeline() || mode.options.level == Level::O0 && !is_forced;
        declaration.is_root =
            declaration.is_emitted && (is_kept || declaration.pinned || !declaration.binding.linkage.is_discardable());
        Ok(declaration)
    }
}

/// What is left of a definition when the linker takes a native one. An equivalent body can still be inlined.
fn overridden(mut declaration: Declaration, may_be_shown: bool) -> Declaration {
    use Linkage::{AvailableExternally, External, LinkOnceOdr, WeakOdr};
    if may_be_shown && matches!(declaration.binding.linkage, LinkOnceOdr | WeakOdr | AvailableExternally) {
        declaration.binding.linkage = AvailableExternally;
    } else {
        distrust(&mut declaration);
        (declaration.defined, declaration.binding.linkage) = (Defined::Elsewhere, External);
        declaration.binding.constant = false;
    }
    Declaration { is_emitted: false, ..declaration }
}

/// Forgets all that follows from a definition, since the name may come to mean another.
fn distrust(declaration: &mut Declaration) {
    (declaration.interposable, declaration.exact) = (true, false);
    (declaration.plain_data, declaration.sized, declaration.scalar) = (false, false, None);
}

/// A symbol that something may come to refer to by name keeps that, and becomes local only in the object.
fn internalize(declaration: &mut Declaration, is_named: bool) {
    let (linkage, visibility) =
        if is_named { (Linkage::External, Visibility::Hidden) } else { (Linkage::Internal, Visibility::Default) };
    declaration.binding = Binding { linkage, visibility, dso_local: true, ..declaration.binding };
    declaration.global_name.take_if(|_| !is_named);
    (declaration.internalized, declaration.localized) = (!is_named, is_named);
    (declaration.interposable, declaration.exact) = (false, true);
}
