//! An input's debug info, which stays behind while its bodies go to jobs with stand-ins. See `shim/debug.h`.

use cxx::UniquePtr;
use optd_jobs::{Blob, DebugSource, Description, Failure, Fallback, Reason, Share, SourceLine, SourceMap, Unit};

use crate::describe::Describer;
use crate::global::Global;
use crate::input::{self, Verify};
use crate::ir::Ir;
use crate::machine::Machine;
use crate::shim::{self, Handle};
use crate::unit::{self, expand};

/// Notes what each stand-in stands for, as the bodies of `input` are encoded.
pub struct Catalog<'ir> {
    native: UniquePtr<shim::Catalog>,
    input: &'ir Ir,
}

impl<'ir> Catalog<'ir> {
    /// `None` for a module without debug info.
    pub fn open(input: &'ir Ir, optimizing: bool) -> Result<Option<Self>, Fallback> {
        if !shim::has_debug_info(input.native()) {
            return Ok(None);
        }
        let mut obstacle = String::new();
        let native = shim::open_catalog(input.growing(), optimizing, &mut obstacle);
        if native.is_null() {
            return Err(Fallback::new(Reason::DebugInfo, format!("the module has {obstacle}")));
        }
        Ok(Some(Self { native, input }))
    }

    pub fn raw(&self) -> *mut shim::Catalog {
        self.native.as_mut_ptr()
    }

    fn symbols(&self) -> Vec<Handle> {
        self.input.globals().map(Global::handle).collect()
    }

    /// Call it once every body has been encoded. It leaves the input's debug info unfit for anything else.
    pub fn describe(self, machine: &Machine) -> Result<Description, Fallback> {
        let described =
            shim::describe_debug_info(&self.native, machine.native(), self.input.growing(), &self.symbols());
        if let Some(problem) = described.problem.lines().next() {
            return Err(Fallback::new(Reason::DebugInfo, format!("the debug info cannot be written apart: {problem}")));
        }
        let line = |shim::SourceLine { file, number, first_column }| SourceLine { file, number, first_column };
        let legend = |shim::Legend { subprogram, file, lines, columns, locals }| SourceMap {
            subprogram,
            file,
            lines: lines.into_iter().map(line).collect(),
            columns,
            locals,
        };
        Ok(Description {
            skeleton: Blob::compressed(&described.skeleton),
            source_maps: described.legends.into_iter().map(legend).collect(),
            subprograms: described.subprograms.iter().map(|number| number.checked_sub(1)).collect(),
        })
    }
}

/// Builds a unit's module with the input's own debug info.
pub fn build_restored(unit: &Unit, source: &DebugSource) -> Result<Ir, Failure> {
    let ([input], [members]) = (&source.inputs[..], &source.symbols[..]) else {
        return Err(unit::refused("debug info comes from other than one input"));
    };
    let bytes = expand(input)?;
    let (input, share) = match input::load_lazily(&bytes) {
        Some(input) => (input, Some(Share::ALL)),
        None => (input::load(&bytes, Verify::AllButBodies)?, None),
    };
    let catalog = Catalog::open(&input, false).map_err(Failure::Refused)?;
    let catalog = catalog.ok_or_else(|| unit::refused("the input has lost its debug info"))?;
    Describer::of_module(input.globals(), Some(&catalog)).symbols(share).map_err(Failure::Refused)?;

    let joined = unit::build_in(input.sibling(), unit)?;
    let symbols = catalog.symbols();
    let globals = unit::members(&joined, unit);
    let global = |symbol: usize| *globals.get((*members.get(symbol)?)? as usize)?;
    let none = Handle { global: std::ptr::null_mut() };
    let heirs: Vec<_> = (0..symbols.len()).map(|symbol| global(symbol).map_or(none, Global::handle)).collect();
    let origins: Vec<_> = source.origins.iter().map(|&(_, origin)| origin).collect();
    shim::restore_debug_info(&catalog.native, joined.growing(), &origins, &symbols, &heirs);
    Ok(joined)
}
