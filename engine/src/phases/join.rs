//! In place of the pieces: has a worker write IR, assembly or GPU code from all the finished bodies.

use optd_jobs::{Compiled, DebugInfo, DebugSource, Name, Unit, job};
use rustc_hash::{FxHashMap, FxHashSet};

use super::finish::is_output;
use super::link::check_made_up_names;
use super::live::Live;
use super::mode::Mode;
use crate::graph::{Form, Graph, InputId, Origin, Place, SymbolId, View};
use crate::plan::compose::{Composer, Purpose};
use crate::plan::manifest::Manifest;
use crate::request::{Input, bytes_of};
use crate::run::batch::{Done, Executor};
use crate::run::cancel::{Stop, split_failed};
use crate::statistics::Stage;

pub fn join(
    graph: &Graph,
    live: &Live,
    (inputs, mode): (&[Input], &Mode),
    executor: &mut Executor<'_>,
) -> Result<Done<Compiled>, Stop> {
    let mut subjects = Vec::new();
    for &input in &graph.order {
        let is_wanted = |&id: &SymbolId| live.census.is_reachable(id) && is_output(graph.declaration(id), mode);
        let emitted = graph.residents(input).into_iter().filter(is_wanted);
        let first = subjects.len();
        subjects.extend(emitted);
        let versions = subjects[first..].iter().filter_map(|&id| graph.at(id, Form::Structurized));
        check_made_up_names(graph, input, versions.flat_map(|version| &version.references).map(|edge| edge.symbol))?;
    }
    let view = View::new(graph, None);
    let (mut unit, manifest) = Composer::new(&view, Purpose::Output, Form::Structurized, &subjects).finish()?;
    unit.notes = graph.order.iter().map(|input| graph.slots[input].parts.split.notes.clone()).collect();
    name_statics(graph, &mut unit, &manifest);
    let debug = debug_source(graph, inputs, &manifest)?;
    executor.run(Stage::Join, job::Join { options: mode.options.clone(), unit, debug })
}

/// Gives the statics their names back. Where several symbols have one, all but the first get a number, as in `llvm-link`.
fn name_statics(graph: &Graph, unit: &mut Unit, manifest: &Manifest) {
    let mut taken: FxHashSet<Name> = unit.members.iter().filter_map(|member| member.name.clone()).collect();
    let mut statics: Vec<_> =
        unit.members.iter_mut().zip(manifest.members.iter()).filter(|it| it.0.name.is_none()).collect();
    // Assembly may name some, and any that an input named has the better claim than one that a pass created.
    statics.sort_by_key(|(_, shown)| (!graph.declaration(shown.symbol).spelled, graph.birth(shown.symbol)));
    let mut suffix = 0;
    for (member, shown) in statics {
        let mut name = graph.name(shown.symbol).clone();
        while !name.is_empty() && !taken.insert(name.clone()) {
            suffix += 1;
            name = format!("{}.{suffix}", graph.name(shown.symbol)).into();
        }
        member.name = Some(name);
    }
}

/// What the unit needs in order to be written with the inputs' own debug info.
fn debug_source(graph: &Graph, inputs: &[Input], manifest: &Manifest) -> Result<Option<DebugSource>, Stop> {
    let has_debug_info = |input: &InputId| !matches!(graph.slots[input].parts.split.debug, DebugInfo::Absent);
    let described: Vec<InputId> = graph.order.iter().copied().filter(has_debug_info).collect();
    if described.is_empty() {
        return Ok(None);
    }
    let entries: FxHashMap<InputId, u32> = described.iter().copied().zip(0..).collect();
    let origin = |&Origin { function, ordinal }: &Origin| {
        let origin = *graph.source(function)?.definition.as_ref()?.origins.get(ordinal as usize)?;
        Some((*entries.get(&graph.home(function)?)?, origin))
    };
    let origins = manifest.origins.iter().map(origin).collect::<Option<_>>();
    let members: FxHashMap<SymbolId, u32> = manifest.members.iter().map(|shown| shown.symbol).zip(0..).collect();
    let symbols = |&input: &InputId| {
        let slot = &graph.slots[&input];
        let member = |((&id, symbol), index): ((&SymbolId, &optd_jobs::Symbol), u32)| {
            let has_lost = symbol.definition.is_some() && graph.place(id) != (Place::Input { input, index });
            members.get(&id).copied().filter(|_| !has_lost)
        };
        slot.ids.iter().zip(&slot.parts.split.symbols).zip(0..).map(member).collect()
    };
    Ok(Some(DebugSource {
        inputs: bytes_of(inputs, described.iter().map(|input| graph.slots[input].position)).map_err(Stop::Unread)?,
        origins: origins.ok_or_else(|| split_failed("a body has debug info that no input describes"))?,
        symbols: described.iter().map(symbols).collect(),
    }))
}
