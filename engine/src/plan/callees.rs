//! Shows a function its simplified callees.

use std::collections::VecDeque;

use optd_jobs::Uses;
use rustc_hash::FxHashSet;

use super::compose::{Composer, Manifest, Role};
use super::imports::{Rule, Site};
use crate::graph::{Form, SymbolId, View};

/// Shows the importer, which is in `form`, the callees in `settled`, and through its imports those that were settled for
/// them. All of these were simplified before it whatever the timing, which is what keeps the result reproducible.
///
/// Returns whether any body was imported.
pub fn import_callees(
    composer: &mut Composer<'_>,
    rule: Rule<'_>,
    form: Form,
    settled: &[SymbolId],
    is_in_cycle: impl Fn(SymbolId) -> bool,
) -> bool {
    let mut any = false;
    let site = if form == Form::Solved { Site::Own } else { Site::Exposed };
    let mut callers = VecDeque::from([(rule.importer, form, settled, site)]);
    while let Some((caller, form, settled, site)) = callers.pop_front() {
        for &call in rule.view.references(caller, form).iter().filter(|it| settled.binary_search(&it.symbol).is_ok()) {
            let callee = call.symbol;
            composer.settle(callee);
            if !call.uses.contains(Uses::CALLED) {
                continue;
            }
            let how = if is_in_cycle(callee) {
                rule.decide_in_cycle(call, site)
            } else {
                rule.decide(call, site, Form::Simplified)
            };
            if let Some(how) = how
                && let Some(version) = rule.view.at(callee, Form::Simplified)
                && composer.import(callee, how)
            {
                any = true;
                callers.push_back((callee, how.form(), &version.settled, site.inside(how)));
            }
        }
    }
    any
}

/// The functions that `function` calls once it is simplified, although no body in the unit for that did. Sorted.
pub fn late_callees(view: &View<'_>, function: SymbolId, unit: &Manifest) -> Vec<SymbolId> {
    let callees = |id, form| view.at(id, form).into_iter().flat_map(|version| version.callees());
    let declared = unit.members.iter().filter(|shown| shown.role == Role::Declared).map(|shown| shown.symbol);
    let mut late: FxHashSet<SymbolId> = declared.collect();
    for shown in unit.members.iter() {
        let form = match shown.role {
            Role::Subject => Form::Solved,
            Role::Imported(how) => how.form(),
            _ => continue,
        };
        // What those bodies call is part of the unit, so it changes only with the function's job.
        for called in view.unnoted().at(shown.symbol, form).into_iter().flat_map(|version| version.callees()) {
            late.remove(&called);
        }
    }
    let is_exact =
        |&callee: &SymbolId| view.declaration(callee).is_function() && !view.declaration(callee).interposable;
    let mut late: Vec<_> =
        callees(function, Form::Simplified).filter(|it| late.contains(it)).filter(is_exact).collect();
    late.sort_unstable();
    late
}
