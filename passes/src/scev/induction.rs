//! Recognizes a phi that grows by the same amount in each iteration.

use dashu_int::IBig;

use super::evolutions::{Evolutions, MAX_DEPTH, MAX_SIZE};
use crate::ValueId;
use crate::expr::Recurrence;
use crate::ids::{ExprId, LoopId};
use crate::ir::{BinaryOp, BlockId, NoWrap, Op, Operand};
use crate::table::Table;

/// How far a value lies from the phi, and the ways in which getting there cannot overflow without poison.
#[derive(Clone, Copy)]
struct Step {
    amount: ExprId,
    flags: NoWrap,
}

struct Search {
    phi: ValueId,
    id: LoopId,
    width: u32,
    /// How many more instructions may be looked at.
    fuel: u32,
}

impl Evolutions<'_> {
    /// The recurrence of `phi`, which lies in the header of the loop `id`.
    pub fn of_loop_phi(
        &self,
        table: &mut Table,
        id: LoopId,
        phi: ValueId,
        incoming: &[(BlockId, Operand)],
    ) -> Option<Recurrence> {
        let width = self.body.type_of(phi).width()?;
        let reachable = incoming.iter().filter(|(from, _)| self.body.tree.is_reachable(*from));
        let (again, first): (Vec<_>, Vec<_>) = reachable.partition(|(from, _)| self.loops.contains(id, *from));
        let start = self.common(table, first.into_iter(), width)?;
        let step = self.common_step(table, &mut Search { phi, id, width, fuel: 64 }, again.into_iter())?;
        Some(Recurrence { start, step: step.amount, iterations: self.iterations[id.index()], flags: step.flags })
    }

    fn common_step<'i>(
        &self,
        table: &mut Table,
        search: &mut Search,
        mut incoming: impl Iterator<Item = &'i (BlockId, Operand)>,
    ) -> Option<Step> {
        let first = self.step_to(table, search, &incoming.next()?.1)?;
        incoming.try_fold(first, |common, (_, value)| {
            let step = self.step_to(table, search, value).filter(|step| step.amount == common.amount)?;
            Some(Step { flags: step.flags.and(common.flags), ..common })
        })
    }

    fn step_to(&self, table: &mut Table, search: &mut Search, target: &Operand) -> Option<Step> {
        let value = target.value()?;
        if value == search.phi {
            return Some(Step { amount: table.int(search.width, 0), flags: NoWrap::BOTH });
        }
        search.fuel = search.fuel.checked_sub(1)?;
        let (block, instruction) =
            self.body.definition(value).filter(|(block, _)| self.loops.contains(search.id, *block))?;
        let (width, iterations) = (search.width, self.iterations[search.id.index()]);
        let invariant = |table: &mut Table, operand| {
            self.operand(table, operand, width, MAX_DEPTH).filter(|&amount| table.is_invariant(amount, iterations))
        };
        let (from, last) = match &instruction.op {
            Op::Binary(BinaryOp::Add, flags, a, b) => match invariant(table, b) {
                Some(amount) => (a, Step { amount, flags: *flags }),
                None => (b, Step { amount: invariant(table, a)?, flags: *flags }),
            },
            Op::Binary(BinaryOp::Sub, flags, a, b) => {
                let taken = invariant(table, b)?;
                let amount = table.scale(IBig::NEG_ONE, taken);
                // The least signed value is its own negation, and adding it overflows when subtracting does not.
                let signed = flags.signed && table.as_constant(taken).is_some() && amount != taken;
                (a, Step { amount, flags: NoWrap { signed, unsigned: false } })
            }
            Op::Offset(offset) => {
                let (amount, flags) = self.bytes(table, offset, width, MAX_DEPTH)?;
                (&offset.base, table.is_invariant(amount, iterations).then_some(Step { amount, flags })?)
            }
            Op::Phi(incoming) if self.is_plain_merge(block) => return self.common_step(table, search, incoming.iter()),
            _ => return None,
        };
        let earlier = self.step_to(table, search, from)?;
        let amount = table.add(earlier.amount, last.amount);
        (table.shape(amount).size <= MAX_SIZE).then(|| Step {
            amount,
            flags: earlier.flags.and(last.flags).and(exact_sum(table, earlier.amount, last.amount)),
        })
    }
}

/// The ways in which `a + b` is sure not to overflow.
fn exact_sum(table: &Table, a: ExprId, b: ExprId) -> NoWrap {
    let fits = |signed| {
        let limits = crate::range::Interval::limits(table.width(a), signed);
        let hulls = table.range(a).hull(signed).zip(table.range(b).hull(signed));
        hulls.is_some_and(|(a, b)| a.low + b.low >= limits.low && a.high + b.high <= limits.high)
    };
    NoWrap { signed: fits(true), unsigned: fits(false) }
}
