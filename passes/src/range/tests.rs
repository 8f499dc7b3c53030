//! Checks each range rule against plain arithmetic, on every range of a small width.

use super::*;
use crate::ir::{BinaryOp, Cast, Comparison, NoWrap};
use crate::testing::arithmetic::{self, BINARY_OPS, Bits, COMPARISONS, FLAGS};

const WIDTH: u32 = 3;

/// Every range of `width` bits that is not empty, with its members.
fn all_ranges(width: u32) -> Vec<(Range, Vec<Bits>)> {
    let half = 1i128 << (width - 1);
    let halves = |first: i128| {
        let intervals = (first..first + half).flat_map(move |low| (low..first + half).map(move |high| (low, high)));
        intervals.map(|(low, high)| Interval::new(low.into(), high.into())).chain([None])
    };
    let ranges = halves(-half).flat_map(|a| halves(0).map(move |b| Range { width, halves: [a.clone(), b] }));
    let with_members = |range: Range| {
        let members = Bits::all(width).filter(|bits| range.contains(&bits.int())).collect();
        (range, members)
    };
    ranges.filter(|range| !range.is_empty()).map(with_members).collect()
}

fn for_all_pairs(width: u32, mut check: impl FnMut(&Range, &Range, &[(Bits, Bits)])) {
    let ranges = all_ranges(width);
    for (a, xs) in &ranges {
        for (b, ys) in &ranges {
            check(a, b, &xs.iter().flat_map(|&x| ys.iter().map(move |&y| (x, y))).collect::<Vec<_>>());
        }
    }
}

#[test]
fn binary_rules_cover_every_outcome_and_fold_constants() {
    for width in 1..=WIDTH {
        for_all_pairs(width, |a, b, pairs| {
            for op in BINARY_OPS {
                for &flags in if arithmetic::takes_flags(op) { &FLAGS[..] } else { &[NoWrap::NONE] } {
                    let result = a.binary(op, flags, b);
                    for outcome in pairs.iter().filter_map(|&(x, y)| x.binary(op, flags, y)) {
                        assert!(
                            result.contains(&outcome.int()),
                            "{a} {op:?} {flags:?} {b} = {result} lacks {outcome:?}"
                        );
                        assert!(pairs.len() > 1 || result.as_single().is_some(), "{a} {op:?} {b} is not folded");
                    }
                }
            }
        });
    }
}

#[test]
fn comparisons_are_exact_and_narrowing_keeps_what_passes() {
    for width in 1..=WIDTH {
        for_all_pairs(width, |a, b, pairs| {
            for comparison in COMPARISONS {
                let (outcomes, narrowed) = (a.compare(comparison, b), a.satisfying(comparison, b));
                for outcome in [false, true] {
                    let happens = pairs.iter().any(|&(x, y)| x.compare(comparison, y) == outcome);
                    assert_eq!(outcomes.contains(&Int::new(1, outcome.into())), happens, "{a} {comparison:?} {b}");
                }
                assert!(pairs.iter().all(|&(x, y)| !x.compare(comparison, y) || narrowed.contains(&x.int())));
            }
        });
    }
}

#[test]
fn casts_cover_every_outcome() {
    for (range, members) in all_ranges(4) {
        for (cast, width) in [(Cast::Truncate, 1), (Cast::Truncate, 3), (Cast::ZeroExtend, 6), (Cast::SignExtend, 6)] {
            let result = range.cast(cast, width);
            assert!(members.iter().all(|member| result.contains(&member.cast(cast, width).int())), "{cast:?} {range}");
        }
    }
}

#[test]
fn recurrences_cover_every_iteration() {
    for_all_pairs(WIDTH, |start, step, pairs| {
        for (flags, steps) in
            FLAGS.into_iter().flat_map(|flags| [Some(0), Some(1), Some(3), None].map(|it| (flags, it)))
        {
            let result = start.recurrence(step, flags, steps.map(IBig::from));
            for &(first, by) in pairs {
                let values = std::iter::successors(Some(first), |value| value.binary(BinaryOp::Add, flags, by));
                assert!(values.take(steps.unwrap_or(8) + 1).all(|value| result.contains(&value.int())));
            }
        }
    });
}

#[test]
fn union_ignores_order_and_widening_covers_it() {
    for_all_pairs(WIDTH, |a, b, pairs| {
        let (union, wide) = (a.union(b), a.widen(b));
        assert_eq!(union, b.union(a));
        assert_eq!(a.covers(b), union == *a);
        assert_eq!(union.intersect(&wide), union);
        assert!(pairs.iter().all(|(x, y)| union.contains(&x.int()) && union.contains(&y.int())));
    });
    let ranges = all_ranges(2);
    for_all_pairs(2, |a, b, _| ranges.iter().for_each(|(c, _)| assert_eq!(a.union(b).union(c), a.union(&b.union(c)))));
}

#[test]
fn wide_integers_wrap_at_their_own_width() {
    for width in [64, 127, 128, 129, 1000] {
        let single = |value: IBig| Range::single(&Int::wrapping(width, value));
        let (greatest, one) = (single(power_of_two(width - 1) - 1), single(IBig::ONE));
        let least = greatest.binary(BinaryOp::Add, NoWrap::NONE, &one);
        assert_eq!(least, single(-power_of_two(width - 1)));
        assert!(greatest.binary(BinaryOp::Add, NoWrap::BOTH, &one).is_empty());
        assert_eq!(least.compare(Comparison::Ugt, &greatest).as_single(), Some(Int::new(1, 1)));

        let config = bincode::config::standard();
        let bytes = bincode::encode_to_vec(&least, config).unwrap();
        assert_eq!(bincode::decode_from_slice::<Range, _>(&bytes, config).unwrap().0, least);
        assert_eq!(least.as_single().unwrap().words().last(), Some(&(1 << ((width - 1) % 64))));
    }
}
