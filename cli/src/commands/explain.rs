//! `optd explain`.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::time::{Duration, SystemTime};

use optd_daemon::instance::Instance;
use optd_daemon::protocol::{Request, Response};
use optd_daemon::text::PathText;
use optd_daemon::{Error, Result, files};
use optd_engine::{Cause, Explanation, Link, Rebuild, SparedBy};
use serde::Serialize;

use super::handover::Handover;
use crate::terminal::{self, FAINT, STRONG, count, harmless, say, symbol};

/// More functions than this with one and the same cause are summed up.
const MAX_APART: usize = 3;
/// Of those, this many are named.
const MAX_NAMED: usize = 20;
/// The name of one generic function can fill several lines.
const MAX_LENGTH_OF_NAMES: usize = 400;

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
    for build in explanation.rebuilds.chunk_by(|a, b| a.build == b.build) {
        let first = &build[0];
        let age = (SystemTime::UNIX_EPOCH + Duration::from_secs(first.time)).elapsed().unwrap_or_default();
        let age = humantime::format_duration(Duration::from_secs(age.as_secs()));
        say!("\nlast rebuilt in build {} of {}, {age} ago:", first.build, explanation.builds);
        let mut explained = HashSet::new();
        for group in by_cause(build) {
            if group.len() > MAX_APART {
                print_group(&group, &mut explained);
                continue;
            }
            for rebuild in group {
                print_one(rebuild, &mut explained);
            }
        }
    }
    for name in &explanation.never_rebuilt {
        say!("{STRONG}{}{STRONG:#} has always come from the cache", symbol(name));
    }
    if !explanation.spared.is_empty() {
        say!("\nwhere the changes of build {} stopped:", explanation.builds);
    }
    for spared in &explanation.spared {
        let why = match spared.by {
            SparedBy::Conclusions => "has other inputs but the same conclusions",
            SparedBy::Constant => "cannot read what has changed in a constant",
            SparedBy::Callee => "cannot run what has changed in a callee",
            SparedBy::Hole => "only passes on the numbers that have changed",
        };
        say!("  {STRONG}{}{STRONG:#} {why}", symbol(&spared.function));
        print_steps(&spared.steps);
    }
}

/// Groups the functions whose chains differ only in their own names, in the order of the first of each.
fn by_cause(rebuilds: &[Rebuild]) -> Vec<Vec<&Rebuild>> {
    let (mut groups, mut positions): (Vec<Vec<&Rebuild>>, _) = (Vec::new(), HashMap::new());
    for rebuild in rebuilds {
        let chain = rebuild.chain.split_first().map(|(first, rest)| (&first.cause, rest));
        let position = *positions.entry(chain).or_insert(groups.len());
        groups.resize_with(groups.len().max(position + 1), Vec::new);
        groups[position].push(rebuild);
    }
    groups
}

fn print_one<'r>(rebuild: &'r Rebuild, explained: &mut HashSet<&'r Link>) {
    let Some(first) = rebuild.chain.first() else { return };
    let steps: Vec<String> = rebuild.steps.iter().map(ToString::to_string).collect();
    let (name, cause) = (symbol(&first.function), describe(&first.cause));
    say!("  {STRONG}{name}{STRONG:#} {cause} {FAINT}({}){FAINT:#}", steps.join(", "));
    explained.insert(first);
    print_rest(&rebuild.chain, explained);
}

fn print_group<'r>(group: &[&'r Rebuild], explained: &mut HashSet<&'r Link>) {
    let Some(first) = group[0].chain.first() else { return };
    say!("  {STRONG}{}{STRONG:#}, each of which {}", count(group.len(), "function"), describe(&first.cause));
    let (mut names, mut length) = (Vec::new(), 0);
    for rebuild in group.iter().take(MAX_NAMED) {
        let name = symbol(&rebuild.function);
        length += name.len();
        if length <= MAX_LENGTH_OF_NAMES || names.is_empty() {
            names.push(name);
        }
    }
    let unnamed = group.len() - names.len();
    names.extend((unnamed > 0).then(|| format!("and {unnamed} more")));
    say!("    {FAINT}{}{FAINT:#}", names.join(", "));
    explained.extend(group.iter().filter_map(|rebuild| rebuild.chain.first()));
    print_rest(&group[0].chain, explained);
}

/// What follows a chain's first cause, as far as it has not been said.
fn print_rest<'r>(chain: &'r [Link], explained: &mut HashSet<&'r Link>) {
    for (depth, link) in chain.iter().enumerate() {
        if depth > 0 {
            let is_new = explained.insert(link);
            let has_more = depth + 1 < chain.len() || matches!(link.cause, Cause::ConclusionsChanged { .. });
            let note = if is_new || !has_more { "" } else { "; see above" };
            say!("    <- {} {}{note}", symbol(&link.function), describe(&link.cause));
            if !is_new {
                return;
            }
        }
        if let Cause::ConclusionsChanged { steps } = &link.cause {
            print_steps(steps);
        }
    }
}

fn print_steps(steps: &[String]) {
    for step in steps {
        say!("       {}", harmless(step));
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
        Cause::UnsplitChanged => "is in a group that is compiled in one piece, and that changed".into(),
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
