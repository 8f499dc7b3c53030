//! Writes the solver's conclusions into a function.

use optd_passes::{Conclusions, Int};
use rustc_hash::FxHashSet;

use super::numbering::{Choice, Mismatch, Numbering, first_insertion_point};
use super::raw::{Block, Builder, Value};

pub fn apply(function: Value, conclusions: &Conclusions, addresses: &[Value]) -> Result<(), Mismatch> {
    let (numbering, builder) = (Numbering::new(function), Builder::new(function));
    for (id, constant) in &conclusions.constants {
        let (value, constant) = numbering.constant(&builder, *id, constant, addresses)?;
        value.replace_uses_with(constant);
    }
    for &verdict in &conclusions.verdicts {
        let (choice, target) = numbering.verdict(&builder, verdict)?;
        choice.terminator.set_operand(0, selector_for(&builder, &choice, target).ok_or(Mismatch(verdict.block.0))?);
    }
    for &label in &conclusions.dead_blocks {
        builder.move_before(first_insertion_point(numbering.block(label)?).ok_or(Mismatch(label.0))?);
        builder.store_to_poison();
    }
    for argument in &conclusions.small_arguments {
        builder.limit_argument(argument.index, &argument.bounds());
    }
    Ok(())
}

/// A constant that makes `choice` go to `target`.
fn selector_for(builder: &Builder, choice: &Choice, target: Block) -> Option<Value> {
    if let Some(&(value, _)) = choice.cases.iter().find(|case| case.1 == target) {
        return Some(value);
    }
    let width = choice.terminator.operand(0).ty().int_width()?;
    let taken: FxHashSet<Value> = choice.cases.iter().map(|case| case.0).collect();
    (0..=taken.len()).map(|number| builder.int(&Int::new(width, number as i128))).find(|value| !taken.contains(value))
}
