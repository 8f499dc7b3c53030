//! Puts together the unit that one job sees. This is the only place that decides what a key covers.

use optd_jobs::{Binding, Blob, Content, Fallback, Kind, Linkage, Member, Reason, Unit, Visibility};
use rustc_hash::FxHashMap;

use super::imports::Import;
use super::program::{Entry, Form, Program, SymbolId, Version};

/// Larger constants are only declared: each user's job would have to load them, and little of one folds.
const CONSTANT_BYTES: u32 = 256 << 10;
const CONSTANT_REFERENCES: usize = 512;
/// The constants that a constant points to are shown if there are at most this many, and to this depth.
const NESTED_REFERENCES: usize = 24;
const NESTED_DEPTH: u32 = 3;

/// How a unit shows a symbol.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Subject,
    /// Declared as the input has it.
    Declared,
    /// Declared with the attributes that simplifying it inferred.
    Settled,
    /// A constant with its initializer.
    Constant,
    Imported(Import),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Function passes, which see no other body and no constant's value.
    Analysis,
    Optimization,
    /// Like `Optimization`, and the subjects are going to be emitted.
    Code,
    Data,
    /// One module with every symbol as the input named and linked it.
    Output,
}

/// Which symbol each member of a unit is.
pub struct Cast {
    pub members: Vec<SymbolId>,
    pub roles: Vec<Role>,
    /// Which of the module's origins each of the unit's is.
    pub origins: Vec<u32>,
}

impl Cast {
    /// The functions shown as simplified, sorted.
    pub fn settled(&self) -> Vec<SymbolId> {
        let shown =
            self.members.iter().zip(&self.roles).filter(|(_, role)| matches!(role, Role::Settled | Role::Imported(_)));
        let mut settled: Vec<SymbolId> = shown.map(|(&id, _)| id).collect();
        settled.sort_unstable();
        settled
    }
}

pub struct Composer<'p> {
    program: &'p Program,
    purpose: Purpose,
    /// The form that the subjects are in.
    form: Form,
    subjects: usize,
    cast: Cast,
    positions: FxHashMap<SymbolId, u32>,
}

impl<'p> Composer<'p> {
    pub fn new(program: &'p Program, purpose: Purpose, form: Form, subjects: &[SymbolId]) -> Self {
        let cast = Cast { members: subjects.to_vec(), roles: vec![Role::Subject; subjects.len()], origins: vec![] };
        let positions = subjects.iter().copied().zip(0..).collect();
        let mut composer = Self { program, purpose, form, subjects: subjects.len(), cast, positions };
        (0..subjects.len()).for_each(|subject| composer.declare_references(subject));
        composer
    }

    /// The member that stands for `id`, declared now if there was none.
    pub fn declare(&mut self, id: SymbolId) -> usize {
        if let Some(&position) = self.positions.get(&id) {
            return position as usize;
        }
        // Two jobs can each have created a declaration of one library function.
        let program = self.program;
        let same_name =
            |&other: &SymbolId| !program[other].is_local() && program[other].symbol.name == program[id].symbol.name;
        let twin = program[id].is_declared_by_pass().then(|| self.cast.members.iter().position(same_name)).flatten();
        let position = twin.unwrap_or_else(|| {
            self.cast.members.push(id);
            self.cast.roles.push(Role::Declared);
            self.cast.members.len() - 1
        });
        self.positions.insert(id, position as u32);
        position
    }

