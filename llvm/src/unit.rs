//! Builds a job's module from a [`Unit`], and reads the results back out of it.

use std::collections::BTreeMap;

use optd_jobs::{
    Analysis, Binding, Blob, Content, Failure, Fallback, Inlinable, Kind, Linkage, Member, Optimized, Parameters,
    Reason, Step, Unit, Visibility, placeholder, wire,
};
use rustc_hash::FxHashMap;

use crate::describe::{self, Describer};
use crate::global::Global;
use crate::ir::Ir;
use crate::shim::{self, Handle};

pub fn expand(blob: &Blob) -> Result<std::borrow::Cow<'_, [u8]>, Failure> {
    blob.bytes().map_err(|error| refused(error.to_string()))
}

pub fn refused(detail: impl Into<String>) -> Failure {
    Failure::Refused(Fallback::new(Reason::SplitFailed, detail))
}

fn name(unit: &Unit, index: usize) -> String {
    unit.members[index].name.as_deref().map_or_else(|| placeholder(index), str::to_owned)
}

pub fn build(unit: &Unit) -> Result<Ir, Failure> {
    build_in(Ir::empty(), unit)
}

pub fn build_in(mut ir: Ir, unit: &Unit) -> Result<Ir, Failure> {
    ir.shadowed.clone_from(&unit.settings.shadowed);
    shim::decode_settings(ir.growing(), &expand(&unit.settings.encoded)?, unit.origins);
    if !unit.notes.is_empty() {
        let notes = unit.notes.iter().map(expand).collect::<Result<Vec<_>, _>>()?;
        shim::decode_notes(ir.growing(), &notes.iter().map(|bytes| shim::Span { bytes }).collect::<Vec<_>>());
    }

    let mut globals = Vec::with_capacity(unit.members.len());
    let mut arrays: BTreeMap<String, Vec<Handle>> = BTreeMap::new();
    for (index, member) in unit.members.iter().enumerate() {
        let name = name(unit, index);
        let is_array = member.binding.linkage == Linkage::Appending;
        // Only the first part of an array takes the name. LLVM would make one up for the others that may be in use.
        let unique_name = if is_array && arrays.contains_key(&name) { "" } else { &name };
        // An alias that is not defined here is declared as whatever its header describes.
        let kind = if matches!(member.content, Content::Body(..)) { member.kind } else { Kind::Variable };
        let global = Global::declare(&ir, &expand(&member.header)?, unique_name, kind);
        global.bind(member.binding);
        member.comdat.iter().for_each(|comdat| global.join_comdat(comdat));
        match member.content {
            // On a declaration, LLVM would take this to mean that it calls nothing in the module.
            Content::Hidden => global.remove_attribute("nocallback"),
            Content::Sized => global.initialize_opaquely(),
            Content::Foreign | Content::Slice(_) | Content::Body(..) => {}
        }
        if is_array {
            arrays.entry(name).or_default().push(global.handle());
        }
        globals.push(global);
    }

    // Functions go first: a table of labels needs the blocks to exist.
    for functions in [true, false] {
        for (member, global) in unit.members.iter().zip(&globals) {
            if let (Content::Slice(slice), false) = (&member.content, functions) {
                global.initialize_partly(slice, &globals);
            } else if let Content::Body(body) = &member.content
                && functions == (member.kind == Kind::Function)
                && !global.define(&expand(&body.bytes)?, body, &globals)
            {
                let detail = "an instruction has an unknown flag, or a job has too many lines";
                return Err(Failure::Refused(Fallback::new(Reason::UnknownIr, detail)));
            }
        }
    }

    let retained = unit.members.iter().zip(&globals).filter(|(member, _)| member.retained);
    let retained = retained.filter(|(member, _)| member.binding.linkage != Linkage::Appending);
    let retained: Vec<_> = retained.map(|(_, global)| global.handle()).collect();
    for (name, parts) in arrays.iter().filter(|(_, parts)| parts.len() > 1) {
        if !shim::concatenate(ir.changing(), parts) {
            return Err(refused(format!("the parts of @{name} do not fit together")));
        }
    }
    shim::retain(ir.growing(), &retained, true);
    Ok(ir)
}

/// Finds the members by name, since passes delete some.
pub fn members<'ir>(ir: &'ir Ir, unit: &Unit) -> Vec<Option<Global<'ir>>> {
    let by_name: FxHashMap<&[u8], Global<'ir>> = ir.globals().map(|global| (global.name(), global)).collect();
    (0..unit.members.len()).map(|index| by_name.get(name(unit, index).as_bytes()).copied()).collect()
}

