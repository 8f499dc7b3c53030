//! Follows a change of inputs along the users index: what it did, and what it could do.

use std::fmt;

use bincode::{Decode, Encode};
use serde::Serialize;

use super::notation::{Count, Names, Notation, describe};
use crate::conclusions::verdict;
use crate::evaluation::Evaluation;
use crate::ids::ExprId;
use crate::ir::Type;
use crate::record::{Block, Input, InputKind, Tracked};
use crate::{Conclusions, Inputs, Record, Slot, SymbolId};

/// How a function took a change of its inputs. It prints as one line for each link of the chain.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Encode, Decode)]
pub struct Explanation {
    /// The inputs that differ. If there are none, all else is empty too.
    pub causes: Vec<Cause>,
    /// Trip counts that changed, then conclusions.
    pub effects: Vec<String>,
    /// What changed for others: the result, and the arguments of calls.
    pub passed_on: Vec<String>,
    /// Where the change was absorbed, and why.
    pub stops: Vec<String>,
    pub conclusions_changed: bool,
    pub expressions_forgotten: u64,
    pub expressions_kept: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Encode, Decode)]
pub struct Cause {
    /// Such as `@limit 100 -> 200`.
    pub text: String,
    /// The global or callee that it came from. Without one, it came from the callers.
    pub symbol: Option<String>,
}

/// Where a walk of the users index starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The contents, result and address of the symbol in this slot.
    Slot(Slot),
    Arguments,
}

/// What a change at a [`Source`] would make a function forget.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Encode, Decode)]
pub struct Reach {
    /// The values reached, each with its expression.
    pub expressions: Vec<String>,
    pub predicates: Vec<String>,
    /// The headers of the loops whose trip counts are reached.
    pub trip_counts: Vec<String>,
    /// The branches and switches whose verdicts are reached.
    pub verdicts: Vec<String>,
    /// Whether it goes on to the callers.
    pub result: bool,
    /// The slots of the callees to which it goes on.
    pub callees: Vec<u32>,
    /// All nodes reached, those without a value included.
    pub expressions_forgotten: u64,
}

pub fn reach(record: &Record, source: Source, names: Names) -> Reach {
    let starts_here = |input: &&Input| match input.kind {
        InputKind::Called | InputKind::Immediate(..) => false,
        InputKind::Argument(_) => source == Source::Arguments,
        InputKind::Result(slot, _) | InputKind::Global(slot, _) | InputKind::Address(slot) => {
            source == Source::Slot(slot)
        }
    };
    let reached = record.reached_from(record.inputs.iter().filter(starts_here).map(|input| input.node));
    let hit = |node: ExprId| reached[node.index()];
    let (notation, outline) = (Notation { record, names }, &record.outline);
    let values = outline.values.iter().filter(|tracked| hit(tracked.node));
    let predicates = outline.predicates.iter().filter(|predicate| predicate.narrowed.is_some_and(hit));
    let callees =
        outline.callees.iter().filter(|it| hit(it.reached) || it.arguments.iter().any(|it| it.1.is_some_and(hit)));
    let mut callees: Vec<u32> = callees.map(|callee| callee.slot.0).collect();
    callees.dedup();
    Reach {
        expressions: values.map(|tracked| format!("{} = {}", tracked.value, notation.sketch(tracked.node))).collect(),
        predicates: predicates.map(|predicate| notation.predicate(predicate)).collect(),
        trip_counts: outline.loops.iter().filter(|it| hit(it.iterations)).map(|it| it.header.to_string()).collect(),
        verdicts: outline
            .blocks
            .iter()
            .filter(|block| selector(record, block).is_some_and(hit))
            .filter_map(choice)
            .collect(),
        result: outline.result.is_some_and(hit),
        callees,
        expressions_forgotten: reached.iter().filter(|&&reached| reached).count() as u64,
    }
}

