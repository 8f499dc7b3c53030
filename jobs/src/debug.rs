//! What an input's debug info says that no job may see: names, types, files, lines and columns.
//!
//! Jobs work on numbered stand-ins, which `llvm/shim/debug.h` describes. An *origin* is a subprogram as one function
//! of the input sees it, so a function that holds no inlined code has one.

use std::sync::Arc;

use bincode::{Decode, Encode};

use crate::Blob;

#[derive(Clone, Debug, Encode, Decode)]
pub enum DebugInfo {
    Absent,
    /// The pieces are joined as IR, which takes it from the input again.
    LeftInInput,
    Described(Arc<Description>),
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Description {
    /// An object with the DWARF for everything but code. It knows symbols by the placeholders of their numbers.
    pub skeleton: Blob,
    /// By origin.
    pub source_maps: Vec<SourceMap>,
    /// By symbol: the number of a function's subprogram in the skeleton.
    pub subprograms: Vec<Option<u32>>,
    /// Where a debugger is to look for the `.dwo` sections. Empty without split DWARF.
    pub split_file: Vec<u8>,
}

impl Description {
    /// About how many bytes of memory it holds.
    pub fn footprint(&self) -> usize {
        let map = |map: &SourceMap| size_of_val(&*map.lines) + size_of_val(&*map.columns) + size_of_val(&*map.locals);
        let tables = size_of_val(&*self.source_maps) + size_of_val(&*self.subprograms);
        self.skeleton.footprint() + tables + self.source_maps.iter().map(map).sum::<usize>()
    }
}

/// What the numbers of one origin stand for. Subprograms, files and locals are numbered as in the skeleton.
#[derive(Clone, Debug, Encode, Decode)]
pub struct SourceMap {
    pub subprogram: u32,
    pub file: u32,
    pub lines: Vec<SourceLine>,
    /// Those of each line in turn.
    pub columns: Vec<u16>,
    /// Variables and labels.
    pub locals: Vec<u32>,
}

#[derive(Clone, Copy, Debug, Encode, Decode)]
pub struct SourceLine {
    pub file: u32,
    pub number: u32,
    pub first_column: u32,
}

/// Where a joined module finds its debug info.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct DebugSource {
    /// Only those that have debug info.
    pub inputs: Vec<Blob>,
    /// For each origin of the unit: one of the inputs, and an origin of that.
    pub origins: Vec<(u32, u32)>,
    /// By input, and by symbol of that input: its member of the unit.
    pub symbols: Vec<Vec<Option<u32>>>,
}
