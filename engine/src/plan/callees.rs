//! Shows a function its simplified callees.

use std::collections::VecDeque;

use optd_jobs::Uses;
use rustc_hash::FxHashMap;

use super::compose::Composer;
use super::imports::{Import, Rule, Site, is_pasted};
use super::manifest::{Manifest, Role};
use super::schedule::Calls;
use crate::graph::{Edge, Facets, Form, Outline, SymbolId, Version};

/// Shows the importer, which is in `form`, the callees in `settled`, and through its imports those that were settled for
/// them. All of these were simplified before it whatever the timing, which is what keeps the result reproducible.
///
/// Returns whether any body was imported.
pub fn import_callees<'o>(
    composer: &mut Composer<'o>,
    rule: Rule<'o>,
    form: Form,
    settled: &'o [SymbolId],
    order: &'o impl Calls,
) -> bool {
    let mut any = false;
    let is_second_round = form != Form::Solved;
    let site = if is_second_round || is_pasted(rule.view, rule.importer) { Site::Exposed } else { Site::Own };
    let mut callers = VecDeque::from_iter(rule.view.at(rule.importer, form).map(|body| (None, body, settled, site)));
    while let Some((entry, body, settled, site)) = callers.pop_front() {
        // By the second round every function is simplified, so an import's own late callees can come with it.
        let is_late =
            |call: Edge| is_second_round && entry.is_some() && call.uses.contains(Uses::CALLED) && rule.is_known(call);
        let is_ready = |(_, call): &(usize, &Edge)| settled.binary_search(&call.symbol).is_ok() || is_late(**call);
        for (reference, &call) in body.references.iter().enumerate().filter(is_ready) {
            let callee = call.symbol;
            composer.settle(callee);
            if !call.uses.contains(Uses::CALLED) {
                continue;
            }
            let call = entry.filter(|_| rule.view.withholds()).map_or(call, |entry| inlined(body, reference, entry));
            let how = if order.in_one_cycle(rule.importer, callee) {
                rule.decide_in_cycle(call, site)
            } else {
                rule.decide(call, site, Form::Simplified)
            };
            if let Some(how) = how
                && let Some(version) = rule.view.at(callee, how.form())
                && composer.import(callee, how)
            {
                any = true;
                let settled = if how == Import::Ungrown {
                    rule.view.read(callee, Facets::ORDER);
                    order.callees(callee)
                } else {
                    &version.settled
                };
                let body = composer.imported(callee, how).unwrap_or(version);
                callers.push_back((Some(call), body, settled, rule.site_inside(callee, site, how)));
            }
        }
    }
    any
}

/// One of a body's calls, as it would be once that body is inlined at `entry`.
fn inlined(body: &Version, reference: usize, entry: Edge) -> Edge {
    let mut call = body.references[reference];
    call.uses |= entry.uses & Uses::IN_LOOP;
    for (from, to) in body.trails.iter().flat_map(|trails| trails.passed_to(reference)) {
        call.uses |= entry.uses & (Uses::PASSES_LOCAL | Uses::PASSES_CONSTANT);
        call.constants.0 |= entry.constants.moved(from, to).0;
    }
    call
}

/// The callees that the inliner was not shown in `unit`, and that it may want now that the importer is simplified: their
/// calls have become direct, were cut from a cycle, or have got a constant or a local as an argument. Sorted.
pub fn late_callees(rule: Rule<'_>, unit: &Manifest) -> Vec<SymbolId> {
    let view = rule.view;
    let roles: FxHashMap<SymbolId, Role> = unit.members.iter().map(|shown| (shown.symbol, shown.role)).collect();
    let is_late = |call: &Edge| match roles.get(&call.symbol) {
        Some(Role::Declared) => true,
        Some(Role::Settled) => {
            view.outline(call.symbol, Form::Simplified).is_some_and(|Outline { inlinable, .. }| {
                let needs_locals = view.withholds() && inlinable.with_locals && !inlinable.as_it_is;
                inlinable.is_made_so_by(call.constants) || needs_locals && call.uses.contains(Uses::PASSES_LOCAL)
            })
        }
        _ => false,
    };
    let calls = view.references(rule.importer, Form::Simplified).iter().filter(|it| it.uses.contains(Uses::CALLED));
    let wanted = calls.filter(|&call| is_late(call) && rule.decide(*call, Site::Exposed, Form::Simplified).is_some());
    let mut late: Vec<_> = wanted.map(|call| call.symbol).collect();
    late.sort_unstable();
    late
}
