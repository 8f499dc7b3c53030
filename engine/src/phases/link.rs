//! Has [`optd_link`] merge the pieces of each input whose pieces have changed, and write the objects.

use optd_jobs::{Blob, DebugInfo, Fallback, Kind, Linkage, Name, Piece, Reason, Uses, Visibility};
use optd_link::{DescribedInput, Home, Merged, Partition, PlannedPiece, PlannedSymbol, Role, Scope};
use rustc_hash::{FxHashMap, FxHashSet};

use super::captions;
use super::data::Data;
use super::finish::Finished;
use super::live::{Live, piece_edges};
use super::mode::Mode;
use super::resolve::Changes;
use super::unsplit::Unsplit;
use crate::graph::{Facets, Graph, InputId, Origin, Place, Readers, SymbolId, View};
use crate::plan::manifest::Manifest;
use crate::run::cancel::split_failed;

/// The most that [`Linked::expanded`] may take.
const EXPANDED_BYTES: usize = 16 << 20;

/// Where the pieces come from.
#[derive(Clone, Copy)]
pub struct Sources<'s> {
    pub finished: &'s Finished,
    pub live: &'s Live,
    pub data: &'s Data,
    pub unsplit: &'s Unsplit,
}

#[derive(Default)]
pub struct Linked {
    /// Each with the other inputs whose debug info it holds some of.
    partitions: FxHashMap<InputId, (Merged, Vec<InputId>)>,
    readers: Readers,
    /// The pieces that were merged last, uncompressed. The next edit is probably in the same input.
    expanded: FxHashSet<Blob>,
    expanded_bytes: usize,
}

impl Linked {
    /// `recompiled` are the inputs whose data or unsplit group may have changed.
    pub fn update(
        &mut self,
        graph: &Graph,
        (changes, recompiled): (&Changes, Vec<InputId>),
        sources: Sources<'_>,
        mode: &Mode,
    ) -> Result<(), Fallback> {
        let shown = Facets::DECLARATION | Facets::NAME | Facets::HOME | Facets::LIVENESS | Facets::CODE;
        let mut stale: FxHashSet<InputId> = changes.reread.iter().copied().collect();
        let borrowers = self.partitions.iter().filter(|(_, (_, lenders))| lenders.iter().any(|it| stale.contains(it)));
        let borrowers: Vec<InputId> = borrowers.map(|(&input, _)| input).collect();
        stale.extend(borrowers.into_iter().chain(recompiled).chain(graph.deserted.iter().copied()));
        stale.extend(graph.changed(shown).into_iter().filter_map(|id| graph.home(id)));
        stale.extend(self.readers.of(graph.log()).into_iter().map(InputId));
        let mut earlier = FxHashSet::default();
        if !stale.is_empty() {
            (earlier, self.expanded_bytes) = (std::mem::take(&mut self.expanded), 0);
        }
        for input in stale {
            let view = View::new(graph, None);
            self.partitions.remove(&input);
            if graph.slots.contains_key(&input) {
                let (mut partition, described) = Planner::new(&view, input, sources).plan()?;
                partition.split_dwarf = mode.options.split_dwarf;
                partition.compresses_debug_sections = mode.options.compress_debug_sections;
                self.expand(&mut partition, &mut earlier)?;
                self.partitions.insert(input, (optd_link::merge(&partition)?, described));
            }
            self.readers.set(input.0, view.into_reads());
        }
        Ok(())
    }

    /// A linker gets an object for each input, so that it can say which file something is in. Any `.dwo` file
    /// comes last.
    pub fn write(&self, graph: &Graph, mode: &Mode) -> Result<Vec<Vec<u8>>, Fallback> {
        let partitions: Vec<&Merged> = graph.order.iter().map(|input| &self.partitions[input].0).collect();
        let per_object = if mode.is_link { 1 } else { partitions.len().max(1) };
        let objects: Vec<_> = partitions.chunks(per_object).collect();
        let mut files = optd_link::write_apart(&objects, !mode.options.omit_address_table)?;
        files.extend(partitions.iter().filter_map(|partition| partition.dwo.clone()));
        Ok(files)
    }

    fn expand(&mut self, partition: &mut Partition, earlier: &mut FxHashSet<Blob>) -> Result<(), Fallback> {
        for object in partition.pieces.iter_mut().map(|piece| &mut piece.object) {
            if self.expanded_bytes < EXPANDED_BYTES {
                *object = earlier.take(object).map_or_else(|| object.expanded(), Ok).map_err(split_failed)?;
                self.expanded_bytes += object.footprint();
                self.expanded.insert(object.clone());
            }
        }
        Ok(())
    }

    pub fn footprint(&self) -> usize {
        let merged: usize = self.partitions.values().map(|(merged, _)| merged.footprint()).sum();
        merged + self.readers.footprint() + self.expanded_bytes
    }
}

