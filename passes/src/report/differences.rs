//! What an edit did to a function's analyses.
//!
//! Loops, branches and assumptions have only numbers, which any edit shifts, so those of two versions are paired by
//! their order and their looks. Deleting a loop loses nothing, nor does adding one that has no trip count.

use bincode::{Decode, Encode};
use serde::Serialize;

use super::function::{FunctionReport, LoopReport};
use super::scops::Polyhedral;
use super::uniformity::Uniformity;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Encode, Decode)]
pub struct Difference {
    pub function: String,
    pub topic: Topic,
    pub effect: Effect,
    /// With the numbers of the new version.
    pub text: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Encode, Decode)]
#[serde(rename_all = "kebab-case")]
pub enum Topic {
    TripCount,
    Branch,
    Assumption,
    Scop,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Encode, Decode)]
#[serde(rename_all = "lowercase")]
pub enum Effect {
    Loss,
    Gain,
    Neutral,
}

/// A loop, a branch or an assumption, as far as pairing goes.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Look {
    /// Whether it has what can be lost.
    good: bool,
    /// Anything else that tells it from others, without numbers that shift.
    detail: String,
}

impl Look {
    fn new(good: bool, detail: &str) -> Self {
        let mut pieces = detail.split('%');
        let start = pieces.next().unwrap_or_default();
        let rest = pieces.map(|piece| piece.trim_start_matches(|character: char| character.is_ascii_digit()));
        Self { good, detail: [start].into_iter().chain(rest).collect::<Vec<_>>().join("%") }
    }
}

/// The positions, old and new, of the things that have changed and are neither added nor removed.
fn changed(old: &[Look], new: &[Look]) -> Vec<(usize, usize)> {
    let start = old.iter().zip(new).take_while(|(a, b)| a == b).count();
    let end = old[start..].iter().rev().zip(new[start..].iter().rev()).take_while(|(a, b)| a == b).count();
    let (mut olds, mut news): (Vec<_>, Vec<_>) =
        ((start..old.len() - end).collect(), (start..new.len() - end).collect());
    let take = |olds: &mut Vec<usize>, news: &mut Vec<usize>, alike: fn(&Look, &Look) -> bool| {
        let mut pairs = Vec::new();
        olds.retain(|&from| {
            let partner = news.iter().position(|&to| alike(&old[from], &new[to]));
            pairs.extend(partner.map(|position| (from, news.remove(position))));
            partner.is_none()
        });
        pairs
    };
    // These have only moved.
    take(&mut olds, &mut news, |a, b| a == b);
    let mut pairs = take(&mut olds, &mut news, |a, b| !a.detail.is_empty() && a.detail == b.detail);
    // Order alone says nothing once something has been added or removed.
    if olds.len() != news.len() {
        pairs.extend(take(&mut olds, &mut news, |a, b| a.good == b.good));
    }
    pairs.extend(olds.into_iter().zip(news));
    pairs.sort_unstable_by_key(|&(_, to)| to);
    pairs
}

type Found = Vec<(Topic, Effect, String)>;

/// Compares whatever both reports have.
pub fn differences(old: &FunctionReport, new: &FunctionReport) -> Vec<Difference> {
    let mut found = trip_counts(&old.loops, &new.loops);
    for (old, new, when) in [
        (&old.uniformity, &new.uniformity, ""),
        (&old.optimized_uniformity, &new.optimized_uniformity, "after optimization, "),
    ] {
        found.extend(old.iter().zip(new).flat_map(|(old, new)| branches(old, new, when)));
    }
    if let (Some(old), Some(new)) = (&old.scops, &new.scops) {
        found.extend(parts(old, new));
        found.extend(assumptions(old, new));
    }
    let difference = |(topic, effect, text)| Difference { function: new.name.clone(), topic, effect, text };
    found.into_iter().map(difference).collect()
}

fn trip_counts(old: &[LoopReport], new: &[LoopReport]) -> Found {
    fn count(natural: &LoopReport) -> Option<&str> {
        natural.constant.as_deref().or(natural.backedge_taken.as_deref())
    }
    let looks = |loops: &[LoopReport]| -> Vec<Look> {
        loops.iter().map(|natural| Look::new(count(natural).is_some(), count(natural).unwrap_or_default())).collect()
    };
    let describe = |(from, to): (usize, usize)| {
        let (effect, text) = match (count(&old[from]), count(&new[to])) {
            (Some(was), None) => (Effect::Loss, format!("lost its trip count; the backedge was taken {was} times")),
            (None, Some(now)) => (Effect::Gain, format!("gained a trip count; the backedge is taken {now} times")),
            (was, now) => (Effect::Neutral, format!("takes its backedge {} times instead of {}", now?, was?)),
        };
        Some((Topic::TripCount, effect, format!("loop {} {text}", new[to].header)))
    };
    changed(&looks(old), &looks(new)).into_iter().filter_map(describe).collect()
}

