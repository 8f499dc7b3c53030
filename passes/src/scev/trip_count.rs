//! How often a loop goes round: LLVM's backedge-taken count.
//!
//! Each test that every iteration must pass gives a limit, and the loop's limit is the least of them. A flag on a
//! recurrence is trusted here because the test branches on it: an overflow would be undefined behaviour.

use dashu_int::IBig;

use super::evolutions::{Evolutions, MAX_DEPTH, extreme_op};
use crate::Int;
use crate::expr::{Expr, Recurrence};
use crate::ids::{ExprId, LoopId};
use crate::int::{power_of_two, wrap};
use crate::ir::{BinaryOp, BlockId, Cast, Comparison, Op, Operand, Terminator};
use crate::range::Interval;
use crate::record::Exactness;
use crate::table::Table;

/// Further tests are ignored, which leaves an upper bound.
const MAX_TESTS: usize = 16;

/// A comparison that must hold for a loop to go on.
struct Test {
    comparison: Comparison,
    width: u32,
    operands: [Operand; 2],
}

impl Evolutions<'_> {
    /// Gives the loop's `Iterations` node its limit. All values must have been defined.
    pub fn count(&self, table: &mut Table, id: LoopId) -> (ExprId, Exactness) {
        let (natural, iterations) = (self.loops.get(id), self.iterations[id.index()]);
        let (tests, is_complete) = self.tests(id);
        let is_only_way_out = is_complete && tests.len() == 1 && !natural.may_stop;
        let mut exactness = if is_complete { Exactness::Exact } else { Exactness::UpperBound };
        let mut least: Option<ExprId> = None;
        for test in &tests {
            let Some((limit, found)) = self.limit(table, iterations, test, is_only_way_out) else {
                exactness = Exactness::UpperBound;
                continue;
            };
            exactness = exactness.max(found);
            least = Some(least.map_or(limit, |least| {
                let width = table.width(least).max(table.width(limit));
                let (a, b) = (table.resize(least, width, false), table.resize(limit, width, false));
                table.extreme(BinaryOp::UMin, a, b)
            }));
        }
        let header = self.body.label(natural.header);
        table.redefine(
            iterations,
            least.map_or(1, |limit| table.width(limit)),
            Expr::Iterations { header, limit: least },
        );
        (iterations, if least.is_some() { exactness } else { Exactness::UpperBound })
    }

    /// Notes the values whose poison would reach one of the loop's tests.
    pub(super) fn mark_tested(&mut self, id: LoopId) {
        let operands = self.tests(id).0.into_iter().flat_map(|test| test.operands);
        let mut pending: Vec<_> = operands.filter_map(|operand| Some((operand.value()?, MAX_DEPTH))).collect();
        while let Some((value, depth)) = pending.pop() {
            if let Some(op @ (Op::Binary(..) | Op::Cast(..) | Op::Offset(_))) = self.body.op(value)
                && self.tested.insert((value, self.iterations[id.index()]))
                && depth > 0
            {
                op.for_each_use(|operand| pending.push((operand, depth - 1)));
            }
        }
    }

    /// The tests that every iteration must pass, and whether the loop has no other exit.
    fn tests(&self, id: LoopId) -> (Vec<Test>, bool) {
        let natural = self.loops.get(id);
        let mut found = Vec::new();
        for &block in &natural.exiting {
            let is_certain = self.body.tree.dominates(block, natural.last_certain);
            if is_certain { self.tests_in(id, block, &mut found) } else { found.push(None) }
        }
        let count = found.len();
        let tests: Vec<Test> = found.into_iter().flatten().take(MAX_TESTS).collect();
        let is_complete = tests.len() == count;
        (tests, is_complete)
    }

    /// Adds the conditions for staying in the loop at the end of `block`, with `None` for one of another form.
    fn tests_in(&self, id: LoopId, block: BlockId, found: &mut Vec<Option<Test>>) {
        let stays = |target: &BlockId| self.loops.contains(id, *target);
        match &self.body.block(block).terminator {
            Terminator::Branch { condition: condition @ Operand::Value(_), if_true, .. } => {
                let outcomes = self.body.implied(condition, stays(if_true));
                found.extend(outcomes.into_iter().filter(|outcome| !outcome.is_compound).map(|outcome| {
                    let Op::Compare(comparison, ty, a, b) = self.body.op(outcome.condition)? else { return None };
                    let comparison = if outcome.holds { *comparison } else { comparison.negated() };
                    Some(Test { comparison, width: ty.width()?, operands: [a.clone(), b.clone()] })
                }));
            }
            Terminator::Switch { selector, cases, default } if stays(default) => {
                found.extend(cases.iter().filter(|(_, target)| !stays(target)).map(|(value, _)| {
                    let operands = [selector.clone(), Operand::Int(value.clone())];
                    Some(Test { comparison: Comparison::Ne, width: value.width(), operands })
                }));
            }
            _ => found.push(None),
        }
    }

    /// The first iteration in which `test` fails.
    fn limit(
        &self,
        table: &mut Table,
        iterations: ExprId,
        test: &Test,
        is_only_way_out: bool,
    ) -> Option<(ExprId, Exactness)> {
        let [a, b] = &test.operands;
        let (a, b) = (self.operand(table, a, test.width, 0)?, self.operand(table, b, test.width, 0)?);
        let (comparison, a, b) = narrowed(table, test.comparison, a, b)
            .or_else(|| narrowed(table, test.comparison.swapped(), b, a))
            .unwrap_or((test.comparison, a, b));
        let counter = |table: &Table, id| table.as_recurrence(id).filter(|found| found.iterations == iterations);
        if comparison == Comparison::Ne {
            let difference = table.subtract(a, b);
            let cannot_miss = is_only_way_out
                && [(a, b), (b, a)].into_iter().any(|(moving, fixed)| {
                    table.is_invariant(fixed, iterations)
                        && counter(table, moving).is_some_and(|c| cannot_lap(table, c))
                });
            return Some((steps_to_zero(table, counter(table, difference)?, cannot_miss)?, Exactness::Exact));
        }
        let (counter, comparison, bound) = match (counter(table, a), counter(table, b)) {
            _ if comparison == Comparison::Eq => return None,
            (Some(counter), None) => (counter, comparison, b),
            (None, Some(counter)) => (counter, comparison.swapped(), a),
            _ => return None,
        };
        let exactness = if table.is_invariant(bound, iterations) { Exactness::Exact } else { Exactness::IfConstant };
        Some((steps_to_pass(table, counter, comparison, bound, is_only_way_out)?, exactness))
    }
}

