//! What the graph holds of one symbol.

use std::sync::Arc;

use bincode::{Decode, Encode};
use optd_jobs::{
    Binding, Blob, Comdat, Constants, Definition, Extent, Image, Inlinable, Inlining, Kind, Linkage, Name, Parameters,
    Reference, Symbol, Trails, Uses, Visibility,
};
use optd_passes::Constant;

use super::facets::Facets;
use super::ids::{InputId, SymbolId};
use crate::limits;

/// The forms that a definition goes through. Each phase reads the latest one before its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub enum Form {
    Input,
    Analyzed,
    Solved,
    Simplified,
    /// Simplified once more, because indirect calls had become direct. Nothing imports this form.
    Devirtualized,
    Finished,
    Structurized,
}

impl Form {
    pub const COUNT: usize = Self::Structurized as usize + 1;

    pub fn facet(self) -> Facets {
        Facets::from_bits_retain(1 << self as u16)
    }
}

/// One definition's use of one symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Edge {
    pub symbol: SymbolId,
    pub uses: Uses,
    pub constants: Constants,
    pub calls: u32,
}

impl Edge {
    pub fn new(symbol: SymbolId, uses: Uses) -> Self {
        Self { symbol, uses, constants: Constants::default(), calls: uses.contains(Uses::CALLED).into() }
    }

    /// `symbol` is the one that the reference's number stands for.
    pub fn of(reference: &Reference, symbol: SymbolId) -> Self {
        Self { symbol, uses: reference.uses, constants: reference.constants, calls: reference.calls }
    }
}

/// One of the origins that a function of the input mentions. Unlike the input's own number for it, this stays the
/// same when another function is edited.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Origin {
    pub function: SymbolId,
    pub ordinal: u32,
}

/// A definition in one form.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Version {
    pub header: Blob,
    pub body: Blob,
    pub references: Box<[Edge]>,
    pub origins: Box<[Origin]>,
    /// The values of the integers that the body leaves out.
    pub immediates: Box<[u32]>,
    pub trails: Option<Arc<Trails>>,
    /// The parameters that its trails show to be tested.
    pub tested: Parameters,
    pub image: Option<Arc<Image>>,
    /// The functions that were already simplified, and were shown so, when this version was made. Sorted.
    pub settled: Box<[SymbolId]>,
    /// Of the constants of which that job was shown a slice: its bytes. Passes may since have hidden why it reads no others.
    pub sliced: Box<[(SymbolId, Extent)]>,
    pub size: u32,
    pub inlining: Inlining,
    /// Known only once it is simplified.
    pub inlinable: Inlinable,
    /// Likewise. Callers that have seen this pass poison, and so must never be shown an earlier form.
    pub ignored: Parameters,
    pub has_assembly: bool,
    /// Known to have no divergent branch on a GPU.
    pub is_uniform: bool,
}

/// All of a version that matters to a caller that does not import it. Most edits leave it as it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outline<'v> {
    pub header: &'v Blob,
    /// Rounded up to the next of the [`limits`].
    pub size: u32,
    pub inlining: Inlining,
    pub inlinable: Inlinable,
    pub ignored: Parameters,
    pub tested: Parameters,
    pub has_assembly: bool,
    pub holds_labels: bool,
}

impl Version {
    /// `symbol` and `origins` say what the definition's numbers mean. Its immediates are taken for values.
    pub fn new(
        header: Blob,
        definition: &Definition,
        symbol: impl Fn(u32) -> SymbolId,
        origins: impl Iterator<Item = Origin>,
    ) -> Self {
        let references = definition.references.iter();
        Self {
            header,
            body: definition.body.clone(),
            references: references.map(|it| Edge::of(it, symbol(it.symbol))).collect(),
            origins: origins.collect(),
            immediates: definition.immediates[..].into(),
            trails: definition.trails.clone(),
            tested: definition.trails.iter().flat_map(|trails| trails.tested()).collect(),
            image: definition.image.clone(),
            settled: Box::default(),
            sliced: Box::default(),
            size: definition.size,
            inlining: definition.inlining,
            inlinable: Inlinable::default(),
            ignored: Parameters::default(),
            has_assembly: !definition.assembly.is_empty(),
            is_uniform: false,
        }
    }

