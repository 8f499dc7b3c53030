//! A look at the graph that notes what it is asked for.

use std::cell::RefCell;

use optd_jobs::{Kind, Settings, Uses};

use super::census::{Census, Usage};
use super::entry::{Declaration, Edge, Form, Outline, Place, Version};
use super::facets::Facets;
use super::ids::{InputId, SymbolId};
use super::readers::Reads;
use super::symbols::Graph;

pub struct View<'g> {
    graph: &'g Graph,
    /// Without it, nothing is known of how a symbol is used.
    census: Option<&'g Census>,
    reads: RefCell<Reads>,
}

impl<'g> View<'g> {
    pub fn new(graph: &'g Graph, census: Option<&'g Census>) -> Self {
        Self { graph, census, reads: RefCell::default() }
    }

    /// For what a phase keeps outside the graph, and for the facets that have no method here.
    pub fn read(&self, id: SymbolId, facets: Facets) -> &'g Graph {
        let mut reads = self.reads.borrow_mut();
        match reads.last_mut() {
            Some((last, read)) if *last == id => *read |= facets,
            _ => reads.push((id, facets)),
        }
        self.graph
    }

    /// For what the reader is certain to hear of in another way.
    pub fn unnoted(&self) -> &'g Graph {
        self.graph
    }

    pub fn into_reads(self) -> Reads {
        let mut reads = self.reads.into_inner();
        reads.sort_unstable();
        reads.dedup_by(|later, first| {
            let is_repeated = later.0 == first.0;
            first.1 |= if is_repeated { later.1 } else { Facets::empty() };
            is_repeated
        });
        reads
    }

    pub fn settings(&self) -> &'g Settings {
        &self.graph.settings
    }

    pub fn withholds(&self) -> bool {
        self.graph.withholds
    }

    pub fn declaration(&self, id: SymbolId) -> &'g Declaration {
        self.read(id, Facets::DECLARATION).declaration(id)
    }

    pub fn identity(&self, id: SymbolId) -> u32 {
        self.read(id, Facets::DECLARATION).identity(id)
    }

    pub fn steady_name(&self, id: SymbolId) -> &'g str {
        self.read(id, Facets::DECLARATION).steady_name(id)
    }

    pub fn is_declared_by_pass(&self, id: SymbolId) -> bool {
        self.read(id, Facets::DECLARATION).place(id) == Place::DeclaredByPass
    }

    pub fn birth(&self, id: SymbolId) -> Form {
        self.read(id, Facets::DECLARATION).birth(id)
    }

    pub fn home(&self, id: SymbolId) -> Option<InputId> {
        self.read(id, Facets::HOME).home(id)
    }

    pub fn at(&self, id: SymbolId, form: Form) -> Option<&'g Version> {
        self.read(id, form.facet()).at(id, form)
    }

    pub fn references(&self, id: SymbolId, form: Form) -> &'g [Edge] {
        self.at(id, form).map_or(&[], |version| &version.references)
    }

    pub fn outline(&self, id: SymbolId, form: Form) -> Option<Outline<'g>> {
        self.read(id, Facets::OUTLINE).at(id, form).map(Version::outline)
    }

    /// `None` unless the census knows every use that the symbol has.
    pub fn usage(&self, id: SymbolId) -> Option<Usage> {
        let census = self.census.filter(|_| self.declaration(id).is_sealed())?;
        self.read(id, Facets::USAGE);
        Some(census.usage(id)).filter(|usage| usage.reachable)
    }

    /// Whether code that can run calls it directly, as far as is known.
    pub fn is_called(&self, id: SymbolId) -> bool {
        self.read(id, Facets::USAGE);
        self.census.is_some_and(|census| census.usage(id).is_called)
    }

    pub fn all_callers_known(&self, id: SymbolId) -> bool {
        self.usage(id).is_some_and(|usage| usage.only_called)
    }

    /// Whether it is a constant, or a static that no code can change.
    pub fn is_constant(&self, id: SymbolId) -> bool {
        self.declaration(id).binding.constant || self.usage_of_data(id).is_some_and(|usage| usage.only_read)
    }

    /// Whether it is a static whose value no code can learn.
    pub fn is_only_written(&self, id: SymbolId) -> bool {
        !self.declaration(id).binding.constant && self.usage_of_data(id).is_some_and(|usage| usage.only_written)
    }

    /// Whether it is a static function of which no call uses the result. Passes make up no calls of a nameless one.
    pub fn is_result_unused(&self, id: SymbolId) -> bool {
        self.declaration(id).global_name.is_none() && self.usage(id).is_some_and(|it| it.only_called && !it.result_used)
    }

    fn usage_of_data(&self, id: SymbolId) -> Option<Usage> {
        let declaration = self.declaration(id);
        (declaration.kind == Kind::Variable && declaration.plain_data).then(|| self.usage(id))?
    }

    /// What a definition is, if it is just another symbol with no offset.
    pub fn whole_target(&self, id: SymbolId) -> Option<SymbolId> {
        let whole = self.references(id, Form::Input).iter().find(|edge| edge.uses.contains(Uses::WHOLE));
        whole.map(|edge| edge.symbol)
    }

    /// A function and the tables of its labels, which no pass can be given apart.
    pub fn with_labels(&self, function: SymbolId) -> Vec<SymbolId> {
        let guests = self.declaration(function).guests.iter().copied();
        [function].into_iter().chain(guests.filter(|&guest| self.declaration(guest).kind == Kind::Variable)).collect()
    }
}
