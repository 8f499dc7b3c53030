//! Compiles a module's variables, and hands all the pieces to [`crate::assemble`].

use optd_jobs::{DebugInfo, Digest, Job, Kind, Linkage, Reason, Uses, Visibility};
use rustc_hash::{FxHashMap, FxHashSet};

use super::compose::{Composer, Purpose};
use super::program::{Entry, Form, SymbolId};
use super::{Build, Compiled};
use crate::runner::{Stop, split_failed};
use crate::statistics::Stage;
use optd_link::{DescribedInput, Home, Partition, PlannedPiece, PlannedSymbol, Role, Scope};

/// Variables are compiled in runs of about this many. A run ends where a variable's own contents say so, so that
/// adding one string changes one run and not every run after it.
const RUN_LENGTH: u32 = 96;

impl Build<'_, '_> {
    pub(super) fn object(&mut self, live: &[SymbolId]) -> Result<Vec<u8>, Stop> {
        let runs = self.runs(live)?;
        let first_tag = self.casts.len() as u32;
        for (index, run) in runs.iter().enumerate() {
            let notes = (index == 0).then_some(&self.program.notes);
            let (unit, cast) = Composer::new(&self.program, Purpose::Data, Form::Input, run).finish(notes)?;
            self.start(Stage::Data, 0, (Job::Compile { options: self.options.clone(), unit }, cast));
        }
        let mut data = Vec::new();
        while let Some(done) = self.runner.next()? {
            let cast = self.claim(&done)?;
            data.push((done.tag - first_tag, self.compiled(done, cast)?));
        }
        data.sort_unstable_by_key(|(index, _)| *index);

        self.runner.timeline.end_phase("data");
        let debug = std::mem::replace(&mut self.program.debug, DebugInfo::Absent);
        let code = live.iter().filter_map(|id| self.code.get(id));
        // As in LLVM's own output, which shows where a function's assembly adds to a section of variables.
        let pieces: Vec<&Compiled> = code.chain(data.iter().map(|(_, piece)| piece)).collect();
        let plan = self.plan(live, &pieces, pieces.len() - data.len(), debug);
        Ok(optd_link::write(&[&optd_link::merge(&plan)?])?)
    }

    /// The first run has the lists of constructors and destructors, even if it has nothing else. It also has the
    /// variables in named sections, whose order and padding a program can see.
    fn runs(&self, live: &[SymbolId]) -> Result<Vec<Vec<SymbolId>>, Stop> {
        let program = &self.program;
        let is_data =
            |entry: &Entry| entry.symbol.kind == Kind::Variable && entry.host.is_none() && !entry.is_used_list();
        let is_list = |id: SymbolId| program[id].symbol.binding.linkage == Linkage::Appending;
        let variables = live.iter().copied().filter(|&id| is_data(&program[id]));

        // LLVM drops a constructor that is keyed on a symbol that its own module does not define.
        let mut keys = FxHashSet::default();
        for list in variables
            .clone()
            .filter(|&id| matches!(&*program[id].symbol.name, "llvm.global_ctors" | "llvm.global_dtors"))
        {
            let definition = program[list].at(Form::Input).map(|input| &input.definition);
            for reference in definition.into_iter().flat_map(|definition| &definition.references) {
                let id = SymbolId(reference.symbol);
                if reference.uses.contains(Uses::KEY) && program[id].is_emittable() {
                    let object = program[id].host.unwrap_or(id);
                    if !is_data(&program[object]) {
                        return Err(program
                            .refuse(Reason::UnknownIr, id, "is a function that a constructor is keyed on")
                            .into());
                    }
                    keys.insert(object);
                }
            }
        }

        let mut runs = vec![Vec::new(), Vec::new()];
        for id in variables {
            let first = is_list(id) || keys.contains(&id) || !program[id].symbol.sections.is_empty();
            let run = if first { 0 } else { runs.len() - 1 };
            runs[run].push(id);
            runs[run].extend(&program[id].guests);
            let content =
                program[id].at(Form::Input).ok_or_else(|| split_failed("a live variable has no initializer"))?;
            // A static's name can be a number that shifts. An exported one tells equal contents apart.
            let name = (!program[id].is_local()).then_some(&program[id].symbol.name);
            let ends_run = Digest::of(&(&content.definition.body, name)).abbreviated().is_multiple_of(RUN_LENGTH);
            if !first && ends_run && runs[run].len() >= 8 {
                runs.push(Vec::new());
            }
        }
        runs.pop_if(|run| run.is_empty());
        Ok(runs)
    }