    /// The version whose body the member shows.
    fn shown(&self, position: usize) -> Option<&'p Version> {
        let entry = &self.program[self.cast.members[position]];
        match self.cast.roles[position] {
            Role::Subject => entry.at(self.form),
            Role::Imported(how) => entry.at(how.form()),
            Role::Constant => entry.at(Form::Simplified),
            Role::Declared | Role::Settled => None,
        }
    }

    fn declare_references(&mut self, position: usize) {
        for (id, _) in self.shown(position).into_iter().flat_map(Version::references) {
            self.declare(id);
        }
    }

    /// Shows what simplifying `function` inferred, if the unit mentions it.
    pub fn settle(&mut self, function: SymbolId) {
        if let Some(&position) = self.positions.get(&function)
            && self.cast.roles[position as usize] == Role::Declared
        {
            self.cast.roles[position as usize] = Role::Settled;
        }
    }

    /// Shows a function's simplified body. False if the unit has a body for it already.
    pub fn import(&mut self, function: SymbolId, how: Import) -> bool {
        let position = self.declare(function);
        let is_new = matches!(self.cast.roles[position], Role::Declared | Role::Settled);
        if is_new {
            self.cast.roles[position] = Role::Imported(how);
            self.declare_references(position);
        }
        is_new
    }

    fn show_constants(&mut self) {
        let mut layer: Vec<usize> = (self.subjects..self.cast.members.len()).collect();
        for _ in 0..NESTED_DEPTH {
            for position in std::mem::take(&mut layer) {
                let entry = &self.program[self.cast.members[position]];
                let Some(version) = entry.at(Form::Input) else { continue };
                let references = version.definition.references.len();
                let foldable = entry.is_constant() && entry.symbol.plain_data && entry.host.is_none();
                let small = version.definition.size <= CONSTANT_BYTES && references <= CONSTANT_REFERENCES;
                if foldable && small && self.cast.roles[position] == Role::Declared {
                    self.cast.roles[position] = Role::Constant;
                    let nested = version.references().map(|(id, _)| self.declare(id)).collect::<Vec<_>>();
                    layer.extend(nested.into_iter().filter(|_| references <= NESTED_REFERENCES));
                }
            }
        }
    }

    /// LLVM takes two declared variables for two objects, so an alias must not meet its target that way.
    fn check_aliases(&self) -> Result<(), Fallback> {
        let program = self.program;
        for &alias in &self.cast.members[self.subjects..] {
            if let Some(target) = program[alias].host.filter(|&host| program[host].symbol.kind == Kind::Variable)
                && program[target]
                    .guests
                    .iter()
                    .chain([&target])
                    .any(|&other| other != alias && self.positions.contains_key(&other))
            {
                return Err(program.refuse(
                    Reason::AliasedVariable,
                    alias,
                    "is used beside the variable that it aliases",
                ));
            }
        }
        Ok(())
    }

    pub fn finish(mut self, notes: Option<&Blob>) -> Result<(Unit, Cast), Fallback> {
        if matches!(self.purpose, Purpose::Optimization | Purpose::Code) {
            self.show_constants();
        }
        if !matches!(self.purpose, Purpose::Data | Purpose::Output) {
            self.check_aliases()?;
        }
        let mut origins = FxHashMap::default();
        for position in 0..self.cast.members.len() {
            for &origin in self.shown(position).into_iter().flat_map(|version| &version.definition.origins) {
                origins.entry(origin).or_insert_with(|| {
                    self.cast.origins.push(origin);
                    self.cast.origins.len() as u32 - 1
                });
            }
        }
        let unit = Unit {
            settings: self.program.settings.clone(),
            notes: notes.into_iter().cloned().collect(),
            subjects: self.subjects as u32,
            members: (0..self.cast.members.len()).map(|position| self.member(position, &origins)).collect(),
            origins: origins.len() as u32,
        };
        Ok((unit, self.cast))
    }

    fn member(&self, position: usize, origins: &FxHashMap<u32, u32>) -> Member {
        let entry = &self.program[self.cast.members[position]];
        let role = self.cast.roles[position];
        let symbol = &entry.symbol;
        let shown = self.shown(position);
        let sized = self.program.sized_variable(self.cast.members[position]).filter(|_| self.optimizes());
        let content = match shown {
            Some(version) => Content::Body(
                version.definition.body.clone(),
                version.references().map(|(id, _)| self.positions[&id]).collect(),
                version.definition.origins.iter().map(|origin| origins[origin]).collect(),
            ),
            None if sized.is_some() => Content::Sized,
            // The difference matters only for a function, and would keep files from sharing results.
            None if entry.is_function() => Content::Hidden,
            None => Content::Foreign,
        };
        let inferred = (role == Role::Settled).then(|| entry.at(Form::Simplified)).flatten();
        let declared = sized.map_or(symbol, |variable| &self.program[variable].symbol);
        let emitted = role == Role::Subject && matches!(self.purpose, Purpose::Code | Purpose::Data | Purpose::Output);
        Member {
            name: (!entry.is_local() || self.purpose == Purpose::Output).then(|| symbol.name.clone()),
            kind: symbol.kind,
            header: shown.or(inferred).map_or(&declared.header, |version| &version.header).clone(),
            binding: self.binding(entry, role, &content),
            comdat: symbol.comdat.clone().filter(|_| emitted),
            retained: entry.retained && emitted && self.purpose != Purpose::Output,
            only_called: entry.only_called && emitted,
            content,
        }
    }

    fn optimizes(&self) -> bool {
        matches!(self.purpose, Purpose::Optimization | Purpose::Code)
    }

    fn binding(&self, entry: &Entry, role: Role, content: &Content) -> Binding {
        let mut binding = entry.symbol.binding;
        // A replaceable body keeps its linkage, so that only the calls that force it are inlined.
        let is_replaceable_import = matches!(role, Role::Imported(_)) && entry.symbol.interposable;
        if is_replaceable_import
            || role == Role::Imported(Import::LastCall)
            || role == Role::Subject && self.purpose == Purpose::Output
        {
            return binding;
        }
        // As a hidden symbol a static keeps its signature, and other pieces can refer to it.
        if entry.is_local() {
            binding =
                Binding { linkage: Linkage::External, visibility: Visibility::Hidden, dso_local: true, ..binding };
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
            binding.constant = entry.is_constant();
        }
        // LLVM takes two declarations to have different addresses unless one is `unnamed_addr`.
        let may_share_address = entry.symbol.interposable && entry.is_defined() || entry.symbol.kind == Kind::Alias;
        if may_share_address && !matches!(self.purpose, Purpose::Data | Purpose::Output) {
            binding.unnamed_address = 2;
        }
        binding
    }
}