/// The same test at the width of the counter, if `extended` is an extended counter and `bound` fits that width.
fn narrowed(
    table: &mut Table,
    comparison: Comparison,
    extended: ExprId,
    bound: ExprId,
) -> Option<(Comparison, ExprId, ExprId)> {
    let Expr::Cast(cast @ (Cast::ZeroExtend | Cast::SignExtend), counter) = *table.expr(extended) else { return None };
    table.as_recurrence(counter)?;
    let (signed, width) = (cast == Cast::SignExtend, table.width(counter));
    let (limits, bounds) = (Interval::limits(width, signed), table.range(bound).hull(signed)?);
    // Sign extension keeps both orders. Zero extension turns the unsigned order into both.
    let comparison = if signed { comparison } else { comparison.unsigned() };
    (limits.low <= bounds.low && bounds.high <= limits.high)
        .then(|| (comparison, counter, table.resize(bound, width, signed)))
}

/// Whether the counter turns to poison before it comes round to its start again, moving as its signed step says.
fn cannot_lap(table: &Table, counter: Recurrence) -> bool {
    let rises = table.as_constant(counter.step).is_some_and(|step| *step.signed() > IBig::ZERO);
    counter.flags.signed || (counter.flags.unsigned && rises)
}

/// Solves `start + n * step = 0` in wrapping arithmetic. With `cannot_miss`, stepping over zero is undefined.
fn steps_to_zero(table: &mut Table, counter: Recurrence, cannot_miss: bool) -> Option<ExprId> {
    let width = table.width(counter.start);
    let step = table.as_constant(counter.step)?.signed().clone();
    let (distance, stride) =
        if step < IBig::ZERO { (counter.start, -step) } else { (table.scale(IBig::NEG_ONE, counter.start), step) };
    let twos = stride.trailing_zeros()? as u32;
    let (dividend, divisor) = if table.trailing_zeros(distance) >= twos && !(cannot_miss && twos > 0) {
        (table.scale(inverse(&(stride >> twos as usize), width), distance), power_of_two(twos))
    } else if cannot_miss {
        (distance, stride)
    } else {
        return None;
    };
    let divisor = table.constant(Int::wrapping(width, divisor));
    Some(table.unsigned_divide(dividend, divisor))
}

