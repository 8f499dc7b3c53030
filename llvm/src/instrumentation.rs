//! The instrumentation that a module shows it expects. A front end only marks the code, and leaves the work to passes
//! that are not in LLVM's default pipeline. Those keep tables for the whole module, so such a module is not split.

use optd_jobs::{Emit, Failure, Fallback, Options, Reason};

use crate::global::Global;
use crate::ir::Ir;
use crate::machine::Machines;
use crate::{pipeline, shim};

const NO_SAMPLES: &str = "the module expects a sample profile, and is optimized without; only clang can read one";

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

static ALL: [Instrumentation; 11] = [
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
    fn is_in(&self, ir: &Ir, defined: &[Global<'_>]) -> bool {
        match *self {
            Attribute(name) => defined.iter().any(|function| function.has_attribute(name)),
            SymbolPrefix(prefix) => ir.globals().any(|global| global.name().starts_with(prefix.as_bytes())),
            Flag(key) => ir.has_flag(key),
            NamedMetadata(name) => ir.has_named_metadata(name),
            TypeCheck => shim::checks_types(ir.native()),
        }
    }
}

/// What a module expects and does not have yet.
pub struct Expected<'o> {
    options: &'o Options,
    /// What the output must not go without.
    due: Vec<&'static Instrumentation>,
    /// `--passes` says all that is to run, and IR output can still go to a tool that does what optd cannot.
    left_to_the_user: Vec<&'static Instrumentation>,
    lacks_samples: bool,
}

impl<'o> Expected<'o> {
    pub fn of(ir: &Ir, options: &'o Options) -> Self {
        let defined: Vec<_> = ir.globals().filter(|global| global.has_body()).collect();
        let has = |mark: &Mark| mark.is_in(ir, &defined);
        let expected = ALL.iter().filter(|kind| has(&kind.request) && !kind.results.iter().any(has));
        let (left_to_the_user, due) =
            expected.partition(|kind| options.passes.is_some() || kind.when.is_none() && options.emit.is_ir());
        let wants_samples = defined.iter().any(|function| function.has_string_attribute("use-sample-profile"));
        Self { options, due, left_to_the_user, lacks_samples: wants_samples && !ir.has_flag("ProfileSummary") }
    }

    /// Says what the output is not going to have.
    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let given = self.options.passes.as_deref().unwrap_or_default();
        let missing = self.left_to_the_user.iter().filter(|kind| !given.contains(pipeline::name(kind.passes)));
        let warning = |Instrumentation { name, passes, .. }: &_| {
            format!("the module expects {name}, and the output is not instrumented; LLVM's pass for it is {passes}")
        };
        missing.copied().map(warning).chain(self.lacks_samples.then(|| NO_SAMPLES.into()))
    }

    pub fn check_none_is_due(&self) -> Result<(), Fallback> {
        match self.due.first() {
            Some(kind) => Err(Fallback::new(Reason::Instrumentation, format!("the module expects {}", kind.name))),
            None => Ok(()),
        }
    }

    /// Fails if something is due that optd cannot add at all.
    pub fn add(&self, now: When, ir: &mut Ir) -> Result<(), Failure> {
        for &Instrumentation { name, passes, when, .. } in self.due.iter().copied() {
            let remedy = "compile it with clang, or write the IR without it";
            let when = when
                .ok_or_else(|| Failure::Llvm(format!("the module expects {name}, which optd cannot add; {remedy}")))?;
            if when == now {
                let options = Options { passes: Some(passes.into()), emit: Emit::Object, ..self.options.clone() };
                Machines::unshared(ir, &options)?.run_all(ir);
            }
        }
        Ok(())
    }
}
