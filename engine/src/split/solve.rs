//! The `solve` step: carries constants and ranges across calls, from the records alone, and puts what follows from
//! them into the bodies.
//!
//! `simplify` is keyed on the resulting body. So inputs that change without changing the conclusions rebuild
//! nothing, and a call behind a branch that is decided false is no dependency.

use std::sync::Arc;
use std::time::Instant;

use optd_jobs::{Change, Job, Kind, Linkage, Name, Reply, Uses, wire};
use optd_passes::{Conclusions, Constant, Definition, FunctionSymbol, Slot, Solver};
use rustc_hash::{FxHashMap, FxHashSet};

use super::compose::{Composer, Purpose};
use super::program::{Entry, Form, SymbolId};
use super::tracer::is_anonymous;
use super::{Build, imports};
use crate::build::Facts;
use crate::memo::Memo;
use crate::runner::{Stop, mismatched_reply};
use crate::statistics::Stage;
use crate::trace::Solved;

fn solver_id(id: SymbolId) -> optd_passes::SymbolId {
    optd_passes::SymbolId(id.0)
}

/// The solver knows addresses by name, and a literal's own name changes whenever another is added above it.
fn stable_name(entry: &Entry) -> Name {
    match entry.at(Form::Input).filter(|_| is_anonymous(entry)) {
        Some(literal) => format!("literal.{:08x}", literal.definition.body.digest().abbreviated()).into(),
        None => entry.symbol.name.clone(),
    }
}

impl Build<'_, '_> {
    pub(super) fn solve(&mut self, memo: &mut Memo) -> Result<(), Stop> {
        let begun = Instant::now();
        let census = self.take_census(Form::Analyzed);
        let program = &self.program;
        let functions = census.reachable.iter().copied().filter(|&id| program[id].is_function());
        // The solver does not see the calls of a function that a pass created.
        let unrecorded = functions.clone().filter(|id| !self.records.contains_key(id));
        let unseen_calls: FxHashSet<SymbolId> =
            unrecorded.flat_map(|id| program.references(id, Form::Analyzed)).map(|(id, _)| id).collect();

        let mut symbols: Vec<_> = program.ids().map(|id| self.solver_symbol(id)).collect();
        let mut records = FxHashMap::default();
        for (id, encoded) in functions.filter_map(|id| Some((id, self.records.get(&id)?))) {
            let record = match memo.records.get(&encoded.digest()) {
                Some(record) => record.clone(),
                None => {
                    Arc::new(encoded.bytes().and_then(|bytes| wire::decode(&bytes)).map_err(|_| mismatched_reply())?)
                }
            };
            records.insert(encoded.digest(), record.clone());
            symbols[id.index()].definition = Definition::Function(FunctionSymbol {
                record,
                digest: encoded.digest().0,
                bindings: program.references(id, Form::Analyzed).map(|(used, _)| solver_id(used)).collect(),
                all_callers_known: census.all_callers_known(program, id) && !unseen_calls.contains(&id),
                exact_definition: program[id].symbol.exact,
            });
        }
        memo.records = records;
        let count = symbols.len();
        let names = symbols.iter().map(|symbol| symbol.name.clone()).collect();
        let mut symbols = symbols.into_iter();
        for index in 0..std::mem::replace(&mut memo.symbols, names).len().max(count) {
            memo.solver.set(optd_passes::SymbolId::new(index), symbols.next());
        }
        let update = memo.solver.solve();

        for (&id, record) in &self.records {
            if let Some(function) = memo.solver.function(solver_id(id)) {
                let bindings = program.references(id, Form::Analyzed).map(|(used, _)| used.0).collect();
                self.tracer.solved.push((
                    id,
                    Solved { record: record.digest(), bindings, inputs: function.inputs().clone(), concluded: None },
                ));
            }
        }
        let counters = &mut self.runner.counters.solver;
        counters.expressions_forgotten += update.counters.expressions_forgotten;
        counters.expressions_kept += update.counters.expressions_kept;
        counters.solve_seconds += begun.elapsed().as_secs_f64();
        Ok(())
    }

    /// A symbol as the solver sees it, unless it is a function that can run.
    fn solver_symbol(&self, id: SymbolId) -> optd_passes::Symbol {
        let entry = &self.program[id];
        let symbol = &entry.symbol;
        let value = || {
            let address = self.program.references(id, Form::Input).find(|(_, uses)| uses.contains(Uses::WHOLE));
            symbol.scalar.clone().or(address.map(|(target, _)| Constant::Address(solver_id(target))))
        };
        let is_object = matches!(symbol.kind, Kind::Function | Kind::Variable);
        // A static in a comdat may be discarded, so nothing outside its group may come to mention it.
        let is_confined = entry.is_local() && symbol.comdat.is_some();
        optd_passes::Symbol {
            name: stable_name(entry),
            definition: (entry.is_constant() && symbol.plain_data)
                .then(value)
                .flatten()
                .map_or(Definition::Opaque, Definition::Global),
            propagate_address: is_object && !symbol.thread_local && !is_confined && !entry.is_declared_by_pass(),
            non_null: is_object && symbol.binding.linkage != Linkage::ExternalWeak,
        }
    }

    fn may_be_inlined(&self, caller: SymbolId, slot: Slot) -> bool {
        let callee = self.program.references(caller, Form::Analyzed).nth(slot.index());
        callee.is_some_and(|(callee, _)| callee != caller && imports::is_small(&self.program[callee]))
    }

    pub(super) fn conclude(&mut self, solver: &Solver, facts: Facts) -> Result<(), Stop> {
        for function in self.program.ids() {
            let Some(solved) = solver.function(solver_id(function)) else { continue };
            let (mentioned, change) = if facts == Facts::Checked {
                let Some(mut claims) = Some(solved.claims()).filter(|claims| !claims.is_empty()) else { continue };
                (claims.localize(), Change::Assert(claims))
            } else {
                let small_arguments = solved.small_arguments(|slot| self.may_be_inlined(function, slot));
                let mut conclusions = Conclusions { small_arguments, ..solved.conclusions() };
                if conclusions.is_empty() {
                    continue;
                }
                (conclusions.localize(), Change::Apply(conclusions))
            };
            let mut composer =
                Composer::new(&self.program, Purpose::Analysis, Form::Analyzed, &self.with_labels(function));
            let addresses = mentioned.iter().map(|symbol| composer.declare(SymbolId(symbol.0)) as u32).collect();
            let (unit, cast) = composer.finish(None)?;
            self.start(Stage::Solve, 0, (Job::Conclude { unit, change, addresses }, cast));
        }
        while let Some(done) = self.runner.next()? {
            let cast = self.claim(&done)?;
            let Reply::Optimized(result) = done.reply else { return Err(mismatched_reply()) };
            self.record(Form::Solved, &cast, result)?;
        }
        Ok(())
    }
}
