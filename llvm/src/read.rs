//! The `read` step: parses an input and takes it apart into symbols.

use optd_jobs::{
    AssemblySymbol, Blocks, DebugInfo, Emit, Failure, Fallback, Level, Module, Options, Patch, Reading, Reason,
    Relocation, Settings, Share, Split, Syntax,
};

use crate::debug::Catalog;
use crate::describe::{Describer, Selection, blob};
use crate::input::{self, Verify};
use crate::instrumentation::Expected;
use crate::ir::Ir;
use crate::machine::{Machine, Machines, acts_as_opt, is_gpu};
use crate::{bitcode, blocks, flags, lto, sanitizers, shim};

const ALL_OPTNONE: &str = "every function is marked optnone, so nothing gets optimized; \
    write the IR with `clang -O2 -Xclang -disable-llvm-passes -emit-llvm -c`";

/// Also returns the parsed module, which takes a while to free: the reply should not wait for that.
///
/// What cannot be shared is read by the first share, and the others reply with nothing.
pub fn read(
    machines: &mut Machines,
    options: &Options,
    input: &[u8],
    for_analysis: bool,
    share: Share,
) -> Result<(Reading, Ir), Failure> {
    let share = worthwhile(share, input);
    let lazy = (!for_analysis && options.older_clang.is_none() && share.index < share.count)
        .then(|| load_lazily(input))
        .flatten();
    let lazy = lazy.filter(|ir| !options.strip_debug_info || !shim::has_debug_info(ir.native()));
    // Debug info is described in one go, and each body brings some of its own.
    let is_shared = share.count > 1 && lazy.as_ref().is_some_and(|ir| !shim::has_debug_info(ir.native()));
    if !is_shared && share.index > 0 {
        return Ok((Reading::Nothing, lazy.unwrap_or_else(Ir::empty)));
    }
    if let Some(mut ir) = lazy {
        let selection = Selection { share: if is_shared { share } else { Share::ALL }, except: &[] };
        let mut module = describe(machines, options, &mut ir, false, Some(selection))?;
        // Whatever stands in the way of splitting is looked into with all the bodies at hand.
        if let Ok(split) = &mut module.split
            && !may_have_broken_debug_info(split)
        {
            if share.index == 0 && !shim::has_debug_info(ir.native()) && blocks::tell_all(options) {
                split.blocks = bitcode::scan(input).and_then(|scan| blocks::of(scan, &ir, options));
            }
            return Ok((if is_shared { Reading::Share(module) } else { Reading::Whole(module) }, ir));
        }
    }
    let mut ir = input::load(input, if for_analysis { Verify::Everything } else { Verify::AllButBodies })?;
    let change = options.older_clang.map(|release| (release, shim::find_abi_change(ir.native(), release)));
    if let Some((release, what)) = change.filter(|(_, what)| !what.is_empty()) {
        return Err(Failure::OtherAbi(format!("{what}, which clang {release} may compile in another way")));
    }
    if for_analysis || options.strip_debug_info {
        ir.strip_debug_info();
    }
    Ok((Reading::Whole(describe(machines, options, &mut ir, for_analysis, None)?), ir))
}

/// Reads as [`read`] does, but for the functions whose blocks are among the `earlier` ones. `None` in any doubt.
pub fn reread(machines: &mut Machines, options: &Options, input: &[u8], earlier: &Blocks) -> Option<(Patch, Ir)> {
    let (scan, ir) = blocks::scan_while(input, || load_lazily(input));
    let (scan, mut ir) = (scan?, ir.filter(|ir| !shim::has_debug_info(ir.native()))?);
    let kept = blocks::kept(&scan, earlier, options)?;
    let except: Vec<u32> = kept.iter().map(|&(block, _)| scan.bodies[block as usize].symbols[0]).collect();
    let selection = Selection { share: Share::ALL, except: &except };
    let mut module = describe(machines, options, &mut ir, false, Some(selection)).ok()?;
    module.split.as_mut().ok()?.blocks = Some(blocks::of(scan, &ir, options)?);
    Some((Patch { module, kept }, ir))
}

