//! Puts together the unit that one job sees. This is the only place that decides what a key covers.

use optd_jobs::{
    Binding, Body, Content, Extent, Fallback, Immediate, Kind, Linkage, Member, Parameters, Reason, Unit, Unused,
    Visibility,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::imports::Import;
use super::manifest::{Excerpt, Manifest, Omitted, Part, Role, Shown, UnsavedImage};
use super::reach::Reach;
use crate::graph::{Declaration, Form, Origin, SymbolId, Version, View, fingerprint};

/// Larger constants are only declared: each user's job would have to load them, and little of one folds.
const CONSTANT_BYTES: u32 = 256 << 10;
const CONSTANT_REFERENCES: usize = 512;
/// The constants that a constant points to are shown if there are at most this many, and to this depth.
const NESTED_REFERENCES: usize = 24;
pub const NESTED_DEPTH: u32 = 3;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Function passes, which see no other body and no constant's value.
    Analysis,
    Optimization,
    /// Like `Optimization`, and the subjects are going to be emitted.
    Code,
    Data,
    /// One module with every symbol linked as in the program.
    Output,
}

/// A simplified callee, cut down to what one function's calls can reach.
pub struct Narrowed {
    pub excerpt: Excerpt,
    pub version: Version,
}

pub struct Composer<'v> {
    view: &'v View<'v>,
    purpose: Purpose,
    /// The form that the subjects are in.
    form: Form,
    subjects: usize,
    members: Vec<(SymbolId, Role)>,
    positions: FxHashMap<SymbolId, u32>,
    /// Whether the first subject is a static that must not get a landing pad.
    pub only_called: bool,
    /// What to show in place of these callees.
    pub narrowed: &'v [Narrowed],
    /// By member: the bytes to show of a constant that is not shown whole.
    slices: FxHashMap<usize, Vec<Extent>>,
}

/// Numbers things in the order of their first mention.
struct Numbering<T> {
    all: Vec<T>,
    numbers: FxHashMap<T, u32>,
}

impl<T: Copy + Eq + std::hash::Hash> Numbering<T> {
    fn new() -> Self {
        Self { all: Vec::new(), numbers: FxHashMap::default() }
    }

    fn add(&mut self, item: T) -> u32 {
        self.all.push(item);
        self.all.len() as u32 - 1
    }

    fn number(&mut self, item: T) -> u32 {
        self.numbers.get(&item).copied().unwrap_or_else(|| {
            self.numbers.insert(item, self.all.len() as u32);
            self.add(item)
        })
    }
}

impl<'v> Composer<'v> {
    pub fn new(view: &'v View<'v>, purpose: Purpose, form: Form, subjects: &[SymbolId]) -> Self {
        let members = subjects.iter().map(|&subject| (subject, Role::Subject)).collect();
        let positions = subjects.iter().copied().zip(0..).collect();
        let (only_called, narrowed, slices) = Default::default();
        let mut composer =
            Self { view, purpose, form, subjects: subjects.len(), members, positions, only_called, narrowed, slices };
        for subject in 0..subjects.len() {
            composer.declare_references(subject);
        }
        composer
    }

    /// A unit that shows its first subject's callees as that saw them last.
    pub fn with_settled(view: &'v View<'v>, purpose: Purpose, form: Form, subjects: &[SymbolId]) -> Self {
        let mut composer = Self::new(view, purpose, form, subjects);
        for &callee in view.at(subjects[0], form).iter().flat_map(|version| &version.settled) {
            composer.settle(callee);
        }
        composer
    }

    /// The member that stands for `id`, declared now if there was none.
    pub fn declare(&mut self, id: SymbolId) -> usize {
        if let Some(&position) = self.positions.get(&id) {
            return position as usize;
        }
        // Two jobs can each have created a declaration of one library function.
        let name = |id| &self.view.declaration(id).global_name;
        let twin = || self.members.iter().position(|&(other, _)| name(other) == name(id));
        let position = self.view.is_declared_by_pass(id).then(twin).flatten().unwrap_or_else(|| {
            self.members.push((id, Role::Declared));
            self.members.len() - 1
        });
        self.positions.insert(id, position as u32);
        position
    }

