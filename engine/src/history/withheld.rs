//! Finds the functions that a change has not reached because their jobs are not shown it, and says by which fact.

use optd_jobs::{Extent, Image};
use optd_passes::{Evidence, Guard};

use super::rebuild::SparedBy;
use super::trace::{Trace, Traced, TracedJob};
use crate::graph::SymbolId;
use crate::plan::manifest::{Excerpt, Part, Role};
use crate::statistics::Stage;

/// Longer lists end in a count.
const MAX_LISTED: usize = 4;

/// Something that has changed beside a job whose key has not.
#[derive(Clone, Copy)]
pub enum Change<'t> {
    Value(SymbolId),
    Excerpt { before: &'t Excerpt, now: &'t Excerpt },
    Holes { before: &'t [u32], now: &'t [u32] },
}

pub fn find<'t>(old: &'t Traced, function: &'t Traced) -> Option<Change<'t>> {
    let optimizing = function.jobs.iter().filter(|job| matches!(job.stage, Stage::Simplify | Stage::Finish));
    optimizing.filter_map(|now| Some((old.jobs.iter().find(|job| job.key == now.key)?, now))).find_map(beside)
}

fn beside<'t>((before, now): (&'t TracedJob, &'t TracedJob)) -> Option<Change<'t>> {
    let mut members = before.members.iter().zip(now.members.iter());
    if let Some((_, shown)) = members.find(|(was, is)| is.role == Role::Withheld && was.print != is.print) {
        return Some(Change::Value(shown.symbol));
    }
    let (before, now) = before.omitted.as_deref().zip(now.omitted.as_deref())?;
    let mut excerpts = before.excerpts.iter().zip(&now.excerpts);
    let excerpt = excerpts.find(|(was, is)| was.whole != is.whole).map(|(before, now)| Change::Excerpt { before, now });
    excerpt.or((before.holes != now.holes).then_some(Change::Holes { before: &before.holes, now: &now.holes }))
}

fn list(items: impl Iterator<Item = String>) -> String {
    let mut items: Vec<String> = items.collect();
    if items.len() > MAX_LISTED {
        let more = items.split_off(MAX_LISTED - 1).len();
        items.push(format!("{more} more"));
    }
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) }
}

/// Runs of bytes, as the entries of an array if there is a `stride`.
fn places(runs: impl Iterator<Item = (u32, u32)>, stride: u32) -> String {
    let mut runs: Vec<(u32, u32)> =
        runs.map(|(start, end)| (start / stride.max(1), (end - 1) / stride.max(1))).collect();
    runs.dedup_by(|later, first| {
        let touches = later.0 <= first.1 + 1;
        first.1 = if touches { later.1 } else { first.1 };
        touches
    });
    let noun = match (stride, matches!(runs[..], [(first, last)] if first == last)) {
        (0, true) => "byte",
        (0, false) => "bytes",
        (_, true) => "entry",
        (_, false) => "entries",
    };
    let run =
        |&(first, last): &(u32, u32)| if first == last { first.to_string() } else { format!("{first} to {last}") };
    format!("{noun} {}", list(runs.iter().map(run)))
}

/// `None` if only the symbol differs that a pointer leads to.
fn changed_places(before: &Image, now: &Image) -> Option<String> {
    let bytes = (0..).zip(before.bytes.iter().zip(&now.bytes)).filter(|(_, (was, is))| was != is);
    let mut bytes = bytes.map(|(offset, _)| (offset, offset + 1)).peekable();
    bytes.peek().is_some().then(|| places(bytes, now.stride))
}

fn reading(extents: &[Extent], stride: u32) -> String {
    let places = places(extents.iter().map(|extent| (extent.start as u32, extent.end as u32)), stride);
    match extents.iter().map(|extent| extent.evidence).max() {
        Some(Evidence::TripCount) => format!("a loop reads only {places}"),
        Some(Evidence::Range) => format!("the index is bounded, so it reads only {places}"),
        _ => format!("it reads only {places}"),
    }
}

fn holding(&Guard { parameter, low, high }: &Guard) -> String {
    let values = if low == high { low.to_string() } else { format!("from {low} to {high}") };
    format!("argument %{parameter} is {values}")
}

impl Change<'_> {
    pub fn by(self) -> SparedBy {
        match self {
            Self::Excerpt { now: Excerpt { part: Part::Blocks(_), .. }, .. } => SparedBy::Callee,
            Self::Value(_) | Self::Excerpt { .. } => SparedBy::Constant,
            Self::Holes { .. } => SparedBy::Hole,
        }
    }

    /// What has changed, and then why that does not matter.
    pub fn steps(self, trace: &Trace) -> Vec<String> {
        let name = |id| match trace.get(id) {
            Some(symbol) if !symbol.is_literal => format!("@{}", symbol.name),
            _ => "a literal".into(),
        };
        match self {
            Self::Value(symbol) => vec![format!("{} changed", name(symbol)), "it uses only the address".into()],
            Self::Excerpt { before, now: Excerpt { symbol, part: Part::Bytes { extents, stride, of }, .. } } => {
                let earlier = if let Part::Bytes { of, .. } = &before.part { of.0.as_deref() } else { None };
                let places = earlier.zip(of.0.as_deref()).and_then(|(before, now)| changed_places(before, now));
                let places = places.unwrap_or_else(|| "another part".into());
                vec![format!("{places} of {} changed", name(*symbol)), reading(extents, *stride)]
            }
            Self::Excerpt { now: Excerpt { symbol, part: Part::Blocks(guards), .. }, .. } => vec![
                format!("{} changed", name(*symbol)),
                format!("its calls cannot reach that part, since {}", list(guards.iter().map(holding))),
            ],
            Self::Holes { before, now } => {
                let changed = before.iter().zip(now).filter(|(was, is)| was != is);
                let changes = list(changed.map(|(was, is)| format!("{was} -> {is}")));
                vec![changes, "only calls that are not inlined get that, so it is filled into the machine code".into()]
            }
        }
    }
}
