//! The decisions of a build, as functions of the graph or of plain values. Nothing here runs a job or keeps a result.

pub mod callees;
pub mod compose;
pub mod cuts;
pub mod imports;
pub mod manifest;
pub mod matching;
mod reach;
pub mod schedule;
#[cfg(test)]
mod tests;