    /// The version whose body the member shows.
    fn shown(&self, position: usize) -> Option<&'v Version> {
        match self.members[position] {
            (id, Role::Subject) => self.view.at(id, self.form),
            (id, Role::Imported(how)) => self.imported(id, how),
            (id, Role::Constant) => self.view.at(id, Form::Input),
            (_, Role::Declared | Role::Settled | Role::Withheld) => None,
        }
    }

    /// The body that an import has in this unit.
    pub fn imported(&self, function: SymbolId, how: Import) -> Option<&'v Version> {
        let whole = self.view.at(function, how.form());
        self.narrowed.iter().find(|it| it.excerpt.symbol == function).map(|it| &it.version).or(whole)
    }

    pub fn role(&self, id: SymbolId) -> Option<Role> {
        self.positions.get(&id).map(|&position| self.members[position as usize].1)
    }

    pub fn mentioned_by_imports(&self) -> FxHashSet<SymbolId> {
        let imports = (self.subjects..self.members.len()).filter_map(|position| self.shown(position));
        imports.flat_map(|version| &version.references).map(|edge| edge.symbol).collect()
    }

    fn declare_references(&mut self, position: usize) {
        for edge in self.shown(position).iter().flat_map(|version| &version.references) {
            self.declare(edge.symbol);
        }
    }

    /// Shows what simplifying `function` inferred, if the unit mentions it.
    pub fn settle(&mut self, function: SymbolId) {
        if let Some(&position) = self.positions.get(&function)
            && let (_, role @ Role::Declared) = &mut self.members[position as usize]
        {
            *role = Role::Settled;
        }
    }

    /// Shows a function's simplified body. False if the unit has a body for it already.
    pub fn import(&mut self, function: SymbolId, how: Import) -> bool {
        let position = self.declare(function);
        let is_new = matches!(self.members[position].1, Role::Declared | Role::Settled);
        if is_new {
            self.members[position].1 = Role::Imported(how);
            self.declare_references(position);
        }
        is_new
    }

    fn reach(&self) -> Option<Reach<'v>> {
        let bodies =
            (0..self.members.len()).filter_map(|position| Some((self.members[position].0, self.shown(position)?)));
        let simplifies = self.purpose == Purpose::Optimization && self.form <= Form::Simplified;
        let subject = self.members.first().filter(|_| self.optimizes() && self.view.withholds())?.0;
        Some(Reach { view: self.view, subject, bodies: bodies.collect(), simplifies })
    }

    /// By member: the bytes that the bodies can read of each constant that they mention.
    fn reads(&self, reach: &Reach<'_>) -> FxHashMap<usize, Vec<Extent>> {
        let mut reads: FxHashMap<usize, Vec<Extent>> = FxHashMap::default();
        for (user, &(function, _)) in self.members.iter().enumerate() {
            for (reference, edge) in self.shown(user).iter().flat_map(|body| body.references.iter().enumerate()) {
                let Some(value) = shown_value(self.view, edge.symbol) else { continue };
                // An edit to a string is one to the function that spells it, which goes no further than simplifying that.
                let is_own_string = (user, self.form) == (0, Form::Solved)
                    && value.references.is_empty()
                    && self.view.declaration(edge.symbol).is_literal();
                let extents = if is_own_string { vec![Extent::ALL] } else { reach.reads(function, reference) };
                reads.entry(self.positions[&edge.symbol] as usize).or_default().extend(extents);
            }
        }
        reads
    }

    fn show_constants(&mut self, reach: Option<&Reach<'_>>) {
        let mut reads = reach.map(|reach| self.reads(reach)).unwrap_or_default();
        let mut layer: Vec<usize> = (self.subjects..self.members.len()).collect();
        for _ in 0..NESTED_DEPTH {
            for position in std::mem::take(&mut layer) {
                let (id, role) = self.members[position];
                let is_open =
                    matches!(role, Role::Declared | Role::Withheld) || self.slices.remove(&position).is_some();
                let Some(value) = is_open.then(|| shown_value(self.view, id)).flatten() else { continue };
                let mut targets: Vec<SymbolId> = value.references.iter().map(|edge| edge.symbol).collect();
                match (reads.remove(&position), &value.image) {
                    (Some(extents), _) if extents.is_empty() => {
                        self.members[position].1 = Role::Withheld;
                        continue;
                    }
                    (Some(extents), Some(image)) if !image.is_covered_by(&extents) => {
                        let extents = image.fit(&extents);
                        targets = image.pointers_in(&extents).map(|it| targets[it.symbol as usize]).collect();
                        self.slices.insert(position, extents);
                    }
                    _ => {}
                }
                self.members[position].1 = Role::Constant;
                let nested: Vec<_> = targets.iter().map(|&target| self.declare(target)).collect();
                layer.extend(nested.into_iter().filter(|_| targets.len() <= NESTED_REFERENCES));
            }
        }
    }

    /// LLVM takes two declared variables for two objects, so an alias must not meet its target that way.
    fn check_aliases(&self) -> Result<(), Fallback> {
        for &(alias, _) in &self.members[self.subjects..] {
            let Some(target) = self.view.declaration(alias).host else { continue };
            let variable = self.view.declaration(target);
            let mut names = variable.guests.iter().chain([&target]);
            if variable.kind == Kind::Variable
                && names.any(|&other| other != alias && self.positions.contains_key(&other))
            {
                let detail = format!("@{} is used beside the variable that it aliases", self.view.steady_name(alias));
                return Err(Fallback::new(Reason::AliasedVariable, detail));
            }
        }
        Ok(())
    }

    /// The unit has no notes yet.
    pub fn finish(mut self) -> Result<(Unit, Manifest), Fallback> {
        let reach = self.reach();
        if self.optimizes() {
            self.show_constants(reach.as_ref());
        }
        if !matches!(self.purpose, Purpose::Data | Purpose::Output) {
            self.check_aliases()?;
        }
        let (mut origins, mut holes) = (Numbering::new(), Numbering::new());
        let mut member = |position| {
            let immediates = self.immediates(position, reach.as_ref(), &mut holes);
            self.member(position, self.content(position, immediates, &mut origins))
        };
        let members: Vec<Member> = (0..self.members.len()).map(&mut member).collect();

        let identities: Vec<u32> = self.members.iter().map(|&(id, _)| self.view.identity(id)).collect();
        let describe = |(position, member): (usize, &Member)| {
            let (symbol, role) = self.members[position];
            let print = print(member, identities[position], &identities);
            let print = match (role, self.purpose) {
                (Role::Withheld, _) => {
                    fingerprint((print, shown_value(self.view, symbol).map(|it| self.print_of_value(it))))
                }
                (Role::Subject, Purpose::Analysis) => {
                    fingerprint((print, self.shown(position).map(|it| &it.immediates)))
                }
                _ => print,
            };
            Shown { symbol, role, print }
        };
        let shown = members.iter().enumerate().map(describe).collect();
        let unit = Unit {
            settings: self.view.settings().clone(),
            notes: Vec::new(),
            subjects: self.subjects as u32,
            members,
            origins: origins.all.len() as u32,
        };
        let omitted = Omitted { holes: holes.all.into(), excerpts: self.excerpts() };
        let omitted = (omitted != Omitted::default()).then(|| omitted.into());
        Ok((unit, Manifest { members: shown, origins: origins.all.into(), omitted }))
    }

    fn print_of_value(&self, value: &Version) -> u32 {
        let targets = value.references.iter().map(|edge| self.view.identity(edge.symbol));
        targets.fold(fingerprint(&value.body), |all, target| fingerprint((all, target)))
    }

    fn excerpts(&self) -> Box<[Excerpt]> {
        let sliced = |position| {
            let (extents, value) = (self.slices.get(&position)?[..].into(), self.shown(position)?);
            let part =
                Part::Bytes { extents, stride: value.image.as_ref()?.stride, of: UnsavedImage(value.image.clone()) };
            Some(Excerpt { symbol: self.members[position].0, whole: self.print_of_value(value), part })
        };
        (0..self.members.len()).filter_map(sliced).chain(self.narrowed.iter().map(|it| it.excerpt.clone())).collect()
    }

    fn immediates(&self, position: usize, reach: Option<&Reach<'_>>, holes: &mut Numbering<u32>) -> Vec<Immediate> {
        let (function, role) = self.members[position];
        let form = if let Role::Imported(how) = role { how.form() } else { self.form };
        let reach = reach.filter(|_| self.purpose != Purpose::Code || self.view.settings().takes_holes);
        let immediate = |(index, &value)| match reach {
            // Which of them are equal matters only to the optimizer.
            _ if self.purpose == Purpose::Analysis && self.view.withholds() => Immediate::Hole(holes.add(value)),
            Some(reach) if reach.only_passes((function, form), index) => Immediate::Hole(holes.number(value)),
            _ => Immediate::Value(value),
        };
        self.shown(position).into_iter().flat_map(|body| body.immediates.iter().enumerate()).map(immediate).collect()
    }

    /// `None` unless something of the definition is shown.
    fn content(&self, position: usize, immediates: Vec<Immediate>, origins: &mut Numbering<Origin>) -> Option<Content> {
        let version = self.shown(position)?;
        let member = |reference: u32| self.positions[&version.references[reference as usize].symbol];
        Some(match self.slices.get(&position).zip(version.image.as_ref()) {
            Some((extents, image)) => Content::Slice(image.slice(extents, member)),
            None => Content::Body(Body {
                bytes: version.body.clone(),
                references: (0..version.references.len() as u32).map(member).collect(),
                origins: version.origins.iter().map(|&origin| origins.number(origin)).collect(),
                immediates,
            }),
        })
    }

    /// The variable whose size LLVM would take for this symbol's: itself, or what it is certain to be an alias of.
    fn sized_variable(&self, mut id: SymbolId) -> Option<&'v Declaration> {
        // Every alias has a host, so they form no cycle.
        loop {
            match self.view.declaration(id) {
                alias if alias.kind == Kind::Alias && !alias.interposable => id = self.view.whole_target(id)?,
                other => return other.sized.then_some(other),
            }
        }
    }

    fn member(&self, position: usize, content: Option<Content>) -> Member {
        let (id, role) = self.members[position];
        let declaration = self.view.declaration(id);
        let shown = self.shown(position);
        let sized = self.optimizes().then(|| self.sized_variable(id)).flatten();
        let content = match content {
            Some(content) => content,
            None if sized.is_some() => Content::Sized,
            // The difference matters only for a function, and would keep files from sharing results.
            None if declaration.kind == Kind::Function && declaration.is_defined() => Content::Hidden,
            None => Content::Foreign,
        };
        let inferred = (role == Role::Settled).then(|| self.view.outline(id, Form::Simplified)).flatten();
        let header = shown.map(|version| &version.header).or(inferred.map(|outline| outline.header));
        let emitted = role == Role::Subject && matches!(self.purpose, Purpose::Code | Purpose::Data | Purpose::Output);
        Member {
            name: declaration.global_name.clone(),
            kind: declaration.kind,
            header: header.unwrap_or(&sized.unwrap_or(declaration).header).clone(),
            binding: self.binding(id, role, &content),
            comdat: declaration.comdat.as_deref().filter(|_| emitted).cloned(),
            retained: declaration.retained && emitted && self.purpose != Purpose::Output,
            unused: Unused {
                address: self.only_called && position == 0,
                value: self.optimizes() && self.form == Form::Solved && self.view.is_only_written(id),
                result: self.purpose == Purpose::Code && position == 0 && self.view.is_result_unused(id),
                parameters: self.ignored_parameters(id, role),
            },
            content,
        }
    }

    fn ignored_parameters(&self, id: SymbolId, role: Role) -> Parameters {
        let is_finishing = self.purpose == Purpose::Code || self.form > Form::Simplified;
        let matters = match role {
            Role::Settled | Role::Imported(Import::Shared | Import::LastCall) => !is_finishing,
            Role::Subject if is_finishing && self.optimizes() => {
                self.view.at(id, self.form).is_some_and(|it| !it.origins.is_empty()) && self.view.is_called(id)
            }
            _ => false,
        };
        let outline = matters.then(|| self.view.outline(id, Form::Simplified)).flatten();
        outline.map(|outline| outline.ignored).unwrap_or_default()
    }

    fn optimizes(&self) -> bool {
        matches!(self.purpose, Purpose::Optimization | Purpose::Code)
    }

    fn binding(&self, id: SymbolId, role: Role, content: &Content) -> Binding {
        let declaration = self.view.declaration(id);
        let mut binding = declaration.binding;
        // A replaceable body keeps its linkage, so that only the calls that force it are inlined.
        let is_replaceable_import = matches!(role, Role::Imported(_)) && declaration.interposable;
        if is_replaceable_import
            || role == Role::Imported(Import::LastCall)
            || role == Role::Subject && self.purpose == Purpose::Output
        {
            return binding;
        }
        if declaration.is_local() {
            binding = shared_between_pieces(binding);
        }
        if role == Role::Subject {
            return binding;
        }
        binding.linkage = match content {
            Content::Body(..) | Content::Slice(_) | Content::Sized => Linkage::AvailableExternally,
            _ if binding.linkage == Linkage::ExternalWeak => Linkage::ExternalWeak,
            _ => Linkage::External,
        };
        if self.optimizes() {
            binding.constant = self.view.is_constant(id);
        }
        // LLVM takes two declarations to have different addresses unless one is `unnamed_addr`.
        let may_share_address = declaration.interposable && declaration.is_defined() || declaration.kind == Kind::Alias;
        if may_share_address && !matches!(self.purpose, Purpose::Data | Purpose::Output) {
            binding.unnamed_address = 2;
        }
        binding
    }
}

