//! Compiles the solver's claims into checks that trap.
//!
//! The claims about the values of a block are checked together, just before its next call or its terminator. That is
//! before they can have an effect outside the function, and it leaves the entry block's stack slots where they are.

use llvm_sys::LLVMIntPredicate::*;
use llvm_sys::LLVMOpcode::*;
use optd_passes::{Claims, Int, Range};
use rustc_hash::FxHashMap;

use super::layout::Layout;
use super::numbering::{Choice, Mismatch, Numbering, first_insertion_point, must_lead_block};
use super::raw::{Block, Builder, Value};

enum Check<'a> {
    Equals(Value, Value),
    Within(Value, &'a Range),
    GoesTo(Choice, Block),
    NeverRuns,
}

pub fn assert_claims(function: Value, claims: &Claims, addresses: &[Value]) -> Result<(), Mismatch> {
    let builder = Builder::new(function);
    let mut plan = Plan::new(function, &builder, claims, addresses)?;
    let checkpoints: Vec<_> = function.blocks().into_iter().flat_map(|block| plan.checkpoints(block)).collect();
    if checkpoints.is_empty() {
        return Ok(());
    }
    let trap = builder.trap_block();
    for (before, checks) in checkpoints {
        builder.move_before(before);
        let all_hold = combine(&builder, LLVMAnd, checks.iter().map(|check| holds(&builder, check)));
        builder.guard(before, all_hold, trap);
    }
    Ok(())
}

/// Each check, under the earliest instruction before which it can be made.
struct Plan<'a>(FxHashMap<Value, Vec<Check<'a>>>);

impl<'a> Plan<'a> {
    fn new(function: Value, builder: &Builder, claims: &'a Claims, addresses: &[Value]) -> Result<Self, Mismatch> {
        let (numbering, layout) = (Numbering::new(function), Layout::new(function));
        let after = first_points(function);
        let mut checks = FxHashMap::<Value, Vec<Check>>::default();
        let mut add = |point: Option<Value>, check| {
            if let Some(point) = point {
                checks.entry(point).or_default().push(check);
            }
        };
        for (id, constant) in &claims.conclusions.constants {
            let (value, constant) = numbering.constant(builder, *id, constant, addresses)?;
            add(after.get(&value).copied(), Check::Equals(value, constant));
        }
        for (id, range) in &claims.ranges {
            let value = numbering.value(*id)?;
            if layout.lower(value.ty()).width() != Some(range.width()) {
                return Err(Mismatch(id.0));
            }
            add(after.get(&value).copied(), Check::Within(value, range));
        }
        for &verdict in &claims.conclusions.verdicts {
            let (choice, target) = numbering.verdict(builder, verdict)?;
            add(Some(choice.terminator), Check::GoesTo(choice, target));
        }
        for &label in &claims.conclusions.dead_blocks {
            add(first_insertion_point(numbering.block(label)?), Check::NeverRuns);
        }
        Ok(Self(checks))
    }

    fn checkpoints(&mut self, block: Block) -> Vec<(Value, Vec<Check<'a>>)> {
        let (mut checkpoints, mut waiting) = (Vec::new(), Vec::new());
        let (instructions, terminator) = (block.instructions(), block.terminator());
        for instruction in instructions {
            waiting.extend(self.0.remove(&instruction).into_iter().flatten());
            if !waiting.is_empty() && (instruction.is_call_site() || instruction == terminator) {
                checkpoints.push((instruction, std::mem::take(&mut waiting)));
            }
        }
        checkpoints
    }
}

/// For each value, the first instruction before which it can be checked. A few have none, such as the result of an
/// `invoke` whose normal edge meets other edges.
fn first_points(function: Value) -> FxHashMap<Value, Value> {
    let blocks = function.blocks();
    let mut edges_into = FxHashMap::<Block, u32>::default();
    blocks
        .iter()
        .flat_map(|block| block.terminator().successors())
        .for_each(|to| *edges_into.entry(to).or_default() += 1);
    let mut points = FxHashMap::default();
    let mut waiting = function.parameters();
    for block in blocks {
        for instruction in block.instructions() {
            if !must_lead_block(instruction) {
                points.extend(waiting.drain(..).map(|value| (value, instruction)));
            }
            waiting.push(instruction);
        }
        waiting.clear();
        let terminator = block.terminator();
        if terminator.opcode() == LLVMInvoke {
            let normal = terminator.successors().first().copied().filter(|normal| edges_into[normal] == 1);
            points.extend(normal.and_then(first_insertion_point).map(|point| (terminator, point)));
        }
    }
    points
}

fn holds(builder: &Builder, check: &Check) -> Value {
    match check {
        // The value may be `undef`, which must not reach a branch.
        Check::Equals(value, constant) => builder.compare(LLVMIntEQ, builder.freeze(*value), *constant),
        Check::Within(value, range) => {
            let mut value = builder.freeze(*value);
            if value.ty().address_space().is_some() {
                value = builder.address_of(value, range.width());
            }
            let within = |(low, high): (Int, Int)| {
                let above = builder.compare(LLVMIntSGE, value, builder.int(&low));
                builder.binary(LLVMAnd, above, builder.compare(LLVMIntSLE, value, builder.int(&high)))
            };
            combine(builder, LLVMOr, range.intervals().map(within))
        }
        Check::GoesTo(choice, target) => {
            let selector = choice.terminator.operand(0);
            let (leads_there, predicate, op) =
                if *target == choice.default { (false, LLVMIntNE, LLVMAnd) } else { (true, LLVMIntEQ, LLVMOr) };
            let cases = choice.cases.iter().filter(|case| (case.1 == *target) == leads_there);
            combine(builder, op, cases.map(|case| builder.compare(predicate, selector, case.0)))
        }
        Check::NeverRuns => builder.int(&Int::new(1, 0)),
    }
}

/// Joins conditions with `and` or `or`.
fn combine(builder: &Builder, op: llvm_sys::LLVMOpcode, conditions: impl Iterator<Item = Value>) -> Value {
    conditions
        .reduce(|a, b| builder.binary(op, a, b))
        .unwrap_or_else(|| builder.int(&Int::new(1, (op == LLVMAnd).into())))
}
