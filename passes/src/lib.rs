//! The analyses that decide what an edit invalidates, and the solver that carries their facts across calls.
//!
//! [`analyze`] turns one function of the small [`ir`] into a pointer-free [`Record`]. A [`Solver`] evaluates the
//! records of a program against each other and draws [`Conclusions`]. [`explain`], [`reach`] and
//! [`FunctionReport`] put the same data into words. [`bounds`] and [`Calls`] say what a body can reach of a constant
//! and of a callee.
//!
//! This crate does no I/O and depends neither on LLVM nor on any other crate of optd.
//!
//! # What a fact means
//!
//! A [`Fact`] about a value says that each time the value is computed, it is poison or lies in the fact's set.
//! Replacing the value by the set's only member therefore refines the program. Branching on poison is undefined
//! behaviour, so a branch may trust the set. `undef` and `freeze` can yield anything and get the full set.

#![forbid(unsafe_code)]

mod analysis;
mod cfg;
mod conclusions;
mod condensation;
mod evaluation;
mod expr;
mod fact;
mod graph;
mod guards;
mod ids;
mod int;
pub mod ir;
mod name;
mod range;
mod record;
mod relation;
mod report;
mod scev;
mod small;
mod solver;
mod table;
#[cfg(test)]
mod testing;

pub use analysis::{Access, Bound, Evidence, analyze, bounds};
pub use conclusions::{Claims, Conclusions, Constant, Verdict};
pub use condensation::Condensation;
pub use evaluation::Inputs;
pub use fact::{Address, Fact};
pub use guards::{Calls, Guard};
pub use ids::{Label, Slot, SymbolId, ValueId};
pub use int::Int;
pub use range::Range;
pub use record::Record;
pub use report::{
    Assumption, BlockReport, Branch, Cause, Difference, Divergence, Effect, Explanation, FunctionReport,
    InductionReport, LoopCoverage, LoopReport, Names, Obstacle, Parameter, Polyhedral, PredicateReport, RangeReport,
    Reach, Scop, Source, Topic, Treatment, Uniformity, differences, explain, reach,
};
pub use small::SmallArgument;
pub use solver::{Counters, Definition, FunctionSymbol, SolvedFunction, Solver, Symbol, Update};