/// The value of a constant that jobs may be shown.
pub fn shown_value<'g>(view: &View<'g>, id: SymbolId) -> Option<&'g Version> {
    let declaration = view.declaration(id);
    let foldable = declaration.plain_data && declaration.host.is_none() && view.is_constant(id);
    let version = foldable.then(|| view.at(id, Form::Input))??;
    (version.size <= CONSTANT_BYTES && version.references.len() <= CONSTANT_REFERENCES).then_some(version)
}

/// As a hidden symbol a static keeps its signature, and other pieces can refer to it.
pub fn shared_between_pieces(binding: Binding) -> Binding {
    Binding { linkage: Linkage::External, visibility: Visibility::Hidden, dso_local: true, ..binding }
}

/// The pattern names every field, so that a new one cannot be in the key without being in the print.
fn print(member: &Member, identity: u32, identities: &[u32]) -> u32 {
    let Member { name, kind, header, binding, comdat, retained, unused, content } = member;
    let content = match content {
        Content::Body(Body { bytes, references, origins: _, immediates }) => {
            let value = |it: &Immediate| if let Immediate::Value(value) = *it { value } else { 0 };
            let numbers = references.iter().map(|&used| identities[used as usize]).chain(immediates.iter().map(value));
            numbers.fold(fingerprint(bytes), |all, number| fingerprint((all, number)))
        }
        Content::Slice(slice) => slice.pointers.iter().fold(fingerprint(&slice.runs), |all, pointer| {
            fingerprint((all, pointer.offset, identities[pointer.symbol as usize], pointer.addend))
        }),
        other => fingerprint(other),
    };
    fingerprint((identity, name, kind, header, binding, comdat, retained, unused, content))
}
