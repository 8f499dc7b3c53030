//! Puts records and their facts into words. Everything here is a pure function of a record and its inputs.

mod changes;
mod differences;
mod function;
mod notation;
mod render;
mod scops;
#[cfg(test)]
mod tests;
mod uniformity;

pub use self::changes::{Cause, Explanation, Reach, Source, explain, reach};
pub use self::differences::{Difference, Effect, Topic, differences};
pub use self::function::{BlockReport, FunctionReport, InductionReport, LoopReport, PredicateReport, RangeReport};
pub use self::notation::Names;
pub use self::scops::{Assumption, LoopCoverage, Obstacle, Parameter, Polyhedral, Scop, Treatment};
pub use self::uniformity::{Branch, Divergence, Uniformity};