    fn plan(&self, live: &[SymbolId], pieces: &[&Compiled], with_notes: usize, debug: DebugInfo) -> Partition {
        let program = &self.program;
        let mut escapes = vec![false; program.len()];
        for compiled in pieces {
            for reference in compiled.piece.references.iter().filter(|reference| reference.uses.contains(Uses::ESCAPES))
            {
                escapes[compiled.members[reference.symbol as usize].index()] = true;
            }
        }

        // A dead definition is listed too, so that a stray reference to it is an error here and not at link time.
        let is_live: FxHashSet<SymbolId> = live.iter().copied().collect();
        let mut listed: Vec<SymbolId> =
            program.ids().filter(|id| !program[*id].is_local() || is_live.contains(id)).collect();
        listed.retain(|&id| {
            !program[id].symbol.name.starts_with("llvm.") && (program[id].is_emittable() || escapes[id.index()])
        });
        listed.sort_by_key(|&id| (&program[id].rank, &program[id].symbol.name));
        let numbers: FxHashMap<SymbolId, u32> = listed.iter().copied().zip(0..).collect();

        let symbols = listed.iter().map(|&id| {
            let entry = &program[id];
            let binding = entry.symbol.binding;
            let replaceable_group = entry.symbol.comdat.as_ref().is_some_and(|comdat| comdat.deduplicate);
            let plain_definition =
                entry.is_emittable() && binding.linkage == Linkage::External && entry.symbol.kind != Kind::Ifunc;
            PlannedSymbol {
                name: object_name(entry, id),
                id: id.0,
                scope: if !entry.is_local() {
                    Scope::Global
                } else if entry.pinned {
                    Scope::SpelledStatic
                } else {
                    Scope::Static
                },
                home: if entry.is_emittable() { Home::Here } else { Home::Outside },
                required: is_live.contains(&id) && !binding.linkage.is_discardable(),
                address_significant: (escapes[id.index()] || entry.pinned) && binding.unnamed_address == 0,
                bind_locally: program.settings.shared_library
                    && plain_definition
                    && binding.dso_local
                    && binding.visibility == Visibility::Default
                    && !replaceable_group,
            }
        });
        let number = |id: &SymbolId| numbers.get(id).copied().filter(|_| program[*id].is_local());
        let comdats = listed.iter().filter_map(|&id| program[id].symbol.comdat.clone()).collect();
        let description = if let DebugInfo::Described(description) = debug { Some(description) } else { None };
        let planned = |(index, piece): (usize, &&Compiled)| {
            let is_described = |id: &SymbolId| program[*id].is_emittable() || !program[*id].is_defined();
            let subprogram = |id: &SymbolId| {
                description.as_ref()?.subprograms.get(id.index()).copied()?.filter(|_| is_described(id))
            };
            PlannedPiece {
                object: piece.piece.object.clone(),
                role: if index < with_notes {
                    Role::Code
                } else if index == with_notes {
                    Role::Notes
                } else {
                    Role::Data
                },
                statics: piece.members.iter().map(number).collect(),
                origins: piece.origins.iter().map(|&origin| (0, origin)).collect(),
                callees: piece.members.iter().map(subprogram).collect(),
            }
        };
        let pieces = pieces.iter().enumerate().map(planned).collect();
        let debug = description.map(|description| DescribedInput {
            addresses: (0..description.subprograms.len() as u32)
                .map(|id| numbers.get(&SymbolId(id)).copied().filter(|_| is_live.contains(&SymbolId(id))))
                .collect(),
            is_own: true,
            description,
        });
        Partition { symbols: symbols.collect(), comdats, pieces, debug: debug.into_iter().collect() }
    }
}

/// The name that LLVM's mangler would give the symbol in an ELF object.
fn object_name(entry: &Entry, id: SymbolId) -> optd_jobs::Name {
    let name = &entry.symbol.name;
    let prefix = if entry.symbol.binding.linkage == Linkage::Private { ".L" } else { "" };
    match name.strip_prefix('\u{1}') {
        Some(verbatim) => verbatim.into(),
        None if name.is_empty() => format!("{prefix}__unnamed_{}", entry.rank.first().copied().unwrap_or(id.0)).into(),
        None if prefix.is_empty() => name.clone(),
        None => format!("{prefix}{name}").into(),
    }
}
