//! What becomes of each pass in LLVM's default pipeline when a module is built one function at a time.
//!
//! Function and loop passes need no decision: they run in the step where LLVM put them. Each module and
//! call-graph pass must be listed here, since it could rely on seeing the whole module.

use std::ops::Range;

use optd_jobs::{Fallback, Reason, Step};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fate {
    Runs(Step),
    /// optd does its work another way.
    Replaced,
    /// It only optimizes, and needs the whole module to do so.
    Dropped,
}

/// Call-graph passes that are dropped, by class. `argpromotion` would change the signature of an imported static.
pub const SKIPPED_CLASSES: [&str; 2] = ["ArgumentPromotionPass", "OpenMPOptCGSCCPass"];

pub const GPU_ATTRIBUTOR: &str = "amdgpu-attributor";

/// The first pass after the inliner.
const AFTER_INLINING: &str = "deadargelim";

/// These settle what a linker reads in the symbol table, such as which symbols are left and whose address matters. They
/// take little time, so they run on the joined module after every edit.
const PRELINK_ENDING: [&str; 7] = [
    AFTER_INLINING,
    "globalopt",
    "globaldce",
    "rpo-function-attrs",
    "constmerge",
    "canonicalize-aliases",
    "name-anon-globals",
];

const REPORTERS: [&str; 4] = ["aa-eval", "helloworld", "lint", "pa-eval"];

const CALL_GRAPH_PASSES: [&str; 7] =
    ["inline", "function-attrs", "coro-split", "coro-annotation-elide", "function", "argpromotion", "openmp-opt-cgscc"];

/// The fate of each top-level pass, given as LLVM prints it.
pub fn classify(passes: &[String]) -> Result<Vec<Fate>, Fallback> {
    let mut step = Step::Analyze;
    let mut fates = Vec::with_capacity(passes.len());
    // ThinLTO leaves coroutines whole until the link.
    let lowers_coroutines = passes.iter().any(|pass| ends_coroutines(name(pass)));
    let applied = applying_profile(passes);
    for (index, pass) in passes.iter().enumerate() {
        if applied.contains(&index) {
            fates.push(Fate::Replaced);
            continue;
        }
        let first = name(pass);
        if matches!(first, "ipsccp" | "always-inline") {
            step = step.max(Step::Simplify);
        }
        // The inliner's wrapper prints as several passes.
        let parts = siblings(pass).map(|part| fate(part, step)).collect::<Result<Vec<_>, _>>()?;
        match parts.split_first() {
            Some((fate, rest)) if rest.iter().all(|other| other == fate) => fates.push(*fate),
            _ => return Err(unknown(pass)),
        }
        if ends_coroutines(first) || first == AFTER_INLINING && !lowers_coroutines {
            step = Step::Finish;
        }
    }
    Ok(fates)
}

/// The top-level passes that a profile adds: from the early inliner, which decides where the counters are, to the last
/// that needs the file. Empty if there are none.
pub fn applying_profile(passes: &[String]) -> Range<usize> {
    let last = |wanted: &str, before: usize| passes[..before].iter().rposition(|pass| name(pass) == wanted);
    let end = last("pgo-force-function-attrs", passes.len()).map_or(0, |last| last + 1);
    last("cgscc", end).unwrap_or(end)..end
}

/// The same for the pipeline of full LTO.
pub fn classify_postlink(passes: &[String]) -> Result<Vec<Fate>, Fallback> {
    let mut step = Step::Analyze;
    let fate_of = |pass: &String| {
        step = step.max(match name(pass) {
            "ipsccp" => Step::Simplify,
            "require" => Step::Finish,
            _ => step,
        });
        match name(pass) {
            // It prepares for `argpromotion`, and `analyze` must leave a function's attributes alone.
            "cgscc" if step == Step::Analyze => Ok(Fate::Dropped),
            "globaldce" | "constmerge" if step < Step::Finish => Ok(Fate::Replaced),
            // An input with type tests or a profile does not come this far.
            "cross-dso-cfi" | "globalsplit" | "wholeprogramdevirt" | "lowertypetests" | "pgo-icall-prom" => {
                Ok(Fate::Dropped)
            }
            "norecurse-lto-inference" | "expand-variadics" => Ok(Fate::Dropped),
            _ => fate(pass, step),
        }
    };
    passes.iter().map(fate_of).collect()
}

fn ends_coroutines(pass: &str) -> bool {
    matches!(pass, "coro-cleanup" | "coro-cond")
}

/// Which top-level passes of a pre-link pipeline run on the joined module.
pub fn prelink_ending(passes: &[String]) -> Vec<bool> {
    let start = passes.iter().position(|pass| name(pass) == AFTER_INLINING).unwrap_or(0);
    passes.iter().enumerate().map(|(index, pass)| index >= start && PRELINK_ENDING.contains(&name(pass))).collect()
}

/// The fate of each top-level pass of a pipeline that the user gave. It takes the place of the early passes.
pub fn classify_given(passes: &[String]) -> Result<Vec<Fate>, Fallback> {
    let fate = |pass: &String| match name(pass) {
        "function" => Ok(Fate::Runs(Step::Analyze)),
        other => Err(Fallback::new(Reason::ModulePass, format!("the pipeline has the module pass {other}"))),
    };
    passes.iter().map(fate).collect()
}

