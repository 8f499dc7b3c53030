//! The two things that a function's job can give: its body in the next form, or its machine code.

use optd_jobs::{Analysis, Blob, Definition, Fallback, Kind, Optimized, Piece, Reason, Symbol};

use super::jobs::{Results, with_names};
use crate::graph::{Declaration, Facets, Form, Graph, Place, SymbolId, Table, Version, fingerprint};
use crate::plan::manifest::{Manifest, Role};
use crate::run::cancel::split_failed;

/// Writes its form of the subjects into the graph, with what passes created for them.
pub struct Bodies {
    form: Form,
    /// Those that have come with the bodies, or have gone with them, since this was last taken.
    pub analyses: Vec<(SymbolId, Option<Analysis>)>,
}

impl Bodies {
    pub fn new(form: Form) -> Self {
        Self { form, analyses: Vec::new() }
    }
}

/// The program's symbol for a declaration that a pass added, and the id of its name.
fn adopt(graph: &mut Graph, symbol: &Symbol) -> Result<(SymbolId, SymbolId), Fallback> {
    let name = graph.reserve(&symbol.name);
    let declaration = graph.declaration(name);
    if graph.place(name) == Place::Nowhere {
        Ok((graph.declared_by_pass(symbol), name))
    } else if !declaration.is_local() && (declaration.kind == Kind::Variable) == (symbol.kind == Kind::Variable) {
        Ok((name, name))
    } else {
        Err(Fallback::new(Reason::NameClash, format!("@{} is also a library symbol", symbol.name)))
    }
}

pub fn translate(
    header: Blob,
    definition: &Definition,
    ids: &[SymbolId],
    unit: &Manifest,
) -> Result<Version, Fallback> {
    let fits = definition.references.iter().all(|reference| (reference.symbol as usize) < ids.len())
        && definition.origins.iter().all(|&origin| (origin as usize) < unit.origins.len());
    let immediates = definition.immediates.iter().map(|&hole| unit.holes().get(hole as usize).copied());
    let Some(immediates) = immediates.collect::<Option<_>>().filter(|_| fits) else {
        return Err(split_failed("a result mentions something that its job did not have"));
    };
    let origins = definition.origins.iter().map(|&origin| unit.origins[origin as usize]);
    Ok(Version { immediates, ..Version::new(header, definition, |member| ids[member as usize], origins) })
}

impl Results for Bodies {
    type Reply = Optimized;

    fn warnings(reply: &Optimized) -> &[String] {
        &reply.warnings
    }

    fn keep(
        &mut self,
        graph: &mut Graph,
        (creator, manifest): (SymbolId, &Manifest),
        reply: Optimized,
    ) -> Result<Vec<SymbolId>, Fallback> {
        let form = self.form;
        let mut ids: Vec<SymbolId> = manifest.members.iter().map(|shown| shown.symbol).collect();
        let (mut names, settled) = (Vec::new(), manifest.settled());
        for (symbol, ordinal) in reply.created.iter().zip(0..) {
            ids.push(if symbol.definition.is_some() {
                graph.created(creator, form, ordinal)
            } else {
                let (id, name) = adopt(graph, symbol)?;
                names.push(name);
                id
            });
        }
        let created = &ids[manifest.members.len()..];
        let is_defined = |ordinal: u32| reply.created.get(ordinal as usize).is_some_and(|it| it.definition.is_some());
        graph.prune_created(creator, form, is_defined);
        for ((symbol, &id), ordinal) in reply.created.iter().zip(created).zip(0..) {
            let Some(definition) = &symbol.definition else { continue };
            let name = with_names(&symbol.name, graph, manifest).into();
            // It gets no comdat: importers of its creator may need it where the creator's has been discarded.
            let declaration = Declaration::of(symbol);
            let identity = if declaration.is_literal() { fingerprint(&definition.body) } else { fingerprint(&name) };
            graph.declare(id, &name, identity, Place::Created { creator, form, ordinal }, declaration);
            // The parts of a coroutine may pass poison to the callees that it was shown.
            let settled = if symbol.kind == Kind::Function { settled.clone() } else { Box::default() };
            let version = Version { settled, ..translate(symbol.header.clone(), definition, &ids, manifest)? };
            graph.set_version(id, Form::Input, Some(version));
        }

        let (inlinable, ignored) = (reply.inlinable, reply.ignored);
        self.analyses.extend((form == Form::Analyzed).then_some((creator, reply.analysis)));
        let is_uniform = reply.uniformity.is_some_and(|uniformity| !uniformity.has_divergent_branch());
        for (&id, (header, definition)) in ids.iter().zip(reply.subjects) {
            let version = translate(header, &definition, &ids, manifest)?;
            let version = Version {
                settled: settled.clone(),
                sliced: manifest.sliced(),
                inlinable,
                ignored,
                is_uniform,
                ..version
            };
            graph.set_version(id, form, Some(version));
        }
        Ok(names)
    }

    fn discard(&mut self, graph: &mut Graph, (function, manifest): (SymbolId, &Manifest)) {
        for subject in manifest.members.iter().take_while(|shown| shown.role == Role::Subject) {
            // A table of labels may have gone to another function.
            if subject.symbol == function || graph.declaration(subject.symbol).host == Some(function) {
                graph.set_version(subject.symbol, self.form, None);
            }
        }
        graph.prune_created(function, self.form, |_| false);
        self.analyses.extend((self.form == Form::Analyzed).then_some((function, None)));
    }

    fn footprint(&self) -> usize {
        0
    }
}

#[derive(Default)]
pub struct Pieces {
    pieces: Table<Option<Box<Piece>>>,
    bytes: usize,
}

pub fn piece_footprint(piece: &Piece) -> usize {
    size_of::<Piece>() + piece.object.footprint() + size_of_val(&*piece.references) + size_of_val(&*piece.captions)
}

impl Pieces {
    pub fn get(&self, function: SymbolId) -> Option<&Piece> {
        self.pieces[function].as_deref()
    }

    fn set(&mut self, graph: &mut Graph, function: SymbolId, piece: Option<Piece>) {
        self.bytes += piece.as_ref().map_or(0, piece_footprint);
        let replaced = std::mem::replace(&mut self.pieces[function], piece.map(Box::new));
        self.bytes -= replaced.as_deref().map_or(0, piece_footprint);
        graph.note(function, Facets::CODE);
    }
}

impl Results for Pieces {
    type Reply = Piece;

    fn warnings(reply: &Piece) -> &[String] {
        &reply.warnings
    }

    fn keep(
        &mut self,
        graph: &mut Graph,
        (function, _): (SymbolId, &Manifest),
        reply: Piece,
    ) -> Result<Vec<SymbolId>, Fallback> {
        self.set(graph, function, Some(reply));
        Ok(Vec::new())
    }

    fn discard(&mut self, graph: &mut Graph, (function, _): (SymbolId, &Manifest)) {
        self.set(graph, function, None);
    }

    fn footprint(&self) -> usize {
        self.pieces.footprint() + self.bytes
    }
}