/// Makes one input's partition. Any change to the input's own symbols makes it stale, so only what it reads of others'
/// is noted.
struct Planner<'p> {
    view: &'p View<'p>,
    graph: &'p Graph,
    input: InputId,
    sources: Sources<'p>,
    partition: Partition,
    /// The entry in the partition's symbols, of all that have been looked at.
    numbers: FxHashMap<SymbolId, Option<u32>>,
    described: Vec<InputId>,
    /// The subprogram that the input's own debug info has for a symbol.
    subprograms: FxHashMap<SymbolId, u32>,
}

impl<'p> Planner<'p> {
    fn new(view: &'p View<'p>, input: InputId, sources: Sources<'p>) -> Self {
        let (partition, numbers, described, subprograms) = Default::default();
        Self { view, graph: view.unnoted(), input, sources, partition, numbers, described, subprograms }
    }

    fn plan(mut self) -> Result<(Partition, Vec<InputId>), Fallback> {
        let (graph, Sources { finished, live, data, unsplit }) = (self.graph, self.sources);
        let residents = graph.residents(self.input);
        self.numbers.reserve(residents.len());
        for &id in residents.iter().filter(|&&id| graph.declaration(id).is_emitted && live.folded.leader(id) == id) {
            // A dead definition is listed too, so that a stray reference to it is an error here and not at link time.
            let is_listed = !graph.declaration(id).is_local() || live.is_emitted(graph, id);
            let number = is_listed.then(|| self.list(id, Home::Here)).flatten();
            self.numbers.insert(id, number);
            self.partition.comdats.extend(graph.declaration(id).comdat.as_deref().filter(|_| is_listed).cloned());
        }
        self.describe_own();

        for piece in unsplit.0.pieces(self.input) {
            self.add((&piece.done.reply, &piece.manifest), Role::Unsplit)?;
        }
        // Code comes before data as in LLVM's own output, which shows where assembly adds to a section of variables.
        for &id in residents.iter().filter(|&&id| live.is_emitted(graph, id)) {
            if let Some(code) = live.code(finished, id) {
                self.add(code, Role::Code)?;
            }
        }
        for (index, piece) in data.0.pieces(self.input).iter().enumerate() {
            self.add((&piece.done.reply, &piece.manifest), if index == 0 { Role::Notes } else { Role::Data })?;
        }
        self.described.retain(|&input| input != self.input);
        Ok((self.partition, self.described))
    }

    fn list(&mut self, id: SymbolId, home: Home) -> Option<u32> {
        let (graph, declaration) = (self.graph, self.graph.declaration(id));
        if graph.name(id).starts_with("llvm.") {
            return None;
        }
        let binding = declaration.binding;
        let is_replaceable = declaration.comdat.as_ref().is_some_and(|comdat| comdat.deduplicate);
        let is_plain =
            declaration.is_emitted && binding.linkage == Linkage::External && declaration.kind != Kind::Ifunc;
        self.partition.symbols.push(PlannedSymbol {
            id: id.0,
            name: object_name(graph, id),
            scope: match (declaration.is_local(), declaration.spelled, declaration.localized) {
                (true, true, _) => Scope::SpelledStatic,
                (true, false, _) if declaration.internalized => Scope::Internalized,
                (true, false, _) => Scope::Static,
                (false, _, true) => Scope::Localized,
                (false, _, false) => Scope::Global,
            },
            home,
            required: home == Home::Here
                && self.sources.live.is_emitted(graph, id)
                && !binding.linkage.is_discardable(),
            address_significant: declaration.pinned && binding.unnamed_address == 0,
            bind_locally: graph.settings.shared_library
                && is_plain
                && binding.dso_local
                && binding.visibility == Visibility::Default
                && !is_replaceable,
        });
        Some(self.partition.symbols.len() as u32 - 1)
    }

    /// The entry of any symbol or of its leader, listed now if it is from elsewhere. `None` for a dead static.
    fn number(&mut self, id: SymbolId) -> Option<u32> {
        if let Some(&number) = self.numbers.get(&id) {
            return number;
        }
        let graph = self.view.read(id, Facets::DECLARATION | Facets::NAME | Facets::HOME | Facets::LIVENESS);
        let (declaration, leader) = (graph.declaration(id), self.sources.live.folded.leader(id));
        let home = if declaration.is_emitted { Home::OtherPartition } else { Home::Outside };
        let is_listed = !declaration.is_local() || self.sources.live.is_emitted(graph, id);
        let number = if leader == id { is_listed.then(|| self.list(id, home)).flatten() } else { self.number(leader) };
        self.numbers.insert(id, number);
        number
    }

