//! All that is kept of one function's analysis.

use bincode::{Decode, Encode};

use crate::expr::Node;
use crate::graph::Lists;
use crate::ids::{ExprId, TrackedId};
use crate::ir::{Comparison, Type};
use crate::{Int, Label, Slot, ValueId};

/// A function as the solver sees it: expressions over its inputs, and an index of who uses each.
///
/// It names no other symbol, and equal functions give equal bytes.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Record {
    pub(crate) signature: Signature,
    /// Operands come before their users, except within a cycle.
    pub(crate) nodes: Box<[Node]>,
    /// The runs of nodes that depend on each other, in ascending order.
    pub(crate) cycles: Box<[std::ops::Range<u32>]>,
    /// For each node but the constants, the nodes that use it directly.
    pub(crate) users: Lists<ExprId>,
    pub(crate) inputs: Box<[Input]>,
    pub(crate) outline: Outline,
}

/// Which node stands for which part of the function.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Outline {
    pub result: Option<ExprId>,
    pub callees: Box<[Callee]>,
    /// The blocks to which a path leads, in ascending order.
    pub blocks: Box<[Block]>,
    /// In ascending order.
    pub values: Box<[Tracked]>,
    pub uses: Box<[Use]>,
    pub predicates: Box<[Predicate]>,
    pub loops: Box<[Loop]>,
    /// The terms of the accesses that [`crate::bounds`] is asked about. A stored record has none.
    pub terms: Box<[ExprId]>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(crate) struct Signature {
    pub parameters: Box<[Type]>,
    pub result: Type,
}

/// Something that lies outside the body.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Input {
    pub kind: InputKind,
    pub width: u32,
    pub node: ExprId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub(crate) enum InputKind {
    /// Whether anything calls the function.
    Called,
    Argument(u32),
    Result(Slot, Type),
    Global(Slot, Type),
    Address(Slot),
    Immediate(u32, Type),
}

/// All calls of one slot with one signature.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Callee {
    pub slot: Slot,
    pub reached: ExprId,
    /// `None` for a type that is not followed. Calls that do not match the callee's declaration have no arguments.
    pub arguments: Box<[(Type, Option<ExprId>)]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Block {
    pub label: Label,
    pub reached: ExprId,
    /// Each successor once, with the node that says whether the edge to it is taken.
    pub edges: Box<[(Label, ExprId)]>,
    pub choice: Option<Choice>,
}

/// A terminator that picks a successor by a value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) enum Choice {
    Branch,
    Switch,
}

/// A value about which something can be known.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Tracked {
    pub value: ValueId,
    pub node: ExprId,
    pub reached: ExprId,
    pub is_pointer: bool,
    pub never_poison: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(crate) struct Use {
    pub user: User,
    pub value: TrackedId,
    pub reached: ExprId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(crate) enum User {
    /// An instruction that stays whatever is concluded.
    Lasting,
    /// The branch or switch that ends this block.
    Choice(Label),
    /// An instruction that goes when it is replaced or no longer used.
    Pure(TrackedId),
}

/// A condition that is known at some use of `subject`.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Predicate {
    pub subject: ValueId,
    pub origin: Origin,
    pub test: Test,
    /// What is left of the subject under this predicate and those around it.
    pub narrowed: Option<ExprId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) enum Origin {
    Edge { from: Label, to: Label },
    Assume { block: Label },
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) enum Test {
    /// `condition` came out as `holds`. It is the subject, or compares it with something.
    Condition {
        condition: ValueId,
        holds: bool,
        relation: Option<(Comparison, Term)>,
    },
    Case(Int),
}

/// The other side of a comparison.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) enum Term {
    Value(ValueId),
    Int(Int),
    Null,
    Address(Slot),
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub(crate) struct Loop {
    pub header: Label,
    pub parent: Option<Label>,
    pub depth: u32,
    pub exiting: Box<[Label]>,
    /// An [`Iterations`](crate::expr::Expr::Iterations) node.
    pub iterations: ExprId,
    pub exactness: Exactness,
    pub inductions: Vec<(ValueId, ExprId)>,
}

/// How a loop's limit relates to the number of times that it goes round. Later ones say less.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub(crate) enum Exactness {
    Exact,
    /// The limit reads a value anew in each iteration, so it is exact only if it proves to be one number.
    IfConstant,
    UpperBound,
}

impl Record {
    /// The number of expressions, not counting constants.
    pub fn expressions(&self) -> usize {
        self.nodes.iter().filter(|node| !node.expr.is_constant()).count()
    }

    /// A function that the analyses leave alone has no outline to say.
    pub fn may_have_loop(&self) -> bool {
        !self.outline.loops.is_empty() || self.outline.blocks.is_empty()
    }

    /// About how many bytes it holds.
    pub fn footprint(&self) -> usize {
        fn list<T>(items: &[T], owned: impl Fn(&T) -> usize) -> usize {
            size_of_val(items) + items.iter().map(owned).sum::<usize>()
        }
        let Outline { result: _, callees, blocks, values, uses, predicates, loops, terms: _ } = &self.outline;
        let parts = [
            size_of::<Self>(),
            size_of_val(&*self.signature.parameters),
            list(&self.nodes, |node| node.expr.footprint()),
            size_of_val(&*self.cycles),
            self.users.footprint(),
            size_of_val(&*self.inputs),
            list(callees, |callee| size_of_val(&*callee.arguments)),
            list(blocks, |block| size_of_val(&*block.edges)),
            size_of_val(&**values),
            size_of_val(&**uses),
            size_of_val(&**predicates),
            list(loops, |it| size_of_val(&*it.exiting) + size_of_val(&*it.inductions)),
        ];
        parts.iter().sum()
    }

    /// Marks the nodes that the users index reaches from `seeds`, and the seeds.
    pub(crate) fn reached_from(&self, seeds: impl IntoIterator<Item = ExprId>) -> Vec<bool> {
        let mut reached = vec![false; self.nodes.len()];
        let mut pending: Vec<ExprId> = seeds.into_iter().collect();
        while let Some(node) = pending.pop() {
            if !std::mem::replace(&mut reached[node.index()], true) {
                pending.extend(self.users.get(node.index()));
            }
        }
        reached
    }
}

impl Outline {
    pub fn for_each_node_mut(&mut self, mut visit: impl FnMut(&mut ExprId)) {
        self.result.iter_mut().chain(&mut self.terms).for_each(&mut visit);
        for callee in &mut self.callees {
            visit(&mut callee.reached);
            callee.arguments.iter_mut().filter_map(|argument| argument.1.as_mut()).for_each(&mut visit);
        }
        for block in &mut self.blocks {
            visit(&mut block.reached);
            for edge in &mut block.edges {
                visit(&mut edge.1);
            }
        }
        self.values.iter_mut().flat_map(|value| [&mut value.node, &mut value.reached]).for_each(&mut visit);
        for used in &mut self.uses {
            visit(&mut used.reached);
        }
        self.predicates.iter_mut().filter_map(|predicate| predicate.narrowed.as_mut()).for_each(&mut visit);
        for natural in &mut self.loops {
            visit(&mut natural.iterations);
            for induction in &mut natural.inductions {
                visit(&mut induction.1);
            }
        }
    }
}