/// Both sets of inputs should belong to `record`. One that does not counts as unknown.
pub fn explain(record: &Record, old: &Inputs, new: &Inputs, names: Names) -> Explanation {
    let before = evaluate(record, old);
    let (after, forgotten) =
        before.updated(record, if new.fit(record) { new.clone() } else { Inputs::unknown(record) });
    let mut chain =
        Chain { notation: Notation { record, names }, before, after, forgotten, found: Explanation::default() };
    chain.causes();
    if !chain.found.causes.is_empty() {
        chain.trip_counts();
        chain.conclusions();
        chain.outputs();
        let forgotten = chain.forgotten.iter().filter(|&&forgotten| forgotten).count();
        chain.found.expressions_forgotten = forgotten as u64;
        chain.found.expressions_kept = (record.expressions() - forgotten) as u64;
    }
    chain.found
}

struct Chain<'a> {
    notation: Notation<'a>,
    before: Evaluation,
    after: Evaluation,
    forgotten: Vec<bool>,
    found: Explanation,
}

impl Chain<'_> {
    fn differs(&self, node: ExprId) -> bool {
        self.before.fact(node) != self.after.fact(node)
    }

    fn both<T>(&self, look: impl Fn(&Evaluation) -> T) -> (T, T) {
        (look(&self.before), look(&self.after))
    }

    fn causes(&mut self) {
        let record = self.notation.record;
        let cause = |input: &Input| {
            let (old, new) = self.both(|facts| input_fact(record, facts, input));
            let symbol = match input.kind {
                InputKind::Called | InputKind::Argument(_) | InputKind::Immediate(..) => None,
                InputKind::Result(slot, _) | InputKind::Global(slot, _) | InputKind::Address(slot) => Some(slot),
            };
            Cause {
                text: format!("{} {old} -> {new}", self.notation.input(input.kind)),
                symbol: symbol.map(self.notation.names),
            }
        };
        self.found.causes = record.inputs.iter().filter(|input| self.differs(input.node)).map(cause).collect();
    }

    fn trip_counts(&mut self) {
        let record = self.notation.record;
        for natural in record.outline.loops.iter().filter(|natural| self.forgotten[natural.iterations.index()]) {
            let (old, new) = self.both(|facts| Count::of(record, facts, natural).describe());
            if old == new {
                self.found.stops.push(format!("trip count of loop {} is still {new}", natural.header));
            } else {
                self.found.effects.push(format!("trip count of loop {} {old} -> {new}", natural.header));
            }
        }
    }

    fn conclusions(&mut self) {
        let record = self.notation.record;
        let (old, new) = self.both(|facts| nameless_conclusions(record, facts));
        let mut effects = Vec::new();
        for block in &record.outline.blocks {
            let Some(choice) = choice(block) else { continue };
            let is_tested = selector(record, block).is_some_and(|selector| self.forgotten[selector.index()]);
            let runs = self.after.is_reached(block.reached);
            match self.both(|facts| verdict(block, facts)) {
                (Some(old), Some(new)) if old != new => effects.push(format!("{choice} now goes to {new}, not {old}")),
                (None, Some(new)) => effects.push(format!("{choice} now always goes to {new}")),
                (Some(_), None) if runs => effects.push(format!("{choice} no longer decided")),
                (Some(_), None) => effects.push(format!("{choice} no longer runs")),
                (_, Some(same)) if is_tested => self.found.stops.push(format!("{choice} still goes to {same}")),
                (_, None) if is_tested && runs => self.found.stops.push(format!("{choice} is still undecided")),
                _ => {}
            }
        }
        for tracked in &record.outline.values {
            let value = tracked.value;
            match (replacement(&old, &self.before, tracked), replacement(&new, &self.after, tracked)) {
                (Some(old), Some(new)) if old != new => effects.push(format!("constant {value} {old} -> {new}")),
                (None, Some(new)) => effects.push(format!("{value} is now replaced by {new}")),
                (Some(old), None) => effects.push(format!("{value} is no longer replaced by {old}")),
                _ => {}
            }
        }
        let only_in = |a: &Conclusions, b: &Conclusions, words: &str| -> Vec<String> {
            let blocks = a.dead_blocks.iter().filter(|block| b.dead_blocks.binary_search(block).is_err());
            blocks.map(|block| format!("{block} {words}")).collect()
        };
        effects.extend(only_in(&new, &old, "is now removed"));
        effects.extend(only_in(&old, &new, "is no longer removed"));
        self.found.conclusions_changed = !effects.is_empty();
        if effects.is_empty() && self.found.stops.is_empty() {
            self.found.stops.push("no verdict and no constant that is used depends on it".into());
        }
        self.found.effects.append(&mut effects);
    }

    fn outputs(&mut self) {
        let record = self.notation.record;
        let mut lines = Vec::new();
        let change = |what: String, node: ExprId, ty: Type| {
            let (old, new) = self.both(|facts| describe(facts.fact(node), matches!(ty, Type::Pointer(_))));
            self.differs(node).then(|| format!("{what} {old} -> {new}"))
        };
        lines.extend(record.outline.result.and_then(|result| change("result".into(), result, record.signature.result)));
        for callee in &record.outline.callees {
            let name = self.notation.symbol(callee.slot);
            match self.both(|facts| facts.is_reached(callee.reached)) {
                (false, true) => lines.push(format!("{name} may now be called")),
                (true, false) => lines.push(format!("{name} is no longer called")),
                (true, true) => {
                    lines.extend(
                        callee.arguments.iter().enumerate().filter_map(|(index, &(ty, node))| {
                            change(format!("argument %{index} of {name}"), node?, ty)
                        }),
                    )
                }
                (false, false) => {}
            }
        }
        self.found.passed_on = lines;
    }
}

