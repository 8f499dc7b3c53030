//! Brings a trace up to date with a build, at the cost of what that build changed.

use optd_jobs::{Digest, Kind, Name};
use rustc_hash::FxHashMap;

use super::revision::Revision;
use super::trace::{Solved, Trace, Traced, TracedJob};
use crate::graph::{Defined, Facets, Form, Place, SymbolId, fingerprint};
use crate::phases::solve::solver_id;
use crate::plan::manifest::Role;
use crate::program::Program;
use crate::statistics::Stage;

fn displace_all(trace: &mut Trace) -> FxHashMap<SymbolId, Box<Traced>> {
    std::mem::take(&mut trace.symbols).into_values().filter_map(|(id, symbol)| Some((id, symbol?))).collect()
}

pub fn follow(trace: &mut Trace, program: &Program) -> Revision {
    let graph = &program.graph;
    let comparable = trace.serial == program.serial;
    let (mut written, mut displaced) = if comparable {
        (graph.changed(Facets::DECLARATION | Facets::JOBS), Default::default())
    } else {
        (graph.ids().collect(), displace_all(trace))
    };
    // An unsplit group has one job for all its functions.
    for piece in graph.order.iter().flat_map(|&input| program.unsplit.0.pieces(input)) {
        let subjects = piece.manifest.members.iter().filter(|shown| shown.role == Role::Subject);
        written.extend(subjects.map(|shown| shown.symbol));
    }
    written.sort_unstable();
    written.dedup();
    for &id in &written {
        let old = std::mem::replace(&mut trace.symbols[id], describe(program, id).map(Box::new));
        displaced.extend(old.map(|old| (id, old)));
    }
    for id in graph.changed(Facets::NAME) {
        if let Some(literal) = &mut trace.symbols[id] {
            literal.name = graph.name(id).clone();
        }
    }
    trace.serial = program.serial.wrapping_add(1);
    (trace.settings, trace.gpu) = (fingerprint(&graph.settings), graph.settings.gpu);
    trace.inputs = graph.order.iter().map(|input| graph.slots[input].ids.clone()).collect();
    trace.module_keys = program.module_keys().collect();
    Revision::new(trace, written, displaced, comparable)
}

/// For a program that one job has compiled.
pub fn follow_whole(trace: &mut Trace, functions: &[Name], key: Digest) -> Revision {
    let displaced = displace_all(trace);
    let written: Vec<SymbolId> = (0..functions.len() as u32).map(SymbolId).collect();
    *trace = Trace { inputs: vec![written[..].into()], module_keys: vec![key], ..Trace::default() };
    for (&id, name) in written.iter().zip(functions) {
        let (identity, jobs, solved, rebuild) = Default::default();
        let (name, kind) = (name.clone(), Kind::Function);
        trace.symbols[id] =
            Some(Box::new(Traced { name, identity, kind, defined: true, is_literal: false, jobs, solved, rebuild }));
    }
    Revision::new(trace, written, displaced, false)
}

fn describe(program: &Program, id: SymbolId) -> Option<Traced> {
    let (graph, declaration) = (&program.graph, program.graph.declaration(id));
    let place = Some(graph.place(id)).filter(|&place| place != Place::Nowhere)?;
    let own = program.tasks(id).map(|(stage, task)| TracedJob {
        stage,
        key: task.key,
        members: task.manifest.members.clone(),
        omitted: task.manifest.omitted.clone(),
    });
    let group =
        graph.home(id).filter(|_| declaration.defined == Defined::Unsplit).map(|home| program.unsplit.0.pieces(home));
    let shared = |key| TracedJob { stage: Stage::Unsplit, key, members: Default::default(), omitted: None };
    Some(Traced {
        name: graph.name(id).clone(),
        identity: graph.identity(id),
        kind: declaration.kind,
        defined: declaration.is_defined() && matches!(place, Place::Input { .. }),
        is_literal: declaration.is_literal(),
        jobs: own.chain(group.into_iter().flatten().map(|piece| shared(piece.done.key))).collect(),
        solved: solved(program, id).map(Box::new),
        rebuild: None,
    })
}

fn solved(program: &Program, id: SymbolId) -> Option<Solved> {
    let graph = &program.graph;
    let concluded = graph.at(id, Form::Solved).filter(|_| graph.has(id, Form::Solved)).map(|version| {
        let targets = version.references.iter().fold(0, |all, edge| fingerprint((all, graph.identity(edge.symbol))));
        fingerprint((targets, &version.header, &version.body))
    });
    Some(Solved {
        record: program.solution.record_digest(id)?,
        bindings: graph.at(id, Form::Analyzed)?.references.iter().map(|edge| edge.symbol).collect(),
        inputs: program.solution.solver.function(solver_id(id))?.inputs().clone(),
        concluded,
    })
}