/// Tells the code generator what passes must not know: who the callees are, and that a subject is a static.
pub fn prepare_for_code(ir: &Ir, unit: &Unit) {
    for ((global, member), index) in members(ir, unit).into_iter().zip(&unit.members).zip(0..) {
        let Some(global) = global else { continue };
        global.name_as_callee(index);
        if member.unused.address {
            global.bind(Binding { linkage: Linkage::Internal, visibility: Visibility::Default, ..global.binding() });
        }
    }
}

/// Deletes what the program has no use for, and keeps passes from deleting the subjects, whose users are elsewhere. Returns
/// the imported functions.
pub fn prepare(ir: &Ir, unit: &Unit) -> Vec<Handle> {
    let members = members(ir, unit);
    for (global, member) in members.iter().zip(&unit.members) {
        if let Some(variable) = global.filter(|_| member.unused.value) {
            variable.remove_stores();
        }
    }
    if let Some((Some(function), Member { unused, .. })) = members.first().zip(unit.members.first()) {
        function.forget_parameters(unused.parameters);
        if unused.result {
            function.return_poison();
        }
    }
    let (subjects, context) = members.split_at(unit.subjects as usize);
    let discardable = subjects.iter().flatten().filter(|subject| subject.binding().linkage.is_discardable());
    shim::retain(ir.growing(), &discardable.map(|subject| subject.handle()).collect::<Vec<_>>(), false);
    let imports = context.iter().flatten().filter(|global| global.has_body());
    imports.map(|import| import.handle()).collect()
}

/// Passes poison for what callees ignore. As in LLVM this comes after inlining, whose copies keep those values for a debugger.
pub fn drop_dead_arguments(ir: &Ir, unit: &Unit) {
    for (global, member) in members(ir, unit).into_iter().zip(&unit.members) {
        if let Some(callee) = global.filter(|_| member.unused.parameters != Parameters::default()) {
            callee.pass_poison(member.unused.parameters);
        }
    }
}

/// The subjects as a step has left them, and what passes created for them.
pub fn harvest(ir: &Ir, unit: &Unit, step: Step) -> Result<Optimized, Failure> {
    let members = members(ir, unit);
    let mut describer = Describer::of_unit(&members);
    describer.follows_trails = step < Step::Finish;
    let analyze = step == Step::Analyze;
    let mut subjects = Vec::with_capacity(unit.subjects as usize);
    for subject in &members[..unit.subjects as usize] {
        let lost = || refused("a pass deleted the symbol that it was given");
        let subject = subject.ok_or_else(lost)?;
        let definition = describer.definition(subject).map_err(Failure::Refused)?;
        subjects.push((describe::header(subject).map_err(Failure::Refused)?, definition.ok_or_else(lost)?));
    }
    let mut may_have_loop = false;
    let analysis = members.first().copied().flatten().zip(subjects.first()).filter(|_| analyze).and_then(
        |(function, (_, definition))| {
            let begun = std::time::Instant::now();
            let slots =
                definition.references.iter().filter_map(|reference| describer.global(&members, reference.symbol));
            let record = optd_passes::analyze(&function.lower(&slots.collect::<Vec<_>>(), &definition.immediates)?);
            may_have_loop = record.may_have_loop();
            let record = Blob::compressed(&wire::encode(&record).ok()?);
            Some(Analysis { record, microseconds: begun.elapsed().as_micros() as u64 })
        },
    );
    let created = describer.symbols(None).map_err(Failure::Refused)?;
    if created.iter().any(|symbol| symbol.definition.is_some() && !symbol.binding.linkage.is_local()) {
        return Err(refused("a pass defined an exported symbol"));
    }
    let surroundings = may_have_loop.then(|| surroundings(unit)).flatten();
    let (inlinable, ignored, warnings) = (Inlinable::default(), Parameters::default(), ir.take_diagnostics()?);
    Ok(Optimized { subjects, created, analysis, inlinable, ignored, uniformity: None, surroundings, warnings })
}

/// See [`Optimized::surroundings`].
fn surroundings(unit: &Unit) -> Option<Blob> {
    let mut unit = unit.clone();
    for member in unit.members.iter_mut().filter(|member| matches!(member.content, Content::Body(..))) {
        (member.content, member.binding.linkage) = (Content::Foreign, Linkage::External);
    }
    Some(Blob::compressed(&wire::encode(&unit).ok()?))
}
