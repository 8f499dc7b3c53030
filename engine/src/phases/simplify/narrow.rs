//! Cuts the callees that a function imports down to the blocks that its calls can reach, just before it is simplified.
//!
//! An edit to another block then costs this small job, whose result is as it was.

use optd_jobs::{Fallback, Optimized, Parameters, Uses, job};
use optd_passes::{Calls, Guard, Record, Slot};

use crate::graph::{Edge, Form, Graph, SymbolId, Table, Version, View};
use crate::phases::jobs::{Planned, Results};
use crate::phases::results::translate;
use crate::plan::compose::{Composer, Narrowed, Purpose};
use crate::plan::imports::{Import, Rule};
use crate::plan::manifest::{Excerpt, Manifest, Omitted, Part, Role, Shown};
use crate::run::cancel::split_failed;

/// By importer.
#[derive(Default)]
pub struct Narrowings {
    callees: Table<Box<[Narrowed]>>,
    bytes: usize,
}

impl Narrowings {
    pub fn of(&self, importer: SymbolId) -> &[Narrowed] {
        &self.callees[importer]
    }

    fn set(&mut self, importer: SymbolId, callees: Box<[Narrowed]>) {
        let bytes = |all: &[Narrowed]| all.iter().map(|it| it.version.footprint(Form::Simplified)).sum::<usize>();
        self.bytes += bytes(&callees);
        self.bytes -= bytes(&std::mem::replace(&mut self.callees[importer], callees));
    }
}

/// The callees in `settled` that test an argument of which the importer knows something, each with what it knows.
fn guarded(rule: Rule<'_>, record: &Record, settled: &[SymbolId]) -> Vec<(SymbolId, Vec<Guard>)> {
    // Whatever changes in this has the importer simplified again, which starts here.
    let unnoted = View::new(rule.view.unnoted(), None);
    let tested = |call: &Edge| {
        let is_plain = Uses::CALLS.difference(Uses::FORCED_INLINE).contains(call.uses);
        let is_known = is_plain && settled.binary_search(&call.symbol).is_ok();
        let outline = is_known.then(|| unnoted.outline(call.symbol, Form::Simplified))??;
        let may_be_inlined = outline.inlinable.with_locals || outline.inlinable.is_made_so_by(call.constants);
        (may_be_inlined && outline.tested.0 != 0).then_some((call.symbol, outline.tested))
    };
    let candidates: Vec<_> = unnoted.references(rule.importer, Form::Solved).iter().filter_map(tested).collect();
    let analyzed = (!candidates.is_empty()).then(|| rule.view.at(rule.importer, Form::Analyzed)).flatten();
    let Some(analyzed) = analyzed else { return Vec::new() };
    let calls = Calls::new(record, &analyzed.immediates);
    let guard = |(callee, tested): (SymbolId, Parameters)| {
        let mut guards = calls.guards(Slot::new(analyzed.references.iter().position(|it| it.symbol == callee)?));
        guards.retain(|guard| tested.contains(guard.parameter));
        (!guards.is_empty()).then_some((callee, guards))
    };
    candidates.into_iter().filter_map(guard).collect()
}

/// `import` gives the unit in which the importer would be simplified with whole callees.
pub fn plan<'v>(
    rule: Rule<'v>,
    (record, settled): (&Record, &[SymbolId]),
    import: impl FnOnce() -> Composer<'v>,
) -> Result<Option<Planned<job::Narrow>>, Fallback> {
    let mut callees = guarded(rule, record, settled);
    if !callees.is_empty() {
        // Another import's call may fail the guards. The inliner's last-call bonus would not outlast a call of itself.
        let whole = import();
        let mentioned = whole.mentioned_by_imports();
        callees.retain(|&(callee, _)| {
            whole.role(callee) == Some(Role::Imported(Import::Shared))
                && !mentioned.contains(&callee)
                && !rule.is_forced(Edge::new(callee, Uses::CALLED))
        });
    }
    if callees.is_empty() {
        return Ok(None);
    }
    let (subjects, guards): (Vec<_>, Vec<_>) = callees.into_iter().unzip();
    let (unit, mut manifest) = Composer::new(rule.view, Purpose::Analysis, Form::Simplified, &subjects).finish()?;
    let excerpt = |(shown, guards): (&Shown, &Vec<Guard>)| Excerpt {
        symbol: shown.symbol,
        whole: shown.print,
        part: Part::Blocks(guards[..].into()),
    };
    let excerpts = manifest.members.iter().zip(&guards).map(excerpt).collect();
    manifest.omitted = Some(Omitted { holes: manifest.holes().into(), excerpts }.into());
    Ok(Some(Planned { job: job::Narrow { unit, guards }, manifest, urgency: u64::MAX }))
}

impl Results for Narrowings {
    type Reply = Optimized;

    fn warnings(_: &Optimized) -> &[String] {
        &[]
    }

    fn keep(
        &mut self,
        _: &mut Graph,
        (importer, manifest): (SymbolId, &Manifest),
        reply: Optimized,
    ) -> Result<Vec<SymbolId>, Fallback> {
        let ids: Vec<SymbolId> = manifest.members.iter().map(|shown| shown.symbol).collect();
        let excerpts = manifest.omitted.iter().flat_map(|omitted| &omitted.excerpts).cloned();
        let narrowed = |((header, definition), excerpt)| -> Result<Narrowed, Fallback> {
            let version: Version = translate(header, &definition, &ids, manifest)?;
            Ok(Narrowed { excerpt, version })
        };
        if !reply.created.is_empty() {
            return Err(split_failed("narrowing a callee has added a symbol"));
        }
        self.set(importer, reply.subjects.into_iter().zip(excerpts).map(narrowed).collect::<Result<_, _>>()?);
        Ok(Vec::new())
    }

    fn discard(&mut self, _: &mut Graph, (importer, _): (SymbolId, &Manifest)) {
        self.set(importer, Box::default());
    }

    fn footprint(&self) -> usize {
        self.callees.footprint() + self.bytes
    }
}