fn load_lazily(input: &[u8]) -> Option<Ir> {
    // What a type test is for shows only in the bodies.
    input::load_lazily(input).filter(|ir| !ir.globals().any(lto::is_type_test))
}

/// The encoder refuses that. It is then dropped from the whole module, which takes the verifier.
fn may_have_broken_debug_info(split: &Split) -> bool {
    !matches!(split.debug, DebugInfo::Absent) && split.refusals.iter().any(|(_, why)| why.reason == Reason::UnknownIr)
}

/// Every share parses all that is not a body. There are only so many shares that this at most doubles the work.
fn worthwhile(share: Share, input: &[u8]) -> Share {
    let bodies = if share.count > 1 { shim::bytes_in_bodies(input) } else { 0 };
    let most = bodies / input.len().saturating_sub(bodies).max(1) + 1;
    Share { count: most.min(share.count as usize) as u32, ..share }
}

fn describe(
    machines: &mut Machines,
    options: &Options,
    ir: &mut Ir,
    for_analysis: bool,
    selection: Option<Selection<'_>>,
) -> Result<Module, Failure> {
    lto::forget_kind(ir, options);
    let machine = machines.for_module(ir, options)?;
    let is_loaded = input::evaluate_constructors(ir, options);
    sanitizers::mark_input(ir, options);
    let mut warnings = ir.take_diagnostics()?;

    let functions: Vec<_> = ir.globals().filter(|global| global.has_body()).collect();
    // clang leaves `optnone` off what must be inlined and off the helpers that it makes up.
    let mut written = functions.iter().filter(|f| !f.has_attribute("alwaysinline") && !f.binding().linkage.is_local());
    let unoptimizable = written.clone().next().is_some() && written.all(|function| function.has_attribute("optnone"));
    if unoptimizable && options.level != Level::O0 {
        warnings.push(ALL_OPTNONE.into());
    }
    warnings.extend(flags::idle(options, machine.is_gpu).map(str::to_owned));

    let mut suitable = is_loaded.then_some(()).ok_or_else(|| Fallback::new(Reason::UnknownIr, "a body is damaged"));
    if !for_analysis && is_loaded {
        let expected = Expected::of(ir, options);
        warnings.extend(expected.warnings());
        suitable = expected.check_none_is_due().and_then(|()| check_suitable(ir, options));
    }
    let top_level_includes = includes_a_file(&ir.assembly());
    let split = suitable.and_then(|()| split(ir, &machine, options, selection));
    let includes_files = top_level_includes || statements_include_files(ir, &split);
    Ok(Module {
        functions: functions.iter().map(|function| String::from_utf8_lossy(function.name()).into()).collect(),
        warnings,
        includes_files,
        split: if includes_files { Err(Fallback::new(Reason::AsmInclude, "assembly includes a file")) } else { split },
    })
}

fn check_suitable(ir: &Ir, options: &Options) -> Result<(), Fallback> {
    if !shim::is_splittable_target(&ir.triple()) && !is_gpu(&ir.triple()) && !acts_as_opt(options) {
        return Err(Fallback::new(
            Reason::Target,
            format!("{} is neither x86-64 or AArch64 ELF nor a GPU", ir.triple()),
        ));
    }
    if ir.has_flag("ProfileSummary") && options.profile.is_none() || ir.has_flag("CSProfileSummary") {
        return Err(Fallback::new(Reason::Profile, "the module carries a profile"));
    }
    if acts_as_opt(options) { Ok(()) } else { lto::check_tests_no_types(ir) }
}

