//! Which callees' bodies a function is shown. The rule looks only at today's program, never at an earlier build.

use bincode::{Decode, Encode};
use optd_jobs::{Inlining, Level, Options, Parameters, Uses};

use crate::graph::{Edge, Form, Outline, SymbolId, View};
use crate::limits;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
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
    /// Not yet weighed by the inliner, and perhaps one of several copies.
    Exposed,
    /// In an import, where the inliner has declined it once.
    Declined,
    /// In an import that was declined itself.
    Remote,
}

impl Import {
    pub fn form(self) -> Form {
        if self == Self::Ungrown { Form::Solved } else { Form::Simplified }
    }
}

/// Whether a function is likely to be imported, as far as can be told from that form.
pub fn is_small(view: &View<'_>, function: SymbolId, form: Form) -> bool {
    let declaration = view.declaration(function);
    let outline = (declaration.is_function() && !declaration.interposable).then(|| view.outline(function, form));
    outline.flatten().is_some_and(|outline| outline.inlining != Inlining::Never && outline.size <= limits::HINTED)
}

/// Whether every call of a function is inlined before anything is simplified.
pub fn is_pasted(view: &View<'_>, function: SymbolId) -> bool {
    view.outline(function, Form::Solved).is_some_and(|it| it.inlining == Inlining::Always)
}

/// The rule for the calls that one function's unit holds.
#[derive(Clone, Copy)]
pub struct Rule<'v> {
    pub view: &'v View<'v>,
    pub options: &'v Options,
    pub importer: SymbolId,
}

