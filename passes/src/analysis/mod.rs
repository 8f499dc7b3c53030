//! Analyzes one function: a single walk over its blocks that gives each value and each edge an expression.

mod body;
mod control;
mod dominators;
mod loops;
mod outline;
mod poison;
mod predicates;
mod table;
mod values;

use rustc_hash::FxHashMap;

pub(crate) use self::body::Body;
pub(crate) use self::loops::Loops;
use self::predicates::{Point, PredicateMap};
pub(crate) use self::table::Table;
use crate::ids::{ExprId, LoopId};
use crate::ir::{BlockId, Function, Op, Operand, Terminator, Type};
use crate::record::{InputKind, Record, Signature};
use crate::scev::Evolutions;
use crate::{Slot, ValueId};

/// Computes the record of a function. It depends on nothing else.
pub fn analyze(function: &Function) -> Record {
    let body = Body::new(function);
    let loops = Loops::new(&body);
    let mut table = Table::default();
    let mut walk = Walk {
        body: &body,
        loops: &loops,
        predicates: if function.opaque { PredicateMap::default() } else { PredicateMap::new(&body) },
        evolutions: Evolutions::new(&body, &loops, &mut table),
        called: table.input(InputKind::Called, 1),
        table,
        flows: vec![None; body.value_count()],
        narrowed: Vec::new(),
        reached: vec![None; function.blocks.len()],
        edges: FxHashMap::default(),
        open_phis: Vec::new(),
        inductions: Vec::new(),
        calls: Vec::new(),
        returns: Vec::new(),
    };
    walk.define_parameters();
    body.tree.order().iter().for_each(|&block| walk.visit(block));
    walk.close_phis();
    let outline = walk.outline();
    let parameters = function.parameters.iter().map(|parameter| parameter.ty).collect();
    walk.table.into_record(Signature { parameters, result: function.result }, outline)
}

/// The state of the walk. None of it outlives [`analyze`].
struct Walk<'a> {
    body: &'a Body<'a>,
    loops: &'a Loops,
    predicates: PredicateMap,
    evolutions: Evolutions<'a>,
    table: Table,
    called: ExprId,
    /// The flow expression of each value at its definition.
    flows: Vec<Option<ExprId>>,
    /// For each predicate met so far, the flow expression of its subject.
    narrowed: Vec<Option<ExprId>>,
    reached: Vec<Option<ExprId>>,
    edges: FxHashMap<(BlockId, BlockId), ExprId>,
    /// Phis that wait for values from blocks not yet visited.
    open_phis: Vec<OpenPhi<'a>>,
    inductions: Vec<(LoopId, ValueId, ExprId)>,
    calls: Vec<CallSite>,
    /// Where the function returns, and what.
    returns: Vec<[ExprId; 2]>,
}

struct OpenPhi<'a> {
    node: ExprId,
    block: BlockId,
    incoming: &'a [(BlockId, Operand)],
}

struct CallSite {
    slot: Slot,
    types: Vec<Type>,
    reached: ExprId,
    arguments: Vec<Option<ExprId>>,
}

impl Walk<'_> {
    fn visit(&mut self, block: BlockId) {
        let body = self.body;
        let reached = self.enter(block);
        for (index, (value, instruction)) in body.instructions(block).enumerate() {
            let point = Point::before(body, block, index);
            match &instruction.op {
                Op::Call(call) => {
                    let passed = if call.matches_callee { &call.arguments[..] } else { &[] };
                    let types = passed.iter().map(|argument| argument.ty).collect();
                    let arguments =
                        passed.iter().map(|it| Some(self.flow_at(&it.value, it.ty.width()?, point))).collect();
                    self.calls.push(CallSite { slot: call.callee, types, reached, arguments });
                }
                Op::Assume(_) => self.narrow_by_tests_at(point),
                _ => {}
            }
            if let Some(value) = value {
                self.define(value, instruction, block, point);
            }
        }
        let end = Point::end_of(body, block);
        if let (Terminator::Return(Some(result)), Some(width)) =
            (&body.block(block).terminator, body.function.result.width())
        {
            let result = self.flow_at(result, width, end);
            self.returns.push([reached, result]);
        }
        self.leave(block, reached);
        self.narrow_by_tests_at(end);
    }
}
