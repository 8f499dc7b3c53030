//! Adds the checks of the sanitizers that the options name, after all other passes. See `shim/sanitizers.cpp`.

use optd_jobs::{Caption, Options, Sanitizers, StackSlot};

use crate::clock;
use crate::ir::Ir;
use crate::machine::Machine;
use crate::shim::{self, CaptionKind, Sanitizing};

fn wanted(sanitizers: &Sanitizers) -> Sanitizing<'_> {
    let address = sanitizers.address;
    Sanitizing {
        address: address.is_some(),
        recover: address.is_some_and(|it| it.recover),
        use_after_scope: address.is_some_and(|it| it.use_after_scope),
        use_after_return: address.map_or(0, |it| it.use_after_return),
        odr_indicators: address.is_some_and(|it| it.odr_indicators),
        thread: sanitizers.thread,
        coverage_level: sanitizers.coverage_level,
        coverage: &sanitizers.coverage,
    }
}

/// Notes on an input's functions what their pieces could not tell.
pub fn mark_input(ir: &Ir, options: &Options) {
    if options.sanitizers.as_ref().is_some_and(|it| it.address.is_some()) {
        shim::mark_constructors(ir.growing());
    }
}

pub fn add_to_module(machine: &Machine, ir: &mut Ir, options: &Options) {
    if let Some(sanitizers) = &options.sanitizers {
        ir.name_after_source();
        clock::passes(|| shim::sanitize_module(machine.native(), ir.changing(), &wanted(sanitizers)));
    }
}

/// The piece that `has_notes` starts the runtimes for all.
pub fn add_to_piece(machine: &Machine, ir: &mut Ir, options: &Options, has_notes: bool) -> Vec<Caption> {
    let Some(sanitizers) = &options.sanitizers else { return Vec::new() };
    let (module, shadowed) = ir.changing_with_shadowed();
    let found =
        clock::passes(|| shim::sanitize_piece(machine.native(), module, shadowed, &wanted(sanitizers), has_notes));
    let slot = |shim::StackSlot { offset, size, name, lines }| StackSlot { offset, size, name, lines };
    let caption = |shim::Caption { kind, name, frame }| match kind {
        CaptionKind::Name => Caption::Name(name),
        CaptionKind::Frame => Caption::Frame(frame.into_iter().map(slot).collect()),
        _ => Caption::Source,
    };
    found.into_iter().map(caption).collect()
}
