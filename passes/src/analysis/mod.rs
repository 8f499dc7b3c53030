//! Analyzes one function: a single walk over its blocks that gives each value and each edge an expression.

mod bounds;
mod control;
mod outline;
mod poison;
mod predicates;
mod values;
mod walk;

use rustc_hash::FxHashMap;

pub use self::bounds::{Access, Bound, Evidence};
use self::predicates::{Point, PredicateMap};
use self::walk::{CallSite, Walk};
use crate::cfg::{Body, Loops};
use crate::evaluation::{Evaluation, Inputs};
use crate::ir::{BlockId, Function, Op, Terminator};
use crate::record::{InputKind, Outline, Record, Signature};
use crate::scev::Evolutions;
use crate::table::Table;

/// Computes the record of a function. It depends on nothing else.
pub fn analyze(function: &Function) -> Record {
    walked(function, |walk| walk.outline())
}

/// For each access, the offsets that it can have whatever the function's inputs are.
pub fn bounds(function: &Function, accesses: &[Access]) -> Vec<Option<Bound>> {
    let mut all = Vec::new();
    let record = walked(function, |walk| {
        let loops = if function.opaque { Box::default() } else { walk.counted_loops() };
        all.extend(accesses.iter().map(|access| walk.terms(access)));
        Outline { loops, terms: all.iter().flatten().flatten().map(|term| term.0).collect(), ..Outline::default() }
    });
    let facts = Evaluation::new(&record, Inputs::unknown(&record));
    let mut nodes = &record.outline.terms[..];
    let mut sum = |terms: bounds::Terms| {
        let own = nodes.split_off(..terms.len())?;
        bounds::sum(terms.iter().zip(own).map(|(&(_, scale, evidence), &node)| (facts.fact(node), scale, evidence)))
    };
    all.into_iter().map(|terms| sum(terms?)).collect()
}

/// Keeps what `outline` picks from the finished walk.
fn walked(function: &Function, outline: impl FnOnce(&mut Walk<'_>) -> Outline) -> Record {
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
    for &block in body.tree.order() {
        walk.visit(block);
    }
    walk.close_phis();
    let outline = outline(&mut walk);
    let parameters = function.parameters.iter().map(|parameter| parameter.ty).collect();
    walk.table.into_record(Signature { parameters, result: function.result }, outline)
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
