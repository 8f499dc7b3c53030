//! `optd explain`.

use std::path::Path;
use std::time::{Duration, SystemTime};

use optd_daemon::instance::Instance;
use optd_daemon::protocol::{Request, Response};
use optd_daemon::text::PathText;
use optd_daemon::{Error, Result, files};
use optd_engine::{Cause, Explanation, Rebuild};
use serde::Serialize;

use super::handover::Handover;
use crate::terminal::{self, FAINT, STRONG, count, harmless, say, symbol};

/// More functions than this with one and the same cause are summed up in a line.
const MAX_LISTED: usize = 20;

#[derive(Serialize)]
struct Report<'a> {
    #[serde(flatten)]
    explanation: &'a Explanation,
    real_compiler: Option<Handover>,
}

pub fn explain(instance: &Instance, file: &Path, function: Option<String>, json: bool) -> Result<()> {
    let handover = Handover::last_of(instance, file);
    let request = Request::Explain { file: files::identify(file), function };
    let explanation = match (super::ask(instance, &request), &handover) {
        (Ok(Response::Explained(explanation)), _) => explanation,
        (Ok(_), _) => return Err(super::unexpected()),
        (Err(error), Some(handover)) => return Err(Error(format!("{}: {handover}\n{error}", file.shown()))),
        (Err(error), None) => return Err(error),
    };
    if json {
        return terminal::json(&Report { explanation: &explanation, real_compiler: handover });
    }
    if let Some(handover) = handover {
        say!("{STRONG}{}{STRONG:#}: {}\n\nits last build by optd:", file.shown(), harmless(handover));
    }
    print(&explanation);
    Ok(())
}

fn print(explanation: &Explanation) {
    say!("{STRONG}{}{STRONG:#}: {}", harmless(&explanation.file), count(explanation.functions, "function"));
    if explanation.rebuilds.is_empty() && explanation.never_rebuilt.is_empty() {
        say!("every function came from the cache");
    }
    for name in &explanation.never_rebuilt {
        say!("{STRONG}{}{STRONG:#} has always come from the cache", symbol(name));
    }
    if !explanation.spared.is_empty() {
        say!("\nwhere the changes of build {} stopped:", explanation.builds);
    }
    for spared in &explanation.spared {
        say!("  {STRONG}{}{STRONG:#} has other inputs but the same conclusions", symbol(&spared.function));
        spared.steps.iter().for_each(|step| say!("       {}", harmless(step)));
    }
    for build in explanation.rebuilds.chunk_by(|a, b| a.build == b.build) {
        let first = &build[0];
        let age = (SystemTime::UNIX_EPOCH + Duration::from_secs(first.time)).elapsed().unwrap_or_default();
        let age = humantime::format_duration(Duration::from_secs(age.as_secs()));
        say!("\nlast rebuilt in build {} of {}, {age} ago:", first.build, explanation.builds);
        let cause = |rebuild: &Rebuild| {
            rebuild.chain.first().filter(|_| rebuild.chain.len() == 1).map(|link| link.cause.clone())
        };
        match cause(first) {
            Some(shared)
                if build.len() > MAX_LISTED && build.iter().all(|other| cause(other).as_ref() == Some(&shared)) =>
            {
                say!("  {}, each of which {}", count(build.len(), "function"), describe(&shared));
            }
            _ => build.iter().for_each(print_chain),
        }
    }
}

fn print_chain(rebuild: &Rebuild) {
    let steps: Vec<String> = rebuild.steps.iter().map(ToString::to_string).collect();
    for (depth, link) in rebuild.chain.iter().enumerate() {
        let (name, cause) = (symbol(&link.function), describe(&link.cause));
        match depth {
            0 => say!("  {STRONG}{name}{STRONG:#} {cause} {FAINT}({}){FAINT:#}", steps.join(", ")),
            _ => say!("    <- {name} {cause}"),
        }
        if let Cause::ConclusionsChanged { steps } = &link.cause {
            steps.iter().for_each(|step| say!("       {}", harmless(step)));
        }
    }
}

/// Completes a sentence that starts with the function's name.
fn describe(cause: &Cause) -> String {
    match cause {
        Cause::FirstBuild => "was new to the cache in the first build of this file".into(),
        Cause::ToolchainChanged => "met another version of LLVM".into(),
        Cause::OptionsChanged => "was built with other options".into(),
        Cause::SettingsChanged => "is in a module whose target or flags changed".into(),
        Cause::Whole { reason } => format!("is in a module that is compiled in one piece ({})", harmless(reason)),
        Cause::WasWhole => "was compiled with the whole module until then".into(),
        Cause::New => "is new".into(),
        Cause::Edited => "was edited".into(),
        Cause::Invalidated => "was dropped by `optd invalidate`".into(),
        Cause::ConclusionsChanged { .. } => "has other inputs, which change the solver's conclusions".into(),
        Cause::ImportChanged { symbol: name } => format!("may inline {}, whose body changed", symbol(name)),
        Cause::ValueChanged { symbol: name } => format!("reads {}, whose value changed", symbol(name)),
        Cause::AttributesChanged { symbol: name } => {
            format!("calls {}, whose inferred attributes changed", symbol(name))
        }
        Cause::DeclarationChanged { symbol: name } => {
            format!("uses {}, whose type, linkage or use changed", symbol(name))
        }
        Cause::ViewChanged { symbol: name } => format!("sees more or less of {} than it did", symbol(name)),
        Cause::NowNeeded => "was unused or inlined everywhere, and is now needed".into(),
        Cause::NotCached => "was no longer in the cache".into(),
    }
}
