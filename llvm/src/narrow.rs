//! Cuts callees down to what they can run under guards on their arguments.

use optd_jobs::{Change, Failure, Optimized, Step, job};
use optd_passes::{Conclusions, Constant, Guard};

use crate::global::Global;
use crate::ir::Ir;
use crate::unit::{self, refused};

/// What follows from the guards. `None` if that leaves all of the function, which then needs none.
fn conclusions(function: Global<'_>, guards: &[Guard]) -> Option<Conclusions> {
    let mut lowered = (!guards.is_empty()).then(|| function.lower(&[], &[]))??;
    // Null in the place of a pointer makes no attribute false, as a global might.
    guards.iter().for_each(|guard| lowered.parameters[guard.parameter as usize].opaque = false);
    let found = optd_passes::analyze(&lowered).under(guards);
    let decides_select = found.constants.iter().any(|(_, it)| matches!(it, Constant::Int(it) if it.width() == 1));
    (decides_select || !found.verdicts.is_empty() || !found.dead_blocks.is_empty()).then_some(found)
}

pub fn narrow(job::Narrow { unit, guards }: &job::Narrow) -> Result<(Optimized, Ir), Failure> {
    let ir = unit::build(unit)?;
    for (callee, guards) in unit::members(&ir, unit).into_iter().flatten().zip(guards) {
        let guards: Vec<_> = guards.iter().copied().filter(|guard| callee.can_be_guarded(guard)).collect();
        let Some(conclusions) = conclusions(callee, &guards) else { continue };
        if !callee.conclude(&Change::Apply(conclusions), [].into_iter()) {
            return Err(refused("what follows from a call's arguments does not fit its callee"));
        }
        callee.add_guards(&guards);
    }
    Ok((unit::harvest(&ir, unit, Step::Simplify)?, ir))
}
