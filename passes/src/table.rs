//! The table in which a function's expressions are uniqued while it is analyzed.

use rustc_hash::FxHashMap;

use crate::expr::{Expr, Node};
use crate::graph::{Lists, components};
use crate::ids::{ExprId, InputId};
use crate::record::{Input, InputKind, Outline, Record, Signature};
use crate::{Fact, Int, Range};

#[derive(Default)]
pub(crate) struct Table {
    nodes: Vec<Node>,
    /// What holds for each node whatever the inputs are.
    facts: Vec<Fact>,
    shapes: Vec<Shape>,
    unique: FxHashMap<Node, ExprId>,
    inputs: Vec<Input>,
    input_nodes: FxHashMap<InputKind, ExprId>,
}

/// What scalar evolution needs to know of an expression without walking it.
#[derive(Clone, Copy)]
pub(crate) struct Shape {
    /// The number of nodes when it is written out as a tree.
    pub size: u32,
    /// One more than the rank of the last block that defines a part of it, or zero if none does.
    pub birth: u32,
}

impl Table {
    pub fn expr(&self, id: ExprId) -> &Expr {
        &self.nodes[id.index()].expr
    }

    pub fn width(&self, id: ExprId) -> u32 {
        self.nodes[id.index()].width
    }

    pub fn shape(&self, id: ExprId) -> Shape {
        self.shapes[id.index()]
    }

    pub fn range(&self, id: ExprId) -> Range {
        self.facts[id.index()].range(self.width(id)).into_owned()
    }

    pub fn as_constant(&self, id: ExprId) -> Option<&Int> {
        if let Expr::Constant(value) = self.expr(id) { Some(value) } else { None }
    }

    pub fn is_any(&self, id: ExprId) -> bool {
        matches!(self.expr(id), Expr::Any)
    }

    pub fn constant(&mut self, value: Int) -> ExprId {
        self.intern(value.width(), Expr::Constant(value))
    }

    pub fn int(&mut self, width: u32, value: i128) -> ExprId {
        self.constant(Int::new(width, value))
    }

    pub fn any(&mut self, width: u32) -> ExprId {
        self.intern(width, Expr::Any)
    }

    pub fn input(&mut self, kind: InputKind, width: u32) -> ExprId {
        if let Some(&node) = self.input_nodes.get(&kind) {
            return node;
        }
        let node = self.reserve(width, Expr::Input(InputId::new(self.inputs.len())), 0);
        self.inputs.push(Input { kind, width, node });
        self.input_nodes.insert(kind, node);
        node
    }

    /// The one node for `expr`, or a constant if it can have only one value.
    pub fn intern(&mut self, width: u32, expr: Expr) -> ExprId {
        self.intern_born(width, expr, 0)
    }

    /// Like `intern`, for a leaf that is defined in a block.
    pub fn intern_born(&mut self, width: u32, expr: Expr, birth: u32) -> ExprId {
        let node = Node { width, expr };
        if let Some(&id) = self.unique.get(&node) {
            return id;
        }
        let fact = node.derive(&self.nodes, &self.facts, &[]);
        let mut shape = Shape { size: 1, birth };
        let mut is_fixed = !node.expr.is_constant();
        match node.expr {
            Expr::Unknown { .. } => is_fixed = false,
            _ => node.expr.for_each_operand(|operand| {
                shape.size = shape.size.saturating_add(self.shape(operand).size);
                shape.birth = shape.birth.max(self.shape(operand).birth);
                is_fixed &= self.expr(operand).is_constant();
            }),
        }
        let id = match fact.as_int() {
            Some(value) if !matches!(node.expr, Expr::Constant(_)) => self.constant(value),
            // No input can teach us more about it, so it need not be kept.
            _ if is_fixed && fact == Fact::Any => self.any(width),
            _ => self.push(node.clone(), fact, shape),
        };
        self.unique.insert(node, id);
        id
    }

    /// A node that equals no other, about which nothing is assumed. It can be redefined once its operands exist.
    pub fn reserve(&mut self, width: u32, expr: Expr, birth: u32) -> ExprId {
        self.push(Node { width, expr }, Fact::Any, Shape { size: 1, birth })
    }

    pub fn redefine(&mut self, reserved: ExprId, width: u32, expr: Expr) {
        self.nodes[reserved.index()] = Node { width, expr };
    }

    fn push(&mut self, node: Node, fact: Fact, shape: Shape) -> ExprId {
        self.nodes.push(node);
        self.facts.push(fact);
        self.shapes.push(shape);
        ExprId::new(self.nodes.len() - 1)
    }

    /// Keeps the nodes that `outline` needs, in the order of evaluation, and registers each with its operands.
    pub fn into_record(mut self, signature: Signature, mut outline: Outline) -> Record {
        let mut operands = Lists::new();
        let mut scratch = Vec::new();
        for node in &self.nodes {
            node.expr.for_each_operand(|operand| scratch.push(operand.0));
            operands.push(scratch.drain(..));
        }
        outline.for_each_node_mut(|root| scratch.push(root.0));
        let components = components(&operands, scratch);

        let mut renumbered = vec![ExprId(u32::MAX); self.nodes.len()];
        let (mut nodes, mut cycles) = (Vec::new(), Vec::new());
        for members in components.iter() {
            let start = nodes.len() as u32;
            if members.len() > 1 || operands.get(members[0] as usize).contains(&members[0]) {
                cycles.push(start..start + members.len() as u32);
            }
            for &member in members {
                renumbered[member as usize] = ExprId::new(nodes.len());
                nodes.push(std::mem::replace(&mut self.nodes[member as usize], Node { width: 1, expr: Expr::Any }));
            }
        }
        outline.for_each_node_mut(|node| *node = renumbered[node.index()]);

        let (mut inputs, mut uses) = (Vec::new(), Vec::new());
        for (index, node) in nodes.iter_mut().enumerate() {
            node.expr.for_each_operand_mut(|operand| {
                *operand = renumbered[operand.index()];
                uses.push((operand.index(), ExprId::new(index)));
            });
            if let Expr::Input(input) = &mut node.expr {
                inputs.push(Input { node: ExprId::new(index), ..self.inputs[input.index()] });
                *input = InputId::new(inputs.len() - 1);
            }
        }
        uses.retain(|&(operand, _)| !nodes[operand].expr.is_constant());
        let users = Lists::grouped(nodes.len(), uses);
        Record { signature, users, nodes: nodes.into(), cycles: cycles.into(), inputs: inputs.into(), outline }
    }
}
