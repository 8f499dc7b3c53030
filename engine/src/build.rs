//! One build: by the shortcut if the input is unchanged, else function by function, else in one piece.

use std::time::SystemTime;

use bincode::{Decode, Encode};
use optd_jobs::{Blob, Digest, Failure, Fallback, Job, Module, Name, Options, Reason, Reply, Step};
use optd_remote::Remote;

use crate::explain::{self, Before, Cause, Rebuild};
use crate::ledger::{self, Ledger, Previous, Recipe, Shortcut};
use crate::memo::Memo;
use crate::outcome::Outcome;
use crate::ripple::Ripple;
use crate::runner::{Runner, Stop, mismatched_reply, split_failed};
use crate::shared::{self, Sharing};
use crate::statistics::Stage;
use crate::timeline::Span;
use crate::trace::Trace;
use crate::verify::Health;
use crate::{read, split};

#[derive(Clone, Debug, Encode, Decode)]
pub struct Input {
    /// For messages, and to match it with the last build's. It is in no key.
    pub name: String,
    pub digest: Digest,
    pub bytes: Option<Blob>,
}

/// Functions that are compiled in one piece.
#[derive(Clone, Debug, Encode, Decode, serde::Serialize)]
pub struct Unsplit {
    pub input: String,
    pub reason: String,
    pub detail: String,
    pub functions: Vec<Name>,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Request {
    /// The absolute path under which `explain` and `invalidate` find this build. It is in no key.
    pub file: String,
    /// Other paths that find it too.
    pub aliases: Vec<String>,
    /// Where assembly looks for the files that it includes.
    pub directory: Vec<u8>,
    pub inputs: Vec<Input>,
    /// If given, only these symbols and those in `llvm.used` stay visible.
    pub exports: Option<Vec<Name>>,
    pub options: Options,
    /// Fail instead of falling back.
    pub strict: bool,
    pub facts: Facts,
    /// Compute every hit again, whatever share of them the config asks for.
    pub verify: bool,
}

impl Request {
    pub(crate) fn check(&self) -> Result<(), BuildError> {
        match &self.inputs[..] {
            [Input { bytes: None, .. }] => Err(BuildError::Unread(vec![0])),
            [_] if self.exports.is_none() => Ok(()),
            _ => Err(BuildError::Failed(Failure::Usage("this engine builds one input, without --export".into()))),
        }
    }

    pub(crate) fn input(&self) -> &Blob {
        self.inputs[0].bytes.as_ref().expect("a request that has been checked")
    }
}

/// What becomes of the solver's conclusions.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Facts {
    #[default]
    Applied,
    Ignored,
    /// Each is compiled into a check that traps, and none is relied on.
    Checked,
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct Built {
    pub timeline: Vec<Span>,
    pub output: Vec<u8>,
    /// How many functions the input defines.
    pub functions: usize,
    /// Those for which LLVM ran, sorted.
    pub rebuilt: Vec<Name>,
    pub fallback: Option<Fallback>,
    pub unsplit: Vec<Unsplit>,
    /// Whether assembly may have included files, so that the same input can give another output.
    pub includes_files: bool,
    pub warnings: Vec<String>,
    pub health: Health,
}

#[derive(Clone, Debug, Encode, Decode, thiserror::Error)]
pub enum BuildError {
    #[error("the build was cancelled")]
    Cancelled,
    #[error("cannot be built function by function ({0}); without --strict it is compiled in one piece")]
    Strict(Fallback),
    #[error(transparent)]
    Failed(Failure),
    #[error("{failure}")]
    Input { name: String, failure: Failure },
    /// The request must be sent again with the bytes of these inputs.
    #[error("the contents of some inputs are needed")]
    Unread(Vec<u32>),
}

impl From<Stop> for BuildError {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Cancelled => Self::Cancelled,
            Stop::Failed(failure) => Self::Failed(failure),
        }
    }
}

impl BuildError {
    /// The message in a compiler's form, `file:line:column: cause`.
    pub fn located(&self, file: impl std::fmt::Display) -> String {
        let position = match self {
            Self::Failed(Failure::Invalid { line, column, .. })
            | Self::Input { failure: Failure::Invalid { line, column, .. }, .. } => [*line, *column],
            _ => [None; 2],
        };
        let position: String = position.iter().flatten().map(|number| format!(":{number}")).collect();
        match self {
            Self::Input { name, .. } => format!("{name}{position}: {self}"),
            _ => format!("{file}{position}: {self}"),
        }
    }
}

