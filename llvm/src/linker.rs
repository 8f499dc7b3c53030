//! Links modules as `llvm-link` does, and finds the two that are to blame if that fails.

use std::ops::Range;

use optd_jobs::Failure;

use crate::ir::Ir;
use crate::shim;
use crate::unit::refused;

/// `load` makes the module at a position, as a sibling of the one that it is given.
pub fn link(count: usize, mut load: impl FnMut(&Ir, usize) -> Result<Ir, Failure>) -> Result<Ir, Failure> {
    let mut attempt = |positions: &mut dyn Iterator<Item = usize>| {
        let context = Ir::empty();
        let modules = positions.map(|position| load(&context, position)).collect::<Result<Vec<_>, _>>()?;
        agree_on_target(&modules)?;
        let mut modules = modules.into_iter();
        let first = modules.next().ok_or_else(|| refused("a program has no inputs"))?;
        Ok::<_, Failure>(if modules.len() == 0 { Ok(first) } else { first.link(modules.collect()) })
    };
    let (later, objection) = match attempt(&mut (0..count))? {
        Ok(linked) => return Ok(linked),
        Err((sibling, objection)) => (sibling + 1, objection),
    };

    // LLVM knows the earlier modules only as one. Halving them links each about once more.
    let mut suspects = 0..later;
    while suspects.len() > 1 {
        let Range { start, end } = suspects;
        let middle = start.midpoint(end);
        let is_in_first_half = attempt(&mut (start..middle).chain([later]))?.is_err_and(|(_, it)| it == objection);
        suspects = if is_in_first_half { start..middle } else { middle..end };
    }
    Err(conflict(suspects.start, later, reworded(&objection)))
}

fn conflict(earlier: usize, later: usize, message: String) -> Failure {
    Failure::Conflict { inputs: [earlier as u32, later as u32], message }
}

/// Gives all modules the triple and the data layout of the first that names its target.
fn agree_on_target(modules: &[Ir]) -> Result<(), Failure> {
    let first = modules.iter().position(|module| module.names_target).unwrap_or(0);
    for (position, module) in modules.iter().enumerate().filter(|&(position, _)| position != first) {
        let model = &modules[first];
        if module.names_target
            && let Some(difference) = difference(model, module)
        {
            return Err(conflict(first, position, format!("{difference}; compile them for one target")));
        }
        shim::copy_target(model.native(), module.growing());
    }
    Ok(())
}

fn difference(first: &Ir, second: &Ir) -> Option<String> {
    if !shim::is_same_target(first.native(), second.native()) {
        return Some(format!("they are for different targets, {} and {}", first.triple(), second.triple()));
    }
    let [first, second] = [first, second].map(|module| shim::data_layout(module.native()));
    (first != second).then(|| format!("they have different data layouts, \"{first}\" and \"{second}\""))
}

fn reworded(objection: &str) -> String {
    let defined_twice =
        objection.strip_prefix("Linking globals named '").and_then(|it| it.strip_suffix("': symbol multiply defined!"));
    if let Some(name) = defined_twice {
        format!("both define @{name}; remove one definition, or make it static or weak")
    } else if let Some(flag) = objection.strip_prefix("linking module flags ") {
        format!("they disagree on the module flag {flag}; compile them with the same options")
    } else {
        format!("they cannot be linked: {}; leave one of them out", objection.trim_end_matches('!'))
    }
}