fn branches(old: &Uniformity, new: &Uniformity, when: &str) -> Found {
    let looks = |all: &Uniformity| -> Vec<Look> {
        all.branches.iter().map(|branch| Look::new(branch.divergence.is_none(), "")).collect()
    };
    let describe = |(_, to): (usize, usize)| {
        let (effect, text) = match &new.branches[to].divergence {
            Some(source) => (Effect::Loss, format!("turned divergent: {source}")),
            None => (Effect::Gain, "turned uniform".into()),
        };
        (Topic::Branch, effect, format!("{when}branch in {} {text}", new.branches[to].block))
    };
    changed(&looks(old), &looks(new)).into_iter().map(describe).collect()
}

/// Goes by loops, because an edit can join or divide parts without any loss.
fn parts(old: &Polyhedral, new: &Polyhedral) -> Found {
    let looks = |all: &Polyhedral| -> Vec<Look> {
        all.loops.iter().map(|natural| Look::new(natural.rejection.is_none(), "")).collect()
    };
    let describe = |(_, to): (usize, usize)| {
        let (effect, text) = match &new.loops[to].rejection {
            Some(why) => (Effect::Loss, format!("lost its static control part: {why}")),
            None => (Effect::Gain, "is now in a static control part".into()),
        };
        (Topic::Scop, effect, format!("loop {} {text}", new.loops[to].header))
    };
    let mut found: Found = changed(&looks(old), &looks(new)).into_iter().map(describe).collect();
    if found.is_empty() && old.parts.len() == new.parts.len() {
        for (was, now) in old.parts.iter().zip(&new.parts).filter(|(was, now)| was.context != now.context) {
            let text =
                format!("the part from {} has the context {} instead of {}", now.entry, now.context, was.context);
            found.push((Topic::Scop, Effect::Neutral, text));
        }
    }
    found
}

fn assumptions(old: &Polyhedral, new: &Polyhedral) -> Found {
    let looks = |all: &Polyhedral| -> Vec<Look> {
        let each = all.assumptions.iter().enumerate();
        each.map(|(index, assumption)| Look::new(all.obstacle(index).is_none(), &assumption.condition)).collect()
    };
    let describe = |(from, to): (usize, usize)| {
        let (effect, text) = match (old.obstacle(from), new.obstacle(to)) {
            (None, Some(obstacle)) => (Effect::Loss, format!("is now ignored: {obstacle}")),
            (Some(_), None) => (Effect::Gain, "is now used".into()),
            _ => return None,
        };
        Some((Topic::Assumption, effect, format!("{} {text}", new.assumptions[to])))
    };
    changed(&looks(old), &looks(new)).into_iter().filter_map(describe).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A word that starts with `+` is good, and the rest of it is the detail.
    fn pairs(old: &str, new: &str) -> Vec<(usize, usize)> {
        let looks = |words: &str| -> Vec<Look> {
            words.split_whitespace().map(|word| Look::new(word.starts_with('+'), &word[1..])).collect()
        };
        changed(&looks(old), &looks(new))
    }

    #[test]
    fn what_is_only_added_removed_moved_or_renumbered_has_no_pair() {
        for (old, new) in [("+a", "- +a"), ("+a +b -", "+b -"), ("+a -", "- +a"), ("+%3*2", "+%14*2"), ("", "-")] {
            assert_eq!(pairs(old, new), [], "{old} to {new}");
        }
    }

    #[test]
    fn the_one_that_changed_is_found_among_its_likes() {
        assert_eq!(pairs("+ + +", "+ - +"), [(1, 1)]);
        assert_eq!(pairs("+ -", "- -"), [(0, 0)]);
        assert_eq!(pairs("+a +b", "+c +a -b"), [(1, 2)]);
    }

    #[test]
    fn a_loop_added_beside_an_edited_one_is_not_taken_for_it() {
        assert_eq!(pairs("+a", "- +b"), [(0, 1)]);
    }
}