/// A finished build, before it is entered in the ledger.
struct Product {
    output: Vec<u8>,
    recipe: Option<Recipe>,
    trace: Trace,
    fallback: Option<Fallback>,
    warnings: Vec<String>,
}

pub fn build(
    runner: &mut Runner<'_>,
    memo: &mut Memo,
    remote: &Remote,
    request: &Request,
) -> Result<Built, BuildError> {
    let key = Digest::of(&(runner.toolchain, request.input(), &request.options, request.facts));
    let earlier = Ledger::load(runner.store, &request.file);
    runner.timeline.end_phase("recall");
    let mut built = match earlier.as_ref().and_then(|ledger| repeat(runner, remote, ledger, key)) {
        Some(built) => built,
        None => {
            let module = match read::read(runner, &request.options, request.input(), false) {
                Err(Stop::Failed(Failure::Crashed(cause))) => unread(cause),
                other => other?,
            };
            runner.timeline.end_phase("read");
            let fetches = earlier.as_ref().is_none_or(|ledger| ledger.invalidated.is_empty());
            runner.sharing = Sharing::begin(remote, runner.toolchain, request, &module, fetches);
            let includes_files = module.includes_files;
            let product = produce(runner, request, memo, module)?;
            if let Some(sharing) = runner.sharing.take() {
                sharing.offer(remote, runner.store, &request.file, key);
            }
            Built { includes_files, ..enter(runner, memo, key, request, product, earlier) }
        }
    };
    request.aliases.iter().for_each(|alias| ledger::add_alias(runner.store, alias, &request.file));
    runner.timeline.end_phase("record");
    built.timeline = runner.timeline.take();
    match built.fallback {
        Some(fallback) if request.strict => Err(BuildError::Strict(fallback)),
        _ => Ok(built),
    }
}

/// Stands for a module that no worker has survived reading. Nothing is known of it, so it may include files.
fn unread(cause: String) -> Module {
    Module { functions: Vec::new(), warnings: Vec::new(), includes_files: true, split: Err(split_failed(cause)) }
}

/// The last build's output, if the input is the same and the store still has everything.
fn repeat(runner: &mut Runner<'_>, remote: &Remote, ledger: &Ledger, key: Digest) -> Option<Built> {
    let shortcut = ledger.shortcut.as_ref().filter(|shortcut| shortcut.key == key && runner.verifier.rate == 0.0)?;
    let load = |key| match Outcome::load(runner.store, key)?.reply {
        Reply::Piece(piece) => Some(piece.object),
        Reply::Compiled(whole) => Some(whole.output),
        _ => None,
    };
    let output = match &shortcut.recipe {
        Recipe::Whole(key) => load(*key)?.bytes().ok()?.into_owned(),
    };
    if !shared::offer_again(remote, runner.store, &ledger.file, key) {
        return None;
    }
    runner.timeline.end_phase("assemble");
    runner.counters.add(&shortcut.counters);
    let (fallback, warnings) = (ledger.fallback.clone(), shortcut.warnings.clone());
    Some(Built {
        timeline: Vec::new(),
        output,
        functions: ledger.trace.functions().count(),
        rebuilt: Vec::new(),
        fallback,
        unsplit: Vec::new(),
        includes_files: false,
        warnings,
        health: Health::default(),
    })
}

