//! Which values cannot be poison in a run that has no undefined behaviour. Only those can be checked at run time.
//!
//! No fact depends on this analysis.

use crate::cfg::Body;
use crate::ir::{BlockId, Op, Operand};

/// By value number.
pub(crate) fn never_poison(body: &Body) -> Vec<bool> {
    let mut safe = vec![false; body.value_count()];
    for (safe, parameter) in safe.iter_mut().zip(&body.function.parameters) {
        *safe = parameter.never_poison;
    }
    for &block in body.tree.order() {
        mark_demanded(body, block, &mut safe);
        for (value, instruction) in body.instructions(block) {
            let is_safe = |operand: &Operand| match operand {
                Operand::Value(value) => safe[value.index()],
                Operand::Int(_) | Operand::Address(_) | Operand::Immediate(_) => true,
                Operand::Within(..) | Operand::Unknown => false,
            };
            let inherits = match &instruction.op {
                Op::Select(condition, a, b) => [condition, a, b].into_iter().all(is_safe),
                Op::Phi(incoming) => incoming.iter().all(|(_, value)| is_safe(value)),
                Op::Binary(_, _, a, b) | Op::Compare(_, _, a, b) => {
                    !instruction.may_add_poison && is_safe(a) && is_safe(b)
                }
                Op::Cast(_, _, a) => !instruction.may_add_poison && is_safe(a),
                Op::Offset(_) | Op::FloatCompare(..) => false,
                _ => !instruction.may_add_poison,
            };
            if let Some(value) = value {
                safe[value.index()] |= inherits;
            }
        }
    }
    safe
}

/// Marks the values of `block` that are sure to reach a use at which poison is undefined behaviour.
fn mark_demanded(body: &Body, block: BlockId, safe: &mut [bool]) {
    let mut demanded = rustc_hash::FxHashSet::default();
    demanded.extend(body.block(block).terminator.condition().and_then(Operand::value));
    for (value, instruction) in body.instructions(block).collect::<Vec<_>>().into_iter().rev() {
        if let Some(value) = value.filter(|value| demanded.contains(value)) {
            safe[value.index()] = true;
            if matches!(instruction.op, Op::Binary(..) | Op::Compare(..) | Op::Cast(..) | Op::Offset(_)) {
                instruction.op.for_each_use(|operand| _ = demanded.insert(operand));
            }
        }
        if instruction.may_stop {
            demanded.clear();
        }
        if let Op::Call(call) = &instruction.op {
            let strict = call.arguments.iter().filter(|argument| argument.never_poison);
            demanded.extend(strict.filter_map(|argument| argument.value.value()));
        }
    }
}