/// The inverse of an odd number modulo `2^width`. Each round of Newton's method doubles the bits that are right.
fn inverse(odd: &IBig, width: u32) -> IBig {
    (0..=width.ilog2()).fold(IBig::ONE, |guess, _| wrap(width, &guess * (IBig::from(2) - odd * &guess)))
}

/// The steps until an ordered comparison of `counter` with `bound` fails.
fn steps_to_pass(
    table: &mut Table,
    counter: Recurrence,
    comparison: Comparison,
    mut bound: ExprId,
    is_only_way_out: bool,
) -> Option<ExprId> {
    let (signed, rises, inclusive) = (comparison.is_signed(), comparison.is_less(), comparison.holds_for_equals());
    let step = table.as_constant(counter.step)?.signed();
    let stride = Some(if rises { step.clone() } else { -step }).filter(|stride| *stride > IBig::ZERO)?;
    let (mut start, mut width) = (counter.start, table.width(bound));

    // The counter must not leap from a value that passes the test over the end of its type.
    let (limits, bounds) = (Interval::limits(width, signed), table.range(bound).hull(signed)?);
    let headroom = if rises { limits.high - bounds.high } else { bounds.low - limits.low };
    let cannot_wrap = if signed { counter.flags.signed } else { counter.flags.unsigned && rises };
    if !cannot_wrap && &headroom + u8::from(!inclusive) < stride {
        return None;
    }
    if inclusive {
        // The value after the bound may not exist, unless the loop would then have to overflow.
        if headroom.is_zero() && !(is_only_way_out && table.is_invariant(bound, counter.iterations)) {
            width *= 2;
            (start, bound) = (table.resize(start, width, signed), table.resize(bound, width, signed));
        }
        let one = table.int(width, if rises { 1 } else { -1 });
        bound = table.add(bound, one);
    }
    let end = table.extreme(extreme_op(signed, !rises), start, bound);
    let distance = if rises { table.subtract(end, start) } else { table.subtract(start, end) };
    Some(divide_rounding_up(table, distance, stride))
}

fn divide_rounding_up(table: &mut Table, dividend: ExprId, divisor: IBig) -> ExprId {
    let width = table.width(dividend);
    let greatest = table.range(dividend).hull(false).map_or(IBig::ZERO, |hull| hull.high);
    let has_room = greatest + &divisor <= power_of_two(width);
    let slack = table.constant(Int::wrapping(width, &divisor - IBig::ONE));
    let divisor = table.constant(Int::wrapping(width, divisor));
    if has_room {
        let padded = table.add(dividend, slack);
        return table.unsigned_divide(padded, divisor);
    }
    let one = table.int(width, 1);
    let first = table.extreme(BinaryOp::UMin, dividend, one);
    let rest = table.subtract(dividend, first);
    let others = table.unsigned_divide(rest, divisor);
    table.add(first, others)
}
