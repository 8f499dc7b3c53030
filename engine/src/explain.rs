//! Works out why functions were rebuilt, by comparing a build's trace with the one before.

use bincode::{Decode, Encode};
use optd_jobs::{Name, Step};
use rustc_hash::{FxHashMap, FxHashSet};
use serde::Serialize;

use crate::ripple::Ripple;
use crate::trace::{Sight, Trace, Traced};

/// Longer chains keep their start and their end.
const MAX_LINKS: usize = 12;

/// The last time that LLVM ran for a function.
#[derive(Clone, Debug, Encode, Decode, Serialize)]
pub struct Rebuild {
    pub function: Name,
    /// Which build of the file it was, counting from 1.
    pub build: u64,
    /// Seconds since 1970.
    pub time: u64,
    pub steps: Vec<Step>,
    /// From this function back to the edit.
    pub chain: Vec<Link>,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode, Serialize)]
pub struct Link {
    pub function: Name,
    #[serde(flatten)]
    pub cause: Cause,
}

#[derive(Clone, Debug, PartialEq, Encode, Decode, Serialize)]
#[serde(tag = "cause", rename_all = "kebab-case")]
pub enum Cause {
    FirstBuild,
    ToolchainChanged,
    OptionsChanged,
    /// The target or the module flags.
    SettingsChanged,
    Whole {
        reason: String,
    },
    /// The build before was done in one piece.
    WasWhole,
    New,
    Edited,
    Invalidated,
    /// Its inputs changed, and with them what the solver concludes. `steps` goes from the inputs to the conclusions.
    ConclusionsChanged {
        steps: Vec<String>,
    },
    ImportChanged {
        symbol: Name,
    },
    ValueChanged {
        symbol: Name,
    },
    AttributesChanged {
        symbol: Name,
    },
    DeclarationChanged {
        symbol: Name,
    },
    /// The symbol is as it was, but the function is now shown more or less of it.
    ViewChanged {
        symbol: Name,
    },
    /// It was inlined everywhere or unused, and now needs a step that it did not.
    NowNeeded,
    /// Its inputs are as they were, but their results are not in the cache.
    NotCached,
}

/// The build before, and what has happened since.
pub struct Before<'a> {
    pub trace: &'a Trace,
    pub invalidated: &'a [Name],
    /// A cause that covers every function.
    pub overall: Option<Cause>,
}

/// The chain for each function that LLVM ran for.
pub fn chains<'t>(trace: &'t Trace, before: &Before<'_>, ripple: &Ripple<'_>) -> Vec<(&'t Traced, Vec<Link>)> {
    let earlier: FxHashMap<&str, &Traced> = before.trace.symbols.iter().map(|symbol| (&*symbol.name, symbol)).collect();
    let invalidated: FxHashSet<&Name> = before.invalidated.iter().collect();
    let rebuilt =
        || trace.symbols.iter().zip(0u32..).filter(|(symbol, _)| symbol.is_function() && !symbol.ran.is_empty());

    let mut causes: FxHashMap<u32, (Cause, Option<u32>)> = FxHashMap::default();
    let mut cause_of = |index: u32| {
        let function = &trace.symbols[index as usize];
        let find = || match (&before.overall, earlier.get(&*function.name).filter(|old| old.is_function())) {
            (Some(cause), _) => (cause.clone(), None),
            (None, None) => (Cause::New, None),
            (None, Some(old)) if old.source != function.source => (Cause::Edited, None),
            _ if invalidated.contains(&function.name) => (Cause::Invalidated, None),
            (None, Some(old)) => match ripple.cause(index) {
                Some((steps, next)) => (Cause::ConclusionsChanged { steps }, next),
                None => changed_input((trace, function), (before.trace, old), &earlier),
            },
        };
        causes.entry(index).or_insert_with(find).clone()
    };

    let chain = |(function, index): (&'t Traced, u32)| {
        let mut links = Vec::new();
        let mut next = Some(index);
        let mut visited = Vec::new();
        while let Some(index) = next.filter(|index| !visited.contains(index) && visited.len() < MAX_LINKS * 8) {
            visited.push(index);
            let cause;
            (cause, next) = cause_of(index);
            links.truncate(MAX_LINKS - 1);
            links.push(Link { function: trace.symbols[index as usize].name.clone(), cause });
        }
        (function, links)
    };
    rebuilt().map(chain).collect()
}

/// The most telling difference in what a function was shown, and the function to ask next.
fn changed_input(
    (trace, function): (&Trace, &Traced),
    (old_trace, old): (&Trace, &Traced),
    earlier: &FxHashMap<&str, &Traced>,
) -> (Cause, Option<u32>) {
    fn first_unmatched<'t>(ours: (&'t Trace, &Traced), theirs: (&Trace, &Traced)) -> Vec<(Sight, u32, &'t Traced)> {
        let print = |trace: &Trace, &(index, sight): &(u32, Sight)| {
            (sight, trace.symbols[index as usize].sights[sight as usize])
        };
        let known: FxHashSet<_> = theirs.1.inputs.iter().map(|input| print(theirs.0, input)).collect();
        let unmatched = ours.1.inputs.iter().filter(|input| !known.contains(&print(ours.0, input)));
        unmatched.map(|&(index, sight)| (sight, index, &ours.0.symbols[index as usize])).collect()
    }
    let itself_changed = |&(sight, _, symbol): &(Sight, u32, &Traced)| {
        earlier.get(&*symbol.name).is_none_or(|old| old.sights[sight as usize] != symbol.sights[sight as usize])
    };
    let gained = first_unmatched((trace, function), (old_trace, old));
    let best = gained.iter().min_by_key(|input| (!itself_changed(input), input.0, input.2.anonymous, &input.2.name));
    let Some(input @ &(sight, index, symbol)) = best else {
        let lost = first_unmatched((old_trace, old), (trace, function));
        let cause = match lost.iter().min_by_key(|input| (input.0, &input.2.name)) {
            _ if function.keys.len() > old.keys.len() => Cause::NowNeeded,
            Some((_, _, symbol)) => Cause::ViewChanged { symbol: symbol.name.clone() },
            None => Cause::NotCached,
        };
        return (cause, None);
    };
    let next = symbol.is_function().then_some(index);
    let symbol = symbol.name.clone();
    match sight {
        _ if !itself_changed(input) && function.keys.len() > old.keys.len() => (Cause::NowNeeded, None),
        _ if !itself_changed(input) => (Cause::ViewChanged { symbol }, None),
        Sight::Body | Sight::EarlyBody => (Cause::ImportChanged { symbol }, next),
        Sight::Value => (Cause::ValueChanged { symbol }, None),
        Sight::InferredAttributes => (Cause::AttributesChanged { symbol }, next),
        Sight::Declaration => (Cause::DeclarationChanged { symbol }, None),
    }
}
