//! The phases of a build, in the order in which [`crate::program`] goes through them.
//!
//! Each keeps its results from the last build, looks at what the phases before it have changed, and brings those
//! results up to date. It writes only its own form of a body.

pub mod read;
pub mod resolve;

pub mod analyze;
pub mod conclude;
pub mod devirtualize;
pub mod finish;
pub mod fold;
pub mod live;
pub mod order;
pub mod simplify;
pub mod solve;
pub mod structurize;

pub mod data;
pub mod join;
pub mod link;
pub mod unsplit;

mod captions;
pub mod input_jobs;
pub mod jobs;
pub mod mode;
mod namesakes;
pub mod reach;
pub mod results;
