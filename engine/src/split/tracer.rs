//! Writes down a build's [`Trace`] as its jobs end.

use std::hash::{BuildHasher, Hash};

use optd_jobs::{Digest, Linkage};
use rustc_hash::FxBuildHasher;

use super::compose::{Cast, Role};
use super::imports::Import;
use super::program::{Entry, Form, Program, SymbolId};
use crate::runner::Done;
use crate::statistics::Stage;
use crate::trace::{Sight, Solved, Trace, Traced};

#[derive(Default)]
pub struct Tracer {
    jobs: Vec<(SymbolId, Stage, Digest, bool)>,
    inputs: Vec<(SymbolId, SymbolId, Sight)>,
    pub module_keys: Vec<Digest>,
    pub solved: Vec<(SymbolId, Solved)>,
}

fn fingerprint(value: impl Hash) -> u32 {
    FxBuildHasher.hash_one(value) as u32
}

pub fn is_anonymous(entry: &Entry) -> bool {
    entry.symbol.binding.linkage == Linkage::Private && entry.symbol.binding.constant
}

/// What tells a symbol from others across edits: its name, or a literal's contents.
fn identity(entry: &Entry) -> u32 {
    match entry.at(Form::Input).filter(|_| is_anonymous(entry)) {
        Some(literal) => fingerprint(&literal.definition.body),
        None => fingerprint(&entry.symbol.name),
    }
}

impl Tracer {
    pub fn note(&mut self, done: &Done, cast: &Cast) {
        let Some(&function) = cast.members.first().filter(|_| done.stage != Stage::Data) else {
            return self.module_keys.push(done.key);
        };
        self.jobs.push((function, done.stage, done.key, done.ran));
        for (&id, role) in cast.members.iter().zip(&cast.roles) {
            let sight = match role {
                Role::Subject => continue,
                Role::Declared => Sight::Declaration,
                Role::Settled => Sight::InferredAttributes,
                Role::Constant => Sight::Value,
                Role::Imported(Import::Ungrown) => Sight::EarlyBody,
                Role::Imported(_) => Sight::Body,
            };
            self.inputs.push((function, id, sight));
        }
    }

    pub fn finish(self, program: &Program) -> Trace {
        let identities: Vec<u32> = program.ids().map(|id| identity(&program[id])).collect();
        let mut symbols: Vec<Traced> = program.ids().map(|id| describe(program, id, &identities)).collect();
        for (function, stage, key, ran) in self.jobs {
            let traced = &mut symbols[function.index()];
            traced.keys.push((stage, key));
            traced.ran.extend(stage.step().filter(|step| ran && !traced.ran.contains(step)));
        }
        for (function, solved) in self.solved {
            let concluded =
                program[function].has(Form::Solved).then(|| version(program, function, Form::Solved, &identities));
            symbols[function.index()].solved = Some(Solved { concluded, ..solved });
        }
        for (function, id, sight) in self.inputs {
            if !program[id].symbol.name.starts_with("llvm.") {
                symbols[function.index()].inputs.push((id.0, sight));
            }
        }
        // Whether a static gets a landing pad is part of what it is shown of itself.
        for id in program.ids().filter(|&id| program[id].only_called) {
            symbols[id.index()].inputs.push((id.0, Sight::Declaration));
        }
        for traced in &mut symbols {
            traced.inputs.sort_unstable();
            traced.inputs.dedup_by_key(|(symbol, _)| *symbol);
        }
        Trace {
            settings: fingerprint(&program.settings),
            gpu: program.settings.gpu,
            symbols,
            module_keys: self.module_keys,
        }
    }
}

fn version(program: &Program, id: SymbolId, form: Form, identities: &[u32]) -> u32 {
    let targets = program.references(id, form).fold(0, |all, (used, _)| fingerprint((all, identities[used.index()])));
    fingerprint((targets, program[id].at(form).map(|version| (&version.header, &version.definition.body))))
}

fn describe(program: &Program, id: SymbolId, identities: &[u32]) -> Traced {
    let entry = &program[id];
    let symbol = &entry.symbol;
    let version = |form| version(program, id, form, identities);
    let declaration = fingerprint((identities[id.index()], &symbol.header, symbol.binding, entry.never_written));
    let contents = fingerprint((declaration, version(Form::Simplified)));
    let early = if entry.is_function() { fingerprint((declaration, version(Form::Solved))) } else { contents };
    let inferred = fingerprint((declaration, entry.at(Form::Simplified).map(|version| &version.header)));
    Traced {
        anonymous: is_anonymous(entry),
        source: fingerprint((symbol.binding, version(Form::Input))),
        sights: [contents, early, contents, inferred, declaration],
        ..Traced::new(symbol.name.clone(), symbol.kind, entry.is_defined() && !entry.is_created())
    }
}
