//! Follows trails through the bodies of one unit: which bytes of a constant it can read, and which immediates only pass
//! through it. A wrong answer costs an optimization, since what is not shown is unknown to LLVM.

use optd_jobs::{Extent, Root, Sink};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::{Form, SymbolId, Version, View};

/// A trail through more parameters than this may lead anywhere.
const MAX_PARAMETERS: usize = 64;

pub struct Reach<'v> {
    pub view: &'v View<'v>,
    pub subject: SymbolId,
    /// The functions whose bodies the unit has.
    pub bodies: FxHashMap<SymbolId, &'v Version>,
    /// Whether the passes are still to come that find a stored or returned address where it is loaded or inlined.
    pub simplifies: bool,
}

/// A sink, in the body of a function.
struct Found<'v> {
    function: SymbolId,
    body: &'v Version,
    sink: Sink,
    /// What has been added to the pointer on the way into that body.
    offset: Option<i32>,
}

impl<'v> Reach<'v> {
    /// All that becomes of a root of `function`, also in the other bodies. `None` if that is not known.
    fn follow(&self, function: SymbolId, root: Root) -> Option<Vec<Found<'v>>> {
        let (mut pending, mut seen, mut found) = (vec![(function, root, Some(0))], FxHashSet::default(), Vec::new());
        while let Some((function, root, offset)) = pending.pop() {
            let body = *self.bodies.get(&function)?;
            for sink in body.trails.as_ref()?.of(root) {
                found.push(Found { function, body, sink, offset });
                let Sink::Passed { callee, parameter, offset: added, .. } = sink else { continue };
                let offset = offset.zip(added).and_then(|(offset, added): (i32, i32)| offset.checked_add(added));
                let next = (body.references.get(callee as usize)?.symbol, Root::Parameter(parameter.into()), offset);
                if self.bodies.contains_key(&next.0) && seen.insert(next) {
                    pending.push(next);
                }
            }
            if seen.len() > MAX_PARAMETERS {
                return None;
            }
        }
        Some(found)
    }

    /// The bytes that can be read through one of a function's references.
    pub fn reads(&self, function: SymbolId, reference: usize) -> Vec<Extent> {
        let Some(found) = self.follow(function, Root::Reference(reference as u32)) else { return vec![Extent::ALL] };
        let mut extents = Vec::new();
        for Found { function: reader, body, sink, offset } in found {
            match (sink, offset) {
                (Sink::Read(read), Some(0)) if reader == function => {
                    let constant = body.references[reference].symbol;
                    let mut limits = body.sliced.iter().filter(|(sliced, _)| *sliced == constant).peekable();
                    extents.extend(limits.peek().is_none().then_some(read));
                    extents.extend(limits.filter_map(|&(_, limit)| read.within(limit)));
                }
                (Sink::Read(read), by) => extents.push(by.map_or(Extent::ALL, |by| read.moved(by))),
                (Sink::Returned, _) if reader == self.subject => {}
                (Sink::Returned | Sink::Escaped, _) => extents.extend(self.simplifies.then_some(Extent::ALL)),
                (Sink::Passed { .. } | Sink::Merged | Sink::Tested, _) => {}
            }
        }
        extents
    }

    /// Whether one of the immediates of a function, which is shown in `form`, can be a hole.
    pub fn only_passes(&self, (function, form): (SymbolId, Form), immediate: usize) -> bool {
        let Some(found) = self.follow(function, Root::Immediate(immediate as u32)) else { return false };
        let ends_in_static = |found: &Found<'_>| {
            let Sink::Passed { callee, .. } = found.sink else { return false };
            let callee = found.body.references[callee as usize].symbol;
            !self.bodies.contains_key(&callee) && self.view.declaration(callee).is_sealed()
        };
        // What else a static is given is mostly a setting, which the solver carries into that function anyway.
        let may_be_line = || {
            found.iter().any(|it| matches!(it.sink, Sink::Merged | Sink::Passed { is_report: true, .. }))
                || !found.iter().any(ends_in_static)
        };
        found.iter().all(|it| matches!(it.sink, Sink::Passed { .. } | Sink::Merged))
            && (form >= Form::Simplified || may_be_line())
    }
}