fn split(ir: &Ir, machine: &Machine, options: &Options, selection: Option<Selection<'_>>) -> Result<Split, Fallback> {
    machine.fates()?;
    if options.level != Level::O0 && options.passes.is_none() {
        shim::infer_library_attributes(ir.growing());
    }
    if options.passes.is_none() && ir.triple().starts_with("amdgcn") {
        // Its calls are lowered only in the joined module, and each must still name its own format then.
        ir.globals().filter(|global| global.name() == b"printf").for_each(|printf| printf.add_attribute("nomerge"));
    }

    let landing_pads = ir.has_flag("cf-protection-branch")
        || ir.globals().any(|function| function.has_string_attribute("branch-target-enforcement"));

    // Dropping a body makes its function external.
    let mut shadowed = shim::shadowed_library_functions(ir.native());
    shadowed.sort_unstable();

    let tracks_assignments = options.level != Level::O0 && options.prelink.is_none() && !options.postlink;
    let catalog = Catalog::open(ir, tracks_assignments, options.split_dwarf.is_some())?;
    let mut describer = Describer::of_module(ir.globals(), catalog.as_ref());
    describer.hoists = options.level != Level::O0 && options.passes.is_none() && !machine.is_gpu;
    let (symbols, refusals) = (describer.symbols(selection)?, describer.refusals);
    let is_assembled = options.emit == Emit::Object && shim::is_splittable_target(&ir.triple());
    let debug = match catalog {
        Some(catalog) if is_assembled => DebugInfo::Described(catalog.describe(machine)?.into()),
        Some(_) => DebugInfo::LeftInInput,
        None => DebugInfo::Absent,
    };

    let module_blob =
        |encoded| blob(encoded).map_err(|what| Fallback::new(Reason::UnknownIr, format!("the module has {what}")));
    let executable = ir.integer_flag("PIE Level").is_some_and(|level| level > 0);
    let syntax = if shim::is_x86(&ir.triple()) { Syntax::X86 } else { Syntax::AArch64 };
    // Before LTO it is only passed on, as one of the notes.
    let (assembly, assembly_symbols) = if options.prelink.is_some() { Default::default() } else { take_assembly(ir) };
    Ok(Split {
        settings: Settings {
            encoded: module_blob(shim::encode_settings(ir.native()))?,
            names_target: ir.names_target,
            shared_library: options.relocation != Some(Relocation::Static) && !executable,
            gpu: machine.is_gpu,
            landing_pads,
            takes_holes: shim::is_x86(&ir.triple()),
            shadowed,
        },
        notes: module_blob(shim::encode_notes(ir.native()))?,
        source: ir.source().into(),
        assembly,
        assembly_symbols,
        syntax: shim::is_splittable_target(&ir.triple()).then_some(syntax),
        symbols,
        refusals,
        debug,
        blocks: None,
    })
}

/// Takes the top-level assembly out of the module, and so out of its notes, unless that is harmless there.
fn take_assembly(ir: &Ir) -> (String, Vec<AssemblySymbol>) {
    // libstdc++'s headers pull in the library's initializer with a lone `.globl`.
    let only_declares = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [] => true,
        [".globl" | ".global", name] => {
            name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
                && ir
                    .globals()
                    .all(|global| global.name().strip_prefix(b"\x01").unwrap_or(global.name()) != name.as_bytes())
        }
        _ => false,
    };
    let assembly = ir.assembly();
    if assembly.lines().all(only_declares) {
        return Default::default();
    }
    let mut found = Vec::new();
    if shim::is_splittable_target(&ir.triple()) && !includes_a_file(&assembly) {
        let symbol = |shim::AssemblySymbol { name, is_defined }| AssemblySymbol { name: name.into(), is_defined };
        found.extend(shim::assembly_symbols(ir.native()).into_iter().map(symbol));
        found.sort_unstable();
        // Whatever is wrong with it is reported when it is assembled.
        _ = ir.take_diagnostics();
    }
    ir.remove_assembly();
    (assembly, found)
}

fn includes_a_file(assembly: &str) -> bool {
    let assembly = assembly.to_ascii_lowercase();
    assembly.contains(".incbin") || assembly.contains(".include")
}

/// Whether any assembly but that at the top level does.
fn statements_include_files(ir: &Ir, split: &Result<Split, Fallback>) -> bool {
    match split {
        Ok(split) => {
            let definitions = split.symbols.iter().flat_map(|symbol| &symbol.definition);
            definitions.flat_map(|definition| &definition.assembly).any(|it| includes_a_file(&it.template))
        }
        Err(_) => shim::inline_assembly(ir.native()).iter().any(|template| includes_a_file(template)),
    }
}