    pub fn outline(&self) -> Outline<'_> {
        Outline {
            header: &self.header,
            size: limits::rounded(self.size),
            inlining: self.inlining,
            inlinable: self.inlinable,
            ignored: self.ignored,
            tested: self.tested,
            has_assembly: self.has_assembly,
            holds_labels: self.references.iter().any(|edge| edge.uses.contains(Uses::LABEL)),
        }
    }

    /// A version with the same outline, and as little else as can be.
    pub fn outline_alone(&self) -> Self {
        let (origins, immediates, trails, image, settled, sliced) = Default::default();
        let references = self.references.iter().filter(|edge| edge.uses.contains(Uses::LABEL)).copied().collect();
        let (header, body) = (self.header.clone(), Blob::new(Vec::new()));
        Self { header, body, references, origins, immediates, trails, image, settled, sliced, ..*self }
    }

    /// An input's bodies are counted with its summary.
    pub fn footprint(&self, form: Form) -> usize {
        let lists = size_of_val(&*self.references) + size_of_val(&*self.origins) + size_of_val(&*self.settled);
        let lists = lists + size_of_val(&*self.immediates) + self.trails.as_ref().map_or(0, |it| it.footprint());
        size_of::<Self>() + lists + if form == Form::Input { 0 } else { self.body.footprint() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Defined {
    /// Outside the program.
    Elsewhere,
    Split,
    /// In an unsplit group, so no job is shown its body.
    Unsplit,
}

/// A symbol as it is once all inputs have had their say. See [`Symbol`] for the fields that it shares with that.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Declaration {
    /// `None` for a static, which jobs know by a placeholder.
    pub global_name: Option<Name>,
    pub kind: Kind,
    pub header: Blob,
    pub binding: Binding,
    pub comdat: Option<Box<Comdat>>,
    pub defined: Defined,
    pub interposable: bool,
    pub exact: bool,
    pub plain_data: bool,
    pub sized: bool,
    pub thread_local: bool,
    pub has_section: bool,
    pub scalar: Option<Box<Constant>>,
    /// Whether the output can define it. An `available_externally` body is only there to be inlined.
    pub is_emitted: bool,
    /// Emitted whether or not anything uses it.
    pub is_root: bool,
    /// Used in a way that no body in the graph shows: by an unsplit group, or as one that is `spelled`.
    pub pinned: bool,
    /// Pinned only by an unsplit group, and a static whose address nothing in its input takes.
    pub only_called_by_group: bool,
    /// Named in assembly, or listed in `llvm.used` or `llvm.compiler.used`.
    pub spelled: bool,
    /// Listed in `llvm.used`.
    pub retained: bool,
    /// A global of the inputs that has been made a static.
    pub internalized: bool,
    /// Internalized, but known to the pieces by its name, since assembly or a code generator may refer to that.
    pub localized: bool,
    /// Assembly in its input names one of that input's statics, and would mean something else in another.
    pub beside_spelled_statics: bool,
    /// For an alias, an ifunc or a table of labels: the symbol in whose piece it is emitted.
    pub host: Option<SymbolId>,
    /// The symbols that this one hosts.
    pub guests: Box<[SymbolId]>,
    /// Going round a comdat one member at a time keeps a large group from costing the square of its size.
    pub next_in_comdat: Option<SymbolId>,
}

impl Declaration {
    /// That of an id which stands for no symbol.
    pub fn absent() -> Self {
        let (linkage, visibility) = (Linkage::External, Visibility::Default);
        let binding = Binding { linkage, visibility, dso_local: false, constant: false, unnamed_address: 0 };
        Self::bare(Kind::Variable, Blob::new(Vec::new()), binding)
    }

    fn bare(kind: Kind, header: Blob, binding: Binding) -> Self {
        Self {
            global_name: None,
            kind,
            header,
            binding,
            comdat: None,
            defined: Defined::Elsewhere,
            interposable: false,
            exact: false,
            plain_data: false,
            sized: false,
            thread_local: false,
            has_section: false,
            scalar: None,
            is_emitted: false,
            is_root: false,
            pinned: false,
            only_called_by_group: false,
            spelled: false,
            retained: false,
            internalized: false,
            localized: false,
            beside_spelled_statics: false,
            host: None,
            guests: Box::default(),
            next_in_comdat: None,
        }
    }

    /// A symbol that stands alone.
    pub fn of(symbol: &Symbol) -> Self {
        let (binding, is_defined) = (symbol.binding, symbol.definition.is_some());
        Self {
            global_name: (!binding.linkage.is_local()).then(|| symbol.name.clone()),
            defined: if is_defined { Defined::Split } else { Defined::Elsewhere },
            interposable: symbol.interposable,
            exact: symbol.exact,
            plain_data: symbol.plain_data,
            sized: symbol.sized,
            thread_local: symbol.thread_local,
            has_section: !symbol.sections.is_empty(),
            scalar: symbol.scalar.clone().map(Box::new),
            is_emitted: is_defined && binding.linkage != Linkage::AvailableExternally,
            ..Self::bare(symbol.kind, symbol.header.clone(), binding)
        }
    }

    pub fn is_defined(&self) -> bool {
        self.defined != Defined::Elsewhere
    }

    /// Whether it is a function that gets jobs of its own.
    pub fn is_function(&self) -> bool {
        self.kind == Kind::Function && self.defined == Defined::Split
    }

    pub fn is_local(&self) -> bool {
        self.binding.linkage.is_local()
    }

    /// A static whose every use is in the graph.
    pub fn is_sealed(&self) -> bool {
        self.is_local() && !self.pinned
    }

    /// A constant whose name is only a number.
    pub fn is_literal(&self) -> bool {
        self.binding.linkage == Linkage::Private && self.binding.constant
    }

    /// The symbols that must be emitted if this one is.
    pub fn companions(&self) -> impl Iterator<Item = SymbolId> {
        self.host.into_iter().chain(self.guests.iter().copied()).chain(self.next_in_comdat)
    }
}

/// Where a symbol comes from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub enum Place {
    /// The id stands for no symbol.
    #[default]
    Nowhere,
    /// The input whose definition or declaration prevails, and the symbol's number there.
    Input {
        input: InputId,
        index: u32,
    },
    /// Defined by a pass while it made that form of `creator`.
    Created {
        creator: SymbolId,
        form: Form,
        ordinal: u32,
    },
    DeclaredByPass,
}
