//! The analyses of one function, as data that can be shown or stored.

use bincode::{Decode, Encode};
use serde::Serialize;

use super::changes::{evaluate, input_fact, nameless_conclusions, replacement};
use super::notation::{Count, Names, Notation, describe};
use super::scops::Polyhedral;
use super::uniformity::Uniformity;
use crate::evaluation::Evaluation;
use crate::expr::Expr;
use crate::record::{Exactness, InputKind, Loop, Origin, Predicate, Test, Tracked};
use crate::{Fact, Inputs, Record};

/// The analyses of one function. Values and blocks appear as `%7`, by the numbers of the body that was analyzed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Encode, Decode)]
pub struct FunctionReport {
    pub name: String,
    /// The inputs of which something is known.
    pub inputs: Vec<String>,
    /// Outer loops first.
    pub loops: Vec<LoopReport>,
    pub predicates: Vec<PredicateReport>,
    pub ranges: Vec<RangeReport>,
    pub conclusions: Vec<String>,
    pub blocks: Vec<BlockReport>,
    /// The number of expressions in the record.
    pub expressions: u64,
    /// Only on a GPU.
    pub uniformity: Option<Uniformity>,
    /// That of the optimized body, which has numbers of its own.
    pub optimized_uniformity: Option<Uniformity>,
    /// Only if they were asked for.
    pub scops: Option<Polyhedral>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Encode, Decode)]
pub struct LoopReport {
    pub header: String,
    pub parent: Option<String>,
    pub depth: u32,
    pub exiting: Vec<String>,
    /// The exact backedge-taken count, as an expression that holds under all inputs.
    pub backedge_taken: Option<String>,
    /// An expression whose greatest value bounds that count.
    pub symbolic_max: Option<String>,
    /// The count under the solved inputs, in decimal.
    pub constant: Option<String>,
    pub constant_max: Option<String>,
    pub inductions: Vec<InductionReport>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Encode, Decode)]
pub struct InductionReport {
    pub value: String,
    pub evolution: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Encode, Decode)]
pub struct PredicateReport {
    pub subject: String,
    /// What is known, such as `%3 slt 100`.
    pub condition: String,
    /// The value that was tested, and what it came out as.
    pub tested: String,
    pub outcome: String,
    /// The block of the branch, switch or assumption.
    pub from: String,
    /// The end of the edge. An assumption has none.
    pub to: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Encode, Decode)]
pub struct RangeReport {
    pub value: String,
    pub known: String,
    pub unsigned: String,
    pub signed: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Encode, Decode)]
pub struct BlockReport {
    pub label: String,
    pub reached: bool,
    /// Each successor, with whether the edge can be taken.
    pub successors: Vec<(String, bool)>,
}

impl FunctionReport {
    /// Inputs that do not belong to `record` count as unknown.
    pub fn new(name: &str, record: &Record, inputs: &Inputs, names: Names) -> Self {
        let facts = evaluate(record, inputs);
        let (notation, outline) = (Notation { record, names }, &record.outline);
        let known = record.inputs.iter().filter(|input| {
            *facts.fact(input.node) != Fact::Any
                && !matches!(input.kind, InputKind::Address(_) | InputKind::Immediate(..))
        });
        let block = |block: &crate::record::Block| BlockReport {
            label: block.label.to_string(),
            reached: facts.is_reached(block.reached),
            successors: block.edges.iter().map(|(to, edge)| (to.to_string(), facts.is_reached(*edge))).collect(),
        };
        Self {
            name: name.into(),
            inputs: known
                .map(|it| format!("{}: {}", notation.input(it.kind), input_fact(record, &facts, it)))
                .collect(),
            loops: outline.loops.iter().map(|natural| LoopReport::new(notation, &facts, natural)).collect(),
            predicates: outline.predicates.iter().map(|predicate| PredicateReport::new(notation, predicate)).collect(),
            ranges: outline.values.iter().filter_map(|tracked| RangeReport::new(&facts, tracked)).collect(),
            conclusions: conclusions_in_words(record, &facts),
            blocks: outline.blocks.iter().map(block).collect(),
            expressions: record.expressions() as u64,
            uniformity: None,
            optimized_uniformity: None,
            scops: None,
        }
    }
}

impl LoopReport {
    fn new(notation: Notation, facts: &Evaluation, natural: &Loop) -> Self {
        let limit = match notation.record.nodes[natural.iterations.index()].expr {
            Expr::Iterations { limit, .. } => limit.map(|limit| notation.expression(limit)),
            _ => None,
        };
        let count = Count::of(notation.record, facts, natural);
        let induction = |&(value, node): &(crate::ValueId, _)| InductionReport {
            value: value.to_string(),
            evolution: notation.expression(node),
        };
        Self {
            header: natural.header.to_string(),
            parent: natural.parent.map(|parent| parent.to_string()),
            depth: natural.depth,
            exiting: natural.exiting.iter().map(ToString::to_string).collect(),
            backedge_taken: limit.clone().filter(|_| natural.exactness == Exactness::Exact),
            symbolic_max: limit,
            constant: count.exact,
            constant_max: count.max,
            inductions: natural.inductions.iter().map(induction).collect(),
        }
    }
}

impl PredicateReport {
    fn new(notation: Notation, predicate: &Predicate) -> Self {
        let (tested, outcome) = match &predicate.test {
            Test::Condition { condition, holds, .. } => (*condition, holds.to_string()),
            Test::Case(value) => (predicate.subject, value.to_string()),
        };
        let (from, to) = match predicate.origin {
            Origin::Edge { from, to } => (from, Some(to.to_string())),
            Origin::Assume { block } => (block, None),
        };
        let (subject, condition) = (predicate.subject.to_string(), notation.condition(predicate));
        Self { subject, condition, tested: tested.to_string(), outcome, from: from.to_string(), to }
    }
}

impl RangeReport {
    fn new(facts: &Evaluation, tracked: &Tracked) -> Option<Self> {
        let fact = facts.fact(tracked.node);
        let Fact::Range(range) = fact else { return None };
        facts.is_reached(tracked.reached).then(|| Self {
            value: tracked.value.to_string(),
            known: describe(fact, tracked.is_pointer),
            unsigned: range.notation(false),
            signed: range.notation(true),
        })
    }
}

fn conclusions_in_words(record: &Record, facts: &Evaluation) -> Vec<String> {
    let conclusions = nameless_conclusions(record, facts);
    let verdicts = record.outline.blocks.iter().filter_map(|block| {
        let target = crate::conclusions::verdict(block, facts)?;
        Some(format!("{} in {} always goes to {target}", block.choice?.noun(), block.label))
    });
    let constants = record
        .outline
        .values
        .iter()
        .filter_map(|tracked| Some(format!("{} is {}", tracked.value, replacement(&conclusions, facts, tracked)?)));
    verdicts.chain(constants).chain(conclusions.dead_blocks.iter().map(|block| format!("{block} never runs"))).collect()
}