/// The first pass in a pipeline's text that is run for what it prints or writes, which a hit would not repeat.
pub fn reporter(pipeline: &str) -> Option<&str> {
    let reports = |word: &str| ["print", "dot-", "view-", "export-", "import-"].iter().any(|it| word.starts_with(it));
    pipeline.split([',', '(', ')']).find(|pass| {
        reports(pass)
            || REPORTERS.contains(&name(pass))
            || pass.starts_with("polly") && pass.split(['<', ';']).any(reports)
    })
}

fn fate(pass: &str, step: Step) -> Result<Fate, Fallback> {
    match name(pass) {
        "cgscc" => check_call_graph(nested(pass)).map(|()| Fate::Runs(step)),
        // These look at one function at a time, or only compute an analysis.
        "function"
        | "require"
        | "invalidate"
        | "recompute-globalsaa"
        | "memprof-remove-attributes"
        | "annotation2metadata"
        | "forceattrs"
        | "declare-to-assign"
        | "coro-early"
        | "coro-cleanup"
        | "coro-cond"
        | "always-inline"
        | "alloc-token" => Ok(Fate::Runs(step)),
        // It reads the strings that it is passed, and `analyze` shows no constant's value.
        "nvvm-reflect" => Ok(Fate::Runs(step.max(Step::Simplify))),
        // It assumes the worst of a callee that it cannot see, so it runs again before code is generated.
        GPU_ATTRIBUTOR => Ok(Fate::Runs(step)),
        // It numbers the module's format strings. The code generator runs it too.
        "amdgpu-printf-runtime-binding" => Ok(Fate::Replaced),
        // They run on the joined module.
        "canonicalize-aliases" | "name-anon-globals" => Ok(Fate::Replaced),
        // At the end they tidy what the late passes made. Before that, the engine decides what is live.
        "globaldce" | "constmerge" | "rel-lookup-table-converter" if step == Step::Finish => Ok(Fate::Runs(step)),
        // Reading infers attributes and evaluates constructors. The engine solves across calls, finds the statics that are
        // never written and the arguments that are dead, resolves aliases, and gives `finish` no body to eliminate.
        "inferattrs" | "ipsccp" | "globalopt" | "deadargelim" | "elim-avail-extern" => Ok(Fate::Replaced),
        "openmp-opt" | "called-value-propagation" | "rpo-function-attrs" | "cg-profile" => Ok(Fate::Dropped),
        _ => Err(unknown(pass)),
    }
}

fn check_call_graph(passes: &str) -> Result<(), Fallback> {
    siblings(passes).try_for_each(|pass| match name(pass) {
        "devirt" => check_call_graph(nested(pass)),
        known if CALL_GRAPH_PASSES.contains(&known) => Ok(()),
        _ => Err(unknown(pass)),
    })
}

fn unknown(pass: &str) -> Fallback {
    Fallback::new(Reason::UnknownPass, format!("LLVM's pipeline has the pass {}", name(pass)))
}

pub fn name(pass: &str) -> &str {
    pass.split(['<', '(', ',']).next().unwrap_or(pass)
}

fn nested(pass: &str) -> &str {
    pass.split_once('(').and_then(|(_, rest)| rest.strip_suffix(')')).unwrap_or("")
}

/// Splits at the commas that are outside parentheses.
fn siblings(passes: &str) -> impl Iterator<Item = &str> {
    let mut depth = 0;
    passes.split(move |character| {
        depth += i32::from(character == '(') - i32::from(character == ')');
        character == ',' && depth == 0
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn classified(passes: &[&str]) -> Result<Vec<Fate>, Fallback> {
        classify(&passes.iter().map(ToString::to_string).collect::<Vec<_>>())
    }

    #[test]
    fn function_passes_run_in_the_step_where_they_stand() {
        let inliner = "require<globals-aa>,cgscc(devirt<4>(inline,function<no-rerun>(sroa,gvn<>)))";
        let fates = classified(&["function(sroa)", "ipsccp", inliner, "deadargelim", "coro-cleanup", "function(licm)"]);
        let [analyze, simplify, finish] = [Step::Analyze, Step::Simplify, Step::Finish].map(Fate::Runs);
        assert_eq!(fates.unwrap(), [analyze, Fate::Replaced, simplify, Fate::Replaced, simplify, finish]);
    }

    #[test]
    fn a_prelink_pipeline_ends_on_the_joined_module() {
        let thin = ["ipsccp", "globalopt", "cgscc(inline)", "deadargelim", "globaldce", "name-anon-globals"];
        assert_eq!(classified(&thin).unwrap()[4], Fate::Runs(Step::Finish));
        assert_eq!(prelink_ending(&thin.map(String::from)), [false, false, false, true, true, true]);
    }

    #[test]
    fn an_unknown_module_or_call_graph_pass_is_refused() {
        for pass in ["mergefunc", "cgscc(devirt<4>(inline,attributor-cgscc))", "globaldce"] {
            assert_eq!(classified(&[pass]).unwrap_err().reason, Reason::UnknownPass, "{pass}");
        }
    }
}
