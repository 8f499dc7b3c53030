//! The facts of one record under given inputs, and how they follow a change of inputs.
//!
//! Facts can weaken, so an update first forgets all that the users index reaches and then derives it afresh. A cycle
//! is forgotten whole and always iterated from nothing in the same order. So no fact depends on earlier inputs.

use std::borrow::Cow;

use bincode::{Decode, Encode};

use crate::Fact;
use crate::ids::ExprId;
use crate::record::Record;

/// A cycle that has not settled after this many sweeps is given up as unknown.
const MAX_SWEEPS: usize = 24;

/// What the solver found for each input of one [`Record`]: arguments, results of callees, globals and addresses.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Inputs(pub(crate) Vec<Fact>);

impl Inputs {
    /// Inputs that say nothing, for looking at a function alone.
    pub fn unknown(record: &Record) -> Self {
        Self(vec![Fact::Any; record.inputs.len()])
    }

    /// Whether they can belong to `record`. Stored inputs may be those of an older body.
    pub(crate) fn fit(&self, record: &Record) -> bool {
        let fits = |(fact, input): (&Fact, &crate::record::Input)| match fact {
            Fact::Range(range) => range.width() == input.width,
            _ => true,
        };
        self.0.len() == record.inputs.len() && self.0.iter().zip(&record.inputs).all(fits)
    }

    pub(crate) fn are(&self, facts: &[Cow<Fact>]) -> bool {
        self.0.iter().eq(facts.iter().map(|fact| &**fact))
    }

    /// The nodes of the inputs that differ.
    pub(crate) fn changes<'a>(&'a self, other: &'a Self, record: &'a Record) -> impl Iterator<Item = ExprId> + 'a {
        let pairs = self.0.iter().zip(&other.0);
        pairs.zip(&record.inputs).filter(|((a, b), _)| a != b).map(|(_, input)| input.node)
    }
}

#[derive(Debug)]
pub(crate) struct Evaluation {
    pub inputs: Inputs,
    facts: Box<[Fact]>,
}

impl Evaluation {
    pub fn new(record: &Record, inputs: Inputs) -> Self {
        let mut evaluation = Self { inputs, facts: vec![Fact::Never; record.nodes.len()].into() };
        evaluation.derive(record, &vec![true; record.nodes.len()]);
        evaluation
    }

    /// The evaluation under other inputs, and which nodes had to be forgotten for it.
    pub fn updated(&self, record: &Record, inputs: Inputs) -> (Self, Vec<bool>) {
        let forgotten = record.reached_from(self.inputs.changes(&inputs, record));
        let keep = |(fact, &forgotten): (&Fact, &bool)| if forgotten { Fact::Never } else { fact.clone() };
        let mut evaluation = Self { inputs, facts: self.facts.iter().zip(&forgotten).map(keep).collect() };
        evaluation.derive(record, &forgotten);
        (evaluation, forgotten)
    }

    pub fn fact(&self, node: ExprId) -> &Fact {
        &self.facts[node.index()]
    }

    pub fn is_reached(&self, place: ExprId) -> bool {
        self.fact(place).is_possible()
    }

    /// What the body returns.
    pub fn result(&self, record: &Record) -> Fact {
        record.outline.result.map_or(Fact::Any, |result| self.fact(result).clone())
    }

    /// About how many bytes it owns.
    pub fn footprint(&self) -> usize {
        self.inputs.0.iter().chain(&self.facts).map(Fact::footprint).sum()
    }

    fn derive(&mut self, record: &Record, missing: &[bool]) {
        let mut cycles = record.cycles.iter().map(|cycle| cycle.start as usize..cycle.end as usize).peekable();
        let mut index = 0;
        while index < missing.len() {
            let cycle = cycles.next_if(|cycle| cycle.start == index);
            match &cycle {
                _ if !missing[index] => {}
                Some(cycle) => self.settle(record, cycle.clone()),
                None => self.facts[index] = self.next_fact(record, index),
            }
            index = cycle.map_or(index + 1, |cycle| cycle.end);
        }
    }

    fn next_fact(&self, record: &Record, index: usize) -> Fact {
        record.nodes[index].derive(&record.nodes, &self.facts, &self.inputs.0)
    }

    /// Iterates a cycle optimistically, from no values at all. Facts only grow at the nodes that close it.
    fn settle(&mut self, record: &Record, cycle: std::ops::Range<usize>) {
        let closes_cycle = |index: usize| {
            let mut closes = false;
            record.nodes[index].expr.for_each_operand(|operand| closes |= operand.index() >= index);
            closes
        };
        let mut is_stale = vec![true; cycle.len()];
        let mut changes = vec![0u8; cycle.len()];
        for _ in 0..MAX_SWEEPS {
            for (offset, index) in cycle.clone().enumerate() {
                if !std::mem::take(&mut is_stale[offset]) {
                    continue;
                }
                let mut fact = self.next_fact(record, index);
                if closes_cycle(index) {
                    fact = self.facts[index].grow(&fact, record.nodes[index].width, changes[offset]);
                }
                if fact != self.facts[index] {
                    self.facts[index] = fact;
                    changes[offset] += 1;
                    let users = record.users.get(index).iter().filter(|user| cycle.contains(&user.index()));
                    for user in users {
                        is_stale[user.index() - cycle.start] = true;
                    }
                }
            }
            if !is_stale.contains(&true) {
                return;
            }
        }
        for index in cycle {
            self.facts[index] = if closes_cycle(index) { Fact::Any } else { self.next_fact(record, index) };
        }
    }
}
