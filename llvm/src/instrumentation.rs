//! The instrumentation that a module shows it expects. A front end only marks the code, and leaves the work to passes
//! that are not in LLVM's default pipeline. Those keep tables for the whole module, so such a module is not split.

use optd_jobs::{Emit, Failure, Fallback, Options, Reason};

use crate::ir::Ir;
use crate::machine::Machines;
use crate::{pipeline, shim};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum When {
    BeforeOptimizing,
    AfterOptimizing,
}

struct Instrumentation {
    /// As a message names it.
    name: &'static str,
    /// What the front end leaves in a module that expects it.
    request: Mark,
    /// Any of these shows that its pass has run.
    results: &'static [Mark],
    /// Its pass, with the parameters that clang gives it by default.
    passes: &'static str,
    /// `None` if the pass needs something that IR does not hold, such as a file's name or the other modules.
    when: Option<When>,
}

enum Mark {
    Attribute(&'static str),
    SymbolPrefix(&'static str),
    Flag(&'static str),
    NamedMetadata(&'static str),
    TypeCheck,
}

use Mark::*;

const fn sanitizer(
    name: &'static str,
    attribute: &'static str,
    results: &'static [Mark],
    passes: &'static str,
) -> Instrumentation {
    Instrumentation { name, request: Attribute(attribute), results, passes, when: Some(When::AfterOptimizing) }
}

const fn beyond_optd(
    name: &'static str,
    request: Mark,
    results: &'static [Mark],
    passes: &'static str,
) -> Instrumentation {
    Instrumentation { name, request, results, passes, when: None }
}

const ALL: [Instrumentation; 11] = [
    Instrumentation {
        name: "profile counters (-fprofile-instr-generate)",
        request: SymbolPrefix("llvm.instrprof."),
        results: &[SymbolPrefix("__profc_")],
        passes: "instrprof",
        when: Some(When::BeforeOptimizing),
    },
    sanitizer(
        "AddressSanitizer",
        "sanitize_address",
        &[Flag("nosanitize_address"), SymbolPrefix("asan.module_ctor")],
        "asan<use-after-scope>",
    ),
    sanitizer(
        "ThreadSanitizer",
        "sanitize_thread",
        &[Flag("nosanitize_thread"), SymbolPrefix("tsan.module_ctor")],
        "tsan-module,function(tsan)",
    ),
    sanitizer(
        "MemorySanitizer",
        "sanitize_memory",
        &[Flag("nosanitize_memory"), SymbolPrefix("msan.module_ctor")],
        "msan<eager-checks>",
    ),
    beyond_optd(
        "HWAddressSanitizer",
        Attribute("sanitize_hwaddress"),
        &[Flag("nosanitize_hwaddress"), SymbolPrefix("hwasan.module_ctor")],
        "hwasan",
    ),
    beyond_optd("TypeSanitizer", Attribute("sanitize_type"), &[SymbolPrefix("tysan.module_ctor")], "tysan"),
    beyond_optd(
        "NumericalStabilitySanitizer",
        Attribute("sanitize_numerical_stability"),
        &[SymbolPrefix("nsan.module_ctor")],
        "nsan",
    ),
    beyond_optd("RealtimeSanitizer", Attribute("sanitize_realtime"), &[SymbolPrefix("rtsan.module_ctor")], "rtsan"),
    beyond_optd(
        "a fuzzer's coverage (-fsanitize=fuzzer)",
        Attribute("optforfuzzing"),
        &[SymbolPrefix("sancov.module_ctor")],
        "sancov-module",
    ),
    beyond_optd(
        "gcov's coverage (--coverage)",
        NamedMetadata("llvm.gcov"),
        &[SymbolPrefix("__llvm_gcov_")],
        "insert-gcov-profiling",
    ),
    beyond_optd("control-flow integrity (-fsanitize=cfi)", TypeCheck, &[], "lowertypetests"),
];

impl Mark {
    fn is_in(&self, ir: &Ir) -> bool {
        match *self {
            Attribute(name) => ir.globals().any(|function| function.has_attribute(name) && function.is_defined()),
            SymbolPrefix(prefix) => ir.globals().any(|global| global.name().starts_with(prefix.as_bytes())),
            Flag(key) => ir.has_flag(key),
            NamedMetadata(name) => ir.has_named_metadata(name),
            TypeCheck => shim::checks_types(ir.native()),
        }
    }
}

impl Instrumentation {
    /// `--passes` says all that is to run, and IR output can still go to a tool that does what optd cannot.
    fn is_left_to_the_user(&self, options: &Options) -> bool {
        options.passes.is_some() || self.when.is_none() && options.emit.is_ir()
    }
}

fn expected(ir: &Ir) -> impl Iterator<Item = &'static Instrumentation> {
    ALL.iter().filter(|kind| kind.request.is_in(ir) && !kind.results.iter().any(|result| result.is_in(ir)))
}

/// Says what the module expects and the output is not going to have.
pub fn warnings(ir: &Ir, options: &Options) -> Vec<String> {
    let given = options.passes.as_deref().unwrap_or_default();
    let is_given = |kind: &Instrumentation| given.contains(pipeline::name(kind.passes));
    let missing = expected(ir).filter(|kind| kind.is_left_to_the_user(options) && !is_given(kind));
    let warning = |Instrumentation { name, passes, .. }: &_| {
        format!("the module expects {name}, and the output is not instrumented; LLVM does that with the pass {passes}")
    };
    let mut warnings: Vec<String> = missing.map(warning).collect();
    let wants_samples = ir.globals().any(|function| function.has_string_attribute("use-sample-profile"));
    if wants_samples && !ir.has_flag("ProfileSummary") {
        warnings.push("the module expects a sample profile, and is optimized without; only clang can read one".into());
    }
    warnings
}

pub fn check_none_is_due(ir: &Ir, options: &Options) -> Result<(), Fallback> {
    match expected(ir).find(|kind| !kind.is_left_to_the_user(options)) {
        Some(kind) => Err(Fallback::new(Reason::Instrumentation, format!("the module expects {}", kind.name))),
        None => Ok(()),
    }
}

/// What a module that is compiled whole is to get.
pub struct Due(Vec<&'static Instrumentation>);

/// Fails if the module expects something that optd cannot add.
pub fn due(ir: &Ir, options: &Options) -> Result<Due, Failure> {
    let due: Vec<_> = expected(ir).filter(|kind| !kind.is_left_to_the_user(options)).collect();
    match due.iter().find(|kind| kind.when.is_none()) {
        Some(Instrumentation { name, .. }) => Err(Failure::Llvm(format!(
            "the module expects {name}, which optd cannot add; compile it with clang, or write the IR without it"
        ))),
        None => Ok(Due(due)),
    }
}

impl Due {
    pub fn add(&self, now: When, ir: &mut Ir, options: &Options) -> Result<(), Failure> {
        for kind in self.0.iter().filter(|kind| kind.when == Some(now)) {
            let options = Options { passes: Some(kind.passes.into()), emit: Emit::Object, ..options.clone() };
            Machines::unshared(ir, &options)?.run_all(ir);
        }
        Ok(())
    }
}