    fn add(&mut self, (piece, manifest): (&Piece, &Manifest), role: Role) -> Result<(), Fallback> {
        let graph = self.graph;
        for edge in piece_edges((piece, manifest)).filter(|edge| edge.uses.contains(Uses::ESCAPES)) {
            if let Some(number) = self.number(edge.symbol) {
                let is_significant = graph.declaration(edge.symbol).binding.unnamed_address == 0;
                self.partition.symbols[number as usize].address_significant = is_significant;
            }
        }
        // Inlined code may mean another input's symbol by the name of one of this input's statics.
        for shown in manifest.members.iter().filter(|_| graph.order.len() > 1) {
            let name = graph.declaration(shown.symbol).global_name.as_ref();
            if name.is_some_and(|name| graph.slots[&self.input].statics.contains(name)) {
                self.number(shown.symbol);
            }
        }
        // Whether a member is a static is part of the piece's key.
        let members = manifest.members.iter().map(|shown| shown.symbol);
        let statics =
            members.clone().map(|id| graph.declaration(id).is_local().then(|| self.number(id)).flatten()).collect();
        let callees = members.clone().map(|id| self.subprograms.get(&id).copied()).collect();
        let origins = manifest.origins.iter().map(|&origin| self.origin(origin)).collect::<Option<_>>();
        let origins: Vec<_> = origins.ok_or_else(|| split_failed("a piece has debug info that no input describes"))?;
        let maps = origins
            .iter()
            .map(|&(entry, map)| self.partition.debug[entry as usize].description.source_maps.get(map as usize));
        let spelling = captions::Spelling { graph, input: self.input, manifest, source_maps: maps.collect() };
        let captions = piece.captions.iter().map(|caption| spelling.of(caption)).collect();
        check_made_up_names(graph, self.input, members)?;
        let (object, holes) = (piece.object.clone(), manifest.holes().to_vec());
        self.partition.pieces.push(PlannedPiece { object, role, statics, origins, callees, holes, captions });
        Ok(())
    }

    fn describe_own(&mut self) {
        let (graph, slot) = (self.graph, &self.graph.slots[&self.input]);
        let DebugInfo::Described(description) = &slot.parts.split.debug else { return };
        let mut addresses = Vec::with_capacity(slot.ids.len());
        for ((&id, symbol), subprogram) in slot.ids.iter().zip(&slot.parts.split.symbols).zip(&description.subprograms)
        {
            let home = self.view.home(id);
            let is_resident = home == Some(self.input);
            let is_own = is_resident && graph.declaration(id).is_emitted;
            let is_emitted = is_own && self.sources.live.is_emitted(graph, id);
            addresses.push(self.numbers.get(&id).copied().flatten().filter(|_| is_emitted));
            // LLVM drops the subprogram along with a body that is only there to be inlined.
            if let Some(subprogram) = subprogram.filter(|_| is_own || !is_resident || symbol.definition.is_none()) {
                self.subprograms.insert(id, subprogram);
            } else if symbol.kind == Kind::Function && home.is_some() && !is_resident {
                // Calls of another input's function are described if it is listed, as they are after `llvm-link`.
                self.number(id);
            }
        }
        self.described.push(self.input);
        self.partition.debug.push(DescribedInput { description: description.clone(), is_own: true, addresses });
    }

    /// An entry of the partition's debug info, and one of its source maps.
    fn origin(&mut self, Origin { function, ordinal }: Origin) -> Option<(u32, u32)> {
        let input = self.view.home(function)?;
        let source_map = *self.graph.source(function)?.definition.as_ref()?.origins.get(ordinal as usize)?;
        let entry = self.described.iter().position(|&described| described == input).or_else(|| {
            let DebugInfo::Described(description) = &self.graph.slots[&input].parts.split.debug else { return None };
            self.described.push(input);
            let addresses = Vec::new();
            self.partition.debug.push(DescribedInput { description: description.clone(), is_own: false, addresses });
            Some(self.described.len() - 1)
        })?;
        Some((entry as u32, source_map))
    }
}

/// Fails if a pass has declared one of `symbols` although `input` has a static of that name, which in the whole module the
/// pass would have found.
pub fn check_made_up_names(
    graph: &Graph,
    input: InputId,
    symbols: impl Iterator<Item = SymbolId>,
) -> Result<(), Fallback> {
    let made_up = symbols.filter(|&id| graph.place(id) == Place::DeclaredByPass).map(|id| graph.name(id));
    for name in made_up.filter(|name| !name.starts_with("llvm.")) {
        if graph.slots[&input].statics.contains(name) {
            return Err(Fallback::new(Reason::NameClash, format!("@{name} is also a library symbol")));
        }
    }
    Ok(())
}

/// The name that LLVM's mangler would give the symbol in an ELF object.
fn object_name(graph: &Graph, id: SymbolId) -> Name {
    let name = graph.name(id);
    let prefix = if graph.declaration(id).binding.linkage == Linkage::Private { ".L" } else { "" };
    match name.strip_prefix('\u{1}') {
        Some(verbatim) => verbatim.into(),
        None if name.is_empty() => format!("{prefix}__unnamed_{:08x}", graph.identity(id)).into(),
        None if prefix.is_empty() => name.clone(),
        None => [prefix, name].concat().into(),
    }
}
