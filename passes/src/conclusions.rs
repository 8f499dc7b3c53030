//! What the facts of a function come to: changes to make to its body, or claims to check while it runs.

use bincode::{Decode, Encode};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::evaluation::Evaluation;
use crate::expr::Expr;
use crate::ids::{ExprId, TrackedId};
use crate::record::{Block, Choice, InputKind, Record, Tracked, User};
use crate::{Address, Fact, Int, Label, Range, SmallArgument, SymbolId, ValueId};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Constant {
    Int(Int),
    Null,
    Address(SymbolId),
}

/// The branch or switch that ends `block` always goes to `target`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Verdict {
    pub block: Label,
    pub target: Label,
}

/// The changes to make to a body. They mention no input, so inputs that lead to the same code give equal conclusions.
///
/// Each list is in ascending order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Conclusions {
    pub verdicts: Vec<Verdict>,
    /// Only those that are still used once the rest is applied.
    pub constants: Vec<(ValueId, Constant)>,
    /// Blocks that never run although a switch without a verdict leads to them.
    pub dead_blocks: Vec<Label>,
    /// The solver leaves this empty. See [`crate::SolvedFunction::small_arguments`].
    pub small_arguments: Vec<SmallArgument>,
}

/// All that the solver believes of a body and that a run can check.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Encode, Decode)]
pub struct Claims {
    /// Unpruned, but with constants only for values that cannot be poison. Its dead blocks are all those that
    /// control would enter first, which is the entry block if nothing calls the function.
    pub conclusions: Conclusions,
    /// For values that cannot be poison. A pointer counts as its address. An empty range claims that the value is
    /// never computed.
    pub ranges: Vec<(ValueId, Range)>,
}

/// Turns an address into the symbol by which conclusions mention it.
pub(crate) type Resolve<'a> = &'a mut dyn FnMut(&Address) -> SymbolId;

impl Conclusions {
    pub fn is_empty(&self) -> bool {
        self.verdicts.is_empty()
            && self.constants.is_empty()
            && self.dead_blocks.is_empty()
            && self.small_arguments.is_empty()
    }

    /// Renumbers the symbols from zero in the order of their first mention, and returns the ids that they had.
    ///
    /// The result no longer depends on where the symbols stand in the program, so it can be part of a key.
    pub fn localize(&mut self) -> Vec<SymbolId> {
        let mut symbols = Vec::new();
        let mut numbers = FxHashMap::default();
        for symbol in self.symbols_mut() {
            *symbol = *numbers.entry(*symbol).or_insert_with(|| {
                symbols.push(*symbol);
                SymbolId::new(symbols.len() - 1)
            });
        }
        symbols
    }

    /// Each mention of a symbol.
    pub fn symbols_mut(&mut self) -> impl Iterator<Item = &mut SymbolId> {
        self.constants.iter_mut().filter_map(|(_, constant)| match constant {
            Constant::Address(symbol) => Some(symbol),
            Constant::Int(_) | Constant::Null => None,
        })
    }

    pub(crate) fn draw(record: &Record, facts: &Evaluation, resolve: Resolve) -> Self {
        let outline = &record.outline;
        let verdicts = verdicts(record, facts);
        let is_decided = |label| verdicts.binary_search_by_key(&label, |verdict| verdict.block).is_ok();
        let undecided = |block: &Block| block.choice == Some(Choice::Switch) && !is_decided(block.label);
        let dead_blocks = dead_successors(record, facts, undecided);

        // Walk back from the instructions that stay. A constant ends the walk, since its operands go with it.
        let mut constants = Vec::new();
        let mut is_needed = vec![false; outline.values.len()];
        let (roots, pure) = outline.uses.split_at(outline.uses.partition_point(|it| !matches!(it.user, User::Pure(_))));
        let mut pending: Vec<_> =
            roots.iter().filter(|it| !matches!(it.user, User::Choice(at) if is_decided(at))).collect();
        while let Some(used) = pending.pop() {
            if !facts.is_reached(used.reached) || std::mem::replace(&mut is_needed[used.value.index()], true) {
                continue;
            }
            let tracked = &outline.values[used.value.index()];
            if is_constant(tracked, facts) && !is_immediate(record, facts, tracked.node) {
                constants.push(used.value);
            } else {
                let user = User::Pure(used.value);
                pending
                    .extend(pure[pure.partition_point(|it| it.user < user)..].iter().take_while(|it| it.user == user));
            }
        }
        constants.sort_unstable();
        let values = constants.into_iter().map(|id: TrackedId| &outline.values[id.index()]);
        let constants = values.filter_map(|tracked| constant(tracked, facts, resolve)).collect();
        Self { verdicts, constants, dead_blocks, ..Self::default() }
    }
}

