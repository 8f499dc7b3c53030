//! Which callees' bodies a function is shown. The rule looks only at today's module, never at an earlier build.
//!
//! An import that LLVM does not inline still ties its importer to it, so the limits weigh the code's speed against
//! how far an edit spreads. Sizes are in instructions that the inliner charges for; it inlines about 45 of them at
//! `-O2`, and more where constant arguments make some dead.

use optd_jobs::{Inlining, Level, Uses};

use super::census::Census;
use super::program::{Form, Program, SymbolId};

const DIRECT_LIMIT: u32 = 110;
const HINTED_LIMIT: u32 = 160;
/// For a callee of an import. LLVM has declined it once already, and would need a constant argument to think again.
const INDIRECT_LIMIT: u32 = 60;
/// For a static's only call, which LLVM inlines at up to about 3,000 instructions.
const LAST_CALL_LIMIT: u32 = 4000;
/// Calls cost so much on a GPU that LLVM multiplies its thresholds by this.
const GPU_SCALE: u32 = 11;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Import {
    /// As `available_externally`.
    Shared,
    /// As `internal`, so that the inliner knows that the body goes away with its call.
    LastCall,
}

#[derive(Clone, Copy)]
pub struct Rule<'a> {
    pub program: &'a Program,
    pub census: &'a Census,
    pub level: Level,
}

impl Rule<'_> {
    /// How to import `callee` in the given form, where `depth` imports lie between it and the function at hand.
    pub fn decide(self, callee: SymbolId, uses: Uses, depth: u32, form: Form) -> Option<Import> {
        let entry = &self.program[callee];
        let version = entry.at(form).filter(|_| self.is_known(callee, uses))?;
        // A copy of a function could not take its labels with it.
        let has_labels = entry
            .guests
            .iter()
            .chain([&callee])
            .any(|&holder| self.program.references(holder, form).any(|(_, uses)| uses.contains(Uses::LABEL)));
        if has_labels {
            return None;
        }
        let size = version.definition.size;
        let limit = match version.definition.inlining {
            Inlining::Always => return Some(Import::Shared),
            _ if uses.contains(Uses::FORCED_INLINE) => return Some(Import::Shared),
            Inlining::Never => return None,
            _ if self.level == Level::O0 || depth > 1 => return None,
            _ if depth == 1 => INDIRECT_LIMIT,
            _ if size <= LAST_CALL_LIMIT && self.census.has_one_call(self.program, callee) => {
                return Some(Import::LastCall);
            }
            Inlining::Hinted => HINTED_LIMIT,
            Inlining::Allowed => DIRECT_LIMIT,
        };
        let scale = if self.program.settings.gpu { GPU_SCALE } else { 1 };
        (size <= limit * scale).then_some(Import::Shared)
    }

    /// Whether a call may rely on the body that this module has. LLVM forces inlining even of a replaceable one.
    pub fn is_known(self, callee: SymbolId, uses: Uses) -> bool {
        let entry = &self.program[callee];
        entry.is_function() && (!entry.symbol.interposable || self.is_forced(callee, uses))
    }

    /// Whether a call must be inlined whatever it costs.
    pub fn is_forced(self, callee: SymbolId, uses: Uses) -> bool {
        let always = self.program[callee].at(Form::Solved).is_some_and(|v| v.definition.inlining == Inlining::Always);
        always || uses.contains(Uses::FORCED_INLINE)
    }
}
