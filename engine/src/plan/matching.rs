//! Which of the last build's inputs each of this build's is. A wrong guess costs only time.

use std::collections::VecDeque;
use std::hash::Hash;

use optd_jobs::Digest;
use rustc_hash::FxHashMap;

pub type Known<'a> = (&'a str, Digest);

/// For each of `new`, its position in `old`. Those positions ascend: an input that has moved past another counts as new.
///
/// Contents go before names, since rustc renames objects that it has not changed.
pub fn match_inputs(old: &[Known<'_>], new: &[Known<'_>]) -> Vec<Option<usize>> {
    let mut matches = vec![None; new.len()];
    let mut taken = vec![false; old.len()];
    match_by(old, new, &mut matches, &mut taken, |&known| known);
    match_by(old, new, &mut matches, &mut taken, |&(_, digest)| digest);
    match_by(old, new, &mut matches, &mut taken, |&(name, _)| name);
    let mut matches = ascending(&matches);

    // One that was both edited and renamed is probably what was in its place.
    let mut next = 0;
    for found in &mut matches {
        if found.is_none() && taken.get(next) == Some(&false) {
            *found = Some(next);
        }
        next = found.map_or(next, |position| position + 1);
    }
    matches
}

fn match_by<'a, Key: Hash + Eq>(
    old: &[Known<'a>],
    new: &[Known<'a>],
    matches: &mut [Option<usize>],
    taken: &mut [bool],
    key: impl Fn(&Known<'a>) -> Key,
) {
    let mut candidates: FxHashMap<Key, VecDeque<usize>> = FxHashMap::default();
    for (position, known) in old.iter().enumerate().filter(|&(position, _)| !taken[position]) {
        candidates.entry(key(known)).or_default().push_back(position);
    }
    for (known, found) in new.iter().zip(matches).filter(|(_, found)| found.is_none()) {
        *found = candidates.get_mut(&key(known)).and_then(VecDeque::pop_front);
        if let Some(position) = *found {
            taken[position] = true;
        }
    }
}

/// Keeps a longest ascending run of the positions.
fn ascending(matches: &[Option<usize>]) -> Vec<Option<usize>> {
    // The index with the least position that ends a run of each length, and the index before each in its run.
    let (mut ends, mut before): (Vec<usize>, _) = (Vec::new(), vec![None; matches.len()]);
    for index in (0..matches.len()).filter(|&index| matches[index].is_some()) {
        let length = ends.partition_point(|&end| matches[end] < matches[index]);
        before[index] = length.checked_sub(1).map(|shorter| ends[shorter]);
        ends.splice(length..ends.len().min(length + 1), [index]);
    }
    let mut kept = vec![None; matches.len()];
    for index in std::iter::successors(ends.last().copied(), |&index| before[index]) {
        kept[index] = matches[index];
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is an input: a letter for its name, and then its contents.
    fn matched(old: &str, new: &str) -> String {
        fn parse(list: &str) -> Vec<Known<'_>> {
            list.split(' ').map(|word| (&word[..1], Digest::of_bytes(&word.as_bytes()[1..]))).collect()
        }
        let shown = |found: Option<usize>| found.map_or("-".into(), |position| position.to_string());
        match_inputs(&parse(old), &parse(new)).into_iter().map(shown).collect()
    }

    #[test]
    fn inputs_are_known_by_contents_then_name_then_place() {
        assert_eq!(matched("a1 b2 c3", "a1 b9 c3"), "012");
        assert_eq!(matched("a1 b2 c3", "b1 c2 a3"), "012");
        assert_eq!(matched("a1 b2 c3", "x1 y9 z3"), "012");
        assert_eq!(matched("a1 b2 c3", "a1 n8 b9 c3"), "0-12");
        assert_eq!(matched("a1 b2 c3", "a1 c3"), "02");
        assert_eq!(matched("a1 b1", "b1"), "1");
    }

    #[test]
    fn only_the_input_that_moved_is_new() {
        assert_eq!(matched("a1 b2 c3 d4", "d4 a1 b2 c3"), "-012");
        assert_eq!(matched("a1 b2 c3 d4", "b2 c3 d4 a1"), "123-");
    }
}