impl Claims {
    pub fn is_empty(&self) -> bool {
        self.conclusions.is_empty() && self.ranges.is_empty()
    }

    /// See [`Conclusions::localize`].
    pub fn localize(&mut self) -> Vec<SymbolId> {
        self.conclusions.localize()
    }

    pub(crate) fn draw(record: &Record, facts: &Evaluation, resolve: Resolve) -> Self {
        let mut dead_blocks = dead_successors(record, facts, |_| true);
        let entry = record.outline.blocks.first();
        dead_blocks.extend(entry.filter(|entry| !facts.is_reached(entry.reached)).map(|entry| entry.label));
        let (mut constants, mut ranges) = (Vec::new(), Vec::new());
        for tracked in record.outline.values.iter().filter(|it| it.never_poison && facts.is_reached(it.reached)) {
            let fact = facts.fact(tracked.node);
            if let Some(constant) = constant(tracked, facts, resolve) {
                constants.push(constant);
            } else if *fact != Fact::Any {
                ranges.push((tracked.value, fact.range(record.nodes[tracked.node.index()].width).into_owned()));
            }
        }
        let conclusions =
            Conclusions { verdicts: verdicts(record, facts), constants, dead_blocks, ..Default::default() };
        Self { conclusions, ranges }
    }
}

/// The only successor that `block` can choose.
pub(crate) fn verdict(block: &Block, facts: &Evaluation) -> Option<Label> {
    block.choice?;
    let mut taken = block.edges.iter().filter(|(_, edge)| facts.is_reached(*edge));
    taken.next().filter(|_| taken.next().is_none()).map(|(target, _)| *target)
}

fn verdicts(record: &Record, facts: &Evaluation) -> Vec<Verdict> {
    let decide = |block: &Block| Some(Verdict { block: block.label, target: verdict(block, facts)? });
    record.outline.blocks.iter().filter_map(decide).collect()
}

/// The blocks that never run but follow one that does and that passes `filter`.
fn dead_successors(record: &Record, facts: &Evaluation, filter: impl Fn(&Block) -> bool) -> Vec<Label> {
    let blocks = &record.outline.blocks;
    let is_dead = |label: &Label| {
        blocks.binary_search_by_key(label, |block| block.label).is_ok_and(|at| !facts.is_reached(blocks[at].reached))
    };
    let edges = blocks.iter().filter(|block| facts.is_reached(block.reached) && filter(block)).flat_map(|it| &it.edges);
    let mut dead: Vec<_> =
        edges.filter(|(_, edge)| !facts.is_reached(*edge)).map(|edge| edge.0).filter(is_dead).collect();
    dead.sort_unstable();
    dead.dedup();
    dead
}

/// Whether a value only merges or converts others, among them an immediate. As a conclusion that would be in a key again, and LLVM
/// merges equal ones by itself.
fn is_immediate(record: &Record, facts: &Evaluation, node: ExprId) -> bool {
    let (mut pending, mut seen) = (vec![node], FxHashSet::default());
    while let Some(node) = pending.pop() {
        match &record.nodes[node.index()].expr {
            Expr::Input(input) if matches!(record.inputs[input.index()].kind, InputKind::Immediate(..)) => return true,
            Expr::Join(arms) if seen.insert(node) => {
                pending.extend(arms.iter().filter(|[place, _]| facts.is_reached(*place)).map(|&[_, value]| value));
            }
            Expr::Cast(_, operand) => pending.push(*operand),
            Expr::Select([_, arms @ ..]) if seen.insert(node) => pending.extend(arms),
            _ => {}
        }
    }
    false
}

fn is_constant(tracked: &Tracked, facts: &Evaluation) -> bool {
    match facts.fact(tracked.node) {
        Fact::Address(_) => true,
        fact => fact.as_int().is_some_and(|value| !tracked.is_pointer || value.is_zero()),
    }
}

fn constant(tracked: &Tracked, facts: &Evaluation, resolve: Resolve) -> Option<(ValueId, Constant)> {
    let constant = match facts.fact(tracked.node) {
        _ if !is_constant(tracked, facts) => return None,
        Fact::Address(address) => Constant::Address(resolve(address)),
        _ if tracked.is_pointer => Constant::Null,
        fact => Constant::Int(fact.as_int()?),
    };
    Some((tracked.value, constant))
}
