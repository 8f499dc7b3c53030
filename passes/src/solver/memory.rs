//! The evaluations that the passes have made of one function.
//!
//! The last of each pass holds that pass's facts. The others are the steps by which a call cycle got there, and only
//! save time when it is iterated again.

use std::borrow::Cow;

use super::pass::Pass;
use crate::evaluation::{Evaluation, Inputs};
use crate::{Fact, Record};

/// The work of one solve. Unlike its results, it depends on the solves before.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Functions whose id had no record or another in the last solve. The next three counters leave them out.
    pub functions_new: u64,
    pub functions_evaluated_again: u64,
    pub expressions_forgotten: u64,
    pub expressions_kept: u64,
    /// How often a pass noted a function, read its inputs, or asked a caller what it passes.
    pub steps: u64,
}

#[derive(Debug, Default)]
pub(super) struct Memory {
    evaluations: Vec<Kept>,
    /// The nodes that the solve in progress has derived again, if any.
    forgotten: Option<Box<[bool]>>,
    /// `None` until a solve has finished.
    size: Option<Size>,
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Size {
    pub expressions: usize,
    /// With the record.
    pub bytes: usize,
}

impl Size {
    /// Changes one term of a sum.
    pub fn replace(&mut self, before: Self, after: Self) {
        self.expressions = self.expressions + after.expressions - before.expressions;
        self.bytes = self.bytes + after.bytes - before.bytes;
    }
}

#[derive(Debug)]
struct Kept {
    evaluation: Evaluation,
    /// One bit for each pass that needed it when it last came by.
    used_by: u8,
    last_of: u8,
}

fn bit(pass: Pass) -> u8 {
    1 << pass.index()
}

impl Memory {
    pub fn size(&self) -> Size {
        self.size.unwrap_or_default()
    }

    /// The place of the pass's last evaluation. It holds until [`Memory::finish`].
    pub fn last_place(&self, pass: Pass) -> Option<usize> {
        self.evaluations.iter().position(|kept| kept.last_of & bit(pass) != 0)
    }

    pub fn at(&self, place: usize) -> &Evaluation {
        &self.evaluations[place].evaluation
    }

    pub fn last(&self, pass: Pass) -> Option<&Evaluation> {
        Some(self.at(self.last_place(pass)?))
    }

    /// The pass comes by again, and keeps only what it asks for this time.
    pub fn restart(&mut self, pass: Pass) {
        for kept in &mut self.evaluations {
            kept.used_by &= !bit(pass);
        }
    }

    /// Finds the evaluation for `inputs`, or makes it from the one whose inputs differ least.
    pub fn evaluate(&mut self, record: &Record, pass: Pass, inputs: Vec<Cow<Fact>>) {
        let known = self.evaluations.iter().position(|kept| kept.evaluation.inputs.are(&inputs));
        let place = known.unwrap_or_else(|| {
            let evaluation = self.derive(record, Inputs(inputs.into_iter().map(Cow::into_owned).collect()));
            self.evaluations.push(Kept { evaluation, used_by: 0, last_of: 0 });
            self.evaluations.len() - 1
        });
        for kept in &mut self.evaluations {
            kept.last_of &= !bit(pass);
        }
        self.evaluations[place].last_of |= bit(pass);
        self.evaluations[place].used_by |= bit(pass);
    }

    fn derive(&mut self, record: &Record, inputs: Inputs) -> Evaluation {
        let known = self.evaluations.iter().rev().map(|kept| &kept.evaluation);
        let Some(nearest) = known.min_by_key(|known| known.inputs.changes(&inputs, record).count()) else {
            return Evaluation::new(record, inputs);
        };
        let (evaluation, forgotten) = nearest.updated(record, inputs);
        if self.size.is_some() {
            let total = self.forgotten.get_or_insert_with(|| vec![false; forgotten.len()].into());
            for (total, forgotten) in total.iter_mut().zip(forgotten) {
                *total |= forgotten;
            }
        }
        evaluation
    }

    /// Ends a solve: drops what no pass uses, and counts the work. Returns how many expressions were not kept.
    pub fn finish(&mut self, record: &Record, counters: &mut Counters) -> usize {
        let count = self.evaluations.len();
        self.evaluations.retain(|kept| kept.used_by != 0);
        let forgotten = self.forgotten.take();
        if self.size.is_some() && forgotten.is_none() && self.evaluations.len() == count {
            return 0;
        }
        self.evaluations.shrink_to_fit();
        let evaluations = self.evaluations.iter().map(|kept| size_of::<Kept>() + kept.evaluation.footprint());
        let size = Size { expressions: record.expressions(), bytes: record.footprint() + evaluations.sum::<usize>() };
        if self.size.replace(size).is_none() {
            counters.functions_new += 1;
            return size.expressions;
        }
        counters.functions_evaluated_again += u64::from(forgotten.is_some());
        let forgotten = forgotten.into_iter().flatten().filter(|&forgotten| forgotten).count();
        counters.expressions_forgotten += forgotten as u64;
        forgotten
    }
}
