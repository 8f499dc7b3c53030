//! Spells out a piece's captions, with today's names and lines.

use optd_jobs::{Caption, SourceMap, StackSlot, replace_placeholders};

use crate::graph::{Graph, InputId};
use crate::names::demangle;
use crate::plan::manifest::Manifest;

pub struct Spelling<'s> {
    pub graph: &'s Graph,
    pub input: InputId,
    pub manifest: &'s Manifest,
    /// By origin. The function's own comes first.
    pub source_maps: Vec<Option<&'s SourceMap>>,
}

impl Spelling<'_> {
    pub fn of(&self, caption: &Caption) -> String {
        match caption {
            Caption::Source => self.graph.slots[&self.input].parts.split.source.to_string(),
            Caption::Name(name) => {
                let name = replace_placeholders(name, |member| Some(&**self.graph.name(self.manifest.symbol(member)?)));
                demangle(&name).into()
            }
            Caption::Frame(slots) => slots.iter().fold(slots.len().to_string(), |text, slot| text + &self.slot(slot)),
        }
    }

    /// As AddressSanitizer's runtime reads it.
    fn slot(&self, StackSlot { offset, size, name, lines }: &StackSlot) -> String {
        let line = lines.iter().filter_map(|&stand_in| self.line(stand_in as usize)).min();
        let label = line.map_or_else(|| name.clone(), |line| format!("{name}:{line}"));
        format!(" {offset} {size} {} {label}", label.len())
    }

    /// `None` unless it is in the function's own file, since a report names no other. See `llvm/shim/debug.h`.
    fn line(&self, stand_in: usize) -> Option<u32> {
        let (own, origins) = ((*self.source_maps.first()?)?, self.source_maps.len());
        let line = self.source_maps[stand_in % origins]?.lines.get((stand_in / origins).checked_sub(1)?)?;
        (line.file == own.file && line.number != 0).then_some(line.number)
    }
}
