//! An input's unsplit group: taking it out of the input, and compiling it in one piece.

use optd_jobs::{
    Binding, Blob, Emit, Extracted, Failure, Level, Linkage, Piece, Reference, UnsplitMember, Uses, Visibility, job,
    placeholder,
};
use rustc_hash::FxHashMap;

use crate::global::Global;
use crate::input::{self, Verify};
use crate::ir::Ir;
use crate::machine::Machines;
use crate::shim::{self, Extraction, Handle};
use crate::unit::{expand, refused};
use crate::{lto, sanitizers};

pub fn extract(machines: &mut Machines, job: &job::Extract) -> Result<(Extracted, Ir), Failure> {
    let (options, bytes) = (&job.options, expand(&job.input)?);
    let mut ir = input::load_lazily(&bytes).map_or_else(|| input::load(&bytes, Verify::AllButBodies), Ok)?;
    if options.strip_debug_info && shim::has_debug_info(ir.native()) {
        ir.materialize().map_err(refused)?;
        ir.strip_debug_info();
    }
    lto::forget_kind(&ir, options);
    machines.for_module(&ir, options)?;
    input::evaluate_constructors(&mut ir, options);
    sanitizers::mark_input(&ir, options);
    let inlines = options.passes.is_none();
    let optimizes = inlines && options.level != Level::O0;
    if optimizes {
        shim::infer_library_attributes(ir.growing());
    }

    let wanted = Extraction { definitions: &job.definitions, spelled: &job.spelled, inlines, optimizes };
    let mut problem = String::new();
    let members = shim::reduce_to_group(ir.changing(), &wanted, &mut problem);
    if let Some(problem) = problem.lines().next() {
        return Err(refused(problem));
    }
    // Bitcode lists what its context has interned, such as the kinds of metadata in other functions. Text does not.
    let fresh = Ir::parse(&ir.to_text()).map_err(|error| refused(error.message))?;
    Ok((Extracted { bitcode: Blob::compressed(&fresh.to_bitcode()), members }, ir))
}

pub fn compile(job: &job::CompileUnsplit) -> Result<(Piece, Ir), Failure> {
    let mut ir = Ir::parse(&expand(&job.bitcode)?).map_err(|error| refused(error.message))?;
    ir.materialize().map_err(refused)?;
    let program = ir.sibling();
    shim::decode_settings(program.growing(), &expand(&job.settings.encoded)?, 0);
    shim::copy_settings(program.native(), ir.growing());
    ir.shadowed.clone_from(&job.settings.shadowed);

    let name = |(member, position): (&UnsplitMember, usize)| {
        member.name.as_deref().map_or_else(|| placeholder(position), str::to_owned)
    };
    let names: Vec<String> = job.members.iter().zip(0..).map(name).collect();
    let working_names = name_for_passes(&mut ir, &names)?;
    bind(&mut ir, &job.members, &working_names);
    ir.verify().map_err(refused)?;

    let machine = Machines::unshared(&ir, &job.options)?;
    machine.run_unsplit(&mut ir, &job.options);
    let (mut survivors, mut final_names, mut references) = (Vec::new(), Vec::new(), Vec::new());
    for ((global, name), symbol) in find(&ir, &working_names).into_iter().zip(names).zip(0..) {
        if let Some(global) = global {
            // Passes must not know that it is a static, since it has callers elsewhere. The code generator must.
            if job.members[symbol as usize].only_called {
                global.bind(Binding {
                    linkage: Linkage::Internal,
                    visibility: Visibility::Default,
                    ..global.binding()
                });
            }
            survivors.push(global.handle());
            final_names.push(name);
            references.push(Reference::new(symbol, Uses::ESCAPES));
        }
    }
    rename(&mut ir, &survivors, &final_names)?;

    let captions = sanitizers::add_to_piece(&machine, &mut ir, &job.options, false);
    let object = Blob::compressed(&machine.emit(&mut ir, Emit::Object)?);
    Ok((Piece { object, references, captions, warnings: ir.take_diagnostics()? }, ir))
}

/// Gives the members their names in the program. A coroutine keeps its own for now, since splitting it puts that into
/// the debug info of its parts.
fn name_for_passes(ir: &mut Ir, names: &[String]) -> Result<Vec<String>, Failure> {
    let members: Vec<_> = ir.globals().filter(|global| !global.binding().linkage.is_local()).collect();
    if members.len() != names.len() {
        return Err(refused("an unsplit group has other members than its job"));
    }
    let working_name = |(global, name): (&Global<'_>, &String)| {
        let own = global.has_attribute("presplitcoroutine").then(|| global.linkage_name());
        own.filter(|own| !own.is_empty() && name.starts_with(optd_jobs::PLACEHOLDER_PREFIX)).unwrap_or(name.clone())
    };
    let working_names: Vec<String> = members.iter().zip(names).map(working_name).collect();
    let members: Vec<_> = members.into_iter().map(Global::handle).collect();
    rename(ir, &members, &working_names)?;
    Ok(working_names)
}

fn rename(ir: &mut Ir, globals: &[Handle], names: &[String]) -> Result<(), Failure> {
    let is_done = shim::rename_all(ir.changing(), globals, names);
    if is_done { Ok(()) } else { Err(refused("two symbols of an unsplit group have one name")) }
}

/// Passes delete some members.
fn find<'ir>(ir: &'ir Ir, names: &[String]) -> Vec<Option<Global<'ir>>> {
    let by_name: FxHashMap<&[u8], Global<'ir>> = ir.globals().map(|global| (global.name(), global)).collect();
    names.iter().map(|name| by_name.get(name.as_bytes()).copied()).collect()
}

fn bind(ir: &mut Ir, members: &[UnsplitMember], names: &[String]) {
    let is_emitted =
        |member: &UnsplitMember| member.is_subject && member.binding.linkage != Linkage::AvailableExternally;
    let others = find(ir, names).into_iter().zip(members).filter(|(_, member)| !is_emitted(member));
    let others: Vec<_> = others.filter_map(|(global, _)| Some(global?.handle())).collect();
    shim::leave_to_others(ir.changing(), &others);

    let (mut retained, mut kept) = (Vec::new(), Vec::new());
    for (global, member) in find(ir, names).into_iter().zip(members) {
        let Some(global) = global else { continue };
        if is_emitted(member) {
            global.bind(member.binding);
            global.leave_comdat();
            if let Some(comdat) = &member.comdat {
                global.join_comdat(comdat);
            }
        } else {
            global.bind(as_seen_from_here(member.binding, global));
        }
        if member.retained && is_emitted(member) && member.binding.linkage != Linkage::Appending {
            retained.push(global.handle());
        // A declaration that only assembly uses still gives its symbol a visibility.
        } else if is_emitted(member) && member.binding.linkage.is_discardable() || global.is_unused_declaration() {
            kept.push(global.handle());
        }
    }
    shim::retain(ir.growing(), &retained, true);
    shim::retain(ir.growing(), &kept, false);
}

/// The binding of a member that another piece defines, or that nothing in the program does.
fn as_seen_from_here(program: Binding, global: Global<'_>) -> Binding {
    let own = global.binding();
    let linkage = match program.linkage {
        _ if global.is_defined() => Linkage::AvailableExternally,
        Linkage::ExternalWeak => Linkage::ExternalWeak,
        _ => Linkage::External,
    };
    let unnamed_address = if own.unnamed_address == 2 { 2 } else { program.unnamed_address };
    Binding { linkage, unnamed_address, constant: own.constant, ..program }
}