impl Rule<'_> {
    /// How to import the callee in the given form.
    pub fn decide(self, call: Edge, site: Site, form: Form) -> Option<Import> {
        let (view, callee) = (self.view, call.symbol);
        let outline = self.is_known(call).then(|| view.outline(callee, form))??;
        let declaration = view.declaration(callee);
        // A copy of a function could not take its labels with it.
        let mut guests = declaration.guests.iter().filter_map(|&guest| view.outline(guest, form));
        if outline.holds_labels || guests.any(|guest| guest.holds_labels) {
            return None;
        }
        if outline.has_assembly && declaration.beside_spelled_statics && view.home(callee) != view.home(self.importer) {
            return None;
        }
        let limit = match outline.inlining {
            // LLVM pastes these before it optimizes anything, and so knows their arguments from the start.
            Inlining::Always if is_pasted(view, callee) => return Some(Import::Ungrown),
            Inlining::Always | Inlining::Eventually => return Some(Import::Shared),
            _ if call.uses.contains(Uses::FORCED_INLINE) => return Some(Import::Shared),
            Inlining::Never => return None,
            _ if self.options.level == Level::O0 || site == Site::Remote => return None,
            _ if site == Site::Own && outline.size <= self.last_call_limit(call) && self.has_one_call(callee) => {
                return Some(Import::LastCall);
            }
            _ if site != Site::Declined && call.uses.contains(Uses::HOT) && outline.size <= limits::HOT => limits::HOT,
            _ if form == Form::Simplified && view.withholds() && self.is_hopeless(call, outline) => return None,
            _ if outline.inlinable.is_made_so_by(call.constants) => limits::LAST_CALL,
            _ if site == Site::Declined => limits::INDIRECT,
            _ if outline.inlinable.with_locals => limits::LAST_CALL,
            Inlining::Hinted => limits::HINTED,
            Inlining::Allowed => limits::DIRECT,
        };
        self.fits(outline.size, limit).then_some(Import::Shared)
    }

    /// Whether the cost model's answers rule out that LLVM inlines any of these calls. It has not been asked about a hot loop,
    /// a GPU, or a constant that is no integer.
    fn is_hopeless(self, call: Edge, Outline { inlinable, size, .. }: Outline<'_>) -> bool {
        let may_be_hot = call.uses.contains(Uses::IN_LOOP) && self.options.level == Level::O3;
        if may_be_hot || call.uses.contains(Uses::PASSES_CONSTANT) || self.view.settings().gpu {
            return false;
        }
        let is_cold = !call.uses.intersects(Uses::WARM | Uses::IN_LOOP);
        let is_accepted = inlinable.as_it_is || inlinable.with_locals && call.uses.contains(Uses::PASSES_LOCAL);
        !inlinable.is_made_so_by(call.constants) && (!is_accepted || is_cold && size > limits::COLD)
    }

    /// Where the calls of a callee stand once it is imported.
    pub fn site_inside(self, callee: SymbolId, site: Site, import: Import) -> Site {
        match (site, import) {
            (Site::Own, Import::Ungrown) if is_pasted(self.view, callee) && self.has_one_call(callee) => Site::Own,
            (Site::Own | Site::Exposed, Import::Ungrown) => Site::Exposed,
            (Site::Own | Site::Exposed, _) => Site::Declined,
            (Site::Declined | Site::Remote, _) => Site::Remote,
        }
    }

    /// Chains of last calls make functions so large that an edit anywhere in one takes most of a second. Outside a loop the
    /// call costs little, unless the caller is a mere wrapper that may yet be inlined into one.
    fn last_call_limit(self, call: Edge) -> u32 {
        let gains_little = self.options.keep_large_apart
            && !call.uses.contains(Uses::IN_LOOP)
            && !self.importer_is_within(limits::SURELY_INLINED[0]);
        if gains_little { limits::HINTED } else { limits::LAST_CALL }
    }

    fn importer_is_within(self, limit: u32) -> bool {
        self.view.outline(self.importer, Form::Solved).is_some_and(|it| it.size <= limit)
    }

    /// The importer's own calls, as they count within a cycle. There LLVM mostly inlines a guard into some caller first, so
    /// that its call is no longer the last. One that swallowed its callee would be too large for all its callers.
    pub fn site_in_cycle(self) -> Site {
        let is_shared_guard = self.importer_is_within(limits::GUARD) && !self.has_one_call(self.importer);
        if is_shared_guard { Site::Exposed } else { Site::Own }
    }

    /// Whether inlining its one call would leave the function dead.
    fn has_one_call(self, function: SymbolId) -> bool {
        self.view.declaration(function).comdat.is_none()
            && self.view.usage(function).is_some_and(|usage| usage.only_called && usage.has_one_call)
    }

    fn fits(self, size: u32, limit: u32) -> bool {
        size <= limit * if self.view.settings().gpu { limits::GPU_SCALE } else { 1 }
    }

    /// Whether a call may rely on the body that the program has. LLVM forces inlining even of a replaceable one.
    pub fn is_known(self, call: Edge) -> bool {
        let callee = self.view.declaration(call.symbol);
        callee.is_function() && (!callee.interposable || self.is_forced(call))
    }

    /// How to import a callee that is in its caller's call cycle. LLVM weighs such a call before it has inlined anything
    /// into the callee, and so takes some that are too large afterwards.
    pub fn decide_in_cycle(self, call: Edge, site: Site) -> Option<Import> {
        let fits = |form, limits: [u32; 2]| {
            let outline = self.view.outline(call.symbol, form);
            outline.is_some_and(|it| self.fits(it.size, limits[usize::from(it.inlining == Inlining::Hinted)]))
        };
        let takes_poison =
            || self.view.outline(call.symbol, Form::Simplified).is_some_and(|it| it.ignored != Parameters::default());
        let has_outgrown =
            fits(Form::Solved, limits::SURELY_INLINED) && !fits(Form::Simplified, [limits::DIRECT, limits::HINTED]);
        let site = if site == Site::Own { self.site_in_cycle() } else { site };
        match self.decide(call, site, Form::Simplified) {
            Some(Import::LastCall) => Some(Import::LastCall),
            _ if has_outgrown && !self.is_forced(call) && !takes_poison() => {
                self.decide(call, site, Form::Solved).map(|_| Import::Ungrown)
            }
            grown => grown,
        }
    }

    /// Whether a call must be inlined whatever it costs.
    pub fn is_forced(self, call: Edge) -> bool {
        let inlining = || self.view.outline(call.symbol, Form::Solved).map(|it| it.inlining);
        call.uses.contains(Uses::FORCED_INLINE) || matches!(inlining(), Some(Inlining::Always | Inlining::Eventually))
    }
}
