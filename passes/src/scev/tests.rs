//! Checks folding and trip counts against plain arithmetic, for all values of a small width.

use super::evolutions::binary;
use crate::ValueId;
use crate::evaluation::Evaluation;
use crate::expr::{Expr, Recurrence};
use crate::ids::ExprId;
use crate::ir::{BinaryOp, Cast, Comparison, Function, NoWrap};
use crate::record::{Exactness, InputKind};
use crate::table::Table;
use crate::testing::arithmetic::{Bits, COMPARISONS, FLAGS};
use crate::testing::build::{WIDTH, Writer, argument, int};
use crate::{Fact, Inputs, Label, analyze};

const NARROW: u32 = 2;

/// Two unknowns and the number of the iteration.
type Point = [Bits; 3];

fn points() -> Vec<Point> {
    let all = || Bits::all(NARROW);
    all().flat_map(|x| all().flat_map(move |y| Bits::all(NARROW + 1).map(move |round| [x, y, round]))).collect()
}

fn evaluate(table: &Table, id: ExprId, point: Point) -> Option<Bits> {
    let part = |id: &ExprId| evaluate(table, *id, point);
    match table.expr(id) {
        Expr::Constant(value) => Some(Bits::of(value)),
        Expr::Unknown { value, .. } => Some(point[value.index()]),
        Expr::Cast(cast, operand) => Some(part(operand)?.cast(*cast, table.width(id))),
        Expr::Chain(op, parts) => parts.iter().map(part).reduce(|a, b| a?.binary(*op, NoWrap::NONE, b?))?,
        Expr::Binary(op, flags, [a, b]) => part(a)?.binary(*op, *flags, part(b)?),
        Expr::Recurrence(Recurrence { start, step, flags, .. }) => {
            (0..point[2].unsigned).try_fold(part(start)?, |value, _| value.binary(BinaryOp::Add, *flags, part(step)?))
        }
        other => panic!("{other:?} is no scalar evolution"),
    }
}

/// All constants, two unknowns, and recurrences over them.
fn leaves(table: &mut Table) -> Vec<ExprId> {
    let flow = table.any(NARROW);
    let [x, y] = [0, 1].map(|index| table.intern(NARROW, Expr::Unknown { value: ValueId(index), flow }));
    let iterations = table.reserve(1, Expr::Iterations { header: Label(2), limit: None }, 1);
    let mut leaves: Vec<_> = Bits::all(NARROW).map(|bits| table.constant(bits.int())).chain([x, y]).collect();
    for (step, flags) in [(leaves[1], FLAGS[0]), (y, FLAGS[1]), (y, FLAGS[2])] {
        leaves.push(table.recurrence(Recurrence { start: x, step, iterations, flags }));
    }
    leaves
}

#[test]
fn folding_keeps_the_value_of_every_expression_of_two_operations() {
    use BinaryOp::*;
    let (mut table, points) = (Table::default(), points());
    let leaves = leaves(&mut table);
    let combine = |table: &mut Table, lefts: &[ExprId], rights: &[ExprId]| {
        let mut results = Vec::new();
        for (&a, &b) in lefts.iter().flat_map(|a| rights.iter().map(move |b| (a, b))) {
            let operands: Vec<_> =
                points.iter().map(|&at| evaluate(table, a, at).zip(evaluate(table, b, at))).collect();
            for op in [Add, Sub, Mul, UDiv, Shl, LShr, Xor, UMin, UMax, SMin, SMax] {
                let Some(folded) = binary(table, op, a, b) else { continue };
                for (&point, operands) in points.iter().zip(&operands) {
                    let expected = operands.and_then(|(a, b)| a.binary(op, NoWrap::NONE, b));
                    assert!(expected.is_none() || evaluate(table, folded, point) == expected, "{op:?} at {point:?}");
                }
                results.push(folded);
            }
        }
        results.sort_unstable();
        results.dedup();
        results
    };
    let pairs = combine(&mut table, &leaves, &leaves);
    combine(&mut table, &pairs, &leaves);
    combine(&mut table, &leaves, &pairs);

    for &id in &pairs {
        for (signed, width, again) in
            [false, true].into_iter().flat_map(|it| [(it, 1, 3), (it, 3, 4), (it, 4, 3), (it, 3, 1)])
        {
            let cast = |signed| if signed { Cast::SignExtend } else { Cast::ZeroExtend };
            let once = table.resize(id, width, signed);
            for signed_again in [false, true] {
                let twice = table.resize(once, again, signed_again);
                for (&point, value) in points.iter().filter_map(|at| Some((at, evaluate(&table, id, *at)?))) {
                    let expected = value.cast(cast(signed), width).cast(cast(signed_again), again);
                    assert_eq!(evaluate(&table, twice, point), Some(expected));
                    assert!(expected.unsigned.trailing_zeros() >= table.trailing_zeros(twice));
                }
            }
        }
    }
}

