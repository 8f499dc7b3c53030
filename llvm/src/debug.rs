//! An input's debug info, which stays behind while its bodies go to jobs with stand-ins. See `shim/debug.h`.

use cxx::UniquePtr;
use optd_jobs::{Blob, Description, Fallback, Reason, SourceLine, SourceMap};

use crate::global::Global;
use crate::ir::Ir;
use crate::machine::Machine;
use crate::shim::{self, Handle};

/// Notes what each stand-in stands for, as the bodies of `input` are encoded.
pub struct Catalog<'ir> {
    native: UniquePtr<shim::Catalog>,
    input: &'ir Ir,
}

impl<'ir> Catalog<'ir> {
    /// `None` for a module without debug info.
    pub fn open(input: &'ir Ir, tracks_assignments: bool, splits: bool) -> Result<Option<Self>, Fallback> {
        if !shim::has_debug_info(input.native()) {
            return Ok(None);
        }
        let mut obstacle = String::new();
        let native = shim::open_catalog(input.growing(), tracks_assignments, splits, &mut obstacle);
        if native.is_null() {
            return Err(Fallback::new(Reason::DebugInfo, format!("the module has {obstacle}")));
        }
        Ok(Some(Self { native, input }))
    }

    pub fn native(&self) -> &UniquePtr<shim::Catalog> {
        &self.native
    }

    pub fn symbols(&self) -> Vec<Handle> {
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
        let source_map = |shim::SourceMap { subprogram, file, lines, columns, locals }| SourceMap {
            subprogram,
            file,
            lines: lines.into_iter().map(line).collect(),
            columns,
            locals,
        };
        Ok(Description {
            skeleton: Blob::compressed(&described.skeleton),
            source_maps: described.source_maps.into_iter().map(source_map).collect(),
            subprograms: described.subprograms.iter().map(|number| number.checked_sub(1)).collect(),
            split_file: described.split_file,
        })
    }
}
