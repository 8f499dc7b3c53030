//! The instrumentation that a module shows it expects. A front end only marks the code, and leaves the work to passes
//! that are not in LLVM's default pipeline. Such a module is not split, unless the options say how those passes are to
//! run; see [`crate::sanitizers`].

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
    /// The front end leaves one of these in a module that expects it.
    requests: &'static [Mark],
    /// One of these shows that its pass has run.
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

const AFTER: Option<When> = Some(When::AfterOptimizing);

/// The passes that [`Options::sanitizers`] stands for.
const NAMED_BY_OPTIONS: [&str; 3] = ["asan", "tsan-module", "sancov-module"];

static ALL: [Instrumentation; 11] = [
    Instrumentation {
        name: "profile counters (-fprofile-instr-generate)",
        requests: &[SymbolPrefix("llvm.instrprof.")],
        results: &[SymbolPrefix("__profc_")],
        passes: "instrprof",
        when: Some(When::BeforeOptimizing),
    },
    Instrumentation {
        name: "AddressSanitizer",
        requests: &[Attribute("sanitize_address")],
        results: &[Flag("nosanitize_address"), SymbolPrefix("asan.module_ctor")],
        passes: "asan<use-after-scope>",
        when: AFTER,
    },
    Instrumentation {
        name: "HWAddressSanitizer",
        requests: &[Attribute("sanitize_hwaddress")],
        results: &[Flag("nosanitize_hwaddress"), SymbolPrefix("hwasan.module_ctor")],
        passes: "hwasan",
        when: AFTER,
    },
    Instrumentation {
        name: "MemorySanitizer",
        requests: &[Attribute("sanitize_memory")],
        results: &[Flag("nosanitize_memory"), SymbolPrefix("msan.module_ctor")],
        passes: "msan<eager-checks>",
        when: AFTER,
    },
    Instrumentation {
        name: "ThreadSanitizer",
        requests: &[Attribute("sanitize_thread")],
        results: &[Flag("nosanitize_thread"), SymbolPrefix("tsan.module_ctor")],
        passes: "tsan-module,function(tsan)",
        when: AFTER,
    },
    Instrumentation {
        name: "TypeSanitizer",
        requests: &[Attribute("sanitize_type")],
        results: &[SymbolPrefix("tysan.module_ctor")],
        passes: "tysan",
        when: AFTER,
    },
    Instrumentation {
        name: "NumericalStabilitySanitizer",
        requests: &[Attribute("sanitize_numerical_stability")],
        results: &[SymbolPrefix("nsan.module_ctor")],
        passes: "nsan",
        when: AFTER,
    },
    Instrumentation {
        name: "RealtimeSanitizer",
        requests: &[Attribute("sanitize_realtime"), Attribute("sanitize_realtime_blocking")],
        results: &[SymbolPrefix("rtsan.module_ctor")],
        passes: "rtsan",
        when: AFTER,
    },
    Instrumentation {
        name: "a fuzzer's coverage (-fsanitize=fuzzer)",
        requests: &[Attribute("optforfuzzing")],
        results: &[SymbolPrefix("sancov.module_ctor")],
        passes: "sancov-module",
        when: None,
    },
    Instrumentation {
        name: "gcov's coverage (--coverage)",
        requests: &[NamedMetadata("llvm.gcov")],
        results: &[SymbolPrefix("__llvm_gcov_")],
        passes: "insert-gcov-profiling",
        when: None,
    },
    Instrumentation {
        name: "control-flow integrity (-fsanitize=cfi)",
        requests: &[TypeCheck],
        results: &[],
        passes: "lowertypetests",
        when: None,
    },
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
        let expected = ALL.iter().filter(|kind| kind.requests.iter().any(has) && !kind.results.iter().any(has));
        let expected = expected
            .filter(|kind| options.sanitizers.is_none() || !NAMED_BY_OPTIONS.contains(&pipeline::name(kind.passes)));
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
