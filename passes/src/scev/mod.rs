//! Scalar evolution: each integer and pointer as a canonical expression over unknowns and loop counters.
//!
//! A pointer counts as its address. Only affine recurrences are found. A value whose expression would grow too
//! large becomes an unknown, which keeps the analysis near linear and its recursion shallow.

mod evolutions;
mod fold;
mod induction;
#[cfg(test)]
mod tests;
mod trip_count;

pub(crate) use self::evolutions::Evolutions;
use crate::cfg::{Body, Loops};
use crate::expr::Expr;
use crate::table::Table;

impl<'a> Evolutions<'a> {
    pub fn new(body: &'a Body<'a>, loops: &'a Loops, table: &mut Table) -> Self {
        let reserve = |header| {
            table.reserve(1, Expr::Iterations { header: body.label(header), limit: None }, body.tree.rank(header) + 1)
        };
        let iterations = loops.iter().map(|(_, natural)| natural.header).map(reserve).collect();
        let mut this =
            Self { body, loops, known: vec![None; body.value_count()], iterations, tested: Default::default() };
        for (id, _) in loops.iter() {
            this.mark_tested(id);
        }
        this
    }
}
