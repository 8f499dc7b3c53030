//! Which callees' bodies a function is shown. The rule looks only at today's module, never at an earlier build.
//!
//! An import that LLVM does not inline still ties its importer to it, so the limits weigh the code's speed against
//! how far an edit spreads. Sizes are in instructions that the inliner charges for; it inlines about 45 of them at
//! `-O2`, and more where constant arguments make some dead.

use optd_jobs::{Inlining, Level, Uses};

use super::census::Census;
use super::program::{Entry, Form, Program, SymbolId};

const DIRECT_LIMIT: u32 = 110;
const HINTED_LIMIT: u32 = 160;
/// For a callee of an import. LLVM has declined it once already, and would need a constant argument to think again.
const INDIRECT_LIMIT: u32 = 60;
/// For a static's only call, which LLVM inlines at up to about 3,000 instructions.
const LAST_CALL_LIMIT: u32 = 4000;
/// Without and with a hint: sizes that stay under the inliner's thresholds even with a few calls among them.
const SURELY_INLINED: [u32; 2] = [30, 45];
/// Calls cost so much on a GPU that LLVM multiplies its thresholds by this.
const GPU_SCALE: u32 = 11;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Import {
    /// As `available_externally`.
    Shared,
    /// As `internal`, so that the inliner knows that the body goes away with its call.
    LastCall,
    /// As `available_externally`, and as it was before anything was inlined into it.
    Ungrown,
}

/// Where a call stands, seen from the function at hand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Site {
    /// In its own body, where the census has counted it.
    Own,
    /// Brought to light since, and not yet weighed by the inliner.
    Exposed,
    /// In an import, where the inliner has declined it once.
    Declined,
    /// In an import that was declined itself.
    Remote,
}

impl Site {
    /// Where the calls of a callee stand once it is imported.
    pub fn inside(self, import: Import) -> Self {
        match (self, import) {
            (Self::Own | Self::Exposed, Import::Ungrown) => Self::Exposed,
            (Self::Own | Self::Exposed, _) => Self::Declined,
            (Self::Declined | Self::Remote, _) => Self::Remote,
        }
    }
}

impl Import {
    pub fn form(self) -> Form {
        if self == Self::Ungrown { Form::Solved } else { Form::Simplified }
    }
}

/// Whether a function is likely to be imported, as far as can be told before it is simplified.
pub fn is_small(entry: &Entry) -> bool {
    let body = entry.at(Form::Analyzed).filter(|_| entry.is_function() && !entry.symbol.interposable);
    body.is_some_and(|body| body.definition.inlining != Inlining::Never && body.definition.size <= HINTED_LIMIT)
}

#[derive(Clone, Copy)]
pub struct Rule<'a> {
    pub program: &'a Program,
    pub census: &'a Census,
    pub level: Level,
}

impl Rule<'_> {
    /// How to import `callee` in the given form.
    pub fn decide(self, callee: SymbolId, uses: Uses, site: Site, form: Form) -> Option<Import> {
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
            _ if self.level == Level::O0 || site == Site::Remote => return None,
            _ if site == Site::Declined => INDIRECT_LIMIT,
            _ if site == Site::Own && size <= LAST_CALL_LIMIT && self.census.has_one_call(self.program, callee) => {
                return Some(Import::LastCall);
            }
            Inlining::Hinted => HINTED_LIMIT,
            Inlining::Allowed => DIRECT_LIMIT,
        };
        self.fits(size, limit).then_some(Import::Shared)
    }

    fn fits(self, size: u32, limit: u32) -> bool {
        size <= limit * if self.program.settings.gpu { GPU_SCALE } else { 1 }
    }

    /// Whether a call may rely on the body that this module has. LLVM forces inlining even of a replaceable one.
    pub fn is_known(self, callee: SymbolId, uses: Uses) -> bool {
        let entry = &self.program[callee];
        entry.is_function() && (!entry.symbol.interposable || self.is_forced(callee, uses))
    }

    /// How to import a callee that is in its caller's call cycle. LLVM weighs such a call before it has inlined anything
    /// into the callee, and so takes some that are too large afterwards.
    pub fn decide_in_cycle(self, callee: SymbolId, uses: Uses, site: Site) -> Option<Import> {
        let fits = |form, limits: [u32; 2]| {
            let definition = self.program[callee].at(form).map(|version| &version.definition);
            definition.is_some_and(|it| self.fits(it.size, limits[usize::from(it.inlining == Inlining::Hinted)]))
        };
        let has_outgrown = fits(Form::Solved, SURELY_INLINED) && !fits(Form::Simplified, [DIRECT_LIMIT, HINTED_LIMIT]);
        match self.decide(callee, uses, site, Form::Simplified) {
            Some(Import::LastCall) => Some(Import::LastCall),
            _ if has_outgrown && !self.is_forced(callee, uses) => {
                self.decide(callee, uses, site, Form::Solved).map(|_| Import::Ungrown)
            }
            grown => grown,
        }
    }

    /// Whether a call must be inlined whatever it costs.
    pub fn is_forced(self, callee: SymbolId, uses: Uses) -> bool {
        let always = self.program[callee].at(Form::Solved).is_some_and(|v| v.definition.inlining == Inlining::Always);
        always || uses.contains(Uses::FORCED_INLINE)
    }
}
