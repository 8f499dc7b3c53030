//! Reads what LLVM's analysis printers say about a module whose values were named by number.

use std::collections::BTreeMap;

use optd_passes::{SymbolId, ValueId};

#[derive(Default)]
pub struct Printed {
    /// By header.
    pub loops: BTreeMap<ValueId, Counts>,
    /// Half-open bounds in decimal: each is the unsigned or the signed range of the value.
    pub ranges: Vec<(ValueId, String, String)>,
    pub predicates: Vec<Predicate>,
}

/// Backedge-taken counts in LLVM's notation.
#[derive(Default)]
pub struct Counts {
    pub exact: Option<String>,
    pub constant_max: Option<String>,
}

#[derive(Debug)]
pub struct Predicate {
    pub subject: ValueId,
    pub tested: ValueId,
    pub outcome: String,
    /// An assumption has none.
    pub edge: Option<(ValueId, ValueId)>,
}

fn between<'a>(text: &'a str, before: &str, after: &str) -> Option<&'a str> {
    Some(text.split_once(before)?.1.split_once(after)?.0)
}

/// The first local in `text`, without its `%`.
fn local(text: &str) -> Option<&str> {
    text.split_once('%')?.1.split(|c: char| !c.is_ascii_alphanumeric() && c != '.').next()
}

/// The number in the name of a value, or of a copy of it.
fn number(name: &str) -> Option<ValueId> {
    name.strip_prefix('n')?.split('.').next()?.parse().ok().map(ValueId)
}

pub fn parse(text: &str) -> BTreeMap<SymbolId, Printed> {
    let mut functions = BTreeMap::<SymbolId, Printed>::new();
    let (mut current, mut previous) = (None, "");
    // The copies that have no name, and so do not show what they are copies of.
    let mut copies = BTreeMap::new();
    for line in text.lines() {
        let heading =
            line.strip_prefix("Classifying expressions for: @").or(line.strip_prefix("PredicateInfo for function: "));
        if let Some(name) = heading {
            current = name.strip_prefix("optd.f").and_then(|id| id.parse().ok()).map(SymbolId);
            copies.clear();
        } else if let Some(function) = current {
            let function = functions.entry(function).or_default();
            if let Some(rest) = line.strip_prefix("Loop ") {
                read_count(function, rest);
            } else if line.starts_with("  -->") {
                read_ranges(function, previous, line);
            } else if previous.starts_with("; ") && previous.contains(" predicate info {") {
                function.predicates.extend(read_predicate(previous, line, &mut copies));
            }
        }
        previous = line;
    }
    functions
}

fn read_count(function: &mut Printed, line: &str) -> Option<()> {
    let counts = function.loops.entry(number(local(line)?)?).or_default();
    let statement = line.split_once(": ")?.1.trim_start_matches("<multiple exits> ");
    if let Some(count) = statement.strip_prefix("backedge-taken count is ") {
        counts.exact = Some(count.into());
    } else if let Some(count) = statement.strip_prefix("constant max backedge-taken count is ") {
        counts.constant_max = count.split(',').next().map(Into::into);
    }
    Some(())
}

fn read_ranges(function: &mut Printed, definition: &str, line: &str) -> Option<()> {
    let value = number(local(definition)?)?;
    let ranges = [" U: [", " S: ["].into_iter().filter_map(|kind| between(line, kind, ")")?.split_once(','));
    function.ranges.extend(ranges.map(|(from, to)| (value, from.into(), to.into())));
    Some(())
}

fn read_predicate<'a>(comment: &str, copy: &'a str, copies: &mut BTreeMap<&'a str, ValueId>) -> Option<Predicate> {
    let resolve = |name: &str| number(name).or_else(|| copies.get(name).copied());
    let subject = resolve(local(copy.split_once(" = ")?.1)?)?;
    copies.insert(local(copy)?, subject);
    let edge = between(comment, "Edge: [", "]").and_then(|edge| {
        let (from, to) = edge.split_once(',')?;
        Some((number(local(from)?)?, number(local(to)?)?))
    });
    let (tested, outcome) = match between(comment, "CaseValue: ", " Edge") {
        Some(case) => (subject, case.split_once(' ')?.1.into()),
        None => (number(local(comment.split_once("Comparison:")?.1)?)?, (!comment.contains("TrueEdge: 0")).to_string()),
    };
    Some(Predicate { subject, tested, outcome, edge })
}
