//! Which of Polly's options a build may set.

/// Each shapes the generated code and does nothing else. Left out are those that print, that read or write files,
/// that match the names of functions or values, which jobs do not have, and that add a module pass. A final `*`
/// stands for any ending.
#[rustfmt::skip]
const TUNING: &[&str] = &[
    // What counts as a static control part.
    "allow-*", "delinearize", "detect-full-functions", "detect-profitability-min-per-loop-insts", "detect-reductions",
    "disable-multiplicative-reductions", "ignore-aliasing", "ignore-inbounds", "ignore-integer-wrapping",
    "ignore-parameter-bounds", "invariant-load-hoisting", "precise-*", "process-unprofitable", "rtc-max-*",
    "stmt-granularity", "unprofitable-scalar-accs", "use-runtime-alias-checks", "analysis-computeout",
    // Where Polly runs, and which of its phases.
    "position", "code-generation", "enable-*", "optimizer", "run-dce", "delicm-*", "optree-*", "dependences-*",
    // The schedule.
    "2nd-level-*", "default-tile-size", "loopfusion-greedy", "matmul-opt", "opt-*", "pattern-matching-*", "postopts",
    "pragma-*", "prevect-width", "register-*", "reschedule", "schedule-computeout", "target-*", "tc-*", "tile-sizes",
    "tiling", "vectorizer",
    // The code.
    "annotate-metadata-vectorize", "ast-detect-parallel", "ast-use-context", "num-threads", "omp-backend",
    "overflow-tracking", "parallel", "parallel-force", "scheduling", "scheduling-chunksize",
];

/// Takes `NAME[=VALUE]`, with or without `-polly-` before it, and returns it as `polly-NAME[=VALUE]`.
pub fn polly_option(text: &str) -> Result<String, String> {
    let text = text.trim_start_matches('-');
    let text = text.strip_prefix("polly-").unwrap_or(text);
    let name = text.split('=').next().unwrap_or(text);
    let matches = |pattern: &&str| pattern.strip_suffix('*').map_or(name == *pattern, |start| name.starts_with(start));
    if TUNING.iter().any(matches) {
        Ok(format!("polly-{text}"))
    } else {
        Err(format!(
            "-polly-{name} is not an option of Polly that only shapes the code, as tile-sizes, vectorizer and \
             parallel do"
        ))
    }
}