fn produce(runner: &mut Runner<'_>, request: &Request, memo: &mut Memo, module: Module) -> Result<Product, BuildError> {
    let Module { functions, mut warnings, includes_files, split } = module;
    let mut repeatable = !includes_files;
    let fallback = match split.map_err(Stop::from).and_then(|split| split::build(runner, request, memo, split)) {
        Ok(split::Built { output, recipe, trace, warnings: more }) => {
            warnings.extend(more);
            return Ok(Product { output, recipe, trace, fallback: None, warnings });
        }
        Err(Stop::Cancelled) => return Err(BuildError::Cancelled),
        Err(Stop::Failed(Failure::Refused(fallback))) => fallback,
        Err(Stop::Failed(failure)) => {
            repeatable &= !matches!(failure, Failure::Crashed(_));
            split_failed(failure.to_string())
        }
    };
    // A job can fail because the input is at fault, which only the whole module can show.
    if request.strict && fallback.reason != Reason::SplitFailed {
        return Err(BuildError::Strict(fallback));
    }

    runner.abandon();
    let directory = includes_files.then(|| request.directory.clone());
    let (options, inputs) = (request.options.clone(), vec![request.input().clone()]);
    let done = runner.run(Stage::Whole, Job::Whole { options, inputs, exports: None, directory })?;
    runner.timeline.end_phase("whole");
    let Reply::Compiled(whole) = done.reply else { return Err(mismatched_reply().into()) };
    let mut trace = Trace::of_whole(&functions, done.key);
    if done.ran {
        trace.symbols.iter_mut().for_each(|function| function.ran = vec![Step::Analyze, Step::Simplify, Step::Finish]);
    }
    warnings.extend(whole.warnings);
    warnings.dedup();
    let output = whole.output.bytes().map_err(|_| mismatched_reply())?.into_owned();
    Ok(Product {
        output,
        recipe: repeatable.then_some(Recipe::Whole(done.key)),
        trace,
        fallback: Some(fallback),
        warnings,
    })
}

fn overall_cause(earlier: Option<&Ledger>, toolchain: Digest, request: &Request, product: &Product) -> Option<Cause> {
    match (earlier, &product.fallback) {
        (_, Some(fallback)) => Some(Cause::Whole { reason: fallback.to_string() }),
        (None, _) => Some(Cause::FirstBuild),
        (Some(earlier), _) if earlier.toolchain != toolchain => Some(Cause::ToolchainChanged),
        (Some(earlier), _) if (&earlier.options, earlier.facts) != (&request.options, request.facts) => {
            Some(Cause::OptionsChanged)
        }
        (Some(earlier), _) if earlier.fallback.is_some() => Some(Cause::WasWhole),
        (Some(earlier), _) => (earlier.trace.settings != product.trace.settings).then_some(Cause::SettingsChanged),
    }
}

fn enter(
    runner: &mut Runner<'_>,
    memo: &Memo,
    key: Digest,
    request: &Request,
    product: Product,
    earlier: Option<Ledger>,
) -> Built {
    let toolchain = runner.toolchain;
    let overall = overall_cause(earlier.as_ref(), toolchain, request, &product);
    let Product { output, recipe, trace, fallback, warnings } = product;
    let previous = earlier.as_ref().map_or(Previous::None, |earlier| earlier.as_previous(request, &trace));
    let (builds, old_trace, invalidated, mut rebuilds) =
        earlier.map(|ledger| (ledger.builds, ledger.trace, ledger.invalidated, ledger.rebuilds)).unwrap_or_default();

    let build = builds + 1;
    let time = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).map_or(0, |elapsed| elapsed.as_secs());
    let ripple = Ripple::new(&trace, &old_trace, memo);
    let (avoided, spared) = ripple.spared();
    runner.counters.solver.rebuilds_avoided += avoided;
    let mut rebuilt = Vec::new();
    for (function, chain) in
        explain::chains(&trace, &Before { trace: &old_trace, invalidated: &invalidated, overall }, &ripple)
    {
        let rebuild = Rebuild { function: function.name.clone(), build, time, steps: function.ran.clone(), chain };
        rebuilds.insert(function.name.clone(), rebuild);
        rebuilt.push(function.name.clone());
    }
    rebuilt.sort_unstable();
    let functions: rustc_hash::FxHashSet<&Name> = trace.functions().map(|function| &function.name).collect();
    rebuilds.retain(|name, _| functions.contains(name));

    let built = Built {
        timeline: Vec::new(),
        output,
        functions: trace.functions().count(),
        rebuilt,
        fallback: fallback.clone(),
        unsplit: Vec::new(),
        includes_files: false,
        warnings: warnings.clone(),
        health: Health::default(),
    };
    let shortcut = recipe.map(|recipe| Shortcut { key, recipe, warnings, counters: runner.counters.as_hits() });
    let (file, options) = (request.file.clone(), request.options.clone());
    Ledger {
        input: request.input().digest(),
        facts: request.facts,
        spared,
        file,
        builds: build,
        toolchain,
        options,
        fallback,
        trace,
        previous,
        shortcut,
        rebuilds,
        invalidated: Vec::new(),
    }
    .save(runner.store);
    built
}
