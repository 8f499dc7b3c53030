//! Puts together the unit that one job sees. This is the only place that decides what a key covers.

use std::sync::Arc;

use bincode::{Decode, Encode};
use optd_jobs::{Binding, Content, Fallback, Kind, Linkage, Member, Parameters, Reason, Unit, Unused, Visibility};
use rustc_hash::FxHashMap;

use super::imports::Import;
use crate::graph::{Declaration, Form, Origin, SymbolId, Version, View, fingerprint};

/// Larger constants are only declared: each user's job would have to load them, and little of one folds.
const CONSTANT_BYTES: u32 = 256 << 10;
const CONSTANT_REFERENCES: usize = 512;
/// The constants that a constant points to are shown if there are at most this many, and to this depth.
const NESTED_REFERENCES: usize = 24;
const NESTED_DEPTH: u32 = 3;

/// How a unit shows a symbol, the most of it first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
pub enum Role {
    Subject,
    Imported(Import),
    /// A constant with its initializer.
    Constant,
    /// Declared with the attributes that simplifying it inferred.
    Settled,
    /// Declared as the input has it.
    Declared,
}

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

/// What a unit's member stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Shown {
    pub symbol: SymbolId,
    pub role: Role,
    /// A fingerprint of the member itself, with the symbols that it mentions in place of their positions. Where two keys
    /// differ, these say in which member.
    pub print: u32,
}

/// What each member and each origin of a unit is in the program.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Manifest {
    pub members: Arc<[Shown]>,
    pub origins: Box<[Origin]>,
}

impl Manifest {
    pub fn symbol(&self, member: usize) -> Option<SymbolId> {
        self.members.get(member).map(|shown| shown.symbol)
    }

    /// The functions shown as simplified, sorted.
    pub fn settled(&self) -> Box<[SymbolId]> {
        let shown = self.members.iter().filter(|shown| matches!(shown.role, Role::Settled | Role::Imported(_)));
        let mut settled: Box<[SymbolId]> = shown.map(|shown| shown.symbol).collect();
        settled.sort_unstable();
        settled
    }

    pub fn footprint(&self) -> usize {
        size_of_val(&*self.members) + size_of_val(&*self.origins) + 2 * size_of::<usize>()
    }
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
}

impl<'v> Composer<'v> {
    pub fn new(view: &'v View<'v>, purpose: Purpose, form: Form, subjects: &[SymbolId]) -> Self {
        let members = subjects.iter().map(|&subject| (subject, Role::Subject)).collect();
        let positions = subjects.iter().copied().zip(0..).collect();
        let mut composer =
            Self { view, purpose, form, subjects: subjects.len(), members, positions, only_called: false };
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
            (id, Role::Imported(how)) => self.view.at(id, how.form()),
            (id, Role::Constant) => self.view.at(id, Form::Input),
            (_, Role::Declared | Role::Settled) => None,
        }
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

    fn show_constants(&mut self) {
        let view = self.view;
        let mut layer: Vec<usize> = (self.subjects..self.members.len()).collect();
        for _ in 0..NESTED_DEPTH {
            for position in std::mem::take(&mut layer) {
                let (id, Role::Declared) = self.members[position] else { continue };
                let declaration = view.declaration(id);
                let foldable = declaration.plain_data && declaration.host.is_none() && view.is_constant(id);
                let Some(version) = foldable.then(|| view.at(id, Form::Input)).flatten() else { continue };
                let references = version.references.len();
                if version.size <= CONSTANT_BYTES && references <= CONSTANT_REFERENCES {
                    self.members[position].1 = Role::Constant;
                    let nested: Vec<_> = version.references.iter().map(|edge| self.declare(edge.symbol)).collect();
                    layer.extend(nested.into_iter().filter(|_| references <= NESTED_REFERENCES));
                }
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
        if self.optimizes() {
            self.show_constants();
        }
        if !matches!(self.purpose, Purpose::Data | Purpose::Output) {
            self.check_aliases()?;
        }
        let (mut origins, mut numbers) = (Vec::new(), FxHashMap::default());
        let mut number = |origin: Origin| {
            *numbers.entry(origin).or_insert_with(|| {
                origins.push(origin);
                origins.len() as u32 - 1
            })
        };
        let members: Vec<Member> = (0..self.members.len()).map(|position| self.member(position, &mut number)).collect();

        let identities: Vec<u32> = self.members.iter().map(|&(id, _)| self.view.identity(id)).collect();
        let describe = |(position, member): (usize, &Member)| {
            let (symbol, role) = self.members[position];
            Shown { symbol, role, print: print(member, identities[position], &identities) }
        };
        let shown = members.iter().enumerate().map(describe).collect();
        let unit = Unit {
            settings: self.view.settings().clone(),
            notes: Vec::new(),
            subjects: self.subjects as u32,
            members,
            origins: origins.len() as u32,
        };
        Ok((unit, Manifest { members: shown, origins: origins.into() }))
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

    fn member(&self, position: usize, origin: &mut impl FnMut(Origin) -> u32) -> Member {
        let (id, role) = self.members[position];
        let declaration = self.view.declaration(id);
        let shown = self.shown(position);
        let sized = self.optimizes().then(|| self.sized_variable(id)).flatten();
        let content = match shown {
            Some(version) => Content::Body(
                version.body.clone(),
                version.references.iter().map(|edge| self.positions[&edge.symbol]).collect(),
                version.origins.iter().copied().map(origin).collect(),
            ),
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
            Content::Body(..) | Content::Sized => Linkage::AvailableExternally,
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

/// As a hidden symbol a static keeps its signature, and other pieces can refer to it.
pub fn shared_between_pieces(binding: Binding) -> Binding {
    Binding { linkage: Linkage::External, visibility: Visibility::Hidden, dso_local: true, ..binding }
}

/// The pattern names every field, so that a new one cannot be in the key without being in the print.
fn print(member: &Member, identity: u32, identities: &[u32]) -> u32 {
    let Member { name, kind, header, binding, comdat, retained, unused, content } = member;
    let content = match content {
        Content::Body(body, references, _origins) => {
            references.iter().fold(fingerprint(body), |all, &used| fingerprint((all, identities[used as usize])))
        }
        other => fingerprint(other),
    };
    fingerprint((identity, name, kind, header, binding, comdat, retained, unused, content))
}