impl Explanation {
    /// The links of the chain, from the causes on.
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        let stops = if self.conclusions_changed { &[] } else { &self.stops[..] };
        let rest = self.effects.iter().chain(&self.passed_on).chain(stops);
        self.causes.iter().map(|cause| &cause.text).chain(rest).map(String::as_str)
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.lines().try_for_each(|line| writeln!(f, "{line}"))
    }
}

fn choice(block: &Block) -> Option<String> {
    Some(format!("{} in {}", block.choice?.noun(), block.label))
}

/// The node by which `block` chooses, unless nothing can be known of it.
fn selector(record: &Record, block: &Block) -> Option<ExprId> {
    let (_, edge) = block.edges.first().filter(|(_, edge)| *edge != block.reached)?;
    match record.nodes[edge.index()].expr {
        crate::expr::Expr::Edge { operands: [_, selector], .. } => Some(selector),
        _ => None,
    }
}

pub(super) fn input_fact(record: &Record, facts: &Evaluation, input: &Input) -> String {
    let ty = match input.kind {
        InputKind::Called => return if facts.is_reached(input.node) { "called" } else { "never called" }.into(),
        InputKind::Argument(index) => record.signature.parameters[index as usize],
        InputKind::Result(_, ty) | InputKind::Global(_, ty) | InputKind::Immediate(_, ty) => ty,
        InputKind::Address(_) => Type::Pointer(input.width),
    };
    describe(facts.fact(input.node), matches!(ty, Type::Pointer(_)))
}

/// The constant that `conclusions` put in the place of a value.
pub(super) fn replacement(conclusions: &Conclusions, facts: &Evaluation, tracked: &Tracked) -> Option<String> {
    conclusions.constants.binary_search_by_key(&tracked.value, |constant| constant.0).ok()?;
    Some(describe(facts.fact(tracked.node), tracked.is_pointer))
}

pub(super) fn evaluate(record: &Record, inputs: &Inputs) -> Evaluation {
    Evaluation::new(record, if inputs.fit(record) { inputs.clone() } else { Inputs::unknown(record) })
}

/// Conclusions whose symbols are all zero. The facts have their names.
pub(super) fn nameless_conclusions(record: &Record, facts: &Evaluation) -> Conclusions {
    Conclusions::draw(record, facts, &mut |_| SymbolId(0))
}