#[test]
fn equal_sums_are_one_node() {
    let mut table = Table::default();
    let mut leaves = leaves(&mut table);
    // A sum drops the flags of a recurrence.
    leaves.retain(|&leaf| table.as_recurrence(leaf).is_none_or(|it| it.flags == NoWrap::NONE));
    let pairs = leaves.iter().flat_map(|&a| leaves.iter().map(move |&b| (a, b)));
    for (a, b, c) in pairs.flat_map(|(a, b)| leaves.iter().map(move |&c| (a, b, c))) {
        let (ab, bc) = (table.add(a, b), table.add(b, c));
        assert_eq!(table.add(ab, c), table.add(bc, a));
        let with_c = table.add(c, a);
        assert_eq!(table.subtract(with_c, a), c);
    }
}

/// `fn(i, n) { loop { next = i + step; if !(i or next <comparison> n) break; i = next } }`
fn counting_loop(comparison: Comparison, step: i128, flags: NoWrap, tests_next: bool) -> Function {
    let mut writer = Writer::new(2);
    let (entry, header) = (writer.current(), writer.block());
    let index = writer.phi(&[(entry, &argument(0))]);
    let next = writer.binary(BinaryOp::Add, flags, &index, &int(step));
    writer.add_incoming(&index, header, &next);
    let goes_on = writer.compare(comparison, if tests_next { &next } else { &index }, &argument(1));
    let exit = writer.block();
    writer.jump(entry, header);
    writer.branch(header, &goes_on, header, exit);
    writer.finish(&int(0))
}

#[test]
fn trip_counts_are_exact_for_every_start_and_bound() {
    let mut counted = 0;
    for (comparison, flags) in COMPARISONS.into_iter().flat_map(|it| FLAGS[..3].iter().map(move |&flags| (it, flags))) {
        for (step, tests_next) in
            [1, 2, 3, 6, -1, -3, -4, -16].into_iter().flat_map(|step| [(step, false), (step, true)])
        {
            let record = analyze(&counting_loop(comparison, step, flags, tests_next));
            let natural = &record.outline.loops[0];
            if natural.exactness != Exactness::Exact {
                continue;
            }
            counted += 1;
            for (start, bound) in Bits::all(WIDTH).flat_map(|start| Bits::all(WIDTH).map(move |bound| (start, bound))) {
                let values =
                    std::iter::successors(Some(start), |it| it.binary(BinaryOp::Add, flags, Bits::new(WIDTH, step)));
                let mut tested = values.skip(tests_next.into()).take(2 << WIDTH);
                let Some(expected) = tested.position(|value| !value.compare(comparison, bound)) else {
                    assert_ne!(flags, NoWrap::NONE, "a loop that never ends has no count");
                    continue;
                };
                let input = |input: &crate::record::Input| match input.kind {
                    InputKind::Argument(index) => Fact::int(&[start, bound][index as usize].int()),
                    _ => Fact::Any,
                };
                let facts = Evaluation::new(&record, Inputs(record.inputs.iter().map(input).collect()));
                let found = facts.fact(natural.iterations).as_int().map(|count| count.unsigned());
                assert_eq!(found, Some(expected.into()), "{start:?} by {step} {flags:?} {comparison:?} {bound:?}");
            }
        }
    }
    assert!(counted > 90, "only {counted} kinds of loop have a count");
}

/// With the greatest bound the counter would overflow, but only if every iteration ends.
#[test]
fn an_inner_loop_may_keep_a_counter_from_overflowing() {
    let mut writer = Writer::new(1);
    let (entry, header) = (writer.current(), writer.block());
    let index = writer.phi(&[(entry, &int(0))]);
    let goes_on = writer.compare(Comparison::Sle, &index, &argument(0));
    let (inner, spins) = (writer.block(), writer.compare(Comparison::Eq, &index, &int(3)));
    let (latch, next) = (writer.block(), writer.binary(BinaryOp::Add, FLAGS[1], &index, &int(1)));
    writer.add_incoming(&index, latch, &next);
    let exit = writer.block();
    writer.jump(entry, header);
    writer.branch(header, &goes_on, inner, exit);
    writer.branch(inner, &spins, inner, latch);
    writer.jump(latch, header);
    let record = analyze(&writer.finish(&int(0)));

    let greatest = |input: &crate::record::Input| match input.kind {
        InputKind::Argument(_) => Fact::int(&Bits::new(WIDTH, 15).int()),
        _ => Fact::Any,
    };
    let facts = Evaluation::new(&record, Inputs(record.inputs.iter().map(greatest).collect()));
    assert!(facts.fact(record.outline.loops[0].inductions[0].1).may_be(&Bits::new(WIDTH, 3).int()));
}
